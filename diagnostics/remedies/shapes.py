"""For mending: the most readable form that holds each curve or interaction, one at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diagnostics.checks.base import Proposal, Verdict
from diagnostics.checks.bends import Candidate, curve_candidates, screen
from diagnostics.checks.case import Case
from diagnostics.checks.grading import ALARM_P, NOTE_P
from diagnostics.checks.reshaping import formula_change, rewritten
from diagnostics.checks.transforms import logged, wants_a_logarithm
from diagnostics.design.axes import Axis
from diagnostics.design.formula import Factor
from diagnostics.fitting.fit import Fit
from diagnostics.text.wording import listing

# A curve in the fitted values has no term of its own, so this many of the likeliest stand in for it.
STAND_INS = 3
# The evidence for a new term that must be left without the row that carries most of it.
WITHOUT_A_ROW_P = 0.01


def suspects(case: Case, verdict: Verdict) -> list[Candidate]:
    bends = case.mean.bends
    ranked = [*sorted(bends.found, key=lambda bend: -bend.size), *sorted(bends.scan, key=lambda bend: -bend.test.chi2)]
    named = [
        b
        for b in ranked
        if b.candidate.terms and b.p < NOTE_P and {t.name for t in b.candidate.terms} <= {*verdict.terms}
    ]
    likely = [] if case.model.focus else [b for b in ranked if b.candidate.terms and b.p < NOTE_P][:STAND_INS]
    found: dict[str, Candidate] = {}
    for bend in (*named, *likely):
        found.setdefault(bend.candidate.name, bend.candidate)
    # A curve can pass for an interaction, and is easier to read.
    return sorted(found.values(), key=lambda candidate: candidate.axis is None)


def _curves(axis: Axis, base: Factor, is_alone: bool) -> Iterator[Factor]:
    """A logarithm, a polynomial, a spline. A long tail makes the last two swing, so they too are of its logarithm."""
    is_plain = base.is_column and len(axis.columns) == 1
    least, middle, high = axis.quantiles([0, 0.5, 0.975])
    if is_plain and least > 0 and high > 1.5 * least:
        yield base.inside("log")
    is_long = is_plain and axis.quantiles([1])[0] - middle > 5 * (middle - least) and high > 10 * (least == 0)
    if is_long and least == 0:
        yield (base := base.inside("log1p"))
    elif is_long and wants_a_logarithm(axis):
        base = base.inside("log")
    # Each has more coefficients than the predictor has now.
    yield from (base.inside("poly", degree) for degree in (2, 3) if len(axis.columns) < degree < axis.distinct)
    yield from (
        base.inside("rcs", knots)
        for knots in (4, 5, 7, 9)[: 2 + 2 * is_alone]
        if len(axis.columns) + 1 < knots <= axis.distinct
    )


def forms(case: Case, candidate: Candidate) -> Iterator[Proposal]:
    model, axis = case.model, candidate.axis
    if axis and axis.factor:
        is_alone = sum(each.is_continuous for each in model.design.axes) == 1
        formulas = [
            rewritten(model, [candidate], lambda *_, curve=curve: curve)
            for curve in _curves(axis, axis.factor, is_alone)
        ]
    else:
        # Between predictors that move together, a missing logarithm passes for an interaction.
        skewed = [a for a in model.design.axes if wants_a_logarithm(a) and a.terms[0] in candidate.terms]
        formulas = [logged(model.formula, [each.factor]) for each in skewed if each.factor]
        formulas.append(rewritten(model, [candidate], lambda _, base: base))
    for formula in (formula for formula in dict.fromkeys(formulas) if formula != model.formula):
        change = formula_change(model.formula, formula)
        is_product = not axis and len(formula.terms) > len(model.formula.terms)
        yield (
            replace(change, label=f"an interaction of {listing(sorted(candidate.variables))}") if is_product else change
        )


def size_left(before: Case, after: Case, candidate: Candidate) -> float:
    """Of that curve or interaction in a new form, with the other curves and the outliers allowed for as before."""
    bends = before.mean.bends
    others = [
        b.candidate.columns() for b in bends.found if b.candidate.terms and b.candidate.variables != candidate.variables
    ]
    if (
        len(after.fit.y) != len(bends.fit.y)
        or not (fit := bends.fit.on(np.column_stack([after.fit.x, *others]))).is_usable
    ):
        return 0.0
    again = [each for each in curve_candidates(after.model) if each.variables == candidate.variables]
    tried = screen(fit, again if candidate.axis else [candidate])
    return max((bend.size for bend in tried if bend.p < ALARM_P or after is before), default=0.0)


def rests_on_one_row(before: Fit, after: Fit) -> bool:
    """Whether the new form fits no better once the row that it helps most is left out."""
    if len(before.y) != len(after.y) or not after.is_usable:
        return False
    row = np.argmax((before.unit_deviances - after.unit_deviances) * before.active, keepdims=True)
    old, new = before.without(row), replace(after, family=before.family).without(row)
    if not (old.converged and new.converged):
        return True
    test = old.test_against(new)
    return test.chi2 <= 0 if test.df < 1 else not test.p < WITHOUT_A_ROW_P
