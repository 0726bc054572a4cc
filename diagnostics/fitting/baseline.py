"""The baseline hazard under some coefficients, and the survival that it gives to any rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from diagnostics.data.weights import Weights, at, times
from diagnostics.design.spells import Spells
from diagnostics.fitting.partial_likelihood import Risks
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums, rows_of
from diagnostics.numerics.risk_sets import RiskSets, Ties


class Steps(NamedTuple):
    """From each time of a grid to the next, by stratum."""

    hazard: Array
    variance: Array
    pull: Array
    """The hazard times the mean design of those at risk, which is how it falls as the coefficients rise."""
    period: Array


@dataclass(frozen=True, eq=False)
class Baseline:
    spells: Spells
    sets: RiskSets
    coefficients: Array
    centre: float
    running: Array
    """At each moment, the sums so far of the hazard, its variance and its pull."""

    @classmethod
    def of(
        cls, spells: Spells, x: Array, y: Array, weights: Weights, offset: Array | None, coefficients: Array
    ) -> "Baseline":
        (sets, row, period), coefficients = spells.pieces(y), np.nan_to_num(coefficients)
        if row is not None:
            x, weights, offset = rows_of(x, row) * spells.acting[period], weights.take(row), at(offset, row)
        prior, eta = times(np.ones(len(x)), weights.prior), x @ coefficients + (0 if offset is None else offset)
        centre = float(np.average(eta, weights=prior))
        risks = Risks(Ties.of(sets, prior, weights.cases, spells.is_breslow), prior, eta - centre)
        by_turn = np.column_stack([np.ones(len(risks.totals)), 1 / risks.totals, risks.means(x)]) * risks.steps[:, None]
        running = np.vstack([np.zeros(by_turn.shape[1]), np.cumsum(risks.ties.by_moment(by_turn), axis=0)])
        return cls(spells, sets, coefficients, centre, running)

    def grid(self, times: Array) -> Array:
        """With the edges of the periods that come before the last of them."""
        return np.unique(np.r_[times, self.spells.edges[1:][self.spells.edges[1:] < times.max()]])

    def steps(self, grid: Array) -> Steps:
        strata = np.arange(len(self.spells.strata))[:, None]
        changes = np.diff(self.running[self.sets.passed(strata, np.r_[-np.inf, grid])], axis=1)
        return Steps(
            changes[..., 0].clip(0),
            changes[..., 1].clip(0),
            changes[..., 2:],
            np.searchsorted(self.spells.edges[1:], grid),
        )

    def _hazards(self, x: Array, offset: Array | float, steps: Steps) -> Array:
        """Rows by times, relative to the baseline."""
        eta = x @ (self.spells.acting * self.coefficients).T + np.reshape(offset, (-1, 1)) - self.centre
        return np.exp(eta.clip(-300, 300))[:, steps.period]

    def by_the_horizon(self, x: Array, stratum: Array) -> tuple[Array, Array, Array]:
        """The log cumulative hazard less the linear predictor; its gradient; and the baseline's part in its error."""
        steps = self.steps(self.grid(np.array([self.spells.horizon])))
        hazards = self._hazards(x, 0.0, steps)
        whole = np.maximum(np.sum(parts := hazards * steps.hazard[stratum], axis=1), 1e-300)
        gradient = x * (parts @ self.spells.acting[steps.period]) - np.einsum(
            "ng,ngk->nk", hazards, steps.pull[stratum]
        )
        variance = np.sum((hazards / whole[:, None]) ** 2 * steps.variance[stratum], axis=1)
        return np.log(whole) - x @ self.coefficients, gradient / whole[:, None], variance

    def survival(self, x: Array, offset: Array | float, stratum: Array, grid: Array) -> Array:
        """Rows by times."""
        steps = self.steps(grid)
        return np.exp(-np.cumsum(self._hazards(x, offset, steps) * steps.hazard[stratum], axis=1))

    def averaged(
        self, x: Array, offset: Array | float, stratum: Array, shares: Array, grid: Array, weights: Array
    ) -> tuple[float, Array, Array]:
        """The rows' mean survival, summed over the grid by `weights`.

        Also its gradient in the coefficients, and in the baseline's own errors, each of which has a variance of 1.
        """
        steps, parts = self.steps(grid), shares[:, None] * self.survival(x, offset, stratum, grid) * weights
        pulls = -np.cumsum(parts[:, ::-1], axis=1)[:, ::-1] * self._hazards(x, offset, steps)
        by_stratum = group_sums(pulls, stratum, len(steps.hazard))
        direct = np.sum(x * ((pulls * steps.hazard[stratum]) @ self.spells.acting[steps.period]), axis=0)
        return (
            float(parts.sum()),
            direct - np.tensordot(by_stratum, steps.pull, 2),
            (by_stratum * np.sqrt(steps.variance)).ravel(),
        )
