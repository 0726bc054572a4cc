"""`result.model` is statsmodels' own fit of the model that is reported; and such a fit is diagnosed as that model."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import diagnostics
from diagnostics import DiagnosticsError
from tests.support import HOUSEHOLDS, OUTCOMES, close

DESIGNS = {
    "plain": {},
    "offset": {"offset": "shift"},
    "frequencies": {"frequencies": "times"},
    "HC3": {"covariance": "HC3"},
    "cluster": {"covariance": "CR1", "cluster": "village"},
    "survey": {"sampling_weights": "w", "strata": "stratum"},
}
INFLATED = ("inflated_poisson", "inflated_negbin")
LACKING = {
    "offset": ("multinomial", "beta"),
    "frequencies": ("beta", *INFLATED),
    "survey": ("multinomial", "ordinal", "beta", *INFLATED),
}


def slopes(values, kind):
    """Of statsmodels' parameters, those of x, z and g."""
    values = np.asarray(values)
    return (
        values[1:].ravel(order="F")
        if kind == "multinomial"
        else values[{"ordinal": 0, **dict.fromkeys(INFLATED, 2)}.get(kind, 1) :][:4]
    )


@pytest.mark.parametrize(
    ("kind", "design"), [(k, d) for k in OUTCOMES for d in DESIGNS if (k, d) != ("trials", "frequencies")]
)
def test_the_two_are_equal(kind, design):
    outcome, keywords = OUTCOMES[kind]
    result = diagnostics.diagnose(HOUSEHOLDS, f"{outcome} ~ x + z + g", **keywords, **DESIGNS[design], checks=[])
    if kind in LACKING.get(design, ()):
        with pytest.raises(DiagnosticsError, match="statsmodels has no"):
            _ = result.model
        return
    model, ours = result.model, result.coefficients[~result.regression.is_intercept]
    for theirs, column in ((model.params, "estimate"), (model.bse, "std_error"), (model.pvalues, "p_value")):
        close(slopes(theirs, kind), ours[column], 1e-4, 1e-9, column)
    # The summary makes statsmodels fit a null model, of which it may warn.
    with warnings.catch_warnings(action="ignore"):
        assert type(model).__module__.startswith("statsmodels") and str(model.summary())
    # statsmodels takes another dispersion for the likelihood of these.
    if np.isfinite(result.statistics["aic"]) and kind not in ("gamma", "tweedie", "free_tweedie"):
        close(model.llf, result.statistics["log_likelihood"], 1e-4 if kind == "linear" else 1e-7)


@pytest.mark.parametrize(
    ("estimator", "kind"), [("huber", "RLM"), ("lad", "QuantReg"), ("wls", "WLS"), ("percentage", "WLS")]
)
def test_other_estimators(estimator, kind):
    result = diagnostics.diagnose(HOUSEHOLDS, "cost ~ x + z", estimator=estimator, checks=[])
    assert type(result.model.model).__name__ == kind
    close([result.model.params, result.model.bse], result.coefficients.iloc[:, :2].T, 1e-4)


