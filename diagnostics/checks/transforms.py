"""Transforms of the outcome, which can mend curvature, unequal spread and skew at once."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from diagnostics.checks.base import Proposal
from diagnostics.checks.case import Case
from diagnostics.data.weights import times
from diagnostics.design.axes import Axis
from diagnostics.design.formula import Factor, Formula
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import WorkingModel
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import is_two_valued
from diagnostics.text.wording import listing

READABLE_POWERS = (-1.0, -0.5, 0.0, 0.25, 0.5, 1.0, 2.0)
# In log-likelihood: what a power must gain among the other rows, if it is to stand in for naming some.
CLEAR_GAIN = 4.0
# A logarithm of a skewed predictor also tames its remote rows, so it need only fit about as well.
AS_GOOD = 2.0
LARGE_COUNT = 200


def box_cox_log_likelihood(fit: Fit, power: float) -> float:
    """The profile log-likelihood of a Box-Cox power, up to a constant."""
    # Dividing by the geometric mean makes the Jacobian 1.
    residuals = fit.residualise(
        special.boxcox(
            fit.y / np.exp(np.average(np.log(fit.y), weights=times(fit.active, fit.weights.multiplicity))), power
        )
    )
    return float(-fit.n / 2 * np.log(max(float(residuals @ residuals), 1e-300)))


def outcome_transforms(case: Case, powers: Sequence[float] = READABLE_POWERS) -> Iterator[Proposal]:
    """Those that the rows other than the outliers favour, since a logarithm can hide an outlier without mending it."""
    model, group = case.model, case.first_group
    response, y = model.formula.response, model.outcome.y
    if not model.fit.family.transforms() or model.formula.offset or not response.is_column or y.min() < 0:
        return
    if is_two_valued(y):
        return
    fit = group.rest if group and group.harmful and group.rest.is_usable else model.fit
    if y.min() == 0:
        # The root steadies small counts. Of an amount with zeros, it is a quantity that nobody asked about.
        if fit is model.fit and y.max() < LARGE_COUNT and not np.any(y % 1):
            yield _proposal(model, 0.5)
        return
    likelihood = {power: box_cox_log_likelihood(fit, power) for power in powers}
    best, to_beat = max(likelihood, key=likelihood.__getitem__), likelihood[1.0] + CLEAR_GAIN * (fit is not model.fit)
    skewed = [axis for axis in model.design.axes if wants_a_logarithm(axis)]
    if skewed and any(_suits_both_sides(each, skewed) for each in dict.fromkeys([fit, model.fit])):
        yield _both_sides(model, [axis.factor for axis in skewed if axis.factor])
    yield from (_proposal(model, power) for power in dict.fromkeys([0.0, best]) if likelihood[power] > to_beat)


def wants_a_logarithm(axis: Axis) -> bool:
    """A plain positive column whose logarithm is the more symmetric."""
    if not (axis.is_continuous and axis.factor and axis.factor.is_column and len(axis.columns) == 1):
        return False
    least, low, middle, high = axis.quantiles([0, 0.05, 0.5, 0.95])
    return bool(
        least > 0
        and high > 2 * low
        and abs(np.log(high * low / middle**2)) / np.log(high / low) < (high + low - 2 * middle) / (high - low)
    )


def predictor_logarithms(model: WorkingModel, rows: Array) -> Iterator[Proposal]:
    """For each skewed predictor in whose tail these rows lie."""
    for axis in filter(wants_a_logarithm, model.design.axes):
        if axis.factor and np.median(axis.values[rows]) >= axis.quantiles([0.9])[0]:
            factor, formula = axis.factor.inside("log"), logged(model.formula, [axis.factor])
            yield Proposal(factor.code, f"Refit with {factor.code}.", {"formula": str(formula)})


def _suits_both_sides(fit: Fit, skewed: list[Axis]) -> bool:
    x = fit.x.copy(order="F")
    for axis in skewed:
        x[:, axis.columns[0]] = np.log(axis.values)
    return (
        box_cox_log_likelihood(fit.on(x), 0.0) > max(box_cox_log_likelihood(fit, power) for power in (0, 1)) - AS_GOOD
    )


def logged(formula: Formula, factors: list[Factor]) -> Formula:
    return formula.with_terms(
        tuple(each.inside("log") if each in factors else each for each in term) for term in formula.terms
    )


def _both_sides(model: WorkingModel, factors: list[Factor]) -> Proposal:
    formula, response = logged(model.formula, factors), model.formula.response.inside("log")
    return Proposal(
        "logarithms of both sides",
        f"Model {response.code} on {listing(each.inside('log').code for each in factors)}; their coefficients then "
        "give the percentage change in the outcome for 1% more of the predictor.",
        {"formula": str(formula.with_response(response))},
    )


def _proposal(model: WorkingModel, power: float) -> Proposal:
    response, named = model.formula.response, {0.0: "log", 0.5: "sqrt"}.get(power)
    factor = response.inside(named) if named else response.inside("boxcox", power)
    meaning = "relative changes in the outcome" if power == 0 else "changes on that scale"
    return Proposal(
        f"{factor.code} as the outcome",
        f"Model {factor.code} instead; the coefficients then describe {meaning}.",
        {"formula": str(model.formula.with_response(factor))},
    )
