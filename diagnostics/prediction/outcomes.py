"""Predictions beside what happened, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from diagnostics.data.weights import Weights, at, product, times
from diagnostics.errors import DiagnosticsError
from diagnostics.families.outcome import Outcome
from diagnostics.fitting.resampling import Subset
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.prediction import censored, curves, metrics
from diagnostics.prediction.metrics import Metric, Units
from diagnostics.prediction.rows import Learner, Predictions, Predictor, Rows


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A row of trials stands here twice: with its successes and with its failures."""

    positions: Array
    y: Array
    predicted: Array
    guess: Array
    """The prediction that uses no information: the mean of the training rows."""
    cut: Array
    interval: Array | None
    cases: Array | None
    sampling: Array | None
    spells: Array | None = None
    """For times to an event, whose `y` says whether it came by the horizon: what `censored.measured` takes."""

    @classmethod
    def of(cls, rows: Rows, test: Subset, predicted: Predictions, train: Subset, cut: float = 0.5) -> "Outcomes":
        own, y, weights = test.weights(rows.weights).individuals(rows.y[test.rows])
        if spells := rows.problem.spells:
            (had, known), tested = rows.by_the_horizon, spells.take(test.rows)
            chances = times(known[train.rows], train.weights(rows.weights).mass)
            guess = np.full(len(y), had[train.rows] @ chances / max(chances.sum(), 1e-300))
            # Rows are ranked only against those that the same fit predicted.
            rivals = tested.stratum + len(spells.strata) * test.rows[0]
            start = np.full(len(y), -1.0) if tested.start is None else tested.start
            timed = np.column_stack([start, tested.stop, y, rivals, known[test.rows]])
            return cls(
                test.rows,
                had[test.rows],
                predicted.mean,
                guess,
                0 * guess,
                None,
                weights.cases,
                weights.sampling,
                timed,
            )
        columns = predicted.mean[own], _guess(rows, test.rows[own], train), np.full(len(own), cut)
        return cls(test.rows[own], y, *columns, at(predicted.interval, own), weights.cases, weights.sampling)

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]

    @property
    def mass(self) -> Array | None:
        return product(self.cases, self.sampling)

    @property
    def inefficiency(self) -> float:
        return Weights(sampling=self.sampling).inefficiency

    @property
    def prevalence(self) -> float:
        return float(np.average(self.y, weights=self.mass))

    @property
    def called(self) -> Array:
        return 1.0 * (self.predicted.argmax(axis=1) if self.predicted.ndim > 1 else self.predicted >= self.cut)

    def units(self, rows: Rows, are_new: bool = False) -> Units:
        """Of a separate test set no design is known."""
        blocks, survey = (None, None) if are_new else (rows.dependence.blocks, rows.dependence.survey)
        by_row = None if rows.weights.trials is None else self.positions
        return Units(
            by_row if blocks is None else blocks[self.positions], self.cases, survey and survey.take(self.positions)
        )


def _guess(rows: Rows, positions: Array, train: Subset) -> Array:
    y, mass, classes = rows.y[train.rows], train.weights(rows.weights).mass, len(rows.model.outcome.labels)
    if classes > 2:
        counts = np.bincount(y.astype(int), mass, classes)
        return np.tile(counts / counts.sum(), (len(positions), 1))
    mean, offset, link = np.average(y, weights=mass), rows.problem.offset, rows.model.family.link
    if offset is None:
        return np.full(len(positions), mean)
    # The constant that, beside the offset, gives the training rows their mean.
    level = link.predictor(mean) - np.average(offset[train.rows], weights=mass)
    for _ in range(8):
        level += link.predictor(mean) - link.predictor(np.average(link.mean(level + offset[train.rows]), weights=mass))
    return link.mean(level + offset[positions])


def learnt(rows: Rows, learner: Learner, train: Subset, cut: float | None) -> tuple[Predictor, float]:
    """With the threshold, which is learnt too if it is None."""
    outcome = rows.model.outcome
    if rows.size(train) < 2 or (outcome.labels and not rows.varies(train)):
        raise DiagnosticsError("There are too few rows, or too few in one class, to hold any out for testing.")
    if not rows.y[train.rows].any():
        raise DiagnosticsError("There are too few rows above zero to hold any out for testing.")
    predictor = learner(train)
    if cut is None and outcome.has_event:
        own = Outcomes.of(rows, train, predictor(train.rows), train)
        cut = curves.youden_threshold(own.y, own.predicted, own.mass)
    return predictor, 0.5 if cut is None else cut


def tested_on(rows: Rows, learner: Learner, train: Subset, test: Subset) -> Outcomes:
    return Outcomes.of(rows, test, learnt(rows, learner, train, 0.5)[0](test.rows), train)


def measure(model: Model, outcomes: Outcomes) -> dict[str, Metric]:
    y, predicted, mass = outcomes.y, outcomes.predicted, outcomes.mass
    if outcomes.spells is not None:
        return censored.measured(outcomes.spells, y, predicted, mass)
    if model.outcome.has_event:
        return metrics.for_risks(y, predicted, outcomes.called, mass)
    if model.outcome.labels:
        return metrics.for_classes(y, predicted, mass)
    found = metrics.for_numbers(y, predicted, mass, outcomes.interval)
    if judge := model.family.judged_by():
        found[judge[0]] = metrics.mean_deviance(judge[1], y, predicted, mass)
    return found


def main_metric(outcome: Outcome) -> str:
    """The loss by which models are compared."""
    return "discordance" if outcome.statuses else "log_loss" if outcome.labels else "rmse"


def main_loss(outcome: Outcome, outcomes: Outcomes) -> Metric:
    if outcomes.spells is not None:
        ranked = censored.measured(outcomes.spells * [1, 1, 1, 1, 0], outcomes.y, outcomes.predicted, outcomes.mass)[
            "concordance"
        ]
        return Metric(1 - ranked.estimate, -ranked.influence, "unit")
    if outcome.labels:
        return metrics.log_loss(outcomes.y, outcomes.predicted, outcomes.mass)
    return metrics.squared_errors(outcomes.y, outcomes.predicted, outcomes.mass)["rmse"]
