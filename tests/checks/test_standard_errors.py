"""Whether each interval can be believed, by rows, by clusters and in a series."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter

import diagnostics
from benchmarks.real import placebos, populations
from benchmarks.real.tables import is_tuning
from diagnostics.output.report.sections import compose
from tests.checks.test_sentences import unaccounted
from tests.support import alarms, close, noise, sound

FRAME = sound(600).assign(site=np.arange(600) % 30, day=np.arange(600))


def finding(frame=FRAME, formula="y ~ a + b", **keywords):
    result = diagnostics.diagnose(frame, formula, **keywords)
    assert not unaccounted(result) and compose(result).content
    return result.checks["standard_errors"]


def test_the_table_by_rows_is_statsmodels_and_partial_leverage():
    table, fit = finding().tables["intervals"], smf.ols("y ~ a + b", FRAME).fit()
    close(table["times_too_narrow"], (fit.HC3_se / fit.bse)[["a", "b"]])
    own = smf.ols("a ~ b", FRAME).fit().resid
    close(table.at["a", "carried_by"], np.sum(own**2) ** 2 / np.sum(own**4))


def test_a_logistic_model_is_checked_too():
    rng, wealth = np.random.default_rng(0), np.exp(2 * noise(3000))
    frame = sound(3000).assign(wealth=wealth, event=1 * (rng.random(3000) < 0.2 + 0.5 * (wealth > 1)))
    found = finding(frame, "event ~ wealth + b")
    assert found.status != "pass" and found.terms == ["wealth"]


def test_a_level_with_two_rows_is_noted():
    found = finding(FRAME.assign(rare=FRAME.index < 2), "y ~ a + rare", covariance="HC3")
    assert found.status == "note" and found.terms == ["rare"] and "on 2 rows" in found.summary


@pytest.mark.parametrize("covariance", [None, "classical", "CR1", "wild", "bootstrap"])
@pytest.mark.parametrize("family", ["linear", "logistic", "multinomial"])
def test_nothing_rescues_two_treated_clusters(family, covariance):
    outcome = {"linear": "y", "logistic": "event", "multinomial": "g"}[family]
    frame = FRAME.assign(treated=FRAME["site"] < 2)
    found = finding(frame, f"{outcome} ~ a + treated", cluster="site", covariance=covariance)
    assert found.status == "fail" and found.terms == ["treated"] and found.remedy is None


def test_cr1_is_too_narrow_with_four_treated_clusters():
    found = finding(FRAME.assign(treated=FRAME["site"] < 4), "y ~ a + treated", cluster="site", covariance="CR1")
    assert found.is_alarm and found.terms == ["treated"] and found.remedy.clears


def test_a_level_in_one_cluster_only_warns():
    found = finding(FRAME.assign(g=FRAME["g"].mask(FRAME["site"] == 0, "zz")), "y ~ a + g", cluster="site")
    assert found.status == "warn" and found.summary.startswith("g[T.zz] rests")


def test_the_dummies_of_the_clusters_are_not_judged():
    assert finding(formula="y ~ a + C(site)", cluster="site").status == "pass"


def test_a_short_slow_series():
    slow = [lfilter([1], [1, -0.9], noise(80, seed)) for seed in (3, 4)]
    frame = FRAME.head(80).assign(y=slow[0], a=slow[1])
    found = finding(frame, order="day")
    assert found.is_alarm and "a" in found.terms and found.remedy.label == "differences"
    assert "GLS with AR(1) errors" in [each.label for each in found.remedy.alternatives]
    assert finding(order="day").status == "pass"


@pytest.mark.parametrize(("value", "expected"), [(7, {"influence"}), (30, {"influence", "standard_errors"})])
def test_a_bad_row_keeps_its_own_alarm_unless_the_interval_is_beyond_belief(value, expected):
    frame = FRAME.assign(a=FRAME["a"].mask(FRAME.index == 0, value))
    assert alarms(diagnostics.diagnose(frame, "y ~ a + b")) == expected


def test_placebos_in_a_real_panel():
    assert is_tuning("plm/Grunfeld")
    for treated, believed in (3, 1), (1, 0):
        found = placebos.run("panel", placebos.to_a_panel, ("plm/Grunfeld", "log(inv)", "firm", treated), 40)
        assert found["believed"].mean() == believed and found["diagnostics"].sum() <= 4 < found["classical"].sum()


def test_samples_from_a_real_population():
    model = next(each for each in populations.MODELS if each[0] == "stevedata/TV16" and is_tuning(each[0]))
    found = populations.run(*model, 12, with_peers=False)
    assert populations.summary(found)["Coverage where there is no alarm"] > 0.9
