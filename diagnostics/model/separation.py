"""Decides exactly whether the predictors separate two classes, by Konis's (2007) linear program."""

from dataclasses import dataclass

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.matrix import Design
from diagnostics.linalg import aliasing, orthonormalise, row_norms_squared
from diagnostics.model.fit import Fit

# Rows have unit length and coefficients lie within ±1, so margins are comparable with this.
MARGIN = 1e-8
ROWS_PER_ROUND = 500


@dataclass(frozen=True, eq=False)
class Separation:
    rows: Array
    """A mask of the rows whose outcome is predicted with certainty."""
    terms: tuple[str, ...]
    jointly: bool
    """Whether all of `terms` are needed; if not, each suffices."""
    diverged: Array
    """A mask of the design columns that have no finite estimate."""

    @property
    def complete(self) -> bool:
        return bool(self.rows.all())


def classes_overlap(fit: Fit) -> bool:
    """A proof of overlap from the fit alone.

    If one more Newton step moves no log-odds by 1, it yields positive row weights under which the two classes
    balance in every column. By Stiemke's lemma, no direction can then separate them.
    """
    if not fit.converged or fit.information_ratio < 1e-8:
        return False
    return bool(np.abs(fit.newton_step()[fit.active]).max(initial=0) < 0.5)


def find_separation(fit: Fit, design: Design) -> tuple[Separation | None, Fit]:
    """The separation if there is one, and the fit to the rows that overlap: the limit of the diverging fit."""
    if classes_overlap(fit):
        return None, fit
    if fit.intercept and any(_split_by(column, fit.y).all() for column in fit.x.T):
        rows = np.ones(len(fit.y), dtype=bool)
    else:
        rows = separated_rows(fit.x[:, fit.basis.kept], fit.y, fit.intercept)
    if not rows.any():
        return None, fit
    diverged = np.zeros(fit.x.shape[1], dtype=bool)
    limit = fit
    if rows.all():
        diverged[fit.basis.kept] = True
    else:
        limit = Fit.of(fit.x, fit.y, fit.family, fit.intercept, (~rows).astype(float))
        for column, partners in aliasing(limit.basis).items():
            if column in fit.basis.kept:
                diverged[[column, *partners]] = True
    return Separation(rows, *_culprits(fit, design, rows, diverged), diverged), limit


def _split_by(column: Array, y: Array) -> Array:
    """The rows that one column and the intercept separate, which its extremes in each class decide."""
    for low, high in ((column[y == 0], column[y == 1]), (column[y == 1], column[y == 0])):
        if low.max() <= high.min():
            return (column < high.min()) | (column > low.max())
    return np.zeros(len(y), dtype=bool)


def separated_rows(x: Array, y: Array, intercept: bool) -> Array:
    """The largest set of rows that one direction classifies with certainty while misclassifying none."""
    separated = np.zeros(len(y), dtype=bool)
    while not separated.all():
        remaining = np.flatnonzero(~separated)
        # A fresh basis for the rows that remain keeps narrow gaps among them visible.
        signed = orthonormalise(x[remaining], None, intercept).matrix * (2 * y[remaining, None] - 1)
        if signed.shape[1] == 0:
            break
        signed /= np.maximum(np.sqrt(row_norms_squared(signed)), 1e-300)[:, None]
        found = _best_margins(signed) > 10 * MARGIN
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


def _culprits(fit: Fit, design: Design, rows: Array, diverged: Array) -> tuple[tuple[str, ...], bool]:
    def reach(terms: list[str]) -> Array:
        columns = [0] * fit.intercept + [c for term in design.terms if term.name in terms for c in term.columns]
        if fit.intercept and len(columns) == 2:
            return _split_by(fit.x[:, columns[1]], fit.y)
        return separated_rows(fit.x[:, columns], fit.y, fit.intercept) if columns else np.zeros_like(rows)

    suspects = [term.name for term in design.terms if diverged[term.columns].any()]
    alone = {name: reach([name]) for name in suspects}
    sufficient = [name for name in suspects if alone[name].sum() >= rows.sum()]
    if sufficient:
        return tuple(sufficient), False
    singles = [name for name in suspects if alone[name].any()]
    if singles and reach(singles).sum() >= rows.sum():
        return tuple(singles), True
    for name in reversed(list(suspects)):
        fewer = [other for other in suspects if other != name]
        if reach(fewer).sum() >= rows.sum():
            suspects = fewer
    return tuple(suspects), len(suspects) > 1
