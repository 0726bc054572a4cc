"""Frames of pandas, Polars and Arrow, and arrays, as one pandas frame that has lost nothing."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array

PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
# The type that pandas 3 gives to text, under the name that each version has for it.
TEXT = pd.StringDtype("pyarrow", np.nan) if PANDAS >= (2, 3) else pd.StringDtype("pyarrow_numpy")
_TEXT_TYPES = dict.fromkeys((pa.string(), pa.large_string()), TEXT)


def as_text(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    return cells.to_pandas(types_mapper=_TEXT_TYPES.get)


def matching(texts: pd.Series | pd.Index, pattern: str) -> Array:
    """Which texts are the pattern and no more. pandas 2.2 would anchor only the first and last alternatives."""
    return np.asarray(texts.str.fullmatch(f"(?:{pattern})", na=False), dtype=bool)


def _portable(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Polars' unsigned codes and views of text are beyond older versions of pandas and Arrow."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        values = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        return cells.cast(pa.dictionary(pa.int32(), values, kind.ordered))
    return cells.cast(pa.large_string()) if pa.types.is_string_view(kind) else cells


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Whole numbers with gaps stay whole. An unordered dictionary stays Arrow's, since its order is an accident."""
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    chosen = {column.get("field_name") for column in described if column["pandas_type"] == "categorical"}
    table = pa.table(list(map(_portable, table.columns)), table.column_names, metadata=table.schema.metadata)
    frame = table.to_pandas(split_blocks=True, types_mapper=_TEXT_TYPES.get)
    for field, cells in zip(table.schema, table.columns, strict=True):
        accidental = pa.types.is_dictionary(field.type) and not field.type.ordered and field.name not in chosen
        if field.name in frame and (accidental or (pa.types.is_integer(field.type) and cells.null_count)):
            frame[field.name] = pd.arrays.ArrowExtensionArray(cells)
    return frame


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    data = data.toarray() if hasattr(data, "toarray") else data
    try:
        if isinstance(data, np.ndarray) and data.dtype.names:
            return pd.DataFrame(data)
        if isinstance(data, dict):
            # As objects, whole numbers beside a None are not made floats.
            exact = {name: pd.Series(v, dtype=object) if isinstance(v, list) else v for name, v in data.items()}
            return pd.DataFrame(exact)
        if isinstance(data, list) and data and isinstance(data[0], dict):
            return pd.DataFrame(data, dtype=object)
        if isinstance(data, list) or (isinstance(data, np.ndarray) and data.ndim in (1, 2)):
            frame = pd.DataFrame(data, dtype=object if isinstance(data, list) else None, copy=True)
            return frame.set_axis([f"x{k + 1}" for k in range(frame.shape[1])], axis=1)
        if isinstance(data, pd.Series):
            return data.to_frame()
    except (ValueError, TypeError) as error:
        raise DiagnosticsError(f"The data do not form a table: {error}.") from None
    if hasattr(data, "__arrow_c_stream__"):
        if hasattr(data, "to_frame") or isinstance(data, pa.ChunkedArray):
            return from_arrow(pa.table({getattr(data, "name", "") or "x1": pa.chunked_array(data)}))
        return from_arrow(data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data))
    raise DiagnosticsError(
        f"A {type(data).__name__} is not data or a fitted model. Give a path, a pandas, Polars or Arrow frame, "
        "a NumPy array, or the result of a model's fit()."
    )
