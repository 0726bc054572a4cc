"""Surveys: what a design changes, and what is said when it cannot be used. R's numbers are in test_against_r.py."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_squared_error, roc_auc_score

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.model.weighting import _capped
from tests.support import HOUSEHOLDS, alarms, close, folds_of, run, statuses

DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "unit"}


def surveyed(frame=HOUSEHOLDS, formula="event ~ x + z", **changes):
    return diagnostics.diagnose(frame, formula, **DESIGN | changes)


@pytest.mark.parametrize("formula", ["event ~ x + z", "number ~ x + z"])
def test_neither_the_weights_units_nor_the_rows_order_matters(formula):
    first, second = (
        surveyed(formula=formula),
        surveyed(HOUSEHOLDS.eval("w = w * 1e4").sample(frac=1, random_state=0), formula),
    )
    close(first.coefficients, second.coefficients)
    close(first.prediction.metrics, second.prediction.metrics)
    assert statuses(first) == statuses(second) and np.isnan(first.statistics["aic"])


def test_labels_of_units_may_repeat_across_strata():
    close(surveyed().coefficients, surveyed(cluster="village").coefficients)


def test_rows_of_no_weight_and_dropped_rows_stay_in_the_design():
    outside = HOUSEHOLDS["village"].isin([11, 12, 13, 14])
    blanked = surveyed(HOUSEHOLDS.assign(event=HOUSEHOLDS["event"].mask(outside)))
    close(surveyed(HOUSEHOLDS.assign(w=HOUSEHOLDS["w"].mask(outside, 0))).coefficients, blanked.coefficients)
    close(surveyed(drop_positions=np.flatnonzero(outside)).coefficients, blanked.coefficients)
    chosen = surveyed(HOUSEHOLDS.assign(outside=outside, all=1), where={"all": 1, "outside": False})
    close(chosen.coefficients, blanked.coefficients)
    close(chosen.refit(seed=1).coefficients, blanked.coefficients)
    with pytest.raises(DiagnosticsError, match=r"stratum '1' has only one sampling unit.*'unit'.*Merge"):
        surveyed(HOUSEHOLDS[~outside])


def test_validation_keeps_units_whole_and_weights_its_metrics():
    prediction = surveyed().prediction
    for train, test in folds_of(prediction):
        assert not set(HOUSEHOLDS["village"][train]) & set(HOUSEHOLDS["village"][test])
    y, risk = prediction.predictions.T.to_numpy()
    weighted = [score(y, risk, sample_weight=HOUSEHOLDS["w"]) for score in (roc_auc_score, mean_squared_error)]
    close(prediction.metrics.loc[["auc", "brier"], "estimate"], weighted)


def test_the_bootstrap_follows_the_design():
    ratio = surveyed(covariance="bootstrap").coefficients["std_error"] / surveyed().coefficients["std_error"]
    assert ratio.between(0.93, 1.1).all()


def test_the_design_allows_for_spread_and_clusters():
    frame = HOUSEHOLDS.assign(number=HOUSEHOLDS["number"] * HOUSEHOLDS["z"] ** 2 + 5 * (HOUSEHOLDS["village"] % 2))
    result = surveyed(frame, "number ~ x + z")
    for name in ("heteroskedasticity", "independence"):
        assert result.checks[name].status == "note" and "allow for this" in result.checks[name].summary
    assert {"sampling_weights", "independence"} <= alarms(result.refit(covariance="classical"))


def test_extreme_weights_are_named_and_capped():
    result = surveyed(HOUSEHOLDS.assign(w=HOUSEHOLDS["w"].mask(HOUSEHOLDS.index == 7, 9000)))
    finding = result.checks["sampling_weights"]
    assert finding.status == "fail" and finding.statistics["extreme_rows"] == [7] and finding.remedy.clears
    close(finding.remedy.apply().checks["sampling_weights"].statistics["largest_weight"], 5)


@given(st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=40), st.floats(1.01, 20))
def test_a_cap_holds_for_the_weights_that_it_leaves(weights, multiple):
    capped = _capped(weights := np.array(weights), multiple)
    close(capped, np.minimum(weights, multiple * capped.mean()), 1e-9)


def test_a_weighted_scikit_learn_classifier():
    x, y, w = HOUSEHOLDS[["x", "z"]], HOUSEHOLDS["event"], HOUSEHOLDS["w"]
    fitted = LogisticRegression(tol=1e-10).fit(x, y, sample_weight=w)
    result = diagnostics.diagnose(fitted, X=x, y=y, sample_weight=w)
    close(result.coefficients, surveyed(strata=None, cluster=None).coefficients)


def test_the_command_line(saved):
    options = [f"--{name.replace('_', '-')}={column}" for name, column in DESIGN.items()]
    done = run(
        "check",
        saved(HOUSEHOLDS.to_csv(index=False)),
        "--formula=claims ~ x",
        "--family=tweedie",
        "--variance-power=1.4",
        "--weight-cap=3",
        *options,
    )
    assert done.exit_code == 0 and "30 sampling units in 6 strata" in " ".join(done.output.split())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sampling_weights": "x"}, "from 0 up"),
        ({"frequencies": "times"}, "does not go with `frequencies`"),
        ({"select": "aic"}, "need a likelihood"),
        ({"weight_cap": 0.5}, "must be above 1"),
        ({"strata": "village"}, "only one sampling unit"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        surveyed(**changes)
