"""Firth's (1993) penalised likelihood (Jeffreys's prior), with the profile intervals and tests of R's logistf."""

from collections import deque
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from diagnostics.data.weights import at, times
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.cox import CoxFit
from diagnostics.fitting.equations import Equations, RowScores
from diagnostics.fitting.estimates import LEVEL, Estimates
from diagnostics.fitting.fit import Fit
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms_squared, squared_norms_of_product, weighted_gram

# Profiling every coefficient takes about this many operations at most; past it, only the doubtful ones are profiled.
PROFILE_BUDGET = 1e8
MOST_ITERATIONS = 500


class _Penalised:
    """The log-likelihood plus half the log determinant of the information, in an orthonormal basis."""

    def __init__(self, fit: Fit, scale: float) -> None:
        self.family, self.basis, self.y = fit.family, fit.basis.matrix[fit.active], fit.y[fit.active]
        self.best: tuple[float, Array] = -np.inf, fit.gamma
        self.offset = 0.0 if fit.offset is None else fit.offset[fit.active]
        weights = fit.weights.take(fit.active)
        self.prior, self.heads = (1.0 if weights.prior is None else weights.prior) / scale, weights.heads

    def start(self, fit: Fit) -> Array:
        prior = np.ones(len(fit.y)) if fit.weights.prior is None else fit.weights.prior
        null = fit.family.link.predictor(np.array((prior @ fit.y + 0.5) / (prior.sum() + 1)))
        return prior @ fit.basis.matrix * (null - (0 if fit.offset is None else fit.offset.mean()))

    def coordinates(self, fit: Fit, smaller: Fit) -> Array:
        return fit.basis.matrix.T @ times(smaller.eta - (0 if fit.offset is None else fit.offset), fit.weights.prior)

    def adjustments(self, fit: Fit) -> Array:
        """What the penalty adds to each row's score."""
        return row_norms_squared(fit.q) * self.log_slope(fit.eta) / 2

    def _weights(self, eta: Array) -> Array:
        return np.maximum(np.asarray(self.family.working_weights(eta)), 1e-300)

    def log_slope(self, eta: Array) -> Array:
        """Of the weights. Their log is so smooth in the linear predictor that a central difference has ten digits."""
        return np.log(self._weights(eta + 1e-5) / self._weights(eta - 1e-5)) / 2e-5

    @np.errstate(over="ignore", invalid="ignore")
    def at(self, gamma: Array) -> tuple[float, Array, Array]:
        """Its value, its gradient, and the information of the augmented data."""
        eta = self.basis @ gamma + self.offset
        weights, score = self._weights(eta) * self.prior, self.basis.T @ (self.prior * self.family.score(self.y, eta))
        # Rows that are predicted with certainty carry no information, and under separation they are most rows.
        rows = weights > 1e-18 * weights.max()
        basis, weights = (self.basis, weights) if rows.all() else (self.basis[rows], weights[rows])
        try:
            root = np.linalg.cholesky(weighted_gram(basis, weights))
        except np.linalg.LinAlgError:
            return -np.inf, gamma, np.eye(len(gamma))
        leverage = weights * squared_norms_of_product(basis, linalg.lapack.dtrtri(root, lower=1)[0].T)
        value = np.log(np.diag(root)).sum() - np.sum(self.prior * self.family.unit_deviance(self.y, eta)) / 2
        self.best = (value, gamma) if value > self.best[0] else self.best
        gradient = score + basis.T @ (leverage * self.log_slope(eta[rows]) / 2)
        return float(value), gradient, weighted_gram(basis, weights * (1 + times(leverage, at(self.heads, rows), -1)))

    @np.errstate(over="ignore", invalid="ignore")
    def climb(self, gamma: Array, direction: Array | None = None) -> tuple[Array, float, float]:
        """The maximum from `gamma`, holding `direction @ gamma` fixed; and its slope in that quantity."""
        value, gradient, information = self.at(gamma)
        slope, secants = 0.0, deque[tuple[Array, Array]](maxlen=6)
        stalled = 0
        for _ in range(MOST_ITERATIONS):
            # The information overstates the curvature near separation. BFGS updates from recent steps correct it.
            curvature = np.array(information, order="F")
            for moved, change in secants:
                pulled = curvature @ moved
                for vector, size in ((pulled, -moved @ pulled), (change, moved @ change)):
                    linalg.blas.dger(1 / size, vector, vector, a=curvature, overwrite_a=True)
            step, along = _solved(curvature, np.array([gradient, gradient if direction is None else direction]).T).T
            if direction is not None:
                slope = float(direction @ step / (direction @ along))
                step -= slope * along
            remaining = step @ gradient
            # Along a profile only the height is wanted, whose error is half of this.
            if not remaining > (1e-16 if direction is None else 1e-10) or stalled > 3 or not np.isfinite(value):
                break
            # Where the information has all but vanished, a full step would be absurdly long.
            step /= max(
                1.0,
                np.abs(step).max()
                / (10 * np.sqrt(len(self.y) if self.heads is None else self.heads.sum()) + np.abs(gamma).max()),
            )
            for _ in range(25):
                trial = self.at(gamma + step)
                if trial[0] >= value - 1e-13 * abs(value):
                    break
                step /= 2
            else:
                break
            if remaining < 1 and step @ (gradient - trial[1]) > 1e-3 * step @ information @ step:
                secants.append((step, gradient - trial[1]))
            else:
                secants.clear()
            stalled = stalled + 1 if trial[0] - value < 1e-13 * abs(value) else 0
            gamma, (value, gradient, information) = gamma + step, trial
        return gamma, value, slope


