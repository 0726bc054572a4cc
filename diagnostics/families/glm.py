"""Families with one linear predictor: a link, a variance that follows the mean, and a dispersion."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from diagnostics.data.weights import Weights, product
from diagnostics.families.base import Counterpart, Family
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import elementwise, score_and_information
from diagnostics.numerics.newton import Likelihood
from diagnostics.numerics.ordered import Ordered
from diagnostics.text.wording import fixed, number

MOST_ITERATIONS, MOST_ALTERNATIONS = 25, 30
# A distribution is trusted less in its tails than at its centre, so deviance residuals get the tails of this t.
TAIL_DF = 10


@dataclass(frozen=True)
class Dispersion:
    is_estimated: bool
    least: float = 0.0

    def scale(self, squares: float, df: float) -> float:
        """From the sum of squares of the Pearson residuals."""
        return max(squares / max(df, 1), self.least) if self.is_estimated else 1.0


KNOWN, ESTIMATED, AT_LEAST_ONE = Dispersion(False), Dispersion(True), Dispersion(True, 1.0)


class Observed(NamedTuple):
    """Rows to fit, with a basis that is nearly orthonormal under their weights."""

    y: Array
    basis: Array
    weights: Weights
    offset: Array | None
    is_orthonormal: bool = False
    """Whether it is so to twelve digits."""

    def eta(self, gamma: Array) -> Array:
        return self.basis @ gamma + (0 if self.offset is None else self.offset)


class Maximum(NamedTuple):
    family: "SingleIndex"
    gamma: Array
    converged: bool


class NewRows(NamedTuple):
    """What is known of outcomes that were not fitted."""

    eta: Array
    eta_variance: Array
    scale: Array | float
    """The dispersion over each row's precision."""
    df: float
    residuals: Callable[[], Ordered] | None = None
    """Standardised ones, if the errors are to have their shape."""


