"""Maximises a likelihood with statsmodels' Newton optimiser, or more warily where that overshoots."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from diagnostics.arrays import Array
from diagnostics.threads import quietly

# In an orthonormal basis a step is measured in about standard errors, and Newton's next would be its square.
LAST_STEP = 1e-5
DAMPINGS, MOST_SHRINKINGS = np.geomspace(1e-15, 1, 100), 12


@cache
def _statsmodels_model() -> type:
    from statsmodels.base.model import LikelihoodModel

    class Given(LikelihoodModel):
        def __init__(self, likelihood: "Likelihood") -> None:
            super().__init__(np.zeros(1), np.ones((1, 1)), hasconst=False)
            self._likelihood = likelihood
            self._last: tuple[bytes, tuple[Array, Array]] | None = None

        def _at(self, params: Array) -> tuple[Array, Array]:
            if self._last is None or self._last[0] != params.tobytes():
                self._last = params.tobytes(), self._likelihood.derivatives(params)
            return self._last[1]

        def loglike(self, params: Array) -> float:
            return self._likelihood.value(params)

        def score(self, params: Array) -> Array:
            return self._at(params)[0]

        def hessian(self, params: Array) -> Array:
            return -self._at(params)[1]

    return Given


@dataclass(frozen=True)
class Likelihood:
    value: Callable[[Array], float]
    derivatives: Callable[[Array], tuple[Array, Array]]
    """The score and the information, from one function so that they share their work."""

    def _searched(self, start: Array, **options: Any) -> Array | None:
        # Outside the block, since importing statsmodels switches its warnings on.
        model = _statsmodels_model()(self)
        with quietly(), np.errstate(all="ignore"):
            try:
                end = model.fit(start, disp=False, skip_hessian=True, **options).params
            except (np.linalg.LinAlgError, ValueError):
                return None
        return end if np.isfinite(end).all() else None

    def by_newton(self, start: Array, iterations: int) -> tuple[Array, bool]:
        """Where Newton's method ends, and whether it converged."""
        path = [start]
        # The full output and the final value would each cost a pass over the rows, and the path tells enough.
        options = {"tol": LAST_STEP, "ridge_factor": 0, "full_output": False, "callback": path.append}
        end = replace(self, value=lambda _: np.nan)._searched(start, method="newton", maxiter=iterations, **options)
        # Far enough out, rounding swallows every step, which would pass for convergence.
        if end is None or np.abs(end).max() > LAST_STEP / np.finfo(float).eps:
            return start, False
        return end, len(path) <= iterations

    def _climbed(self, at: Array, iterations: int) -> Array:
        """Newton's steps, damped to stay within a radius. Before version 1.17, SciPy's own could loop for ever."""
        height, radius = self.value(at), 1.0
        for _ in range(iterations):
            score, information = self.derivatives(at)
            if not np.isfinite(information).all() or not 1e-11 < np.linalg.norm(score) < np.inf:
                break
            values, vectors = np.linalg.eigh(information)
            along = score @ vectors
            for _ in range(MOST_SHRINKINGS):
                steps = along / (np.abs(values) + DAMPINGS[:, None] * np.linalg.norm(score) / radius)
                lengths = np.linalg.norm(steps, axis=1)
                least = min(int(np.sum(lengths > radius)), len(steps) - 1)
                if steps[least] @ along <= np.finfo(float).eps * abs(height):
                    return at
                if (reached := self.value(at + vectors @ steps[least])) > height:
                    at, height, radius = at + vectors @ steps[least], reached, max(radius, 3 * lengths[least])
                    break
                radius = lengths[least] / 4
        return at

    def by_trust_region(self, start: Array, iterations: int) -> tuple[Array, bool]:
        """For where Newton's method overshoots, which this cannot. Newton's last steps then prove convergence."""
        with np.errstate(all="ignore"):
            end = self._climbed(start, iterations)
        polished, converged = self.by_newton(end, 3)
        height = self.value(end)
        return (
            (polished, True)
            if converged and self.value(polished) >= height - 1e-6 - 1e-12 * abs(height)
            else (end, False)
        )
