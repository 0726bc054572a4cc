"""Multiple imputation of missing predictors, pooled by Rubin's rules."""

from collections.abc import Iterator

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.formula import Factor
from diagnostics.design.matrix import Design
from diagnostics.families.base import Outcome
from diagnostics.model.estimates import Estimates
from diagnostics.model.sample import Sample
from diagnostics.progress import track
from diagnostics.spec import Spec

IMPUTATIONS, BURN_IN, THINNING = 20, 30, 5
LARGE_DESIGN, IMPUTATIONS_IF_LARGE = 2_000_000, 5


def imputations_for(cells: int) -> int:
    return IMPUTATIONS_IF_LARGE if cells > LARGE_DESIGN else IMPUTATIONS


def imputable_rows(sample: Sample, spec: Spec) -> Array:
    """A mask of the table's rows that lack only predictors. A row without its outcome adds nothing."""
    needed = [*sample.formula.response.variables, *sample.formula.offset_variables, *spec.roles]
    return ~np.logical_or.reduce(
        [sample.set_aside, *(sample.missing[name] for name in needed if name in sample.missing)]
    )


def incomplete_design(
    sample: Sample, design: Design, outcome: Outcome, spec: Spec
) -> tuple[Array, Array, Array | None, Array]:
    """The design with NaN where a predictor is missing, the outcome, the offset, and the rows' positions.

    Rows with a level that the complete rows lack are left out.
    """
    rows = imputable_rows(sample, spec)
    frame = sample.table.frame[list(sample.columns)][rows]
    values: dict[Factor, Value] = {}
    gaps: dict[Factor, Array] = {}
    known = np.ones(len(frame), dtype=bool)
    for factor in sample.formula.factors:
        columns = [column for name in factor.variables for column in sample.table.columns_behind(name)]
        gaps[factor] = frame[columns].isna().any(axis=1).to_numpy()
        value = design.encoding.value(factor, frame.loc[~gaps[factor], columns])
        # A missing value borrows that of a neighbouring row, and is blanked in the matrix.
        stand_in = np.maximum(np.cumsum(~gaps[factor]) - 1, 0)
        if isinstance(value, Labels):
            values[factor] = Labels(value.codes[stand_in], value.levels)
            known &= gaps[factor] | (value.codes[stand_in] >= 0)
        else:
            values[factor] = value[stand_in]
    x = design.encoding.matrix(values, len(frame), len(design.names))
    for term in design.terms:
        x[np.ix_(np.logical_or.reduce([gaps[factor] for factor in term.factors]), term.columns)] = np.nan
    y = outcome.encode(design.encoding.value(sample.formula.response, frame))
    known &= ~np.isnan(y)
    return x[known], y[known], design.encoding.offset(frame[known]), np.flatnonzero(rows)[known]


def completed_designs(x: Array, informants: Array, columns: Array, seed: int) -> Iterator[Array]:
    """Draws the missing cells of `columns` from a joint normal model of them and the outcome."""
    from diagnostics.model.gibbs import Sampler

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
    complete = float(np.min(analyses[0].df))
    if np.isfinite(complete):
        df = 1 / (1 / df + (complete + 3) / ((complete + 1) * complete * (1 - missing_share)))
    return Estimates.wald(draws.mean(axis=0), root, df, "Rubin's rules")
