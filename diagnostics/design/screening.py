"""Which columns can serve as predictors when the user names only a target."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from diagnostics.data.table import Table, is_dates, is_labels
from diagnostics.text.wording import percent

MOST_MISSING = 0.5
MOST_LEVELS = 500
# Below this many rows, 1, 2, 3, … is as likely a dose or a week as a row number.
FEWEST_ROWS_FOR_A_COUNTER = 30
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(.*[\W_])?(id|uid|uuid)$|^(id[\W_].*|row|rowid|rownames|obs|caseid|unnamed: 0)$)|[a-z]I[Dd]$"
)


def screen(table: Table, candidates: Iterable[str], categorical: tuple[str, ...]) -> dict[str, str]:
    """The candidates to leave out, each with its reason."""
    names = [name for name in candidates if name not in table.blocks]
    # Numbers with a typo are not free text: they are kept, so that the error about them is raised.
    doubted = (name for name, doubt in table.doubts.items() if doubt.holds_numbers)
    kept = {*categorical, *(name for name in doubted if not _IDENTIFIER_NAME.search(name))}
    reasons = {name: _reason(name, table.frame[name], name in kept, len(names) == 1) for name in names}
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(name: str, column: pd.Series, wanted: bool, alone: bool) -> str | None:
    values = column.dropna() if column.array.isna().any() else column
    if values.empty:
        return "empty"
    if len(values) < (1 - MOST_MISSING) * len(column):
        return f"mostly empty, {percent(1 - len(values) / len(column))} missing"
    if is_dates(values):
        return "dates, which can be given as the order"
    if is_labels(values):
        levels = values.nunique()
        if levels == 1:
            return "the same value in every row"
        return None if wanted else _too_many_labels(name, levels, len(values))
    numbers = values.to_numpy()
    low, high = float(numbers.min()), float(numbers.max())
    if low == high:
        return "the same value in every row"
    counts_rows = low in (0, 1) and high - low + 1 == len(numbers) >= FEWEST_ROWS_FOR_A_COUNTER
    named_so = _IDENTIFIER_NAME.search(name)
    if alone or wanted or not (counts_rows or named_so) or np.any(numbers != np.floor(numbers)):
        return None
    distinct = values.nunique()
    if counts_rows and distinct == len(numbers):
        return "a row number"
    return "an identifier" if named_so and distinct > min(10, len(numbers) / 2) else None


def _too_many_labels(name: str, levels: int, rows: int) -> str | None:
    if levels == rows and rows > 2:
        return "a different text in every row"
    if levels > MOST_LEVELS or levels > max(20, rows / 5) or levels > max(5, rows / 2):
        return f"text with {levels:,} different values in {rows:,} rows"
    return "an identifier" if _IDENTIFIER_NAME.search(name) and levels > 10 else None
