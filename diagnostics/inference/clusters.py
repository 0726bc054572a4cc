"""Bell and McCaffrey's (2002) correction of clustered errors, and their degrees of freedom.

Each cluster's residuals are enlarged by (I − H)^(−1/2), where H is its block of the hat matrix. H has the rank of the
cluster's rows or of the model, whichever is less, so no matrix here is larger than that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diagnostics.fitting.equations import FULL_LEVERAGE, RowScores
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import gram, group_sums, matrix_root, rows_of

# Up to this leverage, three terms of a series give the correction to eight digits.
SLIGHT_LEVERAGE = 0.01
# An error that sees less than this share of its coefficient's variance says nothing of it.
LEAST_SEEN = 0.5
# Multiplications beyond which the degrees of freedom leave out how one cluster's residuals depend on another's.
AFFORDABLE = 3e10


def _transposed(stack: Array) -> Array:
    return stack.transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class _Batch:
    """Clusters of one size, stacked."""

    members: Array
    roots: Array
    """Of each cluster's information."""

    @cached_property
    def hat(self) -> Array:
        return self.roots @ _transposed(self.roots)

    @cached_property
    def excess(self) -> Array:
        """The E for which I + H E is the correction. A direction that a cluster fits by itself is left out."""
        hat = self.hat
        excess = np.eye(hat.shape[1]) / 2 + 3 / 8 * hat + 5 / 16 * hat @ hat
        large = np.trace(hat, axis1=1, axis2=2) > SLIGHT_LEVERAGE
        values, vectors = np.linalg.eigh(hat[large])
        left = np.sqrt(np.maximum(1 - values, 1e-16))
        values = np.where(values < FULL_LEVERAGE, 1 / (left * (1 + left)), -1.0)
        excess[large] = (vectors * values[:, None]) @ _transposed(vectors)
        return excess

    def corrected(self, sums: Array) -> Array:
        return sums + (_transposed(self.roots) @ (self.excess @ (self.roots @ sums[..., None])))[..., 0]

    def loadings(self, contrasts: Array) -> Array:
        """What each cluster's residuals are multiplied by in the error of each contrast."""
        plain = (self.roots.reshape(-1, contrasts.shape[1]) @ contrasts.T).reshape(*self.roots.shape[:2], -1)
        return (np.eye(plain.shape[1]) + self.hat @ self.excess) @ plain


def _batches(roots: Array, cluster: Array) -> Iterator[_Batch]:
    sizes, order, width = np.bincount(cluster), np.argsort(cluster, kind="stable"), roots.shape[1]
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[(sizes > 0) & (sizes <= width)]):
        members = np.flatnonzero(sizes == size)
        yield _Batch(members, roots[order[starts[members, None] + np.arange(size)]])
    if len(members := np.flatnonzero(sizes > width)):
        grams = np.array([gram(rows_of(roots, order[starts[k] : starts[k] + sizes[k]]), None) for k in members])
        yield _Batch(members, _transposed(matrix_root(grams)))


@dataclass(frozen=True, eq=False)
class ClusterScores:
    """In coordinates where the bread is the identity."""

    sums: Array
    batches: tuple[_Batch, ...]
    others: int = 0
    """How many of the last coordinates are those of absorbed effects."""
    factor: float = 1.0

    @classmethod
    def of(cls, rows: RowScores, cluster: Array) -> "ClusterScores":
        others, factor = rows.beside(cluster) if rows.beside else (np.zeros((0, 0)), 1.0)
        rows = replace(rows, directions=np.hstack([rows.directions, others])) if others.size else rows
        roots = rows.information()
        batches = _batches(roots[0] if len(roots) == 1 else np.vstack(roots), np.tile(cluster, len(roots)))
        return cls(group_sums(rows.scores, cluster), tuple(batches), others.shape[1], factor)

    def meat(self) -> Array:
        own = slice(self.sums.shape[1] - self.others)
        return self.factor * np.sum(
            [gram(each.corrected(self.sums[each.members])[:, own]) for each in self.batches], axis=0
        )

    def deletions(self) -> Array:
        """How far each cluster moves the coefficients."""
        found = np.zeros_like(self.sums)
        for batch in self.batches:
            found[batch.members] = batch.corrected(batch.corrected(self.sums[batch.members]))
        return found

    def padded(self, contrasts: Array) -> Array:
        return np.concatenate([contrasts, np.zeros((*contrasts.shape[:-1], self.others))], axis=-1)

    def pulls(self, contrast: Array) -> Array:
        """Each cluster's information times the contrast."""
        found = np.zeros_like(self.sums)
        for batch in self.batches:
            found[batch.members] = np.einsum("grk,gr->gk", batch.roots, batch.roots @ contrast)
        return found

    def df(self, contrasts: Array) -> Array:
        """Satterthwaite's, for each row of `contrasts`; NaN where the clusters cannot show its variance."""
        contrasts = self.padded(np.nan_to_num(contrasts))
        contrasts = contrasts / np.maximum(np.abs(contrasts).max(axis=1, keepdims=True), 1e-300)
        loadings = [batch.loadings(contrasts) for batch in self.batches]
        pairs = list(zip(self.batches, loadings, strict=True))
        shared = np.concatenate([np.einsum("grp,grp->gp", each, batch.hat @ each) for batch, each in pairs])
        own = np.concatenate([np.einsum("grp,grp->gp", each, each) for each in loadings]) - shared
        squares, (clusters, width) = np.sum(own**2, axis=0), self.sums.shape
        is_seen = own.sum(axis=0) > LEAST_SEEN * np.sum(contrasts**2, axis=1)
        if clusters * min(clusters, width) * width * is_seen.sum() <= AFFORDABLE:
            for k in np.flatnonzero(is_seen):
                across = np.concatenate([(each[:, None, :, k] @ batch.roots)[:, 0] for batch, each in pairs])
                squares[k] += np.sum(gram(across if clusters > width else across.T, None) ** 2)
                squares[k] -= np.sum(shared[:, k] ** 2)
        return np.minimum(own.sum(axis=0) ** 2 / np.where(is_seen & (squares > 0), squares, np.nan), clusters - 1)
