"""What a source holds, before its columns are typed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from diagnostics.data.table import Doubt


@dataclass(frozen=True, eq=False)
class Raw:
    cells: pd.DataFrame
    is_text: bool = False
    """Whether it is a text file or a sheet, which has no types and no missing value of its own."""
    likely_decimal: str | None = "."
    notes: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    encoding: str | None = None
    name_advice: str = ""


def counted(frame: pd.DataFrame) -> pd.DataFrame:
    """A file's rows are counted from 1, unless it names them."""
    if isinstance(frame.index, pd.RangeIndex):
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
    return frame
