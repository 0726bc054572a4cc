"""A document in the making: Markdown blocks, with numbered tables and figures that are not yet drawn."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from diagnostics.text import markup
from diagnostics.text.formats import formatted
from diagnostics.text.markup import Markup, escape

if TYPE_CHECKING:
    from diagnostics.output.figures.sheet import Sheet

ASSETS = "@assets@"
"""Stands for the folder of figures and styles. Escaped text cannot hold it."""
MOST_ROWS = 120


@dataclass
class Document:
    title: str
    subtitle: str | None = None
    author: str | None = None
    planned: tuple[str, ...] = ()
    sections: dict[str, list[str]] = field(default_factory=dict)
    panels: dict[str, tuple["Sheet", int]] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    """What the JSON beside the report holds."""
    _tables: int = 0
    _figures: int = 0

    def begin(self, section: str) -> None:
        self.sections[section] = []

    def add(self, *parts: object) -> None:
        """A paragraph."""
        if any(parts):
            self.sections[next(reversed(self.sections))].append(markup.joined(*parts))

    def heading(self, level: int, *parts: object, anchor: str | None = None) -> None:
        self.add(Markup(f"{'#' * level} {markup.joined(*parts)}{f' {{#{anchor}}}' if anchor else ''}"))

    def box(self, kind: str, *paragraphs: object) -> None:
        self.add(markup.division(kind, *(escape(paragraph) for paragraph in paragraphs if paragraph)))

    def items(self, items: Iterable[object], numbered: bool = False) -> None:
        self.add(Markup("\n".join(f"{'1.' if numbered else '-'} {escape(item)}" for item in items)))

    def table(self, table: pd.DataFrame, caption: str) -> None:
        if len(table) > MOST_ROWS:
            caption += f" The first {MOST_ROWS} of {len(table):,} rows are shown; the JSON has all."
        if len(table):
            self._tables += 1
            self.box("table-caption", markup.joined(markup.strong(f"Table {self._tables}."), caption))
            self.box("data-table", markup.frame_table(formatted(table.head(MOST_ROWS))))

    def figure(self, sheet: "Sheet | None") -> None:
        if sheet:
            number = self._figures = self._figures + 1
            images = []
            for panel in range(len(sheet.panels)):
                self.panels[name := f"figure-{number}-{panel + 1}.png"] = sheet, panel
                alt = f"Panel {panel + 1} of figure {number}." if panel else sheet.caption
                # Slightly short of the full width, so that rounding cannot push a panel onto the next line.
                size = f'width="{99.5 * sheet.share:.1f}%"'
                images.append(f'![]({ASSETS}/{name}){{fig-alt="{html.escape(alt)}" {size}}}')
            rows = [Markup("".join(images[k : k + sheet.columns])) for k in range(0, len(images), sheet.columns)]
            caption = markup.joined(markup.strong(f"Figure {number}."), sheet.caption)
            # A page may break between rows, but never between the last and the caption.
            for row in rows[:-1]:
                self.box("plate", row)
            self.box("plate", rows[-1], markup.division("figure-caption", caption))
