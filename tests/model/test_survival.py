import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import diagnostics
from benchmarks.real.tables import table
from benchmarks.verdicts.survival import FORMULA, HAZARDS, SCENARIOS, simulate
from diagnostics import DiagnosticsError
from diagnostics.inference.estimation import COVARIANCES
from diagnostics.numerics.risk_sets import RiskSets, concordance
from tests.model.test_awkward import honours_the_contract
from tests.support import alarms, close, run

COHORT = simulate("sound", 300, 0)
NUMBERS = ["estimate", "std_error"]


def fitted(frame, formula=FORMULA, **keywords):
    return diagnostics.diagnose(frame, formula, checks=[], **keywords)


@given(st.integers(0, 999))
def test_concordance_counts_the_pairs(seed):
    rng = np.random.default_rng(seed)
    start, length, risk, event, stratum = rng.integers([4, 6, 7, 2, 2], size=(40, 5)).T
    stop, weights = start + length + 1.0, rng.uniform(1, 2, 40)
    at_risk = (start < stop[:, None]) & ((stop > stop[:, None]) | (stop == stop[:, None]) & (event == 0))
    pairs = at_risk * (stratum == stratum[:, None]) * np.outer(weights * event, weights)
    right = np.sum(pairs * (np.sign(risk[:, None] - risk) + 1) / 2) / pairs.sum()
    close(concordance(RiskSets.of(1.0 * start, stop, event > 0, stratum), risk, weights)[0], right)


def test_units_order_and_splitting_change_nothing():
    plain = fitted(COHORT).coefficients
    close(fitted(COHORT.eval("time = time * 1e-9\nx = x + 1e6").sample(frac=1, random_state=0)).coefficients, plain)
    halves = pd.concat([COHORT.eval("start = 0\ntime = time / 2\nevent = 0"), COHORT.eval("start = time / 2")])
    close(fitted(halves, FORMULA.replace("(time", "(start, time")).coefficients, plain)


def test_frequencies_are_repeated_rows():
    frame = COHORT.assign(times=np.arange(300) % 3 + 1)
    short, long = fitted(frame, frequencies="times"), fitted(frame.loc[frame.index.repeat(frame["times"])])
    close(short.coefficients, long.coefficients)
    close(*(each.contrast("drug", scale="restricted_mean")[NUMBERS] for each in (short, long)))


def test_added_columns_get_the_score_test_and_aliased_ones_none():
    frame = COHORT.eval("layer = site % 3\ntwice = 2 * x")
    result = fitted(frame, f"{FORMULA} + layer + twice + strata(layer)")
    assert result.coefficients["estimate"].isna().tolist() == [False] * 3 + [True] * 2
    fit, square = fitted(frame).regression.fit, frame["x"].to_numpy() ** 2
    model, at = sm.PHReg(frame["time"], np.c_[fit.x, square], frame["event"]), np.r_[fit.coefficients, 0]
    close(fit.added(square)[0].chi2, -model.score(at) @ np.linalg.solve(model.hessian(at), model.score(at)))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenario_gets_its_verdict_and_a_remedy(scenario):
    check, is_harmful, sizes = SCENARIOS[scenario]
    result = diagnostics.diagnose(simulate(scenario, sizes[0], 1), FORMULA)
    assert result.checks[check].remedy.clears if is_harmful else not result.alarms


def test_harmless_drift_in_a_large_cohort_is_a_note():
    finding = diagnostics.diagnose(simulate("slight drift", 80_000, 0), FORMULA, checks=HAZARDS).checks[HAZARDS]
    assert finding.statistics["global_p"] < 0.005 and finding.status == "note" and "too little" in finding.summary


