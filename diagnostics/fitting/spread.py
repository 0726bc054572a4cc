"""Finds how the spread of the residuals changes along the fitted values and the predictors.

Absolute residuals are averaged in quantile bins of each variable, and the bins are tested for a trend, for a bow
or a hump, and for any other shape. This is Brown and Forsythe's test, which heavy tails and skew do not mislead.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from diagnostics.data.weights import Weights, at, times
from diagnostics.design.axes import Axis
from diagnostics.design.dependence import Dependence
from diagnostics.fitting.fit import Fit
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import median, normal_scores, variance
from diagnostics.runtime.threads import mapped

FEWEST_ROWS = 16
FEWEST_IN_A_GROUP = 8
# Absolute residuals are capped at this multiple of their mean: low for the test, high for the size.
TEST_CAP, SIZE_CAP = 4.0, 10.0
# A pattern is divided out, and the search goes on, when it is this significant and this large.
FOUND_P, FOUND_RATIO = 0.02, 1.25
MOST_PATTERNS = 5


@dataclass(frozen=True, eq=False)
class Bins:
    """Each row's slice or level, and each slice's or level's bin."""

    fine: Array
    merged: Array

    def sums(self, values: Array) -> Array:
        return np.bincount(self.merged, np.bincount(self.fine, values, len(self.merged)))

    def by_row(self, values: Array) -> Array:
        return values[self.merged][self.fine]


@dataclass(frozen=True, eq=False)
class Pattern:
    axis: Axis
    p: float
    """Adjusted for all the variables and shapes that were tried."""
    chi2: float
    bins: Bins
    scores: Array
    """Each bin's mean normal score, or NaN for the levels of a factor."""
    log_spread: Array
    """Each bin's smoothed log spread."""
    names: tuple[str, ...]

    @property
    def ratio(self) -> float:
        return float(np.exp(np.ptp(self.log_spread)))

    def by_row(self) -> Array:
        if not self.axis.is_continuous:
            return np.exp(self.bins.by_row(self.log_spread))
        z = normal_scores(self.axis.values, self.axis.cases)
        slopes = np.diff(self.log_spread) / np.diff(self.scores)
        # Past the outer bins a rising spread goes on rising; a falling one stays, or rows there would weigh too much.
        beyond = max(slopes[-1], 0) * np.maximum(z - self.scores[-1], 0)
        beyond += min(slopes[0], 0) * np.minimum(z - self.scores[0], 0)
        return np.exp(np.interp(z, self.scores, self.log_spread) + beyond)


@dataclass(frozen=True, eq=False)
class Spread:
    scanned: tuple[Pattern, ...]
    """Every variable on the raw residuals, strongest first."""
    found: tuple[Pattern, ...]
    """The patterns that remain when the stronger ones are divided out."""
    by_row: Array | None
    information: float
    """The reciprocal variance of the log mean absolute residual."""


def find_spread(fit: Fit, axes: tuple[Axis, ...], dependence: Dependence, only_scan: bool = False) -> Spread:
    rows = fit.free
    weights, counts = fit.weights, at(fit.weights.multiplicity, rows)
    if weights.count(rows) < FEWEST_ROWS or not fit.is_usable:
        return Spread((), (), None, 0.0)
    residuals = fit.adjusted_residuals
    sizes = np.where(rows, np.abs(residuals - median(residuals[rows], counts)), 0.0)
    candidates = [axis for axis in axes if axis.distinct > 1]
    if len(candidates) > 1 or any(len(axis.columns) > 1 and axis.is_continuous for axis in candidates):
        candidates.append(fit.axis)
    binned = [(axis, *bins) for axis in candidates if len((bins := _bin(axis, rows, counts))[1]) > 1]
    scanned: list[Pattern] = []
    found: list[Pattern] = []
    by_row, information = np.ones(len(sizes)), 0.0
    while binned and len(found) < MOST_PATTERNS and sizes.any():
        relative = sizes / by_row
        relative /= np.average(relative[rows], weights=counts)
        capped = np.minimum(relative, TEST_CAP)
        counted = capped[rows]
        noise = max(variance(counted, counts), 1e-12)
        beyond = np.flatnonzero(relative > TEST_CAP)
        over_cap = beyond, times(np.minimum(relative[beyond], SIZE_CAP) - TEST_CAP, at(weights.multiplicity, beyond))
        test = partial(_pattern, capped, noise, over_cap, rows, weights, dependence, len(binned))
        patterns = mapped(test, binned, len(rows))
        patterns.sort(key=lambda pattern: (float(f"{pattern.p:.9g}"), -round(pattern.chi2, 9)))
        if not found:
            scanned, information = patterns, weights.count(rows) * np.average(counted, weights=counts) ** 2 / noise
        best = next((each for each in patterns if each.p < FOUND_P and each.ratio > FOUND_RATIO), None)
        if best is None or only_scan:
            break
        found.append(best)
        by_row = by_row * best.by_row()
        binned = [each for each in binned if each[0] is not best.axis]
    return Spread(tuple(scanned), tuple(found), by_row if found else None, information)


