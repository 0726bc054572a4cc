"""Reports: a result → a document → a code-free .qmd with figures → Quarto → files."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.report.document import Document
from diagnostics.report.publishing import publish, require_replaceable
from diagnostics.report.rendering import FORMATS
from diagnostics.wording import listing, quoted


def format_of(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise DiagnosticsError(
            f"A report's name ends in {listing(f'.{each}' for each in FORMATS).replace(' and ', ' or ')}, "
            f"unlike {quoted(path.name)}."
        )
    return kind


def data_stem(data: str) -> str:
    """The data file's name without its extensions: 'weather' for weather.csv.zip."""
    path = Path(data)
    return Path(path.stem).stem if path.suffix.lower() in (".zip", ".gz", ".bz2", ".xz") else path.stem


def output_paths(folder: Path, data: str, formats: list[str] | None, suffix: str = "") -> dict[str, Path]:
    """Where each format goes, and the JSON with them."""
    kinds = [kind.lower() for kind in formats or ["html"]]
    for kind in kinds:
        if kind not in FORMATS:
            raise unknown("format", kind, FORMATS)
    return {kind: folder / f"{data_stem(data)}{suffix}.{kind}" for kind in (*kinds, "json")}


def write(
    compose: Callable[[], Document],
    paths: Mapping[str, Path],
    inputs: list[str | None],
    template: str | os.PathLike[str] | None = None,
) -> None:
    """Composes the document only once it is known that the files may be written."""
    for path in paths.values():
        require_replaceable(path, [each for each in inputs if each])
    publish(compose(), paths, Path(template) if template else None)
