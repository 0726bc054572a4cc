"""How well a model predicted rows that it had not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.display import Displayed
from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.prediction import curves, metrics, sentences
from diagnostics.prediction.metrics import Metric
from diagnostics.prediction.rows import Learner, Rows
from diagnostics.prediction.splits import Splits
from diagnostics.processes import shared_out
from diagnostics.threads import one_blas_thread

LEARNING_CURVE_STEPS, LEARNING_CURVE_ROWS = 6, 50_000


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Predictions beside what happened."""

    positions: Array
    y: Array
    predicted: Array
    guess: Array
    """The prediction that uses no information: the mean of the training rows."""
    cut: Array
    interval: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]

    def take(self, rows: Array) -> "Outcomes":
        columns = (getattr(self, field.name) for field in fields(self))
        return Outcomes(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]

    @property
    def called(self) -> Array:
        return 1.0 * (self.predicted.argmax(axis=1) if self.predicted.ndim > 1 else self.predicted >= self.cut)


def measure(model: Model, outcomes: Outcomes) -> dict[str, Metric]:
    if model.family.is_binary:
        return metrics.for_risks(outcomes.y, outcomes.predicted, outcomes.called)
    if model.outcome.labels:
        return metrics.for_classes(outcomes.y, outcomes.predicted)
    found = metrics.for_numbers(outcomes.y, outcomes.predicted, outcomes.interval)
    return found if model.family.has_scale else found | metrics.for_counts(outcomes.y, outcomes.predicted)


