"""Fit a regression, learn which assumptions matter, and render a report.

>>> result = diagnostics.diagnose("data.csv", target="y")  # doctest: +SKIP
>>> result.report("report.html")  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diagnostics.errors import DiagnosticsError as DiagnosticsError
from diagnostics.version import VERSION

if TYPE_CHECKING:
    from diagnostics.api.entry import diagnose as diagnose
    from diagnostics.api.entry import read as read
    from diagnostics.api.objects import Finding as Finding
    from diagnostics.api.objects import Result as Result
    from diagnostics.results.finding import Remedy as Remedy

__version__ = VERSION

# Imported on first use, so that the command starts at once.
_EXPORTS = {
    "api.entry": ("diagnose", "read"),
    "api.examples": ("example",),
    "text.display": ("show",),
    "results.finding": ("Remedy",),
    "api.objects": ("Finding", "Result", "compare"),
    "api.functions": (
        "box_cox",
        "box_tidwell",
        "breusch_pagan",
        "condition_indices",
        "drop_one",
        "durbin_watson",
        "hosmer_lemeshow",
        "normality_tests",
        "polynomial_degree",
        "reset",
        "spline_tests",
        "vif",
    ),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = ["DiagnosticsError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'diagnostics' has no attribute {name!r}")
    return getattr(import_module(f"diagnostics.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
