"""Dropout: units whose outcome stops, and never comes back."""

import numpy as np
import pandas as pd

from diagnostics.checks.base import Verdict
from diagnostics.checks.grading import ALARM_P, Limits, grade
from diagnostics.design.dependence import time_ranks
from diagnostics.model.core import Model
from diagnostics.numerics import tails
from diagnostics.text.wording import count, fixed, p_is, percent

# Gaps in the outcome are dropout if this share of them come at the end of a unit's visits.
AT_THE_END = 0.8
# Shares of all visits: if those who leave had other outcomes before, and whether or not.
WARN_IF_DIFFERENT, WARN_SHARE = 0.1, 0.2


def dropout(model: Model) -> Verdict | None:
    """Without `order`, a unit's visits are taken to be in the file's order."""
    sample, spec = model.sample, model.spec
    gaps = [sample.missing[name] for name in model.formula.response.variables if name in sample.missing]
    if not spec.cluster or spec.is_survey or not gaps:
        return None
    frame = sample.table.frame
    visits = pd.DataFrame({"unit": pd.factorize(frame[spec.cluster])[0], "lost": np.logical_or.reduce(gaps)})
    visits["outcome"] = pd.Series(model.outcome.y, sample.positions)
    visits = visits[
        ~sample.set_aside & frame[list(filter(None, (spec.cluster, spec.order)))].notna().all(axis=1).to_numpy()
    ]
    if spec.order:
        visits = visits.iloc[np.argsort(time_ranks(frame[spec.order].iloc[visits.index]), kind="stable")]
    gone = visits["lost"][::-1].groupby(visits["unit"][::-1]).cummin()[::-1]
    first = visits.groupby("unit")["outcome"].first()
    leaves = gone.groupby(visits["unit"]).any()
    if (leaves & first.notna()).sum() < 2 or gone.sum() < AT_THE_END * visits["lost"].sum():
        return None
    difference, p = _difference(first[leaves].dropna(), first[~leaves].dropna())
    share, left = float(gone.mean()), int(leaves.sum())
    before = (
        f" Their first {model.outcome.name} differs from the others' by {fixed(difference)} SD ({p_is(p)})."
        * bool(p < ALARM_P)
    )
    summary = (
        f"There is dropout: {left:,} of {count(len(leaves), 'value')} of {spec.cluster} stop giving "
        f"{model.outcome.name}, which loses {percent(share)} of the visits.{before} Later visits describe only those "
        "who stayed, and clustered errors do not mend that; a model of repeated measures can."
    )
    statistics = {
        "dropouts": left,
        "units": len(leaves),
        "share_dropped_out": share,
        "dropout_difference": difference,
        "dropout_p": p,
    }
    level = grade(share, Limits(WARN_IF_DIFFERENT if p < ALARM_P else WARN_SHARE, note=0))
    return Verdict(level, summary, statistics=statistics, size=share)


def _difference(leavers: pd.Series, stayers: pd.Series) -> tuple[float, float]:
    spread = pd.concat([leavers, stayers]).std()
    if len(stayers) < 2 or not spread > 0:
        return np.nan, np.nan
    difference = float((leavers.mean() - stayers.mean()) / spread)
    return difference, float(tails.two_sided_p(difference / np.sqrt(1 / len(leavers) + 1 / len(stayers))))
