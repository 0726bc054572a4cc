"""The distribution of some residuals: its moments, its tails and its tests of normality."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from diagnostics.data.weights import Weights, times, total
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered, variance
from diagnostics.runtime.threads import quietly

SHAPIRO_WILK_ROWS = 5000
TAILS = np.array([0.1, 0.05, 0.025])


@dataclass(frozen=True, eq=False)
class Shape:
    """The distribution of some residuals. Its tests take the rows as they were sampled."""

    values: Array
    weights: Weights

    @cached_property
    def z(self) -> Ordered:
        counts = self.weights.multiplicity
        centred = self.values - np.average(self.values, weights=counts)
        return Ordered.of(centred / (np.sqrt(variance(centred, counts)) or 1), counts)

    @cached_property
    def _as_sampled(self) -> "Shape":
        return self if self.weights.sampling is None else Shape(self.values, replace(self.weights, sampling=None))

    def _moment(self, first: Array, second: Array) -> float:
        return float(times(first, self.z.counts) @ second / len(self.z))

    @cached_property
    def skewness(self) -> float:
        return self._moment(self.z.values**2, self.z.values)

    @cached_property
    def excess_kurtosis(self) -> float:
        return self._moment(self.z.values**2, self.z.values**2) - 3

    def jarque_bera(self) -> tuple[float, float]:
        statistic = len(self.z) / 6 * (self._as_sampled.skewness**2 + self._as_sampled.excess_kurtosis**2 / 4)
        return statistic, tails.chi2_p(statistic, 2)

    @cached_property
    def shapiro_wilk(self) -> tuple[float, float]:
        from scipy.stats import shapiro

        if not 3 <= len(self.z) <= SHAPIRO_WILK_ROWS:
            return np.nan, np.nan
        with quietly():
            statistic, p = shapiro(self._as_sampled.z[np.arange(len(self.z))])
        return float(statistic), float(p)

    @cached_property
    def anderson_darling(self) -> tuple[float, float]:
        """As nortest::ad.test. Logs of the tails keep it finite with an extreme value."""
        n = len(self.z)
        if n < 8:
            return np.nan, np.nan
        ordered = self._as_sampled.z
        z = ordered.values * np.sqrt((n - 1) / n)
        outer = special.log_ndtr(-np.abs(z))
        inner = np.log1p(-np.exp(outer))
        below, above = np.where(z < 0, outer, inner), np.where(z < 0, inner, outer)
        # For a run of equal values, the sum of 2i − 1 over their ranks.
        ranks = np.arange(1.0, 2 * n, 2) if ordered.ends is None else np.diff(ordered.ends**2, prepend=0)
        statistic = float(-n - (ranks @ (below - above) + 2 * n * total(above, ordered.counts)) / n)
        # D'Agostino and Stephens (1986), table 4.9.
        a = min(statistic * (1 + 0.75 / n + 2.25 / n**2), 10)
        if a < 0.2:
            return statistic, 1 - np.exp(-13.436 + 101.14 * a - 223.73 * a**2)
        if a < 0.34:
            return statistic, 1 - np.exp(-8.318 + 42.796 * a - 59.938 * a**2)
        if a < 0.6:
            return statistic, np.exp(0.9177 - 4.279 * a - 1.38 * a**2)
        return statistic, np.exp(1.2937 - 5.709 * a + 0.0186 * a**2)

    @property
    def p(self) -> float:
        return self.shapiro_wilk[1] if len(self.z) <= SHAPIRO_WILK_ROWS else self.anderson_darling[1]

    @cached_property
    def beyond(self) -> Array:
        """The shares below and above normal 80%, 90% and 95% limits."""
        limits = special.ndtri(TAILS)
        return np.array([self.z.count_below(limits), len(self.z) - self.z.count_below(-limits)]) / len(self.z)

    @property
    def coverage(self) -> float:
        return float(1 - self.beyond[:, -1].sum())

    @property
    def tail_error(self) -> float:
        return float(np.abs(self.beyond - TAILS).max())
