"""Decides what each column holds. Every source passes through here, so all are read by the same rules."""

import datetime
import unicodedata
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from diagnostics.data import limits
from diagnostics.data.table import Conventions, Doubt, Table, numbering_of
from diagnostics.numerics.arrays import Array
from diagnostics.reading import labels
from diagnostics.reading.frames import PANDAS, TEXT, as_text, matching
from diagnostics.reading.numbers import (
    EXACT_BELOW,
    NumberTexts,
    as_plain_numbers,
    as_seconds,
    qualified_numbers,
    with_decimal_commas,
)
from diagnostics.reading.options import ReadOptions
from diagnostics.reading.raw import Raw
from diagnostics.text.wording import agree, label, listing, printable, quoted

# A column is numbers with typos, and not labels, when this share of its cells, or of its values, are numbers.
MOSTLY_NUMBERS = 0.8
# In a DataFrame, a few whole numbers stored as text were made text on purpose.
MOST_CODES = 20
# Fractions that hardly repeat among this many rows are measurements, and their text is not kept.
ROWS_TO_TELL_MEASUREMENTS = 20_000


@dataclass(eq=False)
class _Text:
    """A column of text, as its distinct values."""

    texts: pd.Series
    codes: Array
    counts: Array
    spelt: NumberTexts

    def share_of(self, chosen: Array) -> float:
        return self.counts[chosen].sum() / max(self.counts[~self.spelt.missing].sum(), 1)

    @property
    def numeric_share(self) -> float:
        return self.share_of(self.spelt.numeric)


@dataclass(eq=False)
class _WithCommas:
    """A column of plain numbers whose commas can only be decimal marks."""

    values: pd.Series


def typed_table(raw: Raw, options: ReadOptions) -> Table:
    require_size(*raw.cells.shape)
    typed = _Typed(options, raw, dict(raw.doubts))
    frame = typed.frame()
    notes = (f"{remark} in {listing(map(quoted, names), limit=3)}" for remark, names in typed.remarks.items())
    return Table(
        frame,
        read_options=options.keywords(),
        notes=(*raw.notes, *notes),
        labels=raw.labels,
        doubts=typed.doubts,
        written=typed.written,
        codes=raw.codes,
        conventions=Conventions(options.decimal or typed.decimal, raw.encoding),
        name_advice=raw.name_advice,
        numbering=numbering_of(frame.index),
        ordered=frozenset(typed.ordered),
    )


