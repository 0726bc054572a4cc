"""Logistic regression for an outcome with two values."""

import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Family, Outcome
from diagnostics.linalg import weighted_gram
from diagnostics.wording import listing, quoted

YES_LABELS = ("1", "true", "yes", "y")
MOST_ITERATIONS = 25
# In an orthonormal basis a step is measured in about half standard errors, and Newton's next would be its square.
LAST_STEP = 1e-5


@cache
def _lean_logit() -> type:
    from statsmodels.discrete.discrete_model import Logit

    class LeanLogit(Logit):
        """statsmodels' Logit, without a copy of the design at every step, and safe from overflow."""

        def hessian(self, params: Array) -> Array:
            risk = special.expit(self.exog @ params)
            return -weighted_gram(self.exog, risk * (1 - risk))

        def loglike(self, params: Array) -> float:
            return float(special.log_expit((2 * self.endog - 1) * (self.exog @ params)).sum())

    return LeanLogit


class Logistic(Family):
    name = "logistic"
    title = "Logistic regression"
    checks = (
        "multicollinearity",
        "linearity",
        "independence",
        "influence",
        "separation",
        "goodness_of_fit",
        "deviance",
        "sample_size",
        "missing_data",
        "leakage",
    )
    estimators = ("ml", "firth", "ridge")
    is_binary = True
    link_name = "log-odds"
    ratio_name = "odds ratio"

    def encode(self, name: str, value: Value, event: object) -> Outcome:
        classes = Labels.of(value)
        if len(classes.levels) != 2:
            raise DiagnosticsError(
                f"A logistic model needs two values, and {quoted(name)} has {len(classes.levels):,}: "
                f"{listing(map(quoted, classes.levels))}."
            )
        if event is not None:
            spelt = {level.lower(): level for level in classes.levels}
            spelt |= {
                other: spelt[one]
                for one, other in (("true", "1"), ("1", "true"), ("false", "0"), ("0", "false"))
                if one in spelt and other not in spelt
            }
            code = classes.code_of(event if event in classes.levels else spelt.get(str(event).lower(), event))
        else:
            code = int(not (classes.levels[0].lower() in YES_LABELS and classes.levels[1].lower() not in YES_LABELS))
        return Outcome(name, (classes.codes == code).astype(float), (classes.levels[1 - code], classes.levels[code]))

    def maximise(self, y: Array, basis: Array, weights: Array | None, start: Array | None) -> tuple[Array, bool]:
        if weights is not None:
            y, basis = y[weights > 0], basis[weights > 0]
        model = _lean_logit()(y, basis, hasconst=False, check_rank=False)
        start = np.zeros(basis.shape[1]) if start is None else start
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                results = model.fit(
                    start, maxiter=MOST_ITERATIONS, disp=False, callback=lambda _: None, tol=LAST_STEP, ridge_factor=0
                )
            except np.linalg.LinAlgError:
                return start, False
        return (
            (results.params, results.mle_retvals["converged"]) if np.isfinite(results.params).all() else (start, False)
        )

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)

    def ratio_of(self, outcome: Outcome, prefix: str) -> str:
        return f"the odds that {outcome.name} is {quoted(outcome.event)}"

    def link(self, mean: Array) -> Array:
        return special.logit(mean)

    def working_weights(self, eta: Array) -> Array:
        rarer = special.expit(-np.abs(eta))
        return rarer * (1 - rarer)

    def pearson(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return sign * np.exp(np.minimum(-sign * eta / 2, 300))

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return -2 * special.log_expit((2 * y - 1) * eta)

    def log_likelihood(self, y: Array, eta: Array, weights: Array | None) -> float:
        return -float(self.unit_deviance(y, eta).sum()) / 2

    def r_squared(self, y: Array, mean: Array, deviance: float, null: float, df: tuple[int, int]) -> dict[str, float]:
        cox_snell = -np.expm1((deviance - null) / len(y))
        return {
            "r2_mcfadden": 1 - deviance / null,
            "r2_cox_snell": cox_snell,
            "r2_nagelkerke": cox_snell / -np.expm1(-null / len(y)),
            "r2_tjur": mean[y == 1].mean() - mean[y == 0].mean(),
        }

    def statsmodels_results(
        self, y: pd.Series, x: pd.DataFrame, weights: Array | None, estimate: Array, root: Array
    ) -> Any:
        from statsmodels.base.model import LikelihoodModelResults
        from statsmodels.discrete import discrete_model

        model = discrete_model.Logit(y, x, check_rank=False)
        fitted = LikelihoodModelResults(model, estimate, root @ root.T)
        fitted.mle_retvals, fitted.mle_settings = {"converged": True}, {"optimizer": "newton"}
        return discrete_model.BinaryResultsWrapper(discrete_model.LogitResults(model, fitted))

    def units_per_parameter(self, y: Array) -> tuple[float, str]:
        events = y.sum()
        return (events, "events") if 2 * events <= len(y) else (len(y) - events, "non-events")

    def chance_of_same_outcome(self, y: Array, mean: Array, scale: float) -> Array:
        return np.where(y == 1, mean, 1 - mean)
