"""Multiple imputation of missing predictors, pooled by Rubin's rules."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diagnostics.fitting.estimates import Estimates
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.progress import track

IMPUTATIONS, BURN_IN, THINNING = 20, 30, 5
LARGE_DESIGN, IMPUTATIONS_IF_LARGE = 2_000_000, 5


def imputations_for(cells: int) -> int:
    return IMPUTATIONS_IF_LARGE if cells > LARGE_DESIGN else IMPUTATIONS


def completed_designs(x: Array, informants: Array, columns: Array, seed: int) -> Iterator[Array]:
    """Draws the missing cells of `columns` from a joint normal model of them and the outcome."""
    from diagnostics.inference.gibbs import Sampler

    data = np.column_stack([x[:, columns], informants])
    centre, spread = np.nanmean(data, axis=0), np.nanstd(data, axis=0)
    spread[spread == 0] = 1
    data = (data - centre) / spread
    # Draws are dealt out in an order that depends on the values alone.
    order = np.lexsort(np.round(np.nan_to_num(data, nan=np.inf), 8).T)
    sampler, back = Sampler(np.ascontiguousarray(data[order]), seed), np.argsort(order)
    rows, places = np.nonzero(np.isnan(x[:, columns]))
    wanted = imputations_for(data.size)
    for step in track(range(1, BURN_IN + wanted * THINNING + 1), "Imputing"):
        sampler.update()
        if step > BURN_IN and (step - BURN_IN) % THINNING == 0:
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
