"""Families whose own parameters are not orthogonal to the coefficients, and so are estimated together with them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from diagnostics.families.glm import Maximum, Observed, SingleIndex
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import weighted_gram
from diagnostics.numerics.newton import Likelihood


@dataclass(frozen=True)
class Shaped(SingleIndex):
    @abstractmethod
    def shape(self) -> Array:
        """Its own parameters, on a scale without bounds."""

    @abstractmethod
    def reshaped(self, shape: Array) -> Self: ...

    @abstractmethod
    def log_density(self, y: Array, eta: Array) -> Array: ...

    @abstractmethod
    def by_row(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Scores and information in the linear predictor and then in the shape; rows come last."""

    def joint_derivatives(self, y: Array, x: Array, eta: Array, weights: Array) -> tuple[Array, Array]:
        """The score and the information in the coefficients of `x`, and then in the shape."""
        scores, each = (part * weights for part in self.by_row(y, eta))
        across = each[0, 1:] @ x
        information = np.block([[weighted_gram(x, each[0, 0]), across.T], [across, each[1:, 1:].sum(axis=2)]])
        return np.r_[scores[0] @ x, scores[1:].sum(axis=1)], information

    def climb(self, rows: Observed, gamma: Array) -> Maximum:
        """From this shape and these coefficients to the maximum in both."""
        weights = np.ones(len(rows.y)) if rows.weights.prior is None else rows.weights.prior
        kept, unit, width = weights > 0, np.sqrt(weights.sum()), len(gamma)
        # With columns of about unit size, the coefficients are on the scale of the shape.
        y, x, shares = rows.y[kept], rows.basis[kept] * unit, weights[kept] / weights[kept].mean()
        offset = 0.0 if rows.offset is None else rows.offset[kept]
        likelihood = Likelihood(
            lambda at: float(shares @ self.reshaped(at[width:]).log_density(y, x @ at[:width] + offset)),
            lambda at: self.reshaped(at[width:]).joint_derivatives(y, x, x @ at[:width] + offset, shares),
        )
        end, converged = likelihood.by_trust_region(np.r_[gamma / unit, self.shape()], 100)
        return Maximum(self.reshaped(end[width:]), end[:width] * unit, converged)
