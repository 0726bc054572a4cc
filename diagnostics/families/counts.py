"""Poisson and negative binomial regression, with the log link."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import optimize, special

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import COMMON_CHECKS, Coding, Outcome
from diagnostics.families.glm import GeneralisedLinear, glm_results
from diagnostics.wording import label, quoted

MOST_ALPHA = 1e4


@dataclass(frozen=True)
class Counts(GeneralisedLinear):
    alpha: float = 0.0
    """The variance is μ + αμ²; R's theta is 1 / α."""

    checks = (*COMMON_CHECKS, "separation", "overdispersion", "zero_inflation")
    options: ClassVar[tuple[str, ...]] = ("exposure", "offset")
    estimators = ("ml", "firth", "zero_inflated", "ridge", "lasso", "elastic_net")
    takes_numbers = True
    link_name = "log of the mean"
    ratio_name = "rate ratio"

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        odd = value.levels[:1] if isinstance(value, Labels) else value[(value < 0) | (value % 1 != 0)][:1].tolist()
        if odd:
            raise DiagnosticsError(
                f"A model of counts needs whole numbers from 0 up, and {quoted(name)} holds {quoted(label(odd[0]))}. "
                "For a rate, give the count as the outcome and its denominator as `exposure`."
            )
        assert not isinstance(value, Labels)
        return Outcome(name, value)

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 300))

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def first_guess(self, y: Array) -> Array:
        return np.log((y + (y.mean() or 1)) / 2)

    def working_weights(self, eta: Array) -> Array:
        mean = self.mean(eta)
        return mean / (1 + self.alpha * mean)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = self.mean(eta)
        excess = 1 + self.alpha * mean
        return (y - mean) / excess, mean / excess * (1 + self.alpha * y) / excess

    def pearson(self, y: Array, eta: Array) -> Array:
        mean = np.maximum(self.mean(eta), 1e-300)
        return (y - mean) / np.sqrt(mean * (1 + self.alpha * mean))

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        mean, alpha = self.mean(eta), self.alpha
        rest = (y + 1 / alpha) * (np.log1p(alpha * y) - np.log1p(alpha * mean)) if alpha else y - mean
        return np.maximum(2 * (special.xlogy(y, y) - y * np.where(y > 0, eta, 0) - rest), 0)

    def log_probability(self, y: Array | float, eta: Array) -> Array:
        mean, alpha = self.mean(eta), self.alpha
        kernel = y * np.where(np.asarray(y) > 0, eta, 0)
        if not alpha:
            return kernel - mean - special.gammaln(y + 1)
        ways = -special.betaln(y + 1, 1 / alpha) - np.log(y + 1 / alpha)
        return ways + kernel + y * np.log(alpha) - (y + 1 / alpha) * np.log1p(alpha * mean)

    def log_likelihood(self, y: Array, eta: Array, weights: Array | None) -> float:
        return float(self.log_probability(y, eta).sum())

    def at_most(self, y: Array, mean: Array, alpha: Array | float) -> Array:
        """P(Y ≤ y) under a dispersion that may differ by row."""
        if not np.any(alpha):
            return np.where(y < 0, 0.0, special.gammaincc(np.maximum(y, 0) + 1, mean))
        return np.where(y < 0, 0.0, special.betainc(1 / alpha, np.maximum(y, 0) + 1, 1 / (1 + alpha * mean)))

    def cumulative(self, y: Array, eta: Array) -> tuple[Array, Array]:
        upper = self.at_most(y, self.mean(eta), self.alpha)
        return np.maximum(upper - np.exp(self.log_probability(y, eta)), 0), upper

    def sides(self, y: Array) -> Array:
        return -1.0 * (y == 0)

    def tolerant(self) -> "NegativeBinomial":
        return NegativeBinomial(self.alpha)

    def units_per_parameter(self, y: Array) -> tuple[float, str]:
        return (y.sum(), "events") if y.sum() < len(y) else (len(y), "rows")

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        return f"the rate of {outcome.name}"

    def r_squared(self, y: Array, mean: Array, deviance: float, null: float, df: tuple[int, int]) -> dict[str, float]:
        pseudo = super().r_squared(y, mean, deviance, null, df)
        return {"r2_deviance": pseudo["r2_mcfadden"], "r2_cox_snell": pseudo["r2_cox_snell"]}

    def statsmodels_results(
        self, y: pd.Series, x: pd.DataFrame, weights: Array | None, offset: Array | None, estimate: Array, root: Array
    ) -> Any:
        from statsmodels.genmod import families

        family = families.NegativeBinomial(alpha=self.alpha) if self.alpha else families.Poisson()
        return glm_results(family, y, x, offset, estimate, root)


class Poisson(Counts):
    name = "poisson"
    title = "Poisson regression"


class NegativeBinomial(Counts):
    name = "negative_binomial"
    title = "Negative binomial regression"
    options = (*Counts.options, "theta")
    extra_parameters: ClassVar[int] = 1

    def with_dispersion(self, y: Array, eta: Array) -> "NegativeBinomial":
        mean = self.mean(eta)
        if np.sum((y - mean) ** 2 - y) <= 0:
            return NegativeBinomial(0.0)
        values, counts = np.unique(y, return_counts=True)

        def score(log_alpha: float) -> float:
            theta = np.exp(-log_alpha)
            gammas = counts @ (special.digamma(values + theta) - special.digamma(theta))
            return float(gammas + np.sum((mean - y) / (mean + theta) - np.log1p(mean / theta))) * -theta

        # The moment estimate is near the maximum, which saves most of the search.
        guess = np.log(self.alpha or np.sum((y - mean) ** 2 - y) / (mean @ mean))
        if score(guess - 0.3) > 0 > score(guess + 0.3):
            return NegativeBinomial(float(np.exp(optimize.brentq(score, guess - 0.3, guess + 0.3, xtol=1e-9))))
        ends = np.log(1e-6 / max(mean.mean(), 1)), np.log(MOST_ALPHA)
        if score(ends[0]) <= 0 or score(ends[1]) >= 0:
            return NegativeBinomial(0.0 if score(ends[1]) < 0 else MOST_ALPHA)
        return NegativeBinomial(float(np.exp(optimize.brentq(score, *ends, xtol=1e-9))))

    def parameters(self) -> dict[str, float]:
        return {"theta": 1 / self.alpha if self.alpha else np.inf}


class KnownNegativeBinomial(NegativeBinomial):
    """With a theta that the user has fixed."""

    extra_parameters = 0
