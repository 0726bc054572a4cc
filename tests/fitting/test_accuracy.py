"""Badly conditioned designs, against certified and exact answers."""

import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import diagnostics
from tests.support import close, noise

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


@pytest.mark.parametrize("name", NIST)
def test_nist(shared, name):
    path = shared / "nist" / f"{name}.dat"
    certified = np.array(re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)", path.read_text(), re.MULTILINE), dtype=float)
    names = ["y", *(f"x{k}" for k in range(1, 7 if name == "Longley" else 2))]
    terms = names[1:] if name == "Longley" else [f"I(x1**{int(power)})" for power in certified[:, 0] if power]
    formula = f"y ~ {' + '.join(terms)}{' - 1' if name.startswith('NoInt') else ''}"
    result = diagnostics.diagnose(path, formula, names=names, skip_lines=range(1, 61), family="linear")
    tolerance = 1e-5 if name == "Wampler5" else 1e-6
    for table in (result.coefficients.iloc[:, :2].to_numpy(), np.column_stack([result.model.params, result.model.bse])):
        close(table[:, 0], certified[:, 1], rtol=tolerance, atol=0)
        # Wampler1 and Wampler2 fit exactly, so their certified errors are zero.
        close(table[:, 1], certified[:, 2], rtol=tolerance, atol=0 if certified[:, 2].any() else 1e-8)


def exact_least_squares(x, y):
    """Coefficients and standard errors by Gauss-Jordan elimination in rational numbers."""
    x, y = np.vectorize(Fraction)(x.astype(object)), np.vectorize(Fraction)(y.astype(object))
    size = x.shape[1]
    system = np.hstack([x.T @ x, np.eye(size, dtype=int).astype(object)])
    for k in range(size):
        system[k] /= system[k, k]
        system -= np.outer(np.where(np.arange(size) == k, 0, system[:, k]), system[k])
    estimate = system[:, size:] @ (x.T @ y)
    variance = np.sum((y - x @ estimate) ** 2) / (len(y) - size)
    return estimate.astype(float), np.sqrt((variance * np.diag(system[:, size:])).astype(float))


@pytest.mark.parametrize("years", [12, 40])
def test_cubic_in_calendar_year(years):
    year = np.arange(2021 - years, 2021)
    y = 50 + 0.01 * (year - 2005) ** 3 + noise(years)
    result = diagnostics.diagnose(pd.DataFrame({"year": year, "y": y}), "y ~ year + I(year**2) + I(year**3)")
    close(result.coefficients.iloc[:, :2].T, exact_least_squares(np.vander(year, 4, increasing=True), y), rtol=1e-6)
    assert not result.checks["multicollinearity"].is_alarm


@pytest.mark.parametrize("seed", range(10))
def test_all_dummies_beside_an_intercept_are_caught(seed):
    rng = np.random.default_rng(seed)
    frame = pd.get_dummies(rng.choice(list("abcd"), 2000), dtype=int).assign(y=rng.normal(size=2000))
    result = diagnostics.diagnose(frame, target="y", checks=["multicollinearity"])
    assert result.coefficients["estimate"].isna().tolist() == [False] * 4 + [True]
    assert "d is an exact combination of a, b and c" in result.checks["multicollinearity"].summary
    close(result.coefficients.loc["Intercept", "estimate"], frame.query("d == 1")["y"].mean())
