"""Stata, SPSS and SAS files, with their value labels, variable labels and missing codes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from diagnostics.data.table import Doubt
from diagnostics.design.encoding import unique_names
from diagnostics.reading.columns import require_size, without_codes
from diagnostics.reading.labels import name_degrees, no_answer_message, says_no_answer
from diagnostics.reading.options import ReadOptions
from diagnostics.reading.raw import Raw, counted
from diagnostics.text.wording import label, listing, quoted

READERS: dict[str, Any] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".xpt": pyreadstat.read_xport,
}


def read_sas(path: Path, options: ReadOptions) -> Raw:
    """Through pandas, which reads files that ReadStat refuses."""
    with pd.read_sas(path, format="sas7bdat", iterator=True) as reader:
        require_size(reader.row_count, reader.column_count)
        stated = "latin-1" if reader.inferred_encoding.startswith("unknown") else reader.inferred_encoding
    with pd.read_sas(path, format="sas7bdat", encoding=options.encoding or stated, iterator=True) as reader:
        frame = reader.read()
        return Raw(counted(frame), labels=_variable_labels({each.name: each.label for each in reader.columns}))


def read_labelled(path: Path, options: ReadOptions) -> Raw:
    """Codes that the file declares missing are read as missing."""
    read = READERS[path.suffix.lower()]
    _, meta = read(str(path), metadataonly=True, encoding=options.encoding)
    require_size(meta.number_rows or 0, meta.number_columns or 0)
    frame, meta = read(str(path), encoding=options.encoding)
    for name in (name for name, kind in meta.readstat_variable_types.items() if kind == "float"):
        frame[name] = frame[name].astype(np.float32) if frame[name].dtype.kind == "f" else frame[name]
    codes, doubts, labelled = {}, {}, []
    for name, given in meta.variable_value_labels.items():
        frame[name] = without_codes(frame[name], options.missing_in(name), options)
        present = sorted(frame[name].dropna().unique().tolist())
        texts = {code: str(given[code]).strip() for code in present if code in given}
        frame[name] = frame[name].mask(frame[name].map(texts).isin(options.missing_in(name)))
        present = [code for code in present if texts.get(code) not in options.missing_in(name)]
        meanings = {code: texts[code] for code in present if texts.get(code, label(code)) != label(code)}
        is_number = not any(isinstance(code, str) for code in present)
        # Labels on only some values, such as the ends of a scale, leave the column a number.
        if present and len(meanings) == len(present):
            levels = list(unique_names(list(meanings.values())))
            ordered = meta.variable_measure.get(name) == "ordinal" or name_degrees(levels)
            frame[name] = pd.Categorical.from_codes(pd.Index(present).get_indexer(frame[name]), levels, ordered)
            labelled.append(name)
            codes[name] = dict(zip(levels, present, strict=True)) if is_number else {}
        elif is_number and not options.nothing_else_is_missing and (odd := _no_answers(present, meanings)):
            doubts[name] = Doubt(no_answer_message(name, odd), allows_labels=True)
    notes = (f"value labels used in {listing(map(quoted, labelled), limit=3)}",) * bool(labelled)
    labels = _variable_labels(meta.column_names_to_labels)
    return Raw(counted(frame), notes=notes, labels=labels, codes=codes, doubts=doubts)


def _variable_labels(given: Mapping[str, str | None]) -> dict[str, str]:
    return {name: text.strip() for name, text in given.items() if text and text.strip() not in (name, "")}


def _no_answers(present: list[float], meanings: Mapping[float, str]) -> dict[float, str]:
    """Labelled values that say that there is no answer, or that lie apart from the rest as such codes do."""
    plain = [code for code in present if code not in meanings]

    def apart(code: float) -> bool:
        above = code > max(plain) + 1 and re.fullmatch("9*[6-9]", label(code)) and code - 1 not in plain
        return bool(code < min(min(plain) - 1, 0) <= 0 <= min(plain) or (above and code >= 9))

    return {code: text for code, text in meanings.items() if says_no_answer(text) or apart(code)}
