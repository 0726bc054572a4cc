"""Shows an object in notebooks and Quarto documents, from its paragraphs and tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from diagnostics.text import notebook
from diagnostics.text.terminal import table_text, wrapped


def _as_text(blocks: Sequence[str | pd.DataFrame]) -> str:
    return "\n\n".join(wrapped(block) if isinstance(block, str) else table_text(block) for block in blocks)


class Displayed:
    def blocks(self) -> Sequence[str | pd.DataFrame]:
        raise NotImplementedError

    def _repr_html_(self) -> str | None:
        # Quarto prefers HTML even for PDF, where it keeps only the tables.
        return None if notebook.in_quarto() else notebook.html(self.blocks())

    def _repr_markdown_(self) -> str:
        return notebook.markdown(self.blocks(), notebook.in_quarto())

    def __repr__(self) -> str:
        return _as_text(self.blocks())


class Shown(Displayed):
    """A table with the report's headings and rounding."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table

    def blocks(self) -> list[Any]:
        return [self._table]


class Text(Displayed, str):
    """A string, that a notebook shows as paragraphs and tables."""

    _blocks: Sequence[str | pd.DataFrame]

    @classmethod
    def of(cls, blocks: Sequence[str | pd.DataFrame], wrap: bool = True) -> "Text":
        text = cls(_as_text(blocks) if wrap else " ".join(blocks))
        text._blocks = blocks
        return text

    def blocks(self) -> Sequence[str | pd.DataFrame]:
        return self._blocks


def show(table: pd.DataFrame) -> Shown:
    """Any table of a result, rounded and headed as in the report, for a notebook, a Quarto document or print()."""
    return Shown(table)
