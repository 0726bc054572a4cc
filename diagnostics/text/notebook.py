"""HTML for notebooks, and Markdown for Quarto documents, where it serves PDF and Word too."""

import os
from collections.abc import Sequence
from html import escape

import pandas as pd

from diagnostics.text import markup
from diagnostics.text.formats import formatted
from diagnostics.text.wording import printable

COLOURS = {"fail": "#b3261e", "warn": "#a85400", "note": "#1a5f96", "pass": "#1e7145", "skipped": "#666d76"}
LETTERS_ON_A_PAGE = 80
_CELL = "text-align:left;vertical-align:top;padding:3px 8px"


def in_quarto() -> bool:
    return "QUARTO_FIG_FORMAT" in os.environ or "QUARTO_DOCUMENT_PATH" in os.environ


def _text(text: object) -> str:
    # MathJax would typeset what lies between two dollar signs, unless they are in different elements.
    return escape(printable(str(text))).replace("$", "<span>$</span>")


def _html_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    def cell(tag: str, value: object) -> str:
        colour = COLOURS.get(str(value).lower()) if header[0] == "Verdict" and str(value).isupper() else None
        return f'<{tag} style="{_CELL}{f";font-weight:bold;color:{colour}" if colour else ""}">{_text(value)}</{tag}>'

    lines = [
        "".join(cell("th", value) for value in header),
        *("".join(cell("td", value) for value in row) for row in rows),
    ]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def html(blocks: Sequence[str | pd.DataFrame]) -> str:
    """Paragraphs and tables."""
    texts = [block if isinstance(block, str) else formatted(block) for block in blocks]
    return "\n".join(
        f"<p>{_text(text)}</p>" if isinstance(text, str) else _html_table(list(text.columns), text.to_numpy().tolist())
        for text in texts
    )


def _markdown_table(text: pd.DataFrame, for_quarto: bool) -> str:
    if not for_quarto:
        return markup.frame_table(text)
    # Typst overprints a column that is too narrow, so the type shrinks until all fit. Other formats skip these lines.
    letters = sum(markup.letters_needed(title, column.tolist()) for title, column in text.items())
    size = min(1.0, LETTERS_ON_A_PAGE / letters)
    start = f"#[#set text(size: {size:.2f}em, hyphenate: false)\n#set par(justify: false)\n#set table(inset: 0.4em)"
    return f"```{{=typst}}\n{start}\n```\n\n{markup.frame_table(text)}\n\n```{{=typst}}\n]\n```"


def markdown(blocks: Sequence[str | pd.DataFrame], for_quarto: bool = False) -> str:
    return (
        "\n\n".join(
            markup.escape(b) if isinstance(b, str) else _markdown_table(formatted(b), for_quarto) for b in blocks
        )
        + "\n"
    )
