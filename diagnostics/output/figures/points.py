"""Points that know their rows, so that a page can name the one that is pointed at."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator

from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import printable

# Points darken each other only across paths, so this is also the number of shades of a dense cloud.
PATHS = 12
_ENDS = {"o": "round", "s": "square"}


class Points(Line2D):
    rows: pd.Index | None = None

    def draw(self, renderer: Any) -> None:
        """In SVG, as the ends of strokes without length: a tenth of the size of an element for each point."""
        if not hasattr(renderer, "writer") or self.get_marker() not in _ENDS:
            return super().draw(renderer)
        assert self.axes is not None
        places = self.get_transform().transform(self.get_xydata())
        (left, bottom), (right, top) = self.axes.bbox.padded(0.01).get_points()
        places = places[((places >= (left, bottom)) & (places <= (right, top))).all(axis=1)]
        look = {
            "stroke": to_hex(self.get_color()),
            "stroke-opacity": f"{self.get_alpha() or 1:g}",
            "stroke-width": f"{self.get_markersize():g}",
        }
        for k in range(min(PATHS, len(places))):
            strokes = "".join(f"M{x:.1f} {renderer.height - y:.1f}h.01" for x, y in places[k::PATHS].tolist())
            renderer.writer.element(
                "path", attrib=look, d=strokes, style=f"stroke-linecap:{_ENDS[str(self.get_marker())]}"
            )
        return None


def unwrapped(text: str) -> str:
    return text.replace("\n", " ").replace(r"\$", "$").strip()


def level_names(axis: Axis) -> list[str] | None:
    """If the axis has levels at 0, 1, 2, … and no numbers."""
    ticks = list(axis.get_majorticklocs()) if isinstance(axis.get_major_locator(), FixedLocator) else None
    if ticks is None or ticks != list(range(len(ticks))):
        return None
    return [unwrapped(each) for each in axis.get_major_formatter().format_ticks(ticks)]


def _along(axis: Axis, values: Array) -> dict[str, Any]:
    low, high = axis.get_view_interval()
    decimals = 3 - math.floor(math.log10(abs(high - low)))
    rounded = [int(value) if value.is_integer() else value for value in values.round(decimals).tolist()]
    name = unwrapped(axis.get_label_text())
    return {"name": name, "limits": [low, high], "levels": level_names(axis), "values": rounded}


def pointed_at(ax: Axes) -> dict[str, Any] | None:
    """Where the plot lies in its picture, and each point's row and values."""
    clouds = [(line.rows, line.get_xydata()) for line in ax.lines if isinstance(line, Points) and line.rows is not None]
    if not clouds:
        return None
    places = np.concatenate([each for _, each in clouds])
    drawn = np.isfinite(places).all(axis=1)
    rows = [row if isinstance(row, int) else printable(str(row))[:40] for each, _ in clouds for row in each.tolist()]
    return {
        "box": ax.get_position().bounds,
        "rows": [row for row, is_drawn in zip(rows, drawn, strict=True) if is_drawn],
        "x": _along(ax.xaxis, places[drawn, 0]),
        "y": _along(ax.yaxis, places[drawn, 1]),
    }
