"""Finds a row, or a few, that move a coefficient further than any would in sound data with the same predictors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from diagnostics.checks.grading import ALARM_P, NOTE_P
from diagnostics.checks.shape import Shape
from diagnostics.data.weights import at, in_proportion, times
from diagnostics.families.base import Assumption
from diagnostics.fitting.discordance import rows_apart
from diagnostics.fitting.fit import Fit
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms_squared
from diagnostics.numerics.ordered import is_two_valued, largest

FEW = 3
# In standard errors, for the rows together. Chance alone often reaches 1.5 in a small sample.
DECISIVE_SHIFT = 2.0
# A row is named if it has this share of the move.
LEAST_SHARE = 0.2
DRAWS = 1500
# If a short trial finds a move this common, more draws would not make it rare.
TRIAL_DRAWS, COMMON = 100, 0.15
# In sound data, only the cases with most leverage on a coefficient have any chance to decide it.
CARRIERS, CANDIDATES = 24, 1000
# In a large model, so have only the coefficients on which they have this share of the greatest leverage.
MANY_CASES, MANY_COEFFICIENTS, LEAST_REACH = 2000, 30, 0.4


class Decisive(NamedTuple):
    rows: Array
    rest: Fit
    p: float
    """How often a few rows of sound data move some coefficient as far."""


def find_decisive(fit: Fit, counted: Array) -> Decisive | None:
    """`counted` is 1 for the coefficients that matter, and 0 for the others."""
    counted, deletions = counted[fit.basis.kept], fit.deletions
    # No DFBETAS exceeds its row's DFFITS, which rules out most large samples in one pass.
    sizes = times(fit.adjusted_residuals, fit.weights.sampling, -0.5) / np.sqrt(fit.scale)
    reach = np.abs(_studentised(fit, sizes)) * np.sqrt(fit.leverage / np.maximum(1 - fit.leverage, 1e-16))
    if FEW * reach.max() < DECISIVE_SHIFT or not counted.any():
        return None
    cases = _leading_cases(fit, reach)
    moves = deletions.levers(cases, counted) * _studentised(fit, sizes[cases])[:, None]
    column = int((totals := _together(moves.T)).round(9).argmax())
    if (total := totals[column]) < DECISIVE_SHIFT:
        return None
    own = max(moves[:, column], -moves[:, column], key=lambda each: np.sort(each)[-FEW:].sum())
    leading = np.argsort(-own.round(9), kind="stable")[:FEW]
    rows = np.array(list(dict.fromkeys(cases[leading[own[leading] >= LEAST_SHARE * total]])))
    if (rest := fit.without(rows)).rank < fit.rank or not rest.converged:
        return None
    p = _chance(fit, counted, total, sizes, rest)
    moved = np.abs((fit.coefficients - rest.coefficients) / fit.std_errors)[fit.basis.kept] * counted
    are_few = fit.weights.count(fit.active & ~rest.active) <= FEW
    # The further an estimate moves, the less evidence it takes to be worth a look.
    if p >= min(ALARM_P * max(total, moved.max() * are_few) ** 2, NOTE_P):
        return None
    return Decisive(*_with_their_like(fit, rows, rest, int(fit.basis.kept[column])), p)


def _leading_cases(fit: Fit, values: Array) -> Array:
    """Free rows by falling value, each as often as it has cases."""
    rows = largest(values * fit.free, min(CANDIDATES, len(values)))
    rows = rows[np.lexsort((fit.y[rows], -values[rows].round(9)))]
    copies = times(fit.free[rows], at(fit.weights.cases, rows)).clip(0, CANDIDATES).astype(int)
    return np.repeat(rows, copies)[:CANDIDATES]


def _chance(fit: Fit, counted: Array, total: float, sizes: Array, rest: Fit) -> float:
    cases = _leading_cases(fit, fit.leverage)
    levers = fit.deletions.levers(cases, counted).T[counted > 0]
    places = np.argsort(-np.abs(levers).round(9), kind="stable")[:, :CARRIERS]
    levers = np.take_along_axis(levers, places, 1)
    reach = np.abs(levers[:, :FEW]).sum(axis=1)
    rivals = reach >= (LEAST_REACH * reach.max() if fit.n > MANY_CASES or len(reach) > MANY_COEFFICIENTS else 0)
    levers, (used, places) = levers[rivals], np.unique(places[rivals], return_inverse=True)
    for draws in (TRIAL_DRAWS, DRAWS):
        reached = 0
        for residuals in _sound_residuals(fit, cases[used], sizes, rest, draws):
            drawn = _studentised(fit, residuals)
            moves = [_together(drawn[:, own] * lever) for own, lever in zip(places, levers, strict=True)]
            reached = max(reached, int(np.sum(np.max(moves, axis=0) >= total * (1 - 1e-9))))
        if reached >= COMMON * draws:
            break
    return (reached + 1) / (draws + 1)


def _together(moves: Array) -> Array:
    """Along the last axis, the most that a few add up to in either direction."""
    ordered = np.sort(moves)
    return np.maximum(ordered[..., -FEW:].sum(axis=-1), -ordered[..., :FEW].sum(axis=-1))


def _studentised(fit: Fit, sizes: Array) -> Array:
    """From residuals in the fit's own SD to residuals in that of the other rows."""
    if np.isinf(fit.df_inference):
        return sizes
    return sizes * np.sqrt((fit.df_resid - 1) / np.maximum(fit.df_resid - sizes**2, 1e-9))


