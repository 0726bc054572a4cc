"""What a user's fitted model was given. It travels with the data, so that it holds in every refit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Errors:
    """The recipe for a fitted model's standard errors."""

    kind: str
    """'scaled', 'hc', 'cluster', 'newey_west' or 'panel'."""
    name: str
    use_t: bool = False
    scale: float | str | None = None
    """A known dispersion, or 'pearson' or 'deviance' for its estimate."""
    leverage_power: int = 0
    for_parameters: bool = False
    """Whether the variance is corrected for the number of coefficients."""
    for_clusters: bool = False
    """Whether it is corrected for the number of clusters."""
    cluster_df: bool = True
    df: float | None = None
    """Degrees of freedom that do not follow from the data."""
    jackknife: str = ""
    """For clusters: 'crv3' about the estimate, or 'jk' about the mean of the refits."""
    lags: int | None = None
    kernel: Callable[[int], Any] | None = None
    crossed: str | None = None
    """The column of a second kind of cluster."""
    outcome: tuple[str, str] | None = None
    """The outcome and the family that a known dispersion belongs to."""


@dataclass(frozen=True)
class Inherited:
    errors: Errors | None = None
    centred: bool = False
    """Whether the null model has a constant although the formula has none, as in statsmodels for y ~ 0 + g."""
    filled_in: Mapping[str, int] = field(default_factory=dict)
    """How many gaps in each of the user's columns a pipeline filled."""
    rows_filled_in: int = 0
    needs: Mapping[str, str] = field(default_factory=dict)
    """Columns that new rows must have although the user's data did not, each with what it holds."""
