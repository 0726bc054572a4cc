"""The groups whose effects are random or absorbed. They never become columns of the design."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from diagnostics.design.encoding import INTERCEPT, Encoding
from diagnostics.design.expressions import Labels
from diagnostics.design.formula import Formula, Product, term_name
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.elimination import Pattern
from diagnostics.numerics.linalg import group_sums, orthonormalise
from diagnostics.text.wording import label, quoted


def coded(frame: pd.DataFrame, columns: Sequence[str]) -> tuple[Array, pd.DataFrame]:
    """Each row's combination of these columns, numbered in sorted order; and the combinations."""
    codes = pd.factorize(frame[columns[0]], sort=True)[0]
    for name in columns[1:]:
        own, levels = pd.factorize(frame[name], sort=True)
        codes = pd.factorize(codes * len(levels) + own, sort=True)[0]
    first = np.empty(codes.max() + 1, dtype=int)
    first[codes] = np.arange(len(codes))
    return codes, frame[list(columns)].iloc[first]


def lies_within(inner: Array, outer: Array) -> bool:
    """Whether each group of the first kind has one value of the second."""
    seen = np.zeros(inner.max() + 1, dtype=outer.dtype)
    seen[inner] = outer
    return bool(np.array_equal(seen[inner], outer))


@dataclass(frozen=True, eq=False)
class Grouping:
    group: Product
    codes: Array
    """−1 marks a new row of a group that was not fitted."""
    levels: pd.DataFrame
    z: Array
    """What each group has effects of, centred and scaled as far as that leaves the model the same."""
    names: tuple[str, ...] = (INTERCEPT,)
    transforms: tuple[Array, ...] = (np.eye(1),)
    """From the columns of each of the formula's random terms to `z`. Effects of different terms are uncorrelated."""
    encodings: tuple[Encoding, ...] = ()

    @property
    def name(self) -> str:
        return term_name(self.group)

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def width(self) -> int:
        return self.z.shape[1]

    @property
    def transform(self) -> Array:
        return linalg.block_diag(*self.transforms)

    @cached_property
    def free(self) -> Array:
        """A mask of the cells in a triangular root of the effects' covariance that are estimated."""
        return np.tril(linalg.block_diag(*map(np.ones_like, self.transforms))) > 0

    def labels(self, groups: Iterable[int]) -> list[str]:
        return [":".join(map(label, row)) for row in self.levels.iloc[list(groups)].itertuples(index=False)]

    def means(self, values: Array, weights: Array | None = None) -> Array:
        """For each row, the mean of each column in its group."""
        sums = group_sums(values if weights is None else (values.T * weights).T, self.codes, self.size)
        return (sums.T / np.maximum(np.bincount(self.codes, weights, self.size), 1e-300)).T[self.codes]

    def share_within(self, values: Array) -> Array:
        """Of each column's variance."""
        return np.mean((values - self.means(values)) ** 2, axis=0) / np.maximum(values.var(axis=0), 1e-300)

    def for_rows(self, frame: pd.DataFrame) -> "Grouping":
        """Rows that do not name their group are of a new one."""
        codes = np.full(len(frame), -1)
        if {*self.levels} <= {*frame}:
            known, asked = (pd.MultiIndex.from_frame(each[list(self.levels)]) for each in (self.levels, frame))
            codes = known.get_indexer(asked)
        raw = [_columns(each, frame)[0] for each in self.encodings] or [np.ones((len(frame), 1))]
        return replace(self, codes=codes, z=np.hstack(raw) @ self.transform)


def _columns(encoding: Encoding, frame: pd.DataFrame) -> tuple[Array, tuple[str, ...]]:
    values = encoding.values(frame)
    for factor in (each for each, value in values.items() if isinstance(value, Labels) and value.codes.min() < 0):
        raise DiagnosticsError(f"{quoted(factor.name)} has a level that the model has not seen.")
    names = encoding.layout(values, len(frame))[0]
    return encoding.matrix(values, len(frame), len(names)), names


def _grouping(frame: pd.DataFrame, group: Product, encodings: Sequence[Encoding] = ()) -> Grouping:
    plain = Grouping(group, *coded(frame, [each.name for each in group]), np.ones((len(frame), 1)))
    if not encodings:
        return plain
    raw, names = zip(*(_columns(each, frame) for each in encodings), strict=True)
    every, names = np.hstack(raw), tuple(name for own in names for name in own)
    if every.shape[1] > 1 and len(kept := orthonormalise(every, None, False).kept) < len(names):
        extra = next(name for k, name in enumerate(names) if k not in kept)
        raise DiagnosticsError(
            f"The random effect of {extra} for {quoted(plain.name)} repeats the others, so its variance cannot be "
            "estimated. Leave it out."
        )
    if not every.any():
        raise DiagnosticsError(f"{names[0]} is zero in every row, so it can have no random effect.")
    bases = (orthonormalise(x, None, each.formula.intercept) for x, each in zip(raw, encodings, strict=True))
    scaled = [(each.matrix, each.transform) for each in bases] if names != (INTERCEPT,) else None
    if scaled is None:
        return replace(plain, encodings=tuple(encodings))
    z, transforms = ([each * np.sqrt(len(frame)) for each in kind] for kind in zip(*scaled, strict=True))
    return replace(plain, z=np.hstack(z), names=names, transforms=tuple(transforms), encodings=tuple(encodings))


