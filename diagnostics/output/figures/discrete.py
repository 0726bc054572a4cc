"""Figures for counts and for ordered classes."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from diagnostics.checks.case import Case
from diagnostics.checks.zero_inflation import frequencies
from diagnostics.data.weights import at
from diagnostics.output.figures import residuals, style
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.output.figures.style import BLUE, INK, ORANGE
from diagnostics.results.finding import CheckResult
from diagnostics.text.wording import listing

MOST_PANELS = 6


def rootogram(case: Case, ax: Axes) -> None:
    table = frequencies(case)
    observed, expected = np.sqrt(table["observed"]), np.sqrt(table["expected"])
    ax.bar(table.index, observed, 0.8 * table.index[1], bottom=expected - observed, color=style.SKY)[0].set_color(BLUE)
    ax.plot(table.index, expected, "o-", color=ORANGE, markersize=2.5)
    style.reference(ax, y=0, dash="-")
    style.label_axes(ax, case.model.named(case.model.outcome.name), "√rows")


def zero_sheets(case: Case, roomy: bool) -> list[Sheet]:
    allowing = f", adjusted for {listing(case.allowances())}" if case.allowances() else ""
    caption = (
        f"A hanging rootogram. Bars of the observed counts hang from what the model expects{allowing}. The verdict is "
        "about the first bar, the zeros: it reaches below the line if there are more of them than expected."
    )
    return [Sheet([partial(rootogram, case)], caption)]


def mean_variance(case: Case, ax: Axes) -> None:
    fit = case.fit
    mean, y = fit.mean[fit.active], fit.y[fit.active]
    codes = style.quantile_bins(mean, int(np.clip(len(mean) // 15, 2, 12)))
    places = style.bin_means(codes, mean)
    expected, counts = fit.family.variance(mean), at(fit.weights.multiplicity, fit.active)
    ax.plot(places, style.bin_means(codes, expected, counts), "--", color=INK, linewidth=1, marker="_")
    ax.plot(places, style.bin_means(codes, (y - mean) ** 2, counts), "o", color=BLUE)
    ax.set_ylim(bottom=0)
    style.label_axes(ax, "Fitted mean", "Variance")


def dispersion_sheets(case: Case, roomy: bool) -> list[Sheet]:
    caption = (
        "The variance of the counts in groups of rows, which should follow the model's dashed line (first panel), "
        "and the randomised quantile residuals, which should stay within the band (second panel)."
    )
    return [Sheet([partial(mean_variance, case), partial(residuals.randomised_plot, case.model)], caption)]


def _slopes(finding: CheckResult, name: str, ax: Axes) -> None:
    model, slopes = finding.examination.model, finding.tables["slopes"].loc[[name]]
    margin = 1.96 * slopes["std_error"]
    style.with_bars(
        ax, np.arange(len(slopes)), slopes["estimate"], slopes["estimate"] - margin, slopes["estimate"] + margin
    )
    if name in model.layout.names:
        style.reference(ax, y=model.estimates.estimate[model.layout.names.index(name)])
    style.name_levels(ax, [str(k + 1) for k in range(len(slopes))])
    style.label_axes(ax, "Boundary, lowest first", "Slope", model.named(name))


def slope_panels(finding: CheckResult) -> list[Draw]:
    grouped = finding.tables["slopes"].groupby(level=0)
    disagreement = grouped["estimate"].std() / grouped["std_error"].mean()
    return [
        partial(_slopes, finding, name) for name in disagreement.nlargest(MOST_PANELS if finding.is_alarm else 3).index
    ]


def first_slope_panel(finding: CheckResult) -> Draw:
    return slope_panels(finding)[0]


def slope_sheets(finding: CheckResult) -> list[Sheet]:
    caption = (
        "The slope from a separate logistic fit at each boundary between classes, with 95% intervals, for the "
        "coefficients that vary most. They should all be near the dashed line, the common slope."
    )
    return [Sheet(slope_panels(finding), caption)]
