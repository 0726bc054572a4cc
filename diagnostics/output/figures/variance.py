"""Figures for the variance function."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from diagnostics.checks.case import Case
from diagnostics.checks.variance_function import find_trends
from diagnostics.data.weights import at
from diagnostics.design.axes import Axis
from diagnostics.fitting.fit import FITTED
from diagnostics.output.figures import residuals, style
from diagnostics.output.figures.sheet import Draw, Sheet
from diagnostics.output.figures.style import ORANGE


def _spread(case: Case, axis: Axis | None, ax: Axes) -> None:
    fit = case.adjusted if case.adjusted.is_usable else case.fit
    size = (np.abs(fit.adjusted_residuals) / np.sqrt(fit.scale))[fit.free]
    x, codes, places = residuals.grouped_along(fit, axis, ax)
    style.cloud(ax, x, size, case.model.sample.frame.index[fit.free])
    style.reference(ax, y=1)
    spread = np.sqrt(style.bin_means(codes, size**2, at(fit.weights.multiplicity, fit.free)))
    ax.plot(places, spread, "o-" if axis is None or axis.is_continuous else "o", color=ORANGE)
    style.label_axes(ax, "Fitted value" if axis is None else case.model.named(axis.name), "|Pearson residual|")


def _leading(case: Case) -> list[Axis | None]:
    trends = find_trends(case) if case.adjusted.is_usable else []
    axes = list(dict.fromkeys([*(None if trend.axis.name == FITTED else trend.axis for trend in trends), None]))
    return axes[:2] if None in axes[:2] else [axes[0], None]


def panels(case: Case) -> list[Draw]:
    return [partial(_spread, case, axis) for axis in _leading(case)]


def sheets(case: Case, roomy: bool) -> list[Sheet]:
    caption = (
        f"The size of the standardised Pearson residuals against {residuals.axes_named(case, _leading(case))}. "
        "Their root mean square in each group (large dots) should follow the dashed line at 1."
    )
    return [Sheet(panels(case), caption)]
