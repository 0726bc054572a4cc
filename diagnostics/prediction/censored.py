"""Scores of predicted risks where some outcomes are censored."""

import numpy as np

from diagnostics.data.weights import times
from diagnostics.design.spells import Spells
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.risk_sets import RiskSets, concordance
from diagnostics.prediction import metrics
from diagnostics.prediction.metrics import Metric


def by_the_horizon(spells: Spells, y: Array, mass: Array | None) -> tuple[Array, Array]:
    """Whether each row had its event by then, and one over the chance that this is known; 0 where it is not.

    That chance is taken to be the same for all rows (Graf et al. 1999). With late entry none is known.
    """
    had, lasts = (y > 0) & (spells.stop <= spells.horizon), spells.stop >= spells.horizon
    if spells.start is not None and spells.start.any():
        return 1.0 * had, np.zeros(len(y))
    # An event comes before a censoring at the same time.
    sets, weights = RiskSets.of(None, spells.stop, y == 0), times(np.ones(len(y)), mass)
    at_risk = (
        sets.at_risk(weights)
        - np.bincount(sets.last, weights * y * np.isin(sets.stop, sets.stop[sets.events]), len(sets.moments) + 1)[1:]
    )
    staying = np.r_[1, np.cumprod(1 - sets.of_events(weights) / at_risk)]
    known = staying[np.searchsorted(sets.moment_times, np.minimum(spells.stop, spells.horizon) * (1 - 1e-7))]
    return 1.0 * had, (had | lasts) / np.maximum(known, 1e-9)


def measured(spells: Array, y: Array, risk: Array, mass: Array | None) -> dict[str, Metric]:
    """`spells` has each row's start, stop, status, set of rivals, and its weight for censoring."""
    start, stop, status, rivals, known = spells.T
    sets = RiskSets.of(start, stop, status > 0, np.unique(rivals, return_inverse=True)[1])
    found = {"concordance": Metric(*concordance(sets, risk, mass), "unit")}
    if not known.any():
        return found
    weights = times(known, mass)
    calibration = metrics.calibration(y[known > 0], risk[known > 0], weights[known > 0])
    for name, each in calibration.items():
        influence = np.zeros(len(y))
        influence[known > 0] = each.influence
        calibration[name] = Metric(each.estimate, influence)
    return found | {"brier": metrics.losses(y, risk, weights)["brier"]} | calibration
