"""The families of models, and which one an outcome calls for. Each is a class, and one entry here."""

from diagnostics.design.expressions import Labels, Value
from diagnostics.design.formula import Formula
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.families.amounts import Gamma, QuasiPoisson
from diagnostics.families.base import Family
from diagnostics.families.beta import Beta
from diagnostics.families.binary import Logistic, Probit
from diagnostics.families.counts import NegativeBinomial, Poisson
from diagnostics.families.cox import Cox
from diagnostics.families.linear import Linear
from diagnostics.families.multinomial import Multinomial
from diagnostics.families.ordinal import Ordinal
from diagnostics.families.shares import Fractional
from diagnostics.families.tweedie import Tweedie
from diagnostics.spec import Spec
from diagnostics.text.wording import quoted

LINEAR, LOGISTIC = Linear(), Logistic()
_EVERY = (
    LINEAR,
    LOGISTIC,
    Probit(),
    Multinomial(),
    Ordinal(),
    Poisson(),
    NegativeBinomial(),
    QuasiPoisson(),
    Gamma(),
    Tweedie(),
    Fractional(),
    Beta(),
    Cox(),
)
FAMILIES: dict[str, Family] = {family.name: family for family in _EVERY}


def choose_family(spec: Spec, name: str, value: Value, is_ordered: bool, formula: Formula) -> Family:
    if bool(formula.times) != ((spec.family or "cox" * bool(formula.times)) == "cox"):
        raise DiagnosticsError("An outcome such as Surv(time, event) and family='cox' go only with each other.")
    if formula.times:
        return FAMILIES["cox"]
    if isinstance(value, Labels):
        distinct = len(value.levels)
    else:
        low, high = value.min(), value.max()
        distinct = 1 if low == high else 2 if ((value == low) | (value == high)).all() else 3
    if distinct == 1 and not (spec.trials and 0 < low < 1):
        raise DiagnosticsError(f"The outcome {quoted(name)} has the same value in every row used: nothing to explain.")
    if spec.family is not None:
        if spec.family not in FAMILIES:
            raise unknown("family", spec.family, FAMILIES)
        return FAMILIES[spec.family]
    if spec.trials:
        return LOGISTIC
    if spec.exposure or (formula.offset and not isinstance(value, Labels) and low >= 0 and not (value % 1).any()):
        return FAMILIES["poisson"]
    if distinct == 2:
        return LOGISTIC
    return FAMILIES["ordinal" if is_ordered else "multinomial" if isinstance(value, Labels) else "linear"]
