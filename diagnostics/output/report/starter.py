"""A Quarto document with live Python cells, for the user to carry on with."""

import json
import os
from pathlib import Path

from diagnostics.errors import DiagnosticsError
from diagnostics.output.report import data_stem
from diagnostics.output.report.publishing import write_whole
from diagnostics.output.report.rendering import filled, template_file
from diagnostics.results import snippets
from diagnostics.results.analysis import Analysis
from diagnostics.text.markup import escape


def write_starter(result: Analysis, output: str | None) -> Path:
    model = result.regression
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
