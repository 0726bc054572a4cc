"""Finds the table in a grid of cells: below any title, above any footnote, without empty rows and columns."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.reading.columns import tidy_name
from diagnostics.reading.frames import TEXT, matching
from diagnostics.reading.headers import find_header, numeric_columns, stripped, words_in
from diagnostics.reading.numbers import looks_missing, looks_numeric
from diagnostics.reading.options import ReadOptions
from diagnostics.reading.raw import Raw
from diagnostics.reading.totals import TOTAL
from diagnostics.text.wording import agree, count, label, listing

HEAD_ROWS = 200


@dataclass(frozen=True, eq=False)
class Grid:
    cells: pd.DataFrame
    """Text, with '' for an empty cell. The index holds line numbers."""
    widths: Array | None = None
    """How many fields each line of a text file has."""
    values: pd.DataFrame | None = None
    """A sheet's cells in their own types."""


def find_table(grid: Grid, options: ReadOptions) -> Raw:
    filled = pd.DataFrame({k: (cells != "") & ~cells.str.isspace() for k, cells in grid.cells.items()}, dtype=bool)
    if filled.empty:
        raise DiagnosticsError("The file is empty.")
    keep = filled.any(axis=1).to_numpy() & ~options.skips(grid.cells.index.to_numpy())
    if not keep.any():
        raise DiagnosticsError("The file is empty.")
    cells, filled = (grid.cells, filled) if keep.all() else (grid.cells[keep], filled[keep])
    found = find_header(cells.head(HEAD_ROWS) if not options.header else cells, options)
    start, header, first = found.start, found.names, found.start + found.rows
    notes = [f"{count(start, 'line')} above the {'header' if found.rows else 'data'} passed over"] * bool(start)
    notes += [f"a survey's header of {found.rows} lines"] * (found.rows > 1)
    end = first + _end(cells.iloc[first:], filled.iloc[first:], header, options)
    notes += [f"{count(len(cells) - end, 'line')} of totals or notes below the data passed over"] * (end < len(cells))
    body, filled = cells.iloc[first:end], filled.iloc[first:end]
    if grid.widths is not None:
        widths = grid.widths[keep]
        usual = Counter(widths[first:end][:5000].tolist()).most_common(1)
        if found.rows and usual and usual[0][0] == widths[start] + 1 and filled.iloc[:, widths[start]].any():
            # R writes row names without a name above them.
            header = ["", *header[:-1]]
    _require_regular(body, filled, header, None if grid.widths is None else grid.widths[keep][first:end], options)
    used = [k for k, name in enumerate(header) if name or filled.iloc[:, k].any()]
    if grid.values is not None:
        body = grid.values.loc[body.index]
        body = body.mask(body == "")
    table = _named(body.iloc[:, used], [header[k] for k in used], bool(found.rows), options, notes)
    return Raw(table, is_text=True, notes=tuple(notes), labels=found.labels)


def _end(body: pd.DataFrame, filled: pd.DataFrame, header: list[str], options: ReadOptions) -> int:
    """Where the data end: before footnotes, which fill one cell with words, and before a row of totals."""
    end, width = len(body), sum(map(bool, header)) or int(filled.iloc[0].sum()) if len(body) else 0
    while end > 1 and width > 1:
        cells = [cell.strip() for cell in body.iloc[end - 1][filled.iloc[end - 1].to_numpy()]]
        column = int(filled.iloc[end - 1].to_numpy().argmax())
        repeats = (body.iloc[: end - 1, column] == body.iloc[end - 1, column]).any()
        after_gap = body.index[end - 1] - body.index[end - 2] > 1
        is_note = len(cells) == 1 and not looks_numeric(cells[0]) and not looks_missing(cells[0])
        is_long = len(cells[0]) > 2 * body.iloc[: min(end - 1, HEAD_ROWS), column].str.len().max()
        is_prose = is_long or not cells[0].isprintable() or any(mark in cells[0] for mark in " ：。")
        is_note = is_note and (after_gap or is_prose or len(body) > end)
        if repeats or not (is_note or (options.totals == "skip" and TOTAL.fullmatch(cells[0]))):
            break
        end -= 1
    return end


def _second_table(body: pd.DataFrame, again: Array, options: ReadOptions) -> tuple[int, int] | None:
    """The lines on which another table begins, after an empty line, and on which its header stands."""
    lines = body.index.to_numpy()
    gaps = np.flatnonzero((np.diff(lines) > 1) & ~options.skips(lines[1:] - 1))[:50] + 1
    for start in gaps.tolist():
        numeric = numeric_columns(stripped(body.iloc[max(start - 40, 0) : start]))
        for position, row in enumerate(stripped(body.iloc[start : start + 4]), start):
            if position + 1 < len(body) and (again[position] or words_in(row, numeric) > max(len(numeric) / 2, 1)):
                return int(lines[start]), int(lines[position])
    return None


def _require_regular(
    body: pd.DataFrame, filled: pd.DataFrame, header: list[str], widths: Array | None, options: ReadOptions
) -> None:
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
        advice = (
            f"Correct {agree(faults, 'that line', 'those lines')}, or pass over {agree(faults, 'it', 'them')} with "
            "`skip_lines`; if the separator is wrong, give `sep`."
        )
    if second := _second_table(body, again, options):
        start, names = second
        raise DiagnosticsError(
            f"The file holds more than one table: another begins on line {start}{f' ({described})' if faults else ''}. "
            f"To read the first, give `skip_lines` as '{start}-{body.index[-1]}'; for the second, give `header` as "
            f"{names}. Only if its rows continue the first table, pass over just the lines that are not data."
        )
    if faults:
        raise DiagnosticsError(f"The file is not one regular table: {described}. {advice}")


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
        row_names = body.iloc[:, 0]
        row_names = row_names if row_names.dtype == TEXT else row_names.map(label, na_action="ignore").astype(TEXT)
        row_names = row_names.fillna("").str.strip()
        whole = matching(row_names, "0|[1-9][0-9]{0,17}").all()
        if row_names.is_unique and (
            row_names.str.isdigit().all() or not row_names.head(HEAD_ROWS).map(looks_numeric).all()
        ):
            notes.append("the unnamed first column taken as row names")
            body = body.iloc[:, 1:].set_axis(pd.Index(row_names.astype("int64") if whole else row_names, name="row"))
            header = header[1:]
    return body.set_axis([name or f"{'Unnamed: ' * has_header or 'x'}{k + 1}" for k, name in enumerate(header)], axis=1)
