"""A figure of the report, as panels that are drawn one by one.

Separate images let a phone stack them, and can be drawn in parallel.
"""

import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import Formatter, MaxNLocator

from diagnostics.output.figures.describing import described
from diagnostics.output.figures.points import pointed_at
from diagnostics.output.figures.style import INK, MUTED, ORANGE

Draw = Callable[[Axes], object]
# In inches.
PAGE_WIDTH, LABEL_ROOM, TICK_ROOM, LINE = 6.7, 0.17, 0.08, 0.135
DOTS_PER_INCH = 200
# The share of the page that a phone shows with its labels still legible.
PHONE_SHARE = 0.48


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


class Drawn(NamedTuple):
    images: dict[str, bytes]
    """By the ending of their files' names."""
    description: str


@dataclass(frozen=True)
class Sheet:
    panels: Sequence[Draw]
    caption: str
    """What is shown and what to look for."""
    columns: int = 3
    panel_height: float = 1.8
    headings: Sequence[Heading] = ()

    @property
    def share(self) -> float:
        """Each panel's share of the page's width."""
        return 1.0 if self.columns == 1 else 1 / min(self.columns, len(self.panels)) if len(self.panels) > 1 else 0.5

    @property
    def is_wide(self) -> bool:
        """Whether a phone needs a narrower drawing."""
        return self.share > 0.5

    def figure(self, panel: int, narrow: bool = False) -> Figure:
        share = PHONE_SHARE if narrow else self.share
        figure = Figure((PAGE_WIDTH * share, self.panel_height + 0.2 * narrow), dpi=72)
        ax = FigureCanvasAgg(figure).figure.add_axes((0, 0, 1, 1))
        ax.xaxis.set_major_locator(MaxNLocator(4 if share < 0.5 else 7, steps=[1, 2, 5, 10], min_n_ticks=3))
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=4))
        ax.xaxis.set_major_formatter(_Compact())
        ax.yaxis.set_major_formatter(_Compact())
        remark = self.panels[panel](ax)
        title, legend = ax.get_title("left"), ax.get_legend()
        top = 0.06 + (LINE * _lines(title) + 0.04) * bool(title)
        top += legend.get_window_extent().height / figure.dpi + 0.04 if legend else 0
        description = described(ax, remark)
        if self.headings:
            heading, height = self.headings[panel], self.panel_height
            figure.text(
                0.02, 1 - 0.15 / height, heading.title, fontweight="bold", color=ORANGE if heading.alarm else INK
            )
            figure.text(0.02, 1 - 0.28 / height, heading.subtitle, fontsize=7, color=MUTED)
            top, description = top + 0.31, f"{heading.title}. {description}"
        _fit_in(figure, ax, top)
        figure.set_label(description)
        return figure

    def drawn(self, panel: int, endings: Sequence[str]) -> Drawn:
        figure, images = self.figure(panel), {}
        if ".svg" in endings:
            images[".svg"] = _svg(figure)
        if ".png" in endings:
            images[".png"] = _png(figure)
        if "-narrow.svg" in endings and self.is_wide:
            images["-narrow.svg"] = _svg(self.figure(panel, narrow=True))
        return Drawn(images, str(figure.get_label()))


def _svg(figure: Figure) -> bytes:
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    content, points = io.StringIO(), pointed_at(figure.axes[0])
    about = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(
        content, metadata=about | {"Description": points and json.dumps(points, separators=(",", ":"))}
    )
    # Six decimals of a point, and a line for each, are most of a file.
    text = re.sub(r'(?<= d=")[^"<]*', _short_path, content.getvalue())
    return re.sub(r">\s+<", "><", text[text.index("<svg") :]).encode()


def _short_path(path: re.Match[str]) -> str:
    return re.sub(r"(?<=\.\d\d)\d+|\s+(?=[A-Za-z])|(?<=[A-Z]) ", "", path[0])


def _png(figure: Figure) -> bytes:
    from PIL import Image

    figure.set_dpi(DOTS_PER_INCH)
    canvas, content = FigureCanvasAgg(figure), io.BytesIO()
    canvas.draw()
    pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    pixels.save(content, "png", compress_level=3, dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
    return content.getvalue()


def _lines(text: str) -> int:
    return len(text.splitlines())


@cache
def _text_width(text: str) -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    lines, font = text.replace(r"\$", "$").split("\n"), FontProperties(size=7)
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines) / 72


def _fit_in(figure: Figure, ax: Axes, top: float) -> None:
    """Sets the margins from the widths of the tick labels, which is several times quicker than a layout engine."""
    width, height = figure.get_size_inches()
    across, down = (
        axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs())) for axis in (ax.xaxis, ax.yaxis)
    )
    widest = max(map(_text_width, across), default=0)
    tallest = max([1, *map(_lines, across)])
    slanted = bool(across) and ax.xaxis.majorTicks[0].label1.get_rotation() != 0
    below, beside = (
        bool(name) * (LABEL_ROOM + LINE * (_lines(name) - 1)) for name in (ax.get_xlabel(), ax.get_ylabel())
    )
    left = TICK_ROOM + max(map(_text_width, down), default=0) + beside + 0.04
    left = max(left, 0.7 * _text_width(across[0]) if slanted else min(widest / 2, 0.3))
    bottom = TICK_ROOM + (0.1 + 0.65 * widest if slanted else 0.1 + LINE * (tallest - 1)) + below
    right = 0.1 if slanted else min(max(widest / 2 + 0.02, 0.1), 0.35)
    inner = max(width - left - right, 0.3), max(height - top - bottom, 0.2)
    ax.set_position((left / width, bottom / height, inner[0] / width, inner[1] / height))
    # A label that is wider than the plot is centred on the whole panel.
    centre = 0.5 if _text_width(ax.get_xlabel()) * 1.1 < inner[0] + 2 * right else (width / 2 - left) / inner[0]
    ax.xaxis.set_label_coords(centre, (below - 0.035 - bottom) / inner[1])
    ax.yaxis.set_label_coords((beside - 0.035 - left) / inner[0], 0.5)
    for title in (each for each in ax.get_children() if isinstance(each, Text) and each.get_text()):
        if title.get_text() == ax.get_title("left") and title.get_transform() != ax.transData:
            spare = width - left - 0.03 - _text_width(title.get_text()) * float(title.get_fontsize()) / 7
            title.set_x(min(spare, 0) / inner[0])
    if (legend := ax.get_legend()) and legend.get_window_extent().width / figure.dpi > inner[0] + right:
        legend.set_bbox_to_anchor(((0.03 - left) / inner[0], 1))
    if isinstance(ax.xaxis.get_major_locator(), MaxNLocator) and len(across) * (widest + 0.05) > 1.25 * inner[0]:
        ax.locator_params(axis="x", nbins=max(int(inner[0] / (widest + 0.1)) - 1, 1), min_n_ticks=2)
