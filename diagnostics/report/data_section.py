"""The report's account of the data."""

import numpy as np
import pandas as pd

from diagnostics.design.expressions import Labels
from diagnostics.figures import data as figures
from diagnostics.model.core import Model
from diagnostics.report.document import Document
from diagnostics.report.interpretation import described
from diagnostics.result import Result
from diagnostics.table import is_labels
from diagnostics.views import headlines
from diagnostics.wording import count, listing, number, percent

MOST_LEVELS, MOST_CLASSES = 6, 4


def summary_table(model: Model) -> pd.DataFrame:
    """Mean (SD) or count (share) of each variable: overall, and by class or with its range."""
    frame, labels = model.sample.frame, model.outcome.labels
    groups = {f"All (n = {model.n:,})": np.ones(model.n, dtype=bool)}
    for k, name in enumerate(labels if len(labels) <= MOST_CLASSES else ()):
        groups[f"{name} (n = {np.sum(model.outcome.y == k):,})"] = model.outcome.y == k
    names = model.formula.predictors if labels else model.formula.variables
    rows = []
    for name in (column for variable in names for column in model.sample.table.columns_behind(variable)):
        column, title = frame[name], described(model, name)
        numbers = None if is_labels(column) or name in model.spec.categorical else column.to_numpy(dtype=float)
        if numbers is None or np.all((numbers == 0) | (numbers == 1)):
            values = Labels.of(column)
            commonest = np.sort(np.argsort(-np.bincount(values.codes), kind="stable")[:MOST_LEVELS])
            for code in commonest[len(values.levels) == 2 :]:
                shares = [(values.codes[chosen] == code) for chosen in groups.values()]
                rows.append(
                    [f"{title}: {values.levels[code]}", *(f"{s.sum():,} ({percent(s.mean())})" for s in shares), "", ""]
                )
            if len(values.levels) > MOST_LEVELS:
                rows.append(
                    [f"{title}: {count(len(values.levels) - MOST_LEVELS, 'other level')}", *[""] * (len(groups) + 2)]
                )
        else:
            # A mean needs enough digits to show differences the size of its SD.
            digits = int(np.clip(np.log10(abs(numbers.mean()) / (numbers.std() or np.inf) + 1) + 2.5, 3, 8))
            cells = [
                (
                    f"{number(numbers[chosen].mean(), digits)} "
                    f"({number(numbers[chosen].std(ddof=1) if chosen.sum() > 1 else np.nan, 2)})"
                )
                for chosen in groups.values()
            ]
            rows.append(
                [
                    title,
                    *cells,
                    number(np.median(numbers), digits),
                    f"{number(numbers.min(), digits)} to {number(numbers.max(), digits)}",
                ]
            )
    table = pd.DataFrame(rows, columns=pd.Index(["variable", *groups, "Median", "Range"], name="group")).set_index(
        "variable"
    )
    return table.drop(columns=["Median", "Range"]) if len(groups) > 1 else table


def data_section(document: Document, result: Result) -> None:
    model = result._model
    sample = model.sample
    document.heading(2, "The data", anchor="data")
    read, used = sample.table.rows_read, model.rows_estimated
    text = f"Of {count(read, 'row')}, {used:,} are used." if used < read else f"All {count(read, 'row')} are used."
    if used > model.n:
        text += f" The tables, figures and checks describe the {model.n:,} complete ones."
    if sample.table.hides_labels:
        text += " Rows are named by their place in the data, counted from 1."
    if sample.missing:
        gaps = sorted(sample.missing.items(), key=lambda item: -item[1].sum())
        text += f" Values are missing in {listing((f'{name} ({mask.sum():,})' for name, mask in gaps), limit=24)}."
    if sample.set_aside.any():
        text += f" {count(sample.set_aside.sum(), 'row')} left out on request."
    document.add(text, headlines.what_was_left_out(model), headlines.what_was_inferred(model))
    table = summary_table(model)
    by_class = f", overall and by {model.outcome.name}" if "Range" not in table else ""
    document.table(table, f"The rows used{by_class}: mean (standard deviation), or count (share).")
    document.content["data"]["summary"] = table.rename_axis(columns=None)
    for sheet in (
        figures.distributions,
        figures.missing_map,
        figures.box_plots,
        figures.correlations,
        figures.pair_plot,
    ):
        document.figure(sheet(model))
