"""The checks. Each is one module with an `examine(case)` function, and one line here."""

from collections.abc import Callable
from dataclasses import dataclass

from diagnostics.checks import (
    deviance,
    goodness_of_fit,
    heteroskedasticity,
    independence,
    influence,
    leakage,
    linearity,
    missing_data,
    multicollinearity,
    normality,
    sample_size,
    separation,
)
from diagnostics.checks.base import Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.errors import unknown
from diagnostics.threads import one_blas_thread


@dataclass(frozen=True)
class Check:
    title: str
    examine: Callable[[Case], Verdict]


# Among findings of one status, those that should be mended first come first.
CHECKS = {
    "leakage": Check("Leakage", leakage.examine),
    "separation": Check("Separation", separation.examine),
    "linearity": Check("Linearity", linearity.examine),
    "influence": Check("Influential rows", influence.examine),
    "independence": Check("Independence", independence.examine),
    "heteroskedasticity": Check("Constant variance", heteroskedasticity.examine),
    "goodness_of_fit": Check("Goodness of fit", goodness_of_fit.examine),
    "multicollinearity": Check("Multicollinearity", multicollinearity.examine),
    "normality": Check("Normal errors", normality.examine),
    "missing_data": Check("Missing data", missing_data.examine),
    "sample_size": Check("Sample size", sample_size.examine),
    "deviance": Check("Explained deviance", deviance.examine),
}


def require_known(ids: tuple[str, ...] | None) -> None:
    for name in ids or ():
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)


@one_blas_thread()
def examine(case: Case, name: str) -> Verdict:
    family = case.model.family
    if name not in family.checks:
        return skipped(f"This check does not apply to a {family.name.replace('_', ' ')} model.")
    return CHECKS[name].examine(case)
