"""A fit with effects of groups beside its columns.

Taking the groups' part out of the rows leaves an ordinary fit to uncorrelated rows. `whiten` does that, so leverage,
deletions, added-term tests and sandwiches all follow as they do without groups.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from diagnostics.data.weights import Weights, times, total
from diagnostics.design.groups import Groups
from diagnostics.design.spells import Spells
from diagnostics.errors import DiagnosticsError
from diagnostics.families.glm import MOST_ITERATIONS, Observed, SingleIndex
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Placed
from diagnostics.fitting.group_parts import GroupPart, Solver
from diagnostics.numerics import linalg
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import Basis, weighted_gram
from diagnostics.numerics.updating import appended

# In the linear predictor. Newton's next step would be its square.
LAST_STEP = 1e-5
MOST_HALVINGS, LONGEST_FIRST_STEP = 20, 2.0


def derivatives(family: SingleIndex, rows: Observed, eta: Array) -> tuple[Array, Array]:
    """Of the weighted log-likelihood: the first, and minus the second."""
    prior = rows.weights.prior
    first, second = family.derivatives(rows.y, eta if prior is None else np.where(prior > 0, eta, 0))
    return times(first, prior), times(second, prior)


def deviance_at(family: SingleIndex, rows: Observed, eta: Array) -> float:
    prior = rows.weights.prior
    return total(family.unit_deviance(rows.y, eta if prior is None else np.where(prior > 0, eta, 0)), prior)


class Mode(NamedTuple):
    gamma: Array
    u: Array
    converged: bool
    information: Array
    """About `gamma`, with u profiled out."""
    last_step: Array
    """In each row's linear predictor."""


@np.errstate(all="ignore")
def joint_mode(
    rows: Observed, family: SingleIndex, part: GroupPart, eta: Array, tilt: Array | None, solver: Solver | None = None
) -> Mode:
    """Of the coefficients and u together, by Newton's method from `eta`. `solver` is that of the prior weights."""
    basis, offset = rows.basis, 0 if rows.offset is None else rows.offset
    is_linear, height = family.working_weights(eta[:1]) is None, np.inf
    kept = slice(None) if rows.weights.kept is None else rows.weights.kept
    found = Mode(np.zeros(basis.shape[1]), np.zeros(part.groups.z.shape[1]), False, np.eye(basis.shape[1]), 0 * eta)
    for _ in range(MOST_ITERATIONS):
        scores, bends = derivatives(family, rows, eta)
        pulls, weights = scores + bends * (eta - offset), rows.weights.prior if is_linear else bends
        # Least squares has had absorbed effects taken out of its basis already.
        overlap = (
            np.zeros((len(found.u), basis.shape[1]))
            if is_linear and not part.penalty
            else part.gather(times(basis, weights))
        )
        sums = np.column_stack([overlap, part.gather(pulls)])
        try:
            solved = (solver if solver and is_linear else part.under(weights)).solve(sums)
            taken = sums[:, :-1].T @ solved
            information = weighted_gram(basis, weights) - taken[:, :-1]
            gamma = np.linalg.solve(information, (pulls if tilt is None else pulls - tilt) @ basis - taken[:, -1])
        except np.linalg.LinAlgError:
            break
        u = solved[:, -1] - solved[:, :-1] @ gamma
        if is_linear:
            return Mode(gamma, u, True, information, 0 * eta)
        for _ in range(MOST_HALVINGS):
            new = rows.eta(gamma) + part.spread(u)
            reached = deviance_at(family, rows, new) + part.penalty * u @ u
            reached += 0 if tilt is None else 2 * tilt @ basis @ gamma
            if reached <= height + 1e-9 * abs(height) + 1e-9:
                break
            gamma, u = (gamma + found.gamma) / 2, (u + found.u) / 2
        if np.isinf(height) and (new - eta)[kept].max() > LONGEST_FIRST_STEP:
            # The start is no fit that a step could be halved towards, and an exponential overshoots.
            eta = eta + (new - eta).clip(-LONGEST_FIRST_STEP, LONGEST_FIRST_STEP)
            continue
        found = Mode(gamma, u, bool(np.abs(new - eta)[kept].max() < LAST_STEP), information, new - eta)
        eta, height = new, reached
        if found.converged or not np.isfinite(height):
            break
    return found


