"""Factorising a tall matrix once, in blocks of rows that stay in the processor's cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from diagnostics.arrays import Array

# A unit-length column is aliased when less than this is left of it after the columns before it.
ALIASED_BELOW = 1e-10


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    step = max(2048, 8 * width)
    return (slice(start, start + step) for start in range(0, rows, step))


def weighted_gram(x: Array, weights: Array) -> Array:
    """x' diag(weights) x."""
    gram = np.zeros((x.shape[1], x.shape[1]))
    for rows in row_blocks(*x.shape):
        gram += (x[rows] * weights[rows, None]).T @ x[rows]
    return gram


def score_and_information(
    basis: Array, gamma: Array, by_row: Callable[[slice, Array], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """In one pass over the rows. `by_row` turns linear predictors into first and minus second derivatives."""
    score, information = np.zeros(len(gamma)), np.zeros((len(gamma), len(gamma)))
    for rows in row_blocks(*basis.shape):
        block = basis[rows]
        first, second = by_row(rows, block @ gamma)
        score += first @ block
        information += (block * second[:, None]).T @ block
    return score, information


def row_norms_squared(x: Array) -> Array:
    return np.einsum("ij,ij->i", x, x)


@dataclass(frozen=True, eq=False)
class Basis:
    """Columns that span the same space as a design's and are orthonormal under its weights."""

    matrix: Array
    transform: Array
    """Turns coefficients of `matrix` into coefficients of the kept design columns."""
    kept: Array
    triangle: Array
    """R of the weighted design, aliased columns included: R'R = X'WX."""


def orthonormalise(x: Array, weights: Array | None, intercept: bool) -> Basis:
    """Householder QR, after centring. A column that is a combination of earlier ones is left out."""
    width = x.shape[1]
    centre = np.zeros(width)
    if intercept:
        centre[1:] = (x.mean(axis=0) if weights is None else weights @ x / weights.sum())[1:]
    centred = np.zeros((0, width))
    for rows in row_blocks(*x.shape):
        block = x[rows] - centre
        if weights is not None:
            block *= np.sqrt(weights[rows, None])
        centred = _triangle(np.vstack([centred, _triangle(block)]))
    triangle = centred + np.outer(centred[:, 0], centre)
    # Rounding error is relative to the length of a column before centring.
    kept, factor = _independent_columns(centred, np.hypot.reduce(triangle, axis=0))
    matrix = np.asfortranarray(x[:, kept] if len(kept) < width else x) - centre[kept]
    if len(kept) == 0:
        return Basis(matrix, factor, kept, triangle)
    matrix = linalg.blas.dtrsm(1.0, factor, matrix, side=1, overwrite_b=1)
    transform = linalg.solve_triangular(factor, np.eye(len(kept)))
    transform[0] -= centre[kept] @ transform
    return Basis(matrix, transform, kept, triangle)


def _triangle(block: Array) -> Array:
    packed = linalg.lapack.dgeqrt(min(32, *block.shape), block)[0]
    return np.triu(packed[: block.shape[1]])


def _independent_columns(triangle: Array, lengths: Array) -> tuple[Array, Array]:
    kept = np.flatnonzero(lengths > 0)
    while len(kept):
        factor = _triangle(triangle[:, kept])
        weak = np.flatnonzero(np.abs(np.diag(factor)) < ALIASED_BELOW * lengths[kept[: len(factor)]])
        if len(weak) == 0:
            rank = min(factor.shape)
            return kept[:rank], factor[:rank, :rank]
        kept = np.delete(kept, weak[0])
    return kept, np.zeros((0, 0))


def aliasing(basis: Basis) -> dict[int, Array]:
    """For each aliased column, the kept columns that it is a combination of."""
    lengths = np.hypot.reduce(basis.triangle, axis=0)
    scaled = basis.triangle / np.where(lengths > 0, lengths, 1)
    dropped = np.setdiff1d(np.arange(len(lengths)), basis.kept)
    if len(basis.kept) == 0 or len(dropped) == 0:
        return {int(column): basis.kept for column in dropped}
    shares = linalg.lstsq(scaled[:, basis.kept], scaled[:, dropped])[0]
    return {int(column): basis.kept[np.abs(share) > 1e-7] for column, share in zip(dropped, shares.T, strict=True)}
