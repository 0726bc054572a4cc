"""From arrays to estimates, for any family. The model itself, its folds and its imputations all come through here."""

from dataclasses import dataclass, replace

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.axes import Axis
from diagnostics.design.dependence import Dependence
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Family, Outcome, SeveralClasses, SingleIndex
from diagnostics.inherited import Errors
from diagnostics.linalg import rows_of
from diagnostics.model import covariance, estimators, penalised
from diagnostics.model.bootstrap import bootstrap
from diagnostics.model.classes import joint_estimates, joint_separation
from diagnostics.model.estimates import Estimates
from diagnostics.model.firth import firth_estimates, firth_fit
from diagnostics.model.fit import Fit
from diagnostics.model.joint import JointFit
from diagnostics.model.repeats import find_repeats, identities
from diagnostics.model.separation import Separation, classes_overlap, find_separation
from diagnostics.model.spread import find_spread
from diagnostics.model.zero_inflated import zero_inflated
from diagnostics.spec import Spec
from diagnostics.wording import count, quoted

_NOT_CONVERGING = (
    "The fit does not converge, although no predictor separates the outcome. "
    "Look for extreme values in the predictors, or try a penalised `estimator`."
)


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows to fit, with the model that is to be fitted to them."""

    spec: Spec
    family: Family
    design: Design
    """For its terms and axes; the rows to fit are in `x`."""
    layout: Layout
    x: Array
    y: Array
    offset: Array | None
    prior: Array | None
    dependence: Dependence
    errors: Errors
    rows: Array | None = None
    """The positions of these rows in the design, if they are not all of them."""
    classes: tuple[str, ...] = ()

    def take(self, rows: Array) -> "Problem":
        offset, prior = (None if values is None else values[rows] for values in (self.offset, self.prior))
        positions = rows if self.rows is None else self.rows[rows]
        x = rows_of(self.x, rows)
        return replace(
            self, x=x, y=self.y[rows], offset=offset, prior=prior, dependence=self.dependence.take(rows), rows=positions
        )

    def only(self, columns: list[int]) -> "Problem":
        """The other columns become zero, and so are left out as aliased while every array keeps its shape."""
        x = np.zeros_like(self.x)
        x[:, columns] = self.x[:, columns]
        return replace(self, x=x)

    def narrowed(self, columns: list[int]) -> "Problem":
        """Without the other columns. That is quicker than `only`, but the design's terms no longer match `x`."""
        return replace(self, x=self.x.T[columns].T, layout=self.layout.part(columns))

    def with_copies(self, fit: Fit) -> "Problem":
        """Knowing which rows are copies, so that no fold learns from a row that it is tested on."""
        if self.dependence.blocks is not None or not find_repeats(fit, self.spec).are_copies:
            return self
        return replace(self, dependence=replace(self.dependence, copies=identities(self.x, self.y)))

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (
            self.design.axes
            if self.rows is None
            else tuple(replace(a, values=a.values[self.rows]) for a in self.design.axes)
        )

    def fit(self, start: Array | None = None) -> "Fit | JointFit":
        """By maximum likelihood. `start` is a guess at a single linear predictor."""
        if isinstance(self.family, SeveralClasses):
            return JointFit.of(self.x, self.y, self.family, self.layout)
        assert isinstance(self.family, SingleIndex)
        fit = Fit.of(self.x, self.y, self.family, self.design.intercept, self.prior, start, self.offset).settled()
        if self.spec.estimator == "percentage":
            if self.y.min() <= 0:
                raise DiagnosticsError("Percentage least squares needs an outcome above zero in every row.")
            return fit.reweighted(self.y**-2 / np.mean(self.y**-2))
        return _weighted_by_spread(fit, self) if self.spec.estimator == "wls" else fit


@dataclass(frozen=True, eq=False)
class Solution:
    whole: Fit | JointFit
    fit: Fit | JointFit
    separation: Separation | None
    estimates: Estimates


def _weighted_by_spread(fit: Fit, problem: Problem) -> Fit:
    """Feasible weighted least squares. The second round sees residuals that the wide rows no longer distort."""
    for _ in range(2):
        by_row = find_spread(fit, problem.axes, problem.dependence).by_row
        if by_row is None:
            break
        fit = fit.reweighted(by_row**-2 / np.mean(by_row**-2))
    return fit


