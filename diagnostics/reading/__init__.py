"""From a file or a frame to a table."""

import os
from dataclasses import replace
from typing import Any

from diagnostics.data.table import Conventions, Table
from diagnostics.errors import DiagnosticsError
from diagnostics.reading.columns import typed_table
from diagnostics.reading.files import read_file
from diagnostics.reading.frames import as_frame
from diagnostics.reading.options import ReadOptions
from diagnostics.reading.raw import Raw
from diagnostics.reading.rereading import labels_in
from diagnostics.reading.totals import totals_row
from diagnostics.text.wording import label, listing, quoted

FRAME_OPTIONS = {"decimal", "na", "dayfirst", "names", "where", "totals"}
EVERY_ROW = ReadOptions(totals="keep")
"""For the data behind a fitted model."""


def load(data: Any, options: ReadOptions, like: Conventions | None = None) -> Table:
    """`like` is how the file was written that a model was fitted to."""
    table = data if isinstance(data, Table) else _whole(data, options, like or Conventions())
    for name, value in (options.where or {}).items():
        labels = labels_in(table, name)
        rows = labels.codes < 0 if label(value) == "" else labels.matches(value)
        note = f"only the rows where {quoted(name)} is {quoted(label(value)) if label(value) else 'missing'}"
        chosen = {**table.read_options, "where": options.where}
        table = replace(table.only(rows), notes=(*table.notes, note), read_options=chosen)
    return table


def options_for_new_rows(fitted: Table) -> ReadOptions:
    shared = ("decimal", "na", "dayfirst", "totals")
    return ReadOptions(**{name: value for name, value in fitted.read_options.items() if name in shared})


def _whole(data: Any, options: ReadOptions, like: Conventions) -> Table:
    is_file = isinstance(data, str | os.PathLike)
    raw = read_file(data, options, like) if is_file else _of_frame(data, options, like)
    table = typed_table(raw, options)
    if options.totals == "skip" and (row := totals_row(table.frame)) is not None:
        # Typed again, since its label may have made a column of numbers look like text.
        note = f"a {'last' if row else 'first'} row of totals passed over"
        rest = raw.cells.iloc[:-1] if row else raw.cells.iloc[1:]
        table = typed_table(replace(raw, cells=rest, notes=(*raw.notes, note)), options)
    return replace(table, path=os.fspath(data)) if is_file else table


def _of_frame(data: Any, options: ReadOptions, like: Conventions) -> Raw:
    if misplaced := sorted(set(options.keywords()) - FRAME_OPTIONS):
        raise DiagnosticsError(f"{listing(f'`{name}`' for name in misplaced)} can only be given with a file.")
    cells = as_frame(data)
    if options.names:
        if len(options.names) != cells.shape[1]:
            raise DiagnosticsError(f"`names` has {len(options.names)} names for {cells.shape[1]} columns.")
        cells = cells.set_axis(list(options.names), axis=1)
    return Raw(cells, likely_decimal=like.decimal or ".")
