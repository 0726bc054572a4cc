"""Contrasts and imputation, against marginaleffects and mice; and predictions in the outcome's own units."""

import json

import numpy as np
import pandas as pd
import pytest

import diagnostics
from diagnostics.model.building import incomplete_problem
from diagnostics.model.completing import completed_designs
from diagnostics.output.report.sections import compose
from tests.support import HOUSEHOLDS, OUTCOMES, REFERENCE, close, noise, reference, sound

ANSWERS = json.loads((REFERENCE / "answers.json").read_text())
INTERVAL = ["estimate", "conf_low", "conf_high"]


@pytest.fixture(scope="module")
def births():
    return diagnostics.diagnose(reference("births"), "low ~ smoke * age + bs(lwt, df=4) + race", focus="smoke")


@pytest.mark.parametrize(
    ("key", "arguments", "keywords"),
    [
        ("difference", ["smoke"], {}),
        ("by_race", ["smoke"], {"by": "race"}),
        ("ratio", ["smoke"], {"scale": "ratio"}),
        ("odds_ratio", ["smoke"], {"scale": "odds_ratio"}),
        ("spline", ["lwt", 110, 150], {}),
        ("spline", ["lwt", [110, 150]], {}),
        ("levels", ["race"], {}),
    ],
)
def test_against_marginaleffects(births, key, arguments, keywords):
    close(births.contrast(*arguments, **keywords)[INTERVAL], ANSWERS["contrasts"][key], 2e-4, 1e-5)


def test_standardised_risks_and_the_average_on_the_link_scale(births):
    close(births.contrast("smoke")[["at_reference", "at_value"]].iloc[0], ANSWERS["contrasts"]["risks"])
    close(births.focus.query("fit == 'adjusted'")[INTERVAL], ANSWERS["contrasts"]["link"], 1e-4)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_in_every_family_the_levels_contrast_is_its_marginal_effect(kind):
    result = diagnostics.diagnose(HOUSEHOLDS, f"{OUTCOMES[kind][0]} ~ x + g", **OUTCOMES[kind][1], focus="g")
    close(result.contrast("g")[INTERVAL], result.marginal_effects.loc["g", INTERVAL])
    adjusted = result.focus.query("fit == 'adjusted'")["estimate"]
    close(np.sort(adjusted), np.sort(result.coefficients.filter(like="g[T", axis=0)["estimate"]))
    assert "Reference" in str(result.table())


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["smokes"], {}, "'smoke'"),
        (["race", "green", "white"], {}, "level 'green'"),
        (["lwt", 100], {}, "two values"),
        (["lwt", "a", "b"], {}, "holds numbers"),
        (["smoke"], {"scale": "percent"}, "'ratio'"),
        (["smoke"], {"by": "colour"}, "column 'colour'"),
    ],
)
def test_a_contrast_that_cannot_be_made_says_why(births, arguments, keywords, message):
    with pytest.raises(diagnostics.DiagnosticsError, match=message):
        births.contrast(*arguments, **keywords)


def test_predictions_in_the_outcomes_own_units():
    result = diagnostics.diagnose(sound(), "log(y) ~ a + b")
    logged, own = (result.predict(sound(20, 5), own_units=each) for each in (False, True))
    close(own["predicted"], np.exp(logged["predicted"]) * np.exp(result.observations["residual"]).mean(), 1e-5)
    close(own[["prediction_low", "prediction_high"]], np.exp(logged[["prediction_low", "prediction_high"]]), 1e-5)
    falling = diagnostics.diagnose(sound(), "I(1 / y) ~ a + b").predict(sound(20, 5), own_units=True)
    assert ((falling["conf_low"] < falling["predicted"]) & (falling["predicted"] < falling["conf_high"])).all()


def test_imputation_against_mice():
    frame = reference("chile")[["statusquo", "age", "sex", "education", "income"]].dropna()
    place = np.arange(1, len(frame) + 1)
    frame["education"] = frame["education"].mask((place % 2 == 0) & (frame["statusquo"] > 0))
    frame["age"] = frame["age"].mask((place % 3 == 0) & (frame["statusquo"] > -0.5))
    ours = diagnostics.diagnose(frame, "statusquo ~ age + sex + education + log(income)", missing="impute", checks=[])
    estimate, error = np.transpose(ANSWERS["mice"])
    # Twenty imputations leave some noise, which three seeds average down.
    mean = sum(ours.refit(seed=seed).coefficients for seed in range(3)) / 3
    close((mean["estimate"] - estimate) / error, 0, atol=0.25)
    close(mean["std_error"], error, 0.12)


def test_imputed_categories_are_categories():
    frame = sound().assign(g=lambda each: each["g"].mask(each.index % 3 == 0))
    model = diagnostics.diagnose(frame, "y ~ a + g", missing="impute", checks=[]).regression
    dummies = next(completed_designs(model, *incomplete_problem(model)))[0][:, 2:]
    assert np.isin(dummies, (0, 1)).all() and dummies.sum(axis=1).max() == 1


