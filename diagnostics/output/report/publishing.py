"""Puts finished files in place: whole or not at all, and never over the user's own."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path

from diagnostics.errors import DiagnosticsError
from diagnostics.output.report import rendering, seals
from diagnostics.output.report.document import Document
from diagnostics.output.report.seals import digest
from diagnostics.runtime import leftovers
from diagnostics.text.plain import dumps

_OWN_ASSETS = re.compile(r"[0-9a-f]{10}")
_OWN_FIGURES = re.compile(r"figure-\d+-\d+(\.png|(-narrow)?\.svg)")


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Writes every file beside its place, and renames them only once all are written. Links and modes stay."""
    places = {path: Path(os.path.realpath(path)) for path in files}
    staged = {path: place.with_name(f".{uuid.uuid4().hex}.partial") for path, place in places.items()}

    def clear() -> None:
        for temporary in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()

    try:
        with leftovers.cleared_by(clear):
            for path, content in files.items():
                places[path].parent.mkdir(parents=True, exist_ok=True)
                with staged[path].open("wb") as file:
                    if _exists(path):
                        shutil.copymode(path, staged[path])
                    file.write(content)
            for path, temporary in staged.items():
                os.replace(temporary, places[path])
    except OSError as error:
        raise DiagnosticsError(f"{path} cannot be written: {error.strerror}.") from error


def _exists(path: Path) -> bool:
    """Unlike Path.exists in later versions of Python, this raises for a name that the system cannot take."""
    try:
        return bool(path.stat())
    except FileNotFoundError:
        return False


def require_replaceable(path: Path, inputs: Collection[str], asked: bool = False) -> None:
    """Unless the user has asked, only a file that we wrote, and that is as we wrote it, may be replaced."""
    try:
        if not _exists(path):
            return
        if path.is_dir():
            raise DiagnosticsError(f"{path} is a folder.")
        if any(os.path.exists(each) and path.samefile(each) for each in map(os.path.expanduser, inputs)):
            raise DiagnosticsError(f"{path} is the data file, and would be overwritten. Choose another folder or name.")
        if asked or seals.is_unchanged(content := path.read_bytes(), path.suffix.lower()):
            return
    except (OSError, ValueError) as error:
        raise DiagnosticsError(f"{path} cannot be written: {getattr(error, 'strerror', error)}.") from error
    state = "has been edited" if seals.is_marked(content) else "is not an earlier result as we wrote it"
    raise DiagnosticsError(
        f"{path} {state}, and would be overwritten. Choose another folder or name, or replace it with --force "
        "(force=True in Python)."
    )


def publish(files: Mapping[Path, bytes]) -> None:
    """The JSON goes last, so that its presence shows that the rest is there."""
    write_whole(dict(sorted(files.items(), key=lambda item: (item[0].suffix == ".json", item[0].suffix == ".qmd"))))
    for path in files:
        if path.suffix == ".qmd":
            _remove_stale_assets(path)


def finished_files(
    document: Document, paths: Mapping[str, Path], template: str | None, scratch: str | None = None
) -> dict[Path, bytes]:
    """The document in each format (html, pdf, docx, qmd or json), without writing any of them."""
    rendered, assets = rendering.render(document, paths, template, scratch)
    files: dict[Path, bytes] = {}
    if "json" in paths:
        rendered["json"] = f"{dumps(document.content)}\n".encode()
    if "qmd" in paths:
        # A folder named for its contents lets the earlier source keep its figures until it is itself replaced.
        folder = f"{_assets_folder(paths['qmd']).name}/{digest(*assets.files.values())}"
        files |= {paths["qmd"].parent / folder / name: content for name, content in assets.files.items()}
        rendered["qmd"] = rendering.source(document, folder, assets.descriptions, template).encode()
    return files | {paths[kind]: seals.sealed(content, f".{kind}") for kind, content in rendered.items()}


def _assets_folder(path: Path) -> Path:
    """Typst fails on a path with spaces, so the name is plain."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", path.stem).strip("-_")
    return path.with_name(f"{plain if plain == path.stem else f'{plain}{digest(os.fsencode(path.stem))[:6]}'}-assets")


def _remove_stale_assets(path: Path) -> None:
    """Removes earlier figures, unless a source beside this one, such as the user's edited copy, still shows them."""
    sources = " ".join(each.read_text("utf-8", "replace") for each in path.parent.glob("*.qmd") if each.is_file())
    for folder in _assets_folder(path).iterdir():
        if _OWN_ASSETS.fullmatch(folder.name) and folder.name not in sources:
            for file in folder.iterdir():
                if file.name in (*rendering.STYLES, rendering.WORD_STYLES) or _OWN_FIGURES.fullmatch(file.name):
                    file.unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()
