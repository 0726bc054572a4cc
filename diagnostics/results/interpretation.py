"""Effects in words: in the user's units and labels, as differences between rows and never as causes."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from diagnostics.checks.consequences import SIGNIFICANT
from diagnostics.checks.grading import ALARM_P
from diagnostics.design.formula import Factor
from diagnostics.design.spells import window_of
from diagnostics.model.contrasts import contrast
from diagnostics.model.core import Model
from diagnostics.model.effects import settings_of, variables
from diagnostics.model.focal import Effect, against, effects_of, round_step, sole_term, stated_values
from diagnostics.results.answer import is_wild, measure, shown
from diagnostics.results.journal import is_units
from diagnostics.text.wording import capitalised, label, number, percent, quoted, told_apart

GRID = np.linspace(0.05, 0.95, 10)
# A curve turns if it goes back by this share of the way that it goes forward.
CLEAR_TURN = 0.3


def _logged(factor: Factor) -> str | None:
    """The column that this factor is the natural logarithm of."""
    names = factor.variables
    return names[0] if len(names) == 1 and factor == Factor.column(names[0]).inside("log") else None


def _compared(model: Model, effect: Effect) -> tuple[float, str]:
    """What the effect is multiplied by, and the rows that it then compares."""
    name, term = model.named(effect.predictor), sole_term(model, effect.predictor)
    if effect.versus:
        value, first = (
            quoted(each) if isinstance(each, str) and not each.isdigit() else each for each in effect.versus
        )
        if isinstance(value, float) and isinstance(first, float) and (value % 1 or first % 1):
            value, first = told_apart(value, first)
        # A level of a comparison, such as x > 1, is no value of the predictor.
        subject = model.named(term.name) if term and term.factors[0].straight_part.name != effect.predictor else name
        return 1.0, f"where {subject} is {against(value, first, 'rather than')}"
    if term is None or len(term.factors) > 1 or len(term.columns) > 1:
        return 1.0, f"for {name} ({model.named.in_text(effect.contrast)})"
    if _logged(term.factors[0]):
        return np.log(2), f"for each doubling of {name}"
    if term.factors[0] == Factor.column(effect.predictor).inside("log1p"):
        return np.log(2), f"for each doubling of 1 + {name}"
    step = round_step(model.design.x[:, term.columns[0]])
    return step, f"for each rise of {number(step, 1)} in {model.named(term.name)}"


def _subject(model: Model, effect: Effect) -> str:
    outcome, original = model.named(model.outcome.name), _logged(model.formula.response)
    if measure(model).startswith("risk"):
        return f"the risk of {outcome}"
    if model.family.ratio_name:
        loading = model.layout.loadings[np.flatnonzero(effect.gradient)[0]]
        return model.family.ratio_of(replace(model.outcome, name=outcome), loading)
    if original:
        return f"the typical {model.named(original)}"
    return f"the mean {outcome}" if (unit := model.family.unit_of(outcome)) == outcome else f"the {unit} of {outcome}"


def sentence(model: Model, effect: Effect, turns: bool = False) -> str:
    estimate, _, p, low, high = effect.numbers(model)
    step, rows = _compared(model, effect)
    if not np.isfinite(estimate):
        return f"No difference can be estimated {rows}."
    subject, values = _subject(model, effect), step * np.array([estimate, low, high])
    if is_wild(model, *values[1:]):
        size, ends = f"{'higher' if estimate > 0 else 'lower'}, by a factor too unstable to state,", ""
    elif model.family.ratio_name or _logged(model.formula.response):
        size, _, ends = shown(model, estimate, low, high, step=step, as_ratio=True).rstrip(")").partition(" (")
        size = f"{size} times as high"
    else:
        is_clear = not low < 0 < high
        unsigned = np.r_[abs(values[0]), np.sort(np.abs(values[1:]))] if is_clear else values
        size, _, ends = shown(model, *unsigned).rstrip(")").partition(" (")
        size = f"{size.lstrip('−')} {'higher' if estimate > 0 else 'lower'}"
        ends = ends if is_clear else ends.lstrip("−").replace(" to ", " lower to ") + " higher"
    return (
        f"{capitalised(subject)} {'are' if subject.startswith('the odds') else 'is'} {size} {rows}"
        + effect.part.replace(", ", ", at times ", 1) * model.is_timed
        + f", along a curve{' that rises and falls' * turns}" * _is_curved(model, effect.predictor)
        + (f" (95% interval {ends})" if ends else "")
        + (", but the data are also consistent with no difference." if p >= SIGNIFICANT else ".")
    )


def _as_risks(model: Model, effect: Effect) -> str:
    """Odds are hard to picture."""
    name = effect.predictor
    if (
        not (effect.versus and (model.outcome.has_event or model.is_timed) and name in variables(model))
        or model.diverged
    ):
        return ""
    known = {label(each): each for each in stated_values(model, name)}
    if not {*map(label, effect.versus)} <= known.keys():
        return ""
    row = contrast(model, name, [known[label(each)] for each in effect.versus[::-1]], None, "difference").iloc[0]
    by = f" by time {label(spells.horizon)}" if (spells := model.design.spells) else ""
    return f" As risks{by}, that is {percent(row['at_value'], 1)} against {percent(row['at_reference'], 1)}."


def _is_curved(model: Model, name: str) -> bool:
    terms = [term for term in model.design.terms if term.variables == {name}]
    return (
        name in variables(model)
        and settings_of(model, name) is None
        and sum(len(t.columns) for t in terms if not window_of(t.factors[0])) > 1
    )


def _across_a_turn(model: Model, name: str) -> Effect | None:
    """From a curve's lowest point to its highest, if it turns. Its quartiles might then be alike, and tell nothing."""
    if (
        not _is_curved(model, name)
        or (model.design.spells and model.design.spells.has_periods)
        or model.diverged
        or len(model.outcome.labels) > 2
    ):
        return None
    grid = np.unique(np.quantile(model.sample.frame[name].to_numpy(float), GRID, method="nearest")).tolist()
    heights = np.array(
        [0, *(effect.gradient @ np.nan_to_num(model.estimates.estimate) for effect in effects_of(model, name, grid))]
    )
    rise, fall = (np.diff(sign * heights).clip(0).sum() for sign in (1, -1))
    if not min(rise, fall) > CLEAR_TURN * max(rise, fall):
        return None
    effect = next(effects_of(model, name, [grid[heights.argmin()], grid[heights.argmax()]]))
    # The two points were picked for their difference, so the evidence must be strong.
    return effect if effect.numbers(model)[2] < ALARM_P else None


def of_the_focus(model: Model, most: int) -> Iterator[str]:
    effects = [effect for name in model.questions for effect in effects_of(model, name)]
    for effect in effects[:most]:
        yield sentence(model, effect) + (_as_risks(model, effect) if len(effects) == 1 else "")
    if len(effects) == 1 and (turn := _across_a_turn(model, effects[0].predictor)):
        yield sentence(model, turn, turns=True)
    if len(effects) > most:
        yield f"The table below has {len(effects) - most} more."


def clearest(model: Model, most: int, but_for: Collection[str] = ()) -> list[str]:
    """The most significant effect of each of a few predictors."""
    found = []
    for name in model.formula.predictors:
        if name not in but_for and name not in model.sample.table.blocks and not is_units(model, name):
            turn = _across_a_turn(model, name)
            tested = ((effect.numbers(model), effect) for effect in ([turn] if turn else effects_of(model, name)))
            clear = [
                (abs(each[0] / each[1]), effect, bool(turn))
                for each, effect in tested
                if each[2] < SIGNIFICANT and each[1]
            ]
            found += sorted(clear, key=lambda each: -each[0])[:1]
    return [sentence(model, effect, turns) for _, effect, turns in sorted(found, key=lambda each: -each[0])[:most]]
