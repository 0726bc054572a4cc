"""The effect of deleting each case, in closed form, as R's influence() has it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diagnostics.data import weights as weighting
from diagnostics.data.weights import Weights
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import by_rows, elementwise, times


@dataclass(frozen=True, eq=False)
class Deletions:
    q: Array
    directions: Array
    """From `q` to the kept coefficients, each in its standard errors."""
    weights: Weights
    pearson: Array
    residuals: Array
    """Deviance residuals, which for least squares are the ordinary ones."""
    unexplained: Array
    """1 − leverage, and NaN where deletion measures have no meaning."""
    deviance: float
    df_resid: int
    scale: float
    estimates_scale: bool

    @cached_property
    def _sigma(self) -> Array:
        deviance, df = max(self.deviance, 1e-280), max(self.df_resid - 1, 1)
        return elementwise(
            lambda residuals, left: np.sqrt(np.fmax(deviance - residuals**2 / left, deviance * 1e-15) / df),
            self.residuals,
            self.unexplained,
        )

    @property
    def cooks_distance(self) -> Array:
        return (self.pearson / self.unexplained) ** 2 * (1 - self.unexplained) / (self.scale * self.q.shape[1])

    @property
    def studentised_residuals(self) -> Array:
        """Williams's approximation, which is exact for least squares. A sampling weight makes no residual larger."""
        own = np.sign(self.residuals) * np.sqrt(self.residuals**2 + self.pearson**2 * (1 / self.unexplained - 1))
        return weighting.times(own / self._sigma if self.estimates_scale else own, self.weights.sampling, -0.5)

    @property
    def _factors(self) -> Array:
        return weighting.times(self.residuals / (self.unexplained * self._sigma), self.weights.cases, -0.5)

    @property
    def dfbetas(self) -> Array:
        """How far each case moves each kept coefficient, in standard errors; beyond least squares, in one step."""
        return times(self.q, self.directions) * self._factors[:, None]

    def largest_dfbetas(self, counted: Array) -> Array:
        """For each row, its largest absolute DFBETAS once each is multiplied by `counted`."""
        directions = (self.directions * counted)[:, counted > 0]

        def largest(rows: slice) -> Array:
            moves = times(self.q[rows], directions)
            return np.abs(moves, out=moves).max(axis=1, initial=0, keepdims=True)

        return by_rows(largest, len(self.q), 1, self.q.shape[1])[:, 0] * np.abs(self._factors)

    def levers(self, rows: Array, counted: Array) -> Array:
        """What these rows' studentised residuals are multiplied by in each DFBETAS, and then by `counted`."""
        by_case = weighting.times(self.q[rows], weighting.at(self.weights.cases, rows), -0.5)
        by_case = weighting.times(by_case, weighting.at(self.weights.sampling, rows), 0.5)
        return by_case @ (self.directions * counted) / np.sqrt(self.unexplained[rows, None])