def test_a_changing_focus_gets_periods_and_a_restricted_mean():
    frame = simulate("crossing hazards", 1500, 0)
    result = diagnostics.diagnose(frame, FORMULA, focus="drug", horizon=0.9)
    assert "restricted mean" in result.checks[HAZARDS].remedy.text and not result.mend().alarms
    ratios = result.mend().contrast("drug", scale="ratio")["estimate"]
    assert ratios.iloc[0] > 1.5 and ratios.iloc[-1] < 0.5 and len(result.focus) == 2 + len(ratios)
    close(np.exp(result.focus["estimate"][2:]), ratios)
    honours_the_contract(result, frame, drawn=True)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_a_nuisance_term_that_changes_gets_strata_if_it_matters():
    frame = simulate("crossing hazards", 3000, 0)
    assert diagnostics.diagnose(frame, FORMULA, focus="x").checks[HAZARDS].status == "note"
    # Now the focus is recorded mostly in one arm, and so takes on the arm's early hazard.
    frame["flag"] = frame["drug"] * (frame["x"] > 1)
    finding = diagnostics.diagnose(frame, f"{FORMULA} + flag", focus="flag").checks[HAZARDS]
    assert "drug" in finding.terms and "strata(drug)" in finding.remedy.apply().formula


def test_the_errors_of_standardised_risks_are_those_of_the_bootstrap():
    def both(frame):
        result = fitted(frame, horizon=0.6)
        return pd.concat(
            [result.contrast("drug", scale=each) for each in ("difference", "risk_ratio", "restricted_mean")]
        )

    draws = [both(COHORT.sample(frac=1, replace=True, random_state=seed))["estimate"] for seed in range(120)]
    close(both(COHORT)["std_error"], np.std(draws, axis=0), 0.17)


def test_a_monotone_likelihood_is_named_and_firths_fit_maximises_its_penalised_form():
    frame = simulate("a level without events", 80, 0)
    result = diagnostics.diagnose(frame, FORMULA)
    assert result.checks["separation"].terms == ["drug"] and np.isnan(result.coefficients.at["drug", "estimate"])
    close(result.coefficients[1:], fitted(frame.query("drug == 0"), "Surv(time, event) ~ x + z").coefficients)
    model = sm.PHReg(frame["time"], frame[["drug", "x", "z"]], frame["event"])

    def misfit(at):
        return -model.loglike(np.array(at)) - np.linalg.slogdet(-model.hessian(np.array(at)))[1] / 2

    best, firth = optimize.minimize(misfit, np.zeros(3)), result.checks["separation"].remedy.apply().coefficients
    close(firth["estimate"], best.x, 1e-4)
    at_the_end = optimize.minimize(lambda rest: misfit([firth.at["drug", "conf_high"], *rest]), best.x[1:])
    close(2 * (at_the_end.fun - best.fun), 3.8415, 1e-3)
    honours_the_contract(result, frame, drawn=True)
    ordered = diagnostics.diagnose(frame.eval("x = -time"), FORMULA)
    assert ordered.checks["separation"].statistics["kind"] == "complete" and ordered.checks["separation"].remedy.clears


