"""Which of a grid's first rows names the columns."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from diagnostics.errors import DiagnosticsError
from diagnostics.reading.columns import tidy_name
from diagnostics.reading.numbers import looks_missing, looks_numeric
from diagnostics.reading.options import ReadOptions
from diagnostics.text.wording import count, listing

Row = list[str]
_ANSWER_KINDS = ("Response", "Open-Ended Response")


@dataclass(frozen=True)
class Header:
    start: int
    """The position of the table's first row."""
    rows: int
    names: list[str]
    labels: dict[str, str] = field(default_factory=dict)


def find_header(head: pd.DataFrame, options: ReadOptions) -> Header:
    def tidy(position: int) -> Row:
        return [tidy_name(cell) for cell in head.iloc[position]]

    if options.header:
        if options.header not in head.index:
            raise DiagnosticsError(f"`header` is {options.header}, and that line is empty or past the end of the file.")
        start = int(head.index.get_loc(options.header))
        return Header(start, 1, tidy(start))
    if options.header is None and len(head) > 3 and (found := _of_survey(tidy(0), tidy(1), tidy(2))):
        return found
    start, has_header = _start(head, options)
    return Header(start, int(has_header), tidy(start) if has_header else [""] * head.shape[1])


def _of_survey(first: Row, second: Row, third: Row) -> Header | None:
    """Qualtrics writes names, questions and import ids; SurveyMonkey questions, and under them the kinds of answer."""
    if any(third) and all(cell.startswith('{"ImportId"') for cell in third if cell):
        return Header(0, 3, first, {name: text for name, text in zip(first, second, strict=True) if text != name})
    if not set(second) & set(_ANSWER_KINDS) or set(third) & set(_ANSWER_KINDS) or any(map(looks_numeric, second)):
        return None
    if second[0] and second[0] not in _ANSWER_KINDS:
        return None
    names, question = [], ""
    for above, below in zip(first, second, strict=True):
        question = above or question
        names.append(above if below in ("", *_ANSWER_KINDS) else f"{question}: {below}")
    return Header(0, 2, names)


def numeric_columns(rows: list[Row]) -> list[int]:
    return [
        k
        for k in range(len(rows[0]) if rows else 0)
        if (known := [row[k] for row in rows if not looks_missing(row[k])])
        and sum(map(looks_numeric, known)) > 0.7 * len(known)
    ]


def words_in(row: Row, numeric: list[int]) -> int:
    return sum(not looks_missing(row[k]) and not looks_numeric(row[k]) for k in numeric)


def stripped(cells: pd.DataFrame) -> list[Row]:
    return [[cell.strip() for cell in row] for row in cells.iloc[:, :300].to_numpy(dtype=object)]


def _start(head: pd.DataFrame, options: ReadOptions) -> tuple[int, bool]:
    """The position of the first row of the table, and whether that row is a header."""
    rows = stripped(head)
    sizes = [sum(map(bool, row)) for row in rows]
    usual = int(np.quantile(sizes, 0.75, method="higher"))
    # The column of row names has no name of its own.
    reach = [size + (size > 0 and not row[0] and bool(rows[-1][0])) for size, row in zip(sizes, rows, strict=True)]
    first = next(k for k, size in enumerate(reach) if size >= max(0.6 * usual, min(usual, 2)))
    if options.header == 0:
        return first, False
    later = rows[max(first + 1, len(rows) // 2) :][:40]
    if not (numeric := numeric_columns(later)):
        return next(k for k, size in enumerate(sizes) if size >= usual - (usual > 2)), True

    def is_data(row: Row) -> bool:
        return sum(looks_numeric(row[k]) for k in numeric) > len(numeric) / 2 and not _names_years(row, later, numeric)

    data = next((k for k in range(first + 1, len(rows)) if is_data(rows[k]) and sizes[k] >= 0.6 * usual), first + 1)
    # A row whose labels recur below is data with a typo, and not a second header.
    recurs = {(k, cell) for row in later for k, cell in enumerate(row) if not looks_missing(cell)}
    above = [
        k
        for k in range(first, data)
        if (words_in(rows[k], numeric) or _names_years(rows[k], later, numeric))
        and (k == first or not recurs & set(enumerate(rows[k])))
    ]
    if above:
        fullest = [k for k in above if sizes[k] == max(sizes[j] for j in above)]
        rivals = [
            k for k in above if k == fullest[0] or (k > fullest[0] and words_in(rows[k], numeric) > len(numeric) / 2)
        ]
        rivals += [k for k in range(rivals[-1] + 1, data) if _is_foreign(rows[k], rows[data:], numeric)]
        if len(rivals) > 1:
            raise DiagnosticsError(
                f"Lines {listing(int(head.index[k]) for k in rivals)} all look like headers. Give the one with the "
                "names as `header`, and any below it, such as a line of units, in `skip_lines`."
            )
        return fullest[0], True
    counted = [cell for cell in rows[first] if cell] == [str(k) for k in range(sizes[first])]
    if options.names or (counted and sizes[first] > 2):
        return first, not options.names
    raise DiagnosticsError(
        f"The file has no header: line {head.index[first]} holds data. Name its {count(usual, 'column')} with `names`, "
        f"or give `header` as 0 to have them called x1, x2 and so on. If that line is the header, give `header` as "
        f"{head.index[first]}."
    )


def _names_years(row: Row, later: list[Row], numeric: list[int]) -> bool:
    """Whether the row's numbers are a run of years, above numbers that are not."""

    def are_years(cells: Row) -> bool:
        years = [int(cell) if cell.isascii() and cell.isdigit() and len(cell) == 4 else 0 for cell in cells]
        in_order = sorted(set(years)) in (years, years[::-1])
        return len(years) > 1 and in_order and 1700 <= min(years) <= max(years) <= 2200

    own = [k for k in numeric if looks_numeric(row[k])]
    return are_years([row[k] for k in own]) and not any(are_years([other[k] for k in own]) for other in later)


def _is_foreign(row: Row, data: list[Row], numeric: list[int]) -> bool:
    """Whether a row has no number, and only words that its columns, whose labels recur, never have again."""
    filled = [k for k, cell in enumerate(row) if not looks_missing(cell)]
    below = [[other[k] for other in data] for k in filled if k not in numeric]
    return (
        len(below) > 1
        and not any(looks_numeric(row[k]) for k in filled)
        and not any(row[k] == other[k] for k in filled for other in data)
        and all(len(set(cells)) <= len(cells) / 5 for cells in below)
    )
