"""Figures of the residuals: their shape, spread, dependence, influence and calibration."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from diagnostics.checks import goodness_of_fit
from diagnostics.checks.case import Case
from diagnostics.checks.correlation import Series
from diagnostics.checks.grading import ALARM_P
from diagnostics.checks.influence import largest_moves, named_group, rows_at_fault
from diagnostics.checks.normality import raw_shape
from diagnostics.checks.outliers import HARMFUL_SHIFT
from diagnostics.data.weights import at, times
from diagnostics.design.axes import Axis
from diagnostics.fitting.fit import FITTED, Fit
from diagnostics.model.core import Model
from diagnostics.model.tables import quantile_residuals
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.numerics.ordered import Ordered
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.output.figures.style import BLUE, GREY, INK, ORANGE, PALE
from diagnostics.results.finding import CheckResult
from diagnostics.text.wording import listing, rows_named


def quantile_plot(case: Case, ax: Axes) -> None:
    shape = raw_shape(case.fit)
    rows = case.model.sample.frame.index[case.fit.active]
    _normal_quantiles(shape.z, shape.values, rows, "Standardised residual", ax)


def randomised_plot(model: Model, ax: Axes) -> None:
    values = np.asarray(quantile_residuals(model))
    z = Ordered.of(values, model.weights.multiplicity)
    _normal_quantiles(z, values, model.sample.frame.index, "Quantile residual", ax)


def _normal_quantiles(z: Ordered, unsorted: Array, rows: pd.Index, name: str, ax: Axes) -> None:
    n = len(z)
    tail = np.geomspace(1, max(n // 2, 1), 300).round().astype(int)
    ranks = np.unique(
        np.r_[1 : min(n, 40) + 1, tail, n + 1 - tail, max(n - 40, 1) : n + 1, np.linspace(1, n, 300).astype(int)]
    )
    expected = special.ndtri((ranks - 0.375) / (n + 0.25))
    low, high = (special.ndtri(special.betaincinv(ranks, n + 1 - ranks, p)) for p in (ALARM_P / 2, 1 - ALARM_P / 2))
    ax.fill_between(expected, low, high, color=PALE, linewidth=0)
    ax.plot(expected, expected, "--", color=INK, linewidth=0.8)
    places = ranks - 1 if z.counts is None else np.searchsorted(z.values, z[ranks - 1])
    named = rows[np.argsort(unsorted)[places]] if len(z.values) == len(rows) else None
    style.cloud(ax, expected, z[ranks - 1], named, BLUE, alpha=1, markersize=3.5 if n < 60 else 2)
    style.label_axes(ax, "Normal quantile", name)


def residual_histogram(case: Case, ax: Axes) -> None:
    z = raw_shape(case.fit).z
    ax.stairs(
        *np.histogram(z.values, int(np.clip(np.sqrt(len(z.values)), 6, 50)), weights=z.counts, density=True),
        fill=True,
        color=PALE,
    )
    grid = np.linspace(-3.5, 3.5, 100)
    ax.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), "--", color=INK, linewidth=1)
    style.label_axes(ax, "Standardised residual", "Density")


def normality_sheets(case: Case, roomy: bool) -> list[Sheet]:
    caption = (
        "The residuals against normal quantiles, and their histogram beside the normal curve. The points should stay "
        f"within the band, which holds each normal quantile {100 * (1 - ALARM_P):g}% of the time."
    )
    return [Sheet([partial(quantile_plot, case), partial(residual_histogram, case)], caption)]


def grouped_along(fit: Fit, axis: Axis | None, ax: Axes) -> tuple[Array, Array, Array]:
    """Each free row's place along an axis or the fitted values, its group, and the groups' places."""
    if axis is None or axis.is_continuous:
        x = (fit.mean if axis is None else axis.values)[fit.free]
        codes = style.quantile_bins(x, int(np.clip(len(x) // 12, 2, 10)))
        return x, codes, style.bin_means(codes, x)
    codes = axis.groups.codes[fit.free]
    style.name_levels(ax, axis.groups.levels)
    return codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(codes)), codes, np.arange(codes.max() + 1)


def scale_location(case: Case, axis: Axis | None, ax: Axes) -> None:
    fit, counts = case.fit, at(case.fit.weights.multiplicity, case.fit.free)
    size = np.sqrt(np.abs(fit.adjusted_residuals) / np.sqrt(fit.scale))[fit.free]
    x, codes, places = grouped_along(fit, axis, ax)
    style.cloud(ax, x, size, case.model.sample.frame.index[fit.free])
    style.reference(ax, y=float(np.average(size, weights=counts)))
    ax.plot(
        places, style.bin_means(codes, size, counts), "o-" if axis is None or axis.is_continuous else "o", color=ORANGE
    )
    style.label_axes(ax, "Fitted value" if axis is None else case.model.named(axis.name), "√|std. residual|")


def _leading(case: Case) -> list[Axis | None]:
    axes = dict.fromkeys(pattern.axis for pattern in (*case.spread.found, *case.spread.scanned))
    leading = [None if axis.name == FITTED else axis for axis in axes][: max(min(len(case.spread.found), 2), 1)]
    leading += [None] if None not in leading else [axis for axis in axes if axis.name != FITTED][: 2 - len(leading)]
    return leading


def axes_named(case: Case, axes: list[Axis | None]) -> str:
    return listing("the fitted values" if axis is None else case.model.named(axis.name) for axis in axes)


def spread_panels(case: Case) -> list[Draw]:
    return [partial(scale_location, case, axis) for axis in _leading(case)]


def spread_sheets(case: Case, roomy: bool) -> list[Sheet]:
    caption = (
        f"The size of the residuals against {axes_named(case, _leading(case))}. "
        "The group means (large dots) should follow the dashed level line."
    )
    return [Sheet(spread_panels(case), caption)]


def _named_rows(case: Case) -> np.ndarray:
    return rows_at_fault(case, named_group(case))


def _mark(case: Case, ax: Axes, x: Array, y: Array, leading: list[int]) -> None:
    """Labels go first to the rows in `leading`, then to those that the verdict names, as far as there is room."""
    named, rows = _named_rows(case), case.model.sample.frame.index
    others = np.isin(np.arange(len(x)), named, invert=True)
    style.cloud(ax, x[others], y[others], rows[others])
    style.cloud(ax, x[named], y[named], rows[named], ORANGE, "s", markersize=4, alpha=1)
    ax.margins(0.1)
    spans, placed = np.array([np.ptp(values[np.isfinite(values)]) or 1 for values in (x, y)]), list[Array]()
    for row in dict.fromkeys([*leading, *named[:4]]):
        spot, name = np.array([x[row], y[row]]) / spans, style.text(rows[row], 14)
        room = (0.08 + 0.05 * len(name), 0.11)
        if np.isfinite(spot).all() and all((np.abs(spot - other) > room).any() for other in placed):
            placed.append(spot)
            left = x[row] > np.nanmin(x) + spans[0] / 2
            side: Any = {"textcoords": "offset points", "ha": "right" if left else "left", "fontsize": 7}
            ax.annotate(name, (x[row], y[row]), (-4 if left else 4, 2 if y[row] >= 0 else -8), **side)


def _largest(values: Array, how_many: int = 1) -> list[int]:
    return pd.Series(values).nlargest(how_many).index.tolist()


def _unchecked(case: Case) -> Array:
    """Named rows that the fit must pass through. No number measures their influence, since without them it is lost."""
    named = _named_rows(case)
    return named[~case.fit.free[named]]


def leverage_plot(case: Case, ax: Axes) -> None:
    fit = case.fit
    student = np.clip(np.where(fit.active, np.nan_to_num(fit.deletions.studentised_residuals), np.nan), -1e3, 1e3)
    cook = np.where(fit.active, np.nan_to_num(fit.deletions.cooks_distance, nan=np.inf), 0)
    _mark(case, ax, fit.leverage, student, [*_largest(cook), *_largest(np.abs(student), 2), *_largest(fit.leverage)])
    style.reference(ax, y=0)
    style.label_axes(ax, "Leverage", "Studentised residual")


def dfbetas_plot(case: Case, ax: Axes) -> None:
    moves, unchecked = np.minimum(np.nan_to_num(largest_moves(case)), 1e3), _unchecked(case)
    moves[unchecked] = top = 1.5 * max(moves.max(), HARMFUL_SHIFT)
    _mark(case, ax, np.arange(1.0, len(moves) + 1), moves, _largest(moves, 3))
    if len(unchecked):
        ticks = [tick for tick in ax.get_yticks() if 0 <= tick < 0.8 * top]
        ax.set_yticks([*ticks, top], [*(f"{tick:g}" for tick in ticks), "∞"])
        ax.lines[-1].rows = None  # type: ignore[attr-defined]
    style.reference(ax, y=HARMFUL_SHIFT)
    style.label_axes(ax, "Position among the rows used", "Largest |DFBETAS|")


def influence_sheets(case: Case, roomy: bool) -> list[Sheet]:
    named, unchecked = (case.model.sample.labels(rows) for rows in (_named_rows(case), _unchecked(case)))
    caption = (
        "Rows with both high leverage and a large residual can move the fit (first panel). A row above the dashed line "
        "moves a coefficient by more than its standard error (second panel). The most extreme rows are labelled."
    )
    caption += f" Squares mark {rows_named(named)}." if named else ""
    caption += f" Without {rows_named(unchecked)} there is no slope at all, which is drawn as ∞." if unchecked else ""
    return [Sheet([partial(leverage_plot, case), partial(dfbetas_plot, case)], caption)]


def correlogram(case: Case, ax: Axes) -> None:
    series = Series.of(case.fit, case.model.dependence)
    lags = np.arange(1, int(np.clip(len(series.values) // 4, 1, 20)) + 1)
    band = -special.ndtri(ALARM_P / 2) / np.sqrt(max(series.pairs, 1))
    ax.axhspan(-band, band, color=PALE, linewidth=0)
    values = np.array([series.autocorrelation(int(lag)) for lag in lags])
    style.with_bars(ax, lags, values, 0 * values, values)
    style.reference(ax, y=0, dash="-")
    style.label_axes(ax, "Lag", "Autocorrelation")


def residuals_in_order(case: Case, ax: Axes) -> None:
    time, fit = case.model.dependence.time, case.fit
    x = np.arange(1.0, len(fit.y) + 1) if time is None else time + 1.0
    codes = style.quantile_bins(x, int(np.clip(len(x) // 8, 2, 60)))
    style.cloud(ax, x, fit.y - fit.mean, case.model.sample.frame.index)
    ax.plot(style.bin_means(codes, x), style.bin_means(codes, fit.y - fit.mean, fit.weights.mass), color=ORANGE)
    style.reference(ax, y=0)
    style.label_axes(
        ax, "Position in the data" if time is None else f"Rank of {case.model.named(case.model.spec.order)}", "Residual"
    )


def cluster_means(case: Case, ax: Axes) -> None:
    cluster, fit = case.model.dependence.cluster, case.fit
    assert cluster is not None
    counts = fit.weights.cases
    z = np.sort(
        group_sums(times(fit.case_residuals, counts), cluster) / np.sqrt(np.bincount(cluster, counts) * fit.scale)
    )
    style.cloud(ax, special.ndtri((np.arange(len(z)) + 0.5) / len(z)), z, None, BLUE)
    style.diagonal(ax)
    style.label_axes(ax, "Expected if rows are independent", "Cluster's mean residual (z)")


def independence_panels(case: Case) -> list[Draw]:
    dependence = case.model.dependence
    panels: list[Draw] = [partial(correlogram, case)] * (dependence.time is not None)
    panels += [partial(cluster_means, case)] * (dependence.cluster is not None)
    return panels + [partial(residuals_in_order, case)] * (dependence.time is not None or not panels)


def independence_sheets(case: Case, roomy: bool) -> list[Sheet]:
    dependence = case.model.dependence
    parts = ["Autocorrelations should stay within the band."] * (dependence.time is not None)
    parts += ["The clusters' mean residuals should follow the dashed line; a steeper run shows clustering."] * (
        dependence.cluster is not None
    )
    parts += ["The residuals should not drift or repeat along the rows."] * (dependence.time is not None or not parts)
    return [Sheet(independence_panels(case), " ".join(parts))]


def binned_plot(fit: Fit, ax: Axes) -> None:
    bins = goodness_of_fit.binned_residuals(fit)
    outside = goodness_of_fit.outside(bins)
    ax.fill_between(bins["risk"], bins["low"], bins["high"], color=PALE, linewidth=0)
    ax.plot(bins["risk"][~outside], bins["residual"][~outside], "o", color=BLUE, markersize=3)
    ax.plot(bins["risk"][outside], bins["residual"][outside], "s", color=ORANGE)
    style.reference(ax, y=0)
    style.percent_axis(ax, "xy")
    style.label_axes(ax, "Fitted risk", "Observed minus fitted")


def risk_groups_plot(fit: Fit, ax: Axes) -> None:
    groups = goodness_of_fit.risk_groups(fit, 10)
    fitted, observed, margin = (
        values / groups["rows"] for values in (groups["expected"], groups["observed"], 2 * np.sqrt(groups["variance"]))
    )
    ax.vlines(fitted, (fitted - margin).clip(0), (fitted + margin).clip(upper=1), color=GREY, linewidth=0.8)
    ax.plot(fitted, observed, "o", color=BLUE)
    style.diagonal(ax)
    style.percent_axis(ax, "xy")
    style.label_axes(ax, "Fitted risk", "Observed frequency")


def _judged_fit(finding: CheckResult) -> Fit:
    return goodness_of_fit.judged_fit(finding.examination.model, finding.case)


def binned_panel(finding: CheckResult) -> Draw:
    return partial(binned_plot, _judged_fit(finding))


def fit_sheets(finding: CheckResult) -> list[Sheet]:
    caption = (
        "Binned residuals, of which about 95% should lie in the band with no pattern (first panel), and the "
        "Hosmer-Lemeshow groups, which should lie on the dashed line as closely as chance allows (second panel)."
    )
    return [Sheet([binned_panel(finding), partial(risk_groups_plot, _judged_fit(finding))], caption)]
