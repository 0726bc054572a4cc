"""A report is shared, and an index can identify people. So it is made from a result that has never seen the labels."""

from dataclasses import replace

import numpy as np

from diagnostics.model.core import Model
from diagnostics.model.sample import dropped_by_label
from diagnostics.results.analysis import Analysis


def with_numbered_rows(result: Analysis) -> Analysis:
    model = result.regression
    table = model.sample.table
    return result if table.numbering is None or table.hides_labels else result.of(_numbered(model))


def _numbered(model: Model) -> Model:
    spec, table = model.spec, model.sample.table
    dropped = np.flatnonzero(dropped_by_label(table.as_read, spec)).tolist()
    return replace(
        model,
        spec=replace(spec, drop_rows=(), drop_positions=(*spec.drop_positions, *dropped)),
        sample=replace(model.sample, table=table.numbered()),
        repairs=tuple(each._replace(before=_numbered(each.before)) for each in model.repairs),
        candidates=model.candidates and _numbered(model.candidates),
    )


def how_rows_are_named(model: Model) -> str:
    table = model.sample.table
    if table.numbering is not None and not table.hides_labels:
        return "Rows are named by their labels."
    if table.hides_labels or table.frame.index.name == "row":
        return "Rows are numbered by their place in the data, from 1, and the header is not counted."
    return "Rows are named by the index of the data frame, which as a rule counts from 0."
