"""The objects that users hold: results, with the methods that draw and write them.

Figures and reports are imported on first use, since Matplotlib takes a while to load.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from diagnostics.api.tables import Table
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.results import answer, headlines, journal
from diagnostics.results.analysis import Analysis
from diagnostics.results.comparison import ComparedModels, on_shared_rows
from diagnostics.results.finding import CheckResult
from diagnostics.results.json import result_dict
from diagnostics.runtime.progress import doing
from diagnostics.spec import Spec
from diagnostics.text.display import Displayed, Text
from diagnostics.text.plain import rounded
from diagnostics.text.terminal import wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Finding(CheckResult["Result"]):
    """The verdict of one check. Its `id` is its key in `Result.checks`."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the check's main figure on `ax`, or on a new pyplot figure."""
        from diagnostics.output.figures import plot_finding

        return plot_finding(self, ax)


class Result(Analysis[Finding], Displayed):
    """What `diagnose` returns: the fit and the verdicts. Everything else is computed when first asked for.

    It can be copied, and pickled for the same version of the package; JSON is the form that lasts.
    """

    finding_type = Finding

    def plot_effect(self, predictor: str, ax: "Axes | None" = None) -> "Axes":
        """Draws `effect(predictor)` with its interval, on `ax` or on a new pyplot figure."""
        from diagnostics.output.figures import on_axes
        from diagnostics.output.figures.choice import effect_plot

        return on_axes(partial(effect_plot, self.regression, predictor), ax)

    def plot(self) -> "Figure":
        """The main diagnostic plots on one new pyplot figure, each with its verdict."""
        from diagnostics.output.figures.overview import together

        return together(self)

    def table(self, labels: Mapping[str, str] | None = None, everything: bool = False) -> Table:
        """A journal's table. `labels` renames predictors; `everything` shows those beside the focus too."""
        model = self.regression
        given = Spec.of(labels=labels).labels or {}
        for name in given.keys() - {*model.formula.predictors, *model.sample.table.names}:
            raise unknown("predictor", name, model.formula.predictors)
        labelled = replace(model, spec=replace(model.spec, labels={**(model.spec.labels or {}), **given}))
        return Table.of(journal.model_cells(labelled, everything), [model.sample.table.path])

    def summary(self) -> Text:
        """The answer, the estimates and the alarms, without the checks that found nothing."""
        model, alarms = self.regression, [f"{each.status.upper()} {each.title}: {each.summary}" for each in self.alarms]
        estimates = self.table().blocks() if model.focus else [self.coefficients]
        estimates += [self.variance_components] if model.is_mixed and not model.without_errors else []
        steps = [answer.steps_shown(model)] if model.repairs else []
        fragile = answer.fragility_sentences(model, self.fragility) if model.focus else ()
        return Text.of(
            [*headlines.opening(self), *steps, *estimates, *alarms, headlines.overall_verdict(self), *fragile]
        )

    @doing("Making every table")
    def to_dict(self, digits: int | None = None) -> dict[str, Any]:
        """The result as plain data that is strict JSON. `digits` rounds it, for snapshot tests."""
        if digits is not None and digits not in range(1, 18):
            raise DiagnosticsError(f"`digits` is a whole number from 1 to 17, not {digits!r}.")
        return result_dict(self) if digits is None else rounded(result_dict(self), int(digits))

    def report(
        self,
        path: str | os.PathLike[str],
        template: str | os.PathLike[str] | None = None,
        force: bool = False,
        **options: Any,
    ) -> Path:
        """Writes the report: .html, .pdf, .docx, or .qmd to edit and render oneself.

        The options are `title`, `author`, `note`, `sections`, `paper`, `challengers`, `validation` and `row_labels`.
        `force` replaces a .qmd that has been edited.
        """
        from diagnostics.output.report import write_one
        from diagnostics.output.report.sections import compose

        return write_one(lambda: compose(self, **options), path, [self.regression.sample.table.path], template, force)

    @doing("Finding remedies")
    def blocks(self) -> list[str | pd.DataFrame]:
        rows = [
            (f.title, " ".join([f.summary, *([f"Remedy: {f.remedy.text}"] if f.remedy else [])]))
            for f in self.checks.values()
        ]
        index = pd.Index([finding.status.upper() for finding in self.checks.values()], name="verdict")
        return [
            " ".join(headlines.opening(self)),
            pd.DataFrame(rows, index, ["check", "finding"]),
            headlines.closing(self),
        ]

    @doing("Finding remedies")
    def __repr__(self) -> str:
        opening = "\n".join(map(wrapped, headlines.opening(self)))
        return "\n\n".join([opening, "\n".join(map(repr, self.checks.values())), wrapped(headlines.closing(self))])


class Comparison(ComparedModels):
    """What `compare` returns."""

    @property
    def coefficients(self) -> Table:
        """Side by side, for a journal; each model on its own rows."""
        return Table.of(journal.side_by_side(self.given), [model.sample.table.path for model in self.given.values()])

    def report(
        self,
        path: str | os.PathLike[str],
        template: str | os.PathLike[str] | None = None,
        force: bool = False,
        **options: Any,
    ) -> Path:
        """Writes the comparison as a report. The options are `title`, `author` and `paper`."""
        from diagnostics.output.report import write_one
        from diagnostics.output.report.choice_sections import compose_comparison

        return write_one(
            lambda: compose_comparison(self, **options),
            path,
            [result.regression.sample.table.path for result in self.results.values()],
            template,
            force,
        )


def compare(*results: Result, **named: Result) -> Comparison:
    """Compares results for the same data and outcome. Give them by keyword to name them."""
    given = {f"model {k}": result for k, result in enumerate(results, 1)} | named
    if len(given) < 2 or not all(isinstance(result, Result) for result in given.values()):
        raise DiagnosticsError("`compare` takes two or more results of `diagnose`.")
    return Comparison(on_shared_rows(given), {name: result.regression for name, result in given.items()})
