"""How rows are related: in clusters, in time, or both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from diagnostics.data.weights import Weights, times
from diagnostics.design.survey import Survey
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.text.wording import quoted


@dataclass(frozen=True, eq=False)
class Dependence:
    cluster: Array | None = None
    time: Array | None = None
    """The rank of each row's time; rows at the same time share one."""
    crossed: Array | None = None
    """A second kind of cluster."""
    copies: Array | None = None
    """Where rows were copied, a code that copies share."""
    survey: Survey | None = None

    @classmethod
    def of(cls, cluster: pd.Series | None, order: pd.Series | None) -> "Dependence":
        codes = None if cluster is None else pd.factorize(cluster, sort=True)[0]
        if cluster is not None and codes is not None and codes.max() == 0:
            raise DiagnosticsError(f"The cluster column {quoted(cluster.name)} has the same value in every row.")
        return cls(codes, None if order is None else time_ranks(order))

    def take(self, rows: Array) -> "Dependence":
        return replace(self._each(lambda codes: codes[rows]), survey=self.survey and self.survey.take(rows))

    def _each(self, change: Callable[[Array], Array]) -> "Dependence":
        every = {name: getattr(self, name) for name in ("cluster", "time", "crossed", "copies")}
        return replace(self, **{name: change(codes) for name, codes in every.items() if codes is not None})  # type: ignore[arg-type]

    def clusters_for(self, option: str) -> Array:
        if self.cluster is None:
            raise DiagnosticsError(f"{option} needs `cluster`.")
        return self.cluster

    def times_for(self, option: str) -> Array:
        if self.time is None:
            raise DiagnosticsError(f"{option} needs `order`.")
        return self.time

    def renumbered(self) -> "Dependence":
        return self._each(lambda codes: np.unique(codes, return_inverse=True)[1])

    @cached_property
    def blocks(self) -> Array | None:
        """Groups of rows that are nearly independent of each other: clusters, stretches of time, or copies."""
        if self.cluster is not None or self.time is None:
            return self.copies if self.cluster is None else self.cluster
        return self.time // max(1, int(np.sqrt(self.time.max() + 1) / 1.5))

    def design_effect(self, scores: Array, weights: Weights) -> float:
        """By how much related rows and unequal sampling inflate the variance of the sum of `scores`; never below 1."""
        if (self.blocks is None and weights.sampling is None) or not np.any(scores):
            return 1.0
        totals = scores if self.blocks is None else group_sums(scores, self.blocks)
        return max(1.0, float(np.sum(totals**2) / np.sum(times(scores**2, weights.multiplicity, -1))))


def time_ranks(order: pd.Series) -> Array:
    if isinstance(order.dtype, pd.CategoricalDtype) and not order.cat.ordered:
        texts = order.cat.remove_unused_categories().cat.categories.astype(str)
        # Only periods that begin with the year and have one width, such as 1967q1, sort into time order.
        if not (texts.str.match(r"\d{4}").all() and texts.str.len().nunique() == 1):
            raise DiagnosticsError(
                f"The order column {quoted(order.name)} holds text whose order in time is not certain. "
                "Give numbers, or dates that begin with the year, such as 2024-01-31."
            )
        order = order.astype(str)
    ranks = pd.factorize(order, sort=True)[0]
    if ranks.max() == 0:
        raise DiagnosticsError(f"The order column {quoted(order.name)} has the same value in every row.")
    return ranks
