"""A Quarto document with live Python cells, for the user to carry on with."""

import json
import os
from pathlib import Path

from diagnostics import snippets
from diagnostics.errors import DiagnosticsError
from diagnostics.report import data_stem
from diagnostics.report.publishing import write_whole
from diagnostics.report.rendering import filled, template_file
from diagnostics.result import Result
from diagnostics.views.markup import escape


def write_starter(result: Result, output: str | None) -> Path:
    model = result._model
    data = str(model.sample.table.path)
    path = Path(output or f"{data_stem(data)}-analysis.qmd")
    if path.suffix != ".qmd" or os.path.lexists(path):
        problem = "exists already" if path.suffix == ".qmd" else "does not end in .qmd"
        raise DiagnosticsError(f"{path} {problem}. Choose another name with -o.")
    # Quarto runs the cells in the document's own folder.
    source = Path(os.path.relpath(Path(data).expanduser(), path.parent)).as_posix()
    call = snippets.call(
        "result = diagnostics.diagnose",
        [snippets.literal(source)],
        {**model.spec.keywords(), **model.sample.table.read_options},
    )
    text = filled(
        template_file("starter.qmd.jinja").decode(),
        title=json.dumps(escape(f"A model of {model.outcome.name}"), ensure_ascii=False),
        call=call,
        checks=[
            (finding.id, finding.title)
            for finding in result.checks.values()
            if finding.status in ("fail", "warn", "note")
        ],
    )
    write_whole({path: text.encode()})
    return path
