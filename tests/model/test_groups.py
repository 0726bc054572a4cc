import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

import diagnostics
from benchmarks.real.tables import table
from benchmarks.verdicts.grouped import FAMILIES, FAULTS, FORMULA, simulate
from diagnostics import DiagnosticsError
from diagnostics.fitting import group_parts
from tests.model.test_awkward import honours_the_contract
from tests.support import alarms, close, folds_of, noise, run

SLEEP = table("lme4/sleepstudy")
SLOPES = "Reaction ~ Days + (Days | Subject)"
NUMBERS = ["estimate", "std_error", "p_value"]


def fitted(frame, formula, **keywords):
    return diagnostics.diagnose(frame, formula, checks=[], **keywords)


def panel(seed=0, units=30, years=6):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(np.indices((units, years)).reshape(2, -1).T, columns=["unit", "year"]).sample(
        frac=0.85, random_state=seed
    )
    level = rng.normal(size=units)[frame["unit"]]
    x, w = level + rng.normal(size=len(frame)), rng.normal(size=len(frame))
    eta = 0.3 * x + 0.2 * w + level / 2 + frame["year"] / 10
    return frame.assign(
        x=x,
        w=w,
        y=eta + rng.normal(size=len(frame)),
        count=rng.poisson(np.exp(eta + 2)),
        precision=rng.uniform(1, 3, len(frame)),
    )


@settings(max_examples=12)
@given(
    st.sampled_from(
        ["(1 | a)", "(x | a)", "(1 | a/b)", "(x | a) + (1 | c)", "(1 | a) + (x | b) + (1 | c)", "(x | a/b)"]
    ),
    st.integers(0, 99),
)
def test_the_fit_is_generalised_least_squares_with_its_own_variances(part, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers([9, 3, 7], size=(150, 3)), columns=list("abc")).assign(x=noise(150, seed))
    frame["y"] = (
        frame["x"] * (1 + noise(9, seed)[frame["a"]])
        + sum(noise(9, k)[frame[c]] for k, c in enumerate("abc"))
        + noise(150, 200)
    )
    result = fitted(frame, f"y ~ x + {part}")
    fit, x = result.regression.fit, result.regression.design.x
    roots = (
        linalg.block_diag(*[root] * each.size) for each, root in zip(fit.groups.groupings, fit.part.roots, strict=True)
    )
    z = fit.groups.z.toarray() @ linalg.block_diag(*roots)
    plain = sm.GLS(frame["y"].to_numpy(), x, sigma=np.eye(150) + z @ z.T).fit()
    close(result.coefficients[["estimate", "std_error"]].T, [plain.params, plain.bse])
    close([fit.residuals @ fit.residuals, *(fit.q.T @ fit.residuals + 1)], [plain.ssr, 1, 1])
    spread = np.diag(z @ np.linalg.inv(np.eye(z.shape[1]) + z.T @ z) @ z.T)
    close([fit.solver.variances, fit.solver.variances_of(fit.groups)], [spread, spread], atol=1e-9)
    curved = sm.GLS(frame["y"].to_numpy(), np.c_[x, x[:, 1] ** 2], sigma=np.eye(150) + z @ z.T).fit()
    close(fit.added(x[:, 1] ** 2)[0].chi2, curved.tvalues[-1] ** 2)


@pytest.mark.parametrize("change", ["Days = Days + 2000", "Days = Days * 1e6", "Reaction = Reaction / 1e7 + 3"])
def test_units_and_origin_change_nothing(change):
    before, after = (fitted(each, SLOPES) for each in (SLEEP, SLEEP.eval(change).sample(frac=1, random_state=0)))
    close(*(each.coefficients.loc["Days", ["statistic", "p_value"]] for each in (before, after)), 1e-4)
    close(before.statistics["icc"], after.statistics["icc"], 1e-5)


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_frequencies_are_repeated_rows(family):
    frame = simulate(family, "none", 20, 5, 0).assign(times=np.arange(100) % 3 + 1)
    short, long = (
        fitted(frame, FORMULA, family=family, frequencies="times"),
        fitted(frame.loc[frame.index.repeat(frame["times"])], FORMULA, family=family),
    )
    close(short.coefficients, long.coefficients, 1e-3)
    close(list(short.statistics.values()), list(long.statistics.values()), 1e-4)


