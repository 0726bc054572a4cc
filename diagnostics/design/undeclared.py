"""Unused columns that look like a subject, a site or a time, and so may say which rows are related."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.data.table import Table, is_dates, is_labels
from diagnostics.design.dependence import Dependence
from diagnostics.numerics.arrays import Array

# Fewer groups are better made a predictor, and could not carry clustered errors.
FEWEST_GROUPS = 8
# Dummies for so many are those of units, whatever the column is called.
MANY_GROUPS = 20
# Units have equally many rows, but for those that drop out.
ALIKE_SHARE = 0.7
UNITS = re.compile(
    r"(id|uid|unit|subj|subject|patient|person|participant|respondent|household|family|school|classroom|site|centre|center|"
    r"clinic|hospital|firm|company|state|country|county|district|village|city|cluster|psu|plot|block|batch|herd|farm|"
    r"litter|animal|team|location|station)(id|code|no|num|name)?"
)
TIMES = re.compile(r"year|yr|date|period|quarter|month|week|day")


class Suspect(NamedTuple):
    keyword: str
    column: str
    dependence: Dependence
    is_time: bool


def _is_named(pattern: re.Pattern[str], name: str) -> bool:
    return any(pattern.fullmatch(word.lower()) for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


def _lies_in_blocks(column: pd.Series) -> bool:
    """Files list a unit's rows together. They are also sorted by quantities, whose values are not equally common."""
    values = (column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column).to_numpy()
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    if len(starts) > len(values) / 2 or len(np.unique(values[starts])) < len(starts):
        return False
    return is_labels(column) or np.bincount(np.diff(starts, append=len(values))).max() >= ALIKE_SHARE * len(starts)


def suspects(table: Table, used: Array, taken: Collection[str], with_dummies: Collection[str]) -> Iterator[Suspect]:
    """A unit's dummies do not make its rows independent, so its column is tried although the model uses it."""
    taken = {*taken, *table.doubts} - {
        name
        for name in with_dummies
        if name in table.frame and (_is_named(UNITS, name) or table.frame[name].nunique() >= MANY_GROUPS)
    }
    for name in (name for name in table.frame if name not in taken):
        column = table.frame[name] if used.all() else table.frame[name][used]
        is_time = is_dates(column) or _is_named(TIMES, name) or (name.lower() == "time" and column.is_unique)
        if not (is_time or _is_named(UNITS, name) or _lies_in_blocks(column)) or column.isna().any():
            continue
        distinct = column.nunique()
        if distinct < FEWEST_GROUPS:
            continue
        if is_time and distinct == len(column) and not is_labels(column):
            # A duration has such a name too, but the file is not in its order.
            if is_dates(column) or column.is_monotonic_increasing or column.is_monotonic_decreasing:
                yield Suspect("order", name, Dependence.of(None, column), is_time)
        elif distinct <= len(column) / 2 and (column.dtype.kind != "f" or not (column % 1).any()):
            yield Suspect("cluster", name, Dependence.of(column, None), is_time)
