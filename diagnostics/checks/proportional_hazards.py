"""Proportional hazards: is each hazard ratio constant over time, and would it matter if not?"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise, starmap
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, assuming, of_residuals
from diagnostics.checks.consequences import reported_errors
from diagnostics.checks.grading import ALARM_P, Grade, Limits, grade, rules_out
from diagnostics.checks.outliers import HARMFUL_SHIFT
from diagnostics.checks.purpose import the_effect
from diagnostics.data.weights import in_proportion
from diagnostics.design.encoding import Term
from diagnostics.design.formula import Factor, Formula
from diagnostics.design.naming import CURVES, function_of
from diagnostics.design.spells import period_in_words, rounded_time, window_of
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption
from diagnostics.fitting.cox import CoxFit
from diagnostics.fitting.drift import Change, Drift
from diagnostics.model.building import build_model
from diagnostics.model.contrasts import contrast
from diagnostics.model.core import Model
from diagnostics.model.survival import cox_fit, spells_of
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import count, fixed, label, listing, number, p_is

# How many times a hazard ratio changes between the first twentieth of the events and the last.
WARN_FOLD, HARMFUL_FOLD = 1.5, 2.5
# By how much a constant ratio misstates a difference in survival, as a share of the risk, up to a risk of a half.
WARN_GAP = 0.04
# In the lesser of those two, as a multiple of where it warns.
LIMITS = Limits(warn=1.0, fail=3.5)
EVENTS_PER_PERIOD, MOST_STRATA = 10, 20


class Moving(NamedTuple):
    """One term's hazard ratio, between two rows that are far apart on it."""

    term: Term
    change: Change
    difference: Array
    """Between those rows, in the term's kept columns."""
    early: float
    late: float
    fold: float
    """Less what chance adds."""
    gap: float
    size: float
    p: float
    error: float
    """Of the logarithm of the fold."""


def _far_apart(fit: CoxFit, columns: Array, slopes: Array) -> Array:
    """Two SDs of a number make it like a predictor of two values (Gelman 2008)."""
    x = fit.x[np.ix_(in_proportion(fit.weights.cases, np.flatnonzero(fit.active), 20_000), columns)]
    order, is_few = np.argsort(x @ slopes, kind="stable"), len(np.unique(x[:2000] @ slopes)) <= len(columns) + 1
    for share in (0.16, 0.02, 0)[is_few:]:
        low, high = x[order[[int(share * (len(x) - 1)), int((1 - share) * (len(x) - 1))]]]
        if (low != high).any():
            break
    return (high - low) * (np.sign((high - low).sum()) or 1)


def _survival_gap(steps: Array, constant: float, varying: Array) -> float:
    """The most that two groups' difference in survival is misstated, if together they have these hazards."""

    def difference(ratios: Array | float) -> Array:
        shares = tails.expit(np.asarray(ratios))
        return np.exp(-np.cumsum(2 * steps * shares)) - np.exp(-np.cumsum(2 * steps * (1 - shares)))

    return float(np.abs(difference(constant) - difference(varying)).max())


