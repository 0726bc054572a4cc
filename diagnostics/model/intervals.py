"""Intervals for a new observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.families.counts import Counts
from diagnostics.model.fit import Fit
from diagnostics.threads import mapped

# The standard error of a log mean up to which a gamma distribution describes it.
SLIGHT_ERROR = 0.5
LARGE_COUNT = 1e9


def prediction_interval(
    fit: Fit, mean: Array, variance: Array, level: float, empirical: bool, spread: Array | float = 1.0
) -> Array:
    """Two columns. `variance` is that of the estimated mean, and `spread` each new row's relative error SD.

    Empirical intervals take their shape from the residuals, and normal ones from Student's t.
    """
    error = np.sqrt(fit.scale * spread**2 + variance)
    if empirical and fit.is_usable:
        shape = fit.adjusted_residuals[fit.free] / np.sqrt(fit.scale)
        ends = np.quantile(shape, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    else:
        ends = np.array([-1, 1]) * tails.t_quantile((1 + level) / 2, max(fit.df_resid, 1))
    return mean[:, None] + error[:, None] * ends


def count_interval(fit: Fit, eta: Array, variance: Array, level: float, details: Mapping[str, Any]) -> Array:
    """Quantiles of a new count. Slight doubt about the mean adds to the dispersion, and the rest moves the mean."""
    assert isinstance(fit.family, Counts)
    family, share = fit.family, details.get("zero_share", 0.0)
    error = np.sqrt(np.nan_to_num(variance))
    alpha = details.get("alpha", family.alpha) + np.minimum(error, SLIGHT_ERROR) ** 2 + 1e-9
    rest = np.maximum(error - SLIGHT_ERROR, 0)

    def end(tail: float) -> Array:
        mean = family.mean(eta + special.ndtri(tail) * rest) / (1 - share)
        return _count_quantile(family, max((tail - share) / (1 - share), 0.0), mean, alpha)

    # A quantile costs as much as some hundred products.
    return np.column_stack(mapped(end, [(1 - level) / 2, (1 + level) / 2], 100 * len(eta)))


def _count_quantile(family: Counts, chance: float, mean: Array, alpha: Array) -> Array:
    """By steps that double and then halve. SciPy's own search can take hours, and cannot be interrupted."""
    scale = 1 + alpha * mean
    # The gamma distribution with the same mean and variance is near, and for large counts as good as exact.
    high = np.round(np.nan_to_num(special.gammaincinv(mean / scale, chance)) * scale)
    low, rows = high - 1, np.flatnonzero((high < LARGE_COUNT) & (scale < LARGE_COUNT))

    def reached(counts: Array, some: Array) -> Array:
        return (counts[some] >= 0) & ~(family.at_most(counts[some], mean[some], alpha[some]) < chance)

    for edge, other, side in ((high, low, 1), (low, high, -1)):
        some = rows
        for step in 2.0 ** np.arange(60):
            if len(some := some[reached(edge, some) != (side > 0)]) == 0:
                break
            other[some] = edge[some]
            edge[some] += side * step
    while len(rows := rows[high[rows] - low[rows] > 1]):
        middle = np.floor((low + high) / 2)
        above = reached(middle, rows)
        high[rows[above]], low[rows[~above]] = middle[rows[above]], middle[rows[~above]]
    return high
