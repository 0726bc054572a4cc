"""Recognises a row that sums up the others, by its numbers."""

import re

import numpy as np
import pandas as pd

from diagnostics.data.table import is_labels
from diagnostics.numerics.arrays import Array

TOTAL = re.compile(r"(grand |overall )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
_ALL = re.compile(rf"{TOTAL.pattern}|(all|total)\b.*|overall|insgesamt|totale|totaal|ensemble|итого|合计|合計", re.I)
FEWEST_ADDED = 4


def totals_row(frame: pd.DataFrame) -> int | None:
    """The position of a last or first row of totals, if there is one."""
    if len(frame) <= FEWEST_ADDED:
        return None
    numbers = [column.to_numpy(float, na_value=np.nan) for _, column in frame.items() if column.dtype.kind in "iuf"]
    for row, others in ((len(frame) - 1, slice(-1)), (0, slice(1, None))):
        filled = [values for values in numbers if np.isfinite(values[row])]
        named = _is_named(frame, row)
        sums = sum(_is_sum(values[row], values[others]) for values in filled)
        # Without a name, a single column can add up by chance.
        blank = sums and any(pd.isna(each.iloc[row]) and each.count() == len(each) - 1 for _, each in frame.items())
        if sums >= (1 if named or blank else max(2, len(filled) / 2)):
            return row
        if named and filled and all(_is_near(values[row], _known(values[others]).mean(), 1) for values in filled):
            return row
    return None


def _is_named(frame: pd.DataFrame, row: int) -> bool:
    texts = (column for _, column in frame.items() if is_labels(column))
    return bool(_ALL.fullmatch(str(frame.index[row]))) or any(
        _ALL.fullmatch(str(column.iloc[row])) and (column == column.iloc[row]).sum() == 1 for column in texts
    )


def _known(values: Array) -> Array:
    known = values[np.isfinite(values)]
    return known if len(known) else np.full(1, np.nan)


def _is_sum(total: float, values: Array) -> bool:
    """Only a sum that lies beyond every value tells; among the values it could be one of them."""
    if np.any(np.abs(values[:1000]) >= abs(total)):
        return False
    known = _known(values)
    if np.count_nonzero(known) < FEWEST_ADDED or np.abs(known).max() >= abs(total):
        return False
    whole = total % 1 == 0 and not np.any(known % 1)
    return total == known.sum() if whole else _is_near(total, known.sum(), len(known), known[:1000])


def _is_near(shown: float, exact: float, terms: int, beside: Array | None = None) -> bool:
    """To within the rounding of so many terms."""
    values = np.r_[shown, [] if beside is None else beside]
    decimals = next((k for k in range(9) if np.allclose(np.round(values, k), values, rtol=1e-14, atol=0)), 9)
    return bool(
        abs(shown - exact)
        <= min(0.6 * np.sqrt(terms) * 10.0**-decimals, 0.02 * abs(exact) if terms > 1 else 1) + 1e-9 * abs(exact)
    )
