"""Rewrites a formula so that it holds the curves and interactions that were found."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal
from diagnostics.checks.bends import MANY_KNOTS, NEGLIGIBLE, Candidate
from diagnostics.design.axes import Axis
from diagnostics.design.formula import Factor, Formula, Product
from diagnostics.design.splines import curved_columns
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import WorkingModel
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import listing

HIGHEST_DEGREE = 10
# Above this degree a polynomial swings in the tails, and a spline is the better curve.
HIGHEST_READABLE_DEGREE = 3
DEGREE_P = 0.01
# A predictor with so few values is best treated as categories.
FEW_VALUES = 4


def _with_columns(fit: Fit, axis: Axis, columns: Array) -> Fit:
    return fit.on(np.column_stack([np.delete(fit.x, axis.columns, axis=1), columns]))


def polynomial_path(fit: Fit, axis: Axis, highest: int = HIGHEST_DEGREE) -> pd.DataFrame:
    """The deviance at each degree, with the test of that degree against the one below."""
    low, high = axis.quantiles([0, 1])
    highest = max(1, min(highest, axis.distinct - 1, fit.df_resid // 2))
    columns = np.polynomial.legendre.legvander(2 * (axis.values - low) / (high - low) - 1, highest)[:, 1:]
    is_straight = len(axis.columns) == 1 and np.array_equal(fit.x[:, axis.columns[0]], axis.values) and fit.intercept
    rows, lower = [], fit if is_straight else _with_columns(fit, axis, columns[:, :1])
    rows.append((1, lower.deviance, np.nan, np.nan))
    for degree in range(2, highest + 1):
        higher = lower.plus(columns[:, degree - 1])
        if not higher.converged or lower.is_exact:
            break
        test = replace(lower.test_against(higher), df=1)
        rows.append((degree, higher.deviance, test.statistic, test.p))
        lower = higher
    return pd.DataFrame(rows, columns=["degree", "deviance", "statistic", "p_value"]).set_index("degree")


def chosen_degree(path: pd.DataFrame, direction: str = "forward") -> int:
    """Backward: the highest significant degree. Forward: the last before two in a row add nothing.

    Two, because a symmetric curve has no use for every other degree.
    """
    significant = [1, *path.index[path["p_value"] < DEGREE_P]]
    if direction == "backward":
        return int(significant[-1])
    gaps = np.flatnonzero(np.diff(significant) > 2)
    return int(significant[gaps[0] if len(gaps) else -1])


def _simplest_curve(fit: Fit, axis: Axis, base: Factor) -> Factor:
    if axis.quantiles([0])[0] > 0 and base.is_column and len(axis.columns) == 1:
        logged = _with_columns(fit, axis, np.log(axis.values))
        splined = fit.plus(curved_columns(axis.values, axis.knots))
        lost = (logged.deviance - splined.deviance) / max(splined.scale, 1e-300)
        if logged.deviance < fit.deviance and lost < max(7.0, NEGLIGIBLE**2 * splined.total_weight):
            return base.inside("log")
    degree = chosen_degree(polynomial_path(fit, axis, HIGHEST_READABLE_DEGREE + 2))
    if len(axis.columns) < degree <= HIGHEST_READABLE_DEGREE:
        return base.inside("poly", degree)
    return base.inside("rcs", len(axis.knots))


def _products(model: WorkingModel, candidate: Candidate) -> list[Product]:
    """The focus interacts with its partner's distance from the mean, so its coefficient stays the average effect."""
    curved = {term for axis in model.design.axes if axis.levels is None for term in axis.terms}
    factors = [term.factors[0].straight_part if term in curved else term.factors[0] for term in candidate.terms]
    own = [bool({*factor.variables} & {*model.focus}) for factor in factors]
    if sum(own) != 1:
        return [tuple(factors)]
    focus, partner = factors if own[0] else factors[::-1]
    partner, axis = partner.straight_part, next(a for a in model.design.axes if candidate.terms[own[0]] in a.terms)
    if axis.levels is None:
        return [(focus, partner.inside("center"))]
    return [(focus, partner.equal_to(level).inside("center")) for level in axis.levels[1:]]


def rewritten(model: WorkingModel, candidates: Sequence[Candidate], curve: Callable[[Axis, Factor], Factor]) -> Formula:
    def new_form(axis: Axis, base: Factor) -> Factor:
        return base.inside("C") if axis.distinct <= FEW_VALUES and base.is_column else curve(axis, base)

    swaps: dict[Factor, Factor] = {}
    terms = list(model.formula.terms)
    for candidate in candidates:
        if candidate.axis and candidate.axis.factor:
            swaps |= dict.fromkeys(
                (term.factors[0] for term in candidate.terms), new_form(candidate.axis, candidate.axis.factor)
            )
        elif candidate.terms:
            terms += _products(model, candidate)

    numbers = {axis.name for axis in model.design.axes if axis.levels is None}

    def in_interaction(factor: Factor) -> Factor:
        # Only the straight part of a new curve interacts, or the coefficients would multiply beyond reading.
        straight = swaps.get(factor, factor).straight_part
        return straight if factor in swaps and (straight.name in numbers or not straight.is_column) else factor

    return model.formula.with_terms(
        (swaps.get(product[0], product[0]),) if len(product) == 1 else tuple(map(in_interaction, product))
        for product in terms
    )


def reshaped(model: WorkingModel, fit: Fit, candidates: Sequence[Candidate]) -> Iterator[Proposal]:
    """Formulas with these curves and interactions, from the simplest to the most flexible."""
    curves: list[Callable[[Axis, Factor], Factor]] = [
        lambda axis, base: _simplest_curve(fit, axis, base),
        lambda axis, base: base.inside("rcs", len(axis.knots)),
        lambda axis, base: base.inside("rcs", min(len(axis.knots) + 2, axis.distinct)),
    ]
    # One long spline can be read from its picture; several cannot.
    if sum(candidate.axis is not None for candidate in candidates) == 1:
        curves.append(lambda axis, base: base.inside("rcs", min(MANY_KNOTS, axis.distinct)))
    for rank, curve in enumerate(curves):
        formula = rewritten(model, candidates, curve)
        if formula != model.formula:
            yield formula_change(model.formula, formula, last_resort=rank > 0)


def formula_change(old: Formula, new: Formula, last_resort: bool = False) -> Proposal:
    added = [":".join(factor.code for factor in product) for product in new.terms if product not in old.terms]
    added = [f"{new.response.code} as the outcome"] * (new.response != old.response) + added
    label = listing(added, limit=2) if len(added) < 3 else f"{added[0]} and {len(added) - 1} more terms"
    return Proposal(label, f"Refit with {listing(added, limit=8)}.", {"formula": str(new)}, last_resort)
