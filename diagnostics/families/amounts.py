"""Amounts from 0 up, with the log link and a variance that is a power of the mean: quasi-Poisson and gamma."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.weights import Weights, total
from diagnostics.design.expressions import Value
from diagnostics.families.base import Assumption, Counterpart, Explained, Family
from diagnostics.families.counts import Poisson
from diagnostics.families.glm import ESTIMATED, Dispersion, NewRows, SingleIndex, as_glm
from diagnostics.families.links import LOG
from diagnostics.families.outcome import Coding, Outcome, numbers_of
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array


@dataclass(frozen=True)
class Amounts(SingleIndex):
    power: float = 1.0

    link = LOG
    assumes = frozenset([Assumption.VARIANCE_FUNCTION, Assumption.OVERLAP])
    options: ClassVar[tuple[str, ...]] = ("weights", "exposure")
    takes_numbers = sizes_in_noise = True
    ratio_name = "ratio of means"
    absorbs = True
    dispersion: Dispersion = field(default=ESTIMATED, kw_only=True)

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        return Outcome(
            name, numbers_of(name, value, lambda y: y >= 0, f"The {self.name} family needs numbers from 0 up")
        )

    def _mean_to(self, eta: Array, power: float) -> Array:
        return np.exp(np.clip(eta, -300, 300) * power)

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def first_guess(self, y: Array) -> Array:
        return np.log((y + (y.mean() or 1)) / 2)

    def working_weights(self, eta: Array) -> Array:
        return self._mean_to(eta, 2 - self.power)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        seen, expected = y * self._mean_to(eta, 1 - self.power), self.working_weights(eta)
        return seen - expected, (self.power - 1) * seen + (2 - self.power) * expected

    def sides(self, y: Array) -> Array | None:
        return -1.0 * (y == 0)

    def measure(self, y: Array) -> str:
        return "amounts" if y.all() else "amounts and zeros"

    def parameters(self, scale: float) -> dict[str, float]:
        return {"dispersion": scale}

    def informants(self, outcome: Outcome, y: Array, offset: Array | None) -> Array:
        return np.column_stack([y, np.log(y + y.mean() / 10), *([] if offset is None else [offset])])

    def units_per_parameter(self, y: Array, weights: Weights) -> tuple[float, str]:
        return weights.count(y > 0), "rows" if y.all() else "rows above zero"

    def r_squared(self, fit: Explained) -> dict[str, float]:
        return {"r2_deviance": 1 - fit.deviance / fit.null_deviance}

    def _as_glm(
        self, family: Any, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        model, options, *_ = as_glm(family, y, x, weights, offset, estimate)
        return Counterpart(model, options | {"scale": "X2"}, estimate)


def gamma_interval(mean: Array, relative: Array, zeros: Array | float, level: float, df: float) -> Array:
    """Of outcomes that are 0 with the chance `zeros`, and otherwise gamma. `relative` is their variance over mean²."""
    # As with Student's t, the tails are thinner for a dispersion that is only estimated.
    tail = special.ndtr(tails.t_quantile((1 - level) / 2, df))
    positive = np.maximum(1 - zeros, 1e-300)
    shape = 1 / np.maximum((1 + relative) * positive - 1, 1e-12)
    chances = (np.maximum(chance - zeros, 0) / positive for chance in (tail, 1 - tail))
    return np.column_stack([special.gammaincinv(shape, each) * mean / positive / shape for each in chances])


@dataclass(frozen=True)
class QuasiPoisson(Amounts):
    name = "quasi_poisson"
    title = "Quasi-Poisson regression"
    ratio_name = "rate ratio"
    sources = ("Wedderburn 1974",)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return Poisson().unit_deviance(y, eta)

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        return np.nan

    def judged_by(self) -> tuple[str, Family]:
        return "poisson_deviance", self

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.genmod import families

        return self._as_glm(families.Poisson(), y, x, weights, offset, estimate)


@dataclass(frozen=True)
class Gamma(Amounts):
    power: float = 2.0

    name = "gamma"
    title = "Gamma regression"
    assumes = frozenset([Assumption.VARIANCE_FUNCTION])

    @property
    def extra_parameters(self) -> int:
        return 1

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        need, advice = "A gamma model needs numbers above 0", "With zeros, use family='tweedie' or 'quasi_poisson'."
        return Outcome(name, numbers_of(name, value, lambda y: y > 0, need, advice))

    def first_guess(self, y: Array) -> Array:
        """Below the maximum Newton's steps are short and safe; above it they overshoot."""
        return np.log(y)

    def sides(self, y: Array) -> None:
        return None

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        log_ratio = np.clip(np.log(y) - eta, -1e6, 300)
        return 2 * (np.expm1(log_ratio) - log_ratio)

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        """As R, at the dispersion that is the mean deviance."""
        n = weights.count(np.ones(len(y), dtype=bool))
        if not deviance > 0:
            return np.nan
        shape = n / deviance * (1.0 if weights.precision is None else weights.precision)
        return total(shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y), weights.cases) - n / 2

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> tuple[Array, Array]:
        shape = (1.0 if precision is None else precision) / max(scale, 1e-300)
        chance = special.gammainc(shape, shape * y / self.mean(eta))
        return chance, chance

    def prediction_interval(self, new: NewRows, level: float) -> Array:
        relative = new.scale + np.nan_to_num(new.eta_variance) * (1 + new.scale)
        return gamma_interval(self.mean(new.eta), relative, 0.0, level, new.df)

    def judged_by(self) -> tuple[str, Family]:
        return "gamma_deviance", self

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.genmod import families

        return self._as_glm(families.Gamma(families.links.Log()), y, x, weights, offset, estimate)
