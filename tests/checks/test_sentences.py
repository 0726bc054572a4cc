"""Every number in a finding's summary is among its statistics, and one from adjusted residuals is said to be."""

import re

import numpy as np
import pytest

import diagnostics
from benchmarks.verdicts.scenarios import TUNING
from tests.support import DATA, FORMULAS, reference

NUMBER = re.compile(r"(?<![\w.\[])[−-]?\d[\d,]*(?:\.\d+)?(?:e[−+-]?\d+)?%?")
# Numbers that are part of the words, and lists of rows and of names.
WORDING = re.compile(
    r"95% prediction|exceed a VIF of 10|fewer than 5|over 100|AR\(1\)|\d+ more|(?:under 0\.1|over 99\.9)%|"
    r"p [<>] 0\.\d+|"
    r"→ [<>] 0\.\d+|'[^' ][^']*'(?!\w)|[Rr]ows? \d+(?:, \d+)*(?: and \d+)?|^For .*?: |(?:alarms|run) for .*|at \S+\|\S+"
)
NAMED = {
    "skewness": "skewness",
    "excess kurtosis": "excess_kurtosis",
    "autocorrelation": "autocorrelation",
    "intraclass correlation": "icc",
    "counts is": "dispersion",
    "model expects": "expected_zeros",
    "Pearson dispersion": "dispersion",
}


def leaves(value):
    if isinstance(value, dict):
        return [leaf for each in value.values() for leaf in leaves(each)]
    return [float(value)] if isinstance(value, int | float | np.number) else []


def rounds_to(value, text):
    digits, _, exponent = text.replace("−", "-").replace(",", "").rstrip("%").partition("e")
    unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    return abs(abs(value) - abs(float(f"{digits}e{exponent or 0}"))) <= 0.5001 * unit


def unaccounted(result):
    """The numbers that are not in `statistics`, or not under the name that the sentence gives them."""
    faults, model = [], result.regression
    names = {*model.layout.names, *model.formula.variables, *(term.name for term in model.design.terms)}
    names |= {model.outcome.name, *(axis.name for axis in model.design.axes), *model.spec.roles}
    for finding in result.checks.values():
        text, values = WORDING.sub("", finding.summary), leaves(finding.statistics)
        for name in sorted(names, key=len, reverse=True):
            text = text.replace(name, "") if re.search(r"\d", name) else text
        text = re.sub(r"where \S* is .*? \(p", "", text)
        for found in NUMBER.finditer(text) if finding.status != "skipped" else ():
            is_share = found[0].endswith("%") or text[found.end() :].startswith(" percentage points")
            if not any(rounds_to(value * (100 if is_share else 1), found[0]) for value in values):
                faults.append((finding.id, found[0], finding.summary))
        for words, key in NAMED.items():
            found = re.search(rf"{words} ({NUMBER.pattern})", finding.summary)
            said = "Adjusted for" in finding.summary and words != "Pearson dispersion"
            if found and not said and not rounds_to(finding.statistics[key], found[1]):
                faults.append((finding.id, key, finding.summary))
        found = re.search(rf"VIF (?:is )?({NUMBER.pattern})", finding.summary)
        if found and "adjusted for" not in finding.summary:
            plain = finding.statistics["max_vif"] if " is " in found[0] else None
            options = [plain] if plain else finding.statistics["vif"].values()
            faults += [(finding.id, "VIF", finding.summary)] * (not any(rounds_to(v, found[1]) for v in options))
    return faults


REAL = {
    "boston": lambda: diagnostics.diagnose(DATA / "boston.csv", target="medv"),
    "boston, related": lambda: diagnostics.diagnose(
        DATA / "boston.csv", "crim ~ lstat * rm", cluster="rad", order="tax"
    ),
    "quine": lambda: diagnostics.diagnose(DATA / "quine.csv", target="Days", family="poisson"),
    "iris": lambda: diagnostics.diagnose(DATA / "iris.csv", target="Species"),
    "poverty": lambda: diagnostics.diagnose(
        reference("survey"), target="poverty", levels=["Too Little", "About Right", "Too Much"]
    ),
    "rate of events": lambda: diagnostics.diagnose(reference("invented"), "event ~ x", exposure="size"),
    "ozone in time": lambda: diagnostics.diagnose(reference("airquality"), FORMULAS["airquality"], order="Day"),
    **{name: lambda name=name: diagnostics.diagnose(reference(name), FORMULAS[name]) for name in FORMULAS},
}


@pytest.mark.parametrize("name", REAL)
def test_on_real_data(name):
    assert unaccounted(REAL[name]()) == []


@pytest.mark.parametrize("scenario", [each for each in TUNING if each.n <= 2000], ids=lambda each: each.name)
def test_on_every_kind_of_fault(scenario):
    frame, formula, keywords = scenario.draw(0)
    assert unaccounted(diagnostics.diagnose(frame, formula, family=scenario.family, **keywords)) == []
