"""Zero inflation, bandwidths, imputation, smearing, copies and intervals for counts, each against a reference."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.families.counts import Poisson
from diagnostics.fitting.resampling import Subset
from diagnostics.output.report.sections import compose
from diagnostics.prediction import learners
from diagnostics.prediction.rows import Rows
from diagnostics.results import comparison
from tests.support import DATA, TERMS, close, reference, sound

FRAME = reference("invented")


@pytest.mark.parametrize("family", TERMS["inflated"])
def test_zero_inflation_is_pscls(family):
    theirs = TERMS["inflated"][family]
    result = diagnostics.diagnose(
        FRAME.eval("week = (day - 1) // 6"),
        "inflated ~ x + g",
        family=family,
        exposure="size",
        estimator="zero_inflated",
    )
    close(result.coefficients[["estimate", "std_error"]].iloc[1:].T, [theirs["slopes"], theirs["errors"]], 1e-4)
    close([result.statistics["aic"], result.statistics["zero_share"]], [theirs["aic"], theirs["share"]], 1e-5)
    clustered = result.refit(cluster="week", covariance="CR1").coefficients["std_error"].iloc[1:]
    # sandwich holds theta fixed.
    close(clustered, theirs["clustered"], 1e-4 if family == "poisson" else 0.01)


@pytest.mark.parametrize("theta", [0.8, 3, 1e9])
def test_the_zero_inflated_negative_binomial_converges(theta):
    slopes = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=300)
        y = rng.poisson(np.exp(2 + 0.4 * x) * rng.gamma(theta, 1 / theta, 300)) * (rng.random(300) > 0.35)
        keywords = {"family": "negative_binomial", "estimator": "zero_inflated", "checks": []}
        slopes.append(diagnostics.diagnose({"x": x, "y": y}, "y ~ x", **keywords).coefficients.loc["x", "estimate"])
    assert abs(np.mean(slopes) - 0.4) < 0.06


def test_a_fixed_theta_holds_under_zero_inflation():
    result = diagnostics.diagnose(
        FRAME, "inflated ~ x", family="negative_binomial", theta=2.0, estimator="zero_inflated"
    )
    assert result.statistics["theta"] == pytest.approx(2)


def test_zeros_that_inflation_does_not_explain_are_no_alarm():
    # Too many zeros for the negative binomial only where the mean is low, so no common share of them fits better.
    rng = np.random.default_rng(3)
    high = np.arange(3000) % 2
    y = np.where(high, rng.negative_binomial(30, 0.6, 3000), rng.negative_binomial(0.1, 0.1, 3000))
    finding = diagnostics.diagnose({"y": y, "high": high}, "y ~ high", family="negative_binomial").checks[
        "zero_inflation"
    ]
    assert finding.statistics["p_value"] < 0.001 and finding.statistics["excess"] > 0.02
    assert finding.status == "note" and "fits no better" in finding.summary


@pytest.mark.parametrize("formula", TERMS["bandwidths"])
def test_newey_west_lags_are_andrewss_in_any_units(formula):
    for frame in (FRAME, FRAME.eval("slow = slow * 1e4")):
        result = diagnostics.diagnose(frame, formula, order="day", covariance="newey_west", checks=[])
        assert f"({int(TERMS['bandwidths'][formula])} lag" in result.to_dict()["model"]["method"]


def test_breusch_pagan_with_weights_tests_the_weighted_residuals():
    table = diagnostics.breusch_pagan(FRAME, "y ~ x + z", weights="size")
    close(table.loc["breusch_pagan", "statistic"], TERMS["weighted_breusch_pagan"])


def with_gaps(seed, family, terms, n=2500):
    """x is missing at random, more often where z or the outcome is high."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    x = 1.0 * (x > 0) if terms == "C(x) * z" else x
    eta = -1 + x + 0.5 * z + 0.8 * (x**2 if "I(" in terms else x * z)
    y = 1.0 * (rng.random(n) < expit(eta)) if family == "logistic" else eta + rng.normal(size=n)
    whole = pd.DataFrame({"y": y, "x": x, "z": z})
    return whole, whole.assign(
        x=whole["x"].mask(rng.random(n) < expit(z - 0.8 + (y > np.median(y) - 1e-9 * (y.max() > 1))))
    )


@pytest.mark.parametrize(
    ("family", "terms"),
    [("logistic", "x + I(x^2) + z"), ("linear", "x + I(x^2) + z"), ("logistic", "x * z"), ("linear", "C(x) * z")],
)
def test_imputation_agrees_with_curves_and_interactions(family, terms):
    ratios = []
    for seed in range(3):
        whole, gappy = with_gaps(seed, family, terms)
        full, imputed = (
            diagnostics.diagnose(each, f"y ~ {terms}", missing="impute", checks=[]) for each in (whole, gappy)
        )
        ratios.append((imputed.coefficients["estimate"] / full.coefficients["estimate"]).iloc[1:])
        assert (imputed.coefficients["std_error"] > full.coefficients["std_error"]).all()
    close(np.mean(ratios, axis=0), 1, 0.07)


