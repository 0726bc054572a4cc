"""Linearity: does each predictor act along a straight line, and apart from the others?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict, skipped
from diagnostics.checks.bends import MANY_KNOTS, Bend, curve_candidates, screen
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.confounding import Displaced, displaced_by_a_curve
from diagnostics.checks.grading import ALARM_P, NOTE_P, Grade, Limits, grade, rules_out, short_of_alarm
from diagnostics.checks.outliers import SHIFT_LIMITS, SMALL_GROUP
from diagnostics.checks.purpose import the_effect
from diagnostics.checks.reshaping import reshaped
from diagnostics.checks.transforms import outcome_transforms
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import WorkingModel
from diagnostics.numerics import tails
from diagnostics.text.wording import agree, count, fixed, listing, p_is, rows_named, told_apart

# Sizes are root mean squares of the missing curve, in residual SDs or in log-odds.
LIMITS, HARMFUL_SIZE = Limits(warn=0.15, fail=0.6), 0.4
LARGE_SHARE = 0.2


def reset(fit: Fit) -> Test:
    """Ramsey's RESET with the square and cube of the linear predictor, as lmtest::resettest."""
    eta = fit.fixed_eta if fit.offset is None else fit.fixed_eta - fit.offset
    centre = eta.mean() if fit.intercept else 0.0
    z = (eta - centre) / (np.abs(eta - centre).max() or 1)
    return fit.added(np.array([z * z, z * z * z]).T)[0]


def box_tidwell(model: WorkingModel) -> pd.DataFrame:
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
    if case.without_copies is case.fit and case.apparent.scan:
        bends = [b for b in case.apparent.scan if b.candidate.axis and b.candidate.knots == len(b.candidate.axis.knots)]
    else:
        bends = screen(case.fit, curve_candidates(case.model))
    return pd.DataFrame(
        [(bend.test.statistic, bend.test.df, bend.test.p, bend.size) for bend in bends],
        columns=["statistic", "df", "p_value", "size"],
        index=pd.Index([bend.candidate.name for bend in bends], name="term"),
    )


def _found(bends: tuple[Bend, ...]) -> dict[str, pd.DataFrame]:
    rows = [
        ("interaction" if bend.is_interaction else "curve", bend.test.statistic, bend.test.df, bend.test.p, bend.size)
        for bend in bends
    ]
    index = pd.Index([bend.candidate.name for bend in bends], name="term")
    return {"found": pd.DataFrame(rows, index, ["kind", "statistic", "df", "p_value", "size"])} if bends else {}


def examine(case: Case) -> Verdict:
    model, bends = case.model, case.mean.bends
    if not bends.scan and not case.mean.bent_by_rows:
        if not bends.fit.is_usable:
            return skipped("Apart from the rows named under influence, the model fits exactly.")
        return skipped("The model has no continuous predictor and no interaction to test.")
    powers = reset(case.fit)
    tidwell = cache(partial(box_tidwell, model))
    harmful = [b for b in bends.found if b.size >= LIMITS.warn and b.shift >= case.fit.family.least_shift]
    own = [bend for bend in harmful if bend.candidate.variables & {*model.focus} or not model.focus]
    displaced = None if own else displaced_by_a_curve(case)
    harmful = [displaced.bend] if displaced else own or harmful
    strongest = max(harmful or bends.found, key=lambda bend: bend.size, default=bends.runner_up)
    verdict = _by_what_it_moves(case, displaced) if displaced else _graded(case, harmful, strongest)
    if harmful and not own and not displaced:
        verdict = verdict.beside_the_point(f"Allowing for that hardly moves {the_effect(model)}.")
    return replace(
        verdict,
        terms=tuple(dict.fromkeys(term.name for bend in harmful for term in bend.candidate.terms)),
        statistics={
            "size": strongest.size if strongest else np.nan,
            "adjusted_p": strongest.p if strongest else np.nan,
            **(_in_the_summary(case, strongest) if strongest else {}),
            **verdict.statistics,
            "reset_statistic": powers.statistic if powers.df else np.nan,
            "reset_p": powers.p,
        },
        tables=lambda: {**_found(bends.found), "spline_tests": spline_tests(case), "box_tidwell": tidwell()},
        more_statistics=lambda: {"box_tidwell_p": tidwell()["p_value"].to_dict()},
        proposals=partial(_proposals, case, harmful),
        size=sum(bend.size**2 for bend in harmful),
    )


def _in_the_summary(case: Case, bend: Bend) -> dict[str, float]:
    """`size` is on the scale that is graded, and `shift` on that of the outcome."""
    shift = _measured(case, bend)[1]
    curves = {each.candidate.name for each in case.mean.bends.scan if each.candidate.axis}
    return {"shift": shift, "term_p": _evidence(bend), "rows": case.fit.n, "continuous_predictors": len(curves)}


def _evidence(bend: Bend) -> float:
    return bend.test.p if bend.p > NOTE_P else min(bend.p, bend.test.p * bend.candidate.multiplicity)


def _measured(case: Case, bend: Bend) -> tuple[str, float]:
    return case.fit.family.misfit(bend.size, bend.shift, case.model.outcome.name, case.adjusted.sizes_in_noise)


