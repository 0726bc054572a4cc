"""Fits many models that are nested in one, together, by steps that reuse its information."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diagnostics.families.base import Family
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted
from diagnostics.fitting.joint import JointFit
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import summed

# The squared length of a step is about the deviance that is still to be gained.
SETTLED = 1e-8
# If that shrinks by less than this in a step, the model is too far from the whole one and needs a fit of its own.
SLOWEST_RATE = 3.0


@dataclass(frozen=True, eq=False)
class Submodels:
    """A position is a set of coefficients, in coordinates where the whole model's information is the identity."""

    basis: Array
    y: Array
    offset: Array | None
    maps: Array
    """For each linear predictor, from a position to coefficients of the basis."""
    centre: Array
    """The position of the whole model."""
    root: Array
    """From a position to the coefficients that are not aliased."""
    family: Family
    prior: Array | None
    scale: float

    @classmethod
    def of(cls, fit: Fitted) -> "Submodels":
        if isinstance(fit, Fit):
            maps, centre, root = fit.rotation[None], fit.whitened_coefficients, fit.root
        else:
            assert isinstance(fit, JointFit)
            own, inverse = fit.coordinates, fit.inverse_root
            maps, centre, root = own.directions @ inverse, np.linalg.solve(inverse, fit.theta), own.transform @ inverse
        return cls(fit.basis.matrix, fit.y, fit.offset, maps, centre, root, fit.family, fit.weights.prior, fit.scale)

    def _summed(self, positions: Array, by_row: Callable[[Array, Array], Array], with_basis: bool) -> Array:
        """The sum over the rows of `by_row` at each position, or of its products with the basis."""
        m, k = len(self.maps), len(positions)
        coefficients = (positions @ self.maps.transpose(0, 2, 1)).reshape(m * k, -1)

        def of_block(rows: slice) -> Array:
            eta = coefficients @ self.basis[rows].T
            if self.offset is not None:
                eta += self.offset[rows]
            values = by_row(np.tile(self.y[rows], k), eta.ravel() if m == 1 else eta.reshape(m, -1).T)
            values = values.T.reshape(-1, eta.shape[1])
            values = values if self.prior is None else values * self.prior[rows]
            return values @ self.basis[rows] if with_basis else values.sum(axis=1)

        return summed(of_block, len(self.y), max(self.basis.shape[1], 4 * m * k))

    def _scores(self, positions: Array) -> Array:
        scores = self._summed(positions, self.family.score, with_basis=True)
        return (scores.reshape(len(self.maps), len(positions), -1) @ self.maps).sum(axis=0)

    @np.errstate(over="ignore", invalid="ignore")
    def fitted(self, start: Array, models: int, confine: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
        """Each model's deviance, or NaN if it needs a fit of its own; and its position.

        `confine` gets vectors and the models that they belong to, and projects each on what its model allows.
        """
        going, left = np.arange(models), np.full(models, np.inf)
        positions = confine(np.tile(start, (models, 1)), going)
        while len(going):
            steps = confine(self._scores(positions[going]), going)
            before, left[going] = left[going], (steps * steps).sum(axis=1)
            more = (left[going] >= SETTLED * self.scale) & (left[going] < before / SLOWEST_RATE)
            going = going[more]
            positions[going] += steps[more]
        deviances = np.full(models, np.nan)
        if (settled := left < SETTLED * self.scale).any():
            deviances[settled] = (
                self._summed(positions[settled], self.family.unit_deviance, with_basis=False) - left[settled]
            )
        return deviances, positions
