"""Plain text, for the terminal."""

import shutil
import sys
import textwrap

import pandas as pd

from diagnostics.text.formats import formatted
from diagnostics.text.wording import printable

WIDEST = 110
_PLAIN = {"χ²": "chi-squared", "−": "-", "→": "->", "ρ =": "rho =", "∞": "infinity", "≤": "<=", "≥": ">="}


def writable(text: str) -> str:
    """Our own signs in a form that any stream takes, and the user's text as far as standard output can show it."""
    for sign, plain in _PLAIN.items():
        text = text.replace(sign, plain)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def wrapped(text: str, first: str = "") -> str:
    width = max(60, min(shutil.get_terminal_size().columns, WIDEST))
    # A no-break space keeps "p < 0.001" on one line.
    text = writable(text).replace("p < ", "p\u00a0<\u00a0").replace("p = ", "p\u00a0=\u00a0")
    lines = textwrap.fill(text, width, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False)
    return lines.replace("\u00a0", " ")


def table_text(table: pd.DataFrame) -> str:
    text = formatted(table)
    rows = [[writable(cell) for cell in row] for row in (text.columns, *text.to_numpy())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
