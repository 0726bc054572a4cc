"""From a table and a specification to a fitted model."""

from dataclasses import replace

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.axes import Axis
from diagnostics.design.dependence import Dependence
from diagnostics.design.expressions import Labels
from diagnostics.design.matrix import Design, build_design
from diagnostics.errors import DiagnosticsError
from diagnostics.families import choose_family
from diagnostics.model import covariance, estimators, imputation
from diagnostics.model.bootstrap import bootstrap
from diagnostics.model.core import Model
from diagnostics.model.estimates import Estimates
from diagnostics.model.firth import firth_estimates, firth_fit
from diagnostics.model.fit import Fit
from diagnostics.model.sample import Sample, choose_sample
from diagnostics.model.separation import Separation, classes_overlap, find_separation
from diagnostics.model.spread import find_spread
from diagnostics.spec import Spec
from diagnostics.table import Table
from diagnostics.threads import one_blas_thread
from diagnostics.wording import count, listing, quoted


@one_blas_thread()
def build_model(table: Table, spec: Spec) -> Model:
    if spec.weights:
        raise DiagnosticsError("`weights` is not handled yet.")
    sample = choose_sample(table, spec)
    design = build_design(table, sample.frame, sample.formula, spec.categorical)
    response = sample.formula.response
    value = design.encoding.value(response, sample.frame)
    if not isinstance(value, Labels) and value.ndim > 1:
        raise DiagnosticsError(f"The outcome must be one column, and {response.code} gives {value.shape[1]}.")
    family = choose_family(spec.family, response.name, value)
    if spec.estimator not in family.estimators:
        choices = listing(map(quoted, family.estimators), limit=10)
        raise DiagnosticsError(f"A {family.name} model has the estimators {choices}, not {quoted(spec.estimator)}.")
    outcome = family.encode(response.name, value, spec.event)
    dependence = dependence_of(sample, spec, sample.used)
    whole = Fit.of(design.x, outcome.y, family, design.intercept)
    _require_estimable(whole, sample)
    if spec.estimator == "wls":
        whole = weighted_by_spread(whole, design.axes, dependence)
    fit, separation, estimates = estimate(whole, design, spec, dependence)
    if spec.missing == "impute" and sample.incomplete.any():
        if spec.estimator not in ("ml", "firth") or spec.covariance == "bootstrap":
            raise DiagnosticsError("missing='impute' goes with the estimators 'ml' and 'firth', and no bootstrap.")
        x, y, rows = imputation.incomplete_design(sample, design, outcome, imputation.imputable_rows(sample, spec))
        related = dependence_of(sample, spec, rows)
        estimates = imputation.pooled(whole, x, y, lambda each: estimate(each, design, spec, related)[2], spec.seed)
    return Model(spec, sample, family, outcome, design, dependence, whole, fit, separation, estimates)


def dependence_of(sample: Sample, spec: Spec, rows: Array) -> Dependence:
    return Dependence.of(
        *(sample.table.frame[name].iloc[rows] if name else None for name in (spec.cluster, spec.order))
    )


def _require_estimable(fit: Fit, sample: Sample) -> None:
    if fit.rank == 0:
        raise DiagnosticsError("Every predictor is zero in the rows used, and the model has no intercept.")
    if fit.df_resid < 1:
        lost = int(sample.incomplete.sum())
        cause = f" ({count(lost, 'more row')} with missing values could not be used)" if lost else ""
        raise DiagnosticsError(
            f"The model has {count(fit.x.shape[1], 'coefficient')} and only {count(fit.n, 'row')}{cause}. "
            "It needs more rows than coefficients: choose fewer predictors."
        )


def weighted_by_spread(fit: Fit, axes: tuple[Axis, ...], dependence: Dependence) -> Fit:
    """Feasible weighted least squares. The second round sees residuals that the wide rows no longer distort."""
    for _ in range(2):
        by_row = find_spread(fit, axes, dependence).by_row
        if by_row is None:
            break
        fit = fit.reweighted(by_row**-2 / np.mean(by_row**-2))
    return fit


