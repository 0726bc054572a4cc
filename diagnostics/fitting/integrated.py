"""The likelihood of a mixed model with its random effects integrated out, and its exact gradient.

The criteria are those of Bates et al. (2015) and, beyond least squares, Laplace's approximation as in glmmTMB.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, optimize

from diagnostics.data.weights import times, total
from diagnostics.families.glm import Observed, SingleIndex
from diagnostics.fitting.group_parts import RandomPart, RandomSolver
from diagnostics.fitting.grouped import MOST_HALVINGS, derivatives, deviance_at, joint_mode
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import matrix_root, weighted_gram

# In rough standard errors: the gradient at which the search ends, and the step of the differences that give a Hessian.
FLAT, DIFFERENCE = 1e-3, 3e-4
# The most that a last step of Newton's may be, in standard errors, for the point to count as the maximum.
NEAR = 0.01
MOST_STARTS, MOST_ITERATIONS, MOST_MODE_STEPS, SCALINGS = 4, 300, 60, 5
LAST_MODE_STEP, SAFE_STEP, SMALL = 1e-6, 0.5, 1e-4
LEAST_SD = 0.03


@dataclass(frozen=True, eq=False)
class Point:
    """The criterion at some parameters, with what was found on the way."""

    value: float
    """Minus the log-likelihood."""
    gradient: Array
    solver: RandomSolver
    family: SingleIndex
    gamma: Array
    u: Array
    tilt: Array | None = None
    scale: float = 1.0
    covariance: Array | None = None
    """Of `gamma`, if that is profiled out."""
    covariance_slopes: Array | None = None


@dataclass(frozen=True, eq=False)
class Optimum:
    point: Point
    converged: bool
    root: Array | None = None
    """Of the parameters' covariance, if it was looked for."""


class Criterion(ABC):
    """Its parameters are the free cells of each Λ, and then any others."""

    def __init__(self, rows: Observed, family: SingleIndex, part: RandomPart) -> None:
        self.rows, self.family, self.part = rows, family, part
        self.variances = len(part.free(part.roots))

    @abstractmethod
    def at(self, parameters: Array) -> Point: ...

    def others(self, part: RandomPart) -> tuple[Array, Array]:
        """A guess at the other parameters for these variances, and a root of their covariance."""
        return np.zeros(0), np.zeros((0, 0))

    def _by_roots(self, sums: Array, u: Array) -> Array:
        """For each free cell of Λ, the sum over groups of its row of `sums` times its column of `u`."""
        groups = self.part.groups
        pairs = zip(groups.by_grouping(sums), groups.by_grouping(u), strict=True)
        return self.part.free([np.tensordot(a, b, (0, 0)).transpose(0, 2, 1, 3) for a, b in pairs])

    def _start(self, is_warm: bool) -> tuple[Array, Array]:
        """By Fellner's (1986) updates of each variance. Also a matrix that makes the criterion about round."""
        # Zero is a stationary point, which the search would never leave.
        floors = [np.where(np.eye(len(each)) * (np.abs(each) < LEAST_SD), LEAST_SD, each) for each in self.part.roots]
        part, groupings = replace(self.part, roots=tuple(floors)), self.part.groups.groupings
        for _ in range(1 if is_warm else SCALINGS):
            others, root = self.others(part)
            point = self.at(np.r_[part.free(part.roots), others])
            spent = [
                np.sum(own * slopes, axis=1).clip(1e-9)
                for own, slopes in zip(part.roots, point.solver.slopes, strict=True)
            ]
            pulls = (
                np.sum(own * slopes, axis=1)
                for own, slopes in zip(part.roots, part.at(point.gradient).roots, strict=True)
            )
            ratios = [np.sqrt(np.clip(1 - pull / own, 0.1, 1e4)) for pull, own in zip(pulls, spent, strict=True)]
            ratios = [ratio ** (not is_warm) for ratio in ratios]
            part = replace(
                part, roots=tuple(own * ratio[:, None] for own, ratio in zip(part.roots, ratios, strict=True))
            )
            if np.all(((every := np.concatenate(ratios)) > 0.3) & (every < 1.6)):
                break
        units = [
            np.linalg.norm(own, axis=1, keepdims=True)
            / np.sqrt(np.maximum(2 * e**2 / g.size, e / np.sqrt(g.size)))[:, None]
            + 0 * own
            for own, e, g in zip(part.roots, spent, groupings, strict=True)
        ]
        return np.r_[part.free(part.roots), others], linalg.block_diag(np.diag(part.free(units)), root)

    @np.errstate(all="ignore")
    def maximised(self, is_warm: bool, with_errors: bool) -> Optimum:
        """With errors, the Hessian also proves that the point is a maximum, and gives the last digits."""
        start, units = self._start(is_warm)
        for _ in range(MOST_STARTS):
            start, point = self._searched(start, units)
            gradient = point.gradient @ units
            if not with_errors:
                if np.abs(gradient).max() < NEAR:
                    return Optimum(point, True)
                continue
            hessian = np.array([self.at(start + DIFFERENCE * each).gradient @ units - gradient for each in units.T])
            values, vectors = np.linalg.eigh((hessian + hessian.T) / (2 * DIFFERENCE))
            # Where a variance is zero, its correlations are free, and the criterion is flat along them.
            is_flat = np.abs(values) < 1e-7 * max(values[-1], 1) + 10 * np.abs(gradient).max() * (values < 0)
            root = units @ vectors / np.sqrt(np.where(is_flat, np.inf, np.abs(values)))
            if np.any(downhill := (values < 0) & ~is_flat):
                start = start + 0.5 * root[:, downhill].sum(axis=1)
            elif np.linalg.norm(step := point.gradient @ root) < NEAR and np.abs(gradient).max() < 10 * NEAR:
                polished = self.at(start - root @ step)
                return Optimum(polished if polished.value <= point.value + 1e-6 else point, True, root)
            units = units @ vectors / np.sqrt(np.abs(values).clip(1e-2))
        return Optimum(point, False)

    def _searched(self, start: Array, units: Array) -> tuple[Array, Point]:
        best: list[Any] = []

        def criterion(steps: Array) -> tuple[float, Array]:
            try:
                point = self.at(parameters := start + units @ steps)
            except np.linalg.LinAlgError:
                if not best:
                    raise
                return best[1].value + 1e3 * (1 + steps @ steps), 2e3 * steps
            if not best or point.value <= best[1].value:
                best[:] = parameters, point
            return point.value, point.gradient @ units

        options = {"gtol": FLAT, "maxiter": MOST_ITERATIONS}
        optimize.minimize(criterion, np.zeros(len(start)), jac=True, method="BFGS", options=options)
        return best[0], best[1]


