"""Plain text, for the terminal."""

import shutil
import textwrap
import unicodedata

from diagnostics.finding import Finding
from diagnostics.result import Result
from diagnostics.views import headlines

WIDEST = 110


def printable(text: str) -> str:
    """Spells out control characters, which could otherwise move the cursor or recolour the screen."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


def wrapped(text: str, first: str = "") -> str:
    width = max(60, min(shutil.get_terminal_size().columns, WIDEST))
    # A no-break space keeps "p < 0.001" on one line.
    text = printable(text).replace("p < ", "p\u00a0<\u00a0").replace("p = ", "p\u00a0=\u00a0")
    lines = textwrap.fill(text, width, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False)
    return lines.replace("\u00a0", " ")


def finding_text(finding: Finding) -> str:
    lines = [wrapped(f"{finding.title}: {finding.summary}", f"{finding.status.upper():<9}")]
    if finding.remedy:
        lines.append(wrapped(finding.remedy.text, " " * 9 + "Remedy: "))
    return "\n".join(lines)


def result_text(result: Result) -> str:
    model = result._model
    opening = [
        headlines.what_was_modelled(model),
        headlines.what_was_inferred(model),
        headlines.what_was_left_out(model),
    ]
    closing = [headlines.overall_verdict(result), *([result.conclusions] if result.alarms else [])]
    return "\n\n".join(
        [
            "\n".join(map(wrapped, filter(None, opening))),
            "\n".join(map(finding_text, result.checks.values())),
            wrapped(" ".join(closing)),
        ]
    )
