"""Decides exactly whether some estimate is infinite, by Konis's (2007) linear program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import cast

import numpy as np

from diagnostics.design.matrix import Design
from diagnostics.fitting.absorbed import AbsorbedFit
from diagnostics.fitting.cox import CoxFit
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted
from diagnostics.fitting.joint import JointFit
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import aliasing, orthonormalise, row_norms_squared

# Rows have unit length and coefficients lie within ±1, so margins are comparable with this.
MARGIN = 1e-8
ROWS_PER_ROUND = 500


@dataclass(frozen=True, eq=False)
class Separation:
    rows: Array
    """A mask of the rows for which some outcome is ruled out with certainty."""
    complete: bool
    terms: tuple[str, ...]
    jointly: bool
    """Whether all of `terms` are needed; if not, each suffices."""
    diverged: Array
    """A mask of the coefficients that have no finite estimate."""
    classes: tuple[str, ...] = ()
    """Of several classes, those that are told from all their rivals without error."""


def classes_overlap(fit: Fit) -> bool:
    """A proof from the fit alone that its estimates are finite.

    If one more Newton step moves no linear predictor by 1, it yields positive row weights under which the rows
    balance in every column. By Stiemke's lemma, no direction can then separate them.
    """
    if fit.family.sides(fit.y[:1]) is None:
        return True
    if isinstance(fit, CoxFit):
        return fit.converged
    if not fit.converged or fit.information_ratio < 1e-8:
        return False
    return bool(np.abs(fit.newton_step()[fit.active]).max(initial=0) < 0.3)


@singledispatch
def find_separation(fit: Fitted, design: Design, labels: tuple[str, ...]) -> tuple[Separation | None, Fitted]:
    """The separation if there is one, and the limit of the diverging fit."""
    return None, fit


@find_separation.register
def _of_one_predictor(fit: Fit, design: Design, labels: tuple[str, ...]) -> tuple[Separation | None, Fitted]:
    """The limit is the fit to the rows that overlap."""
    sides = None if classes_overlap(fit) else fit.family.sides(fit.y)
    if sides is None:
        return None, fit

    def reach(columns: list[int] | Array) -> Array:
        if fit.intercept and len(columns) == 2:
            return _split_by(fit.x[:, columns[1:]], sides)[:, 0]
        return separated_rows(fit.x[:, columns], sides, fit.intercept)

    if fit.intercept and _split_by(fit.x, sides).all(axis=0).any():
        rows = np.ones(len(fit.y), dtype=bool)
    else:
        rows = reach(fit.basis.kept)
    if not rows.any():
        return None, fit
    diverged = np.zeros(fit.x.shape[1], dtype=bool)
    limit = fit
    if rows.all():
        diverged[fit.basis.kept] = True
    else:
        limit = fit.afresh(fit.weights.keeping(~rows))
        diverged = _lost_in(limit, fit)
    return Separation(rows, bool(rows.all()), *culprits(design, reach, rows, diverged), diverged), limit


def _lost_in(limit: Fitted, fit: Fitted) -> Array:
    diverged = np.zeros(fit.x.shape[1], dtype=bool)
    for column, partners in aliasing(limit.basis).items():
        diverged[[column, *partners]] |= column in fit.basis.kept
    return diverged


@find_separation.register
def _beside_absorbed(fit: AbsorbedFit, design: Design, labels: tuple[str, ...]) -> tuple[Separation | None, Fitted]:
    """No linear program could hold the effects. Each of Newton's steps takes the separated rows one further."""
    sides = None if fit.converged else fit.family.sides(fit.y)
    if sides is None or not (rows := fit.active & (fit.newton_step() * sides > 0.1)).any():
        return None, fit
    limit = fit.afresh(fit.weights.keeping(~rows))
    if not (diverged := _lost_in(limit, fit)).any() or not limit.converged:
        return None, limit
    terms = tuple(term.name for term in design.terms if diverged[term.columns].any())
    return Separation(rows, False, terms, len(terms) > 1, diverged), limit


@find_separation.register
def _of_times(fit: CoxFit, design: Design, labels: tuple[str, ...]) -> tuple[Separation | None, Fitted]:
    """Far enough along the direction that diverges, only rows that are level on it are compared, as in strata."""
    if fit.converged or fit.last_step is None:
        return None, fit
    x, steps = fit.pieces.design(fit.x, fit.acting), np.nan_to_num(fit.spread_out(fit.basis.transform @ fit.last_step))
    moves = np.abs(steps) * np.ptp(x, axis=0)
    moving = moves > 1e-2 * moves.max()
    heights, codes = np.unique(x[:, moving] @ steps[moving], return_inverse=True)
    levels = np.cumsum(np.diff(heights, prepend=heights[0]) > 1e-3 * np.ptp(heights) / len(heights))[codes]
    pieces = replace(fit.pieces, sets=fit.pieces.sets.within(levels))
    limit = fit.refitted(fit.x, fit.acting, fit.weights, cold=True, pieces=pieces)
    limit = limit if limit.converged or limit.rank == fit.rank else cast(CoxFit, _of_times(limit, design, labels)[1])
    if not limit.converged or limit.rank == fit.rank:
        return None, fit
    diverged = np.isnan(limit.coefficients) & ~np.isnan(fit.coefficients)
    terms = tuple(term.name for term in design.terms if (diverged & moving)[term.columns].any())
    rows = fit.pieces.by_row(1.0 * (levels != np.bincount(levels, fit.pieces.sets.is_event).argmax())) > 0
    return Separation(rows, limit.rank == 0, terms, len(terms) > 1, diverged), limit


