"""A quick run of the verdict study, and verdicts on data whose faults are well known."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

import diagnostics
from benchmarks.verdicts import families, grouped, scenarios, study, survival
from diagnostics.checks import CHECKS
from tests.checks.test_sentences import unaccounted
from tests.support import DATA, alarms, close, noise, sound, statuses


@pytest.mark.parametrize("truth", ["sound", "harmless", "harmful", "faint"])
def test_quick_study(truth):
    chosen = [each for each in scenarios.HELD_OUT if each.truth == truth]
    table = pd.DataFrame([study.run_scenario(each, 1 if each.n >= 10_000 else 5) for each in chosen])
    # Room for the sampling error of so few runs; the full study holds the targets.
    assert table["diagnostics"].mean() <= 0.03, table[table["diagnostics"] > 0]
    assert table["other alarm"].mean() <= (0.15 if truth == "faint" else 0.05), table[table["other alarm"] > 0]
    # Pooled, one check could stop firing, or always fire, unseen.
    by_check = table.groupby("check")["diagnostics"].mean()
    assert by_check.max() <= 0.1, by_check
    assert table.loc[table["runs"] > 1, "diagnostics"].max() <= 0.4, table[table["diagnostics"] > 0]


def test_the_study_plants_a_fault_for_every_check_of_the_residuals():
    planted = {each.check for each in scenarios.HELD_OUT if each.truth == "harmful"} | set(families.FAULTS.values())
    planted |= {
        *grouped.FAULTS.values(),
        *(check for check, is_harmful, _ in survival.SCENARIOS.values() if is_harmful),
    }
    assert set(CHECKS) - planted == {"deviance", "sample_size", "sampling_weights", "standard_errors"}


@pytest.mark.parametrize("kind", families.OUTCOMES)
def test_amounts_shares_and_surveys(kind):
    for fault in ["none", "curve", *["variance"] * (not kind.endswith("survey"))]:
        *_, named, _, other, _ = families.rates(kind, fault, 1500, 4)
        assert other <= 0.25 and (fault == "none" or named == 1), fault


def test_a_wrong_variance_is_not_taken_for_bad_rows():
    rng, frame = np.random.default_rng(0), sound(4000)
    frame["y"] = rng.poisson(np.exp(1.5 + 0.9 * frame["a"]) * rng.gamma(1.5, 1 / 1.5, 4000))
    assert alarms(diagnostics.diagnose(frame, "y ~ a + b", family="quasi_poisson")) <= {
        "variance_function",
        "standard_errors",
    }


@pytest.mark.parametrize(
    ("number", "expected"), [(1, set()), (2, {"linearity"}), (3, {"influence"}), (4, {"influence"})]
)
def test_anscombes_quartet(number, expected):
    frame = pd.read_csv(DATA / "anscombe.csv").query(f"set == {number}").reset_index()
    result = diagnostics.diagnose(frame, "y ~ x")
    assert alarms(result) == expected
    assert number < 3 or result.checks["influence"].summary.startswith(f"Row {2 if number == 3 else 7} ")


def test_anscombes_parabola_gets_a_parabola():
    result = diagnostics.diagnose(DATA / "anscombe.csv", "y ~ x", where={"set": 2})
    assert result.checks["linearity"].remedy.label == "poly(x, 2)"


def test_boston():
    result = diagnostics.diagnose(DATA / "boston.csv", target="medv")
    assert {"linearity", "heteroskedasticity"} <= alarms(result)
    assert "rm" in result.checks["linearity"].terms and "lstat" in result.checks["linearity"].summary
    # The tracts whose value was capped at 50.
    assert {369, 370, 371, 372, 373} <= set(result.checks["influence"].statistics["rows"])


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("framingham.csv", "TenYearCHD", set()),
        ("USA_Housing.csv", "Price", set()),
        ("KNN_Project_Data", "TARGET CLASS", set()),
        ("titanic.csv", "Survived", {"linearity", "missing_data"}),
        ("heart.csv", "target", {"linearity"}),
        ("Pumpkin_Seeds_Dataset.xlsx", "Class", {"multicollinearity", "linearity", "influence", "standard_errors"}),
        ("weatherAUS.csv.zip", "RainTomorrow", {"leakage", "separation", "multicollinearity", "missing_data"}),
    ],
)
def test_classic_files(shared, name, target, expected):
    result = diagnostics.diagnose(shared / "classic" / name, target=target)
    assert alarms(result) == expected
    assert "leakage" not in expected or result.checks["leakage"].terms == ["RISK_MM"]


def test_sizes_are_those_that_were_planted():
    frame = sound(40_000)
    errors = noise(40_000)
    curved = diagnostics.diagnose(
        frame.assign(y=frame["b"] + 0.3 * (frame["a"] ** 2 - 1) / np.sqrt(2) + errors), "y ~ a + b"
    )
    assert curved.checks["linearity"].statistics["size"] == pytest.approx(0.3, abs=0.02)
    assert curved.checks["linearity"].terms == ["a"]
    wider = diagnostics.diagnose(frame.assign(y=frame["a"] + errors * np.where(frame["g"] == "z", 2.5, 1)), "y ~ a + g")
    assert wider.checks["heteroskedasticity"].statistics["spread_ratio"] == pytest.approx(2.5, abs=0.1)
    assert "where g is z" in wider.checks["heteroskedasticity"].summary


@pytest.mark.parametrize("cycles", [2, 4, 6])
def test_a_wave_is_no_pass(cycles):
    frame = sound(1000)
    result = diagnostics.diagnose(frame.assign(y=frame["y"] + np.cos(cycles * np.pi * frame["b"] / 2)), "y ~ a + b + g")
    assert alarms(result) == {"linearity"} and result.checks["linearity"].terms == ["b"]


def test_a_masked_group_is_named_as_the_user_knows_it():
    frame = sound(200).set_axis([f"site {k}" for k in range(200)])
    frame.loc[frame.index[:5], ["a", "y"]] = np.column_stack([6 + noise(5) / 10, 8 + noise(5, 3) / 10])
    finding = diagnostics.diagnose(frame, "y ~ a + b").checks["influence"]
    assert finding.is_alarm and finding.statistics["max_cooks_distance"] < 0.8
    assert sorted(finding.statistics["rows"]) == list(frame.index[:5])


def test_a_small_sample_says_that_it_cannot_tell():
    result = diagnostics.diagnose(sound(25), "y ~ a + b")
    for name in ("linearity", "heteroskedasticity", "normality"):
        assert result.checks[name].status == "note" and "too few" in result.checks[name].summary


def test_independence_does_not_depend_on_how_the_file_is_sorted():
    finding = diagnostics.diagnose(sound().sort_values("y"), "y ~ a").checks["independence"]
    assert finding.status == "skipped" and "cannot show" in finding.summary


def test_rows_that_agree_by_chance_are_not_copies():
    frame = sound(2000).round().astype({"y": int})
    for formula in ("y ~ a + g", "event ~ a + g"):
        finding = diagnostics.diagnose(frame, formula).checks["independence"]
        assert finding.statistics["repeated_rows"] > 1500 and not finding.is_alarm


def test_only_the_chosen_checks_run_and_give_the_same_verdicts():
    frame = sound().eval("y = y + a**2")
    chosen = diagnostics.diagnose(frame, "y ~ a + b", checks=["normality", "separation"])
    assert statuses(chosen) == {
        "normality": statuses(diagnostics.diagnose(frame, "y ~ a + b"))["normality"],
        "separation": "skipped",
    }


def _by_subject(name="subject", shuffled=False):
    frame = sound(600).assign(**{name: np.arange(600) // 10})
    frame = frame.assign(a=noise(60)[frame[name]], y=lambda each: each["b"] + noise(60, 7)[each[name]] + noise(600, 8))
    return frame.sample(frac=1, random_state=0) if shuffled else frame


@pytest.mark.parametrize(("name", "shuffled"), [("subject", True), ("PatientID", True), ("k", False)])
@pytest.mark.parametrize("covariance", [None, "HC3", "bootstrap"])
def test_an_undeclared_cluster_is_named_and_declared(name, shuffled, covariance):
    frame = _by_subject(name, shuffled)
    result = diagnostics.diagnose(frame, "y ~ a + b", covariance=covariance)
    finding = result.checks["independence"]
    assert finding.is_alarm and finding.statistics["undeclared"] == name and finding.remedy.clears
    close(finding.remedy.apply().coefficients, diagnostics.diagnose(frame, "y ~ a + b", cluster=name).coefficients)
    assert not unaccounted(result) and "Cluster" in finding.plot(Figure().add_subplot()).get_ylabel()


def test_an_unused_column_is_no_alarm_unless_it_is_a_unit_that_matters():
    for frame, formula in [
        (_by_subject("age", shuffled=True), "y ~ a + b"),
        (_by_subject(), "y ~ b"),
        (sound(600).assign(subject=np.arange(600) // 10, year=np.arange(600)), "y ~ a + b + g"),
    ]:
        assert not diagnostics.diagnose(frame, formula).checks["independence"].is_alarm


def test_an_undeclared_time_is_named():
    slow = [lfilter([1], [1, -0.7], noise(300, seed)) for seed in (3, 4)]
    frame = pd.DataFrame({"y": slow[0], "x": slow[1], "when": pd.date_range("2020-01-01", periods=300)})
    finding = diagnostics.diagnose(frame.sample(frac=1, random_state=0), target="y").checks["independence"]
    assert finding.is_alarm and finding.remedy.changes["order"] == "when"
