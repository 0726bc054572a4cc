"""Beta regression, with the logit link and one precision, as R's betareg."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.weights import Weights, total
from diagnostics.design.expressions import Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption, Counterpart, Explained
from diagnostics.families.glm import Maximum, NewRows, Observed
from diagnostics.families.links import LOGIT
from diagnostics.families.outcome import Coding, Outcome, numbers_of
from diagnostics.families.shaped import Shaped
from diagnostics.families.shares import Fractional
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array

MOST_PRECISION = 1e10


def trigamma(x: Array) -> Array:
    """To twelve digits, and several times quicker than SciPy's polygamma."""
    far = 1 / (x + 8)
    series = np.polyval([5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6, 1], far * far) * far + far * far / 2
    return series + sum(1 / (x + k) ** 2 for k in range(8))


@dataclass(frozen=True)
class Beta(Shaped):
    precision: float = 0.0
    """φ, or 0 until it is estimated. The variance is μ(1 − μ) / (1 + φ)."""

    name = "beta"
    title = "Beta regression"
    link = LOGIT
    assumes = frozenset([Assumption.VARIANCE_FUNCTION])
    takes_numbers = sizes_in_noise = True
    ratio_name = "odds ratio"
    sources = ("Ferrari and Cribari-Neto 2004",)

    @property
    def extra_parameters(self) -> int:
        return 1

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        need = "A beta model needs shares strictly between 0 and 1"
        advice = "With shares of exactly 0 or 1, use family='fractional'; divide percentages by 100."
        return Outcome(name, numbers_of(name, value, lambda y: (y > 0) & (y < 1), need, advice))

    def shape(self) -> Array:
        return np.log([self.precision])

    def reshaped(self, shape: Array) -> Self:
        return replace(self, precision=float(np.exp(np.clip(shape[0], -20, np.log(MOST_PRECISION)))))

    def _shapes(self, eta: Array) -> tuple[Array, Array]:
        eta = np.clip(eta, -100, 100)
        return self.precision * self.mean(eta), self.precision * self.mean(-eta)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean) / (1 + self.precision)

    def excess_kurtosis(self, eta: Array, scale: Array) -> Array:
        """The residuals are those of the outcome's log-odds, whose kurtosis this follows closely."""
        return 3 / (0.5 + np.minimum(*self._shapes(eta)))

    def log_density(self, y: Array, eta: Array) -> Array:
        a, b = self._shapes(eta)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)

    def working_weights(self, eta: Array) -> Array:
        a, b = self._shapes(eta)
        return (a * b / self.precision) ** 2 * (trigamma(a) + trigamma(b))

    def score(self, y: Array, eta: Array) -> Array:
        a, b = self._shapes(eta)
        return a * b / self.precision * (special.logit(y) - special.digamma(a) + special.digamma(b))

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return self.score(y, eta), self.working_weights(eta)

    def by_row(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """With the expected information, as betareg has it."""
        (a, b), phi = self._shapes(eta), self.precision
        up, down, slope = np.log(y) - special.digamma(a), np.log1p(-y) - special.digamma(b), a * b / phi
        of_a, of_b = trigamma(a), trigamma(b)
        across, own = slope * (a * of_a - b * of_b), a * a * of_a + b * b * of_b - phi**2 * trigamma(np.array(phi))
        scores = [slope * (up - down), a * up + b * down + phi * special.digamma(phi)]
        return np.array(scores), np.array([[slope**2 * (of_a + of_b), across], [across, own]])

    def _saturated(self, y: Array) -> Array:
        """Each row's log-density at its own best mean, from a start that is exact for large φ."""
        eta = special.logit((0.5 + y * self.precision) / (1 + self.precision))
        for _ in range(3):
            eta = eta + np.clip(self.score(y, eta) / self.working_weights(eta), -1, 1)
        return self.log_density(y, eta)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return 2 * (self._saturated(y) - self.log_density(y, eta))

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        return total(self._saturated(y), weights.prior) - deviance / 2

    def maximise(self, rows: Observed, start: Array | None) -> Maximum:
        start = Fractional().maximise(rows, None).gamma if start is None else start
        if self.precision:
            return super().maximise(rows, start)
        mean = self.mean(rows.eta(start))
        spread = np.average((rows.y - mean) ** 2 / np.maximum(mean * (1 - mean), 1e-12), weights=rows.weights.prior)
        if spread < 1 / MOST_PRECISION:
            raise DiagnosticsError("The predictors give the shares exactly, so a beta model has no precision.")
        return Beta(max(1 / spread - 1, 0.5)).climb(rows, start)

    def settle(self, rows: Observed, gamma: Array) -> Maximum:
        return self.climb(rows, gamma)

    def measure(self, y: Array) -> str:
        return "amounts"

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> tuple[Array, Array]:
        chance = special.betainc(*self._shapes(eta), y)
        return chance, chance

    def prediction_interval(self, new: NewRows, level: float) -> Array:
        """Doubt about the mean lowers the precision."""
        mean, tail = self.mean(np.clip(new.eta, -30, 30)), special.ndtr(tails.t_quantile((1 - level) / 2, new.df))
        share = 1 / (1 + self.precision) + np.nan_to_num(new.eta_variance) * mean * (1 - mean)
        phi = np.maximum(1 / share - 1, 1e-3)
        return np.column_stack([special.betaincinv(mean * phi, (1 - mean) * phi, each) for each in (tail, 1 - tail)])

    def parameters(self, scale: float) -> dict[str, float]:
        return {"precision": self.precision}

    def informants(self, outcome: Outcome, y: Array, offset: Array | None) -> Array:
        return super().informants(outcome, special.logit(y), offset)

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        return Fractional().ratio_of(outcome, loading)

    def share_explained(self, fit: Explained) -> tuple[float, str]:
        return float(-np.expm1(-self.signal(fit) / fit.n)), "variation (Cox-Snell R²)"

    def r_squared(self, fit: Explained) -> dict[str, float]:
        """betareg's pseudo-R² is the squared correlation of the linear predictor with the outcome's log-odds."""
        (own, across), (_, seen) = np.cov(fit.eta, special.logit(fit.y), aweights=fit.weights.prior, bias=True)
        pseudo = across**2 / (own * seen) if own > 1e-20 * seen else 0.0
        return {"r2_pseudo": pseudo, "r2_cox_snell": self.share_explained(fit)[0]}

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.othermod.betareg import BetaModel

        if weights.prior is not None or offset is not None:
            raise DiagnosticsError("statsmodels has no beta model with weights or an offset.")
        start = np.r_[estimate, self.shape()]
        return Counterpart(BetaModel(y, x), {"start_params": start, "disp": False}, start, np.eye(len(start))[:, :-1])
