"""The focus, crude, adjusted and mended; and what each step of mending did."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks import CHECKS
from diagnostics.checks.consequences import SIGNIFICANT
from diagnostics.errors import DiagnosticsError
from diagnostics.model.building import alone
from diagnostics.model.core import Model
from diagnostics.model.focal import COLUMNS, comparable_effects, effects_of, in_suitable_units, sole_term, stated_values
from diagnostics.results.actions import readable_label
from diagnostics.text.formats import interval
from diagnostics.text.wording import capitalised, count, fixed, listing, number, p_is, percent

CRUDE, ADJUSTED, MENDED = "crude", "adjusted", "mended"
MOST_SENTENCES = 4
# An interval whose ends are this many times apart tells a reader nothing.
WIDEST_RATIO = 1e8


def as_first_fitted(model: Model) -> Model:
    return model.repairs[0].before if model.repairs else model


def focus_table(mended: Model) -> pd.DataFrame:
    """Each effect under each fit, on the scale of the coefficients."""
    fitted = as_first_fitted(mended)
    fits = {ADJUSTED: fitted} | ({MENDED: mended} if mended.repairs else {})
    every = dict(zip(fits, comparable_effects(list(fits.values())), strict=True))
    rows = []
    for name in fitted.questions:
        places = [k for k, effect in enumerate(every[ADJUSTED]) if effect.predictor == name]
        # Contrasts are stated wherever one of the fits needs them.
        is_stated = (
            not sole_term(fitted, name)
            or every[ADJUSTED][places[0]].contrast != next(effects_of(fitted, name)).contrast
        )
        crude = crude_numbers(mended, name, is_stated)
        for k, place in enumerate(places):
            last = (
                every[MENDED][place] if len(every.get(MENDED, ())) == len(every[ADJUSTED]) else every[ADJUSTED][place]
            )
            contrast = max(every[ADJUSTED][place].contrast, last.contrast, key=len)
            rows += [(name, contrast, CRUDE, *crude[k])] if len(crude) == len(places) else []
            rows += [
                (name, contrast, fit, *own[place].numbers(fits[fit]))
                for fit, own in every.items()
                if len(own) == len(every[ADJUSTED])
            ]
        if len(every.get(MENDED, every[ADJUSTED])) != len(every[ADJUSTED]) and mended.is_timed:
            rows += [(name, e.contrast, MENDED, *e.numbers(mended)) for e in every[MENDED] if e.predictor == name]
    return pd.DataFrame(rows, columns=["predictor", "contrast", "fit", *COLUMNS]).set_index("predictor")


def crude_numbers(mended: Model, name: str, is_stated: bool, form: Model | None = None) -> list[list[float]]:
    """In the predictor's first form, or that in `form`; on the mended model's rows, and with its kind of errors."""
    model = form or as_first_fitted(mended)
    if name not in model.formula.predictors or not model.is_adjusted:
        return []
    try:
        crude = alone(model, name, mended)
    except DiagnosticsError:
        return []
    return [each.numbers(crude) for each in effects_of(crude, name, stated_values(model, name) if is_stated else None)]


def measure(model: Model) -> str:
    """What an effect is called, as it is shown."""
    if model.outcome.is_zero_or_one and model.design.offset is None and model.family.link.limits[1] > 1:
        return "risk ratio" if model.family.ratio_name else "risk difference"
    if model.family.ratio_name:
        return model.family.ratio_name
    return f"difference in {model.family.unit_of(f'mean {model.named(model.outcome.name)}')}"


def is_wild(model: Model, low: float, high: float) -> bool:
    return bool(model.family.ratio_name) and high - low > np.log(WIDEST_RATIO)


def shown(
    model: Model, estimate: float, low: float, high: float, said: str = "", step: float = 1.0, as_ratio: bool = False
) -> str:
    """Such as '1.26 (1.18 to 1.34)': a ratio where the family has them, to the decimals that its interval needs."""
    values, is_ratio = step * np.array([estimate, low, high]), as_ratio or bool(model.family.ratio_name)
    with np.errstate(over="ignore"):
        estimate, low, high = np.exp(values) if is_ratio else values
    if not low < high:
        return number(estimate)
    finest = min(high - low, low) if is_ratio else (high - low) / 4
    decimals = 1 - int(np.floor(np.log10(finest))) if 1e-5 < finest < 1e9 and high < 1e9 else None
    show = number if decimals is None else partial(fixed, decimals=max(decimals, 2 * (is_ratio and high < 100)))
    return f"{show(estimate)} ({said}{interval(low, high, show)})"


def focus_sentences(model: Model, table: pd.DataFrame) -> Iterator[str]:
    fitted = as_first_fitted(model)
    effects = list(table.groupby(["predictor", "contrast"], sort=False))
    for (name, contrast), own in effects[:MOST_SENTENCES]:
        others = [fitted.named(each) for each in (*fitted.formula.predictors, *fitted.absorbed_names) if each != name]
        says = {
            CRUDE: "crude",
            ADJUSTED: f"adjusted for {listing(others, 4)}" if others else "as fitted",
            MENDED: "once mended",
        }
        parts: list[str] = []
        step, contrast = in_suitable_units(fitted, name, contrast)
        for row in own.itertuples():
            figures = shown(fitted, row.estimate, row.conf_low, row.conf_high, "95% interval " * (not parts), step)
            p = f", {p_is(row.p_value)}" if row.p_value >= 0 and row.fit != CRUDE else ""
            parts.append(f"{says[row.fit]}, {figures if np.isfinite(row.estimate) else 'no finite estimate'}{p}")
        yield f"{capitalised(measure(fitted))} for {fitted.named(name)}, {contrast}: {'; '.join(parts)}."
    if len(effects) > MOST_SENTENCES:
        yield f"The focus has {len(effects) - MOST_SENTENCES} more contrasts."


def steps_table(model: Model) -> pd.DataFrame:
    """With a focus, each step also has the effect that mending moves most, and its move in standard errors."""
    models = stages(model)
    rows = [(each.check, each.label, str(after.formula)) for each, after in zip(model.repairs, models[1:], strict=True)]
    table = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="step"), ["check", "remedy", "formula"])
    if not model.focus:
        return table
    every = comparable_effects(models)
    blank = [[np.nan] * len(COLUMNS)] * len(every[0])
    numbers = np.array(
        [
            [effect.numbers(each) for effect in own] if len(own) == len(every[0]) else blank
            for each, own in zip(models, every, strict=True)
        ]
    )
    with np.errstate(all="ignore"):
        shifts = np.diff(numbers[..., 0], axis=0) / numbers[:-1, :, 1]
    k = int(np.nan_to_num(np.abs(shifts)).sum(axis=0).argmax())
    table["effect"] = f"{every[0][k].predictor}, {every[-1][min(k, len(every[-1]) - 1)].contrast}"
    table["estimate_before"] = numbers[:-1, k, 0]
    return table.assign(**dict(zip(COLUMNS, numbers[1:, k].T, strict=True)), shift=shifts[:, k])


def fragility_sentences(model: Model, table: pd.DataFrame) -> Iterator[str]:
    for name, row in table.head(MOST_SENTENCES).iterrows():
        parts, name, outcome = [], model.named(name), model.named(model.outcome.name)
        if row["overturned_by"] > 0:
            becomes = "significant" if row["p_without"] < SIGNIFICANT else "not significant"
            size = f"{count(int(row['overturned_by']), 'row')} ({percent(row['share_of_rows'])})"
            parts.append(f"leaving out {size}, chosen to do so, makes it {becomes} ({p_is(row['p_without'])})")
        if row.get("robustness_of_significance", 0) > 0:
            parts.append(
                f"a confounder would remove it if it explained {percent(row['robustness_value'])} of what is left of "
                f"both {name} and {outcome} (robustness value), and its classical significance at "
                f"{percent(row['robustness_of_significance'])}"
            )
        if row.get("e_value_of_interval", 1) > 1:
            which = f" for {row['e_value_for']}" * (row["e_value_for"] != row["contrast"])
            which += ", from the root of the odds ratio" * bool(row["e_value_by_root"])
            parts.append(
                f"a confounder would need a risk ratio of {number(row['e_value'])} with both {name} and "
                f"{outcome} to remove it (E-value{which}), and of {number(row['e_value_of_interval'])} to "
                "bring its interval to 1"
            )
        if parts:
            yield f"For {name}, {row['contrast']}: {'; '.join(parts)}."


def stages(model: Model) -> list[Model]:
    """The model as it was fitted, and after each step."""
    return [*(repair.before for repair in model.repairs), model]


def step_labels(model: Model) -> list[str]:
    steps = zip(model.repairs, stages(model)[1:], strict=True)
    return [readable_label(repair.label, repair.before, after) for repair, after in steps]


def steps_shown(model: Model) -> pd.DataFrame:
    """For a reader: the checks by their titles, and the focus as it is reported."""
    steps = steps_table(model)
    table = pd.DataFrame(
        {"Fault": [CHECKS[name].title for name in steps["check"]], "Remedy": step_labels(model)}, steps.index
    )
    if model.focus:
        effect = steps["effect"].iloc[0]
        name = max((each for each in as_first_fitted(model).questions if effect.startswith(f"{each}, ")), key=len)
        step, contrast = in_suitable_units(as_first_fitted(model), name, effect.removeprefix(f"{name}, "))
        table[f"{capitalised(measure(model))} for {model.named(name)}, {contrast}"] = [
            "By period"
            if model.is_timed and np.isnan(row.estimate)
            else shown(model, row.estimate, row.conf_low, row.conf_high, step=step)
            for row in steps.itertuples()
        ]
    return table.rename_axis(columns="column")
