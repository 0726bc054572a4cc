"""Multiple imputation of missing predictors, pooled by Rubin's rules."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diagnostics.fitting.estimates import Estimates
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.progress import track

IMPUTATIONS, BURN_IN, THINNING = 20, 30, 5
LARGE_DESIGN, IMPUTATIONS_IF_LARGE, IMPUTATIONS_IN_A_FOLD = 2_000_000, 5, 3


def sweeps(cells: int, in_a_fold: bool, burn_in: int, thinning: int) -> Iterator[bool]:
    """For each sweep of a sampler, whether its draw is kept. A fold needs only coefficients, and so fewer."""
    wanted = IMPUTATIONS_IN_A_FOLD if in_a_fold else IMPUTATIONS_IF_LARGE if cells > LARGE_DESIGN else IMPUTATIONS
    burn_in, thinning = (burn_in // 3, 1) if in_a_fold else (burn_in, thinning)
    steps = range(1, burn_in + wanted * thinning + 1)
    return (
        step > burn_in and (step - burn_in) % thinning == 0
        for step in (steps if in_a_fold else track(steps, "Imputing"))
    )


def completed_designs(x: Array, informants: Array, columns: Array, seed: int, learning: int) -> Iterator[Array]:
    """Draws the missing cells of `columns` from a joint normal model of them and the informants.

    Rows after the first `learning` teach it nothing.
    """
    from diagnostics.inference.gibbs import Sampler

    data, in_a_fold = np.column_stack([x[:, columns], informants]), learning < len(x)
    centre, spread = np.nanmean(data, axis=0), np.nanstd(data, axis=0)
    spread[spread == 0] = 1
    data = (data - centre) / spread
    # Draws are dealt out in an order that depends on the values alone.
    order = np.lexsort((*np.round(np.nan_to_num(data, nan=np.inf), 8).T, np.arange(len(x)) >= learning))
    sampler, back = Sampler(np.ascontiguousarray(data[order]), seed, learning), np.argsort(order)
    rows, places = np.nonzero(np.isnan(x[:, columns]))
    for is_kept in sweeps(data.size, in_a_fold, BURN_IN, THINNING):
        sampler.update()
        if is_kept:
            completed = np.nan_to_num(x)
            completed[rows, columns[places]] = sampler.data[back[rows], places] * spread[places] + centre[places]
            yield completed


def rubin(analyses: list[Estimates]) -> Estimates:
    """Rubin's rules, with Barnard and Rubin's (1999) degrees of freedom."""
    m = len(analyses)
    draws = np.array([analysis.estimate for analysis in analyses])
    between = (draws - draws.mean(axis=0)).T * np.sqrt((1 + 1 / m) / (m - 1))
    root = np.hstack([*(analysis.root / np.sqrt(m) for analysis in analyses), between])
    missing_share = np.clip((between**2).sum(axis=1) / (root**2).sum(axis=1), 1e-8, 1 - 1e-8)
    df = (m - 1) / missing_share**2
    complete = analyses[0].df
    observed = (1 + 2 / (complete + 1)) / (complete * (1 - missing_share))
    pooled = Estimates.wald(draws.mean(axis=0), root, 1 / (1 / df + observed), "Rubin's rules")
    return replace(pooled, from_few=analyses[0].from_few)
