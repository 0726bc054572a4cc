"""Tail areas and quantiles, without the call overhead of scipy.stats' distribution objects."""

from typing import Any

import numpy as np
from scipy import special

from diagnostics.numerics.arrays import Array


def chi2_p(statistic: float, df: float) -> float:
    return float(special.chdtrc(df, max(statistic, 0.0)))


def f_p(statistic: float, df: float, df_resid: float) -> float:
    """Upper tail of F; infinite residual degrees of freedom give the chi-squared limit."""
    if np.isinf(df_resid):
        return chi2_p(statistic * df, df)
    return float(special.fdtrc(df, df_resid, max(statistic, 0.0)))


def two_sided_p(statistic: Any, df: Any = np.inf) -> Array:
    return 2 * special.stdtr(df, -np.abs(statistic))


def t_quantile(probability: float, df: Any = np.inf) -> Any:
    return np.where(np.isinf(df), special.ndtri(probability), special.stdtrit(df, probability))[()]


def bonferroni(p: float, tests: float) -> float:
    return min(1.0, p * tests)


def expit(x: Array) -> Array:
    """As scipy.special.expit, and several times quicker on long arrays."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))
