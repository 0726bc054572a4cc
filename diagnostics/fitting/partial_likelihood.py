"""Cox's partial likelihood at one linear predictor, and all that follows from its risk sets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import weighted_gram
from diagnostics.numerics.risk_sets import Ties


@dataclass(frozen=True, eq=False)
class Risks:
    ties: Ties
    weights: Array
    eta: Array

    @cached_property
    def hazards(self) -> Array:
        """Relative ones."""
        return np.exp(self.eta.clip(-300, 300))

    @cached_property
    def _weighted(self) -> Array:
        return self.hazards * self.weights

    @cached_property
    def totals(self) -> Array:
        return np.maximum(self.ties.sums(self.hazards, self.weights), 1e-300)

    @cached_property
    def steps(self) -> Array:
        """Of the cumulative baseline hazard, at each turn."""
        return self.ties.weights / self.totals

    @cached_property
    def expected(self) -> Array:
        """Each row's expected events."""
        return self.hazards * np.maximum(self.ties.lived(self.steps), 0)

    @property
    def log_likelihood(self) -> float:
        events = self.ties.sets.events
        return float(self.weights[events] @ self.eta[events] - self.ties.weights @ np.log(self.totals))

    @cached_property
    def scores(self) -> Array:
        return self.weights * (self.ties.sets.is_event - self.expected)

    def means(self, columns: Array) -> Array:
        """Among those at risk at each turn."""
        return (self.ties.sums(columns, self._weighted).T / self.totals).T

    def lived(self, values: Array) -> Array:
        """For each row, these values of the turns summed over its expected events."""
        return (self.ties.lived((values.T * self.steps).T).T * self.hazards).T

    def information(self, columns: Array, means: Array, by_turn: Array | None = None) -> Array:
        """The sum of the columns' covariances in the risk sets, each times `by_turn`."""
        rows, turns = (
            (self.expected, self.ties.weights)
            if by_turn is None
            else (self.lived(by_turn), self.ties.weights * by_turn)
        )
        return weighted_gram(columns, self.weights * rows) - weighted_gram(means, turns)

    def between(self, first: Array, first_means: Array, second: Array, second_means: Array) -> Array:
        """The same for one set of columns with another."""
        rows, turns = (self.weights * self.expected)[:, None], self.ties.weights[:, None]
        return np.dot(first.T, second * rows) - np.dot(first_means.T, second_means * turns)

    def schoenfeld(self, columns: Array, means: Array) -> Array:
        """For each row with an event."""
        return columns[self.ties.sets.events] - self.ties.at_events(means)

    def parts(self, columns: Array, means: Array) -> tuple[Array, Array]:
        """Each row's distance from those at risk: at its event, and summed over its expected events."""
        at_events = np.zeros(columns.shape, order="F")
        at_events[self.ties.sets.events] = self.schoenfeld(columns, means)
        return at_events, columns * self.expected[:, None] - self.lived(means)

    def log_determinant_slopes(self, whitened: Array) -> Array:
        """Of the information, in each row's linear predictor. The columns' own information is the identity."""
        means, squares = self.means(whitened), np.einsum("nk,nk->n", whitened, whitened)
        rest = self.lived(2 * np.einsum("tk,tk->t", means, means) - self.means(squares))
        return self.weights * (squares * self.expected - 2 * np.einsum("nk,nk->n", whitened, self.lived(means)) + rest)
