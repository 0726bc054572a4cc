"""What a family of models must say about itself. Checks ask these questions and never ask for its name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str
    y: Array
    labels: tuple[str, ...] = ()
    """For classes: the label of 0, of 1, and so on."""

    @property
    def event(self) -> str | None:
        return self.labels[1] if len(self.labels) == 2 else None

    def encode(self, value: Value) -> Array:
        """Other rows' outcomes on the same coding; NaN for a label that is not known."""
        if self.labels:
            value = Labels.of(value).recoded(self.labels)
        return np.where(value.codes < 0, np.nan, value.codes) if isinstance(value, Labels) else value


class Family(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    checks: ClassVar[tuple[str, ...]]
    estimators: ClassVar[tuple[str, ...]]
    has_scale: ClassVar[bool] = False
    """Whether an error variance is estimated, which calls for t and F instead of z and chi-squared."""
    is_binary: ClassVar[bool] = False
    link_name: ClassVar[str]
    ratio_name: ClassVar[str | None] = None
    """What an exponentiated coefficient is called."""

    @abstractmethod
    def encode(self, name: str, value: Value, event: object) -> Outcome: ...

    @abstractmethod
    def maximise(self, y: Array, basis: Array, weights: Array | None, start: Array | None) -> tuple[Array, bool]:
        """The coefficients of a nearly orthonormal basis, and whether the search converged."""

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def working_weights(self, eta: Array) -> Array | None:
        """The information in each row about its linear predictor; None when all are equal."""

    @abstractmethod
    def pearson(self, y: Array, eta: Array) -> Array: ...

    @abstractmethod
    def unit_deviance(self, y: Array, eta: Array) -> Array: ...

    @abstractmethod
    def log_likelihood(self, y: Array, eta: Array, weights: Array | None) -> float: ...

    @abstractmethod
    def r_squared(self, y: Array, mean: Array, deviance: float, null: float, df: tuple[int, int]) -> dict[str, float]:
        """`df` holds the null and the residual degrees of freedom."""

    @abstractmethod
    def statsmodels_results(
        self, y: pd.Series, x: pd.DataFrame, weights: Array | None, estimate: Array, root: Array
    ) -> Any:
        """A results object in the user's units. `root @ root.T` is the unscaled covariance."""

    def ratio_of(self, outcome: Outcome, prefix: str) -> str:
        """What an exponentiated coefficient multiplies. `prefix` is what its name has before the design column's."""
        return f"the mean {outcome.name}"

    def link(self, mean: Array) -> Array:
        return mean

    def units_per_parameter(self, y: Array) -> tuple[float, str]:
        """The amount of information that limits how many parameters can be estimated, and its name."""
        return len(y), "rows"

    def chance_of_same_outcome(self, y: Array, mean: Array, scale: float) -> Array:
        """For each row, the chance that another row with its predictors has exactly its outcome."""
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        step = np.median(np.diff(values))
        by_rounding = step / np.sqrt(2 * np.pi * max(scale, np.finfo(float).tiny))
        return np.minimum(1.0, np.maximum(by_rounding, counts[codes] / len(y)))
