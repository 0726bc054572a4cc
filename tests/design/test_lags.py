"""lag(), diff() and years(), against columns made by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest

import diagnostics
from tests.support import close, noise, sound

PANEL = sound(240).assign(unit=np.repeat(list("abcdefghijkl"), 20), year=np.tile(np.arange(2000, 2020), 12))
DESIGN = {"order": "year", "cluster": "unit"}


def earlier(frame, values, periods=1):
    known = pd.Series(np.asarray(values), pd.MultiIndex.from_frame(frame[["unit", "year"]]))
    return known.reindex(pd.MultiIndex.from_arrays([frame["unit"], frame["year"] - periods])).to_numpy()


@pytest.mark.parametrize("lost", [[], [5, 47, 48], list(range(7, 240, 20))], ids=["whole", "rows", "a year"])
def test_they_run_along_the_order_within_clusters(lost):
    frame = (
        PANEL.drop(index=lost).sample(frac=1, random_state=0).assign(a=lambda each: each["a"].mask(each.index == 90))
    )
    logged = np.log(frame["b"])
    by_hand = frame.assign(
        dy=frame["y"] - earlier(frame, frame["y"]),
        a2=earlier(frame, frame["a"], 2),
        growth=earlier(frame, logged - earlier(frame, logged)),
        before=earlier(frame, frame["g"]),
    )
    ours = diagnostics.diagnose(frame, "diff(y) ~ poly(lag(a, 2), 2) + lag(diff(log(b))) + lag(g)", **DESIGN)
    theirs = diagnostics.diagnose(by_hand, "dy ~ poly(a2, 2) + growth + before", **DESIGN)
    close(ours.coefficients, theirs.coefficients)
    close(ours.marginal_effects.select_dtypes("number"), theirs.marginal_effects.select_dtypes("number"))
    assert ours.checks["missing_data"].statistics["rows_lost"] == 1
    assert ours.formula == "diff(y) ~ poly(lag(a, 2), 2) + lag(diff(log(b))) + lag(g)"


def test_a_result_with_lags_predicts_refits_and_travels():
    frame = PANEL.rename(columns={"a": "net a"}).assign(y=lambda each: each["y"] + each["net a"].shift().fillna(0) ** 2)
    result = diagnostics.diagnose(frame, "y ~ lag(`net a`) + b", **DESIGN)
    close(result.predict(frame)["predicted"].dropna(), result.observations["fitted"])
    assert result.predict(frame)["note"].iloc[0] == "lacks lag(`net a`)"
    given = result.predict({"lag(`net a`)": frame["net a"][0], "b": frame["b"][1]})
    close(given["predicted"], result.observations["fitted"].iloc[:1])
    assert "lag(`net a`), 2)" in result.checks["linearity"].remedy.apply().formula
    close(pickle.loads(pickle.dumps(result)).refit(seed=1).coefficients, result.coefficients)


def test_dates_count_as_they_occur():
    frame = pd.DataFrame({"day": pd.bdate_range("2024-01-01", periods=60), "y": noise(60)})
    result = diagnostics.diagnose(frame, "y ~ lag(y) + years(day)", order="day")
    by_hand = frame.assign(before=frame["y"].shift(), t=(frame["day"] - frame["day"][0]).dt.days / 365.2425)
    close(result.coefficients[1:], diagnostics.diagnose(by_hand, "y ~ before + t", order="day").coefficients[1:])


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("y ~ lag(a)", {}, "needs `order`"),
        ("y ~ lag(a)", {"order": "year"}, "one row for each time.*give `cluster`"),
        ("y ~ lag(a, -1)", DESIGN, r"Write lag\(x\)"),
        ("y ~ lag(a, 30)", DESIGN, "none has the earlier period"),
        ("y ~ diff(g)", DESIGN, "needs numbers"),
        ("y ~ lag(log(a))", DESIGN, "undefined or infinite in rows"),
        ("y ~ lag(poly(a, 2))", DESIGN, "several columns"),
        ("y ~ lag(nothing)", DESIGN, "'nothing'"),
        ("y ~ years(a)", DESIGN, "column of dates"),
    ],
)
def test_what_cannot_be_computed_says_why(formula, keywords, message):
    with pytest.raises(diagnostics.DiagnosticsError, match=message):
        diagnostics.diagnose(PANEL, formula, **keywords)


@pytest.mark.parametrize(
    "written",
    [lambda months: months.to_timestamp(), lambda months: months.year * 100 + months.month],
    ids=["dates", "numbers"],
)
def test_months_run_on_across_years_and_stop_at_a_gap(written):
    months = pd.period_range("2000-01", periods=120, freq="M")
    frame = sound(120).assign(month=written(months), before=lambda each: each["a"].shift(12))
    for rows in (frame, frame.drop(index=range(40, 64))):
        ours = diagnostics.diagnose(rows, "y ~ lag(a, 12)", order="month", checks=[])
        by_hand = rows[(rows.index - 12).isin(rows.index)]
        close(ours.coefficients["estimate"], diagnostics.diagnose(by_hand, "y ~ before").coefficients["estimate"])
