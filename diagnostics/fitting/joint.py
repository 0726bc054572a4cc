"""The fit of a model for several classes, whose linear predictors are estimated together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from diagnostics.data import weights as weighting
from diagnostics.data.weights import Weights, at, total
from diagnostics.design.layout import Layout
from diagnostics.families.classes import SeveralClasses
from diagnostics.fitting.equations import Equations, RowScores
from diagnostics.fitting.fitted import Fitted, Reduced
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import (
    Basis,
    elementwise,
    matrix_root,
    orthonormalise,
    row_norms,
    row_norms_squared,
    rows_of,
    times,
    weighted_gram,
)
from diagnostics.numerics.newton import Likelihood
from diagnostics.numerics.ordered import variance

# The SD of the weak normal prior that keeps estimates finite, per SD of a predictor.
PRIOR_SD = 2.5
MOST_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The coefficients that can be estimated, in directions that are orthonormal in the linear predictors."""

    kept: Array
    directions: Array
    """For each linear predictor, from these coordinates to coefficients of the basis."""
    transform: Array
    """From these coordinates to the kept coefficients."""

    @classmethod
    def of(cls, x: Array, layout: Layout, basis: Basis, prior: Array | None) -> "Coordinates":
        kept, in_basis = np.flatnonzero(np.isin(layout.columns, basis.kept)), weighting.times(basis.matrix, prior).T @ x
        spanned = np.einsum("qm,rq->mrq", layout.loadings[kept], in_basis[:, layout.columns[kept]])
        directions, triangle = np.linalg.qr(spanned.reshape(-1, len(kept)))
        inverse = linalg.solve_triangular(triangle, np.eye(len(triangle)))
        return cls(kept, np.ascontiguousarray(directions).reshape(spanned.shape), inverse)


@dataclass(frozen=True, eq=False)
class JointScores(RowScores):
    fit: "JointFit"

    def squares(self, cases: Array | None, leverage_power: int = 0, scale: float = 0.0) -> Array:
        """A case's leverage is a matrix, by which its scores are corrected together."""
        scores = self.fit.deleted_scores() if leverage_power else self.directions
        if leverage_power == 1:
            # Half of the correction: each score times its corrected self.
            halved = self.directions.T.dot(weighting.times(scores, cases, -1))
            return (halved + halved.T) / 2
        return weighted_gram(scores, None if cases is None else 1 / cases)


