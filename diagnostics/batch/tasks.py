"""One report of a build, with all that it needs inside it, so that a worker needs no shared disk."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

from diagnostics.api.jobs import Job
from diagnostics.batch.descriptions import Description
from diagnostics.data import limits
from diagnostics.data.table import Table
from diagnostics.errors import DiagnosticsError
from diagnostics.output.report.publishing import finished_files
from diagnostics.output.report.rendering import read_template
from diagnostics.output.report.seals import digest
from diagnostics.reading import load, options_for_new_rows
from diagnostics.reading.options import READ_KEYWORDS, ReadOptions
from diagnostics.reading.rereading import labels_in
from diagnostics.text import markup

MOST_GROUPS = 10_000


@dataclass(frozen=True)
class Planned:
    name: str
    fingerprint: str
    """Changes with the data, the description, the formats and the package's own code."""
    inputs: list[str]
    prepare: Callable[[], Job]
    """Reads the data, which a report that is up to date never needs."""


@dataclass(frozen=True)
class Task:
    name: str
    fingerprint: str
    job: Job
    paths: dict[str, Path]
    index: str


def make(task: Task, scratch: str | None = None) -> tuple[str, dict[Path, bytes] | str]:
    """The finished files, or what went wrong. Nothing is written here."""
    try:
        document = task.job.document(task.job.result())
        document.content["fingerprint"] = task.fingerprint
        for blocks in list(document.sections.values())[:1]:
            blocks.insert(0, markup.division("to-index", markup.link("All reports", task.index)))
        return task.name, finished_files(document, task.paths, task.job.template, scratch)
    except Exception as error:
        # One data set, however it fails, must not stop the others.
        return task.name, str(error) if isinstance(error, DiagnosticsError) else f"{type(error).__name__}: {error}"


@cache
def package_fingerprint() -> str:
    files = [*Path(__file__).parent.parent.rglob("*.py"), *resources.files("diagnostics.templates").iterdir()]
    return digest(*sorted(file.read_bytes() for file in files if file.is_file()))


def _file_fingerprint(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DiagnosticsError(f"The file '{Path(path).name}' cannot be read: {error.strerror}.") from None


def _slug(text: str) -> str:
    """Part of a file name. Texts that differ only in what a name cannot hold stay apart."""
    plain = re.sub(r"[^\w.]+", "-", text).strip("-.")[:60]
    return plain if plain == text.replace(" ", "-") and plain else f"{plain}-{digest(text.encode())[:4]}".lstrip("-")


def plan(description: Description, formats: list[str]) -> Iterator[Planned]:
    """A report for each target and each group."""
    data, options = description.options()
    by, targets = options.pop("by", None), options.pop("target", None)
    targets = targets if isinstance(targets, list) else [targets]
    reading = {name: options.pop(name) for name in READ_KEYWORDS if name in options}
    where = reading.pop("where", {})
    inputs = [str(data), *(options[key] for key in ("test", "template") if key in options)]
    contents = [package_fingerprint(), data.name, *map(_file_fingerprint, inputs)]

    @cache
    def table() -> Table:
        return load(data, ReadOptions.of(**reading))

    def prepare(own: dict[str, Any], chosen: dict[str, str]) -> Job:
        job = Job.of(load(table(), ReadOptions.of(where=chosen or None)), own)
        test = {"test": load(own["test"], options_for_new_rows(table()), table().conventions)} if "test" in own else {}
        return replace(job, template=read_template(job.template), validation=job.validation | test)

    groups: list[str | None] = [None]
    if by:
        values = labels_in(table(), by)
        # The rows that lack a value are a group too.
        groups = [*values.levels, *[""] * bool((values.codes < 0).any())]
    limits.require_within(len(groups), MOST_GROUPS, f"The column '{by}'", "values", "Group by a coarser column.")
    for target in targets:
        for group in groups:
            own, chosen = options | {"target": target}, where | ({by: group} if by else {})
            if len(targets) > 1 and "predictors" not in own:
                # The other outcomes are not predictors of this one.
                excluded = own.get("exclude", [])
                own["exclude"] = [
                    *([excluded] if isinstance(excluded, str) else excluded),
                    *(t for t in targets if t != target),
                ]
            parts = [
                part for part in (target if len(targets) > 1 else None, by and f"{by} {group or '(missing)'}") if part
            ]
            if parts:
                own["title"] = f"{own.get('title', description.name)}: {', '.join(parts)}"
            portable = {key: value for key, value in own.items() if key not in ("test", "template")}
            fingerprint = digest(
                json.dumps([contents, portable, reading, chosen, sorted(formats)], sort_keys=True).encode()
            )
            yield Planned(
                "-".join([description.name, *map(_slug, parts)]), fingerprint, inputs, partial(prepare, own, chosen)
            )
