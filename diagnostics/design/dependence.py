"""How rows are related: in clusters, in time, or both."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.wording import quoted


def group_sums(values: Array, groups: Array) -> Array:
    """Sums of a vector, or of each column of a matrix, within groups coded 0, 1, …"""
    if values.ndim == 1:
        return np.bincount(groups, values)
    return np.column_stack([np.bincount(groups, column) for column in values.T])


@dataclass(frozen=True, eq=False)
class Dependence:
    cluster: Array | None = None
    time: Array | None = None
    """The rank of each row's time; rows at the same time share one."""
    crossed: Array | None = None
    """A second kind of cluster."""
    trials: Array | None = None
    """For single trials, the user's row that each belongs to."""
    copies: Array | None = None
    """Where rows were copied, a code that copies share."""

    @classmethod
    def of(cls, cluster: pd.Series | None, order: pd.Series | None) -> "Dependence":
        codes = None if cluster is None else pd.factorize(cluster, sort=True)[0]
        if cluster is not None and codes is not None and codes.max() == 0:
            raise DiagnosticsError(f"The cluster column {quoted(cluster.name)} has the same value in every row.")
        return cls(codes, None if order is None else _time_ranks(order))

    def take(self, rows: Array) -> "Dependence":
        return self._each(lambda codes: codes[rows])

    def _each(self, change: Callable[[Array], Array]) -> "Dependence":
        every = (getattr(self, field.name) for field in fields(self))
        return Dependence(*(None if codes is None else change(codes) for codes in every))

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

    def design_effect(self, scores: Array) -> float:
        """By how much related rows inflate the variance of the sum of `scores`; never below 1."""
        if self.blocks is None or not np.any(scores):
            return 1.0
        return max(1.0, float(np.sum(group_sums(scores, self.blocks) ** 2) / np.sum(scores**2)))


def _time_ranks(order: pd.Series) -> Array:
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