@dataclass(eq=False)
class _Typed:
    """Types the columns of a frame, and keeps what it inferred and what it could not settle."""

    options: ReadOptions
    raw: Raw
    doubts: dict[str, Doubt]
    remarks: dict[str, list[str]] = field(default_factory=dict)
    written: dict[str, Any] = field(default_factory=dict)
    ordered: set[str] = field(default_factory=set)
    _marks: set[str] = field(default_factory=set)
    _missing_tokens: set[str] = field(default_factory=set)

    @property
    def decimal(self) -> str | None:
        """The decimal mark that the cells showed."""
        return next(iter(self._marks)) if len(self._marks) == 1 else None

    def frame(self) -> pd.DataFrame:
        given = self._by_name()
        columns = {name: self._native(name, cells) for name, cells in given.items()}
        for column in columns.values():
            if isinstance(column, _WithCommas):
                self._marks.add(",")
            elif isinstance(column, _Text) and column.numeric_share >= MOSTLY_NUMBERS:
                self._marks |= column.spelt.marks
                self._missing_tokens |= set(column.texts[column.spelt.missing].str.lower())
        if "," in self._marks or self.raw.likely_decimal != ".":
            # A point may separate thousands here, so columns that seemed plain are looked at again.
            for name, cells in given.items():
                if cells.dtype == TEXT and cells.str.contains(".", regex=False).any():
                    columns[name] = text = self._distinct(name, cells)
                    self._marks |= text.spelt.marks if text.numeric_share >= MOSTLY_NUMBERS else set()
        typed = {name: self._settled(name, column) for name, column in columns.items()}
        for name, cells in given.items():
            was_text = cells.dtype == TEXT or isinstance(text := columns[name], _Text)
            if was_text and typed[name].dtype.kind in "iuf" and not _is_measured(typed[name]):
                self.written[name] = (
                    cells.array if cells.dtype == TEXT else text.texts.array.take(text.codes, allow_fill=True)
                )
        # Before version 3, pandas would let a later change to the user's frame show through.
        frame = pd.DataFrame(typed, index=pd.RangeIndex(len(self.raw.cells)), copy=PANDAS < (3, 0))
        frame.index = self.raw.cells.index
        return frame

    def _by_name(self) -> dict[str, pd.Series]:
        """A name that stands over different columns is a doubt about the first."""
        found: dict[str, pd.Series] = {}
        for key, cells in self.raw.cells.items():
            name = " ".join(map(str, key)).strip() if isinstance(key, tuple) else str(key)
            if cells.dtype != TEXT and pd.api.types.infer_dtype(cells, skipna=True) == "string":
                cells = cells.astype(TEXT)
            if name not in found:
                found[name] = cells
            elif not cells.equals(found[name]):
                self.doubts[name] = Doubt(
                    f"More than one column is called {quoted(name)}. Rename them (for a file, `names` can), or name it "
                    "in `exclude`."
                )
        return found

    def _settled(self, name: str, column: Any) -> Any:
        if isinstance(column, _WithCommas):
            self._remark("decimal commas", name)
            return column.values
        return self._from_text(name, column) if isinstance(column, _Text) else column

    def _native(self, name: str, column: pd.Series) -> Any:
        """The column's values if their type is plain, and otherwise its texts."""
        missing = self.options.missing_in(name)
        if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_dictionary(column.dtype.pyarrow_dtype):
            chosen, column = column.dtype.pyarrow_dtype.ordered, pa.array(column).to_pandas()
            if not chosen:
                return self._labels(name, self._distinct(name, column.astype(object)))
        if isinstance(column.dtype, pd.CategoricalDtype):
            if name in self.raw.codes or column.cat.ordered or not column.cat.categories.is_monotonic_increasing:
                self.ordered.add(name)
            return without_codes(column, missing, self.options).array
        kind = pd.api.types.infer_dtype(column, skipna=True)
        if kind == "boolean":
            codes = column.astype("Int8").fillna(-1).to_numpy(dtype=np.int8)
            return pd.Categorical.from_codes(codes, ["False", "True"])
        if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            return self._stored_numbers(name, column, kind)
        if kind in ("datetime64", "datetime", "date", "period"):
            stamps = column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
            return pd.to_datetime(stamps, utc=True, errors="coerce").array
        if kind in ("timedelta64", "timedelta"):
            self._remark("durations read as seconds", name)
            return pd.to_timedelta(column).dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
        if self.raw.is_text and column.dtype == TEXT:
            cells = pa.array(column)
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
            numbers = None if self.options.decimal == "," else as_plain_numbers(cells)
            if numbers is not None and not _is_too_long(numbers):
                return without_codes(numbers, missing, self.options)
            numbers = None if self.options.decimal == "." or missing else with_decimal_commas(cells)
            if numbers is not None:
                return _WithCommas(numbers)
        return self._distinct(name, column)

    def _stored_numbers(self, name: str, column: pd.Series, kind: str) -> Any:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            values = column.reset_index(drop=True)
        else:
            try:
                values = pd.Series(column.to_numpy(dtype=float, na_value=np.nan))
            except OverflowError:
                return self._distinct(name, column)
            if kind != "floating" and _is_too_long(values):
                return self._distinct(name, column.astype(object).map(label, na_action="ignore"))
        return without_codes(values, self.options.missing_in(name), self.options)

    def _distinct(self, name: str, column: pd.Series) -> _Text:
        stored: dict[str, float] = {}
        if column.dtype != TEXT:

            def text(cell: object) -> str:
                if isinstance(cell, float | np.floating):
                    stored[label(cell)] = float(cell)
                return str(pd.Timedelta(cell)) if isinstance(cell, datetime.timedelta) else label(cell)

            column = column.astype(object).map(text, na_action="ignore").astype(TEXT)
        codes, distinct = pd.factorize(column)
        # Old programs end a file with Ctrl-Z.
        texts = as_text(pc.utf8_trim_whitespace(pc.utf8_rtrim(pa.array(distinct, pa.large_string()), "\x1a")))
        if texts.str.contains(r"[^\x00-\x7f]").any():
            # Before version 26, Arrow's own NFC takes letters apart.
            texts = pd.Series([unicodedata.normalize("NFC", each) for each in texts.tolist()], dtype=TEXT)
        texts = texts.mask(texts.isin(self.options.missing_in(name)), "")
        numbers = np.array([stored.get(each, np.nan) for each in texts]) if stored else None
        return _Text(texts, codes, np.bincount(codes[codes >= 0], minlength=len(texts)), NumberTexts.of(texts, numbers))

    def _remark(self, remark: str, name: str) -> None:
        self.remarks.setdefault(remark, []).append(name)

    def _doubt(self, name: str, message: str, allows_labels: bool = True, holds_numbers: bool = False) -> None:
        self.doubts.setdefault(name, Doubt(message, allows_labels, holds_numbers))

    def _from_text(self, name: str, column: _Text) -> Any:
        spelt = column.spelt
        if spelt.missing.all() and not (column.texts.str.lower() == "none").any():
            return np.full(len(column.codes), np.nan)
        are_codes = not self.raw.is_text and len(column.texts) <= MOST_CODES and column.texts.str.isdigit().all()
        if column.numeric_share == 1 and not are_codes and not self._is_none_a_level(column):
            return self._numbers(name, column)
        if (seconds := as_seconds(column.texts.mask(spelt.missing))) is not None:
            self._remark("durations read as seconds", name)
            return np.r_[seconds, np.nan][column.codes]
        bad = ~spelt.numeric & ~spelt.missing
        if bad.any() and _has_typos(column, bad):
            self._doubt(
                name,
                f"The column {quoted(name)} holds numbers, except {self._cells(column, bad)}. Correct "
                f"{agree(column.counts[bad].sum(), 'it', 'them')}, list such values in `na` if they mean missing, or "
                "name the column in `categorical` or `exclude`.",
                holds_numbers=True,
            )
        elif bad.any() and _are_quantities(column, bad):
            self._doubt(
                name,
                f"The column {quoted(name)} holds numbers with a bound or a unit: {self._cells(column, bad)}. Write "
                "them as plain numbers, or name the column in `categorical` or `exclude`.",
                # 13:30 is as likely a time of day.
                holds_numbers=not column.texts.str.contains(":").any(),
            )
        return self._labels(name, column)

    @staticmethod
    def _is_none_a_level(column: _Text) -> bool:
        """Among a few counts, None is as likely zero as missing, so it is kept as a label."""
        return bool((column.texts.str.lower() == "none").any()) and 2 < column.spelt.numeric.sum() + 1 <= 6

    def _numbers(self, name: str, column: _Text) -> Any:
        spelt, given = column.spelt, self.options.decimal
        marks = {given} if given else spelt.marks or self._marks or set(self.raw.likely_decimal or "")
        mark = next(iter(marks)) if len(marks) == 1 else None
        doubtful = spelt.doubtful()
        if len(spelt.marks) == 2 or (given and spelt.marks - {given}):
            commoner = given or max(".,", key=lambda each: column.counts[spelt.fits[each]].sum())
            cells = self._cells(column, spelt.numeric & ~spelt.fits[commoner])
            self._doubt(
                name, f"The column {quoted(name)} has the decimal mark {quoted(commoner)}, except {cells}.", False
            )
        elif mark is None and len(doubtful):
            self._doubt(
                name,
                f"In the column {quoted(name)}, {quoted(doubtful.iloc[0])} could have a decimal mark or a thousands "
                "separator. Say which the file uses with `decimal` ('.' or ',').",
            )
        elif len(set(spelt.units) - {""}) > 1 or set(spelt.units) == {"", "%"}:
            kinds = listing(quoted(unit) if unit else "none" for unit in spelt.units)
            message = f"The column {quoted(name)} mixes units ({kinds}). Convert them to one, or `exclude` it."
            self._doubt(name, message, False)
        mark = mark or "."
        if mark == "," and spelt.bare.str.contains(",").any():
            self._remark("decimal commas", name)
        if spelt.bare[spelt.numeric].str.contains("," if mark == "." else ".", regex=False).any():
            self._remark("thousands separators", name)
        if unit := max(spelt.units, default=""):
            self._remark(f"numbers read as written, without {unit}", name)
        if (spelt.missing & (column.texts != "").to_numpy()).any():
            self._remark("marks such as NA or ? read as missing", name)
        values, texts = spelt.values(mark), column.texts.mask(spelt.missing)
        if _is_too_long(values) and matching(texts.dropna(), "-?[0-9]+").all():
            if np.nanmax(np.abs(values)) < 9.2e18:
                whole = pd.array([None if pd.isna(text) else int(text) for text in texts], "Int64")
                return whole.take(column.codes, allow_fill=True)
            if texts.str.strip("-0").str.len().max() > 15:
                return labels.as_categorical(texts, column.codes)
        values = pd.Series(np.r_[values, np.nan][column.codes])
        return without_codes(values, self.options.missing_in(name), self.options).to_numpy()

    def _labels(self, name: str, column: _Text) -> Any:
        texts, folded = column.texts, column.texts.str.lower()
        missing = folded == ""
        if self.raw.is_text and not self.options.lists_missing_labels:
            missing = folded.isin(labels.ALWAYS_MISSING)
            doubtful = folded.isin(labels.USUALLY_MISSING)
            others = texts[~missing & ~doubtful]
            used_elsewhere = "na" in self._missing_tokens
            if (texts == "NA").any() and labels.are_places(others) and used_elsewhere:
                self._doubt(
                    name,
                    f"In the column {quoted(name)}, 'NA' could be a code or a missing value. Give `na` as 'NA' if it "
                    "is missing, or as '' if it is a code.",
                )
                doubtful &= texts != "NA"
            elif (texts == "NA").any() and labels.are_codes(others) and not used_elsewhere:
                doubtful &= texts != "NA"
                self._remark("NA kept as a category", name)
            missing |= doubtful
            if (missing & (folded != "")).any():
                self._remark("marks such as NA or ? read as missing", name)
        texts = texts.mask(missing)
        if dated := labels.as_dates(texts, self.options.dayfirst):
            if dated[1]:
                self._doubt(
                    name,
                    f"The dates in {quoted(name)}, such as {quoted(texts.dropna().iloc[0])}, could have the day or the "
                    "month first. Say which with `dayfirst`.",
                    False,
                )
            return dated[0].array.take(column.codes, allow_fill=True)
        unified, rivals = labels.unify_case(texts, column.counts)
        if rivals:
            self._doubt(
                name,
                f"In the column {quoted(name)}, {listing(map(quoted, rivals))} could be one label or different ones. "
                "Name the column in `categorical` to keep them apart, or correct the spelling.",
            )
        if unified.nunique() < texts.nunique():
            self._remark("labels that differ only in case merged", name)
        return labels.as_categorical(unified, column.codes)

    def _cells(self, column: _Text, chosen: Array) -> str:
        rows, index = np.flatnonzero(np.r_[chosen, False][column.codes]), self.raw.cells.index
        named = [
            f"{quoted(printable(column.texts.iloc[column.codes[row]][:40]))} in row {index[row]}" for row in rows[:5]
        ]
        return listing(named + [f"{len(rows) - 5:,} more"] * (len(rows) > 5), limit=6)


