"""Tables and curves for predicted risks."""

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.prediction.metrics import Metric

# Curves are thinned to about this many points.
POINTS = 400


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.unique(np.linspace(0, len(table) - 1, POINTS).round().astype(int))].reset_index(drop=True)


def roc(y: Array, risk: Array) -> pd.DataFrame:
    from sklearn.metrics import roc_curve

    false, true, thresholds = roc_curve(y, risk)
    return _thinned(pd.DataFrame({"threshold": thresholds, "false_positive_rate": false, "true_positive_rate": true}))


def precision_recall(y: Array, risk: Array) -> pd.DataFrame:
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(y, risk)
    return _thinned(pd.DataFrame({"threshold": thresholds, "precision": precision[:-1], "recall": recall[:-1]}))


def youden_threshold(y: Array, risk: Array) -> float:
    """The threshold with the largest sum of sensitivity and specificity."""
    from sklearn.metrics import roc_curve

    if y.min() == y.max():
        return 0.5
    false, true, thresholds = roc_curve(y, risk)
    return float(min(thresholds[np.argmax(true - false)], 1.0))


def threshold_table(y: Array, risk: Array, thresholds: Array) -> pd.DataFrame:
    """A row is called an event when its risk is at or above the threshold."""
    events, others = np.sort(risk[y == 1]), np.sort(risk[y == 0])
    missed, cleared = np.searchsorted(events, thresholds), np.searchsorted(others, thresholds)
    found, false = len(events) - missed, len(others) - cleared
    with np.errstate(divide="ignore", invalid="ignore"):
        sensitivity, specificity = found / len(events), cleared / len(others)
        table = {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": found / (found + false),
            "npv": cleared / (cleared + missed),
            "lr_positive": sensitivity / (1 - specificity),
            "lr_negative": (1 - sensitivity) / specificity,
            "f1": 2 * found / (2 * found + false + missed),
            "accuracy": (found + cleared) / len(y),
        }
    return pd.DataFrame(table, index=pd.Index(thresholds, name="threshold"))


def decision_curve(y: Array, risk: Array) -> pd.DataFrame:
    """Net benefit (Vickers and Elkin 2006) of acting on the model, and of acting on everyone."""
    thresholds = np.linspace(0.01, 0.99, 99) * min(1.0, max(float(np.quantile(risk, 0.995)), 2 * y.mean()))
    table, odds, prevalence = threshold_table(y, risk, thresholds), thresholds / (1 - thresholds), y.mean()
    model = table["sensitivity"] * prevalence - (1 - table["specificity"]) * (1 - prevalence) * odds
    return pd.DataFrame({"model": model, "treat_all": prevalence - (1 - prevalence) * odds})


def calibration_curve(y: Array, risk: Array) -> pd.DataFrame:
    """Observed frequency against mean risk in up to ten groups of equal size, with Wilson intervals."""
    cuts = np.unique(np.quantile(risk, np.linspace(0, 1, int(np.clip(len(y) // 25, 3, 10)) + 1)))[1:-1]
    groups = pd.DataFrame({"predicted": risk, "observed": y}).groupby(np.searchsorted(cuts, risk))
    table = groups.mean().assign(rows=groups.size()).reset_index(drop=True)
    ends = [Metric(row.observed, np.zeros(1), "share", row.rows).interval() for row in table.itertuples()]
    return table.assign(conf_low=[low for low, _ in ends], conf_high=[high for _, high in ends])
