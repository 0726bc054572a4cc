"""Separation: do the predictors tell some rows' outcomes with certainty, so that no finite estimate exists?"""

import numpy as np

from diagnostics.checks.base import FIRTH, Verdict
from diagnostics.checks.case import Case
from diagnostics.model.core import Model
from diagnostics.wording import agree, count, listing, quoted


def examine(case: Case) -> Verdict:
    model, separation = case.model, case.model.separation
    if separation is None:
        statistics = {"kind": "none", "separated_rows": 0}
        return Verdict(
            "pass", "The two classes overlap in every direction, so all estimates are finite.", (), statistics
        )
    terms, rows = separation.terms, int(separation.rows.sum())
    infinite = [name for name, diverged in zip(model.design.names, separation.diverged, strict=True) if diverged]
    subject = listing(terms, limit=6)
    if separation.complete:
        verb = "together separate" if separation.jointly else agree(terms, "separates", "each separate")
        summary = (
            f"{subject} {verb} the two classes completely, so maximum likelihood has no finite estimates"
            f"{', and none are shown' * bool(model.diverged)}."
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
        {"kind": "complete" if separation.complete else "quasi-complete", "separated_rows": rows, "infinite": infinite},
        proposals=lambda: [FIRTH],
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
                if value in (0, 1)
            ]
    return f" ({listing(found, limit=3)})" if found else ""
