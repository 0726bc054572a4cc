import json

import numpy as np
import pandas as pd
import pytest

import diagnostics
from benchmarks.real.tables import table
from tests.support import REFERENCE, close

MODELS = (
    pd.read_csv(REFERENCE / "grouped.csv").fillna("").assign(r=json.loads((REFERENCE / "grouped.json").read_text()))
)
IS_MIXED = MODELS["formula"].str.contains(r"\|[^(]*\)")


def each(models):
    return pytest.mark.parametrize("model", list(models.itertuples()), ids=lambda m: f"{m.table}-{m.family}-{m.Index}")


def fitted(model, **keywords):
    keywords |= {"family": model.family, "trials": model.trials or None, "checks": []}
    return diagnostics.diagnose(table(model.table), model.formula, **keywords)


def has_the_numbers(result, r):
    found, errors = result.coefficients, np.atleast_1d(r["std_error"])
    close(found["estimate"] / errors, r["estimate"] / errors, 1e-4, 1e-3)
    close(found["std_error"], errors, 1e-3)
    close(result.statistics["log_likelihood"], r["log_likelihood"], 0, 1e-4)
    close(result.observations["fitted"][:5], r["fitted"], 1e-3)
    theirs, ours = pd.DataFrame(r["components"]), result.variance_components
    is_sd = theirs.get("var2", pd.Series(None, theirs.index)).isna()
    close(np.sort(ours["std_dev"]), np.sort(theirs["sdcor"][is_sd]), 5e-4, 1e-6)
    if "df" in r:
        correlations = ours.filter(like="correlation").to_numpy(dtype=float)
        close(np.sort(correlations[np.isfinite(correlations)]), np.sort(theirs["sdcor"][~is_sd]), 0, 1e-3)
        close(result.regression.estimates.df, r["df"], 2e-3)
        close(result.statistics["aic"], r["aic"])


@each(MODELS[IS_MIXED])
def test_mixed_models_are_those_of_lme4_and_glmmtmb(model):
    result = fitted(model)
    has_the_numbers(result, model.r)
    if model.family == "negative_binomial":
        close(result.statistics["theta"], model.r["theta"], 1e-3)
    if model.family == "linear":
        has_the_numbers(fitted(model, reml=False), model.r["ml"])


@each(MODELS[IS_MIXED & MODELS["table"].isin(["nlme/Orthodont", "mlmRev/Exam", "mlmRev/ScotsSec", "lme4/cake"])])
def test_shares_of_variance_are_those_of_performance(model):
    statistics = fitted(model).statistics
    close([statistics["r2_conditional"], statistics["r2_marginal"]], model.r["r2"], 1e-3)


@each(MODELS[IS_MIXED & MODELS["table"].isin(["nlme/Oats", "lme4/cake", "mlmRev/Exam"])])
def test_joint_tests_have_lmertests_degrees_of_freedom(model):
    found = fitted(model).regression
    ours = {term.name: found.estimates.test(term.columns).df_resid for term in found.design.terms}
    close([ours[name] for name in model.r["term_df"]], list(model.r["term_df"].values()), 2e-3)


@each(MODELS[~IS_MIXED])
def test_absorbed_effects_are_those_of_fixest(model):
    result = fitted(model)
    assert result.regression.rows == model.r["rows"]
    close(result.coefficients["estimate"], model.r["estimate"])
    close(result.coefficients["std_error"], model.r["std_error"])
    first = result.regression.formula.grouping_columns[0]
    close(fitted(model, cluster=first, covariance="CR1").coefficients["std_error"], model.r["clustered"])
    close(fitted(model, covariance="HC1").coefficients["std_error"], model.r["robust"])
    if model.family == "linear":
        close(result.statistics["r2_within"], model.r["within"])
