"""Family × estimator × covariance × weights: each gives coherent numbers everywhere, or is refused with its reason."""

import json
import re
from itertools import product

import numpy as np
import pytest

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.families import FAMILIES
from diagnostics.fitting.estimator import Alternative, Estimator
from diagnostics.fitting.estimators import ESTIMATORS, ZeroInflation
from diagnostics.inference import bootstrap, wild
from diagnostics.inference.estimation import COVARIANCES
from diagnostics.spec import CHOICES
from tests.support import HOUSEHOLDS, OUTCOMES, close

FRAME = HOUSEHOLDS.iloc[::2].assign(day=np.arange(180))
KINDS = [kind for kind in OUTCOMES if not kind.startswith(("inflated", "free"))]
WEIGHTS = {
    "none": {},
    "precision": {"weights": "precision"},
    "frequencies": {"frequencies": "times"},
    "survey": {"sampling_weights": "w", "strata": "stratum", "cluster": "village"},
}
NEEDS = {kind: {"cluster": "village"} for kind in ("cluster", "CR0", "CR1", "wild")} | {
    "newey_west": {"order": "day"},
    "ar1": {"order": "day"},
}
PENALTIES = ("ridge", "lasso", "elastic_net")
COUNTS, CLASSES = ("poisson", "negative_binomial"), ("multinomial", "ordinal")
WITH_DISPERSION = ("linear", "quasi_poisson", "gamma", "tweedie", "fractional")


def reason_against(kind, estimator, covariance, weights):
    """What the manual says, as a pattern of the message; None if the combination must work."""
    suited = {"ml": KINDS, "ridge": KINDS, "zero_inflated": COUNTS}
    suited |= dict.fromkeys(PENALTIES[1:], set(KINDS) - set(CLASSES))
    suited["firth"] = set(KINDS) - {*CLASSES, "linear", "gamma", "beta"}
    reasons = {
        "`frequencies` or `trials`": kind == "trials" and weights == "frequencies",
        "`weights` does not go": weights == "precision" and (kind not in WITH_DISPERSION or estimator == "tls"),
        "has the estimators": kind not in suited.get(estimator, ["linear"]),
        "one row at each time": estimator == "ar1" and weights in ("frequencies", "survey"),
        "break up the series": estimator == "ar1" and covariance == "bootstrap",
        "has no standard errors": estimator in PENALTIES and covariance not in (None, "classical"),
        "no sandwich errors": estimator == "tls"
        and covariance not in ("classical", "bootstrap", None if weights != "survey" else ""),
        "needs `sampling_weights`": covariance == "design" and weights != "survey",
    }
    return (
        "|".join(reason for reason, holds in reasons.items() if holds).replace(
            "`weights` does", "(`weights`|squares) does"
        )
        or None
    )


def is_coherent(result, estimator):
    table = result.coefficients
    assert np.isfinite(table["estimate"]).all()
    if estimator in PENALTIES:
        assert table.drop(columns="estimate").isna().all(axis=None)
    else:
        assert (table["std_error"] > 0).all() and table["p_value"].between(0, 1).all()
        assert (table["conf_low"] < table["estimate"]).all() and (table["estimate"] < table["conf_high"]).all()
        clear = ~table["p_value"].between(0.02, 0.1)
        assert ((table["conf_low"] * table["conf_high"] > 0) == (table["p_value"] < 0.05))[clear].all()
    predicted, observed = result.predict(FRAME), result.observations
    if "predicted" in predicted.select_dtypes("number"):
        close(predicted["predicted"], observed["fitted"])
        # The average slope is that of the predictions.
        mass, moved = result.regression.weights.mass, result.predict(FRAME.eval("x = x + 1e-6"))["predicted"]
        slope = np.average(moved - predicted["predicted"], weights=mass) / 1e-6
        close(result.marginal_effects.at["x", "estimate"], slope, 1e-4, 1e-7)
    else:
        close(predicted.filter(like="probability"), observed.filter(like="probability"))
    if np.isfinite(result.statistics["aic"]):
        close(result.checks["deviance"].statistics["aic"], result.statistics["aic"])
    for finding in result.checks.values():
        assert not re.search(r"\b(nan|inf)\b|[=(] ?–", finding.summary), finding.summary


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    for kind in (Estimator, Alternative, ZeroInflation):
        monkeypatch.setattr(kind, "resamples", 20)
    monkeypatch.setattr(wild, "RESAMPLES", 400)
    monkeypatch.setattr(bootstrap, "FEW_RESAMPLES", 20)


def test_the_sweep_leaves_nothing_out():
    # Cox's model has a sweep of its own.
    assert set(FAMILIES) <= {*KINDS, "cox"} and tuple(ESTIMATORS) == CHOICES["estimator"]
    assert (*COVARIANCES, "as_fitted") == CHOICES["covariance"]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_combination(kind, weights):
    for estimator, covariance in product(ESTIMATORS, [None, *COVARIANCES]):
        outcome, keywords = OUTCOMES[kind]
        outcome = {
            "zero_inflated": "inflated" if kind in COUNTS else outcome,
            "percentage": "cost" if kind == "linear" else outcome,
        }.get(estimator, outcome)
        keywords = keywords | NEEDS.get(covariance, {}) | NEEDS.get(estimator, {}) | WEIGHTS[weights]
        keywords |= {"estimator": estimator, "covariance": covariance}
        if reason := reason_against(kind, estimator, covariance, weights):
            with pytest.raises(DiagnosticsError, match=reason):
                diagnostics.diagnose(FRAME, f"{outcome} ~ x + z", **keywords)
            continue
        result = diagnostics.diagnose(FRAME, f"{outcome} ~ x + z", **keywords)
        is_coherent(result, estimator)
        if covariance is None:
            default = result.coefficients
            json.dumps(result.to_dict(), allow_nan=False)
            assert np.isfinite(result.validate(folds=2).metrics["estimate"]).all(), keywords
        elif estimator not in (*PENALTIES, "tls", "percentage"):
            # The model is nearly right, so every kind of error estimates about the same thing.
            moved = (result.coefficients["estimate"] - default["estimate"]).abs() / default["std_error"]
            # These two estimate their weights with the clusters or the order in view.
            assert moved.max() < (0.5 if estimator in ("wls", "ar1") else 1e-6), keywords
            assert (result.coefficients["std_error"] / default["std_error"]).between(1 / 5, 5).all(), keywords
