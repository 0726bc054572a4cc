"""Figures. Each check has its own, listed here. Nothing that computes imports this package."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import matplotlib
from matplotlib.axes import Axes

from diagnostics.checks.case import Case
from diagnostics.figures import design, linearity, residuals, style
from diagnostics.figures.sheet import Draw, Sheet
from diagnostics.finding import Finding


@dataclass(frozen=True)
class CheckFigures:
    main: Callable[[Case, Finding], Draw]
    look_for: str
    sheets: Callable[[Case, Finding], list[Sheet]]


def _of_residuals(
    main: Callable[[Case], Draw], look_for: str, sheets: Callable[[Case, bool], list[Sheet]]
) -> CheckFigures:
    return CheckFigures(lambda case, _: main(case), look_for, lambda case, finding: sheets(case, finding.is_alarm))


def _of_design(
    plot: Callable[[Finding, Axes], None], look_for: str, caption: str, bars: Callable[[Finding], int]
) -> CheckFigures:
    def sheets(case: Case, finding: Finding) -> list[Sheet]:
        return [Sheet([partial(plot, finding)], caption, 1, style.bars_height(bars(finding)))] if bars(finding) else []

    return CheckFigures(lambda _, finding: partial(plot, finding), look_for, sheets)


FIGURES = {
    "linearity": _of_residuals(
        lambda case: linearity.panels(case)[0], "Should follow the dashed line", linearity.sheets
    ),
    "heteroskedasticity": _of_residuals(
        lambda case: residuals.spread_panels(case)[0], "Group means should be level", residuals.spread_sheets
    ),
    "normality": _of_residuals(
        lambda case: partial(residuals.quantile_plot, case),
        "Points should stay in the band",
        residuals.normality_sheets,
    ),
    "goodness_of_fit": _of_residuals(
        lambda case: partial(residuals.binned_plot, case), "Points should stay in the band", residuals.fit_sheets
    ),
    "influence": _of_residuals(
        lambda case: partial(residuals.leverage_plot, case),
        "No row far out in a right corner",
        residuals.influence_sheets,
    ),
    "independence": _of_residuals(
        lambda case: residuals.independence_panels(case)[0], "Should show no pattern", residuals.independence_sheets
    ),
    "multicollinearity": _of_design(
        design.vif_plot,
        "Should stay left of the line",
        "Variance inflation of the most inflated terms, leaving aside each term's own powers and interactions. "
        "Terms right of the dashed line cannot be told apart from the others.",
        lambda finding: len(finding.statistics["vif"]),
    ),
    "separation": _of_design(
        design.separation_plot,
        "The classes should overlap",
        "The two classes along the direction that tells them apart best. They should overlap; where only one class "
        "occurs, its risk is estimated as exactly 0 or 1.",
        lambda _: 6,
    ),
    "sample_size": _of_design(
        design.sample_size_plot,
        "Should stay left of the line",
        "The rows that each of Riley's criteria asks for. They should lie left of the dashed line, the rows used.",
        lambda _: 3,
    ),
    "missing_data": _of_design(
        design.missing_plot,
        "Should be near zero",
        "The share of rows that lack each column. A column that costs many rows is a candidate for imputation.",
        lambda finding: len(finding.statistics.get("by_column", ())),
    ),
    "leakage": _of_design(
        design.leakage_plot,
        "Should stay left of the line",
        (
            "What the strongest predictors achieve alone. "
            "One that reaches the dashed line probably gives the outcome away."
        ),
        lambda finding: min(len(finding.tables["single_predictors"]), 6),
    ),
    "deviance": _of_design(
        design.deviance_plot,
        "Useful terms lie to the right",
        (
            "How much worse the model is without each term. "
            "Terms left of the dashed line (squares) do not earn their place."
        ),
        lambda finding: len(finding.tables["drop_one"]),
    ),
}


def has_figure(finding: Finding) -> bool:
    return finding.status != "skipped"


def plot_finding(case: Case, finding: Finding, ax: Axes | None) -> Axes:
    figures = FIGURES[finding.id]
    with matplotlib.rc_context(style.RC if ax is None else {}):
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(5, 3.3), dpi=130, layout="constrained")[1]
        if has_figure(finding) or (finding.id == "independence" and finding.statistics):
            figures.main(case, finding)(ax)
            ax.set_title(f"{finding.title}: {finding.status}\n{figures.look_for}", loc="left")
        else:
            style.message(ax, f"{finding.title} was skipped.")
    return ax
