"""An outcome, as the numbers that a family models."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import is_two_valued
from diagnostics.text.wording import count, label, quoted


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str
    y: Array
    labels: tuple[str, ...] = ()
    """For classes: the label of 0, of 1, and so on."""
    is_share: bool = False
    """Whether each value is the share of a row's trials that are events."""
    statuses: tuple[str, ...] = ()
    """For a time to an event: the labels of censoring, and last that of the event."""

    @property
    def event(self) -> str | None:
        return self.labels[1] if len(self.labels) == 2 else None

    @property
    def has_event(self) -> bool:
        return self.event is not None

    @cached_property
    def is_zero_or_one(self) -> bool:
        """Whether it marks an event, though the family takes it as a number."""
        return not (self.labels or self.statuses) and is_two_valued(self.y) and (self.y.min(), self.y.max()) == (0, 1)

    def encode(self, value: Value) -> Array:
        """Other rows' outcomes on the same coding; NaN for a label that is not known."""
        if self.statuses:
            codes = Labels.of(value).recoded(self.statuses).codes
            return np.where(codes < 0, np.nan, codes == len(self.statuses) - 1)
        if self.labels and not self.is_share:
            value = Labels.of(value).recoded(self.labels)
        return np.where(value.codes < 0, np.nan, value.codes) if isinstance(value, Labels) else value


@dataclass(frozen=True)
class Coding:
    """What the user said about the outcome's classes."""

    event: object = None
    levels: tuple[str, ...] | None = None
    """The classes in order, if the user or the file gave one."""
    reference: object = None


@dataclass(frozen=True, eq=False)
class Contrast:
    """A binary question about an outcome of several classes."""

    label: str
    y: Array
    rows: Array
    """A mask of the rows that it is asked of."""
    labels: tuple[str, str]
    offset_sign: int = 1


def numbers_of(name: str, value: Value, allowed: Callable[[Array], Array], need: str, advice: str = "") -> Array:
    """`need` says which values are `allowed`."""
    if isinstance(value, Labels):
        if value.levels != ("False", "True"):
            raise DiagnosticsError(f"{need}, and {quoted(name)} holds labels, such as {quoted(value.levels[0])}.")
        value = value.codes.astype(float)
    if len(odd := value[~allowed(value)]):
        others = f" and {count(len(odd) - 1, 'other such value')}" if len(odd) > 1 else ""
        raise DiagnosticsError(f"{need}, and {quoted(name)} holds {label(float(odd[0]))}{others}. {advice}".strip())
    return value
