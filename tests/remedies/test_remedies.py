"""Each alarm has a remedy that is really fitted, clears it, and has code that runs as printed."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

import diagnostics
from tests.support import DATA, close, noise, sound

BASE, ERRORS = sound(400), noise(400)
FIRST = BASE.index < 4
CASES = {
    "log": (BASE.assign(b=np.exp(BASE["b"]), y=3 * BASE["b"] + ERRORS), "y ~ a + b", {}, "linearity", "log(b)"),
    "square": (BASE.eval("y = y + a**2"), "y ~ a + b", {}, "linearity", "poly(a, 2)"),
    "spline": (BASE.assign(y=2 * np.tanh(3 * BASE["a"]) + 1.5 * ERRORS), "y ~ a + b", {}, "linearity", "rcs(a, 5)"),
    "interaction": (BASE.eval("y = y + a * b"), "y ~ a + b", {}, "linearity", "a:b"),
    "log outcome": (
        BASE.assign(y=np.exp(BASE["y"] / 2)),
        "y ~ a + b + g",
        {},
        "heteroskedasticity",
        "log(y) as the outcome",
    ),
    "fan": (BASE.assign(y=BASE["a"] + BASE["b"] * ERRORS), "y ~ a + b", {}, "heteroskedasticity", "HC3 errors"),
    "skew": (BASE.assign(y=BASE["a"] - 5 + np.exp(ERRORS)).head(80), "y ~ a", {}, "normality", "bootstrap intervals"),
    "series": (
        BASE.assign(t=range(400), y=BASE["a"] + lfilter([1], [1, -0.6], ERRORS)),
        "y ~ a",
        {"order": "t", "covariance": "classical"},
        "independence",
        "Newey-West errors",
    ),
    "clusters": (
        BASE.assign(c=BASE.index // 10, y=BASE["y"] + np.repeat(noise(40), 10)),
        "y ~ a",
        {"cluster": "c", "covariance": "classical"},
        "independence",
        "cluster-robust errors",
    ),
    "copies": (
        pd.concat([BASE, BASE], ignore_index=True),
        "event ~ a + b",
        {},
        "independence",
        "without repeated rows",
    ),
    "bad rows": (
        BASE.assign(a=BASE["a"].mask(FIRST, 5), y=BASE["y"].mask(FIRST, ERRORS)),
        "y ~ a + b",
        {},
        "influence",
        "without 4 rows",
    ),
    "twins": (BASE.assign(c=BASE["a"] + ERRORS / 10), "y ~ a + b + c", {}, "multicollinearity", "without c"),
    "separation": (
        BASE.assign(event=BASE["event"] * (BASE["g"] != "z")),
        "event ~ a + g",
        {},
        "separation",
        "Firth's fit",
    ),
    "few events": (
        BASE.assign(event=1 * (BASE.index % 45 == 0)),
        "event ~ a + b + g",
        {},
        "sample_size",
        "Firth's fit",
    ),
    "gaps": (
        BASE.assign(a=BASE["a"].mask(BASE["y"] + ERRORS > 11.3)),
        "y ~ a + b + g",
        {},
        "missing_data",
        "multiple imputation",
    ),
    "leak": (BASE.assign(c=BASE["y"] + ERRORS / 100), "y ~ a + c", {}, "leakage", "without c"),
}


def finding_of(case, data=None):
    frame, formula, keywords, check, _ = CASES[case]
    result = diagnostics.diagnose(frame if data is None else data, formula, **keywords)
    return result, result.checks[check]


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_remedy(case, on_disk, tmp_path):
    path = tmp_path / "it's {{ data }}.csv"
    CASES[case][0].to_csv(path, index=False)
    result, finding = finding_of(case, path if on_disk else None)
    assert finding.is_alarm and finding.remedy.label == CASES[case][4]
    assert not finding.remedy.apply().checks[finding.id].is_alarm
    for remedy in (finding.remedy, *finding.remedy.alternatives):
        names = {} if on_disk else {"result": result}
        exec(remedy.code, names)
        pd.testing.assert_frame_equal(names["remedied"].coefficients, remedy.apply().coefficients)
        assert remedy.apply().prediction.metrics["estimate"].notna().any()


@pytest.mark.parametrize(
    ("case", "labels"),
    [
        ("fan", {"weighted least squares"}),
        ("series", {"GLS with AR(1) errors"}),
        ("bad rows", {"Huber's robust fit", "least absolute deviations"}),
        ("twins", {"ridge regression"}),
    ],
)
def test_alternatives_are_fitted_too(case, labels):
    assert labels <= {other.label for other in finding_of(case)[1].remedy.alternatives}


def test_rows_are_never_dropped_unasked():
    result, finding = finding_of("bad rows")
    assert len(finding.remedy.apply().observations) == 396 and len(result.observations) == 400


def test_rows_with_repeated_labels_are_dropped_by_position():
    _, finding = finding_of("bad rows", CASES["bad rows"][0].set_axis([0, 1] * 200))
    assert len(finding.remedy.apply().observations) == 396


def test_weighted_least_squares_is_statsmodels_with_the_estimated_weights():
    frame = CASES["fan"][0]
    result = diagnostics.diagnose(frame, "y ~ a + b", estimator="wls")
    weights = result.model.model.weights
    assert np.corrcoef(np.log(weights), -2 * np.log(frame["b"]))[0, 1] > 0.9
    theirs = sm.WLS(frame["y"], sm.add_constant(frame[["a", "b"]]), weights).fit()
    close(result.coefficients.iloc[:, :2].T, [theirs.params, theirs.bse])
    close(result.statistics["log_likelihood"], theirs.llf)


def test_bootstrap_errors_approach_the_sandwich():
    result = finding_of("fan")[0]
    close(*(result.refit(covariance=kind).coefficients["std_error"] for kind in ("bootstrap", "HC3")), rtol=0.07)


def test_imputation_removes_the_bias_of_complete_cases():
    frame = sound(5000)
    gappy = frame.assign(a=frame["a"].mask(frame["y"] + noise(5000) > 10.5))
    full, dropped, imputed = (
        diagnostics.diagnose(data, "y ~ a + b + g", missing=how, checks=[]).coefficients.loc["b"]
        for data, how in ((frame, "drop"), (gappy, "drop"), (gappy, "impute"))
    )
    assert abs(dropped["estimate"] - full["estimate"]) > 3 * dropped["std_error"]
    assert abs(imputed["estimate"] - full["estimate"]) < 1.5 * imputed["std_error"]
    assert full["std_error"] < imputed["std_error"] < 1.5 * full["std_error"]


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_polynomial_degree_search(direction):
    cubic = diagnostics.diagnose(BASE.assign(y=BASE["a"] ** 3 + ERRORS), "y ~ a")
    assert diagnostics.polynomial_degree(cubic, "a", direction)["chosen"].idxmax() == 3


def test_a_sine_wave_gets_a_curve_that_fits():
    remedied = diagnostics.diagnose(DATA / "sine.csv", "y ~ x").checks["linearity"].remedy.apply()
    assert not remedied.checks["linearity"].is_alarm and remedied.statistics["sigma"] == pytest.approx(0.25, abs=0.03)


def test_sensitivity_names_what_changes():
    frame = BASE.assign(b=BASE["b"].mask(FIRST, 12), y=(BASE["a"] + ERRORS).mask(FIRST, 8 + ERRORS))
    result = diagnostics.diagnose(frame, "y ~ a + b")
    changes = result.sensitivity.query("remedy == 'without 4 rows'")["change"]
    assert changes.to_dict() == {"Intercept": "", "a": "", "b": "loses significance"}
    assert result.conclusions.startswith("a keeps its sign") and "b loses significance" in result.conclusions


def test_sensitivity_compares_only_what_is_comparable():
    logged = finding_of("log outcome")[0].sensitivity.query("remedy == 'log(y) as the outcome'")
    assert set(logged["comparable"].iloc[1:]) == {"in sign"} and "size" not in set(logged["change"])
    curved = finding_of("square")[0].sensitivity.query("remedy == 'poly(a, 2)'")
    assert curved["comparable"].tolist() == ["no", "no", "fully"] and np.isnan(curved.loc["a", "estimate"])
