"""Folds and bootstrap resamples, of rows, of clusters, or of the cases within rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from diagnostics.data.weights import Weights, at, times
from diagnostics.design.survey import Survey
from diagnostics.numerics.arrays import Array

Draw = Callable[[np.random.Generator], Array]
"""Gives the cases that each row has in one resample."""


class Subset(NamedTuple):
    rows: Array
    cases: Array | None = None
    """How many of each row's cases, if not all."""

    def weights(self, of_all: Weights) -> Weights:
        own = of_all.take(self.rows)
        return own if self.cases is None else replace(own, cases=self.cases)

    def some(self, chosen: Array | slice) -> "Subset":
        return Subset(self.rows[chosen], at(self.cases, chosen))

    def in_order(self) -> "Subset":
        """Rows are copied several times sooner in the order in which they lie."""
        return Subset(np.sort(self.rows)) if self.cases is None else self.some(np.argsort(self.rows))

    @classmethod
    def holding(cls, rows: Array, cases: Array) -> "Subset":
        held = np.flatnonzero(cases > 0)
        return cls(rows.take(held), cases.take(held).astype(float))


Fold = tuple[Subset, Subset]
"""What is learnt from, and what is tested on."""


def folds_of_rows(rows: Array, fold: Array) -> list[Fold]:
    return [(Subset(rows[fold != k]), Subset(rows[fold == k])) for k in np.unique(fold)]


def folds_of_cases(rows: Array, cases: Array, shares: Array, rng: np.random.Generator) -> list[Fold]:
    """Each case goes to a fold at random. Holding out a whole row of a table would hold out all who had its outcome."""
    dealt = rng.multinomial(np.round(cases[rows]).astype(np.int64), shares)
    return [(Subset.holding(rows, dealt.sum(axis=1) - own), Subset.holding(rows, own)) for own in dealt.T if own.any()]


def of_units(units: Array, cases: Array | None = None) -> Draw:
    """`units` says for each row what it is drawn with: itself, or its cluster."""
    size = int(units.max()) + 1
    return lambda rng: times(np.bincount(rng.integers(size, size=size), minlength=size).take(units), cases)


def of_rows(order: Array, cases: Array | None) -> Draw:
    """In an order of the rows' own, so that the result does not depend on how the file is sorted."""
    back = np.argsort(order)
    if cases is None:
        return of_units(back)
    return lambda rng: rng.multinomial(round(cases.sum()), cases[order] / cases.sum())[back]


def _within_strata(survey: Survey, rng: np.random.Generator) -> Array:
    sizes, by_stratum = np.bincount(survey.strata), np.argsort(survey.strata, kind="stable")
    strata = np.repeat(np.arange(len(sizes)), sizes - 1)
    drawn = by_stratum[(np.cumsum(sizes) - sizes)[strata] + rng.integers(sizes[strata])]
    return (np.bincount(drawn, minlength=len(by_stratum)) * (sizes / (sizes - 1))[survey.strata])[survey.units]


def of_survey(survey: Survey) -> Draw:
    """Rao and Wu's (1988): one unit fewer than each stratum has, scaled up to make good the loss."""
    return partial(_within_strata, survey)


@dataclass(frozen=True, eq=False)
class Resample:
    """It is drawn when it is needed, in any process, and is the same in any order."""

    draw: Draw
    generator: np.random.Generator
    state: object

    def counts(self) -> Array:
        self.generator.bit_generator.state = self.state  # type: ignore[assignment]
        return self.draw(self.generator)


def resamples(draw: Draw, wanted: int, seed: int) -> list[Resample]:
    generator, found = np.random.default_rng(seed), []
    for _ in range(wanted):
        found.append(Resample(draw, generator, generator.bit_generator.state))
        draw(generator)
    return found
