"""One fit, in arrays. Everything that the checks need comes from its factorisation in closed form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.design.axes import Axis
from diagnostics.families.base import SingleIndex
from diagnostics.linalg import (
    Basis,
    by_rows,
    elementwise,
    orthonormalise,
    row_norms,
    row_norms_squared,
    summed,
    times,
    weighted_gram,
)

# A row with more leverage than this fixes a coefficient by itself, and its residual says nothing.
FULL_LEVERAGE = 1 - 1e-8
FITTED = "the fitted values"
MOST_ALTERNATIONS = 30
SETS_AT_ONCE = 24


@dataclass(frozen=True)
class Test:
    """A test of `df` restrictions. `chi2` is the chi-squared statistic, or df times F."""

    chi2: float
    df: int
    df_resid: float = np.inf

    @property
    def statistic(self) -> float:
        return self.chi2 if np.isinf(self.df_resid) or self.df == 0 else self.chi2 / self.df

    @property
    def p(self) -> float:
        return tails.f_p(self.chi2 / self.df, self.df, self.df_resid) if self.df else np.nan


@dataclass(frozen=True, eq=False)
class Fit:
    x: Array
    y: Array
    family: SingleIndex
    intercept: bool
    prior: Array | None
    """Prior weights. A row that is set aside has weight 0 and keeps its place, so all fits line up."""
    basis: Basis
    gamma: Array
    """The coefficients of the basis."""
    converged: bool
    offset: Array | None = None

    @classmethod
    def of(
        cls,
        x: Array,
        y: Array,
        family: SingleIndex,
        intercept: bool,
        prior: Array | None = None,
        start: Array | None = None,
        offset: Array | None = None,
    ) -> "Fit":
        """`start` is a guess at the linear predictor."""
        basis = orthonormalise(x, prior, intercept)
        guess = None
        if start is not None and not family.has_scale:
            own = start if offset is None else start - offset
            guess = basis.matrix.T @ (own if prior is None else np.where(prior > 0, prior * own, 0))
        return cls(x, y, family, intercept, prior, basis, np.zeros(0), True, offset)._maximised(family, guess)

    def _maximised(self, family: SingleIndex, guess: Array | None) -> "Fit":
        if len(self.basis.kept) == 0:
            return self
        gamma, converged = family.maximise(self.y, self.basis.matrix, self.prior, guess, self.offset)
        if not converged and guess is not None:
            return self._maximised(family, None)
        return replace(self, family=family, gamma=gamma, converged=converged)

    def settled(self, family: SingleIndex | None = None) -> "Fit":
        """Under `family`, with its dispersion estimated too. Other refits keep the dispersion as it is."""
        fit, family = self, family or self.family
        for _ in range(MOST_ALTERNATIONS if family.extra_parameters and not family.has_scale else 0):
            family = family.with_dispersion(fit.y[fit.active], fit.eta[fit.active])
            before, fit = fit, fit._maximised(family, fit.gamma)
            if not fit.converged or np.abs(fit.gamma - before.gamma).max(initial=0) < 1e-5:
                break
        return fit

    def on(self, x: Array, cold: bool = False) -> "Fit":
        """The same rows with other columns."""
        return Fit.of(x, self.y, self.family, self.intercept, self.prior, None if cold else self.eta, self.offset)

    def plus(self, *columns: Array) -> "Fit":
        return self.on(np.vstack([self.x.T, *(column.T for column in columns)]).T) if columns else self

    def reweighted(self, factors: Array) -> "Fit":
        prior = factors if self.prior is None else self.prior * factors
        return Fit.of(self.x, self.y, self.family, self.intercept, prior, self.eta, self.offset)

    def without(self, rows: Array) -> "Fit":
        factors = np.ones(len(self.y))
        factors[rows] = 0
        return self.reweighted(factors) if len(rows) else self

    @cached_property
    def active(self) -> Array:
        return np.ones(len(self.y), dtype=bool) if self.prior is None else self.prior > 0

    @cached_property
    def n(self) -> int:
        return int(np.count_nonzero(self.active))

    @property
    def rank(self) -> int:
        return len(self.gamma)

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def df_inference(self) -> float:
        return self.df_resid if self.family.has_scale else np.inf

    @cached_property
    def eta(self) -> Array:
        return self.basis.matrix @ self.gamma + (0 if self.offset is None else self.offset)

    @cached_property
    def mean(self) -> Array:
        return elementwise(self.family.mean, self.eta)

    @cached_property
    def weights(self) -> Array | None:
        if self.family.working_weights(self.eta[:1]) is None:
            return self.prior
        working = elementwise(lambda eta: np.asarray(self.family.working_weights(eta)), self.eta)
        return working if self.prior is None else working * self.prior

    @property
    def total_weight(self) -> float:
        return self.n if self.weights is None else float(self.weights.sum())

    def whiten(self, columns: Array) -> Array:
        return columns if self.weights is None else (columns.T * np.sqrt(self.weights)).T

    @cached_property
    def residuals(self) -> Array:
        """Pearson residuals, which have equal variance under the model."""
        residuals = elementwise(self.family.pearson, self.y, self.eta)
        return residuals if self.prior is None else residuals * np.sqrt(self.prior)

    @property
    def unit_deviances(self) -> Array:
        return elementwise(self.family.unit_deviance, self.y, self.eta)

    @cached_property
    def deviance(self) -> float:
        deviances = self.unit_deviances
        return float(deviances.sum() if self.prior is None else self.prior @ deviances)

    @property
    def scale(self) -> float:
        return self.deviance / max(self.df_resid, 1) if self.family.has_scale else 1.0

    @cached_property
    def is_exact(self) -> bool:
        """Whether the residuals are rounding error."""
        if not self.family.has_scale:
            return False
        y = self.y[self.active]
        noise = np.sqrt(self.deviance / self.total_weight)
        return self.df_resid <= 0 or bool(noise <= 1e-10 * y.std() + 1e-15 * np.abs(y).max())

    @property
    def is_usable(self) -> bool:
        return self.converged and self.df_resid > 0 and not self.is_exact

    @cached_property
    def _spectrum(self) -> tuple[Array, Array] | None:
        """Of the basis's information; None if that is the identity already."""
        if self.rank == 0 or (self.weights is self.prior and self.basis.is_precise):
            return None
        values, vectors = np.linalg.eigh(weighted_gram(self.basis.matrix, self.weights))
        return np.maximum(values, np.finfo(float).eps * values[-1] + 1e-300), vectors

    @cached_property
    def rotation(self) -> Array:
        """Makes the basis orthonormal under the working weights too."""
        if self._spectrum is None:
            return np.eye(self.rank)
        values, vectors = self._spectrum
        return (vectors / np.sqrt(values)) @ vectors.T

    @cached_property
    def whitened_coefficients(self) -> Array:
        """The coefficients in coordinates where their covariance is the identity."""
        return np.linalg.solve(self.rotation, self.gamma)

    @cached_property
    def q(self) -> Array:
        """The orthonormal factor of the weighted design."""
        if self.weights is None and np.abs(self.rotation - np.eye(self.rank)).max(initial=0) < 1e-11:
            return self.basis.matrix
        matrix, rotation = self.basis.matrix, self.rotation
        roots = np.ones(len(matrix)) if self.weights is None else np.sqrt(self.weights)
        return by_rows(lambda rows: times(matrix[rows], rotation) * roots[rows, None], *matrix.shape)

    @cached_property
    def root(self) -> Array:
        """`root @ root.T` is the inverse of X'WX, and `q @ root.T` is the weighted X times that inverse."""
        return self.basis.transform @ self.rotation

    @cached_property
    def leverage(self) -> Array:
        return np.minimum(row_norms_squared(self.q), 1.0)

    @cached_property
    def free(self) -> Array:
        """The rows whose residuals carry information."""
        return self.active & (self.leverage < FULL_LEVERAGE)

    @cached_property
    def adjusted_residuals(self) -> Array:
        """Residuals divided by √(1 − leverage); 0 where a row fits itself."""
        return elementwise(
            lambda free, residuals, leverage: np.where(free, residuals / np.sqrt((1 - leverage).clip(1e-16, 1)), 0.0),
            self.free,
            self.residuals,
            self.leverage,
        )

    def spread_out(self, values: Array) -> Array:
        """Values for the kept columns, placed among all the columns; NaN for aliased ones."""
        placed = np.full(self.x.shape[1], np.nan)
        placed[self.basis.kept] = values
        return placed

    @cached_property
    def coefficients(self) -> Array:
        return self.spread_out(self.basis.transform @ self.gamma)

    @cached_property
    def unscaled_errors(self) -> Array:
        return self.spread_out(row_norms(self.root))

    @property
    def std_errors(self) -> Array:
        return self.unscaled_errors * np.sqrt(self.scale)

    def eta_variance(self, rows: Array) -> Array:
        """The sampling variance of some rows' linear predictors, whether or not they are set aside."""
        return self.scale * row_norms_squared(self.basis.matrix[rows] @ self.rotation)

    def newton_step(self) -> Array:
        """How much one more iteration would change each row's linear predictor."""
        score = self.whiten(self.residuals) @ self.basis.matrix
        return self.basis.matrix @ (self.rotation @ (self.rotation @ score))

    @property
    def information_ratio(self) -> float:
        """Least over most information in any direction. Near zero, some estimate is on its way to infinity."""
        return 1.0 if self._spectrum is None else float(self._spectrum[0][0] / self._spectrum[0][-1])

    @cached_property
    def _score(self) -> Array:
        return self.q.T @ self.residuals

    def added(self, columns: Array) -> tuple[Test, Array]:
        """The F test, or Rao's score test, for adding `columns`, without a refit.

        Also returns the combinations of the columns that are orthonormal once the model's own are taken out.
        """
        matrix = columns.reshape(len(self.y), -1)
        return self.each_added([matrix.__getitem__])[0]

    def each_added(self, sets: Sequence[Callable[[slice], Array]]) -> list[tuple[Test, Array]]:
        """The same for several sets of columns, each given as a function of a block of rows, in one pass."""
        widths = [columns(slice(1)).shape[1] for columns in sets]
        ends, q, residuals, rank = np.cumsum([0, *widths]), self.q, self.residuals, self.rank
        roots, together = None if self.weights is None else np.sqrt(self.weights), max(rank // 3, SETS_AT_ONCE)

        def moments(rows: slice) -> Array:
            found, block = np.zeros((ends[-1], rank + 1 + max(widths))), np.asfortranarray(q[rows])
            for first in range(0, len(sets), together):
                edges = ends[first : first + together + 1]
                z, some = np.empty((edges[-1] - edges[0], len(residuals[rows]))), found[edges[0] : edges[-1]]
                for columns, (start, stop) in zip(sets[first:], pairwise(edges - edges[0]), strict=False):
                    own = np.multiply(columns(rows).T, 1.0 if roots is None else roots[rows], out=z[start:stop])
                    some[start:stop, rank + 1 : rank + 1 + len(own)] = np.vecdot(own[:, None], own)
                some[:, :rank], some[:, rank] = np.dot(z, block), np.dot(z, residuals[rows])
            return found

        total = summed(moments, len(self.y), max(rank // 4, 20)) if sets else np.zeros((0, 0))
        return [
            self._added(own[:, :rank].T, own[:, rank], own[:, rank + 1 : rank + 1 + len(own)])
            for own in (total[start:stop] for start, stop in pairwise(ends))
        ]

    def _added(self, overlap: Array, score: Array, gram: Array) -> tuple[Test, Array]:
        lengths = np.sqrt(np.diag(gram))
        lengths[lengths == 0] = 1
        values, vectors = np.linalg.eigh((gram - overlap.T @ overlap) / np.outer(lengths, lengths))
        new = values > 1e-11
        combinations = vectors[:, new] / np.sqrt(values[new]) / lengths[:, None]
        gain = float(np.sum((combinations.T @ (score - overlap.T @ self._score)) ** 2))
        return self.test_of(gain, int(new.sum())), combinations

    def test_of(self, gain: float, df: int) -> Test:
        """The test for `df` more columns that lower the deviance by `gain`."""
        if not self.family.has_scale:
            return Test(gain, df)
        if df >= self.df_resid:
            return Test(0.0, 0)
        left = max(self.deviance - gain, self.deviance * 1e-15, np.finfo(float).tiny)
        return Test(gain / (left / (self.df_resid - df)), df, self.df_resid - df)

    def residualise(self, columns: Array) -> Array:
        """What is left of the weighted columns after the model's own."""
        z = self.whiten(columns)
        return z - self.q @ (self.q.T @ z)

    @cached_property
    def axis(self) -> Axis:
        """The linear predictor, as one more variable to look along."""
        eta = self.eta if self.offset is None else self.eta - self.offset
        spread = eta.std() if np.ptp(eta) > 1e-12 * np.abs(eta).max() else np.inf
        # Rounding makes ties of fitted values that differ only by floating-point error.
        return Axis(FITTED, np.round((eta - eta.mean()) / spread, 9))

    @cached_property
    def canonical_order(self) -> Array:
        """The rows in an order that depends on neither how they were sorted nor their units."""
        return np.lexsort((np.round((self.eta - self.eta.mean()) / (self.eta.std() or 1), 7), self.y))
