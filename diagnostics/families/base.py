"""What a family of models must say about itself. Checks ask these questions and never ask for its name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.layout import Layout

COMMON_CHECKS = (
    "multicollinearity",
    "linearity",
    "independence",
    "influence",
    "deviance",
    "sample_size",
    "missing_data",
    "leakage",
)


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


@dataclass(frozen=True)
class Coding:
    """What the user said about the outcome's classes."""

    event: object = None
    levels: tuple[str, ...] | None = None
    """The classes in order, if the user or the file gave one."""
    reference: object = None


class Family(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    checks: ClassVar[tuple[str, ...]]
    estimators: ClassVar[tuple[str, ...]]
    options: ClassVar[tuple[str, ...]] = ()
    """The keywords of `diagnose` that only some families take, and this one does."""
    has_scale: ClassVar[bool] = False
    """Whether an error variance is estimated, which calls for t and F instead of z and chi-squared."""
    is_binary: ClassVar[bool] = False
    takes_numbers: ClassVar[bool] = False
    """Whether its outcome is an amount, and not a class."""
    extra_parameters: ClassVar[int] = 0
    """Parameters besides the coefficients, as AIC counts them."""
    link_name: ClassVar[str]
    ratio_name: ClassVar[str | None] = None
    """What an exponentiated coefficient is called."""

    @property
    def described(self) -> str:
        """The title with its article, for the middle of a sentence."""
        name = self.title.lower().replace("poisson", "Poisson")
        return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"

    @abstractmethod
    def encode(self, name: str, value: Value, coding: Coding) -> Outcome: ...

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def unit_deviance(self, y: Array, eta: Array) -> Array: ...

    def cumulative(self, y: Array, eta: Array) -> tuple[Array, Array] | None:
        """For a discrete outcome, the probabilities of less than y, and of y or less."""
        return None

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        """What an exponentiated coefficient with this loading multiplies."""
        return f"the mean {outcome.name}"

    def units_per_parameter(self, y: Array) -> tuple[float, str]:
        """The amount of information that limits how many parameters can be estimated, and its name."""
        return len(y), "rows"

    def r_squared(self, y: Array, mean: Array, deviance: float, null: float, df: tuple[int, int]) -> dict[str, float]:
        """`df` holds the null and the residual degrees of freedom."""
        cox_snell = -np.expm1((deviance - null) / len(y))
        return {
            "r2_mcfadden": 1 - deviance / null,
            "r2_cox_snell": cox_snell,
            "r2_nagelkerke": cox_snell / -np.expm1(-null / len(y)),
        }


class SingleIndex(Family):
    """A family with one linear predictor: a generalised linear model."""

    @abstractmethod
    def maximise(
        self, y: Array, basis: Array, weights: Array | None, start: Array | None, offset: Array | None
    ) -> tuple[Array, bool]:
        """The coefficients of a nearly orthonormal basis, and whether the search converged."""

    @abstractmethod
    def link(self, mean: Array) -> Array: ...

    @abstractmethod
    def working_weights(self, eta: Array) -> Array | None:
        """The information in each row about its linear predictor; None when all are equal."""

    @abstractmethod
    def pearson(self, y: Array, eta: Array) -> Array: ...

    @abstractmethod
    def log_likelihood(self, y: Array, eta: Array, weights: Array | None) -> float: ...

    @abstractmethod
    def statsmodels_results(
        self, y: pd.Series, x: pd.DataFrame, weights: Array | None, offset: Array | None, estimate: Array, root: Array
    ) -> Any:
        """A results object in the user's units. `root @ root.T` is the unscaled covariance."""

    def score(self, y: Array, eta: Array) -> Array:
        """The derivative of each row's log-likelihood in its linear predictor, for a scale of 1."""
        return y - eta

    def sides(self, y: Array) -> Array | None:
        """For each row, the infinity (±1) at which its likelihood is highest, or 0; None if no row has one."""
        return None

    def with_dispersion(self, y: Array, eta: Array) -> "SingleIndex":
        """The family with its own parameter, if it has one, estimated at these linear predictors."""
        return self

    def tolerant(self) -> "SingleIndex":
        """The family to judge the other assumptions under, so that a wrong variance does not mislead them."""
        return self

    def parameters(self) -> dict[str, float]:
        return {}

    def chance_of_same_outcome(self, y: Array, eta: Array, scale: float) -> Array:
        """For each row, the chance that another row with its predictors has exactly its outcome."""
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        bounds = self.cumulative(y, eta)
        if bounds is not None:
            return (
                bounds[1] - bounds[0] if self.is_binary else np.maximum(bounds[1] - bounds[0], counts[codes] / len(y))
            )
        by_rounding = np.median(np.diff(values)) / np.sqrt(2 * np.pi * max(scale, np.finfo(float).tiny))
        return np.minimum(1.0, np.maximum(by_rounding, counts[codes] / len(y)))


@dataclass(frozen=True, eq=False)
class Contrast:
    """A binary question about an outcome of several classes."""

    label: str
    y: Array
    rows: Array
    """A mask of the rows that it is asked of."""
    labels: tuple[str, str]


class SeveralClasses(Family):
    """A family with one linear predictor fewer than it has classes. `mean` gives each class's probability."""

    estimators = ("ml", "ridge")
    link_name = "log-odds"

    @abstractmethod
    def layout(self, outcome: Outcome, names: tuple[str, ...], free: list[int]) -> Layout:
        """`free` lists design columns that the user wants to have a coefficient at each boundary."""

    @abstractmethod
    def null_predictors(self, y: Array, classes: int) -> Array: ...

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        """Each row's score, and the entries j ≤ k of its observed information that are not zero."""

    @abstractmethod
    def margins(self, y: Array, classes: int) -> tuple[Array, Array, Array]:
        """The combinations of a row's linear predictors that its likelihood rises with.

        Gives for each the row, the rival class, and the combination.
        """

    @abstractmethod
    def contrasts(self, outcome: Outcome, apart: Array) -> list[Contrast]:
        """Logistic models that hold if this one does. `apart` masks the classes that are separated."""

    @abstractmethod
    def statsmodels_results(self, y: pd.Series, x: pd.DataFrame, estimate: Array, covariance: Array) -> Any: ...

    def score(self, y: Array, eta: Array) -> Array:
        return self.derivatives(y, eta)[0]

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return -2 * np.log(self.mean(eta)[np.arange(len(y)), y.astype(int)].clip(1e-300, np.inf))

    def cumulative(self, y: Array, eta: Array) -> tuple[Array, Array]:
        chances, own = self.mean(eta), (np.arange(len(y)), y.astype(int))
        upper = chances.cumsum(axis=1)[own]
        return upper - chances[own], upper

    def units_per_parameter(self, y: Array) -> tuple[float, str]:
        return len(y) - np.bincount(y.astype(int)).max(), "rows outside the commonest class"
