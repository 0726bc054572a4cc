"""Finds the table in a grid of cells: below any title, above any footnote, without empty rows and columns."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.reading.columns import tidy_name
from diagnostics.reading.numbers import looks_missing, looks_numeric
from diagnostics.reading.options import ReadOptions
from diagnostics.wording import agree, count, listing

HEAD_ROWS = 200
_TOTAL = re.compile(r"(grand |overall )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Grid:
    cells: pd.DataFrame
    """Text, with '' for an empty cell. The index holds line numbers."""
    widths: Array | None = None
    """How many fields each line of a text file has."""


def find_table(grid: Grid, options: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    """The table with its names, and notes on what was passed over."""
    filled = pd.DataFrame({k: (cells != "") & ~cells.str.isspace() for k, cells in grid.cells.items()}, dtype=bool)
    keep = filled.any(axis=1).to_numpy() & ~grid.cells.index.isin(options.skip_lines)
    if not keep.any():
        raise DiagnosticsError("The file is empty.")
    cells, filled = (grid.cells, filled) if keep.all() else (grid.cells[keep], filled[keep])
    start, has_header = _start(cells.head(HEAD_ROWS) if not options.header else cells, options)
    notes = [f"{count(start, 'line')} above the {'header' if has_header else 'data'} passed over"] * bool(start)
    header = [tidy_name(cell) for cell in cells.iloc[start]] if has_header else [""] * cells.shape[1]
    first = start + has_header
    end = first + _end(cells.iloc[first:], filled.iloc[first:], header)
    notes += [f"{count(len(cells) - end, 'line')} of totals or notes below the data passed over"] * (end < len(cells))
    body, filled = cells.iloc[first:end], filled.iloc[first:end]
    if grid.widths is not None:
        widths = grid.widths[keep]
        usual = Counter(widths[first:end][:5000].tolist()).most_common(1)
        if has_header and usual and usual[0][0] == widths[start] + 1 and filled.iloc[:, widths[start]].any():
            # R writes row names without a name above them.
            header = ["", *header[:-1]]
    _require_regular(body, filled, header, None if grid.widths is None else grid.widths[keep][first:end])
    used = [k for k, name in enumerate(header) if name or filled.iloc[:, k].any()]
    return _named(body.iloc[:, used], [header[k] for k in used], has_header, options, notes), notes


def _start(head: pd.DataFrame, options: ReadOptions) -> tuple[int, bool]:
    """The position of the first row of the table, and whether that row is a header."""
    if options.header:
        if options.header not in head.index:
            raise DiagnosticsError(f"`header` is {options.header}, and that line is empty or past the end of the file.")
        return int(head.index.get_loc(options.header)), True
    rows = [[cell.strip() for cell in row] for row in head.iloc[:, :300].to_numpy(dtype=object)]
    sizes = [sum(map(bool, row)) for row in rows]
    usual = int(np.quantile(sizes, 0.75, method="higher"))
    first = next(k for k, size in enumerate(sizes) if size >= max(0.6 * usual, min(usual, 2)))
    if options.header == 0:
        return first, False
    later = rows[max(first + 1, len(rows) // 2) :][:40]
    numeric = [
        k
        for k in range(len(rows[0]))
        if (known := [row[k] for row in later if not looks_missing(row[k])])
        and sum(map(looks_numeric, known)) > 0.7 * len(known)
    ]

    def words(row: list[str]) -> int:
        return sum(not looks_missing(row[k]) and not looks_numeric(row[k]) for k in numeric)

    def is_data(row: list[str]) -> bool:
        return sum(looks_numeric(row[k]) for k in numeric) > len(numeric) / 2

    if not numeric:
        return next(k for k, size in enumerate(sizes) if size >= usual - (usual > 2)), True
    data = next((k for k in range(first + 1, len(rows)) if is_data(rows[k]) and sizes[k] >= 0.6 * usual), first + 1)
    # A row whose labels recur below is data with a typo, and not a second header.
    recurs = {(k, cell) for row in later for k, cell in enumerate(row) if not looks_missing(cell)}
    above = [k for k in range(first, data) if words(rows[k]) and (k == first or not recurs & set(enumerate(rows[k])))]
    if above:
        fullest = [k for k in above if sizes[k] == max(sizes[j] for j in above)]
        rivals = [k for k in above if k >= fullest[0] and words(rows[k]) > len(numeric) / 2]
        if len(rivals) > 1:
            lines = [int(head.index[k]) for k in rivals]
            raise DiagnosticsError(
                f"Lines {listing(lines)} all look like headers. Give the one with the names as `header`, "
                "and any below it, such as a line of units, in `skip_lines`."
            )
        return fullest[0], True
    counted = [cell for cell in rows[first] if cell] == [str(k) for k in range(sizes[first])]
    if options.names or (counted and sizes[first] > 2):
        return first, not options.names
    raise DiagnosticsError(
        f"The file has no header: line {head.index[first]} holds data. Name its {count(usual, 'column')} with `names`, "
        "or give `header` as 0 to have them called x1, x2 and so on."
    )


def _end(body: pd.DataFrame, filled: pd.DataFrame, header: list[str]) -> int:
    """Where the data end: before footnotes, which fill one cell with words, and before a row of totals."""
    end, width = len(body), sum(map(bool, header)) or int(filled.iloc[0].sum()) if len(body) else 0
    while end > 1 and width > 1:
        cells = [cell.strip() for cell in body.iloc[end - 1][filled.iloc[end - 1].to_numpy()]]
        column = int(filled.iloc[end - 1].to_numpy().argmax())
        repeats = (body.iloc[: end - 1, column] == body.iloc[end - 1, column]).any()
        after_gap = body.index[end - 1] - body.index[end - 2] > 1
        is_note = len(cells) == 1 and not looks_numeric(cells[0]) and not looks_missing(cells[0])
        is_note = is_note and (after_gap or " " in cells[0] or not cells[0].isprintable() or len(body) > end)
        if repeats or not (is_note or _TOTAL.fullmatch(cells[0])):
            break
        end -= 1
    return end


def _require_regular(body: pd.DataFrame, filled: pd.DataFrame, header: list[str], widths: Array | None) -> None:
    named = [k for k, name in enumerate(header) if name]
    again = (
        body.iloc[:, named[0]].str.strip().eq(header[named[0]]).to_numpy().copy()
        if len(named) > 1
        else np.zeros(len(body), bool)
    )
    if again.any():
        again[again] = [
            [tidy_name(row[k]) for k in named] == [header[k] for k in named] for row in body[again].to_numpy()
        ]
    faults = [(int(line), "repeats the header") for line in body.index[again][:20]]
    if widths is not None and len(body):
        reach = filled.shape[1] - filled.to_numpy()[:, ::-1].argmax(axis=1)
        usual = np.bincount(widths).argmax()
        needed = named[-1] + 1 if named else usual
        # An unnamed column counts as one only if most rows have it.
        allowed = max(needed, int(np.median(reach)), usual if (widths == usual).all() else 0)
        odd = (widths < needed) | (reach > allowed)
        faults += [
            (int(line), f"has {count(width, 'field')} instead of {needed}")
            for line, width in zip(
                body.index[odd][:20], np.where(widths < needed, widths, reach)[odd][:20], strict=True
            )
        ]
    if faults:
        described = listing((f"line {line} {fault}" for line, fault in sorted(faults)), limit=6)
        raise DiagnosticsError(
            f"The file is not one regular table: {described}. Correct {agree(faults, 'that line', 'those lines')}, "
            f"or pass over {agree(faults, 'it', 'them')} with `skip_lines`; if the separator is wrong, give `sep`."
        )


def _named(
    body: pd.DataFrame, header: list[str], has_header: bool, options: ReadOptions, notes: list[str]
) -> pd.DataFrame:
    body = body.set_axis(pd.RangeIndex(1, len(body) + 1, name="row"))
    if options.names:
        if len(options.names) != len(header):
            raise DiagnosticsError(
                f"`names` has {count(len(options.names), 'name')} for {count(len(header), 'column')}."
            )
        return body.set_axis(list(options.names), axis=1)
    if has_header and len(header) > 1 and header[0] in ("", "Unnamed: 0"):
        row_names = body.iloc[:, 0].str.strip()
        whole = row_names.str.fullmatch(r"\d{1,15}").all()
        if row_names.is_unique and (whole or not row_names.head(HEAD_ROWS).map(looks_numeric).all()):
            notes.append("the unnamed first column taken as row names")
            body = body.iloc[:, 1:].set_axis(pd.Index(row_names.astype(int) if whole else row_names, name="row"))
            header = header[1:]
    return body.set_axis([name or f"{'Unnamed: ' * has_header or 'x'}{k + 1}" for k, name in enumerate(header)], axis=1)
