"""Ordinal logistic regression, with the signs and thresholds of R's MASS::polr."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.weights import Weights, at
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.layout import Layout
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption, Counterpart
from diagnostics.families.classes import SeveralClasses, classes_of, single_cases
from diagnostics.families.outcome import Coding, Contrast, Outcome
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import listing, quoted


def boundaries(outcome: Outcome) -> list[str]:
    return [f"{lower}|{upper}" for lower, upper in pairwise(outcome.labels)]


@dataclass(frozen=True)
class Ordinal(SeveralClasses):
    """Each linear predictor is the log-odds of lying above one boundary."""

    name = "ordinal"
    title = "Ordinal logistic regression"
    assumes = SeveralClasses.assumes | {Assumption.PROPORTIONAL_ODDS}
    options = ("levels", "nonproportional")
    ratio_name = "odds ratio"

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        classes = classes_of(name, value, self.name)
        if coding.levels is None and isinstance(value, Labels):
            raise DiagnosticsError(
                f"The order of {listing(map(quoted, classes.levels), limit=10)} in {quoted(name)} is not known. "
                "List them from lowest to highest in `levels`."
            )
        classes = classes.recoded(coding.levels or classes.levels)
        return Outcome(name, classes.codes.astype(float), classes.levels)

    def coefficients(self, outcome: Outcome, names: tuple[str, ...], free: list[int]) -> Layout:
        cuts = boundaries(outcome)
        each = np.eye(len(cuts))
        entries: list[tuple[str, int, Array]] = []
        for column, name in enumerate(names[1:], 1):
            by_boundary = [(f"{name} at {cut}", column, row) for cut, row in zip(cuts, each, strict=True)]
            entries += by_boundary if column in free else [(name, column, np.ones(len(cuts)))]
        entries += [(cut, 0, -row) for cut, row in zip(cuts, each, strict=True)]
        labels, columns, loadings = zip(*entries, strict=True)
        return Layout(labels, np.array(columns), np.array(loadings))

    def mean(self, eta: Array) -> Array:
        chances, above, below = np.empty((eta.shape[1] + 1, len(eta))), tails.expit(eta.T), tails.expit(-eta.T)
        chances[0], chances[-1] = below[0], above[-1]
        # The product form keeps small probabilities exact. Lines that cross would make one negative.
        chances[1:-1] = above[:-1] * below[1:] * np.abs(np.expm1(np.diff(eta.T, axis=0).clip(-np.inf, 0)))
        return chances.T

    def null_predictors(self, counts: Array) -> Array:
        return special.logit(1 - np.cumsum(counts)[:-1] / counts.sum())

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        m = eta.shape[1]
        own = np.maximum(self.mean(eta)[np.arange(len(y)), y.astype(int)], 1e-100)
        sign = (1.0 * (y == np.arange(1, m + 1)[:, None]) - (y == np.arange(m)[:, None])).T
        score = sign * tails.expit(eta) * tails.expit(-eta) / own[:, None]
        pairs = {(j, j): score[:, j] * (score[:, j] + np.tanh(eta[:, j] / 2)) for j in range(m)}
        return score, pairs | {(j, j + 1): score[:, j] * score[:, j + 1] for j in range(m - 1)}

    def margins(self, y: Array, classes: int) -> tuple[Array, Array, Array]:
        rows, rivals = np.nonzero(np.abs(y[:, None] - np.arange(classes)) == 1)
        own = y[rows].astype(int)
        return rows, rivals, np.eye(classes - 1)[np.minimum(own, rivals)] * (own - rivals)[:, None]

    def contrasts(self, outcome: Outcome, weights: Weights, apart: Array) -> list[Contrast]:
        everyone = np.ones(len(outcome.y), dtype=bool)
        return [
            Contrast(
                f"{outcome.name} above {quoted(label)}",
                1.0 * (outcome.y > k),
                everyone,
                (f"up to {label}", f"above {label}"),
            )
            for k, label in enumerate(outcome.labels[:-1])
        ]

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        if loading.all():
            return f"the odds of a higher {outcome.name}"
        return f"the odds that {outcome.name} is above {quoted(outcome.labels[int(loading.argmax())])}"

    def units_per_parameter(self, y: Array, weights: Weights) -> tuple[float, str]:
        """Whitehead's (1993) effective sample size, scaled so that two classes would give about their events."""
        counts = np.bincount(y.astype(int), weights.cases)
        return round(counts.sum() * (1 - np.sum((counts / counts.sum()) ** 3)) / 1.5), "effective events"

    def from_scores(self, outcome: Outcome) -> tuple[list[str], str]:
        titles = [f"above {label}" for label in outcome.labels[:-1]]
        return titles, f"The probability that {outcome.name} is above a class is {self.link.of_a_score}."

    def coding_of(self, outcome: Outcome) -> str:
        return f"the order is {' < '.join(map(quoted, outcome.labels))}"

    def leading_predictor(self, eta: Array) -> Array:
        """The mean over the boundaries."""
        return np.full(eta.shape, 1 / eta.shape[1])

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        slopes, cuts, rows = x.shape[1] - 1, len(y.cat.categories) - 1, single_cases(y, x, weights)
        if len(estimate) != slopes + cuts or slopes == 0:
            raise DiagnosticsError("statsmodels has no ordinal model without predictors or with non-proportional odds.")
        # OrderedModel keeps the first threshold and the logs of the steps to the others.
        steps, jacobian = np.diff(estimate[slopes:]), np.eye(len(estimate))
        jacobian[slopes + 1 :, slopes:] = np.diff(np.eye(cuts), axis=0) / steps[:, None]
        start = np.r_[estimate[: slopes + 1], np.log(steps)]
        model = OrderedModel(y.iloc[rows].cat.as_ordered(), x.iloc[rows, 1:], at(offset, rows), distr="logit")
        return Counterpart(model, {"start_params": start, "method": "bfgs", "disp": False}, start, jacobian)
