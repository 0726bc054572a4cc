"""A formula gives the model that it gives in R, and its effects are those of marginaleffects."""

import re

import numpy as np
import pytest

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.design.formula import parse
from tests.support import TERMS, close, reference

FRAME = reference("invented")


def fitted(formula, frame=FRAME, **keywords):
    return diagnostics.diagnose(frame, formula, checks=[], **keywords)


@pytest.mark.parametrize("model", TERMS["models"], ids=lambda model: model["right"])
def test_the_model_is_rs(model):
    try:
        result = fitted(f"y ~ {model['right']}")
    except DiagnosticsError as error:
        # R turns a product with nothing into nothing, and lets a model have no coefficient.
        assert model["rank"] == 0 or ("cannot be read" in str(error) and re.search(r"- [^1]", model["right"]))
        return
    close(result.statistics["deviance"], model["rss"], 1e-8)
    assert result.coefficients["estimate"].count() == model["rank"]
    if "bs(" not in model["right"]:
        ours = [{factor.code for factor in term} for term in parse(result.formula).terms]
        assert ours == [set(term.split(":")) for term in model["terms"]]


@pytest.mark.parametrize("model", TERMS["effects"], ids=lambda model: model["formula"])
def test_effects_are_those_of_marginaleffects(model):
    ours = fitted(model["formula"], family="poisson" if "offset" in model["formula"] else None).marginal_effects
    ours = ours[~ours["contrast"].str.contains("true against false")]
    theirs = {(row["term"], row["contrast"]): (row["estimate"], row.get("std.error", 0)) for row in model["effects"]}
    keys = [
        (name, each.replace("against", "-").replace("per unit", "dY/dX")) for name, each in ours["contrast"].items()
    ]
    assert sorted(keys) == sorted(theirs)
    close(ours[["estimate", "std_error"]], [theirs[key] for key in keys], 1e-4, 1e-7)


def test_every_formula_function_is_among_those_cases():
    from diagnostics.design.expressions import FUNCTIONS, OF_OTHER_ROWS

    formulas = " ".join(model["formula"] for model in TERMS["effects"])
    assert [name for name in FUNCTIONS if f" {name}(" not in formulas] == list(OF_OTHER_ROWS)


@pytest.mark.parametrize("step", ["I(site > 1)", "C(site > 1)", "I(2 * (site > 1))"])
def test_a_step_has_a_height_and_no_slope(step):
    effect = fitted(f"event ~ x + {step}").marginal_effects.loc[["site"]]
    assert list(effect["contrast"]) == ["site > 1, true against false"]
    close(effect[["estimate", "std_error"]], [TERMS["step"]])


def test_a_step_beside_a_slope_does_not_enter_it():
    result = fitted("y ~ site + I(site >= 2)")
    close(result.marginal_effects["estimate"], result.coefficients["estimate"].iloc[1:])


@pytest.mark.parametrize("term", ["sqrt(t)", "sqrt(top - t)"])
def test_an_infinite_slope_is_left_empty(term):
    frame = FRAME.assign(t=FRAME["count"].clip(upper=4), top=4 + FRAME["on"])
    assert np.isnan(fitted(f"y ~ {term}", frame).marginal_effects.loc["t", "estimate"])


@pytest.mark.parametrize("outcome", ["y", "event"])
def test_an_aliased_predictor_has_no_effect_to_show(outcome):
    effects = fitted(
        f"{outcome} ~ x + z + both + g + again", FRAME.eval("both = x + z").assign(again=FRAME["g"])
    ).marginal_effects
    assert set(effects.index[effects["estimate"].isna()]) == {"both", "again"}


def test_a_factor_of_a_function_has_contrasts():
    close(
        fitted("y ~ factor(log(site))").marginal_effects.iloc[:, 1:], fitted("y ~ C(site)").marginal_effects.iloc[:, 1:]
    )


@pytest.mark.parametrize("name", ["a\nb", "a\rb", "tab\t", "back\\n", "a\u2028b"])
def test_a_formula_stays_on_one_line_and_can_be_typed_again(name):
    result = diagnostics.diagnose(FRAME[["y", "z"]].rename(columns={"z": name}), target="y")
    assert result.formula.isprintable()
    close(result.refit(formula=result.formula).coefficients, result.coefficients)
    assert len(result.refit(formula=result.formula.replace("~", "~ log(") + ")").marginal_effects) == 1


def test_too_many_terms_are_refused_before_they_are_listed():
    with pytest.raises(DiagnosticsError, match="the limit is 2,000"):
        parse("y ~ .^12", lambda _: [f"x{k}" for k in range(300)])