def test_predictions_for_known_and_new_groups():
    result = fitted(SLEEP, SLOPES)
    found = result.predict(pd.DataFrame({"Days": 9, "Subject": [308, 999, None]}))
    # lme4's predict, with and without the random effects; and its ranef with their conditional errors.
    close(found["predicted"], [430.66, 345.61, 345.61], 1e-4)
    close(result.group_effects.head(2)[["estimate", "std_error"]], [[2.2586, 12.071], [9.199, 2.3048]], 1e-3)
    assert found["note"].tolist() == ["", "a new Subject", "a new Subject"]
    widths = found["prediction_high"] - found["prediction_low"]
    assert (
        widths[0] < widths[1] / 2
        and result.predict({"Days": 9}).at[0, "prediction_low"] == found.at[1, "prediction_low"]
    )
    validated = result.validate()
    assert all(not {*SLEEP["Subject"][train]} & {*SLEEP["Subject"][test]} for train, test in folds_of(validated))
    assert 0.88 < validated.metrics.at["interval_coverage", "estimate"] < 0.99


def test_the_mean_over_new_groups_is_that_of_the_population():
    result = fitted(simulate("poisson", "none", 100, 8, 1), FORMULA, family="poisson")
    found, variance = result.predict({"x": 0, "z": 0}), result.variance_components.at["g", "variance"]
    close(found["mean_over_groups"], found["predicted"] * np.exp(variance / 2))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_and_mended(family, fault):
    if (family, fault) == ("logistic", "one group"):
        # A group without events is not far from any other.
        fault = "none"
    frame = simulate(family, fault, *((300, 6) if "between" in fault else (40, 40)), 1)
    result = diagnostics.diagnose(frame, FORMULA, family=family)
    assert FAULTS[fault] in alarms(result) if FAULTS[fault] else not result.alarms
    assert not FAULTS[fault] or result.checks[FAULTS[fault]].remedy.clears


def test_a_missing_slope_is_mended_to_lme4s_model():
    result = diagnostics.diagnose(SLEEP, "Reaction ~ Days + (1 | Subject)", focus="Days")
    assert result.checks["random_effects"].terms == ["Days"]
    assert result.mend().formula == "Reaction ~ Days + (1 + Days | Subject)" and not result.mend().alarms
    honours_the_contract(result, SLEEP, drawn=True)
    compared = diagnostics.compare(result, result.mend()).tests
    close(compared["statistic"], 42.139, 1e-4)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_group_means_give_the_effect_within_groups():
    frame = simulate("linear", "within is not between", 300, 4, 0)
    final = diagnostics.diagnose(frame, FORMULA, focus="x").mend()
    close(final.coefficients.at["x", "estimate"], fitted(frame, "y ~ x | g").coefficients.at["x", "estimate"])
    assert final.regression.focus == ("x",)


def test_few_groups_a_boundary_and_an_outlying_group_are_findings():
    few = diagnostics.diagnose(simulate("linear", "none", 3, 30, 0), "y ~ x + (1 | g)").checks["random_effects"]
    assert few.status == "warn" and few.remedy.apply().formula == "y ~ x + C(g)"
    rough = diagnostics.diagnose(simulate("poisson", "none", 8, 30, 0), FORMULA, family="poisson").checks[
        "random_effects"
    ]
    assert rough.terms == ["z"] and rough.remedy.clears
    singular = diagnostics.diagnose(table("lme4/Dyestuff2"), "Yield ~ (1 | Batch)")
    assert (
        singular.checks["random_effects"].statistics["singular"]
        and singular.variance_components["variance"].iloc[0] == 0
    )
    frame = simulate("linear", "none", 30, 8, 0).eval("y = y + 9 * (g == 7)")
    apart = diagnostics.diagnose(frame, "y ~ x + (1 | g)").checks["random_effects"]
    assert apart.statistics["outlying_group"] == "7" and apart.remedy.clears


def test_a_mixed_model_is_a_remedy_for_dependence_and_has_the_slopes_that_it_needs():
    remedy = diagnostics.diagnose(SLEEP, "Reaction ~ Days").checks["independence"].remedy
    assert remedy.changes["cluster"] == "Subject" and remedy.alternatives[0].clears
    close(remedy.alternatives[0].apply().coefficients.at["Days", "std_error"], 1.5458, 1e-4)


