"""Least trimmed squares, which up to half of the rows cannot move (Rousseeuw and Van Driessen 2006)."""

import numpy as np

from diagnostics.data.weights import in_proportion, times
from diagnostics.fitting.fit import Fit
from diagnostics.numerics.arrays import Array

# Beyond these, rows that are few enough to be named cannot capture a fit that starts without the remote ones.
MOST_CASES, MOST_COEFFICIENTS = 500, 12
STARTS, KEPT_STARTS = 150, 5
# In median absolute deviations of a predictor.
REMOTE = 8


def _are_central(x: Array) -> Array:
    """A tight cluster of remote rows is cheap to fit, and could win over the majority if it took part."""
    distances = np.abs(x - np.median(x, axis=0))
    typical = np.median(distances, axis=0)
    return (distances <= REMOTE * typical)[:, typical > 0].all(axis=1)


def trimmed_residuals(fit: Fit) -> Array | None:
    """Each row's residual from that fit, for least squares; None where the search is of no use."""
    if not 3 * fit.rank <= fit.n <= MOST_CASES or fit.rank > MOST_COEFFICIENTS:
        return None
    q, residuals = times(fit.q, fit.weights.cases, -0.5), fit.case_residuals
    # In an order of the rows' own, so that the starts do not depend on how a file is sorted.
    order = np.lexsort((fit.leverage.round(9), np.round(np.abs(residuals) / np.sqrt(fit.scale), 9)))
    rows = in_proportion(fit.weights.cases, order[fit.active[order]], MOST_CASES)
    if np.mean(central := _are_central(fit.x[rows])) > 0.6 and central.sum() >= 3 * fit.rank:
        rows = rows[central]
    x, y, half = q[rows], residuals[rows], (len(rows) + fit.rank + 1) // 2
    chosen = np.random.default_rng(0).random((STARTS, len(rows))).argpartition(fit.rank)[:, : fit.rank]
    for step in range(8):
        own = x[chosen].mT
        # A direction that the chosen rows do not inform stays where least squares has it.
        shifts = np.linalg.solve(own @ own.mT + 1e-9 * np.eye(fit.rank), own @ y[chosen, None])[..., 0]
        squares = (y - shifts @ x.T) ** 2
        chosen = squares.argpartition(half - 1)[:, :half]
        best = np.take_along_axis(squares, chosen, 1).sum(axis=1).argsort()
        chosen = chosen[best[: KEPT_STARTS if step else STARTS // 5]]
    return residuals - q @ shifts[best[0]]
