"""Shows an object in notebooks and Quarto documents, from its paragraphs and tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd


class Displayed:
    def _blocks(self) -> Sequence[str | pd.DataFrame]:
        raise NotImplementedError

    def _repr_html_(self) -> str | None:
        from diagnostics.views import notebook

        # Quarto prefers HTML even for PDF, where it keeps only the tables.
        return None if notebook.in_quarto() else notebook.html(self._blocks())

    def _repr_markdown_(self) -> str:
        from diagnostics.views import notebook

        return notebook.markdown(self._blocks())

    def __repr__(self) -> str:
        from diagnostics.views.terminal import table_text, wrapped

        return "\n\n".join(wrapped(block) if isinstance(block, str) else table_text(block) for block in self._blocks())


class Shown(Displayed):
    """A table with the report's headings and rounding."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table

    def _blocks(self) -> list[Any]:
        return [self._table]


def show(table: pd.DataFrame) -> Shown:
    """Any table of a result, rounded and headed as in the report, for a notebook, a Quarto document or print()."""
    return Shown(table)
