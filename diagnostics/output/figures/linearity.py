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
from diagnostics.text.wording import listing

MOST_PANELS = 6


def _bins(case: Case) -> int:
    return int(np.clip(case.fit.information // 8, 4, 12))


def _shows_rows(case: Case) -> bool:
    """Single residuals show a curve only where they are symmetric; otherwise the means of groups do."""
    return case.model.assumes(Assumption.NORMAL_ERRORS)


def partial_residuals(case: Case, candidate: Candidate, axis: Axis, ax: Axes) -> None:
    """Mallows' (1986) augmented kind, which show the curve that the spline test finds given the other predictors."""
    fit, x, columns = case.fit, axis.values, candidate.columns()
    weights = np.ones(len(x)) if fit.row_information is None else fit.row_information
    own = fit.x[:, axis.columns] - np.average(fit.x[:, axis.columns], 0, weights)
    directions = columns @ fit.added(columns)[1]
    apart = fit.residualise(directions)
    sizes = apart.T @ fit.residuals
    # Only what is no straight line is added, so that the curve stays beside the line that was fitted.
    bend = directions @ sizes - np.average(directions @ sizes, weights=weights)
    bend -= own @ np.linalg.lstsq(own.T @ (weights[:, None] * own), own.T @ (weights * bend))[0]
    component = own @ np.nan_to_num(fit.coefficients[axis.columns])
    points = component + bend + (fit.residuals - apart @ sizes) / np.sqrt(np.maximum(weights, 1e-300))
    shown = style.thinned(x, most=200)
    if _shows_rows(case):
        style.cloud(ax, x, points, case.model.sample.frame.index)
    else:
        # Groups of equal information, since rows whose outcome is all but certain say nothing of the curve.
        codes = style.quantile_bins(x, _bins(case), weights)
        places, means = (style.bin_means(codes, each, weights) for each in (x, points))
        margin = 2 * np.sqrt(fit.scale * fit.weights.inefficiency / np.maximum(np.bincount(codes, weights), 1e-300))
        if (seen := margin < 10).any():
            style.with_bars(ax, places[seen], means[seen], (means - margin)[seen], (means + margin)[seen])
            reach = np.ptp(places[seen]) / 20
            shown = shown[(x[shown] >= places[seen].min() - reach) & (x[shown] <= places[seen].max() + reach)]
    shown = shown[np.argsort(x[shown])]
    ax.plot(x[shown], component[shown], "--", color=INK, linewidth=1)
    ax.plot(x[shown], (component + bend)[shown], color=ORANGE)
    up = "Partial residual" if _shows_rows(case) else f"Partial {fit.family.link.name}"
    style.label_axes(ax, case.model.named(axis.name), up)


def _pair_in(case: Case, candidate: Candidate) -> list[Axis]:
    """The two axes of an interaction, if it is one that can be drawn."""
    axes = [axis for term in candidate.terms for axis in case.model.design.axes if term in axis.terms]
    return axes if len(axes) == 2 and not candidate.axis else []


def interaction(case: Case, candidate: Candidate, ax: Axes) -> None:
    fit, named = case.fit, case.model.named
    along, by = sorted(_pair_in(case, candidate), key=lambda axis: (axis.levels is not None, -axis.distinct))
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
            label=" " + style.text(names[k], 10, others=names),
        )
    style.reference(ax, y=0)
    if not along.is_continuous:
        style.name_levels(ax, along.groups.levels)
    style.label_axes(ax, named(along.name), "Mean residual", f"By {named(by.name)}")


def residuals_against_fitted(case: Case, ax: Axes) -> None:
    fit = case.fit
    residuals, codes = fit.y - fit.mean, style.quantile_bins(fit.mean, _bins(case))
    if not case.model.outcome.has_event or case.model.outcome.is_share:
        style.cloud(ax, fit.mean, residuals, case.model.sample.frame.index)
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
    style.label_axes(ax, case.model.named(axis.name), "Empirical logit")


def _worst_first(case: Case) -> list[Candidate]:
    bends = case.mean.bends
    found = [bend.candidate for bend in sorted(bends.found, key=lambda bend: -bend.size)]
    curves = [bend.candidate for bend in sorted(bends.scan, key=lambda bend: bend.test.p) if bend.candidate.axis]
    first: dict[str, Candidate] = {}
    for each in found + curves + curve_candidates(case.model):
        first.setdefault(each.name, each)
    return list(first.values())


def _shown(case: Case) -> list[tuple[Draw, str, str]]:
    """Each panel, with its kind and what it is of."""
    found: dict[tuple[str, str], Draw] = {}
    for each in _worst_first(case):
        if each.axis:
            found["curve", case.model.named(each.axis.name)] = partial(partial_residuals, case, each, each.axis)
        elif pair := _pair_in(case, each):
            found["pair", " with ".join(case.model.named(axis.name) for axis in pair)] = partial(
                interaction, case, each
            )
        else:
            found["fitted", ""] = partial(residuals_against_fitted, case)
    found = found or {("fitted", ""): partial(residuals_against_fitted, case)}
    return [(draw, *key) for key, draw in found.items()]


def panels(case: Case) -> list[Draw]:
    return [draw for draw, _, _ in _shown(case)]


def sheets(case: Case, roomy: bool) -> list[Sheet]:
    most = MOST_PANELS if roomy and len(case.mean.bends.found) > MOST_PANELS // 2 else MOST_PANELS // 2
    every = _shown(case)
    curves, pairs, fitted = (
        [name for _, of, name in every[:most] if of == kind] for kind in ("curve", "pair", "fitted")
    )
    points = "" if _shows_rows(case) else " Points are means of groups of rows, with two standard errors."
    parts = [
        f"The effect of {listing(curves)}, with the other predictors allowed for: the solid curve should follow the "
        f"dashed line that the model fits.{points}" * bool(curves),
        f"Mean residuals for {listing(pairs)}: lines that cross show an interaction." * bool(pairs),
        "Residuals against the fitted values: their joined means should stay near zero." * bool(fitted),
        f"These are the {most} that depart most, of {len(every)}." * (len(every) > most),
    ]
    found = [Sheet([draw for draw, _, _ in every[:most]], " ".join(filter(None, parts)))]
    axes = [candidate.axis for candidate in _worst_first(case) if candidate.axis][: MOST_PANELS // 2]
    # They ignore the other predictors, so they are no evidence for an alarm.
    if case.model.outcome.has_event and axes and not roomy:
        caption = (
            "Empirical logits: the observed log-odds in groups of rows, not adjusted for the other predictors. "
            "The points should lie along the dashed line."
        )
        found.append(Sheet([partial(empirical_logit, case, axis) for axis in axes], caption, panel_height=1.6))
    return found