@pytest.mark.parametrize("formula", ["y ~ log(b) * g + a", "g ~ rcs(a, 3) + y", "event ~ a:b + I(b > 2)"])
def test_such_imputation_does_not_depend_on_the_order_of_rows(formula):
    frame = sound(150)
    frame = frame.assign(**{name: frame[name].mask(frame.index % 7 == k) for k, name in enumerate("abg")})
    first, second = (diagnostics.diagnose(each, formula, missing="impute", checks=[]) for each in (frame, frame[::-1]))
    close(first.coefficients, second.coefficients, 1e-5)


def test_the_report_of_an_imputed_model_counts_its_rows_and_names_its_tests():
    frame = sound().assign(a=lambda frame: frame["a"].mask(frame.index % 3 == 0))
    document = compose(
        diagnostics.diagnose(frame, "event ~ a + g", missing="impute"), sections=["model", "data", "methods"]
    )
    text = " ".join(block for blocks in document.sections.values() for block in blocks)
    assert "Wald F tests" in text and "to 300 rows (100 with imputed predictors)" in document.content["methods"]
    assert (document.content["data"]["rows_used"], document.content["data"]["rows_complete"]) == (300, 200)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ({}, {}),
        ({"method": "holdout"}, {}),
        ({}, {"estimator": "lasso"}),
        ({}, {"select": "cv"}),
        ({}, {"missing": "impute"}),
    ],
)
def test_copies_of_noise_predict_nothing(options, keywords):
    frame = pd.concat(
        [pd.DataFrame(np.random.default_rng(1).normal(size=(30, 16))).add_prefix("x")] * 5, ignore_index=True
    )
    frame.loc[frame.index % 30 == 0, "x3"] = np.nan
    prediction = diagnostics.diagnose(frame, target="x0", **keywords).validate(**options)
    assert prediction.metrics.loc["r2", "estimate"] < 0.1 and "copies" in prediction.method


def test_rows_that_are_equal_by_chance_are_not_taken_for_copies():
    assert "copies" not in diagnostics.diagnose(sound(), "event ~ g").prediction.method


@pytest.mark.parametrize("n", [200, 3000])
@pytest.mark.parametrize(
    ("outcome", "inverse"), [("log(y)", np.exp), ("sqrt(y)", lambda root: np.maximum(root, 0) ** 2)]
)
def test_smearing_takes_every_residual(outcome, inverse, n):
    frame = sound(n).assign(y=lambda frame: np.exp(frame["a"] + np.random.default_rng(0).standard_t(5, n)))
    result = diagnostics.diagnose(frame, f"{outcome} ~ a", checks=[])
    rows, every = Rows.of(result.regression), np.arange(n)
    ours = comparison._on_raw_scale(rows, learners.own(rows))(Subset(every))(every).mean
    plain = sm.OLS(result.observations["observed"].to_numpy(), sm.add_constant(frame["a"].to_numpy())).fit()
    close(ours, inverse(plain.fittedvalues[:, None] + plain.resid).mean(axis=1), 2e-3, 1e-3)


@given(st.floats(-6, 11), st.floats(-9, 2), st.sampled_from([0.005, 0.025, 0.5, 0.975]))
def test_quantiles_of_counts_are_scipys(log_mean, log_alpha, chance):
    mean, alpha = np.exp(log_mean) * np.array([0.5, 1, 3]), np.full(3, np.exp(log_alpha))
    close(Poisson().quantile(chance, mean, alpha), stats.nbinom.ppf(chance, 1 / alpha, 1 / (1 + alpha * mean)))


def test_an_interval_for_a_count_holds_its_mean_however_remote():
    result = diagnostics.diagnose(FRAME, "count ~ x", family="poisson")
    far = result.predict({"x": [5, 20, 60, 110, 400]})
    assert ((far["prediction_low"] < far["predicted"]) & (far["predicted"] < far["prediction_high"])).all()
    typo = diagnostics.diagnose(FRAME.assign(x=[9999, *FRAME["x"][1:]]), "count ~ x", family="poisson")
    assert 0.5 < typo.prediction.metrics.loc["interval_coverage", "estimate"] < 1


@pytest.mark.parametrize("size", [1e150, 1e-170])
@pytest.mark.parametrize("name", ["y", "a"])
def test_values_too_extreme_to_compute_with_are_named(name, size):
    with pytest.raises(DiagnosticsError, match=f"largest value of '{name}'"):
        diagnostics.diagnose(sound().assign(**{name: sound()[name] * size}), "y ~ a + b")


def test_firths_p_values_agree_with_its_intervals_where_the_profile_has_several_hills():
    frame = pd.read_csv(DATA / "breast_cancer.csv")
    table = diagnostics.diagnose(frame, target="diagnosis", estimator="firth", checks=[]).coefficients
    assert ((table["p_value"] < 0.05) == (table["conf_low"] * table["conf_high"] > 0)).all()