def _with_their_like(fit: Fit, rows: Array, rest: Fit, column: int) -> tuple[Array, Fit]:
    """If the rows belong to a group that a high-breakdown fit sets well apart, and that moves the coefficient alike."""
    if set(rows) < set(apart := rows_apart(fit)) and len(apart) <= 2 * len(rows):
        fewer = fit.without(apart)
        near, far = (each.coefficients[column] - fit.coefficients[column] for each in (rest, fewer))
        if fewer.rank == fit.rank and fewer.scale < rest.scale / 2 and 0.8 * near**2 < far * near < 1.5 * near**2:
            return np.r_[rows, apart[~np.isin(apart, rows)]], fewer
    return rows, rest


def _sound_residuals(fit: Fit, rows: Array, sizes: Array, rest: Fit, draws: int) -> Iterator[Array]:
    """Standardised residuals for `rows`, once the model has been fitted to sound errors."""
    rng, q = np.random.default_rng(0), times(fit.q[rows], at(fit.weights.cases, rows), -0.5)
    left = np.maximum(1 - row_norms_squared(q), 1e-9)
    directions, lengths, _ = np.linalg.svd(q, full_matrices=False)
    # The other rows' pull on the fit is a sum of many, and so is normal.
    is_long = len(rows) > 4 * CARRIERS
    pulls = rng.normal(size=(draws, len(lengths))) if is_long else rng.normal(size=(draws, len(rows))) @ directions
    elsewhere = pulls * lengths * np.sqrt((1 - lengths**2).clip(0))
    for errors in _sound_errors(fit, rows, sizes, rest, draws, rng):
        plain = errors - (errors @ directions * lengths**2 + elsewhere) @ directions.T
        residuals = plain / np.sqrt(left)
        if np.isfinite(fit.df_inference):
            squares = np.sum(plain**2, axis=1) + rng.gamma(max(round(fit.df_resid - left.sum(), 6), 1e-9) / 2, 2, draws)
            residuals /= np.sqrt(np.maximum(squares, np.max(residuals**2, axis=1)) / fit.df_resid)[:, None]
        yield residuals


def _sound_errors(
    fit: Fit, rows: Array, sizes: Array, rest: Fit, draws: int, rng: np.random.Generator
) -> Iterator[Array]:
    """In each way that sound data like these could have them."""
    shape = draws, len(rows)
    if (
        fit.weights.trials is None
        and is_two_valued(fit.y)
        and Assumption.PROPORTIONAL_HAZARDS not in fit.family.assumes
    ):
        risk = ((fit.mean[rows] - fit.y.min()) / np.ptp(fit.y)).clip(1e-9, 1 - 1e-9)
        yield (
            ((rng.random(shape) < risk) - risk)
            * np.ptp(fit.y)
            / np.sqrt(fit.scale * fit.family.variance(fit.mean[rows]))
        )
        return
    yield rng.normal(size=shape)
    others = Shape(rest.adjusted_residuals[rest.free], rest.weights.take(rest.free).normalised())
    if rest.is_usable and (others.p < NOTE_P or Assumption.NORMAL_ERRORS not in fit.family.assumes):
        # Where the other rows have a long tail too, any row might have drawn any of these residuals.
        order = np.argsort(sizes)
        yield rng.choice(sizes[in_proportion(fit.weights.cases, order[fit.free[order]], 100_000)], shape)
