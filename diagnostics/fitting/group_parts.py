"""The groups' part of a linear predictor, ZΛu: random effects, whose u is penalised, or absorbed ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, ClassVar

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from diagnostics.data.weights import times
from diagnostics.design.groups import Groups, lies_within
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.elimination import Factorised, block_diagonal

# With more levels than this beside the first factor's, absorbed effects are found by conjugate gradients.
MOST_FOR_INVERSE = 400
PRECISION, MOST_ITERATIONS = 1e-13, 10_000


class Solver(ABC):
    """For one set of weights, the equations of u."""

    @abstractmethod
    def solve(self, right: Array, halfway: bool = False) -> Array:
        """With `halfway`, what has to be taken from rows to leave them uncorrelated."""

    @property
    @abstractmethod
    def variances(self) -> Array:
        """Of each row's part, for a scale of 1."""

    @property
    def rank(self) -> int:
        """The degrees of freedom that the effects use up."""
        return 0


@dataclass(frozen=True, eq=False)
class GroupPart(ABC):
    groups: Groups
    penalty: ClassVar[float]

    def effects(self, u: Array, transposed: bool = False) -> Array:
        return u

    def spread(self, u: Array) -> Array:
        return self.groups.z @ self.effects(u)

    def gather(self, columns: Array) -> Array:
        if columns.ndim == 1:
            return self.effects(self.groups.z.T @ columns, transposed=True)
        # One column at a time, since they are contiguous and the product would copy them all.
        sums = np.empty((self.groups.z.shape[1], columns.shape[1]))
        for k, column in enumerate(columns.T):
            sums[:, k] = self.groups.z.T @ column
        return self.effects(sums, transposed=True) if sums.size else sums

    @abstractmethod
    def under(self, weights: Array | None) -> Solver: ...


@dataclass(frozen=True, eq=False)
class RandomPart(GroupPart):
    roots: tuple[Array, ...]
    """For each grouping, Λ: a root of its effects' covariance, in units of the scale."""
    is_restricted: bool
    """Whether a linear model's variances maximise the restricted likelihood."""
    penalty = 1.0

    @classmethod
    def of(cls, groups: Groups, is_restricted: bool) -> "RandomPart":
        return cls(groups, tuple(np.eye(each.width) for each in groups.groupings), is_restricted)

    def free(self, matrices: list[Array] | tuple[Array, ...]) -> Array:
        """The estimated cells of a matrix for each grouping."""
        return np.concatenate([own[each.free] for own, each in zip(matrices, self.groups.groupings, strict=True)])

    def at(self, values: Array) -> "RandomPart":
        roots, start = [np.zeros_like(each) for each in self.roots], 0
        for root, each in zip(roots, self.groups.groupings, strict=True):
            root[each.free] = values[start : (start := start + each.free.sum())]
        return replace(self, roots=tuple(roots))

    def effects(self, u: Array, transposed: bool = False) -> Array:
        pairs = zip((root.T if transposed else root for root in self.roots), self.groups.by_grouping(u), strict=True)
        parts = (
            own * root if len(root) == 1 else np.einsum("ab,gbc->gac", root, own, optimize=True) for root, own in pairs
        )
        return np.concatenate([each.reshape(-1, *u.shape[1:]) for each in parts])

    def under(self, weights: Array | None) -> "RandomSolver":
        return RandomSolver(self, self.groups.products(weights))

    def prior_variances(self, groups: Groups) -> list[Array]:
        """Of each row's part in each grouping, for a scale of 1."""
        return [np.sum((each.z @ root) ** 2, axis=1) for each, root in zip(groups.groupings, self.roots, strict=True)]


def _turned(stack: Array, matrix: Array) -> Array:
    """matrix' S matrix for each S, as one product."""
    return (stack.reshape(len(stack), -1) @ np.kron(matrix, matrix)).reshape(stack.shape)


@dataclass(frozen=True, eq=False)
class RandomSolver(Solver):
    part: RandomPart
    products: Array

    @cached_property
    def _root(self) -> Array:
        return linalg.block_diag(*self.part.roots)

    @cached_property
    def factorised(self) -> Factorised:
        return Factorised.of(self.part.groups.pattern, _turned(self.products, self._root))

    def solve(self, right: Array, halfway: bool = False) -> Array:
        return self.factorised.solve(right, halfway)

    @cached_property
    def covariances(self) -> Array:
        """Of the effects that meet in each cell, given the data."""
        return _turned(self.factorised.inverse_by_cell, self._root.T)

    @cached_property
    def variances(self) -> Array:
        return self.part.groups.forms(self.covariances)

    def variances_of(self, groups: Groups) -> Array:
        """For other rows."""
        pairs = zip(groups.groupings, self.part.roots, strict=True)
        stacks = (block_diagonal(np.broadcast_to(root, (each.size, *root.shape))) for each, root in pairs)
        known = self.factorised.forms(groups.z @ sparse.block_diag(list(stacks), format="csr"))
        priors = zip(self.part.prior_variances(groups), groups.groupings, strict=True)
        return sum((prior * (each.codes < 0) for prior, each in priors), known)

    @cached_property
    def slopes(self) -> list[Array]:
        """Of half the log-determinant, in each Λ."""
        cells, width = self.products.shape[:2]
        moments = self.products.reshape(cells, -1).T @ self.factorised.inverse_by_cell.reshape(cells, -1)
        whole = np.einsum("abcd,bc->ad", moments.reshape((width,) * 4), self._root)
        ends = np.cumsum([0, *map(len, self.part.roots)])
        return [whole[ends[k] : ends[k + 1], ends[k] : ends[k + 1]] for k in range(len(ends) - 1)]