@find_separation.register
def _of_several_classes(joint: JointFit, design: Design, labels: tuple[str, ...]) -> tuple[Separation | None, Fitted]:
    """By the same linear program as for two classes. The limit lacks the directions that diverge."""
    if joint.is_finite:
        return None, joint
    kept, y = joint.coordinates.kept, joint.y
    rows, rivals, combinations = joint.family.margins(y, len(labels))
    signed = joint.layout.gradient(joint.x[rows], combinations)
    signed[:, np.setdiff1d(np.arange(signed.shape[1]), kept)] = 0

    def reach(columns: list[int]) -> Array:
        return separated_rows(signed[:, joint.layout.of_columns(columns)], np.ones(len(rows)), False)

    certain = reach(list(range(joint.x.shape[1])))
    if not certain.any():
        return None, joint
    diverged, lost = np.isin(np.arange(signed.shape[1]), kept), joint.rank
    if not certain.all():
        free = {k: others for k, others in aliasing(orthonormalise(signed[~certain], None, False)).items() if k in kept}
        diverged, lost = np.isin(np.arange(signed.shape[1]), np.concatenate([list(free), *free.values()])), len(free)
    in_columns = np.isin(np.arange(joint.x.shape[1]), joint.layout.columns[diverged])
    apart = tuple(label for k, label in enumerate(labels) if certain[(y[rows] == k) | (rivals == k)].all())
    touched = np.bincount(rows, certain) > 0
    found = culprits(design, reach, certain, in_columns)
    return Separation(touched, bool(certain.all()), *found, diverged, apart), replace(joint, lost=lost)


def _split_by(x: Array, sides: Array) -> Array:
    """For each column, the rows that it and the intercept separate, which its extremes on each side decide."""
    found, below, above = np.zeros(x.shape, dtype=bool), x[sides <= 0], x[sides >= 0]
    for low, high in ((below, above), (above, below)) if len(below) and len(above) else ():
        top, bottom = low.max(axis=0), high.min(axis=0)
        splits = top <= bottom
        found[:, splits] |= (x[:, splits] < bottom[splits]) | (x[:, splits] > top[splits])
    return found


def separated_rows(x: Array, sides: Array, intercept: bool) -> Array:
    """The largest set of rows that one direction moves to their side, while it moves no row the other way.

    A row whose side is 0 must not move at all.
    """
    separated = np.zeros(len(sides), dtype=bool)
    while x.shape[1] and not separated.all():
        remaining = np.flatnonzero(~separated)
        # Most often it is levels with one outcome that separate, and those need no linear program.
        if intercept and (found := _split_by(x[remaining], sides[remaining]).any(axis=1)).any():
            separated[remaining[found]] = True
            continue
        # A fresh basis for the rows that remain keeps narrow gaps among them visible.
        left = x[remaining]
        basis = orthonormalise(left[:, left.any(axis=0)] if intercept else left, None, intercept).matrix
        if basis.shape[1] == 0:
            break
        basis /= np.maximum(np.sqrt(row_norms_squared(basis)), 1e-300)[:, None]
        side = sides[remaining]
        signed = np.vstack([basis * np.where(side < 0, -1, 1)[:, None], -basis[side == 0]])
        found = _best_margins(signed)[: len(side)] > 10 * MARGIN
        if not found.any():
            break
        separated[remaining[found]] = True
    return separated


def _best_margins(signed: Array) -> Array:
    """Maximises the sum of margins with none negative. Rows enter the program only once they are violated."""
    from scipy.optimize import linprog

    objective = -signed.mean(axis=0)
    objective /= max(np.abs(objective).max(), 1e-300)
    included = np.zeros(len(signed), dtype=bool)
    included[:: max(1, len(signed) // ROWS_PER_ROUND)] = True
    while True:
        solution = linprog(
            objective,
            A_ub=-signed[included],
            b_ub=np.zeros(included.sum()),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
        )
        margins = signed @ solution.x if solution.success else np.zeros(len(signed))
        violated = np.flatnonzero((margins < -MARGIN / 10) & ~included)
        if len(violated) == 0:
            return margins
        included[violated[np.argsort(margins[violated])[:ROWS_PER_ROUND]]] = True


def culprits(
    design: Design, reach: Callable[[list[int]], Array], separated: Array, diverged: Array
) -> tuple[tuple[str, ...], bool]:
    """The terms that separate, and whether they do so only together. `reach` tells what some columns separate."""

    def reached(terms: list[str]) -> int:
        own = [column for term in design.terms if term.name in terms for column in term.columns]
        return int(reach([0] * design.intercept + own).sum())

    suspects, wanted = [term.name for term in design.terms if diverged[term.columns].any()], separated.sum()
    alone = {name: reached([name]) for name in suspects}
    if sufficient := [name for name in suspects if alone[name] >= wanted]:
        return tuple(sufficient), False
    singles = [name for name in suspects if alone[name]]
    if singles and reached(singles) >= wanted:
        return tuple(singles), True
    for name in reversed(list(suspects)):
        fewer = [other for other in suspects if other != name]
        if reached(fewer) >= wanted:
            suspects = fewer
    return tuple(suspects), len(suspects) > 1
