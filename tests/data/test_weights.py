"""Frequencies and trials are never written out as rows. Here they are, as the oracle."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import diagnostics
from diagnostics.data.weights import in_proportion
from diagnostics.numerics.ordered import Ordered, mid_ranks
from diagnostics.output.report.rendering import assets
from diagnostics.output.report.sections import compose
from tests.support import HOUSEHOLDS, OUTCOMES, alarms, close, statuses

FRAME = HOUSEHOLDS.head(200).assign(times=lambda each: each["times"] - 1)
LONG = FRAME.loc[FRAME.index.repeat(FRAME["times"])]


def pair(formula, **keywords):
    return (
        diagnostics.diagnose(FRAME, formula, frequencies="times", **keywords),
        diagnostics.diagnose(LONG, formula, **keywords),
    )


@pytest.mark.parametrize("kind", [kind for kind in OUTCOMES if kind != "trials"])
def test_frequencies_are_repeated_rows(kind):
    short, long = pair(f"{OUTCOMES[kind][0]} ~ x + scale(z) + g", **OUTCOMES[kind][1], checks=[])
    once = ~LONG.index.duplicated()
    assert short.statistics == pytest.approx(long.statistics, rel=1e-5, nan_ok=True)
    for table in ("coefficients", "term_tests", "marginal_effects"):
        close(*(getattr(each, table).select_dtypes("number") for each in (short, long)), 1e-5, 1e-9, table)
    for changes in ({"covariance": "HC3"}, {"covariance": "cluster", "cluster": "village"}):
        close(short.refit(**changes).coefficients, long.refit(**changes).coefficients, 1e-5, 1e-9)
    measures = ["fitted", "leverage", "cooks_distance"]
    close(short.observations[measures], long.observations[measures][once], 1e-5, 1e-9)
    close(short.dfbetas, long.dfbetas[once], 1e-5, 1e-7)
    close(diagnostics.drop_one(short), diagnostics.drop_one(long), 1e-5, 1e-9)


@pytest.mark.parametrize("kind", [kind for kind in OUTCOMES if kind != "trials"])
def test_the_checks_see_repeated_rows(kind, monkeypatch):
    # The long table's rows are copies on purpose.
    monkeypatch.setattr("diagnostics.fitting.repeats.COPIED_P", 0)
    both = partial(pair, f"{OUTCOMES[kind][0]} ~ x + gappy + g", **OUTCOMES[kind][1], cluster="village")
    short, long = both()
    assert alarms(short) == alarms(long)
    # The search for a discordant group takes a row's cases together, so it may set other rows aside.
    monkeypatch.setattr("diagnostics.checks.case.find_group", lambda *_: None)
    short, long = both()
    assert statuses(short) == statuses(long)
    for name, finding in long.checks.items():
        numbers = {key: value for key, value in finding.statistics.items() if isinstance(value, float)}
        assert {key: short.checks[name].statistics[key] for key in numbers} == pytest.approx(
            numbers, rel=1e-3, abs=1e-6, nan_ok=True
        ), name


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        *(("number ~ x + z", {"estimator": each}) for each in ("huber", "lad")),
        ("cost ~ x + z", {"estimator": "percentage"}),
        ("event ~ x + g", {"estimator": "firth"}),
        ("event ~ x + g", {"class_weight": "balanced"}),
        ("number ~ rcs(x, 4) + poly(z, 2)", {}),
        ("number ~ x + z + g + shift + precision", {"select": "bic"}),
        ("event ~ x + z + g + shift + precision", {"select": "aic"}),
        ("number ~ x + gappy", {"missing": "impute"}),
        ("number ~ x + z", {"order": "village", "covariance": "newey_west"}),
    ],
)
def test_other_methods_see_repeated_rows(formula, keywords):
    short, long = pair(formula, **keywords, checks=[])
    close(short.coefficients, long.coefficients, 2e-2 if keywords.get("estimator") == "lad" else 1e-5, 1e-6)


@pytest.mark.parametrize("kind", ["linear", "logistic", "ordinal", "poisson"])
def test_metrics_count_the_cases(kind):
    short, long = pair(f"{OUTCOMES[kind][0]} ~ x + z", **OUTCOMES[kind][1], checks=[])
    close(short.validate(test=FRAME).metrics, long.validate(test=LONG).metrics, 1e-5)


def test_folds_split_the_cases_of_a_row():
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [800, 200, 300, 700]})
    result = diagnostics.diagnose(cells, "y ~ x", frequencies="n")
    for method in ("cv", "holdout", "bootstrap"):
        assert result.validate(method).metrics.at["accuracy", "estimate"] == pytest.approx(0.75, abs=0.04)
    assert result.prediction.predictions["cases"].sum() == 2000
    assert result.refit(covariance="bootstrap").coefficients["std_error"].tolist() == pytest.approx(
        result.coefficients["std_error"].tolist(), rel=0.06
    )


def test_trials_give_the_coefficients_and_risks_of_single_trials():
    single = FRAME.loc[FRAME.index.repeat(FRAME["n"])]
    single = single.assign(hits=1 * (single.groupby(level=0).cumcount() < single["hits"]))
    for keywords in ({}, {"estimator": "firth"}, {"family": "probit"}):
        short = diagnostics.diagnose(FRAME, "hits ~ x + g", trials="n", checks=[], **keywords)
        long = diagnostics.diagnose(single, "hits ~ x + g", checks=[], **keywords)
        close(short.coefficients, long.coefficients, 1e-5)
    close(short.marginal_effects.iloc[:, 1:], long.marginal_effects.iloc[:, 1:], 1e-5)
    close(*(each.statistics["r2_mcfadden"] for each in (short, long)))
    close(short.validate(test=FRAME).metrics["estimate"], long.validate(test=single).metrics["estimate"], 1e-5, 1e-8)


@pytest.mark.parametrize("role", ["trials", "frequencies"])
def test_twenty_rows_of_a_billion_cost_what_twenty_rows_cost(role):
    dose = np.linspace(-2, 2, 20 if role == "trials" else 10)
    hits = np.random.default_rng(0).binomial(10**9, expit(0.3 + dose))
    frame = pd.DataFrame({"dose": dose, "y": hits, "n": 10**9})
    if role == "frequencies":
        frame = pd.concat([frame.assign(y=1, n=hits), frame.assign(y=0, n=10**9 - hits)], ignore_index=True)
    diagnostics.diagnose(frame.assign(y=frame["y"] % 2, n=9), "y ~ dose", **{role: "n"}).prediction.to_dict()
    tracemalloc.start()
    result = diagnostics.diagnose(frame, "y ~ dose", **{role: "n"})
    content = result.to_dict(), result.prediction.to_dict(), result.refit(covariance="HC3").coefficients
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6 and content[0]["data"]["cases"] == 10**9 * len(dose) and not alarms(result)
    close(result.coefficients["estimate"], [0.3, 1], 1e-3)
    assert all(assets(compose(result), ["html"]).files.values())


def test_a_mistyped_row_of_trials_is_named():
    frame = pd.DataFrame({"dose": np.arange(1, 11), "n": 50, "dead": [3, 6, 10, 15, 22, 29, 35, 41, 44, 5]})
    result = diagnostics.diagnose(frame, "dead ~ dose", trials="n")
    assert alarms(result) == {"influence"} and result.checks["influence"].statistics["rows"] == [9]
    assert not result.checks["influence"].remedy.apply().alarms


def test_a_saturated_table_of_trials_is_a_model():
    result = diagnostics.diagnose({"arm": ["a", "b"], "cured": [10, 25], "n": [50, 50]}, "cured ~ arm", trials="n")
    close(result.coefficients.iloc[1, :2], [np.log(4), np.sqrt(1 / 10 + 1 / 40 + 2 / 25)])
    assert not result.alarms and compose(result).content["status"] == "pass"


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 6)), min_size=1, max_size=12))
def test_order_statistics_of_counts(pairs):
    values, counts = np.array(pairs, dtype=float).T
    long, ordered, chances = np.repeat(values, counts.astype(int)), Ordered.of(values, counts), np.linspace(0, 1, 8)
    close(ordered.quantiles(chances), np.quantile(long, chances))
    close(ordered.bounds(chances), np.quantile(long, chances, method="weibull"))
    close(np.repeat(mid_ranks(values, counts), counts.astype(int)), pd.Series(long).rank() - 0.5)
    close(values[in_proportion(counts, np.arange(len(values)), 100)], long)


def test_a_new_row_of_no_precision_has_no_prediction_interval():
    predicted = diagnostics.diagnose(FRAME, "cost ~ x", weights="precision").predict({"x": [1, 1], "precision": [0, 2]})
    assert predicted.filter(regex="pred.*low").isna().to_numpy().tolist() == [[True], [False]]


def test_a_table_whose_rows_are_all_equally_remote():
    table = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 10, 30]}
    assert diagnostics.diagnose(pd.DataFrame(table), "y ~ x", frequencies="n").checks["influence"].status == "pass"
