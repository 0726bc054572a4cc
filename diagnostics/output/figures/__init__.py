"""Figures. Each check has its own, listed here. Nothing that computes imports this package."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes

from diagnostics.checks.case import Case
from diagnostics.output.figures import (
    design,
    discrete,
    groups,
    linearity,
    residuals,
    style,
    suitability,
    survival,
    variance,
)
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.results.finding import CheckResult


@dataclass(frozen=True)
class CheckFigures:
    main: Callable[[CheckResult], Draw]
    look_for: str
    sheets: Callable[[CheckResult], list[Sheet]]
    at_a_glance: Callable[[CheckResult], Draw] | None
    """What the overview shows of it, if anything."""


def _of_residuals(
    main: Callable[[Case], Draw], look_for: str, sheets: Callable[[Case, bool], list[Sheet]]
) -> CheckFigures:
    def draw(finding: CheckResult) -> Draw:
        return main(finding.case)

    return CheckFigures(draw, look_for, lambda finding: sheets(finding.case, finding.is_alarm), draw)


def _of_design(
    plot: Callable[..., None],
    look_for: str,
    caption: str,
    bars: Callable[[CheckResult], int],
    small: dict[str, int] | None = None,
) -> CheckFigures:
    """`small` holds the plot's options for the overview, if it is to appear there."""

    def sheets(finding: CheckResult) -> list[Sheet]:
        return [Sheet([partial(plot, finding)], caption, 1, style.bars_height(bars(finding)))] if bars(finding) else []

    at_a_glance = None if small is None else lambda finding: partial(plot, finding, **small)
    return CheckFigures(lambda finding: partial(plot, finding), look_for, sheets, at_a_glance)


def _first_of_groups(finding: CheckResult) -> Draw:
    return groups.panels(finding)[0][0]


def _first_ratio(finding: CheckResult) -> Draw:
    return survival.ratio_panels(finding)[0]


def _leverage(finding: CheckResult) -> Draw:
    return partial(residuals.leverage_plot, finding.case)


# Without room for all in the overview, the earlier come first.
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
    "variance_function": _of_residuals(
        lambda case: variance.panels(case)[0], "Group means should be level", variance.sheets
    ),
    "goodness_of_fit": CheckFigures(
        residuals.binned_panel, "Points should stay in the band", residuals.fit_sheets, residuals.binned_panel
    ),
    "overdispersion": _of_residuals(
        lambda case: partial(discrete.mean_variance, case), "Points should follow the line", discrete.dispersion_sheets
    ),
    "zero_inflation": _of_residuals(
        lambda case: partial(discrete.rootogram, case), "Bars should end near zero", discrete.zero_sheets
    ),
    "proportional_odds": CheckFigures(
        discrete.first_slope_panel, "Slopes should be level", discrete.slope_sheets, discrete.first_slope_panel
    ),
    "proportional_hazards": CheckFigures(_first_ratio, "Points should be level", survival.ratio_sheets, _first_ratio),
    "random_effects": CheckFigures(_first_of_groups, "Should follow the dashed line", groups.sheets, _first_of_groups),
    "influence": CheckFigures(
        _leverage,
        "No row far out in a right corner",
        lambda finding: groups.deletion_sheets(finding) + residuals.influence_sheets(finding.case, finding.is_alarm),
        _leverage,
    ),
    "independence": _of_residuals(
        lambda case: residuals.independence_panels(case)[0], "Should show no pattern", residuals.independence_sheets
    ),
    "family": CheckFigures(suitability.family_panel, "Should stay within the range", suitability.family_sheets, None),
    "trend": CheckFigures(suitability.trend_panel, "Should not only drift together", suitability.trend_sheets, None),
    "multicollinearity": _of_design(
        design.vif_plot,
        "Should stay left of the line",
        "Variance inflation of the most inflated terms, leaving aside each term's own powers and interactions. "
        "Terms right of the dashed line cannot be told apart from the others.",
        lambda finding: len(finding.statistics.get("vif", ())),
        small={"most": 8},
    ),
    "separation": _of_design(
        design.separation_plot,
        "The classes should overlap",
        "The classes along the direction that tells them apart best. They should overlap; where only one class "
        "occurs, its risk is estimated as exactly 0 or 1.",
        lambda _: 6,
        small={},
    ),
    "sampling_weights": _of_design(
        design.weights_plot,
        "Should stay left of the line",
        "The share of the total weight that rows of each weight hold. Weights right of the dashed line are extreme.",
        lambda _: 6,
    ),
    "standard_errors": _of_design(
        design.carriers_plot,
        "More is better",
        "The rows, clusters or stretches of time that in effect carry each estimate, fewest first. The fewer there "
        "are, the less the data can say of its error. Squares mark intervals in doubt.",
        lambda finding: len(finding.tables["intervals"]),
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
        small={},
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


def has_figure(finding: CheckResult) -> bool:
    return finding.status != "skipped"


def on_axes(draw: Draw, ax: Axes | None) -> Axes:
    """Draws on the user's axes in the user's style, or on a new pyplot figure in the report's."""
    with style.in_style() if ax is None else nullcontext():
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(5, 3.3), dpi=130, layout="constrained")[1]
        draw(ax)
    return ax


def plot_finding(finding: CheckResult, ax: Axes | None) -> Axes:
    def draw(ax: Axes) -> None:
        if has_figure(finding) or (finding.id == "independence" and finding.statistics):
            FIGURES[finding.id].main(finding)(ax)
            ax.set_title(f"{finding.title}: {finding.status}\n{FIGURES[finding.id].look_for}", loc="left")
        else:
            style.message(ax, f"{finding.title} was skipped.")

    return on_axes(draw, ax)
