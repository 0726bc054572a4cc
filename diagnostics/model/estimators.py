"""Estimators other than maximum likelihood. Each takes the ordinary fit and works in its orthonormal basis."""

import numpy as np
from scipy import linalg, optimize

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.errors import DiagnosticsError
from diagnostics.linalg import rows_of, weighted_gram
from diagnostics.model.covariance import classical, matrix_root
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit
from diagnostics.model.resampling import resamples
from diagnostics.processes import shared_out
from diagnostics.threads import quietly
from diagnostics.wording import fixed

TLS_RESAMPLES = 199
HUBER_ITERATIONS = 199


def _standardised(fit: Fit) -> tuple[Array, Array, float]:
    """The weighted problem in units of order one, where a library's absolute tolerances make sense."""
    if not fit.is_usable:
        raise DiagnosticsError("A robust fit needs residuals, and this model fits the data exactly.")
    sigma = np.sqrt(fit.scale)
    return (
        fit.residuals[fit.active] / sigma,
        rows_of(fit.whiten(fit.basis.matrix), np.flatnonzero(fit.active)) * np.sqrt(fit.n),
        sigma,
    )


def _rescaled(fit: Fit, coefficients: Array, covariance: Array, sigma: float, method: str) -> Estimates:
    unit = sigma * np.sqrt(fit.n)
    root = matrix_root(covariance) if np.isfinite(covariance).all() else np.full_like(covariance, np.nan)
    return Estimates.of_fit(
        fit, fit.basis.transform @ root * unit, fit.df_resid, method, fit.gamma + coefficients * unit
    )


def huber(fit: Fit) -> Estimates:
    """As statsmodels' RLM, with its weights and scale. In this basis no step needs its singular values."""
    from statsmodels.robust import mad, norms

    y, x, sigma = _standardised(fit)
    norm, coefficients, left = norms.HuberT(), np.zeros(fit.rank), y
    for _ in range(HUBER_ITERATIONS):
        if not (scale := mad(left, center=0)):
            break
        weights = norm.weights(left / scale)
        step = np.linalg.lstsq(weighted_gram(x, weights), (weights * left) @ x)[0]
        coefficients = coefficients + step
        left = y - x @ coefficients
        if np.abs(step).max() <= 1e-9:
            break
    scale = mad(left, center=0)
    z = left / (scale or np.inf)
    # Huber's (1981, section 7.6) variance, with its correction for the number of coefficients.
    slopes = norm.psi_deriv(z)
    if not slopes.any():
        raise DiagnosticsError(
            "Huber's fit passes exactly through most of the rows, so it has no scale. Use more rows."
        )
    correction = 1 + fit.rank / fit.n * slopes.var() / slopes.mean() ** 2
    variance = (correction * scale / slopes.mean()) ** 2 * np.sum(norm.psi(z) ** 2) / fit.df_resid
    return _rescaled(fit, coefficients, variance / fit.n * np.eye(fit.rank), sigma, "Huber's M-estimator")


def least_absolute_deviations(fit: Fit) -> Estimates:
    from statsmodels.regression.quantile_regression import QuantReg

    y, x, sigma = _standardised(fit)
    with quietly():
        results = QuantReg(y, x).fit(p_tol=1e-8 if x.size < 1e5 else 1e-4, max_iter=5000 if x.size < 1e5 else 200)
        return _rescaled(fit, results.params, results.cov_params(), sigma, "least absolute deviations")


def ar1(fit: Fit, dependence: Dependence) -> Estimates:
    """Generalised least squares with AR(1) errors (within clusters, if any), by maximum likelihood."""
    time = dependence.times_for("estimator='ar1'")
    cluster = np.zeros(len(fit.y), dtype=int) if dependence.cluster is None else dependence.cluster
    order = np.lexsort((time, cluster))
    order = order[fit.active[order]]
    follows = np.r_[False, np.diff(cluster[order]) == 0]
    if np.any(follows[1:] & (np.diff(time[order]) == 0)):
        raise DiagnosticsError("estimator='ar1' needs one row at each time. Name the series with `cluster`.")
    data = np.column_stack([fit.whiten(fit.basis.matrix), fit.residuals])[order]
    now, before, first = data[follows], data[np.flatnonzero(follows) - 1], data[~follows]
    cross = now.T @ before
    moments = now.T @ now, cross + cross.T, before.T @ before, first.T @ first

    def minus_log_likelihood(rho: float) -> float:
        gram = moments[0] - rho * moments[1] + rho**2 * moments[2] + (1 - rho**2) * moments[3]
        rss = gram[-1, -1] - gram[-1, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        return fit.n * np.log(max(rss, 1e-300)) - len(first) * np.log(1 - rho**2)

    rho = float(optimize.minimize_scalar(minus_log_likelihood, bounds=(-0.999, 0.999), options={"xatol": 1e-10}).x)
    whitened = data * np.sqrt(1 - rho**2)
    whitened[follows] = now - rho * before
    gls = Fit.of(whitened[:, :-1], whitened[:, -1], fit.family, intercept=False)
    innovations = np.zeros(len(fit.y))
    innovations[order] = gls.residuals
    return Estimates.of_fit(
        fit,
        fit.basis.transform @ classical(gls),
        gls.df_resid,
        f"generalised least squares with AR(1) errors (ρ = {fixed(rho)})",
        fit.gamma + gls.coefficients,
        details={"rho": rho, "_innovations": innovations},
    )


def total_least_squares_slopes(fit: Fit, counts: Array) -> Array:
    """Orthogonal regression: every column is taken to have an error of the same variance, in its own units."""
    slopes = fit.basis.kept[int(fit.intercept) :]
    drawn = np.flatnonzero(counts > 0)
    data, counts = np.vstack([rows_of(fit.x, drawn).T[slopes], fit.y[drawn]]).T, counts[drawn]
    centre = counts @ data / counts.sum() * fit.intercept
    normal = linalg.eigh(weighted_gram(data - centre, counts), subset_by_index=(0, 0))[1][:, 0]
    estimate = np.full(fit.x.shape[1], np.nan)
    estimate[slopes] = -normal[:-1] / (normal[-1] or np.nan)
    estimate[: int(fit.intercept)] = centre[-1] - estimate[slopes] @ centre[:-1]
    return estimate


def total_least_squares(fit: Fit, seed: int) -> Estimates:
    if fit.prior is not None:
        raise DiagnosticsError("Total least squares does not go with `weights`.")
    drawn = resamples(np.argsort(fit.canonical_order), TLS_RESAMPLES, seed)
    draws = np.array(
        shared_out(
            lambda each: total_least_squares_slopes(fit, 1.0 * each.counts()), drawn, "Bootstrapping", fit.x.size
        )
    )
    root = (draws - draws.mean(axis=0)).T / np.sqrt(TLS_RESAMPLES - 1)
    estimate = total_least_squares_slopes(fit, np.ones(fit.n))
    return Estimates.wald(estimate, root, fit.df_resid, "total least squares, with bootstrap standard errors")
