"""Whether a few rows move a coefficient, and whether they are more than the tail of a skewed outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from diagnostics.checks.decisive import FEW, find_decisive
from diagnostics.checks.grading import ALARM_P, NOTE_P, Limits
from diagnostics.checks.shape import Shape
from diagnostics.data.weights import Weights, at, times
from diagnostics.design.axes import Axis
from diagnostics.fitting.discordance import discordant_rows, largest_group
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import WorkingModel
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered, is_two_valued, median

# In standard errors.
HARMFUL_SHIFT = 1.0
SHIFT_LIMITS = Limits(HARMFUL_SHIFT, fail=3.0)
# A larger group counts only if it pulls one way. Heavy tails pull both ways, and the standard errors allow for that.
SMALL_GROUP, ONE_WAY = FEW, 0.85
TOO_MANY = 100
# The least skewness, and excess kurtosis, of a long tail.
LONG_TAIL = 0.5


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
    disagrees: bool = True
    """If not, `p` is the chance that a few rows of sound data move a coefficient as far."""
    are_ordinary: bool = False
    """Whether they are the tail of the others, or too many to be outliers."""

    @property
    def aside(self) -> Array:
        """Left out for the other checks. Rows that only decide may be the end of a curve, but one alone makes none."""
        return self.rows[: None if self.disagrees else 1] if self.harmful else self.rows[:0]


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


def find_group(fit: Fit, model: WorkingModel) -> Group | None:
    """Rows that the others contradict; or, if those do no harm, rows that decide a coefficient all the same."""
    if not fit.is_usable or fit.df_resid < 4:
        return None
    # Columns that were added for curves count as other slopes do.
    counted = np.r_[model.in_question, np.full(fit.x.shape[1] - len(model.in_question), not model.focus)] * 1.0
    axes, blocks = model.design.axes, model.dependence.blocks
    group = _discordant(fit, axes, blocks, counted)
    if group and group.harmful:
        return group
    if (found := find_decisive(fit, counted)) is None or found.p ** _independent_share(
        fit, found.rows, blocks
    ) >= NOTE_P:
        return group
    return Group(found.rows, found.p, found.rest, shifts_from(fit, found.rest), harmful=True, disagrees=False)


def _independent_share(fit: Fit, rows: Array, blocks: Array | None) -> float:
    """Rows of one cluster, or of one stretch of time, may have strayed together, and are evidence only once."""
    return 1.0 if blocks is None or not len(rows) else len(np.unique(blocks[rows])) / _cases(fit, rows)


def _discordant(fit: Fit, axes: Sequence[Axis], blocks: Array | None, counted: Array) -> Group | None:
    rows, log_p = discordant_rows(fit, axes, ALARM_P)
    if (log_p := log_p * _independent_share(fit, rows, blocks)) > np.log(ALARM_P):
        return None
    rest = fit.without(rows).settled()
    # A giant outlier can hide lesser ones.
    while rest.is_usable and rest.scale < fit.scale / 100 and len(rows) < largest_group(fit):
        more, more_log_p = discordant_rows(rest, (), ALARM_P)
        if more_log_p > np.log(ALARM_P):
            break
        rows = np.r_[rows, more]
        rest = fit.without(rows)
    if not rest.converged or _are_events(fit, rest):
        return None
    if _cases(fit, rows) >= TOO_MANY or _lie_in_a_heap(fit, rows) or _are_a_tail(fit, rows, rest):
        return Group(rows, float(np.exp(log_p)), rest, shifts_from(fit, rest), harmful=False, are_ordinary=True)
    group = _judged(fit, rows, rest, log_p, counted)
    if not group.harmful and len(rows) > 1:
        alone = slopes_only(fit, _pulls(fit, rows, rest) * counted / (fit.unscaled_errors * np.sqrt(fit.scale))).max(
            axis=1
        )
        worst = rows[np.argsort(-alone)[: min(np.count_nonzero(alone > HARMFUL_SHIFT), SMALL_GROUP)]]
        if (
            len(worst)
            and (few := _judged(fit, worst, fit.without(worst), log_p, counted)).harmful
            and few.rest.converged
        ):
            return few
    return group


def _are_events(fit: Fit, rest: Fit) -> bool:
    """Whether all that sets the rows apart is that something happened in them."""
    if fit.family.is_of_events:
        return False
    return is_two_valued(fit.y) or np.ptp(fit.y[rest.active]) == 0


def _lie_in_a_heap(fit: Fit, rows: Array) -> bool:
    """Whether they have the outcome's top or bottom code, as many others do."""
    end = fit.y[rows[0]]
    if fit.family.is_of_events or np.ptp(fit.y[rows]) or end not in (fit.y.min(), fit.y.max()):
        return False
    return fit.weights.count(fit.y == end) >= max(10, 3 * _cases(fit, rows))


