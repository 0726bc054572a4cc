"""Tail areas and quantiles, without the call overhead of scipy.stats' distribution objects."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from diagnostics.numerics.arrays import Array

MANY_NODES = 31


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


def over_a_normal(function: Callable[[Array], Array], mean: Array, variance: Any, nodes: int = 9) -> Array:
    """The expectation of a function of each element, by Gauss and Hermite's rule."""
    places, weights = special.roots_hermitenorm(nodes)
    spread = np.sqrt(variance)
    return reduce(
        np.add, (w * function(mean + z * spread) for z, w in zip(places, weights / weights.sum(), strict=True))
    )
