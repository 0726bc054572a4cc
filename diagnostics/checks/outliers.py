"""Finds a row, or a small group that masks itself, that the other rows contradict and that moves a coefficient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from diagnostics.arrays import Array
from diagnostics.checks.base import ALARM_P
from diagnostics.design.axes import Axis
from diagnostics.families.counts import Counts
from diagnostics.linalg import row_norms_squared, rows_of, weighted_gram
from diagnostics.model.fit import Fit

LARGEST_GROUP_SHARE = 0.1
# In standard errors.
HARMFUL_SHIFT = 1.0
# A larger group counts only if it pulls one way. Heavy tails pull both ways, and the standard errors allow for that.
SMALL_GROUP, ONE_WAY = 3, 0.85
# Improbable outcomes count only where there are this many times more than the model expects.
EXCESS = 5
# A fit counts as unmoved if no row's fitted value changes by more than this, in residual SDs or log-odds.
UNMOVED = 0.15


@dataclass(frozen=True, eq=False)
class Group:
    rows: Array
    """Positions, most discordant first."""
    p: float
    """A bound on the chance that sound data hold any group this discordant."""
    rest: Fit
    shifts: Array
    """How far the rows move each coefficient, in standard errors."""
    harmful: bool


def shifts_from(fit: Fit, rest: Fit) -> Array:
    """DFBETAS for a group of rows."""
    errors = fit.unscaled_errors * np.sqrt(max(rest.scale, fit.scale * 1e-12))
    return (fit.coefficients - rest.coefficients) / errors


def slopes_only(fit: Fit, values: Array) -> Array:
    """Absolute values, with 0 for aliased columns and for the intercept, whose shift depends on the origin."""
    values = np.abs(np.nan_to_num(values))
    if fit.intercept and fit.rank > 1:
        values[..., 0] = 0
    return values


def find_group(fit: Fit, axes: Sequence[Axis]) -> Group | None:
    if not fit.is_usable or fit.df_resid < 4:
        return None
    search = _shifted_rows if fit.family.has_scale else _improbable_rows if fit.family.is_binary else _improbable_counts
    rows, log_p = search(fit)
    if not fit.family.is_binary and log_p > np.log(ALARM_P):
        rows, log_p = _detached_rows(fit, axes)
    if log_p > np.log(ALARM_P):
        return None
    rest = fit.without(rows).settled()
    # A giant outlier can hide lesser ones.
    while rest.is_usable and rest.scale < fit.scale / 100 and len(rows) < _largest_group(fit):
        more, more_log_p = search(rest)
        if more_log_p > np.log(ALARM_P):
            break
        rows = np.r_[rows, more]
        rest = fit.without(rows)
    if not rest.converged:
        return None
    group = _judged(fit, rows, rest, log_p)
    if not group.harmful and len(rows) > 1:
        alone = slopes_only(fit, _pulls(fit, rows, rest) / (fit.unscaled_errors * np.sqrt(fit.scale))).max(axis=1)
        worst = rows[np.argsort(-alone)[: min(np.count_nonzero(alone > HARMFUL_SHIFT), SMALL_GROUP)]]
        if len(worst) and (few := _judged(fit, worst, fit.without(worst), log_p)).harmful and few.rest.converged:
            return few
    return group


def _pulls(fit: Fit, rows: Array, rest: Fit) -> Array:
    """Each row's part in the change of each coefficient."""
    # How far each outcome is from the other rows' fit, in the SDs of the fit with it.
    variance = np.maximum(((fit.y - fit.mean) / np.where(fit.residuals == 0, np.inf, fit.residuals))[rows] ** 2, 1e-300)
    errors = np.where(fit.residuals[rows] == 0, 0.0, (fit.y - rest.mean)[rows] / np.sqrt(variance))
    pulls = np.zeros((len(rows), fit.x.shape[1]))
    pulls[:, fit.basis.kept] = (fit.q[rows] @ fit.root.T) * errors[:, None]
    return pulls


def _judged(fit: Fit, rows: Array, rest: Fit, log_p: float) -> Group:
    shifts = shifts_from(fit, rest)
    moved = slopes_only(fit, shifts) > HARMFUL_SHIFT
    if len(rows) > SMALL_GROUP:
        pulls = _pulls(fit, rows, rest)
        net = np.abs(pulls.sum(axis=0))
        beyond_chance = -special.ndtri(ALARM_P / 2 / fit.rank) * np.sqrt((pulls**2).sum(axis=0))
        moved &= (net >= ONE_WAY * np.abs(pulls).sum(axis=0)) | (net >= beyond_chance)
    return Group(rows, float(np.exp(log_p)), rest, shifts, bool(moved.any()))


