"""Figures for the checks of the design: overlap, separation, size, missing rows, leaks and deviance."""

import numpy as np
from matplotlib.axes import Axes

from diagnostics.checks import leakage, multicollinearity, sampling_weights
from diagnostics.design.naming import Names
from diagnostics.output.figures import style
from diagnostics.output.figures.groups import left_plot
from diagnostics.results.finding import CheckResult


def _named(finding: CheckResult) -> Names:
    return finding.examination.model.named


def vif_plot(finding: CheckResult, ax: Axes, most: int = style.MOST_BARS) -> None:
    if "vif" not in finding.tables:
        return left_plot(finding, ax)
    style.ranked(ax, finding.tables["vif"]["graded_vif"].to_dict(), _named(finding), finding.terms, start=1, most=most)
    style.reference(ax, x=multicollinearity.WARN_VIF)
    ax.set_xlim(1, max(20, 1.5 * finding.statistics["max_graded_vif"]))
    style.logarithmic(ax)
    return style.label_axes(ax, "Variance inflation factor")


def separation_plot(finding: CheckResult, ax: Axes) -> None:
    model = finding.examination.model
    y, separation = model.individuals.y, model.separation
    rows, ends = model.individuals.rows, model.family.link.limits
    y = y if model.outcome.labels else 1 * (y > 0) + (y == ends[1])
    culprits = [axis for axis in model.design.axes if any(term.name in finding.terms for term in axis.terms)]
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, (2, len(y)))
    if culprits and separation and (not separation.jointly or not separation.complete):
        axis = culprits[0]
        x, name = (
            axis.values[rows] if axis.is_continuous else axis.groups.codes[rows] + jitter[1],
            model.named(axis.name),
        )
        if not axis.is_continuous:
            style.name_levels(ax, axis.groups.levels)
    else:
        # A diverged fit still points along a separating direction; only its scale is arbitrary.
        eta = model.ml_fit.score_along if model.is_timed else model.ml_fit.eta
        eta = eta.reshape(model.rows, -1).mean(axis=1)[rows]
        x, name = (
            (np.sign(eta) * np.sqrt(np.abs(eta) / (np.abs(eta).max() or 1)), "Separating score")
            if separation
            else (eta, f"Fitted {model.family.link.name}")
        )
    certain = (
        separation.rows[rows]
        if separation and not separation.complete and len(model.outcome.labels) < 3
        else np.zeros(len(y), dtype=bool)
    )
    for chosen, (colour, marker, _) in zip((~certain, certain), style.SERIES, strict=False):
        style.cloud(ax, x[chosen], (y + jitter[0])[chosen], model.sample.frame.index[rows][chosen], colour, marker)
    style.name_rows(
        ax,
        model.outcome.labels
        or (("censored", "event") * model.is_timed)
        or (("zero", "between", "one") if ends[1] == 1 else ("zero", "above zero")),
    )
    style.label_axes(ax, name, "" if model.is_timed else model.named(model.outcome.name))


def sample_size_plot(finding: CheckResult, ax: Axes) -> None:
    needed, have = finding.tables["riley_criteria"]["rows_needed"], finding.statistics["rows"]
    style.ranked(ax, needed.to_dict(), str, list(needed.index[needed > have]))
    style.reference(ax, x=have)
    ax.set_xlim(0, 1.05 * max(have, needed.max()))
    style.label_axes(ax, "Rows needed")


def weights_plot(finding: CheckResult, ax: Axes) -> None:
    weights = np.asarray(finding.examination.model.weights.sampling)
    edges = np.geomspace(min(weights.min(), 0.5), 1.3 * max(weights.max(), sampling_weights.EXTREME), 40)
    ax.stairs(*np.histogram(weights, edges, weights=weights / weights.sum()), fill=True, color=style.BLUE)
    style.reference(ax, x=sampling_weights.EXTREME)
    style.logarithmic(ax)
    style.percent_axis(ax, "y")
    style.label_axes(ax, "Weight, as a multiple of the mean", "Share of the total")


def carriers_plot(finding: CheckResult, ax: Axes) -> None:
    model, carriers = finding.examination.model, finding.tables["intervals"]["carried_by"].groupby(level=0).min()
    columns = [column for term in model.design.terms if term.name in finding.terms for column in term.columns]
    doubted = [model.design.names[k] for k in columns] + [
        model.layout.names[k] for k in model.layout.of_columns(columns)
    ]
    style.ranked(ax, carriers.nsmallest(style.MOST_BARS).to_dict(), model.named, doubted)
    ax.invert_yaxis()
    ax.set_xlim(left=0)
    style.label_axes(ax, "Units that carry the estimate")


def missing_plot(finding: CheckResult, ax: Axes) -> None:
    by_column = finding.statistics.get("by_column")
    if not by_column:
        return style.message(ax, "No value is known to be missing.")
    total = finding.statistics["rows_lost"] / finding.statistics["share_lost"]
    style.ranked(ax, {name: rows / total for name, rows in by_column.items()}, _named(finding), finding.terms[:1])
    ax.set_xlim(left=0)
    style.percent_axis(ax)
    return style.label_axes(ax, "Rows that lack it")


def leakage_plot(finding: CheckResult, ax: Axes) -> None:
    classes = bool(finding.examination.model.outcome.labels)
    style.ranked(
        ax, finding.tables["single_predictors"]["share_explained"].to_dict(), _named(finding), finding.terms, most=6
    )
    style.reference(ax, x=leakage.WARN_STRENGTH_CLASSES if classes else leakage.WARN_STRENGTH_NUMBERS)
    ax.set_xlim(0, 1.02)
    style.percent_axis(ax)
    style.label_axes(ax, "Errors removed alone" if classes else "Variation explained alone")


def deviance_plot(finding: CheckResult, ax: Axes) -> None:
    table, has_aic = finding.tables["drop_one"], np.isfinite(finding.statistics["aic"])
    # Without a likelihood, the test's chi-squared less twice its degrees of freedom stands for the rise in AIC.
    chi2 = table["statistic"] * (table["df"] if np.isfinite(finding.statistics["df_residual"]) else 1)
    rise = table["aic"] - finding.statistics["aic"] if has_aic else chi2 - 2 * table["df"]
    style.ranked(ax, rise.to_dict(), _named(finding), list(rise.index[rise < 0]))
    style.reference(ax, x=0)
    style.label_axes(ax, "Rise in AIC without the term" if has_aic else "Rise in quasi-AIC without it")
