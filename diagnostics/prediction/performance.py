"""How well a model predicted rows that it had not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.weights import times
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.resampling import Subset
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered
from diagnostics.prediction import curves, metrics, sentences
from diagnostics.prediction.metrics import Metric, Units
from diagnostics.prediction.outcomes import Outcomes, main_loss, main_metric, measure
from diagnostics.prediction.rows import Learner, Rows
from diagnostics.prediction.splits import Splits
from diagnostics.runtime.processes import shared_out
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.text.display import Displayed
from diagnostics.text.plain import plain

LEARNING_CURVE_STEPS, LEARNING_CURVE_ROWS = 6, 50_000


def _growing(rows: Rows, train: Subset, sizes: list[int], rng: np.random.Generator) -> dict[int, Subset]:
    """A random part of the training rows, or of their cases, at each size."""
    if (cases := train.weights(rows.weights).cases) is None:
        shuffled = rng.permutation(train.rows)
        return {size: Subset(shuffled[:size]) for size in sizes}
    return {
        size: Subset.holding(train.rows, rng.binomial(cases.astype(np.int64), size / cases.sum())) for size in sizes
    }


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Displayed):
    """Out-of-sample performance."""

    rows: Rows
    make_learner: Callable[[], Learner]
    splits: Splits
    tested: Outcomes
    trained: Outcomes
    units: Units
    threshold_text: str
    free_cores: Callable[[], int]
    optimism: dict[str, float] | None = None

    @property
    def regression(self) -> Model:
        return self.rows.model

    @property
    def method(self) -> str:
        return self.splits.description

    @property
    def main_metric(self) -> str:
        """The loss by which models are compared."""
        return main_metric(self.regression.outcome)

    @cached_property
    def measured(self) -> dict[str, Metric]:
        return measure(self.regression, self.tested)

    @cached_property
    @one_blas_thread()
    def metrics(self) -> pd.DataFrame:
        """Each metric with its 95% interval, its value without information, and its value on the training rows."""
        baseline, training = self._baseline(), measure(self.regression, self.trained)
        table = pd.DataFrame(
            [
                (metric.estimate, *metric.interval(self.units), baseline.get(name, np.nan), training[name].estimate)
                for name, metric in self.measured.items()
            ],
            columns=["estimate", "conf_low", "conf_high", "baseline", "training"],
            index=pd.Index(list(self.measured), name="metric"),
        )
        if self.optimism:
            corrected = ["estimate", "conf_low", "conf_high"]
            table[corrected] = table[corrected].sub(pd.Series(self.optimism), axis=0)
        return table

    def _baseline(self) -> dict[str, float]:
        blind = replace(self.tested, predicted=self.tested.guess, interval=None)
        if not self.regression.outcome.has_event:
            found = {name: metric.estimate for name, metric in measure(self.regression, blind).items()}
            return {name: value for name, value in found.items() if not name.startswith("calibration")} | {"auc": 0.5}
        scores = metrics.losses(blind.y, blind.guess, blind.mass) | metrics.decisions(
            blind.y, 1.0 * (blind.guess > 0.5), blind.mass
        )
        return {"auc": 0.5, "average_precision": blind.prevalence} | {
            name: metric.estimate for name, metric in scores.items()
        }

    @property
    def summary(self) -> str:
        text = sentences.performance(self.regression, self.metrics, self.tested, self.threshold_text)
        is_seen = self.regression.spec.mended and len(self.rows.y) <= self.regression.rows_estimated
        return f"{text} {sentences.MENDING_IS_NOT_REPEATED}" if is_seen else text

    @property
    def overfitting(self) -> str:
        """A sentence on over- or underfitting."""
        return sentences.overfitting(self.regression, self.metrics)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each tested row's outcome and its prediction, on the user's index."""
        order = np.argsort(self.tested.positions, kind="stable")
        columns = {"observed": self.tested.y[order], "predicted": self.tested.predicted[order]}
        if self.tested.predicted.ndim > 1:
            labels, chances = np.array(self.regression.outcome.labels), columns["predicted"]
            columns = {"observed": labels[columns["observed"].astype(int)], "predicted": labels[chances.argmax(axis=1)]}
            columns |= {f"probability: {label}": chances[:, k] for k, label in enumerate(labels)}
        if self.tested.spells is not None:
            columns["observed"] = np.where(self.tested.spells[order, -1] > 0, columns["observed"], np.nan)
        columns |= {} if self.tested.cases is None else {"cases": self.tested.cases[order].astype(int)}
        return pd.DataFrame(columns, index=self.rows.frame.index[self.tested.positions[order]])

    def _risks(self) -> tuple[Array, Array, Array | None]:
        if (spells := self.tested.spells) is not None and (known := spells[:, -1] > 0).any():
            return self.tested.y[known], self.tested.predicted[known], times(spells[:, -1], self.tested.mass)[known]
        if not self.regression.outcome.has_event:
            raise DiagnosticsError("This needs an outcome with two classes, or a risk by a horizon.")
        if np.ptp(self.tested.y) == 0:
            raise DiagnosticsError("The test rows hold only one class.")
        return self.tested.y, self.tested.predicted, self.tested.mass

    @property
    def confusion(self) -> pd.DataFrame:
        """Observed classes in rows, predicted ones in columns."""
        from sklearn.metrics import confusion_matrix

        labels = self.regression.outcome.labels
        if not labels:
            raise DiagnosticsError("A confusion matrix needs an outcome of classes.")
        counts = confusion_matrix(
            self.tested.y, self.tested.called, labels=range(len(labels)), sample_weight=self.tested.mass
        )
        return pd.DataFrame(
            counts.round().astype(int), pd.Index(labels, name="observed"), pd.Index(labels, name="predicted")
        )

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
        return curves.calibration_curve(*self._risks(), self.tested.inefficiency)

    @property
    def decision_curve(self) -> pd.DataFrame:
        return curves.decision_curve(*self._risks())

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        """What each threshold would do. `youden` marks the best sum of sensitivity and specificity."""
        y, risk, mass = self._risks()
        best, (low, high) = curves.youden_threshold(y, risk, mass), Ordered.of(risk, mass).quantiles([0.1, 0.995])
        steps = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
        steps = steps[(steps == 0.5) | ((steps > low) & (steps < high))]
        table = curves.threshold_table(
            y, risk, mass, np.unique(np.r_[steps[steps >= min(self.tested.prevalence, 0.3) / 4], best])
        )
        return table.assign(youden=table.index == best)

    @property
    def has_learning_curve(self) -> bool:
        return not (self.optimism or self.regression.groupings or self.regression.is_timed)

    @cached_property
    @one_blas_thread()
    def learning_curve(self) -> pd.DataFrame:
        """The main loss on training and on test rows, against the number of training rows."""
        rows, rng = self.rows, np.random.default_rng(self.regression.spec.seed)
        pairs = self.splits.pairs[-1:] if len(rows.y) > LEARNING_CURVE_ROWS else self.splits.pairs[-5:]
        if self.optimism:
            raise DiagnosticsError("A learning curve needs test rows; use method='cv'.")
        if self.regression.groupings:
            raise DiagnosticsError("A learning curve takes rows at random, which would break up the groups.")
        learner, most = self.make_learner(), min(min(rows.size(train) for train, _ in pairs), LEARNING_CURVE_ROWS)
        fewest = min(max(most // 20, 4 * len(rows.problem.layout.names), 20), most)
        every = np.unique(np.geomspace(fewest, most, LEARNING_CURVE_STEPS).round().astype(int)).tolist()
        trains = [_growing(rows, train, every, rng) for train, _ in pairs]
        tests = [test.some(slice(None, None, max(1, len(test.rows) // LEARNING_CURVE_ROWS))) for _, test in pairs]
        sizes = [size for size in every if all(rows.varies(train[size]) for train in trains)]

        def losses(size: int) -> list[float]:
            learnt = [(learner(train[size]), train[size]) for train in trains]
            sides = (
                [
                    Outcomes.of(rows, each, predict(each.rows), train)
                    for (predict, train), each in zip(learnt, side, strict=True)
                ]
                for side in ([train for _, train in learnt], tests)
            )
            return [main_loss(self.regression.outcome, Outcomes.joined(side)).estimate for side in sides]

        cells = min(most, len(rows.y)) * rows.problem.x.shape[1]
        found = dict(zip(sizes, shared_out(losses, sizes, "Learning curve", cells, self.free_cores), strict=True))
        return pd.DataFrame(list(found.values()), pd.Index(list(found), name="rows"), ["training", "test"])

    def to_dict(self) -> dict[str, Any]:
        content = {
            "method": self.method,
            "summary": self.summary,
            "overfitting": self.overfitting,
            "metrics": self.metrics,
        }
        if self.regression.outcome.labels:
            content |= {
                "classes": self.regression.outcome.labels,
                "confusion": self.confusion.to_numpy(),
                "per_class": self.per_class,
            }
        if self.regression.outcome.has_event and np.ptp(self.tested.y) > 0:
            content |= {"thresholds": self.thresholds, "calibration": self.calibration}
        if (spells := self.regression.design.spells) and "brier" in self.metrics.index:
            content |= {"horizon": spells.horizon, "calibration": self.calibration}
        return plain(content)

    def blocks(self) -> list[str | pd.DataFrame]:
        return [f"By {self.method}. {self.summary} {self.overfitting}", self.metrics]