def main_loss(model: Model, y: Array, predicted: Array) -> tuple[str, Metric]:
    """The proper score by which models are compared."""
    if model.outcome.labels:
        return "log_loss", metrics.log_loss(y, predicted)
    return "rmse", metrics.squared_errors(y, predicted)["rmse"]


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Displayed):
    """Out-of-sample performance."""

    _rows: Rows
    _learner: Learner
    _splits: Splits
    _tested: Outcomes
    _trained: Outcomes
    _groups: Array | None
    _threshold_text: str
    _free_cores: Callable[[], int]
    _optimism: dict[str, float] | None = None

    @property
    def _model(self) -> Model:
        return self._rows.model

    @property
    def method(self) -> str:
        return self._splits.description

    @property
    def main_metric(self) -> str:
        """The loss by which models are compared."""
        return "log_loss" if self._model.outcome.labels else "rmse"

    @cached_property
    def _measured(self) -> dict[str, Metric]:
        return measure(self._model, self._tested)

    @cached_property
    @one_blas_thread()
    def metrics(self) -> pd.DataFrame:
        """Each metric with its 95% interval, its value without information, and its value on the training rows."""
        baseline, training = self._baseline(), measure(self._model, self._trained)
        table = pd.DataFrame(
            [
                (metric.estimate, *metric.interval(self._groups), baseline.get(name, np.nan), training[name].estimate)
                for name, metric in self._measured.items()
            ],
            columns=["estimate", "conf_low", "conf_high", "baseline", "training"],
            index=pd.Index(list(self._measured), name="metric"),
        )
        if self._optimism:
            corrected = ["estimate", "conf_low", "conf_high"]
            table[corrected] = table[corrected].sub(pd.Series(self._optimism), axis=0)
        return table

    def _baseline(self) -> dict[str, float]:
        blind = replace(self._tested, predicted=self._tested.guess, interval=None)
        if not self._model.family.is_binary:
            found = {name: metric.estimate for name, metric in measure(self._model, blind).items()}
            return found | {"auc": 0.5}
        scores = metrics.losses(blind.y, blind.guess) | metrics.decisions(blind.y, 1.0 * (blind.guess > 0.5))
        return {"auc": 0.5, "average_precision": blind.y.mean()} | {
            name: metric.estimate for name, metric in scores.items()
        }

    @property
    def summary(self) -> str:
        return sentences.performance(
            self._model, self.metrics, self._tested.y, self._tested.called, self._threshold_text
        )

    @property
    def overfitting(self) -> str:
        """A sentence on over- or underfitting."""
        return sentences.overfitting(self._model, self.metrics)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each tested row's outcome and its prediction, on the user's index."""
        order = np.argsort(self._tested.positions)
        columns = {"observed": self._tested.y[order], "predicted": self._tested.predicted[order]}
        if self._tested.predicted.ndim > 1:
            labels, chances = np.array(self._model.outcome.labels), columns["predicted"]
            columns = {"observed": labels[columns["observed"].astype(int)], "predicted": labels[chances.argmax(axis=1)]}
            columns |= {f"probability: {label}": chances[:, k] for k, label in enumerate(labels)}
        return pd.DataFrame(columns, index=self._rows.frame.index[self._tested.positions[order]])

    def _risks(self) -> tuple[Array, Array]:
        if not self._model.family.is_binary:
            raise DiagnosticsError("This needs an outcome with two classes.")
        if np.ptp(self._tested.y) == 0:
            raise DiagnosticsError("The test rows hold only one class.")
        return self._tested.y, self._tested.predicted

    @property
    def confusion(self) -> pd.DataFrame:
        """Observed classes in rows, predicted ones in columns."""
        from sklearn.metrics import confusion_matrix

        labels = self._model.outcome.labels
        if not labels:
            raise DiagnosticsError("A confusion matrix needs an outcome of classes.")
        counts = confusion_matrix(self._tested.y, self._tested.called, labels=range(len(labels)))
        return pd.DataFrame(counts, pd.Index(labels, name="observed"), pd.Index(labels, name="predicted"))

    @property
    def per_class(self) -> pd.DataFrame:
        counts = self.confusion
        right, observed, called = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
        table = {
            "precision": right / called,
            "recall": right / observed,
            "f1": 2 * right / (observed + called),
            "rows": observed,
        }
        return pd.DataFrame(table).rename_axis("class")

    @property
    def roc(self) -> pd.DataFrame:
        return curves.roc(*self._risks())

    @property
    def precision_recall(self) -> pd.DataFrame:
        return curves.precision_recall(*self._risks())

    @property
    def calibration(self) -> pd.DataFrame:
        return curves.calibration_curve(*self._risks())

    @property
    def decision_curve(self) -> pd.DataFrame:
        return curves.decision_curve(*self._risks())

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        """What each threshold would do. `youden` marks the best sum of sensitivity and specificity."""
        y, risk = self._risks()
        best = curves.youden_threshold(y, risk)
        steps = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
        steps = steps[(steps == 0.5) | ((steps > np.quantile(risk, 0.1)) & (steps < np.quantile(risk, 0.995)))]
        table = curves.threshold_table(y, risk, np.unique(np.r_[steps[steps >= min(y.mean(), 0.3) / 4], best]))
        return table.assign(youden=table.index == best)

    @cached_property
    @one_blas_thread()
    def learning_curve(self) -> pd.DataFrame:
        """The main loss on training and on test rows, against the number of training rows."""
        rows, rng = self._rows, np.random.default_rng(self._model.spec.seed)
        pairs = self._splits.pairs[-1:] if len(rows.y) > LEARNING_CURVE_ROWS else self._splits.pairs[-5:]
        if self._optimism:
            raise DiagnosticsError("A learning curve needs test rows; use method='cv'.")
        most = min(min(len(train) for train, _ in pairs), LEARNING_CURVE_ROWS)
        fewest = min(max(most // 20, 4 * len(rows.problem.layout.names), 20), most)
        shuffled = [
            (rng.permutation(train), test[:: max(1, len(test) // LEARNING_CURVE_ROWS)]) for train, test in pairs
        ]
        every = np.unique(np.geomspace(fewest, most, LEARNING_CURVE_STEPS).round().astype(int)).tolist()
        sizes = [size for size in every if all(np.ptp(rows.y[train[:size]]) > 0 for train, _ in shuffled)]

        def losses(size: int) -> list[float]:
            predictors = [self._learner(train[:size]) for train, _ in shuffled]
            return [
                main_loss(
                    self._model,
                    np.concatenate([rows.y[each] for each in side]),
                    np.concatenate([predict(each).mean for predict, each in zip(predictors, side, strict=True)]),
                )[1].estimate
                for side in ([train[:size] for train, _ in shuffled], [test for _, test in shuffled])
            ]

        cells = most * rows.problem.x.shape[1]
        found = dict(zip(sizes, shared_out(losses, sizes, "Learning curve", cells, self._free_cores), strict=True))
        return pd.DataFrame(list(found.values()), pd.Index(list(found), name="rows"), ["training", "test"])

    def to_dict(self) -> dict[str, Any]:
        from diagnostics.views.json import plain

        content = {
            "method": self.method,
            "summary": self.summary,
            "overfitting": self.overfitting,
            "metrics": self.metrics,
        }
        if self._model.outcome.labels:
            content |= {
                "classes": self._model.outcome.labels,
                "confusion": self.confusion.to_numpy(),
                "per_class": self.per_class,
            }
        if self._model.family.is_binary and np.ptp(self._tested.y) > 0:
            content |= {"thresholds": self.thresholds, "calibration": self.calibration}
        return plain(content)

    def _blocks(self) -> list[str | pd.DataFrame]:
        return [f"By {self.method}. {self.summary} {self.overfitting}", self.metrics]
