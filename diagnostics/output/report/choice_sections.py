"""The report's sections on selection, penalties and challengers, and the report on a comparison."""

from typing import Any

import pandas as pd

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.fitting.selection import AFTER_SELECTION
from diagnostics.output.figures import choice as figures
from diagnostics.output.report.document import Document
from diagnostics.results.analysis import Analysis
from diagnostics.results.comparison import ComparedModels, log_jacobian
from diagnostics.results.journal import side_by_side
from diagnostics.text import markup
from diagnostics.text.wording import listing


def choice_section(document: Document, result: Analysis) -> None:
    if selection := result.selection:
        document.heading(2, "Selection of terms", anchor="selection")
        document.box(
            "lead", markup.joined(selection.summary, AFTER_SELECTION, "Validation repeats the selection in every fold.")
        )
        document.table(selection.path, "The steps of the selection, each with the criterion after it.")
        document.figure(figures.stability_sheet(selection))
        document.content["selection"] = selection.to_dict()
    if tuning := result.tuning:
        document.heading(2, "The penalty", anchor="penalty")
        document.box("lead", tuning.summary)
        document.figure(figures.tuning_sheet(tuning))
        document.content["tuning"] = tuning.to_dict()


def challengers_section(document: Document, result: Analysis) -> None:
    document.heading(2, "Would another learner do better?", anchor="challengers")
    try:
        challenge = result.challenge
    except DiagnosticsError as error:
        document.add(error)
        return
    document.box("lead", challenge.summary)
    document.table(
        challenge.table.drop(columns="p_value").rename(columns={"difference": "minus_regression"}),
        f"Each learner by {result.prediction.method}, best first. All tuning happens within the training rows.",
    )
    for sheet in figures.challenge_sheets(challenge):
        document.figure(sheet)
    document.content["challengers"] = challenge.to_dict()


def compose_comparison(
    comparison: ComparedModels, *, title: str | None = None, author: str | None = None, paper: str = "a4", **others: Any
) -> Document:
    for name in others:
        raise unknown("report option", name, ("title", "author", "paper", "template"))
    first = next(iter(comparison.results.values())).regression
    title = title or f"Models of {listing(first.formula.response.variables)} compared"
    document = Document(title, None, author, paper=paper, content=comparison.to_dict())
    document.begin("summary")
    document.box("verdict-note", markup.strong(comparison.summary))
    described = [
        (result.regression.family.title, result.formula, listing((f.title.lower() for f in result.alarms), 8) or "none")
        for result in comparison.results.values()
    ]
    document.table(
        pd.DataFrame(described, comparison.table.index, ["kind", "formula", "alarms"]),
        "The models, and the checks that each one sets off.",
    )
    document.notation(*(formula for _, formula, _ in described))
    cells = side_by_side(comparison.given)
    document.table(cells.frame.rename_axis(columns="model"), f"The coefficients side by side. {cells.note}")
    jacobian = (
        " The likelihood of a transformed outcome includes its Jacobian."
        if any(log_jacobian(r.regression) for r in comparison.results.values())
        else ""
    )
    document.table(comparison.table.drop(columns="formula"), f"Information criteria; lower is better.{jacobian}")
    document.table(comparison.tests, "Tests between nested models. A small p favours the larger one.")
    validated = comparison.cross_validation
    document.table(
        validated.rename(columns={"difference": "minus_best"}),
        f"Loss by {comparison.validated[3]}, in the outcome's own units.",
    )
    document.figure(figures.differences_sheet(validated, "the best model"))
    return document


def compose_table(table: pd.DataFrame, note: str) -> Document:
    document = Document("Regression table")
    document.begin("summary")
    document.cells(table)
    document.box("aside-text", note)
    return document
