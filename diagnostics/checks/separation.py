"""Separation: do the predictors tell some rows' outcomes with certainty, so that no finite estimate exists?"""

import numpy as np

from diagnostics.checks.base import FIRTH, Verdict, ridge
from diagnostics.checks.check import Check, Subject, assuming
from diagnostics.checks.grading import Grade
from diagnostics.checks.purpose import the_effect
from diagnostics.families.base import Assumption
from diagnostics.model.core import Model
from diagnostics.text.wording import agree, count, listing, quoted


def examine(subject: Subject) -> Verdict:
    model, separation = subject.model, subject.model.separation
    if separation is None:
        overlap = (
            "The classes overlap in every direction"
            if model.outcome.labels
            else f"No predictor singles out rows of zeros{' or ones' * (model.family.link.limits[1] == 1)}"
        )
        overlap = "No predictor puts the events in order" if model.is_timed else overlap
        statistics = {"kind": "none", "separated_rows": 0}
        return Verdict(Grade.CLEAR, f"{overlap}, so all estimates are finite.", (), statistics)
    terms, rows = separation.terms, model.weights.count(separation.rows)
    infinite = [name for name, diverged in zip(model.layout.names, separation.diverged, strict=True) if diverged]
    named = listing(terms, limit=6)
    if model.is_timed:
        summary = (
            f"Every event comes in a row at one end of {named}{_pure_levels(model)}, so the likelihood is monotone and "
            f"{listing(infinite, limit=3)} {agree(infinite, 'has', 'have')} no finite estimate."
        )
    elif separation.complete:
        verb = "together separate" if separation.jointly else agree(terms, "separates", "each separate")
        summary = (
            f"{named} {verb} the classes completely, so maximum likelihood has no finite estimates"
            f"{', and none are shown' * bool(model.diverged)}."
        )
    elif len(model.outcome.labels) > 2:
        verb = "together tell" if separation.jointly else agree(terms, "tells", "each tell")
        apart = (
            f"{listing(map(quoted, separation.classes))} from the other classes"
            if separation.classes
            else f"some class from another in {count(rows, 'row')}"
        )
        summary = (
            f"{named} {verb} {apart} without error, so {listing(infinite, limit=3)} "
            f"{agree(infinite, 'has', 'have')} no finite maximum-likelihood estimate."
        )
    else:
        verb = agree(terms, "predicts", "together predict" if separation.jointly else "each predict")
        summary = (
            f"{named} {verb} the outcome of {count(rows, 'row')} with certainty{_pure_levels(model)}, so "
            f"{listing(infinite, limit=3)} {agree(infinite, 'has', 'have')} no finite maximum-likelihood estimate."
        )
        if model.diverged and np.isfinite(model.estimates.estimate).any():
            summary += f" The other estimates and checks rest on the remaining {count(model.n - rows, 'row')}."
    alarm = Verdict(
        Grade.SEVERE,
        summary,
        terms,
        {
            "kind": "complete" if separation.complete else "quasi-complete",
            "separated_rows": rows,
            "other_rows": model.n - rows,
            "infinite": infinite,
            "classes": list(separation.classes),
        },
        proposals=lambda: [FIRTH, ridge(model, last_resort=True)],
    )
    return alarm if model.diverged else alarm.allowed_for("The penalised estimates reported here are finite.")


def _only(model: Model, value: float) -> str:
    if model.family.is_of_events or model.assumes(Assumption.COUNT_DISTRIBUTION):
        return "no events" if value == 0 else "only events"
    return "only zeros" if value == 0 else "only ones"


def _pure_levels(model: Model) -> str:
    assert model.separation is not None
    found = []
    for axis in model.design.axes:
        if not axis.is_continuous and any(term.name in model.separation.terms for term in axis.terms):
            share = np.bincount(axis.groups.codes, model.outcome.y) / np.bincount(axis.groups.codes)
            found += [
                f"{_only(model, value)} where {axis.name} is {quoted(level)}"
                for level, value in zip(axis.groups.levels, share, strict=True)
                if value == 0 or value == model.family.link.limits[1]
            ]
    return f" ({listing(found, limit=3)})" if found else ""


def _if_the_focus_is_lost(model: Model, verdict: Verdict) -> str | None:
    is_lost = np.isnan(model.estimates.estimate[model.in_question[model.layout.columns]]).any()
    return None if is_lost or not model.focus else f"The estimate of {the_effect(model)} is finite all the same."


CHECK = Check(
    "Separation",
    "some predictors foretell the outcome without error",
    examine,
    assuming(Assumption.OVERLAP),
    methods="separation by linear programming (Konis 2007)",
    to_explain=_if_the_focus_is_lost,
    needs_all_rows=True,
)