class Gaussian(Criterion):
    """The coefficients and the scale are profiled out. After one pass, nothing here is as long as the rows."""

    def __init__(self, rows: Observed, family: SingleIndex, part: RandomPart, n: int) -> None:
        super().__init__(rows, family, part)
        prior, z = rows.weights.prior, part.groups.z
        self.plain = family.maximise(rows, None).gamma
        columns = [*rows.basis.T, rows.y - rows.eta(self.plain)]
        self.sums = np.array([z.T @ times(each, prior) for each in columns]).T
        self.squares = linalg.block_diag(weighted_gram(rows.basis, prior), total(columns[-1] ** 2, prior))
        self.products, self.gram = (
            part.groups.products(prior),
            z.T @ (z if prior is None else z.multiply(prior[:, None])),
        )
        self.df = n - rows.basis.shape[1] * part.is_restricted
        precision = rows.weights.precision
        self.constant = (
            0.0 if precision is None else total(times(np.log(precision), rows.weights.kept), rows.weights.cases)
        )

    def at(self, parameters: Array) -> Point:
        solver = RandomSolver(part := self.part.at(parameters), self.products)
        u = solver.solve(sums := part.effects(self.sums, transposed=True))
        left = self.squares - sums.T @ u
        changes = -self._by_roots(self.sums - self.gram @ part.effects(u), u)
        changes += changes.mT
        inverse = linalg.cho_solve((factor := np.linalg.cholesky(left[:-1, :-1]), True), np.eye(len(left) - 1))
        fitted = np.r_[-inverse @ left[:-1, -1], 1]
        if not (squares := fitted @ left @ fitted) > 1e-14 * self.squares[-1, -1]:
            raise np.linalg.LinAlgError
        scale, growth = squares / self.df, changes @ fitted @ fitted / squares
        value = solver.factorised.log_determinant + self.df * (1 + np.log(2 * np.pi * scale)) - self.constant
        gradient = part.free(solver.slopes) + self.df * growth / 2
        if part.is_restricted:
            value += 2 * np.log(np.diag(factor)).sum()
            gradient += np.einsum("jab,ab->j", changes[:, :-1, :-1], inverse) / 2
        slopes = scale * (growth[:, None, None] * inverse - inverse @ changes[:, :-1, :-1] @ inverse)
        own = self.plain - fitted[:-1], u @ fitted, None, scale, scale * inverse, slopes
        return Point(value / 2, gradient, solver, self.family, *own)