@dataclass(frozen=True, eq=False)
class GroupedFit(Fit):
    part: GroupPart
    u: Array
    tilt: Array | None = field(default=None, kw_only=True)
    """What is taken from each row's score, so that the mode has the coefficients of the integrated likelihood."""

    @abstractmethod
    def _basis_of(self, x: Array, weights: Weights) -> Basis: ...

    def _refitted(self, x: Array, weights: Weights, family: SingleIndex | None = None, cold: bool = False) -> Self:
        """With the variances and the family's own parameters as they are."""
        is_same = x is self.x and weights is self.weights
        basis, family = self.basis if is_same else self._basis_of(x, weights), family or self.family
        rows, tilt = Observed(self.y, basis.matrix, weights, self.offset), self.tilt
        tilt = None if tilt is None else times(tilt, weights.kept)
        solver = self.solver if weights is self.weights and self.is_least_squares else None
        eta = family.first_guess(self.y) if cold else self.eta
        mode = joint_mode(rows, family, self.part, eta, tilt, solver)
        own = x, self.y, family, weights, self.offset, basis, self.intercept, mode.gamma, self.part, mode.u
        found = type(self)(*own, converged=mode.converged, tilt=tilt)
        vars(found).update({"last_step": mode.last_step} | ({"solver": solver} if solver else {}))
        return found

    def on(self, x: Array, cold: bool = False) -> Self:
        return self._refitted(x, self.weights, cold=cold)

    def plus(self, *columns: Array) -> Self:
        new = [each.reshape(len(each), -1) for each in columns if each.size]
        return self.on(appended(self.x, np.hstack(new).astype(float, copy=False))) if new else self

    def under(self, weights: Weights) -> Self:
        return self._refitted(self.x, weights)

    def afresh(self, weights: Weights) -> Fit:
        return self._refitted(self.x, weights, cold=True).settled()

    def resampled(self, rows: Array, cases: Array) -> Array | None:
        raise DiagnosticsError("The bootstrap does not go with effects of groups. Use covariance='cluster' or 'wild'.")

    @property
    def groups(self) -> Groups:
        return self.part.groups

    @cached_property
    def last_step(self) -> Array:
        return np.zeros(len(self.y))

    def newton_step(self) -> Array:
        return self.last_step

    @cached_property
    def solver(self) -> Solver:
        return self.part.under(self.row_information)

    @cached_property
    def eta(self) -> Array:
        return super().eta + self.part.spread(self.u)

    @cached_property
    def fixed_eta(self) -> Array:
        return self.x @ np.nan_to_num(self.coefficients) + (0 if self.offset is None else self.offset)

    def change_to(self, other: Fit) -> Array:
        return self.family.mean(self.eta + self.centred(other.fixed_eta - self.fixed_eta)) - self.mean

    def centred(self, values: Array) -> Array:
        """Without the part that the groups' effects would take over."""
        return values

    def _taken_up(self, columns: Array, halfway: bool = False) -> Array:
        """The u that fits each column."""
        return self.solver.solve(self.part.gather(times(columns, self.row_information)), halfway)

    def whiten(self, columns: Array) -> Array:
        if columns.ndim == 1 or not columns.size:
            return super().whiten(
                columns - self.part.spread(self._taken_up(columns, True)) if columns.size else columns
            )
        effects = self.part.effects(self._taken_up(columns, halfway=True))
        left = np.array([each - self.groups.z @ own for each, own in zip(columns.T, effects.T, strict=True)])
        return super().whiten(left.T)

    @cached_property
    def scores(self) -> Array:
        own = times(self.pearson, self.row_information, 0.5)
        return own if self.tilt is None else own - self.tilt

    @cached_property
    def deviance(self) -> float:
        own = deviance_at(self.family, Observed(self.y, self.x, self.weights, None), self.eta)
        return own + self.part.penalty * float(self.u @ self.u)

    def test_against(self, larger: Fit) -> Test:
        test = super().test_against(larger)
        return (
            test
            if self.tilt is None
            else replace(test, chi2=test.chi2 + 2 * self.tilt @ (self.fixed_eta - larger.fixed_eta))
        )

    @cached_property
    def _whitened(self) -> Array:
        return self.whiten(self.basis.matrix)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array] | None:
        return self._spectrum_of(weighted_gram(self._whitened, None)) if self.rank else None

    @cached_property
    def q(self) -> Array:
        return linalg.times(self._whitened, self.rotation)

    def each_added(self, sets: Sequence[Callable[[slice], Array]]) -> list[tuple[Test, Array]]:
        return [self._one_added(columns(slice(None))) for columns in sets]

    def _one_added(self, columns: Array) -> tuple[Test, Array]:
        z = self.whiten(columns)
        # What rounding leaves of a column that the groups take up whole is no direction.
        z[:, np.einsum("nk,nk->k", z, z) < 1e-16 * times(columns**2, self.row_information).sum(axis=0)] = 0
        overlap = self.q.T @ z
        test, combinations = self._added(overlap, self.residuals @ z, linalg.gram(z))
        weights = combinations @ (combinations.T @ (self.residuals @ z - overlap.T @ self._score))
        curve = columns @ weights - self.basis.matrix @ (self.rotation @ (overlap @ weights))
        return replace(test, reach=self._reach(curve, test.chi2 * test.scale)), combinations

    def _reach(self, curve: Array, gain: float) -> float:
        return 1.0

    def new_directions(self, columns: Array, larger: Fit) -> Array:
        return self.residualise(columns) @ self.added(columns)[1]

    def eta_from_the_others(self) -> Array:
        """With the effects that each row's groups would have without it."""
        own_share = times(self.solver.variances, self.row_information).clip(max=0.9)
        return self.eta - self.solver.variances * self.scores / (1 - own_share)

    def given_groups(self) -> Fit:
        shift = self.eta - self.fixed_eta + (0 if self.offset is None else self.offset)
        return Fit.of(self.x, self.y, self.family, self.intercept, self.weights, self.eta, shift)

    @cached_property
    def effects(self) -> Array:
        """Of the columns of Z, beside the design as it is."""
        return self.part.effects(self.u)

    @cached_property
    def _effects_of_columns(self) -> Array:
        return self.part.effects(self._taken_up(self.x))

    @abstractmethod
    def _variances_of(self, groups: Groups) -> Array: ...

    def placed(self, x: Array, groups: Groups | Spells | None, coefficients: Array) -> Placed:
        assert isinstance(groups, Groups)
        seen = (np.bincount(own.codes, self.active, own.size + 1) > 0 for own in self.groups.groupings)
        pairs = zip(groups.groupings, seen, strict=True)
        groups = replace(
            groups, groupings=tuple(replace(g, codes=np.where(known[g.codes], g.codes, -1)) for g, known in pairs)
        )
        effects, moved = self.effects, np.nan_to_num(coefficients) - np.nan_to_num(self.coefficients)
        return Placed(
            groups.z @ (effects - self._effects_of_columns @ moved if moved.any() else effects),
            lambda: x - groups.z @ self._effects_of_columns,
            lambda: self.scale * self._variances_of(groups),
            groups,
        )
