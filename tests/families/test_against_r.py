"""Every family with an offset and with each kind of weight, against the numbers of families.R."""

import json
from functools import cache

import pytest

import diagnostics
from tests.support import HOUSEHOLDS, OUTCOMES, REFERENCE, close

R = json.loads((REFERENCE / "families.json").read_text())["models"]
DESIGNS = {
    "plain": {},
    "offset": {"offset": "shift"},
    "precision": {"weights": "precision"},
    "weighted": {"sampling_weights": "w"},
    "survey": {"sampling_weights": "w", "strata": "stratum", "cluster": "unit"},
}
OURS = {
    "hc3": lambda result: result.refit(covariance="HC3").coefficients["std_error"],
    "cluster": lambda result: result.refit(covariance="CR1", cluster="village").coefficients["std_error"],
    "dfbetas": lambda result: result.dfbetas.head(3),
    "drop_deviance": lambda result: diagnostics.drop_one(result)["deviance"],
    "drop_aic": lambda result: diagnostics.drop_one(result)["aic"],
    "g_p": lambda result: result.term_tests.at["g", "p_value"],
    "slope": lambda result: result.marginal_effects.loc["x", ["estimate", "std_error"]],
    "slope_errors": lambda result: result.coefficients["std_error"][1:],
}


@cache
def fitted(kind, design):
    outcome, keywords = OUTCOMES[kind]
    formula = f"{outcome} ~ x + {'gappy' if design == 'survey' else 'z'} + g"
    return diagnostics.diagnose(HOUSEHOLDS, formula, **keywords, **DESIGNS[design], checks=[])


def ours(result, key):
    if key in OURS:
        return OURS[key](result)
    if key in result.coefficients:
        return result.coefficients[key]
    return result.statistics[key] if key in result.statistics else result.observations[key].head(8)


@pytest.mark.parametrize(("kind", "design"), [(kind, design) for kind in R for design in R[kind]])
def test_within_1e_5_of_r(kind, design):
    for key, theirs in R[kind][design].items():
        close(ours(fitted(kind, design), key), theirs, 1e-5, 1e-12, key)
