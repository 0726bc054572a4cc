"""The figures near the top of a report: all diagnostics at a glance, and the coefficients under each remedy."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diagnostics.errors import DiagnosticsError
from diagnostics.output.figures import FIGURES, has_figure, style
from diagnostics.output.figures.sheet import Heading, Sheet
from diagnostics.remedies.sensitivity import AS_FITTED
from diagnostics.results.analysis import Analysis

MOST_PANELS, MOST_FOREST_LINES = 6, 48


def glance(result: Analysis) -> Sheet | None:
    drawn = {name: figures.at_a_glance for name, figures in FIGURES.items() if figures.at_a_glance}
    findings = [result.checks[name] for name in drawn if name in result.checks and has_figure(result.checks[name])]
    chosen = sorted(findings, key=lambda finding: not finding.is_alarm)[:MOST_PANELS]
    findings = [finding for finding in findings if finding in chosen]
    panels = [drawn[finding.id](finding) for finding in findings]
    headings = [Heading(f"{each.title}: {each.status}", FIGURES[each.id].look_for, each.is_alarm) for each in findings]
    caption = "The main diagnostic plots, each with its verdict and what to look for. The sections below explain them."
    return Sheet(panels, caption, 2 if len(panels) == 4 else 3, 1.95, headings) if panels else None


def together(result: Analysis) -> Figure:
    from matplotlib import pyplot

    if (sheet := glance(result)) is None:
        raise DiagnosticsError("No check that was run has a plot in the overview. Use a finding's own plot().")
    columns = min(sheet.columns, len(sheet.panels))
    rows = -(-len(sheet.panels) // columns)
    with style.in_style():
        figure = pyplot.figure(figsize=(3 * columns, 2.5 * rows), dpi=130, layout="constrained")
        for place, (draw, heading) in enumerate(zip(sheet.panels, sheet.headings, strict=True), 1):
            draw(ax := figure.add_subplot(rows, columns, place))
            ax.set_title(
                f"{heading.title}\n{heading.subtitle}", loc="left", color=style.ORANGE if heading.alarm else style.INK
            )
    return figure


def forest(result: Analysis) -> Sheet | None:
    model, table = result.regression, result.sensitivity
    table = table[(table["comparable"] == "fully") & table["estimate"].notna()]
    slopes = zip(model.layout.names, model.layout.columns, strict=True)
    # A continuous predictor's coefficient is shown per SD and an indicator's as it is, so that they share an axis.
    spans = {
        name: _span(model.design.x[:, column])
        for name, column in slopes
        if model.in_question[column] and (column or not model.design.intercept)
    }
    table = table[table.index.isin(list(spans))]
    fits = list(dict.fromkeys([AS_FITTED, *table["remedy"]]))[: len(style.SERIES)]
    if table.empty:
        return None
    # A change of sign or significance ranks before one of size, and that before none.
    calm = 2 - 1 * table["changed"] - 1 * (table["changed"] & (table["change"] != "size"))
    urgency = table.assign(calm=calm).groupby(level=0, sort=False).agg({"calm": "min", "p_value": "min"})
    most = max(min(MOST_FOREST_LINES // len(fits), 24), 6)
    kept = urgency.sort_values(["calm", "p_value"], kind="stable").index[:most]
    names = [name for name in urgency.index if name in kept]
    which = f" Shown are the {most} that change or are most significant." if len(urgency) > most else ""
    caption = (
        "Each coefficient with its 95% "
        f"interval{' as fitted and under each remedy that keeps its meaning' * (len(fits) > 1)}, "
        "per standard deviation of a continuous predictor. An interval that crosses the dashed line is not significant"
        f"{'; a conclusion is safe when its marks agree' * (len(fits) > 1)}.{which}"
    )
    height = 0.55 + len(names) * max(0.15, 0.085 * len(fits) + 0.05) + 0.17 * ((len(fits) + 1) // 2) * (len(fits) > 1)
    unit = model.family.unit_of(model.outcome.name)
    return Sheet([partial(_draw_forest, table, names, fits, spans, unit)], caption, 1, max(height, 1.1))


def _span(column: np.ndarray) -> float:
    return 1.0 if np.isin(column[:5000], (0, 1)).all() else float(column.std())


def _draw_forest(
    table: pd.DataFrame, names: list[str], fits: list[str], spans: dict[str, float], unit: str, ax: Axes
) -> None:
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", linewidth=0)
    scale, handles = np.array([spans[name] for name in names]), []
    for k, (remedy, (colour, marker, _)) in enumerate(zip(fits, style.SERIES, strict=False)):
        part = table[table["remedy"] == remedy].reindex(names)
        places = np.arange(len(names)) + 0.75 * (k - (len(fits) - 1) / 2) / len(fits)
        ax.hlines(places, part["conf_low"] * scale, part["conf_high"] * scale, color=colour, linewidth=1)
        handles += ax.plot(part["estimate"] * scale, places, marker, color=colour)
    style.reference(ax, x=0)
    style.name_rows(ax, names, 32)
    style.label_axes(ax, f"Difference in {unit}")
    if len(fits) > 1:
        ax.figure.legend(handles, [" " + style.text(fit, 48) for fit in fits], loc="upper center", ncols=2)
