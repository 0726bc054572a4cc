"""The families of models, and which one an outcome calls for."""

from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.families.base import Family
from diagnostics.families.linear import Linear
from diagnostics.families.logistic import Logistic
from diagnostics.wording import listing, quoted

FAMILIES: dict[str, Family] = {family.name: family for family in (Linear(), Logistic())}


def choose_family(requested: str | None, name: str, value: Value) -> Family:
    if isinstance(value, Labels):
        distinct = len(value.levels)
    else:
        low, high = value.min(), value.max()
        distinct = 1 if low == high else 2 if ((value == low) | (value == high)).all() else 3
    if distinct == 1:
        raise DiagnosticsError(f"The outcome {quoted(name)} has the same value in every row used: nothing to explain.")
    if requested is not None:
        if requested not in FAMILIES:
            raise unknown("family", requested, FAMILIES)
        return FAMILIES[requested]
    if distinct == 2:
        return FAMILIES["logistic"]
    if isinstance(value, Labels):
        raise DiagnosticsError(
            f"The outcome {quoted(name)} has {distinct:,} labels ({listing(map(quoted, value.levels))}). "
            "Only numbers and two classes are handled."
        )
    return FAMILIES["linear"]