class _PenalisedPartial(_Penalised):
    """Of Cox's model (Heinze and Schemper 2001)."""

    def __init__(self, fit: CoxFit) -> None:
        self.fit, self.y, self.heads, self.best = fit, fit.y, fit.weights.heads, (-np.inf, fit.gamma)

    def start(self, fit: Fit) -> Array:
        return 0 * fit.gamma

    def coordinates(self, fit: Fit, smaller: Fit) -> Array:
        return fit.basis.matrix.T @ (smaller.basis.matrix @ smaller.gamma * self.fit.risks.weights)

    def adjustments(self, fit: Fit) -> Array:
        return np.zeros(len(fit.y))

    @np.errstate(all="ignore")
    def at(self, gamma: Array) -> tuple[float, Array, Array]:
        risks, basis = self.fit.at(gamma), self.fit.basis.matrix
        try:
            root = np.linalg.cholesky(information := risks.information(basis, risks.means(basis)))
        except np.linalg.LinAlgError:
            return -np.inf, gamma, np.eye(len(gamma))
        value = np.nan_to_num(np.log(np.diag(root)).sum() + risks.log_likelihood, nan=-np.inf)
        self.best = (value, gamma) if value > self.best[0] else self.best
        return (
            float(value),
            (risks.scores + risks.log_determinant_slopes(basis @ np.linalg.inv(root).T) / 2) @ basis,
            information,
        )


def _penalised(fit: Fit, scale: float) -> _Penalised:
    return _PenalisedPartial(fit) if isinstance(fit, CoxFit) else _Penalised(fit, scale)


def _solved(curvature: Array, sides: Array) -> Array:
    factor, solution, failed = linalg.lapack.dposv(curvature, sides)
    if not failed and factor.diagonal().min() > 1e-6 * factor.diagonal().max():
        return solution
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature))
    return (vectors / np.maximum(values, 1e-14 * values[-1] + 1e-300)) @ (vectors.T @ sides)


def firth_fit(fit: Fit, scale: float) -> Fit:
    """The fit with Firth's coefficients in place of its own. `scale` is the dispersion, taken as known."""
    penalised = _penalised(fit, scale)
    gamma, value, _ = penalised.climb(fit.gamma if fit.converged else penalised.start(fit))
    if not np.isfinite(value):
        raise DiagnosticsError("Firth's fit does not converge on these data.")
    return replace(fit, gamma=gamma, converged=True)


def firth_equations(fit: Fit, scale: float, is_separated: bool) -> Equations:
    """With Firth's modified scores. Separated rows have almost none, however uncertain their coefficients are."""

    def by_row() -> RowScores:
        adjustment = scale * _penalised(fit, scale).adjustments(fit)
        information = np.maximum(np.asarray(fit.row_information), 1e-300)
        return fit.row_scores(fit.q, fit.residuals + adjustment / np.sqrt(information))

    return replace(fit.equations(), by_row=by_row, scale=scale, least_meat=float(is_separated))