def test_a_mixed_model_mends_dropout():
    wide = table("HSAUR/BtheB").rename(columns=lambda name: name.replace(".", "_")).reset_index(names="subject")
    long = wide.melt(["subject", "treatment", "bdi_pre"], ["bdi_2m", "bdi_4m", "bdi_6m", "bdi_8m"], "visit", "bdi")
    long["month"] = long["visit"].str[4].astype(int)
    result = diagnostics.diagnose(
        long, "bdi ~ bdi_pre + treatment * factor(month)", cluster="subject", order="month", focus="treatment"
    )
    before, after = (each.contrast("treatment", by="month")["estimate"].iloc[-1] for each in (result, result.mend()))
    # The unstructured model of repeated measures gives 1.05.
    assert before == pytest.approx(3.57, abs=0.01) and after == pytest.approx(1.05, abs=0.3)
    assert "missing_data" in alarms(result) - alarms(result.mend())


@pytest.mark.parametrize(
    ("formula", "keywords", "cause"),
    [
        ("y ~ x + (1 | one)", {}, "one value"),
        ("y ~ x + (1 | row)", {}, "own errors"),
        ("y ~ x + (z | g)", {}, "does not vary within"),
        ("z ~ x + (1 | g)", {}, "same in all rows"),
        ("y ~ x + C(g) + (1 | g)", {}, "leaves none to be random"),
        ("y ~ x + (1 | g) + (1 | twin)", {}, "same groups"),
        ("y ~ x + (x + I(2 * x) | g)", {}, "repeats the others"),
        ("I(x + z) ~ x + (1 | g)", {}, "does not converge"),
        ("y ~ x + (1 | g)", {"estimator": "huber"}, "do not go with estimator"),
        ("y ~ x + (1 | g) + (1 | site)", {"covariance": "cluster"}, "cross them"),
        ("exp(y) ~ x + (1 | g)", {"family": "gamma"}, "not gamma"),
        ("I(y > 0) ~ x | g", {}, "not logistic"),
        ("y ~ z | g", {}, "No predictor varies"),
        ("y ~ x | row", {}, "nothing is left"),
        ("y ~ x | g", {"focus": "g"}, "only makes groups"),
    ],
)
def test_what_cannot_be_fitted_says_why(formula, keywords, cause):
    frame = simulate("linear", "none", 12, 5, 0).reset_index(names="row").eval("twin = 2 * g").assign(one=1)
    with pytest.raises(DiagnosticsError, match=cause):
        fitted(frame, formula, **keywords)


@pytest.mark.parametrize(
    "keywords",
    [{}, {"covariance": "HC3"}, {"cluster": "unit"}, {"cluster": "unit", "covariance": "wild"}, {"cluster": "year"}],
)
@pytest.mark.parametrize(
    ("outcome", "more"), [("y", {}), ("y", {"weights": "precision"}), ("count", {"family": "poisson"})]
)
def test_absorbed_effects_are_dummies_that_are_not_shown(outcome, more, keywords):
    forms = f"{outcome} ~ x + w | unit + year", f"{outcome} ~ x + w + C(unit) + C(year)"
    short, long = (fitted(panel(), each, **more, **keywords) for each in forms)
    assert short.coefficients.index.tolist() == ["x", "w"]
    columns = ["estimate", "p_value"] if "wild" in keywords.values() else NUMBERS
    # The wild bootstrap deals its draws out by each cluster's scores, which count the dummies.
    close(
        short.coefficients[columns], long.coefficients.loc[["x", "w"], columns], atol=0.01 * (len(columns) == 2) + 1e-12
    )
    if not keywords:
        close(short.observations[["fitted", "leverage"]], long.observations[["fitted", "leverage"]])
        close(short.statistics["aic"], long.statistics["aic"])
        close(
            short.predict(panel().eval("x = x + 1"))["predicted"], long.predict(panel().eval("x = x + 1"))["predicted"]
        )
        close(*(each.contrast("x", 0, 1)[["estimate", "std_error"]] for each in (short, long)), 0.05)


