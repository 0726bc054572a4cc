"""Options that override what the reader would infer."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from diagnostics.errors import DiagnosticsError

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
    skip_lines: tuple[int, ...] = ()
    na: tuple[str, ...] | None = None
    dayfirst: bool | None = None
    where: Mapping[str, str] | None = None
    """Only the rows in which these columns have these values."""

    @classmethod
    def of(cls, **given: Any) -> "ReadOptions":
        given = {name: value for name, value in given.items() if value is not None}
        for name, kind in (("names", str), ("na", str), ("skip_lines", int)):
            if name in given:
                values = [given[name]] if isinstance(given[name], str | int | float) else given[name]
                try:
                    given[name] = tuple(map(kind, values))
                except ValueError:
                    raise DiagnosticsError(f"`{name}` takes line numbers, not {given[name]!r}.") from None
        if "sep" in given:
            given["sep"] = SEPARATOR_NAMES.get(given["sep"], given["sep"])
            if len(given["sep"]) != 1 or given["sep"] in '"\r\n' or not given["sep"].isascii():
                raise DiagnosticsError(f"`sep` is one character, 'tab' or 'space', not {given['sep']!r}.")
        if given.get("decimal", ".") not in (".", ","):
            raise DiagnosticsError(f"`decimal` is '.' or ',', not {given['decimal']!r}.")
        if not isinstance(given.get("where", {}), Mapping):
            raise DiagnosticsError(
                f"`where` gives a value for each column, such as {{'site': 'A'}}; got {given['where']!r}."
            )
        return cls(**given)

    def keywords(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}


READ_KEYWORDS = tuple(field.name for field in fields(ReadOptions))
