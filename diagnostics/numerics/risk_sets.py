"""Sums over the rows at risk at each event, and over the events that each row was at risk for. Both take one pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diagnostics.numerics.arrays import Array

# As in R's survival, times this near are one, since they differ only by rounding.
TIED_WITHIN = 1.5e-8
MOST_RANKS = 2**16


def _each_column(function: Callable[[Array], Array], values: Array, rows: int) -> Array:
    if values.ndim == 1:
        return function(values)
    found = np.empty((rows, values.shape[1]), order="F")
    for k, column in enumerate(values.T):
        found[:, k] = function(column)
    return found


@dataclass(frozen=True, eq=False)
class RiskSets:
    """A *moment* is a time with an event in a stratum. Each row is at risk for a run of moments."""

    times: Array
    """Every distinct time."""
    start: Array
    stop: Array
    """How many of `times` are at or before a row's."""
    is_event: Array
    stratum: Array

    @classmethod
    def of(cls, start: Array | None, stop: Array, is_event: Array, stratum: Array | None = None) -> "RiskSets":
        every, ranks = np.unique(stop if start is None else np.r_[stop, start], return_inverse=True)
        is_new = np.r_[True, np.diff(every) > TIED_WITHIN * np.abs(every[np.isfinite(every)]).mean()]
        ranks = np.cumsum(is_new)[ranks]
        entered = np.zeros(len(stop), dtype=int) if start is None else ranks[len(stop) :]
        return cls(every[is_new], entered, ranks[: len(stop)], is_event, 0 * entered if stratum is None else stratum)

    def within(self, stratum: Array) -> "RiskSets":
        """With these strata too."""
        return replace(self, stratum=np.unique(self.stratum * (stratum.max() + 1) + stratum, return_inverse=True)[1])

    def _keys(self, stratum: Array, ranks: Array) -> Array:
        return stratum * (len(self.times) + 1) + ranks

    @cached_property
    def moments(self) -> Array:
        keys = np.sort(self._keys(self.stratum, self.stop)[self.is_event])
        return keys[np.diff(keys, prepend=-1) > 0]

    @property
    def moment_times(self) -> Array:
        return self.times[self.moments % (len(self.times) + 1) - 1]

    def _passed(self, stratum: Array, ranks: Array) -> Array:
        """How many moments come up to these. A table is quicker than a search, where it is small."""
        keys, size = self._keys(stratum, ranks), self._keys(self.stratum.max() + 1, np.array(0))
        if size > 5 * keys.size:
            return np.searchsorted(self.moments, keys, "right")
        return np.cumsum(np.bincount(self.moments, minlength=int(size)))[keys]

    def passed(self, stratum: Array, when: Array) -> Array:
        return self._passed(stratum, np.searchsorted(self.times, when, "right"))

    @cached_property
    def first(self) -> Array:
        return self._passed(self.stratum, self.start)

    @cached_property
    def last(self) -> Array:
        """One beyond a row's last moment."""
        return self._passed(self.stratum, self.stop)

    @cached_property
    def _has_entries(self) -> bool:
        return bool(self.first.any())

    @cached_property
    def events(self) -> Array:
        return np.flatnonzero(self.is_event)

    @cached_property
    def event_moments(self) -> Array:
        return self.last[self.events] - 1

    def at_risk(self, values: Array) -> Array:
        """For each moment, the sum over its rows."""
        changes = np.bincount(self.last, values, len(self.moments) + 1)
        if self._has_entries:
            changes -= np.bincount(self.first, values, len(changes))
        return np.cumsum(changes[:0:-1])[::-1]

    def of_events(self, values: Array) -> Array:
        """For each moment, the sum over the rows whose event it is."""
        return np.bincount(self.event_moments, values[self.events], len(self.moments))

    def lived(self, values: Array) -> Array:
        """For each row, the sum over its moments."""
        running = np.concatenate([[0], np.cumsum(values)])
        return running[self.last] - running[self.first] if self._has_entries else running[self.last]

    def survival(self, weights: Array | None = None) -> Array:
        """Kaplan and Meier's, just after each moment, for one stratum."""
        weights = np.ones(len(self.stop)) if weights is None else weights
        return np.cumprod(1 - np.minimum(self.of_events(weights) / np.maximum(self.at_risk(weights), 1e-300), 1))


