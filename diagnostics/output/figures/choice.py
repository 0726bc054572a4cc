"""Figures of effects, tuning, selection, challengers and comparisons."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from diagnostics.model import effects
from diagnostics.model.core import Model
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Sheet
from diagnostics.output.figures.style import BLUE, GREY, ORANGE, PALE
from diagnostics.prediction.sentences import LOSS_NAMES, REGRESSION
from diagnostics.results.choice import SETTLED, Selection, Tuning
from diagnostics.text.formats import heading
from diagnostics.text.wording import number, percent

if TYPE_CHECKING:
    from diagnostics.prediction.challengers import Challenge


def effect_plot(model: Model, name: str, ax: Axes) -> None:
    curve = effects.effect_curve(model, name)
    groups = list(curve.groupby("class", sort=False)) if "class" in curve else [("", curve)]
    continuous = curve.index.dtype.kind == "f"
    for k, ((label, part), (colour, marker, dash)) in enumerate(zip(groups, style.SERIES, strict=False)):
        if continuous:
            ax.fill_between(part.index, part["conf_low"], part["conf_high"], color=colour, alpha=0.15, linewidth=0)
            ax.plot(
                part["estimate"],
                color=colour,
                linestyle=dash,
                label=" " + style.text(label, 10, others=model.outcome.labels),
            )
        else:
            places = np.arange(len(part)) + 0.5 * (k - (len(groups) - 1) / 2) / len(groups)
            style.with_bars(ax, places, part["estimate"], part["conf_low"], part["conf_high"], colour, marker)
            ax.lines[-1].set_label(" " + style.text(label, 10, others=model.outcome.labels))
            style.name_levels(ax, list(part.index))
    if model.outcome.labels or model.is_timed:
        style.percent_axis(ax, "y")
        ax.set_ylim(bottom=0)
    up = f"Risk by {spells.horizon:g}" if (spells := model.design.spells) else model.named(model.outcome.name)
    style.label_axes(ax, model.named(name), "Probability" if model.outcome.labels else up)


def clearest(model: Model) -> list[str]:
    """The focus, or else all predictors, by the strength of their effects."""
    strength = {
        name: max(
            (
                np.nan_to_num(model.estimates.test(model.layout.of_columns(t.columns)).chi2)
                for t in model.design.terms
                if name in t.variables
            ),
            default=0,
        )
        for name in effects.variables(model)
        if name in model.focus or not model.focus
    }
    return sorted(strength, key=lambda name: -strength[name])


def effect_plots(model: Model, most: int) -> Sheet | None:
    strength = clearest(model)
    names = strength[: 3 if len(strength) == 4 else most]
    height = 1.9 if len(model.outcome.labels) > 2 else 1.6
    which = f", for the {len(names)} with the clearest effects" if len(names) < len(strength) else ""
    caption = (
        f"What the model expects, averaged over the rows, when one predictor is set to each value{which}. "
        "Bands and bars are 95% intervals. A steep line is a strong association."
    )
    return Sheet([partial(effect_plot, model, name) for name in names], caption, panel_height=height) if names else None


def _tuning_curve(tuning: Tuning, ax: Axes) -> None:
    curve = tuning.curve
    ax.fill_between(
        curve.index,
        curve["deviance"] - curve["std_error"],
        curve["deviance"] + curve["std_error"],
        color=PALE,
        linewidth=0,
    )
    ax.plot(curve["deviance"], color=BLUE)
    style.reference(ax, x=tuning.penalty)
    style.logarithmic(ax)
    style.label_axes(ax, "Penalty", "Mean deviance", "Tuning curve")


def _coefficient_paths(tuning: Tuning, ax: Axes) -> None:
    model = tuning.regression
    paths = (tuning.paths * model.design.x.std(axis=0)).loc[:, ~model.is_intercept]
    leading = paths.loc[tuning.penalty].abs().nlargest(4).index
    ax.plot(paths.index, paths.drop(columns=leading).to_numpy(), color=GREY, linewidth=0.5)
    for name, (colour, _, dash) in zip(leading, style.SERIES, strict=False):
        ax.plot(paths[name], color=colour, linestyle=dash, label=" " + style.text(model.named(name), 16))
    style.reference(ax, x=tuning.penalty)
    style.logarithmic(ax)
    style.label_axes(ax, "Penalty", "Coefficient per SD", "Coefficient paths")


def tuning_sheet(tuning: Tuning) -> Sheet:
    caption = (
        "Cross-validated deviance against the penalty, with one standard error, and each coefficient as the penalty "
        "grows. The dashed line is the penalty chosen; a flat curve there means that the choice matters little."
    )
    return Sheet([partial(_tuning_curve, tuning), partial(_coefficient_paths, tuning)], caption, panel_height=2.2)


def _stability(selection: Selection, ax: Axes) -> None:
    table = selection.stability
    style.ranked(
        ax, table["share_of_resamples"].to_dict(), selection.regression.named, list(table.index[table["chosen"]])
    )
    style.reference(ax, x=SETTLED)
    ax.set_xlim(0, 1.02)
    style.percent_axis(ax)
    style.label_axes(ax, "Resamples that choose it")


def stability_sheet(selection: Selection) -> Sheet:
    caption = (
        "How often each term is chosen in bootstrap resamples. Squares are the terms chosen here; "
        "they should lie right of the dashed line."
    )
    return Sheet([partial(_stability, selection)], caption, 1, style.bars_height(len(selection.stability)))


def _differences(table: pd.DataFrame, ax: Axes) -> None:
    table = table.dropna(subset="difference")
    places = np.arange(len(table))
    ax.hlines(places, table["conf_low"], table["conf_high"], color=BLUE, linewidth=1)
    ax.plot(table["difference"], places, "o", color=BLUE)
    style.reference(ax, x=0)
    style.name_rows(ax, list(table.index))
    style.label_axes(
        ax,
        f"Difference in {LOSS_NAMES[table.columns[0]]}",
    )


def differences_sheet(table: pd.DataFrame, against: str) -> Sheet:
    caption = (
        f"Paired differences in loss from {against} on the same folds, with 95% intervals. "
        "Left of the dashed line is better."
    )
    return Sheet([partial(_differences, table)], caption, 1, style.bars_height(len(table)) + 0.2)


def _importance(challenge: "Challenge", learner: str, ax: Axes) -> None:
    style.ranked(ax, challenge.importance[learner].to_dict(), challenge.base.regression.named, most=10)
    style.reference(ax, x=0)
    style.label_axes(ax, "Rise in loss when shuffled", title=learner.removeprefix("the ").capitalize())


def _neighbours(challenge: "Challenge", curve: pd.DataFrame, ax: Axes) -> None:
    ax.plot(curve, "o-", color=BLUE)
    ax.plot(curve.idxmin(), curve.min(), "s", color=ORANGE, markersize=5)
    style.logarithmic(ax)
    style.label_axes(ax, "Neighbours, k", heading(challenge.metric))


def _tree(challenge: "Challenge", ax: Axes) -> None:
    """The first three levels. scikit-learn's own drawing has no room for a long name."""
    nodes, labels = (
        challenge.entries["decision tree"].last.best_estimator_.tree_,
        challenge.base.regression.outcome.labels,
    )

    deepest, named = 2 if style.is_narrow(ax) else 3, challenge.base.regression.named

    def draw(node: int, left: float, right: float, depth: int) -> None:
        x, value, splits = (
            (left + right) / 2,
            nodes.value[node].ravel(),
            nodes.children_left[node] >= 0 and depth < deepest,
        )
        if splits:
            name = named(challenge.feature_names[nodes.feature[node]])
            words = f"{style.text(name, 22)}\n≤ {number(nodes.threshold[node])}"
            for child, ends in ((nodes.children_left[node], (left, x)), (nodes.children_right[node], (x, right))):
                ax.plot([x, sum(ends) / 2], [-depth, -depth - 1], color=GREY, linewidth=0.8, zorder=1)
                draw(child, *ends, depth + 1)
        else:
            best = len(value) - 1 if len(labels) == 2 else int(value.argmax())
            said = (
                f"{style.text(labels[best], 8)}: {percent(value[best] / value.sum())}" if labels else number(value[0])
            )
            words = f"{said}\n{nodes.n_node_samples[node]:,} rows"
        box = {
            "boxstyle": "round,pad=0.3",
            "facecolor": "white" if splits else PALE,
            "edgecolor": GREY,
            "linewidth": 0.6,
        }
        ax.text(x, -depth, words, ha="center", va="center", fontsize=7, bbox=box)

    draw(0, 0, 1, 0)
    ax.set(xlim=(0, 1), ylim=(-min(nodes.max_depth, deepest) - 0.3, 0.35), xticks=[], yticks=[])
    ax.set_axis_off()


