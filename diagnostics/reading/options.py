"""Options that override what the reader would infer."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import label

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    """The line that holds the names, counted from 1; 0 if there is none."""
    names: tuple[str, ...] | None = None
    skip_lines: tuple[int | str, ...] = ()
    """Line numbers, and spans such as '14-18'."""
    na: tuple[str, ...] | None = None
    """Values that mean missing: in any column, or as 'column=value' in one."""
    totals: str = "skip"
    dayfirst: bool | None = None
    where: Mapping[str, str] | None = None
    """Only the rows in which these columns have these values."""

    @classmethod
    def of(cls, **given: Any) -> "ReadOptions":
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(given.get("na"), Mapping):
            each = ((name, value) for name, values in given["na"].items() for value in _listed(values))
            given["na"] = [f"{name}={label(value)}" for name, value in each]
        kinds: dict[str, Any] = {"names": str, "na": label, "skip_lines": _lines}
        for name, kind in kinds.items():
            if name in given:
                given[name] = tuple(map(kind, _listed(given[name])))
        if given.get("totals", "skip") not in ("skip", "keep"):
            raise DiagnosticsError(f"`totals` is 'skip' or 'keep', not {given['totals']!r}.")
        if not (hasattr(given.get("header", 0), "__index__") and given.get("header", 0) >= 0):
            raise DiagnosticsError(f"`header` is a line number, or 0 for none; got {given['header']!r}.")
        try:
            codecs.lookup(given.get("encoding", "utf-8"))
        except (LookupError, TypeError, ValueError):
            raise DiagnosticsError(
                f"There is no encoding {given['encoding']!r}. Common ones are utf-8, cp1252, cp1250, cp1251 and gbk."
            ) from None
        if "sep" in given:
            given["sep"] = SEPARATOR_NAMES.get(str(given["sep"]), str(given["sep"]))
            if len(given["sep"]) != 1 or given["sep"] in '"\r\n' or not given["sep"].isascii():
                raise DiagnosticsError(f"`sep` is one character, 'tab' or 'space', not {given['sep']!r}.")
        if given.get("decimal", ".") not in (".", ","):
            raise DiagnosticsError(f"`decimal` is '.' or ',', not {given['decimal']!r}.")
        if not isinstance(given.get("where", {}), Mapping):
            raise DiagnosticsError(
                f"`where` gives a value for each column, such as {{'site': 'A'}}; got {given['where']!r}."
            )
        return cls(**given)

    def skips(self, lines: Array) -> Array:
        skipped = np.isin(lines, [each for each in self.skip_lines if isinstance(each, int)])
        for first, last in (each.split("-") for each in self.skip_lines if isinstance(each, str)):
            skipped |= (lines >= int(first)) & (lines <= int(last))
        return skipped

    def missing_in(self, column: str) -> list[str]:
        return [entry.removeprefix(f"{column}=") for entry in self.na or ()]

    @property
    def lists_missing_labels(self) -> bool:
        """Whether the user's list replaces the usual one. Entries for single columns only add to it."""
        return self.na is not None and not (self.na and all("=" in entry[1:] for entry in self.na))

    @property
    def nothing_else_is_missing(self) -> bool:
        return self.na is not None and (not self.na or "" in self.na)

    def keywords(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}


def _listed(given: Any) -> Any:
    return given if np.iterable(given) and not isinstance(given, str) else [given]


def _lines(given: object) -> int | str:
    if not (found := re.fullmatch(" *([0-9]{1,12}) *(?:- *([0-9]{1,12}) *)?", label(given))):
        raise DiagnosticsError(f"`skip_lines` takes line numbers, or spans such as '14-18'; got {given!r}.")
    return f"{found[1]}-{found[2]}" if found[2] else int(found[1])


READ_KEYWORDS = tuple(field.name for field in fields(ReadOptions))
