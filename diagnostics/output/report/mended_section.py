"""The report's account of the model to report: how it was reached, its table, and how fragile its focus is."""

from diagnostics.output.report.document import Document
from diagnostics.results import answer, headlines, journal, snippets
from diagnostics.results.analysis import Analysis
from diagnostics.text import markup


def mended_section(document: Document, result: Analysis) -> None:
    final = result.mend()
    model = final.regression
    if not (model.repairs or model.focus):
        return
    document.heading(2, "The model to report", anchor="mended")
    if model.repairs:
        document.box("lead", markup.joined(headlines.how_it_was_mended(final), headlines.caveat(model)))
        document.table(answer.steps_shown(model), "The steps of mending. Every check was run again after each.")
    if model.parameters and not (model.diverged and model.diverged.complete):
        cells = journal.model_cells(model, {}, everything=False)
        document.table(cells.frame.rename_axis(columns="column"), cells.note)
    if model.focus:
        document.content["fragility"] = final.fragility
        if sentences := list(answer.fragility_sentences(model, final.fragility)):
            document.add(
                markup.strong("How fragile is it?"), *sentences, "These are for information, and are no fault."
            )
    if model.repairs:
        document.add(markup.code_block(snippets.diagnose_call(model, "final", {}, shareable=True)))
