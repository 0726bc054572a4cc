"""Dropout: units whose outcome stops, and never comes back."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import Verdict
from diagnostics.checks.grading import ALARM_P, Limits, grade
from diagnostics.checks.group_slopes import mixed_model
from diagnostics.design.dependence import time_ranks
from diagnostics.design.formula import sources_of
from diagnostics.model.core import Model
from diagnostics.model.sample import unit_column
from diagnostics.numerics import tails
from diagnostics.text.wording import count, fixed, p_is, percent

# Gaps in the outcome are dropout if this share of them come at the end of a unit's visits.
AT_THE_END = 0.8
# Shares of all visits: if those who leave had other outcomes before, and whether or not.
WARN_IF_DIFFERENT, WARN_SHARE = 0.1, 0.2


def _visits(model: Model) -> pd.DataFrame:
    """Each unit's visits that were due, the first outcome, how many gave one, and the place of the last that did."""
    sample, spec = model.sample, model.spec
    unit = unit_column(model.formula, spec)
    frame = sample.table.frame[list(filter(None, (unit, spec.order)))]
    rows = np.flatnonzero(frame.notna().all(axis=1).to_numpy())
    is_given = sample.table.frame[list(sources_of(model.formula.response.variables))].notna().all(axis=1).to_numpy()
    visits = pd.DataFrame({"unit": pd.factorize(frame[unit])[0][rows], "given": is_given[rows]}, rows)
    visits["time"] = time_ranks(frame[spec.order].iloc[rows]) if spec.order else rows
    visits["outcome"] = pd.Series(model.outcome.y, sample.positions)
    visits = visits.sort_values("time", kind="stable")
    units = visits.groupby("unit")
    # Where nearly all begin together and keep to one calendar, a visit was due even if it has no row.
    is_planned = (
        spec.order and (units["time"].min() == 0).mean() >= AT_THE_END and not visits.duplicated(["unit", "time"]).any()
    )
    is_planned = is_planned and len(visits) >= (visits["time"].max() + 1) * len(units) / 3
    visits["place"] = (visits["time"] if is_planned else units.cumcount()) + 1
    found = pd.DataFrame({"due": visits["place"].max() if is_planned else units.size(), "given": units["given"].sum()})
    last = (visits["place"] * visits["given"]).groupby(visits["unit"]).max()
    return found.assign(first=units["outcome"].first(), last=last)


def dropout(model: Model) -> Verdict | None:
    """Without `order`, a unit's visits are taken to be in the file's order."""
    spec, unit = model.spec, unit_column(model.formula, model.spec)
    lacks_outcomes = {*model.formula.response.variables} & {*model.sample.missing}
    if not unit or spec.is_survey or not (spec.order or lacks_outcomes):
        return None
    units = _visits(model)
    gone, lost, first = units["due"] - units["last"], units["due"] - units["given"], units["first"]
    leaves = gone > 0
    if (leaves & first.notna()).sum() < 2 or gone.sum() < AT_THE_END * lost.sum():
        return None
    difference, p = _difference(first[leaves].dropna(), first[~leaves].dropna())
    share, left, name = float(gone.sum() / units["due"].sum()), int(leaves.sum()), model.outcome.name
    before = f" Their first {name} differs from the others' by {fixed(difference)} SD ({p_is(p)})." * bool(p < ALARM_P)
    summary = (
        f"There is dropout: {left:,} of {count(len(leaves), 'value')} of {unit} stop giving {name}, which "
        f"loses {percent(share)} of the visits.{before}"
    )
    statistics = {
        "dropouts": left,
        "units": len(leaves),
        "share_dropped_out": share,
        "dropout_difference": difference,
        "dropout_p": p,
    }
    level = grade(share, Limits(WARN_IF_DIFFERENT if p < ALARM_P else WARN_SHARE, note=0))
    verdict = Verdict(level, summary, statistics=statistics, proposals=partial(mixed_model, model, unit), size=share)
    if unit in model.formula.grouping_columns and model.is_mixed:
        return verdict.allowed_for("The mixed model allows for that, if leaving depends only on what was seen before.")
    stayed = "Later visits describe only those who stayed, and clustered errors do not mend that."
    return replace(verdict, summary=f"{summary} {stayed}")


def _difference(leavers: pd.Series, stayers: pd.Series) -> tuple[float, float]:
    spread = pd.concat([leavers, stayers]).std()
    if len(stayers) < 2 or not spread > 0:
        return np.nan, np.nan
    difference = float((leavers.mean() - stayers.mean()) / spread)
    return difference, float(tails.two_sided_p(difference / np.sqrt(1 / len(leavers) + 1 / len(stayers))))
