"""Counts, several classes and weights, against R and against what they must equal."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import diagnostics
from diagnostics import DiagnosticsError
from tests.model.test_awkward import honours_the_contract
from tests.support import DATA, R, alarms, close, reference, sound, statuses

QUINE, SURVEY = "Days ~ Eth + Sex + Age + Lrn", "poverty ~ religion + country + age + gender"
POVERTY, SATISFACTION = ["Too Little", "About Right", "Too Much"], ["Low", "Medium", "High"]
CLAIMS = "Claims ~ District + Group + Age"
MODELS = {
    "poisson": (DATA / "quine.csv", QUINE, {"family": "poisson"}),
    "exposure": (reference("insurance"), CLAIMS, {"exposure": "Holders"}),
    "negative_binomial": (DATA / "quine.csv", QUINE, {"family": "negative_binomial"}),
    "probit": (reference("births"), "low ~ age + lwt + race + smoke", {"family": "probit"}),
    "trials": (reference("cancer"), "cases ~ age + alcohol", {"trials": "people"}),
    "weights": (reference("prestige"), "prestige ~ education + women", {"weights": "income"}),
    "multinomial": (reference("survey"), SURVEY, {"family": "multinomial", "levels": POVERTY}),
    "ordinal": (reference("survey"), SURVEY, {"levels": POVERTY}),
    "frequencies": (DATA / "housing.csv", "Sat ~ Infl + Type + Cont", {"levels": SATISFACTION, "frequencies": "Freq"}),
}

IN_TEST_BRANT = ("brant_car", "brant_df", "brant_each")


@cache
def fitted(name):
    data, formula, keywords = MODELS[name]
    return diagnostics.diagnose(data, formula, **keywords)


@pytest.mark.parametrize("name", MODELS)
def test_against_r(name):
    result, r = fitted(name), R["families"][name]
    ours = {
        "estimate": lambda: result.coefficients["estimate"],
        "std_error": lambda: result.coefficients["std_error"],
        "leverage": lambda: result.observations["leverage"],
        "cooks": lambda: result.observations["cooks_distance"],
        "vif": lambda: diagnostics.vif(result)["vif"],
        "drop": lambda: diagnostics.drop_one(result)["statistic"],
        "hc3": lambda: result.refit(covariance="HC3").coefficients["std_error"],
        "fitted": lambda: result.observations.filter(like="probability").head(5),
    }
    ours |= {
        "dispersion": lambda: result.regression.fit.squares / result.statistics["df_residual"],
        "brant": lambda: result.checks["proportional_odds"].statistics["brant_statistic"],
    }
    for key, theirs in r.items():
        if key == "names":
            assert [re.sub(r"\[T\.|]", "", each) for each in result.coefficients.index] == theirs
        elif key not in IN_TEST_BRANT:
            close(ours[key]() if key in ours else result.statistics[key], theirs, 1e-5, 1e-6, key)
    if "overdispersion" in result.checks:
        close(result.checks["overdispersion"].statistics["dispersion"], r["dispersion"], 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_everything_works_for_every_family(name):
    result = fitted(name)
    honours_the_contract(result, drawn=True)
    assert result.model.summary() and len(result.marginal_effects)
    close(result.model.llf, result.statistics["log_likelihood"])
    data = diagnostics.read(MODELS[name][0])
    predicted = result.predict(data)
    if len(result.regression.outcome.labels) > 2:
        close(predicted.filter(like="probability"), result.observations.filter(like="probability"))
    else:
        close(predicted["predicted"], result.observations["fitted"])
    assert not predicted["extrapolation"].any()
    assert result.select(criterion="bic").statistics["bic"] <= result.statistics["bic"] + 1e-6 or name in (
        "trials",
        "negative_binomial",
    )
    assert np.isfinite(result.validate(test=data).metrics["estimate"]).all()


def test_brant():
    result, r = fitted("ordinal"), R["families"]["ordinal"]
    table = result.checks["proportional_odds"].tables["brant"]
    close(table.loc["all terms", ["statistic", "df"]], [r["brant"], r["brant_df"]], rtol=1e-5)
    close(table.loc[["religion", "age", "gender"], "statistic"], np.array(r["brant_each"])[[0, 4, 5]], rtol=1e-5)
    close(table.at["all terms", "statistic"], r["brant_car"], rtol=1e-3)
    finding = result.checks["proportional_odds"]
    assert (
        finding.terms == ["country"]
        and finding.remedy.changes == {"nonproportional": ["country"]}
        and finding.remedy.clears
    )


def test_partial_proportional_odds():
    result = diagnostics.diagnose(
        reference("survey"), "poverty ~ age + gender + religion", levels=POVERTY, nonproportional="religion"
    )
    r, order = R["families"]["partial"], [0, 1, 4, 5, 2, 3]
    # R's ordinal package adds a nominal effect to the threshold, which turns its sign.
    close(result.coefficients["estimate"] * [1, 1, -1, -1, 1, 1], np.array(r["estimate"])[order], rtol=1e-5)
    close(result.coefficients["std_error"], np.array(r["std_error"])[order], rtol=1e-5)


def test_the_order_is_never_taken_from_the_alphabet():
    survey = reference("survey")
    for frame in (survey, survey.astype({"poverty": "category"})):
        assert diagnostics.diagnose(frame, "poverty ~ age", checks=[]).family == "multinomial"
        with pytest.raises(DiagnosticsError, match="`levels`"):
            diagnostics.diagnose(frame, "poverty ~ age", family="ordinal")
    ordered = survey.astype({"poverty": pd.CategoricalDtype(POVERTY, ordered=True)})
    close(diagnostics.diagnose(ordered, SURVEY).coefficients, fitted("ordinal").coefficients)


def test_a_chosen_reference_class():
    first, other = fitted("multinomial"), fitted("multinomial").refit(reference="Too Much")
    close(other.ratios.loc["Too Little: age", "estimate"], 1 / first.ratios.loc["Too Much: age", "estimate"])


@pytest.mark.parametrize("reference_class", ["setosa", "versicolor"])
def test_iris_is_caught_with_setosa_named(reference_class):
    result = diagnostics.diagnose(DATA / "iris.csv", target="Species", reference=reference_class)
    finding = result.checks["separation"]
    assert finding.status == "fail" and finding.statistics["classes"] == ["setosa"] and "'setosa'" in finding.summary
    finite = result.coefficients.dropna()
    if reference_class == "setosa":
        assert finite.empty
    else:
        two = diagnostics.diagnose(pd.read_csv(DATA / "iris.csv").query("Species != 'setosa'"), target="Species")
        close(finite, two.coefficients, rtol=1e-5)
    honours_the_contract(result, drawn=True)


def test_ucla_files(shared):
    ordinal = diagnostics.diagnose(shared / "untidy/ologit.dta", target="apply")
    close(ordinal.coefficients["estimate"], [1.047664, -0.058683, 0.615746, 2.203323, 4.298767], atol=2e-5)
    assert ordinal.checks["proportional_odds"].statistics["brant_statistic"] == pytest.approx(4.34, abs=0.01)
    classes = diagnostics.diagnose(shared / "untidy/hsbdemo.dta", "prog ~ ses + write", reference="academic")
    assert classes.family == "multinomial" and classes.statistics["log_likelihood"] == pytest.approx(
        -179.98173, abs=1e-5
    )


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ a + g", "linear"), ("event ~ a + g", "logistic"), ("k ~ a + g", "poisson")]
)
def test_frequencies_are_repeated_rows(formula, family):
    frame = sound(120).assign(times=np.arange(120) % 4, k=lambda each: each["y"].round() - 5)
    short = diagnostics.diagnose(frame, formula, family=family, frequencies="times")
    long = diagnostics.diagnose(frame.loc[frame.index.repeat(frame["times"])], formula, family=family)
    close(short.coefficients, long.coefficients)
    assert short.statistics == pytest.approx(long.statistics) and len(short.observations) == 90
    assert "independence" not in alarms(short)


def test_overdispersion_is_found_and_mended():
    result = fitted("poisson")
    assert "overdispersion" in alarms(result) and not {"linearity", "zero_inflation"} & alarms(result)
    close(result.checks["overdispersion"].remedy.apply().coefficients, fitted("negative_binomial").coefficients)


def counts(n=1500, seed=3):
    frame = sound(n)
    return frame.assign(k=np.random.default_rng(seed).poisson(np.exp(1.3 + 0.4 * frame["a"])))


def test_excess_zeros_are_found_and_mended():
    frame = counts().assign(k=lambda each: each["k"] * (each.index % 4 > 0))
    remedied = diagnostics.diagnose(frame, "k ~ a", family="poisson").checks["zero_inflation"].remedy.apply()
    theirs = sm.ZeroInflatedPoisson(frame["k"], sm.add_constant(frame["a"])).fit(disp=0, gtol=1e-8)
    close(
        [remedied.statistics["log_likelihood"], remedied.coefficients.loc["a", "estimate"]],
        [theirs.llf, theirs.params["a"]],
        rtol=1e-5,
    )
    assert remedied.statistics["zero_share"] == pytest.approx(0.25, abs=0.02) and not alarms(remedied)
    assert remedied.observations["fitted"].mean() == pytest.approx(frame["k"].mean(), rel=0.01)
    assert stats.kstest(remedied.observations["quantile_residual"], "norm").pvalue > 0.01


def test_a_level_of_zeros_has_no_finite_rate():
    frame = counts(300).assign(k=lambda each: each["k"] * (each["g"] != "z"))
    result = diagnostics.diagnose(frame, "k ~ a + g", family="poisson")
    assert result.checks["separation"].terms == ["g"] and np.isnan(result.coefficients.loc["g[T.z]", "estimate"])
    # With one factor, Firth's Poisson fit adds half an event to each level.
    firth = diagnostics.diagnose(frame, "k ~ g - 1", family="poisson", estimator="firth").coefficients["estimate"]
    close(np.exp(firth), (frame.groupby("g")["k"].sum() + 0.5) / frame.groupby("g").size())


def test_a_linear_model_of_small_counts_gets_a_note():
    found = diagnostics.diagnose(counts(), "k ~ a").checks["family"]
    assert found.status == "note" and "looks like a count" in found.summary


def test_overdispersed_proportions():
    rng = np.random.default_rng(0)
    frame = sound(80).assign(n=30, s=lambda each: rng.binomial(30, rng.beta(3, 3, 80)))
    finding = diagnostics.diagnose(frame, "s ~ a", trials="n").checks["independence"]
    assert finding.is_alarm and "vary more" in finding.summary and finding.remedy.clears


@pytest.mark.parametrize("name", ["negative_binomial", "probit", "multinomial", "ordinal"])
def test_quantile_residuals_are_normal_and_seeded(name):
    residuals = fitted(name).observations["quantile_residual"]
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert residuals.equals(fitted(name).refit().observations["quantile_residual"])
    assert not residuals.equals(fitted(name).refit(seed=1).observations["quantile_residual"])


def test_marginal_effects_against_statsmodels():
    frame = counts().assign(h=lambda each: 1 * (each["b"] > 3), c=lambda each: each["k"] % 3)
    for formula, family, fit in (("event ~ a + h", "logistic", smf.logit), ("k ~ a + h", "poisson", smf.poisson)):
        theirs = fit(formula, frame).fit(disp=0).get_margeff(dummy=True)
        ours = diagnostics.diagnose(frame, formula, family=family).marginal_effects
        close(ours[["estimate", "std_error"]].T, [theirs.margeff, theirs.margeff_se], rtol=1e-5)
    theirs = smf.mnlogit("c ~ a + b", frame).fit(disp=0).get_margeff()
    ours = diagnostics.diagnose(frame, "c ~ a + b", family="multinomial").marginal_effects
    close(ours[["estimate", "std_error"]].T, [theirs.margeff.ravel(), theirs.margeff_se.ravel()], rtol=1e-4)
    curved = diagnostics.diagnose(frame, "y ~ a + I(a**2) + log(b)")
    slope = curved.coefficients["estimate"].to_numpy()
    close(
        curved.marginal_effects["estimate"],
        [slope[1] + 2 * slope[2] * frame["a"].mean(), slope[3] * (1 / frame["b"]).mean()],
        rtol=1e-5,
    )
    close(np.diff(curved.effect("b")["estimate"]), slope[3] * np.diff(np.log(curved.effect("b").index)))


def survey_as_codes():
    survey = reference("survey")
    return survey.assign(poverty=survey["poverty"].map(POVERTY.index))


USERS = {
    "poisson": lambda: smf.poisson(QUINE, pd.read_csv(DATA / "quine.csv")).fit(disp=0),
    "exposure": lambda: smf.glm(
        CLAIMS, (each := reference("insurance")), family=sm.families.Poisson(), exposure=each["Holders"]
    ).fit(),
    "negative_binomial": lambda: smf.negativebinomial(QUINE, pd.read_csv(DATA / "quine.csv")).fit(disp=0, maxiter=200),
    "probit": lambda: smf.probit(MODELS["probit"][1], reference("births")).fit(disp=0),
    "trials": lambda: smf.glm(
        "cases + I(people - cases) ~ age + alcohol", reference("cancer"), family=sm.families.Binomial()
    ).fit(),
    "weights": lambda: smf.wls(MODELS["weights"][1], (each := reference("prestige")), weights=each["income"]).fit(),
    "multinomial": lambda: smf.mnlogit(SURVEY, survey_as_codes()).fit(disp=0),
    "ordinal": lambda: OrderedModel.from_formula(SURVEY, survey_as_codes(), distr="logit").fit(method="bfgs", disp=0),
}


@pytest.mark.parametrize("name", USERS)
def test_fitted_statsmodels_models(name):
    theirs = USERS[name]()
    result = diagnostics.diagnose(theirs)
    assert result.model is theirs and statuses(result) == statuses(fitted(name))
    close(np.sort(result.coefficients["estimate"]), np.sort(fitted(name).coefficients["estimate"]), rtol=1e-5)


def test_fitted_models_from_arrays_and_with_a_fixed_dispersion():
    frame = counts(400).assign(c=lambda each: each["k"].clip(2, 4))
    x = frame[["a", "b"]]
    ordered = OrderedModel(frame["c"], x, distr="logit").fit(method="bfgs", disp=0)
    close(diagnostics.diagnose(ordered).statistics["log_likelihood"], ordered.llf)
    fixed = sm.GLM(
        frame["k"], sm.add_constant(x), sm.families.NegativeBinomial(alpha=0.5), freq_weights=frame["c"]
    ).fit()
    close(diagnostics.diagnose(fixed).coefficients.iloc[:, :2].T, [fixed.params, fixed.bse], rtol=1e-5)
    with pytest.raises(DiagnosticsError, match=r"OrderedModel \(probit\) is not handled"):
        diagnostics.diagnose(OrderedModel(frame["c"], x).fit(method="bfgs", disp=0))


@pytest.mark.parametrize(
    ("formula", "keywords", "cause"),
    [
        ("y ~ a", {"family": "poisson"}, "whole numbers from 0 up"),
        ("event ~ a", {"weights": "b"}, "`frequencies`"),
        ("y ~ a", {"frequencies": "b"}, "must hold whole numbers"),
        ("y ~ b", {"weights": "a"}, "from 0 up"),
        ("k ~ a", {"trials": "event"}, "exceeds"),
        ("k ~ b", {"exposure": "a"}, "above zero"),
        ("y ~ a", {"family": "linear", "exposure": "b"}, "does not go with the linear family"),
        ("g ~ a", {"levels": ["x", "y"]}, "lacks 'z'"),
        ("g ~ a", {"reference": "w"}, "no level 'w'"),
        ("y ~ a", {"family": "multinomial"}, "3 to 30 classes"),
    ],
)
def test_refusals(formula, keywords, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        diagnostics.diagnose(counts(100), formula, **keywords)