def _bin(axis: Axis, rows: Array, weights: Array | None) -> tuple[Bins, Array, tuple[str, ...]]:
    """Each row's bin, and the bins' sizes and names. Small groups join a neighbour, or each other."""
    n = np.count_nonzero(rows) if weights is None else weights.sum()
    names: tuple[str, ...] = ()
    if axis.is_continuous:
        edges = np.linspace(0, 1, int(np.clip(n // 12, 2, 10)) + 1)[1:-1]
        edges = np.r_[0.025, edges, 0.975] if n >= 2000 else edges
        bins = axis.slices
        ends = (axis.cuts[:, None] == axis.quantiles(edges)).any(axis=1)
        ends[[0, -1]] = True
        coarse = np.r_[0, np.cumsum(ends)]
        fine = axis.slice_sizes if weights is None and n == len(rows) else np.bincount(bins[rows], weights, len(coarse))
        counts = np.bincount(coarse, fine)
        large = np.flatnonzero(counts >= FEWEST_IN_A_GROUP)
        merged = np.abs(np.arange(len(counts))[:, None] - large).argmin(axis=1) if len(large) else 0 * coarse
        merged, counts = merged[coarse], fine
    else:
        bins = axis.groups.codes
        counts = np.bincount(bins[rows], weights, len(axis.groups.levels))
        small = counts < FEWEST_IN_A_GROUP
        pooled = counts[small].sum() >= FEWEST_IN_A_GROUP
        merged = np.cumsum(~small) - 1
        merged[small] = (~small).sum() if pooled or small.all() else merged[counts.argmax()]
        names = (*np.array(axis.groups.levels)[~small].tolist(), *["the rare levels"] * int(pooled))
    return Bins(bins, merged), np.bincount(merged, counts), names


def _pattern(
    capped: Array,
    spread: float,
    over_cap: tuple[Array, Array],
    rows: Array,
    weighting: Weights,
    dependence: Dependence,
    variables: int,
    binned: tuple[Axis, Bins, Array, tuple[str, ...]],
) -> Pattern:
    axis, bins, counts, names = binned
    n, k = counts.sum(), len(counts)
    means = bins.sums(times(capped, weighting.multiplicity)) / counts
    deviations = means - counts @ means / n
    edges = special.ndtri(np.r_[0, np.cumsum(counts)] / n)
    scores = -np.diff(np.exp(-(edges**2) / 2)) / np.sqrt(2 * np.pi) * n / counts
    degrees = min(k - 1, 2) if axis.is_continuous else 0
    weights = np.sqrt(counts)
    shapes = np.linalg.qr(np.vander(scores, degrees + 1, increasing=True) * weights[:, None])[0]
    parts = (shapes.T @ (deviations * weights))[1:] ** 2
    total = float(counts @ deviations**2)
    inflation = 1.0
    if dependence.blocks is not None or weighting.sampling is not None:
        pulls = bins.by_row(deviations) * (capped - bins.by_row(means)) * rows
        inflation = dependence.design_effect(times(pulls, weighting.multiplicity), weighting)
    # What the bins explain is no part of the noise.
    noise = max(spread * n - total, 1e-9) / (n - k) * inflation
    tests = [(part / noise, 1) for part in parts] + ([(total / noise, k - 1)] if k - 1 > degrees else [])
    p = min(tails.f_p(chi2 / df, df, n - k) for chi2, df in tests)

    beyond, excess_over_cap = over_cap
    logs = np.log(np.maximum(means + np.bincount(bins.merged[bins.fine[beyond]], excess_over_cap, k) / counts, 0.02))
    logs -= counts @ logs / n
    chosen = np.r_[True, (parts / noise > 4) | (parts == parts.max(initial=0))]
    smooth = shapes[:, chosen] @ (shapes[:, chosen].T @ (logs * weights)) / weights
    # What the smooth shapes leave is kept only so far as it exceeds noise (empirical Bayes).
    left = logs - smooth
    excess = max(float(counts @ left**2) - (k - chosen.sum() + 2 * np.sqrt(k - 2)) * noise, 0) / n
    smooth += left * excess / (excess + noise / counts)
    return Pattern(
        axis, tails.bonferroni(p, len(tests) * variables), max(chi2 for chi2, _ in tests), bins, scores, smooth, names
    )
