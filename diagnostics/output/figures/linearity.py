"""Partial-residual, interaction and empirical-logit plots."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from diagnostics.checks.bends import Candidate, curve_candidates
from diagnostics.checks.case import Case
from diagnostics.data.weights import times
from diagnostics.design.axes import Axis
from diagnostics.families.base import Assumption
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.output.figures.style import BLUE, INK, ORANGE

MOST_PANELS = 6


def _bins(case: Case) -> int:
    return int(np.clip(case.fit.information // 8, 4, 12))


def _shows_rows(case: Case) -> bool:
    """Single residuals show a curve only where they are symmetric; otherwise the means of groups do."""
    return case.model.assumes(Assumption.NORMAL_ERRORS)


def partial_residuals(case: Case, candidate: Candidate, axis: Axis, ax: Axes) -> None:
    fit, x = case.fit, axis.values
    component = fit.x[:, axis.columns] @ np.nan_to_num(fit.coefficients[axis.columns])
    component -= component.mean()
    weights = np.ones(len(x)) if fit.row_information is None else fit.row_information
    working = fit.residuals / np.sqrt(np.maximum(weights, 1e-300))
    if _shows_rows(case):
        style.cloud(ax, x, component + working)
    else:
        codes = style.quantile_bins(x, _bins(case))
        means = style.bin_means(codes, component + working, weights)
        margin = 2 * np.sqrt(fit.scale * fit.weights.inefficiency / np.maximum(np.bincount(codes, weights), 1e-300))
        seen = margin < 10
        style.with_bars(
            ax, style.bin_means(codes, x, weights)[seen], means[seen], (means - margin)[seen], (means + margin)[seen]
        )
    shown = style.thinned(x, most=400)
    if not _shows_rows(case):
        low, high = axis.quantiles([0.025, 0.975])
        shown = shown[(x[shown] >= low) & (x[shown] <= high)]
    shown = shown[np.argsort(x[shown])]
    # The curve is the one that the spline test measures: the residuals on the spline, given the other predictors.
    columns = candidate.columns()
    directions = columns @ fit.added(columns)[1]
    bend = directions @ (fit.residualise(directions).T @ fit.residuals)
    own = fit.x[:, axis.columns]
    bend -= (own - own.mean(axis=0)) @ np.nan_to_num(
        fit.spread_out(fit.root @ (fit.q.T @ fit.whiten(bend)))[axis.columns]
    )
    bend -= np.average(bend, weights=weights)
    ax.plot(x[shown], component[shown], "--", color=INK, linewidth=1)
    ax.plot(x[shown], (component + bend)[shown], color=ORANGE)
    style.label_axes(ax, axis.name, "Partial residual" if _shows_rows(case) else f"Partial {fit.family.link.name}")


def interaction(case: Case, candidate: Candidate, ax: Axes) -> None:
    fit = case.fit
    axes = [axis for term in candidate.terms for axis in case.model.design.axes if term in axis.terms]
    if len(axes) != 2:
        return residuals_against_fitted(case, ax)
    along, by = sorted(axes, key=lambda axis: (axis.levels is not None, -axis.distinct))
    codes = style.quantile_bins(along.values, 5) if along.is_continuous else along.groups.codes
    places = style.bin_means(codes, along.values) if along.is_continuous else np.arange(codes.max() + 1)
    groups = style.quantile_bins(by.values, 2) if by.is_continuous else by.groups.codes
    names = ("low", "high") if by.is_continuous else by.groups.levels
    for k, (colour, marker, dash) in enumerate(style.SERIES[: groups.max() + 1]):
        means = style.bin_means(codes, fit.y - fit.mean, times(1.0 * (groups == k), fit.weights.mass))
        ax.plot(
            places,
            means,
            color=colour,
            marker=marker,
            linestyle=dash,
            label=f"{style.text(by.name, 12)}: {style.text(names[k], 10)}",
        )
    style.reference(ax, y=0)
    if not along.is_continuous:
        style.name_levels(ax, along.groups.levels)
    ax.margins(y=0.25)
    ax.legend(handles=ax.lines[:-1], fontsize=6)
    return style.label_axes(ax, along.name, "Mean residual")


def residuals_against_fitted(case: Case, ax: Axes) -> None:
    fit = case.fit
    residuals, codes = fit.y - fit.mean, style.quantile_bins(fit.mean, _bins(case))
    if not case.model.outcome.has_event or case.model.outcome.is_share:
        style.cloud(ax, fit.mean, residuals)
    ax.plot(style.bin_means(codes, fit.mean), style.bin_means(codes, residuals, fit.weights.mass), "o-", color=ORANGE)
    style.reference(ax, y=0)
    style.label_axes(ax, "Fitted value", "Residual")


def empirical_logit(case: Case, axis: Axis, ax: Axes) -> None:
    codes = style.quantile_bins(axis.values, _bins(case))
    events = np.bincount(codes, times(case.fit.y, case.fit.weights.mass)) + 0.5
    others = np.bincount(codes, case.fit.weights.mass) + 1 - events
    logit, margin, places = (
        np.log(events / others),
        2 * np.sqrt((1 / events + 1 / others) * case.fit.weights.inefficiency),
        style.bin_means(codes, axis.values),
    )
    style.with_bars(ax, places, logit, logit - margin, logit + margin, BLUE)
    if len(places) > 1:
        ax.plot(
            places, np.polynomial.Polynomial.fit(places, logit, 1, w=1 / margin)(places), "--", color=INK, linewidth=1
        )
    style.label_axes(ax, axis.name, "Empirical logit")


def _worst_first(case: Case) -> list[Candidate]:
    bends = case.mean.bends
    found = [bend.candidate for bend in sorted(bends.found, key=lambda bend: -bend.size)]
    curves = [bend.candidate for bend in sorted(bends.scan, key=lambda bend: bend.test.p) if bend.candidate.axis]
    first: dict[str, Candidate] = {}
    for each in found + curves + curve_candidates(case.model):
        first.setdefault(each.name, each)
    return list(first.values())


def panels(case: Case) -> list[Draw]:
    def draw(candidate: Candidate) -> Draw:
        if candidate.axis:
            return partial(partial_residuals, case, candidate, candidate.axis)
        return partial(interaction, case, candidate) if candidate.terms else partial(residuals_against_fitted, case)

    return [draw(candidate) for candidate in _worst_first(case)] or [partial(residuals_against_fitted, case)]


def sheets(case: Case, roomy: bool) -> list[Sheet]:
    most, candidates = MOST_PANELS if roomy else MOST_PANELS // 2, _worst_first(case)
    chosen = f", for the {most} that bend most" if len(candidates) > most else ""
    points = "" if _shows_rows(case) else " Points are means of groups of rows, with two standard errors."
    crossing = any(len(each.terms) == 2 and not each.axis for each in candidates[:most])
    found = [
        Sheet(
            panels(case)[:most],
            f"Each predictor's effect with the others allowed for{chosen}. The solid spline should follow the dashed "
            f"line that the model fits.{points}{' Lines for two groups that cross show an interaction.' * crossing}",
        )
    ]
    axes = [candidate.axis for candidate in candidates if candidate.axis][: MOST_PANELS // 2]
    if case.model.outcome.has_event and axes:
        caption = (
            "Empirical logits: the observed log-odds in groups of rows, not adjusted for the other predictors. "
            "The points should lie along the dashed line."
        )
        found.append(Sheet([partial(empirical_logit, case, axis) for axis in axes], caption, panel_height=1.6))
    return found
