"""The tuning half of the real-data study, in short, and real tables whose faults are published."""

import numpy as np
import pandas as pd
import pytest

import diagnostics
from benchmarks.real import canon, placebos, populations
from benchmarks.real.tables import is_tuning, table
from tests.checks.test_sentences import unaccounted
from tests.support import alarms, close

TUNING = canon.CANON[canon.CANON["table"].map(is_tuning)]


def diagnosed(name, formula, **keywords):
    result = diagnostics.diagnose(table(name).rename(lambda row: row + 1), formula, **keywords)
    assert not unaccounted(result)
    return result


def test_the_canon_is_large_enough_and_a_third_sound():
    assert canon.CANON["table"].nunique() >= 60 and (canon.CANON["fault"] == "").mean() >= 1 / 3
    assert canon.CANON["source"].str.contains(r"\(\d{4}\), ").all()


def test_the_tuning_half_of_the_canon():
    right = pd.Series([canon.run(entry)["diagnostics"] for entry in TUNING.itertuples()], TUNING["fault"] == "")
    assert right[True].mean() > 0.95 and right[False].mean() > 0.8


def test_a_population_and_a_placebo():
    found = populations.run("carData/GSSvocab", "linear", "vocab ~ age + educ + gender", 8, False)
    assert found["quiet"].mean() > 0.6 and found.loc[found["quiet"], "covered"].mean() > 0.87
    one, half = (placebos.run("", placebos.to_clusters, (*placebos.CLUSTERS[4], k), 20) for k in (1, None))
    assert is_tuning(placebos.CLUSTERS[4][0]) and not one["believed"].any()
    assert half["diagnostics"].mean() <= 0.15 < half["classical"].mean()


@pytest.mark.parametrize(
    ("name", "formula", "rows", "without"),
    [
        ("carData/Duncan", "prestige ~ income + education", [6, 16], 0.8674),
        ("datasets/stackloss", "stack.loss ~ Air.Flow + Water.Temp + Acid.Conc.", [1, 3, 4, 21], 0.5773),
        ("robustbase/hbk", "Y ~ X1 + X2 + X3", range(1, 11), -0.0517),
        ("robustbase/telef", "Calls ~ Year", range(14, 22), 0.1085),
        ("sandwich/PublicSchools", "Expenditure ~ Income + I(Income**2)", [2], -3.141e-6),
    ],
)
def test_the_published_rows_are_named(name, formula, rows, without):
    result = diagnosed(name, formula)
    found = result.checks["influence"]
    assert found.is_alarm and sorted(found.statistics["rows"]) == list(rows) and "linearity" not in alarms(result)
    close(found.statistics["estimate_without"], without, 2e-3)
    assert "drop_rows" in found.remedy.changes


def test_a_row_and_a_curve_are_named_together():
    result = diagnosed("Stat2Data/SpeciesArea", "Species ~ Area")
    assert "curve in Area" in result.checks["influence"].summary and "row 1." in result.checks["linearity"].summary


def test_mammals_get_logarithms_and_no_errors_clear_the_elephants():
    result = diagnosed("MASS/mammals", "brain ~ body", covariance="HC3")
    close(result.checks["influence"].remedy.apply().statistics["r2"], 0.9208, 1e-4)


def test_one_house_decides_a_slope_and_its_error():
    result = diagnosed("wooldridge/hprice1", "price ~ lotsize + sqrft + bdrms")
    assert result.checks["influence"].statistics["rows"][0] == 77
    assert result.checks["standard_errors"].is_alarm and result.checks["standard_errors"].terms == ["lotsize"]
    assert result.mend().formula == "log(price) ~ log(lotsize) + log(sqrft) + bdrms" and not result.mend().alarms


def test_skewed_amounts_call_for_a_family_and_not_for_dropping_rows():
    diamonds = diagnostics.diagnose(table("ggplot2/diamonds"), "price ~ carat")
    assert "influence" not in alarms(diamonds) and "family" in alarms(diamonds)
    spending = diagnosed("Ecdat/MedExp", "med ~ lc + ndisease + linc + age + sex")
    assert len(spending.checks["influence"].statistics["rows"]) <= 3
    assert spending.checks["family"].remedy.apply().family == "quasi_poisson"


def test_the_means_of_groups_stay_in_dollars():
    result = diagnosed("causaldata/nsw_mixtape", "re78 ~ treat")
    assert result.checks["family"].status == "note"
    assert all(finding.remedy.apply().formula == result.formula for finding in result.alarms)


def test_rates_count_events():
    result = diagnosed("boot/breslow", "y ~ C(age) + smoke", exposure="n")
    assert result.checks["sample_size"].status == "pass" and result.checks["sample_size"].statistics["events"] == 731
    assert "interaction of C(age) and smoke" in result.checks["linearity"].summary


@pytest.mark.parametrize("covariance", [None, "classical"])
def test_no_errors_clear_a_shared_trend(covariance):
    found = diagnosed("wooldridge/hseinv", "linvpc ~ lprice", order="year", covariance=covariance).checks["trend"]
    assert found.status == "fail" and found.terms == ["lprice"] and "formula" in found.remedy.changes
    close(found.tables["slopes"].loc["lprice"], [1.241, -0.381], 1e-3)


def test_dummies_for_units_do_not_make_their_rows_independent():
    formula = "l_homicide ~ post + C(sid) + C(year)"
    assert diagnosed("causaldata/castle", formula, cluster="sid").checks["independence"].status == "note"
    assert diagnosed("causaldata/castle", formula).checks["independence"].remedy.changes["cluster"] == "sid"


def test_a_trial_at_four_sites_is_adjusted_for_them():
    remedy = diagnosed("medicaldata/indo_rct", "outcome ~ rx + risk", cluster="site").checks["standard_errors"].remedy
    assert remedy.clears and np.round(remedy.apply().coefficients["std_error"].iloc[1], 2) == 0.26


def test_a_unit_dummy_decides_no_verdict():
    result = diagnosed("wooldridge/wagepan", "lwage ~ union + married + C(nr)", cluster="nr", checks=["influence"])
    assert not result.alarms


@pytest.mark.parametrize("order", [None, "quarter"])
def test_the_outcomes_own_past_is_no_leak(order):
    frame = table("wooldridge/consump").assign(quarter=lambda each: each["year"], before=lambda each: each["c"].shift())
    assert not diagnostics.diagnose(frame, "c ~ before + y", order=order, checks=["leakage"]).alarms
    leaked = frame.assign(y=frame["c"] * 2 + np.arange(len(frame)) % 2)
    assert diagnostics.diagnose(leaked, "c ~ before + y", order=order).checks["leakage"].terms == ["y"]


def test_chicks_are_found_though_some_drop_out():
    final = diagnosed("datasets/ChickWeight", "weight ~ Time + C(Diet)", focus="Diet").mend()
    assert final.regression.spec.cluster == "Chick" and final.focus["p_value"].iloc[2] > 0.05


def test_a_table_of_rates_keeps_its_own_errors():
    result = diagnosed("boot/breslow", "y ~ C(age) + smoke", exposure="n", focus="smoke")
    assert result.mend() is result
