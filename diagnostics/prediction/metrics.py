"""Metrics with their intervals.

Each estimate is scikit-learn's. Its interval comes from each row's influence on it, which gives DeLong's interval
for the AUC, allows for related rows when summed within clusters, and gives paired differences by subtraction.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from diagnostics.data.weights import Weights, times, total
from diagnostics.design.survey import Survey
from diagnostics.families import LOGISTIC
from diagnostics.families.base import Family
from diagnostics.fitting.fit import Fit
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.runtime.threads import quietly

Scale = Literal["plain", "unit", "loss", "share", "one minus loss"]
# Risks are kept this far from 0 and 1, so that one confident mistake does not make the log loss infinite.
EDGE = 1e-15


class Units(NamedTuple):
    """What is independent among the tested rows: a survey's units, groups, or else each case."""

    groups: Array | None = None
    cases: Array | None = None
    survey: Survey | None = None


INDEPENDENT = Units()
Mass = Array | None
"""Each row's weight in a mean."""


@dataclass(frozen=True, eq=False)
class Metric:
    estimate: float
    influence: Array
    """Each row's part in the estimate's error. They sum to zero."""
    scale: Scale = "plain"
    rows: float = np.nan
    """For a share, its denominator."""

    def error(self, units: Units) -> tuple[float, float]:
        """The standard error and its degrees of freedom."""
        if units.survey:
            return float(np.linalg.norm(units.survey.deviations(self.influence))), max(units.survey.df(), 1)
        if units.groups is None:
            return float(np.sqrt(times(self.influence, units.cases, -1) @ self.influence)), np.inf
        sums = group_sums(self.influence, np.unique(units.groups, return_inverse=True)[1])
        return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1))), max(len(sums) - 1, 1)

    def interval(self, units: Units = INDEPENDENT) -> tuple[float, float]:
        error, df = self.error(units)
        if not np.isfinite(self.estimate + error):
            return np.nan, np.nan
        if self.scale in ("loss", "one minus loss") and error > 0:
            # A few large errors make the standard error itself uncertain (Satterthwaite).
            squares = times(self.influence / error, units.cases, -1) ** 2
            scatter = total((squares - np.average(squares, weights=units.cases)) ** 2, units.cases)
            df = min(df, max(2 * total(squares, units.cases) ** 2 / max(scatter, 1e-300), 3))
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


def _mean(estimate: float, values: Array, scale: Scale, mass: Mass) -> Metric:
    n = len(values) if mass is None else mass.sum()
    return Metric(
        float(estimate), times(values - np.average(values, weights=mass), mass) / np.sqrt(n * max(n - 1, 1)), scale, n
    )


def _ratio(top: Array, bottom: Array, mass: Mass) -> Metric:
    if (whole := total(bottom, mass)) == 0:
        return Metric(np.nan, np.zeros(len(top)))
    estimate = total(top, mass) / whole
    return Metric(estimate, times(top - estimate * bottom, mass) / whole, "share", whole)


def _share_of_variance(estimate: float, left: Array, y: Array, mass: Mass) -> Metric:
    squares = (y - np.average(y, weights=mass)) ** 2
    if (whole := total(squares, mass)) == 0:
        return Metric(np.nan, np.zeros(len(y)))
    return Metric(float(estimate), -times(left - squares * total(left, mass) / whole, mass) / whole, "one minus loss")


def squared_errors(y: Array, predicted: Array, mass: Mass = None) -> dict[str, Metric]:
    from sklearn import metrics

    mse = _mean(metrics.mean_squared_error(y, predicted, sample_weight=mass), (y - predicted) ** 2, "loss", mass)
    root = np.sqrt(mse.estimate)
    return {"rmse": Metric(float(root), mse.influence / (2 * root or 1), "loss"), "mse": mse}


def for_numbers(y: Array, predicted: Array, mass: Mass, interval: Array | None = None) -> dict[str, Metric]:
    from sklearn import metrics

    errors, squared = y - predicted, squared_errors(y, predicted, mass)
    with quietly():
        found = {
            "rmse": squared["rmse"],
            "mae": _mean(metrics.mean_absolute_error(y, predicted, sample_weight=mass), np.abs(errors), "loss", mass),
            "mse": squared["mse"],
            "r2": _share_of_variance(metrics.r2_score(y, predicted, sample_weight=mass), errors**2, y, mass),
            "explained_variance": _share_of_variance(
                metrics.explained_variance_score(y, predicted, sample_weight=mass),
                (errors - np.average(errors, weights=mass)) ** 2,
                y,
                mass,
            ),
        }
    if interval is not None:
        found["interval_coverage"] = _ratio(
            1.0 * ((interval[:, 0] <= y) & (y <= interval[:, 1])), np.ones(len(y)), mass
        )
    return found


