"""Each predictor as one variable, however many columns the model spends on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.design.encoding import Encoding, Term
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.formula import Factor
from diagnostics.design.splines import place_knots
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered
from diagnostics.runtime.threads import mapped
from diagnostics.text.wording import label

# Quantiles are kept at this spacing, so that the sorted values need not be.
_GRID = np.linspace(0, 1, 41)
# In interquartile ranges.
DETACHED_GAP = 0.5


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    values: Array
    """Numbers, or codes into `levels`."""
    levels: tuple[str, ...] | None = None
    factor: Factor | None = None
    terms: tuple[Term, ...] = ()
    """The main effects in this variable."""
    cases: Array | None = None
    """How many cases each row holds, if not one."""

    def take(self, rows: Array) -> "Axis":
        return replace(self, values=self.values[rows], cases=None if self.cases is None else self.cases[rows])

    @property
    def columns(self) -> list[int]:
        return [column for term in self.terms for column in term.columns]

    @cached_property
    def _summary(self) -> "_Summary":
        return _summarise(self)

    @property
    def detached(self) -> tuple[Array, ...]:
        """Small groups of rows that a wide gap sets apart from the rest, at either end."""
        return self._summary.detached if self.is_continuous and self.distinct > 10 else ()

    @property
    def distinct(self) -> int:
        return len(self.levels) if self.levels is not None else self._summary.distinct

    @property
    def knots(self) -> Array:
        return self._summary.knots

    @property
    def is_continuous(self) -> bool:
        return self.levels is None and self.distinct > 2

    def quantiles(self, probabilities: Array | list[float]) -> Array:
        """Quantiles at the nearest multiples of 2.5%."""
        return self._summary.grid[np.rint(np.asarray(probabilities) * (len(_GRID) - 1)).astype(int)]

    @property
    def cuts(self) -> Array:
        """The upper ends of about forty slices of equal size. A common lowest or highest value gets its own."""
        return self._summary.cuts

    @property
    def slices(self) -> Array:
        return self._summary.slices

    @property
    def slice_sizes(self) -> Array:
        return self._summary.sizes

    @cached_property
    def groups(self) -> Labels:
        """The values as categories."""
        if self.levels is not None:
            return Labels(self.values, self.levels)
        if self.distinct == 2:
            low, high = self.quantiles([0, 1])
            return Labels((self.values == high).view(np.int8), (label(float(low)), label(float(high))))
        return Labels.of(self.values)


class _Summary(NamedTuple):
    distinct: int
    grid: Array
    knots: Array
    detached: tuple[Array, ...]
    cuts: Array
    slices: Array
    sizes: Array


def _summarise(axis: Axis) -> _Summary:
    values = axis.values
    ordered = Ordered.of(values, axis.cases)
    distinct = 1 + int(np.count_nonzero(ordered.values[1:] != ordered.values[:-1]))
    # A predictor that is curved already is tested against a curve with more freedom than it has.
    knots = place_knots(ordered, max(4 if len(ordered) < 100 else 5, min(len(axis.columns) + 3, 12)))
    detached = (*_beyond_a_gap(ordered, values, 1), *_beyond_a_gap(ordered, values, -1))
    grid = ordered.quantiles(_GRID)
    cuts = np.unique(np.r_[grid[:-1], np.nextafter(grid[-1], -np.inf)])
    sizes = np.diff(np.r_[0, ordered.count_below(cuts, "right"), len(ordered)])
    return _Summary(distinct, grid, knots, detached, cuts, cuts_below(values, cuts), sizes)


def cuts_below(values: Array, cuts: Array) -> Array:
    """np.searchsorted(cuts, values). For a few dozen cuts, comparing with them all is several times quicker."""
    counts = np.empty(len(values), dtype=np.min_scalar_type(len(cuts)))
    for start in range(0, len(counts), 2**14):
        part = slice(start, start + 2**14)
        np.add.reduce((values[part] > cuts[:, None]).view(np.uint8), axis=0, dtype=counts.dtype, out=counts[part])
    return counts


def summarise_together(axes: tuple[Axis, ...]) -> None:
    """Does in threads what each axis would otherwise do when first asked."""
    waiting = [axis for axis in axes if axis.levels is None and "_summary" not in vars(axis)]
    for axis, summary in zip(
        waiting, mapped(_summarise, waiting, sum(len(axis.values) for axis in waiting)), strict=True
    ):
        vars(axis)["_summary"] = summary


def _beyond_a_gap(ordered: Ordered, values: Array, side: int) -> list[Array]:
    n, rising = len(ordered), ordered.values[::side]

    def inwards(rank: int) -> float:
        return ordered[rank if side > 0 else n - 1 - rank]

    tail = rising[np.searchsorted(side * rising, side * inwards(n - n // 10 - 1)) :]
    # One case beyond a gap is no group.
    gaps = side * np.diff(tail)[: -1 if n > 1 and inwards(n - 2) != tail[-1] else None]
    if len(gaps) == 0 or gaps.max() <= DETACHED_GAP * abs(inwards(n * 3 // 4) - inwards(n // 4)):
        return []
    return [np.flatnonzero(side * values > side * tail[gaps.argmax()])]


def find_axes(
    encoding: Encoding,
    values: Mapping[Factor, Value],
    terms: tuple[Term, ...],
    matrix: Array,
    frame: pd.DataFrame,
    cases: Array | None,
) -> tuple[Axis, ...]:
    by_variables: dict[tuple[str, ...], list[Factor]] = {}
    for factor in values:
        by_variables.setdefault(factor.variables, []).append(factor)
    main_effects = {term.factors[0]: term for term in terms if len(term.factors) == 1}
    axes = []
    for variables, factors in by_variables.items():
        factor, value = factors[0], values[factors[0]]
        own = tuple(main_effects[each] for each in factors if each in main_effects)
        if variables[0] in encoding.blocks and not isinstance(value, Labels):
            if np.isin(value, (-1, 0, 1)).all():
                value = _labels_of_dummies(value, encoding.blocks[variables[0]])
        elif len(variables) == 1 and (len(factors) > 1 or (not isinstance(value, Labels) and value.ndim > 1)):
            factor = Factor.column(variables[0])
            value = encoding.value(factor, frame)
        if isinstance(value, Labels):
            axes.append(Axis(factor.name, value.codes, value.levels, factor, own, cases))
        elif value.ndim == 1:
            shared = matrix[:, main_effects[factor].columns[0]] if factor in main_effects else value
            axes.append(Axis(factor.name, shared, None, factor, own, cases))
    return tuple(axes)


def _labels_of_dummies(dummies: Array, names: tuple[str, ...]) -> Labels:
    patterns, codes = np.unique(dummies, axis=0, return_inverse=True)
    levels = (" & ".join(names[k] for k in np.flatnonzero(row)) or "reference" for row in patterns)
    return Labels(codes.ravel(), tuple(levels))
