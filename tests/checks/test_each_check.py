"""Each check raises its alarm on a planted fault, passes clean data, and says why where it does not apply."""

import numpy as np
import pytest

import diagnostics
from diagnostics.checks import CHECKS
from diagnostics.checks.grading import ALARM_P, Grade, Limits, grade
from diagnostics.output.figures import FIGURES
from tests.checks.test_sentences import unaccounted
from tests.support import noise, sound

N = 2000
RNG = np.random.default_rng(5)
FRAME = sound(N, seed=6).assign(
    count=lambda each: RNG.poisson(np.exp(1 + 0.4 * each["a"])),
    cost=lambda each: RNG.gamma(4, np.exp(0.5 * each["a"]) / 4),
    grade=lambda each: np.digitize(each["a"] + RNG.logistic(size=N), [-1, 1]),
    site=np.arange(N) % 40,
    t=np.arange(N),
    w=RNG.uniform(1, 3, N),
    nested=lambda each: each["y"] + np.random.default_rng(1).normal(size=40)[each["site"]],
    wait=np.random.default_rng(2).exponential(size=N),
)
FIRST, COUNTS, ORDER = FRAME.index < 3, {"family": "poisson"}, {"family": "ordinal"}
NUMBERS = ("y ~ a + b + g", {})
# For each check: a sound model, what plants the fault in its data, and a model that it does not apply to.
CASES = {
    "leakage": (NUMBERS, {"b": FRAME["y"] + noise(N) / 100}, ("y ~ 1", {})),
    "separation": (("event ~ a + g", {}), {"event": FRAME["event"] * (FRAME["g"] != "z")}, NUMBERS),
    "linearity": (NUMBERS, {"y": FRAME["y"] + FRAME["a"] ** 2}, ("y ~ g", {})),
    "influence": (NUMBERS, {"a": FRAME["a"].mask(FIRST, 12), "y": FRAME["y"].mask(FIRST, -5)}, ("b ~ I(2 * b)", {})),
    "trend": (
        ("y ~ a + b + g", {"order": "t"}),
        {"a": FRAME["a"] + FRAME["t"] / 300, "y": noise(N) + FRAME["t"] / 300},
        NUMBERS,
    ),
    "family": (NUMBERS, {"y": FRAME["cost"] ** 2}, ("event ~ a", {})),
    "independence": (
        ("y ~ a + b + g", {"cluster": "site", "covariance": "classical"}),
        {"y": FRAME["y"] + noise(40)[FRAME["site"]]},
        NUMBERS,
    ),
    "zero_inflation": (("count ~ a", COUNTS), {"count": FRAME["count"] * (FRAME.index % 3 > 0)}, NUMBERS),
    "overdispersion": (("count ~ a", COUNTS), {"count": RNG.poisson(FRAME["cost"] * 8)}, NUMBERS),
    "proportional_odds": (
        ("grade ~ a + b", ORDER),
        {"grade": FRAME["grade"].mask((FRAME["grade"] == 2) & (FRAME["b"] + noise(N) > 3), 1)},
        ("grade ~ a", {"family": "multinomial"}),
    ),
    "heteroskedasticity": (NUMBERS, {"y": FRAME["a"] + noise(N) * FRAME["b"]}, ("event ~ a", {})),
    "variance_function": (("cost ~ a", {"family": "gamma"}), {"cost": RNG.gamma(4 * np.exp(FRAME["a"]))}, NUMBERS),
    "goodness_of_fit": (
        ("event ~ a + b + g", {}),
        {"event": 1 * ((FRAME["a"] + FRAME["b"] + noise(N) / 4 > 3) ^ (FRAME.index % 7 == 0))},
        NUMBERS,
    ),
    "sampling_weights": (("y ~ a", {"sampling_weights": "w"}), {"w": FRAME["w"].mask(FIRST, 400)}, NUMBERS),
    "random_effects": (
        ("nested ~ a + (1 | site)", {}),
        {"nested": FRAME["nested"] + FRAME["a"] * noise(40)[FRAME["site"]]},
        NUMBERS,
    ),
    "proportional_hazards": (
        ("Surv(wait, event) ~ a", {}),
        {"wait": FRAME["wait"] ** np.exp(FRAME["a"] / 2)},
        NUMBERS,
    ),
    "standard_errors": (NUMBERS, {"y": noise(N) * FRAME["a"]}, ("y ~ a", {"estimator": "lasso"})),
    "multicollinearity": (NUMBERS, {"b": FRAME["a"] + noise(N) / 10}, ("y ~ a", {})),
    "normality": (NUMBERS, {"y": FRAME["a"] + np.exp(noise(N))}, ("event ~ a", {})),
    "missing_data": (NUMBERS, {"b": FRAME["b"].mask(FRAME["y"] > 10.5)}, None),
    "sample_size": (("event ~ a + b + g", {}), {"event": 1 * (FRAME.index < 12)}, None),
    "deviance": (NUMBERS, {"y": noise(N)}, ("y ~ 1", {})),
}


def finding(name, model, frame=FRAME):
    result = diagnostics.diagnose(frame, model[0], checks=[name], **model[1])
    assert not unaccounted(result)
    return result.checks[name]


def test_no_check_is_left_out():
    assert set(CASES) == set(CHECKS) == set(FIGURES)


@pytest.mark.parametrize("name", CHECKS)
def test_clean(name):
    assert finding(name, CASES[name][0]).status == "pass"


@pytest.mark.parametrize("name", CHECKS)
def test_planted(name):
    model, fault, _ = CASES[name]
    found = finding(name, model, FRAME.assign(**fault))
    # A model that explains nothing is a finding, and not a broken assumption.
    assert found.status == "note" if name == "deviance" else found.is_alarm and found.remedy


@pytest.mark.parametrize("name", CHECKS)
def test_inapplicable(name):
    if model := CASES[name][2]:
        found = finding(name, model)
        assert found.status == "skipped" and found.summary.endswith(".") and found.remedy is None
    else:
        # It applies to every model, even one with nothing in it to check.
        assert finding(name, ("y ~ 1", {})).status == "pass"


@pytest.mark.parametrize(
    ("size", "p", "ruled_out", "expected"),
    [
        (5, 1e-4, True, Grade.SEVERE),
        (2, 1e-4, True, Grade.HARMFUL),
        (5, ALARM_P, True, Grade.UNCERTAIN),
        (0.9, 1e-9, True, Grade.SLIGHT),
        (5, 0.2, False, Grade.TOO_FEW),
        (0.1, 0.2, True, Grade.CLEAR),
        (2, None, True, Grade.HARMFUL),
        (0.7, None, True, Grade.SLIGHT),
        (0.1, None, True, Grade.CLEAR),
    ],
)
def test_the_ladder(size, p, ruled_out, expected):
    assert grade(size, Limits(warn=1, fail=3, note=0.5), p, ruled_out) is expected
