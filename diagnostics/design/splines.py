"""Restricted cubic splines, with the knots and scaling of Harrell's rms::rcs."""

import numpy as np

from diagnostics.arrays import Array

_OUTER_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}


def sorted_quantiles(ordered: Array, probabilities: Array) -> Array:
    """R's default quantiles of values that are already sorted."""
    position = np.asarray(probabilities) * (len(ordered) - 1)
    below = ordered[np.floor(position).astype(int)]
    return below + (position % 1) * (ordered[np.ceil(position).astype(int)] - below)


def place_knots(ordered: Array, wanted: int) -> Array:
    """Knots at quantiles of sorted values. Where ties make two coincide, at quantiles of the distinct values."""
    outer = _OUTER_QUANTILE.get(wanted, 0.025)
    probabilities = np.linspace(outer, 1 - outer, wanted)
    knots = sorted_quantiles(ordered, probabilities)
    if np.all(np.diff(knots) > 0):
        return knots
    distinct = np.unique(ordered)
    return distinct if len(distinct) <= wanted else sorted_quantiles(distinct, probabilities)


def curved_columns(values: Array, knots: Array) -> Array:
    """The len(knots) − 2 columns that let a straight line in `values` bend, and stay straight in the tails."""
    span = knots[-1] - knots[0]
    k = (knots - knots[0]) / span
    recipe = np.zeros((len(k) - 2, len(k)))
    np.fill_diagonal(recipe, 1)
    recipe[:, -2] = -(k[-1] - k[:-2]) / (k[-1] - k[-2])
    recipe[:, -1] = (k[-2] - k[:-2]) / (k[-1] - k[-2])
    recipe *= span
    columns = np.empty((len(k) - 2, len(values)))
    for start in range(0, len(values), 8192):
        # Short stretches stay in the processor's cache.
        past = np.maximum((values[start : start + 8192] - knots[0]) / span - k[:, None], 0)
        past *= past * past
        columns[:, start : start + 8192] = recipe @ past
    return columns.T
