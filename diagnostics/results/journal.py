"""Tables for a paper, as text: one model with its levels and counts, or several side by side."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.data.weights import times
from diagnostics.design.encoding import unique_names
from diagnostics.design.expressions import Labels
from diagnostics.design.undeclared import MANY_GROUPS
from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.model.effects import settings_of
from diagnostics.model.focal import (
    Effect,
    by_period,
    comparable_effects,
    counterpart,
    effects_of,
    in_suitable_units,
    sole_term,
)
from diagnostics.model.group_tables import groups_in_words
from diagnostics.model.tables import curve_columns
from diagnostics.numerics.arrays import Array
from diagnostics.results.answer import as_first_fitted, crude_numbers, is_wild, measure, shown
from diagnostics.text.wording import capitalised, count, label, listing, p_value

REFERENCE = "Reference"


class Cells(NamedTuple):
    frame: pd.DataFrame
    note: str


def _cell(model: Model, effect: Effect, step: float) -> tuple[str, str]:
    estimate, _, p, low, high = effect.numbers(model)
    return "Too unstable" if is_wild(model, step * low, step * high) else shown(
        model, estimate, low, high, step=step
    ), "" if np.isnan(p) else p_value(p)


def _counts(model: Model, chosen: Array | float = 1.0) -> dict[str, str]:
    """`chosen` is a mask of the population's rows."""
    rows = model.population
    heads = times(np.ones(len(rows.y)) * chosen, rows.weights.heads) / rows.copies
    has_events = (
        model.outcome.has_event or model.outcome.is_zero_or_one or model.family.measure(rows.y) in ("counts", "times")
    )
    return {"N": f"{heads.sum():,.0f}"} | ({"Events": f"{heads @ rows.y:,.0f}"} if has_events else {})


def _levels(model: Model, name: str, effects: list[Effect]) -> tuple[Labels, str] | None:
    """Each row's level and the reference, if each effect is that of a level."""
    if any(effect.level is None for effect in effects) or settings_of(model, name) is None:
        return None
    values = Labels.of(model.sample.table.frame[name].iloc[model.population.positions])
    first = [level for level in values.levels if level not in {effect.level for effect in effects}]
    return (values, first[0]) if len(first) == 1 and all(each.level in values.levels for each in effects) else None


def _crude(model: Model, name: str, effects: list[Effect]) -> list[list[float]]:
    is_stated = not sole_term(model, name) or any(each.versus and each.level is None for each in effects)
    # A stated contrast is the same in any form, so the crude one keeps the form that the user gave.
    found = crude_numbers(model, name, is_stated, None if is_stated else model)
    return found if len(found) == len(effects) else []


class _Columns(NamedTuple):
    crude: str | None
    before: str | None
    main: str


def _rows(model: Model, name: str, columns: _Columns) -> Iterator[dict[str, str]]:
    fitted = as_first_fitted(model)
    earlier, effects = list[Effect](), list(effects_of(model, name))
    if columns.before and (own := counterpart(fitted, name)):
        earlier, effects = comparable_effects([fitted, model], [own])
    levels, crude = _levels(model, name, effects), _crude(model, name, effects) if columns.crude else []
    title = model.named(name)
    if levels:
        counts = _counts(model, levels[0].matches(levels[1]))
        yield {"Predictor": title, "Level": levels[1], **counts} | dict.fromkeys(filter(None, columns), REFERENCE)
    for k, effect in enumerate(effects):
        step, contrast = in_suitable_units(model, name, effect.contrast)
        contrast = model.named.in_text(contrast).replace(", on average", "")
        row = {"Predictor": "" if k or levels else title, "Level": contrast, **_counts(model)}
        if levels:
            row |= {"Level": f"{effect.level}{effect.part}", **_counts(model, levels[0].matches(effect.level))}
        row[columns.main], row["p"] = _cell(model, effect, step)
        if columns.before and len(earlier) == len(effects):
            row[columns.before] = _cell(fitted, earlier[k], step)[0]
        if columns.crude and crude:
            row[columns.crude] = shown(model, crude[k][0], *crude[k][-2:], step=step)  # type: ignore[arg-type,misc]
        yield row


def is_units(model: Model, name: str) -> bool:
    term = sole_term(model, name)
    is_many = bool(term and len(term.columns) >= MANY_GROUPS - 1)
    return (
        is_many or (name == model.spec.cluster and settings_of(model, name) is not None)
    ) and name not in model.focus


def _interactions(model: Model) -> list[str]:
    """Those whose coefficients are few, and can be read by themselves."""
    curved = curve_columns(model)
    terms = (term for term in model.design.terms if len(term.factors) > 1 and len(term.columns) < MANY_GROUPS - 1)
    return [term.name for term in terms if not curved & {*term.columns}]


def _method(model: Model) -> str:
    size = count(model.rows_estimated if model.weights.heads is None else model.weights.heads.sum(), "observation")
    event = f" (event: {label(model.outcome.event)})" if model.outcome.has_event and not model.outcome.is_share else ""
    outcome, size = model.named(model.outcome.name), size + groups_in_words(model).replace(", with", " with", 1)
    return f"{model.family.title} of {outcome}{event}, on {size}, with {model.estimates.method}."


def _headings(model: Model, beside_fitted: bool) -> _Columns:
    has_crude = bool(model.focus) and model.is_adjusted
    if not beside_fitted:
        main = f"{capitalised(('adjusted ' * has_crude) + measure(model))} (95% CI)"
        return _Columns(f"Crude {measure(model)} (95% CI)" if has_crude else None, None, main)
    before, after = measure(as_first_fitted(model)), measure(model)
    if before == after:
        return _Columns("Crude" if has_crude else None, "As fitted", "Mended")
    return _Columns(None, f"As fitted: {before}", f"Mended: {after}")


def model_cells(model: Model, everything: bool = False, beside_fitted: bool = False) -> Cells:
    """With a focus, the others are only named: their coefficients answer no question that was asked."""
    predictors, has_all = model.formula.predictors, everything or not model.focus
    names = [name for name in (predictors if has_all else model.questions) if not is_units(model, name)]
    names = names or list(predictors)
    if not names:
        raise DiagnosticsError("The model has no predictor to show.")
    columns = _headings(model, beside_fitted)
    rows = [row for name in names + _interactions(model) * has_all for row in _rows(model, name, columns)]
    order = [each for each in ("Predictor", "Level", "N", "Events", *columns, "p") if any(each in row for row in rows)]
    frame = pd.DataFrame(rows, columns=order).fillna("").set_index("Predictor")
    notes = [f"{capitalised(measure(model))} (95% CI)."] * (columns.main == "Mended") + [_method(model)]
    if others := [
        model.named(name) for name in (*predictors, *(each.name for each in model.formula.strata)) if name not in names
    ]:
        notes.append(f"Adjusted for {listing(others, 40)}.")
    if shaped := [model.named(name) for name in names if not sole_term(model, name) and not by_period(model, name)]:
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
        columns[title] = pd.Series(list(cells), unique_names(list(map(model.named, model.layout.names))))
        wanted |= {*columns[title].index[model.in_question[model.layout.columns]]}
    frame = pd.concat(columns, axis=1, sort=False).fillna("")
    sizes = pd.DataFrame({title: _counts(model) for title, model in models.items()}).fillna("")
    notes = [
        f"{title}: {measure(each)} (95% CI) from {each.formula}, with {each.estimates.method}."
        for title, each in models.items()
    ]
    return Cells(pd.concat([frame[frame.index.isin(wanted)], sizes]).rename_axis("Term"), " ".join(notes))
