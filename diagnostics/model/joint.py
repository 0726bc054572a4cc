"""The fit of a model for several classes, whose linear predictors are estimated together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from diagnostics.arrays import Array
from diagnostics.design.layout import Layout
from diagnostics.families.base import SeveralClasses
from diagnostics.families.likelihood import Likelihood
from diagnostics.linalg import Basis, elementwise, orthonormalise, times, weighted_gram

# The SD of the weak normal prior that keeps estimates finite, per SD of a predictor.
PRIOR_SD = 2.5
MOST_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class JointProblem:
    x: Array
    y: Array
    family: SeveralClasses
    layout: Layout
    basis: Basis
    penalised: bool

    @cached_property
    def kept(self) -> Array:
        return np.flatnonzero(np.isin(self.layout.columns, self.basis.kept))

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """Orthonormal directions among the basis's coefficients, and the map from them to the model's."""
        in_basis = self.basis.matrix.T @ self.x
        spanned = np.einsum("qm,rq->mrq", self.layout.loadings[self.kept], in_basis[:, self.layout.columns[self.kept]])
        directions, triangle = np.linalg.qr(spanned.reshape(-1, len(self.kept)))
        return np.ascontiguousarray(directions).reshape(spanned.shape), linalg.solve_triangular(
            triangle, np.eye(len(triangle))
        )

    @property
    def directions(self) -> Array:
        return self._factors[0]

    @property
    def transform(self) -> Array:
        return self._factors[1]

    @cached_property
    def penalty(self) -> Array:
        if not self.penalised:
            return np.zeros((len(self.kept), len(self.kept)))
        spread = self.x.std(axis=0)[self.layout.columns[self.kept]] / PRIOR_SD
        return (self.transform.T * spread**2) @ self.transform

    def predictors(self, theta: Array) -> Array:
        return times(self.basis.matrix, (self.directions @ theta).T)

    def log_likelihood(self, theta: Array) -> float:
        return -float(elementwise(self.family.unit_deviance, self.y, self.predictors(theta)).sum()) / 2

    def derivatives(self, theta: Array) -> tuple[Array, Array]:
        scores, pairs = self.family.derivatives(self.y, self.predictors(theta))
        pulled = np.zeros(self.directions.shape)
        for (j, k), weights in pairs.items():
            block = weighted_gram(self.basis.matrix, weights)
            pulled[j] += block @ self.directions[k]
            if j != k:
                pulled[k] += block @ self.directions[j]
        information = self.penalty + np.tensordot(self.directions, pulled, ([0, 1], [0, 1]))
        return np.einsum("mrq,rm->q", self.directions, self.basis.matrix.T @ scores) - self.penalty @ theta, information


@dataclass(frozen=True, eq=False)
class JointFit:
    problem: JointProblem
    theta: Array
    converged: bool

    @classmethod
    def of(cls, x: Array, y: Array, family: SeveralClasses, layout: Layout, penalised: bool = False) -> "JointFit":
        problem = JointProblem(x, y, family, layout, orthonormalise(x, None, True), penalised)
        null = family.null_predictors(y, layout.loadings.shape[1] + 1)
        start = np.einsum("mrq,m,r->q", problem.directions, null, problem.basis.matrix.sum(axis=0))
        likelihood = Likelihood(
            lambda theta: problem.log_likelihood(theta) - theta @ problem.penalty @ theta / 2, problem.derivatives
        )
        theta, converged = likelihood.by_newton(start, 15)
        if not converged or likelihood.value(theta) < likelihood.value(start) - 1e-6:
            theta, converged = likelihood.by_trust_region(start, MOST_ITERATIONS)
        return cls(problem, theta, converged)

    @property
    def rank(self) -> int:
        return len(self.theta)

    @cached_property
    def eta(self) -> Array:
        return self.problem.predictors(self.theta)

    @cached_property
    def deviance(self) -> float:
        return -2 * self.problem.log_likelihood(self.theta)

    def spread_out(self, values: Array) -> Array:
        placed = np.full((len(self.problem.layout.names), *values.shape[1:]), np.nan)
        placed[self.problem.kept] = values
        return placed

    @property
    def coefficients(self) -> Array:
        return self.spread_out(self.problem.transform @ self.theta)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.problem.derivatives(self.theta)[1])

    @property
    def is_finite(self) -> bool:
        """Whether the maximum was reached with information left in every direction, which rules out separation."""
        return self.converged and bool(
            self._spectrum[0][0] > 1e-8 * self._spectrum[0][-1] and self._spectrum[0][0] > 1e-9
        )

    def inverse_root(self, lost: int = 0) -> Array:
        """A root of the inverse information, without the `lost` directions in which the estimates diverge."""
        values, vectors = self._spectrum
        return vectors[:, lost:] / np.sqrt(np.maximum(values[lost:], 1e-300))

    def row_design(self, combinations: Array, rows: Array | slice = slice(None)) -> Array:
        """The gradient in `theta` of one combination of the linear predictors for each row."""
        basis = self.problem.basis.matrix[rows]
        return np.add.reduce([combinations[:, [j]] * (basis @ part) for j, part in enumerate(self.problem.directions)])

    def row_scores(self) -> Array:
        return self.row_design(self.problem.family.derivatives(self.problem.y, self.eta)[0])