@pytest.mark.parametrize(("outcome", "family"), [("y", "linear"), ("count", "poisson")])
def test_many_levels_are_absorbed_by_iteration_to_the_same_numbers(monkeypatch, outcome, family):
    # Two sets of units that share no year, so that the effects have one more redundancy.
    frame = panel(units=40).eval("year = year + 10 * (unit > 25)")
    exact = fitted(frame, f"{outcome} ~ x + w | unit + year", family=family)
    monkeypatch.setattr(group_parts, "MOST_FOR_INVERSE", 0)
    iterated = fitted(frame, f"{outcome} ~ x + w | unit + year", family=family)
    close(iterated.coefficients, exact.coefficients)
    assert iterated.statistics["absorbed_effects"] == 40 + 12 - 2
    close(iterated.observations["leverage"], exact.observations["leverage"], 0.1)


def test_singletons_and_separated_rows_are_counted():
    frame = panel()
    frame.loc[frame["unit"] == 3, "count"] = 0
    frame = pd.concat([frame, frame.head(2).assign(unit=[100, 101])], ignore_index=True)
    result = diagnostics.diagnose(frame, "count ~ x | unit", family="poisson")
    data, zeros = result.to_dict()["data"], int((frame["unit"] == 3).sum())
    assert (data["singletons"], data["separated"], data["rows_used"]) == (2, zeros, len(frame) - 2 - zeros)
    assert "2 rows alone in a level" in " ".join(str(result).split())
    assert result.predict({"x": 0, "unit": 3})["predicted"].isna().all()
    # Only together with the effects does this column single out zeros.
    frame.loc[frame.index[frame["unit"] == 5][:2], "count"] = 0
    frame["rare"] = (frame["unit"] == 5) * (1.0 + (frame["count"] == 0))
    separated = diagnostics.diagnose(frame, "count ~ x + rare | unit", family="poisson")
    assert separated.checks["separation"].terms == ["rare"] and separated.coefficients["estimate"].isna().tolist() == [
        False,
        True,
    ]


def test_what_is_left_to_identify_the_focus():
    frame = panel().eval("fixed = unit % 3\nrare = unit % 2 + 1 * (unit < 2) * (year > 2)")
    lost, rare = (
        diagnostics.diagnose(frame, f"y ~ x + {name} | unit", focus=name).checks["multicollinearity"]
        for name in ("fixed", "rare")
    )
    assert lost.status == "fail" and "taken up whole" in lost.summary
    assert rare.status == "warn" and "within 2 of 30" in rare.summary
    honours_the_contract(diagnostics.diagnose(frame, "y ~ x | unit + year"), frame, drawn=True)


def test_hundreds_of_levels_that_are_only_adjusted_for_are_absorbed():
    frame, formula = table("wooldridge/wagepan"), "lwage ~ union + married + C(nr)"
    result = fitted(frame, formula, focus="union")
    assert result.formula == "lwage ~ union + married | nr"
    close(result.coefficients, fitted(frame, formula, purpose="predict").coefficients.loc[["union", "married"]])


def test_validation_never_predicts_a_unit_or_a_year_that_it_has_not_learnt():
    frame = panel(years=3).reset_index(drop=True)
    result = fitted(frame, "y ~ x | unit + year", cluster="unit", order="year")
    used, validated = result.regression.sample.frame, result.validate(folds=3)
    assert "could not be learnt" in validated.method
    for train, test in folds_of(validated):
        assert all({*used[name].iloc[test]} <= {*used[name].iloc[train]} for name in ("unit", "year"))
    train, test = folds_of(validated)[0]
    plain = smf.ols("y ~ x + C(unit) + C(year)", used.iloc[train]).fit().predict(used.iloc[test])
    close(validated.predictions["predicted"][plain.index], plain)


def test_imputed_predictors_keep_their_groups():
    frame = simulate("linear", "none", 40, 8, 3)
    gappy = frame.assign(x=frame["x"].mask(np.arange(320) % 4 == 0))
    for formula in (FORMULA, "y ~ x | g"):
        whole, pooled = fitted(frame, formula).coefficients.loc["x"], fitted(gappy, formula, missing="impute")
        assert abs(pooled.coefficients.at["x", "estimate"] - whole["estimate"]) < whole["std_error"]
        assert (
            np.isfinite(pooled.marginal_effects["std_error"]).all()
            and np.isfinite(pooled.validate(folds=2).metrics["estimate"]).all()
        )


