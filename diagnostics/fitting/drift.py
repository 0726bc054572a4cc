"""How a Cox model's coefficients change with time, by score tests as in R's cox.zph (Grambsch and Therneau 1994)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from diagnostics.fitting.cox import CoxFit
from diagnostics.fitting.estimates import Test
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms


class Change(NamedTuple):
    """Of some coefficients, in proportion to the share of rows that have had the event."""

    test: Test
    slopes: Array
    covariance: Array
    moves: Array
    """What allowing for it would do to every coefficient."""


@dataclass(frozen=True, eq=False)
class Drift:
    fit: CoxFit

    @cached_property
    def times(self) -> Array:
        """Of each turn."""
        return self.fit.pieces.sets.moment_times[self.fit.risks.ties.moment]

    @cached_property
    def clock(self) -> Array:
        """At each turn, one less the Kaplan-Meier survival of all rows just before it."""
        fit = self.fit
        pooled = (
            fit.spells.sets(fit.y, pooled=True)
            if fit.spells.has_periods or fit.spells.stratum.any()
            else fit.pieces.sets
        )
        passed = np.searchsorted(pooled.moment_times, self.times * (1 - 1e-7))
        return 1 - np.r_[1, pooled.survival(fit.weights.cases)][passed]

    @cached_property
    def _to_columns(self) -> Array:
        """From the basis to the design's kept columns, each scaled."""
        inverse = np.linalg.inv(self.fit.basis.transform)
        return inverse / row_norms(inverse.T)

    @cached_property
    def units(self) -> Array:
        """What each column was divided by."""
        return row_norms(np.linalg.inv(self.fit.basis.transform).T)

    def information(self, by_turn: Array | None) -> Array:
        fit = self.fit
        return self._to_columns.T @ fit.risks.information(fit.basis.matrix, fit.means, by_turn) @ self._to_columns

    @cached_property
    def residuals(self) -> Array:
        """Schoenfeld's, weighted, for the scaled columns."""
        fit, events = self.fit, self.fit.pieces.sets.events
        return fit.risks.schoenfeld(fit.basis.matrix, fit.means) @ self._to_columns * fit.risks.weights[events, None]

    def score(self, by_turn: Array) -> Array:
        return self.fit.risks.ties.at_events(by_turn) @ self.residuals

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        clock = self.clock - np.average(self.clock, weights=self.fit.risks.ties.weights)
        across = self.information(clock + 1) - (plain := self.information(None))
        passed_on = np.linalg.solve(plain, across)
        # The score of the coefficients themselves is not zero under Firth's penalty.
        score = self.score(clock) - self.residuals.sum(axis=0) @ passed_on
        return score, self.information(clock**2) - across @ passed_on, passed_on

    def places(self, columns: range | list[int]) -> Array:
        return np.flatnonzero(np.isin(self.fit.basis.kept, columns))

    def of(self, columns: range | list[int]) -> Change:
        (score, information, passed_on), own = self._moments, self.places(columns)
        values, vectors = np.linalg.eigh(information[np.ix_(own, own)])
        known = values > 1e-10 * self.fit.total_weight / self.fit.risks.weights.sum()
        inverse = (vectors[:, known] / values[known]) @ vectors[:, known].T
        slopes, units = inverse @ score[own], self.units[own]
        moves = self.fit.spread_out(-passed_on[:, own] @ slopes / self.units)
        return Change(
            Test(float(score[own] @ slopes), int(known.sum())), slopes / units, inverse / np.outer(units, units), moves
        )

    def within(self, columns: range | list[int], begin: float, end: float) -> tuple[Array, Array]:
        """How far these coefficients are off in one period, by one step from the fit; and the covariance of that."""
        inside, own = 1.0 * ((begin < self.times) & (self.times <= end)), self.places(columns)
        inverse, units = np.linalg.pinv(self.information(inside)[np.ix_(own, own)], 1e-10), self.units[own]
        return inverse @ self.score(inside)[own] / units, inverse / np.outer(units, units)
