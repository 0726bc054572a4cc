import os

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from tests.support import SHARED

matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data files that may not be copied into the project."""
    if not SHARED.is_dir():
        pytest.skip("the public data files are not here")
    return SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("DIAGNOSTICS_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"A skip counts as a failure here: {report.longrepr}"
    return report
