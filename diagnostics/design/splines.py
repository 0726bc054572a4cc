"""Restricted cubic splines, with the knots and scaling of Harrell's rms::rcs."""

from collections.abc import Callable

import numpy as np

from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered

_OUTER_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}


def place_knots(ordered: Ordered, wanted: int) -> Array:
    """Knots at quantiles of sorted values. Where ties make two coincide, at quantiles of the distinct values."""
    outer = _OUTER_QUANTILE.get(wanted, 0.025)
    probabilities = np.linspace(outer, 1 - outer, wanted)
    knots = ordered.quantiles(probabilities)
    if np.all(np.diff(knots) > 0):
        return knots
    distinct = np.unique(ordered.values)
    return distinct if len(distinct) <= wanted else Ordered(distinct).quantiles(probabilities)


def curve_of(values: Array, knots: Array) -> Callable[[slice], Array]:
    """For any rows, the len(knots) − 2 columns that let a line in `values` bend, and stay straight in the tails."""
    span = knots[-1] - knots[0]
    recipe = np.zeros((len(knots) - 2, len(knots)))
    np.fill_diagonal(recipe, 1)
    recipe[:, -2] = -(knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
    recipe[:, -1] = (knots[-2] - knots[:-2]) / (knots[-1] - knots[-2])
    recipe /= span**2

    def columns(rows: slice) -> Array:
        past = values[rows] - knots[:, None]
        # Against a plain 0, NumPy's maximum is several times slower.
        np.maximum(past, np.zeros(past.shape[1]), out=past)
        past *= past * past
        return np.dot(recipe, past).T

    return columns


def curved_columns(values: Array, knots: Array) -> Array:
    return curve_of(values, knots)(slice(None))
