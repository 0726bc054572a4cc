"""Stata, SPSS and SAS files, with their value labels, variable labels and missing codes."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from diagnostics.design.encoding import distinct
from diagnostics.reading.columns import require_size
from diagnostics.reading.labels import name_degrees
from diagnostics.reading.options import ReadOptions
from diagnostics.wording import listing, quoted

READERS: dict[str, Any] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def read_labelled(path: Path, options: ReadOptions) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The data, the variable labels, and notes. Codes that the file declares missing are read as missing."""
    read = READERS[path.suffix.lower()]
    _, meta = read(str(path), metadataonly=True, encoding=options.encoding)
    require_size(meta.number_rows or 0, meta.number_columns or 0)
    frame, meta = read(str(path), encoding=options.encoding)
    labelled = []
    for name, meanings in meta.variable_value_labels.items():
        codes = sorted(frame[name].dropna().unique())
        # Labels on only some values, such as the ends of a scale, leave the column a number.
        if codes and all(code in meanings for code in codes):
            levels = list(distinct([str(meanings[code]).strip() for code in codes]))
            ordered = meta.variable_measure.get(name) == "ordinal" or name_degrees(levels)
            frame[name] = pd.Categorical.from_codes(pd.Index(codes).get_indexer(frame[name]), levels, ordered)
            labelled.append(name)
    labels = {name: text.strip() for name, text in meta.column_names_to_labels.items() if text and text.strip() != name}
    notes = [f"value labels used in {listing(map(quoted, labelled), limit=3)}"] * bool(labelled)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row")), labels, notes
