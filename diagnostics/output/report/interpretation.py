"""Coefficients in words: in the user's units and labels, as differences between rows and never as causes."""

from collections.abc import Iterator

import numpy as np

from diagnostics.checks.consequences import SIGNIFICANT
from diagnostics.design.encoding import Term
from diagnostics.design.formula import Factor
from diagnostics.model.core import Model
from diagnostics.text.wording import capitalised, label, number, quoted

MOST_SENTENCES = 6


def described(model: Model, name: str) -> str:
    """A column's name, with the label that its file gives it."""
    meaning = model.sample.table.labels.get(name)
    return f"{name} ({meaning})" if meaning else name


def _logged(factor: Factor) -> str | None:
    """The column that this factor is the natural logarithm of."""
    names = factor.variables
    return names[0] if len(names) == 1 and factor == Factor.column(names[0]).inside("log") else None


def _contrasts(model: Model, term: Term) -> Iterator[tuple[int, float, str]]:
    """Design columns, each with a step in it and the rows that such a step compares."""
    axis = next((axis for axis in model.design.axes if axis.terms == (term,)), None)
    if axis is None or axis.factor is None or axis.distinct < 2 or axis.name in model.sample.table.blocks:
        return
    name = described(model, axis.factor.straight_part.name)
    if axis.levels is not None:
        if len(term.columns) == len(axis.levels) - 1 and term.factors == (axis.factor,):
            for column, level in zip(term.columns, axis.levels[1:], strict=True):
                yield column, 1, f"rows where {name} is {quoted(level)} rather than {quoted(axis.levels[0])}"
    elif len(term.columns) == 1 and term.factors == (axis.factor,):
        low, high = axis.quantiles([0, 1])
        if original := _logged(axis.factor):
            yield term.columns[0], np.log(1.1), f"rows with 10% higher {described(model, original)}"
        elif axis.distinct == 2:
            yield (
                term.columns[0],
                high - low,
                f"rows where {name} is {label(float(high))} rather than {label(float(low))}",
            )
        else:
            step = 10 ** np.round(np.log10(axis.values.std()) - 0.15)
            step = max(step, 1) if np.all(axis.values[:1000] % 1 == 0) else step
            yield term.columns[0], step, f"rows where {name} is higher by {number(step, 1)}"


def _effect(model: Model, values: np.ndarray, loading: np.ndarray) -> str:
    """`values` are an estimate and the ends of its interval, on the scale of the linear predictor."""
    outcome, original = described(model, model.outcome.name), _logged(model.formula.response)
    if model.family.ratio_name or original:
        ratio, low, high = np.exp(np.clip(values, -700, 700))
        what = model.family.ratio_of(model.outcome, loading) if model.family.ratio_name else f"the typical {original}"
        return f"{number(ratio)} times {what} ({number(low)} to {number(high)})"
    outcome = unit if (unit := model.family.unit_of(outcome)) == outcome else f"{unit} of {outcome}"
    low, high = sorted(np.abs(values[1:]))
    return (
        f"a mean {outcome} {'higher' if values[0] > 0 else 'lower'} by {number(abs(values[0]))} "
        f"({number(low)} to {number(high)})"
    )


def in_words(model: Model) -> list[str]:
    """The most significant coefficients that can be read by themselves: those of terms in no interaction."""
    estimates, found = model.estimates, []
    interacting = {name for term in model.design.terms if len(term.factors) > 1 for name in term.variables}
    steps = {
        column: (step, rows)
        for term in model.design.terms
        if not term.variables & interacting
        for column, step, rows in _contrasts(model, term)
    }
    for k, column in enumerate(model.layout.columns):
        if column in steps and model.in_question[column] and estimates.p_value[k] < SIGNIFICANT:
            step, rows = steps[column]
            values = step * np.array([estimates.estimate[k], estimates.conf_low[k], estimates.conf_high[k]])
            found.append(
                (
                    -abs(estimates.statistic[k]),
                    f"{capitalised(rows)} have {_effect(model, values, model.layout.loadings[k])}.",
                )
            )
    return [sentence for _, sentence in sorted(found)[:MOST_SENTENCES]]
