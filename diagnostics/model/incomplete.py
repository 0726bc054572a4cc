"""The rows that lack only predictors, as a design with gaps."""

import numpy as np

from diagnostics.design.expressions import Labels, Value
from diagnostics.design.formula import Factor
from diagnostics.design.matrix import Design
from diagnostics.families.outcome import Outcome
from diagnostics.model.sample import Sample, outcome_in
from diagnostics.numerics.arrays import Array
from diagnostics.spec import Spec


def imputable_rows(sample: Sample, spec: Spec) -> Array:
    """A mask of the table's rows that lack only predictors. A row without its outcome adds nothing."""
    needed = [
        *sample.formula.response.variables,
        *sample.formula.offset_variables,
        *spec.roles,
        *sample.formula.group_variables,
    ]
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
    y = outcome.encode(outcome_in(frame, design.encoding, spec))
    known &= ~np.isnan(y)
    return x[known], y[known], design.encoding.offset(frame[known]), np.flatnonzero(rows)[known]
