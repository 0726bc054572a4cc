"""Poisson and negative binomial regression, with the log link."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import optimize, special

from diagnostics.data.weights import Weights, total
from diagnostics.design.expressions import Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption, Counterpart, Explained, Family
from diagnostics.families.glm import NewRows, SingleIndex, as_glm
from diagnostics.families.links import LOG
from diagnostics.families.outcome import Coding, Outcome, numbers_of
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.threads import mapped
from diagnostics.spec import Spec

MOST_ALPHA = 1e4
# The standard error of a log mean up to which a gamma distribution describes it.
SLIGHT_ERROR = 0.5
LARGE_COUNT = 1e9


@dataclass(frozen=True)
class Counts(SingleIndex):
    alpha: float = 0.0
    """The variance is μ + αμ²; R's theta is 1 / α."""

    link = LOG
    assumes = frozenset([Assumption.COUNT_DISTRIBUTION, Assumption.OVERLAP])
    options: ClassVar[tuple[str, ...]] = ("exposure",)
    takes_numbers = takes_random_effects = absorbs = True
    ratio_name = "rate ratio"

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        need = "A model of counts needs whole numbers from 0 up"
        advice = (
            "For a rate, give the count as the outcome and its denominator as `exposure`; for amounts, use "
            "family='quasi_poisson'."
        )
        return Outcome(name, numbers_of(name, value, lambda y: (y >= 0) & (y % 1 == 0), need, advice))

    @property
    def excess(self) -> float:
        """The variance is μ + excess · μ²."""
        return self.alpha

    def variance(self, mean: Array) -> Array:
        return mean * (1 + self.excess * mean)

    def first_guess(self, y: Array) -> Array:
        return np.log((y + (y.mean() or 1)) / 2)

    def working_weights(self, eta: Array) -> Array:
        mean = self.mean(eta)
        return mean / (1 + self.alpha * mean)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = self.mean(eta)
        excess = 1 + self.alpha * mean
        return (y - mean) / excess, mean / excess * (1 + self.alpha * y) / excess

    def curvature_slope(self, y: Array, eta: Array) -> Array:
        excess = self.alpha * self.mean(eta)
        return self.derivatives(y, eta)[1] * (1 - excess) / (1 + excess)

    def latent_variance(self, mean: float, scale: float) -> float:
        return float(np.log1p(1 / mean + self.alpha))

    def residuals(self, y: Array, eta: Array) -> Array:
        mean = np.maximum(self.mean(eta), 1e-300)
        return (y - mean) / np.sqrt(self.variance(mean))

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

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        values, codes = np.unique(y, return_inverse=True)
        saturated = self.log_probability(values, np.log(np.maximum(values, 1e-300)))
        return float(np.bincount(codes, weights.prior) @ saturated) - deviance / 2

    def measure(self, y: Array) -> str:
        return "counts"

    def alpha_scores(self, y: Array | float, eta: Array) -> Array | None:
        """Each row's score in the dispersion, up to a factor; None if that is not estimated or on its boundary."""
        return None

    def at_most(self, y: Array, mean: Array, alpha: Array | float) -> Array:
        """P(Y ≤ y) under a dispersion that may differ by row."""
        if not np.any(alpha):
            return np.where(y < 0, 0.0, special.gammaincc(np.maximum(y, 0) + 1, mean))
        return np.where(y < 0, 0.0, special.betainc(1 / alpha, np.maximum(y, 0) + 1, 1 / (1 + alpha * mean)))

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> tuple[Array, Array]:
        upper = self.at_most(y, self.mean(eta), self.alpha)
        return np.maximum(upper - np.exp(self.log_probability(y, eta)), 0), upper

    def tail_chance(self, y: Array, new: NewRows) -> Array:
        # Uncertainty in the mean, and in the dispersion itself, widens the tails.
        alpha, mean = self.alpha * (1 + 3 / np.sqrt(new.df)) + new.eta_variance + 1e-8, self.mean(new.eta)
        return 2 * np.minimum(self.at_most(y, mean, alpha), 1 - self.at_most(y - 1, mean, alpha))

    def chance_of_copies(self, y: Array, eta: Array, scale: float, sizes: Array) -> Array:
        _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        return np.maximum(np.exp(self.log_probability(y, eta)), counts[codes] / len(y)) ** (sizes - 1)

    def prediction_interval(self, new: NewRows, level: float) -> Array:
        """Slight doubt about the mean adds to the dispersion, and the rest moves the mean."""
        error = np.sqrt(np.nan_to_num(new.eta_variance))
        alpha, rest = self.alpha + np.minimum(error, SLIGHT_ERROR) ** 2 + 1e-9, np.maximum(error - SLIGHT_ERROR, 0)

        def end(tail: float) -> Array:
            return self.quantile(tail, self.mean(new.eta + special.ndtri(tail) * rest), alpha)

        # A quantile costs as much as some hundred products.
        return np.column_stack(mapped(end, [(1 - level) / 2, (1 + level) / 2], 100 * len(new.eta)))

    def quantile(self, chance: float, mean: Array, alpha: Array) -> Array:
        """By steps that double and then halve. SciPy's own search can take hours, and cannot be interrupted."""
        scale = 1 + alpha * mean
        # The gamma distribution with the same mean and variance is near, and for large counts as good as exact.
        high = np.round(np.nan_to_num(special.gammaincinv(mean / scale, chance)) * scale)
        low, rows = high - 1, np.flatnonzero((high < LARGE_COUNT) & (scale < LARGE_COUNT))

        def reached(counts: Array, some: Array) -> Array:
            return (counts[some] >= 0) & ~(self.at_most(counts[some], mean[some], alpha[some]) < chance)

        for edge, other, side in ((high, low, 1), (low, high, -1)):
            some = rows
            for step in 2.0 ** np.arange(60):
                if len(some := some[reached(edge, some) != (side > 0)]) == 0:
                    break
                other[some] = edge[some]
                edge[some] += side * step
        while len(rows := rows[high[rows] - low[rows] > 1]):
            middle = np.floor((low + high) / 2)
            above = reached(middle, rows)
            high[rows[above]], low[rows[~above]] = middle[rows[above]], middle[rows[~above]]
        return high

    def sides(self, y: Array) -> Array:
        return -1.0 * (y == 0)

    def tolerant(self) -> "Counts":
        return NegativeBinomial(self.alpha)

    def informants(self, outcome: Outcome, y: Array, offset: Array | None) -> Array:
        return np.column_stack([y, np.log1p(y), *([] if offset is None else [offset])])

    def units_per_parameter(self, y: Array, weights: Weights) -> tuple[float, str]:
        return min(super().units_per_parameter(y, weights), (total(y, weights.cases), "events"), key=lambda of: of[0])

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        return f"the rate of {outcome.name}"

    def r_squared(self, fit: Explained) -> dict[str, float]:
        pseudo = super().r_squared(fit)
        return {"r2_deviance": pseudo["r2_mcfadden"], "r2_cox_snell": pseudo["r2_cox_snell"]}

    def judged_by(self) -> tuple[str, Family]:
        return "poisson_deviance", Poisson()

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.genmod import families

        family = families.NegativeBinomial(alpha=self.alpha) if self.alpha else families.Poisson()
        return as_glm(family, y, x, weights, offset, estimate)


