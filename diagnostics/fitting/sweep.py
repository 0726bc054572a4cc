"""Least squares on a set of columns that changes by a term at a time, without factorising afresh."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import orthonormalise, row_norms, row_norms_squared

# Updates lose up to the square of this in precision. Past it, each set of columns gets a factorisation of its own.
STABLE_CONDITION = 1e4


class Sweep:
    """The sweep operator in square-root form. The last column of `rows` is the outcome.

    A column outside the model is held as its residual, and one inside as its row of the pseudo-inverse. Either way
    it is the direction that the model gains or loses with it. `held_out` rows follow along without being fitted.
    """

    def __init__(self, rows: Array, inside: Sequence[int], held_out: Array | None = None) -> None:
        self.rows, self.held_out = np.asfortranarray(rows), rows[:0] if held_out is None else held_out
        basis = orthonormalise(rows[:, :-1], None, False)
        self.has_full_rank = len(basis.kept) == rows.shape[1] - 1
        self.is_stable = self.has_full_rank and bool(
            np.max(row_norms(basis.transform) * row_norms(rows[:, :-1].T)) < STABLE_CONDITION
        )
        self.inside = np.isin(np.arange(rows.shape[1]), inside)
        self._factorise()

    def _factorise(self) -> None:
        own = np.flatnonzero(self.inside)
        basis = orthonormalise(self.rows[:, own], None, False)
        span = np.vstack([basis.matrix, self.held_out[:, own[basis.kept]] @ basis.transform])
        self._state = np.asfortranarray(np.vstack([self.rows, self.held_out]) - span @ (basis.matrix.T @ self.rows))
        self._state[:, own[basis.kept]] = span @ basis.transform.T

    @property
    def _fitted(self) -> Array:
        return self._state[: len(self.rows)]

    def toggle(self, columns: Sequence[int]) -> None:
        """Adds the columns, or drops them if they are in."""
        for column in columns:
            if self.is_stable:
                self._update(column)
            self.inside[column] ^= True
        if not self.is_stable:
            self._factorise()

    def _update(self, column: int) -> None:
        direction = self._state[:, column].copy()
        own = direction[: len(self.rows)]
        across = -own @ self.rows if self.inside[column] else self.rows[:, column] @ self._fitted
        shares = np.where(self.inside == self.inside[column], own @ self._fitted, across)
        self._state = linalg.blas.dger(-1 / (own @ own), direction, shares, a=self._state, overwrite_a=True)
        self._state[:, column] = direction / (own @ own)

    def squares_after(self, moves: Sequence[Sequence[int]]) -> tuple[Array, Array]:
        """For each set of columns, the residual sums of squares of the fitted and held-out rows once it is toggled."""
        first, fitted = np.array([columns[0] for columns in moves]), self._fitted
        pulls = np.where(self.inside, self.rows[:, -1] @ fitted, -fitted[:, -1] @ fitted)
        residuals = self._state[:, first] * (pulls[first] / row_norms_squared(fitted.T)[first])
        for k, columns in enumerate(moves):
            if len(columns) > 1:
                span = self._state[:, columns] / row_norms(fitted[:, columns].T)
                target = self.rows[:, -1] if self.inside[columns[0]] else -fitted[:, -1]
                residuals[:, k] = span @ np.linalg.lstsq(span[: len(fitted)], target)[0]
        residuals += self._state[:, -1:]
        return row_norms_squared(residuals[: len(fitted)].T), row_norms_squared(residuals[len(fitted) :].T)

    def projected(self, vectors: Array, moves: Sequence[Sequence[int]]) -> Array:
        """Each vector's projection on the model's columns, once its own move is made."""
        projections = (vectors @ self.rows * self.inside) @ self._fitted.T
        for vector, projection, columns in zip(vectors, projections, moves, strict=True):
            span = np.linalg.qr(self._fitted[:, columns])[0]
            projection += span @ (vector @ span) * (-1 if self.inside[columns[0]] else 1)
        return projections
