"""Outcomes from 0 to 1 with the binomial's variance. By itself this is the fractional logit."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.weights import Weights
from diagnostics.design.expressions import Value
from diagnostics.families.base import Assumption, Counterpart, Explained
from diagnostics.families.glm import ESTIMATED, Dispersion, SingleIndex, as_glm
from diagnostics.families.links import LOGIT, Symmetric
from diagnostics.families.outcome import Coding, Outcome, numbers_of
from diagnostics.numerics.arrays import Array


@dataclass(frozen=True)
class Shares(SingleIndex):
    link: ClassVar[Symmetric]

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def working_weights(self, eta: Array) -> Array:
        return self.link.information(eta)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        (up, up_bend), (down, down_bend) = self.link.log_derivatives(eta), self.link.log_derivatives(-eta)
        return y * up - (1 - y) * down, y * up_bend + (1 - y) * down_bend

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        eta = np.clip(eta, -1e6, 1e6)
        fitted = y * self.link.log_mean(eta) + (1 - y) * self.link.log_mean(-eta)
        return np.maximum(2 * (log_saturated(y) - fitted), 0)

    def first_guess(self, y: Array) -> Array:
        return self.link.predictor((y + np.clip(y.mean(), 1e-9, 1 - 1e-9)) / 2)

    def sides(self, y: Array) -> Array:
        return 1.0 * (y == 1) - (y == 0)

    def as_binomial(self, y: Any, x: pd.DataFrame, weights: Weights, offset: Array | None, start: Array) -> Counterpart:
        from statsmodels.genmod import families

        link = getattr(families.links, type(self.link).__name__)()
        return as_glm(families.Binomial(link), y, x, weights, offset, start)


def log_saturated(y: Array) -> Array:
    return special.xlogy(y, y) + special.xlog1py(1 - y, -y)


@dataclass(frozen=True)
class Fractional(Shares):
    """R's quasibinomial."""

    name = "fractional"
    title = "Fractional logit regression"
    link = LOGIT
    assumes = frozenset([Assumption.VARIANCE_FUNCTION, Assumption.OVERLAP])
    options = ("weights",)
    takes_numbers = sizes_in_noise = True
    ratio_name = "odds ratio"
    sources = ("Papke and Wooldridge 1996",)
    dispersion: Dispersion = field(default=ESTIMATED, kw_only=True)

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        need, advice = "A fractional model needs shares from 0 to 1", "Divide percentages by 100, as I(y / 100) does."
        return Outcome(name, numbers_of(name, value, lambda y: (y >= 0) & (y <= 1), need, advice))

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        return np.nan

    def measure(self, y: Array) -> str:
        return "amounts"

    def parameters(self, scale: float) -> dict[str, float]:
        return {"dispersion": scale}

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        return f"the ratio of the mean {outcome.name} to what it lacks of 1"

    def r_squared(self, fit: Explained) -> dict[str, float]:
        return {"r2_deviance": 1 - fit.deviance / fit.null_deviance}

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        model, options, *_ = self.as_binomial(y, x, weights, offset, estimate)
        return Counterpart(model, options | {"scale": "X2"}, estimate)
