"""Logistic and probit regression: for an outcome with two values, or for successes out of trials."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.weights import Weights, total
from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption, Counterpart, Explained, Family
from diagnostics.families.glm import AT_LEAST_ONE, SingleIndex
from diagnostics.families.links import LOGIT, PROBIT
from diagnostics.families.outcome import Coding, Outcome
from diagnostics.families.riley import riley_binary
from diagnostics.families.shares import Shares, log_saturated
from diagnostics.numerics.arrays import Array
from diagnostics.spec import Spec
from diagnostics.text.wording import listing, quoted

_YES = re.compile(
    r"1|true|y(es)?|ja?|oui|s[iíì]|sim|da|tak|ano|evet|igen|kyllä|да|так|ναι|是|有|はい|"
    r"cases?|pos(itive)?|\+|present|event"
)
_NO = re.compile(
    r"0|false|non?|nein?|n[ãa]o|ne[jem]?|nie|hayır|ei|нет|ні|όχι|否|无|いいえ|"
    r"controls?|neg(ative)?|-|absent|none|normal|healthy|alive|living|censored"
)
_SAME_ANSWER = {"true": "1", "1": "true", "false": "0", "0": "false"}


def _evidence(label: str, other: str) -> int:
    """That `label` is the event: it says yes, or the other says no or denies it, as 'not fire' does 'fire'."""
    denies = re.fullmatch(rf"(?:no|not|non|without)[-_ ]?{re.escape(label)}", other)
    return bool(_YES.fullmatch(label)) + bool(_NO.fullmatch(other) or denies)


def event_among(*labels: str) -> int | None:
    """Which of two labels is the event, if they say."""
    first, second = (each.lower() for each in labels)
    lead = _evidence(second, first) - _evidence(first, second)
    return int(lead > 0) if lead else None


@dataclass(frozen=True)
class Binary(Shares):
    """With outcomes of only 0 and 1, each formula needs one of its two halves."""

    assumes = frozenset([Assumption.RISKS, Assumption.OVERLAP])
    options: ClassVar[tuple[str, ...]] = ("event", "trials", "class_weight")
    least_shift = 0.012
    takes_random_effects = True

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        classes = Labels.of(value)
        if len(classes.levels) != 2:
            raise DiagnosticsError(
                f"A {self.name} model needs two values, and {quoted(name)} has {len(classes.levels):,}: "
                f"{listing(map(quoted, classes.levels))}. For successes out of several trials, give `trials`."
            )
        first, second = (level.lower() for level in classes.levels)
        code = int(event_among(first, second) != 0)
        if coding.event is not None:
            said = str(coding.event).lower()
            matches = [k for k, level in enumerate((first, second)) if level in (said, _SAME_ANSWER.get(said))]
            code = matches[0] if len(matches) == 1 else classes.code_of(coding.event)
        return Outcome(name, (classes.codes == code).astype(float), (classes.levels[1 - code], classes.levels[code]))

    def first_guess(self, y: Array) -> Array:
        return np.zeros(len(y))

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        sign = 2 * y - 1
        first, second = self.link.log_derivatives(sign * eta)
        return sign * first, second

    def residuals(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return sign * np.exp(np.minimum((self.link.log_mean(-sign * eta) - self.link.log_mean(sign * eta)) / 2, 300))

    def comparable_residuals(self, y: Array, eta: Array, weights: Weights) -> Array:
        """Pearson's would be ruled by a few improbable events."""
        return y - self.mean(eta)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.link.log_mean((2 * y - 1) * eta)

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> tuple[Array, Array]:
        none = self.mean(-eta)
        return np.where(y == 1, none, 0.0), np.where(y == 1, 1.0, none)

    def chance_of_copies(self, y: Array, eta: Array, scale: float, sizes: Array) -> Array:
        return self.mean(eta) ** sizes + self.mean(-eta) ** sizes

    def misfit(self, size: float, shift: float, outcome: str, in_noise: bool) -> tuple[str, float]:
        return self.link.misfit(size, shift)[0] + " of risk" * bool(shift), shift

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        is_a_yes = str(outcome.event).lower() in ("1", "yes", "true")
        return f"the odds of {outcome.name}" if is_a_yes else f"the odds that {outcome.name} is {quoted(outcome.event)}"

    def units_per_parameter(self, y: Array, weights: Weights) -> tuple[float, str]:
        events, others = (round(total(each, weights.heads)) for each in (y, 1 - y))
        return (events, "events") if events <= others else (others, "non-events")

    def rows_needed(self, fit: Explained, r2: float, parameters: int) -> dict[str, float]:
        return riley_binary(r2, parameters, float(np.average(fit.y, weights=fit.weights.mass)))

    def r_squared(self, fit: Explained) -> dict[str, float]:
        mass, risk = 1 if fit.weights.mass is None else fit.weights.mass, self.mean(fit.eta)
        events, others = (np.average(risk, weights=mass * each) for each in (fit.y, 1 - fit.y))
        return super().r_squared(fit) | {"r2_tjur": events - others}

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        return self.as_binomial(y, x, weights, offset, estimate)


