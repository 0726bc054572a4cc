"""The figures near the top of a report: all diagnostics at a glance, and the coefficients under each remedy."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.model.tables import curve_columns
from diagnostics.output.figures import FIGURES, has_figure, style
from diagnostics.output.figures.sheet import Heading, Sheet
from diagnostics.remedies.sensitivity import AS_FITTED
from diagnostics.results.actions import readable_label
from diagnostics.results.analysis import Analysis
from diagnostics.text.wording import listing

MOST_PANELS, MOST_FITS, MOST_FOREST_LINES = 6, 4, 30


def glance(result: Analysis) -> Sheet | None:
    drawn = {name: figures.at_a_glance for name, figures in FIGURES.items() if figures.at_a_glance}
    findings = [result.checks[name] for name in drawn if name in result.checks and has_figure(result.checks[name])]
    chosen = sorted(findings, key=lambda finding: not finding.is_alarm)[:MOST_PANELS]
    findings = [finding for finding in findings if finding in chosen]
    panels = [drawn[finding.id](finding) for finding in findings]
    headings = [Heading(f"{each.title}: {each.status}", FIGURES[each.id].look_for, each.is_alarm) for each in findings]
    caption = "The main diagnostic plots, each with its verdict and what to look for."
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
    model, every = result.regression, result.sensitivity
    slopes = zip(model.layout.names, model.layout.columns, strict=True)
    # A continuous predictor's coefficient is shown per SD and an indicator's as it is, so that they share an axis.
    curved = curve_columns(model)
    spans = {
        name: _span(model.design.x[:, column])
        for name, column in slopes
        if model.in_question[column] and (column or not model.design.intercept) and column not in curved
    }
    every = every[every.index.isin(list(spans))]
    table = every[(every["comparable"] == "fully") & every["estimate"].notna()]
    if table.empty:
        return None
    changing = table.groupby("remedy", sort=False)["changed"].sum()
    fits = sorted(changing.index, key=lambda name: (name != AS_FITTED, -changing[name]))[:MOST_FITS]
    # A change of sign or significance ranks before one of size, and that before none.
    calm = 2 - 1 * every["changed"] - 1 * (every["changed"] & (every["change"] != "size"))
    urgency = every.assign(calm=calm).groupby(level=0, sort=False).agg({"calm": "min", "p_value": "min"})
    urgency = urgency[urgency.index.isin(table.index)]
    most = max(min(MOST_FOREST_LINES // len(fits), 18), 6)
    kept = urgency.sort_values(["calm", "p_value"], kind="stable").index[:most]
    names = [name for name in urgency.index if name in kept]
    titles = {fit: readable_label(fit, model, result.remedied[fit]) if fit in result.remedied else fit for fit in fits}
    which = f" Shown are the {most} that change or are most significant." if len(urgency) > most else ""
    elsewhere = [
        model.named(name) for name in names if not table.loc[[name], "changed"].any() and urgency.at[name, "calm"] < 2
    ]
    which += f" What changes {listing(elsewhere)} is a remedy on another scale, which cannot be drawn here." * bool(
        elsewhere
    )
    remedies = "each remedy that keeps its meaning" if len(fits) == len(changing) else "the remedies that change most"
    how = listing([AS_FITTED] * (fits[0] == AS_FITTED) + [f"under {remedies}"] * (fits != [AS_FITTED]))
    how = f"under {titles[fits[0]]}" if len(fits) == 1 and fits != [AS_FITTED] else how
    has_intervals = bool(table["conf_low"].notna().any())
    caption = (
        f"The coefficients {how}, per standard deviation of a continuous predictor."
        + " Lines are 95% intervals, and one that crosses the dashed line is not significant." * has_intervals
        + " A conclusion is safe when its marks agree." * (len(fits) > 1)
        + which
    )
    height = 0.55 + len(names) * max(0.15, 0.075 * len(fits) + 0.05) + 0.13 * len(fits) * (len(fits) > 1)
    return Sheet([partial(_draw_forest, model, table, names, titles, spans)], caption, 1, max(height, 1.1))


def _span(column: np.ndarray) -> float:
    return 1.0 if np.isin(column[:5000], (0, 1)).all() else float(column.std())


def _draw_forest(
    model: Model, table: pd.DataFrame, names: list[str], fits: dict[str, str], spans: dict[str, float], ax: Axes
) -> None:
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", linewidth=0)
    scale, room = np.array([spans[name] for name in names]), int(style.LETTERS_PER_INCH * (style.size_of(ax)[0] - 0.3))
    for k, (remedy, (colour, marker, _)) in enumerate(zip(fits, style.SERIES, strict=False)):
        part = table[table["remedy"] == remedy].reindex(names)
        places = np.arange(len(names)) + 0.75 * (k - (len(fits) - 1) / 2) / len(fits)
        ax.hlines(places, part["conf_low"] * scale, part["conf_high"] * scale, color=colour, linewidth=1)
        title = " " + style.text(fits[remedy], room, others=list(fits.values()))
        ax.plot(part["estimate"] * scale, places, marker, color=colour, label=title)
    style.reference(ax, x=0)
    style.name_rows(ax, list(map(model.named, names)))
    style.label_axes(ax, f"Difference in {model.family.unit_of(model.named(model.outcome.name))}")
