"""A curve that is slight in itself can still be all that another predictor's coefficient stands on."""

from typing import NamedTuple

import numpy as np

from diagnostics.checks.bends import MOST_BENDS, Bend, confirm
from diagnostics.checks.case import Case
from diagnostics.checks.consequences import reported_errors
from diagnostics.checks.grading import ALARM_P
from diagnostics.checks.outliers import HARMFUL_SHIFT
from diagnostics.numerics.arrays import Array

# In standard errors. With this much bias in the one estimate that matters, its interval misses 8% of the time.
FOCUS_SHIFT = 0.5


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
    scanned = sorted(bends.scan, key=lambda bend: -bend.test.chi2)
    evident = [bend for bend in (*bends.found, *scanned) if bend.p < ALARM_P and bend.candidate.terms]
    evident = list({bend.candidate.name: bend for bend in reversed(evident)}.values())[::-1]
    if not evident or model.spec.predicts:
        return None
    least = FOCUS_SHIFT if model.focus else HARMFUL_SHIFT
    fit, in_errors = bends.straight, model.in_question / reported_errors(model)

    def shifts(bend: Bend, moves: Array) -> Array:
        found = np.nan_to_num(np.abs(moves) * in_errors)
        for term in model.design.terms:
            found[term.columns] *= not term.variables & bend.candidate.variables
        return found

    reach = {bend: shifts(bend, fit.moved_by(bend.candidate.columns())).max() for bend in evident[:MOST_BENDS]}
    for bend in sorted((bend for bend in reach if reach[bend] > least), key=lambda bend: -reach[bend]):
        confirmed, curved = confirm(model, fit, bend)
        after = curved.coefficients[: len(in_errors)]
        moved = shifts(bend, after - fit.coefficients)
        if confirmed.p < ALARM_P and curved.converged and moved[column := int(moved.round(9).argmax())] > least:
            return Displaced(confirmed, column, fit.coefficients[column], after[column], moved[column])
    return None
