"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineWorkbook

from diagnostics import limits
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.reading.grid import Grid
from diagnostics.reading.options import ReadOptions
from diagnostics.wording import label, listing, quoted

# One sheet is taken for the data when it has this many times the numbers of any other.
DOMINANT = 5
SHEET_CELLS = 100_000_000


def read_workbook(path: Path, options: ReadOptions) -> tuple[Grid, list[str]]:
    if zipfile.is_zipfile(path):
        _require_size(path)
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if options.sheet is not None:
            by_number = {str(k): name for k, name in enumerate(names, 1)} | dict(zip(names, names, strict=True))
            if str(options.sheet) not in by_number:
                raise unknown("sheet", options.sheet, names)
            names = [by_number[str(options.sheet)]]
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    # A sheet of notes has many cells and few numbers.
    sizes = {
        name: sum(1 if isinstance(cell, int | float) else 0.1 * (cell != "") for row in rows for cell in row)
        if len(sheets) > 1
        else 1
        for name, rows in sheets.items()
    }
    best = max(sizes, key=sizes.__getitem__)
    rivals = [name for name in sheets if sizes[name] * DOMINANT > sizes[best] and _is_table(sheets[name])]
    if len(rivals) > 1:
        raise DiagnosticsError(f"The sheets {listing(map(quoted, rivals))} all hold data. Choose one with `sheet`.")
    cells = pd.DataFrame({k: _texts(column) for k, column in enumerate(zip(*sheets[best], strict=True))})
    return Grid(cells.set_axis(pd.RangeIndex(1, len(cells) + 1))), [f"sheet {quoted(best)}"] * (len(sheets) > 1)


def _is_table(rows: Sequence[Sequence[object]]) -> bool:
    return sum(sum(cell != "" for cell in row) > 1 for row in rows) > 3


def _texts(column: Sequence[object]) -> pd.Series:
    """Long decimals of ordinary size, which Arrow spells as Python does, are turned into text all at once."""
    numbers = np.array([cell if type(cell) is float else np.nan for cell in column])
    at_once = (np.abs(numbers) > 1e-3) & (np.abs(numbers) < 1e9) & (np.round(numbers.clip(-1e9, 1e9), 3) != numbers)
    others = pa.array([_text(column[k]) for k in np.flatnonzero(~at_once).tolist()], pa.string())
    return pd.Series(pc.replace_with_mask(pc.cast(numbers, pa.string()), ~at_once, others), dtype="str")


def _text(cell: object) -> str:
    text = label(cell)
    # A fourth decimal keeps a stored 1.234 from ever being taken for a thousand.
    return text + "0" if text[-4:-3] == "." and isinstance(cell, float) and text[-3:].isdecimal() else text


def _require_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        advice = "Save the data as CSV or Parquet."
        limits.require_within(
            sum(m.file_size for m in members), limits.FILE_BYTES, "The workbook, unpacked,", "bytes", advice
        )
        for member in members:
            if member.filename.startswith("xl/worksheets/sheet"):
                with archive.open(member) as sheet:
                    corner = re.search(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', sheet.read(4096))
                if corner:
                    columns = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(corner[1])))
                    advice = f"Clear any stray cell near {(corner[1] + corner[2]).decode()}, or save the data as CSV."
                    limits.require_within(columns * int(corner[2]), SHEET_CELLS, "A sheet", "cells", advice)
