"""Numbers and lists as they stand in sentences."""

import math
import unicodedata
from collections.abc import Iterable


def number(value: float, digits: int = 3) -> str:
    """`value` to `digits` significant digits, in plain notation where that is readable."""
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    if -5 < magnitude < 9:
        text = f"{value:,.{max(digits - 1 - magnitude, 0)}f}"
    else:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        text = f"{mantissa}e{int(exponent)}"
    return text.replace("-", "−")


def told_apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with as many digits as it takes to differ."""
    digits = next((digits for digits in range(3, 9) if number(first, digits) != number(second, digits)), 3)
    return number(first, digits), number(second, digits)


def fixed(value: float, decimals: int = 2) -> str:
    if not math.isfinite(value) or abs(value) >= 1e9:
        return number(value)
    return f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")


def p_value(p: float) -> str:
    if p < 0.001:
        return "< 0.001"
    # A third decimal keeps 0.046 and 0.054 apart.
    return "> 0.99" if p > 0.99 else fixed(p, 3 if p < 0.1 else 2)


def p_is(p: float) -> str:
    text = p_value(p)
    return f"p {text}" if text[0] in "<>" else f"p = {text}"


def percent(share: float, decimals: int = 0) -> str:
    """A share as a percentage that never rounds to all or nothing."""
    if math.isnan(share):
        return "–"
    if 0 < share < 0.0005:
        return "under 0.1%"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    near_an_end = 0 < share < 0.095 or 0.985 < share < 1
    return f"{fixed(100 * share, max(decimals, int(near_an_end)))}%"


def count(n: float, noun: str, plural: str | None = None) -> str:
    return f"{n:,.0f} {noun if n == 1 else plural or noun + 's'}"


def quoted(text: object) -> str:
    return f"'{text}'"


def listing(items: Iterable[object], limit: int = 5) -> str:
    """'a, b and c', cut after `limit` items."""
    words = [str(item) for item in items]
    if len(words) > limit + 1:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def agree(items: object, one: str, many: str) -> str:
    """The word that agrees with a count or a collection."""
    size = len(items) if hasattr(items, "__len__") else items
    return one if size == 1 else many


def rows_named(labels: Iterable[object], limit: int = 5) -> str:
    names = list(labels)
    return f"{agree(names, 'row', 'rows')} {listing(names, limit)}"


def label(value: object) -> str:
    """A data value as a level's name: 2.0 is '2'."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    """Spells out control characters, which could otherwise break a line, move the cursor or reverse the text."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    # XML does not allow the two that are no characters at all.
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in hidden or c in "\ufffe\uffff" else c for c in text)
