"""What each step of mending did to the estimates."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from diagnostics.model.core import Model
from diagnostics.model.focal import Effect, comparable_effects, counterpart, in_suitable_units
from diagnostics.model.retransform import outcome_transform
from diagnostics.numerics.arrays import Array
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Sheet
from diagnostics.results.answer import measure, stages
from diagnostics.results.journal import is_units
from diagnostics.text.wording import capitalised, listing

MOST_EFFECTS = 3


def _own_units(model: Model) -> float:
    """The average change in the outcome itself for one unit of the linear predictor; NaN if there is none."""
    if model.outcome.labels or len(model.formula.response.variables) > 1:
        return np.nan
    slope = np.average(model.family.mean_and_slopes(model.eta)[1].ravel(), weights=model.weights.mass)
    if not (found := outcome_transform(model)):
        return slope if model.formula.response.is_column else np.nan
    raw, transform = found
    small = 1e-6 * raw.std()
    return slope * np.average(small / (transform(raw + small) - transform(raw)), weights=model.weights.mass)


def _draw(numbers: Array, is_ratio: bool, across: str, title: str, ax: Axes) -> None:
    """`numbers` has an estimate and its interval for each stage."""
    if is_ratio and np.nanmax(np.abs(numbers)) > np.log(1000):
        is_ratio, across = False, f"Log of the {across.lower()}"
    estimate, low, high = (np.exp(numbers) if is_ratio else numbers).T
    places = np.arange(len(numbers))
    ax.hlines(places, low, high, color=[style.GREY] * (len(places) - 1) + [style.BLUE], linewidth=1.2)
    ax.plot(estimate[:-1], places[:-1], "o", color=style.GREY)
    ax.plot(estimate[-1:], places[-1:], "s", color=style.BLUE, markersize=4.5)
    style.reference(ax, x=float(is_ratio))
    if is_ratio and np.ptp(np.nan_to_num(numbers)) > np.log(10):
        style.logarithmic(ax)
    style.name_rows(ax, ["as fitted", *(f"step {k}" for k in places[1:])])
    style.label_axes(ax, across, title=title)


def _numbers(models: list[Model], effects: list[Effect], factors: Array) -> Array:
    return np.array([each.numbers(model) for model, each in zip(models, effects, strict=True)])[:, [0, 3, 4]] * factors


def steps_sheet(model: Model) -> Sheet | None:
    models = stages(model)
    first, scales = models[0], [(each.formula.response, each.family.link.name) for each in models]
    is_converted = len(set(scales)) > 1
    factors = np.array([[_own_units(each) if is_converted else 1.0] for each in models])
    if is_converted and not np.isfinite(factors).all():
        is_converted, factors = False, np.array([[1.0 if each == scales[-1] else np.nan] for each in scales])
    found = []
    for name in first.questions or [each for each in first.formula.predictors if not is_units(first, each)]:
        every = comparable_effects(models, [name]) if counterpart(model, name) else []
        for effects in zip(*every, strict=True) if len(set(map(len, every))) == 1 else ():
            step, contrast = in_suitable_units(first, name, max((each.contrast for each in effects), key=len))
            numbers = step * _numbers(models, list(effects), factors)
            if np.isfinite(numbers[-1, 0]):
                # Of the ends of the interval, so that a change of its width counts too.
                moved = np.nan_to_num(np.abs(numbers - numbers[-1]) / (np.ptp(numbers[-1]) or np.inf)).max()
                found.append((moved, name, first.named.in_text(contrast), numbers))
    chosen = (found if model.focus else sorted(found, key=lambda each: -each[0]))[:MOST_EFFECTS]
    outcome = first.named(first.outcome.name)
    across = f"Difference in mean {outcome}" if is_converted else capitalised(measure(model))
    is_ratio = bool(model.family.ratio_name) and not is_converted
    panels = [
        partial(_draw, numbers, is_ratio, across, f"{first.named(name)}, {contrast.removesuffix(', on average')}")
        for _, name, contrast, numbers in chosen
    ]
    caption = (
        f"What each step did to the estimate for {listing(dict.fromkeys(first.named(each[1]) for each in chosen))}"
        + ", which mending changes most" * (len(found) > len(chosen) and not model.focus)
        + ". Lines are 95% intervals, and the square is the mended model. The dashed line is no effect."
        + f" Steps on another scale are brought back to the units of {outcome} by its average slope." * is_converted
        + " A stage without a mark has no estimate on this scale."
        * any(np.isnan(each[3][:, 0]).any() for each in chosen)
    )
    return Sheet(panels, caption, panel_height=0.95 + 0.15 * max(len(models), 3)) if panels else None
