"""A curve that is slight in itself can still be all that another predictor's coefficient stands on."""

from typing import NamedTuple

import numpy as np

from diagnostics.checks.bends import MOST_BENDS, Bend, confirm
from diagnostics.checks.case import Case
from diagnostics.checks.consequences import reported_errors
from diagnostics.checks.grading import ALARM_P
from diagnostics.checks.outliers import HARMFUL_SHIFT, that_matter
from diagnostics.numerics.arrays import Array


class Displaced(NamedTuple):
    bend: Bend
    column: int
    before: float
    after: float
    shift: float
    """In the standard errors that are reported."""


def displaced_by_a_curve(case: Case) -> Displaced | None:
    """The coefficient that some evident curve or interaction in other predictors moves furthest, if that is far."""
    model, bends = case.model, case.mean.bends
    evident = sorted((b for b in bends.scan if b.p < ALARM_P and b.candidate.terms), key=lambda b: -b.test.chi2)
    if not evident:
        return None
    fit, in_errors = bends.straight, that_matter(case.fit, model.design.axes) / reported_errors(model)

    def shifts(bend: Bend, moves: Array) -> Array:
        found, own = np.nan_to_num(np.abs(moves) * in_errors), {v for t in bend.candidate.terms for v in t.variables}
        for term in model.design.terms:
            found[term.columns] *= not term.variables & own
        return found

    reach = {bend: shifts(bend, fit.moved_by(bend.candidate.columns())).max() for bend in evident[:MOST_BENDS]}
    for bend in sorted((bend for bend in reach if reach[bend] > HARMFUL_SHIFT), key=lambda bend: -reach[bend]):
        confirmed, curved = confirm(model, fit, bend)
        after = curved.coefficients[: len(in_errors)]
        moved = shifts(bend, after - fit.coefficients)
        if confirmed.p < ALARM_P and curved.converged and moved[column := int(moved.round(9).argmax())] > HARMFUL_SHIFT:
            return Displaced(confirmed, column, fit.coefficients[column], after[column], moved[column])
    return None
