"""Short explanations of the notation and the methods that a report cannot avoid naming."""

import re

_NOTATION = {
    r"\brcs\(": "rcs(x, k) lets x follow a smooth curve: a restricted cubic spline with k knots.",
    r"\bpoly\(": "poly(x, k) lets x follow a polynomial of degree k.",
    r"\bbs\(": "bs(x) lets x follow a smooth curve: a B-spline.",
    r"[\w)`]:[\w`]": "a:b is an interaction, which lets the effect of a depend on b.",
    r"\b(C|factor)\(": "C(x) treats the values of x as categories.",
    r"\bcenter\(": "center(x) is x less its mean.",
    r"\bI\(": "I( ) encloses arithmetic.",
    r"\bboxcox\(": "boxcox(x, p) is a power of x, shifted and scaled.",
    r"\b(lag|diff)\(": "lag(x) is x in the period before, and diff(x) the change since then.",
    r"\bHC[123]": "HC errors, such as HC3, are standard errors that hold when rows scatter unequally.",
    r"\bCR[12]": "CR errors, such as CR2, are standard errors that hold when the rows of a cluster are related.",
    r"Newey.West|newey_west": "Newey-West errors hold when each period resembles those before it.",
}


def explained(text: str) -> list[str]:
    return [words for pattern, words in _NOTATION.items() if re.search(pattern, text)]
