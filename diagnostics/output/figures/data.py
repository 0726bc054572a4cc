"""Figures of the data. They show only columns that the model uses."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from diagnostics.design.axes import Axis
from diagnostics.design.expressions import Labels
from diagnostics.model.core import Model
from diagnostics.numerics.ordered import mid_ranks
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.output.figures.style import BLUE, INK, ORANGE, PALE
from diagnostics.prediction.learners import IQR_FENCE
from diagnostics.runtime.threads import mapped
from diagnostics.text.wording import count, fixed, listing

MOST_HISTOGRAMS, MOST_CORRELATIONS, MOST_PAIRED = 12, 16, 3


def strongest(model: Model, most: int, fewest_values: int = 0) -> list[Axis]:
    """The predictors most correlated with the outcome, in the model's order."""
    axes = [
        axis
        for axis in model.typical_cases[0]
        if axis.distinct > 1 and (not fewest_values or (axis.levels is None and axis.distinct >= fewest_values))
    ]
    step = max(1, len(model.typical_cases[1]) // 100_000)
    y = model.typical_cases[1][::step] - model.typical_cases[1][::step].mean()

    def strength(axis: Axis) -> float:
        x = axis.values[::step] if axis.levels is None else style.bin_means(axis.values[::step], y)[axis.values[::step]]
        return abs(float((x - x.mean()) @ y)) / (x.std() or np.inf)

    chosen = sorted(axes, key=strength, reverse=True)[:most]
    return [axis for axis in axes if axis in chosen]


def _which(shown: int, available: int) -> str:
    return f" Shown are the {shown} of {available} most related to the outcome." if shown < available else ""


def _outcome(model: Model) -> Axis:
    labels, name = model.outcome.labels, "had the event" if model.is_timed else model.outcome.name
    return Axis(name, model.typical_cases[1].astype(int) if labels else model.typical_cases[1], labels or None)


def _distribution(axis: Axis, title: str, colour: str, ax: Axes) -> None:
    if axis.levels is not None or axis.distinct <= 8:
        groups = axis.groups if not axis.is_continuous else Labels.of(axis.values)
        ax.bar(range(len(groups.levels)), np.bincount(groups.codes), color=colour)
        style.name_levels(ax, groups.levels)
    else:
        low, high = axis.quantiles([0, 1])
        whole = high - low < 60 and np.all(axis.values[:500] % 1 == 0)
        edges = np.arange(low - 0.5, high + 1) if whole else int(np.clip(np.sqrt(len(axis.values)), 6, 30))
        ax.stairs(*np.histogram(axis.values, edges), fill=True, color=colour)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    ax.set_title(title, fontsize=7.5)


def distributions(model: Model) -> Sheet:
    axes = strongest(model, MOST_HISTOGRAMS - 1)
    names = [model.named(axis.name) for axis in (_outcome(model), *axes)]
    panels = [
        partial(_distribution, axis, style.text(name, 22, 2, names), BLUE if k else ORANGE)
        for k, (axis, name) in enumerate(zip((_outcome(model), *axes), names, strict=True))
    ]
    outcome = "the balance of its classes" if model.outcome.labels else "its distribution"
    caption = f"The outcome, with {outcome}, and then each predictor. Look for long tails, spikes and rare levels."
    return Sheet(
        panels,
        caption + _which(len(axes), len(model.design.axes)),
        4 if len(panels) > 6 or len(panels) == 4 else 3,
        1.15,
    )


def _boxes(model: Model, axes: list[Axis], ax: Axes) -> str:
    names = []
    for row, axis in enumerate(axes):
        z = (axis.values - axis.values.mean()) / axis.values.std()
        low, middle, high = (axis.quantiles([0.25, 0.5, 0.75]) - axis.values.mean()) / axis.values.std()
        outside = (z < low - IQR_FENCE * (high - low) - 1e-12) | (z > high + IQR_FENCE * (high - low) + 1e-12)
        ax.hlines(row, z[~outside].min(), z[~outside].max(), color=INK, linewidth=0.7)
        ax.hlines(row, low, high, color=style.SKY, linewidth=7)
        ax.vlines(middle, row - 0.28, row + 0.28, color=INK, linewidth=1.2)
        far = z[outside][style.thinned(z[outside], most=200)]
        ax.plot(far, np.full(len(far), row), "o", color=ORANGE, markersize=2.2, alpha=0.6, markeredgewidth=0)
        names.append(f"{model.named(axis.name)} ({outside.sum():,})")
    style.name_rows(ax, names)
    style.label_axes(ax, "SDs from the mean")
    return f"Box plots, with the number of remote values: {listing(names, 8)}."


def box_plots(model: Model) -> Sheet | None:
    axes = strongest(model, MOST_CORRELATIONS, fewest_values=3)
    which = _which(len(axes), sum(axis.is_continuous for axis in model.design.axes))
    caption = (
        "Box plots of the continuous predictors. Dots lie more than 1.5 interquartile ranges beyond a quartile and are "
        f"counted in brackets; such values matter only if the influence check names their rows.{which}"
    )
    return Sheet([partial(_boxes, model, axes)], caption, 1, 0.6 + 0.17 * len(axes)) if axes else None


def _heat_map(model: Model, axes: list[Axis], ax: Axes) -> str:
    values = [axis.values for axis in axes]
    pearson, spearman = np.corrcoef(values), np.corrcoef(mapped(mid_ranks, values, sum(map(len, values))))
    both = np.where(np.eye(len(axes)), np.nan, np.tril(pearson) + np.triu(spearman))
    colours = LinearSegmentedColormap.from_list("signed", [ORANGE, "white", BLUE])
    edges = np.arange(len(axes) + 1) - 0.5
    ax.pcolormesh(edges, edges, both, cmap=colours, vmin=-1, vmax=1)
    has_room = style.size_of(ax)[0] / 2 / len(axes) > 0.2
    # Small correlations are left to the colour, so that the large ones stand out.
    for row, column in zip(*np.nonzero(has_room & (np.abs(both) >= (0.3 if len(axes) > 8 else 0))), strict=True):
        value = both[row, column]
        ax.text(
            column,
            row,
            fixed(value).replace("0.", "."),
            ha="center",
            va="center",
            fontsize=7,
            color="white" if abs(value) > 0.65 else INK,
        )
    names = [model.named(axis.name) + (f" ({axis.levels[1]})" if axis.levels else "") for axis in axes]
    style.name_rows(ax, [f"{name}  {k + 1}" for k, name in enumerate(names)])
    numbered = range(0, len(axes), 1 if has_room else 2)
    ax.set_xticks(numbered, [str(k + 1) for k in numbered])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    row, column = np.unravel_index(np.nan_to_num(np.abs(np.tril(pearson, -1))).argmax(), pearson.shape)
    return (
        f"A map of correlations. The strongest is {fixed(pearson[row, column])}, of {names[row]} with {names[column]}."
    )


def correlations(model: Model) -> Sheet | None:
    numeric = [axis for axis in strongest(model, len(model.design.axes)) if axis.levels is None or axis.distinct == 2]
    leading = set(strongest(model, MOST_CORRELATIONS - 1))
    axes = [_outcome(model)] * (len(model.outcome.labels) < 3) + [axis for axis in numeric if axis in leading]
    caption = (
        "Correlations: Pearson's below the diagonal, Spearman's above. Strong ones between predictors warn of "
        "collinearity, and a gap between the two kinds of a curve or of "
        f"outliers.{_which(len(set(numeric) & leading), len(numeric))}"
    )
    return Sheet([partial(_heat_map, model, axes)], caption, 1, 0.4 + 0.2 * len(axes)) if len(axes) > 2 else None


def _pair(model: Model, first: Axis, second: Axis, ax: Axes) -> None:
    labels = model.outcome.labels
    names = model.sample.frame.index if first in model.design.axes else None
    if not labels:
        style.cloud(ax, first.values, second.values, names, BLUE)
    for k, (colour, marker, _) in enumerate(style.SERIES[: len(labels)]):
        rows = model.typical_cases[1] == k
        x, y, most = first.values[rows], second.values[rows], max(int(style.MOST_POINTS * rows.mean()), 100)
        name = " " + style.text(labels[k], 10, others=labels)
        style.cloud(ax, x, y, None if names is None else names[rows], colour, marker, most, label=name)
    style.label_axes(ax, model.named(first.name), model.named(second.name))


def pair_plot(model: Model) -> Sheet | None:
    axes = strongest(model, MOST_PAIRED, fewest_values=10) or strongest(model, MOST_PAIRED, fewest_values=3)
    pairs = [(axis, _outcome(model)) for axis in axes if not model.outcome.labels]
    pairs += [(first, second) for k, first in enumerate(axes) for second in axes[k + 1 :]]
    panels: list[Draw] = [partial(_pair, model, *pair) for pair in pairs]
    subject = f"The {count(len(axes), 'strongest continuous predictor').removeprefix('1 ')}"
    against = (
        "in pairs, by class"
        if model.outcome.labels
        else "against the outcome" + (" and each other" if len(axes) > 1 else "")
    )
    return Sheet(panels, f"{subject} {against}. Look for curves, clumps and stray points.") if panels else None


def _missing_map(model: Model, ax: Axes) -> str:
    masks = dict(sorted(model.sample.missing.items(), key=lambda item: -item[1].sum())[: style.MOST_BARS])
    total = len(model.sample.used)
    stretch = np.arange(total) * min(total, 500) // total
    shares = np.array([style.bin_means(stretch, 1.0 * mask) for mask in masks.values()])
    colours = LinearSegmentedColormap.from_list("missing", [PALE, INK])
    ax.imshow(
        np.sqrt(shares),
        cmap=colours,
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(0.5, total + 0.5, len(masks) - 0.5, -0.5),
    )
    ax.hlines(np.arange(len(masks) - 1) + 0.5, 0.5, total + 0.5, color="white", linewidth=1.5)
    style.name_rows(ax, list(map(model.named, masks)))
    style.label_axes(ax, "Position in the data")
    return f"Missing values: {listing((f'{mask.sum():,} in {model.named(name)}' for name, mask in masks.items()), 8)}."


def missing_map(model: Model) -> Sheet | None:
    caption = (
        "Where values are missing (dark). Solid blocks, or gaps that line up across columns, suggest a common cause."
    )
    gaps = len(model.sample.missing)
    return Sheet([partial(_missing_map, model)], caption, 1, 0.5 + 0.15 * min(gaps, style.MOST_BARS)) if gaps else None