class Laplace(Criterion):
    """The other parameters are the coefficients, and then the logarithm of any dispersion."""

    def __init__(self, rows: Observed, family: SingleIndex, part: RandomPart, eta: Array) -> None:
        super().__init__(rows, family, part)
        self.eta, self.u, self.last = eta, np.zeros(0), list[RandomSolver]()
        self.disperses = family.free_dispersion is not None
        self.saturated = family.log_likelihood(rows.y, rows.weights, 0.0)

    def others(self, part: RandomPart) -> tuple[Array, Array]:
        rows = self.rows
        mode = joint_mode(rows, self.family, part, self.eta, None)
        self.eta, self.u, self.last = rows.eta(mode.gamma) + part.spread(mode.u), mode.u, []
        root = matrix_root(np.linalg.inv(mode.information))
        if not self.disperses:
            return mode.gamma, root
        kept = np.ones(len(rows.y), dtype=bool) if rows.weights.kept is None else rows.weights.kept
        guess, mean = (
            self.family.with_own_parameters(rows.y[kept], self.eta[kept], rows.weights.take(kept)),
            self.family.mean(self.eta[kept]),
        )
        dispersion = max((guess or self.family).free_dispersion or 0, 0.1 / max(mean.mean(), 1))
        self.family, shares = self.family.with_dispersion(dispersion), dispersion * mean / (1 + dispersion * mean)
        return np.r_[mode.gamma, np.log(dispersion)], linalg.block_diag(root, 1 / np.sqrt(1 + shares @ shares / 2))

    def _modes(
        self, family: SingleIndex, part: RandomPart, fixed: Array
    ) -> tuple[RandomSolver, Array, Array, Array, Array, Array]:
        """The solver, u, the linear predictor and its two derivatives just before the last step; and that step."""
        rows, u, solver = self.rows, self.u, self.last[0] if self.last else None
        eta = fixed + part.spread(u)
        for taken in range(MOST_MODE_STEPS):
            scores, weights = derivatives(family, rows, eta)
            # The last point's factor is good enough for the first step.
            is_fresh = taken > 0 or solver is None
            solver = part.under(weights) if is_fresh or solver is None else solver
            step = solver.solve(part.gather(scores) - u)
            if not np.isfinite(size := np.abs(change := part.spread(step)).max()):
                break
            if is_fresh and size < LAST_MODE_STEP:
                return solver, u, eta, scores, weights, step
            if size > SAFE_STEP:
                height = deviance_at(family, rows, eta) + u @ u
                for _ in range(MOST_HALVINGS):
                    if deviance_at(family, rows, eta + change) + (u + step) @ (u + step) <= height:
                        break
                    step, change = step / 2, change / 2
            u, eta = u + step, eta + change
        raise np.linalg.LinAlgError

    def at(self, parameters: Array) -> Point:
        rows, part, z = self.rows, self.part.at(parameters), self.part.groups.z
        gamma = parameters[self.variances :][: rows.basis.shape[1]]
        family = self.family.with_dispersion(np.exp(parameters[-1])) if self.disperses else self.family
        solver, u, eta, scores, weights, step = self._modes(family, part, rows.eta(gamma))
        # How the log-determinant changes with each row's linear predictor, directly and through the mode.
        direct = (
            solver.variances
            * times(family.curvature_slope(rows.y, np.where(weights > 0, eta, 0)), rows.weights.prior)
            / 2
        )
        v, change = solver.solve(part.gather(direct)), part.spread(step)
        through, u, eta, scores = part.spread(v), u + step, eta + change, scores - weights * change
        tilt = direct - weights * through
        self.u, self.last = u, [solver]

        def misfit(each: SingleIndex) -> float:
            saturated = each.log_likelihood(rows.y, rows.weights, 0.0) if self.disperses else self.saturated
            return deviance_at(each, rows, eta) / 2 - saturated

        value = misfit(family) + (u @ u + solver.factorised.log_determinant) / 2 + direct @ change
        by_roots = self._by_roots(z.T @ (tilt - scores), u) + self._by_roots(z.T @ scores, v)
        gradient = np.r_[by_roots.ravel() + part.free(solver.slopes), (tilt - scores) @ rows.basis]
        if self.disperses:
            sides = []
            for each in (family.with_dispersion(np.exp(parameters[-1] + side)) for side in (SMALL, -SMALL)):
                first, second = derivatives(each, rows, eta)
                sides.append(solver.variances @ second / 2 + through @ first)
            own = total(family.dispersion_scores(rows.y, np.where(weights > 0, eta, 0)), rows.weights.prior)
            gradient = np.r_[gradient, (sides[0] - sides[1]) / (2 * SMALL) - own]
        if not np.isfinite(value + gradient.sum()):
            raise np.linalg.LinAlgError
        return Point(value, gradient, solver, family, gamma, u, tilt)