@pytest.mark.parametrize(
    ("formula", "keywords", "cause"),
    [
        ("event ~ x", {"estimator": "firth"}, "no model that is fitted by Firth"),
        ("number ~ x + z", {"estimator": "lasso"}, "no model that is fitted by the lasso"),
        ("number ~ gappy", {"missing": "impute"}, "no single statsmodels fit"),
    ],
)
def test_no_model_is_made_up(formula, keywords, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        _ = diagnostics.diagnose(HOUSEHOLDS, formula, **keywords).model


def glm(formula, family, fit=None, **options):
    given = {name: HOUSEHOLDS.eval(column) for name, column in options.items()}
    return smf.glm(f"{formula} ~ x + z + g", HOUSEHOLDS, family=family, **given).fit(tol=1e-12, **fit or {})


F, LOG = sm.families, sm.families.links.Log()
BY_VILLAGE = {"cov_type": "cluster", "cov_kwds": {"groups": HOUSEHOLDS["village"]}}
QUIET = {"disp": 0, "maxiter": 500}
FITS = {
    "gamma": ("gamma", lambda: glm("cost", F.Gamma(LOG))),
    "gamma, weights": ("gamma", lambda: glm("cost", F.Gamma(LOG), var_weights="precision", offset="shift")),
    "gamma, clustered": ("gamma", lambda: glm("cost", F.Gamma(LOG), BY_VILLAGE)),
    "tweedie": ("tweedie", lambda: glm("claims", F.Tweedie(var_power=1.3), exposure="precision")),
    "quasi-Poisson": ("quasi_poisson", lambda: glm("count", F.Poisson(), {"scale": "X2"})),
    "Poisson of amounts": ("quasi_poisson", lambda: glm("claims", F.Poisson(), {"cov_type": "HC0"})),
    "Poisson of rates": ("quasi_poisson", lambda: glm("I(count / precision)", F.Poisson(), var_weights="precision")),
    "fractional": ("fractional", lambda: glm("part", F.Binomial(), {"cov_type": "HC0"})),
    "quasi-binomial": ("fractional", lambda: glm("part", F.Binomial(), {"scale": "X2"})),
    "fractional Logit": ("fractional", lambda: smf.logit("part ~ x + z + g", HOUSEHOLDS).fit(disp=0, cov_type="HC0")),
    "proportions of trials": ("logistic", lambda: glm("I(hits / n)", F.Binomial(), var_weights="n")),
    "whole var_weights": ("logistic", lambda: glm("event", F.Binomial(), var_weights="times")),
    "var_weights": ("logistic", lambda: glm("event", F.Binomial(), var_weights="w")),
    "var_weights, robust": ("poisson", lambda: glm("count", F.Poisson(), {"cov_type": "HC0"}, var_weights="w")),
    "freq_weights of a survey": ("linear", lambda: glm("number", F.Gaussian(), freq_weights="w")),
    "linear offset": ("linear", lambda: glm("number", F.Gaussian(), offset="shift")),
    "logistic offset": ("logistic", lambda: glm("event", F.Binomial(), offset="shift")),
    "beta": ("beta", lambda: BetaModel.from_formula("share ~ x + z + g", HOUSEHOLDS).fit(**QUIET)),
    "ZIP": ("poisson", lambda: sm.ZeroInflatedPoisson.from_formula("inflated ~ x + z + g", HOUSEHOLDS).fit(**QUIET)),
    "ZINB": (
        "negative_binomial",
        lambda: sm.ZeroInflatedNegativeBinomialP.from_formula("inflated ~ x + z + g", HOUSEHOLDS).fit(**QUIET),
    ),
    "robust MNLogit": ("multinomial", lambda: smf.mnlogit("grade ~ x + z + g", HOUSEHOLDS).fit(disp=0, cov_type="HC0")),
    "clustered MNLogit": (
        "multinomial",
        lambda: smf.mnlogit("grade ~ x + z + g", HOUSEHOLDS).fit(disp=0, **BY_VILLAGE),
    ),
    "ordinal offset": (
        "ordinal",
        lambda: OrderedModel(
            HOUSEHOLDS["grade"], HOUSEHOLDS[["x", "z"]], HOUSEHOLDS["shift"].to_numpy(), distr="logit"
        ).fit(method="bfgs", **QUIET),
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_a_users_fit_keeps_its_numbers_in_a_refit(name):
    family, fit = FITS[name]
    result = diagnostics.diagnose(theirs := fit())
    assert result.family == family and result.model is theirs and result.to_dict()
    expected = [np.ravel(each.loc["x"]) for each in (theirs.params, theirs.bse)]
    for each, tolerance in (
        (result, 2e-2 if name.startswith("ZI") else 1e-4),
        (result.refit(), 5e-2 if name in ("gamma, clustered", "beta", "ZIP", "ZINB") else 1e-4),
    ):
        close(each.coefficients.filter(regex=r"(^|: )x$", axis=0).iloc[:, :2].T, expected, tolerance)
