"""Separation: do the predictors tell some rows' outcomes with certainty, so that no finite estimate exists?"""

from dataclasses import replace

import numpy as np

from diagnostics.checks.base import FIRTH, RIDGE, Verdict
from diagnostics.checks.case import Case
from diagnostics.model.core import Model
from diagnostics.wording import agree, count, listing, quoted


def examine(case: Case) -> Verdict:
    model, separation = case.model, case.model.separation
    if separation is None:
        overlap = (
            "The classes overlap in every direction"
            if model.outcome.labels
            else "No predictor singles out rows of zeros"
        )
        statistics = {"kind": "none", "separated_rows": 0}
        return Verdict("pass", f"{overlap}, so all estimates are finite.", (), statistics)
    terms, rows = separation.terms, int(separation.rows.sum())
    infinite = [name for name, diverged in zip(model.layout.names, separation.diverged, strict=True) if diverged]
    subject = listing(terms, limit=6)
    if separation.complete:
        verb = "together separate" if separation.jointly else agree(terms, "separates", "each separate")
        summary = (
            f"{subject} {verb} the classes completely, so maximum likelihood has no finite estimates"
            f"{', and none are shown' * bool(model.diverged)}."
        )
    elif model.parts:
        verb = "together tell" if separation.jointly else agree(terms, "tells", "each tell")
        apart = (
            f"{listing(map(quoted, separation.classes))} from the other classes"
            if separation.classes
            else f"some class from another in {count(rows, 'row')}"
        )
        summary = (
            f"{subject} {verb} {apart} without error, so {listing(infinite, limit=3)} "
            f"{agree(infinite, 'has', 'have')} no finite maximum-likelihood estimate."
        )
    else:
        verb = agree(terms, "predicts", "together predict" if separation.jointly else "each predict")
        summary = (
            f"{subject} {verb} the outcome of {count(rows, 'row')} with certainty{_pure_levels(model)}, so "
            f"{listing(infinite, limit=3)} {agree(infinite, 'has', 'have')} no finite maximum-likelihood estimate."
        )
        if model.diverged and np.isfinite(model.estimates.estimate).any():
            summary += f" The other estimates and checks rest on the remaining {count(model.n - rows, 'row')}."
    alarm = Verdict(
        "fail",
        summary,
        terms,
        {
            "kind": "complete" if separation.complete else "quasi-complete",
            "separated_rows": rows,
            "other_rows": model.n - rows,
            "infinite": infinite,
            "classes": list(separation.classes),
        },
        proposals=lambda: [FIRTH, replace(RIDGE, last_resort=True)] if "firth" in model.family.estimators else [RIDGE],
    )
    return alarm if model.diverged else alarm.allowed_for("The penalised estimates reported here are finite.")


def _pure_levels(model: Model) -> str:
    assert model.separation is not None
    found = []
    for axis in model.design.axes:
        if not axis.is_continuous and any(term.name in model.separation.terms for term in axis.terms):
            share = np.bincount(axis.groups.codes, model.outcome.y) / np.bincount(axis.groups.codes)
            found += [
                f"{'no' if value == 0 else 'only'} events where {axis.name} is {quoted(level)}"
                for level, value in zip(axis.groups.levels, share, strict=True)
                if value == 0 or (value == 1 and model.family.is_binary)
            ]
    return f" ({listing(found, limit=3)})" if found else ""
