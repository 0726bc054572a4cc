"""Linearity: does each predictor act along a straight line, and apart from the others?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

from diagnostics import tails
from diagnostics.checks.base import ALARM_P, NOTE_P, RULED_OUT_P, Proposal, Verdict, skipped
from diagnostics.checks.bends import MANY_KNOTS, Bend, curve_candidates, screen
from diagnostics.checks.case import Case
from diagnostics.checks.reshaping import reshaped
from diagnostics.checks.transforms import outcome_transforms
from diagnostics.model.core import Model
from diagnostics.model.fit import Fit, Test
from diagnostics.wording import agree, count, fixed, listing, number, p_is, percent

# Sizes are root mean squares of the missing curve, in residual SDs or in log-odds.
WARN_SIZE, HARMFUL_SIZE, FAIL_SIZE = 0.15, 0.4, 0.6
# A curve in the log-odds matters only if it also moves the risks.
LEAST_RISK_SHIFT = 0.012


def reset(fit: Fit) -> Test:
    """Ramsey's RESET with the square and cube of the linear predictor, as lmtest::resettest."""
    eta = fit.eta if fit.offset is None else fit.eta - fit.offset
    centre = eta.mean() if fit.intercept else 0.0
    z = (eta - centre) / (np.abs(eta - centre).max() or 1)
    return fit.added(np.array([z * z, z * z * z]).T)[0]


def box_tidwell(model: Model) -> pd.DataFrame:
    """Wald tests of x·ln(x), added jointly for each continuous predictor without negative values."""
    axes = [a for a in model.design.axes if a.is_continuous and len(a.columns) == 1 and a.quantiles([0])[0] >= 0]
    # x·ln(x / m) differs from x·ln(x) by a multiple of x, and is far less collinear with it.
    joint = model.fit.plus(*(a.values * np.log((a.values / a.values.mean()).clip(1e-300, np.inf)) for a in axes))
    added = slice(model.fit.x.shape[1], None)
    blank = 1.0 if joint.is_usable else np.nan
    estimate, error = joint.coefficients[added] * blank, joint.std_errors[added] * blank
    return pd.DataFrame(
        {
            "estimate": estimate,
            "std_error": error,
            "statistic": estimate / error,
            "p_value": tails.two_sided_p(estimate / error, joint.df_inference),
        },
        index=pd.Index([axis.name for axis in axes], name="term"),
    )


def spline_tests(case: Case) -> pd.DataFrame:
    """Each predictor's spline against the model as fitted: an F test, or Rao's score test."""
    if case.distinct is case.fit and case.apparent.scan:
        bends = [b for b in case.apparent.scan if b.candidate.axis and b.candidate.knots == len(b.candidate.axis.knots)]
    else:
        bends = screen(case.fit, curve_candidates(case.model))
    return pd.DataFrame(
        [(bend.test.statistic, bend.test.df, bend.test.p, bend.size) for bend in bends],
        columns=["statistic", "df", "p_value", "size"],
        index=pd.Index([bend.candidate.name for bend in bends], name="term"),
    )


def examine(case: Case) -> Verdict:
    if case.without_residuals:
        return skipped(case.without_residuals)
    model, bends = case.model, case.mean.bends
    if not bends.scan and not case.mean.bent_by_rows:
        if not bends.fit.is_usable:
            return skipped("Apart from the rows named under influence, the model fits exactly.")
        return skipped("The model has no continuous predictor and no interaction to test.")
    powers = reset(case.fit)
    tidwell = cache(partial(box_tidwell, model))
    harmful = [
        b for b in bends.found if b.size >= WARN_SIZE and (not model.family.is_binary or b.shift >= LEAST_RISK_SHIFT)
    ]
    strongest = max(harmful or bends.found, key=lambda bend: bend.size, default=bends.runner_up)
    return replace(
        _graded(case, harmful, strongest),
        terms=tuple(dict.fromkeys(term.name for bend in harmful for term in bend.candidate.terms)),
        statistics={
            "size": strongest.size if strongest else np.nan,
            "adjusted_p": strongest.p if strongest else np.nan,
            **(_in_the_summary(case, strongest) if strongest else {}),
            "reset_statistic": powers.statistic if powers.df else np.nan,
            "reset_p": powers.p,
        },
        tables=lambda: {"spline_tests": spline_tests(case), "box_tidwell": tidwell()},
        more_statistics=lambda: {"box_tidwell_p": tidwell()["p_value"].to_dict()},
        proposals=partial(_proposals, case, harmful),
        size=sum(bend.size**2 for bend in harmful),
    )


def _in_the_summary(case: Case, bend: Bend) -> dict[str, float]:
    """`size` is on the scale that is graded, and `shift` on that of the outcome."""
    model = case.model
    shift = bend.shift if model.family.has_scale or model.family.is_binary else np.expm1(min(bend.size, 20))
    curves = {each.candidate.name for each in case.mean.bends.scan if each.candidate.axis}
    return {"shift": shift, "term_p": _evidence(bend), "rows": case.fit.n, "continuous_predictors": len(curves)}


