"""The data as read, with what is known about its columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.inherited import Inherited
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.numerics.arrays import Array


@dataclass(frozen=True)
class Doubt:
    """Why a column cannot be used as it stands."""

    message: str
    allows_labels: bool = False
    """Whether asking for the column as labels settles it."""
    holds_numbers: bool = False
    """Whether it would be a predictor but for this, and so must not be left out as free text."""


@dataclass(frozen=True)
class Conventions:
    """How a file turned out to be written. New rows that do not show their own are read in the same way."""

    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    """Columns are float, integer, boolean, date or categorical. The index is the user's."""
    path: str | None = None
    read_options: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was inferred while reading. Notes never quote cells, since reports show them."""
    labels: Mapping[str, str] = field(default_factory=dict)
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    written: Mapping[str, Any] = field(default_factory=dict)
    """For columns of numbers that were text, that text, in case they are wanted as labels."""
    codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For columns with value labels, the number behind each label."""
    conventions: Conventions = field(default_factory=Conventions)
    name_advice: str = ""
    """What to add when a column is not found."""
    numbering: pd.Index | None = None
    """If the index holds labels, which may identify people, the rows' numbers."""
    blocks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Names that stand for several ready-made design columns of a fitted model."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Our name for a coefficient → its name in the user's fitted model."""
    ordered: frozenset[str] = frozenset()
    """Categorical columns whose levels are in an order that the user or the file gave."""
    rows_lost_earlier: int = 0
    """Incomplete rows that the user's fitted model dropped, and that are not in `frame`."""
    inherited: Inherited = field(default_factory=Inherited)
    source: "Table | None" = None
    """If columns were read anew for one model, the table as it was read."""
    part_of: "tuple[Table, Array] | None" = None
    """If `where` chose these rows, the whole table and their positions in it."""
    prepare: Callable[[Any], pd.DataFrame] | None = None
    """For a fitted pipeline, what turns new data into this table's columns."""

    @property
    def as_read(self) -> "Table":
        return self.source or self

    @property
    def rows_read(self) -> int:
        return len(self.frame) + self.rows_lost_earlier

    @property
    def names(self) -> list[str]:
        return [*self.frame.columns, *self.blocks]

    def require(self, name: str) -> None:
        if name not in self.frame.columns and name not in self.blocks:
            raise DiagnosticsError(f"{unknown('column', name, self.names)} {self.name_advice}".strip())

    def column(self, name: str) -> pd.Series:
        self.require(name)
        if name in self.doubts:
            raise DiagnosticsError(self.doubts[name].message)
        return self.frame[name]

    def columns_behind(self, variable: str) -> tuple[str, ...]:
        return self.blocks.get(variable, (variable,))

    def only(self, rows: Array) -> "Table":
        whole, positions = self.part_of or (self, np.arange(len(self.frame)))
        return replace(
            self,
            part_of=(whole, positions[rows]),
            frame=self.frame[rows],
            written={name: texts[rows] for name, texts in self.written.items()},
            numbering=None if self.numbering is None else self.numbering[rows],
        )

    def numbered(self) -> "Table":
        """With the rows' numbers in place of their labels."""
        if self.numbering is None:
            return self
        return replace(self, frame=self.frame.set_axis(self.numbering), source=self.source and self.source.numbered())

    @property
    def hides_labels(self) -> bool:
        return self.numbering is not None and self.as_read.frame.index.equals(self.numbering)


def numbering_of(index: pd.Index) -> pd.Index | None:
    """Numbers for rows that have labels. What is left of 0, 1, 2, … after a filter counts as numbers already."""
    plain = isinstance(index.dtype, np.dtype) and index.dtype.kind in "iu" and index.name in (None, "row")
    if len(index) == 0 or (plain and index.min() >= 0 and index.max() <= 10 * len(index)):
        return None
    return pd.RangeIndex(1, len(index) + 1, name="row")


def is_labels(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind == "b"


def is_dates(values: pd.Series) -> bool:
    return values.dtype.kind in "mM"


def with_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """As `assign`, which fails for a column called self."""
    frame = frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return frame