def challenge_sheets(challenge: "Challenge") -> list[Sheet]:
    rivals = [name for name in challenge.table.index if name in challenge.importance and name != REGRESSION][:1]
    sheets = [
        differences_sheet(challenge.table.drop(REGRESSION), REGRESSION),
        Sheet(
            [partial(_importance, challenge, name) for name in (REGRESSION, *rivals)],
            "Permutation importance on one fold's test rows, for the regression and its best rival of another kind. "
            "A predictor that only the rival relies on may have a curve or an interaction that the regression lacks.",
            panel_height=style.bars_height(min(len(challenge.importance), 10)) + 0.2,
        ),
    ]
    if (curve := challenge.neighbours) is not None:
        caption = (
            "Leave-one-out loss of k nearest neighbours against k. "
            "Few neighbours overfit and many underfit; the square is the best."
        )
        sheets.append(Sheet([partial(_neighbours, challenge, curve)], caption, panel_height=1.6))
    # A tree that is part of a pipeline splits on a score, which has no name to show.
    if "decision tree" in challenge.entries and hasattr(challenge.entries["decision tree"].last, "best_estimator_"):
        caption = (
            "The top of one fold's decision tree. Rows that meet a condition go left; shaded boxes give the prediction."
        )
        sheets.append(Sheet([partial(_tree, challenge)], caption, 1, 2.3))
    return sheets