@dataclass(frozen=True)
class Poisson(Counts):
    name = "poisson"
    title = "Poisson regression"

    def units_per_parameter(self, y: Array, weights: Weights) -> tuple[float, str]:
        """With no dispersion to estimate, it does not matter into how many rows the events are grouped."""
        return total(y, weights.cases), "events"

    def least_rows(self, fit: Explained, parameters: int) -> float:
        return 10 * parameters * fit.n / total(fit.y, fit.weights.cases)


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    is_known: bool = False
    """Whether the user has fixed theta."""

    name = "negative_binomial"
    title = "Negative binomial regression"
    options = ("exposure", "theta")

    @property
    def extra_parameters(self) -> int:
        return int(not self.is_known)

    def configured(self, spec: Spec) -> Family:
        if spec.theta is not None and not spec.theta > 0:
            raise DiagnosticsError(f"`theta` must be above zero, not {spec.theta}.")
        return self if spec.theta is None else NegativeBinomial(1 / spec.theta, is_known=True)

    def nests(self, other: Family) -> bool:
        return other == self if self.is_known else type(other) in (Poisson, NegativeBinomial)

    def parameters(self, scale: float) -> dict[str, float]:
        return {"theta": 1 / self.alpha if self.alpha else np.inf}

    def alpha_scores(self, y: Array | float, eta: Array) -> Array | None:
        if self.is_known or not self.alpha:
            return None
        theta, mean = 1 / self.alpha, self.mean(eta)
        return (
            special.digamma(y + theta) - special.digamma(theta) + (mean - y) / (mean + theta) - np.log1p(mean / theta)
        )

    @property
    def free_dispersion(self) -> float | None:
        return None if self.is_known else self.alpha

    def with_dispersion(self, value: float | None) -> "NegativeBinomial":
        return replace(self, alpha=value or 0.0, is_known=value is None)

    def dispersion_scores(self, y: Array, eta: Array) -> Array:
        scores = self.alpha_scores(y, eta)
        return ((y - self.mean(eta)) ** 2 - y) / 2 if scores is None else -scores / self.alpha

    def with_own_parameters(self, y: Array, eta: Array, weights: Weights) -> "NegativeBinomial | None":
        return None if self.is_known else replace(self, alpha=self._best_alpha(y, self.mean(eta), weights.prior))

    def _best_alpha(self, y: Array, mean: Array, weights: Array | None) -> float:
        if (excess := total((y - mean) ** 2 - y, weights)) <= 0:
            return 0.0
        values, codes = np.unique(y, return_inverse=True)
        counts = np.bincount(codes, weights)

        def score(log_alpha: float) -> float:
            theta = np.exp(-log_alpha)
            gammas = counts @ (special.digamma(values + theta) - special.digamma(theta))
            return float(gammas + total((mean - y) / (mean + theta) - np.log1p(mean / theta), weights)) * -theta

        # The moment estimate is near the maximum, which saves most of the search.
        guess = np.log(self.alpha or excess / total(mean * mean, weights))
        if score(guess - 0.3) > 0 > score(guess + 0.3):
            return float(np.exp(optimize.brentq(score, guess - 0.3, guess + 0.3, xtol=1e-9)))
        ends = np.log(1e-6 / max(mean.mean(), 1)), np.log(MOST_ALPHA)
        if score(ends[0]) <= 0 or score(ends[1]) >= 0:
            return 0.0 if score(ends[1]) < 0 else MOST_ALPHA
        return float(np.exp(optimize.brentq(score, *ends, xtol=1e-9)))