@dataclass(frozen=True, eq=False)
class Ties:
    """Efron's (1977) way with tied events: they come in turns, and each turn takes a share of them all away."""

    sets: RiskSets
    moment: Array
    gone: Array | None
    """The share that has left before each turn; None without ties."""
    weights: Array
    """The mean weight of a turn's events."""
    counts: Array
    """Of turns at each moment."""

    @classmethod
    def of(cls, sets: RiskSets, weights: Array, cases: Array | None, at_once: bool = False) -> "Ties":
        """`at_once` gives Breslow's way, in which none has left."""
        counts = sets.of_events((weights > 0) * (1.0 if cases is None else cases)).round().astype(int)
        moment = np.repeat(np.arange(len(counts)), counts)
        gone = (np.arange(len(moment)) - (np.cumsum(counts) - counts)[moment]) / counts[moment]
        return cls(
            sets,
            moment,
            gone if gone.any() and not at_once else None,
            sets.of_events(weights)[moment] / counts[moment],
            counts,
        )

    def sums(self, values: Array, weights: Array) -> Array:
        """For each turn, over those at risk; of each column."""

        def one(column: Array) -> Array:
            own = column * weights
            found = self.sets.at_risk(own)[self.moment]
            return found if self.gone is None else found - self.gone * self.sets.of_events(own)[self.moment]

        return _each_column(one, values, len(self.moment))

    def by_moment(self, values: Array) -> Array:
        return _each_column(lambda column: np.bincount(self.moment, column, len(self.counts)), values, len(self.counts))

    def lived(self, values: Array) -> Array:
        """For each row, the sum over the turns, by the share of it that was at risk."""

        def one(column: Array) -> Array:
            found = self.sets.lived(self.by_moment(column))
            if self.gone is not None:
                found[self.sets.events] -= self.by_moment(column * self.gone)[self.sets.event_moments]
            return found

        return _each_column(one, values, len(self.sets.stop))

    def at_events(self, values: Array) -> Array:
        """For each row with an event, the mean over the turns of its moment."""
        return (self.by_moment(values).T / np.maximum(self.counts, 1)).T[self.sets.event_moments]


def _lower_less_higher(places: Array, ranks: Array, weights: Array) -> Array:
    """For each entry, the weight of those at earlier places with a lower rank, less that with a higher one."""
    order = np.argsort(places, kind="stable")
    ranks, weights, found = ranks[order], weights[order], np.zeros(len(order))
    # Two ranks first differ at one bit. Sorting by the bits above it, in turn, keeps each group in order of place.
    for bit in reversed(range(int(ranks.max()).bit_length())):
        above, is_high = ranks >> (bit + 1), ((ranks >> bit) & 1).astype(bool)
        starts = np.maximum.accumulate(np.where(np.diff(above, prepend=above[0]) != 0, np.arange(len(order)), 0))
        low, high = (np.concatenate([[0], np.cumsum(weights * each)]) for each in (~is_high, is_high))
        found += np.where(is_high, low[:-1] - low[starts], high[starts] - high[:-1])
        again = np.argsort(ranks >> bit, kind="stable")
        order, ranks, weights, found = order[again], ranks[again], weights[again], found[again]
    placed = np.empty(len(order))
    placed[order] = found
    return placed


def concordance(sets: RiskSets, risks: Array, weights: Array | None = None) -> tuple[float, Array]:
    """Harrell's C, and each row's part in its error. Beyond 65,536 distinct risks, the nearest count as tied."""
    weights, events, n = np.ones(len(risks)) if weights is None else weights, sets.events, len(risks)
    ranks = np.unique(risks, return_inverse=True)[1]
    ranks = (ranks * min(MOST_RANKS / (ranks.max() + 1), 1)).astype(np.uint16)
    # A row is a rival of the events from its first moment, up to its own.
    edges, both = np.r_[sets.first, sets.last - sets.is_event], np.r_[ranks, ranks, ranks[events]]
    places, signed = np.r_[2 * edges, 2 * sets.event_moments + 1], np.r_[weights, -weights]
    as_event = _lower_less_higher(places, both, np.r_[signed, 0 * events])[2 * n :]
    as_rival = _lower_less_higher(places, both, np.r_[0 * signed, weights[events]])
    net, dying = as_rival[:n] - as_rival[n : 2 * n], sets.of_events(weights)
    pairs = sets.lived(dying)
    net[events] += as_event
    pairs[events] += (sets.at_risk(weights) - 2 * dying)[sets.event_moments]
    if not (whole := weights @ pairs) > 0:
        return np.nan, np.zeros(n)
    somers = weights @ net / whole
    return float(1 + somers) / 2, weights * (net - somers * pairs) / whole