def _evidence(bend: Bend) -> float:
    return bend.test.p if bend.p > NOTE_P else min(bend.p, bend.test.p * bend.candidate.multiplicity)


def _described(bend: Bend) -> str:
    if bend.candidate.axis:
        return f"a curve in {bend.candidate.name}"
    if bend.candidate.terms:
        return f"an interaction of {listing(term.name for term in bend.candidate.terms)}"
    return "a curve in the fitted values"


def _measured(case: Case, bend: Bend) -> str:
    family = case.model.family
    if family.has_scale:
        size = f"{fixed(bend.size) if bend.size < 1 else number(bend.size, 2)} times the remaining noise"
        if bend.size > 100:
            size = "nearly all of its error"
        return f"{number(bend.shift, 2)} in {case.model.outcome.name}, {size}" if bend.shift else size
    if not family.is_binary:
        return f"{percent(np.expm1(min(bend.size, 20)))} of the mean"
    risks = f", or {fixed(100 * bend.shift, 1)} percentage points of risk" if bend.shift and family.is_binary else ""
    return f"{fixed(bend.size)} on the {family.link_name} scale{risks}"


def _graded(case: Case, harmful: list[Bend], strongest: Bend | None) -> Verdict:
    bends = case.mean.bends
    if harmful and strongest:
        others = [_described(bend) for bend in harmful if bend is not strongest]
        also = f" It also misses {listing(others, limit=3)}." if others else ""
        named = {bend.candidate.name for bend in bends.found}
        alone = [b.candidate.name for b in bends.scan if b.candidate.axis and b.p < ALARM_P and b.size >= HARMFUL_SIZE]
        if alone := [name for name in dict.fromkeys(alone) if name not in named]:
            also += f" Tested alone, {listing(alone, limit=3)} {agree(alone, 'bends', 'bend')} too."
        evidence = p_is(_evidence(strongest)) + " for that term alone" * (strongest.p > NOTE_P)
        summary = f"The model misses {_described(strongest)}: the fit is typically off by {_measured(case, strongest)}"
        # The largest of many estimates flatters, so a fail must hold at the lower end of its interval.
        at_least = strongest.size * (1 - 2 / np.sqrt(max(strongest.test.chi2, 4)))
        return Verdict("fail" if at_least >= FAIL_SIZE else "warn", f"{summary} ({evidence}).{also}")
    if case.mean.bent_by_rows or strongest is None:
        return Verdict(
            "note",
            "A curve appears only through a few discordant rows, and the others show none. "
            "Either those rows are wrong, or the relation bends where they lie.",
        )
    if strongest.p < NOTE_P:
        measured = f"{_measured(case, strongest)} ({p_is(strongest.p)})"
        if strongest.size < WARN_SIZE or bends.found:
            return Verdict("note", f"There is {_described(strongest)}, but too slight to matter: {measured}.")
        return Verdict(
            "note",
            f"There may be {_described(strongest)} of {measured}; the evidence is too weak to be sure.",
            undecided=True,
        )
    information = bends.fit.n if case.model.family.has_scale else bends.fit.total_weight
    open_to_doubt = [
        bend.candidate.name
        for bend in bends.scan
        if (0 < bend.candidate.knots < MANY_KNOTS or len(bends.scan) == 1)
        and special.chndtr(bend.test.chi2, bend.test.df, HARMFUL_SIZE**2 * information) > RULED_OUT_P
    ]
    if open_to_doubt:
        return Verdict(
            "note",
            f"No curve is detected ({p_is(strongest.p)}), but {count(case.fit.n, 'row')} are too few to rule out "
            f"a harmful one in {listing(open_to_doubt, limit=3)}.",
            undecided=True,
        )
    curves = {bend.candidate.name for bend in bends.scan if bend.candidate.axis}
    subject = f"{agree(curves, 'The', 'All')} {count(len(curves), 'continuous predictor')}".replace("The 1 ", "The ")
    finding = (
        f"{subject} {agree(curves, 'is', 'are')} linear in the {case.model.family.link_name}, as far as tests show"
    )
    return Verdict(
        "pass", f"{finding if curves else 'No interaction is missing, as far as tests show'} ({p_is(strongest.p)})."
    )


def _proposals(case: Case, harmful: list[Bend]) -> Iterator[Proposal]:
    model = case.model
    candidates = [bend.candidate for bend in harmful if bend.candidate.terms]
    if len(candidates) < len(harmful):
        # A curve in the fitted values has no term of its own, so the likeliest terms stand in for it.
        likeliest = sorted(case.mean.bends.scan, key=lambda bend: -bend.test.chi2)
        candidates += [b.candidate for b in likeliest if b.candidate.terms and b.p < NOTE_P][:3]
    group = case.mean.group
    shapes = reshaped(model, case.fit.without(group.rows) if group and group.harmful else case.fit, candidates)
    simplest = next(shapes, None)
    if simplest:
        yield simplest
    yield from outcome_transforms(model)
    yield from shapes