@dataclass(frozen=True, eq=False)
class JointFit(Fitted):
    family: SeveralClasses
    layout: Layout
    coordinates: Coordinates
    penalty: Array
    theta: Array
    lost: int = 0
    """How many directions diverge."""

    @classmethod
    def of(
        cls,
        x: Array,
        y: Array,
        family: SeveralClasses,
        layout: Layout,
        weights: Weights,
        offset: Array | None,
        penalised: bool = False,
    ) -> "JointFit":
        basis, prior = orthonormalise(x, weights.prior, True), weights.prior
        own = Coordinates.of(x, layout, basis, prior)
        penalty = np.zeros((len(own.kept), len(own.kept)))
        if penalised:
            spread = np.array([variance(column, prior) for column in x.T])[layout.columns[own.kept]]
            penalty = (own.transform.T * spread / PRIOR_SD**2) @ own.transform
        null = family.null_predictors(np.maximum(np.bincount(y.astype(int), prior, layout.loadings.shape[1] + 1), 0.5))
        shifted = null - (0 if offset is None else np.average(offset, weights=prior))
        start = np.einsum("mrq,m,r->q", own.directions, shifted, weighting.times(basis.matrix, prior).sum(axis=0))
        return _maximised(cls(x, y, family, weights, offset, basis, layout, own, penalty, start))

    def predictors(self, theta: Array) -> Array:
        eta = times(self.basis.matrix, (self.coordinates.directions @ theta).T)
        return eta if self.offset is None else eta + self.offset[:, None]

    def deviance_at(self, theta: Array) -> float:
        return total(elementwise(self.family.unit_deviance, self.y, self.predictors(theta)), self.weights.prior)

    def derivatives(self, theta: Array) -> tuple[Array, Array]:
        (scores, pairs), prior = self.family.derivatives(self.y, self.predictors(theta)), self.weights.prior
        directions, pulled = self.coordinates.directions, np.zeros(self.coordinates.directions.shape)
        for (j, k), weights in pairs.items():
            block = weighted_gram(self.basis.matrix, weighting.times(weights, prior))
            pulled[j] += block @ directions[k]
            if j != k:
                pulled[k] += block @ directions[j]
        score = np.einsum("mrq,rm->q", directions, self.basis.matrix.T @ weighting.times(scores, prior))
        return score - self.penalty @ theta, self.penalty + np.tensordot(directions, pulled, ([0, 1], [0, 1]))

    @property
    def rank(self) -> int:
        return len(self.theta)

    @cached_property
    def eta(self) -> Array:
        return self.predictors(self.theta)

    @cached_property
    def deviance(self) -> float:
        return self.deviance_at(self.theta)

    @property
    def score_along(self) -> Array:
        """The projection of the classes' codes, which stays finite under separation."""
        return self.basis.matrix @ (weighting.times(self.y, self.weights.prior) @ self.basis.matrix)

    @property
    def row_information(self) -> None:
        return None

    def spread_out(self, values: Array) -> Array:
        placed = np.full((len(self.layout.names), *values.shape[1:]), np.nan)
        placed[self.coordinates.kept] = values
        return placed

    @property
    def coefficients(self) -> Array:
        return self.spread_out(self.coordinates.transform @ self.theta)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.derivatives(self.theta)[1])

    @property
    def is_finite(self) -> bool:
        """Whether the maximum was reached with information left in every direction, which rules out separation."""
        return self.converged and bool(
            self._spectrum[0][0] > 1e-8 * self._spectrum[0][-1] and self._spectrum[0][0] > 1e-9
        )

    @cached_property
    def inverse_root(self) -> Array:
        """A root of the inverse information, without the directions in which the estimates diverge."""
        values, vectors = self._spectrum
        return vectors[:, self.lost :] / np.sqrt(np.maximum(values[self.lost :], 1e-300))

    @property
    def root(self) -> Array:
        return self.spread_out(self.coordinates.transform @ self.inverse_root)

    @property
    def column_root(self) -> Array:
        """An ordinal model has one slope for each column, as a single linear predictor does."""
        columns = self.layout.columns
        if np.count_nonzero(columns) != self.x.shape[1] - 1 or self.lost or self.penalty.any():
            return self.basis.transform
        return self.root[np.argsort(columns, kind="stable")[-self.x.shape[1] :]][self.basis.kept]

    def _whitened(self, slopes: Array) -> Array:
        """Scores in the linear predictors as scores in coordinates where the information is the identity."""
        parts = (slopes[:, [j]] * times(self.basis.matrix, part) for j, part in enumerate(self.coordinates.directions))
        return np.add.reduce(list(parts)) @ self.inverse_root

    @property
    def _slopes(self) -> Array:
        return weighting.times(self.family.score(self.y, self.eta), self.weights.prior)

    def _by_predictor(self, weights: Array | None) -> tuple[Array, Array]:
        """Each row's information in its linear predictors, and how those follow from whitened coordinates."""
        spread = np.array([self.basis.matrix @ (part @ self.inverse_root) for part in self.coordinates.directions])
        information = np.zeros((len(self.y), len(spread), len(spread)))
        for (j, k), values in self.family.derivatives(self.y, self.eta)[1].items():
            information[:, j, k] = information[:, k, j] = weighting.times(values, weights)
        return information, spread

    def _hats(self) -> Array:
        """Each case's leverage, as a matrix over the linear predictors (Lesaffre and Albert 1989)."""
        information, spread = self._by_predictor(self.weights.sampling)
        return information @ np.einsum("jnq,knq->njk", spread, spread)

    def _roots(self) -> list[Array]:
        information, spread = self._by_predictor(self.weights.prior)
        return list(np.einsum("njl,jnq->lnq", matrix_root(information), spread))

    def deleted_scores(self) -> Array:
        """Each row's score at the fit without one of its cases, to one step."""
        hats = self._hats()
        return self._whitened(
            np.linalg.solve(np.eye(hats.shape[1]) * (1 + 1e-9) - hats, self._slopes[..., None])[..., 0]
        )

    def _leverage(self) -> Array:
        return np.trace(self._hats(), axis1=1, axis2=2)

    def equations(self) -> Equations:
        def by_row() -> RowScores:
            return JointScores(
                self._whitened(self._slopes),
                np.ones(len(self.y)),
                lambda: self._slopes,
                self._leverage,
                self,
                roots=self._roots,
            )

        return Equations(self.coefficients, self.root, by_row, self.x, self.weights, self.n, self.rank)

    def reduced(self, columns: Array) -> Reduced:
        layout = self.layout.part(columns.tolist())
        smaller = JointFit.of(self.x.T[columns].T, self.y, self.family, layout, self.weights, self.offset)
        return Reduced(smaller.deviance, smaller.rank)

    def null_deviance(self, has_constant: bool) -> float:
        if self.offset is not None:
            return self.reduced(np.zeros(1, dtype=int)).deviance
        counts = np.bincount(self.y.astype(int), self.weights.prior)
        return float(-2 * counts @ np.log(counts / counts.sum()))

    def resampled(self, rows: Array, cases: Array) -> Array | None:
        basis = replace(self.basis, matrix=rows_of(self.basis.matrix, rows))
        weights = replace(self.weights.take(rows), cases=cases)
        fit = _maximised(replace(self, y=self.y[rows], weights=weights, offset=at(self.offset, rows), basis=basis), 0)
        return fit.coefficients if fit.converged else None

    def distance_to(self, coefficients: Array) -> float:
        return float(np.nanmax(np.abs(coefficients - self.coefficients) / row_norms(self.root)))

    def _case_scores(self) -> Array:
        return weighting.times(self._whitened(self._slopes), self.weights.cases, -1)

    def by_row(self, eta: Array, labels: tuple[str, ...], is_finite: bool) -> dict[str, Any]:
        chances, codes, is_finite = self.family.mean(eta), self.y.astype(int), is_finite and not self.lost
        own = chances[np.arange(len(codes)), codes]
        return {
            "observed": np.array(labels)[codes],
            "fitted": own,
            "residual": 1 - own,
            "leverage": self._leverage() if is_finite else np.nan,
            "cooks_distance": row_norms_squared(self._case_scores()) / self.rank if is_finite else np.nan,
        } | {f"probability: {name}": chances[:, k] for k, name in enumerate(labels)}

    @np.errstate(divide="ignore", invalid="ignore")
    def dfbetas(self) -> Array:
        return self._case_scores() @ self.root.T / row_norms(self.root)


def _maximised(start: JointFit, wary_iterations: int = MOST_ITERATIONS) -> JointFit:
    # Steps are judged in the basis, so it must not shrink as the weights grow.
    unit = 1.0 if start.weights.prior is None else max(np.sqrt(start.weights.prior.mean()), 1.0)

    def derivatives(at: Array) -> tuple[Array, Array]:
        score, information = start.derivatives(at * unit)
        return score / unit, information

    likelihood = Likelihood(
        lambda at: -(start.deviance_at(at * unit) / unit**2 + at @ start.penalty @ at) / 2, derivatives
    )
    origin = start.theta / unit
    theta, converged = likelihood.by_newton(origin, 15)
    if wary_iterations and (not converged or likelihood.value(theta) < likelihood.value(origin) - 1e-6):
        theta, converged = likelihood.by_trust_region(origin, wary_iterations)
    return replace(start, theta=theta * unit, converged=converged)
