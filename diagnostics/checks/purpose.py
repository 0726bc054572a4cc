"""Whether a fault bears on what the model is for. Each rule gives the reason why it does not, or None if it does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diagnostics.checks.base import Verdict
from diagnostics.model.core import Model
from diagnostics.text.wording import agree, listing

Bearing = Callable[[Model, Verdict], str | None]

# Robust over classical errors. Within these, a 95% interval misses between 2 and 7.5% of the time.
NARROWEST, WIDEST = 1 / 1.2, 1.1


def the_effect(model: Model) -> str:
    return (
        f"the {agree(model.questions, 'effect', 'effects')} of {listing(map(model.named, model.questions))}"
        if model.focus
        else "the effects"
    )


def always(model: Model, verdict: Verdict) -> None:
    return None


@dataclass(frozen=True)
class Never:
    reason: str
    """It may hold {effect}."""

    def __call__(self, model: Model, verdict: Verdict) -> str:
        return self.reason.format(effect=the_effect(model))


def through_errors(model: Model, verdict: Verdict) -> str | None:
    if (table := verdict.tables().get("robust_errors")) is None:
        return None
    ratios = table["ratio"][table.index.isin(np.array(model.design.names)[model.in_question])]
    return (
        f"That hardly changes the interval for {the_effect(model)}."
        if ratios.between(NARROWEST, WIDEST).all()
        else None
    )


def through_terms(model: Model, verdict: Verdict) -> str | None:
    named = (term for term in model.design.terms if term.name in verdict.terms)
    if not model.focus or any(model.in_question[term.columns].any() for term in named):
        return None
    return f"That does not concern {the_effect(model)}."


NOT_PREDICTION = Never("That does not harm predictions.")
