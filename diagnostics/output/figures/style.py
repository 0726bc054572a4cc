"""The one visual style, and the marks that several figures share.

The colours are Okabe and Ito's, and differ in lightness too; a second series always has its own marker or dash.
"""

import re
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from diagnostics.numerics.arrays import Array
from diagnostics.output.figures.points import Points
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
MOST_POINTS, MOST_BARS = 1200, 20
# Of DejaVu Sans at the size of a label, with some to spare.
LETTERS_PER_INCH = 16

RC: Any = {
    "font.family": ["sans-serif"],
    # Figures in SVG keep their text as text, and a reader who lacks the first of these sees the second.
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "svg.fonttype": "none",
    "svg.hashsalt": "diagnostics",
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
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.3,
    "legend.labelspacing": 0.25,
    "legend.columnspacing": 0.9,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.2,
}


_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def in_style(*beneath: str, more_fonts: Sequence[str] = ()) -> Iterator[None]:
    """Matplotlib's settings belong to the whole process, so threads take turns."""
    with _ONE_AT_A_TIME, matplotlib.style.context([*beneath, RC, {"font.family": [*RC["font.family"], *more_fonts]}]):
        yield


def _shortened(name: str, width: int, others: Sequence[str] = ()) -> str:
    """Cut in the middle, where names differ least; or as near to it as keeps this one apart from the others."""
    if len(name) <= width:
        return name
    # A number is often all that tells a name from its neighbours.
    cut = [m[0] for m in re.finditer(r"\d+", name) if m.end() > width // 2 and m.start() <= len(name) - width // 2]
    gap = f"…{cut[0]}…" if cut and len(cut[0]) < width // 3 else "…"
    room, rivals = width - len(gap), [other for other in others if other != name]
    ends = [
        (name[: room - k], name[len(name) - k :]) for k in sorted(range(room + 1), key=lambda k: abs(k - room // 2))
    ]
    for head, tail in ends:
        if not any(each.startswith(head) and each.endswith(tail) and gap.strip("…") in each for each in rivals):
            return f"{head}{gap}{tail}"
    if gap != "…":
        return gap.join(ends[0])
    shared = max(k for k in range(len(name) + 1) if any(each.startswith(name[:k]) for each in rivals))
    return f"…{name[max(shared - width // 3, 0) :][: width - 2]}…"


def text(name: object, width: int = 26, lines: int = 1, others: Sequence[object] = ()) -> str:
    """A name as a label, which is never read as mathematics."""
    rivals = [printable(str(each)) for each in others]
    shown = _shortened(printable(str(name)), width * lines, rivals)
    if len(shown) > width:
        parts = textwrap.wrap(shown, width)
        shown = "\n".join(parts if len(parts) <= lines else [shown[k : k + width] for k in range(0, len(shown), width)])
    return shown.replace("$", r"\$")


def size_of(ax: Axes) -> Array:
    """The width and the height of its part of the figure, in inches."""
    grid = ax.get_gridspec()
    return np.asarray(ax.figure.bbox.size) / ax.figure.dpi / ((grid.ncols, grid.nrows) if grid else 1)


def is_narrow(ax: Axes) -> bool:
    return bool(size_of(ax)[0] < 4)


def label_axes(ax: Axes, x: object = "", y: object = "", title: object = None) -> None:
    """Named lines get a legend too. It stands above the plot, where it can cover nothing."""
    across, up = (LETTERS_PER_INCH * (size_of(ax) - (0.1, 0.4))).astype(int).clip(12)
    handles, names = ax.get_legend_handles_labels()
    rows = 0
    if len(names) > 1:
        columns = int(np.clip((across - 6) // (max(map(len, names)) + 4), 1, len(names)))
        rows = -(-len(names) // columns)
        ax.legend(handles, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)
    ax.set(xlabel=text(x, across, 2), ylabel=text(y, up, 2))
    if title:
        ax.set_title(text(title, across - 8, 2), pad=5 + 9 * rows)


def message(ax: Axes, words: str) -> None:
    ax.text(0.5, 0.5, words, ha="center", va="center", color=MUTED, wrap=True, transform=ax.transAxes)
    ax.set_axis_off()


def thinned(*columns: Array, most: int = MOST_POINTS) -> Array:
    """The positions to draw: a random thousand or so, and the extremes of each column."""
    n = len(columns[0])
    if n <= most:
        return np.arange(n)
    ends = [np.argpartition(np.nan_to_num(column), (20, n - 20))[np.r_[:20, -20:0]] for column in columns]
    return np.unique(np.r_[np.random.default_rng(0).choice(n, most, replace=False), *ends])


def cloud(
    ax: Axes,
    x: Array,
    y: Array,
    rows: pd.Index | None,
    colour: str = GREY,
    marker: str = "o",
    most: int = MOST_POINTS,
    **more: Any,
) -> None:
    """`rows` names the points, if each is a row of the data."""
    shown = thinned(x, y, most=most)
    size, alpha = (4, 0.85) if len(x) < 60 else (3, 0.6) if len(x) < 1000 else (2.5, 0.45)
    look: Any = {"markersize": size, "alpha": alpha, "markeredgewidth": 0, "linestyle": "None"} | more
    points = Points(x[shown], y[shown], marker=marker, color=colour, **look)
    points.rows = None if rows is None else rows[shown]
    ax.add_line(points)
    ax.autoscale_view()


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


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Names down the side, the first at the top."""
    across, up = size_of(ax)
    width, lines = int(LETTERS_PER_INCH * min(across, 6) / 2), 1 + int((up - 0.6) / len(names) > 0.25)
    parts = [_without_shared_start(str(name), names, width * lines) for name in names]
    parts = parts if len(set(parts)) == len(set(names)) else [str(name) for name in names]
    ax.set_yticks(range(len(names)), [text(part, width, lines, parts) for part in parts])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=5.5)


def name_levels(ax: Axes, levels: Sequence[object]) -> None:
    """Names along the bottom, as far as they fit."""
    if len(levels) > 12:
        ax.set_xticks([])
        return
    room = int(LETTERS_PER_INCH * (size_of(ax)[0] - 0.4))
    slanted = len(levels) * (max(len(str(level)) for level in levels) + 1) > room
    options: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(
        range(len(levels)), [text(level, 11 if slanted else room, others=levels) for level in levels], **options
    )
    ax.set_xlim(-0.6, len(levels) - 0.4)


def ranked(
    ax: Axes,
    values: dict[str, float],
    named: Callable[[str], str],
    marked: Sequence[str] = (),
    start: float = 0,
    most: int = MOST_BARS,
) -> None:
    """The largest values as lollipops. Marked ones are squares in the warning colour."""
    names = sorted((name for name in values if np.isfinite(values[name])), key=lambda name: -values[name])[:most]
    ends, is_marked = np.array([values[name] for name in names]), np.isin(names, list(marked))
    ax.hlines(range(len(names)), start, ends, color=PALE, linewidth=2.5)
    for chosen, (colour, marker, _) in zip((~is_marked, is_marked), SERIES, strict=False):
        ax.plot(ends[chosen], np.flatnonzero(chosen), marker, color=colour, markersize=4.5, clip_on=False)
    name_rows(ax, list(map(named, names)))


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


class _Percent(PercentFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{round(100 * x, 6):g}%".replace("-", "−")


def percent_axis(ax: Axes, which: str = "x") -> None:
    for axis in (ax.xaxis,) * ("x" in which) + (ax.yaxis,) * ("y" in which):
        axis.set_major_formatter(_Percent())


def quantile_bins(values: Array, wanted: int, weights: Array | None = None) -> Array:
    """Codes 0, 1, … for bins of about equal size or weight. Equal values share a bin."""
    some = slice(None, None, max(1, len(values) // 50_000))
    glimpse = values[some]
    by_weight: Any = {} if weights is None else {"weights": weights[some] + 1e-300, "method": "inverted_cdf"}
    distinct = np.unique(glimpse)
    cuts = (
        distinct[:-1]
        if len(distinct) <= wanted
        else np.unique(np.quantile(glimpse, np.linspace(0, 1, wanted + 1)[1:-1], **by_weight))
    )
    codes = np.searchsorted(cuts, values)
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def bin_means(codes: Array, values: Array, weights: Array | None = None) -> Array:
    total = np.bincount(codes, weights)
    return np.bincount(codes, values if weights is None else values * weights) / np.where(total > 0, total, np.nan)
