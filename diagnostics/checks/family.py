"""Family: does it suit this outcome?

Skewed amounts, shares, counts and heaps have one thing in common: the outcome has an end that the model runs past.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from diagnostics.checks.base import Proposal, Verdict, adjusted_for
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.grading import Grade, Limits, grade
from diagnostics.checks.purpose import Never
from diagnostics.checks.transforms import outcome_transforms
from diagnostics.data.weights import at, times, total
from diagnostics.design.formula import parse
from diagnostics.families.base import Assumption
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import is_two_valued
from diagnostics.text.wording import label, percent

# The share of outcomes that the model expects where none can be.
LIMITS, SLIGHT_SHARE = Limits(warn=0.05), 0.02
# An end is a heap if it holds this share of the rows, and more than half as many as the next value.
HEAP_SHARE = 0.05
# Whole numbers with so few values, and a heap at the top, are a rating.
FEW_VALUES = 11


class Range(NamedTuple):
    """Where an outcome can lie, as far as its values show."""

    floor: float
    ceiling: float
    step: float
    """The least gap between values, each of which stands for all that rounds to it."""

    @classmethod
    def of(cls, y: Array, counts: Array | None) -> "Range":
        low, high = float(y.min()), float(y.max())

        def is_heap(end: float, side: int) -> bool:
            held = total(y == end, counts)
            if held < max(HEAP_SHARE * total(np.ones(len(y)), counts), 3):
                return False
            return bool(2 * held > total(y == side * (side * y[y != end]).min(), counts))

        floor = low if is_heap(low, 1) else 0.0 if low >= 0 else -np.inf
        # A percentage looks like any amount under 100, unless the values pile up against that end.
        is_percentage = low >= 0 and 90 <= high <= 100 and np.average(y, weights=counts) > 50
        whole = 1.0 if low >= 0 and 0.5 <= high <= 1 else 100.0 if is_percentage else np.inf
        ceiling = high if is_heap(high, -1) else whole
        return cls(floor, ceiling, float(np.diff(np.unique(y)).min()) if np.isfinite([floor, ceiling]).any() else 0.0)

    def beyond(self, fit: Fit) -> Array:
        """The shares that the model expects below the floor and above the ceiling."""
        if np.isinf(self[:2]).all():
            return np.zeros(2)
        rows = np.flatnonzero(fit.active)
        spread = times(
            np.sqrt(fit.scale * fit.family.variance(fit.mean[rows]) + 1e-300), at(fit.weights.precision, rows), -0.5
        )
        gaps = self.floor - self.step / 2 - fit.mean[rows], fit.mean[rows] - self.ceiling - self.step / 2
        weights = at(fit.weights.multiplicity, rows)
        return np.array(
            [
                np.average(special.ndtr(gap / spread), weights=weights) if np.isfinite(end) else 0.0
                for gap, end in zip(gaps, self[:2], strict=True)
            ]
        )


def examine(case: Case) -> Verdict:
    model, name = case.model, case.model.outcome.name
    if is_two_valued(model.outcome.y) and (model.assumes(Assumption.NORMAL_ERRORS) or model.outcome.is_zero_or_one):
        return _two_values(case)
    # A few wild rows would widen the spread, and a missing curve would take the line past an end.
    fit = case.adjusted if case.adjusted.is_usable else case.fit
    strays = case.group and not case.group.are_ordinary and case.group.rest.is_usable and case.group.rest
    fit = fit if not strays or strays.scale >= fit.scale or case.spread.by_row is not None else strays
    ends = Range.of(model.outcome.y, model.weights.multiplicity)
    if not (is_linear := model.assumes(Assumption.NORMAL_ERRORS)):
        # The link keeps to a floor of its own, and may have a ceiling.
        ends = ends._replace(
            floor=-np.inf, ceiling=np.inf if ends.ceiling == model.family.link.limits[1] else ends.ceiling
        )
    below, above = ends.beyond(fit)
    if above < below / 10:
        # A heap at the top that the model seldom reaches does not say what kind of outcome it is.
        is_plain = _kind(ends, model.outcome.y) != "a measure with a ceiling"
        ends = ends if is_plain else ends._replace(ceiling=np.inf)
    share, end = below + above, ends.floor if below >= above else ends.ceiling
    heap = float(np.average(model.outcome.y == end, weights=model.weights.multiplicity))
    # No row lies out there, which a sound model would allow only so often.
    p = float(np.exp(-share * fit.n / model.weights.inefficiency))
    statistics = {
        "impossible_share": share,
        "below": below,
        "above": above,
        "floor": ends.floor,
        "ceiling": ends.ceiling,
    }
    verdict = partial(Verdict, statistics=statistics | {"heap": heap, "adjusted_p": p}, size=share)
    level = grade(share, LIMITS, p if share >= SLIGHT_SHARE else 1.0, ruled_out=share < LIMITS.warn)
    if level is Grade.CLEAR and is_linear and model.outcome.y.min() == 0 and _kind(ends, model.outcome.y) == "a count":
        return verdict(
            Grade.REMARK,
            "The outcome looks like a count. A linear model does no harm here; for ratios, try family='poisson'.",
        )
    if level is Grade.CLEAR:
        return verdict(level, f"The family suits {name}, which has no floor or ceiling that the model runs past.")
    sides = [
        f"{percent(own)} {side} {label(edge)}"
        for own, side, edge in ((below, "below", ends.floor), (above, "above", ends.ceiling))
        if own >= share / 10
    ]
    kind = _kind(ends, model.outcome.y) + f", with {percent(heap)} of the rows at {label(end)}" * (heap >= HEAP_SHARE)
    expects = adjusted_for(
        [each for each in case.allowances() if each != "overdispersion"],
        f"the model puts {' and '.join(sides)}, where there are none",
    )
    seen = f"The outcome looks like {kind}. {expects}"
    if not level.is_alarm:
        return verdict(level, f"{seen}; {level.why_no_alarm('that is too little to matter')}.")
    if case.fit.axis.distinct <= case.fit.rank:
        return verdict(Grade.REMARK, f"{seen}. It compares the means of groups, which are the same in any family.")
    harm = "Its slopes are only average differences, and its predictions and their intervals can be impossible."
    return verdict(level, f"{seen}. {harm}", proposals=partial(_proposals, case, ends))


def _kind(ends: Range, y: Array) -> str:
    if np.isfinite(ends.ceiling) and np.ptp(y) < FEW_VALUES * ends.step:
        return "a rating"
    if np.isfinite(ends.ceiling):
        return "a share" if y.min() >= 0 and ends.ceiling in (1, 100) else "a measure with a ceiling"
    if ends.floor < 0:
        return "a measure with a floor"
    return (
        "a count"
        if ends.step == 1 and not y.min() % 1 and np.median(y) < FEW_VALUES * (1 + 2 * (y.min() == 0))
        else "a skewed amount"
    )


def _two_values(case: Case) -> Verdict:
    model, fit = case.model, case.fit
    low, high = model.outcome.y.min(), model.outcome.y.max()
    is_linear = model.assumes(Assumption.NORMAL_ERRORS)
    if not is_linear and fit.offset is not None and model.family.link.limits[1] > 1:
        return Verdict(Grade.CLEAR, "With an exposure, a model of counts gives sound rate ratios for an event.")
    outside = float(np.average((fit.mean < low - 1e-9) | (fit.mean > high + 1e-9), weights=fit.weights.multiplicity))
    gives = "risk differences" if is_linear else "odds ratios" if model.family.link.limits[1] == 1 else "risk ratios"
    summary = f"The outcome has two values, so the coefficients give {gives}, which is a legitimate choice"
    is_robust = Fault.SPREAD in model.robust_to
    summary += " with these robust errors." if is_robust else "; it is usual to report HC3 errors with them."
    summary += f" The fitted risk of {percent(outside)} of the rows is impossible, so do not predict from it." * (
        outside > 0
    )
    level = Grade.CLEAR if is_robust and not outside else Grade.REMARK
    return Verdict(level, summary, statistics={"impossible_share": outside})


def _proposals(case: Case, ends: Range) -> Iterator[Proposal]:
    model, y = case.model, case.model.outcome.y
    kind, response = _kind(ends, y), model.formula.response
    errors = {} if Fault.SPREAD in model.robust_to else {"covariance": "HC3"}
    ratios = "the coefficients then give ratios of means"
    if kind == "a rating":
        yield Proposal(
            "ordinal model", "Fit an ordinal model, which uses only the order of the values.", {"family": "ordinal"}
        )
    floor = ends.floor if np.isfinite(ends.floor) else min(y.min(), 0)
    above = f"{response.code} {'-+'[int(floor < 0)]} {label(abs(floor))}" if floor else response.code

    def of(outcome: str) -> dict[str, str]:
        return {"formula": str(model.formula.with_response(parse(f"{outcome} ~ 1").response)), **errors}

    if np.isfinite(ends.ceiling):
        share = f"I({f'({above})' if floor else above} / {label(ends.ceiling - floor)})"
        share = response.code if (floor, ends.ceiling) == (0, 1) else share
        text = f"Fit a fractional logit to {share}, whose mean then stays between the ends."
        yield Proposal("fractional logit", text, {"family": "fractional", **of(share)})
        return
    # These families have their floor at 0.
    above = f"I({above})" if floor else above
    if kind == "a count":
        text = f"Fit a negative binomial model to {above}; {ratios}."
        yield Proposal("negative binomial model", text, {"family": "negative_binomial", **of(above)})
    elif y.min() > floor:
        yield from outcome_transforms(case, powers=(0.0, 1.0))
        text = f"Fit a gamma model, which keeps {response.name} in its own units; {ratios}."
        yield Proposal("gamma model", text, {"family": "gamma", **errors})
    if y.min() == floor:
        text = f"Fit a quasi-Poisson model to {above}, with robust errors. It takes zeros and amounts alike; {ratios}."
        yield Proposal("quasi-Poisson model", text, {"family": "quasi_poisson", **of(above)})


CHECK = Check(
    "Family",
    "this kind of model does not suit the outcome",
    of_residuals(examine),
    lambda model: model.family.takes_numbers,
    methods="the choice of family by the share of outcomes that the model expects beyond the outcome's range",
    to_explain=Never(
        "The slope still gives {effect} as an average difference. If a ratio is the question, model a logarithm or "
        "choose another family yourself."
    ),
)
