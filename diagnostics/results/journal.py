"""Tables for a paper, as text: one model with its levels and counts, or several side by side."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.data.weights import times
from diagnostics.design.expressions import Labels
from diagnostics.design.undeclared import MANY_GROUPS
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.model.core import Model
from diagnostics.model.effects import settings_of
from diagnostics.model.focal import Effect, effects_of, sole_term
from diagnostics.numerics.arrays import Array
from diagnostics.results.answer import crude_numbers, measure, shown
from diagnostics.text.wording import capitalised, count, label, listing, p_value

REFERENCE = "Reference"


class Cells(NamedTuple):
    frame: pd.DataFrame
    note: str


def _cell(model: Model, effect: Effect) -> tuple[str, str]:
    estimate, _, p, low, high = effect.numbers(model)
    return shown(model, estimate, low, high), "" if np.isnan(p) else p_value(p)


def _name(model: Model, name: str, labels: Mapping[str, str]) -> str:
    return labels.get(name) or model.sample.table.labels.get(name) or str(name)


def _counts(model: Model, chosen: Array | float = 1.0) -> dict[str, str]:
    """`chosen` is a mask of the population's rows."""
    rows = model.population
    heads = times(np.ones(len(rows.y)) * chosen, rows.weights.heads) / rows.copies
    has_events = model.outcome.has_event or model.outcome.is_zero_or_one or model.family.measure(rows.y) == "counts"
    return {"N": f"{heads.sum():,.0f}"} | ({"Events": f"{heads @ rows.y:,.0f}"} if has_events else {})


def _levels(model: Model, name: str, effects: list[Effect]) -> tuple[Labels, str] | None:
    """Each row's level and the reference, if each effect is that of a level."""
    if any(effect.level is None for effect in effects) or settings_of(model, name) is None:
        return None
    values = Labels.of(model.sample.table.frame[name].iloc[model.population.positions])
    first = [level for level in values.levels if level not in {effect.level for effect in effects}]
    return (values, first[0]) if len(first) == 1 and all(each.level in values.levels for each in effects) else None


def _crude_cells(model: Model, name: str, effects: list[Effect]) -> list[str]:
    is_stated = not sole_term(model, name)
    # A stated contrast is the same in any form, so the crude one keeps the form that the user gave.
    found = crude_numbers(model, name, is_stated, None if is_stated else model)
    return (
        [shown(model, estimate, low, high) for estimate, _, _, low, high in found] if len(found) == len(effects) else []
    )


def _rows(model: Model, name: str, title: str, columns: tuple[str, str | None]) -> Iterator[dict[str, str]]:
    effects, (main, crude) = list(effects_of(model, name)), columns
    levels, plain = _levels(model, name, effects), _crude_cells(model, name, effects) if crude else []
    if levels:
        yield {"Predictor": title, "Level": levels[1], **_counts(model, levels[0].matches(levels[1]))} | dict.fromkeys(
            filter(None, columns), REFERENCE
        )
    for k, effect in enumerate(effects):
        level, rows = (
            (f"{effect.level}{effect.part}", levels[0].matches(effect.level)) if levels else (effect.contrast, 1.0)
        )
        estimate, p = _cell(model, effect)
        row = {
            "Predictor": "" if k or levels else title,
            "Level": level,
            **_counts(model, rows),
            main: estimate,
            "p": p,
        }
        yield row | ({crude: plain[k]} if crude and plain else {})


def _is_units(model: Model, name: str) -> bool:
    term = sole_term(model, name)
    return bool(term and len(term.columns) >= MANY_GROUPS - 1 and name not in model.focus)


def _method(model: Model) -> str:
    size = count(model.rows_estimated if model.weights.heads is None else model.weights.heads.sum(), "observation")
    event = f" (event: {label(model.outcome.event)})" if model.outcome.has_event and not model.outcome.is_share else ""
    return f"{model.family.title} of {model.outcome.name}{event}, on {size}, with {model.estimates.method}."


def model_cells(model: Model, labels: Mapping[str, str], everything: bool) -> Cells:
    """With a focus, the others are only named: their coefficients answer no question that was asked."""
    predictors = model.formula.predictors
    if not isinstance(labels, Mapping):
        raise DiagnosticsError("`labels` is a dictionary from predictors to their labels.")
    for name in labels.keys() - {*predictors, *model.questions, *model.sample.table.names}:
        raise unknown("predictor", name, predictors)
    names = [n for n in (predictors if everything or not model.focus else model.questions) if not _is_units(model, n)]
    names = names or list(predictors)
    if not names:
        raise DiagnosticsError("The model has no predictor to show.")
    has_crude = bool(model.focus) and len(predictors) > 1
    main = f"{capitalised(('adjusted ' * has_crude) + measure(model))} (95% CI)"
    crude = f"Crude {measure(model)} (95% CI)" if has_crude else None
    rows = [row for name in names for row in _rows(model, name, _name(model, name, labels), (main, crude))]
    order = [
        each for each in ("Predictor", "Level", "N", "Events", crude, main, "p") if any(each in row for row in rows)
    ]
    frame = pd.DataFrame(rows, columns=order).fillna("").set_index("Predictor")
    notes = [_method(model)]
    if others := [_name(model, name, labels) for name in predictors if name not in names]:
        notes.append(f"Adjusted for {listing(others, 40)}.")
    if shaped := [_name(model, name, labels) for name in names if not sole_term(model, name)]:
        notes.append(
            f"Because of a curve or an interaction, the effects of {listing(shaped, 40)} are averages over the data; a "
            "number is compared between its quartiles."
        )
    if model.imputed_rows is not None:
        notes.append("A level counts the rows in which it was observed.")
    return Cells(frame, " ".join(notes))


def side_by_side(models: Mapping[str, Model]) -> Cells:
    """Each model's coefficients as it was given; where all have a focus, only those that some focus has a part in."""
    columns, wanted = {}, set[str]()
    for title, model in models.items():
        found = model.estimates
        cells = (shown(model, *each) for each in zip(found.estimate, found.conf_low, found.conf_high, strict=True))
        columns[title] = pd.Series(list(cells), model.layout.names)
        wanted |= {*columns[title].index[model.in_question[model.layout.columns]]}
    frame = pd.concat(columns, axis=1, sort=False).fillna("")
    sizes = pd.DataFrame({title: _counts(model) for title, model in models.items()}).fillna("")
    notes = [
        f"{title}: {measure(each)} (95% CI) from {each.formula}, with {each.estimates.method}."
        for title, each in models.items()
    ]
    return Cells(pd.concat([frame[frame.index.isin(wanted)], sizes]).rename_axis("Term"), " ".join(notes))
