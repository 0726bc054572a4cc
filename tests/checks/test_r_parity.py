"""Every statistic that R has, against R's own numbers (reference/make.R)."""

import re
from functools import cache

import numpy as np
import pytest

import diagnostics
from diagnostics.families.riley import riley_continuous
from diagnostics.inference.imputation import rubin
from diagnostics.prediction.metrics import ranking
from tests.support import FORMULAS, REFERENCE, R, close, reference

LINEAR, LOGISTIC = ("airquality", "prestige"), ("births", "chile")
METHODS = R["methods"]
OZONE, PRESTIGE = "Ozone ~ Solar.R + Wind + Temp", "prestige ~ education + income + women"


@cache
def fitted(name):
    return diagnostics.diagnose(REFERENCE / f"{name}.csv", FORMULAS[name]), R["models"][name]


def same_test(statistics, name, theirs):
    close([statistics[f"{name}_statistic"], statistics[f"{name}_p"]], [theirs["statistic"], theirs["p"]], atol=1e-15)


@pytest.mark.parametrize("name", FORMULAS)
class TestEveryModel:
    def test_coefficients(self, name):
        result, r = fitted(name)
        assert [term.replace("[T.", "").replace("]", "") for term in result.coefficients.index[1:]] == r["names"][1:]
        close(result.coefficients, np.hstack([r["coefficients"], r["intervals"]]), atol=1e-14)
        close(result.term_tests["p_value"], r["term_p"])

    def test_fit_statistics(self, name):
        result, r = fitted(name)
        names = [key for key in result.statistics if key in r]
        assert len(names) >= 7 and len(result.observations) == r["rows"]
        close([result.statistics[key] for key in names], [r[key] for key in names])

    def test_collinearity(self, name):
        result, r = fitted(name)
        close(diagnostics.vif(result)["vif"], r["vif"])
        close(diagnostics.condition_indices(result)["condition_index"], r["condition_indices"])

    def test_deletion_measures(self, name):
        result, r = fitted(name)
        ours = result.observations[["fitted", "leverage", "studentised_residual", "cooks_distance"]]
        close(ours.T, [r["fitted"], r["leverage"], r["studentised"], r["cooks"]])
        close(result.dfbetas.head(12), r["dfbetas"], atol=1e-9)

    def test_dropping_terms(self, name):
        result, r = fitted(name)
        table = diagnostics.drop_one(result)
        close(table[["statistic", "p_value"]].T, [r["drop_statistic"], r["drop_p"]])
        close(table["aic"] - result.statistics["aic"], r["drop_aic_rise"])

    def test_box_tidwell_and_splines(self, name):
        result, r = fitted(name)
        close(diagnostics.box_tidwell(result), r["box_tidwell"])
        table = diagnostics.spline_tests(result)
        for term, theirs in r["splines"].items():
            close(table.loc[term, ["statistic", "p_value"]], [theirs["statistic"], theirs["p"]])

    def test_hc3(self, name):
        result, r = fitted(name)
        close(result.refit(covariance="HC3", checks=[]).coefficients["std_error"], r["hc3"])

    def test_statsmodels_object_has_the_same_numbers(self, name):
        result, r = fitted(name)
        close(np.column_stack([result.model.params, result.model.bse]), np.array(r["coefficients"])[:, :2])
        close(result.model.llf, r["log_likelihood"])
        assert "Intercept" in str(result.model.summary())


@pytest.mark.parametrize("name", LINEAR)
def test_residual_tests(name):
    result, r = fitted(name)
    shape, spread = result.checks["normality"].statistics, result.checks["heteroskedasticity"].statistics
    for test in ("shapiro_wilk", "jarque_bera", "anderson_darling"):
        same_test(shape, test, r[test])
        close(diagnostics.normality_tests(result).loc[test, "statistic"], r[test]["statistic"])
    for test in ("breusch_pagan", "white"):
        same_test(spread, test, r[test])
        close(diagnostics.breusch_pagan(result).loc[test, "p_value"], r[test]["p"])
    same_test(result.checks["linearity"].statistics, "reset", r["reset"])
    close(diagnostics.reset(result).loc["reset", "p_value"], r["reset"]["p"])
    close([shape["skewness"], shape["excess_kurtosis"]], [r["skewness"], r["excess_kurtosis"]])
    close(result.checks["deviance"].statistics["statistic"], r["overall"])


@pytest.mark.parametrize("name", LOGISTIC)
def test_logistic_fit_tests(name):
    result, r = fitted(name)
    same_test(result.checks["goodness_of_fit"].statistics, "hosmer_lemeshow", r["hosmer_lemeshow"])
    close(diagnostics.hosmer_lemeshow(result).loc["link_test", ["statistic", "p_value"]], r["link_test"])
    close(result.odds_ratios[["conf_low", "conf_high"]], np.exp(r["intervals"][1:]))
    assert result.checks["sample_size"].tables["riley_criteria"]["rows_needed"].tolist() == r["riley"]


