"""Estimating equations: all that a covariance needs to know of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from diagnostics.data.weights import Weights, times
from diagnostics.fitting.estimates import Estimates
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import weighted_gram

# A row with more leverage than this fixes a coefficient by itself, and its residual says nothing.
FULL_LEVERAGE = 1 - 1e-8


@dataclass(frozen=True, eq=False)
class RowScores:
    """In coordinates where the bread is the identity. A row's score is that of all its cases."""

    directions: Array
    residuals: Array
    """A row's score is its direction times this."""
    slopes: Callable[[], Array]
    """The scores in the linear predictors, a column for each."""
    leverage: Callable[[], Array]
    """Of one case."""
    roots: Callable[[], list[Array]] | None = field(default=None, kw_only=True)
    """What `information` gives, where that is not the directions."""
    beside: Callable[[Array], tuple[Array, float]] | None = field(default=None, kw_only=True)
    """Given clusters: the directions of absorbed effects that cross them, and what makes up for any left out."""

    @property
    def scores(self) -> Array:
        return self.directions * self.residuals[:, None]

    def information(self) -> list[Array]:
        """Matrices with a line for each row. A row's information is the sum of its lines' outer products."""
        return self.roots() if self.roots else [self.directions]

    def squares(self, cases: Array | None, leverage_power: int = 0, scale: float = 0.0) -> Array:
        """The sum of each case's squared score, over a power of 1 − leverage.

        A row that fits itself has no residual to go by, so it is given the common variance, `scale`.
        """
        variances = times(self.residuals**2, cases, -1)
        if leverage_power:
            leverage = self.leverage()
            corrected = variances / np.maximum(1 - leverage, 1e-16) ** leverage_power
            variances = np.where(leverage < FULL_LEVERAGE, corrected, scale)
        return weighted_gram(self.directions, variances)


@dataclass(frozen=True, eq=False)
class Equations:
    estimate: Array
    root: Array
    """`root @ root.T` is the bread, the inverse of the equations' slope. Rows without an estimate are NaN."""
    by_row: Callable[[], RowScores]
    x: Array
    weights: Weights
    n: int
    rank: int
    scale: float = 1.0
    df: float = np.inf
    small_sample: float = 1.0
    """What R's sandwich package multiplies a clustered variance by, besides G / (G − 1)."""
    for_clusters: Callable[..., float] | None = field(default=None, kw_only=True)
    """The same, where it depends on the clusters."""
    deviance: float = np.nan
    least_meat: float = 0.0
    """Where the scores are known to understate the variance, the share of the model's own that it must reach."""

    @property
    def model_root(self) -> Array:
        return self.root * np.sqrt(self.scale)

    def model_based(self, method: str) -> Estimates:
        return Estimates.wald(self.estimate, self.model_root, self.df, method)
