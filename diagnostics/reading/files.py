"""Opens a data file by its extension. Anything unknown is taken for delimited text."""

import bz2
import gzip
import lzma
import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from diagnostics.data import limits
from diagnostics.data.table import Conventions
from diagnostics.errors import DiagnosticsError
from diagnostics.reading import records
from diagnostics.reading.columns import require_size
from diagnostics.reading.frames import from_arrow
from diagnostics.reading.grid import find_table
from diagnostics.reading.options import ReadOptions
from diagnostics.reading.raw import Raw, counted
from diagnostics.runtime.threads import quietly
from diagnostics.text.wording import listing, quoted

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LABELLED = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
R_FILES = (".rds", ".rdata", ".rda")
COLUMNAR = {".parquet": "parquet", ".pq": "parquet", ".feather": "ipc", ".arrow": "ipc"}
JSON = (".jsonl", ".ndjson", ".json")
COMPRESSED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_IF_GARBLED = "if its text looks garbled, give its `encoding`, such as cp1250, cp1251 or gbk"


def read_file(source: str | os.PathLike[str], options: ReadOptions, like: Conventions) -> Raw:
    path = Path(os.path.expanduser(source))
    if not os.path.isfile(path):
        problem = "is a folder" if os.path.isdir(path) else "does not exist"
        raise DiagnosticsError(f"The data file {quoted(os.fspath(source))} {problem}.")
    _require_bytes(path.stat().st_size, "The file")
    try:
        with quietly():
            return _read(path, options, like)
    except (DiagnosticsError, MemoryError):
        raise
    except Exception as error:
        # Each format's library has exceptions of its own for a damaged file.
        raise DiagnosticsError(f"The file {quoted(path.name)} cannot be read: {error}") from error


def _read(path: Path, options: ReadOptions, like: Conventions) -> Raw:
    suffix = path.suffix.lower()
    if suffix in LABELLED:
        from diagnostics.reading.labelled import read_labelled, read_sas

        return (read_sas if suffix == ".sas7bdat" else read_labelled)(path, options)
    if suffix in R_FILES:
        return records.read_r(path, options)
    if suffix in COLUMNAR:
        from pyarrow import dataset

        stored = dataset.dataset(path, format=COLUMNAR[suffix])
        require_size(stored.count_rows(), len(stored.schema))
        return Raw(counted(from_arrow(stored.to_table())))
    if suffix in WORKBOOKS:
        from diagnostics.reading.sheets import read_workbook

        grid, notes = read_workbook(path, options)
        raw = find_table(grid, options)
        return replace(raw, likely_decimal=like.decimal or ".", notes=notes + raw.notes)
    return _read_text(path, options, like)


def _read_text(path: Path, options: ReadOptions, like: Conventions) -> Raw:
    from diagnostics.reading.text import decoded

    content, name = _unpacked(path)
    if (suffix := Path(name).suffix.lower()) in (*WORKBOOKS, *LABELLED, *R_FILES, *COLUMNAR):
        raise DiagnosticsError(f"Only text is read from an archive. Unpack {quoted(name)} first.")
    text, encoding = decoded(content, options, like.encoding)
    del content
    # Nearly any bytes are valid in a code page, so that it fits proves nothing.
    assumed = not options.encoding and not encoding.startswith(("utf", "ascii"))
    advice = f"The file was taken to be in {encoding}; {_IF_GARBLED}." * assumed
    try:
        reader = records.read_json if suffix in JSON else records.read_arff if suffix == ".arff" else None
        raw = reader(text) if reader else _delimited(text, options, like)
    except DiagnosticsError as error:
        raise DiagnosticsError(f"{error} {advice}".strip()) from None
    notes = (f"encoding {encoding}{f' assumed ({_IF_GARBLED})' * assumed}",) * (encoding not in ("utf_8", "ascii"))
    own = None if encoding.startswith(("utf", "ascii")) else encoding
    return replace(raw, notes=notes + raw.notes, encoding=own, name_advice=advice)


def _delimited(text: str, options: ReadOptions, like: Conventions) -> Raw:
    from diagnostics.reading.text import SEPARATORS, read_text

    grid, separator = read_text(text, options)
    raw = find_table(grid, options)
    # Semicolons are how spreadsheets save where the decimal mark is a comma, so there 1.234 could be either.
    likely = like.decimal or (None if separator == ";" else ".")
    if separator == "," and grid.cells.shape[1] > 1 and not ('"' in text and like.decimal):
        # Between commas, a decimal comma would have needed quotation marks.
        likely = "."
    notes = (f"fields separated by {SEPARATORS.get(separator, separator)}",) * (
        separator != "," and grid.cells.shape[1] > 1
    )
    return replace(raw, likely_decimal=likely, notes=notes + raw.notes)


def _require_bytes(size: int, what: str) -> None:
    limits.require_within(size, limits.FILE_BYTES, what, "bytes", "Keep the rows and columns that the model needs.")


def _unpacked(path: Path) -> tuple[bytes, str]:
    """The file's content, and the name that it has once unpacked."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not Path(m.filename).name.startswith(".")]
            if len(members) != 1:
                names = listing(quoted(member.filename) for member in members) or "nothing"
                raise DiagnosticsError(f"The archive must hold one data file, and it holds {names}. Unpack it first.")
            _require_bytes(members[0].file_size, "The file, unpacked,")
            return archive.read(members[0]), members[0].filename
    if suffix not in COMPRESSED:
        return path.read_bytes(), path.name
    stream: IO[bytes]
    with COMPRESSED[suffix](path) as stream:
        # These formats do not state their size, so it is measured without keeping what is read.
        _require_bytes(stream.seek(limits.FILE_BYTES + 1), "The file, unpacked,")
        stream.seek(0)
        return stream.read(), path.stem
