"""Puts new data through the encoding that the model learnt."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.table import Table, is_labels, with_columns
from diagnostics.design.expressions import Labels, column_value, same_number
from diagnostics.design.lags import with_derived
from diagnostics.design.matrix import Design
from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.model.sample import outcome_in, unit_column
from diagnostics.numerics.arrays import Array
from diagnostics.reading import EVERY_ROW, load, options_for_new_rows
from diagnostics.reading.rereading import reread, written_labels
from diagnostics.text.wording import label, listing, quoted, rows_named


def new_table(model: Model, data: Any, with_outcome: bool = False) -> pd.DataFrame:
    """The columns of `data` that the model needs, as the same kinds as in the fitted data."""
    old, table = model.sample.table, _loaded(model, data, with_outcome)
    roles = [*model.formula.offset_variables, *model.formula.response.variables * with_outcome]
    spec, formula = model.spec, model.formula
    roles += (
        name
        for name in formula.group_variables
        if name in table.frame or not (model.is_mixed and name in formula.grouping_columns)
    )
    roles += filter(None, (spec.frequencies, spec.trials) if with_outcome else ())
    roles += [name for name in (spec.weights, with_outcome and spec.sampling_weights) if name and name in table.frame]
    names = [column for variable in (*model.formula.predictors, *roles) for column in old.columns_behind(variable)]
    table = with_derived(
        table, [name for name in names if name not in table.frame], spec.order, unit_column(formula, spec)
    )[0]
    for name in names:
        if name in old.inherited.needs and name not in table.frame:
            raise DiagnosticsError(
                f"The fitted model was given {old.inherited.needs[name]}, so new rows need theirs, in a column called "
                f"{quoted(name)}."
            )
        table.require(name)
    were_labels = [name for name in names if is_labels(old.frame[name]) or name in model.spec.categorical]
    texts = {name: written_labels(table, name) for name in were_labels}
    table = reread(replace(table, codes={**old.codes, **table.codes}), were_labels)
    columns = {}
    for name in dict.fromkeys(names):
        values = table.column(name)
        if is_labels(old.frame[name]):
            own = values if texts[name] is None else pd.Series(texts[name])
            values = _spelt_as(own, old.frame[name], old.codes.get(name, {}))
        elif is_labels(values):
            try:
                values = reread(table, as_numbers=[name]).frame[name]
            except DiagnosticsError:
                raise DiagnosticsError(
                    f"The column {quoted(name)} held numbers in the fitted data, and holds text here."
                ) from None
        columns[name] = values.array
    return pd.DataFrame(columns, index=table.frame.index)


def _loaded(model: Model, data: Any, with_outcome: bool) -> Table:
    """By the conventions of the fitted data, where the new rows do not show their own."""
    old = model.sample.table
    options = options_for_new_rows(old)
    data = _one_or_more_rows(data) if isinstance(data, dict) else data
    if old.prepare:
        given = load(data, EVERY_ROW).frame if isinstance(data, str | os.PathLike | Table) else data
        data = old.prepare(given)
        if isinstance(given, pd.DataFrame):
            wanted = filter(None, (model.outcome.name, model.spec.weights))
            others = [name for name in wanted if name in given and name not in data]
            data = with_columns(data, {name: given[name].array for name in others})
    # Every row that is given gets its prediction.
    return load(data, options if with_outcome else replace(options, totals="keep"), old.conventions)


def _one_or_more_rows(data: dict[str, Any]) -> Any:
    return [data] if all(np.ndim(value) == 0 for value in data.values()) else data


def _spelt_as(values: pd.Series, known: pd.Series, codes: Mapping[str, float]) -> pd.Series:
    """Each label as the fitted data have it, if just one of theirs differs only in case or is the same number."""
    levels, new = Labels.of(known.dropna()).levels, Labels.of(values)

    def spelt(text: str) -> str:
        if text in levels:
            return text
        alike = [
            level
            for level in levels
            if level.lower() == text.lower() or same_number(label(codes.get(level, level)), text.replace(",", "."))
        ]
        return alike[0] if len(alike) == 1 else text

    return pd.Series(np.array([*map(spelt, new.levels), None], dtype=object)[new.codes], dtype="category")


def new_design(model: Model, design: Design, frame: pd.DataFrame) -> Array:
    """The design matrix for rows without missing values."""
    if len(frame) == 0:
        raise DiagnosticsError("No row of the new data is complete in the columns that the model uses.")
    values = design.encoding.values(frame)
    for factor, value in values.items():
        if isinstance(value, Labels) and (value.codes < 0).any():
            _refuse_unseen(frame, factor.variables[0], value)
    return design.encoding.matrix(values, len(frame), len(design.names))


def new_outcome(model: Model, frame: pd.DataFrame) -> Array:
    y = model.outcome.encode(outcome_in(frame, model.design.encoding, model.spec))
    if np.isnan(y).any():
        _refuse_unseen(
            frame,
            model.formula.outcome.variables[0],
            Labels(np.where(np.isnan(y), -1, 0), model.outcome.labels or model.outcome.statuses),
        )
    return y


def _refuse_unseen(frame: pd.DataFrame, name: str, value: Labels) -> None:
    unseen = frame[value.codes < 0]
    levels = Labels.of(column_value(unseen[name], categorical=True)).levels
    raise DiagnosticsError(
        f"The column {quoted(name)} has {listing(map(quoted, levels))} in {rows_named(unseen.index)}, which the model "
        f"has not seen. Its levels are {listing(map(quoted, value.levels), limit=12)}."
    )
