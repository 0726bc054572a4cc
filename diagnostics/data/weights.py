"""What each row stands for. No row is ever written out for its weight."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from diagnostics.numerics.arrays import Array


def product(*factors: Array | None) -> Array | None:
    """Of those that are given; None stands for ones."""
    given = [factor for factor in factors if factor is not None]
    return reduce(np.multiply, given) if given else None


def at(values: Array | None, rows: Any) -> Array | None:
    return None if values is None else values[rows]


def times(values: Array, weights: Array | None, power: float = 1) -> Array:
    """Each row of `values` by its weight to some power."""
    return values if weights is None else (values.T * (weights if power == 1 else weights**power)).T


def total(values: Array, weights: Array | None) -> float:
    return float(values.sum() if weights is None else weights @ values)


class Individuals(NamedTuple):
    """Rows whose cases have one outcome each. A row of trials gives its successes and its failures."""

    rows: Array
    y: Array
    weights: "Weights"


@dataclass(frozen=True, eq=False)
class Weights:
    """Each is None where all rows have 1."""

    cases: Array | None = None
    """How many identical, independent cases a row holds."""
    trials: Array | None = None
    """How many trials a row's proportion is of. The row is still one observation."""
    precision: Array | None = None
    sampling: Array | None = None
    """The share of the population that a row stands for, with a mean of 1."""
    kept: Array | None = None
    """A mask. A row that is set aside keeps its place, so all fits line up."""

    @cached_property
    def prior(self) -> Array | None:
        """What multiplies each row's part in the likelihood."""
        return product(self.multiplicity, self.row_precision, None if self.kept is None else 1.0 * self.kept)

    @cached_property
    def multiplicity(self) -> Array | None:
        """How many observations a row counts as, when their distribution is described."""
        return product(self.cases, self.sampling)

    @cached_property
    def row_precision(self) -> Array | None:
        """One observation's variance goes as one over this."""
        return product(self.trials, self.precision)

    @cached_property
    def heads(self) -> Array | None:
        """How many single cases or trials lie behind a row."""
        return product(self.cases, self.trials)

    @cached_property
    def mass(self) -> Array | None:
        """The weight of a row in an average over the population."""
        return product(self.heads, self.sampling)

    @cached_property
    def inefficiency(self) -> float:
        """Kish's factor: by how much unequal sampling weights inflate the variance of a mean."""
        return 1.0 if self.sampling is None else float(np.mean(self.sampling**2) / np.mean(self.sampling) ** 2)

    def count(self, rows: Array) -> int:
        """The observations in a mask of rows."""
        return int(np.count_nonzero(rows) if self.cases is None else round(float(self.cases @ rows)))

    def take(self, rows: Array) -> "Weights":
        return Weights(*(at(getattr(self, field.name), rows) for field in fields(self)))

    def followed_by(self, other: "Weights", rows: int) -> "Weights":
        """With as many more rows, which have weights of 1 where `other` has none."""
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Weights(*(None if own is None else np.r_[own, times(np.ones(rows), more)] for own, more in pairs))

    def keeping(self, rows: Array) -> "Weights":
        return replace(self, kept=rows if self.kept is None else self.kept & rows)

    def normalised(self) -> "Weights":
        """With sampling weights whose mean is 1 again among the rows that are left."""
        if self.sampling is None:
            return self
        return replace(self, sampling=self.sampling / np.average(self.sampling, weights=self.kept))

    def more_precise(self, factors: Array) -> "Weights":
        return replace(self, precision=product(self.precision, factors))

    def individuals(self, y: Array) -> Individuals:
        if self.trials is None:
            return Individuals(np.arange(len(y)), y, self)
        rows, outcomes = np.repeat(np.arange(len(y)), 2), np.tile([1.0, 0.0], len(y))
        counts = np.round(np.column_stack([y, 1 - y]) * np.asarray(self.heads)[:, None]).ravel()
        some = counts > 0
        return Individuals(rows[some], outcomes[some], replace(self.take(rows[some]), cases=counts[some], trials=None))


def in_proportion(weights: Array | None, order: Array, most: int) -> Array:
    """At most `most` positions at even steps through `order`, each as often as its weight says.

    For what can only take single cases, such as a scatter plot. Up to `most` cases, each appears exactly once.
    """
    if weights is None:
        return order if len(order) <= most else order[np.linspace(0, len(order) - 1, most).astype(int)]
    ends = np.cumsum(weights[order])
    size = int(np.clip(round(ends[-1]), 1, most))
    return order[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]
