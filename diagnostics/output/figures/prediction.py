"""Figures of out-of-sample performance."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from diagnostics.data.weights import at
from diagnostics.numerics.arrays import Array
from diagnostics.output.figures import style
from diagnostics.output.figures.sheet import Sheet
from diagnostics.output.figures.style import BLUE, GREY, ORANGE
from diagnostics.prediction import curves
from diagnostics.prediction.performance import Prediction
from diagnostics.text.formats import heading
from diagnostics.text.wording import label as as_label


def roc(prediction: Prediction, ax: Axes) -> None:
    curve = prediction.roc
    ax.plot(curve["false_positive_rate"], curve["true_positive_rate"], color=BLUE)
    style.diagonal(ax)
    style.label_axes(ax, "1 − specificity", "Sensitivity", "ROC curve")


def precision_recall(prediction: Prediction, ax: Axes) -> None:
    curve = prediction.precision_recall
    ax.plot(curve["recall"], curve["precision"], color=BLUE)
    style.reference(ax, y=prediction.tested.prevalence)
    ax.set_ylim(0, 1.03)
    style.label_axes(ax, "Recall", "Precision", "Precision and recall")


def calibration(prediction: Prediction, ax: Axes) -> None:
    curve = prediction.calibration
    style.with_bars(ax, curve["predicted"], curve["observed"], curve["conf_low"], curve["conf_high"])
    top = min(1.03, 1.1 * max(curve["predicted"].max(), curve["conf_high"].max()))
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
    style.diagonal(ax)
    style.label_axes(ax, "Predicted risk", "Observed frequency", "Calibration")


def risks_by_outcome(prediction: Prediction, ax: Axes) -> None:
    tested = prediction.tested
    edges = np.linspace(0, min(1.0, 1.05 * tested.predicted.max()), 25)
    for k, (colour, _, dash) in enumerate(style.SERIES[:2]):
        counts = np.histogram(tested.predicted[tested.y == k], edges, weights=at(tested.mass, tested.y == k))[0]
        ax.stairs(
            counts / counts.sum(), edges, color=colour, linestyle=dash, linewidth=1.2, label=("non-events", "events")[k]
        )
    style.label_axes(ax, "Predicted risk", "Share of the class", "Risk by outcome")


def decision_curve(prediction: Prediction, ax: Axes) -> None:
    curve, top = prediction.decision_curve, prediction.tested.prevalence
    ax.plot(curve["model"], color=BLUE, label="the model")
    ax.plot(curve["treat_all"], "--", color=ORANGE, label="act on all")
    style.reference(ax, y=0, colour=GREY, dash="-")
    ax.set_ylim(-0.15 * top, 1.1 * top)
    style.label_axes(ax, "Threshold", "Net benefit", "Decision curve")


def learning_curve(prediction: Prediction, ax: Axes) -> None:
    curve = prediction.learning_curve
    if len(curve) < 2:
        return style.message(ax, "Too few rows for a learning curve.")
    for name, (colour, marker, dash) in zip(("test", "training"), style.SERIES, strict=False):
        ax.plot(curve[name], color=colour, marker=marker, linestyle=dash, label=name)
    style.logarithmic(ax)
    return style.label_axes(ax, "Training rows", heading(prediction.main_metric), "Learning curve")


def observed_against_predicted(prediction: Prediction, ax: Axes) -> None:
    tested = prediction.tested
    style.cloud(ax, tested.predicted, tested.y, prediction.rows.frame.index[tested.positions], BLUE)
    style.diagonal(ax)
    style.label_axes(ax, "Predicted", "Observed", prediction.regression.named(prediction.regression.outcome.name))


def _each_class(prediction: Prediction) -> Iterator[tuple[Array, Array, dict[str, Any]]]:
    tested, labels = prediction.tested, prediction.regression.outcome.labels
    chances = (
        tested.predicted if tested.predicted.ndim > 1 else np.column_stack([1 - tested.predicted, tested.predicted])
    )
    for k, (label, (colour, _, dash)) in enumerate(zip(labels, style.SERIES, strict=False)):
        if 0 < np.mean(tested.y == k) < 1:
            yield (
                1.0 * (tested.y == k),
                chances[:, k],
                {"color": colour, "linestyle": dash, "label": " " + style.text(label, 10, others=labels)},
            )


def roc_by_class(prediction: Prediction, ax: Axes) -> None:
    for y, risk, look in _each_class(prediction):
        curve = curves.roc(y, risk, prediction.tested.mass)
        ax.plot(curve["false_positive_rate"], curve["true_positive_rate"], **look)
    style.diagonal(ax)
    style.label_axes(ax, "1 − specificity", "Sensitivity", "ROC curves")


def calibration_by_class(prediction: Prediction, ax: Axes) -> None:
    for y, risk, look in _each_class(prediction):
        curve = curves.calibration_curve(y, risk, prediction.tested.mass)
        ax.plot(curve["predicted"], curve["observed"], marker=".", **look)
    style.diagonal(ax)
    style.label_axes(ax, "Predicted probability", "Observed frequency", "Calibration")


def performance(prediction: Prediction) -> Sheet | None:
    if spells := prediction.regression.design.spells:
        caption = f"The risk by {as_label(spells.horizon)}, allowing for censoring. Points should lie on the line."
        return Sheet([partial(calibration, prediction)], caption) if "brier" in prediction.metrics.index else None
    learning = [learning_curve] * prediction.has_learning_curve
    more = " More rows would help only while the learning curves are still apart." if len(learning) else ""
    if prediction.regression.outcome.has_event and np.ptp(prediction.tested.y) > 0:
        plots = [roc, precision_recall, calibration, risks_by_outcome, decision_curve, *learning]
        caption = (
            "Performance on test rows. The ROC and precision curves should rise above their dashed lines, which are "
            "chance; the calibration points should lie on theirs; the two classes' risks should lie apart; and the "
            "model is worth using at thresholds where its net benefit beats both acting on all and zero."
        )
    elif prediction.regression.outcome.labels:
        plots = [roc_by_class, calibration_by_class, *learning]
        caption = (
            "Performance on test rows, each class against the rest. The ROC curves should rise above the dashed line, "
            "and the calibration curves should follow it."
        )
    else:
        plots = [observed_against_predicted, *learning]
        caption = "Performance on test rows. The points should scatter evenly about the dashed line."
    return Sheet(
        [partial(plot, prediction) for plot in plots], caption + more, panel_height=1.75 if len(plots) > 3 else 2.0
    )
