"""Least squares."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import COMMON_CHECKS, Coding, Outcome, SingleIndex
from diagnostics.linalg import summed, weighted_gram
from diagnostics.wording import quoted


class Linear(SingleIndex):
    name = "linear"
    title = "Linear regression"
    checks = (*COMMON_CHECKS, "normality", "heteroskedasticity")
    options = ("weights",)
    estimators = ("ml", "wls", "ar1", "huber", "lad", "percentage", "tls", "ridge", "lasso", "elastic_net")
    has_scale = True
    takes_numbers = True
    extra_parameters = 1
    link_name = "mean"

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        if not isinstance(value, Labels):
            return Outcome(name, value)
        if value.levels == ("False", "True"):
            return Outcome(name, value.codes.astype(float))
        raise DiagnosticsError(f"A linear model needs numbers, and {quoted(name)} holds labels.")

    def maximise(
        self, y: Array, basis: Array, weights: Array | None, start: Array | None, offset: Array | None
    ) -> tuple[Array, bool]:
        from statsmodels.regression.linear_model import OLS

        root = linalg.cholesky(weighted_gram(basis, weights))

        def pull(coefficients: Array) -> Array:
            def part(rows: slice) -> Array:
                left = y[rows] - basis[rows] @ coefficients
                return (left if weights is None else left * weights[rows]) @ basis[rows]

            return summed(part, *basis.shape)

        # The triangular factor has the same least-squares solution as all the rows.
        rotated = linalg.solve_triangular(root, pull(np.zeros(len(root))), trans="T")
        first = OLS(rotated, root, hasconst=False).fit(method="qr")
        # A second pass removes the rounding error, which shows when the outcome's mean is far above its spread.
        return first.params + first.normalized_cov_params @ pull(first.params), True

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def working_weights(self, eta: Array) -> None:
        return None

    def pearson(self, y: Array, eta: Array) -> Array:
        return y - eta

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return (y - eta) ** 2

    def log_likelihood(self, y: Array, eta: Array, weights: Array | None) -> float:
        weights = np.ones(len(y)) if weights is None else weights
        with np.errstate(divide="ignore"):
            variance = np.mean(weights * (y - eta) ** 2)
            return float(np.log(weights).sum() - len(y) * (np.log(2 * np.pi * variance) + 1)) / 2

    def r_squared(self, y: Array, mean: Array, deviance: float, null: float, df: tuple[int, int]) -> dict[str, float]:
        return {"r2": 1 - deviance / null, "r2_adjusted": 1 - (deviance / df[1]) / (null / df[0])}

    def statsmodels_results(
        self, y: pd.Series, x: pd.DataFrame, weights: Array | None, offset: Array | None, estimate: Array, root: Array
    ) -> Any:
        from statsmodels.regression import linear_model

        model = linear_model.OLS(y, x) if weights is None else linear_model.WLS(y, x, weights)
        # Refitting in the user's units would lose the digits that the scaled fit has kept.
        model.rank = len(estimate)
        model.normalized_cov_params = root @ root.T
        model.pinv_wexog = root @ (model.wexog @ root).T
        model.wexog_singular_values = linalg.svdvals(model.wexog)
        kind = linear_model.OLSResults if weights is None else linear_model.RegressionResults
        return linear_model.RegressionResultsWrapper(kind(model, estimate, model.normalized_cov_params))
