"""The estimators, under the names that `estimator` takes."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from diagnostics.data.weights import product
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption, Counterpart, Family
from diagnostics.families.counts import Counts
from diagnostics.families.glm import SingleIndex
from diagnostics.families.linear import Linear
from diagnostics.families.zero_inflated import ZeroInflated
from diagnostics.fitting import robust
from diagnostics.fitting.estimates import Estimates
from diagnostics.fitting.estimator import NOT_CONVERGING, Alternative, Estimator, Solution, Start
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.firth import firth_equations, firth_estimates, firth_fit
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted
from diagnostics.fitting.joint import PRIOR_SD
from diagnostics.fitting.penalised import Tuned, tune
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.resampling import of_rows, resamples
from diagnostics.fitting.spread import find_spread
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.processes import shared_out
from diagnostics.spec import Spec
from diagnostics.text.wording import fixed, number, percent

_FINITE = {Fault.SEPARATION: "The penalised estimates reported here are finite."}
_LESS_BIASED = {Fault.SMALL_SAMPLE: "The penalty used here reduces the bias, but adds no information."}


def _single(fit: Fitted) -> Fit:
    assert isinstance(fit, Fit)
    return fit


class _OfLines(Estimator):
    def suits(self, family: Family) -> bool:
        return isinstance(family, Linear)


class SpreadWeighted(_OfLines):
    name, description = "wls", "least squares weighted by the estimated spread"
    has_likelihood = pools = knows_spread = keeps_the_effect = False

    def fit(self, problem: Problem, start: Array | None = None) -> Fitted:
        """The second round sees residuals that the wide rows no longer distort."""
        fit = _single(problem.fit())
        for _ in range(2):
            if (spread := find_spread(fit, problem.axes, problem.dependence).by_row) is None:
                break
            fit = fit.reweighted(spread**-2 / np.average(spread**-2, weights=fit.weights.multiplicity))
        return fit


class Percentage(SpreadWeighted):
    name, description = "percentage", "percentage least squares"

    def fit(self, problem: Problem, start: Array | None = None) -> Fitted:
        if problem.y.min() <= 0:
            raise DiagnosticsError("Percentage least squares needs an outcome above zero in every row.")
        precisions = problem.y**-2 / np.average(problem.y**-2, weights=problem.weights.multiplicity)
        return replace(problem, weights=problem.weights.more_precise(precisions)).fit()


class ClassWeighted(Alternative):
    """Class weights say nothing of precision, so only sandwich errors hold."""

    description, default_covariance = "class weights", "HC3"

    def _weighted(self, problem: Problem, fit: Fitted) -> Fit:
        y, given = problem.y.astype(int), problem.spec.class_weight
        counts = np.bincount(y, problem.weights.mass)
        by_class = counts.sum() / (2 * counts) if given == "balanced" else [given.get(k, 1.0) for k in problem.classes]
        return _single(fit).reweighted(np.array(by_class)[y])

    def solve(self, start: Start) -> Solution:
        plain = super().solve(start)
        if start.separation and start.separation.complete:
            return plain
        return self._solution(plain.fit, self._weighted(start.problem, plain.fit), self.description)

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        return super().coefficients(problem, self._weighted(problem, fit))


class _Robust(Alternative, _OfLines):
    allows: ClassVar = {Fault.OUTLIERS: "The robust estimates reported here agree with that fit."}
    keeps_the_effect = False

    def _fitted(self, fit: Fit) -> robust.MEstimate:
        raise NotImplementedError

    def solve(self, start: Start) -> Solution:
        found = self._fitted(_single(start.fit))
        own = partial(Estimates.wald, found.coefficients, found.model_root, start.fit.df_resid, self.description)
        return Solution(start.fit, found.coefficients, self.description, own, found.equations)

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        return fit.coefficients if fit.is_exact else self._fitted(_single(fit)).coefficients

    def _require_plain(self, plain: Counterpart) -> None:
        if type(plain.model).__name__ != "OLS":
            raise DiagnosticsError(f"statsmodels has no model of {self.description} with weights or an offset.")


class Huber(_Robust):
    name, description, sources = "huber", "Huber's M-estimator", ("Huber 1981",)

    def _fitted(self, fit: Fit) -> robust.MEstimate:
        return robust.huber(fit)

    def in_statsmodels(self, plain: Counterpart) -> Counterpart:
        from statsmodels.robust.robust_linear_model import RLM

        self._require_plain(plain)
        model = RLM(plain.model.data.orig_endog, plain.model.data.orig_exog)
        return Counterpart(model, {"start_params": plain.start, "maxiter": 500}, plain.start)


class LeastAbsoluteDeviations(_Robust):
    name, description = "lad", "least absolute deviations"

    def _fitted(self, fit: Fit) -> robust.MEstimate:
        return robust.least_absolute_deviations(fit)

    def in_statsmodels(self, plain: Counterpart) -> Counterpart:
        from statsmodels.regression.quantile_regression import QuantReg

        self._require_plain(plain)
        model = QuantReg(plain.model.data.orig_endog, plain.model.data.orig_exog)
        return Counterpart(model, {"max_iter": 5000, "p_tol": 1e-10}, plain.start)


class Autoregressive(Alternative, _OfLines):
    name, description = "ar1", "generalised least squares with AR(1) errors"
    pools, models_time = False, True

    def refusal(self, spec: Spec) -> str | None:
        if spec.frequencies or spec.is_survey:
            return "AR(1) errors need one row at each time, without `frequencies` or a survey's design."
        by_rows = spec.covariance == "bootstrap"
        return "A bootstrap would break up the series that estimator='ar1' models." if by_rows else None

    def solve(self, start: Start) -> Solution:
        found = robust.ar1(_single(start.fit), start.problem.dependence)
        equations, said = found.equations, f"{self.description} (ρ = {fixed(found.rho)})"
        own = partial(equations.model_based, said)
        return Solution(start.fit, equations.estimate, said, own, lambda: equations, innovations=found.innovations)

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        return fit.coefficients if fit.is_exact else robust.ar1(_single(fit), problem.dependence).equations.estimate


class TotalLeastSquares(Alternative, _OfLines):
    name, description, sources = "tls", "total least squares", ("Efron and Tibshirani 1993",)
    pools = has_equations = keeps_the_effect = False

    def refusal(self, spec: Spec) -> str | None:
        return "Total least squares does not go with `weights`." if spec.weights else None

    def _slopes(self, fit: Fitted, cases: Array | None) -> Array:
        y, counts = fit.y - (0 if fit.offset is None else fit.offset), product(cases, fit.weights.sampling)
        counts = np.ones(len(y)) if counts is None else 1.0 * counts
        return robust.total_least_squares(fit.x, y, fit.basis.kept, _single(fit).intercept, counts)

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        return self._slopes(fit, fit.weights.cases)

    def solve(self, start: Start) -> Solution:
        fit, estimate = start.fit, self.coefficients(start.problem, start.fit)

        def own_errors() -> Estimates:
            drawn = resamples(of_rows(fit.canonical_order, fit.weights.cases), self.resamples, start.problem.spec.seed)
            draws = np.array(
                shared_out(lambda each: self._slopes(fit, each.counts()), drawn, "Bootstrapping", fit.x.size)
            )
            root = (draws - draws.mean(axis=0)).T / np.sqrt(self.resamples - 1)
            return Estimates.wald(estimate, root, fit.df_resid, f"{self.description}, with bootstrap standard errors")

        return Solution(fit, estimate, self.description, own_errors)


class Firth(Alternative):
    name, description, sources = "firth", "Firth's penalised likelihood", ("Firth 1993",)
    allows: ClassVar = _FINITE | _LESS_BIASED

    def suits(self, family: Family) -> bool:
        return isinstance(family, SingleIndex) and Assumption.OVERLAP in family.assumes

    def solve(self, start: Start) -> Solution:
        if start.limit.is_exact:
            raise DiagnosticsError("Firth's fit needs a dispersion, and this model fits the data exactly.")
        scale, separation = start.limit.scale, start.separation
        fit = firth_fit(_single(start.fit), scale)
        doubtful = separation.diverged if separation else np.zeros(fit.x.shape[1], dtype=bool)
        own, equations = (
            partial(firth_estimates, fit, scale, None if start.problem.is_pooled else doubtful),
            partial(firth_equations, fit, scale, bool(separation)),
        )
        return Solution(fit, fit.coefficients, self.description, own, equations)

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        return firth_fit(_single(fit), max(fit.scale, 1e-300)).coefficients


class ZeroInflation(Estimator):
    """Maximum likelihood, for the family with a share of rows that are always zero."""

    name, resamples = "zero_inflated", 199

    def suits(self, family: Family) -> bool:
        return Assumption.COUNT_DISTRIBUTION in family.assumes

    def family_for(self, family: Family) -> Family:
        assert isinstance(family, Counts)
        return family if isinstance(family, ZeroInflated) else ZeroInflated.of(family)

    def solve(self, start: Start) -> Solution:
        fit = _single(start.limit)
        if not fit.intercept or not np.any(fit.y[fit.active] == 0):
            raise DiagnosticsError("A zero-inflated model needs an intercept, and zeros in the outcome.")
        if not (share := fit.family.parameters(1.0)["zero_share"]):
            raise DiagnosticsError(
                "The data have no excess zeros: the share of rows that are always zero comes out as 0."
            )
        if not fit.converged:
            raise DiagnosticsError("The zero-inflated model does not converge; some level may hold only zeros.")
        return self._solution(fit, fit, f"zero inflation ({percent(share)} of rows are always zero)")


class Penalised(Alternative):
    """The estimates are biased on purpose, so standard errors would mislead."""

    lasso_share: ClassVar[float]
    keeps_the_effect = False
    allows: ClassVar = _FINITE
    has_errors = pools = False

    def suits(self, family: Family) -> bool:
        return isinstance(family, SingleIndex) and Assumption.PROPORTIONAL_HAZARDS not in family.assumes

    def _tuned(self, problem: Problem, fit: Fit) -> Tuned:
        return tune(fit, self.lasso_share, problem.spec.seed, problem.with_copies(fit).dependence.blocks)

    def solve(self, start: Start) -> Solution:
        fit = _single(start.fit)
        fit = firth_fit(fit, max(start.limit.scale, 1e-300)) if start.separation else fit
        tuned = self._tuned(start.problem, fit)
        said = f"{self.description} (penalty {number(tuned.penalty)}, by cross-validation)"
        return self._without_errors(fit, tuned.path[tuned.best], said, tuned)

    def _without_errors(self, fit: Fitted, estimate: Array, said: str, tuned: Tuned | None = None) -> Solution:
        own = partial(Estimates.without_errors, estimate, f"{said}, which gives no intervals")
        return Solution(fit, estimate, said, own, tuning=tuned)

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        tuned = self._tuned(problem, _single(fit))
        return tuned.path[tuned.best]


class Lasso(Penalised):
    name, description, lasso_share = "lasso", "the lasso", 1.0


class ElasticNet(Penalised):
    name, description, lasso_share = "elastic_net", "the elastic net", 0.5


class Ridge(Penalised):
    """For several classes the penalty is fixed and weak."""

    name, description, lasso_share = "ridge", "ridge regression", 0.0
    allows: ClassVar = _FINITE | _LESS_BIASED | {Fault.COLLINEARITY: "The ridge penalty steadies the estimates."}

    def suits(self, family: Family) -> bool:
        return Assumption.PROPORTIONAL_HAZARDS not in family.assumes

    def solve(self, start: Start) -> Solution:
        if isinstance(start.fit, Fit):
            return super().solve(start)
        if not (fit := start.problem.fit(penalised=True)).converged and not start.separation:
            raise DiagnosticsError(NOT_CONVERGING)
        said = f"a weak ridge penalty (a normal prior with SD {PRIOR_SD} per SD of a predictor)"
        return self._without_errors(fit, fit.coefficients, said)

    def coefficients(self, problem: Problem, fit: Fitted) -> Array:
        return super().coefficients(problem, fit) if isinstance(fit, Fit) else problem.fit(penalised=True).coefficients


_EVERY = (
    Estimator,
    SpreadWeighted,
    Autoregressive,
    Huber,
    LeastAbsoluteDeviations,
    Percentage,
    TotalLeastSquares,
    Firth,
    ZeroInflation,
    Ridge,
    Lasso,
    ElasticNet,
)
ESTIMATORS = {kind.name: kind() for kind in _EVERY}


def estimator_for(spec: Spec) -> Estimator:
    if spec.class_weight and spec.estimator != Estimator.name:
        raise DiagnosticsError(
            "Class weights can be kept only with the estimator 'ml'. To give them up, add class_weight=None."
        )
    return ClassWeighted() if spec.class_weight else ESTIMATORS[spec.estimator]
