"""Cholesky's factor of I + Λ'Z'WZΛ, where Z has a few columns for each group of some groupings.

The first grouping's groups do not meet, so they are eliminated one by one. What is left falls into dense blocks: many
small ones where groupings are nested, and one large one where they are crossed. Rows enter only through *cells*, the
combinations of groups that occur.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums

# Dense products do about so many multiplications in the time that sparse ones do one.
DENSE_GAIN = 20
# From this size, LAPACK's own triangular routines beat NumPy's general ones on a stack.
LARGE_BLOCK = 24
CHUNK_CELLS = 2_000_000


def _each_times(stack: Array, other: Array) -> Array:
    return stack * other if stack.shape[2] == 1 else stack @ other


def _cholesky(stack: Array) -> Array:
    return np.sqrt(stack) if stack.shape[1] == 1 else np.linalg.cholesky(stack)


def _inverse(triangles: Array) -> Array:
    if triangles.shape[1] == 1:
        return 1 / triangles
    if triangles.shape[1] < LARGE_BLOCK:
        return np.linalg.inv(triangles)
    return np.array([linalg.lapack.dtrtri(each.T)[0].T for each in triangles])


class Pattern:
    """Which groups meet. Z's columns run by grouping, then by group, then by the group's own columns."""

    def __init__(self, codes: Sequence[Array], sizes: Sequence[int], widths: Sequence[int]) -> None:
        self.groups, self.width, self.cell = sizes[0], widths[0], codes[0]
        self.first, self.others = np.arange(self.groups), sum(widths[1:])
        self.split, self.block_size, self.blocks = self.groups * self.width, 0, 0
        if not self.others:
            return
        for own, size in zip(codes[1:], sizes[1:], strict=True):
            _, rows, self.cell = np.unique(self.cell * size + own, return_index=True, return_inverse=True)
        self.first, starts = codes[0][rows], np.cumsum([0, *np.multiply(sizes, widths)[1:]])
        parts = zip(starts, codes[1:], widths[1:], strict=False)
        columns = np.hstack([start + own[rows, None] * width + np.arange(width) for start, own, width in parts])
        self._pack(columns, int(starts[-1]))
        self.columns = self.place[columns]
        shape = len(rows), self.width, self.others
        self.rows = np.broadcast_to(
            (self.first[:, None] * self.width + np.arange(self.width))[..., None], shape
        ).ravel()
        self.order = np.argsort(self.rows, kind="stable")
        self.indices = np.broadcast_to(self.columns[:, None], shape).ravel()[self.order]
        self.pointers = np.searchsorted(self.rows[self.order], np.arange(self.split + 1))
        self.pairs = self.columns[:, :, None] * self.block_size + self.columns[:, None] % self.block_size

    def _pack(self, columns: Array, count: int) -> None:
        """Puts columns that are connected into one block. Blocks are padded to one size, so small ones share."""
        links = np.ones(columns.size), (columns.ravel(), count + np.repeat(self.first, self.others))
        component = connected_components(sparse.coo_array(links, shape=(count + self.groups,) * 2), False)[1][:count]
        sizes = np.bincount(component)
        order, starts = np.argsort(-sizes, kind="stable"), np.zeros(len(sizes), dtype=int)
        starts[order] = np.cumsum(sizes[order]) - sizes[order]
        # A few strays beside one large component are better with it than in a block as large.
        block = starts[component] // (count if count < 1.3 * sizes.max() else sizes.max())
        held, order = np.bincount(block), np.argsort(block, kind="stable")
        self.blocks, self.block_size, self.place = len(held), int(held.max()), np.empty(count, dtype=int)
        self.place[order] = block[order] * self.block_size + np.arange(count) - np.repeat(np.cumsum(held) - held, held)

    def by_first(self, values: Array) -> Array:
        """Sums over the cells of each of the first grouping's groups."""
        if not self.others:
            return values
        return group_sums(values.reshape(len(values), -1), self.first, self.groups).reshape(-1, *values.shape[1:])

    def crossing(self, values: Array, within_blocks: bool = False) -> Any:
        """The matrix of the first grouping's columns by the others, from each cell's part of it."""
        indices = self.indices % self.block_size if within_blocks else self.indices
        shape = self.split, self.block_size * (1 if within_blocks else self.blocks)
        matrix = sparse.csr_array((values.ravel()[self.order], indices, self.pointers), shape)
        return matrix.toarray() if self.blocks == 1 and np.prod(shape) <= DENSE_GAIN * values.size else matrix


