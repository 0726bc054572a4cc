"""A predictor's effect on the scale of the coefficients, in a form that holds through any curve or interaction."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.data.table import is_labels, with_columns
from diagnostics.data.weights import at
from diagnostics.design.encoding import Term
from diagnostics.design.formula import Derived, sources_of
from diagnostics.design.spells import period_in_words, window_of
from diagnostics.model.core import Model
from diagnostics.model.effects import Average, settings_of
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered
from diagnostics.text.wording import label, number, told_apart

COLUMNS = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]
# With an SD between these, one unit of a predictor is a step that shows in two or three decimals.
SMALL_SPREAD, LARGE_SPREAD = 0.3, 30


class Effect(NamedTuple):
    predictor: str
    contrast: str
    gradient: Array
    """What the coefficients are multiplied by."""
    level: str | None = None
    """The level that is set against the first, if the predictor has levels."""
    part: str = ""
    """Which class or boundary it is for, as that ends the contrast."""
    versus: tuple[object, object] | None = None
    """The two values that it compares, if it is no slope."""

    def numbers(self, model: Model) -> list[float]:
        """In the order of COLUMNS."""
        estimates, used = model.estimates, np.flatnonzero(self.gradient)
        if len(used) == 1 and self.gradient[used[0]] == 1:
            # Bootstrap intervals are not Wald's.
            return [float(getattr(estimates, name)[used[0]]) for name in COLUMNS]
        is_lost = model.diverged and model.diverged.diverged[used].any()
        value = np.nan if is_lost or not len(used) else self.gradient @ np.nan_to_num(estimates.estimate)
        found = Average(np.array([value]), self.gradient[None]).estimates(model)
        return [float(getattr(found, name)[0]) for name in COLUMNS]


def sole_term(model: Model, name: str) -> Term | None:
    """The predictor's one term, if each of its coefficients is an effect by itself."""
    if name not in model.formula.predictors:
        return next(term for term in model.design.terms if term.name == name)
    terms = [term for term in model.design.terms if name in term.variables]
    if len(terms) != 1 or len(terms[0].factors) > 1:
        return None
    if name in model.sample.table.blocks or len(terms[0].columns) == 1:
        return terms[0]
    return next(
        (terms[0] for a in model.design.axes if a.terms == (terms[0],) and a.levels and a.distinct > len(a.columns)),
        None,
    )


def by_period(model: Model, name: str) -> bool:
    """Whether the predictor has a plain effect in each of some periods, and no other."""
    terms = [term for term in model.design.terms if name in term.variables]
    return all(len(term.factors) == 1 and window_of(term.factors[0]) for term in terms)


def stated_values(model: Model, name: str) -> list[object]:
    """A predictor's levels; or its quartiles, or the nearest quantiles beyond them that differ."""
    if (levels := settings_of(model, name)) is not None:
        return levels
    ordered = Ordered.of(model.sample.frame[name].to_numpy(dtype=float), model.weights.mass)
    # Values that occur, so that they hold for a count, and for a number that a remedy makes a factor.
    pairs = (
        ordered[np.rint(np.array([share, 1 - share]) * (len(ordered) - 1)).astype(int)]
        for share in (0.25, 0.1, 0.01, 0)
    )
    return list(next((pair for pair in pairs if pair[0] < pair[1]), ordered.values[[0, -1]]).tolist())


def against(value: object, first: object, word: str = "against") -> str:
    if isinstance(value, float) and isinstance(first, float) and max(len(label(value)), len(label(first))) > 7:
        return f" {word} ".join(told_apart(value, first))
    return f"{label(value)} {word} {label(first)}"


def _mean_design(model: Model, name: str, value: object, chosen: Array | slice) -> Array:
    terms, encoding = [term for term in model.design.terms if name in term.variables], model.design.encoding
    is_alone = all(term.variables == {name} for term in terms)
    frame = model.sample.frame.head(1) if is_alone else model.population.frame.iloc[chosen]
    dtype = frame[name].dtype if is_labels(frame[name]) else None
    frame = with_columns(frame, {name: pd.Series(value, index=frame.index, dtype=dtype)})
    values = {factor: encoding.unchecked(factor, frame) for term in terms for factor in term.factors}
    columns, mean = encoding.columns_for(values, {term.factors for term in terms}), np.zeros(len(model.design.names))
    mean[[k for term in terms for k in term.columns]] = np.average(
        columns, 0, None if is_alone else at(model.population.weights.mass, chosen)
    )
    return mean


