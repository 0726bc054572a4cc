"""Comparing, selecting, penalising, challenging and predicting."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.output.report.rendering import assets
from diagnostics.output.report.sections import compose
from diagnostics.prediction.learners import logistic_regression
from tests.model.test_awkward import honours_the_contract
from tests.output.test_rendering import text_of
from tests.support import DATA, REFERENCE, R, close, noise, reference, run, sound

CHOICE, FRAME = R["choice"], sound()
PRESTIGE = "prestige ~ education + income + women"


@pytest.mark.parametrize(
    ("key", "data", "formula", "how"),
    [
        ("backward_aic", DATA / "boston.csv", "medv ~ .", ("backward", "aic")),
        ("both_bic", REFERENCE / "births.csv", "low ~ .", ("both", "bic")),
        ("forward_aic", REFERENCE / "births.csv", "low ~ .", ("forward", "aic")),
        (
            "interactions",
            REFERENCE / "prestige.csv",
            "prestige ~ (education + income + women + type)^2",
            ("both", "aic"),
        ),
    ],
)
def test_selection_agrees_with_rs_step(key, data, formula, how):
    full = diagnostics.diagnose(data, formula, checks=[])
    chosen = full.select(*how)
    assert set(chosen.term_tests.index) == set(CHOICE[key]) and len(chosen.observations) == len(full.observations)
    assert chosen.selection.path["score"].is_monotonic_decreasing and chosen.coefficients["after_selection"].all()
    assert "p-values are too small" in " ".join(str(chosen).split())


def test_selection_by_cross_validation_and_its_stability():
    frame = FRAME.assign(junk=noise(300))
    assert {"a", "b"} <= set(diagnostics.diagnose(frame, "y ~ a + b + junk").select(criterion="cv").term_tests.index)
    chosen = diagnostics.diagnose(frame, "y ~ a + b + junk").select()
    shares = chosen.selection.stability["share_of_resamples"]
    assert shares["a"] == 1 and shares["junk"] < 0.6
    honours_the_contract(chosen, drawn=True)
    assert chosen.refit(formula="y ~ a").coefficients["after_selection"].all()


@pytest.mark.parametrize(("kind", "share"), [("ridge", 0.0), ("elastic_net", 0.5), ("lasso", 1.0)])
def test_penalised_fits_against_scikit_learn(kind, share):
    frame = FRAME.assign(c=FRAME["a"] + noise(300) / 5, junk=noise(300, 7))
    x = frame[["a", "b", "c", "junk"]]
    z, y = StandardScaler().fit_transform(x), frame["y"]
    linear, logistic = (
        diagnostics.diagnose(frame, f"{target} ~ a + b + c + junk", estimator=kind) for target in ("y", "event")
    )
    learner = (
        linear_model.ElasticNet(linear.tuning.penalty, l1_ratio=share, tol=1e-12, max_iter=10**5)
        if share
        else linear_model.Ridge(300 * linear.tuning.penalty)
    )
    close(
        linear.coefficients["estimate"].iloc[1:] * x.std(ddof=0),
        learner.fit(z, y / y.std(ddof=0)).coef_ * y.std(ddof=0),
        atol=1e-6,
    )
    learner = logistic_regression(
        300 * logistic.tuning.penalty, l1_ratio=share, solver="saga", tol=1e-10, max_iter=10**5
    )
    if learner.get_params().get("penalty") == "l2":
        # Before scikit-learn 1.8, l1_ratio is not enough.
        learner.set_params(penalty="elasticnet")
    close(
        logistic.coefficients["estimate"].iloc[1:] * x.std(ddof=0), learner.fit(z, frame["event"]).coef_[0], atol=1e-5
    )
    assert (
        linear.tuning.curve["deviance"].idxmin() == linear.tuning.penalty
        and linear.coefficients["p_value"].isna().all()
    )
    honours_the_contract(linear, drawn=kind == "lasso")


def test_percentage_and_total_least_squares():
    percentage = diagnostics.diagnose(FRAME, "y ~ a", estimator="percentage").coefficients["estimate"]
    close(percentage, np.linalg.lstsq(sm.add_constant(FRAME["a"]).div(FRAME["y"], axis=0), np.ones(300))[0])
    (sxx, sxy), (_, syy) = np.cov(FRAME["a"], FRAME["y"])
    deming = (syy - sxx + np.hypot(syy - sxx, 2 * sxy)) / (2 * sxy)
    total = diagnostics.diagnose(FRAME, "y ~ a", estimator="tls")
    close(total.coefficients["estimate"], [FRAME["y"].mean() - deming * FRAME["a"].mean(), deming])
    honours_the_contract(total)


def test_nested_models():
    prestige = diagnostics.diagnose(reference("prestige"), PRESTIGE)
    compared = diagnostics.compare(
        small=prestige.refit(formula="prestige ~ education"),
        large=prestige,
        other=prestige.refit(formula="prestige ~ census"),
    )
    assert compared.tests[["within", "test"]].to_dict("index") == {"small": {"within": "large", "test": "F"}}
    close(compared.tests.iloc[0][["statistic", "p_value"]], CHOICE["nested_f"])
    row = compared.table.loc["large"]
    close([row["aicc"] - row["aic"], compared.table["akaike_weight"].sum()], [2 * 5 * 6 / (102 - 6), 1])
    assert compared.cross_validation.at["other", "conf_low"] > 0
    births = diagnostics.diagnose(reference("births"), target="low")
    close(
        diagnostics.compare(births.refit(formula="low ~ lwt + smoke"), births).tests.iloc[0][["statistic", "p_value"]],
        CHOICE["nested_lr"],
    )


def test_models_are_compared_on_the_same_rows():
    results = [
        diagnostics.diagnose(reference("airquality"), formula) for formula in ("Ozone ~ Wind", "Ozone ~ Wind + Solar.R")
    ]
    alone = diagnostics.diagnose(reference("airquality").dropna(), "Ozone ~ Wind")
    close(diagnostics.compare(*results).table["aic"].iloc[0], alone.statistics["aic"])


def test_a_transformed_outcome_gets_its_jacobian():
    frame = FRAME.assign(y=np.exp(FRAME["y"] / 2))
    plain, logged = (diagnostics.diagnose(frame, formula) for formula in ("y ~ a + b", "log(y) ~ a + b"))
    compared, fitted = diagnostics.compare(plain, logged), logged.observations
    lognormal = stats.lognorm(fitted["residual"].std(ddof=0), scale=np.exp(fitted["fitted"]))
    close(compared.table["log_likelihood"].iloc[1], lognormal.logpdf(frame["y"]).sum())
    assert (
        compared.tests.empty
        and 0.8 < compared.cross_validation["rmse"].iloc[1] / compared.cross_validation["rmse"].iloc[0] < 1.05
    )


def test_what_cannot_be_compared():
    first = diagnostics.diagnose(FRAME, "event ~ a")
    for other, cause in (
        (diagnostics.diagnose(FRAME, "y ~ a"), "different outcomes"),
        (diagnostics.diagnose(sound(seed=2), "event ~ a"), "different data"),
        (first.refit(family="linear"), "cannot be compared"),
    ):
        with pytest.raises(DiagnosticsError, match=cause):
            diagnostics.compare(first, other)


def test_compare_on_the_command_line(tmp_path):
    formulas = ("--formula", "Days ~ Eth", "--formula", "Days ~ Eth + Age")
    done = run(
        "compare",
        DATA / "quine.csv",
        *formulas,
        "--family",
        "negative_binomial",
        "--json",
        "--to",
        "pdf",
        "-o",
        tmp_path,
    )
    assert json.loads(done.stdout)["tests"][0]["df"] == 3
    assert "Information criteria" in text_of(tmp_path / "quine-comparison.pdf")


@pytest.mark.parametrize(("target", "gained"), [("y", False), ("event", True)])
def test_challengers(target, gained):
    frame = sound(240).assign(event=lambda each: 1 * (each["a"] * (each["b"] - 3) + noise(240) / 3 > 0))
    result = diagnostics.diagnose(frame, f"{target} ~ a + b + g", checks=[])
    result.__dict__["prediction"] = result.validate(folds=3)
    table = result.challengers()
    assert len(table) == 8 + gained and table["difference"].notna().all()
    assert result.challenge.summary.startswith("Something is gained") == gained
    assert result.challenge.importance["random forest"].idxmin() == "g"
    assert all(assets(compose(result, sections=["challengers"]), ["html"]).files.values())


def test_the_users_own_challenger_meets_the_same_folds():
    result = diagnostics.diagnose(FRAME, "y ~ a + b + g")
    assert result.challengers({"mine": linear_model.LinearRegression()}).at["mine", "difference"] == pytest.approx(
        0, abs=1e-9
    )


def test_predictions_agree_with_r(tmp_path):
    new = pd.DataFrame({"education": [8, 14], "income": [3000, 12000], "women": [10, 60]})
    result = diagnostics.diagnose(REFERENCE / "prestige.csv", PRESTIGE)
    predicted = result.predict(new)
    close(predicted.iloc[:, :5], CHOICE["predict"])
    close(
        predicted.filter(like="contribution").sum(axis=1) + result.observations["fitted"].mean(), predicted["predicted"]
    )
    new.to_csv(tmp_path / "new.csv", index=False)
    done = run("predict", REFERENCE / "prestige.csv", tmp_path / "new.csv", "--formula", PRESTIGE)
    close(pd.read_csv(io.StringIO(done.stdout)).iloc[:, 1:6], CHOICE["predict"])


def test_extrapolation_gaps_and_unseen_levels():
    result = diagnostics.diagnose(FRAME.assign(c=FRAME["a"] + noise(300) / 5), "event ~ rcs(a, 3) + c + g")
    predicted = result.predict(
        pd.DataFrame({"a": [0, 9, 1.5, np.nan], "c": [0, 0, -1.5, 0], "g": ["X", "y", "z", "x"]})
    )
    assert predicted["extrapolation"].tolist() == [False, True, True, False]
    assert predicted["note"].tolist() == [
        "",
        "a is above the fitted range",
        "this combination of predictors is outside the fitted data",
        "lacks a",
    ]
    close(result.predict({"a": 0, "c": 0, "g": "x"})["predicted"], predicted["predicted"].head(1))
    with pytest.raises(DiagnosticsError, match="'g' has 'w' in row 0"):
        result.predict({"a": 0, "c": 0, "g": "w"})


def test_an_unpenalised_scikit_learn_model():
    x = FRAME[["a", "b"]]
    result = diagnostics.diagnose(linear_model.LinearRegression().fit(x, FRAME["y"]), X=x, y=FRAME["y"])
    close(result.coefficients, diagnostics.diagnose(FRAME, "y ~ a + b").coefficients)


@pytest.mark.parametrize("target", ["event", "g"])
def test_a_penalised_pipeline(target):
    x = FRAME[["a", "b"]].assign(h=np.where(FRAME["y"] > 10, "high", "low"))
    encoder = make_column_transformer(
        (OneHotEncoder(), ["h"]), remainder=StandardScaler(), verbose_feature_names_out=False
    )
    pipeline = make_pipeline(encoder, logistic_regression(50.0)).fit(x, FRAME[target])
    result = diagnostics.diagnose(pipeline, X=x, y=FRAME[target])
    ours = result.predict(x).filter(regex="^probability" if target == "g" else "^predicted")
    close(ours, pipeline.predict_proba(x)[:, int(target == "event") :])
    assert result.coefficients["p_value"].isna().all() and result.refit().coefficients["p_value"].notna().any()
    assert "no valid standard errors" in " ".join(compose(result).sections["summary"])
    honours_the_contract(result)


def test_other_scikit_learn_models_are_refused():
    with pytest.raises(DiagnosticsError, match="RandomForestRegressor is not handled"):
        diagnostics.diagnose(RandomForestRegressor(), X=FRAME[["a"]], y=FRAME["y"])


@pytest.mark.parametrize("target", ["y", "event"])
def test_the_polynomial_challenger_finds_a_square_among_many_columns(target):
    frame = pd.DataFrame(np.random.default_rng(3).normal(size=(400, 30))).add_prefix("x")
    y = 2 * frame["x0"] ** 2 + noise(400)
    result = diagnostics.diagnose(frame.assign(y=y if target == "y" else y > 1), target="y", checks=[])
    row = result.challengers("polynomial model").loc["polynomial model"]
    assert row["conf_high"] < 0
    assert row["note"].startswith("squares, ")


def test_among_many_columns_the_challengers_still_find_a_curve_and_an_interaction():
    frame = pd.DataFrame(noise((1500, 110))).add_prefix("x")
    frame["y"] = frame.iloc[:, :60].sum(axis=1) / 4 + frame.eval("x70**2 + 1.5 * x80 * x90") + noise(1500, 7) / 2
    loss = diagnostics.diagnose(frame, target="y", checks=[]).challengers(["polynomial model", "penalised model"])[
        "rmse"
    ]
    # The noise has an SD of 0.5; without the curve it would seem 1.5, and without the interaction 1.6.
    assert loss["polynomial model"] < 1.2 and loss["penalised model"] == pytest.approx(loss["the regression"], rel=0.03)