@dataclass(frozen=True)
class Logistic(Binary):
    name = "logistic"
    title = "Logistic regression"
    link = LOGIT
    ratio_name = "odds ratio"

    def curvature_slope(self, y: Array, eta: Array) -> Array:
        risk = self.mean(eta)
        return risk * (1 - risk) * (1 - 2 * risk)

    def latent_variance(self, mean: float, scale: float) -> float:
        return np.pi**2 / 3

    def configured(self, spec: Spec) -> Family:
        return LogisticTrials() if spec.trials else self

    def residuals(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return sign * np.exp(np.minimum(-sign * eta / 2, 300))

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.discrete.discrete_model import Logit

        if weights.prior is not None:
            return super().in_statsmodels(y, x, weights, offset, estimate)
        return Counterpart(Logit(y, x, offset, check_rank=False), {"start_params": estimate, "disp": False}, estimate)


@dataclass(frozen=True)
class Probit(Binary):
    name = "probit"
    title = "Probit regression"
    link = PROBIT

    def configured(self, spec: Spec) -> Family:
        return ProbitTrials() if spec.trials else self


@dataclass(frozen=True)
class Trials(Binary):
    """Each outcome is the share of its row's trials that succeed. As in R's glm, the row is the observation."""

    options = ("trials",)
    first_guess = Shares.first_guess
    derivatives = Shares.derivatives
    residuals = SingleIndex.residuals
    unit_deviance = Shares.unit_deviance

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        return Outcome(name, np.asarray(value), ("0", "1"), is_share=True)

    def tolerant(self) -> SingleIndex:
        return replace(self, dispersion=AT_LEAST_ONE)

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        n = np.asarray(weights.trials)
        ways = -special.betaln(n * y + 1, n - n * y + 1) - np.log1p(n)
        return total(ways + n * log_saturated(y), weights.cases) - deviance / 2

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> tuple[Array, Array]:
        n, none = np.asarray(precision), self.mean(-eta)

        def at_most(k: Array) -> Array:
            return np.where(k < 0, 0.0, np.where(k < n, special.betainc(np.maximum(n - k, 1), k + 1, none), 1.0))

        return at_most(np.round(n * y) - 1), at_most(np.round(n * y))

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        return f"the odds of {outcome.name}"

    def r_squared(self, fit: Explained) -> dict[str, float]:
        """Those of the single trials, which do not depend on how these are grouped."""
        within = -2 * total(log_saturated(fit.y), fit.weights.prior)
        return super().r_squared(fit._replace(deviance=fit.deviance + within, null_deviance=fit.null_deviance + within))

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        successes = (y * weights.trials).round()
        counts = pd.DataFrame({y.name: successes, f"not {y.name}": weights.trials - successes})
        return self.as_binomial(counts, x, weights, offset, estimate)


@dataclass(frozen=True)
class LogisticTrials(Trials, Logistic):
    pass


@dataclass(frozen=True)
class ProbitTrials(Trials, Probit):
    pass
