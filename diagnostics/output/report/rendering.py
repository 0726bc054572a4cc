"""Turns a document into files, with Quarto working in a scratch folder."""

import contextlib
import html
import json
import os
import re
import shutil
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from diagnostics.errors import DiagnosticsError
from diagnostics.output.report.document import ASSETS, DESCRIPTION, Document
from diagnostics.output.report.quarto import Quarto, find_quarto
from diagnostics.output.report.word import reference_document
from diagnostics.runtime import leftovers, progress
from diagnostics.runtime.threads import one_blas_thread, quietly
from diagnostics.text.markup import division, escape
from diagnostics.text.wording import printable

if TYPE_CHECKING:
    from diagnostics.output.figures.fonts import Fonts

QUARTO_FORMATS = {"html": "html", "pdf": "typst", "docx": "docx"}
FORMATS = (*QUARTO_FORMATS, "qmd")
QUARTO_ADDRESS_SPACE = 128 * 2**30
STYLES = ("report.css", "report.js", "report.lua", "typst-show.typ")
WORD_STYLES = "reference.docx"
IMAGES = {"html": (".svg", "-narrow.svg"), "pdf": (".svg",), "docx": (".png",), "qmd": (".svg", "-narrow.svg", ".png")}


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


def _body(document: Document) -> str:
    return "\n\n".join(block for blocks in document.sections.values() for block in blocks)


def _fonts(document: Document) -> "Fonts":
    from diagnostics.output.figures.fonts import fonts_for

    return fonts_for(f"{document.title}{document.subtitle}{document.author}{_body(document)}")


def source(document: Document, folder: str, descriptions: Mapping[str, str], template: str | None = None) -> str:
    """The code-free .qmd, with its figures and styles in `folder`."""
    sections = {name: "\n\n".join(blocks) for name, blocks in document.sections.items()}
    if remark := _fonts(document).remark:
        first = next(iter(sections))
        sections[first] += f"\n\n{division('aside-text', escape(remark))}"
    heads = {"title": document.title, "subtitle": document.subtitle, "author": document.author}
    quoted = {name: text and json.dumps(escape(text), ensure_ascii=False) for name, text in heads.items()}
    layout, body = template or template_file("report.qmd.jinja").decode(), "\n\n".join(sections.values())
    text = filled(layout, **quoted, assets=ASSETS, paper=document.paper, sections=sections, body=body)
    return re.sub(rf"{DESCRIPTION}([\w-]+)", lambda found: escape(descriptions[found[1]]), text).replace(ASSETS, folder)


class Assets(NamedTuple):
    files: dict[str, bytes]
    descriptions: dict[str, str]


def _styles(document: Document) -> dict[str, bytes]:
    return {name: template_file(name) for name in STYLES} | {WORD_STYLES: reference_document(document.paper)}


@one_blas_thread()
def assets(document: Document, formats: Collection[str]) -> Assets:
    from diagnostics.output.figures.style import in_style

    endings = [ending for kind in formats for ending in IMAGES.get(kind, ())]

    wanted = list(document.panels.items()) if endings else []
    # The report itself says which script the fonts lack.
    with in_style("default", more_fonts=_fonts(document).families()), quietly():
        panels = {name: sheet.drawn(panel, endings) for name, (sheet, panel) in progress.track(wanted, "Drawing")}
    images = {name + ending: image for name, each in panels.items() for ending, image in each.images.items()}
    return Assets(_styles(document) | images, {name: each.description for name, each in panels.items()})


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


@progress.doing("Rendering")
def render(
    document: Document, formats: Collection[str], template: str | None, inside: str | None = None
) -> tuple[dict[str, bytes], Assets]:
    """The document in each of Quarto's formats, rendered at once in folders of their own; and its assets."""
    kinds = [kind for kind in formats if kind in QUARTO_FORMATS]
    # HTML only embeds the figures and their descriptions, so Quarto can work on stand-ins while they are drawn.
    early = source(document, "assets", {name: name for name in document.panels}, template)
    stand_ins = {name + end: f"stand-in for {name}{end}".encode() for name in document.panels for end in IMAGES["html"]}
    quarto = find_quarto() if kinds else None
    with scratch_folder(inside) as scratch, contextlib.ExitStack() as running:
        jobs = {}

        def start(kind: str, text: str, files: dict[str, bytes]) -> None:
            assert quarto is not None
            folder = Path(scratch, kind)
            (folder / "assets").mkdir(parents=True)
            (folder / "report.qmd").write_text(text, encoding="utf-8")
            for name, content in files.items():
                (folder / "assets" / name).write_bytes(content)
            jobs[kind] = folder, running.enter_context(_started(quarto, folder, kind, unedited=template is None))

        if "html" in kinds:
            start("html", early, _styles(document) | stand_ins)
        made = assets(document, formats)
        for kind in (kind for kind in kinds if kind != "html"):
            start(kind, source(document, "assets", made.descriptions, template), made.files)
        rendered = {kind: _finished(folder, process, kind) for kind, (folder, process) in jobs.items()}
    if "html" in rendered:
        real = {
            b64encode(stand_ins[name]): b64encode(made.files[name]) for name in stand_ins.keys() & made.files.keys()
        }
        for name, words in made.descriptions.items():
            real[f'"{name}"'.encode()] = f'"{html.escape(printable(words))}"'.encode()
        stand_in = rb'(?<=;base64,)[\w+/=]+|(?:(?<= alt=)|(?<= aria-label=))"figure-[\d-]+"'
        rendered["html"] = re.sub(stand_in, lambda found: real.get(found[0], found[0]), rendered["html"])
    return rendered, made


@contextlib.contextmanager
def _started(quarto: Quarto, folder: Path, kind: str, unedited: bool) -> Iterator[subprocess.Popen[bytes]]:
    from diagnostics.output.figures.fonts import OWN_FOLDER

    (folder / "tmp").mkdir()
    command = [
        quarto.executable,
        "render",
        "report.qmd",
        "--to",
        QUARTO_FORMATS[kind],
        *["-M", "unedited:true"] * unedited,
    ]
    fonts = filter(None, [str(OWN_FOLDER), os.environ.get("TYPST_FONT_PATHS")])
    variables = quarto.environment() | {"TMPDIR": str(folder / "tmp"), "TYPST_FONT_PATHS": os.pathsep.join(fonts)}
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