def _are_a_tail(fit: Fit, rows: Array, rest: Fit) -> bool:
    """Whether the other rows have a long tail, and these leave no wider gap than it would (Hill 1975)."""
    if fit.family.is_of_events or not rest.is_usable:
        return False
    residuals, cases = times(fit.family.residuals(fit.y, rest.eta), fit.weights.row_precision, 0.5), fit.weights.cases
    residuals = (residuals - median(residuals[rest.free], at(cases, rest.free))) * np.sign(residuals[rows[0]])
    shape = Shape(residuals[rest.free], Weights(cases=at(cases, rest.free)))
    if shape.skewness <= max(LONG_TAIL, 2 * np.sqrt(6 / rest.n)) or np.mean(residuals[rows] > 0) < ONE_WAY:
        if shape.excess_kurtosis <= max(LONG_TAIL, 3 * np.sqrt(24 / rest.n)):
            return False
        residuals = np.abs(residuals)
    others, own = Ordered.of(residuals[rest.free], at(cases, rest.free)), residuals[rows][residuals[rows] > 0]
    tail = others[len(others) - 1 - np.arange(int(np.clip(len(others) // 10, 4, 50)))]
    if tail[-1] <= 0:
        return True
    # In a tail that falls as a power, these are independent exponentials.
    held, steps = _cases(fit, rows), -np.diff(np.log(tail))
    gap, spacings = held * np.log(own.min() / tail[0]), (held + np.arange(1, len(tail))) * steps
    return bool(gap <= spacings.sum() * (NOTE_P ** (-1 / len(spacings)) - 1))


def _pulls(fit: Fit, rows: Array, rest: Fit) -> Array:
    """Each row's part in the change of each coefficient."""
    # How far each outcome is from the other rows' fit, in the SDs of the fit with it.
    variance = np.maximum(((fit.y - fit.mean) / np.where(fit.residuals == 0, np.inf, fit.residuals))[rows] ** 2, 1e-300)
    errors = np.where(fit.residuals[rows] == 0, 0.0, (fit.y - rest.mean)[rows] / np.sqrt(variance))
    pulls = np.zeros((len(rows), fit.x.shape[1]))
    pulls[:, fit.basis.kept] = (fit.q[rows] @ fit.root.T) * errors[:, None]
    return pulls


def _cases(fit: Fit, rows: Array) -> float:
    return len(rows) if fit.weights.cases is None else fit.weights.cases[rows].sum()


def _judged(fit: Fit, rows: Array, rest: Fit, log_p: float, counted: Array) -> Group:
    shifts = shifts_from(fit, rest)
    moved = slopes_only(fit, shifts * counted) > HARMFUL_SHIFT
    if _cases(fit, rows) > SMALL_GROUP:
        pulls = _pulls(fit, rows, rest)
        net = np.abs(pulls.sum(axis=0))
        beyond_chance = -special.ndtri(ALARM_P / 2 / fit.rank) * np.sqrt(
            times(pulls**2, at(fit.weights.cases, rows), -1).sum(axis=0)
        )
        moved &= (net >= ONE_WAY * np.abs(pulls).sum(axis=0)) | (net >= beyond_chance)
    return Group(rows, float(np.exp(log_p)), rest, shifts, bool(moved.any()))