def _largest_group(fit: Fit) -> int:
    return max(1, min(max(int(LARGEST_GROUP_SHARE * fit.n), 2), fit.df_resid // 3))


def _top(values: Array, k: int) -> Array:
    """The positions of the k largest values, in no order."""
    return np.argpartition(values, -k)[-k:] if k else np.zeros(0, dtype=int)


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
    return fit.residuals + fit.q @ _step_without(fit, np.sort(rows))[1]


def _shifted_rows(fit: Fit) -> tuple[Array, float]:
    """The group whose deletion lowers the residual sum of squares most surprisingly, and its log p-value.

    Rows are ranked by their residuals from a trimmed fit that starts without the remote rows, so a cluster cannot
    hide by pulling the fit to itself. Each leading set gets the exact F test for deleting it, multiplied by the
    number of such sets. Remote rows have a larger share of that allowance, since it is they that do harm.
    """
    trimmed = min(fit.n // 5, fit.df_resid // 3)
    residuals = np.abs(fit.adjusted_residuals)
    left_out = _either(_top(fit.leverage, trimmed // 2), _top(residuals, trimmed // 2))
    rankings = [(residuals, _largest_group(fit))]
    signed = _residuals_without(fit, left_out)
    # If leaving out so many rows hardly moves the fit, as in most large samples, nothing is hidden.
    if np.abs(signed - fit.residuals).max() > UNMOVED * np.sqrt(fit.scale):
        for _ in range(2):
            signed = _residuals_without(fit, _top(np.abs(signed) * fit.free, trimmed))
        robust = np.abs(signed) * fit.free
        left_out = _top(robust, trimmed)
        # Rows that were trimmed only to make up the number are taken back.
        left_out = left_out[robust[left_out] > 2.5 * 1.4826 * np.median(robust[fit.free])]
        rankings = [
            (residuals, min(_largest_group(fit), 10)),
            (np.abs(_residuals_without(fit, left_out)) * fit.free, _largest_group(fit)),
        ]
    best: tuple[Array, float] = (np.zeros(0, dtype=int), 0.0)
    for ranking, most in rankings:
        leading = _top(ranking, most)
        leading = leading[np.argsort(-ranking[leading])]
        sizes = np.unique(np.r_[1 : min(most, 12) + 1, np.geomspace(1, most, 30).round()].astype(int))
        remaining, pull, squares = np.eye(fit.rank) * (1 + 1e-12), np.zeros(fit.rank), 0.0
        allowance, leading_q = (
            np.cumsum(np.log(0.5 / fit.n + 0.5 * fit.leverage[leading] / fit.rank)),
            rows_of(fit.q, leading),
        )
        for start, size in zip(np.r_[0, sizes[:-1]], sizes, strict=True):
            q, r = leading_q[start:size], fit.residuals[leading[start:size]]
            remaining, pull, squares = remaining - q.T @ q, pull + q.T @ r, squares + r @ r
            left = 1 - (squares + pull @ np.linalg.solve(remaining, pull)) / fit.deviance
            log_p = _log_beta_cdf((fit.df_resid - size) / 2, size / 2, float(np.clip(left, 1e-13, 1)))
            log_p -= allowance[size - 1] + special.gammaln(size + 1) - np.log(size * (size + 1))
            if log_p < best[1]:
                best = leading[:size], log_p
    return best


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
    held = _either(_top(remote, min(share, fit.n // 4)), _top(np.abs(fit.eta) * fit.free, min(share, fit.n // 4)))
    q, step = _step_without(fit, held)
    change = q @ step / np.sqrt(np.maximum(np.asarray(fit.weights)[held], 1e-300))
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
    size, log_p = _most_surprising(np.cumsum(chance[order])[surprising])
    return held[order][surprising][:size], log_p


def _most_surprising(expected: Array) -> tuple[int, float]:
    """Given how many rows so improbable the model expects, how many of the leading rows are too many, and log p."""
    observed = np.arange(1, len(expected) + 1)
    log_p = np.log(np.maximum(special.gammainc(observed, expected), 1e-300) * observed * (observed + 1))
    log_p[observed < EXCESS * expected] = 0
    if not len(log_p) or log_p.min() >= 0:
        return 0, 0.0
    return len(log_p) - int(np.argmin(log_p[::-1])), float(log_p.min())


def _improbable_counts(fit: Fit) -> tuple[Array, float]:
    """Counts that lie too far into a tail of what the other rows predict, and the log p-value."""
    assert isinstance(fit.family, Counts)
    share = max(2, min(fit.n // 25, 200))
    deviance = fit.unit_deviances * fit.free / np.maximum(1 - fit.leverage, 1e-8)
    # The first round may trim sound rows and so understate the dispersion; the second sets aside only those it found.
    held, log_p = _either(_top(deviance, share), _top(deviance * fit.leverage, share)), 0.0
    for _ in range(2):
        rest = fit.without(held).settled()
        if not rest.converged or rest.rank < fit.rank or not isinstance(rest.family, Counts):
            return held[:0], 0.0
        # Uncertainty in the mean, and in the dispersion itself, widens the tails.
        alpha = rest.family.alpha * (1 + 3 / np.sqrt(rest.n)) + rest.eta_variance(held) + 1e-8
        y, mean = fit.y[held], rest.mean[held]
        chance = 2 * np.minimum(rest.family.at_most(y, mean, alpha), 1 - rest.family.at_most(y - 1, mean, alpha))
        weighted = chance / (0.5 + 0.5 * fit.leverage[held] * fit.n / fit.rank)
        order = np.argsort(weighted)
        size, log_p = _most_surprising(fit.n * np.maximum(weighted[order], 1e-17))
        held = held[order][:size]
        if log_p > np.log(ALARM_P):
            break
    return held, log_p
