"""A figure of the report, as panels that are drawn one by one.

Separate images let a page break between rows and a phone stack them, and can be drawn in parallel.
"""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator

from diagnostics.output.figures.style import INK, MUTED, ORANGE

Draw = Callable[[Axes], object]
# In inches.
PAGE_WIDTH, LABEL_ROOM, TICK_ROOM, LINE = 6.7, 0.17, 0.08, 0.135
DOTS_PER_INCH = 200


class _Compact(Formatter):
    """Tick labels with no offset or multiplier to overlook, and with k or M for round thousands and millions."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        largest, step = max(map(abs, values), default=0), abs(values[1] - values[0]) if len(values) > 1 else 0
        size, suffix = (
            (1e6, "M") if 2e5 <= step < 1e9 and largest >= 1e6 else (1e3, "k") if 5e3 <= step < 1e9 else (1, "")
        )
        texts = (f"{value / size:.9g}{suffix}" if abs(value) > step * 1e-6 else "0" for value in values)
        return [re.sub(r"e(-?)\+?0*", r"e\1", text).replace("-", "−") for text in texts]


@dataclass(frozen=True)
class Heading:
    title: str
    subtitle: str
    alarm: bool = False


@dataclass(frozen=True)
class Sheet:
    panels: Sequence[Draw]
    caption: str
    """What is shown and what to look for. It serves as the alt text too, and holds none of the user's text."""
    columns: int = 3
    panel_height: float = 1.8
    headings: Sequence[Heading] = ()

    @property
    def share(self) -> float:
        """Each panel's share of the page's width."""
        return 1.0 if self.columns == 1 else 1 / min(self.columns, len(self.panels)) if len(self.panels) > 1 else 0.6

    def figure(self, panel: int) -> Figure:
        figure = Figure((PAGE_WIDTH * self.share, self.panel_height), dpi=DOTS_PER_INCH)
        ax = FigureCanvasAgg(figure).figure.add_axes((0, 0, 1, 1))
        ax.xaxis.set_major_locator(MaxNLocator(4 if self.share < 0.4 else 7, steps=[1, 2, 5, 10], min_n_ticks=3))
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=4))
        ax.xaxis.set_major_formatter(_Compact())
        ax.yaxis.set_major_formatter(_Compact())
        self.panels[panel](ax)
        top = 0.06 + 1.3 * LINE * bool(ax.get_title("left"))
        if self.headings:
            heading, height = self.headings[panel], self.panel_height
            figure.text(
                0.02, 1 - 0.15 / height, heading.title, fontweight="bold", color=ORANGE if heading.alarm else INK
            )
            figure.text(0.02, 1 - 0.28 / height, heading.subtitle, fontsize=7, color=MUTED)
            top += 0.31
        _fit_in(
            figure, ax, top + sum(legend.get_window_extent().height / DOTS_PER_INCH + 0.05 for legend in figure.legends)
        )
        return figure

    def image(self, panel: int) -> bytes:
        from PIL import Image

        canvas = self.figure(panel).canvas
        assert isinstance(canvas, FigureCanvasAgg)
        canvas.draw()
        content = io.BytesIO()
        pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
        pixels.save(content, "png", compress_level=3, dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
        return content.getvalue()


@cache
def _text_width(text: str) -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    plain = text.replace(r"\$", "$")
    return text_to_path.get_text_width_height_descent(plain, FontProperties(size=7), ismath=False)[0] / 72


def _fit_in(figure: Figure, ax: Axes, top: float) -> None:
    """Sets the margins from the widths of the tick labels, which is several times quicker than a layout engine."""
    width, height = figure.get_size_inches()
    across, down = (
        axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs())) for axis in (ax.xaxis, ax.yaxis)
    )
    widest = max(map(_text_width, across), default=0)
    slanted = bool(across) and ax.xaxis.majorTicks[0].label1.get_rotation() != 0
    left = TICK_ROOM + max(map(_text_width, down), default=0) + LABEL_ROOM * bool(ax.get_ylabel()) + 0.04
    left = max(left, 0.7 * _text_width(across[0]) if slanted else min(widest / 2, 0.3))
    bottom = TICK_ROOM + (0.1 + 0.65 * widest if slanted else 0.1) + LABEL_ROOM * bool(ax.get_xlabel())
    right = 0.1 if slanted else min(max(widest / 2 + 0.02, 0.1), 0.35)
    inner = max(width - left - right, 0.3), max(height - top - bottom, 0.2)
    ax.set_position((left / width, bottom / height, inner[0] / width, inner[1] / height))
    # A label that is wider than the plot is centred on the whole panel.
    centre = 0.5 if _text_width(ax.get_xlabel()) * 1.1 < inner[0] + 2 * right else (width / 2 - left) / inner[0]
    ax.xaxis.set_label_coords(centre, (0.15 - bottom) / inner[1])
    ax.yaxis.set_label_coords((0.15 - left) / inner[0], 0.5)
    if isinstance(ax.xaxis.get_major_locator(), MaxNLocator) and len(across) * (widest + 0.05) > 1.25 * inner[0]:
        ax.locator_params(axis="x", nbins=max(int(inner[0] / (widest + 0.1)) - 1, 1), min_n_ticks=2)
