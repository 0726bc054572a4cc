"""JSON records, and the files of R and of Weka."""

import io
import json
from pathlib import Path

import pandas as pd

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.reading.columns import require_size
from diagnostics.reading.options import ReadOptions
from diagnostics.reading.raw import Raw, counted
from diagnostics.text.wording import listing, quoted


def read_json(text: str) -> Raw:
    if not text.lstrip().startswith("["):
        text = "[" + ",\n".join(line for line in text.split("\n") if line.strip()) + "]"
    records = json.loads(text)
    nested = len(records) == 1 and isinstance(records[0], dict) and {dict, list} & set(map(type, records[0].values()))
    if nested or not all(isinstance(record, dict) for record in records):
        raise DiagnosticsError(
            "A JSON file must hold one record for each row, as pandas' to_json(orient='records') writes it."
        )
    require_size(len(records), len(set().union(*records)))
    return Raw(counted(pd.DataFrame(records, dtype=object)), is_text=True)


def read_arff(text: str) -> Raw:
    from scipy.io import arff

    cells, described = arff.loadarff(io.StringIO(text))
    frame = pd.DataFrame(cells)
    for name in described.names():
        kind, levels = described[name]
        if kind == "nominal":
            codes = pd.Index(levels).get_indexer([cell.decode() for cell in cells[name]])
            frame[name] = pd.Categorical.from_codes(codes, levels)
    return Raw(counted(frame))


def read_r(path: Path, options: ReadOptions) -> Raw:
    """The file is parsed, and nothing in it is run."""
    import rdata

    if path.suffix.lower() == ".rds":
        objects = {path.stem: rdata.read_rds(path, default_encoding=options.encoding or "utf-8")}
    else:
        objects = rdata.read_rda(path, default_encoding=options.encoding or "utf-8")
    frames = {str(name): each for name, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not frames:
        raise DiagnosticsError(f"The file {quoted(path.name)} holds no data frame.")
    if options.sheet is not None and str(options.sheet) not in frames:
        raise unknown("data frame", options.sheet, frames)
    if options.sheet is None and len(frames) > 1:
        raise DiagnosticsError(
            f"The file holds the data frames {listing(map(quoted, frames))}. Choose one with `sheet`."
        )
    return Raw(counted(frames[str(options.sheet or next(iter(frames)))]))
