"""Whether the rows that the others contradict move a coefficient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from diagnostics.checks.grading import ALARM_P
from diagnostics.data.weights import at, times
from diagnostics.design.axes import Axis
from diagnostics.fitting.discordance import discordant_rows, largest_group
from diagnostics.fitting.fit import Fit
from diagnostics.numerics.arrays import Array

# In standard errors.
HARMFUL_SHIFT = 1.0
# A larger group counts only if it pulls one way. Heavy tails pull both ways, and the standard errors allow for that.
SMALL_GROUP, ONE_WAY = 3, 0.85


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
    rows, log_p = discordant_rows(fit, axes, ALARM_P)
    if log_p > np.log(ALARM_P):
        return None
    rest = fit.without(rows).settled()
    # A giant outlier can hide lesser ones.
    while rest.is_usable and rest.scale < fit.scale / 100 and len(rows) < largest_group(fit):
        more, more_log_p = discordant_rows(rest, (), ALARM_P)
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


def _cases(fit: Fit, rows: Array) -> float:
    return len(rows) if fit.weights.cases is None else fit.weights.cases[rows].sum()


def _judged(fit: Fit, rows: Array, rest: Fit, log_p: float) -> Group:
    shifts = shifts_from(fit, rest)
    moved = slopes_only(fit, shifts) > HARMFUL_SHIFT
    if _cases(fit, rows) > SMALL_GROUP:
        pulls = _pulls(fit, rows, rest)
        net = np.abs(pulls.sum(axis=0))
        beyond_chance = -special.ndtri(ALARM_P / 2 / fit.rank) * np.sqrt(
            times(pulls**2, at(fit.weights.cases, rows), -1).sum(axis=0)
        )
        moved &= (net >= ONE_WAY * np.abs(pulls).sum(axis=0)) | (net >= beyond_chance)
    return Group(rows, float(np.exp(log_p)), rest, shifts, bool(moved.any()))
