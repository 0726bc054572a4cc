"""Learners that are tuned from one fit, where a grid search would fit once for each setting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.neighbors import NearestNeighbors

from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms_squared


class Neighbours(BaseEstimator):
    """k nearest neighbours. One search gives the leave-one-out loss at every k."""

    def __init__(self, classify: bool = False) -> None:
        self.classify = classify

    def fit(self, x: Array, y: Array) -> "Neighbours":
        self.classes_ = np.unique(y) if self.classify else None
        self.targets_ = 1.0 * (y[:, None] == self.classes_) if self.classify else y[:, None]
        # scikit-learn would use a tree up to 15 columns, which is several times slower from about 6.
        self.index_ = NearestNeighbors(algorithm="brute" if x.shape[1] > 5 else "auto").fit(x)
        sizes = np.unique(np.geomspace(1, min(150, max(len(y) // 2, 1)), 16).round().astype(int))
        totals = self.targets_[self.index_.kneighbors(n_neighbors=sizes[-1], return_distance=False)].cumsum(axis=1)
        self.losses_ = {int(k): self._loss(self._averaged(totals[:, k - 1], k)) for k in sizes}
        self.k_ = min(self.losses_, key=self.losses_.__getitem__)
        return self

    def _averaged(self, totals: Array, k: int) -> Array:
        # One imaginary neighbour with the overall shares keeps a probability from being exactly 0.
        return (totals + self.targets_.mean(axis=0)) / (k + 1) if self.classify else totals / k

    def _loss(self, predicted: Array) -> float:
        if self.classify:
            return float(-np.log((predicted * self.targets_).sum(axis=1)).mean())
        return float(np.sqrt(np.mean((predicted - self.targets_) ** 2)))

    def predict_proba(self, x: Array) -> Array:
        return self._averaged(
            self.targets_[self.index_.kneighbors(x, self.k_, return_distance=False)].sum(axis=1), self.k_
        )

    def predict(self, x: Array) -> Array:
        return self.predict_proba(x)[:, 0]


class TunedTree(BaseEstimator):
    """A tree whose depth is chosen by cross-validation. A deep tree holds the shallower ones, so a fold grows one."""

    def __init__(self, estimator: Any, depths: tuple[int, ...], folds: Any) -> None:
        self.estimator, self.depths, self.folds = estimator, depths, folds

    def _grown(self, depth: int, x: Array, y: Array) -> Any:
        return clone(self.estimator).set_params(max_depth=depth).fit(x, y)

    def fit(self, x: Array, y: Array) -> "TunedTree":
        x = x.astype(np.float32)
        losses = [
            list(self._losses(self._grown(max(self.depths), x[train], y[train]), x[test], y[test]))
            for train, test in self.folds.split(x, y)
        ]
        self.best_estimator_ = self._grown(self.depths[int(np.argmin(np.mean(losses, axis=0)))], x, y)
        self.classes_ = getattr(self.best_estimator_, "classes_", None)
        return self

    def _losses(self, deepest: Any, x: Array, y: Array) -> Iterator[float]:
        # A path lists a row's nodes from the root to its leaf.
        paths = deepest.decision_path(x)
        for depth in self.depths:
            nodes = paths.indices[np.minimum(paths.indptr[:-1] + depth, paths.indptr[1:] - 1)]
            values = deepest.tree_.value[nodes, 0]
            if is_classifier(deepest):
                own = (values * (y[:, None] == deepest.classes_)).sum(axis=1)
                yield float(-np.log(np.maximum(own, np.finfo(float).eps)).mean())
            else:
                yield float(np.mean((y - values[:, 0]) ** 2))

    def predict_proba(self, x: Array) -> Array:
        return self.best_estimator_.predict_proba(x)

    def predict(self, x: Array) -> Array:
        return self.best_estimator_.predict(x)


class Condensed(TransformerMixin, BaseEstimator):
    """For many columns: a ridge model's score from all of them, and the few that a flexible learner could use best."""

    def __init__(self, classify: bool = False, columns: int = 0) -> None:
        self.classify, self.columns = classify, columns

    def fit_transform(self, x: Array, y: Array) -> Array:
        """A training row's score is made without that row, or the learner would trust it too much."""
        targets = 1.0 * (y[:, None] == np.unique(y)[1:]) if self.classify else y[:, None]
        self.centre_, spread = x.mean(axis=0), x.std(axis=0)
        spread[spread == 0] = np.inf
        z, targets = (x - self.centre_) / spread, targets - targets.mean(axis=0)
        values, vectors = np.linalg.eigh(z.T @ z)
        pulls = z.T @ targets
        along, penalties = vectors.T @ pulls, len(y) * np.geomspace(1e-4, 1e2, 13)
        # By generalised cross-validation.
        shares = values / (values + penalties[:, None])
        left = np.sum(targets**2) - (2 - shares) / (values + penalties[:, None]) @ np.sum(along**2, axis=1)
        penalty = penalties[np.argmin(left / np.maximum(len(y) - 1 - shares.sum(axis=1), 1e-9) ** 2)]
        slopes = vectors @ (along / (values + penalty)[:, None])
        residuals, leverage = targets - z @ slopes, row_norms_squared(z @ (vectors / np.sqrt(values + penalty)))
        # A straight effect shows in the first, a curve in the second, and a part in an interaction in the third.
        squares = z * z - 1
        parts = (
            pulls / targets.std(axis=0),
            *((squares.T @ (r - r.mean(axis=0))) / r.std(axis=0) for r in (residuals, residuals**2)),
        )
        promise = np.sum(parts[0] ** 2, axis=1) + np.sum(parts[1] ** 2 + parts[2] ** 2, axis=1) / np.maximum(
            squares.var(axis=0), 1
        )
        self.kept_, self.slopes_ = (
            np.sort(np.argsort(-np.nan_to_num(promise))[: self.columns]),
            slopes / spread[:, None],
        )
        return np.column_stack([targets - residuals / (1 - leverage)[:, None], x[:, self.kept_]])

    def fit(self, x: Array, y: Array) -> "Condensed":
        self.fit_transform(x, y)
        return self

    def transform(self, x: Array) -> Array:
        return np.column_stack([(x - self.centre_) @ self.slopes_, x[:, self.kept_]])
