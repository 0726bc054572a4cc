"""Figures of a Cox model: survival as observed and as adjusted, and each hazard ratio over time."""

from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from diagnostics.checks.proportional_hazards import Moving, judged_drift, moving_ratios
from diagnostics.fitting.drift import Drift
from diagnostics.model.contrasts import survival_curves
from diagnostics.model.core import Model
from diagnostics.model.survival import kaplan_meier, spells_of
from diagnostics.numerics.arrays import Array
from diagnostics.output.figures import style
from diagnostics.output.figures.choice import clearest
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.results.finding import CheckResult
from diagnostics.text.wording import listing, number

MOST_STEPS, MOST_PANELS, MOST_PERIODS, EVENTS_PER_POINT = 600, 6, 8, 20


def _time(model: Model) -> str:
    return model.named.factor(model.formula.times[-1])


def _steps(ax: Axes, curves: dict[str, tuple[Array, Array]]) -> None:
    for (name, (times, values)), (colour, _, dash) in zip(curves.items(), style.SERIES, strict=False):
        some = np.unique(np.linspace(0, len(times) - 1, MOST_STEPS).round().astype(int))
        shown = " " + style.text(name, 14, others=list(curves))
        ax.plot(times[some], values[some], color=colour, linestyle=dash, drawstyle="steps-post", label=shown)
    style.percent_axis(ax, "y")
    ax.set_xlim(left=0)


def kaplan_meier_plot(model: Model, groups: dict[str, Array], ax: Axes) -> None:
    end = spells_of(model).stop.max()
    ticks = np.array([each for each in MaxNLocator(3 if style.is_narrow(ax) else 6).tick_values(0, end) if each <= end])
    found = {name: kaplan_meier(model, np.flatnonzero(rows), ticks) for name, rows in groups.items()}
    _steps(ax, {name: (curve.index.to_numpy(), curve.to_numpy()) for name, (curve, _) in found.items()})
    lines = [
        [f"{each:g}" for each in ticks],
        *([f"({each:,.0f})" for each in at_risk] for _, at_risk in found.values()),
    ]
    ax.set_xticks(ticks, ["\n".join(each) for each in zip(*lines, strict=True)])
    style.label_axes(ax, f"{_time(model)} (and number at risk)", "Without the event")


def kaplan_meier_sheet(model: Model, name: str | None, groups: dict[str, Array]) -> Sheet:
    groups = groups or {"All": np.ones(model.rows, dtype=bool)}
    by, order = (f" by {model.named(name)}", f", for {listing(groups, 6)} in that order") if name else ("", "")
    caption = f"Kaplan-Meier survival{by}, not adjusted. Beneath each time are the numbers at risk{order}."
    return Sheet([partial(kaplan_meier_plot, model, groups)], caption, 1, 2.1 + 0.12 * len(groups))


def adjusted_plot(model: Model, name: str, ax: Axes) -> None:
    curves = survival_curves(model, name, ())
    times = np.r_[0, curves.index]
    _steps(ax, {level: (times, np.r_[1, curves[level]]) for level in curves})
    style.label_axes(ax, _time(model), "Without the event", f"By {model.named(name)}")


def adjusted_curves(model: Model, most: int) -> Sheet | None:
    caption = (
        "Adjusted survival: what the model expects, averaged over the rows, when one predictor is set to each of its "
        "levels, or to its quartiles."
    )
    names = clearest(model)[: min(most, 3)]
    return Sheet([partial(adjusted_plot, model, name) for name in names], caption, panel_height=2.0) if names else None


def ratio_plot(model: Model, drift: Drift, moving: Moving, ax: Axes) -> None:
    fit, columns = drift.fit, moving.term.columns
    begin, end = fit.spells.windows[columns[0]]
    times = drift.times[(begin < drift.times) & (drift.times <= end)]
    shares = np.linspace(0, 1, int(np.clip(len(times) // EVENTS_PER_POINT, 2, MOST_PERIODS)) + 1)
    kept, points = fit.basis.kept[drift.places(columns)], []
    constant = float(moving.difference @ np.nan_to_num(model.fit.coefficients)[kept])
    for low, high in pairwise(np.r_[begin, np.unique(np.quantile(times, shares[1:], method="lower"))]):
        estimate, covariance = drift.within(columns, low, high)
        margin, value = (
            2 * np.sqrt(moving.difference @ covariance @ moving.difference),
            constant + moving.difference @ estimate,
        )
        points += [(np.median(times[(low < times) & (times <= high)]), value, value - margin, value + margin)] * bool(
            0 < margin < 5
        )
    if not points:
        return style.message(ax, "Too few events to follow the ratio.")
    style.with_bars(ax, *np.transpose(points))
    style.reference(ax, y=constant)
    style.reference(ax, y=0, colour=style.GREY, dash=":")
    # Ratios are drawn by their logarithms, with ticks at powers of two.
    low, high = np.array(ax.get_ylim()) / np.log(2)
    step = np.ceil((high - low) / 5) if high - low > 2 else 0.5 if high - low > 1 else (high - low) / 3
    ax.set_yticks(np.arange(np.ceil(low / step), high / step) * step * np.log(2))
    ax.yaxis.set_major_formatter(
        FuncFormatter(lambda value, _: number(np.exp(np.clip(value, -99, 99)), 2 + (step < 0.2)))
    )
    ax.yaxis.set_minor_locator(NullLocator())
    return style.label_axes(ax, _time(model), "Hazard ratio", model.named(moving.term.name))


def ratio_panels(finding: CheckResult) -> list[Draw]:
    model, drift = finding.case.model, judged_drift(finding.case)
    every = sorted(
        moving_ratios(model, drift),
        key=lambda each: (each.term.name not in finding.terms, not each.term.variables & {*model.focus}),
    )
    return [partial(ratio_plot, model, drift, each) for each in every]


def ratio_sheets(finding: CheckResult) -> list[Sheet]:
    caption = (
        "Each hazard ratio in periods with equally many events, with two standard errors. The points should follow the "
        "dashed line, which is the model's one ratio. A number is compared between its high and low values."
    )
    panels = ratio_panels(finding)
    more = f" These are the {MOST_PANELS} that change most, of {len(panels)}." * (len(panels) > MOST_PANELS)
    return [Sheet(panels[:MOST_PANELS], caption + more, panel_height=1.8)]
