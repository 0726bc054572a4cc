"""The checks. Each is one module with a `CHECK`, and one line here."""

from importlib import import_module

from diagnostics.checks.base import Verdict, skipped
from diagnostics.checks.check import Check, Subject
from diagnostics.design.axes import summarise_together
from diagnostics.errors import unknown
from diagnostics.runtime.threads import one_blas_thread

# Among findings of one status, those that should be mended first come first.
_MODULES = (
    "leakage",
    "separation",
    "trend",
    "family",
    "random_effects",
    "linearity",
    "influence",
    "independence",
    "zero_inflation",
    "overdispersion",
    "proportional_odds",
    "proportional_hazards",
    "heteroskedasticity",
    "variance_function",
    "goodness_of_fit",
    "sampling_weights",
    "standard_errors",
    "multicollinearity",
    "normality",
    "missing_data",
    "sample_size",
    "deviance",
)
CHECKS: dict[str, Check] = {name: import_module(f"{__name__}.{name}").CHECK for name in _MODULES}


def require_known(ids: tuple[str, ...] | None) -> None:
    for name in ids or ():
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)


@one_blas_thread()
def examine(subject: Subject, name: str) -> Verdict:
    model, check = subject.model, CHECKS[name]
    if not check.needs(model):
        return skipped(f"This check does not apply to {check.otherwise.format(family=model.family.described)}.")
    summarise_together(model.design.axes)
    return check.judged(subject)
