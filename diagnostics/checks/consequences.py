"""What a fault does to the standard errors and the conclusions, in the user's terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from diagnostics.checks.base import Clause
from diagnostics.design.dependence import Dependence
from diagnostics.fitting.estimates import Estimates
from diagnostics.fitting.fit import Fit
from diagnostics.inference.covariance import ByDesign, Sandwich
from diagnostics.model.core import WorkingModel
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import fixed, p_value, percent

SIGNIFICANT = 0.05


@dataclass(frozen=True, eq=False)
class ErrorComparison:
    """A working model's own errors beside those of a sandwich."""

    model: WorkingModel
    sandwich: Sandwich
    dependence: Dependence | None = None

    @cached_property
    def _both(self) -> tuple[Estimates, Estimates]:
        return both_errors(self.model.fit, self.sandwich, self.dependence or self.model.dependence)

    @property
    def ratios(self) -> Array:
        classical, robust = self._both
        with np.errstate(divide="ignore", invalid="ignore"):
            return robust.std_error / classical.std_error * shown(self.model)

    def table(self) -> pd.DataFrame:
        classical = self._both[0].std_error * shown(self.model)
        columns = {"classical": classical, "robust": classical * self.ratios, "ratio": self.ratios}
        return pd.DataFrame(columns, index=pd.Index(self.model.design.names, name="term"))

    def in_words(self, kind: str) -> Clause:
        """Such as 'Robust standard errors are up to 48% wider (area), and rooms is no longer significant'."""
        model, ratios = self.model, self.ratios
        if not np.any(ratios > 0):
            return Clause(f"{kind} standard errors cannot be computed", {})
        distance = np.abs(np.log(np.where(ratios > 0, ratios, 1)))
        if model.focus and np.any(ratios[model.in_question] > 0):
            distance[~model.in_question] = -1
        elif model.design.intercept and distance[1:].max(initial=0) > 0.1:
            distance[0] = 0
        worst = int(distance.argmax())
        ratio = ratios[worst]
        if distance[worst] < 0.1:
            text = f"{kind} standard errors are within {percent(abs(ratio - 1))} of the classical ones"
        else:
            amount = f"{fixed(ratio, 1)} times as wide" if ratio >= 2 else f"{percent(abs(ratio - 1))} wider"
            amount = amount.replace("wider", "narrower") if ratio < 1 else amount
            text = f"{kind} standard errors are up to {amount} ({model.design.names[worst]})"
        change = changed_significance(model, *(each.p_value for each in self._both))
        return Clause(text + change.text, {"error_ratio": ratio, "error_change": ratio - 1, **change.statistics})


def both_errors(fit: Fit, sandwich: Sandwich, dependence: Dependence) -> tuple[Estimates, Estimates]:
    equations = fit.equations()
    return equations.model_based(""), sandwich.of(equations, dependence)


def design_inflation(model: WorkingModel) -> Array:
    """For a survey, by how much each design-based error exceeds the model's own; otherwise ones."""
    if model.dependence.survey is None or model.dependence.survey.df() < 1:
        return np.ones(len(model.design.names))
    return np.fmax(ErrorComparison(model, ByDesign()).ratios, 1)


def reported_errors(model: WorkingModel) -> Array:
    """The model's own, where the estimator gives none."""
    given = model.estimates.std_error
    return np.where(given > 0, given, model.fit.std_errors) * shown(model)


def shown(model: WorkingModel) -> Array:
    """1 for each column whose estimate is finite, and NaN for the others."""
    return np.where(np.isnan(model.estimates.estimate), np.nan, 1.0)


def changed_significance(model: WorkingModel, before: Array, after: Array) -> Clause:
    """About the coefficient whose significance changes most, or nothing."""
    changed = ((before < SIGNIFICANT) != (after < SIGNIFICANT)) & np.isfinite(before + after)
    changed &= model.in_question
    if not changed.any():
        return Clause("", {})
    column = int(np.where(changed, np.abs(before - after), -1).argmax())
    change = "is no longer" if before[column] < SIGNIFICANT else "becomes"
    return Clause(
        f", and {model.design.names[column]} {change} significant (p {p_value(before[column])} → "
        f"{p_value(after[column])})",
        {"p_before": before[column], "p_after": after[column]},
    )
