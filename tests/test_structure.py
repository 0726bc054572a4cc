"""What docs/architecture.md promises of the source. import-linter and ruff hold the rest."""

import re

import pytest

from diagnostics.families import FAMILIES
from diagnostics.spec import CHOICES
from tests.support import ROOT

PACKAGE = ROOT / "diagnostics"
# Adapters translate other libraries' kinds of model into ours, so they must name both. Reading knows no model.
ABOVE = [
    path for path in PACKAGE.rglob("*.py") if path.parent.name not in ("families", "fitting", "adapters", "reading")
]
NAMES = "|".join([*FAMILIES, *CHOICES["estimator"]])
CLASSES = "|".join(
    name
    for folder in ("families", "fitting")
    for path in (PACKAGE / folder).glob("*.py")
    for name in re.findall(r"^class (\w+)", path.read_text(), re.MULTILINE)
)
QUESTIONS = {
    "by name": rf"""(==|!=|\bin) \(?"({NAMES})"|"({NAMES})" (==|!=|in|not in)\b""",
    "by class": rf"(isinstance\([^()]*|type\([^()]*\) (is|==) (not )?)\b({CLASSES})\b",
    "by flag": r"\b(has_scale|is_binary|is_least_squares|is_estimated)\b",
}


@pytest.mark.parametrize("way", QUESTIONS)
def test_nothing_above_the_fits_asks_which_kind_it_has(way):
    assert re.search(QUESTIONS[way], 'family.name == "gamma" or isinstance(fit, JointFit) or fit.is_least_squares')
    assert [path.name for path in ABOVE if re.search(QUESTIONS[way], path.read_text())] == []


def test_every_package_is_installed_and_has_its_tests():
    listed = (ROOT / "pyproject.toml").read_text()
    packages = [".".join(path.parent.relative_to(ROOT).parts) for path in PACKAGE.rglob("__init__.py")]
    assert [name for name in packages if f'"{name}"' not in listed] == []
    tested = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert tested <= {path.name for path in PACKAGE.iterdir()}
