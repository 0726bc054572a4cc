"""Tables and curves for predicted risks."""

import numpy as np
import pandas as pd

from diagnostics.data.weights import at, times, total
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered
from diagnostics.prediction.metrics import Mass, Metric

# Curves are thinned to about this many points.
POINTS = 400


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.unique(np.linspace(0, len(table) - 1, POINTS).round().astype(int))].reset_index(drop=True)


def roc(y: Array, risk: Array, mass: Mass) -> pd.DataFrame:
    from sklearn.metrics import roc_curve

    false, true, thresholds = roc_curve(y, risk, sample_weight=mass)
    return _thinned(pd.DataFrame({"threshold": thresholds, "false_positive_rate": false, "true_positive_rate": true}))


def precision_recall(y: Array, risk: Array, mass: Mass) -> pd.DataFrame:
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(y, risk, sample_weight=mass)
    return _thinned(pd.DataFrame({"threshold": thresholds, "precision": precision[:-1], "recall": recall[:-1]}))


def youden_threshold(y: Array, risk: Array, mass: Mass) -> float:
    """The threshold with the largest sum of sensitivity and specificity."""
    from sklearn.metrics import roc_curve

    if y.min() == y.max():
        return 0.5
    false, true, thresholds = roc_curve(y, risk, sample_weight=mass)
    return float(min(thresholds[np.argmax(true - false)], 1.0))


def threshold_table(y: Array, risk: Array, mass: Mass, thresholds: Array) -> pd.DataFrame:
    """A row is called an event when its risk is at or above the threshold."""
    missed, cleared = (Ordered.of(risk[y == k], at(mass, y == k)).count_below(thresholds) for k in (1, 0))
    events, others = total(y, mass), total(1 - y, mass)
    found, false = (
        np.where(whole - below > 1e-9 * whole, whole - below, 0)
        for whole, below in ((events, missed), (others, cleared))
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        sensitivity, specificity = found / events, cleared / others
        table = {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": found / (found + false),
            "npv": cleared / (cleared + missed),
            "lr_positive": sensitivity / (1 - specificity),
            "lr_negative": (1 - sensitivity) / specificity,
            "f1": 2 * found / (2 * found + false + missed),
            "accuracy": (found + cleared) / (events + others),
        }
    return pd.DataFrame(table, index=pd.Index(thresholds, name="threshold"))


def decision_curve(y: Array, risk: Array, mass: Mass) -> pd.DataFrame:
    """Net benefit (Vickers and Elkin 2006) of acting on the model, and of acting on everyone."""
    prevalence = np.average(y, weights=mass)
    thresholds = np.linspace(0.01, 0.99, 99) * min(
        1.0, max(float(Ordered.of(risk, mass).quantiles(0.995)), 2 * prevalence)
    )
    table, odds = threshold_table(y, risk, mass, thresholds), thresholds / (1 - thresholds)
    model = table["sensitivity"] * prevalence - (1 - table["specificity"]) * (1 - prevalence) * odds
    return pd.DataFrame({"model": model, "treat_all": prevalence - (1 - prevalence) * odds})


def calibration_curve(y: Array, risk: Array, mass: Mass, inefficiency: float = 1.0) -> pd.DataFrame:
    """Observed frequency against mean risk in up to ten groups of equal size, with Wilson intervals."""
    ordered = Ordered.of(risk, mass)
    cuts = np.unique(ordered.quantiles(np.linspace(0, 1, int(np.clip(len(ordered) // 25, 3, 10)) + 1)))[1:-1]
    codes = np.unique(np.searchsorted(cuts, risk), return_inverse=True)[1]
    sizes = np.bincount(codes, mass)
    table = pd.DataFrame(
        {
            name: np.bincount(codes, times(values, mass)) / sizes
            for name, values in (("predicted", risk), ("observed", y))
        }
    )
    ends = [
        Metric(min(share, 1), np.zeros(1), "share", rows / inefficiency).interval()
        for share, rows in zip(table["observed"], sizes, strict=True)
    ]
    return table.assign(
        rows=sizes.round().astype(int), conf_low=[low for low, _ in ends], conf_high=[high for _, high in ends]
    )
