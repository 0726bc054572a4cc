"""Data augmentation for incomplete normal data. Its priors and draws are those of statsmodels' BayesGaussMI."""

import numpy as np

from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import gram, summed

# For standardised columns: the scale of the covariance's inverse-Wishart prior. The mean's prior is standard normal.
PRIOR_SCALE = 0.01
MANY_ROWS = 5000


class Sampler:
    def __init__(self, data: Array, seed: int, learning: int | None = None) -> None:
        """The columns are standardised. Only the first `learning` rows inform the parameters."""
        self._learning = data[:learning]
        self.data, self._rng, mask = data, np.random.default_rng(seed), np.isnan(data)
        self.mean, self.precision = np.zeros(data.shape[1]), np.eye(data.shape[1])
        packed = np.ascontiguousarray(np.packbits(mask, axis=1))
        patterns = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
        groups = np.split(np.argsort(patterns, kind="stable"), np.cumsum(np.bincount(patterns))[:-1])
        gaps = ((rows, np.flatnonzero(mask[rows[0]])) for rows in groups)
        self._gaps = [(rows, columns, np.ix_(columns, columns)) for rows, columns in gaps if len(columns)]

    def start_from(self, other: "Sampler") -> None:
        self.mean, self.precision = other.mean, other.precision

    def update(self) -> None:
        self._draw_gaps()
        self._draw_mean()
        self._draw_precision()

    def _draw_gaps(self) -> None:
        """From the precision matrix, a pattern needs only its few missing columns to be factorised."""
        precision, mean = self.precision, self.mean
        for rows, columns, own in self._gaps:
            known = self.data.take(rows, axis=0)
            known -= mean
            known[:, columns] = 0
            covariance = np.linalg.inv(precision[own])
            noise = self._rng.normal(size=(len(rows), len(columns))) @ np.linalg.cholesky(covariance).T
            # A row that is only to be predicted gets what is expected of it.
            noise[rows >= len(self._learning)] = 0
            self.data[rows[:, None], columns] = mean[columns] - known @ precision[columns].T @ covariance + noise

    def _draw_mean(self) -> None:
        rows, width = self._learning.shape
        covariance = np.linalg.inv(rows * self.precision + np.eye(width))
        noise = np.linalg.cholesky(covariance) @ self._rng.normal(size=width)
        self.mean = covariance @ self.precision @ self._learning.sum(axis=0) + noise

    def _draw_precision(self) -> None:
        """The noise is reduced to its cross-products before it is scaled."""
        rows, width = self._learning.shape
        squares = summed(lambda some: gram(self._learning[some] - self.mean), rows, width)
        root = np.linalg.cholesky(np.linalg.inv(squares + PRIOR_SCALE * np.eye(width)))
        noise = self._rng.standard_normal((rows + 1 if rows <= MANY_ROWS else width, width))
        if rows > MANY_ROWS:
            # Bartlett's triangle has the same cross-products as so many rows of noise.
            noise = np.triu(noise, 1) + np.diag(np.sqrt(self._rng.chisquare(rows + 1 - np.arange(width))))
        self.precision = root @ (noise.T @ noise) @ root.T
