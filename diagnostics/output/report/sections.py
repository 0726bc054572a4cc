"""The report on one result, section by section."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.output.report.checks_section import checks_section, overview_section, sensitivity_section
from diagnostics.output.report.choice_sections import challengers_section, choice_section
from diagnostics.output.report.data_section import data_section
from diagnostics.output.report.document import Document
from diagnostics.output.report.methods_section import methods_section
from diagnostics.output.report.model_sections import mended_section, model_section
from diagnostics.output.report.numbering import with_numbered_rows
from diagnostics.output.report.prediction_section import prediction_section
from diagnostics.output.report.summary_section import summary_section
from diagnostics.prediction.performance import Prediction
from diagnostics.results import headlines
from diagnostics.results.analysis import Analysis
from diagnostics.results.json import result_dict
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.text import markup
from diagnostics.text.plain import plain
from diagnostics.text.wording import capitalised, listing

SECTIONS = (
    "summary",
    "mended",
    "overview",
    "sensitivity",
    "data",
    "model",
    "choice",
    "checks",
    "prediction",
    "challengers",
    "methods",
    "appendix",
)


def appendix_section(document: Document) -> None:
    if document.put_off:
        document.add(markup.Markup("## Appendix {#appendix .appendix-start}"))
    for write in document.put_off:
        write()


def _validated(result: Analysis, given: Prediction | None) -> Prediction | str:
    """Where prediction is the purpose, it is the mended model that will be used."""
    try:
        return given or (result.mend() if result.regression.spec.predicts else result).prediction
    except DiagnosticsError as error:
        return f"Performance on new rows could not be measured. {error}"


def default_title(result: Analysis) -> str:
    model = result.regression
    outcome = model.named(model.outcome.name)
    if model.focus:
        return f"{capitalised(listing(map(model.named, model.questions), 3))} and {outcome}"
    return f"Predicting {outcome}" if model.spec.predicts else f"Regression diagnostics for {outcome}"


@one_blas_thread()
def compose(
    result: Analysis,
    *,
    title: str | None = None,
    author: str | None = None,
    note: str | None = None,
    sections: Sequence[str] | None = None,
    validation: Prediction | None = None,
    challengers: bool = False,
    row_labels: bool | None = None,
    paper: str = "a4",
    **others: Any,
) -> Document:
    for name in others:
        known = ("title", "author", "note", "sections", "challengers", "validation", "template", "row_labels", "paper")
        raise unknown("report option", name, known)
    if not (result.regression.spec.row_labels if row_labels is None else row_labels):
        result = with_numbered_rows(result)
    planned = (
        SECTIONS
        if sections is None
        else tuple(dict.fromkeys(re.split(r"\s*,\s*", sections) if isinstance(sections, str) else sections))
    )
    if sections is None and result.regression.spec.explains and not (validation or challengers):
        planned = tuple(name for name in planned if name != "prediction")
    if sections is None and result.regression.spec.explains:
        # As in a paper, Table 1 describes the groups.
        planned = tuple(dict.fromkeys(("summary", "data", *planned)))
    if sections is None and not challengers:
        planned = tuple(name for name in planned if name != "challengers")
    elif challengers and "challengers" not in planned:
        planned = (*planned, "challengers")
    for name in planned:
        if name not in SECTIONS:
            raise unknown("section", name, SECTIONS)
    path = result.regression.sample.table.path
    subtitle = result.regression.family.title + (f" · {PurePath(path).name}" if path else "")
    document = Document(title or default_title(result), subtitle, author, planned, paper, result.regression.named)
    document.content = result_dict(result, with_mended=True)
    prediction = _validated(result, validation) if "prediction" in planned else ""
    writers: dict[str, Callable[[], None]] = {
        "summary": partial(summary_section, document, result, prediction, note),
        "appendix": partial(appendix_section, document),
        "methods": partial(methods_section, document, result, prediction),
        "prediction": partial(prediction_section, document, result, prediction),
        **{
            name: partial(write, document, result)
            for name, write in {
                "mended": mended_section,
                "overview": overview_section,
                "sensitivity": sensitivity_section,
                "data": data_section,
                "model": model_section,
                "choice": choice_section,
                "challengers": challengers_section,
                "checks": checks_section,
            }.items()
        },
    }
    for name in planned:
        document.begin(name)
        writers[name]()
    model = result.regression
    document.content |= {
        "title": document.title,
        "status": headlines.overall_status(result),
        "verdict": headlines.overall_verdict(result),
        "modelled": headlines.what_was_modelled(model),
    }
    document.content = plain(document.content)
    return document
