"""CSV in which text stays text."""

import re

import pandas as pd

_FORMULA = re.compile(r"\s*(?![-+]?[\d.]+(?:e[-+]?\d+)?$)[-+=@＝＋－＠].", re.DOTALL)


def _as_text(cell: object) -> object:
    """A spreadsheet runs what begins as a formula does, unless an apostrophe stands before it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def as_csv(table: pd.DataFrame) -> str:
    table = table.apply(lambda column: column.map(_as_text) if column.dtype.kind == "O" else column)
    table = table.rename(index=_as_text, columns=_as_text)
    return table.rename_axis([_as_text(name) for name in table.index.names]).to_csv(lineterminator="\n")
