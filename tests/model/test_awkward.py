"""Awkward models give a sensible result or a clear refusal: never a traceback, a warning, or a pass on NaN."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.families import glm
from diagnostics.output.report.rendering import assets
from diagnostics.output.report.sections import compose
from diagnostics.text.spreadsheet import as_csv
from tests.support import alarms, close, noise, sound, statuses

FRAME = sound(80)
PREDICTORS = FRAME[["a", "b", "g"]]


def honours_the_contract(result, frame=None, drawn=False):
    text = f"{result} {result._repr_html_()}"
    json.dumps(result.to_dict(), allow_nan=False)
    assert not re.search(r"\b(nan|inf)\b|[=(] ?–", text), text
    assert result.coefficients.index.is_unique
    for finding in result.checks.values():
        assert finding.summary.endswith(".")
        if finding.remedy:
            # Its code, run on the frame, shares nothing with the trial that `clears` came from.
            names = {"data": frame, "result": result}
            if frame is not None:
                exec(result.code, names)
            exec(finding.remedy.code, names)
            assert (finding.id in alarms(names["remedied"])) != finding.remedy.clears
            close(names["remedied"].coefficients, finding.remedy.apply().coefficients)
    document = compose(result)
    json.dumps(document.content, allow_nan=False)
    if drawn:
        assert all(assets(document, ["html"]).files.values())
        assert all(
            finding.plot(Figure().add_subplot()).has_data() or finding.status in ("skipped", "pass")
            for finding in result.checks.values()
        )


AWKWARD = {
    "intercept only": (FRAME, "{} ~ 1"),
    "no intercept": (FRAME, "{} ~ a + b - 1"),
    "factors only": (FRAME.assign(h=FRAME["a"] > 0), "{} ~ g + h"),
    "one binary predictor": (FRAME.assign(h=(FRAME["a"] > 0) * 1), "{} ~ h"),
    "a level with one row": (FRAME.assign(g=["w", *FRAME["g"][1:]]), "{} ~ a + g"),
    "a constant predictor": (FRAME.assign(c=3.0, d="same"), "{} ~ a + c + d"),
    "an aliased predictor": (FRAME.eval("c = a + b"), "{} ~ a + b + c"),
    "an empty cell of an interaction": (FRAME.assign(h=(FRAME["g"] == "x") | (FRAME["a"] > 0)), "{} ~ g * h"),
    "one residual degree of freedom": (FRAME.head(4).assign(event=[0, 1, 1, 0]), "{} ~ a + b"),
    "eleven rows": (FRAME.head(11), "{} ~ a"),
    "a perfect fit": (FRAME.assign(y=2 * FRAME["a"] + 1, event=FRAME["a"] > 0), "{} ~ a + b"),
    "perfect but for one row": (
        FRAME.assign(y=FRAME["a"] + 9 * (FRAME.index == 3), event=(FRAME["a"] > 0) ^ (FRAME.index == 3)),
        "{} ~ a",
    ),
    "a huge value": (FRAME.assign(a=[1e9, *FRAME["a"][1:]]), "{} ~ a + b"),
    "extreme units": (FRAME.assign(a=FRAME["a"] * 1e30, b=FRAME["b"] * 1e-30), "{} ~ a + b"),
    "one event": (
        FRAME.assign(y=1.0 * (FRAME.index == 5) + 2.0 * (FRAME.index == 6), event=FRAME.index == 5),
        "{} ~ a",
    ),
    "repeated index labels": (FRAME.assign(a=FRAME["a"].mask(FRAME.index < 9)).set_axis(["r", "s"] * 40), "{} ~ a + g"),
    "a two-level index": (FRAME.set_axis(pd.MultiIndex.from_product([range(40), ["u", "v"]])), "{} ~ a + g"),
    "splines and interactions": (FRAME, "{} ~ rcs(a, 4) * g + bs(b, df=4)"),
}


@pytest.mark.parametrize("outcome", ["y", "event"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_models(case, outcome):
    frame, formula = AWKWARD[case]
    before = frame.copy(deep=True)
    honours_the_contract(diagnostics.diagnose(frame, formula.format(outcome)), frame, drawn=True)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("outcome", "clears"),
    [("a + a**2", True), ("a + sin(40 * a) * 3 + sin(9 * a) * 3", False)],
    ids=["a parabola", "too many waves for any spline"],
)
def test_a_remedy_clears_only_what_it_removes(outcome, clears):
    frame = sound(4000).eval(f"y = {outcome}")
    frame["y"] += noise(4000) / 2
    remedy = diagnostics.diagnose(frame, "y ~ a").checks["linearity"].remedy
    left = (remedy.apply().observations["fitted"] - frame.eval(outcome)).std()
    assert remedy.clears == clears == (left < 0.1)


def test_a_perfect_fit_has_no_tests():
    result = diagnostics.diagnose(AWKWARD["a perfect fit"][0], "y ~ a + b")
    close(result.coefficients["estimate"], [1, 2, 0])
    assert result.coefficients["p_value"].isna().all()
    assert {result.checks[name].status for name in ("linearity", "normality", "heteroskedasticity", "influence")} == {
        "skipped"
    }


@pytest.mark.parametrize(
    ("frame", "keywords", "cause"),
    [
        (FRAME.head(0), {"target": "y"}, "no rows"),
        (FRAME.assign(y=1.5), {"target": "y"}, "same value in every row"),
        (FRAME.assign(event="yes"), {"target": "event"}, "same value in every row"),
        (FRAME.assign(a=np.nan), {"formula": "y ~ a"}, "None of the 80 rows is complete: 'a' lacks 80"),
        (FRAME.head(3), {"formula": "y ~ a * b"}, "4 coefficients and only 3 rows"),
        (FRAME.assign(a=[np.inf, *FRAME["a"][1:]]), {"target": "y"}, "'a' is infinite in row 0"),
        (FRAME.assign(y=[-np.inf, *FRAME["y"][1:]]), {"target": "y"}, "'y' is infinite in row 0"),
        (FRAME.set_axis(list("aagye"), axis=1), {"target": "y"}, "More than one column is called 'a'"),
        (FRAME, {"target": "evnet"}, "Did you mean 'event'"),
        (FRAME, {"target": "y", "checks": ["heteroscedasticity"]}, "Did you mean 'heteroskedasticity'"),
        (FRAME, {"target": "y", "clutser": "g"}, "Did you mean 'cluster'"),
        (FRAME, {"target": "y", "family": "logistic"}, "needs two values"),
        (FRAME, {"target": "g", "family": "linear"}, "needs numbers"),
        (FRAME, {"target": "event", "event": "2"}, "no level '2'"),
        (FRAME, {"target": "y", "order": "g"}, "order in time is not certain"),
        (FRAME, {"target": "y", "covariance": "cluster"}, "needs `cluster`"),
        (FRAME, {"target": "y", "estimator": "firth"}, "not 'firth'"),
        (FRAME, {"target": "y", "drop_rows": [500]}, "no row 500"),
        (FRAME, {}, "Give a `target` or a `formula`"),
        (FRAME[["y"]], {"target": "y"}, "No column is left"),
        (
            pd.DataFrame({"y": noise(9000), "g": np.arange(9000) // 3}),
            {"formula": "y ~ C(g)"},
            r"3,000 coefficients.*C\(g\) has 2,999",
        ),
        (object(), {"target": "y"}, "not data or a fitted model"),
    ],
)
def test_refusals_name_the_cause(frame, keywords, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        diagnostics.diagnose(frame, **keywords)


def test_a_fit_that_does_not_converge_is_refused(monkeypatch):
    monkeypatch.setattr(glm, "MOST_ITERATIONS", 2)
    with pytest.raises(DiagnosticsError, match="does not converge"):
        diagnostics.diagnose(FRAME, "event ~ a")


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow", "category", "object"])
def test_dtypes(backend):
    frame = FRAME.assign(
        a=FRAME["a"].mask(FRAME.index < 3), g=FRAME["g"].mask(FRAME.index == 9), h=FRAME["b"] > 3, k=FRAME.index % 5
    )
    other = {
        "category": lambda: frame.astype({"g": pd.CategoricalDtype(["unused", "x", "y", "z"]), "event": "category"}),
        "object": lambda: frame.astype(object),
    }.get(backend, lambda: frame.convert_dtypes(dtype_backend=backend))()
    ours, plain = (diagnostics.diagnose(each, "event ~ a + g + h + k").coefficients for each in (other, frame))
    pd.testing.assert_frame_equal(ours, plain)


@pytest.mark.parametrize(
    ("labels", "event"),
    [
        ((0, 1), "1"),
        ((False, True), "True"),
        (("no", "Yes"), "Yes"),
        (("zero", "yes"), "yes"),
        (("a", "B"), "B"),
        ((2, 5), "5"),
    ],
)
def test_the_event(labels, event):
    result = diagnostics.diagnose(FRAME.assign(event=[labels[k] for k in FRAME["event"]]), "event ~ a")
    assert result.event == event and f"the event is '{event}'" in str(result).replace("\n", " ")
    close(result.coefficients["estimate"], diagnostics.diagnose(FRAME, "event ~ a").coefficients["estimate"])
    close(result.refit(event=labels[0]).coefficients["estimate"], -result.coefficients["estimate"])


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "wild": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "counts": lambda rng, n: rng.poisson(1.0, n),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.1),
    "binary": lambda rng, n: rng.integers(2, size=n),
    "labels": lambda rng, n: rng.choice(list("abcd"), n, p=[0.6, 0.3, 0.07, 0.03]),
    "gappy": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
}


@settings(max_examples=2 * settings().max_examples)
@given(
    st.integers(2, 70),
    st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=5),
    st.sampled_from([{}, {}, {"order": "t"}, {"cluster": "c"}, {"order": "c"}, {"order": "t", "cluster": "c"}]),
    st.integers(0, 1000),
)
def test_any_small_table(n, kinds, roles, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"v{k}": COLUMNS[kind](rng, n) for k, kind in enumerate(kinds)})
    predictors, frame = list(frame)[1:], frame.assign(t=range(n), c=np.arange(n) // 4)
    try:
        result = diagnostics.diagnose(frame, target="v0", predictors=predictors, **roles)
    except DiagnosticsError as error:
        assert str(error).endswith((".", "?"))
    else:
        honours_the_contract(result, frame)


def test_sensitivity_after_selection():
    result = diagnostics.diagnose(FRAME.eval("y = y + 2 * a**2"), "y ~ a + b", select="bic")
    assert "no" in set(result.sensitivity["comparable"])


@pytest.mark.parametrize("related", [{"cluster": "t"}, {"order": "t"}])
def test_separated_classes_with_related_rows(related):
    frame = FRAME.assign(k=pd.cut(FRAME["a"], 3, labels=list("pqr")).astype(str), t=np.arange(80) // 4)
    result = diagnostics.diagnose(
        frame, "k ~ a + b", covariance="cluster" if "cluster" in related else "newey_west", **related
    )
    assert result.checks["separation"].status == "fail" and result.coefficients["p_value"].isna().all()


@pytest.mark.parametrize("name", ["self", "index", "term", "estimate", "predicted", "cases", "row", "T"])
def test_a_column_may_have_a_name_that_pandas_or_a_table_of_ours_has(name):
    plain = diagnostics.diagnose(FRAME, "y ~ a + g")
    for column in ("a", "g", "y"):
        frame = FRAME.rename(columns={column: name})
        names = [name if each == column else each for each in "yag"]
        result = diagnostics.diagnose(X=frame[names[1:]], y=frame[names[0]])
        close(*(each.marginal_effects.select_dtypes("number") for each in (result, plain)))
        assert len(as_csv(result.predict(frame)).splitlines()) == len(frame) + 1
        assert compose(result).content and len(result.challengers("decision tree"))


def test_more_clusters_than_rows_of_any_class():
    frame = FRAME.head(14).assign(event=np.arange(14) % 2, unit=np.arange(14) % 10)
    assert len(diagnostics.diagnose(frame, "event ~ a", cluster="unit").prediction.predictions) == 14


def test_clusters_in_extreme_units():
    frame = FRAME.assign(unit=np.arange(80) % 10)
    plain, extreme = (
        diagnostics.diagnose(each, "y ~ a + b", cluster="unit")
        for each in (frame, frame.eval("y = y * 1e55").eval("a = a / 1e55"))
    )
    close(plain.coefficients["p_value"], extreme.coefficients["p_value"])
    assert statuses(plain) == statuses(extreme)
