"""A table for a paper, in each format that one is written in."""

import os
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from diagnostics.errors import DiagnosticsError
from diagnostics.results.journal import Cells
from diagnostics.text import latex, notebook
from diagnostics.text.display import Displayed


class Table(Displayed, pd.DataFrame):
    """A frame of finished text, with a `note` to go beneath it."""

    _metadata: ClassVar[list[str]] = ["note", "inputs"]

    note, inputs = "", list[str | None]()

    @property
    def _constructor(self) -> type["Table"]:
        """So that some of its rows can be written too."""
        return Table

    @classmethod
    def of(cls, cells: Cells, inputs: list[str | None]) -> "Table":
        table = cls(cells.frame)
        table.note, table.inputs = cells.note, inputs
        return table

    def blocks(self) -> list[str | pd.DataFrame]:
        # Named columns keep their headings as they are.
        return [pd.DataFrame(self).rename_axis(columns="column"), self.note]

    def to_html(self, path: Any = None) -> Any:
        """As text, or written to `path`."""
        html = notebook.html(self.blocks())
        return self._written(f'<!doctype html>\n<meta charset="utf-8">\n{html}\n', path) if path else html

    def to_markdown(self, path: Any = None) -> Any:
        """As text, or written to `path`."""
        return self._written(notebook.markdown(self.blocks()), path)

    def to_latex(self, path: Any = None) -> Any:
        """As text, or written to `path`. It needs booktabs."""
        rows = self.reset_index(allow_duplicates=True)
        return self._written(latex.table(list(rows.columns), rows.to_numpy().tolist(), self.note), path)

    def to_word(self, path: str | os.PathLike[str]) -> Path:
        """Writes it as a Word table, through Quarto."""
        from diagnostics.output.report import write
        from diagnostics.output.report.choice_sections import compose_table

        path = Path(path).expanduser()
        write(lambda: compose_table(*self.blocks()), {"docx": path}, self.inputs, force=True)
        return path

    def save(self, path: str | os.PathLike[str]) -> Path:
        """In the format that the extension names: .html, .docx, .tex or .md."""
        writers = {".html": self.to_html, ".docx": self.to_word, ".tex": self.to_latex, ".md": self.to_markdown}
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise DiagnosticsError(f"A table's name ends in .html, .docx, .tex or .md, unlike '{Path(path).name}'.")
        return Path(writers[suffix](path))

    def _written(self, text: str, path: Any) -> str | Path:
        if path is None:
            return text
        from diagnostics.output.report.publishing import require_replaceable, write_whole

        path = Path(path).expanduser()
        require_replaceable(path, [each for each in self.inputs if each], asked=True)
        write_whole({path: text.encode()})
        return path
