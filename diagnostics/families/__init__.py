"""The families of models, and which one an outcome calls for. Each is a class, and one entry here."""

from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.families.base import Family
from diagnostics.families.binary import Logistic, Probit
from diagnostics.families.counts import NegativeBinomial, Poisson
from diagnostics.families.linear import Linear
from diagnostics.families.multinomial import Multinomial
from diagnostics.families.ordinal import Ordinal
from diagnostics.wording import quoted

LINEAR, LOGISTIC = Linear(), Logistic()
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (LINEAR, LOGISTIC, Probit(), Multinomial(), Ordinal(), Poisson(), NegativeBinomial())
}


def choose_family(requested: str | None, name: str, value: Value, is_ordered: bool) -> Family:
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
        return LOGISTIC
    return FAMILIES["ordinal" if is_ordered else "multinomial" if isinstance(value, Labels) else "linear"]
