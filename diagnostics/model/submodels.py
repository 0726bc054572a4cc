"""Fits many models that are nested in one, together, by steps that reuse its information."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diagnostics.arrays import Array
from diagnostics.linalg import summed
from diagnostics.model.fit import Fit
from diagnostics.model.joint import JointFit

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
    score: Callable[[Array, Array], Array]
    unit_deviance: Callable[[Array, Array], Array]

    @classmethod
    def of(cls, fit: Fit | JointFit) -> "Submodels":
        if isinstance(fit, Fit):
            maps, centre, family = fit.rotation[None], fit.whitened_coefficients, fit.family
            return cls(fit.basis.matrix, fit.y, fit.offset, maps, centre, fit.root, family.score, family.unit_deviance)
        problem, root = fit.problem, fit.inverse_root()
        return cls(
            problem.basis.matrix,
            problem.y,
            None,
            problem.directions @ root,
            np.linalg.solve(root, fit.theta),
            problem.transform @ root,
            problem.family.score,
            problem.family.unit_deviance,
        )

    def _summed(self, positions: Array, part: Callable[[Array, Array, Array], Array]) -> Array:
        """Over blocks of rows. `part` gets a block of the basis, and its outcomes and predictors at each position."""
        m, k = len(self.maps), len(positions)
        coefficients = (positions @ self.maps.transpose(0, 2, 1)).reshape(m * k, -1)

        def of_block(rows: slice) -> Array:
            eta = coefficients @ self.basis[rows].T
            if self.offset is not None:
                eta += self.offset[rows]
            return part(self.basis[rows], np.tile(self.y[rows], k), eta.ravel() if m == 1 else eta.reshape(m, -1).T)

        return summed(of_block, len(self.y), max(self.basis.shape[1], 4 * m * k))

    def _scores(self, positions: Array) -> Array:
        m, k = len(self.maps), len(positions)
        scores = self._summed(positions, lambda basis, y, eta: self.score(y, eta).T.reshape(m * k, -1) @ basis)
        return (scores.reshape(m, k, -1) @ self.maps).sum(axis=0)

    def _deviances(self, positions: Array) -> Array:
        k = len(positions)
        return self._summed(positions, lambda _, y, eta: self.unit_deviance(y, eta).reshape(k, -1).sum(axis=1))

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
            more = (left[going] >= SETTLED) & (left[going] < before / SLOWEST_RATE)
            going = going[more]
            positions[going] += steps[more]
        deviances = np.full(models, np.nan)
        if (settled := left < SETTLED).any():
            deviances[settled] = self._deviances(positions[settled]) - left[settled]
        return deviances, positions