@pytest.mark.parametrize(
    ("change", "formula", "keywords", "cause"),
    [
        ("time = time - 0.1", FORMULA, {}, "is negative in rows"),
        ("start = 0.3", "Surv(start, time, event) ~ x", {}, "is not after the start"),
        ("event = 0", FORMULA, {}, "no events"),
        ("event = event + drug", FORMULA, {}, "competing events"),
        ("x = x", "time ~ x", {"family": "cox"}, "only with each other"),
        ("x = x", FORMULA, {"family": "poisson"}, "only with each other"),
        ("x = x", "Surv(time) ~ x", {}, "Surv.time, event. or"),
        ("x = x", "time ~ x + strata(drug)", {}, "needs an outcome such as"),
        ("x = x", "time ~ during(x, 1)", {}, "needs an outcome such as"),
        ("x = x", "Surv(time, event) ~ during(x, 2, 1)", {}, "needs a period"),
        ("x = x", f"{FORMULA} + (1 | site)", {}, "not after a bar"),
        ("x = x", f"{FORMULA} + cluster(site)", {}, "as `cluster`"),
        ("x = x", FORMULA, {"horizon": 5}, "within the follow-up"),
        ("x = x", FORMULA, {"estimator": "ridge"}, "has the estimators"),
    ],
)
def test_bad_input_is_named(change, formula, keywords, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        fitted(COHORT.eval(change), formula, **keywords)


def test_the_status_is_read_as_r_reads_it_and_said():
    plain = fitted(COHORT).coefficients
    codings = {
        "2": COHORT["event"] + 1,
        "True": COHORT["event"] > 0,
        "dead": COHORT["event"].map({0: "alive", 1: "dead"}),
    }
    for event, status in codings.items():
        result = fitted(COHORT.assign(event=status))
        close(result.coefficients, plain)
        assert result.event == event and f"the event is '{event}'" in " ".join(str(result).split())
    competing = fitted(COHORT.eval("event = event + 2 * (1 - event) * drug"), event=1)
    close(competing.coefficients, plain)
    assert "cause-specific" in str(competing) and "uninformative" in str(competing)


def test_prediction_allows_for_censoring():
    result = fitted(simulate("sound", 4000, 0), horizon=0.8)
    metrics, risks = result.prediction.metrics, result.prediction.predictions["predicted"]
    close(metrics.loc[["calibration_slope", "calibration_intercept"], "estimate"], [1, 0], 0, 0.08)
    # Where the model is right, a row's expected Brier score is its variance.
    close(metrics.at["brier", "estimate"], np.mean(risks * (1 - risks)), 0.03)
    close(metrics.at["concordance", "estimate"], result.statistics["concordance"], 0.01)
    late = fitted(table("survival/heart"), "Surv(start, stop, event) ~ age + transplant", cluster="id")
    assert late.prediction.metrics.index.tolist() == ["concordance"] and "late entry" in late.prediction.summary
    assert diagnostics.compare(result, result.refit(formula="Surv(time, event) ~ x")).tests["p_value"].item() < 1e-9


def test_every_kind_of_error_and_imputation_agree_where_the_model_is_right():
    frame, plain = COHORT.assign(pair=np.arange(300) // 2, day=np.arange(300)), fitted(COHORT).coefficients
    for covariance, estimator in product(set(COVARIANCES) - {"design"}, ("ml", "firth")):
        if (covariance, estimator) != ("bootstrap", "firth"):
            roles = {"order": "day"} if covariance == "newey_west" else {"cluster": "pair"}
            close(
                fitted(frame, covariance=covariance, estimator=estimator, **roles).coefficients["std_error"],
                plain["std_error"],
                0.2,
            )
    for name in ("x", "drug"):
        pooled = fitted(frame.assign(**{name: frame[name].mask(frame["day"] % 5 == 0)}), missing="impute")
        assert ((pooled.coefficients["estimate"] - plain["estimate"]).abs() < 1.5 * plain["std_error"]).all()
        assert (
            json.dumps(pooled.validate(folds=2).to_dict()) and pooled.survival("drug").iloc[-1].between(0.1, 0.6).all()
        )


@pytest.mark.filterwarnings("ignore")
def test_a_fitted_phreg_is_accepted_where_its_numbers_are_right():
    frame = table("survival/veteran")
    for fit in (
        smf.phreg("time ~ karno + celltype", frame, status="status").fit(),
        smf.phreg("time ~ karno + age", frame, status="status", strata="trt", ties="efron").fit(),
        sm.PHReg(frame["time"], frame[["karno", "age"]], frame["status"]).fit(),
    ):
        result = diagnostics.diagnose(fit)
        close(result.coefficients.loc[fit.model.exog_names, NUMBERS].T, [fit.params, fit.bse], 1e-5)
        assert result.model is fit and HAZARDS in alarms(result) and result.checks[HAZARDS].remedy.clears
    with pytest.raises(DiagnosticsError, match="very time of its entry"):
        diagnostics.diagnose(
            smf.phreg("stop ~ age + transplant", table("survival/heart"), status="event", entry="start").fit()
        )


def test_the_command_takes_a_survival_formula(tmp_path):
    COHORT.to_csv(path := tmp_path / "cohort.csv", index=False)
    assert (
        "Hazard ratio for drug" in run("check", path, "--formula", FORMULA, "--focus", "drug", "--horizon", 0.5).output
    )
