"""Multiple imputation of missing predictors, pooled by Rubin's rules."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diagnostics.fitting.estimates import Estimates
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.progress import track

IMPUTATIONS, BURN_IN, THINNING = 20, 30, 5
BURN_IN_ROWS = 10_000
LARGE_DESIGN, IMPUTED_CELLS = 2_000_000, 8_000_000
FEWEST_IMPUTATIONS, IMPUTATIONS_IN_A_FOLD = 5, 3


def sweeps(cells: int, in_a_fold: bool, burn_in: int, thinning: int) -> Iterator[bool]:
    """For each sweep of a sampler, whether its draw is kept. A fold needs only coefficients, and so fewer."""
    affordable = int(np.clip(IMPUTED_CELLS // max(cells, 1), FEWEST_IMPUTATIONS, IMPUTATIONS))
    wanted = IMPUTATIONS_IN_A_FOLD if in_a_fold else affordable
    burn_in, thinning = (burn_in // 3, 1) if in_a_fold else (burn_in, thinning)
    steps = range(1, burn_in + wanted * thinning + 1)
    return (
        step > burn_in and (step - burn_in) % thinning == 0
        for step in (steps if in_a_fold else track(steps, "Imputing"))
    )


def _fingerprints(data: Array) -> Array:
    """One number that tells rows apart, which is far quicker to sort by than all their columns."""
    return sum(np.where(np.isnan(column), 7.0, column) * np.sqrt(k + 2.5) for k, column in enumerate(data.T)).round(8)  # type: ignore[union-attr]


def completed_designs(x: Array, informants: Array, columns: Array, seed: int, learning: int) -> Iterator[Array]:
    """Draws the missing cells of `columns` from a joint normal model of them and the informants.

    Rows after the first `learning` teach it nothing.
    """
    from diagnostics.inference.gibbs import Sampler

    data, in_a_fold = np.column_stack([x[:, columns], informants]), learning < len(x)
    centre, spread = np.array([(np.nanmean(column), np.nanstd(column) or 1) for column in data.T]).T
    data -= centre
    data /= spread
    # Draws are dealt out in an order that depends on the values alone.
    keys = np.round(np.nan_to_num(data, nan=np.inf), 8).T if data.size <= LARGE_DESIGN else [_fingerprints(data)]
    order = np.lexsort((*keys, np.arange(len(x)) >= learning))
    sampler, back = Sampler(np.ascontiguousarray(data[order]), seed, learning), np.argsort(order)
    gaps = np.nonzero(np.isnan(x))
    rows, places = np.nonzero(np.isnan(x[:, columns]))
    burn_in = BURN_IN
    if (step := learning // max(BURN_IN_ROWS, 50 * data.shape[1])) > 2:
        # A part of the rows brings the chain near its end, and the sweeps between draws do the rest.
        part = sampler.data[:learning:step].copy()
        if not np.isnan(part).all(axis=0).any():
            first, burn_in = Sampler(part, seed), 0
            for _ in range(BURN_IN):
                first.update()
            sampler.start_from(first)
    for is_kept in sweeps(data.size, in_a_fold, burn_in, THINNING):
        sampler.update()
        if is_kept:
            completed = x.copy(order="F")
            completed[gaps] = 0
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
