"""Searches for a row, or a small group that masks itself, that the other rows contradict.

Each search gives the rows, most discordant first, and the log of a bound on the chance of any such group.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from diagnostics.data.weights import at, times
from diagnostics.design.axes import Axis
from diagnostics.families.base import Assumption
from diagnostics.families.glm import NewRows
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.trimmed import trimmed_residuals
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms_squared, rows_of, weighted_gram
from diagnostics.numerics.ordered import largest, median

LARGEST_GROUP_SHARE = 0.1
# Up to this share may be a group if the least of its residuals is so many times the next.
LARGEST_APART_SHARE, APART = 0.4, 2.0
# Improbable outcomes count only where there are this many times more than the model expects.
EXCESS = 5
# A fit counts as unmoved if no row's fitted value changes by more than this, in residual SDs or log-odds.
UNMOVED = 0.15


def discordant_rows(fit: Fit, axes: Sequence[Axis], level: float) -> tuple[Array, float]:
    """A row is no more discordant for its sampling weight, so the search is among the rows as they were sampled."""
    fit = fit if fit.weights.sampling is None else fit.under(replace(fit.weights, sampling=None)).settled()
    if not fit.is_usable:
        return np.zeros(0, dtype=int), 0.0
    if Assumption.RISKS in fit.family.assumes and fit.weights.trials is None:
        return _improbable_rows(fit)
    rows, log_p = _shifted_rows(fit, level) if fit.is_least_squares else _improbable_values(fit, level)
    return (rows, log_p) if log_p <= np.log(level) else _detached_rows(fit, axes)


def _top(fit: Fit, values: Array, cases: int) -> Array:
    return largest(values, cases, fit.weights.cases)


def _with_ties(fit: Fit, values: Array, cases: int) -> Array:
    """In a table of frequencies, the row of events and that of non-events go together."""
    top = _top(fit, values, cases)
    return top if fit.weights.cases is None else np.flatnonzero(values >= values[top].min(initial=np.inf))


def largest_group(fit: Fit) -> int:
    return max(1, min(max(int(LARGEST_GROUP_SHARE * fit.n), 2), fit.df_resid // 3))


def _either(first: Array, second: Array) -> Array:
    """The positions in either, in order. np.union1d hashes them, which is ten times slower."""
    both = np.sort(np.r_[first, second])
    return both[np.diff(both, prepend=-1) > 0]


def _step_without(fit: Fit, rows: Array) -> tuple[Array, Array]:
    """The rows of `q`, and how they move its coefficients. A direction that only they inform stays as it is."""
    q = rows_of(fit.q, rows)
    return q, np.linalg.solve(np.eye(fit.rank) * (1 + 1e-9) - weighted_gram(q, None), q.T @ fit.residuals[rows])


def _residuals_without(fit: Fit, rows: Array) -> Array:
    """All residuals from the fit without `rows`, by downdating."""
    return times(fit.residuals + fit.q @ _step_without(fit, np.sort(rows))[1], fit.weights.cases, -0.5)


def _shifted_rows(fit: Fit, level: float) -> tuple[Array, float]:
    """The group whose deletion lowers the residual sum of squares most surprisingly, and its log p-value.

    Rows are ranked by their residuals from fits that they cannot pull to themselves: one that starts without the
    remote rows, and least trimmed squares.
    """
    trimmed = min(fit.n // 5, fit.df_resid // 3)
    residuals = np.abs(fit.adjusted_residuals)
    left_out = _either(_top(fit, fit.leverage, trimmed // 2), _top(fit, residuals, trimmed // 2))
    rankings, resistant = [(residuals, largest_group(fit))], None
    signed = _residuals_without(fit, left_out)
    # If leaving out so many rows hardly moves the fit, as in most large samples, nothing is hidden.
    if np.abs(signed - fit.case_residuals).max() > UNMOVED * np.sqrt(fit.scale):
        for _ in range(2):
            signed = _residuals_without(fit, _top(fit, np.abs(signed) * fit.free, trimmed))
        rankings = [(residuals, min(largest_group(fit), 10)), (_taken_back(fit, signed, trimmed), largest_group(fit))]
        resistant = resistant_residuals(fit)
    best = min((_leading_group(fit, *each) for each in rankings), key=lambda found: found[1])
    if resistant is None:
        return best
    rows, log_p = _leading_group(fit, resistant, _most_apart(fit))
    # Bad rows that have captured the fit make fewer sound ones look bad. The majority decides which are which.
    is_rival = log_p <= np.log(level) and not np.isin(rows, best[0]).any()
    return (rows, log_p) if is_rival or log_p < best[1] else best


def _most_apart(fit: Fit) -> int:
    return min(int(LARGEST_APART_SHARE * fit.n), fit.df_resid // 2)


def _far_rows(fit: Fit, sizes: Array, most: int, sds: float = 2.5) -> Array:
    """Among the `most` largest residuals. Those that would only make up the number are left in."""
    leading = _top(fit, sizes, most)
    return leading[sizes[leading] > sds * 1.4826 * median(sizes[fit.free], at(fit.weights.cases, fit.free))]


def _taken_back(fit: Fit, signed: Array, most: int) -> Array:
    """The sizes of the residuals from a fit to all but the rows that are far from a trimmed one."""
    return np.abs(_residuals_without(fit, _far_rows(fit, np.abs(signed) * fit.free, most))) * fit.free


def resistant_residuals(fit: Fit) -> Array | None:
    """Their sizes, from reweighted least trimmed squares."""
    signed = trimmed_residuals(fit) if fit.is_least_squares else None
    return None if signed is None else _taken_back(fit, signed, _most_apart(fit))


def rows_apart(fit: Fit) -> Array:
    """The rows that lie far from such a fit, furthest first. It is no test: sound data have some too."""
    if (sizes := resistant_residuals(fit)) is None:
        return np.zeros(0, dtype=int)
    rows = _far_rows(fit, sizes, _most_apart(fit), sds=3.5)
    return rows[np.argsort(-sizes[rows])]


def _leading_group(fit: Fit, ranking: Array, most: int) -> tuple[Array, float]:
    """Each leading set gets the exact F tests for deleting it and for a common offset, times the number of such sets.

    Remote rows have a larger share of that allowance, since it is they that do harm.
    """
    best: tuple[Array, float] = (np.zeros(0, dtype=int), 0.0)
    leading = _top(fit, ranking, most)
    leading = leading[np.argsort(-ranking[leading])]
    if not (most := len(leading)):
        return best
    cases = times(np.ones(most), at(fit.weights.cases, leading))
    sizes = np.unique(np.r_[1 : min(most, 12) + 1, np.geomspace(1, most, 30).round()].astype(int))
    # A larger group than usual must stand apart, or it is only one side of a curve or of a skewed outcome.
    gaps = np.flatnonzero(ranking[leading[:-1]] > APART * ranking[leading[1:]]) + 1
    sizes = _either(sizes[np.cumsum(cases)[sizes - 1] <= max(largest_group(fit), cases[0])], gaps)
    allowance = np.cumsum(cases * np.log(0.5 / fit.n + 0.5 * fit.leverage[leading] / fit.rank))
    leading_q, remaining = rows_of(fit.q, leading), np.eye(fit.rank) * (1 + 1e-12)
    pull, centre, squares, offset = np.zeros(fit.rank), np.zeros(fit.rank), 0.0, 0.0
    for start, size in zip(np.r_[0, sizes[:-1]], sizes, strict=True):
        q, r, roots = leading_q[start:size], fit.residuals[leading[start:size]], np.sqrt(cases[start:size])
        remaining, pull, squares = remaining - q.T @ q, pull + q.T @ r, squares + r @ r
        centre, offset, held = centre + roots @ q, offset + roots @ r, cases[:size].sum()
        gains = {held: squares + pull @ np.linalg.solve(remaining, pull)}
        gains[1] = offset**2 / max(held - centre @ centre, 1e-9)
        lefts = {df: float(np.clip(1 - gain / fit.deviance, 1e-13, 1)) for df, gain in gains.items()}
        if lefts[held] < 1e-9 and held > largest_group(fit):
            # Most rows on one line exactly are a heap in the outcome.
            continue
        log_p = min(_log_beta_cdf((fit.df_resid - df) / 2, df / 2, left) for df, left in lefts.items())
        log_p -= allowance[size - 1] + special.gammaln(held + 1) - np.log(held * (held + 1) * len(lefts))
        if log_p < best[1]:
            best = leading[:size], log_p
    return best


def _log_beta_cdf(a: float, b: float, x: float) -> float:
    p = special.betainc(a, b, x)
    if p > 1e-280:
        return float(np.log(p))
    leading_term = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b)
    return float(leading_term - np.log1p(-x * (a + b) / (a + 1)))


def _improbable_rows(fit: Fit) -> tuple[Array, float]:
    """Remote rows whose outcomes a fit to the other rows finds too improbable, too often; and the log p-value.

    Rows are held out for their predictors alone, so their outcomes are an honest test of that fit.
    """
    nothing = np.zeros(0, dtype=int), 0.0
    share = max(3, int(fit.n * LARGEST_GROUP_SHARE / 2))
    remote = row_norms_squared(fit.basis.matrix) * fit.free
    held = _either(*(_with_ties(fit, each, min(share, fit.n // 4)) for each in (remote, np.abs(fit.eta) * fit.free)))
    if not 0 < len(held) < np.count_nonzero(fit.free):
        return nothing
    q, step = _step_without(fit, held)
    change = q @ step / np.sqrt(np.maximum(np.asarray(fit.row_information)[held], 1e-300))
    rest, eta = fit, fit.eta[held] - change
    if np.abs(change).max() > UNMOVED:
        rest = fit.without(held)
        eta = rest.eta[held]
    if not rest.converged or rest.information_ratio < 1e-8:
        return nothing
    steepness = float(np.asarray(fit.family.working_weights(np.zeros(1)))[0])
    # The log-odds are themselves uncertain, which draws a predicted risk towards one half.
    eta = eta / np.sqrt(1 + np.pi / 2 * steepness * rest.eta_variance(held))
    if rest.rank < fit.rank:
        eta[np.abs(fit.eta[held] - rest.eta[held]) > 1e3] = 0
    chance = fit.family.mean(-np.abs(eta))
    order = np.argsort(chance)
    surprising = ((eta > 0) != (fit.y[held] == 1))[order]
    cases = at(fit.weights.cases, held[order])
    size, log_p = _most_surprising(np.cumsum(times(chance[order], cases))[surprising], at(cases, surprising))
    return held[order][surprising][:size], log_p


def _most_surprising(expected: Array, cases: Array | None) -> tuple[int, float]:
    """Given how many rows so improbable the model expects, how many of the leading rows are too many, and log p."""
    observed = np.arange(1, len(expected) + 1) if cases is None else np.cumsum(cases)
    log_p = np.log(np.maximum(special.gammainc(observed, expected), 1e-300) * observed * (observed + 1))
    log_p[observed < EXCESS * expected] = 0
    if not len(log_p) or log_p.min() >= 0:
        return 0, 0.0
    return len(log_p) - int(np.argmin(log_p[::-1])), float(log_p.min())


def _detached_rows(fit: Fit, axes: Sequence[Axis]) -> tuple[Array, float]:
    """A cluster so remote that the fit passes through it at little cost, and its log p-value.

    Such rows are chosen by their predictors alone, so one test of their common offset settles each cluster.
    """
    clusters = [rows[fit.active[rows]] for axis in axes for rows in axis.detached]
    best: tuple[Array, float] = (np.zeros(0, dtype=int), 0.0)
    for rows in clusters:
        member = np.zeros(len(fit.y))
        member[rows] = 1
        test = fit.added(member)[0]
        if test.df and (log_p := np.log(max(test.p, 1e-300) * len(clusters) * 4)) < best[1]:
            best = rows, float(log_p)
    return best


def _improbable_values(fit: Fit, level: float) -> tuple[Array, float]:
    """Outcomes that lie too far into a tail of what the other rows predict."""
    share, weights = max(2, min(fit.n // 25, 200)), fit.weights
    deviance = times(fit.unit_deviances, weights.row_precision) * fit.free / np.maximum(1 - fit.leverage, 1e-8)
    # The first round may trim sound rows and so understate the dispersion; the second sets aside only those it found.
    held, log_p = _either(_top(fit, deviance, share), _top(fit, deviance * fit.leverage, share)), 0.0
    for _ in range(2):
        rest = fit.without(held).settled()
        if not rest.converged or rest.rank < fit.rank or rest.df_resid < 1:
            return held[:0], 0.0
        scale = times(np.full(len(held), rest.scale), at(weights.row_precision, held), -1)
        chance = rest.family.tail_chance(fit.y[held], NewRows(rest.eta[held], rest.eta_variance(held), scale, rest.n))
        weighted = chance / (0.5 + 0.5 * fit.leverage[held] * fit.n / fit.rank)
        order = np.argsort(weighted)
        size, log_p = _most_surprising(fit.n * np.maximum(weighted[order], 1e-17), at(weights.cases, held[order]))
        held = held[order][:size]
        if log_p > np.log(level):
            break
    return held, log_p