@dataclass(frozen=True)
class SingleIndex(Family):
    dispersion: Dispersion = field(default=KNOWN, kw_only=True)
    sizes_in_noise: ClassVar[bool] = False
    """Whether a missing curve can matter for being large beside the noise, and not only on the link scale."""
    least_shift: ClassVar[float] = 0.0
    """A missing curve matters only if it moves the mean by this much."""

    def mean(self, eta: Array) -> Array:
        return self.link.mean(eta)

    def mean_and_slopes(self, eta: Array) -> tuple[Array, Array]:
        return self.mean(eta)[:, None], self.link.slope(eta)[:, None, None]

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """For a scale of 1."""

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The first derivative of each row's log-likelihood in its linear predictor, and minus the second."""

    @abstractmethod
    def working_weights(self, eta: Array) -> Array | None:
        """The expected information in each row about its linear predictor; None when all are 1."""

    @np.errstate(over="ignore")
    def score(self, y: Array, eta: Array) -> Array:
        return self.derivatives(y, eta)[0]

    def curvature_slope(self, y: Array, eta: Array) -> Array:
        """Minus the third derivative."""
        return (self.derivatives(y, eta + 1e-4)[1] - self.derivatives(y, eta - 1e-4)[1]) / 2e-4

    def latent_variance(self, mean: float, scale: float) -> float:
        """What an outcome's own noise amounts to on the scale of the linear predictor."""
        return scale

    @property
    def free_dispersion(self) -> float | None:
        """A parameter of the likelihood that is estimated with the variances of random effects."""
        return None

    def with_dispersion(self, value: float | None) -> "SingleIndex":
        """None fixes it at zero."""
        return self

    def dispersion_scores(self, y: Array, eta: Array) -> Array:
        """In its logarithm; at zero, in the parameter itself."""
        return np.zeros(len(y))

    def residuals(self, y: Array, eta: Array) -> Array:
        """Each score over its SD. In an exponential family this is Pearson's residual."""
        return self.score(y, eta) / np.sqrt(np.maximum(np.asarray(self.working_weights(eta)), 1e-300))

    def comparable_residuals(self, y: Array, eta: Array, weights: Weights) -> Array:
        """Of each single case, in the form in which those of different rows are correlated."""
        precision = weights.precision
        return elementwise(self.residuals, y, eta) * (1 if precision is None else np.sqrt(precision))

    def excess_kurtosis(self, eta: Array, scale: Array) -> Array:
        """Of the residuals, as an exponential family with this variance function has it."""
        mean, step = self.mean(eta), 0.01 * self.link.slope(eta)
        below, own, above = (np.maximum(self.variance(mean + k * step), 1e-300) for k in (-1, 0, 1))
        return scale * (((above - below) / 2) ** 2 / own + above - 2 * own + below) / step**2

    def first_guess(self, y: Array) -> Array:
        return np.zeros(len(y))

    def maximise(self, rows: Observed, start: Array | None) -> Maximum:
        """Over the coefficients alone."""
        y, basis, weights = rows.y, rows.basis, rows.weights.prior
        shift = np.zeros(len(y)) if rows.offset is None else rows.offset
        if start is None:
            start = basis.T @ ((self.first_guess(y) - shift) * (1 if weights is None else weights))
        # Steps are judged in the basis, so it must not shrink as the weights grow.
        unit = 1.0 if weights is None else max(np.sqrt(weights.mean()), 1.0)

        def by_row(some: slice, eta: Array) -> tuple[Array, Array]:
            first, second = self.derivatives(y[some], eta + shift[some])
            if weights is None:
                return first, second
            if (counted := weights[some] > 0).all():
                return first * weights[some], second * weights[some]
            return np.where(counted, first * weights[some], 0), np.where(counted, second * weights[some], 0)

        def derivatives(at: Array) -> tuple[Array, Array]:
            score, information = score_and_information(basis, at * unit, by_row)
            return score / unit, information

        def value(at: Array) -> float:
            deviances = elementwise(lambda own, x, more: self.unit_deviance(own, x @ at * unit + more), y, basis, shift)
            summed = deviances.sum() if weights is None else weights @ np.where(weights > 0, deviances, 0)
            return -float(summed) / 2 / unit**2

        likelihood = Likelihood(value, derivatives)
        end, converged = likelihood.by_newton(start / unit, MOST_ITERATIONS)
        with np.errstate(all="ignore"):
            # Newton's method can overshoot, as it does with extreme counts.
            if not converged and not (self.sides(y[:1]) is not None and value(end) > value(start / unit)):
                end, converged = likelihood.by_trust_region(start / unit, 2 * MOST_ITERATIONS)
        return Maximum(self, end * unit, converged)

    def with_own_parameters(self, y: Array, eta: Array, weights: Weights) -> "SingleIndex | None":
        """The family with its own parameters estimated at these linear predictors; None if it has none."""
        return None

    def settle(self, rows: Observed, gamma: Array) -> Maximum | None:
        """Over the coefficients and the family's own parameters, in turn; None if it has none."""
        kept, found = np.ones(len(rows.y), dtype=bool) if rows.weights.kept is None else rows.weights.kept, None
        family, weights = self, rows.weights.take(kept)
        for _ in range(MOST_ALTERNATIONS):
            if (better := family.with_own_parameters(rows.y[kept], rows.eta(gamma)[kept], weights)) is None:
                break
            found = better.maximise(rows, gamma)
            found = found if found.converged else better.maximise(rows, None)
            family, gamma, moved = better, found.gamma, np.abs(found.gamma - gamma).max(initial=0)
            if not found.converged or moved < 1e-5:
                break
        return found

    def sides(self, y: Array) -> Array | None:
        """For each row, the infinity (±1) at which its likelihood is highest, or 0; None if no row can have one."""
        return None

    def tolerant(self) -> "SingleIndex":
        """The family to judge the other assumptions under, so that a wrong variance does not mislead them."""
        return self

    def misfit(self, size: float, shift: float, outcome: str, in_noise: bool) -> tuple[str, float]:
        """A missing curve in words, with the number that they give on the scale of the outcome."""
        if not in_noise:
            return self.link.misfit(size, shift)
        words = f"{fixed(size) if size < 1 else number(size, 2)} times the remaining noise"
        words = "nearly all of its error" if size > 100 else words
        return f"{number(shift, 2)} in {outcome}, {words}" if shift else words, shift

    def tail_chance(self, y: Array, new: NewRows) -> Array:
        """The chance of an outcome so far from its mean, on either side. Its deviance bounds that in any GLM."""
        spread = new.scale * (1 + 3 / np.sqrt(new.df)) + new.eta_variance * np.asarray(self.working_weights(new.eta))
        z = np.sqrt(np.maximum(self.unit_deviance(y, new.eta), 0) / np.maximum(spread, 1e-300))
        return tails.two_sided_p(z, min(new.df, TAIL_DF))

    def chance_of_copies(self, y: Array, eta: Array, scale: float, sizes: Array) -> Array:
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        spread = np.sqrt(2 * np.pi * np.maximum(scale * self.variance(self.mean(eta)), np.finfo(float).tiny))
        return np.minimum(1.0, np.maximum(np.median(np.diff(values)) / spread, counts[codes] / len(y))) ** (sizes - 1)

    def prediction_interval(self, new: NewRows, level: float) -> Array | None:
        """Two columns; None for a family that says nothing of single outcomes."""
        return None

    def transforms(self) -> bool:
        """Whether a transform of the outcome gives another model of this family."""
        return False


def as_glm(family: Any, y: Any, x: pd.DataFrame, weights: Weights, offset: Array | None, start: Array) -> Counterpart:
    from statsmodels.genmod.generalized_linear_model import GLM

    variance = product(weights.precision, weights.sampling)
    model = GLM(y, x, family, offset=offset, freq_weights=weights.cases, var_weights=variance)
    return Counterpart(model, {"start_params": start, "tol": 1e-12}, start)
