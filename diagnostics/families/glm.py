"""Maximum likelihood for generalised linear models, by statsmodels."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.families.base import SingleIndex
from diagnostics.linalg import score_and_information

MOST_ITERATIONS = 25
# In an orthonormal basis a step is measured in about standard errors, and Newton's next would be its square.
LAST_STEP = 1e-5


@cache
def likelihood_model() -> type:
    """A statsmodels model whose likelihood is given as one function, so that its parts share their work."""
    from statsmodels.base.model import LikelihoodModel

    class Likelihood(LikelihoodModel):
        def __init__(
            self, derivatives: Callable[[Array], tuple[Array, Array]], value: Callable[[Array], float]
        ) -> None:
            super().__init__(np.zeros(1), np.ones((1, 1)), hasconst=False)
            self._derivatives, self._value = derivatives, value
            self._last: tuple[bytes, tuple[Array, Array]] | None = None

        def _at(self, params: Array) -> tuple[Array, Array]:
            if self._last is None or self._last[0] != params.tobytes():
                self._last = params.tobytes(), self._derivatives(params)
            return self._last[1]

        def loglike(self, params: Array) -> float:
            return self._value(params)

        def score(self, params: Array) -> Array:
            return self._at(params)[0]

        def hessian(self, params: Array) -> Array:
            return -self._at(params)[1]

    return Likelihood


def optimised(model: Any, start: Array, **options: Any) -> tuple[Array, bool]:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            results = model.fit(start, disp=False, skip_hessian=True, **options)
        except (np.linalg.LinAlgError, ValueError):
            return start, False
    return (
        (results.params, bool(results.mle_retvals["converged"]))
        if np.isfinite(results.params).all()
        else (start, False)
    )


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
            counted = weights[rows] > 0
            return np.where(counted, first * weights[rows], 0), np.where(counted, second * weights[rows], 0)

        def value(gamma: Array) -> float:
            deviances = self.unit_deviance(y, basis @ gamma + shift)
            return -float(deviances.sum() if weights is None else weights @ np.where(weights > 0, deviances, 0)) / 2

        model = likelihood_model()(lambda gamma: score_and_information(basis, gamma, by_row), value)
        gamma, converged = optimised(
            model, start, method="newton", maxiter=MOST_ITERATIONS, tol=LAST_STEP, ridge_factor=0
        )
        if not converged and not value(gamma) > value(start):
            # Newton's method has overshot, as it can with extreme counts; a trust region cannot.
            gamma = optimised(model, start, method="minimize", min_method="trust-exact", maxiter=2 * MOST_ITERATIONS)[0]
            polished, converged = optimised(model, gamma, method="newton", maxiter=3, tol=LAST_STEP, ridge_factor=0)
            gamma = polished if converged else gamma
        return gamma, converged


def glm_results(family: Any, y: pd.Series, x: pd.DataFrame, offset: Array | None, estimate: Array, root: Array) -> Any:
    from statsmodels.genmod import generalized_linear_model as glm

    model = glm.GLM(y, x, family, offset=offset)
    model.scaletype, model.scale = None, 1.0
    results = glm.GLMResults(model, estimate, root @ root.T, 1.0)
    results.method, results.fit_history, results.converged = "Newton", {"iteration": 0}, True
    return glm.GLMResultsWrapper(results)