def _for_each_class(
    model: Model, name: str, contrast: str, change: Array, level: str | None, versus: tuple[object, object] | None
) -> Iterator[Effect]:
    """Several classes can have a coefficient each for one design column, and so can several periods."""
    if (spells := model.design.spells) and np.isfinite(windows := spells.windows[change != 0]).any():
        for begin, end in pairwise(np.unique(np.r_[-np.inf, windows.ravel(), np.inf])):
            part, acts = (
                f", {period_in_words(begin, end)}",
                (spells.windows[:, 0] <= begin) & (end <= spells.windows[:, 1]),
            )
            if (change * acts).any():
                yield Effect(name, contrast + part, change * acts, level, part, versus)
        return
    layout = model.layout
    used = change[layout.columns] != 0
    loadings = layout.loadings[used] != 0
    shared = bool(loadings.all())
    for k in range(1 if shared else layout.loadings.shape[1]):
        own = layout.loadings[:, k] != 0
        first = int(np.argmax(used & own & ~(layout.loadings != 0).all(axis=1)))
        part = layout.names[first].replace(model.design.names[layout.columns[first]], "", 1).strip(" :|[]()")
        part = "" if shared else f", for {part}"
        yield Effect(name, contrast + part, change[layout.columns] * own, level, part, versus)


def effects_of(
    model: Model, name: str, values: Sequence[object] | None = None, chosen: Array | slice = slice(None)
) -> Iterator[Effect]:
    """Its coefficients, if they can be read alone. Otherwise, or with `values`, contrasts averaged over the rows."""
    if values is None and (term := sole_term(model, name)):
        axis = next((axis for axis in model.design.axes if axis.terms == (term,)), None)
        factor, unit = term.factors[0], np.eye(1, len(model.design.names))[0]
        levels = (
            axis.groups.levels
            if axis and (axis.levels or (tuple(axis.quantiles([0, 1])) == (0, 1) and axis.distinct == 2))
            else ()
        )
        for k, column in enumerate(term.columns):
            level = (
                levels[k + 1]
                if len(levels) == len(term.columns) + 1 and name not in model.sample.table.blocks
                else None
            )
            contrast = f"{level} against {levels[0]}" if level is not None else "per unit"
            if len(term.factors) > 1:
                contrast = "interaction" if model.design.names[column] == name else model.design.names[column]
            elif len(term.columns) > 1 and level is None:
                contrast = model.design.names[column]
            elif factor.straight_part.name != name:
                contrast += f" {'of' if level is None else 'in'} {factor.code}"
            versus = None if level is None or len(term.factors) > 1 else (level, levels[0])
            yield from _for_each_class(model, name, contrast, np.roll(unit, column), level, versus)
        return
    first, *others = stated_values(model, name) if values is None else values
    base, has_levels = _mean_design(model, name, first, chosen), settings_of(model, name) is not None
    averaged = any(len(term.variables) > 1 for term in model.design.terms if name in term.variables)
    for value in others:
        contrast, change = (
            against(value, first) + ", on average" * averaged,
            _mean_design(model, name, value, chosen) - base,
        )
        # A centred partner averages to zero, but for rounding.
        change[np.abs(change) < 1e-10 * model.design.x.std(axis=0)] = 0
        change[np.abs(change - 1) < 1e-12] = 1
        yield from _for_each_class(model, name, contrast, change, label(value) if has_levels else None, (value, first))


def round_step(values: Array) -> float:
    """A power of ten near their SD, and no less than 1 for whole numbers."""
    return max(10 ** np.floor(np.log10(values.std() or 1) + 0.2), float(not np.any(values % 1)))


def in_suitable_units(model: Model, name: str, contrast: str) -> tuple[float, str]:
    """The step in a predictor that a reader is given its slope for, and the contrast in those words."""
    term = sole_term(model, name) if contrast.startswith("per unit") and name in model.formula.predictors else None
    if term is None or not term.factors[0].is_column:
        return 1.0, contrast
    values = model.design.x[:, term.columns[0]]
    if SMALL_SPREAD <= values.std() < LARGE_SPREAD:
        return 1.0, contrast
    step = round_step(values)
    return step, contrast if step == 1 else contrast.replace("unit", number(step, 1), 1)


def counterpart(model: Model, name: str) -> str | None:
    """What a predictor or a term of another model is called in this one. Differencing gives it a new name."""
    known = (*model.formula.predictors, *(term.name for term in model.design.terms))
    if name in known:
        return name
    return next((each for each in model.formula.predictors if sources_of([name]) == sources_of([each])), None)


def comparable_effects(models: Sequence[Model], predictors: Sequence[str] | None = None) -> list[list[Effect]]:
    """The first model's focus, or these predictors, in each of them; stated so that it is one quantity in all."""
    found: list[list[Effect]] = [[] for _ in models]
    for name in models[0].questions if predictors is None else predictors:
        names = [counterpart(each, name) or name for each in models]
        terms = [sole_term(each, own) for each, own in zip(models, names, strict=True)]
        is_same = all(
            term and terms[0] and (term.factors == terms[0].factors or (isinstance(own, Derived) and own != name))
            for term, own in zip(terms, names, strict=True)
        )
        values = None if is_same or len(set(names)) > 1 else stated_values(models[0], name)
        for effects, each, own in zip(found, models, names, strict=True):
            effects += effects_of(each, own, values)
    return found
