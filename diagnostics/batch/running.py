"""Builds every report that is not up to date, and an index of their verdicts."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diagnostics.api.examples import UnavailableError
from diagnostics.batch import workers
from diagnostics.batch.descriptions import Description, descriptions
from diagnostics.batch.tasks import Task, package_fingerprint, plan
from diagnostics.errors import DiagnosticsError
from diagnostics.output.report import named_paths, write
from diagnostics.output.report.document import Document
from diagnostics.output.report.publishing import publish, require_replaceable
from diagnostics.output.report.quarto import find_quarto
from diagnostics.output.report.seals import digest
from diagnostics.results.json import SCHEMA
from diagnostics.text import markup
from diagnostics.text.wording import count

INDEX = "index"
KEY = {
    "fail": "cannot be trusted as fitted",
    "warn": "a fault large enough to mislead",
    "note": "no fault, but too few rows to be sure",
    "pass": "no fault that matters",
}


@dataclass
class Build:
    folder: Path
    formats: list[str]
    force: bool
    say: Callable[[str], None]
    names: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)

    @property
    def _index_format(self) -> str:
        return "qmd" if self.formats == ["qmd"] else "html"

    @property
    def index(self) -> Path:
        return self.folder / f"{INDEX}.{self._index_format}"

    @property
    def index_paths(self) -> dict[str, Path]:
        return named_paths(self.folder, INDEX, [self._index_format])

    def _stored(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / f"{name}.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _is_current(self, name: str, fingerprint: str, paths: dict[str, Path]) -> bool:
        return (
            not self.force
            and self._stored(name).get("fingerprint") == fingerprint
            and all(map(os.path.exists, paths.values()))
        )

    def require_replaceable(self, paths: Iterable[Path], inputs: Sequence[str] = ()) -> None:
        for path in paths:
            require_replaceable(path, inputs, self.force)

    def publish(self, name: str, files: dict[Path, bytes]) -> None:
        try:
            self.require_replaceable(named_paths(self.folder, name, self.formats).values())
            publish(files)
            self.say(f"{name}: built")
        except DiagnosticsError as error:
            self.fail(name, error)

    def fail(self, name: str, problem: object) -> None:
        missing = isinstance(problem, UnavailableError)
        (self.unavailable if missing else self.failed)[name] = str(problem)
        self.say(f"{name}: {'skipped' if missing else 'failed'}. {problem}")

    def tasks(self, described: list[Description]) -> Iterator[Task]:
        for description in described:
            try:
                planned = list(plan(description, self.formats))
            except DiagnosticsError as error:
                self.fail(description.origin.name, error)
                continue
            for each in planned:
                # Some file systems do not tell case apart.
                if each.name.lower() in (INDEX, *map(str.lower, self.names)):
                    self.fail(str(description.origin), f"Another report is called '{each.name}' too. Rename one.")
                    continue
                self.names.append(each.name)
                try:
                    paths = named_paths(self.folder, each.name, self.formats)
                    if self._is_current(each.name, each.fingerprint, paths):
                        self.say(f"{each.name}: up to date")
                        continue
                    self.require_replaceable(paths.values(), each.inputs)
                    yield Task(each.name, each.fingerprint, each.prepare(), paths, f"{INDEX}.html")
                except DiagnosticsError as error:
                    self.fail(each.name, error)

    def write_index(self) -> None:
        reports = {name: self._stored(name) for name in self.names if name not in self.failed}
        entries = [
            {"name": name, **{key: stored.get(key) for key in ("title", "status", "verdict", "modelled")}}
            for name, stored in reports.items()
        ]
        entries.sort(key=lambda entry: list(KEY).index(str(entry["status"])))
        content = {
            "schema": SCHEMA,
            "reports": entries,
            "failed": sorted(Path(name).name for name in self.failed),
            "unavailable": list(self.unavailable),
        }
        content["fingerprint"] = digest(json.dumps([content, self.formats, package_fingerprint()]).encode())
        if not self._is_current(INDEX, str(content["fingerprint"]), self.index_paths):
            write(lambda: self._index(content), self.index_paths, [], force=self.force)

    def _index(self, content: dict[str, Any]) -> Document:
        document = Document("Regression diagnostics", count(len(content["reports"]), "report"), content=content)
        document.begin("summary")
        counts = Counter(entry["status"] for entry in content["reports"])
        keys = [markup.joined(markup.badge(each), f"{count(n, 'report')}: {KEY[each]}.") for each, n in counts.items()]
        document.box("key", *keys)
        first, *others = ["html", "pdf"] if self.formats == ["qmd"] else self.formats
        rows = [
            [
                markup.badge(entry["status"]),
                markup.joined(
                    markup.link(entry["title"], f"{entry['name']}.{first}"),
                    *(markup.link(f"({kind.upper()})", f"{entry['name']}.{kind}") for kind in others),
                ),
                markup.joined(entry["modelled"], markup.strong(entry["verdict"])),
            ]
            for entry in content["reports"]
        ]
        if rows:
            document.box("verdicts", markup.pipe_table(["Verdict", "Report", "Model and finding"], rows))
        # The reasons were printed. They can name local paths and cells, which a page for sharing must not.
        for title, names in (("Failed", content["failed"]), ("The data could not be had", content["unavailable"])):
            if names:
                document.add(markup.strong(f"{title}:"), ", ".join(names))
        return document


def build_all(
    sources: Sequence[str],
    defaults: dict[str, Any],
    folder: Path,
    formats: list[str],
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    say: Callable[[str], None],
) -> Build:
    formats = [kind for kind in named_paths(folder, INDEX, formats) if kind != "json"]
    build, described = Build(folder, formats, force, say), list(descriptions(sources, defaults))
    build.require_replaceable(build.index_paths.values())
    if formats != ["qmd"]:
        # Fetched here if need be, once and with its message, and not by every worker.
        find_quarto()
    tasks = build.tasks(described)
    with closing(workers.on_cluster(tasks, scheduler) if scheduler else workers.on_cores(tasks, jobs)) as made:
        for name, outcome in made:
            build.fail(name, outcome) if isinstance(outcome, str) else build.publish(name, outcome)
    build.write_index()
    return build
