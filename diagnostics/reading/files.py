"""Opens a data file by its extension. Anything unknown is taken for delimited text."""

import bz2
import gzip
import io
import lzma
import os
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from diagnostics import limits
from diagnostics.errors import DiagnosticsError
from diagnostics.reading.columns import Typed, require_size
from diagnostics.reading.grid import find_table
from diagnostics.reading.options import ReadOptions
from diagnostics.table import Table
from diagnostics.wording import listing, quoted

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LABELLED = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
COLUMNAR = {".parquet": "parquet", ".pq": "parquet", ".feather": "ipc", ".arrow": "ipc"}
JSON = (".jsonl", ".ndjson", ".json")
COMPRESSED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_file(source: str | os.PathLike[str], options: ReadOptions) -> Table:
    path = Path(source).expanduser()
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise DiagnosticsError(f"The data file {quoted(os.fspath(source))} {problem}.")
    _require_bytes(path.stat().st_size, "The file")
    try:
        with warnings.catch_warnings(action="ignore"):
            raw, typed, labels, notes = _read(path, options)
    except (DiagnosticsError, MemoryError):
        raise
    except Exception as error:
        # Each format's library has exceptions of its own for a damaged file.
        raise DiagnosticsError(f"The file {quoted(path.name)} cannot be read: {error}") from error
    frame = typed.frame(raw)
    return Table(
        frame,
        os.fspath(source),
        options.keywords(),
        (*notes, *typed.notes),
        labels,
        typed.problems,
        ordered=given_orders(raw, path.suffix.lower() in LABELLED),
    )


def given_orders(raw: pd.DataFrame, coded: bool = False) -> frozenset[str]:
    """The columns whose levels came in an order of the user's, or of the file's codes, and not the alphabet's."""
    kinds = {str(name): dtype for name, dtype in raw.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}
    return frozenset(
        name for name, kind in kinds.items() if coded or kind.ordered or not kind.categories.is_monotonic_increasing
    )


def _read(path: Path, options: ReadOptions) -> tuple[pd.DataFrame, Typed, dict[str, str], list[str]]:
    suffix = path.suffix.lower()
    if suffix in LABELLED:
        from diagnostics.reading.labelled import read_labelled

        raw, labels, notes = read_labelled(path, options)
        return raw, Typed(options, from_text=False), labels, notes
    if suffix in COLUMNAR:
        return _numbered(_read_columnar(path, COLUMNAR[suffix])), Typed(options, from_text=False), {}, []
    if suffix in WORKBOOKS:
        from diagnostics.reading.sheets import read_workbook

        grid, notes = read_workbook(path, options)
        typed = Typed(options, from_text=True)
    else:
        content, name = _unpacked(path)
        if (suffix := Path(name).suffix.lower()) in JSON:
            lines = not content.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"[")
            raw = pd.read_json(
                io.BytesIO(content),
                lines=lines,
                dtype=False,
                convert_dates=False,
                precise_float=True,
                encoding="utf-8-sig",
            )
            return _numbered(raw), Typed(options, from_text=True), {}, []
        if suffix in (*WORKBOOKS, *LABELLED, *COLUMNAR):
            raise DiagnosticsError(f"Only text is read from an archive. Unpack {quoted(name)} first.")
        from diagnostics.reading.text import read_text

        grid, separator, notes = read_text(content, options)
        # Semicolons are how spreadsheets save where the decimal mark is a comma, so there 1.234 could be either.
        typed = Typed(options, from_text=True, likely_decimal=None if separator == ";" else ".")
    raw, passed_over = find_table(grid, options)
    return raw, typed, {}, notes + passed_over


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.RangeIndex):
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))
    return frame


def _read_columnar(path: Path, kind: str) -> pd.DataFrame:
    from pyarrow import dataset

    stored = dataset.dataset(path, format=kind)
    require_size(stored.count_rows(), len(stored.schema))
    return stored.to_table().to_pandas(split_blocks=True, self_destruct=True)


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
