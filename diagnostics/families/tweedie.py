"""Tweedie regression: amounts with exact zeros, as sums of a Poisson number of gamma amounts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import optimize, special

from diagnostics.data.weights import Weights, at, times, total
from diagnostics.errors import DiagnosticsError
from diagnostics.families.amounts import Amounts, gamma_interval
from diagnostics.families.base import Counterpart, Family
from diagnostics.families.glm import NewRows, SingleIndex
from diagnostics.numerics.arrays import Array
from diagnostics.spec import Spec

# Nearer to 1 the density is a comb, which rounded amounts would fit without limit.
POWERS = (1.05, 1.99)
# Beyond this many expected terms the series has reached its normal limit.
MOST_TERMS = 1e7
# How far, in logs, the dispersion is sought from its saddlepoint estimate; and the spacing of the series' table.
REACH, SPACING = 4.0, 0.02


def log_series(log_terms: Array, power: float) -> Array:
    """log(y · density) at a mean of y, where `terms` amounts are expected in the sum (Dunn and Smyth 2005)."""
    beyond = np.maximum(log_terms - np.log(MOST_TERMS), 0)
    logs, shape = (log_terms - beyond)[:, None], (2 - power) / (power - 1)
    terms = np.exp(logs)
    # The summands are a bell in j. Where it is wide, every few of them give its area to ten digits.
    stride = np.maximum(np.round(np.sqrt(terms / (1 + shape)) / 1.5), 1)
    j = np.maximum(np.round(terms) - 20 * stride, 1) + stride * np.arange(41)
    summands = j * (logs + shape * (logs + np.log(shape))) - special.gammaln(j + 1) - special.gammaln(j * shape)
    return special.logsumexp(summands, axis=1) + (np.log(stride) - terms * (1 + shape))[:, 0] + beyond / 2


@dataclass(frozen=True)
class Tweedie(Amounts):
    power: float = 1.5
    is_known: bool = False
    """Whether the power is fixed."""

    name = "tweedie"
    title = "Tweedie regression"
    options = (*Amounts.options, "variance_power")
    sources = ("Dunn and Smyth 2005",)

    @property
    def extra_parameters(self) -> int:
        return 2 - self.is_known

    def configured(self, spec: Spec) -> Family:
        if spec.variance_power is not None and not 1 < spec.variance_power < 2:
            raise DiagnosticsError(
                f"`variance_power` lies between 1 and 2, unlike {spec.variance_power}. At those ends the families are "
                "'quasi_poisson' and 'gamma'."
            )
        return self if spec.variance_power is None else Tweedie(spec.variance_power, is_known=True)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        low, high = self.power - 1, 2 - self.power
        half = y * self._mean_to(eta, -low) / low + self._mean_to(eta, high) / high - y**high / (low * high)
        return np.maximum(2 * half, 0)

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        """At the best dispersion. Each row enters through one smooth function, which is tabulated."""
        from scipy.interpolate import CubicSpline

        if not deviance > 0 or not y.any():
            return np.nan
        positive, counts = y[y > 0], at(weights.multiplicity, y > 0)
        guess = deviance / total(np.ones(len(positive)), counts)
        logs = np.log(times(positive ** (2 - self.power), at(weights.precision, y > 0)) / (2 - self.power) / guess)
        grid = np.arange(np.floor((logs.min() - REACH) / SPACING), (logs.max() + REACH) / SPACING + 1) * SPACING
        series = CubicSpline(grid, log_series(grid, self.power))
        # The search needs only the rows' distribution over the grid, since an error in its answer counts squared.
        cell, part = np.divmod((logs - grid[0]) / SPACING, 1)
        ends = (
            np.bincount(cell.astype(int) + k, times(share, counts), len(grid))
            for k, share in enumerate((1 - part, part))
        )
        masses = np.add(*ends)

        def slope(shift: float) -> float:
            return total(series(grid[masses > 0] + shift, 1), masses[masses > 0]) - deviance / guess * np.exp(shift) / 2

        inside = slope(-REACH) > 0 > slope(REACH)
        shift = optimize.brentq(slope, -REACH, REACH, xtol=1e-7) if inside else 0.0
        return total(series(logs + shift) - np.log(positive), counts) - deviance / guess * np.exp(shift) / 2

    def with_own_parameters(self, y: Array, eta: Array, weights: Weights) -> "Tweedie | None":
        def misfit(power: float) -> float:
            family = Tweedie(power)
            height = family.log_likelihood(y, weights, total(family.unit_deviance(y, eta), weights.prior))
            return -height if np.isfinite(height) else 0.0

        if self.is_known:
            return None
        return Tweedie(float(optimize.minimize_scalar(misfit, bounds=POWERS, options={"xatol": 1e-6}).x))

    def tolerant(self) -> SingleIndex:
        """The checks refit many times, and the power hardly moves."""
        return replace(self, is_known=True)

    def nests(self, other: Family) -> bool:
        return other == self or (isinstance(other, Tweedie) and not self.is_known and not other.is_known)

    def parameters(self, scale: float) -> dict[str, float]:
        return super().parameters(scale) | {"variance_power": self.power}

    def prediction_interval(self, new: NewRows, level: float) -> Array:
        """The chance of zero is exact; the rest is the gamma distribution with the right mean and variance."""
        relative = new.scale / self.working_weights(new.eta)
        zeros = np.exp(-1 / np.maximum(relative * (2 - self.power), 1e-300))
        relative = relative + np.nan_to_num(new.eta_variance) * (1 + relative)
        return gamma_interval(self.mean(new.eta), relative, zeros, level, new.df)

    def judged_by(self) -> tuple[str, Family]:
        return "tweedie_deviance", self

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.genmod import families

        return self._as_glm(families.Tweedie(var_power=self.power), y, x, weights, offset, estimate)
