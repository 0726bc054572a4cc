"""Fits that are updated agree with fits made afresh, and remedies screened on a part hold for the whole."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import diagnostics
from diagnostics.data.weights import Weights
from diagnostics.families import FAMILIES
from diagnostics.fitting.fit import Fit
from diagnostics.numerics.updating import appended
from diagnostics.remedies import trials
from tests.support import alarms, close, noise, sound


def assert_alike(ours, fresh):
    assert ours.basis.kept.tolist() == fresh.basis.kept.tolist()
    for name in ("eta", "leverage", "deviance"):
        close(getattr(ours, name), getattr(fresh, name), 1e-6, 1e-7, name)
    close(ours.std_errors, fresh.std_errors, 1e-6)
    close(ours.coefficients / fresh.std_errors, fresh.coefficients / fresh.std_errors, 1e-6, 1e-6)


@given(
    st.integers(0, 10**6), st.sampled_from(["linear", "poisson"]), st.booleans(), st.sampled_from([1, 1e-2, 1e-6, 0])
)
def test_more_columns_and_fewer_rows(seed, family, weighted, apart):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(80), rng.normal(size=(80, 3)) * [1, 1e4, 1e-3] + [50, 0, 0], np.arange(80) < 2])
    y, weights = 1.0 + rng.poisson(3, 80), Weights(cases=1.0 + rng.integers(3, size=80) if weighted else None)
    fit = Fit.of(x, y, FAMILIES[family], True, weights)
    first, second = x[:, 1] - 50 + apart * rng.normal(size=80), rng.normal(size=(80, 2))
    both = np.column_stack([x, first, second])
    assert_alike(larger := fit.plus(first).plus(second), Fit.of(both, y, fit.family, True, weights))
    # Without the first two rows, the last of the first columns is lost.
    for rows in ([5, 9], [0, 1]):
        kept = weights.keeping(~np.isin(np.arange(80), rows))
        assert_alike(larger.without(np.array(rows)), Fit.of(both, y, fit.family, True, kept))
        assert_alike(fit.without(np.array(rows)).plus(first, second), Fit.of(both, y, fit.family, True, kept))


def test_two_additions_to_one_matrix_do_not_overwrite_each_other():
    shared = appended(np.zeros((3, 1)), np.ones((3, 1)))
    first, second = (appended(shared, np.full((3, 1), value)) for value in (2.0, 3.0))
    assert np.shares_memory(first, shared) and (first[0].tolist(), second[0].tolist()) == ([0, 1, 2], [0, 1, 3])
    assert appended(first[1:], np.ones((2, 1))).shape == (2, 4) and appended(first[:, 1:], first[:, :1])[
        0
    ].tolist() == [1, 2, 0]


@pytest.fixture(scope="module")
def large():
    frame = sound(12_000)
    frame["y"] += frame.eval("a**2 / 2 + 0.8 * (b - 3) * (g == 'z')") + noise(12_000) * np.exp(frame["a"] / 2) / 2
    return frame.drop(columns="event")


def test_a_screened_remedy_is_judged_on_all_the_rows_and_has_the_planted_form(large, monkeypatch):
    result = diagnostics.diagnose(large, target="y")
    assert result.examination.thinned.model.rows == 3000 and {"linearity", "heteroskedasticity"} <= alarms(result)
    for finding in result.alarms:
        fresh = diagnostics.diagnose(large, target="y").refit(**finding.remedy.changes)
        assert finding.remedy.apply().regression.rows == len(large) and finding.remedy.clears
        assert finding.id not in alarms(fresh)
    final = result.mend()
    monkeypatch.setattr(trials, "SCREENING_ROWS", 10**9)
    unscreened = diagnostics.diagnose(large, target="y")
    assert result.checks["linearity"].remedy.changes == {"formula": "y ~ poly(a, 2) + b + g + b:g"}
    assert not final.alarms and {*final.regression.formula.terms} == {*unscreened.mend().regression.formula.terms}


def test_screening_does_not_depend_on_the_order_of_the_rows(large):
    parts = (diagnostics.diagnose(each, target="y", checks=[]).examination.thinned for each in (large, large[::-1]))
    first, second = (set(part.model.sample.frame.index) for part in parts)
    assert first == second


def test_a_remedy_that_borrows_a_fit_and_its_draws_is_the_same_as_a_fresh_one():
    frame = sound(400).assign(
        a=lambda each: each["a"].mask(each["y"] > 12), g=lambda each: each["g"].mask(each["b"] < 1.3)
    )
    for formula in ("y ~ a + b", "y ~ poly(a, 2) + b + g"):
        first = diagnostics.diagnose(frame, formula, missing="impute")
        lent = first.examination.refit({"covariance": "HC3"}).model
        assert lent.fit is first.regression.fit
        fresh = diagnostics.diagnose(frame, formula, missing="impute", covariance="HC3")
        pd.testing.assert_frame_equal(type(first).of(lent).coefficients, fresh.coefficients)