def firth_estimates(fit: Fit, scale: float, doubtful: Array | None, restarts: int = 3) -> Estimates:
    """`fit` holds Firth's coefficients; `doubtful` masks the columns whose Wald intervals would be worst.

    Without that, only the errors are wanted.
    """
    penalised = _penalised(fit, scale)
    top, _, information = penalised.at(fit.gamma)
    inverse_root = linalg.inv(linalg.cholesky(information))
    root = fit.spread_out(fit.basis.transform @ inverse_root)
    if doubtful is None:
        return Estimates.wald(fit.coefficients, root, np.inf, "Firth's penalised likelihood")
    affordable = PROFILE_BUDGET / (len(fit.y) * (fit.rank**2 + 300))
    profiled = (
        np.ones_like(doubtful)
        if affordable >= fit.rank
        else doubtful & (doubtful.sum() <= min(10 * affordable, fit.rank - 1))
    )
    method = "Firth's penalised likelihood, with profile intervals"
    if not profiled.all():
        method = "Firth's penalised likelihood, with Wald intervals" + (
            " (profiled where it separates)" if any(profiled) else ""
        )
    wald = Estimates.wald(fit.coefficients, root, np.inf, method)
    p, limits = wald.p_value.copy(), np.array([wald.conf_low, wald.conf_high])
    target = special.chdtri(1, 1 - LEVEL) / 2
    for direction, column in zip(fit.basis.transform, fit.basis.kept, strict=True):
        if not profiled[column]:
            continue
        estimate, error = wald.estimate[column], wald.std_error[column]
        profile = _Profile(penalised, direction, inverse_root @ (inverse_root.T @ direction) / error**2)
        # Without a column that separates, the best fit is nowhere near this one, and the ordinary fit is.
        smaller = fit.on(np.delete(fit.x, column, axis=1), cold=True) if doubtful[column] else fit
        near = penalised.coordinates(fit, smaller) if smaller.converged else fit.gamma
        at_zero, height, _ = profile.at(0.0, near)
        if doubtful[column] and height < top - target:
            # A climb may stop on a lower hill, which would make the p-value too small.
            at_zero, height = max(
                (at_zero, height), profile.walked_to_zero(estimate, fit.gamma), key=lambda each: each[1]
            )
        p[column] = tails.chi2_p(2 * (top - height), 1)
        for end, step in enumerate((-1.96 * error, 1.96 * error)):
            # Under separation the profile can have a second hill. If zero is on it, the interval must reach past zero.
            known = (-estimate / step, at_zero) if height > top - target and estimate * step < 0 else (0.0, fit.gamma)
            limits[end, column] = profile.limit(estimate, step, top - target, *known)
        if limits[0, column] < 0 < limits[1, column]:
            # Zero may lie in a valley between two hills, and the interval spans both.
            p[column] = max(p[column], 1 - LEVEL)
        if penalised.best[0] > top + 1e-4 and restarts:
            return firth_estimates(
                replace(fit, gamma=penalised.climb(penalised.best[1])[0]), scale, doubtful, restarts - 1
            )
    return replace(wald, p_value=p, conf_low=limits[0], conf_high=limits[1])


class _Profile:
    """The penalised likelihood of one coefficient, maximised over the others."""

    def __init__(self, penalised: _Penalised, direction: Array, ridge: Array) -> None:
        self.penalised, self.direction, self.ridge = penalised, direction, ridge

    def at(self, value: float, near: Array) -> tuple[Array, float, float]:
        # Far from the estimate the ridge leads nowhere, and a start near zero is the safer one.
        starts = [start + self.ridge * (value - self.direction @ start) for start in (near, 0 * near)]
        starts.append(self.direction * value / (self.direction @ self.direction))
        return self.penalised.climb(max(starts, key=lambda start: self.penalised.at(start)[0]), self.direction)

    def walked_to_zero(self, estimate: float, gamma: Array) -> tuple[Array, float]:
        for share in (2 / 3, 1 / 3, 0):
            gamma, height, _ = self.at(share * estimate, gamma)
        return gamma, height

    def limit(self, estimate: float, first_step: float, height: float, inside: float, near: Array) -> float:
        """Where the profile falls to `height`: Newton's method, kept within a bracket."""
        outside, distance = np.inf, max(1.0, 1.2 * inside)
        for _ in range(60):
            gamma, value, slope = self.at(estimate + distance * first_step, near)
            if abs(value - height) < 1e-8 or outside - inside < 1e-6:
                break
            if value > height:
                inside, near = distance, gamma
            else:
                outside = distance
            newton = distance - (value - height) / (slope * first_step) if slope * first_step < 0 else np.inf
            bracketed = inside < newton < min(outside, 3 * distance)
            distance = newton if bracketed else min((inside + outside) / 2, 3 * distance)
        return estimate + distance * first_step
