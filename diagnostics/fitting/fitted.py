"""What every fitted model can do. Nothing outside this package asks which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from diagnostics.data.weights import Weights
from diagnostics.design.groups import Groups
from diagnostics.design.spells import Spells
from diagnostics.families.base import Explained, Family
from diagnostics.fitting.equations import Equations
from diagnostics.fitting.estimates import Estimates
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import Basis


class Reduced(NamedTuple):
    """A model with fewer columns."""

    deviance: float
    rank: int


class Placed(NamedTuple):
    """Rows in the groups of a fit."""

    shift: Array | float
    """What their groups add to the linear predictor."""
    x: Callable[[], Array]
    """Its gradient in the coefficients, since the groups' effects move with those."""
    variance: Callable[[], Array | float]
    """Of the shift, given the coefficients."""
    groups: Groups | None = None

    @property
    def unknown(self) -> dict[str, Array]:
        """For each grouping, a mask of the rows whose group has not been learnt."""
        return {each.name: each.codes < 0 for each in self.groups.groupings} if self.groups else {}


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    x: Array
    y: Array
    family: Family
    weights: Weights
    offset: Array | None
    basis: Basis
    """Of the design."""
    converged: bool = field(default=True, kw_only=True)

    @cached_property
    def active(self) -> Array:
        return np.ones(len(self.y), dtype=bool) if self.weights.kept is None else self.weights.kept

    @cached_property
    def n(self) -> int:
        """The observations: rows, or the cases that they hold."""
        return self.weights.count(self.active)

    @property
    @abstractmethod
    def rank(self) -> int: ...

    @property
    @abstractmethod
    def eta(self) -> Array:
        """The linear predictor, or a column for each."""

    @property
    @abstractmethod
    def coefficients(self) -> Array:
        """NaN where one is aliased."""

    @property
    @abstractmethod
    def deviance(self) -> float: ...

    @property
    def df_resid(self) -> int:
        return self.n - self.rank - self.absorbed

    @property
    def absorbed(self) -> int:
        """The number of effects that are taken out, and are not among the coefficients."""
        return 0

    @property
    def informative(self) -> int:
        """The observations that BIC counts."""
        return self.n

    @property
    def outcomes(self) -> Array:
        """One number for all that was observed of each row."""
        return self.y

    @property
    def variance_parameters(self) -> int:
        return 0

    def placed(self, x: Array, groups: Groups | Spells | None, coefficients: Array) -> Placed:
        """These coefficients may be other than the fit's own."""
        return Placed(0.0, lambda: x, lambda: 0.0)

    def unknown_variances(self, groups: Groups | None) -> Array | float:
        """Of the random effects of rows in new groups."""
        return 0.0

    def own_estimates(self, description: str) -> Estimates:
        """With the errors that hold if the model is right."""
        method = ", ".join(filter(None, [description, "classical standard errors"]))
        return replace(self.equations().model_based(method), is_routine=not description)

    def described(self, description: str) -> str:
        """What is said of its estimator before other errors are named."""
        return description

    def summaries(self, explained: Explained) -> dict[str, float]:
        """The parameters besides the coefficients, and the shares explained."""
        return self.family.parameters(self.scale) | self.family.r_squared(explained)

    @property
    def scale(self) -> float:
        return 1.0

    @property
    def df_inference(self) -> float:
        """Infinite unless a dispersion is estimated, which calls for t and F instead of z and chi-squared."""
        return np.inf

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are rounding error."""
        return False

    @property
    def row_information(self) -> Array | None:
        """How much each row weighs in the fit, where the rows differ and one number can say it."""
        return self.weights.prior

    @property
    def column_root(self) -> Array:
        """A root of the covariance of one coefficient for each kept column of the design, up to a factor."""
        return self.basis.transform

    @property
    @abstractmethod
    def score_along(self) -> Array:
        """One number for each row that follows its fitted value."""

    @cached_property
    def canonical_order(self) -> Array:
        """The rows in an order that depends on neither how they were sorted nor their units."""
        along, ties = self.score_along, () if self.weights.heads is None else (self.weights.heads,)
        return np.lexsort((*ties, np.round((along - along.mean()) / (along.std() or 1), 7), self.y))

    def limit_of_eta(self, separated: Array) -> Array:
        """What the linear predictors tend to where these rows are separated."""
        return self.eta

    @cached_property
    def _saturated(self) -> float:
        return self.family.log_likelihood(self.y, self.weights, 0.0)

    def log_likelihood_at(self, deviance: float) -> float:
        """Of a model for these rows with this deviance. Sampling weights give no likelihood."""
        if self.weights.sampling is not None:
            return np.nan
        if np.isinf(self.df_inference):
            return self._saturated - deviance / 2
        return self.family.log_likelihood(self.y, self.weights, deviance)

    @abstractmethod
    def equations(self) -> Equations: ...

    @abstractmethod
    def reduced(self, columns: Array) -> Reduced:
        """With only these columns of the design."""

    @abstractmethod
    def null_deviance(self, has_constant: bool) -> float: ...

    @abstractmethod
    def resampled(self, rows: Array, cases: Array) -> Array | None:
        """The coefficients if these rows held so many cases; None if they have no finite estimate."""

    @abstractmethod
    def distance_to(self, coefficients: Array) -> float:
        """In standard errors."""

    @abstractmethod
    def by_row(self, eta: Array, labels: tuple[str, ...], is_finite: bool) -> dict[str, Any]:
        """Each row's outcome, its fitted value at `eta`, and its influence."""

    @abstractmethod
    def dfbetas(self) -> Array:
        """Rows by coefficients: how far one case moves each, in standard errors."""

    def prediction_interval(
        self, eta: Array, variance: Array, level: float, precision: Array | None, own_shape: bool
    ) -> Array | None:
        """For new rows, if the family gives one. With `own_shape`, errors are taken to be like the residuals."""
        return None
