import os

import matplotlib
import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support import SHARED

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=1000, print_blob=True)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data files that may not be copied into the project."""
    if not SHARED.is_dir():
        pytest.skip("the public data files are not here")
    return SHARED


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("DIAGNOSTICS_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"A skip counts as a failure here: {report.longrepr}"
    return report
