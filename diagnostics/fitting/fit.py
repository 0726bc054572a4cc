"""The fit of one linear predictor. Everything that the checks need comes from its factorisation in closed form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from diagnostics.data import weights as weighting
from diagnostics.data.weights import Weights, at, product, total
from diagnostics.design.axes import Axis
from diagnostics.families.glm import NewRows, Observed, SingleIndex
from diagnostics.families.shaped import Shaped
from diagnostics.fitting.deletions import Deletions
from diagnostics.fitting.equations import FULL_LEVERAGE, Equations, RowScores
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.fitted import Fitted, Reduced
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import (
    Basis,
    by_rows,
    elementwise,
    orthonormalise,
    row_norms,
    row_norms_squared,
    rows_of,
    summed,
    times,
    weighted_gram,
)
from diagnostics.numerics.ordered import Ordered
from diagnostics.numerics.updating import appended, extended, reweighted

FITTED = "the fitted values"
SETS_AT_ONCE = 24


@dataclass(frozen=True, eq=False)
class Fit(Fitted):
    family: SingleIndex
    intercept: bool
    gamma: Array
    """The coefficients of the basis."""

    @classmethod
    def of(
        cls,
        x: Array,
        y: Array,
        family: SingleIndex,
        intercept: bool,
        weights: Weights | None = None,
        start: Array | None = None,
        offset: Array | None = None,
        basis: Basis | None = None,
    ) -> "Fit":
        """`start` is a guess at the linear predictor."""
        weights = weights or Weights()
        basis = basis or orthonormalise(x, weights.prior, intercept)
        prior, guess = weights.prior, None
        if len(basis.kept) == 0:
            return cls(x, y, family, weights, offset, basis, intercept, np.zeros(0))
        if start is not None and family.working_weights(start[:1]) is not None:
            own = start if offset is None else start - offset
            guess = basis.matrix.T @ (own if prior is None else np.where(prior > 0, prior * own, 0))
        rows = Observed(y, basis.matrix, weights, offset, basis.is_precise)
        found = family.maximise(rows, guess)
        found = found if found.converged or guess is None else family.maximise(rows, None)
        return cls(x, y, found.family, weights, offset, basis, intercept, found.gamma, converged=found.converged)

    def settled(self, family: SingleIndex | None = None) -> "Fit":
        """Under `family`, with its own parameters estimated too. Other refits keep those as they are."""
        family = family or self.family
        found = (
            family.settle(Observed(self.y, self.basis.matrix, self.weights, self.offset), self.gamma)
            if self.rank
            else None
        )
        if found is None:
            return self if family == self.family else replace(self, family=family)
        return replace(self, family=found.family, gamma=found.gamma, converged=found.converged)

    def on(self, x: Array, cold: bool = False) -> "Fit":
        """The same rows with other columns."""
        return Fit.of(x, self.y, self.family, self.intercept, self.weights, None if cold else self.eta, self.offset)

    @cached_property
    def _precise_basis(self) -> Basis | None:
        return self.basis if self.basis.is_precise else reweighted(self.basis, self.weights.prior)

    def plus(self, *columns: Array) -> "Fit":
        if not any(column.size for column in columns):
            return self
        new = np.vstack([column.T for column in columns]).T.astype(float, copy=False)
        x = appended(self.x, new)
        if self._precise_basis is None or not np.isfinite(new).all():
            return self.on(x)
        if (basis := extended(self._precise_basis, new, self.weights.prior)) is None:
            return self.on(x)
        if not self.is_least_squares or self._precise_basis.matrix is not self.basis.matrix:
            return Fit.of(x, self.y, self.family, self.intercept, self.weights, self.eta, self.offset, basis)
        # In least squares the old directions keep their coefficients, so only the new ones need any work.
        directions = basis.matrix[:, self.rank :]
        whitened = self.whiten(directions)
        gamma = self.residuals @ whitened
        larger = replace(self, x=x, basis=basis, gamma=np.r_[self.gamma, gamma])
        leverage = self.leverage + weighting.times(row_norms_squared(whitened), self.weights.cases, -1)
        q = basis.matrix if self.row_information is None else appended(self.q, whitened)
        vars(larger).update(eta=self.eta + directions @ gamma, leverage=np.minimum(leverage, 1.0), q=q)
        return larger

    def under(self, weights: Weights) -> "Fit":
        brings_rows_back = self.weights.kept is not None and (
            weights.kept is None or (weights.kept > self.active).any()
        )
        basis = None if brings_rows_back else reweighted(self.basis, weights.prior)
        return Fit.of(self.x, self.y, self.family, self.intercept, weights, self.eta, self.offset, basis)

    def afresh(self, weights: Weights) -> "Fit":
        """Under other weights, with nothing taken over from this fit."""
        return Fit.of(self.x, self.y, self.family, self.intercept, weights, None, self.offset).settled()

    def given_groups(self) -> "Fit":
        """With any effects of groups taken as known."""
        return self

    def reweighted(self, precisions: Array) -> "Fit":
        return self.under(self.weights.more_precise(precisions))

    def without(self, rows: Array) -> "Fit":
        kept = np.ones(len(self.y), dtype=bool)
        kept[rows] = False
        return self.under(self.weights.keeping(kept).normalised()) if len(rows) else self

    @property
    def rank(self) -> int:
        return len(self.gamma)

    @property
    def df_inference(self) -> float:
        return self.df_resid if self.family.dispersion.is_estimated else np.inf

    @cached_property
    def eta(self) -> Array:
        return self.basis.matrix @ self.gamma + (0 if self.offset is None else self.offset)

    @cached_property
    def mean(self) -> Array:
        return elementwise(self.family.mean, self.eta)

    @property
    def fixed_eta(self) -> Array:
        """Without any effects of groups."""
        return self.eta

    def change_to(self, other: "Fit") -> Array:
        """What the other's columns do to each row's mean."""
        return other.mean - self.mean

    def averaged(self, function: Callable[[Array], Array]) -> Array:
        """A function of each row's linear predictor, over what is unknown of its random effects."""
        return function(self.eta)

    @property
    def score_along(self) -> Array:
        return self.eta

    def limit_of_eta(self, separated: Array) -> Array:
        return np.where(separated, np.where(self.y > 0, np.inf, -np.inf), self.eta)

    @property
    def is_least_squares(self) -> bool:
        return self.family.working_weights(np.zeros(1)) is None

    @cached_property
    def row_information(self) -> Array | None:
        if self.is_least_squares:
            return self.weights.prior
        return product(
            elementwise(lambda eta: np.asarray(self.family.working_weights(eta)), self.eta), self.weights.prior
        )

    @property
    def total_weight(self) -> float:
        return self.n if self.row_information is None else float(self.row_information.sum())

    def whiten(self, columns: Array) -> Array:
        return columns if self.row_information is None else (columns.T * np.sqrt(self.row_information)).T

    @cached_property
    def pearson(self) -> Array:
        """A row's is that of all its cases."""
        return weighting.times(elementwise(self.family.residuals, self.y, self.eta), self.weights.prior, 0.5)

    @cached_property
    def residuals(self) -> Array:
        """Pearson's, whitened as `q` is."""
        return self.pearson

    @property
    def scores(self) -> Array:
        """In each row's linear predictor."""
        return self.whiten(self.residuals)

    @property
    def comparable_residuals(self) -> Array:
        """Those in which related rows would show."""
        return self.family.comparable_residuals(self.y, self.eta, self.weights)

    @cached_property
    def case_residuals(self) -> Array:
        """Those of single observations, which have equal variance under the model."""
        return weighting.times(self.residuals, self.weights.multiplicity, -0.5)

    @property
    def unit_deviances(self) -> Array:
        return elementwise(self.family.unit_deviance, self.y, self.eta)

    @cached_property
    def deviance(self) -> float:
        return total(self.unit_deviances, self.weights.prior)

    @cached_property
    def squares(self) -> float:
        """Pearson's statistic."""
        return self.deviance if self.is_least_squares else float(self.residuals @ self.residuals)

    @property
    def scale(self) -> float:
        dispersion = self.family.dispersion
        return dispersion.scale(self.squares, self.df_resid) if dispersion.is_estimated else 1.0

    @cached_property
    def is_exact(self) -> bool:
        if not self.family.dispersion.is_estimated or self.family.dispersion.least:
            return False
        y = self.y[self.active]
        if not self.is_least_squares:
            return self.df_resid <= 0 or bool(np.all(np.abs(y - self.mean[self.active]) <= 1e-9 * (y + 1e-3 * y.max())))
        noise = np.sqrt(self.deviance / self.total_weight)
        return self.df_resid <= 0 or bool(noise <= 1e-10 * y.std() + 1e-15 * np.abs(y).max())

    @property
    def is_usable(self) -> bool:
        return self.converged and self.df_resid > 0 and not self.is_exact

    @cached_property
    def _spectrum(self) -> tuple[Array, Array] | None:
        """Of the basis's information; None if that is the identity already."""
        if self.rank == 0 or (self.is_least_squares and self.basis.is_precise):
            return None
        return self._spectrum_of(weighted_gram(self.basis.matrix, self.row_information))

    @staticmethod
    def _spectrum_of(information: Array) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(information)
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
        matrix, rotation = self.basis.matrix, self.rotation
        is_turned = np.abs(rotation - np.eye(self.rank)).max(initial=0) >= 1e-11
        if self.row_information is None and not is_turned:
            return matrix
        roots = np.ones(len(matrix)) if self.row_information is None else np.sqrt(self.row_information)
        return by_rows(
            lambda rows: (times(matrix[rows], rotation) if is_turned else matrix[rows]) * roots[rows, None],
            *matrix.shape,
        )

    @cached_property
    def root(self) -> Array:
        """`root @ root.T` is the inverse of X'WX, and `q @ root.T` is the weighted X times that inverse."""
        return self.basis.transform @ self.rotation

    @property
    def column_root(self) -> Array:
        return self.root

    @cached_property
    def leverage(self) -> Array:
        """Of one case."""
        return np.minimum(weighting.times(row_norms_squared(self.q), self.weights.cases, -1), 1.0)

    @cached_property
    def free(self) -> Array:
        """The rows whose residuals carry information."""
        return self.active & (self.leverage < FULL_LEVERAGE)

    @cached_property
    def adjusted_residuals(self) -> Array:
        """Case residuals divided by √(1 − leverage); 0 where a row fits itself."""
        return elementwise(
            lambda free, residuals, leverage: np.where(free, residuals / np.sqrt((1 - leverage).clip(1e-16, 1)), 0.0),
            self.free,
            self.case_residuals,
            self.leverage,
        )

    def spread_out(self, values: Array) -> Array:
        """Values for the kept columns, placed among all the columns; NaN for aliased ones."""
        placed = np.full((self.x.shape[1], *values.shape[1:]), np.nan)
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
        score = self.scores @ self.basis.matrix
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

    def moved_by(self, columns: Array) -> Array:
        """How adding them would change each coefficient; beyond least squares, in one step."""
        z = self.whiten(columns) @ self.added(columns)[1]
        overlap = self.q.T @ z
        return -self.spread_out(self.root @ (overlap @ (z.T @ self.residuals - overlap.T @ self._score)))

    def each_added(self, sets: Sequence[Callable[[slice], Array]]) -> list[tuple[Test, Array]]:
        """The same for several sets of columns, each given as a function of a block of rows, in one pass."""
        widths = [columns(slice(1)).shape[1] for columns in sets]
        ends, q, residuals, rank = np.cumsum([0, *widths]), self.q, self.residuals, self.rank
        roots, together = (
            None if self.row_information is None else np.sqrt(self.row_information),
            max(rank // 3, SETS_AT_ONCE),
        )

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

    def new_directions(self, columns: Array, larger: "Fit") -> Array:
        """Orthonormal ones, for what the columns that `larger` has gained add to this model's."""
        if self.is_least_squares:
            return larger.q[:, self.rank :]
        return self.residualise(columns) @ self.added(columns)[1]

    def scale_after(self, gain: float, df: int) -> float:
        """The scale with `df` more columns that lower Pearson's statistic by `gain`."""
        if not self.family.dispersion.is_estimated:
            return 1.0
        left = max(self.squares - gain, self.squares * 1e-15, np.finfo(float).tiny)
        return self.family.dispersion.scale(left, self.df_resid - df)

    def test_of(self, gain: float, df: int) -> Test:
        """The test for such columns."""
        if df >= self.df_inference:
            return Test(0.0, 0)
        return Test(gain / self.scale_after(gain, df), df, self.df_inference - df, self.scale_after(gain, df))

    def test_against(self, larger: "Fit") -> Test:
        """The F or likelihood-ratio test of the columns that `larger` adds."""
        scale = max(larger.scale, self.scale * 1e-15, np.finfo(float).tiny)
        return Test((self.deviance - larger.deviance) / scale, larger.rank - self.rank, larger.df_inference, scale)

    def likelihood_ratio(self, score_test: Test, larger: "Fit") -> Test:
        """For the columns of a score test, which for least squares is that test already."""
        return score_test if self.is_least_squares else self.test_against(larger)

    @property
    def sizes_in_noise(self) -> bool:
        """Whether a curve is larger in residual SDs than on the link scale. It counts by the larger."""
        return self.family.sizes_in_noise and (self.is_least_squares or self.n * self.scale < self.total_weight)

    @property
    def information(self) -> float:
        """The noncentrality that a missing curve of size 1 would give its test."""
        return self.n if self.sizes_in_noise else self.total_weight / self.scale

    def size_of(self, gain: float, scale: float) -> float:
        """The root mean square of a curve that lowers the deviance by `gain`: in residual SDs, or on the link scale."""
        unit = self.n * scale if self.sizes_in_noise else self.total_weight
        return float(np.sqrt(max(gain, 0) / max(unit, 1e-300)))

    def residualise(self, columns: Array) -> Array:
        """What is left of the weighted columns after the model's own."""
        z = self.whiten(columns)
        return z - self.q @ (self.q.T @ z)

    @cached_property
    def axis(self) -> Axis:
        """The linear predictor, as one more variable to look along."""
        eta = self.fixed_eta if self.offset is None else self.fixed_eta - self.offset
        spread = eta.std() if np.ptp(eta) > 1e-12 * np.abs(eta).max() else np.inf
        # Rounding makes ties of fitted values that differ only by floating-point error.
        return Axis(FITTED, np.round((eta - eta.mean()) / spread, 9), cases=self.weights.cases)

    def equations(self) -> Equations:
        common = self.x, self.weights, self.n, self.rank, self.scale, self.df_inference
        if isinstance(self.family, Shaped):
            root, by_row = self._with_shape(self.family)
            return Equations(self.coefficients, self.spread_out(root), by_row, *common)
        return Equations(
            self.coefficients,
            self.spread_out(self.root),
            lambda: self.row_scores(self.q, self.residuals),
            *common,
            small_sample=(self.n - 1) / max(self.df_resid, 1) if self.is_least_squares else 1.0,
            deviance=self.deviance,
        )

    def row_scores(self, directions: Array, residuals: Array) -> RowScores:
        return RowScores(directions, residuals, lambda: self.scores[:, None], lambda: self.leverage)

    def _with_shape(self, family: Shaped) -> tuple[Array, Callable[[], RowScores]]:
        """The family's own parameters are among the unknowns, so their uncertainty carries over."""
        prior = np.ones(len(self.y)) if self.weights.prior is None else self.weights.prior
        x, eta = times(self.basis.matrix, self.rotation), np.where(self.active, self.eta, 0)
        values, vectors = np.linalg.eigh(family.joint_derivatives(self.y, x, eta, prior)[1])
        inverse_root = vectors / np.sqrt(np.where(values > 0, values, np.inf))

        def roots() -> list[Array]:
            left, _, right = np.linalg.svd(inverse_root[: x.shape[1]], full_matrices=False)
            return [self.q @ left @ right]

        def by_row() -> RowScores:
            scores = family.by_row(self.y, eta)[0] * prior
            directions = np.column_stack([x * scores[0, :, None], *scores[1:]]) @ inverse_root
            return replace(self.row_scores(directions, np.ones(len(x))), roots=roots)

        return self.root @ inverse_root[: self.rank], by_row

    def _deviance_of(self, smaller: "Fit") -> float:
        """A shape is estimated afresh, and the deviance then rises by twice what the log-likelihood falls."""
        if not isinstance(self.family, Shaped):
            return smaller.deviance
        smaller = smaller.settled()
        own, other = (fit.family.log_likelihood(fit.y, fit.weights, fit.deviance) for fit in (self, smaller))
        return self.deviance + 2 * (own - other)

    def reduced(self, columns: Array) -> Reduced:
        # Under separation the coefficients diverge, but the deviance still converges.
        smaller = self.on(self.x[:, columns], cold=not self.converged or self.information_ratio < 1e-8)
        return Reduced(self._deviance_of(smaller) if smaller.converged or smaller.gamma.any() else np.nan, smaller.rank)

    def null_deviance(self, has_constant: bool) -> float:
        if has_constant and (self.offset is not None or isinstance(self.family, Shaped)):
            return self._deviance_of(self.on(np.ones((len(self.y), 1)), cold=True))
        level = self.family.link.predictor(np.average(self.y, weights=self.weights.prior)) if has_constant else 0.0
        eta = np.full(len(self.y), level) if self.offset is None else self.offset
        return total(elementwise(self.family.unit_deviance, self.y, eta), self.weights.prior)

    def resampled(self, rows: Array, cases: Array) -> Array | None:
        basis, weights = rows_of(self.basis.matrix, rows), replace(self.weights.take(rows), cases=cases)
        gram = weighted_gram(basis, weights.prior)
        try:
            # This fails where some direction has been left without information.
            np.linalg.cholesky(gram - 1e-9 * np.eye(len(gram)))
        except np.linalg.LinAlgError:
            return None
        if self.is_least_squares:
            gamma = self.gamma + np.linalg.solve(gram, (weights.prior * (self.y - self.eta).take(rows)) @ basis)
        else:
            search = self.family.climb if isinstance(self.family, Shaped) else self.family.maximise
            _, gamma, converged = search(Observed(self.y[rows], basis, weights, at(self.offset, rows)), self.gamma)
            if not converged:
                return None
        return self.spread_out(self.basis.transform @ gamma)

    def distance_to(self, coefficients: Array) -> float:
        """Through the fitted values, which aliasing leaves alone."""
        gap = self.x @ coefficients + (0 if self.offset is None else self.offset) - self.fixed_eta
        return float(np.linalg.norm(self.whiten(gap)) / np.sqrt(self.scale))

    @property
    def deletions(self) -> Deletions:
        own = self.residuals
        if not self.is_least_squares:
            own = np.sign(own) * np.sqrt(weighting.times(np.maximum(self.unit_deviances, 0), self.weights.prior))
        left = np.where(self.free & (not self.is_exact), 1 - self.leverage, np.nan)
        directions = (self.root / self.unscaled_errors[self.basis.kept, None]).T
        by_case = partial(weighting.times, weights=self.weights.cases, power=-0.5)
        scales = self.deviance, self.df_resid, self.scale, self.family.dispersion.is_estimated
        return Deletions(self.q, directions, self.weights, by_case(self.residuals), by_case(own), left, *scales)

    @np.errstate(divide="ignore", invalid="ignore")
    def by_row(self, eta: Array, labels: tuple[str, ...], is_finite: bool) -> dict[str, Any]:
        fitted, deletions, known = self.family.mean(eta), self.deletions, 1.0 if is_finite else np.nan
        return {
            "observed": self.y,
            "fitted": fitted,
            "residual": self.y - fitted,
            "studentised_residual": deletions.studentised_residuals * known,
            "leverage": np.where(self.active, self.leverage, np.nan) * known,
            "cooks_distance": deletions.cooks_distance * known,
        }

    def dfbetas(self) -> Array:
        return self.spread_out(self.deletions.dfbetas.T * (1 if self.is_usable else np.nan)).T

    def prediction_interval(
        self, eta: Array, variance: Array, level: float, precision: Array | None, own_shape: bool
    ) -> Array | None:
        def residuals() -> Ordered:
            standardised = self.adjusted_residuals[self.free] / np.sqrt(self.scale)
            return Ordered.of(standardised, at(self.weights.multiplicity, self.free))

        scale = self.scale if precision is None else self.scale / np.where(precision > 0, precision, np.nan)
        new = NewRows(eta, variance, scale, max(self.df_resid, 1), residuals if own_shape and self.is_usable else None)
        return self.family.prediction_interval(new, level)
