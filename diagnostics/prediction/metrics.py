"""Metrics with their intervals.

Each estimate is scikit-learn's. Its interval comes from each row's influence on it, which gives DeLong's interval
for the AUC, allows for related rows when summed within clusters, and gives paired differences by subtraction.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.design.dependence import group_sums
from diagnostics.families import LOGISTIC
from diagnostics.model.fit import Fit
from diagnostics.threads import quietly

Scale = Literal["plain", "unit", "loss", "share", "one minus loss"]
# Risks are kept this far from 0 and 1, so that one confident mistake does not make the log loss infinite.
EDGE = 1e-15


@dataclass(frozen=True, eq=False)
class Metric:
    estimate: float
    influence: Array
    """Each row's part in the estimate's error. They sum to zero."""
    scale: Scale = "plain"
    rows: float = np.nan
    """For a share, its denominator."""

    def error(self, groups: Array | None) -> tuple[float, float]:
        """The standard error and its degrees of freedom."""
        if groups is None:
            return float(np.sqrt(self.influence @ self.influence)), np.inf
        sums = group_sums(self.influence, np.unique(groups, return_inverse=True)[1])
        return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1))), max(len(sums) - 1, 1)

    def interval(self, groups: Array | None = None) -> tuple[float, float]:
        error, df = self.error(groups)
        if not np.isfinite(self.estimate + error):
            return np.nan, np.nan
        if self.scale in ("loss", "one minus loss") and error > 0:
            # A few large errors make the standard error itself uncertain (Satterthwaite).
            squares = (self.influence / error) ** 2
            df = min(df, max(2 * squares.sum() ** 2 / max(np.sum((squares - squares.mean()) ** 2), 1e-300), 3))
        z = float(tails.t_quantile(0.975, df))
        ends = np.array([-z, z])
        if self.scale == "share":
            spread = self.estimate * (1 - self.estimate)
            n = spread / error**2 if spread > 0 and error > 0 else self.rows
            ends = (self.estimate + z * z / (2 * n) + ends * np.sqrt(spread / n + (z / (2 * n)) ** 2)) / (1 + z * z / n)
        elif self.scale == "loss" and self.estimate > 0:
            ends = self.estimate * np.exp(np.clip(ends * error / self.estimate, -50, 50))
        elif self.scale == "one minus loss" and self.estimate < 1:
            ends = 1 - (1 - self.estimate) * np.exp(np.clip(-ends * error / (1 - self.estimate), -50, 50))
        else:
            ends = self.estimate + ends * error
        low, high = np.clip(ends, 0, 1) if self.scale in ("unit", "share") else ends
        return float(low), float(high)

    def minus(self, other: "Metric") -> "Metric":
        return Metric(self.estimate - other.estimate, self.influence - other.influence)


def _mean(estimate: float, values: Array, scale: Scale) -> Metric:
    return Metric(
        float(estimate), (values - values.mean()) / np.sqrt(len(values) * max(len(values) - 1, 1)), scale, len(values)
    )


def _ratio(top: Array, bottom: Array) -> Metric:
    total = bottom.sum()
    if total == 0:
        return Metric(np.nan, np.zeros(len(top)))
    estimate = top.sum() / total
    return Metric(float(estimate), (top - estimate * bottom) / total, "share", total)


def _share_of_variance(estimate: float, left: Array, y: Array) -> Metric:
    total = (y - y.mean()) ** 2
    if total.sum() == 0:
        return Metric(np.nan, np.zeros(len(y)))
    return Metric(float(estimate), -(left - total * left.sum() / total.sum()) / total.sum(), "one minus loss")


def squared_errors(y: Array, predicted: Array) -> dict[str, Metric]:
    from sklearn import metrics

    mse = _mean(metrics.mean_squared_error(y, predicted), (y - predicted) ** 2, "loss")
    root = np.sqrt(mse.estimate)
    return {"rmse": Metric(float(root), mse.influence / (2 * root or 1), "loss"), "mse": mse}


def for_numbers(y: Array, predicted: Array, interval: Array | None = None) -> dict[str, Metric]:
    from sklearn import metrics

    errors, squared = y - predicted, squared_errors(y, predicted)
    with quietly():
        found = {
            "rmse": squared["rmse"],
            "mae": _mean(metrics.mean_absolute_error(y, predicted), np.abs(errors), "loss"),
            "mse": squared["mse"],
            "r2": _share_of_variance(metrics.r2_score(y, predicted), errors**2, y),
            "explained_variance": _share_of_variance(
                metrics.explained_variance_score(y, predicted), (errors - errors.mean()) ** 2, y
            ),
        }
    if interval is not None:
        found["interval_coverage"] = _ratio(1.0 * ((interval[:, 0] <= y) & (y <= interval[:, 1])), np.ones(len(y)))
    return found


def ranking(y: Array, risk: Array) -> dict[str, Metric]:
    from sklearn import metrics

    events, others = y.sum(), len(y) - y.sum()
    if min(events, others) == 0:
        return dict.fromkeys(("auc", "average_precision"), Metric(np.nan, np.zeros(len(y))))
    codes = np.unique(risk, return_inverse=True)[1]
    ones, zeros = np.bincount(codes, y), np.bincount(codes, 1 - y)
    # Both metrics depend on the rows only through these counts.
    weights = np.column_stack([ones, zeros]).ravel()
    cells = np.flatnonzero(weights > 0)
    tied = cells % 2 == 0, cells // 2
    auc = metrics.auc(*metrics.roc_curve(*tied, sample_weight=weights[cells], drop_intermediate=False)[:2])
    average = metrics.average_precision_score(*tied, sample_weight=weights[cells])
    beats, beaten = (np.cumsum(zeros) - zeros / 2) / others, 1 - (np.cumsum(ones) - ones / 2) / events
    sizes = np.where(y == 1, events, others)
    placements = (np.where(y == 1, beats[codes], beaten[codes]) - auc) / np.sqrt(sizes * np.maximum(sizes - 1, 1))
    above = np.cumsum((ones + zeros)[::-1])[::-1]
    precision = np.cumsum(ones[::-1])[::-1] / above
    on_others = y * np.cumsum(ones / above)[codes] - np.cumsum(ones * precision / above)[codes]
    return {
        "auc": Metric(float(auc), placements, "unit"),
        "average_precision": Metric(
            float(average), (y * (precision[codes] - average) + on_others) / events, "share", events
        ),
    }


def _chances(risk: Array) -> Array:
    risk = np.clip(risk, EDGE, 1 - EDGE)
    return risk / risk.sum(axis=1, keepdims=True) if risk.ndim > 1 else risk


def log_loss(y: Array, risk: Array) -> Metric:
    from sklearn import metrics

    chances, codes = _chances(risk), y.astype(np.int16)
    own = chances[np.arange(len(y)), codes] if risk.ndim > 1 else np.where(y == 1, chances, 1 - chances)
    labels = np.arange(risk.shape[1] if risk.ndim > 1 else 2)
    return _mean(metrics.log_loss(codes, chances, labels=labels), -np.log(own), "loss")


def losses(y: Array, risk: Array) -> dict[str, Metric]:
    chances = _chances(risk)
    if risk.ndim > 1:
        labels = np.arange(risk.shape[1])
        squares = (((y[:, None] == labels) - chances) ** 2).sum(axis=1)
        brier = _mean(squares.mean(), squares, "loss")
    else:
        # For two classes, Brier's score is the mean squared error.
        brier = squared_errors(y, chances)["mse"]
    return {"log_loss": log_loss(y, risk), "brier": brier}


def decisions(y: Array, called: Array) -> dict[str, Metric]:
    hits, right = y * called, 1.0 * (y == called)
    return {
        "accuracy": _ratio(right, np.ones(len(y))),
        "precision": _ratio(hits, called),
        "recall": _ratio(hits, y),
        "specificity": _ratio(right - hits, 1 - y),
        "f1": _ratio(hits, (y + called) / 2),
    }


def calibration(y: Array, risk: Array) -> dict[str, Metric]:
    """The slope of the outcome on the predicted log-odds, and the intercept with that slope held at 1."""
    nothing = Metric(np.nan, np.zeros(len(y)))
    if y.min() == y.max():
        return {"calibration_slope": nothing, "calibration_intercept": nothing}
    from scipy.optimize import brentq

    eta = special.logit(np.clip(risk, EDGE, 1 - EDGE))
    fit = Fit.of(np.column_stack([np.ones(len(y)), eta]), y, LOGISTIC, True, start=eta)
    slope = nothing
    if fit.converged and fit.rank == 2:
        slope = Metric(float(fit.coefficients[1]), fit.q @ fit.root[1] * fit.residuals)
    shift = brentq(lambda each: (y - tails.expit(eta + each)).sum(), -80, 80)
    shifted = tails.expit(eta + shift)
    return {
        "calibration_slope": slope,
        "calibration_intercept": Metric(shift, (y - shifted) / (shifted @ (1 - shifted))),
    }


def for_risks(y: Array, risk: Array, called: Array) -> dict[str, Metric]:
    ranked = ranking(y, risk)
    return {"auc": ranked["auc"], **losses(y, risk), **decisions(y, called), **ranked, **calibration(y, risk)}


def _averaged(parts: list[Metric]) -> Metric:
    known = [part for part in parts if np.isfinite(part.estimate)] or parts
    return Metric(
        float(np.mean([part.estimate for part in known])), np.mean([part.influence for part in known], axis=0), "unit"
    )


def for_classes(y: Array, chances: Array) -> dict[str, Metric]:
    """The AUC, recall and F1 are means over the classes, each against the rest."""
    called = chances.argmax(axis=1)
    each = [
        ranking(1.0 * (y == k), chances[:, k]) | decisions(1.0 * (y == k), 1.0 * (called == k))
        for k in range(chances.shape[1])
    ]
    means = {name: _averaged([own[name] for own in each]) for name in ("auc", "recall", "f1")}
    return {
        "auc": means["auc"],
        **losses(y, chances),
        "accuracy": _ratio(1.0 * (y == called), np.ones(len(y))),
        **means,
    }


def for_counts(y: Array, predicted: Array) -> dict[str, Metric]:
    from sklearn.metrics import mean_poisson_deviance

    mean = np.maximum(predicted, EDGE)
    return {
        "poisson_deviance": _mean(mean_poisson_deviance(y, mean), 2 * (special.xlogy(y, y / mean) - y + mean), "loss")
    }