def _by_what_it_moves(case: Case, found: Displaced) -> Verdict:
    # In a huge sample, many standard errors can still be a small part of the estimate.
    severity = found.shift * (abs(found.after - found.before) >= LARGE_SHARE * abs(found.before))
    name = case.model.design.names[found.column]
    allowing = "It is slight in itself, but allowing" if found.bend.size < LIMITS.warn else "Allowing"
    return Verdict(
        grade(found.shift, SHIFT_LIMITS._replace(warn=0), severity=severity),
        f"The model misses {found.bend.described} ({p_is(_evidence(found.bend))}). {allowing} "
        f"for it moves the coefficient of {name} by {fixed(found.shift, 1)} standard errors, from "
        f"{' to '.join(told_apart(found.before, found.after))}.",
        statistics={
            "displaced": name,
            "displacement": found.shift,
            "estimate": found.before,
            "estimate_with": found.after,
        },
    )


def _graded(case: Case, harmful: list[Bend], strongest: Bend | None) -> Verdict:
    bends = case.mean.bends
    if harmful and strongest:
        others = [bend.described for bend in harmful if bend is not strongest]
        also = f" It also misses {listing(others, limit=3)}." if others else ""
        named = {bend.candidate.name for bend in bends.found}
        alone = [b.candidate.name for b in bends.scan if b.candidate.axis and b.p < ALARM_P and b.size >= HARMFUL_SIZE]
        if alone := [name for name in dict.fromkeys(alone) if name not in named]:
            also += f" Tested alone, {listing(alone, limit=3)} {agree(alone, 'bends', 'bend')} too."
        evidence = p_is(_evidence(strongest)) + " for that term alone" * (strongest.p > NOTE_P)
        summary = f"The model misses {strongest.described}: the fit is typically off by {_measured(case, strongest)[0]}"
        # The largest of many estimates flatters, so a fail must hold at the lower end of its interval.
        at_least = strongest.size * (1 - 2 / np.sqrt(max(strongest.test.chi2, 4)))
        return Verdict(
            grade(strongest.size, LIMITS, severity=at_least), f"{summary} ({evidence}).{also}{_or_rows(case)}"
        )
    if case.mean.bent_by_rows or strongest is None:
        return Verdict(
            Grade.REMARK,
            "A curve appears only through a few discordant rows, and the others show none. "
            "Either those rows are wrong, or the relation bends where they lie.",
        )
    open_to_doubt = [
        bend.candidate.name
        for bend in bends.scan
        if (0 < bend.candidate.knots < MANY_KNOTS or len(bends.scan) == 1)
        and (bend.candidate.variables & {*case.model.focus} or not case.model.focus)
        and not rules_out(bend.test.chi2, bend.test.df, HARMFUL_SIZE**2 * case.information)
    ]
    # A curve that was found, and is not among the harmful ones, is slight whatever its size on the link scale.
    at_most = strongest.size * (1 + 2 / np.sqrt(max(strongest.test.chi2, 4)))
    level = grade(0 if bends.found else at_most, LIMITS, short_of_alarm(strongest.p), not open_to_doubt)
    measured = f"{_measured(case, strongest)[0]} ({p_is(strongest.p)})"
    if level is Grade.SLIGHT:
        return Verdict(level, f"There is {strongest.described}, but too slight to matter: {measured}.")
    if level is Grade.UNCERTAIN:
        return Verdict(level, f"There may be {strongest.described} of {measured}; the evidence is too weak to be sure.")
    if level is Grade.TOO_FEW:
        return Verdict(
            level,
            f"No curve is detected ({p_is(strongest.p)}), but {count(case.fit.n, 'row')} are too few to rule out "
            f"a harmful one in {listing(open_to_doubt, limit=3)}.",
        )
    curves = {bend.candidate.name for bend in bends.scan if bend.candidate.axis}
    subject = f"{agree(curves, 'The', 'All')} {count(len(curves), 'continuous predictor')}".replace("The 1 ", "The ")
    finding = (
        f"{subject} {agree(curves, 'is', 'are')} linear in the {case.model.family.link.name}, as far as tests show"
    )
    return Verdict(
        level, f"{finding if curves else 'No interaction is missing, as far as tests show'} ({p_is(strongest.p)})."
    )


def _or_rows(case: Case) -> str:
    first = case.first_group
    if not (first and first.harmful and len(first.rows) <= SMALL_GROUP) or (case.group and case.group.harmful):
        return ""
    return f" It shows most in {rows_named(case.model.sample.labels(first.rows))}."


def _proposals(case: Case, harmful: list[Bend]) -> Iterator[Proposal]:
    model = case.model
    candidates = [bend.candidate for bend in harmful if bend.candidate.terms]
    if len(candidates) < len(harmful):
        # A curve in the fitted values has no term of its own, so the likeliest terms stand in for it.
        likeliest = sorted(case.mean.bends.scan, key=lambda bend: -bend.test.chi2)
        candidates += [b.candidate for b in likeliest if b.candidate.terms and b.p < NOTE_P][:3]
    group = case.mean.group
    shapes = reshaped(model, case.fit.without(group.aside) if group else case.fit, candidates)
    simplest = next(shapes, None)
    if simplest:
        yield simplest
    yield from outcome_transforms(case)
    yield from shapes


CHECK = Check(
    "Linearity",
    "some effects bend, or depend on each other",
    of_residuals(examine),
    methods=("linearity by restricted cubic splines (Harrell 2015) and Box-Tidwell terms (Box and Tidwell 1962)"),
    captions={
        "found": "The curves and interactions that were found, each tested with those above it allowed for.",
        "spline_tests": (
            "Each predictor's spline against a straight line, one at a time, without adjustment for multiple"
            " tests. Size is the root mean square of the curve, in residual SDs or on the link scale."
        ),
        "box_tidwell": ("Box-Tidwell tests of x·ln(x), added jointly for the predictors without negative values."),
    },
    tests={"reset": "RESET"},
    takes_steps=True,
)
