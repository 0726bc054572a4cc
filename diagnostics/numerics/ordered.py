"""Order statistics of values that may each count several times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from diagnostics.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Ordered:
    """Reads like the sorted array with each value repeated, which is never made."""

    values: Array
    ends: Array | None = None
    """The running total of the counts."""

    @classmethod
    def of(cls, values: Array, counts: Array | None = None) -> "Ordered":
        if counts is None:
            return cls(np.sort(values))
        order = np.argsort(values)
        return cls(values[order], np.cumsum(counts[order]))

    @property
    def counts(self) -> Array | None:
        return None if self.ends is None else np.diff(self.ends, prepend=0)

    def __len__(self) -> int:
        return len(self.values) if self.ends is None else max(round(self.ends[-1]), 1)

    def __getitem__(self, ranks: Any) -> Any:
        return self.values[ranks if self.ends is None else np.searchsorted(self.ends[:-1], ranks + 0.5)]

    def count_below(self, limits: Array, side: Any = "left") -> Array:
        places = np.searchsorted(self.values, limits, side)
        return places if self.ends is None else np.r_[0, self.ends][places]

    def quantiles(self, probabilities: Any) -> Array:
        """R's default ones."""
        return self._between(np.asarray(probabilities) * (len(self) - 1))

    def bounds(self, probabilities: Any) -> Array:
        """Weibull's quantiles, below which a new value falls with just these chances."""
        return self._between(np.clip(np.asarray(probabilities) * (len(self) + 1) - 1, 0, len(self) - 1))

    def _between(self, position: Array) -> Array:
        below = self[np.floor(position).astype(int)]
        return below + (position % 1) * (self[np.ceil(position).astype(int)] - below)


def median(values: Array, counts: Array | None = None) -> float:
    """np.median selects several positions at once, which is many times slower than one."""
    if counts is not None:
        return float(Ordered.of(values, counts).quantiles(0.5))
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else (parted[half] + parted[:half].max()) / 2)


def mid_ranks(values: Array, counts: Array | None = None) -> Array:
    """From a half up. Equal values share the mean of their ranks."""
    position = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(position, counts)
    return (np.cumsum(sizes) - sizes / 2)[position]


def normal_scores(values: Array, counts: Array | None = None) -> Array:
    return special.ndtri(mid_ranks(values, counts) / (len(values) if counts is None else counts.sum()))


def largest(values: Array, wanted: int, counts: Array | None = None) -> Array:
    """The positions of the largest values, in no order, as far as they hold no more than `wanted` cases."""
    if counts is None:
        return np.argpartition(values, -wanted)[-wanted:] if wanted else np.zeros(0, dtype=int)
    order = np.argsort(-values, kind="stable")
    return order[np.cumsum(counts[order]) <= wanted]


def variance(values: Array, weights: Array | None = None) -> float:
    return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))


def is_two_valued(values: Array) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())