def solve(problem: Problem, whole: Fit | JointFit, outcome: Outcome) -> Solution:
    """The estimates that the specification asks for, from the maximum-likelihood fit."""
    spec = problem.spec
    if spec.estimator not in (*WEIGHTED_ESTIMATORS, "zero_inflated") and spec.covariance != "classical":
        advice = f"to give up the fitted model's {problem.errors.name} errors, add covariance='classical'"
        raise DiagnosticsError(
            f"estimator={quoted(spec.estimator)} has its own standard errors; "
            f"{advice if problem.errors.name else 'omit `covariance`'}."
        )
    fit: Fit | JointFit
    if isinstance(whole, JointFit):
        separation, lost = joint_separation(whole, problem.design, outcome)
        fit = _with_prior(problem) if spec.estimator == "ridge" else whole
        if not separation and not fit.converged:
            raise DiagnosticsError(_NOT_CONVERGING)
        estimates = joint_estimates(fit, lost, problem.errors, problem.dependence)
    else:
        separation, fit = find_separation(whole, problem.design)
        # A fit that diverges has no settled dispersion; that of its limit is the estimate.
        whole = whole if fit.family == whole.family else replace(whole, family=fit.family)
        if spec.estimator not in WEIGHTED_ESTIMATORS:
            fit = firth_fit(whole) if spec.estimator == "firth" or separation else fit
            return Solution(whole, fit, separation, _alternative(fit, separation, problem))
        if not fit.converged and not (separation and separation.complete):
            raise DiagnosticsError(_NOT_CONVERGING)
        if separation and separation.complete:
            estimates = _with_covariance(fit, replace(problem, errors=Errors("classical")))
        else:
            estimates = _class_weighted(fit, problem) if spec.class_weight else _with_covariance(fit, problem)
        if spec.estimator != "ml":
            estimates = replace(estimates, method=f"{WEIGHTED_ESTIMATORS[spec.estimator]}, {estimates.method}")
        if fit.is_exact:
            # With no error left, a test would compare rounding errors.
            estimates = replace(estimates, p_value=estimates.p_value * np.nan)
    if separation and spec.estimator == "ml":
        estimates = estimates.without(separation.diverged)
        estimates = replace(estimates, method="no finite estimates exist") if separation.complete else estimates
    return Solution(whole, fit, separation, estimates)


WEIGHTED_ESTIMATORS = {
    "ml": "maximum likelihood",
    "wls": "least squares weighted by the estimated spread",
    "percentage": "percentage least squares",
}


def _with_prior(problem: Problem) -> JointFit:
    assert isinstance(problem.family, SeveralClasses)
    return JointFit.of(problem.x, problem.y, problem.family, problem.layout, penalised=True)


def point_estimates(problem: Problem, fit: Fit | JointFit) -> Array:
    """Only the coefficients, for a refit to some of the rows. Where those rows separate, penalised ones stand in."""
    estimator = problem.spec.estimator
    if isinstance(fit, JointFit):
        return (fit if estimator == "ml" and fit.is_finite else _with_prior(problem)).coefficients
    if problem.spec.class_weight:
        fit = fit.reweighted(_class_weights(problem))
    if estimator in penalised.L1_SHARES:
        return _alternative(fit, None, problem).estimate
    if estimator == "firth" or not classes_overlap(fit):
        return firth_fit(fit).coefficients
    if estimator == "tls":
        return estimators.total_least_squares_slopes(fit, np.ones(fit.n))
    return (
        fit.coefficients
        if estimator in WEIGHTED_ESTIMATORS or fit.is_exact
        else _alternative(fit, None, problem).estimate
    )


def _alternative(fit: Fit, separation: Separation | None, problem: Problem) -> Estimates:
    match problem.spec.estimator:
        case "firth":
            return firth_estimates(fit, separation.diverged if separation else np.zeros(fit.x.shape[1], dtype=bool))
        case "huber":
            return estimators.huber(fit)
        case "lad":
            return estimators.least_absolute_deviations(fit)
        case "tls":
            return estimators.total_least_squares(fit, problem.spec.seed)
        case "ar1":
            return estimators.ar1(fit, problem.dependence)
        case "zero_inflated":
            return zero_inflated(fit, problem.errors, problem.dependence)
    return penalised.penalised(
        fit, problem.spec.estimator, problem.spec.seed, problem.with_copies(fit).dependence.blocks
    )


def _class_weights(problem: Problem) -> Array:
    y, given = problem.y.astype(int), problem.spec.class_weight
    if given == "balanced":
        return len(y) / (2 * np.bincount(y)[y])
    return np.array([given.get(name, 1.0) for name in problem.classes])[y]


def _class_weighted(fit: Fit, problem: Problem) -> Estimates:
    """The weights say nothing of precision, so only sandwich errors hold."""
    errors = Errors("HC3") if problem.errors.kind == "classical" else problem.errors
    estimates = _with_covariance(fit.reweighted(_class_weights(problem)), replace(problem, errors=errors))
    return replace(estimates, method=f"class weights and {estimates.method}")


def _with_covariance(fit: Fit, problem: Problem) -> Estimates:
    errors, dependence = problem.errors, problem.dependence
    if errors.name:
        return Estimates.of_fit(fit, *covariance.as_fitted(fit, errors, dependence))
    match errors.kind:
        case "HC3":
            return Estimates.of_fit(fit, covariance.hc3(fit), fit.df_inference, "HC3 robust standard errors")
        case "cluster":
            cluster = dependence.clusters_for("covariance='cluster'")
            clusters = int(cluster.max()) + 1
            method = f"cluster-robust standard errors ({clusters:,} clusters)"
            return Estimates.of_fit(fit, covariance.clustered(fit, cluster), clusters - 1, method)
        case "newey_west":
            lags = covariance.lags_for(errors, fit, dependence)
            method = f"Newey-West standard errors ({count(lags, 'lag')})"
            root = covariance.newey_west(fit, dependence.times_for("covariance='newey_west'"), lags)
            return Estimates.of_fit(fit, root, fit.df_inference, method, details={"lags": lags})
        case "bootstrap":
            return bootstrap(fit, dependence.cluster, problem.spec.seed)
    return Estimates.of_fit(fit, covariance.classical(fit), fit.df_inference, "classical standard errors")
