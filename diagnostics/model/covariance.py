"""Sandwich covariances, from the fit's orthonormal factor. The conventions are those of R's sandwich package.

Each function returns a square root C of the covariance, C @ C.T, which keeps the digits that a badly scaled
design would lose.
"""

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.dependence import group_sums
from diagnostics.linalg import row_norms, weighted_gram
from diagnostics.model.fit import Fit


def matrix_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


def classical(fit: Fit) -> Array:
    return fit.root * np.sqrt(fit.scale)


def hc3(fit: Fit) -> Array:
    # A row that fits itself has no residual to go by, so it is given the common variance.
    variances = np.where(fit.free, fit.adjusted_residuals**2 / np.maximum(1 - fit.leverage, 1e-16), fit.scale)
    return fit.root @ matrix_root(weighted_gram(fit.q, variances))


def clustered(fit: Fit, clusters: Array) -> Array:
    """As sandwich::vcovCL: HC1 for least squares, HC0 otherwise, both times G / (G − 1)."""
    sums = group_sums(fit.q * fit.residuals[:, None], clusters)
    correction = len(sums) / (len(sums) - 1) * ((fit.n - 1) / fit.df_resid if fit.family.has_scale else 1)
    return fit.root @ matrix_root(correction * sums.T @ sums)


def newey_west_lags(residuals: Array, time: Array) -> int:
    """Andrews's (1991) bandwidth for an AR(1) series, and at least Newey and West's rule of thumb."""
    series = group_sums(residuals, time)
    rho = np.clip(series[1:] @ series[:-1] / max(series @ series, 1e-300), -0.97, 0.97)
    plug_in = 1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * len(series)) ** (1 / 3)
    return int(min(max(plug_in, 4 * (len(series) / 100) ** (2 / 9)), max(len(series) // 3, 1)))


def long_run_root(scores: Array, time: Array, lags: int) -> Array:
    """Rows at one time are summed, after Driscoll and Kraay."""
    from statsmodels.stats.sandwich_covariance import S_hac_simple

    return matrix_root(S_hac_simple(group_sums(scores, time), nlags=lags))


def newey_west(fit: Fit, time: Array) -> Array:
    """As sandwich::NeweyWest without prewhitening, and with its adjustment for the sample size."""
    root = long_run_root(fit.q * fit.residuals[:, None], time, newey_west_lags(fit.residuals, time))
    return fit.root @ root * np.sqrt(fit.n / fit.df_resid)


def error_ratios(fit: Fit, root: Array) -> Array:
    """Standard errors under `root` over the classical ones, for every design column."""
    return fit.spread_out(row_norms(root)) / fit.std_errors