@dataclass(frozen=True, eq=False)
class Groups:
    groupings: tuple[Grouping, ...]
    """That with the most effects first."""
    are_absorbed: bool

    @classmethod
    def of(cls, formula: Formula, frame: pd.DataFrame, categorical: frozenset[str]) -> "Groups | None":
        found = [_grouping(frame, group) for group in formula.absorbed]
        for columns in dict.fromkeys(frozenset(each.group) for each in formula.random):
            own = [each for each in formula.random if frozenset(each.group) == columns]
            parts = (Formula(formula.response, each.terms, each.intercept) for each in own)
            found.append(_grouping(frame, own[0].group, [Encoding(each, categorical) for each in parts]))
        found.sort(key=lambda each: -each.size * each.width)
        return cls(tuple(found), bool(formula.absorbed)) if found else None

    def take(self, rows: Array) -> "Groups":
        return replace(self, groupings=tuple(replace(g, codes=g.codes[rows], z=g.z[rows]) for g in self.groupings))

    def for_rows(self, frame: pd.DataFrame) -> "Groups":
        return replace(self, groupings=tuple(each.for_rows(frame) for each in self.groupings))

    def followed_by(self, frame: pd.DataFrame) -> "Groups":
        pairs = zip(self.groupings, self.for_rows(frame).groupings, strict=True)
        joined = (replace(a, codes=np.r_[a.codes, b.codes], z=np.vstack([a.z, b.z])) for a, b in pairs)
        return replace(self, groupings=tuple(joined))

    @cached_property
    def outermost(self) -> Grouping:
        """The one that holds all the others; or, of crossed ones, the first that lies within no other."""
        return next(
            each
            for each in self.groupings
            if not any(other.size < each.size and lies_within(each.codes, other.codes) for other in self.groupings)
        )

    def lie_within(self, cluster: Array) -> bool:
        return all(lies_within(each.codes, cluster) for each in self.groupings)

    @cached_property
    def spans(self) -> list[slice]:
        """Each grouping's columns in `z`."""
        ends = np.cumsum([0, *(each.size * each.width for each in self.groupings)])
        return [slice(*ends[k : k + 2]) for k in range(len(self.groupings))]

    def by_grouping(self, values: Array) -> list[Array]:
        """Values for the columns of `z`, as groups by effects by the rest."""
        return [values[span].reshape(g.size, g.width, -1) for g, span in zip(self.groupings, self.spans, strict=True)]

    @cached_property
    def z(self) -> Any:
        """Sparse. A group that is not known has no effects."""
        pairs = zip(self.groupings, self.spans, strict=True)
        indices = np.hstack([span.start + g.codes.clip(0)[:, None] * g.width + np.arange(g.width) for g, span in pairs])
        values = np.hstack([g.z * (g.codes >= 0)[:, None] for g in self.groupings])
        pointers = np.arange(0, values.size + 1, values.shape[1])
        return sparse.csr_array((values.ravel(), indices.ravel(), pointers), (len(values), self.spans[-1].stop))

    @cached_property
    def pattern(self) -> Pattern:
        every = self.groupings
        return Pattern([g.codes for g in every], [g.size for g in every], [g.width for g in every])

    @cached_property
    def _pairs(self) -> list[tuple[int, int, Array]]:
        """The product of each two of a row's values in `z`."""
        columns = [column for each in self.groupings for column in each.z.T]
        return [(a, b, first * columns[b]) for a, first in enumerate(columns) for b in range(a + 1)]

    def products(self, weights: Array | None) -> Array:
        """The weighted cross-products of each cell's rows."""
        cell, cells, width = self.pattern.cell, len(self.pattern.first), self._pairs[-1][0] + 1
        found = np.empty((cells, width, width))
        for a, b, product in self._pairs:
            found[:, a, b] = found[:, b, a] = np.bincount(
                cell, product if weights is None else product * weights, cells
            )
        return found

    def forms(self, by_cell: Array) -> Array:
        """For each row, the quadratic form of its values in its cell's symmetric matrix."""
        terms = ((by_cell[:, a, b] * (1 + (a != b)))[self.pattern.cell] * product for a, b, product in self._pairs)
        return sum(terms, np.zeros(len(self.pattern.cell)))
