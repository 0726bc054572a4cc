"""Factorising a tall matrix once, in blocks of rows that stay in the processor's cache."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import linalg

from diagnostics.numerics.arrays import Array
from diagnostics.runtime.threads import mapped

# A unit-length column is aliased when less than this is left of it after the columns before it.
ALIASED_BELOW = 1e-10
WELL_CONDITIONED = 1e-4
PRECISE_BELOW_VIF = 20
SHARES = 8
BLOCK_CELLS = 270_000


def row_blocks(rows: int, width: int) -> list[slice]:
    """One block, or an even number of equal ones, so that two cores finish together."""
    wanted = math.ceil(rows / max(2048, 2 * width, BLOCK_CELLS // max(width, 1)))
    step = max(math.ceil(rows / max(wanted + wanted % 2 * (wanted > 1), 1)), 1)
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]


def summed(function: Callable[[slice], Array], rows: int, width: int) -> Array:
    """The sum of `function` over blocks of rows. The grouping of the sum does not depend on the number of threads."""
    if rows * width <= BLOCK_CELLS:
        return function(slice(0, max(rows, 1)))
    blocks = row_blocks(rows, width)
    shares = [blocks[k::SHARES] for k in range(min(SHARES, len(blocks)))]
    return reduce(np.add, mapped(lambda share: reduce(np.add, map(function, share)), shares, rows * width))


def by_rows(function: Callable[[slice], Array], rows: int, width: int, read: int = 0) -> Array:
    """The matrix whose blocks of rows `function` gives, with its columns contiguous. `read` is the width it reads."""
    matrix = np.empty((rows, width), order="F")

    def fill(block: slice) -> Array:
        matrix[block] = function(block)
        return np.zeros(())

    summed(fill, rows, max(width, read))
    return matrix


def elementwise(function: Callable[..., Array], *columns: Array) -> Array:
    """function(*columns). In blocks its temporaries stay in the cache, where long ones would each be new memory."""
    if len(columns[0]) <= BLOCK_CELLS:
        return function(*columns)
    return by_rows(lambda rows: function(*(each[rows] for each in columns))[:, None], len(columns[0]), 1, 4)[:, 0]


def rows_of(x: Array, rows: Array) -> Array:
    """x[rows], with contiguous columns."""
    return np.take(x.T, rows, axis=1).T


def times(x: Array, matrix: Array) -> Array:
    """x @ matrix, with contiguous columns."""
    return (matrix.T @ x.T).T


def gram(block: Array, weights: Array | None = None) -> Array:
    """block' diag(weights) block. Unlike @, `dot` lets other threads run however small its result is."""
    if weights is None:
        block = np.asfortranarray(block)
    elif weights.min(initial=0) >= 0:
        block = block * np.sqrt(weights)[:, None]
    elif weights.max() <= 0:
        return -gram(block, -weights)
    else:
        return np.dot((block * weights[:, None]).T, np.asfortranarray(block))
    # A matrix times its own transpose takes half the work of another product.
    return np.dot(block.T, block)


def weighted_gram(x: Array, weights: Array | None) -> Array:
    """x' diag(weights) x."""
    return summed(lambda rows: gram(x[rows], None if weights is None else weights[rows]), *x.shape)