def ranking(y: Array, risk: Array, mass: Mass = None) -> dict[str, Metric]:
    from sklearn import metrics

    events, others = total(y, mass), total(1 - y, mass)
    if min(events, others) == 0:
        return dict.fromkeys(("auc", "average_precision"), Metric(np.nan, np.zeros(len(y))))
    codes = np.unique(risk, return_inverse=True)[1]
    ones, zeros = np.bincount(codes, times(y, mass)), np.bincount(codes, times(1 - y, mass))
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
        "auc": Metric(float(auc), times(placements, mass), "unit"),
        "average_precision": Metric(
            float(average), times(y * (precision[codes] - average) + on_others, mass) / events, "share", events
        ),
    }


def _chances(risk: Array) -> Array:
    risk = np.clip(risk, EDGE, 1 - EDGE)
    return risk / risk.sum(axis=1, keepdims=True) if risk.ndim > 1 else risk


def log_loss(y: Array, risk: Array, mass: Mass) -> Metric:
    from sklearn import metrics

    chances, codes = _chances(risk), y.astype(np.int16)
    own = chances[np.arange(len(y)), codes] if risk.ndim > 1 else np.where(y == 1, chances, 1 - chances)
    labels = np.arange(risk.shape[1] if risk.ndim > 1 else 2)
    return _mean(metrics.log_loss(codes, chances, labels=labels, sample_weight=mass), -np.log(own), "loss", mass)


def losses(y: Array, risk: Array, mass: Mass) -> dict[str, Metric]:
    chances = _chances(risk)
    if risk.ndim > 1:
        labels = np.arange(risk.shape[1])
        squares = (((y[:, None] == labels) - chances) ** 2).sum(axis=1)
        brier = _mean(np.average(squares, weights=mass), squares, "loss", mass)
    else:
        # For two classes, Brier's score is the mean squared error.
        brier = squared_errors(y, chances, mass)["mse"]
    return {"log_loss": log_loss(y, risk, mass), "brier": brier}


def decisions(y: Array, called: Array, mass: Mass) -> dict[str, Metric]:
    hits, right = y * called, 1.0 * (y == called)
    return {
        "accuracy": _ratio(right, np.ones(len(y)), mass),
        "precision": _ratio(hits, called, mass),
        "recall": _ratio(hits, y, mass),
        "specificity": _ratio(right - hits, 1 - y, mass),
        "f1": _ratio(hits, (y + called) / 2, mass),
    }


def calibration(y: Array, risk: Array, mass: Mass) -> dict[str, Metric]:
    """The slope of the outcome on the predicted log-odds, and the intercept with that slope held at 1."""
    nothing = Metric(np.nan, np.zeros(len(y)))
    if y.min() == y.max():
        return {"calibration_slope": nothing, "calibration_intercept": nothing}
    from scipy.optimize import brentq

    eta = special.logit(np.clip(risk, EDGE, 1 - EDGE))
    fit = Fit.of(np.column_stack([np.ones(len(y)), eta]), y, LOGISTIC, True, Weights(cases=mass), start=eta)
    slope = nothing
    if fit.converged and fit.rank == 2:
        slope = Metric(float(fit.coefficients[1]), fit.q @ fit.root[1] * fit.residuals)
    shift = brentq(lambda each: total(y - tails.expit(eta + each), mass), -80, 80)
    shifted = tails.expit(eta + shift)
    return {
        "calibration_slope": slope,
        "calibration_intercept": Metric(shift, times(y - shifted, mass) / total(shifted * (1 - shifted), mass)),
    }


def for_risks(y: Array, risk: Array, called: Array, mass: Mass) -> dict[str, Metric]:
    ranked = ranking(y, risk, mass)
    return {
        "auc": ranked["auc"],
        **losses(y, risk, mass),
        **decisions(y, called, mass),
        **ranked,
        **calibration(y, risk, mass),
    }


def _averaged(parts: list[Metric]) -> Metric:
    known = [part for part in parts if np.isfinite(part.estimate)] or parts
    return Metric(
        float(np.mean([part.estimate for part in known])), np.mean([part.influence for part in known], axis=0), "unit"
    )


def for_classes(y: Array, chances: Array, mass: Mass) -> dict[str, Metric]:
    """The AUC, recall and F1 are means over the classes, each against the rest."""
    called = chances.argmax(axis=1)
    each = [
        ranking(1.0 * (y == k), chances[:, k], mass) | decisions(1.0 * (y == k), 1.0 * (called == k), mass)
        for k in range(chances.shape[1])
    ]
    means = {name: _averaged([own[name] for own in each]) for name in ("auc", "recall", "f1")}
    return {
        "auc": means["auc"],
        **losses(y, chances, mass),
        "accuracy": _ratio(1.0 * (y == called), np.ones(len(y)), mass),
        **means,
    }


def mean_deviance(family: Family, y: Array, predicted: Array, mass: Mass) -> Metric:
    deviances = family.unit_deviance(y, family.link.predictor(np.maximum(predicted, EDGE * (y.mean() or 1))))
    return _mean(np.average(deviances, weights=mass), deviances, "loss", mass)