@dataclass(frozen=True, eq=False)
class AbsorbedPart(GroupPart):
    penalty = 0.0

    def under(self, weights: Array | None) -> "AbsorbedSolver":
        return AbsorbedSolver(self.groups, weights)

    def within(self, *clusters: Array) -> list[bool]:
        """For each factor, whether it is nested in one of these kinds of cluster."""
        return [any(lies_within(each.codes, cluster) for cluster in clusters) for each in self.groups.groupings]


class AbsorbedSolver(Solver):
    """The first factor is eliminated exactly. Where effects are not unique, any solution gives the same fit."""

    def __init__(self, groups: Groups, weights: Array | None) -> None:
        self.groups, self.split, z = groups, groups.spans[0].stop, groups.z
        self.weights = np.ones(z.shape[0]) if weights is None else weights
        self.totals = z.T @ self.weights
        self.inverses = np.divide(1, self.totals, out=np.zeros(len(self.totals)), where=self.totals > 0)
        self.others = len(self.totals) - self.split
        if self.others:
            first = groups.groupings[0]
            self.columns = z.indices.reshape(len(self.weights), -1)[:, 1:] - self.split
            self.crossing = reduce(add, (self._meeting(first.codes, own, self.split) for own in self.columns.T))
            pairs = ((a, b) for j, a in enumerate(self.columns.T) for b in self.columns.T[:j])
            between = sum((self._meeting(a, b, self.others) for a, b in pairs), sparse.csr_array((self.others,) * 2))
            self.own = between + between.T + sparse.diags_array(self.totals[self.split :])
            self.means = sparse.diags_array(self.inverses[: self.split]) @ self.crossing

    def _meeting(self, rows: Array, columns: Array, size: int) -> Any:
        return sparse.csr_array((self.weights, (rows, columns)), (size, self.others))

    @cached_property
    def _root(self) -> Array | None:
        """Of a generalised inverse of what the first factor leaves."""
        if self.others > MOST_FOR_INVERSE:
            return None
        unit = np.sqrt(self.inverses[self.split :])
        values, vectors = np.linalg.eigh((self.own - self.crossing.T @ self.means).toarray() * np.outer(unit, unit))
        return vectors[:, values > 1e-11] / np.sqrt(values[values > 1e-11]) * unit[:, None]

    def solve(self, right: Array, halfway: bool = False) -> Array:
        first = times(right[: self.split], self.inverses[: self.split])
        if not self.others:
            return first
        left, root = right[self.split :] - self.crossing.T @ first, self._root
        second = self._iterated(left, right) if root is None else root @ (root.T @ left)
        return np.concatenate([first - self.means @ second, second])

    def _iterated(self, left: Array, right: Array) -> Array:
        """Conjugate gradients, for all columns at once."""
        enough = PRECISION**2 * np.atleast_1d(self.inverses @ right**2)
        residuals, inverses = left.reshape(len(left), -1).copy(), self.inverses[self.split :, None]
        found, directions = np.zeros_like(residuals), residuals * inverses
        sizes = np.sum(residuals * directions, axis=0)
        for _ in range(MOST_ITERATIONS):
            if not len(busy := np.flatnonzero(sizes > enough)):
                return found.reshape(left.shape)
            way = directions[:, busy]
            pulled = self.own @ way - self.crossing.T @ (self.means @ way)
            curvatures = np.sum(way * pulled, axis=0)
            # What rounding leaves along a direction that changes no row cannot be removed, and does not matter.
            is_flat = curvatures <= PRECISION * (self.totals[self.split :] @ way**2)
            steps = sizes[busy] / np.where(is_flat, np.inf, curvatures)
            found[:, busy] += steps * way
            residuals[:, busy] -= steps * pulled
            new = np.sum(residuals[:, busy] ** 2 * inverses, axis=0) * ~is_flat
            directions[:, busy], sizes[busy] = residuals[:, busy] * inverses + new / sizes[busy] * way, new
        raise DiagnosticsError("The absorbed factors are too loosely connected for their effects to be found.")

    @cached_property
    def rank(self) -> int:
        seen = self.totals > 0
        if not self.others or self._root is not None:
            return int(seen[: self.split].sum()) + (self._root.shape[1] if self.others else 0)  # type: ignore[union-attr]
        # Exact for two factors. A further one may repeat more of the others together than of any one.
        rows, spans, repeated = self.weights > 0, self.groups.spans, 0
        columns = self.groups.z.indices.reshape(len(rows), -1)[rows]
        for later in range(1, len(spans)):
            graphs = ((np.ones(len(columns)), (columns[:, earlier], columns[:, later])) for earlier in range(later))
            found = (connected_components(sparse.coo_array(each, (len(seen),) * 2), False)[1] for each in graphs)
            repeated += max(len(np.unique(each[spans[later]][seen[spans[later]]])) for each in found)
        return int(seen.sum()) - repeated

    @cached_property
    def variances(self) -> Array:
        codes = self.groups.groupings[0].codes
        found = self.inverses[codes]
        if not self.others:
            return found
        if (root := self._root) is None:
            # As if the factors were balanced, scaled so that the leverages add up to the rank.
            rest = (1 - self.weights * found) * self.inverses[self.split :][self.columns].sum(axis=1)
            return found + rest * (self.rank - self.weights @ found) / max(self.weights @ rest, 1e-300)
        for column in root.T:
            found += (column[self.columns].sum(axis=1) - (self.means @ column)[codes]) ** 2
        return found
