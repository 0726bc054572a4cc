"""Intervals for a new observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.families.counts import Counts
from diagnostics.model.fit import Fit
from diagnostics.threads import mapped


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
    """Quantiles of a new count. Uncertainty in the mean adds to the dispersion."""
    from scipy.stats import nbinom

    assert isinstance(fit.family, Counts)
    share = details.get("zero_share", 0.0)
    alpha = details.get("alpha", fit.family.alpha) + np.nan_to_num(variance) + 1e-9
    chance = 1 / (1 + alpha * fit.family.mean(eta) / (1 - share))
    tails_at = np.maximum((np.array([1 - level, 1 + level]) / 2 - share) / (1 - share), 1e-300)
    # A quantile costs as much as some hundred products.
    ends = mapped(lambda tail: nbinom.ppf(tail, 1 / alpha, chance), tails_at, 100 * len(eta))
    return np.maximum(np.column_stack(ends), 0)
