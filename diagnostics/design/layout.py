"""How a model's coefficients make up its linear predictors: one for most families, one per boundary for classes."""

from dataclasses import dataclass

import numpy as np

from diagnostics.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Layout:
    names: tuple[str, ...]
    columns: Array
    """The design column that each coefficient multiplies."""
    loadings: Array
    """Coefficients by predictors: with what sign each coefficient enters each linear predictor."""

    @classmethod
    def single(cls, names: tuple[str, ...]) -> "Layout":
        return cls(names, np.arange(len(names)), np.ones((len(names), 1)))

    def of_columns(self, columns: range | list[int] | Array) -> list[int]:
        wanted = np.zeros(self.columns.max() + 1, dtype=bool)
        wanted[columns] = True
        return np.flatnonzero(wanted[self.columns]).tolist()

    def part(self, columns: list[int]) -> "Layout":
        """For a design of only these columns, which are in order."""
        own = self.of_columns(columns)
        return Layout(
            tuple(self.names[k] for k in own), np.searchsorted(columns, self.columns[own]), self.loadings[own]
        )

    def predictors(self, x: Array, coefficients: Array, offset: Array | None = None) -> Array:
        """A vector, or one column for each linear predictor. An aliased coefficient counts as zero."""
        matrix = np.zeros((x.shape[1], self.loadings.shape[1]))
        np.add.at(matrix, self.columns, np.nan_to_num(coefficients)[:, None] * self.loadings)
        eta = (matrix.T @ x.T).T + (0 if offset is None else offset[:, None])
        return eta[:, 0] if eta.shape[1] == 1 else eta

    def gradient(self, x: Array, slopes: Array) -> Array:
        """Rows by coefficients: the gradient of a quantity whose slopes in the linear predictors are given."""
        return x[:, self.columns] * (slopes.reshape(len(x), -1) @ self.loadings.T)