@pytest.mark.parametrize("name", LOGISTIC)
def test_delong_interval(name):
    result, r = fitted(name)
    auc = ranking(result.observations["observed"].to_numpy(), np.round(r["fitted"], 12))["auc"]
    close([auc.interval()[0], auc.estimate, auc.interval()[1]], r["auc"])


@pytest.mark.parametrize("r", R["formulas"], ids=lambda r: r["formula"])
def test_formulas_mean_what_they_mean_in_r(r):
    result = diagnostics.diagnose(reference("prestige").dropna(), r["formula"])
    close(result.coefficients.iloc[:, :4], r["coefficients"])
    close([result.statistics["aic"], result.statistics["r2"]], [r["aic"], r["r2"]])


def test_serial_correlation():
    result = diagnostics.diagnose(reference("airquality").sample(frac=1, random_state=0), OZONE, order="Day")
    statistics = result.checks["independence"].statistics
    same_test(statistics, "durbin_watson", METHODS["durbin_watson"])
    same_test(statistics, "breusch_godfrey", METHODS["breusch_godfrey"][0])
    close(
        diagnostics.durbin_watson(result, lags=3).loc["breusch_godfrey", "p_value"], METHODS["breusch_godfrey"][1]["p"]
    )
    robust = result.refit(covariance="newey_west")
    close(
        robust.coefficients["std_error"],
        METHODS["newey_west"][re.search(r"(\d+) lag", robust.to_dict()["model"]["method"])[1]],
    )


def test_gls_with_ar1_errors():
    result = diagnostics.diagnose(reference("airquality"), OZONE, order="Day", estimator="ar1")
    close(
        result.coefficients[["estimate", "std_error"]].T,
        [METHODS["ar1"]["estimate"], METHODS["ar1"]["std_error"]],
        1e-5,
    )


def test_clusters():
    linear = diagnostics.diagnose(reference("prestige"), PRESTIGE, cluster="census", covariance="CR1")
    close(linear.coefficients["std_error"], METHODS["cluster_linear"])
    close(linear.model.bse, METHODS["cluster_linear"])
    close(linear.checks["independence"].statistics["icc_statistic"], METHODS["cluster_anova"])
    logistic = diagnostics.diagnose(
        reference("chile"), "vote ~ sex + age + statusquo", cluster="region", covariance="CR1"
    )
    close(logistic.coefficients["std_error"], METHODS["cluster_logistic"])


def test_robust_fits():
    # MASS rounds the constant of the median absolute deviation to 0.6745, and statsmodels' median fit is iterative.
    huber, lad = (diagnostics.diagnose(reference("prestige"), PRESTIGE, estimator=name) for name in ("huber", "lad"))
    close(huber.coefficients["estimate"], np.array(METHODS["huber"])[:, 0], rtol=1e-4)
    close(huber.coefficients["std_error"], np.array(METHODS["huber"])[:, 1], rtol=1e-3)
    close(lad.coefficients["estimate"], METHODS["lad"], rtol=1e-4)


def separated_births():
    return reference("births").assign(rare=lambda frame: (frame["lwt"] > 200).astype(int))


@pytest.mark.parametrize(
    ("key", "formula"), [("firth", FORMULAS["births"]), ("firth_separated", "low ~ age + smoke + rare")]
)
def test_firth(key, formula):
    table = diagnostics.diagnose(separated_births(), formula, estimator="firth").coefficients
    close(table[["estimate", "std_error", "conf_low", "conf_high", "p_value"]].T, list(METHODS[key].values()))


def test_finite_estimates_under_separation_are_the_limit_of_rs():
    result = diagnostics.diagnose(separated_births(), "low ~ age + smoke + rare")
    close(result.coefficients.iloc[:3, :2], METHODS["separated_limit"]["coefficients"])
    close(result.statistics["deviance"], METHODS["separated_limit"]["deviance"])
    assert result.coefficients.loc["rare"].isna().all()


def test_spline_box_cox_and_riley():
    air = reference("airquality").dropna()
    close(diagnostics.diagnose(air, "Ozone ~ rcs(Wind, 4)").coefficients["estimate"], METHODS["spline"])
    close(diagnostics.box_cox(air, OZONE).iloc[0], METHODS["box_cox"], atol=2e-5)
    assert list(riley_continuous(0.2, 25).values()) == METHODS["riley_continuous"]


def test_rubins_rules():
    frame = reference("prestige")
    parts = (frame.drop(range(7 * k - 1, 7 * k + 3)) for k in range(1, 6))
    pooled = rubin(
        [diagnostics.diagnose(part, "prestige ~ education + income", checks=[]).regression.estimates for part in parts]
    )
    close([pooled.estimate, pooled.std_error, pooled.df, pooled.p_value], list(METHODS["rubin"].values()))
