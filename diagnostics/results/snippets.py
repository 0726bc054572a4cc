"""Python code that reproduces a result."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from diagnostics.model.core import Model
from diagnostics.text.markup import SHORTCODE_MARK

LINE_LENGTH = 88


def literal(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, str):
        text = repr(str(value))
        if text[0] == "'" and '"' not in value and "'" not in value:
            text = f'"{text[1:-1]}"'
        # Quarto would take a double brace for a shortcode, even inside a block of code.
        return (
            text.replace("{{", "{\\x7b").replace("```", "``\\x60").replace(SHORTCODE_MARK, f"\\x62{SHORTCODE_MARK[1:]}")
        )
    return repr(value.item() if hasattr(value, "item") else value)


def call(start: str, arguments: list[str], keywords: Mapping[str, Any]) -> str:
    parts = [*arguments, *(f"{name}={literal(value)}" for name, value in keywords.items())]
    line = f"{start}({', '.join(parts)})"
    return line if len(line) <= LINE_LENGTH else f"{start}(\n" + "".join(f"    {part},\n" for part in parts) + ")"


def diagnose_call(model: Model, name: str, changes: Mapping[str, Any], shareable: bool) -> str:
    """Code that stands alone for a file; for data in memory, it names them `data`. Shareable code has no folders."""
    table = model.sample.table
    source = "data" if table.path is None else literal(PurePath(table.path).name if shareable else table.path)
    keywords = {**model.spec.changed(**changes).keywords(), **table.read_options}
    # They change no number, and would be most of the code.
    keywords.pop("labels", None)
    return "import diagnostics\n\n" + call(f"{name} = diagnostics.diagnose", [source], keywords)


def remedy_call(model: Model, changes: Mapping[str, Any], shareable: bool) -> str:
    if model.sample.table.path is None:
        return call("remedied = result.refit", [], changes)
    return diagnose_call(model, "remedied", changes, shareable)
