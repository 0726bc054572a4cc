"""Reports: a result → a document → a code-free .qmd with figures → Quarto → files."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.output.report.document import Document
from diagnostics.output.report.publishing import finished_files, publish, require_replaceable
from diagnostics.output.report.rendering import FORMATS, read_template
from diagnostics.runtime.progress import doing
from diagnostics.text.wording import listing, quoted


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
    return named_paths(folder, data_stem(data) + suffix, formats or ["html"])


def named_paths(folder: Path, name: str, formats: Sequence[str]) -> dict[str, Path]:
    for kind in formats:
        if kind.lower() not in FORMATS:
            raise unknown("format", kind, FORMATS)
    return {kind.lower(): folder / f"{name}.{kind.lower()}" for kind in (*formats, "json")}


@doing("Writing the report")
def write(
    compose: Callable[[], Document],
    paths: Mapping[str, Path],
    inputs: list[str | None],
    template: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> None:
    """Composes the document only once it is known that the files may be written, and looks again before it writes."""

    def require_all() -> None:
        for path in paths.values():
            require_replaceable(path, [each for each in inputs if each], force)

    require_all()
    layout = read_template(template)
    files = finished_files(compose(), paths, layout)
    require_all()
    publish(files)


def write_one(
    compose: Callable[[], Document],
    path: str | os.PathLike[str],
    inputs: list[str | None],
    template: str | os.PathLike[str] | None,
    force: bool = False,
) -> Path:
    """Writes the one format that the path's extension names. To name a file is to ask, unless it is a source."""
    path = Path(os.path.expanduser(path))
    write(compose, {format_of(path): path}, inputs, template, force or format_of(path) != "qmd")
    return path
