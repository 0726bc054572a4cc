"""A document in the making: Markdown blocks, with numbered tables and figures that are not yet drawn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from diagnostics.errors import unknown
from diagnostics.output.report.notation import explained
from diagnostics.text import markup
from diagnostics.text.formats import formatted
from diagnostics.text.markup import Markup, escape

if TYPE_CHECKING:
    from diagnostics.output.figures.sheet import Sheet

ASSETS = "@assets@"
"""Stands for the folder of figures and styles. Escaped text cannot hold it."""
DESCRIPTION = "@description@"
"""Before a panel's name, stands for the words that describe it once it is drawn."""
PAPERS = {"a4": (210.0, 297.0), "letter": (215.9, 279.4)}
"""In millimetres."""
MOST_ROWS, MOST_ROWS_IN_THE_TEXT = 120, 36
_OF_TERMS = ("term", "predictor", "column", "along")


@dataclass
class Document:
    title: str
    subtitle: str | None = None
    author: str | None = None
    planned: tuple[str, ...] = ()
    paper: str = "a4"
    named: Callable[[object], str] = str
    """What a reader calls a term."""
    sections: dict[str, list[str]] = field(default_factory=dict)
    panels: dict[str, tuple["Sheet", int]] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    """What the JSON beside the report holds."""
    put_off: list[Callable[[], object]] = field(default_factory=list)
    _explained: set[str] = field(default_factory=set)
    _tables: int = 0
    _figures: int = 0

    def __post_init__(self) -> None:
        if self.paper not in PAPERS:
            raise unknown("paper size", self.paper, PAPERS)

    def begin(self, section: str) -> None:
        self.sections[section] = []

    @property
    def _blocks(self) -> list[str]:
        return self.sections[next(reversed(self.sections))]

    @property
    def has_appendix_to_come(self) -> bool:
        return "appendix" in self.planned and "appendix" not in self.sections

    def add(self, *parts: object) -> None:
        """A paragraph."""
        if any(parts):
            self._blocks.append(markup.joined(*parts))

    def heading(self, level: int, *parts: object, anchor: str | None = None) -> None:
        self.add(markup.heading(level, markup.joined(*parts), anchor))

    def box(self, kind: str, *paragraphs: object) -> None:
        if any(paragraphs):
            self.add(markup.division(kind, *(escape(paragraph) for paragraph in paragraphs if paragraph)))

    def items(self, items: Iterable[object]) -> None:
        self.add(markup.bullets(items))

    def code(self, code: str) -> None:
        self.add(markup.code_block(code))

    def notation(self, *texts: str) -> None:
        """Explains what these hold of notation, unless it has been explained already."""
        new = [words for words in explained(" ".join(texts)) if words not in self._explained]
        self._explained.update(new)
        self.box("aside-text", " ".join(new))

    def later(self, title: object, write: Callable[[], object], anchor: str | None = None, line: object = None) -> None:
        """Puts detail in the appendix, where a page folds it away under its title and a line; or here, without one."""

        def part() -> None:
            start = len(self._blocks)
            write()
            body, head = self._blocks[start:], [markup.heading(3, title, anchor), *([escape(line)] if line else [])]
            del self._blocks[start:]
            if body or line:
                self.add(markup.division("folded", markup.division("fold-title", *head), *body))

        self.put_off.append(part) if self.has_appendix_to_come else part()

    def table(self, table: pd.DataFrame, caption: str, if_long: str | None = None) -> None:
        """With `if_long`, a long table goes to the appendix under that title."""
        if if_long and len(table) > MOST_ROWS_IN_THE_TEXT and self.has_appendix_to_come:
            self.add(f"The table of {len(table):,} rows is in the appendix, under", markup.strong(f"{if_long}."))
            return self.later(if_long, lambda: self.table(table, caption))
        if len(table) > MOST_ROWS:
            caption += f" The first {MOST_ROWS} of {len(table):,} rows are shown; the JSON has all."
        if len(table):
            self._tables += 1
            table = table.head(MOST_ROWS)
            self.box("table-caption", markup.joined(markup.strong(f"Table {self._tables}."), caption))
            self.cells(table.rename(index=self.named) if table.index.name in _OF_TERMS else table)
        return None

    def cells(self, table: pd.DataFrame) -> None:
        self.box("data-table", markup.frame_table(formatted(table)))

    def figure(self, sheet: "Sheet | None") -> None:
        if sheet:
            number = self._figures = self._figures + 1
            images = []
            for panel in range(len(sheet.panels)):
                self.panels[name := f"figure-{number}-{panel + 1}"] = sheet, panel
                # Slightly short of the full width, so that rounding cannot push a panel onto the next line.
                image = f'![{DESCRIPTION}{name}]({ASSETS}/{name}.svg){{width="{99.5 * sheet.share:.1f}%"}}'
                images.append(f"[{image}]{{.panel{' .wide' * sheet.is_wide}}}")
            rows = [Markup("".join(images[k : k + sheet.columns])) for k in range(0, len(images), sheet.columns)]
            caption = markup.joined(markup.strong(f"Figure {number}."), sheet.caption)
            self.box("plate", *rows, markup.division("figure-caption", caption))
