"""Delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress, islice

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from diagnostics.errors import DiagnosticsError
from diagnostics.reading.columns import require_size
from diagnostics.reading.frames import TEXT, from_arrow
from diagnostics.reading.grid import HEAD_ROWS, Grid
from diagnostics.reading.numbers import looks_missing, looks_numeric
from diagnostics.reading.options import ReadOptions

# In order of preference: a comma inside other fields is common, and these inside fields are not.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_HEAD_CHARACTERS = 2_000_000


def decoded(raw: bytes, options: ReadOptions, likely: str | None) -> tuple[str, str]:
    """The text and its encoding."""
    encodings = [options.encoding] if options.encoding else ["utf_8", "utf_16", likely or "cp1252"]
    # Bytes that are valid UTF-8 are UTF-8, even where the library finds its mojibake the tidier text.
    matches = from_bytes(raw, cp_isolation=encodings, threshold=100)
    best = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    text = str(best).removeprefix("\ufeff")
    if best is None or "\0" in text[:_HEAD_CHARACTERS]:
        raise DiagnosticsError(f"The file is not text in {' or '.join(encodings)}. Give its `encoding`.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, best.encoding


def read_text(text: str, options: ReadOptions) -> tuple[Grid, str]:
    """The cells and the separator."""
    declared = re.match(r'"?sep=(.)"?[^\w\n]*\n', text)
    if declared:
        text = text[declared.end() - 1 :]
    lines = text[:_HEAD_CHARACTERS].split("\n")
    numbers = np.arange(1, len(lines) + 1)
    head = "\n".join(compress(lines, ~options.skips(numbers) & (numbers >= (options.header or 0))))
    separator = options.sep or (declared[1] if declared else _separator(head))
    return _grid(text, separator), separator


def _records(text: str, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    lines = io.StringIO(text)
    if separator == " ":
        reader = csv.reader(
            (line.replace("\t", " ").strip() + "\n" for line in lines), delimiter=" ", skipinitialspace=True
        )
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            if strict and reader.line_num > line and any(_swallowed(cell, separator, len(record)) for cell in record):
                raise csv.Error("a quotation mark opens there and is not closed on that line")
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise DiagnosticsError(f"Line {line} cannot be read: {error}.") from None


def _swallowed(cell: str, separator: str, width: int) -> bool:
    """Whether a quoted cell has taken in whole rows, as it does after a stray quotation mark."""
    inner = cell.split("\n")[1:]
    counts = [len([part for part in line.split(separator) if looks_numeric(part)]) for line in inner if line]
    return (
        bool(counts)
        and min(counts[:-1] or counts) > 0
        and max(line.count(separator) for line in inner) >= max(width - 1, 1)
    )


def _separator(head: str) -> str:
    def merit(separator: str) -> tuple[bool, int, bool]:
        rows = [row for _, row in islice(_records(head, separator), HEAD_ROWS) if any(row)]
        width, times = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        if width < 2 or times < 0.5 * len(rows):
            return False, 0, False
        regular = [row for row in rows if len(row) == width]
        numbers = sum(looks_numeric(cell) for row in regular[-30:] for cell in row[:100])
        headed = any(
            len(row) in (width, width - 1) and not any(map(looks_numeric, row)) for row in rows[:20] if len(row) > 1
        )
        # Spaces split dates, names and grouped digits too, so they count only if they give each column a name or none.
        if separator == " " and len(rows[0]) != width and not headed:
            return False, 0, False
        return (
            True,
            numbers
            + 1000 * (headed and separator not in " \t")
            + 1000 * (headed and separator == "\t" and numbers > 0),
            times == len(rows),
        )

    first, *below = head.strip().split("\n", HEAD_ROWS)[:HEAD_ROWS]
    are_numbers = all(looks_numeric(line) or looks_missing(line) for line in below)
    if are_numbers and "," not in first and any("," in line for line in below) and not set(first) & set("\t;|"):
        # One column of numbers with commas in them.
        return ";"
    merits = {separator: merit(separator) for separator in SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][0] else ","


def _grid(text: str, separator: str) -> Grid:
    lines = text.count("\n") + (not text.endswith("\n"))
    head = list(islice(_records(text[:_HEAD_CHARACTERS], separator), HEAD_ROWS))
    width = max((len(record) for _, record in head), default=0)
    require_size(lines, width)
    if separator != " " and lines > HEAD_ROWS and ' "' not in text[:_HEAD_CHARACTERS]:
        # Arrow is many times quicker than the csv module, and serves where every line is one full row.
        names = [str(k) for k in range(width)]
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(text.encode()),
                arrow_csv.ReadOptions(column_names=names),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            if table.num_rows == lines:
                return Grid(from_arrow(table).set_axis(pd.RangeIndex(1, lines + 1)), np.full(lines, width))
        except pa.ArrowInvalid:
            pass
    records = dict(_records(text, separator, strict=True))
    widths = np.array([len(record) for record in records.values()], dtype=int)
    require_size(len(records), widths.max(initial=0))
    return Grid(pd.DataFrame(list(records.values()), index=list(records), dtype=TEXT).fillna(""), widths)