def _has_typos(column: _Text, bad: Array) -> bool:
    """A label that recurs among a few numbers, as 3+ does after 0, 1 and 2, is a category; among many it is not."""
    numbers = column.spelt.numeric.sum()
    if numbers > MOST_CODES and numbers / (numbers + bad.sum()) >= MOSTLY_NUMBERS:
        return True
    return column.numeric_share >= MOSTLY_NUMBERS and (numbers > 10 or column.counts[bad].max() < 3)


def _are_quantities(column: _Text, bad: Array) -> bool:
    if (~column.spelt.missing).sum() <= 10:
        return False
    quantities = column.spelt.numeric | (bad & qualified_numbers(column.texts))
    many = quantities.sum() > MOST_CODES or column.texts[quantities].str.contains("[.,][0-9]").any()
    return bool(many and column.share_of(quantities) >= MOSTLY_NUMBERS)


def _is_too_long(values: pd.Series | Array) -> bool:
    """Whether some number may have lost digits as a float."""
    sizes = np.abs(np.asarray(values))
    return bool(np.any((sizes >= EXACT_BELOW) & np.isfinite(sizes)))


def _is_measured(values: Any) -> bool:
    if len(values) <= ROWS_TO_TELL_MEASUREMENTS or values.dtype.kind != "f":
        return False
    some = np.asarray(values)[:: len(values) // ROWS_TO_TELL_MEASUREMENTS]
    some = some[np.isfinite(some)]
    return bool(np.any(some % 1)) and len(np.unique(some)) > len(some) / 2


def without_codes(column: pd.Series, missing: list[str], options: ReadOptions) -> pd.Series:
    if not missing:
        return column
    numbers = NumberTexts.of(pd.Series(missing, dtype=TEXT)).values(options.decimal or ".")
    if not (lacking := column.isin([*missing, *numbers])).any():
        return column
    return (column.astype("Int64") if column.dtype.kind == "i" and _is_too_long(column) else column).mask(lacking)


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def require_size(rows: int, columns: int) -> None:
    limits.require_within(columns, limits.TABLE_COLUMNS, "The table", "columns", "Keep those that the model needs.")
    limits.require_within(
        rows * columns, limits.TABLE_CELLS, "The table", "cells", "Keep the columns that the model needs."
    )