@pytest.mark.filterwarnings("ignore")
def test_fitted_mixed_models_of_statsmodels():
    pastes = table("lme4/Pastes")
    for fit, frame, formula in [
        (smf.mixedlm("Reaction ~ Days", SLEEP, re_formula="~Days", groups="Subject").fit(), SLEEP, SLOPES),
        (
            sm.MixedLM(SLEEP["Reaction"], sm.add_constant(SLEEP["Days"]), SLEEP["Subject"]).fit(reml=False),
            SLEEP,
            "Reaction ~ Days + (1 | Subject)",
        ),
        (
            smf.mixedlm("strength ~ 1", pastes, re_formula="1", vc_formula={"cask": "0 + cask"}, groups="batch").fit(),
            pastes,
            "strength ~ (1 | batch/cask)",
        ),
    ]:
        result = diagnostics.diagnose(fit)
        close(result.coefficients, fitted(frame, formula, reml=fit.model.reml).coefficients, 1e-4)
        close(result.statistics["log_likelihood"], fit.llf, 1e-5)
        assert result.model is fit and json.dumps(result.to_dict())


@pytest.mark.filterwarnings("ignore")
def test_a_fitted_gee_keeps_its_estimates():
    frame = table("MASS/epil")
    fit = smf.gee(
        "y ~ lbase + trt", "subject", frame, family=sm.families.Poisson(), cov_struct=sm.cov_struct.Exchangeable()
    ).fit()
    result = diagnostics.diagnose(fit)
    close(result.coefficients.loc[fit.params.index, ["estimate", "std_error"]].T, [fit.params, fit.bse])
    assert result.regression.spec.cluster == "subject" and "independence" not in alarms(result)
    assert "exchangeable" in str(result)


def test_the_command_takes_both_formulas(tmp_path):
    SLEEP.to_csv(path := tmp_path / "sleep.csv", index=False)
    for formula, said in (SLOPES, "18 groups"), ("Reaction ~ Days | Subject", "18 levels"):
        assert said in " ".join(run("check", path, "--formula", formula, "--no-reml").output.split())


@pytest.mark.parametrize("groups", ["| g", "+ (1 | g)"])
@pytest.mark.parametrize("incomplete", ["x", "treated"])
def test_imputation_does_not_bias_a_comparison_within_groups(groups, incomplete):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(1000), 4)
    level = rng.normal(size=1000)[g]
    x = rng.normal(size=4000) + 0.7 * level
    treated = 1 * (rng.logistic(size=4000) < x)
    frame = pd.DataFrame({"g": g, "x": x, "treated": treated})
    frame["y"] = 0.8 * x + 0.5 * treated + 2 * level + rng.normal(size=4000)
    gappy = frame.assign(**{incomplete: frame[incomplete].mask(rng.random(4000) < 1 / 3)})
    whole, pooled = (
        fitted(each, f"y ~ x + treated {groups}", missing="impute").coefficients for each in (frame, gappy)
    )
    assert ((pooled["estimate"] - whole["estimate"]).abs() < 1.5 * whole["std_error"]).all()


def test_checks_cope_where_deleting_a_few_rows_leaves_no_events():
    frame = pd.DataFrame({"g": np.repeat(np.arange(4), 5), "x": np.random.default_rng(0).normal(size=20), "y": 0})
    frame.loc[[2, 8], "y"] = 1
    result = diagnostics.diagnose(frame, "y ~ x | g", family="poisson")
    assert result.checks["influence"].status != "skipped" and result.checks["sample_size"].is_alarm


def test_clustered_errors_are_empty_where_separation_leaves_no_slope():
    rows = {"g": [1] * 5 + [2] * 2, "y": [1, 0, 0, 0, 0, 0, 1], "a": [5, 6, 7, 8, 9, 7, 8], "b": [1] * 5 + [0, 1]}
    result = diagnostics.diagnose(pd.DataFrame(rows), "y ~ a + b | g", family="poisson", cluster="g")
    assert result.coefficients["p_value"].isna().all() and result.checks["separation"].is_alarm
