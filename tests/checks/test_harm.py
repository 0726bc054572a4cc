"""Rows, curves, trends and families, each against a computation of its own."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.tsa.stattools import coint

import diagnostics
from diagnostics.fitting.trimmed import trimmed_residuals
from tests.checks.test_sentences import unaccounted
from tests.support import alarms, close, noise, sound


@pytest.mark.parametrize("seed", range(3))
def test_least_trimmed_squares_finds_the_best_half(seed):
    x, y = np.linspace(0, 1, 13), noise(13, seed) + 8 * (np.arange(13) > 8)
    fit = diagnostics.diagnose(pd.DataFrame({"x": x, "y": y}), "y ~ x", checks=[]).regression.fit
    best = min(np.polyfit(x[list(rows)], y[list(rows)], 1, full=True)[1][0] for rows in combinations(range(13), 8))
    close(np.sort(trimmed_residuals(fit) ** 2)[:8].sum(), best)


def test_how_often_sound_rows_move_a_slope_so_far():
    x, errors = np.r_[noise(38, 3), 3.0, 3.2], np.r_[noise(38, 4), 2.9, 2.7]
    x[0], errors[0], errors[1:38] = 3.4, 2.8, errors[1:38] * 0.8
    design = np.column_stack([np.ones(40), x])
    levers, hat = np.linalg.pinv(design)[1], design @ np.linalg.pinv(design)

    def furthest(errors):
        residuals, left = errors - errors @ hat, 1 - np.diag(hat)
        sigma = np.sqrt(((residuals**2).sum(axis=-1, keepdims=True) - residuals**2 / left) / 37)
        moves = np.sort(levers * residuals / left / sigma / np.linalg.norm(levers))
        return np.maximum(moves[..., -3:].sum(axis=-1), -moves[..., :3].sum(axis=-1))

    found = diagnostics.diagnose(pd.DataFrame({"x": x, "y": x + errors}), "y ~ x").checks["influence"]
    assert "in sound data" in found.summary and found.is_alarm
    chance = np.mean(furthest(np.random.default_rng(1).normal(size=(100_000, 40))) >= furthest(errors))
    close(found.statistics["adjusted_p"], chance, atol=3 * np.sqrt(chance / 1500) + 1 / 1500)


@pytest.mark.parametrize("n", [25, 60])
def test_sound_rows_seldom_decide(n):
    frames = (sound(n, seed) for seed in range(100))
    assert np.mean([bool(diagnostics.diagnose(f, "y ~ a + b", checks=["influence"]).alarms) for f in frames]) <= 0.05


def test_a_long_tail_is_not_outliers():
    frames = (sound(400, seed).assign(y=np.exp(1.2 * noise(400, 100 + seed))) for seed in range(30))
    named = [diagnostics.diagnose(each, "y ~ a + b").checks["influence"].statistics["rows"] for each in frames]
    assert max(map(len, named)) <= 3 and np.mean([bool(rows) for rows in named]) <= 0.2


def test_hundreds_of_rows_are_not_outliers_and_still_raise_an_alarm():
    frame = sound(10_000)
    frame.loc[frame["a"].nlargest(300).index, "y"] += 12
    found = alarms(diagnostics.diagnose(frame, "y ~ a + b"))
    assert "influence" not in found and "linearity" in found


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_a_rare_event_with_robust_errors_is_sound(family):
    frame = sound(1500).assign(died=lambda each: 1 * (stats.norm.cdf(noise(1500)) < 0.03 + 0.01 * each["b"]))
    result = diagnostics.diagnose(frame, "died ~ a + b", family=family, covariance="HC3")
    assert not result.alarms and "legitimate" in result.checks["family"].summary
    assert "truncated" not in str(result) and not unaccounted(result)


def test_a_slight_curve_that_makes_a_whole_effect():
    n, rng = 50_000, np.random.default_rng(0)
    z = rng.normal(size=n)
    frame = pd.DataFrame({"bmi": z, "drug": 1 * (rng.logistic(size=n) < 0.9 * z**2 - 2)})
    frame["y"] = 1 * (rng.logistic(size=n) < 0.3 * z + 0.08 * z**2 - 1)
    result = diagnostics.diagnose(frame, "y ~ drug + bmi")
    found, splined = result.checks["linearity"], result.refit(formula="y ~ drug + rcs(bmi, 5)").coefficients
    assert found.status == "fail" and found.statistics["size"] < 0.15 and not unaccounted(result)
    close(found.statistics["estimate_with"], splined.loc["drug", "estimate"])
    assert found.remedy.apply().coefficients.loc["drug", "p_value"] > 0.05
    assert "linearity" not in alarms(diagnostics.diagnose(frame.assign(drug=np.arange(n) % 2), "y ~ drug + bmi"))


def walks(seed, n=80, drift=0.5):
    x, y = np.random.default_rng(seed).normal(drift, 1, (2, n)).cumsum(axis=1)
    return pd.DataFrame({"x": x, "y": y, "t": np.arange(n)})


def test_random_walks_are_caught_and_differences_clear_them():
    found = [diagnostics.diagnose(walks(seed), "y ~ x", order="t").checks["trend"] for seed in range(30)]
    assert np.mean([each.is_alarm for each in found]) >= 0.9
    mended = [each.remedy.apply() for each in found if each.is_alarm]
    assert np.mean([each.coefficients["p_value"].iloc[1] < 0.05 for each in mended]) <= 0.15


def test_series_that_are_tied_together_are_left_alone():
    tied = (walks(seed).assign(y=lambda each, seed=seed: each["x"] + noise(80, 99 + seed)) for seed in range(30))
    assert np.mean([diagnostics.diagnose(each, "y ~ x", order="t").checks["trend"].is_alarm for each in tied]) <= 0.1


def test_the_trends_numbers():
    frame = walks(3, drift=0)
    found = diagnostics.diagnose(frame.sample(frac=1, random_state=0), "y ~ x", order="t").checks["trend"]
    fits = smf.ols("y ~ x", frame), smf.ols("y ~ x + t", frame), smf.ols("y ~ x", frame.diff())
    close(found.tables["slopes"].loc["x"], [each.fit().params["x"] for each in fits])
    close(found.statistics["unit_root_p"], coint(frame["y"], frame["x"], maxlag=4, autolag="bic")[1])


def test_a_trend_in_dates_has_its_remedy():
    days = pd.date_range("2001-01-01", periods=200, freq="W")
    frame = pd.DataFrame({"day": days, "x": noise(200) + np.arange(200) / 50, "y": noise(200, 3) + np.arange(200) / 50})
    assert (
        diagnostics.diagnose(frame, "y ~ x", order="day").checks["trend"].remedy.apply().formula == "y ~ x + years(day)"
    )


@pytest.mark.parametrize(
    ("outcome", "words", "families"),
    [
        (lambda eta: np.exp(eta), "a skewed amount", {"gamma", "linear"}),
        (lambda eta: np.maximum(eta, 0), "of the rows at 0", {"quasi_poisson"}),
        (lambda eta: np.floor(np.exp(eta / 1.5) / 1.5), "a count", {"negative_binomial", "quasi_poisson"}),
        (lambda eta: stats.norm.cdf(eta), "a share", {"fractional"}),
        (lambda eta: np.minimum(50 + 10 * eta, 55), "a ceiling", {"fractional"}),
        (lambda eta: np.clip(np.round(eta + 4.5), 1, 5), "a rating", {"ordinal", "fractional"}),
    ],
)
def test_each_kind_of_outcome_is_named_and_gets_a_family(outcome, words, families):
    frame = sound(800).assign(y=lambda each: outcome(0.7 * each["a"] + noise(800)))
    result = diagnostics.diagnose(frame, "y ~ a + b")
    found = result.checks["family"]
    assert found.is_alarm and words in found.summary and not unaccounted(result)
    assert found.remedy.clears and found.remedy.apply().family in families


def test_the_share_beyond_the_floor():
    frame = sound(500).assign(y=lambda each: stats.expon.ppf(stats.norm.cdf(noise(500))) + (each["g"] == "x") / 10)
    fit = smf.ols("y ~ a", frame).fit()
    found = diagnostics.diagnose(frame, "y ~ a").checks["family"].statistics
    close(found["below"], stats.norm.cdf(0, fit.fittedvalues, np.sqrt(fit.scale)).mean(), 1e-4)


def test_counts_that_stop_at_a_ceiling():
    frame = sound(800).assign(y=lambda each: np.random.default_rng(0).poisson(np.exp(1.8 + each["a"] / 4)).clip(0, 7))
    assert "above 7" in diagnostics.diagnose(frame, "y ~ a", family="poisson").checks["family"].summary
