"""A panel in words, for those who cannot see it. They are read off what was drawn, so they cannot disagree with it."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch
from matplotlib.ticker import PercentFormatter

from diagnostics.numerics.arrays import Array
from diagnostics.output.figures.points import Points, level_names, unwrapped
from diagnostics.text.wording import capitalised, count, label, listing, number, percent

MOST_NAMED, MOST_SERIES = 10, 4


def _at(axis: Axis, value: float) -> str:
    if (levels := level_names(axis)) and 0 <= round(value) < len(levels):
        return levels[round(value)]
    if isinstance(axis.get_major_formatter(), PercentFormatter):
        return percent(value)
    return label(float(value)) if float(value).is_integer() and abs(value) < 1e4 else number(value)


def _span(axis: Axis, values: Array) -> str:
    return f"from {_at(axis, values.min())} to {_at(axis, values.max())}"


def _places(line: Line2D) -> Array:
    places = np.asarray(line.get_xydata())
    return places[np.isfinite(places).all(axis=1)]


def _by_level(ax: Axes, places: Array, is_down: bool) -> str:
    levels, values = (ax.yaxis, ax.xaxis) if is_down else (ax.xaxis, ax.yaxis)
    pairs = sorted(places[:, ::-1].tolist() if is_down else places.tolist())
    return listing((f"{_at(levels, level)} at {_at(values, value)}" for level, value in pairs), MOST_NAMED)


def _course(ax: Axes, line: Line2D) -> str:
    x, y = _places(line).T
    if len(x) == 1:
        return f"is at {_at(ax.xaxis, x[0])} and {_at(ax.yaxis, y[0])}"
    turns = [
        f"{word} of {_at(ax.yaxis, y[k])} at {_at(ax.xaxis, x[k])}"
        for word, k in (("a low", y.argmin()), ("a high", y.argmax()))
        if 0 < k < len(y) - 1 and np.abs(y[k] - y[[0, -1]]).min() > np.ptp(y) / 10
    ]
    ends = (f"{_at(ax.yaxis, y[k])} at {_at(ax.xaxis, x[k])}" for k in (0, -1))
    return f"goes from {' to '.join(ends)}" + (f", with {listing(turns)}" if turns else "")


def _marks(ax: Axes) -> Iterator[str]:
    lines = [line for line in ax.lines if line.get_transform() == ax.transData and len(_places(line))]
    if clouds := [_places(line) for line in lines if isinstance(line, Points)]:
        x, y = np.concatenate(clouds).T
        yield f"{count(len(x), 'point')}, {_span(ax.xaxis, x)} across and {_span(ax.yaxis, y)} up"
    series = [line for line in lines if not isinstance(line, Points)]
    is_down = bool(level_names(ax.yaxis))
    has_levels = is_down or bool(level_names(ax.xaxis))
    if has_levels and (plain := [line for line in series if str(line.get_label()).startswith("_")]):
        yield _by_level(ax, np.concatenate([_places(line) for line in plain]), is_down)
        series = [line for line in series if line not in plain]
    for line in series[-MOST_SERIES:]:
        kind = {"None": "the row of marks", "--": "the dashed line"}.get(str(line.get_linestyle()), "the line")
        name = kind if str(line.get_label()).startswith("_") else unwrapped(str(line.get_label())) or kind
        yield f"{name}: {_by_level(ax, _places(line), is_down)}" if has_levels else f"{name} {_course(ax, line)}"
    for patch in ax.patches:
        if isinstance(patch, StepPatch):
            heights, edges, _ = patch.get_data()
            peak = edges[heights.argmax() : heights.argmax() + 2].mean()
            yield f"a histogram {_span(ax.xaxis, edges)}, highest near {_at(ax.xaxis, peak)}"
    for bars in ax.containers:
        places = np.array([(bar.get_center()[0], bar.get_height()) for bar in bars])
        yield f"{count(len(places), 'bar')}, the longest at {_at(ax.xaxis, places[places[:, 1].argmax(), 0])}"


def described(ax: Axes, remark: object = None) -> str:
    """`remark` is what the drawing says of itself, where its marks cannot be read off."""
    title, across, up = map(unwrapped, (ax.get_title("left"), ax.get_xlabel(), ax.get_ylabel()))
    subject = ": ".join(filter(None, [title, " against ".join(filter(None, [up, across]))]))
    if isinstance(remark, str):
        return " ".join(filter(None, [subject and f"{subject}.", remark]))
    words = [unwrapped(text.get_text()) for text in ax.texts]
    labelled = f"labelled: {listing(words, MOST_NAMED)}" if words and ax.axison else " ".join(words).removesuffix(".")
    return " ".join(f"{each}." for each in (subject, *map(capitalised, [*_marks(ax), labelled])) if each)
