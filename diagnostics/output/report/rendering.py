"""Turns a document into files, with Quarto working in a scratch folder."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from pathlib import Path

from diagnostics.errors import DiagnosticsError
from diagnostics.output.report.document import ASSETS, Document
from diagnostics.output.report.quarto import Quarto, find_quarto
from diagnostics.runtime import leftovers
from diagnostics.runtime.processes import shared_out
from diagnostics.runtime.threads import cores, one_blas_thread, quietly
from diagnostics.text.markup import escape

QUARTO_FORMATS = {"html": "html", "pdf": "typst", "docx": "docx"}
FORMATS = (*QUARTO_FORMATS, "qmd")
QUARTO_ADDRESS_SPACE = 128 * 2**30
STYLES = ("report.css", "report.lua", "typst-show.typ")


def template_file(name: str) -> bytes:
    return resources.files("diagnostics.templates").joinpath(name).read_bytes()


def read_template(path: str | os.PathLike[str] | None) -> str | None:
    try:
        return Path(path).expanduser().read_text("utf-8") if path else None
    except (OSError, UnicodeError) as error:
        raise DiagnosticsError(f"The template cannot be read: {error}") from error


def filled(template: str, **values: object) -> str:
    import jinja2
    from jinja2.sandbox import SandboxedEnvironment

    try:
        environment = SandboxedEnvironment(
            undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
        )
        return environment.from_string(template).render(**values)
    except Exception as error:
        # A template is a program, and can raise anything.
        raise DiagnosticsError(f"The template cannot be used: {error}") from error


def source(document: Document, folder: str, template: str | None = None) -> str:
    """The code-free .qmd, with its figures and styles in `folder`."""
    sections = {name: "\n\n".join(blocks) for name, blocks in document.sections.items()}
    heads = {"title": document.title, "subtitle": document.subtitle, "author": document.author}
    quoted = {name: text and json.dumps(escape(text), ensure_ascii=False) for name, text in heads.items()}
    layout = template or template_file("report.qmd.jinja").decode()
    return filled(layout, **quoted, assets=ASSETS, sections=sections, body="\n\n".join(sections.values())).replace(
        ASSETS, folder
    )


@one_blas_thread()
def assets(document: Document, free_cores: Callable[[], int] = cores) -> dict[str, bytes]:
    from diagnostics.output.figures.style import in_style

    def image(name: str) -> bytes:
        sheet, panel = document.panels[name]
        return sheet.image(panel)

    # A script that the font lacks is no reason to stop.
    with in_style("default"), quietly():
        images = shared_out(image, list(document.panels), "Drawing", free_cores=free_cores)
    return {name: template_file(name) for name in STYLES} | dict(zip(document.panels, images, strict=True))


@contextlib.contextmanager
def scratch_folder(inside: str | None = None) -> Iterator[Path]:
    try:
        with leftovers.scratch_folder(inside) as folder:
            yield folder
    except OSError as error:
        raise DiagnosticsError(
            f"The report cannot be made in the scratch folder: {error.strerror}. Make room there, or name another "
            "folder in the variable TMPDIR."
        ) from error


def render(
    document: Document, formats: Sequence[str], template: str | None, inside: str | None = None
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The document in each of Quarto's formats, rendered at once in folders of their own; and its assets."""
    text, quarto = source(document, "assets", template), find_quarto() if formats else None
    with scratch_folder(inside) as scratch, contextlib.ExitStack() as running:
        jobs = {}

        def start(kind: str, files: dict[str, bytes]) -> None:
            assert quarto is not None
            folder = Path(scratch, kind)
            (folder / "assets").mkdir(parents=True)
            (folder / "report.qmd").write_text(text, encoding="utf-8")
            for name, content in files.items():
                (folder / "assets" / name).write_bytes(content)
            jobs[kind] = folder, running.enter_context(_started(quarto, folder, kind, unedited=template is None))

        # HTML only embeds the figures' bytes, so Quarto can work on stand-ins while the figures are drawn.
        stand_ins = {name: f"stand-in for {name}".encode() for name in document.panels}
        if "html" in formats:
            start("html", {name: template_file(name) for name in STYLES} | stand_ins)
        files = assets(document, lambda: cores() - sum(process.poll() is None for _, process in jobs.values()))
        for kind in (kind for kind in formats if kind != "html"):
            start(kind, files)
        rendered = {kind: _finished(folder, process, kind) for kind, (folder, process) in jobs.items()}
    if "html" in rendered:
        real = {b64encode(stand_ins[name]): b64encode(files[name]) for name in stand_ins}
        rendered["html"] = re.sub(
            rb"(?<=;base64,)[\w+/=]+", lambda found: real.get(found[0], found[0]), rendered["html"]
        )
    return rendered, files


@contextlib.contextmanager
def _started(quarto: Quarto, folder: Path, kind: str, unedited: bool) -> Iterator[subprocess.Popen[bytes]]:
    (folder / "tmp").mkdir()
    command = [
        quarto.executable,
        "render",
        "report.qmd",
        "--to",
        QUARTO_FORMATS[kind],
        *["-M", "unedited:true"] * unedited,
    ]
    variables = quarto.environment() | {"TMPDIR": str(folder / "tmp")}
    with (
        (folder / "log").open("wb") as log,
        leftovers.program(command, cwd=folder, env=variables, stdout=log, stderr=log) as process,
    ):
        yield process


def _lacking(folder: Path) -> str | None:
    """Causes that Quarto reports with a stack dump, or not at all."""
    if shutil.disk_usage(folder).free < 2**20:
        return "The scratch folder is full. Make room there, or name another folder in the variable TMPDIR."
    if sys.platform != "win32":
        import resource

        if 0 <= (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) < QUARTO_ADDRESS_SPACE:
            return (
                f"Virtual memory is limited to {limit / 2**30:.1f} GiB (ulimit -v), and Quarto reserves far more than "
                "it uses. Lift that limit, or write the report as .qmd and render it elsewhere."
            )
    return None


def _finished(folder: Path, process: subprocess.Popen[bytes], kind: str) -> bytes:
    output = folder / f"report.{kind}"
    # Polled, because a library's signal handler can make a blocking wait deaf to Ctrl-C.
    while process.poll() is None:
        time.sleep(0.005)
    if process.returncode != 0 or not output.is_file():
        said = re.sub(r"\x1b\[[\d;]*m", "", (folder / "log").read_text("utf-8", "replace"))
        first_error = re.search(r"^.*error", said, re.IGNORECASE | re.MULTILINE)
        said = said[first_error.start() if first_error else -2000 :].split("Stack trace")[0].strip()
        cause = _lacking(folder) or f"It said:\n{said[:3000]}"
        raise DiagnosticsError(f"Quarto could not render the {kind.upper()} report. {cause}")
    return output.read_bytes()
