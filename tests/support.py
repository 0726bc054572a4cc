"""Data and helpers that several test modules share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from scipy.special import expit

from diagnostics.cli import commands

ROOT = Path(__file__).parent.parent
DATA, REFERENCE, SHARED = ROOT / "data", ROOT / "tests" / "reference", ROOT.parent / "shared" / "data"
R = json.loads((REFERENCE / "r.json").read_text())
TERMS = json.loads((REFERENCE / "terms.json").read_text())
FORMULAS = {
    "airquality": "Ozone ~ Solar.R + Wind + Temp + Month",
    "prestige": "prestige ~ education + income + women + type",
    "births": "low ~ age + lwt + race + smoke + ht",
    "chile": "vote ~ region + sex + age + education + income + statusquo",
}
HOUSEHOLDS = pd.read_csv(REFERENCE / "households.csv")
# For each kind of model, its outcome among the households and the keywords that ask for it.
OUTCOMES = {
    "linear": ("number", {"family": "linear"}),
    "logistic": ("event", {"family": "logistic"}),
    "probit": ("event", {"family": "probit"}),
    "trials": ("hits", {"trials": "n"}),
    "multinomial": ("grade", {"family": "multinomial"}),
    "ordinal": ("grade", {"family": "ordinal"}),
    "poisson": ("count", {"family": "poisson"}),
    "negative_binomial": ("count", {"family": "negative_binomial"}),
    "inflated_poisson": ("inflated", {"family": "poisson", "estimator": "zero_inflated"}),
    "inflated_negbin": ("inflated", {"family": "negative_binomial", "estimator": "zero_inflated"}),
    "quasi_poisson": ("claims", {"family": "quasi_poisson"}),
    "gamma": ("cost", {"family": "gamma"}),
    "tweedie": ("claims", {"family": "tweedie", "variance_power": 1.4}),
    "free_tweedie": ("claims", {"family": "tweedie"}),
    "fractional": ("part", {"family": "fractional"}),
    "beta": ("share", {"family": "beta"}),
}


def reference(name):
    return pd.read_csv(REFERENCE / f"{name}.csv")


def close(ours, theirs, rtol=1e-6, atol=1e-12, what=""):
    np.testing.assert_allclose(np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float), rtol, atol, err_msg=what)


def sound(n=300, seed=1):
    """Predictors a, b and g, with outcomes that follow them: y (numbers) and event (0 or 1)."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=n), "b": rng.uniform(1, 5, n), "g": rng.choice(["x", "y", "z"], n)})
    eta = frame["a"] + 0.5 * (frame["b"] - 3) + 0.5 * (frame["g"] == "y")
    return frame.assign(y=10 + eta + rng.normal(size=n), event=(rng.random(n) < expit(eta)).astype(int))


def noise(n, seed=2):
    return np.random.default_rng(seed).normal(size=n)


def run(*arguments):
    return CliRunner().invoke(commands, [str(each) for each in arguments], catch_exceptions=False)


def statuses(result):
    return {name: finding.status for name, finding in result.checks.items()}


def alarms(result):
    return {finding.id for finding in result.alarms}


def folds_of(prediction):
    return [(train.rows, test.rows) for train, test in prediction.splits.pairs]
