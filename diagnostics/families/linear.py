"""Least squares."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from diagnostics.data.weights import Weights, product, total
from diagnostics.design.expressions import Value
from diagnostics.families.base import Assumption, Counterpart, Explained
from diagnostics.families.glm import ESTIMATED, Dispersion, Maximum, NewRows, Observed, SingleIndex, as_glm
from diagnostics.families.links import IDENTITY
from diagnostics.families.outcome import Coding, Outcome, numbers_of
from diagnostics.families.riley import riley_continuous
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import summed, weighted_gram


@dataclass(frozen=True)
class Linear(SingleIndex):
    name = "linear"
    title = "Linear regression"
    link = IDENTITY
    assumes = frozenset([Assumption.NORMAL_ERRORS, Assumption.CONSTANT_VARIANCE])
    options = ("weights",)
    takes_numbers = sizes_in_noise = takes_random_effects = absorbs = True
    dispersion: Dispersion = field(default=ESTIMATED, kw_only=True)

    @property
    def extra_parameters(self) -> int:
        return 1

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        return Outcome(name, numbers_of(name, value, np.isfinite, "A linear model needs numbers"))

    def maximise(self, rows: Observed, start: Array | None) -> Maximum:
        basis, weights = rows.basis, rows.weights.prior
        y = rows.y if rows.offset is None else rows.y - rows.offset

        def pull(coefficients: Array) -> Array:
            def part(some: slice) -> Array:
                left = y[some] - basis[some] @ coefficients
                return (left if weights is None else left * weights[some]) @ basis[some]

            return summed(part, *basis.shape)

        inverse = np.eye(basis.shape[1]) if rows.is_orthonormal else np.linalg.inv(weighted_gram(basis, weights))
        first = inverse @ pull(np.zeros(len(inverse)))
        # A second pass removes the rounding error, which shows when the outcome's mean is far above its spread.
        return Maximum(self, first + inverse @ pull(first), True)

    def variance(self, mean: Array) -> Array:
        return np.ones(np.shape(mean))

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return y - eta, np.ones(len(y))

    def working_weights(self, eta: Array) -> None:
        return None

    def score(self, y: Array, eta: Array) -> Array:
        return y - eta

    def residuals(self, y: Array, eta: Array) -> Array:
        return y - eta

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return (y - eta) ** 2

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        n = len(y) if weights.cases is None else weights.cases.sum()
        precise = 0.0 if weights.precision is None else total(np.log(weights.precision), weights.cases)
        return float(precise - n * (np.log(2 * np.pi * deviance / n) + 1)) / 2 if deviance > 0 else np.nan

    def measure(self, y: Array) -> str:
        return "amounts"

    def parameters(self, scale: float) -> dict[str, float]:
        return {"sigma": np.sqrt(scale)}

    def unit_of(self, outcome: str) -> str:
        return outcome

    def transforms(self) -> bool:
        return True

    def signal(self, fit: Explained) -> float:
        return fit.n * np.log(fit.null_deviance / max(fit.deviance, 1e-30 * fit.null_deviance))

    def share_explained(self, fit: Explained) -> tuple[float, str]:
        return super().share_explained(fit)[0], "variance" if fit.constants else "sum of squares about zero"

    def rows_needed(self, fit: Explained, r2: float, parameters: int) -> dict[str, float]:
        return riley_continuous(self.r_squared(fit)["r2_adjusted"], parameters)

    def r_squared(self, fit: Explained) -> dict[str, float]:
        left = fit.deviance / fit.null_deviance
        return {"r2": 1 - left, "r2_adjusted": 1 - left * (fit.n - fit.constants) / (fit.n - fit.rank)}

    def prediction_interval(self, new: NewRows, level: float) -> Array:
        chances = [(1 - level) / 2, (1 + level) / 2]
        ends = new.residuals().bounds(chances) if new.residuals else [tails.t_quantile(p, new.df) for p in chances]
        return new.eta[:, None] + np.sqrt(new.scale + new.eta_variance)[:, None] * np.array(ends)

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.regression.linear_model import OLS, WLS

        if offset is not None or weights.cases is not None:
            return as_glm(None, y, x, weights, offset, estimate)
        given = product(weights.precision, weights.sampling)
        return Counterpart(OLS(y, x) if given is None else WLS(y, x, given), {}, estimate)
