"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from diagnostics.data import limits
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.reading.frames import TEXT
from diagnostics.reading.grid import HEAD_ROWS, Grid
from diagnostics.reading.options import ReadOptions
from diagnostics.text.wording import label, listing, quoted

# One sheet is taken for the data when it has this many times the numbers of any other.
DOMINANT = 5
SHEET_CELLS = 100_000_000
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(path: Path, options: ReadOptions) -> tuple[Grid, tuple[str, ...]]:
    is_open = path.suffix.lower() == ".ods"
    parts = _sheet_parts(path) if zipfile.is_zipfile(path) else {}
    with CalamineWorkbook.from_path(path) as book:
        names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None:
            every = book.sheet_names
            by_number = {str(k): name for k, name in enumerate(every, 1)} | dict(zip(every, every, strict=True))
            if str(options.sheet) not in by_number:
                raise unknown("sheet", options.sheet, every)
            names = [by_number[str(options.sheet)]]
        for name in parts.keys() & names:
            _require_extent(path, parts[name], name)
        opened = {
            name: book.get_sheet_by_name(name, load_merged_cells=not is_open) for name in names or book.sheet_names
        }
        several = len(book.sheet_names) > 1 and options.sheet is None
    sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in opened.items()}
    best = _with_the_data(sheets)
    merged = _merged_in_open_document(path, best) if is_open else opened[best].merged_cell_ranges or ()
    return _grid(sheets[best], merged), (f"sheet {quoted(best)}",) * several


def _with_the_data(sheets: dict[str, Any]) -> str:
    if len(sheets) == 1:
        return next(iter(sheets))
    # A sheet of notes has many cells and few numbers.
    sizes = {
        name: sum(1 if isinstance(cell, int | float) else 0.1 * (cell != "") for row in rows for cell in row)
        for name, rows in sheets.items()
    }
    best = max(sizes, key=sizes.__getitem__)
    rivals = [name for name in sheets if sizes[name] * DOMINANT > sizes[best] and _is_table(sheets[name])]
    if len(rivals) > 1:
        raise DiagnosticsError(f"The sheets {listing(map(quoted, rivals))} all hold data. Choose one with `sheet`.")
    return best


def _is_table(rows: Sequence[Sequence[object]]) -> bool:
    return sum(sum(cell != "" for cell in row) > 1 for row in rows) > 3


def _grid(rows: Sequence[Sequence[object]], merged: Sequence[Any]) -> Grid:
    """A merged cell stands in every row and column that it covers. A title must not fill its row in the text."""
    values = np.array(rows, dtype=object, ndmin=2)
    merged = [(start, end) for start, end in merged if start[0] < len(values) and start[1] < values.shape[1]]
    for (top, left), (bottom, _) in merged:
        values[top : bottom + 1, left] = values[top, left]
    lines = pd.RangeIndex(1, len(values) + 1)
    texts = pd.DataFrame({k: _texts(column) for k, column in enumerate(values.T)}, index=lines, dtype=TEXT)
    for (top, left), (bottom, right) in merged:
        values[top : bottom + 1, left : right + 1] = values[top, left]
    return Grid(texts, values=pd.DataFrame(values, lines, dtype=object))


def _merged_in_open_document(path: Path, name: str) -> list[Any]:
    """The corners of each merged range, which the workbook library gives only for Excel."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"-spanned" not in content:
        return []

    def number(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    sheet = next(
        each for each in ElementTree.fromstring(content).iter(f"{_TABLE}table") if each.get(f"{_TABLE}name") == name
    )
    merged, top = [], 0
    for row in sheet.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            if (span := (number(cell, "rows-spanned"), number(cell, "columns-spanned"))) != (1, 1):
                merged.append(((top, left), (top + span[0] - 1, left + span[1] - 1)))
            left += number(cell, "columns-repeated")
        top += number(row, "rows-repeated")
    return merged


def _texts(column: Any) -> list[str]:
    """The text only serves to find the table, so far down any number will do for a number."""
    head = [label(cell) for cell in column[: 5 * HEAD_ROWS]]
    return head + [cell if type(cell) is str else "0" for cell in column[5 * HEAD_ROWS :]]


def _sheet_parts(path: Path) -> dict[str, str]:
    """For an Excel workbook in XML, the member of the archive that holds each sheet."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.require_within(size, limits.FILE_BYTES, "The workbook, unpacked,", "bytes", "Save it as CSV or Parquet.")
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): str(PurePosixPath("/xl", link.get("Target", "")))[1:] for link in links}
        return {
            sheet.get("name", ""): targets[value]
            for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and targets.get(value) in archive.namelist()
        }


def _require_extent(path: Path, part: str, name: str) -> None:
    """A sheet is held as a rectangle out to its furthest value. Its stated size counts formatted empty cells too."""
    with zipfile.ZipFile(path) as archive, archive.open(part) as sheet:
        head = sheet.read(4096)
        stated = re.findall(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', head)
        if _cells_to(stated) <= SHEET_CELLS:
            return
        filled = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</c>)', head + sheet.read())
    corner = b"".join(filled[-1]).decode() if filled else ""
    advice = f"Clear any stray value near {corner}, choose another with `sheet`, or save the data as CSV."
    limits.require_within(_cells_to(filled), SHEET_CELLS, f"The sheet {quoted(name)}", "cells", advice)


def _cells_to(addresses: list[tuple[bytes, bytes]]) -> int:
    letters = max({letters for letters, _ in addresses}, key=lambda each: (len(each), each), default=b"")
    columns = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))
    return columns * max((int(row) for _, row in addresses), default=0)
