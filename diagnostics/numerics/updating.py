"""A basis with more columns or other weights, for far less than a new factorisation costs."""

import numpy as np
from scipy import linalg

from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import WELL_CONDITIONED, Basis, by_rows, orthonormalise, summed, times, weighted_gram
from diagnostics.runtime.threads import mapped

SPARE_COLUMNS = 64
# With less than this share of a column left after the others, one pass leaves it short of twelve digits.
ONE_PASS_ABOVE = 1e-3


class _Room(np.ndarray):
    """Memory with spare columns, which cost nothing until they are written."""

    open_at: dict[int, bool]


def appended(matrix: Array, columns: Array) -> Array:
    """Side by side. The first to add to a result of this function does so in place, and any other gets a copy."""
    (rows, width), room = matrix.shape, getattr(matrix.base, "base", None)
    end = width + columns.shape[1]
    is_the_start = isinstance(room, _Room) and (matrix.ctypes.data, matrix.strides) == (room.ctypes.data, room.strides)
    if not (is_the_start and len(room) == rows and end <= room.shape[1] and room.open_at.pop(width, False)):  # type: ignore[union-attr,arg-type]
        room = _Room((rows, end + SPARE_COLUMNS), order="F")
        mapped(
            lambda some: np.copyto(room[:, some], matrix[:, some]),
            (slice(width // 2), slice(width // 2, width)),
            matrix.size,
        )
    assert isinstance(room, _Room)
    room[:, width:end], room.open_at = columns, {end: True}
    return room.view(np.ndarray)[:, :end]


def _coordinates(basis: Basis) -> Array:
    """Of every design column, in the basis."""
    return (basis.triangle[:, basis.kept] @ basis.transform).T @ basis.triangle


def reweighted(basis: Basis, weights: Array | None) -> Basis | None:
    """For weights that bring in no new row. None if they leave some direction with too little for this way."""
    if not len(basis.kept):
        return None
    products = weighted_gram(basis.matrix, weights)
    if np.abs(products - np.eye(len(products))).max() < 1e-12:
        return Basis(basis.matrix, basis.transform, basis.kept, basis.triangle, is_precise=True)
    least, *_, most = *(values := np.linalg.eigvalsh(products)), values[-1]
    if not least > WELL_CONDITIONED * most:
        return None
    factor = np.linalg.cholesky(products).T
    inverse = linalg.solve_triangular(factor, np.eye(len(factor)))
    matrix = by_rows(lambda rows: times(basis.matrix[rows], inverse), *basis.matrix.shape)
    triangle = factor @ _coordinates(basis)
    return Basis(
        matrix, basis.transform @ inverse, basis.kept, triangle, is_precise=bool(least > most * ONE_PASS_ABOVE)
    )


def _taken_out(matrix: Array, columns: Array, weights: Array | None) -> tuple[Array, Array]:
    """The columns' coordinates in an orthonormal matrix, and what is left of them."""
    weighted = columns if weights is None else columns * weights[:, None]
    overlap = summed(lambda rows: np.dot(weighted[rows].T, matrix[rows]), *matrix.shape).T
    left = by_rows(
        lambda rows: columns[rows] - times(matrix[rows], overlap), len(columns), columns.shape[1], matrix.shape[1]
    )
    return overlap, left


def extended(basis: Basis, columns: Array, weights: Array | None) -> Basis | None:
    """By Gram and Schmidt's method, twice over where once is not enough; None if twice is not. `basis` is precise."""
    squares = columns * columns
    lengths = np.sqrt(squares.sum(axis=0) if weights is None else weights @ squares)
    overlap, left = _taken_out(basis.matrix, columns, weights)
    own = orthonormalise(left, weights, False, lengths)
    directions, made_of, from_old = own.matrix, own.transform, -overlap[:, own.kept] @ own.transform
    if len(own.kept) and np.abs(made_of * lengths[own.kept, None]).max() * ONE_PASS_ABOVE > 1:
        more, left = _taken_out(basis.matrix, directions, weights)
        if np.linalg.eigvalsh(products := weighted_gram(left, weights))[0] < 0.5:
            return None
        inverse = linalg.solve_triangular(np.linalg.cholesky(products).T, np.eye(len(own.kept)))
        directions, made_of, from_old = times(left, inverse), made_of @ inverse, (from_old - more) @ inverse
    (rank, width), new = (len(basis.kept), basis.triangle.shape[1]), len(own.kept)
    transform = np.block([[basis.transform, basis.transform @ from_old], [np.zeros((new, rank)), made_of]])
    triangle = np.block([[_coordinates(basis), overlap], [np.zeros((len(own.triangle), width)), own.triangle]])
    return Basis(appended(basis.matrix, directions), transform, np.r_[basis.kept, width + own.kept], triangle, True)
