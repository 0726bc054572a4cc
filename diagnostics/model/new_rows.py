"""Puts new data through the encoding that the model learnt."""

import os
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, column_value
from diagnostics.design.matrix import Design
from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.model.weighting import expanded
from diagnostics.reading import load
from diagnostics.reading.options import ReadOptions
from diagnostics.table import is_labels
from diagnostics.wording import label, listing, quoted, rows_named


def new_table(model: Model, data: Any, with_outcome: bool = False) -> pd.DataFrame:
    """The columns of `data` that the model needs, as the same kinds as in the fitted data."""
    old = model.sample.table
    is_file = isinstance(data, str | os.PathLike)
    options = {name: old.read_options[name] for name in ("decimal", "na", "dayfirst") if name in old.read_options}
    data = old.prepare(data) if old.prepare and not is_file else data
    table = load(data if is_file or not isinstance(data, dict) else _one_or_more_rows(data), ReadOptions.of(**options))
    roles = [*model.formula.offset_variables, *model.formula.response.variables * with_outcome]
    roles += [model.spec.weights] if model.spec.weights and model.spec.weights in table.frame else []
    if with_outcome and (model.spec.frequencies or model.spec.trials):
        wanted = (*model.formula.variables, str(model.spec.frequencies or model.spec.trials))
        table = expanded(
            table,
            model.spec,
            model.formula.response,
            tuple(name for name in wanted if table.column(name, True) is not None),
        )
    columns = {}
    for name in (column for variable in (*model.formula.predictors, *roles) for column in old.columns_behind(variable)):
        was_labels = is_labels(old.frame[name])
        values = table.column(name, as_labels=was_labels)
        if was_labels:
            values = _spelt_as(values, old.frame[name])
        elif is_labels(values):
            try:
                values = values.astype(object).replace({"True": 1, "False": 0}).astype(float)
            except ValueError:
                raise DiagnosticsError(
                    f"The column {quoted(name)} held numbers in the fitted data, and holds text here."
                ) from None
        columns[name] = values.array
    return pd.DataFrame(columns, index=table.frame.index)


def _one_or_more_rows(data: dict[str, Any]) -> Any:
    return [data] if all(np.ndim(value) == 0 for value in data.values()) else data


def _spelt_as(values: pd.Series, known: pd.Series) -> pd.Series:
    levels = Labels.of(known.dropna()).levels
    spelling = {level.lower(): level for level in levels} | {level: level for level in levels}
    texts = values.astype(object).map(label, na_action="ignore")
    return texts.map(lambda text: spelling.get(text, spelling.get(text.lower(), text)), na_action="ignore").astype(
        "category"
    )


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
    y = model.outcome.encode(model.design.encoding.value(model.formula.response, frame))
    if np.isnan(y).any():
        _refuse_unseen(
            frame, model.formula.response.variables[0], Labels(np.where(np.isnan(y), -1, 0), model.outcome.labels)
        )
    return y


def _refuse_unseen(frame: pd.DataFrame, name: str, value: Labels) -> None:
    unseen = frame[value.codes < 0]
    levels = Labels.of(column_value(unseen[name], categorical=True)).levels
    raise DiagnosticsError(
        f"The column {quoted(name)} has {listing(map(quoted, levels))} in {rows_named(unseen.index)}, which the model "
        f"has not seen. Its levels are {listing(map(quoted, value.levels), limit=12)}."
    )
