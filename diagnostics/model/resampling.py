"""Bootstrap resamples that are drawn when they are needed, in any process, and are the same in any order."""

from dataclasses import dataclass

import numpy as np

from diagnostics.arrays import Array


@dataclass(frozen=True, eq=False)
class Resample:
    units: Array
    """For each row, the unit that it is drawn with: itself, or its cluster."""
    generator: np.random.Generator
    state: object

    def counts(self) -> Array:
        """How often each row is drawn."""
        size = int(self.units.max()) + 1
        self.generator.bit_generator.state = self.state  # type: ignore[assignment]
        return np.bincount(self.generator.integers(size, size=size), minlength=size)[self.units]


def resamples(units: Array, wanted: int, seed: int) -> list[Resample]:
    generator, size, found = np.random.default_rng(seed), int(units.max()) + 1, []
    for _ in range(wanted):
        found.append(Resample(units, generator, generator.bit_generator.state))
        generator.integers(size, size=size)
    return found
