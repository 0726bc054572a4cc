"""Maximises a likelihood by Newton's method, or more warily where that overshoots."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diagnostics.numerics.arrays import Array

# In an orthonormal basis a step is measured in about standard errors, and Newton's next would be its square.
LAST_STEP = 1e-5
DAMPINGS, MOST_SHRINKINGS = np.geomspace(1e-15, 1, 100), 12


@dataclass(frozen=True)
class Likelihood:
    value: Callable[[Array], float]
    derivatives: Callable[[Array], tuple[Array, Array]]
    """The score and the information, from one function so that they share their work."""

    @np.errstate(all="ignore")
    def by_newton(self, start: Array, iterations: int) -> tuple[Array, bool]:
        at = start
        for taken in range(1, iterations + 1):
            score, information = self.derivatives(at)
            try:
                step = np.linalg.solve(information, score)
            except np.linalg.LinAlgError:
                return start, False
            at = at + step
            # Far enough out, rounding swallows every step, which would pass for convergence.
            if not np.abs(at).max() <= LAST_STEP / np.finfo(float).eps:
                return start, False
            if np.abs(step).max() <= LAST_STEP:
                return at, taken < iterations
        return at, False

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