def _moving(model: Model, drift: Drift, term: Term, tests: int) -> Moving | None:
    fit, own = drift.fit, drift.places(term.columns)
    if not len(own) or not (change := drift.of(term.columns)).test.df:
        return None
    begin, end = fit.spells.windows[term.columns[0]]
    clock = np.sort(drift.clock[(begin < drift.times) & (drift.times <= end)])
    difference = _far_apart(fit, fit.basis.kept[own], change.slopes)
    constant, slope = (
        float(difference @ each) for each in (np.nan_to_num(model.fit.coefficients)[fit.basis.kept[own]], change.slopes)
    )
    ends, middle = np.quantile(clock, [0.05, 0.95]), clock.mean()
    inflation = fit.weights.inefficiency
    if (blocks := model.dependence.blocks) is not None:
        scores = fit.risks.ties.at_events(drift.clock - middle) * (
            drift.residuals[:, own] @ (change.slopes * drift.units[own])
        )
        sums = np.bincount(fit.pieces.of_rows(blocks)[fit.pieces.sets.events], scores - scores.mean())
        inflation *= max(float(sums @ sums) / max(float(scores @ scores), 1e-300), 1)
    test = replace(change.test, chi2=change.test.chi2 / inflation)
    shrunk = slope * np.sqrt(max(1 - test.df / max(test.chi2, 1e-300), 0))
    grid: Array = clock[np.linspace(0, len(clock) - 1, min(len(clock), 200)).astype(int)].clip(max=0.99)
    gap = _survival_gap(
        np.diff(-np.log1p(-grid), prepend=-np.log1p(-grid[0])),
        constant,
        constant + shrunk * (grid.clip(*ends) - middle),
    )
    fold = abs(shrunk) * np.ptp(ends)
    size = min(fold / np.log(WARN_FOLD), gap / (WARN_GAP * np.clip(grid[-1], 1e-9, 0.5)))
    early, late = np.exp(np.clip(constant + slope * (ends - middle), -50, 50))
    error = float(np.sqrt(difference @ change.covariance @ difference * inflation) * np.ptp(ends))
    return Moving(
        term,
        change._replace(test=test),
        difference,
        early,
        late,
        float(np.exp(min(fold, 50))),
        gap,
        size,
        tails.bonferroni(test.p, tests),
        error,
    )


def judged_drift(case: Case) -> Drift:
    """A missing curve makes a hazard ratio seem to change, as the rows at one end are used up."""
    return Drift(cast(CoxFit, case.adjusted if case.adjusted.is_usable else case.fit))


def moving_ratios(model: Model, drift: Drift) -> list[Moving]:
    """Largest first."""
    terms = model.design.terms
    asked = [term for term in terms if model.in_question[term.columns].any()]
    found = (_moving(model, drift, term, len(asked if term in asked else terms)) for term in terms)
    return sorted(filter(None, found), key=lambda each: (each.p >= ALARM_P, -each.size, each.p))


def _tests(model: Model, every: list[Moving]) -> pd.DataFrame:
    """As cox.zph, for the model as it was fitted."""
    drift, terms, sizes = (
        Drift(cox_fit(model)),
        model.design.terms,
        {each.term.name: each for each in every},
    )
    columns = {term.name: list(term.columns) for term in terms} | {"GLOBAL": list(range(len(model.design.names)))}
    tests = {name: drift.of(own).test for name, own in columns.items() if len(drift.places(own))}
    rows = [
        (t.chi2, t.df, t.p, *((s.fold, s.gap) if (s := sizes.get(name)) else (np.nan,) * 2))
        for name, t in tests.items()
    ]
    return pd.DataFrame(
        rows, pd.Index(list(tests), name="term"), ["statistic", "df", "p_value", "times_changed", "survival_error"]
    )


def _global_test(model: Model) -> dict[str, float]:
    test = Drift(cox_fit(model)).of(range(len(model.design.names))).test
    return {"global_statistic": test.chi2, "global_p": test.p}


def _described(each: Moving) -> str:
    between = "" if len(each.difference) == 1 and abs(each.difference[0]) == 1 else ", between high and low values,"
    between = (
        ", between the levels that differ most,"
        if len(each.difference) > 1 and not np.any(each.difference % 1)
        else between
    )
    return (
        f"the hazard ratio of {each.term.name}{between} goes from about {number(each.early, 2)} early in the follow-up "
        f"to {number(each.late, 2)} late ({p_is(each.p)})"
    )


