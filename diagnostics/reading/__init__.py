"""From a file or a frame to a table."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.design.expressions import Labels
from diagnostics.errors import DiagnosticsError
from diagnostics.reading.columns import Typed
from diagnostics.reading.files import given_orders, read_file
from diagnostics.reading.options import ReadOptions
from diagnostics.table import Table
from diagnostics.wording import label, listing, quoted

FRAME_OPTIONS = {"decimal", "na", "dayfirst", "names", "where"}


def load(data: Any, options: ReadOptions) -> Table:
    table = data if isinstance(data, Table) else _whole(data, options)
    for name, value in (options.where or {}).items():
        rows = Labels.of(table.column(name, as_labels=True)).matches(value)
        note = f"only the rows where {quoted(name)} is {quoted(label(value))}"
        chosen = {**table.read_options, "where": options.where}
        table = replace(table, frame=table.frame[rows], notes=(*table.notes, note), read_options=chosen)
    return table


def _whole(data: Any, options: ReadOptions) -> Table:
    if isinstance(data, str | os.PathLike):
        return read_file(data, options)
    if misplaced := sorted(set(options.keywords()) - FRAME_OPTIONS):
        raise DiagnosticsError(f"{listing(f'`{name}`' for name in misplaced)} can only be given with a file.")
    raw = as_frame(data)
    if options.names:
        if len(options.names) != raw.shape[1]:
            raise DiagnosticsError(f"`names` has {len(options.names)} names for {raw.shape[1]} columns.")
        raw = raw.set_axis(list(options.names), axis=1)
    typed = Typed(options, from_text=False)
    frame = typed.frame(raw)
    return Table(frame, None, options.keywords(), tuple(typed.notes), {}, typed.problems, ordered=given_orders(raw))


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    data = data.toarray() if hasattr(data, "toarray") else data
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    if (
        isinstance(data, np.ndarray | list)
        and np.ndim(data) in (1, 2)
        and not (len(data) and isinstance(data[0], dict))
    ):
        frame = pd.DataFrame(data, copy=True).infer_objects()
        return frame.set_axis([f"x{k + 1}" for k in range(frame.shape[1])], axis=1)
    if isinstance(data, dict | list | pd.Series):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise DiagnosticsError(f"The data do not form a table: {error}.") from None
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "to_pandas"):
        return data.to_pandas()
    raise DiagnosticsError(
        f"A {type(data).__name__} is not data or a fitted model. Give a path, a pandas, Polars or Arrow frame, "
        "a NumPy array, or the result of a model's fit()."
    )
