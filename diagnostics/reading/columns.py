"""Decides what each column holds. Every source passes through here, so all are read by the same rules."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from diagnostics import limits
from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.reading import labels
from diagnostics.reading.numbers import Spelt, as_plain_numbers, with_decimal_commas
from diagnostics.reading.options import ReadOptions
from diagnostics.wording import agree, label, listing, quoted

# A column is numbers with typos, and not labels, when this share of its cells are numbers.
MOSTLY_NUMBERS = 0.8
# In a DataFrame, a few whole numbers stored as text were made text on purpose.
MOST_CODES = 20


@dataclass(eq=False)
class _Text:
    """A column of text, as its distinct values."""

    texts: pd.Series
    codes: Array
    counts: Array
    spelt: Spelt

    @property
    def numeric_share(self) -> float:
        return self.counts[self.spelt.numeric].sum() / max(self.counts[~self.spelt.missing].sum(), 1)


@dataclass(eq=False)
class _WithCommas:
    """A column of plain numbers whose commas can only be decimal marks."""

    values: pd.Series


@dataclass(eq=False)
class Typed:
    """Types the columns of a frame, and keeps what it inferred and what it could not settle."""

    options: ReadOptions
    from_text: bool
    """Whether the source was a text file or a sheet, which has no types and no missing value of its own."""
    likely_decimal: str | None = "."
    problems: dict[str, str] = field(default_factory=dict)
    _remarks: dict[str, list[str]] = field(default_factory=dict)
    _marks: set[str] = field(default_factory=set)
    _missing_tokens: set[str] = field(default_factory=set)

    @property
    def notes(self) -> list[str]:
        return [f"{remark} in {listing(map(quoted, names), limit=3)}" for remark, names in self._remarks.items()]

    def frame(self, raw: pd.DataFrame) -> pd.DataFrame:
        require_size(*raw.shape)
        names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in raw.columns]
        require_distinct(names)
        columns = {name: self._native(raw.iloc[:, k]) for k, name in enumerate(names)}
        for column in columns.values():
            if isinstance(column, _WithCommas):
                self._marks.add(",")
            elif isinstance(column, _Text) and column.numeric_share >= MOSTLY_NUMBERS:
                self._marks |= column.spelt.marks
                self._missing_tokens |= set(column.texts[column.spelt.missing].str.lower())
        if "," in self._marks or self.likely_decimal is None:
            # A point may separate thousands here, so columns that seemed plain are looked at again.
            for k, name in enumerate(names):
                if _is_text(raw.iloc[:, k]) and raw.iloc[:, k].str.contains(".", regex=False).any():
                    columns[name] = text = self._distinct(raw.iloc[:, k])
                    self._marks |= text.spelt.marks if text.numeric_share >= MOSTLY_NUMBERS else set()
        typed = {name: self._settled(name, column, raw.index) for name, column in columns.items()}
        frame = pd.DataFrame(typed, index=pd.RangeIndex(len(raw)), copy=False)
        return frame.set_axis(raw.index)

    def _settled(self, name: str, column: Any, index: pd.Index) -> Any:
        if isinstance(column, _WithCommas):
            self._remark("decimal commas", name)
            return column.values
        return self._from_text(name, column, index) if isinstance(column, _Text) else column

    def _native(self, column: pd.Series) -> Any:
        """The column's values if their type is plain, and otherwise its texts."""
        if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_dictionary(column.dtype.pyarrow_dtype):
            column = pa.array(column).to_pandas()
        if isinstance(column.dtype, pd.CategoricalDtype):
            return self._without_codes(column).array
        kind = pd.api.types.infer_dtype(column, skipna=True)
        if kind == "boolean":
            codes = column.astype("Int8").fillna(-1).to_numpy(dtype=np.int8)
            return pd.Categorical.from_codes(codes, ["False", "True"])
        if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            exact = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
            values = column if exact else pd.Series(column.to_numpy(dtype=float, na_value=np.nan))
            return self._without_codes(values).reset_index(drop=True)
        if kind in ("datetime64", "datetime", "date", "period"):
            stamps = column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
            return pd.to_datetime(stamps, utc=True).array
        if kind in ("timedelta64", "timedelta"):
            return pd.to_timedelta(column).dt.total_seconds().to_numpy()
        if self.from_text and _is_text(column):
            cells = pa.array(column)
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
            if self.options.decimal != "," and (numbers := as_plain_numbers(cells)) is not None:
                return self._without_codes(numbers)
            if (
                self.options.decimal != "."
                and not self.options.na
                and (numbers := with_decimal_commas(cells)) is not None
            ):
                return _WithCommas(numbers)
        return self._distinct(column)

    def _without_codes(self, column: pd.Series) -> pd.Series:
        if not self.options.na:
            return column
        numbers = Spelt.of(pd.Series(self.options.na, dtype="str")).values(self.options.decimal or ".")
        return column.mask(column.isin([*self.options.na, *numbers]))

    def _distinct(self, column: pd.Series) -> _Text:
        if not _is_text(column):
            column = column.map(label, na_action="ignore").astype("str")
        codes, distinct = pd.factorize(column)
        tidy = pc.utf8_normalize(pc.utf8_trim_whitespace(pa.array(distinct, pa.string())), "NFC")
        texts = pd.Series(tidy, dtype="str")
        texts = texts.mask(texts.isin(self.options.na or ()), "")
        return _Text(texts, codes, np.bincount(codes[codes >= 0], minlength=len(texts)), Spelt.of(texts))

    def _remark(self, remark: str, name: str) -> None:
        self._remarks.setdefault(remark, []).append(name)

    def _from_text(self, name: str, column: _Text, index: pd.Index) -> Any:
        spelt = column.spelt
        if spelt.missing.all() and not (column.texts.str.lower() == "none").any():
            return np.full(len(index), np.nan)
        are_codes = not self.from_text and len(column.texts) <= MOST_CODES and column.texts.str.isdigit().all()
        if column.numeric_share == 1 and not are_codes and not self._is_none_a_level(column):
            return self._numbers(name, column, index)
        bad = ~spelt.numeric & ~spelt.missing
        # A label that recurs among a few numbers, as 3+ does after 0, 1 and 2, is a category.
        if (
            bad.any()
            and column.numeric_share >= MOSTLY_NUMBERS
            and (spelt.numeric.sum() > 10 or column.counts[bad].max() < 3)
        ):
            self.problems[name] = (
                f"The column {quoted(name)} holds numbers, except {_cells(column, bad, index)}. Correct "
                f"{agree(column.counts[bad].sum(), 'it', 'them')}, list such values in `na`, or name the column in "
                "`categorical` or `exclude`."
            )
        return self._labels(name, column)

    @staticmethod
    def _is_none_a_level(column: _Text) -> bool:
        """Among a few counts, None is as likely zero as missing, so it is kept as a label."""
        return bool((column.texts.str.lower() == "none").any()) and 2 < column.spelt.numeric.sum() + 1 <= 6

    def _numbers(self, name: str, column: _Text, index: pd.Index) -> Array:
        spelt, given = column.spelt, self.options.decimal
        marks = {given} if given else spelt.marks or self._marks or set(self.likely_decimal or "")
        mark = next(iter(marks)) if len(marks) == 1 else None
        doubtful = spelt.doubtful()
        if len(spelt.marks) == 2 or (given and spelt.marks - {given}):
            commoner = given or max(".,", key=lambda each: column.counts[spelt.fits[each]].sum())
            cells = _cells(column, spelt.numeric & ~spelt.fits[commoner], index)
            self.problems[name] = f"The column {quoted(name)} has the decimal mark {quoted(commoner)}, except {cells}."
        elif mark is None and len(doubtful):
            self.problems[name] = (
                f"In the column {quoted(name)}, {quoted(doubtful.iloc[0])} could have a decimal mark or a thousands "
                "separator. Say which the file uses with `decimal` ('.' or ',')."
            )
        elif len(set(spelt.units) - {""}) > 1 or set(spelt.units) == {"", "%"}:
            kinds = listing(quoted(unit) if unit else "none" for unit in spelt.units)
            self.problems[name] = (
                f"The column {quoted(name)} mixes units ({kinds}). Convert them to one, or `exclude` it."
            )
        mark = mark or "."
        if mark == "," and spelt.bare.str.contains(",").any():
            self._remark("decimal commas", name)
        if spelt.bare[spelt.numeric].str.contains("," if mark == "." else ".", regex=False).any():
            self._remark("thousands separators", name)
        if unit := max(spelt.units, default=""):
            self._remark(f"numbers read as written, without {unit}", name)
        if (spelt.missing & (column.texts != "").to_numpy()).any():
            self._remark("marks such as NA or ? read as missing", name)
        values = np.r_[spelt.values(mark), np.nan][column.codes]
        return self._without_codes(pd.Series(values)).to_numpy()

    def _labels(self, name: str, column: _Text) -> Any:
        texts, folded = column.texts, column.texts.str.lower()
        missing = folded == ""
        if self.from_text and self.options.na is None:
            missing = folded.isin(labels.ALWAYS_MISSING)
            doubtful = folded.isin(labels.USUALLY_MISSING)
            others = texts[~missing & ~doubtful]
            used_elsewhere = "na" in self._missing_tokens
            if (texts == "NA").any() and labels.are_places(others) and used_elsewhere:
                self.problems[name] = (
                    f"In the column {quoted(name)}, 'NA' could be a code or a missing value. Give `na` as 'NA' if it "
                    "is missing, or as '' if it is a code."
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
                self.problems[name] = (
                    f"The dates in {quoted(name)}, such as {quoted(texts.dropna().iloc[0])}, could have the day or the "
                    "month first. Say which with `dayfirst`."
                )
            return dated[0].array.take(column.codes, allow_fill=True)
        unified = labels.unify_case(texts, column.counts)
        if unified.nunique() < texts.nunique():
            self._remark("labels that differ only in case merged", name)
        return labels.as_categorical(unified, column.codes)


def _is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def _cells(column: _Text, chosen: Array, index: pd.Index) -> str:
    rows = np.flatnonzero(np.r_[chosen, False][column.codes])
    named = [f"{quoted(column.texts.iloc[column.codes[row]][:40])} in row {index[row]}" for row in rows[:5]]
    return listing(named + [f"{len(rows) - 5:,} more"] * (len(rows) > 5), limit=6)


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def require_distinct(names: Iterable[str]) -> None:
    repeated = [name for name, times in Counter(names).items() if times > 1]
    if repeated:
        raise DiagnosticsError(
            f"More than one column is called {listing(map(quoted, repeated))}. Rename them; for a file, `names` can."
        )


def require_size(rows: int, columns: int) -> None:
    limits.require_within(columns, limits.TABLE_COLUMNS, "The table", "columns", "Keep those that the model needs.")
    limits.require_within(
        rows * columns, limits.TABLE_CELLS, "The table", "cells", "Keep the columns that the model needs."
    )
