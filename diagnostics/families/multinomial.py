"""Multinomial logistic regression: the log-odds of each class against a reference class."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.layout import Layout
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import COMMON_CHECKS, Coding, Contrast, Outcome, SeveralClasses
from diagnostics.threads import quietly
from diagnostics.wording import listing, quoted

MOST_CLASSES = 30


def classes_of(name: str, value: Value, family: str) -> Labels:
    classes = Labels.of(value)
    if not 2 < len(classes.levels) <= MOST_CLASSES:
        raise DiagnosticsError(
            f"The {family} family needs an outcome with 3 to {MOST_CLASSES} classes, and {quoted(name)} has "
            f"{len(classes.levels):,}: {listing(map(quoted, classes.levels))}."
        )
    return classes


class Multinomial(SeveralClasses):
    name = "multinomial"
    title = "Multinomial logistic regression"
    checks = (*COMMON_CHECKS, "separation", "goodness_of_fit")
    options = ("reference", "levels")
    ratio_name = "relative risk ratio"

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        classes = classes_of(name, value, self.name)
        levels = coding.levels or classes.levels
        first = levels[0] if coding.reference is None else classes.levels[classes.code_of(coding.reference)]
        classes = classes.recoded((first, *(level for level in levels if level != first)))
        return Outcome(name, classes.codes.astype(float), classes.levels)

    def layout(self, outcome: Outcome, names: tuple[str, ...], free: list[int]) -> Layout:
        others = outcome.labels[1:]
        return Layout(
            tuple(f"{label}: {name}" for label in others for name in names),
            np.tile(np.arange(len(names)), len(others)),
            np.repeat(np.eye(len(others)), len(names), axis=0),
        )

    def mean(self, eta: Array) -> Array:
        return special.softmax(np.array([np.zeros(len(eta)), *eta.T]), axis=0).T

    def null_predictors(self, y: Array, classes: int) -> Array:
        counts = np.maximum(np.bincount(y.astype(int), minlength=classes), 0.5)
        return np.log(counts[1:] / counts[0])

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        chances, m = self.mean(eta)[:, 1:], eta.shape[1]
        pairs = {(j, k): chances[:, j] * ((j == k) - chances[:, k]) for j in range(m) for k in range(j, m)}
        return (y == np.arange(1, m + 1)[:, None]).T - chances, pairs

    def margins(self, y: Array, classes: int) -> tuple[Array, Array, Array]:
        rows, rivals = np.nonzero(y[:, None] != np.arange(classes))
        return rows, rivals, (np.eye(classes)[y[rows].astype(int)] - np.eye(classes)[rivals])[:, 1:]

    def contrasts(self, outcome: Outcome, apart: Array) -> list[Contrast]:
        """Each class against the commonest, among the rows of those two (Begg and Gray 1984)."""
        y, labels = outcome.y, outcome.labels
        pivot = int(np.argmax(np.bincount(y.astype(int)) * ~apart))
        return [
            Contrast(
                f"{quoted(label)} against {quoted(labels[pivot])}",
                1.0 * (y == k),
                (y == k) | (y == pivot),
                (labels[pivot], label),
            )
            for k, label in enumerate(labels)
            if k != pivot
        ]

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        own, reference = outcome.labels[1 + int(loading.argmax())], outcome.labels[0]
        return f"the odds that {outcome.name} is {quoted(own)} rather than {quoted(reference)}"

    def statsmodels_results(self, y: pd.Series, x: pd.DataFrame, estimate: Array, covariance: Array) -> Any:
        from statsmodels.discrete.discrete_model import MNLogit

        with quietly():
            results = MNLogit(y, x, check_rank=False).fit(estimate, maxiter=0, disp=False, skip_hessian=True)
        results._results.normalized_cov_params = covariance
        results._results.mle_retvals["converged"] = True
        return results
