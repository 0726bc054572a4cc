"""The fitted model that checks, prediction and reports all read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.design.formula import Formula
from diagnostics.design.matrix import Design
from diagnostics.families.base import Family, Outcome
from diagnostics.linalg import aliasing
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit, Test
from diagnostics.model.sample import Sample
from diagnostics.model.separation import Separation
from diagnostics.spec import Spec


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    sample: Sample
    family: Family
    outcome: Outcome
    design: Design
    dependence: Dependence
    whole: Fit
    """The factorisation of all rows. Under separation its coefficients have diverged, and must not be shown."""
    fit: Fit
    """The fit whose assumptions are checked. Under quasi-complete separation, that of the rows that overlap."""
    separation: Separation | None
    estimates: Estimates

    @property
    def formula(self) -> Formula:
        return self.sample.formula

    @property
    def n(self) -> int:
        return len(self.outcome.y)

    @property
    def coefficient_columns(self) -> dict[str, int]:
        """Each coefficient's name, and the design column that it multiplies."""
        return {name: column for column, name in enumerate(self.design.names)}

    @property
    def parameters(self) -> int:
        """The number of estimable coefficients, without the intercept."""
        return self.whole.rank - self.design.intercept

    @property
    def diverged(self) -> Separation | None:
        """The separation, unless the estimator is one that stays finite under it."""
        return self.separation if self.spec.estimator == "ml" else None

    @cached_property
    def aliased(self) -> dict[int, Array]:
        """Each design column that was left out, with the columns that it is a combination of."""
        return aliasing(self.whole.basis)

    @cached_property
    def eta(self) -> Array:
        """The linear predictor under the reported estimates; infinite for separated rows."""
        if self.diverged:
            return np.where(self.diverged.rows, (2 * self.outcome.y - 1) * np.inf, self.fit.eta)
        if self.spec.estimator in ("ml", "wls") and self.spec.missing == "drop":
            return self.fit.eta
        return self.design.x @ np.nan_to_num(self.estimates.estimate)

    @cached_property
    def deviance(self) -> float:
        return 0.0 if self.diverged and self.diverged.complete else self.fit.deviance

    @cached_property
    def null_deviance(self) -> float:
        deviances = self.family.unit_deviance(self.outcome.y, self._null_eta())
        return float(deviances.sum() if self.whole.prior is None else self.whole.prior @ deviances)

    def _null_eta(self) -> Array:
        mean = np.average(self.outcome.y, weights=self.whole.prior)
        return np.full(self.n, self.family.link(mean) if self.design.intercept else 0.0)

    @cached_property
    def overall_test(self) -> Test:
        gain = self.null_deviance - self.deviance
        if self.family.has_scale:
            return Test(gain / max(self.fit.scale, np.finfo(float).tiny), self.parameters, self.fit.df_resid)
        return Test(gain, self.parameters)

    def criteria(self, deviance: float, rank: int) -> dict[str, float]:
        """Log-likelihood, AIC and BIC of a model for these rows. As in R, the error variance counts as a parameter."""
        if not self.family.has_scale:
            gain = (self.null_deviance - deviance) / 2
        else:
            gain = self.n / 2 * np.log(self.null_deviance / deviance) if deviance > 0 else np.nan
        log_likelihood = self._null_log_likelihood + gain
        size = rank + self.family.has_scale
        return {
            "log_likelihood": log_likelihood,
            "aic": 2 * size - 2 * log_likelihood,
            "bic": np.log(self.n) * size - 2 * log_likelihood,
        }

    @cached_property
    def _null_log_likelihood(self) -> float:
        return self.family.log_likelihood(self.outcome.y, self._null_eta(), self.whole.prior)

    @cached_property
    def statistics(self) -> dict[str, Any]:
        df = (self.n - self.design.intercept, self.n - self.whole.rank)
        mean = self.family.mean(self.eta if self.diverged else self.fit.eta)
        return {
            **self.criteria(0.0 if self.fit.is_exact else self.deviance, self.whole.rank),
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "df_model": self.parameters,
            "df_residual": df[1],
            **({"sigma": np.sqrt(self.fit.scale)} if self.family.has_scale else {}),
            **self.family.r_squared(self.outcome.y, mean, self.deviance, self.null_deviance, df),
        }
