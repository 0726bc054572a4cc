"""The data as read, with what is known about its columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError, unknown


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    """Columns are float, integer, boolean, date or categorical. The index is the user's."""
    path: str | None = None
    read_options: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was inferred while reading. Notes never quote cells, since reports show them."""
    labels: Mapping[str, str] = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)
    """Columns that cannot be used as they stand, each with the message to raise if one is."""
    blocks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Names that stand for several ready-made design columns of a fitted model."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Our name for a coefficient → its name in the user's fitted model."""
    ordered: frozenset[str] = frozenset()
    """Categorical columns whose levels are in an order that the user or the file gave."""
    rows_lost_earlier: int = 0
    """Incomplete rows that the user's fitted model dropped, and that are not in `frame`."""
    source: "Table | None" = None
    """If rows were repeated for their frequencies or trials, the table as it was read."""
    origin: Array | None = None
    """Then also the position in `source` of each row."""
    prepare: Callable[[Any], pd.DataFrame] | None = None
    """For a fitted pipeline, what turns new data into this table's columns."""

    @property
    def rows_read(self) -> int:
        return len(self.frame) + self.rows_lost_earlier

    @property
    def names(self) -> list[str]:
        return [*self.frame.columns, *self.blocks]

    def require(self, name: str) -> None:
        if name not in self.frame.columns and name not in self.blocks:
            raise unknown("column", name, self.names)

    def column(self, name: str, as_labels: bool = False) -> pd.Series:
        self.require(name)
        if name in self.problems and not (as_labels and is_labels(self.frame[name])):
            raise DiagnosticsError(self.problems[name])
        return self.frame[name]

    def columns_behind(self, variable: str) -> tuple[str, ...]:
        return self.blocks.get(variable, (variable,))


def is_labels(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind == "b"


def is_dates(values: pd.Series) -> bool:
    return values.dtype.kind in "mM"
