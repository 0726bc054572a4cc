"""Figures for the checks of the design: overlap, separation, size, missing rows, leaks and deviance."""

import numpy as np
from matplotlib.axes import Axes

from diagnostics.checks import leakage, multicollinearity
from diagnostics.figures import style
from diagnostics.figures.style import ORANGE
from diagnostics.finding import Finding
from diagnostics.model.classes import ClassModel


def vif_plot(finding: Finding, ax: Axes, most: int = style.MOST_BARS, width: int = 30) -> None:
    style.ranked(ax, finding.tables["vif"]["graded_vif"].to_dict(), finding.terms, start=1, most=most, width=width)
    style.reference(ax, x=multicollinearity.WARN_VIF)
    ax.set_xlim(1, max(20, 1.5 * finding.statistics["max_graded_vif"]))
    style.logarithmic(ax)
    style.label_axes(ax, "Variance inflation factor")


def separation_plot(finding: Finding, ax: Axes) -> None:
    model = finding._examined.model
    y, separation = model.outcome.y if model.outcome.labels else model.outcome.y > 0, model.separation
    culprits = [axis for axis in model.design.axes if any(term.name in finding.terms for term in axis.terms)]
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, (2, len(y)))
    if culprits and separation and (not separation.jointly or not separation.complete):
        axis = culprits[0]
        x, name = axis.values if axis.is_continuous else axis.groups.codes + jitter[1], axis.name
        if not axis.is_continuous:
            style.name_levels(ax, axis.groups.levels, room=60)
    else:
        # A diverged fit still points along a separating direction; only its scale is arbitrary.
        eta = model.joint.eta.mean(axis=1) if isinstance(model, ClassModel) else model.whole.eta
        x, name = (
            (np.sign(eta) * np.sqrt(np.abs(eta) / (np.abs(eta).max() or 1)), "Separating score")
            if separation
            else (eta, f"Fitted {model.family.link_name}")
        )
    certain = (
        separation.rows if separation and not separation.complete and not model.parts else np.zeros(len(y), dtype=bool)
    )
    style.cloud(ax, x[~certain], (y + jitter[0])[~certain], style.BLUE)
    style.cloud(ax, x[certain], (y + jitter[0])[certain], ORANGE, "s")
    style.name_rows(ax, model.outcome.labels or ("zero", "above zero"), 16)
    style.label_axes(ax, name)


def sample_size_plot(finding: Finding, ax: Axes) -> None:
    needed, have = finding.tables["riley_criteria"]["rows_needed"], finding.statistics["rows"]
    style.ranked(ax, needed.to_dict(), list(needed.index[needed > have]), width=40)
    style.reference(ax, x=have)
    ax.set_xlim(0, 1.05 * max(have, needed.max()))
    style.label_axes(ax, "Rows needed")


def missing_plot(finding: Finding, ax: Axes) -> None:
    by_column = finding.statistics.get("by_column")
    if not by_column:
        return style.message(ax, "No value is known to be missing.")
    total = finding.statistics["rows_lost"] / finding.statistics["share_lost"]
    style.ranked(ax, {name: rows / total for name, rows in by_column.items()}, finding.terms[:1], width=30)
    ax.set_xlim(left=0)
    style.percent_axis(ax)
    return style.label_axes(ax, "Rows that lack it")


def leakage_plot(finding: Finding, ax: Axes, width: int = 30) -> None:
    classes = bool(finding._examined.model.outcome.labels)
    style.ranked(
        ax, finding.tables["single_predictors"]["share_explained"].to_dict(), finding.terms, most=6, width=width
    )
    style.reference(ax, x=leakage.WARN_STRENGTH_CLASSES if classes else leakage.WARN_STRENGTH_NUMBERS)
    ax.set_xlim(0, 1.02)
    style.percent_axis(ax)
    style.label_axes(ax, "Errors removed alone" if classes else "Variation explained alone")


def deviance_plot(finding: Finding, ax: Axes) -> None:
    rise = finding.tables["drop_one"]["aic"] - finding.statistics["aic"]
    style.ranked(ax, rise.to_dict(), list(rise.index[rise < 0]), width=30)
    style.reference(ax, x=0)
    style.label_axes(ax, "Rise in AIC without the term")
