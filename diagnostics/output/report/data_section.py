"""The report's account of the data."""

import numpy as np
import pandas as pd

from diagnostics.data.table import is_labels
from diagnostics.data.weights import at
from diagnostics.design.expressions import Labels
from diagnostics.model.core import Model
from diagnostics.model.effects import settings_of
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import median, variance
from diagnostics.output.figures import data as figures
from diagnostics.output.figures.style import quantile_bins
from diagnostics.output.figures.survival import kaplan_meier_sheet
from diagnostics.output.report.document import Document
from diagnostics.output.report.numbering import how_rows_are_named
from diagnostics.results import headlines
from diagnostics.results.analysis import Analysis
from diagnostics.text import markup
from diagnostics.text.wording import count, listing, number, percent, told_apart

MOST_LEVELS, MOST_CLASSES = 6, 4


def _exposure(model: Model) -> str | None:
    """The focus, if the table can have a column for each of its levels or thirds."""
    name = model.focus[0] if model.focus and model.focus[0] in model.sample.frame else None
    return name if name and len(settings_of(model, name) or ()) <= MOST_CLASSES + 1 else None


def _columns(model: Model, frame: pd.DataFrame, y: Array) -> dict[str, Array]:
    """The rows of each column: by exposure, or else by the outcome's class."""
    if (name := _exposure(model)) is None:
        labels = model.outcome.labels
        return {each: y == k for k, each in enumerate(labels if len(labels) <= MOST_CLASSES else ())}
    if settings_of(model, name) is not None:
        values = Labels.of(frame[name])
        return {level: values.codes == k for k, level in enumerate(values.levels)}
    values = frame[name].to_numpy(dtype=float)
    thirds = quantile_bins(values, 3, model.individuals.weights.mass)
    masks = [thirds == k for k in range(thirds.max() + 1)]
    return {" to ".join(dict.fromkeys(told_apart(values[m].min(), values[m].max()))): m for m in masks}


def _in_full(model: Model, name: str) -> str:
    """Sentences and code use the column's own name, so a label is given beside it once."""
    label = model.named.column(name)
    return label if label.endswith(f"({name})") or label == name else f"{label} [{name}]"


def summary_table(model: Model) -> pd.DataFrame:
    """Mean (SD) or count (share) of each variable: overall, and by exposure or class, or with its range."""
    (own, y, weights), labels = model.individuals, model.outcome.labels
    frame, mass = model.sample.frame if weights is model.weights else model.sample.frame.iloc[own], weights.mass
    groups = {f"All (n = {weights.count(y > -np.inf):,})": np.ones(len(y), dtype=bool)}
    groups |= {f"{name} (n = {weights.count(rows):,})": rows for name, rows in _columns(model, frame, y).items()}

    def counted(has: Array, chosen: Array) -> str:
        return f"{weights.count(has & chosen):,} ({percent(np.average(has[chosen], weights=at(mass, chosen)))})"

    def averaged(values: Array, chosen: Array, digits: int) -> str:
        n, own = weights.count(chosen), (values[chosen], at(mass, chosen))
        spread = np.sqrt(variance(*own) * n / (n - 1)) if n > 1 else np.nan
        return f"{number(np.average(own[0], weights=own[1]), digits)} ({number(spread, 2)})"

    exposure, is_outcome_a_column = _exposure(model), not (model.outcome.is_share or model.spec.trials)
    names = model.formula.variables if not labels or (exposure and is_outcome_a_column) else model.formula.predictors
    names = tuple(
        name for name in names if name not in model.formula.grouping_columns or name in model.formula.predictors
    )
    names = tuple(name for name in names if name != exposure or settings_of(model, name) is None)
    as_labels = {
        *model.spec.categorical,
        *model.formula.used_as("labels"),
        *model.formula.response.variables * bool(labels),
        *model.formula.outcome.variables * model.is_timed,
    }
    rows = []
    for name in (column for variable in names for column in model.sample.table.columns_behind(variable)):
        column, title = frame[name], _in_full(model, name)
        numbers = None if is_labels(column) or name in as_labels else column.to_numpy(dtype=float)
        if numbers is None or np.all((numbers == 0) | (numbers == 1)):
            values = Labels.of(column)
            commonest = np.sort(np.argsort(-np.bincount(values.codes, mass), kind="stable")[:MOST_LEVELS])
            for code in commonest[len(values.levels) == 2 :]:
                rows.append(
                    [
                        f"{title}: {values.levels[code]}",
                        *(counted(values.codes == code, chosen) for chosen in groups.values()),
                        "",
                        "",
                    ]
                )
            if len(values.levels) > MOST_LEVELS:
                rows.append(
                    [f"{title}: {count(len(values.levels) - MOST_LEVELS, 'other level')}", *[""] * (len(groups) + 2)]
                )
        else:
            # A mean needs enough digits to show differences the size of its SD.
            digits = int(np.clip(np.log10(abs(numbers.mean()) / (numbers.std() or np.inf) + 1) + 2.5, 3, 8))
            cells = [averaged(numbers, chosen, digits) for chosen in groups.values()]
            rows.append(
                [
                    title,
                    *cells,
                    number(median(numbers, mass), digits),
                    f"{number(numbers.min(), digits)} to {number(numbers.max(), digits)}",
                ]
            )
    table = pd.DataFrame(rows, columns=pd.Index(["variable", *groups, "Median", "Range"], name="group")).set_index(
        "variable"
    )
    return table.drop(columns=["Median", "Range"]) if len(groups) > 1 else table


def data_section(document: Document, result: Analysis) -> None:
    model = result.regression
    sample = model.sample
    document.heading(2, "The data", anchor="data")
    read, used = sample.table.rows_read, model.rows_estimated
    text = f"Of {count(read, 'row')}, {used:,} are used." if used < read else f"All {count(read, 'row')} are used."
    if used > model.rows:
        text += f" The tables, figures and checks describe the {model.rows:,} complete ones."
    if sample.missing:
        gaps = sorted(sample.missing.items(), key=lambda item: -item[1].sum())
        text += f" Values are missing in {listing((f'{name} ({mask.sum():,})' for name, mask in gaps), limit=24)}."
    if sample.too_early:
        text += f" {count(sample.too_early, 'row')} left out for want of an earlier period."
    if absorbed := sample.singletons + sample.separated:
        text += f" {count(absorbed, 'row')} left out because an absorbed effect fits them exactly."
    if on_request := sample.set_aside.sum() - sample.too_early - absorbed:
        text += f" {count(on_request, 'row')} left out on request, or for a weight of 0."
    about = how_rows_are_named(model), headlines.what_was_left_out(model), headlines.what_was_inferred(model)
    document.box("lead", markup.joined(text, *about))
    table = summary_table(model)
    by_class = f", overall and by {model.named(_exposure(model) or model.outcome.name)}" if "Range" not in table else ""
    weighted = " Means and shares are weighted, and counts are not." * (model.weights.sampling is not None)
    what = "rows used" if model.weights.heads is None else "trials" if model.spec.trials else "cases"
    document.table(
        table, f"The {what}{by_class}: mean (standard deviation), or count (share).{weighted}", if_long="Each variable"
    )
    document.content["data"]["summary"] = table.rename_axis(columns=None)

    if model.is_timed:
        document.figure(kaplan_meier_sheet(model, _exposure(model), _columns(model, sample.frame, model.outcome.y)))

    def pictures() -> None:
        for sheet in (
            figures.distributions,
            figures.missing_map,
            figures.box_plots,
            figures.correlations,
            figures.pair_plot,
        ):
            document.figure(sheet(model))

    document.later("The data in pictures", pictures)
