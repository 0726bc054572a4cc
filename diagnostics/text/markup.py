"""Markdown for Quarto. Every text that enters a document is escaped here; only `Markup` is taken as it is."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

import pandas as pd

from diagnostics.text.wording import printable

# Quarto hides shortcodes from Pandoc behind an identifier that starts so, and would expand what follows it.
SHORTCODE_MARK = "b58fc729-690b"
# Pandoc reads a backslash before any ASCII punctuation as that character. These are the ones that could mean more.
_SPECIAL = re.compile(r"""[\\`*_{}\[\]<>#|$@~^&"'!]|^[-+:(=%]|(?<=:):|:(?=:)|-(?=-)|(?<=-)-|\.(?=\.)|(?<=\.)\.""")
_LIST_START = re.compile(r"^(\w+)([.)])(?= |$)")
_NUMBER = re.compile(r"[–∞]|[<>]? ?[−-]?[\d.,e∞−-]+%?( to .*| \(.*\))?|Reference|Too unstable|under .*%|over .*%|")


class Markup(str):
    """Text that is Markdown already."""


def escape(text: object) -> Markup:
    if isinstance(text, Markup):
        return text
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(str(text)).strip())
    # Quarto finds shortcodes in the parsed text too, where a backslash has gone; a word joiner between braces stays.
    escaped = _LIST_START.sub(r"\1\\\2", escaped)
    escaped = re.sub(r"(?<=[{}])(?=\\[{}])", "\u2060", escaped)
    escaped = escaped.replace(SHORTCODE_MARK, SHORTCODE_MARK.replace("-", "\u2060-"))
    return Markup(re.sub(r"\bp (\\?[<>=]) ", "p\u00a0\\1\u00a0", escaped))


def joined(*parts: object) -> Markup:
    return Markup(" ".join(escape(part) for part in parts if part))


def strong(text: object) -> Markup:
    return Markup(f"**{escape(text)}**")


def heading(level: int, text: object, anchor: str | None = None) -> Markup:
    return Markup(f"{'#' * level} {escape(text)}{f' {{#{anchor}}}' if anchor else ''}")


def bullets(items: Iterable[object]) -> Markup:
    return Markup("\n\n".join(f"- {escape(item)}" for item in items))


def badge(status: str) -> Markup:
    return Markup(f"[{status.upper()}]{{.status .{status}}}")


def link(text: object, target: str) -> Markup:
    return Markup(f"[{escape(text)}]({quote(target, safe='#')})")


def division(kind: str, *blocks: str) -> Markup:
    body = "\n\n".join(blocks)
    fence = ":" * max(3, 1 + max(map(len, re.findall(r"^:+", body, re.MULTILINE)), default=0))
    return Markup(f"{fence} {{.{kind}}}\n{body}\n{fence}")


def code_block(code: str) -> Markup:
    """For code from `snippets`, whose string literals hold no line break, fence or shortcode."""
    return Markup(f"```python\n{code}\n```")


def letters_needed(title: object, cells: Sequence[object]) -> int:
    """A column's width. Text can wrap, though no word should; numbers cannot."""
    texts = [re.sub(r"[]][({].*", "", str(cell)) for cell in cells]
    longest = max(map(len, texts), default=0)
    words = [len(word) + 1 for text in (str(title), *texts) for word in text.split()]
    whole = longest if all(map(_NUMBER.fullmatch, texts)) else min(longest, 12) + longest // 4
    return min(max([whole, *words]), 60) + 2


def pipe_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> Markup:
    """Columns of numbers are aligned right. The dashes give Word its column widths."""
    rule = []
    for k, (title, *cells) in enumerate(zip(header, *rows, strict=True)):
        dashes = "-" * letters_needed(title, cells)
        rule.append(f"{dashes}:" if k and all(_NUMBER.fullmatch(str(cell)) for cell in cells) else f":{dashes}")
    lines = [map(escape, header), rule, *(map(escape, row) for row in rows)]
    return Markup("\n".join(f"| {' | '.join(line)} |" for line in lines))


def frame_table(text: pd.DataFrame) -> Markup:
    return pipe_table(list(text.columns), text.to_numpy().tolist())
