"""The focus, the purpose, and the mended model."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import diagnostics
from benchmarks.real import mended as study
from diagnostics.output.report.sections import compose
from tests.checks.test_sentences import unaccounted
from tests.support import alarms, close, noise, run, sound, statuses

N = 1500
TRIAL = sound(N).assign(drug=np.where(np.arange(N) % 2, "yes", "no"), site=np.arange(N) // 30)
TRIAL["y"] += TRIAL["drug"] == "yes"
FORMULA = "y ~ drug + a + b"


def focused(frame, formula=FORMULA, focus="drug", **keywords):
    result = diagnostics.diagnose(frame, formula, focus=focus, **keywords)
    assert not unaccounted(result)
    return result


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("linearity", {"y": TRIAL["y"] + 0.3 * TRIAL["a"] ** 2}),
        ("multicollinearity", {"b": TRIAL["a"] + noise(N) / 20}),
        ("heteroskedasticity", {"y": TRIAL["y"] + noise(N) * TRIAL["b"]}),
        ("normality", {"y": TRIAL["a"] + np.exp(noise(N))}),
        ("family", {"y": np.exp(noise(N) / 1.2)}),
        ("influence", {"a": TRIAL["a"].mask(TRIAL.index < 2, 9), "y": TRIAL["y"].mask(TRIAL.index < 2, 12)}),
    ],
)
def test_a_fault_that_leaves_the_focus_alone_is_a_note(check, fault):
    frame = TRIAL.assign(**fault)
    assert check in alarms(diagnostics.diagnose(frame, FORMULA))
    result = focused(frame)
    assert not result.alarms and result.mend().formula == FORMULA


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("linearity", {"drug": 1 * (TRIAL["a"] ** 2 + noise(N) > 1), "y": TRIAL["a"] ** 2 / 3 + noise(N, 3)}),
        ("heteroskedasticity", {"drug": 1 * (TRIAL.index % 8 == 0), "y": noise(N) * (1 + 2 * (TRIAL.index % 8 == 0))}),
        ("independence", {"drug": TRIAL["site"] % 2, "y": TRIAL["a"] + noise(50)[TRIAL["site"]] + noise(N, 3)}),
    ],
)
def test_a_fault_that_makes_a_false_effect_is_mended(check, fault):
    result = focused(TRIAL.assign(**fault))
    final = result.mend()
    assert check in alarms(result) and not final.alarms and final.steps["check"].iloc[0] in alarms(result)
    assert final.coefficients.at["drug", "p_value"] > 0.05
    close(final.steps["estimate"].iloc[-1], final.coefficients.at["drug", "estimate"])


def test_collinear_exposures_are_both_kept():
    result = focused(TRIAL.assign(b=TRIAL["a"] + noise(N) / 10), focus="a")
    assert "Keep them all" in result.checks["multicollinearity"].summary and result.mend().formula == FORMULA
    assert focused(TRIAL.assign(b=2 * TRIAL["a"]), focus="a").checks["multicollinearity"].is_alarm


@pytest.mark.parametrize("seed", range(1, 4))
def test_no_remedy_changes_the_question(seed):
    frame = sound(120, seed).assign(
        b=lambda each: np.exp(each["b"]), c=lambda each: each["a"] + noise(120, seed + 9) / 5
    )
    frame["y"] = np.exp(frame["a"] + noise(120, seed + 20))
    result = focused(frame, "y ~ a + b + c", "a")
    remedies = [each for found in result.alarms if found.remedy for each in (found.remedy, *found.remedy.alternatives)]
    assert remedies
    for other in (*(each.apply() for each in remedies), result.mend()):
        model = other.regression
        assert (model.outcome.name, other.family, model.spec.estimator) == ("y", "linear", "ml")
        assert set(model.formula.predictors) == set("abc")


@pytest.mark.parametrize("partner", ["b", "g"])
def test_a_focus_that_interacts_keeps_its_average_as_its_coefficient(partner):
    gain = TRIAL["b"] if partner == "b" else 2.0 * (TRIAL["g"] == "y")
    frame = TRIAL.assign(y=TRIAL["y"] + gain * (TRIAL["drug"] == "yes"))
    result = focused(frame, FORMULA + " + g")
    final, plain = result.mend(), result.refit(formula=f"{FORMULA} + g + drug:{partner}")
    assert not final.regression.aliased and not final.alarms and "keeps its sign" in result.conclusions
    close(final.coefficients.at["drug[T.yes]", "estimate"], plain.contrast("drug")["estimate"].iloc[0])
    close(final.focus["estimate"].iloc[-1], 1 + gain.mean(), atol=0.15)


def test_a_focus_that_bends_is_one_stated_contrast_in_every_fit():
    frame = TRIAL.assign(y=TRIAL["y"] + TRIAL["b"] ** 2)
    table = focused(frame, focus="b").focus
    assert list(table["fit"]) == ["crude", "adjusted", "mended"] and table["contrast"].nunique() == 1
    low, high = frame["b"].quantile([0.25, 0.75], interpolation="nearest")
    fits = (smf.ols(each, frame).fit() for each in ("y ~ b", FORMULA, FORMULA + " + I(b**2)"))
    close(table["estimate"], [(f.predict(frame.assign(b=high)) - f.predict(frame.assign(b=low))).mean() for f in fits])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"formula": FORMULA, "focus": "g"}, "'g' is not in the model. The predictors are: 'drug'"),
        ({"formula": FORMULA, "focus": "y"}, "is the outcome"),
        ({"formula": FORMULA, "focus": "a + g"}, "not in the model"),
        ({"target": "y", "focus": "a", "exclude": "a"}, "left out on request"),
        ({"formula": FORMULA, "focus": "a", "purpose": "predict"}, "does not go with"),
        ({"formula": FORMULA, "purpose": "describe"}, "'explain'"),
    ],
)
def test_a_focus_or_purpose_that_cannot_be_says_why(keywords, message):
    with pytest.raises(diagnostics.DiagnosticsError, match=message):
        diagnostics.diagnose(TRIAL, **keywords)


def test_the_focus_of_a_term_of_a_fitted_model_and_of_a_selection():
    assert focused(TRIAL, "y ~ log(b) + a", "log(b)").focus["contrast"].iloc[0] == "per unit of log(b)"
    fitted = smf.ols(FORMULA, TRIAL).fit()
    close(diagnostics.diagnose(fitted, focus="a").focus["estimate"].iloc[1], fitted.params["a"])
    assert "idle" in focused(TRIAL.assign(idle=noise(N)), "y ~ a + idle", "idle", select="bic").formula


def test_what_matters_for_prediction():
    frame = TRIAL.assign(b=TRIAL["a"] + noise(N) / 20, y=TRIAL["a"] + noise(N, 3) * np.exp(TRIAL["a"] / 2))
    found = statuses(diagnostics.diagnose(frame, FORMULA, purpose="predict", covariance="HC3"))
    assert found["multicollinearity"] == "note" and found["heteroskedasticity"] in ("warn", "fail")
    few = [diagnostics.diagnose(sound(150), "event ~ a + b", purpose=each) for each in ("predict", None, "explain")]
    assert [each.checks["sample_size"].status for each in few] == ["warn", "pass", "pass"]


@pytest.mark.parametrize("focus", [None, "a"])
def test_a_sound_model_comes_back_unchanged(focus):
    results = [diagnostics.diagnose(sound(300, seed), "y ~ a + b + g", focus=focus) for seed in range(30)]
    assert np.mean([each.mend() is each and each.mend().steps.empty for each in results]) >= 0.9


@pytest.fixture(scope="module")
def troubled():
    frame = TRIAL.assign(
        b=np.exp(TRIAL["b"]), y=np.exp(TRIAL["y"] / 2 + TRIAL["a"] ** 2 / 4 + noise(50)[TRIAL["site"]] / 2)
    )
    return frame.assign(a=frame["a"].mask(frame.index % 3 == 0), drug=frame["site"] % 2)


def test_remedies_add_up_in_order_and_have_one_piece_of_code(troubled):
    result = diagnostics.diagnose(troubled, FORMULA)
    final, names = result.mend(), {"data": troubled}
    assert list(final.steps["check"]) == ["independence", "family", "linearity", "missing_data"]
    assert final.formula == "log(y) ~ drug + poly(a, 2) + log(b)" and not final.alarms and final.mend() is final
    assert "CR2" in final.regression.estimates.method and final.regression.rows_estimated == N
    exec(final.code, names)
    close(names["result"].coefficients, final.coefficients)
    assert pickle.loads(pickle.dumps(final)).steps.equals(final.steps)
    assert "validation does not repeat that" in final.validate(folds=2).summary


def test_a_logarithm_comes_before_a_polynomial_and_that_before_a_spline():
    x = np.exp(noise(600) / 1.5)
    shapes = {
        "log(x)": 2 * np.log(x),
        "poly(a, 2)": TRIAL["a"][:600] ** 2,
        "rcs(b, ": 2 * np.sin(2.2 * TRIAL["b"][:600]),
    }
    for term, shape in shapes.items():
        frame, name = TRIAL[:600].assign(x=x, y=shape + noise(600, 7)), term.partition("(")[2][0]
        assert diagnostics.diagnose(frame, f"y ~ {name}").mend().formula.startswith(f"y ~ {term}")


def test_parameters_are_budgeted_and_rows_are_kept():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4))).add_prefix("x")
    frame["y"] = (frame**2) @ [4, 2, 1, 0.5] + noise(60) / 20
    final = diagnostics.diagnose(frame, target="y").mend()
    assert 4 < final.regression.parameters <= 6 and "linearity" in alarms(final) and "could not clear" in str(final)


def test_no_term_is_added_for_one_row_and_none_is_dropped():
    frame = sound(80).assign(a=lambda each: each["a"].mask(each.index == 0, 9))
    final = diagnostics.diagnose(frame, "y ~ a + b").mend()
    assert final.formula == "y ~ a + b" and final.regression.n == 80 and "influence" in alarms(final)


def test_the_focus_leads_and_confounders_are_not_findings():
    result = focused(TRIAL.assign(y=TRIAL["y"] + (TRIAL["drug"] == "yes") * TRIAL["b"]))
    for text in (str(result), result.summary(), result.blocks()[0]):
        assert text.startswith("Difference in mean y for drug, yes against no") and "once mended" in " ".join(
            text.split()
        )
    document = compose(result)
    assert "where drug is" in document.sections["summary"][0] and "prediction" not in document.sections
    assert "| a |" not in " ".join(document.sections["mended"])
    assert set(document.content["mended"]) >= {"formula", "coefficients", "steps", "alarms"}
    assert document.content["mended"]["formula"] == result.mend().formula


def test_on_the_command_line_and_in_a_description(troubled, tmp_path):
    troubled.dropna().to_csv(path := tmp_path / "trial.csv", index=False)
    found = json.loads(run("check", path, "--formula", FORMULA, "--focus", "drug", "--mend", "--json").stdout)
    assert "CR2" in found["model"]["method"] and found["mended"]["steps"][0]["check"] == "independence"
    predicted = run("predict", path, path, "--formula", FORMULA, "--mend").stdout
    assert float(predicted.splitlines()[1].split(",")[1]) > 50
    (tmp_path / "one.yml").write_text(f"data: trial.csv\nformula: {FORMULA}\nfocus: [drug]\nmend: true\n")
    assert run("build", tmp_path / "one.yml", "--to", "qmd", "-o", tmp_path / "out", "--jobs", 1).exit_code == 0
    assert json.loads((tmp_path / "out" / "one.json").read_text())["mended"]["steps"] == found["mended"]["steps"]


def test_the_study_of_mended_models():
    found = study.run("Ecdat/BudgetFood", "linear", "wfood ~ totexp + age + size", 4).query("fit == 'mended'")
    assert found["quiet"].mean() > 0.7 and found["covered"].mean() > 0.75 and found["changed"].any()


def test_the_rows_that_overturn_the_focus_do_and_one_fewer_does_not():
    frame = TRIAL[:200].assign(y=lambda each: 0.5 * (each["drug"] == "yes") + noise(200))
    result = focused(frame)
    found = result.fragility.iloc[0]
    without = [smf.ols(FORMULA, frame.drop(found["rows"][:k])).fit().pvalues["drug[T.yes]"] for k in (0, -1, None)]
    assert without[0] < without[1] < 0.05 < without[2] and found["overturned_by"] == len(found["rows"]) > 1
    close(found["p_without"], without[2])
    assert not result.alarms


def test_a_confounder_as_strong_as_the_robustness_value_removes_the_effect():
    frame = TRIAL[:300].assign(drug=lambda each: 1.0 * (each["drug"] == "yes"))
    share = focused(frame).fragility["robustness_value"].iloc[0]
    of_drug, of_y, other = (
        (left := smf.ols(formula, frame.assign(z=noise(300))).fit().resid) / np.linalg.norm(left)
        for formula in ("drug ~ a + b", FORMULA, "z ~ y + drug + a + b")
    )
    hidden = np.sqrt(share) * of_drug + np.sqrt(1 - share) * (np.sqrt(share) * of_y + np.sqrt(1 - share) * other)
    close(smf.ols(FORMULA + " + hidden", frame.assign(hidden=hidden)).fit().params["drug"], 0, atol=1e-9)


def test_the_e_value_of_a_risk_ratio_of_3_9():
    # VanderWeele and Ding (2017) give 7.26.
    frame = pd.DataFrame({"fed": [0, 0, 1, 1], "deaths": [50, 50, 190, 200], "time": 1000.0})
    close(focused(frame, "deaths ~ fed", "fed", exposure="time").fragility["e_value"], 7.26, 1e-3)


def test_an_interaction_can_be_the_focus():
    result = focused(TRIAL, "y ~ drug * b + a", "b:drug")
    close(result.focus[["estimate", "p_value"]], result.coefficients.loc[["drug[T.yes]:b"], ["estimate", "p_value"]])
    assert len(result.table()) == len(result.fragility) == 1
    with pytest.raises(diagnostics.DiagnosticsError, match="add that interaction"):
        focused(TRIAL, FORMULA, "drug:b")


def test_a_focus_that_the_dummies_hold_fails():
    found = focused(TRIAL.assign(u=TRIAL["site"] % 2), "y ~ C(site) + u", "u").checks["multicollinearity"]
    assert found.status == "fail" and "cannot identify" in found.summary and found.remedy is None


def test_random_walks_are_differenced_and_a_step_is_not():
    finals = []
    for seed in range(20):
        x, y = np.random.default_rng(seed).normal(size=(2, 100)).cumsum(axis=1)
        frame = pd.DataFrame({"x": x, "y": y, "t": range(100), "law": 1 * (np.arange(100) > 60)})
        finals.append(focused(frame, "y ~ x", "x", order="t").mend().formula)
        assert "diff" not in focused(frame, "y ~ law", "law", order="t").mend().formula
    assert finals.count("diff(y) ~ diff(x)") >= 17


def test_a_risk_ratio_gets_its_name_and_robust_errors():
    final = focused(TRIAL, "event ~ drug + a", family="poisson").mend()
    assert str(final).startswith("Risk ratio for drug") and "HC3" in final.regression.estimates.method


def test_the_e_value_does_not_depend_on_which_class_is_the_event():
    frame = TRIAL.assign(event=1 * (TRIAL["y"] > 13))
    first, second = (focused(frame, "event ~ drug", event=each).fragility["e_value"] for each in (0, 1))
    close(first, second)
