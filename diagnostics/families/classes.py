"""What the families of several classes share. They have one linear predictor fewer than they have classes."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from diagnostics.data import limits
from diagnostics.data.weights import Weights, in_proportion
from diagnostics.design.encoding import unique_names
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.families.base import Assumption, Family
from diagnostics.families.links import LOGIT
from diagnostics.families.outcome import Outcome
from diagnostics.numerics.arrays import Array
from diagnostics.spec import Spec
from diagnostics.text.wording import listing, quoted

MOST_CLASSES = 30


def classes_of(name: str, value: Value, family: str) -> Labels:
    classes = Labels.of(value)
    if not 2 < len(classes.levels) <= MOST_CLASSES:
        raise DiagnosticsError(
            f"The {family} family needs an outcome with 3 to {MOST_CLASSES} classes, and {quoted(name)} has "
            f"{len(classes.levels):,}: {listing(map(quoted, classes.levels))}."
        )
    return classes


@dataclass(frozen=True)
class SeveralClasses(Family):
    """`mean` gives each class's probability. An offset is added to every linear predictor."""

    link = LOGIT
    assumes = frozenset([Assumption.RISKS, Assumption.OVERLAP])

    def layout(self, outcome: Outcome, design: Design, spec: Spec) -> Layout:
        if not design.intercept:
            raise DiagnosticsError(
                f"A model of the {self.name} family needs its intercepts; leave '- 1' out of the formula."
            )
        terms = {term.name: term for term in design.terms}
        for name in spec.nonproportional:
            if name not in terms:
                raise unknown("term", name, terms)
        free = [column for name in spec.nonproportional for column in terms[name].columns]
        layout = self.coefficients(outcome, design.names, free)
        limits.require_within(
            len(layout.names), limits.DESIGN_COLUMNS, "The model", "coefficients", "Merge classes or levels."
        )
        return replace(layout, names=unique_names(list(layout.names)))

    @abstractmethod
    def coefficients(self, outcome: Outcome, names: tuple[str, ...], free: list[int]) -> Layout:
        """`free` lists design columns that the user wants to have a coefficient at each boundary."""

    @abstractmethod
    def null_predictors(self, counts: Array) -> Array:
        """Those that give each class its share of `counts`."""

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        """Each row's score, and the entries j ≤ k of its observed information that are not zero."""

    @abstractmethod
    def margins(self, y: Array, classes: int) -> tuple[Array, Array, Array]:
        """The combinations of a row's linear predictors that its likelihood rises with.

        Gives for each the row, the rival class, and the combination.
        """

    def chance_of_copies(self, y: Array, eta: Array, scale: float, sizes: Array) -> Array:
        return (self.mean(eta) ** sizes[:, None]).sum(axis=1)

    def mean_and_slopes(self, eta: Array) -> tuple[Array, Array]:
        slopes = [(self.mean(eta + step) - self.mean(eta - step)) / 2e-5 for step in 1e-5 * np.eye(eta.shape[1])]
        return self.mean(eta), np.array([slope.T for slope in slopes]).T

    def score(self, y: Array, eta: Array) -> Array:
        return self.derivatives(y, eta)[0]

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return -2 * np.log(self.mean(eta)[np.arange(len(y)), y.astype(int)].clip(1e-300, np.inf))

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> tuple[Array, Array]:
        chances, own = self.mean(eta), (np.arange(len(y)), y.astype(int))
        upper = chances.cumsum(axis=1)[own]
        return upper - chances[own], upper

    def informants(self, outcome: Outcome, y: Array, offset: Array | None) -> Array:
        return super().informants(outcome, 1.0 * (y[:, None] == np.arange(1, len(outcome.labels))), offset)

    def units_per_parameter(self, y: Array, weights: Weights) -> tuple[float, str]:
        counts = np.bincount(y.astype(int), weights.cases)
        return counts.sum() - counts.max(), "rows outside the commonest class"


def single_cases(y: pd.Series, x: pd.DataFrame, weights: Weights) -> Array:
    """The rows that statsmodels needs, since its models of several classes take no weights."""
    most = limits.SINGLE_CASE_CELLS // x.shape[1]
    if weights.sampling is not None or (weights.cases is not None and weights.cases.sum() > most):
        raise DiagnosticsError("statsmodels has no model of several classes with such weights.")
    return np.arange(len(y)) if weights.cases is None else in_proportion(weights.cases, np.arange(len(y)), most)
