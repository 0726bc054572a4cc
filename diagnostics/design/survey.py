"""A survey's design: sampling units, drawn with replacement within strata."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.text.wording import agree, label, listing, quoted


@dataclass(frozen=True, eq=False)
class Survey:
    units: Array
    """Each row's sampling unit."""
    strata: Array
    """Each unit's stratum. Units whose rows are left out of the model stay in the design, as for a subpopulation."""

    @classmethod
    def of(cls, rows: int, clusters: pd.Series | None, strata: pd.Series | None) -> "Survey":
        """A cluster's label need be unique only within its stratum. Without clusters, each row is a unit."""
        layers, names = (np.zeros(rows, dtype=int), [""]) if strata is None else pd.factorize(strata, sort=True)
        own = np.arange(rows) if clusters is None else pd.factorize(clusters, sort=True)[0]
        _, first, units = np.unique(layers * rows + own, return_index=True, return_inverse=True)
        lonely = [quoted(label(names[k])) for k in np.flatnonzero(np.bincount(layers[first]) == 1)]
        if lonely and strata is not None:
            unit = "row" if clusters is None else f"value of {quoted(clusters.name)}"
            raise DiagnosticsError(
                f"In {quoted(strata.name)}, the {agree(lonely, 'stratum', 'strata')} {listing(lonely)} "
                f"{agree(lonely, 'has', 'have')} only one sampling unit (one {unit}), from which no variance can be "
                "estimated. Merge each such stratum with a similar one. If you filtered the survey, pass all its rows "
                "and choose the subpopulation with `where`."
            )
        return cls(units, layers[first])

    def take(self, rows: Array) -> "Survey":
        return replace(self, units=self.units[rows])

    def df(self, rows: Array | slice = slice(None)) -> int:
        """Units less strata, among those that have rows, as survey::degf."""
        present = np.bincount(self.units[rows], minlength=len(self.strata)) > 0
        return int(present.sum() - np.count_nonzero(np.bincount(self.strata[present])))

    def deviations(self, scores: Array) -> Array:
        """A row for each unit, whose cross-products are the variance of the sum of `scores`."""
        totals, sizes = group_sums(scores, self.units, len(self.strata)), np.bincount(self.strata)
        centred = totals.T - (group_sums(totals, self.strata).T / sizes)[..., self.strata]
        return (centred * np.sqrt(sizes / np.maximum(sizes - 1, 1))[self.strata]).T
