"""Maximum likelihood for generalised linear models, by statsmodels."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.families.base import SingleIndex
from diagnostics.families.likelihood import Likelihood
from diagnostics.linalg import elementwise, score_and_information

MOST_ITERATIONS = 25


class GeneralisedLinear(SingleIndex):
    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The first derivative of each row's log-likelihood in its linear predictor, and minus the second."""

    def score(self, y: Array, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.derivatives(y, eta)[0]

    def first_guess(self, y: Array) -> Array:
        return np.zeros(len(y))

    def maximise(
        self, y: Array, basis: Array, weights: Array | None, start: Array | None, offset: Array | None
    ) -> tuple[Array, bool]:
        shift = np.zeros(len(y)) if offset is None else offset
        if start is None:
            start = basis.T @ ((self.first_guess(y) - shift) * (1 if weights is None else weights))

        def by_row(rows: slice, eta: Array) -> tuple[Array, Array]:
            first, second = self.derivatives(y[rows], eta + shift[rows])
            if weights is None:
                return first, second
            if (counted := weights[rows] > 0).all():
                return first * weights[rows], second * weights[rows]
            return np.where(counted, first * weights[rows], 0), np.where(counted, second * weights[rows], 0)

        def value(gamma: Array) -> float:
            deviances = elementwise(lambda own, x, more: self.unit_deviance(own, x @ gamma + more), y, basis, shift)
            return -float(deviances.sum() if weights is None else weights @ np.where(weights > 0, deviances, 0)) / 2

        likelihood = Likelihood(value, lambda gamma: score_and_information(basis, gamma, by_row))
        gamma, converged = likelihood.by_newton(start, MOST_ITERATIONS)
        if converged or value(gamma) > value(start):
            return gamma, converged
        # Newton's method has overshot, as it can with extreme counts.
        return likelihood.by_trust_region(start, 2 * MOST_ITERATIONS)


def glm_results(family: Any, y: pd.Series, x: pd.DataFrame, offset: Array | None, estimate: Array, root: Array) -> Any:
    from statsmodels.genmod import generalized_linear_model as glm

    model = glm.GLM(y, x, family, offset=offset)
    model.scaletype, model.scale = None, 1.0
    results = glm.GLMResults(model, estimate, root @ root.T, 1.0)
    results.method, results.fit_history, results.converged = "Newton", {"iteration": 0}, True
    return glm.GLMResultsWrapper(results)
