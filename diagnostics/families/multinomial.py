"""Multinomial logistic regression: the log-odds of each class against a reference class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.weights import Weights
from diagnostics.design.expressions import Value
from diagnostics.design.layout import Layout
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Counterpart
from diagnostics.families.classes import SeveralClasses, classes_of, single_cases
from diagnostics.families.outcome import Coding, Contrast, Outcome
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import quoted


@dataclass(frozen=True)
class Multinomial(SeveralClasses):
    name = "multinomial"
    title = "Multinomial logistic regression"
    options = ("reference", "levels")
    ratio_name = "relative risk ratio"

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        classes = classes_of(name, value, self.name)
        levels = coding.levels or classes.levels
        first = levels[0] if coding.reference is None else classes.levels[classes.code_of(coding.reference)]
        classes = classes.recoded((first, *(level for level in levels if level != first)))
        return Outcome(name, classes.codes.astype(float), classes.levels)

    def coefficients(self, outcome: Outcome, names: tuple[str, ...], free: list[int]) -> Layout:
        others = outcome.labels[1:]
        return Layout(
            tuple(f"{label}: {name}" for label in others for name in names),
            np.tile(np.arange(len(names)), len(others)),
            np.repeat(np.eye(len(others)), len(names), axis=0),
        )

    def mean(self, eta: Array) -> Array:
        return special.softmax(np.array([np.zeros(len(eta)), *eta.T]), axis=0).T

    def null_predictors(self, counts: Array) -> Array:
        return np.log(counts[1:] / counts[0])

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        chances, m = self.mean(eta)[:, 1:], eta.shape[1]
        pairs = {(j, k): chances[:, j] * ((j == k) - chances[:, k]) for j in range(m) for k in range(j, m)}
        return (y == np.arange(1, m + 1)[:, None]).T - chances, pairs

    def margins(self, y: Array, classes: int) -> tuple[Array, Array, Array]:
        rows, rivals = np.nonzero(y[:, None] != np.arange(classes))
        return rows, rivals, (np.eye(classes)[y[rows].astype(int)] - np.eye(classes)[rivals])[:, 1:]

    def contrasts(self, outcome: Outcome, weights: Weights, apart: Array) -> list[Contrast]:
        """Each class against the commonest, among the rows of those two (Begg and Gray 1984)."""
        y, labels = outcome.y, outcome.labels
        pivot = int(np.argmax(np.bincount(y.astype(int), weights.cases) * ~apart))
        return [
            Contrast(
                f"{quoted(label)} against {quoted(labels[pivot])}",
                1.0 * (y == k),
                (y == k) | (y == pivot),
                (labels[pivot], label),
                int(k > 0) - int(pivot > 0),
            )
            for k, label in enumerate(labels)
            if k != pivot
        ]

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        own, reference = outcome.labels[1 + int(loading.argmax())], outcome.labels[0]
        return f"the odds that {outcome.name} is {quoted(own)} rather than {quoted(reference)}"

    def from_scores(self, outcome: Outcome) -> tuple[list[str], str]:
        return list(outcome.labels[1:]), (
            f"Each class has its own, and that of {quoted(outcome.labels[0])} is 0. A class's probability is "
            "exp(its score), divided by the sum of exp(score) over all classes."
        )

    def coding_of(self, outcome: Outcome) -> str:
        return f"the reference class is {quoted(outcome.labels[0])}"

    def leading_predictor(self, eta: Array) -> Array:
        """The likeliest class's against the reference."""
        return np.eye(eta.shape[1] + 1)[self.mean(eta).argmax(axis=1), 1:]

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.discrete.discrete_model import MNLogit

        if offset is not None:
            raise DiagnosticsError("statsmodels has no multinomial model with an offset.")
        rows = single_cases(y, x, weights)
        model = MNLogit(y.iloc[rows], x.iloc[rows], check_rank=False)
        return Counterpart(model, {"start_params": estimate, "disp": False}, estimate)
