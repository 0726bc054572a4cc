"""A fit in which each level of some factors has an effect that is taken out, and never estimated for its own sake."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from diagnostics.data.weights import Weights, product, times, total
from diagnostics.design.groups import Groups
from diagnostics.families.base import Explained
from diagnostics.families.glm import MOST_ALTERNATIONS, SingleIndex
from diagnostics.fitting.equations import Equations, RowScores
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.group_parts import AbsorbedPart, AbsorbedSolver
from diagnostics.fitting.grouped import GroupedFit
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import ALIASED_BELOW, Basis, orthonormalise, row_norms_squared

# A column with less than this share of its length left is absorbed whole.
LEAST_LEFT = 1e-8
# Up to this size, effects that cross the clusters enter CR2 exactly; beyond it, by their mean leverage.
MOST_CROSSING_LEVELS, MOST_CROSSING_CELLS = 300, 5_000_000


def uninformative(groups: Groups, y: Array, family: SingleIndex, cases: Array | None) -> tuple[Array, Array]:
    """Masks of the rows that are alone in a level, and of those in a level whose effect is infinite."""
    sides, alone, separated = family.sides(y), np.zeros(len(y), dtype=bool), np.zeros(len(y), dtype=bool)
    gone = -1
    while gone < (gone := int(np.count_nonzero(alone | separated))):
        for each in groups.groupings:
            left = times(~(alone | separated), cases)
            sizes = np.bincount(each.codes, left)
            if sides is not None:
                separated |= (np.abs(np.bincount(each.codes, left * sides)) == sizes)[each.codes] & (left > 0)
            alone |= (sizes == 1)[each.codes] & (left > 0) & ~separated
    return alone, separated


def _finite(groups: Groups, y: Array, family: SingleIndex, weights: Weights) -> Weights:
    """Among some of the rows, a level may be left with no finite effect."""
    if family.sides(y[:1]) is None:
        return weights
    lost = uninformative(groups, y, family, product(weights.cases, weights.kept))[1]
    return weights.keeping(~lost) if lost.any() else weights


def _within(x: Array, weights: Weights, part: AbsorbedPart, solver: AbsorbedSolver) -> Basis:
    left = np.asfortranarray(x - np.average(x, axis=0, weights=weights.prior))
    lengths = np.sqrt(times(left**2, weights.prior).sum(axis=0)) * (np.ptp(x, axis=0) > 0)
    for column, effects in zip(left.T, solver.solve(part.gather(times(left, weights.prior))).T, strict=True):
        column -= part.spread(effects)
    left[:, np.sqrt(times(left**2, weights.prior).sum(axis=0)) < LEAST_LEFT * lengths] = 0
    return orthonormalise(left, weights.prior, False, lengths * LEAST_LEFT / ALIASED_BELOW)


@dataclass(frozen=True, eq=False)
class AbsorbedFit(GroupedFit):
    part: AbsorbedPart

    @classmethod
    def absorbing(
        cls, groups: Groups, x: Array, y: Array, family: SingleIndex, weights: Weights, offset: Array | None
    ) -> "AbsorbedFit":
        part, weights = AbsorbedPart(groups), _finite(groups, y, family, weights)
        solver = part.under(weights.prior)
        basis = _within(x, weights, part, solver)
        start = cls(x, y, family, weights, offset, basis, False, np.zeros(len(basis.kept)), part, np.zeros(0))
        vars(start).update({"solver": solver} if start.is_least_squares else {})
        return start.on(x, cold=True)

    def _basis_of(self, x: Array, weights: Weights) -> Basis:
        is_known = weights is self.weights and self.is_least_squares
        return _within(x, weights, self.part, self.solver if is_known else self.part.under(weights.prior))  # type: ignore[arg-type]

    def under(self, weights: Weights) -> Self:
        left = _finite(self.groups, self.y, self.family, weights)
        return super().under(left) if left.prior is None or left.prior.any() else replace(self, converged=False)

    def settled(self, family: SingleIndex | None = None) -> Fit:
        fit = self if family in (None, self.family) else self._refitted(self.x, self.weights, family)
        y, weights = self.y[self.active], self.weights.take(self.active)
        for _ in range(MOST_ALTERNATIONS):
            better = fit.family.with_own_parameters(y, fit.eta[self.active], weights) if fit.converged else None
            if better is None or better == fit.family:
                break
            before, fit = fit, replace(fit, family=better).on(self.x)
            if np.abs(fit.gamma - before.gamma).max(initial=0) < 1e-5:
                break
        return fit

    @property
    def absorbed(self) -> int:
        return self.solver.rank

    @cached_property
    def _whitened(self) -> Array:
        return times(self.basis.matrix, self.weights.prior, 0.5) if self.is_least_squares else super()._whitened

    @cached_property
    def leverage(self) -> Array:
        own = row_norms_squared(self.q) + times(self.solver.variances, self.row_information)
        return np.minimum(times(own, self.weights.cases, -1), 1.0)

    def eta_variance(self, rows: Array) -> Array:
        return super().eta_variance(rows) + self.scale * self.solver.variances[rows]

    def centred(self, values: Array) -> Array:
        return values - self.part.spread(self._taken_up(values))

    @cached_property
    def effects(self) -> Array:
        return self._taken_up(self.eta - self.fixed_eta)

    def _variances_of(self, groups: Groups) -> Array:
        return groups.z @ self.solver.inverses  # type: ignore[attr-defined]

    def null_deviance(self, has_constant: bool) -> float:
        """With the absorbed effects alone."""
        return self.on(np.zeros((len(self.y), 1))).deviance

    def summaries(self, explained: Explained) -> dict[str, float]:
        overall = explained._replace(
            null_deviance=Fit.of(
                self.x[:, :1] ** 0, self.y, self.family, True, self.weights, None, self.offset
            ).deviance,
            constants=1,
        )
        within = 1 - explained.deviance / explained.null_deviance
        return super().summaries(overall) | {"r2_within": within, "absorbed_effects": self.absorbed}

    def equations(self) -> Equations:
        return replace(super().equations(), rank=self.rank + self.absorbed, for_clusters=self._for_clusters)

    def _crossing(self, *clusters: Array) -> list[int]:
        return [k for k, is_nested in enumerate(self.part.within(*clusters)) if not is_nested]

    def _for_clusters(self, *clusters: Array) -> float:
        """As fixest has it: effects within clusters cost no degrees of freedom."""
        spent = self.rank + 1 + sum(self.groups.groupings[k].size - 1 for k in self._crossing(*clusters))
        return (self.n - 1) / max(self.n - spent, 1)

    def row_scores(self, directions: Array, residuals: Array) -> RowScores:
        return replace(super().row_scores(directions, residuals), beside=self._beside)

    def _beside(self, cluster: Array) -> tuple[Array, float]:
        """Effects within clusters leave CR2 as it is (Pustejovsky and Tipton 2018), so only the others are needed."""
        every, rows = self.groups.groupings, len(self.y)
        crossing = [every[k] for k in self._crossing(cluster)]
        levels = sum(each.size for each in crossing)
        if not 0 < levels <= min(MOST_CROSSING_LEVELS, MOST_CROSSING_CELLS / rows):
            left = self.df_resid
            return np.zeros((rows, 0)), (left + min(levels, self.absorbed)) / max(left, 1)
        dummies = Groups(tuple(crossing), True).z.toarray(order="F")
        weights = Weights(precision=self.row_information)
        if nested := tuple(each for each in every if each not in crossing):
            part = AbsorbedPart(Groups(nested, True))
            basis = _within(dummies, weights, part, part.under(weights.prior))
        else:
            basis = orthonormalise(dummies, weights.prior, False)
        return times(basis.matrix, weights.prior, 0.5), 1.0

    def share_left(self, column: Array) -> float:
        """Of a column's variance, once the effects are taken out."""
        weights = self.row_information
        whole = total((column - np.average(column, weights=weights)) ** 2, weights)
        return total(self.centred(column) ** 2, weights) / whole if whole else 0.0
