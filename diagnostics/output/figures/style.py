"""The one visual style, and the marks that several figures share.

The colours are Okabe and Ito's, and differ in lightness too; a second series always has its own marker or dash.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import number, printable

BLUE, ORANGE, GREEN, PURPLE, SKY = "#0067a5", "#d55e00", "#009e73", "#cc79a7", "#56b4e9"
INK, MUTED, GREY, PALE = "#222831", "#555c66", "#7a828c", "#dfe6ee"
SERIES = (
    (BLUE, "o", "-"),
    (ORANGE, "s", "--"),
    (GREEN, "^", "-."),
    (PURPLE, "D", ":"),
    (SKY, "v", "-"),
    (INK, "X", "--"),
)
MOST_POINTS, MOST_BARS = 2500, 20

RC: Any = {
    "font.family": "DejaVu Sans",
    "font.size": 7.5,
    "text.usetex": False,
    # At this resolution hinting changes little, and takes a tenth of the time.
    "text.hinting": "no_hinting",
    "text.parse_math": True,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
}


_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def in_style(*beneath: str) -> Iterator[None]:
    """Matplotlib's settings belong to the whole process, so threads take turns."""
    with _ONE_AT_A_TIME, matplotlib.style.context([*beneath, RC]):
        yield


def text(name: object, width: int = 26) -> str:
    """A user's name as a label: shortened in the middle, where names differ least, and never read as mathematics."""
    shown = printable(str(name))
    if len(shown) > width:
        # A number is often all that tells a name from its neighbours.
        cut = [
            m[0] for m in re.finditer(r"\d+", shown) if m.end() > width // 2 and m.start() <= len(shown) - width // 2
        ]
        gap = f"…{cut[0]}…" if cut and len(cut[0]) < width // 3 else "…"
        tail = (width - len(gap)) // 2
        shown = f"{shown[: width - len(gap) - tail]}{gap}{shown[len(shown) - tail :]}"
    return shown.replace("$", r"\$")


def label_axes(ax: Axes, x: object = "", y: object = "", title: object = None) -> None:
    ax.set(xlabel=text(x, 32), ylabel=text(y, 22))
    if title:
        ax.set_title(text(title, 36))


def message(ax: Axes, words: str) -> None:
    ax.text(0.5, 0.5, words, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()


def thinned(*columns: Array, most: int = MOST_POINTS) -> Array:
    """The positions to draw: a random few thousand, and the extremes of each column."""
    n = len(columns[0])
    if n <= most:
        return np.arange(n)
    ends = [np.argpartition(np.nan_to_num(column), (20, n - 20))[np.r_[:20, -20:0]] for column in columns]
    return np.unique(np.r_[np.random.default_rng(0).choice(n, most, replace=False), *ends])


def cloud(
    ax: Axes, x: Array, y: Array, colour: str = GREY, marker: str = "o", most: int = MOST_POINTS, **more: Any
) -> None:
    shown = thinned(x, y, most=most)
    size, alpha = (4, 0.85) if len(x) < 60 else (3, 0.6) if len(x) < 1000 else (2.3, 0.4)
    ax.plot(x[shown], y[shown], marker, color=colour, markersize=size, alpha=alpha, markeredgewidth=0, **more)


def reference(ax: Axes, y: float | None = None, x: float | None = None, colour: str = INK, dash: str = "--") -> None:
    for draw, at in ((ax.axhline, y), (ax.axvline, x)):
        if at is not None:
            draw(at, color=colour, linestyle=dash, linewidth=0.8)


def diagonal(ax: Axes) -> None:
    low, high = max(ax.get_xlim()[0], ax.get_ylim()[0]), min(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot([low, high], [low, high], "--", color=INK, linewidth=0.8, scalex=False, scaley=False)


def with_bars(ax: Axes, x: Array, y: Array, low: Array, high: Array, colour: str = BLUE, marker: str = "o") -> None:
    ax.vlines(x, low, high, color=colour, linewidth=0.8)
    ax.plot(x, y, marker, color=colour)


def _without_shared_start(name: str, names: Sequence[object], width: int) -> str:
    """A name that is too long gives up the words that it shares with another."""
    starts = (name[: gap.end()] for gap in re.finditer(r"[ _.:]", name) if 3 < gap.end() < len(name))
    shared = [start for start in starts if sum(str(other).startswith(start) for other in names) > 1]
    return f"…{name.removeprefix(shared[-1])}" if len(name) > width and shared else name


def name_rows(ax: Axes, names: Sequence[object], width: int = 26) -> None:
    """Names down the side, the first at the top."""
    ax.set_yticks(range(len(names)), [text(_without_shared_start(str(name), names, width), width) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=5.5)


def name_levels(ax: Axes, levels: Sequence[object], room: int = 28) -> None:
    """Names along the bottom, as far as they fit."""
    if len(levels) > 12:
        ax.set_xticks([])
        return
    slanted = sum(len(str(level)) + 2 for level in levels) > room
    options: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(range(len(levels)), [text(level, 11 if slanted else room) for level in levels], **options)
    ax.set_xlim(-0.6, len(levels) - 0.4)


def ranked(
    ax: Axes,
    values: dict[str, float],
    marked: Sequence[str] = (),
    start: float = 0,
    most: int = MOST_BARS,
    width: int = 26,
) -> None:
    """The largest values as lollipops. Marked ones are squares in the warning colour."""
    names = sorted((name for name in values if np.isfinite(values[name])), key=lambda name: -values[name])[:most]
    ends, is_marked = np.array([values[name] for name in names]), np.isin(names, list(marked))
    ax.hlines(range(len(names)), start, ends, color=PALE, linewidth=2.5)
    for chosen, (colour, marker, _) in zip((~is_marked, is_marked), SERIES, strict=False):
        ax.plot(ends[chosen], np.flatnonzero(chosen), marker, color=colour, markersize=4.5, clip_on=False)
    name_rows(ax, names, width)


def bars_height(bars: int) -> float:
    return 0.6 + 0.14 * min(max(bars, 3), MOST_BARS)


def logarithmic(ax: Axes) -> None:
    ax.set_xscale("log")
    axis = ax.xaxis
    low, high = sorted(axis.get_view_interval())
    # Labels of five digits need more room than steps of 1, 2, 5 leave.
    steps = (1,) if high / low >= 60 else (1, 3) if high >= 10_000 and high / low > 10 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps, numticks=6 if len(steps) == 1 else None))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value, 1)))


def percent_axis(ax: Axes, which: str = "x") -> None:
    for axis in (ax.xaxis,) * ("x" in which) + (ax.yaxis,) * ("y" in which):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 6):g}%".replace("-", "−")))


def quantile_bins(values: Array, wanted: int) -> Array:
    """Codes 0, 1, … for bins of about equal size. Equal values share a bin."""
    glimpse = values[:: max(1, len(values) // 50_000)]
    distinct = np.unique(glimpse)
    cuts = (
        distinct[:-1]
        if len(distinct) <= wanted
        else np.unique(np.quantile(glimpse, np.linspace(0, 1, wanted + 1)[1:-1]))
    )
    codes = np.searchsorted(cuts, values)
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def bin_means(codes: Array, values: Array, weights: Array | None = None) -> Array:
    total = np.bincount(codes, weights)
    return np.bincount(codes, values if weights is None else values * weights) / np.where(total > 0, total, np.nan)
