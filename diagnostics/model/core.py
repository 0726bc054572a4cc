"""The fitted model that checks, prediction and reports all read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.design.formula import Formula
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design
from diagnostics.families.base import Family, Outcome
from diagnostics.linalg import aliasing, elementwise
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit, Test
from diagnostics.model.sample import Sample, errors_of
from diagnostics.model.separation import Separation
from diagnostics.model.users_estimator import UsersEstimator
from diagnostics.model.weighting import log_arrangements
from diagnostics.spec import Spec


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    sample: Sample
    family: Family
    outcome: Outcome
    design: Design
    layout: Layout
    dependence: Dependence
    whole: Fit
    """The factorisation of all rows. Under separation its coefficients have diverged, and must not be shown."""
    fit: Fit
    """The fit whose assumptions are checked. Under quasi-complete separation, that of the rows that overlap."""
    separation: Separation | None
    estimates: Estimates
    siblings: int = 1
    """For a part of a model of several classes, how many parts are tested."""
    candidates: "Model | None" = None
    """After selection, the model with every term that was on offer."""
    steps: tuple[Any, ...] = ()
    learner: UsersEstimator | None = None
    """The user's scikit-learn estimator and what it was fitted to, which validation refits in the model's place."""

    @property
    def formula(self) -> Formula:
        return self.sample.formula

    @property
    def n(self) -> int:
        return len(self.outcome.y)

    @property
    def parts(self) -> dict[str, "Model"]:
        """The models whose residuals are checked in this one's place, by name."""
        return {}

    @property
    def rank(self) -> int:
        return self.whole.rank

    @property
    def is_intercept(self) -> Array:
        """A mask of the coefficients that are intercepts or thresholds."""
        return (self.layout.columns == 0) & self.design.intercept

    @cached_property
    def constants(self) -> int:
        """The number of the null model's coefficients."""
        if self.design.intercept or not self.sample.table.inherited.centred:
            return int(self.is_intercept.sum())
        return int(
            np.abs(self.whole.residualise(np.ones(self.n))).max() < 1e-7 * self.whole.whiten(np.ones(self.n)).max()
        )

    @property
    def parameters(self) -> int:
        """The number of estimable coefficients, without the intercepts."""
        return self.rank - self.constants

    @property
    def rows_estimated(self) -> int:
        """With imputation, more than the complete rows that are checked."""
        return self.estimates.details.get("rows", self.n)

    @property
    def robust_to(self) -> frozenset[str]:
        """Which of 'spread', 'dispersion', 'clusters', 'time' and 'shape' the standard errors allow for."""
        return errors_of(self.sample.table, self.spec).robust_to | frozenset(["time"] * (self.spec.estimator == "ar1"))

    @property
    def is_exact(self) -> bool:
        return self.fit.is_exact

    @property
    def diverged(self) -> Separation | None:
        """The separation, unless the estimator is one that stays finite under it."""
        return self.separation if self.spec.estimator == "ml" and self.learner is None else None

    @cached_property
    def aliased(self) -> dict[int, Array]:
        """Each design column that was left out, with the columns that it is a combination of."""
        return aliasing(self.whole.basis)

    @cached_property
    def eta(self) -> Array:
        """The linear predictor under the reported estimates; infinite for separated rows."""
        if self.diverged:
            return np.where(self.diverged.rows, np.where(self.outcome.y > 0, np.inf, -np.inf), self.fit.eta)
        if np.array_equal(self.estimates.estimate, self.fit.coefficients, equal_nan=True):
            return self.fit.eta
        return self.layout.predictors(self.design.x, self.estimates.estimate, self.design.offset)

    @property
    def ml_mean(self) -> Array:
        return self.family.mean(self.eta if self.diverged else self.fit.eta)

    @cached_property
    def deviance(self) -> float:
        return 0.0 if self.diverged and self.diverged.complete else self.fit.deviance

    @cached_property
    def _null_eta(self) -> Array:
        whole = self.whole
        if not self.constants:
            return np.zeros(self.n) if whole.offset is None else whole.offset
        if whole.offset is None:
            return np.full(self.n, whole.family.link(np.average(whole.y, weights=whole.prior)))
        return whole.on(np.ones((self.n, 1)), cold=True).eta

    @cached_property
    def null_deviance(self) -> float:
        deviances = elementwise(self.whole.family.unit_deviance, self.outcome.y, self._null_eta)
        return float(deviances.sum() if self.whole.prior is None else self.whole.prior @ deviances)

    @property
    def null_log_likelihood(self) -> float:
        origin = self.sample.table.origin
        constant = (
            log_arrangements(origin[self.sample.used], self.outcome.y) if self.spec.trials and origin is not None else 0
        )
        return self.whole.family.log_likelihood(self.outcome.y, self._null_eta, self.whole.prior) + constant

    @property
    def df_inference(self) -> float:
        return self.n - self.rank if self.family.has_scale else np.inf

    @property
    def scale(self) -> float:
        return max(self.fit.scale, np.finfo(float).tiny) if self.family.has_scale else 1.0

    @cached_property
    def overall_test(self) -> Test:
        return Test((self.null_deviance - self.deviance) / self.scale, self.parameters, self.df_inference)

    @cached_property
    def _likelihood_base(self) -> tuple[float, int]:
        """The null log-likelihood, and the number of rows that BIC counts."""
        return self.null_log_likelihood, len(self.sample.distinct_rows) if self.spec.trials else self.n

    def criteria(self, deviance: float, rank: int) -> dict[str, float]:
        """Log-likelihood, AIC and BIC of a model for these rows. As in R, a variance counts as a parameter."""
        if not self.family.has_scale:
            gain = (self.null_deviance - deviance) / 2
        else:
            gain = self.n / 2 * np.log(self.null_deviance / deviance) if deviance > 0 else np.nan
        return self._criteria(self._likelihood_base[0] + gain, rank + self.family.extra_parameters)

    def _criteria(self, log_likelihood: float, size: int) -> dict[str, float]:
        bic = np.log(self._likelihood_base[1]) * size - 2 * log_likelihood
        return {"log_likelihood": log_likelihood, "aic": 2 * size - 2 * log_likelihood, "bic": bic}

    @property
    def size(self) -> int:
        """The number of parameters that AIC counts."""
        return self.rank + self.family.extra_parameters + ("zero_share" in self.estimates.details)

    @cached_property
    def statistics(self) -> dict[str, Any]:
        df, details = (self.n - self.constants, self.n - self.rank), self.estimates.details
        criteria = self.criteria(0.0 if self.is_exact else self.deviance, self.rank)
        own = self.whole.family.parameters()
        if "zero_share" in details:
            criteria = self._criteria(details["log_likelihood"], self.size)
            own = {"zero_share": details["zero_share"]} | (
                {"theta": 1 / details["alpha"] if details["alpha"] else np.inf} if own else {}
            )
        # With weights, the sums of squares are weighted, and the shares of variance follow from them.
        return {
            **criteria,
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "df_model": self.parameters,
            "df_residual": df[1],
            **({"sigma": np.sqrt(self.fit.scale)} if self.family.has_scale else {}),
            **own,
            **self.family.r_squared(self.outcome.y, self.ml_mean, self.deviance, self.null_deviance, df),
        }