@dataclass(frozen=True, eq=False)
class Factorised:
    pattern: Pattern
    first: Array
    first_inverse: Array
    cells: Array | None = None
    """Each cell's part of the factor's block below the first."""
    crossing: Any = None
    second: Array | None = None

    @classmethod
    def of(cls, pattern: Pattern, products: Array) -> "Factorised":
        """`products` are the cross-products of each cell's rows in ZΛ."""
        k, size = pattern.width, pattern.block_size
        first = _cholesky(pattern.by_first(products[:, :k, :k]) + np.eye(k))
        inverse = _inverse(first)
        if not pattern.others:
            return cls(pattern, first, inverse)
        cells = _each_times(inverse[pattern.first], products[:, :k, k:])
        crossing = pattern.crossing(cells)
        taken = crossing.T @ (crossing if pattern.blocks == 1 else pattern.crossing(cells, within_blocks=True))
        left = np.bincount(pattern.pairs.ravel(), products[:, k:, k:].ravel(), pattern.blocks * size * size)
        left -= (taken.toarray() if sparse.issparse(taken) else taken).ravel()
        return cls(pattern, first, inverse, cells, crossing, _cholesky(left.reshape(-1, size, size) + np.eye(size)))

    @cached_property
    def second_inverse(self) -> Array | None:
        return None if self.second is None else _inverse(self.second)

    @property
    def log_determinant(self) -> float:
        stacks = (each for each in (self.first, self.second) if each is not None)
        return 2 * float(sum(np.log(np.diagonal(each, axis1=1, axis2=2)).sum() for each in stacks))

    @cached_property
    def _with_identity(self) -> tuple[Array, Array | None]:
        second = None if self.second is None else _inverse(self.second + np.eye(self.pattern.block_size))
        return _inverse(self.first + np.eye(self.pattern.width)), second

    def solve(self, right: Array, halfway: bool = False) -> Array:
        """(LL')⁻¹ right. `halfway` has L' + I for L', which gives a root of the rows' precision (Andrews 1968)."""
        pattern, columns = self.pattern, right.reshape(len(right), -1)

        def applied(stack: Array, values: Array) -> Array:
            return _each_times(stack, values.reshape(*stack.shape[:2], -1)).reshape(values.shape)

        first = applied(self.first_inverse, columns[: pattern.split])
        back, second_back = self._with_identity if halfway else (self.first_inverse, self.second_inverse)
        if second_back is None or self.second_inverse is None:
            return applied(back.mT, first).reshape(right.shape)
        second = -(self.crossing.T @ first)
        second[pattern.place] += columns[pattern.split :]
        second = applied(second_back.mT, applied(self.second_inverse, second))
        return np.vstack([applied(back.mT, first - self.crossing @ second), second[pattern.place]]).reshape(right.shape)

    @cached_property
    def inverse_by_cell(self) -> Array:
        """The part of the inverse that each cell's columns meet (Takahashi, Fagan and Chen 1973)."""
        pattern, k, own = self.pattern, self.pattern.width, self.first_inverse
        if self.cells is None or (root := self.second_inverse) is None:
            return _each_times(own.mT, own)
        size = pattern.block_size
        inverse = (root.mT @ root if size < LARGE_BLOCK else np.array([np.dot(e.T, e) for e in root])).reshape(-1, size)
        through, step = np.empty(self.cells.size), max(CHUNK_CELLS // size, 1)
        for start in range(0, pattern.split, step):
            some = slice(pattern.pointers[start], pattern.pointers[min(start + step, pattern.split)])
            places, dense = pattern.order[some], self.crossing[start : start + step] @ inverse
            through[places] = dense[pattern.rows[places] - start, pattern.indices[some] % size]
        solved, found = through.reshape(self.cells.shape), np.empty((len(self.cells), *(k + pattern.others,) * 2))
        middle = np.eye(k) + pattern.by_first(_each_times(solved, self.cells.mT))
        found[:, :k, :k] = _each_times(_each_times(own.mT, middle), own)[pattern.first]
        found[:, :k, k:] = -_each_times(own[pattern.first].mT, solved)
        found[:, k:, :k], found[:, k:, k:] = found[:, :k, k:].mT, inverse.ravel()[pattern.pairs]
        return found

    def forms(self, rows: Any) -> Array:
        """r (LL')⁻¹ r' for each row of a sparse matrix, whatever groups it joins."""
        pattern = self.pattern
        first = rows[:, : pattern.split] @ block_diagonal(self.first_inverse.mT)
        found = first.power(2).sum(axis=1)
        if self.second_inverse is None:
            return found
        count, root = len(pattern.place), block_diagonal(self.second_inverse.mT)
        placing = sparse.csr_array((np.ones(count), pattern.place, np.arange(count + 1)), (count, root.shape[0]))
        crossing, step = sparse.csr_array(self.crossing), max(CHUNK_CELLS // pattern.block_size, 1)
        for some in (slice(start, start + step) for start in range(0, len(found), step)):
            left = rows[some, pattern.split :] @ placing - first[some] @ crossing
            found[some] += ((left @ (self.second_inverse[0].T if pattern.blocks == 1 else root)) ** 2).sum(axis=1)
        return found


def block_diagonal(stack: Array) -> Any:
    steps = np.arange(len(stack) + 1)
    return sparse.bsr_array((np.ascontiguousarray(stack), steps[:-1], steps)).tocsr()
