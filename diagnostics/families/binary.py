"""Logistic and probit regression, for an outcome with two values."""

import re
from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import COMMON_CHECKS, Coding, Outcome
from diagnostics.families.glm import GeneralisedLinear, glm_results
from diagnostics.linalg import elementwise
from diagnostics.wording import listing, quoted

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


class Binary(GeneralisedLinear):
    """The link must be symmetric: the mean at −η is one minus the mean at η."""

    checks = (*COMMON_CHECKS, "separation", "goodness_of_fit")
    options = ("event", "trials")
    estimators = ("ml", "firth", "ridge", "lasso", "elastic_net")
    is_binary = True

    @abstractmethod
    def log_mean(self, eta: Array) -> Array: ...

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        classes = Labels.of(value)
        if len(classes.levels) != 2:
            raise DiagnosticsError(
                f"A {self.name} model needs two values, and {quoted(name)} has {len(classes.levels):,}: "
                f"{listing(map(quoted, classes.levels))}. For successes out of several trials, give `trials`."
            )
        first, second = (level.lower() for level in classes.levels)
        code = int(_evidence(second, first) >= _evidence(first, second))
        if coding.event is not None:
            said = str(coding.event).lower()
            matches = [k for k, level in enumerate((first, second)) if level in (said, _SAME_ANSWER.get(said))]
            code = matches[0] if len(matches) == 1 else classes.code_of(coding.event)
        return Outcome(name, (classes.codes == code).astype(float), (classes.levels[1 - code], classes.levels[code]))

    def pearson(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return sign * np.exp(np.minimum((self.log_mean(-sign * eta) - self.log_mean(sign * eta)) / 2, 300))

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.log_mean((2 * y - 1) * eta)

    def log_likelihood(self, y: Array, eta: Array, weights: Array | None) -> float:
        return -float(elementwise(self.unit_deviance, y, eta).sum()) / 2

    def sides(self, y: Array) -> Array:
        return 2 * y - 1

    def cumulative(self, y: Array, eta: Array) -> tuple[Array, Array]:
        none = self.mean(-eta)
        return np.where(y == 1, none, 0.0), np.where(y == 1, 1.0, none)

    def r_squared(self, y: Array, mean: Array, deviance: float, null: float, df: tuple[int, int]) -> dict[str, float]:
        return super().r_squared(y, mean, deviance, null, df) | {"r2_tjur": mean[y == 1].mean() - mean[y == 0].mean()}

    def units_per_parameter(self, y: Array) -> tuple[float, str]:
        events = y.sum()
        return (events, "events") if 2 * events <= len(y) else (len(y) - events, "non-events")


class Logistic(Binary):
    name = "logistic"
    title = "Logistic regression"
    link_name = "log-odds"
    ratio_name = "odds ratio"

    def mean(self, eta: Array) -> Array:
        return tails.expit(eta)

    def log_mean(self, eta: Array) -> Array:
        return np.clip(eta, -np.inf, 0) - np.log1p(np.exp(-np.abs(eta)))

    def link(self, mean: Array) -> Array:
        return special.logit(mean)

    def working_weights(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        sign = 2 * y - 1
        wrong = 1 / (1 + np.exp(sign * eta))
        return sign * wrong, wrong * (1 - wrong)

    def pearson(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return sign * np.exp(np.minimum(-sign * eta / 2, 300))

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        return f"the odds that {outcome.name} is {quoted(outcome.event)}"

    def statsmodels_results(
        self, y: pd.Series, x: pd.DataFrame, weights: Array | None, offset: Array | None, estimate: Array, root: Array
    ) -> Any:
        from statsmodels.base.model import LikelihoodModelResults
        from statsmodels.discrete import discrete_model

        model = discrete_model.Logit(y, x, check_rank=False)
        fitted = LikelihoodModelResults(model, estimate, root @ root.T)
        fitted.mle_retvals, fitted.mle_settings = {"converged": True}, {"optimizer": "newton"}
        return discrete_model.BinaryResultsWrapper(discrete_model.LogitResults(model, fitted))


class Probit(Binary):
    name = "probit"
    title = "Probit regression"
    link_name = "probit"

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def log_mean(self, eta: Array) -> Array:
        return special.log_ndtr(eta)

    def link(self, mean: Array) -> Array:
        return special.ndtri(mean)

    def _hazard(self, eta: Array) -> Array:
        return np.exp(-(eta**2) / 2 - self.log_mean(eta)) / np.sqrt(2 * np.pi)

    def working_weights(self, eta: Array) -> Array:
        return self._hazard(eta) * self._hazard(-eta)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array]:
        sign = 2 * y - 1
        hazard = self._hazard(sign * eta)
        return sign * hazard, hazard * (hazard + sign * eta)

    def statsmodels_results(
        self, y: pd.Series, x: pd.DataFrame, weights: Array | None, offset: Array | None, estimate: Array, root: Array
    ) -> Any:
        from statsmodels.genmod import families

        return glm_results(families.Binomial(families.links.Probit()), y, x, offset, estimate, root)
