"""Frequencies and trials. Each row becomes as many rows as it stands for, so every result is that of the long table."""

from dataclasses import replace

import numpy as np
from scipy import special

from diagnostics import limits
from diagnostics.arrays import Array
from diagnostics.design.formula import Factor
from diagnostics.errors import DiagnosticsError
from diagnostics.spec import Spec
from diagnostics.table import Table
from diagnostics.wording import quoted, rows_named


def numbers_in(table: Table, name: str, role: str, whole: bool) -> Array:
    column = table.column(name)
    values = column.to_numpy(dtype=float) if column.dtype.kind in "iuf" else np.full(len(column), -1.0)
    with np.errstate(invalid="ignore"):
        bad = (values < 0) | np.isinf(values) | (whole & (values % 1 > 0))
    if bad.any():
        kind = "whole numbers" if whole else "numbers"
        raise DiagnosticsError(
            f"As {role}, {quoted(name)} must hold {kind} from 0 up, unlike {rows_named(column.index[bad])}."
        )
    return values


def expanded(table: Table, spec: Spec, response: Factor, columns: tuple[str, ...]) -> Table:
    if not spec.frequencies and not spec.trials:
        return table
    if spec.frequencies and spec.trials:
        raise DiagnosticsError("Give `frequencies` or `trials`, not both.")
    name = str(spec.frequencies or spec.trials)
    counts = numbers_in(table, name, "frequencies" if spec.frequencies else "trials", whole=True)
    # A row whose count is missing stays, to be counted among the incomplete ones.
    repeats = np.where(np.isnan(counts), 1, counts)
    advice = f"Each row is repeated as often as {quoted(name)} says; use a sample, or a model of counts."
    limits.require_within(
        repeats.sum() * len(columns), limits.EXPANDED_CELLS, "The table, written out,", "cells", advice
    )
    origin = np.repeat(np.arange(len(counts)), repeats.astype(int))
    if len(origin) == 0:
        raise DiagnosticsError(f"{quoted(name)} is 0 in every row.")
    frame = table.frame[list(columns)].iloc[origin]
    if spec.trials:
        if not response.is_column:
            raise DiagnosticsError("With `trials`, the outcome is the column that counts the successes.")
        successes = numbers_in(table, response.name, "successes", whole=True)
        if (over := successes > counts).any():
            raise DiagnosticsError(
                f"{quoted(response.name)} exceeds {quoted(name)} in {rows_named(table.frame.index[over])}."
            )
        trial = np.arange(len(origin)) - np.searchsorted(origin, origin)
        frame = frame.assign(
            **{response.name: np.where(np.isnan(successes[origin]), np.nan, trial < successes[origin])}
        )
    return replace(table, frame=frame, written={}, source=table.as_read, origin=origin)


def log_arrangements(origin: Array, y: Array) -> float:
    """What the likelihood of counts of successes has over that of the single trials."""
    trials, successes = np.bincount(origin), np.bincount(origin, y)
    return float(
        np.sum(special.gammaln(trials + 1) - special.gammaln(successes + 1) - special.gammaln(trials - successes + 1))
    )
