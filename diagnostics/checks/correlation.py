"""Measures of how residuals are related, in time and within groups."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from diagnostics.data.weights import at, times
from diagnostics.design.dependence import Dependence
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.fit import Fit
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums, row_norms


def _residuals(fit: Fit) -> tuple[Array, Array | None]:
    """Of the active rows, with the number of single cases or trials that each is the mean of."""
    residuals = fit.comparable_residuals
    return residuals[fit.active], at(fit.weights.heads, fit.active)


@dataclass(frozen=True, eq=False)
class Series:
    """Residuals in time order: within clusters if there are any, and pooled where rows share a time."""

    values: Array
    follows: Array
    """Whether each value continues the series of the one before it."""

    @classmethod
    def of(cls, fit: Fit, dependence: Dependence) -> "Series":
        return cls.of_residuals(*_residuals(fit), fit.active, dependence)

    @classmethod
    def of_residuals(cls, residuals: Array, heads: Array | None, active: Array, dependence: Dependence) -> "Series":
        assert dependence.time is not None
        periods = int(dependence.time.max()) + 1
        cells = dependence.time + (0 if dependence.cluster is None else dependence.cluster * periods)
        distinct, codes = np.unique(cells[active], return_inverse=True)
        pooled = group_sums(times(residuals, heads), codes) / np.sqrt(np.bincount(codes, heads))
        return cls(pooled, np.r_[False, np.diff(distinct // periods) == 0])

    @property
    def pairs(self) -> int:
        return int(self.follows.sum())

    def autocorrelation(self, lag: int = 1) -> float:
        series = np.cumsum(~self.follows)
        products = (self.values[lag:] * self.values[:-lag])[series[lag:] == series[:-lag]]
        if len(products) == 0 or not self.values.any():
            return np.nan
        return float(np.clip(products.sum() / (len(products) + lag) / np.mean(self.values**2), -1, 1))

    @property
    def p(self) -> float:
        """Self-normalised, so that a spread that changes over time does not pass for autocorrelation."""
        products = (self.values[1:] * self.values[:-1])[self.follows[1:]]
        return float(tails.two_sided_p(products.sum() / np.sqrt(max(products @ products, 1e-300))))


def durbin_watson(fit: Fit, order: Array) -> tuple[float, float]:
    """The statistic and its two-sided p-value from exact moments, as lmtest::dwtest(exact = FALSE)."""
    residuals, n, df = fit.residuals[order], len(order), fit.df_resid
    statistic = float(np.sum(np.diff(residuals) ** 2) / (residuals @ residuals))
    steps = np.diff(fit.q[order], axis=0)
    inner = steps.T @ steps
    second = np.sum(np.diff(steps, axis=0) ** 2) + steps[0] @ steps[0] + steps[-1] @ steps[-1]
    mean = (2 * (n - 1) - np.trace(inner)) / df
    variance = 2 * (2 * (3 * n - 4) - 2 * second + np.sum(inner**2) - df * mean**2) / (df * (df + 2))
    return statistic, float(tails.two_sided_p((statistic - mean) / np.sqrt(variance))) if variance > 0 else np.nan


def breusch_godfrey(fit: Fit, order: Array, lags: int = 1) -> Test:
    """The LM test, with zeros before the first row, as lmtest::bgtest."""
    lagged = np.zeros((len(fit.y), lags))
    for lag in range(1, lags + 1):
        lagged[order[lag:], lag - 1] = fit.residuals[order[:-lag]]
    lagged -= fit.q @ (fit.q.T @ lagged)
    explained = lagged @ np.linalg.lstsq(lagged, fit.residuals)[0]
    return Test(fit.n * float(explained @ explained / (fit.residuals @ fit.residuals)), lags)


class Intraclass(NamedTuple):
    correlation: float
    statistic: float
    p: float
    df: tuple[float, float]


def intraclass_correlation(fit: Fit, groups: Array) -> Intraclass:
    """By analysis of variance."""
    (residuals, heads), codes = _residuals(fit), np.unique(groups[fit.active], return_inverse=True)[1]
    sizes = np.bincount(codes, heads)
    # Where each row of trials is a group, the coefficients are paid for between groups.
    n, by_row = sizes.sum(), fit.weights.trials is not None and len(sizes) == len(codes)
    df = len(sizes) - (fit.rank if by_row else 1), n - len(sizes)
    if min(df) < 1:
        return Intraclass(np.nan, np.nan, np.nan, df)
    means = group_sums(times(residuals, heads), codes) / sizes
    between = sizes @ (means - sizes @ means / n) ** 2 / df[0]
    squares = (residuals - means[codes]) ** 2 + (0 if fit.weights.trials is None else (fit.y * (1 - fit.y))[fit.active])
    within = max(times(squares, heads).sum() / df[1], 1e-15 * between, 1e-300)
    typical = (n - sizes @ sizes / n) / (len(sizes) - 1)
    correlation = float((between - within) / (between + (typical - 1) * within))
    return Intraclass(correlation, float(between / within), tails.f_p(between / within, *df), df)


def related_scores(fit: Fit, groups: Array) -> float:
    """The adjusted p-value for rows of a group pulling some coefficient the same way, as differing slopes do."""
    pulls = (fit.q * fit.residuals[:, None]) @ (fit.root.T / row_norms(fit.root))
    pulls /= np.abs(pulls).max() or 1
    cross = group_sums(pulls, groups) ** 2 - group_sums(times(pulls**2, fit.weights.cases, -1), groups)
    z = cross.sum(axis=0) / np.sqrt(np.maximum((cross**2).sum(axis=0), 1e-300))
    return tails.bonferroni(float(special.ndtr(-z.max())), fit.rank)