def examine(as_fitted: Model, case: Case) -> Verdict:
    model, drift = case.model, judged_drift(case)
    if not drift.fit.is_usable or not (every := moving_ratios(model, drift)):
        return skipped("The events come at too few times to show a change.")
    errors = reported_errors(model)

    def bears(each: Moving) -> bool:
        shifts = np.nan_to_num(np.abs(each.change.moves[: len(errors)]) / errors) * model.in_question
        return not model.focus or bool(model.in_question[each.term.columns].any() or shifts.max() > HARMFUL_SHIFT)

    harmful = [each for each in every if grade(each.size, LIMITS, each.p).is_alarm]
    own = [each for each in harmful if bears(each)]
    asked = [each for each in every if not model.focus or model.in_question[each.term.columns].any()] or every
    worst = (own or harmful or sorted(asked, key=lambda each: each.p))[0]
    doubts = [
        e.term.name
        for e in asked
        if not rules_out(e.change.test.chi2, e.change.test.df, (np.log(HARMFUL_FOLD) / max(e.error, 1e-150)) ** 2)
    ]
    level, said = grade(worst.size, LIMITS, worst.p, not doubts), partial(adjusted_for, case.allowances())
    statistics = {
        "early_ratio": worst.early,
        "late_ratio": worst.late,
        "times_changed": worst.fold,
        "survival_error": worst.gap,
    }
    verdict = partial(
        Verdict,
        statistics=statistics | {"adjusted_p": worst.p, "events": drift.fit.informative},
        tables=lambda: {"tests": _tests(as_fitted, every)},
        more_statistics=partial(_global_test, as_fitted),
    )
    misstates = f"misstates a difference in survival by up to {fixed(100 * worst.gap, 1)} percentage points"
    if level.is_alarm:
        named = own or harmful
        also = f" The ratio changes too for {listing((each.term.name for each in named[1:]), 4)}." * (len(named) > 1)
        summary = f"{said(_described(worst))}. A single ratio depends on the follow-up, and {misstates}.{also}"
        proposals = partial(_proposals, model, [each.term for each in named])
        alarm = verdict(
            level,
            summary,
            tuple(each.term.name for each in named),
            proposals=proposals,
            size=sum(e.size for e in named),
        )
        return alarm.beside_the_point(f"Allowing for that hardly moves {the_effect(model)}." if not own else None)
    if level is Grade.SLIGHT:
        return verdict(level, f"{said(_described(worst))}, which is too little to matter: one ratio {misstates}.")
    if level is Grade.UNCERTAIN:
        return verdict(level, f"{said(_described(worst))}, but the evidence is too weak to be sure.")
    if level is Grade.TOO_FEW:
        events = count(drift.fit.informative, "event")
        return verdict(
            level,
            f"No change is detected ({p_is(worst.p)}), but {events} are too few to rule out a harmful one for "
            f"{listing(doubts, 3)}.",
        )
    return verdict(level, said(f"each hazard ratio holds over the follow-up ({p_is(worst.p)})."))


def cuts_for(model: Model, periods: int) -> list[float]:
    """Round times that share out the events evenly."""
    times = spells_of(model).stop[model.outcome.y > 0]
    cuts = {rounded_time(each) for each in np.quantile(times, np.arange(1, periods) / periods, method="lower")}
    return sorted(each for each in cuts if each > 0 and times.min() <= each < times.max())


def _during(factor: Factor, begin: float, end: float) -> Factor:
    ends = [max(begin, 0.0), *[end] * bool(np.isfinite(end))]
    return factor.inside("during", *(int(each) if each.is_integer() else each for each in ends))


def _by_period(formula: Formula, term: Term, cuts: list[float]) -> Formula:
    """A plain term gives way to one for each period. Any other keeps its form, and its straight part changes."""
    first, *rest = term.factors
    begin, end = (window := window_of(first)) or (-np.inf, np.inf)
    inner = Factor.of(first.node.args[0]) if window else first  # type: ignore[attr-defined]
    edges = [begin, *(each for each in cuts if begin < each < end), end]
    is_plain = bool(window) or (
        function_of(first) not in CURVES
        and sum(bool({*f.variables} & term.variables) for t in formula.terms for f in t) == 1
    )
    pieces = [
        (_during(inner if is_plain or function_of(inner) not in CURVES else inner.straight_part, a, b), *rest)
        for a, b in pairwise(edges)
    ]
    return formula.with_terms(
        t
        for own in formula.terms
        for t in ([own] if own != term.factors else pieces if is_plain else [own, *pieces[1:]])
    )