@pytest.mark.parametrize("terms", ["a", "a + I(a**2)"])
def test_an_auxiliary_column_removes_the_bias_that_it_explains(terms):
    n = 3000
    whole = pd.DataFrame({"a": noise(n, 1), "hidden": noise(n, 2)})
    whole = whole.assign(proxy=whole["a"] + whole["hidden"], y=whole["a"] + whole["hidden"] + noise(n, 3) / 2)
    gappy = whole.drop(columns="hidden").assign(a=whole["a"].mask(whole["hidden"] * whole["a"] > 0.2))
    gappy["proxy"] = whole["a"] + noise(n, 4) / 10
    full, helped, alone = (
        diagnostics.diagnose(frame, f"y ~ {terms}", missing="impute", checks=[], auxiliary=name)
        for frame, name in ((whole, None), (gappy, "proxy"), (gappy, None))
    )
    slopes = [each.coefficients.at["a", "estimate"] for each in (full, helped, alone)]
    assert abs(slopes[1] - slopes[0]) < 0.04 < abs(slopes[2] - slopes[0]) / 3
    assert "with the help of proxy" in compose(helped, sections=["methods"]).content["methods"]


def test_a_clusters_other_rows_inform_its_gaps():
    site = np.arange(1200) // 12
    whole = pd.DataFrame({"site": site, "a": noise(100)[site] + noise(1200, 3) / 5, "y": noise(1200, 4)})
    gappy = whole.assign(a=whole["a"].mask(whole.index % 3 == 0))
    model = diagnostics.diagnose(gappy, "y ~ a", cluster="site", missing="impute", checks=[]).regression
    drawn = next(completed_designs(model, *incomplete_problem(model)))[0][:, 1]
    assert np.corrcoef(drawn[::3], whole["a"][::3])[0, 1] > 0.9


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + g"])
def test_validation_imputes_without_the_test_rows_outcomes(formula):
    frame = sound(400).assign(
        y=lambda each: 10 * each["a"] + noise(400), a=lambda each: each["a"].mask(each.index % 2 == 0)
    )
    frame["g"] = frame["g"].mask(frame.index % 5 == 0)
    r2 = diagnostics.diagnose(frame, formula, missing="impute", checks=[]).prediction.metrics.at["r2", "estimate"]
    # Half of the rows have nothing to be predicted from.
    assert 0.35 < r2 < 0.6


def test_dropout_is_named():
    visits = sound(400).assign(person=np.arange(400) // 4, visit=np.arange(400) % 4)
    leaving = visits.assign(y=visits["y"].mask((visits["person"] % 2 == 0) & (visits["visit"] > 1)))
    found = diagnostics.diagnose(leaving[::-1], "y ~ a", cluster="person", order="visit").checks["missing_data"]
    assert found.is_alarm and "dropout: 50 of 100" in found.summary and found.statistics["share_dropped_out"] == 0.25
    absent = diagnostics.diagnose(leaving.dropna(), "y ~ a", cluster="person", order="visit").checks["missing_data"]
    assert absent.summary == found.summary
    skipping = visits.assign(y=visits["y"].mask((visits["person"] % 2 == 0) & visits["visit"].isin([1, 2])))
    assert "dropout" not in diagnostics.diagnose(skipping, "y ~ a", cluster="person").checks["missing_data"].summary


@pytest.mark.parametrize("gappy", ["z", "age"])
def test_after_imputation_effects_are_averaged_over_all_the_rows(gappy):
    n = 2000
    whole = pd.DataFrame({"t": np.arange(n) % 2, "age": noise(n, 1), "z": noise(n, 2), "u": np.arange(n) % 5})
    whole["y"] = whole["t"] * (1 + whole["age"]) + whole["z"] + noise(n, 3)
    lost = (whole["age" if gappy == "z" else "y"] > 0.5) & (whole["u"] > 1)
    full, imputed = (
        diagnostics.diagnose(each, "y ~ t * age + z", focus="t", missing="impute", checks=[])
        for each in (whole, whole.assign(**{gappy: whole[gappy].mask(lost)}))
    )
    for table in (lambda each: each.contrast("t"), lambda each: each.marginal_effects, lambda each: each.focus):
        close(table(imputed)["estimate"], table(full)["estimate"], atol=0.08)
    close(imputed.focus["estimate"].iloc[0], full.focus["estimate"].iloc[0])
    assert list(imputed.table()["N"]) == ["1,000", "1,000"]


def test_what_is_undefined_or_cannot_be_undone_says_so():
    frame = sound().assign(t=range(300), y=lambda each: np.exp(each["a"] + noise(300)))
    result = diagnostics.diagnose(frame, "a ~ log(b)")
    for attempt, message in [
        (lambda: result.contrast("b", 0, 1), "undefined where 'b' is 0"),
        (lambda: result.contrast("b", by=["g", "t"]), "one column"),
        (lambda: result.refit(formula="I(a - 5) ~ b").contrast("b", scale="ratio"), "above zero"),
        (lambda: result.refit(formula="I(1 / y) ~ a").predict(frame, own_units=True), "no mean"),
        (lambda: result.refit(formula="diff(y) ~ a", order="t").predict(frame, own_units=True), "row by row"),
        (lambda: result.table(labels={"bb": "B"}), "'b'"),
    ]:
        with pytest.raises(diagnostics.DiagnosticsError, match=message):
            attempt()
