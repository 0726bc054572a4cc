"""The middle of a sandwich: the variance of the sum of the rows' scores. Each kind is written here, once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from diagnostics.design.dependence import Dependence
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums

# Nearer to 1, an autocorrelation would ask for more lags than there are rows.
MOST_AUTOCORRELATION = 0.995


def in_both_ways(meat: Callable[[Array], Array], clusters: Array, crossed: Array | None) -> Array:
    """With two kinds of cluster, what both count is taken off once (Cameron, Gelbach and Miller 2011)."""
    if crossed is None:
        return meat(clusters)
    cells = np.unique(clusters * (crossed.max() + 1) + crossed, return_inverse=True)[1]
    return meat(clusters) + meat(crossed) - meat(cells)


def between_clusters(scores: Array, clusters: Array, crossed: Array | None, corrected: bool) -> Array:
    """`corrected` multiplies by G / (G − 1)."""

    def one_way(groups: Array) -> Array:
        sums = group_sums(scores, groups)
        return sums.T @ sums * (len(sums) / (len(sums) - 1) if corrected else 1)

    return in_both_ways(one_way, clusters, crossed)


def over_time(scores: Array, time: Array, lags: int, kernel: Callable[[int], Any] | None = None) -> Array:
    """Newey and West's. Rows at one time are summed, after Driscoll and Kraay."""
    series = group_sums(scores, time)
    weights = 1 - np.arange(lags + 1) / (lags + 1) if kernel is None else kernel(lags)
    middle = weights[0] * series.T @ series
    for lag in range(1, min(lags, len(series) - 1) + 1):
        across = weights[lag] * series[lag:].T @ series[:-lag]
        middle += across + across.T
    return middle


def times_within_clusters(dependence: Dependence, lags: int) -> Array:
    """One time line, on which gaps between the series keep each lag within its own."""
    cluster, time = dependence.clusters_for("This covariance"), dependence.times_for("This covariance")
    return np.unique(cluster * (time.max() + 1) + time, return_inverse=True)[1] + lags * cluster


def andrews_bandwidth(scores: Array) -> float:
    """For the Bartlett kernel, from an AR(1) model of each column (Andrews 1991), as sandwich::bwAndrews."""
    now, before = (part - part.mean(axis=0) for part in (scores[1:], scores[:-1]))
    rho = np.sum(now * before, axis=0) / np.maximum(np.sum(before**2, axis=0), 1e-300)
    noise = np.mean((now - rho * before) ** 2, axis=0)
    rho = np.clip(rho, -MOST_AUTOCORRELATION, MOST_AUTOCORRELATION)
    weights = (noise / (noise.max() or 1)) ** 2 / (1 - rho) ** 4
    alpha = weights @ (2 * rho / (1 - rho**2)) ** 2 / (weights.sum() or 1)
    return float(1.1447 * (alpha * len(scores)) ** (1 / 3))


def newey_west_lags(slopes: Array, x: Array, time: Array) -> int:
    """`slopes` are the rows' scores in their linear predictor. Columns count alike, whatever their units."""
    varying = x[:, np.ptp(x, axis=0) > 0]
    columns = varying / np.sqrt(np.mean(varying**2, axis=0)) if varying.size else np.ones((len(x), 1))
    series = group_sums(columns * slopes[:, None], time)
    return int(min(andrews_bandwidth(series), max(len(series) // 3, 1)))
