"""Figures for the family and for trends."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from diagnostics.data.weights import in_proportion
from diagnostics.fitting.fit import Fit
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.output.figures.style import INK, ORANGE, PALE
from diagnostics.results.finding import CheckResult


def _at_most(fit: Fit, rows: Array, value: float, spread: Array) -> Array:
    """By the family's distribution; without one, by the normal with its mean and variance."""
    low, high = fit.family.link.limits
    if not low < value < high:
        return np.full(len(rows), float(value >= high))
    edge = np.full(len(rows), np.floor(value) if fit.family.measure(fit.y) == "counts" else value)
    own = fit.family.cumulative(edge, fit.eta[rows], fit.scale, None)
    return special.ndtr((value - fit.mean[rows]) / spread) if own is None else own[1]


def _outcome_beside_model(finding: CheckResult, ax: Axes) -> None:
    fit = finding.case.fit
    rows = in_proportion(fit.weights.multiplicity, np.argsort(fit.mean), 2000)
    mean, spread = fit.mean[rows], np.sqrt(fit.scale * fit.family.variance(fit.mean[rows]) + 1e-300)
    low, high = np.quantile(np.r_[mean - 2.5 * spread, mean + 2.5 * spread, fit.y[rows]], [0.005, 0.995])
    width = (high - low) / np.clip(np.sqrt(fit.n), 8, 50)
    step = float(not np.any(fit.y % 1))
    width = np.ceil(width) if step else width
    # A bar begins at the outcome's least value, so that none seems to hold rows below it.
    start = fit.y.min() - step / 2
    edges = start + width * np.arange(np.floor((low - start) / width), np.ceil((high - start) / width) + 1)
    weights = np.ones(len(fit.y)) if fit.weights.multiplicity is None else fit.weights.multiplicity
    ax.stairs(np.histogram(fit.y, edges, weights=weights / weights.sum())[0], edges, fill=True, color=PALE)
    expected = np.diff([_at_most(fit, rows, edge, spread).mean() for edge in edges])
    ax.plot(edges[:-1] + width / 2, expected, "--", color=INK, linewidth=1)
    for end in ("floor", "ceiling"):
        if edges[0] <= finding.statistics.get(end, np.inf) <= edges[-1]:
            style.reference(ax, x=finding.statistics[end], colour=ORANGE, dash="-")
    style.percent_axis(ax, "y")
    style.label_axes(ax, finding.case.model.named(finding.case.model.outcome.name), "Share of the rows")


def _fitted_risks(finding: CheckResult, ax: Axes) -> None:
    fit = finding.case.fit
    ax.stairs(*np.histogram(fit.mean, 20, weights=fit.weights.multiplicity), fill=True, color=PALE)
    for end in (fit.y.min(), fit.y.max()):
        style.reference(ax, x=end, colour=ORANGE, dash="-")
    style.label_axes(ax, "Fitted value", "Rows")


def family_panel(finding: CheckResult) -> Draw:
    return partial(_outcome_beside_model if "floor" in finding.statistics else _fitted_risks, finding)


def family_sheets(finding: CheckResult) -> list[Sheet]:
    caption = "The fitted values, which should lie between the solid lines at the outcome's two values."
    if "floor" in finding.statistics:
        caption = (
            "The outcome (bars) beside what the model as fitted expects of it (dashed). "
            "A solid line marks an end of its range, if it has one; the dashed curve should not pass it."
        )
    return [Sheet([family_panel(finding)], caption, 1, 1.7)]


def _over_time(finding: CheckResult, ax: Axes) -> None:
    model, slopes = finding.case.model, finding.tables["slopes"].index
    time = model.dependence.times_for("This figure")
    judged = [k for k, name in enumerate(model.design.names) if name in slopes]
    named = [k for term in finding.terms for k in judged if model.design.term_of(k) == term]
    series = {model.outcome.name: model.outcome.y} | {
        model.design.names[k]: model.design.x[:, k] for k in (named or judged)[:2]
    }
    for (name, values), (colour, _, dash) in zip(series.items(), style.SERIES, strict=False):
        means = group_sums(values, time) / np.bincount(time)
        shown = slice(None, None, max(1, len(means) // style.MOST_POINTS))
        z = (means - means.mean()) / (means.std() or 1)
        ax.plot(
            np.arange(1, len(z) + 1)[shown],
            z[shown],
            dash,
            color=colour,
            linewidth=1,
            label=" " + style.text(model.named(name)),
        )
    style.label_axes(ax, f"Rank of {model.named(model.spec.order)}", "Standardised value")


def trend_panel(finding: CheckResult) -> Draw:
    return partial(_over_time, finding)


def trend_sheets(finding: CheckResult) -> list[Sheet]:
    caption = (
        "The outcome and the predictors most in question, over time. Series that only drift together look related."
    )
    return [Sheet([trend_panel(finding)], caption, 1, 1.9)]
