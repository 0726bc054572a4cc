"""Links: how a linear predictor becomes a mean, and how a change in it is put into words."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import fixed, percent


class Link(ABC):
    name: ClassVar[str]
    of_a_score: ClassVar[str]
    """Its inverse, for a reader."""
    limits: ClassVar[tuple[float, float]]
    """Of the mean."""

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def predictor(self, mean: Array) -> Array: ...

    @abstractmethod
    def slope(self, eta: Array) -> Array:
        """Of the mean."""

    def misfit(self, size: float, shift: float) -> tuple[str, float]:
        """Words, and their number, for a curve of this `size` on the link scale that moves the mean by `shift`."""
        risks = f", or {fixed(100 * shift, 1)} percentage points" if shift else ""
        return f"{fixed(size)} on the {self.name} scale{risks}", shift


class Identity(Link):
    name, limits = "mean", (-np.inf, np.inf)
    of_a_score = "the score"

    def mean(self, eta: Array) -> Array:
        return eta

    def predictor(self, mean: Array) -> Array:
        return mean

    def slope(self, eta: Array) -> Array:
        return np.ones(len(eta))


class Log(Link):
    name, limits = "log of the mean", (0, np.inf)
    of_a_score = "exp(score)"

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 300))

    def predictor(self, mean: Array) -> Array:
        return np.log(mean)

    def slope(self, eta: Array) -> Array:
        return self.mean(eta)

    def misfit(self, size: float, shift: float) -> tuple[str, float]:
        share = float(np.expm1(min(size, 20)))
        return f"{percent(share)} of the mean", share


class Symmetric(Link):
    """For chances: the mean at −η is one minus the mean at η."""

    limits = (0, 1)

    @abstractmethod
    def log_mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def log_derivatives(self, eta: Array) -> tuple[Array, Array]:
        """The first derivative of the log of the mean, and minus the second."""

    @abstractmethod
    def information(self, eta: Array) -> Array:
        """In one trial."""


class Logit(Symmetric):
    name = "log-odds"
    of_a_score = "1 / (1 + exp(−score))"

    def mean(self, eta: Array) -> Array:
        return tails.expit(eta)

    def predictor(self, mean: Array) -> Array:
        return special.logit(mean)

    def slope(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def information(self, eta: Array) -> Array:
        return self.slope(eta)

    def log_mean(self, eta: Array) -> Array:
        return np.clip(eta, -np.inf, 0) - np.log1p(np.exp(-np.abs(eta)))

    def log_derivatives(self, eta: Array) -> tuple[Array, Array]:
        other = 1 / (1 + np.exp(eta))
        return other, other * (1 - other)


class Probit(Symmetric):
    name = "probit"
    of_a_score = "the standard normal distribution function at the score"

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def predictor(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def slope(self, eta: Array) -> Array:
        return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)

    def _hazard(self, eta: Array) -> Array:
        return np.exp(-(eta**2) / 2 - self.log_mean(eta)) / np.sqrt(2 * np.pi)

    def information(self, eta: Array) -> Array:
        return self._hazard(eta) * self._hazard(-eta)

    def log_mean(self, eta: Array) -> Array:
        return special.log_ndtr(eta)

    def log_derivatives(self, eta: Array) -> tuple[Array, Array]:
        hazard = self._hazard(eta)
        return hazard, hazard * (hazard + eta)


IDENTITY, LOG, LOGIT, PROBIT = Identity(), Log(), Logit(), Probit()
