"""Whatever a statsmodels fit was given holds in every refit, remedy and fold, or the fit is refused with the reason."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels
import statsmodels.api as sm
import statsmodels.formula.api as smf

import diagnostics
from diagnostics import DiagnosticsError
from tests.support import close, reference, sound

RNG = np.random.default_rng(5)
FRAME = reference("invented").assign(firm=np.arange(240) // 12, year=np.arange(240) % 12, n=RNG.integers(5, 30, 240))
FRAME = FRAME.assign(
    y=FRAME["y"] + RNG.normal(size=20)[FRAME["firm"]] + FRAME["x"] ** 2,
    hits=RNG.binomial(FRAME["n"], RNG.beta(3, 3, 240)),
).eval("misses = n - hits")
FAMILIES = sm.families
MODELS = {
    "ols": lambda right: smf.ols(f"y ~ {right}", FRAME),
    "wls": lambda right: smf.wls(f"y ~ {right}", FRAME, weights=FRAME["size"]),
    "gaussian": lambda right: smf.glm(f"y ~ {right}", FRAME),
    "logit": lambda right: smf.logit(f"event ~ {right}", FRAME),
    "binomial": lambda right: smf.glm(f"hits + misses ~ {right}", FRAME, family=FAMILIES.Binomial()),
    "poisson": lambda right: smf.poisson(f"inflated ~ {right}", FRAME, exposure=FRAME["size"]),
    "glm poisson": lambda right: smf.glm(
        f"inflated ~ {right}", FRAME, family=FAMILIES.Poisson(), offset=FRAME["z"] / 9
    ),
}
FIRM, YEAR = FRAME["firm"], FRAME["year"].to_numpy()
ERRORS = {
    "plain": {},
    "t": {"use_t": True},
    "z": {"use_t": False},
    **{kind: {"cov_type": kind} for kind in ("HC0", "HC1", "HC2", "HC3")},
    "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": FIRM}, "use_t": True},
    "cluster, other groups": {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(240) // 8}},
    "cluster, uncorrected": {
        "cov_type": "cluster",
        "cov_kwds": {"groups": FIRM, "use_correction": False, "df_correction": False},
        "use_t": True,
    },
    "two-way": {"cov_type": "cluster", "cov_kwds": {"groups": np.c_[FIRM, YEAR % 4]}, "use_t": True},
    "hac": {"cov_type": "HAC", "cov_kwds": {"maxlags": 7}},
    "hac, uniform": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "kernel": "uniform", "use_correction": True}},
    "panel": {"cov_type": "hac-panel", "cov_kwds": {"groups": FIRM.to_numpy(), "maxlags": 3}, "use_t": True},
    "panel by time": {"cov_type": "hac-panel", "cov_kwds": {"time": YEAR, "maxlags": 2, "use_correction": "cluster"}},
    "driscoll-kraay": {"cov_type": "hac-groupsum", "cov_kwds": {"time": YEAR, "maxlags": 2}, "use_t": True},
}
CASES = {(model, errors): options for model in MODELS for errors, options in ERRORS.items()}
CASES |= {
    (model, f"scale {each}"): {"scale": each} for model in ("gaussian", "glm poisson") for each in ("X2", "dev", 2.0)
}
CASES |= {
    ("gaussian", "scale 1"): {"scale": 1.0},
}
CASES |= {("wls", "fixed"): {"cov_type": "fixed scale", "cov_kwds": {"scale": 1}}}
if statsmodels.__version__ >= "0.15":
    CASES |= {
        ("ols", kind): {"cov_type": kind, "cov_kwds": {"groups": FIRM}} for kind in ("cluster-crv3", "cluster-jk")
    }


def fit(model, errors, right="x + g"):
    options = {key: dict(value) if key == "cov_kwds" else value for key, value in CASES[model, errors].items()}
    with warnings.catch_warnings(action="ignore"):
        return MODELS[model](right).fit(**options, **({"disp": 0} if model in ("logit", "poisson") else {}))


def assert_same_numbers(result, fitted):
    with warnings.catch_warnings(action="ignore"):
        theirs = [fitted.params, fitted.bse, fitted.pvalues, *np.asarray(fitted.conf_int()).T]
    close(result.coefficients.loc[fitted.model.exog_names].drop(columns="statistic").T, theirs, 1e-4, 1e-8)


@pytest.mark.parametrize(("model", "errors"), CASES)
def test_a_refit_is_what_statsmodels_would_give(model, errors):
    result = diagnostics.diagnose(fit(model, errors), checks=[])
    assert_same_numbers(result, fit(model, errors))
    assert_same_numbers(result.refit(), fit(model, errors))
    outcome = result.formula.split(" ~")[0]
    assert_same_numbers(result.refit(formula=f"{outcome} ~ x + z + h"), fit(model, errors, "x + z + h"))


@pytest.mark.parametrize("model", ["ols", "logit", "glm poisson"])
@pytest.mark.parametrize("errors", ["cluster", "two-way", "hac", "panel"])
def test_no_remedy_gives_up_the_design(model, errors):
    result = diagnostics.diagnose(fit(model, errors))
    assert result.checks["independence"].status != "skipped"
    remedies = [each for f in result.alarms if f.remedy for each in (f.remedy, *f.remedy.alternatives)]
    assert remedies or model == "logit"
    for remedy in remedies:
        after = remedy.apply()
        assert after.regression.robust_to >= result.regression.robust_to or after.coefficients["std_error"].isna().all()


def test_groups_are_found_among_the_columns_and_kept_in_one_fold():
    result = diagnostics.diagnose(fit("ols", "cluster"))
    assert "each firm kept in one fold" in result.prediction.method
    assert "allow for this" in result.checks["independence"].summary
    assert "forward in" in diagnostics.diagnose(fit("ols", "hac")).prediction.method
    assert "forward in day" in diagnostics.diagnose(fit("ols", "hac"), order="day").prediction.method
    close(
        diagnostics.diagnose(fit("ols", "cluster"), covariance="classical").coefficients["std_error"],
        diagnostics.diagnose(FRAME, "y ~ g + x").coefficients["std_error"],
    )


def test_a_quasi_binomial_fit():
    def quasi(right):
        first = MODELS["binomial"](right).fit()
        return first.model.fit(scale=first.pearson_chi2 / first.df_resid)

    result = diagnostics.diagnose(quasi("x"))
    assert_same_numbers(result.refit(formula="successes ~ z"), quasi("z"))
    assert result.checks["independence"].statistics["undeclared"] == "firm"
    alone = smf.glm(result.model.model.formula, FRAME[["hits", "misses", "x"]], family=sm.families.Binomial())
    assert "allow for this" in diagnostics.diagnose(alone.fit(scale=result.model.scale)).checks["independence"].summary


def test_arrays_and_dropped_rows():
    x, y = sm.add_constant(FRAME[["x", "z"]].to_numpy()), FRAME["y"].to_numpy()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": FIRM.to_numpy()}}
    result = diagnostics.diagnose(sm.OLS(y, x).fit(**options))
    options["cov_kwds"] = {"groups": FIRM.to_numpy()[30:]}
    assert_same_numbers(result.refit(drop_positions=range(30)), sm.OLS(y[30:], x[30:]).fit(**options))


def test_a_constant_that_is_only_implied():
    fitted = smf.ols("y ~ 0 + g + z", FRAME.assign(y=FRAME["y"] + 500)).fit()
    for result in (diagnostics.diagnose(fitted), diagnostics.diagnose(fitted).refit()):
        close([result.statistics["r2"], result.statistics["r2_adjusted"]], [fitted.rsquared, fitted.rsquared_adj])
        close(result.checks["deviance"].statistics["statistic"], fitted.fvalue)


def test_an_exposure_goes_by_the_users_name():
    fitted = fit("poisson", "plain")
    close(diagnostics.diagnose(fitted).predict(FRAME)["predicted"], fitted.predict(), 1e-5)
    apart = smf.poisson("count ~ x", FRAME, exposure=FRAME["size"] * 12).fit(disp=0)
    with pytest.raises(DiagnosticsError, match=r"was given an exposure.*'exposure'"):
        diagnostics.diagnose(apart).predict(FRAME)
    close(diagnostics.diagnose(apart).predict(FRAME.eval("exposure = size * 12"))["predicted"], apart.predict(), 1e-5)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: diagnostics.diagnose(MODELS["glm poisson"]("x + z").fit_constrained("x = z")), "constraints"),
        (lambda: diagnostics.diagnose(MODELS["poisson"]("x + z").fit_constrained("x = z", disp=0)), "constraints"),
        (lambda: diagnostics.diagnose(fit("ols", "cluster"), cluster="g"), "their own cluster"),
        (lambda: diagnostics.diagnose(fit("ols", "hac"), order="z"), "their own order"),
        (lambda: diagnostics.diagnose(fit("logit", "cluster")).refit(estimator="ridge"), "give up the fitted model's"),
        (lambda: diagnostics.diagnose(fit("wls", "fixed")).refit(formula="exp(y) ~ x"), "only for its own outcome"),
        (lambda: diagnostics.diagnose(MODELS["binomial"]("x").fit(scale="X2")), "is not the dispersion"),
        (lambda: diagnostics.diagnose(sound(), "y ~ a", covariance="as_fitted"), "needs a statsmodels fit"),
    ],
)
def test_what_cannot_be_kept_is_refused(attempt, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        attempt()


def test_a_declared_design_survives_remedies_from_data_too():
    frame = pd.concat([FRAME, FRAME.head(3).assign(g="d", event=0)], ignore_index=True)
    result = diagnostics.diagnose(frame, "event ~ x + g", cluster="firm", covariance="cluster")
    method = result.checks["separation"].remedy.apply().to_dict()["model"]["method"]
    assert method.startswith("Firth's penalised likelihood, with CR2 cluster-robust")