def score_and_information(
    basis: Array, gamma: Array, by_row: Callable[[slice, Array], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """In one pass over the rows. `by_row` turns linear predictors into first and minus second derivatives."""

    def both(rows: slice) -> Array:
        block = basis[rows]
        first, second = by_row(rows, block @ gamma)
        return np.vstack([first @ block, gram(block, second)])

    total = summed(both, *basis.shape)
    return total[0], total[1:]


def group_sums(values: Array, groups: Array, size: int = 0) -> Array:
    """Sums of a vector, or of each column of a matrix, within groups coded 0, 1, …"""
    if values.ndim == 1:
        return np.bincount(groups, values, size)
    sums = np.empty((max(size, groups.max() + 1), values.shape[1]))
    for k, column in enumerate(values.T):
        sums[:, k] = np.bincount(groups, column, size)
    return sums


def matrix_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def root_with_its_errors(covariance: Array) -> Array:
    """For a matrix that need not be positive, as with two kinds of cluster: a root that keeps its diagonal."""
    with np.errstate(invalid="ignore"):
        errors = np.sqrt(np.diag(covariance))
    unit = np.where(errors > 0, errors, np.inf)
    root = matrix_root(covariance / np.outer(unit, unit))
    return root * (errors / np.maximum(row_norms(root), 1e-300))[:, None]


def row_norms_squared(x: Array) -> Array:
    return elementwise(lambda block: np.einsum("ij,ij->i", block, block), x)


def row_norms(x: Array) -> Array:
    """Without overflow or underflow, whatever the units."""
    with np.errstate(over="ignore"):
        norms = np.sqrt(row_norms_squared(x))
    doubtful = ~((norms > 1e-140) & (norms < 1e140))
    norms[doubtful] = np.hypot.reduce(x[doubtful], axis=1, initial=0)
    return norms


def squared_norms_of_product(x: Array, matrix: Array) -> Array:
    """Of each row of x @ matrix, which is never held whole."""
    return by_rows(lambda rows: row_norms_squared(times(x[rows], matrix))[:, None], len(x), 1, x.shape[1])[:, 0]


@dataclass(frozen=True, eq=False)
class Basis:
    """Columns that span the same space as a design's and are orthonormal under its weights."""

    matrix: Array
    transform: Array
    """Turns coefficients of `matrix` into coefficients of the kept design columns."""
    kept: Array
    triangle: Array
    """A root of the weighted design, aliased columns included: R'R = X'WX."""
    is_precise: bool = False
    """Whether `matrix` is known to be orthonormal to twelve digits."""


def orthonormalise(x: Array, weights: Array | None, intercept: bool, lengths: Array | None = None) -> Basis:
    """QR after centring. A column that is a combination of earlier ones is left out.

    `lengths` are those that the columns had, if something has been taken out of them already.
    """
    count, width = x.shape
    centre = np.zeros(width)
    if intercept:
        counts = np.ones(count) if weights is None else weights
        centre[1:] = counts @ x[:, 1:] / counts.sum()

    def centred_block(rows: slice) -> Array:
        return x[rows] - centre if weights is None else (x[rows] - centre) * np.sqrt(weights[rows, None])

    centred = _by_cholesky(summed(lambda rows: gram(centred_block(rows)), count, width))
    by_inverse = centred is not None
    if centred is None:
        parts = mapped(lambda rows: _triangle(centred_block(rows)), row_blocks(count, width), x.size)
        centred = reduce(lambda first, second: _triangle(np.vstack([first, second])), parts)
    triangle = centred + np.outer(centred[:, 0], centre)
    # Rounding error is relative to the length of a column before centring.
    kept, factor = _independent_columns(centred, row_norms(triangle.T) if lengths is None else lengths)
    if len(kept) == 0:
        return Basis(np.zeros((count, 0)), factor, kept, triangle)
    transform = linalg.solve_triangular(factor, np.eye(len(kept)))

    def solved(rows: slice) -> Array:
        block = (x[rows] if len(kept) == width else x[rows][:, kept]) - centre[kept]
        # Solving keeps the digits of a badly conditioned design; multiplying by the inverse is quicker.
        return times(block, transform) if by_inverse else linalg.blas.dtrsm(1.0, factor, block, side=1)

    matrix = by_rows(solved, count, len(kept))
    inflation = row_norms(transform) * row_norms(factor.T)
    transform[0] -= centre[kept] @ transform
    return Basis(matrix, transform, kept, triangle, bool(inflation.max() ** 2 < PRECISE_BELOW_VIF))


def _by_cholesky(products: Array) -> Array | None:
    """R from the cross-products, if the columns that are not zero are far enough from dependence to keep ten digits."""
    lengths = np.sqrt(np.diag(products))
    used = np.flatnonzero(lengths)
    if len(used) == 0 or not np.isfinite(products).all() or lengths[used].min() < 1e-100:
        return None
    correlations = products[np.ix_(used, used)] / np.outer(lengths[used], lengths[used])
    if np.linalg.eigvalsh(correlations)[0] < WELL_CONDITIONED:
        return None
    triangle = np.zeros_like(products)
    triangle[np.ix_(used, used)] = np.linalg.cholesky(correlations).T * lengths[used]
    return triangle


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
    lengths = row_norms(basis.triangle.T)
    scaled = basis.triangle / np.where(lengths > 0, lengths, 1)
    dropped = np.setdiff1d(np.arange(len(lengths)), basis.kept)
    if len(basis.kept) == 0 or len(dropped) == 0:
        return {int(column): basis.kept for column in dropped}
    shares = linalg.lstsq(scaled[:, basis.kept], scaled[:, dropped])[0]
    return {int(column): basis.kept[np.abs(share) > 1e-7] for column, share in zip(dropped, shares.T, strict=True)}
