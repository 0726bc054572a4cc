"""What an estimator must do, and maximum likelihood as the first of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Counterpart, Family
from diagnostics.fitting.equations import Equations
from diagnostics.fitting.estimates import Estimates
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.firth import firth_fit
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted
from diagnostics.fitting.joint import JointFit
from diagnostics.fitting.penalised import Tuned
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.resampling import Subset
from diagnostics.fitting.separation import Separation, classes_overlap
from diagnostics.numerics.arrays import Array
from diagnostics.spec import Spec

NOT_CONVERGING = (
    "The fit does not converge, although no predictor separates the outcome. "
    "Look for extreme values in the predictors, or try a penalised `estimator`."
)
GROUPS_NOT_CONVERGING = (
    "The fit does not converge. Its groups may leave the outcome next to no variation, or tell too little of the "
    "random effects; look for extreme values, or simplify the part after the bar."
)


@dataclass(frozen=True, eq=False)
class Start:
    """The maximum-likelihood fit that an estimator sets out from."""

    problem: Problem
    fit: Fitted
    separation: Separation | None
    limit: Fitted
    """Under separation, what the diverging fit tends to; otherwise the fit."""


@dataclass(frozen=True, eq=False)
class Solution:
    fit: Fitted
    """The fit whose assumptions are checked."""
    estimate: Array
    description: str
    """What is said of the estimator before its standard errors are named."""
    own_errors: Callable[[], Estimates]
    equations: Callable[[], Equations] | None = None
    tuning: Tuned | None = None
    innovations: Array | None = None
    """What is left of the residuals after a model of their autocorrelation."""


class Estimator:
    """Maximum likelihood. Other estimators override what they do differently."""

    name: ClassVar[str] = "ml"
    description: ClassVar[str] = ""
    sources: ClassVar[tuple[str, ...]] = ()
    allows: ClassVar[Mapping[Fault, str]] = {}
    """The faults that it is proof against, each with a sentence that says so."""
    default_covariance: ClassVar[str | None] = None
    """The errors that it gets in place of the model's own, if those would mislead."""
    has_errors: ClassVar[bool] = True
    has_equations: ClassVar[bool] = True
    """Whether it can have sandwich errors."""
    models_time: ClassVar[bool] = False
    """Whether its own errors allow for autocorrelation."""
    has_likelihood: ClassVar[bool] = True
    """Whether its estimates maximise the likelihood that AIC is made from."""
    pools: ClassVar[bool] = True
    """Whether it can be repeated over imputations."""
    knows_spread: ClassVar[bool] = True
    """Whether the fit says how a new row would scatter."""
    keeps_the_effect: ClassVar[bool] = True
    """Whether it estimates the same quantity as maximum likelihood, with an interval."""
    resamples: ClassVar[int] = 1999

    def suits(self, family: Family) -> bool:
        return True

    def refusal(self, spec: Spec) -> str | None:
        """Why it does not go with the rest of the specification."""
        return None

    def family_for(self, family: Family) -> Family:
        return family

    @property
    def starts_plainly(self) -> bool:
        """Whether it sets out from the family's own fit to the rows as they are."""
        return type(self).fit is Estimator.fit and type(self).family_for is Estimator.family_for

    def fit(self, problem: Problem, start: Array | None = None) -> Fitted:
        return replace(problem, family=self.family_for(problem.family)).fit(start)

    def solve(self, start: Start) -> Solution:
        # Where only some rows are separated, the limit of one linear predictor is a fit to the others.
        is_settled = start.separation and (start.separation.complete or isinstance(start.limit, JointFit))
        if not start.limit.converged and not is_settled:
            raise DiagnosticsError(GROUPS_NOT_CONVERGING if start.problem.groups else NOT_CONVERGING)
        return self._solution(start.limit, start.limit, self.description)

    def _solution(self, checked: Fitted, fit: Fitted, description: str) -> Solution:
        return Solution(
            checked,
            fit.coefficients,
            fit.described(description),
            partial(fit.own_estimates, description),
            fit.equations,
        )

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        """For a refit to some of the rows. Where those rows separate, penalised ones stand in."""
        if isinstance(fit, JointFit):
            return (fit if fit.is_finite else problem.fit(penalised=True)).coefficients
        if problem.groups:
            if not fit.converged:
                raise DiagnosticsError("The model has no finite fit to some part of the rows.")
            return fit.coefficients
        assert isinstance(fit, Fit)
        return (fit if classes_overlap(fit) else firth_fit(fit, max(fit.scale, 1e-300))).coefficients

    def resampled(self, problem: Problem, solution: Solution, drawn: Subset) -> Array | None:
        return solution.fit.resampled(drawn.rows, np.asarray(drawn.cases))

    def in_statsmodels(self, plain: Counterpart) -> Counterpart:
        """`plain` is the family's own model."""
        return plain


class Alternative(Estimator):
    """An estimator that has to start afresh on other rows."""

    has_likelihood = False
    resamples = 199

    def resampled(self, problem: Problem, solution: Solution, drawn: Subset) -> Array | None:
        some = problem.take(drawn)
        try:
            return self.coefficients(some, self.fit(some))
        except DiagnosticsError:
            return None

    def in_statsmodels(self, plain: Counterpart) -> Counterpart:
        raise DiagnosticsError(f"statsmodels has no model that is fitted by {self.description}.")
