"""From a problem to estimates: any estimator with any kind of standard error that is sound for it."""

from dataclasses import dataclass, replace

import numpy as np

from diagnostics.data.inherited import Errors
from diagnostics.design.formula import Formula
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Family
from diagnostics.fitting.estimates import Estimates
from diagnostics.fitting.estimator import Estimator, Solution, Start
from diagnostics.fitting.estimators import ESTIMATORS, estimator_for
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.separation import find_separation
from diagnostics.inference.as_fitted import AsFitted
from diagnostics.inference.bootstrap import Bootstrap
from diagnostics.inference.covariance import (
    CR0,
    CR1,
    HC1,
    HC2,
    HC3,
    HC3PL,
    ByDesign,
    Classical,
    Clustered,
    Covariance,
    NeweyWest,
)
from diagnostics.inference.wild import Wild
from diagnostics.spec import AS_FITTED, Spec
from diagnostics.text.wording import listing, quoted

COVARIANCES: dict[str, Covariance] = {
    "classical": Classical(),
    "HC1": HC1(),
    "HC2": HC2(),
    "HC3": HC3(),
    "HC3PL": HC3PL(),
    "cluster": Clustered(),
    "CR0": CR0(),
    "CR1": CR1(),
    "wild": Wild(),
    "newey_west": NeweyWest(),
    "bootstrap": Bootstrap(),
    "design": ByDesign(),
}


@dataclass(frozen=True, eq=False)
class Estimated:
    start: Start
    solution: Solution
    estimates: Estimates


@dataclass(frozen=True, eq=False)
class Method:
    estimator: Estimator
    covariance: Covariance

    @classmethod
    def of(cls, spec: Spec, family: Family, formula: Formula, inherited: Errors | None) -> "Method":
        """Refuses what does not go together."""
        estimator = estimator_for(spec)
        if not estimator.suits(family):
            choices = listing((quoted(name) for name, each in ESTIMATORS.items() if each.suits(family)), limit=12)
            raise DiagnosticsError(
                f"The {family.name} family has the estimators {choices}, not {quoted(spec.estimator)}."
            )
        covariance = _covariance(spec, estimator, inherited, bool(formula.random))
        if reason := estimator.refusal(spec) or covariance.refusal(formula.response.code, family.name):
            raise DiagnosticsError(reason)
        if not estimator.has_errors and not isinstance(covariance, Classical):
            raise DiagnosticsError(f"estimator={quoted(spec.estimator)} has no standard errors; {covariance.way_out}.")
        return cls(estimator, covariance)

    @property
    def diverges(self) -> bool:
        """Whether separation makes its estimates infinite."""
        return Fault.SEPARATION not in self.estimator.allows

    def start(self, problem: Problem) -> Start:
        fit = self.estimator.fit(problem)
        if fit.rank == 0 and fit.absorbed:
            raise DiagnosticsError(
                "No predictor varies once the absorbed effects are taken out, so none has an estimate."
            )
        if fit.rank == 0:
            raise DiagnosticsError("Every predictor is zero in the rows used, and the model has no intercept.")
        separation, limit = find_separation(fit, problem.design, problem.classes)
        # A fit that diverges has no settled dispersion; that of its limit is the estimate.
        fit = fit if limit.family == fit.family else replace(fit, family=limit.family)
        return Start(problem, fit, separation, limit)

    def estimate(self, problem: Problem, start: Start | None = None) -> Estimated:
        """`start` is that of another method, if this one would reach the same."""
        start = replace(start, problem=problem) if start else self.start(problem)
        solution = self.estimator.solve(start)
        diverged = start.separation if self.diverges else None
        if diverged and diverged.complete:
            estimates = Estimates.without_errors(solution.estimate * np.nan, "no finite estimates")
        else:
            estimates = self.covariance.estimates(self.estimator, solution, problem)
            estimates = estimates.citing(*self.estimator.sources, *self.covariance.sources)
        if solution.fit.is_exact:
            # With no error left, a test would compare rounding errors.
            estimates = replace(estimates, p_value=estimates.p_value * np.nan)
        return Estimated(start, solution, estimates.without(diverged.diverged) if diverged else estimates)


def _covariance(spec: Spec, estimator: Estimator, inherited: Errors | None, is_mixed: bool) -> Covariance:
    if spec.covariance == AS_FITTED:
        if inherited is None:
            raise DiagnosticsError(f"covariance={quoted(AS_FITTED)} needs a statsmodels fit with errors of its own.")
        return AsFitted(inherited)
    name = spec.covariance or ("classical" if is_mixed and not spec.cluster else _by_design(spec, estimator))
    return COVARIANCES[(name == "classical" and estimator.default_covariance) or name]


def _by_design(spec: Spec, estimator: Estimator) -> str:
    """A declared design decides the errors: a test of it would miss what is small and still harmful."""
    if not estimator.has_errors:
        return "classical"
    if spec.is_survey:
        return "design"
    if not estimator.has_equations:
        return "bootstrap" if spec.cluster else "classical"
    if spec.cluster:
        return "cluster"
    return "newey_west" if spec.order and not estimator.models_time else "classical"
