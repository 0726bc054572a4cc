"""statsmodels' sampler for incomplete normal data, with the same draws at less cost."""

import numpy as np
from statsmodels.imputation.bayes_mi import BayesGaussMI

from diagnostics.arrays import Array
from diagnostics.linalg import gram, summed


class Sampler(BayesGaussMI):
    def __init__(self, data: Array, seed: int) -> None:
        super().__init__(data, cov_prior=np.eye(data.shape[1]) / 100, rng=np.random.default_rng(seed))
        # The library's own grouping sums logarithms, and so confuses different patterns of gaps.
        patterns = np.unique(np.packbits(self.mask, axis=1), axis=0, return_inverse=True)[1].ravel()
        groups = np.split(np.argsort(patterns, kind="stable"), np.cumsum(np.bincount(patterns))[:-1])
        gaps = ((rows, np.flatnonzero(self.mask[rows[0]])) for rows in groups)
        self._gaps = [(rows, columns, np.ix_(columns, columns)) for rows, columns in gaps if len(columns)]

    def update_data(self) -> None:
        """From the precision matrix, a pattern needs only its few missing columns to be factorised."""
        precision = np.linalg.inv(self.cov)
        for rows, columns, own in self._gaps:
            known = self.data.take(rows, axis=0)
            known -= self.mean
            known[:, columns] = 0
            covariance = np.linalg.inv(precision[own])
            noise = self.rng.normal(size=(len(rows), len(columns))) @ np.linalg.cholesky(covariance).T
            self.data[rows[:, None], columns] = self.mean[columns] - known @ precision[columns].T @ covariance + noise

    def update_cov(self) -> None:
        """The noise is reduced to its cross-products before it is scaled."""
        squares = summed(lambda rows: gram(self.data[rows] - self.mean), *self.data.shape)
        root = np.linalg.cholesky(np.linalg.inv(squares + self.cov_prior))
        noise = self.rng.standard_normal((self.nobs + self.cov_prior_df, self.nvar))
        self.cov = np.linalg.inv(root @ (noise.T @ noise) @ root.T)