def _as_strata(model: Model, terms: list[Term]) -> Formula | None:
    """For those that are factors of a few levels, act alone and are not in question."""
    axes = [axis for axis in model.design.axes if not axis.is_continuous and axis.distinct <= MOST_STRATA]
    chosen = [
        term
        for term in terms
        if any(axis.terms == (term,) for axis in axes)
        and not term.variables & {*model.focus}
        and sum(bool(term.variables & other.variables) for other in model.design.terms) == 1
    ]
    formula = model.formula.with_terms(term.factors for term in model.design.terms if term not in chosen)
    strata = (*formula.strata, *(term.factors[0].straight_part for term in chosen))
    return replace(formula, strata=strata) if chosen and formula.terms else None


def restricted_mean(model: Model, name: str) -> str:
    with suppress(DiagnosticsError):
        row = contrast(model, name, (), None, "restricted_mean").iloc[0]
        ends = f"{number(row['conf_low'])} to {number(row['conf_high'])}"
        return (
            f"The restricted mean time without the event, up to time {label(spells_of(model).horizon)}, differs by "
            f"{number(row['estimate'])} (95% interval {ends}) for {model.named(name)}, {row['contrast']}."
        )
    return ""


def _proposals(model: Model, terms: list[Term]) -> Iterator[Proposal]:
    stratified, events = _as_strata(model, terms), model.fit.informative
    layers = listing(each.name for each in stratified.strata[len(model.formula.strata) :]) if stratified else ""
    by_strata = f"Give each value of {layers} its own baseline hazard, by strata; it then has no hazard ratio."
    base = stratified if stratified and model.focus else model.formula
    rest = [term for term in terms if term.factors in base.terms]
    if not rest:
        yield Proposal(f"strata for {layers}", by_strata, {"formula": str(base)})
    most = events // (EVENTS_PER_PERIOD * max(len(term.columns) for term in rest)) if rest else 0
    for place, periods in enumerate(each for each in (2, 3, 4, 6) if each <= max(most, 2) and rest):
        if not (cuts := cuts_for(model, periods)):
            continue
        formula = base
        for term in rest:
            formula = _by_period(formula, term, cuts)
        names = listing(dict.fromkeys(name for term in rest for name in sorted(term.variables)))
        spans = listing(starmap(period_in_words, pairwise([-np.inf, *cuts, np.inf])), 6)
        text = f"Report a hazard ratio of {names} for each period: {spans}."
        with suppress(DiagnosticsError):
            for name in (each for each in model.focus[:1] if any(each in term.variables for term in rest)):
                text += " " + restricted_mean(
                    build_model(model.sample.table, model.spec.changed(formula=str(formula))), name
                )
        text = f"{by_strata} {text}" if base is stratified else text
        yield Proposal(
            f"ratios of {names} in {len(cuts) + 1} periods",
            text.strip(),
            {"formula": str(formula)},
            last_resort=place > 0,
        )
        if not place and stratified and not model.focus:
            yield Proposal(f"strata for {layers}", by_strata, {"formula": str(stratified)})


CHECK = Check(
    "Proportional hazards",
    "some hazard ratios change over time",
    lambda subject: of_residuals(partial(examine, subject.model))(subject),
    assuming(Assumption.PROPORTIONAL_HAZARDS),
    methods="proportional hazards by the drift of each hazard ratio with time (Grambsch and Therneau 1994)",
    captions={
        "tests": "Score tests of a drift with time, as cox.zph; how many times each ratio changes over the follow-up; "
        "and the most by which one ratio misstates a difference in survival."
    },
    tests={"global": "global χ²"},
    needs_all_rows=True,
)
