"""From a transformed outcome back to its own units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from diagnostics.design.expressions import Labels, evaluate
from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array

INVERSE_POINTS, SMEARED_POINTS = 20_000, 300


def outcome_transform(model: Model) -> tuple[Array, Callable[[Array], Array]] | None:
    """For a transformed numeric outcome, its raw values and the transform."""
    response = model.formula.response
    if response.is_column or not model.family.measure(model.outcome.y).startswith("amounts"):
        return None
    if len(response.variables) > 1:
        raise DiagnosticsError(f"The outcome {response.code} mixes several columns, so it has no units of its own.")
    (name,) = response.variables
    states: dict[str, Any] = {}

    def transform(values: Array) -> Array:
        value = evaluate(response, {name: values}, states)
        return value.codes if isinstance(value, Labels) else value

    raw = model.sample.frame[name].to_numpy(dtype=float)
    transform(raw)
    return raw, transform


@dataclass(frozen=True, eq=False)
class Inverse:
    image: Array
    grid: Array

    @classmethod
    def of(cls, raw: Array, transform: Callable[[Array], Array]) -> "Inverse":
        low, high = raw.min(), raw.max()
        # An outcome's scale can be bounded, as that of 1 / y is; near the bound, one residual would decide the mean.
        far = transform(high * np.array([1.0, 1e3, 1e6])) if high > 0 else np.zeros(3)
        reach = 1e3 if abs(far[2] - far[1]) > abs(far[1] - far[0]) / 2 else 4
        above = np.geomspace(1e-9, reach, INVERSE_POINTS)
        grid = (
            np.geomspace(low / reach, high * reach, INVERSE_POINTS) if low > 0 else low + (high - low) * np.r_[0, above]
        )
        if low < 0:
            grid = np.r_[low - (high - low) * above[::-1], grid]
        image = transform(grid)
        order = np.flatnonzero(np.isfinite(image))[np.argsort(image[np.isfinite(image)])]
        return cls(image[order], grid[order])

    def __call__(self, values: Array) -> Array:
        return np.interp(values, self.image, self.grid)

    def smeared(self, means: Array, residuals: Array, mass: Array | None) -> Array:
        """Duan's (1983) mean over the residuals."""
        order = np.argsort(residuals)
        residuals, mass = residuals[order], None if mass is None else mass[order]
        # The result is smooth in the prediction, so a few hundred of them tell the rest.
        if not len(some := np.unique(means[np.isfinite(means)])):
            return means
        some = some if len(some) <= SMEARED_POINTS else np.linspace(some[0], some[-1], SMEARED_POINTS)
        return np.interp(means, some, [np.average(self(mean + residuals), weights=mass) for mean in some]) + 0 * means
