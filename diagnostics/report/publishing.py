"""Puts finished files in place: whole or not at all, and never over the user's own."""

import hashlib
import os
import re
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path

from diagnostics.errors import DiagnosticsError
from diagnostics.report import rendering
from diagnostics.report.document import Document
from diagnostics.views.json import dumps

_STAMP = re.compile(r"\n<!-- written by diagnostics: (\w+) -->\n\Z")
_OWN_ASSETS = re.compile(r"[0-9a-f]{10}")


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:10]


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Writes every file beside its place, and renames them only once all are written."""
    staged = {path: path.with_name(f".{uuid.uuid4().hex}.partial") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path].write_bytes(content)
        for path, temporary in staged.items():
            os.replace(temporary, path)
    except OSError as error:
        raise DiagnosticsError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        for temporary in staged.values():
            if temporary.parent.is_dir():
                temporary.unlink(missing_ok=True)


def require_replaceable(path: Path, inputs: Collection[str]) -> None:
    if not path.exists():
        return
    if path.is_dir():
        raise DiagnosticsError(f"{path} is a folder.")
    if any(Path(each).expanduser().exists() and path.samefile(Path(each).expanduser()) for each in inputs):
        raise DiagnosticsError(f"{path} is the data file, and would be overwritten. Choose another folder or name.")
    if path.suffix == ".qmd":
        text = path.read_text("utf-8", "replace")
        stamp = _STAMP.search(text)
        if not stamp or stamp[1] != digest(text[: stamp.start()].encode()):
            raise DiagnosticsError(
                f"{path} has been edited, and would be overwritten. Delete it, or choose another name."
            )
    if path.suffix == ".json" and not re.match(rb'\s*\{\s*"schema"', path.read_bytes()[:100]):
        raise DiagnosticsError(f"{path} is not an earlier result, and would be overwritten. Choose another folder.")


def publish(files: Mapping[Path, bytes]) -> None:
    """The JSON goes last, so that its presence shows that the rest is there."""
    write_whole(dict(sorted(files.items(), key=lambda item: (item[0].suffix == ".json", item[0].suffix == ".qmd"))))
    for path in files:
        if path.suffix == ".qmd":
            _remove_stale_assets(path)


def finished_files(document: Document, paths: Mapping[str, Path], template: str | None) -> dict[Path, bytes]:
    """The document in each format (html, pdf, docx, qmd or json), without writing any of them."""
    rendered, assets = rendering.render(
        document, [kind for kind in paths if kind in rendering.QUARTO_FORMATS], template
    )
    files = {paths[kind]: content for kind, content in rendered.items()}
    if "json" in paths:
        files[paths["json"]] = f"{dumps(document.content)}\n".encode()
    if "qmd" in paths:
        # A folder named for its contents lets the earlier source keep its figures until it is itself replaced.
        folder = f"{_assets_folder(paths['qmd']).name}/{digest(*assets.values())}"
        files |= {paths["qmd"].parent / folder / name: content for name, content in assets.items()}
        text = rendering.source(document, folder, template)
        files[paths["qmd"]] = f"{text}\n<!-- written by diagnostics: {digest(text.encode())} -->\n".encode()
    return files


def _assets_folder(path: Path) -> Path:
    """Typst fails on a path with spaces, so the name is plain."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", path.stem).strip("-_")
    return path.with_name(f"{plain if plain == path.stem else f'{plain}{digest(os.fsencode(path.stem))[:6]}'}-assets")


def _remove_stale_assets(path: Path) -> None:
    """Removes earlier figures, unless a source beside this one, such as the user's edited copy, still shows them."""
    sources = " ".join(each.read_text("utf-8", "replace") for each in path.parent.glob("*.qmd"))
    for folder in _assets_folder(path).iterdir():
        if _OWN_ASSETS.fullmatch(folder.name) and folder.name not in sources:
            for file in folder.iterdir():
                if file.name in rendering.STYLES or re.fullmatch(r"figure-\d+-\d+\.png", file.name):
                    file.unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()
