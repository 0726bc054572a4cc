"""Prediction intervals for a linear model."""

import numpy as np

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.model.fit import Fit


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
