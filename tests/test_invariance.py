"""Results do not change with units, row order or column names, and do not move between releases."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import diagnostics
from tests.support import DATA, FORMULAS, REFERENCE, close, reference, sound, statuses

TARGETS = {"airquality": "Ozone", "prestige": "prestige", "births": "low", "chile": "vote"}
# Statistics that are in the outcome's units.
WITH_UNITS = (
    "null_deviance",
    "residual_deviance",
    "aic",
    "null_aic",
    "bic",
    "null_bic",
    "shift",
    "estimate",
    "estimate_without",
    "estimate_with",
    "floor",
    "ceiling",
)


def numbers(result):
    found = {
        f"{name}.{key}": value
        for name, finding in result.checks.items()
        for key, value in finding.statistics.items()
        if isinstance(value, int | float) and key not in WITH_UNITS
    }
    scores = result.prediction.metrics["estimate"].drop(["rmse", "mae", "mse"], errors="ignore")
    return {**dict(sorted(found.items())), **scores, **dict(enumerate(result.coefficients["p_value"]))}


def assert_same(ours, theirs):
    assert statuses(ours) == statuses(theirs)
    assert numbers(ours) == pytest.approx(numbers(theirs), rel=1e-6, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("name", TARGETS)
class TestInvariance:
    def test_units(self, name):
        frame = reference(name).drop(columns="Day", errors="ignore")
        continuous = [column for column in frame.select_dtypes("number") if frame[column].nunique() > 2]
        scaled = frame.assign(
            **{column: frame[column] * 10.0 ** (7 * (-1) ** k) for k, column in enumerate(continuous)}
        )
        assert_same(*(diagnostics.diagnose(each, FORMULAS[name]) for each in (frame, scaled)))

    def test_row_order(self, name):
        frame = reference(name)
        first, second = (
            diagnostics.diagnose(each, FORMULAS[name]) for each in (frame, frame.sample(frac=1, random_state=1))
        )
        assert_same(first, second)
        # Identical rows may swap their random draws.
        close(np.sort(first.observations.iloc[:, -1]), np.sort(second.observations.iloc[:, -1]), atol=1e-9)
        close(first.observations.iloc[:, :6], second.observations.sort_index().iloc[:, :6], atol=1e-9)

    def test_snapshot(self, name, snapshot):
        def rounded(text):
            value = float(text)
            return 0.0 if abs(value) < 1e-9 else float(f"{value:.5g}")

        content = diagnostics.diagnose(REFERENCE / f"{name}.csv", FORMULAS[name]).to_dict()
        checks = {
            key: {part: each[part] for part in ("status", "terms", "statistics")}
            for key, each in content["checks"].items()
        }
        assert json.loads(json.dumps([content["model"], checks]), parse_float=rounded) == snapshot


@given(st.lists(st.text(min_size=1, max_size=12), min_size=4, max_size=4, unique=True))
def test_column_names_of_any_spelling(names):
    frame = sound(60)[["y", "a", "b", "g"]]
    plain = diagnostics.diagnose(frame, target="y")
    renamed = diagnostics.diagnose(frame.set_axis(names, axis=1), target=names[0], predictors=names[1:])
    close(renamed.coefficients, plain.coefficients)
    assert statuses(renamed) == statuses(plain)
    close(renamed.refit(formula=renamed.formula).coefficients, plain.coefficients)


def test_json_is_strict_and_repeatable():
    first, second = (
        json.dumps(diagnostics.diagnose(DATA / "boston.csv", target="medv").to_dict(), allow_nan=False) for _ in "12"
    )
    assert first == second
    assert str(DATA) not in first
    assert np.isclose(json.loads(first)["model"]["r2"], 0.7343, atol=1e-4)
