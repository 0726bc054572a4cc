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
    overdispersion,
    proportional_odds,
    sample_size,
    separation,
    zero_inflation,
)
from diagnostics.checks.base import Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.parts import combined
from diagnostics.design.axes import summarise_together
from diagnostics.errors import unknown
from diagnostics.threads import one_blas_thread


@dataclass(frozen=True)
class Check:
    title: str
    examine: Callable[[Case], Verdict]
    by_part: bool = False
    """Whether it reads residuals, and so looks at each part of a model of several classes."""
    first: Callable[[Case], Verdict | None] | None = None
    """A verdict on the whole model that, if there is one, makes the rest needless."""


# Among findings of one status, those that should be mended first come first.
CHECKS = {
    "leakage": Check("Leakage", leakage.examine),
    "separation": Check("Separation", separation.examine),
    "linearity": Check("Linearity", linearity.examine, by_part=True),
    "influence": Check("Influential rows", influence.examine, by_part=True),
    "independence": Check("Independence", independence.examine, by_part=True),
    "zero_inflation": Check("Excess zeros", zero_inflation.examine),
    "overdispersion": Check("Dispersion", overdispersion.examine),
    "proportional_odds": Check("Proportional odds", proportional_odds.examine),
    "heteroskedasticity": Check("Constant variance", heteroskedasticity.examine),
    "goodness_of_fit": Check("Goodness of fit", goodness_of_fit.examine, True, goodness_of_fit.of_the_users_risks),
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
        return skipped(f"This check does not apply to {family.described}.")
    check = CHECKS[name]
    summarise_together(case.model.design.axes)
    if check.first and (verdict := check.first(case)):
        return verdict
    if check.by_part and case.model.parts:
        return combined({part: check.examine(each) for part, each in case.parts.items()})
    return check.examine(case)
