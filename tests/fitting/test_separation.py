import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import diagnostics
from diagnostics.numerics.newton import Likelihood
from tests.support import close, sound


def rows_separated(x, y):
    """An independent program: the most rows that one direction can give a margin of 1, with none negative."""
    signed, n = np.column_stack([np.ones(len(y)), x]) * (2 * y - 1)[:, None], len(y)
    bounds = [(None, None)] * signed.shape[1] + [(0, 1)] * n
    return round(
        -linprog(
            np.r_[np.zeros(signed.shape[1]), -np.ones(n)], np.hstack([-signed, np.eye(n)]), np.zeros(n), bounds=bounds
        ).fun
    )


@settings(max_examples=150)
@given(st.integers(8, 30), st.integers(1, 4), st.integers(0, 10_000))
def test_separation_is_decided_exactly(n, p, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-2, 3, (n, p))
    y = np.r_[0, 1, (x.sum(axis=1) + rng.normal(size=n) > 0)[2:]]
    result = diagnostics.diagnose(X=x * 10.0 ** rng.integers(-4, 5, p), y=y, checks=["separation"])
    assert result.checks["separation"].statistics["separated_rows"] == rows_separated(x, y)


def test_complete_separation_shows_no_estimates():
    frame = sound().eval("event = a + b > 3")
    result = diagnostics.diagnose(frame, "event ~ a + b + g")
    finding = result.checks["separation"]
    assert (finding.status, finding.terms, finding.statistics["kind"]) == ("fail", ["a", "b"], "complete")
    assert result.coefficients.isna().all(axis=None)
    with pytest.raises(diagnostics.DiagnosticsError, match="separated"):
        _ = result.model
    assert np.isfinite(finding.remedy.apply().coefficients.drop(columns="statistic")).all(axis=None)


@pytest.mark.parametrize(("level", "infinite"), [("z", ["g[T.z]"]), ("x", ["Intercept", "g[T.y]", "g[T.z]"])])
def test_a_level_without_events(level, infinite):
    frame = sound()
    frame.loc[frame["g"] == level, "event"] = 0
    result = diagnostics.diagnose(frame, "event ~ a + g")
    assert f"no events where g is '{level}'" in result.checks["separation"].summary
    assert list(result.coefficients.index[result.coefficients["estimate"].isna()]) == infinite
    rest = diagnostics.diagnose(frame[frame["g"] != level], "event ~ a + g")
    pd.testing.assert_series_equal(result.coefficients.loc["a"], rest.coefficients.loc["a"])


def test_one_overlapping_pair_among_many_rows_is_no_separation():
    x = np.linspace(-1, 1, 5000)
    y = (x > 0).astype(int)
    y[[2499, 2500]] = 1, 0
    assert diagnostics.diagnose(X=x, y=y, checks=["separation"]).checks["separation"].status == "pass"


def test_no_warning_escapes_from_the_first_fit_of_a_process():
    code = "import diagnostics; diagnostics.diagnose({'x': range(40), 'y': [0] * 20 + [1] * 20}, 'y ~ x').to_dict()"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stderr == ""


@pytest.mark.parametrize("seed", range(4))
def test_a_negative_binomial_under_separation_has_the_dispersion_of_its_limit(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=60), "never": np.arange(60) < 5})
    frame["y"] = rng.negative_binomial(1, 1 / (1 + np.exp(1 + frame["x"] / 2))) * ~frame["never"]
    ours = diagnostics.diagnose(frame, "y ~ x + never", family="negative_binomial").statistics
    limit = sm.NegativeBinomial(frame["y"][5:], sm.add_constant(frame["x"][5:])).fit(gtol=1e-8, disp=False)
    close([1 / ours["theta"], ours["log_likelihood"]], [limit.params["alpha"], limit.llf], 1e-5)


def test_steps_that_rounding_swallows_are_not_convergence():
    rising_for_ever = Likelihood(lambda at: float(at[0]), lambda at: (np.ones(1), np.ones((1, 1))))
    assert not rising_for_ever.by_newton(np.array([1e40]), 25)[1]
