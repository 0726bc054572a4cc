"""Counts with a share of rows that are always zero.

The linear predictor is the log of the overall mean, so the coefficients mean what they do without the share.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.weights import Weights
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Counterpart, Family
from diagnostics.families.counts import Counts, NegativeBinomial, Poisson
from diagnostics.families.glm import Maximum, Observed, SingleIndex
from diagnostics.families.shaped import Shaped
from diagnostics.numerics.arrays import Array

# Below these, the share and the dispersion are on their boundary.
LEAST_SHARE, LEAST_ALPHA = 1e-4, 1e-5


@dataclass(frozen=True)
class ZeroInflated(Shaped, Counts):
    share: float = 0.0
    estimates_alpha: bool = False

    sources = ("Lambert 1992",)
    residuals = SingleIndex.residuals

    @staticmethod
    def of(counts: Counts) -> "ZeroInflated":
        kind = ZeroInflatedPoisson if isinstance(counts, Poisson) else ZeroInflatedNegativeBinomial
        return kind(counts.alpha, 0.0, bool(counts.extra_parameters))

    @property
    def _counts(self) -> NegativeBinomial:
        return NegativeBinomial(self.alpha, is_known=not self.estimates_alpha)

    @property
    def _has_free_alpha(self) -> bool:
        return self.estimates_alpha and self.alpha > 0

    @property
    def extra_parameters(self) -> int:
        return 1 + self.estimates_alpha

    @property
    def excess(self) -> float:
        return (self.alpha + self.share) / (1 - self.share)

    def shape(self) -> Array:
        return np.r_[special.logit(self.share), np.log([self.alpha] * self._has_free_alpha)]

    def reshaped(self, shape: Array) -> Self:
        share, *alpha = np.clip(shape, -25, 25)
        return replace(self, share=float(special.expit(share)), alpha=float(np.exp(alpha[0])) if alpha else self.alpha)

    def _parts(self, y: Array | float, eta: Array) -> tuple[Array, Array, Array]:
        """The log mean of the rows that count, each log-probability, and the chance that a row is one of those."""
        own = eta - np.log1p(-self.share)
        counted = np.log1p(-self.share) + self._counts.log_probability(y, own)
        whole = np.where(y == 0, np.logaddexp(np.log(self.share) if self.share else -np.inf, counted), counted)
        return own, whole, np.exp(counted - whole)

    def log_probability(self, y: Array | float, eta: Array) -> Array:
        return self._parts(y, eta)[1]

    log_density = log_probability

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        """From the saturated Poisson model, which no mixture of Poisson counts can beat."""
        return np.maximum(2 * (special.xlogy(y, y) - y - special.gammaln(y + 1) - self.log_probability(y, eta)), 0)

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        return Poisson().log_likelihood(y, weights, deviance)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        own, _, counted = self._parts(y, eta)
        first, second = self._counts.derivatives(y, own)
        return counted * first, counted * (second - (1 - counted) * first**2)

    def working_weights(self, eta: Array) -> Array:
        own, zero, counted = self._parts(0.0, eta)
        weights = self._counts.working_weights(own)
        return (1 - self.share) * weights - np.exp(zero) * counted * (1 - counted) * weights**2

    def by_row(self, y: Array, eta: Array) -> tuple[Array, Array]:
        (own, _, counted), share, size = self._parts(y, eta), self.share, 2 + self._has_free_alpha
        # First in the counts' own log mean, the log-odds of the share, and log α.
        first, second = np.full((size, len(y)), -1.0), np.zeros((size, size, len(y)))
        first[0], second[0, 0] = self._counts.derivatives(y, own)
        if self._has_free_alpha:
            theta, mean, slope = 1 / self.alpha, self.mean(own), np.asarray(self._counts.alpha_scores(y, own))
            values, codes = np.unique(y, return_inverse=True)
            bend = (special.polygamma(1, values + theta) - special.polygamma(1, theta))[codes]
            bend += mean / (theta * (mean + theta)) - (mean - y) / (mean + theta) ** 2
            first[2], second[2, 2] = -theta * slope, -theta * slope - theta**2 * bend
            second[0, 2] = second[2, 0] = first[0] * mean / (theta + mean)
        scores = counted * first
        information = counted * second - (1 - counted) * scores[:, None] * first
        scores[1] += 1 - share
        information[1, 1] += share * (1 - share) * (1 - scores[0])
        # With the overall mean held, a larger share raises the mean of the rows that count.
        chain = np.eye(size)
        chain[1, 0] = share
        return chain @ scores, np.einsum("ab,bcn,dc->adn", chain, information, chain, optimize=True)

    def settle(self, rows: Observed, gamma: Array) -> Maximum:
        start = self
        if not self.share:
            plain = self._counts.settle(rows, gamma)
            gamma, alpha = (plain.gamma, getattr(plain.family, "alpha", 0) / 2) if plain else (gamma, self.alpha)
            excess = np.average((rows.y == 0) - np.exp(-self.mean(rows.eta(gamma))), weights=rows.weights.prior)
            start = replace(self, share=float(np.clip(excess, 0.02, 0.9)), alpha=alpha)
        found = replace(start, alpha=max(start.alpha, 0.05) if self.estimates_alpha else self.alpha).climb(rows, gamma)
        family = found.family
        assert isinstance(family, ZeroInflated)
        if family.share < LEAST_SHARE:
            plain = self._counts.settle(rows, gamma) or self._counts.maximise(rows, gamma)
            return Maximum(replace(self, share=0.0, alpha=getattr(plain.family, "alpha", 0)), *plain[1:])
        if self.estimates_alpha and family.alpha < LEAST_ALPHA:
            return replace(family, alpha=0.0).climb(rows, found.gamma)
        return found

    def at_most(self, y: Array, mean: Array, alpha: Array | float) -> Array:
        return self.share * (y >= 0) + (1 - self.share) * super().at_most(y, mean / (1 - self.share), alpha)

    def tolerant(self) -> Counts:
        return ZeroInflatedNegativeBinomial(self.alpha, self.share, estimates_alpha=True)

    def nests(self, other: Family) -> bool:
        return isinstance(other, ZeroInflated) and (self.estimates_alpha or other.alpha == self.alpha)

    def parameters(self, scale: float) -> dict[str, float]:
        return {"zero_share": self.share}

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.discrete import count_model

        if weights.prior is not None or bool(self.alpha) != self._has_free_alpha:
            raise DiagnosticsError("statsmodels has no zero-inflated model with weights, or with a fixed theta.")
        kind = count_model.ZeroInflatedNegativeBinomialP if self.alpha else count_model.ZeroInflatedPoisson
        start = np.r_[special.logit(self.share), estimate, [self.alpha] * self._has_free_alpha]
        # Its intercept is that of the rows that count.
        start[1] -= np.log1p(-self.share)
        jacobian = np.eye(len(start))[:, 1 : 1 + len(estimate)]
        jacobian[1] = 0
        return Counterpart(kind(y, x, offset=offset), {"start_params": start, "disp": False}, start, jacobian)


@dataclass(frozen=True)
class ZeroInflatedPoisson(ZeroInflated):
    name = "poisson"
    title = "Zero-inflated Poisson regression"


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "negative_binomial"
    title = "Zero-inflated negative binomial regression"

    def parameters(self, scale: float) -> dict[str, float]:
        return super().parameters(scale) | self._counts.parameters(scale)
