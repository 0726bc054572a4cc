"""Columns of numbers that a model wants as labels, and columns of labels that it wants as numbers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.table import Table, is_labels, with_columns
from diagnostics.design.expressions import Labels
from diagnostics.errors import DiagnosticsError
from diagnostics.reading.frames import matching
from diagnostics.reading.labels import as_categorical, no_answer_message, says_no_answer
from diagnostics.reading.numbers import EXACT_BELOW
from diagnostics.reading.options import ReadOptions
from diagnostics.text.wording import quoted


def reread(table: Table, as_labels: Iterable[str] = (), as_numbers: Iterable[str] = ()) -> Table:
    changed, doubts, notes = dict[str, Any](), dict(table.doubts), list(table.notes)
    for name in (name for name in dict.fromkeys(as_labels) if name in table.frame):
        if name in doubts and doubts[name].allows_labels:
            del doubts[name]
        _require_exact(table.frame[name])
        if (texts := _as_written(table, name)) is not None:
            changed[name] = texts
            notes.append(f"labels taken as they are written in {quoted(name)}")
    for name in (name for name in as_numbers if name in table.frame and is_labels(table.frame[name])):
        changed[name] = _as_numbers(table, name)
    if not changed and len(doubts) == len(table.doubts):
        return table
    frame = with_columns(table.frame, changed)
    return replace(table, frame=frame, doubts=doubts, notes=tuple(notes), source=table.as_read)


def labels_in(table: Table, name: str) -> Labels:
    return Labels.of(reread(table, [name]).column(name))


def _require_exact(column: pd.Series) -> None:
    if column.dtype.kind == "f" and column.abs().max() >= EXACT_BELOW and np.isfinite(column.abs().max()):
        raise DiagnosticsError(
            f"The labels in {quoted(column.name)} are stored as floating-point numbers too long to keep their last "
            "digits, so different ones may have merged. Store them as text or as whole numbers."
        )


def written_labels(table: Table, name: str) -> pd.Categorical | None:
    """The text of a column that was read as numbers."""
    if name not in table.written:
        return None
    codes, texts = pd.factorize(pd.Series(table.written[name]).mask(table.frame[name].isna().to_numpy()))
    return as_categorical(pd.Series(texts).str.strip(), codes)


def _as_written(table: Table, name: str) -> pd.Categorical | None:
    """The column's text, unless that is only one way to print its numbers, as 1.0 or 0.50 can be."""
    if (labels := written_labels(table, name)) is None:
        return None
    texts, values = pd.Series(labels.categories), np.zeros(len(labels.categories))
    values[labels.codes[labels.codes >= 0]] = table.frame[name].to_numpy(float, na_value=np.nan)[labels.codes >= 0]
    if not matching(texts, r"[-+]?[0-9]*[.,]?[0-9]+(?:[eE][0-9]+)?").all():
        return labels if texts.str.contains(":").all() else None
    plain = texts.str.replace(",", ".", regex=False)
    decimals = plain.str.replace(r"^[^.]*\.?", "", regex=True).str.len()
    shortest = not plain.str.contains(r"\.[0-9]+0$").any() or decimals.nunique() == 1
    printed = shortest and not plain.str.contains("^0[0-9]|[eE]").any() and len(np.unique(values)) == len(values)
    return None if printed else labels


def _as_numbers(table: Table, name: str) -> Any:
    labels = Labels.of(table.frame[name])
    codes = table.codes.get(name, {"False": 0.0, "True": 1.0})
    values = [codes.get(level, pd.to_numeric(level, errors="coerce")) for level in labels.levels]
    odd = {codes[level]: level for level in labels.levels if level in codes and says_no_answer(level)}
    if odd and not ReadOptions(na=table.read_options.get("na")).nothing_else_is_missing:
        raise DiagnosticsError(no_answer_message(name, odd))
    if np.isnan(values).any():
        word = labels.levels[int(np.isnan(values).argmax())]
        raise DiagnosticsError(f"The column {quoted(name)} cannot be numeric: it holds {quoted(word)}.")
    return np.r_[values, np.nan][labels.codes]