def estimate(
    whole: Fit, design: Design, spec: Spec, dependence: Dependence
) -> tuple[Fit, Separation | None, Estimates]:
    """The fit to check, any separation, and the estimates that the specification asks for."""
    separation, fit = find_separation(whole, design) if whole.family.is_binary else (None, whole)
    if spec.estimator not in ("ml", "wls"):
        if spec.covariance != "classical":
            raise DiagnosticsError(
                f"estimator={quoted(spec.estimator)} has its own standard errors; omit `covariance`."
            )
        if spec.estimator == "firth" or separation:
            fit = firth_fit(whole)
        return fit, separation, _alternative(fit, separation, spec, dependence)
    if separation and separation.complete:
        nothing = np.full(whole.x.shape[1], np.nan)
        return fit, separation, Estimates.wald(nothing, nothing[:, None], np.inf, "no finite estimates exist")
    if not fit.converged:
        raise DiagnosticsError(
            "The fit does not converge, although no predictor separates the outcome. "
            "Look for extreme values in the predictors, or try estimator='firth'."
        )
    estimates = _with_covariance(fit, spec, dependence)
    if spec.estimator == "wls":
        estimates = replace(estimates, method=f"least squares weighted by the estimated spread, {estimates.method}")
    if separation:
        blank = np.where(separation.diverged, np.nan, 1.0)
        parts = ("estimate", "p_value", "conf_low", "conf_high")
        estimates = replace(estimates, **{part: getattr(estimates, part) * blank for part in parts})
    if fit.is_exact:
        # With no error left, a test would compare rounding errors.
        estimates = replace(estimates, p_value=estimates.p_value * np.nan)
    return fit, separation, estimates


def point_estimates(fit: Fit, spec: Spec, dependence: Dependence) -> Array:
    """Only the coefficients, for a refit to some of the rows. Where those rows separate, Firth's stand in."""
    if fit.family.is_binary and spec.estimator != "ridge" and (spec.estimator == "firth" or not classes_overlap(fit)):
        return firth_fit(fit).coefficients
    if spec.estimator in ("ml", "wls") or (fit.is_exact and spec.estimator != "ridge"):
        return fit.coefficients
    return _alternative(fit, None, spec, dependence).estimate


def _alternative(fit: Fit, separation: Separation | None, spec: Spec, dependence: Dependence) -> Estimates:
    match spec.estimator:
        case "firth":
            return firth_estimates(fit, separation.diverged if separation else np.zeros(fit.x.shape[1], dtype=bool))
        case "huber":
            return estimators.huber(fit)
        case "lad":
            return estimators.least_absolute_deviations(fit)
        case "ar1":
            return estimators.ar1(fit, dependence)
    return estimators.ridge(fit, spec.seed)


def _with_covariance(fit: Fit, spec: Spec, dependence: Dependence) -> Estimates:
    match spec.covariance:
        case "HC3":
            return Estimates.of_fit(fit, covariance.hc3(fit), fit.df_inference, "HC3 robust standard errors")
        case "cluster":
            if dependence.cluster is None:
                raise DiagnosticsError("covariance='cluster' needs `cluster`.")
            clusters = int(dependence.cluster.max()) + 1
            method = f"cluster-robust standard errors ({clusters:,} clusters)"
            return Estimates.of_fit(fit, covariance.clustered(fit, dependence.cluster), clusters - 1, method)
        case "newey_west":
            if dependence.time is None:
                raise DiagnosticsError("covariance='newey_west' needs `order`.")
            lags = covariance.newey_west_lags(fit, dependence.time)
            method = f"Newey-West standard errors ({count(lags, 'lag')})"
            root = covariance.newey_west(fit, dependence.time)
            return Estimates.of_fit(fit, root, fit.df_inference, method, details={"lags": lags})
        case "bootstrap":
            return bootstrap(fit, dependence.cluster, spec.seed)
    return Estimates.of_fit(fit, covariance.classical(fit), fit.df_inference, "classical standard errors")
