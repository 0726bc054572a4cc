"""Figures of a mixed model's groups."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from diagnostics.checks.group_slopes import pulls_on
from diagnostics.checks.random_effects import standardised_effects
from diagnostics.numerics.linalg import group_sums
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.results.finding import CheckResult

MOST_GROUPINGS = 3


def _against_normal(ax: Axes, values: np.ndarray, what: str, group: str) -> None:
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return style.message(ax, f"The variance of {style.text(group)} is zero.")
    style.cloud(ax, special.ndtri((np.arange(len(values)) + 0.5) / len(values)), values, None, style.BLUE)
    style.diagonal(ax)
    return style.label_axes(ax, f"Expected of each {group}", what)


def effects_plot(finding: CheckResult, place: int, ax: Axes) -> None:
    model = finding.case.model
    _against_normal(
        ax, standardised_effects(model, place).ravel(), "Effect, in SDs", model.named(model.groupings[place].name)
    )


def slopes_plot(finding: CheckResult, ax: Axes) -> None:
    case, statistics = finding.case, finding.statistics
    grouping = next(each for each in case.model.groupings if each.name == statistics["slope_group"])
    pulls = pulls_on(case.fit, np.array([case.model.design.names.index(statistics["slope_column"])]))[:, 0]
    shares, moves = (group_sums(each, grouping.codes) for each in (pulls**2, pulls * case.fit.residuals))
    errors = np.sqrt(case.fit.scale * np.where((shares > 1e-9) & (shares < 1 - 1e-9), shares * (1 - shares), np.nan))
    _against_normal(
        ax,
        moves / errors,
        f"Slope in {case.model.named(statistics['slope'])}, in errors",
        case.model.named(grouping.name),
    )


def means_plot(finding: CheckResult, ax: Axes) -> None:
    model, statistics = finding.case.model, finding.statistics
    place = [each.name for each in model.groupings].index(statistics["between_group"])
    grouping, term = model.groupings[place], next(t for t in model.design.terms if t.name == statistics["between_term"])
    means = group_sums(model.design.x[:, term.columns[0]], grouping.codes) / np.bincount(grouping.codes)
    style.cloud(ax, means, np.nan_to_num(standardised_effects(model, place)[:, 0]), None, style.BLUE)
    style.reference(ax, y=0)
    name = model.named(model.design.names[term.columns[0]])
    style.label_axes(ax, f"Mean {name} in each {model.named(grouping.name)}", "Effect, in SDs")


def panels(finding: CheckResult) -> list[tuple[Draw, str]]:
    statistics, places = finding.statistics, range(min(len(finding.case.model.groupings), MOST_GROUPINGS))
    found: list[tuple[Draw, str]] = [
        (partial(effects_plot, finding, place), "The groups' effects should follow the dashed line.")
        for place in places
    ]
    if "between_term" in statistics:
        found.insert(0, (partial(means_plot, finding), "The groups' effects should not rise or fall with their means."))
    if "slope" in statistics:
        caption = "The groups' own slopes should follow the dashed line; a steeper run shows that they differ."
        found.insert(
            0 if statistics["slope_p"] <= statistics.get("between_p", 1) else 1,
            (partial(slopes_plot, finding), caption),
        )
    return found


def sheets(finding: CheckResult) -> list[Sheet]:
    draws, captions = zip(*panels(finding), strict=True)
    return [Sheet(list(draws), " ".join(dict.fromkeys(captions)))]


def deletions_plot(finding: CheckResult, ax: Axes) -> None:
    table = finding.tables["influential_groups"]
    names = [f"{group} {level}" for group, level in table["level"].items()]
    style.ranked(
        ax, dict(zip(names, table["largest_dfbetas"], strict=True)), str, names[:1] * ("group_p" in finding.statistics)
    )
    style.reference(ax, x=1)
    ax.set_xlim(left=0)
    style.label_axes(ax, "Largest move without it, in errors")


def deletion_sheets(finding: CheckResult) -> list[Sheet]:
    if (table := finding.tables.get("influential_groups")) is None:
        return []
    caption = "The groups that move a coefficient most. Right of the dashed line, by more than its standard error."
    return [Sheet([partial(deletions_plot, finding)], caption, 1, style.bars_height(len(table)))]


def left_plot(finding: CheckResult, ax: Axes) -> None:
    shares = finding.tables["left_to_identify"]["share_left"].nsmallest(style.MOST_BARS)
    style.ranked(ax, shares.to_dict(), finding.examination.model.named)
    ax.set_xlim(0, 1)
    style.percent_axis(ax)
    style.label_axes(ax, "Variation left by the absorbed effects")
