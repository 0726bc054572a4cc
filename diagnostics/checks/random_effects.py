"""Random effects: is the random part right, and could it be estimated?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.checks.base import Proposal, Verdict, robust_errors
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.consequences import reported_errors
from diagnostics.checks.grading import ALARM_P, NOTE_P, WORST_FIRST, Grade, Limits, grade
from diagnostics.checks.group_slopes import (
    FEWEST_GROUPS,
    Contextual,
    Slope,
    contextual_effects,
    judged_columns,
    missing_slopes,
    with_slopes,
)
from diagnostics.checks.linearity import LARGE_SHARE
from diagnostics.checks.outliers import SHIFT_LIMITS
from diagnostics.checks.purpose import the_effect
from diagnostics.design.formula import parse
from diagnostics.design.groups import Grouping, lies_within
from diagnostics.fitting.faults import Fault
from diagnostics.model.core import Model
from diagnostics.model.group_tables import BOUNDARY, mixed_fit
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import count, fixed, listing, p_is, percent, quoted, told_apart

# How many times wider an error should be. At 1.1 an interval misses 7.5% of the time.
LIMITS, HARMFUL_RATIO = Limits(warn=1.1, fail=1.5), 1.5
ROUGH_GROUPS = 10
# The share of a variance from which one group makes it.
MOST_OF_A_VARIANCE = 0.5


def _is_clustered(model: Model, grouping: Grouping) -> bool:
    cluster = model.dependence.cluster
    return Fault.CLUSTERS in model.robust_to and cluster is not None and lies_within(grouping.codes, cluster)


def _slope_proposals(model: Model, slopes: list[Slope]) -> Iterator[Proposal]:
    distinct = list({(each.grouping.name, each.product): each for each in slopes}.values())
    # A slope that differs between schools differs between their classes too, and the stronger evidence places it.
    first = {each.product: each for each in reversed(distinct)}
    for chosen in dict.fromkeys([tuple(each for each in distinct if first[each.product] is each), tuple(distinct)]):
        said = listing(f"each {each.grouping.name} its own slope in {each.name}" for each in chosen)
        label = f"random slopes in {listing(dict.fromkeys(each.name for each in chosen))}"
        for formula in dict.fromkeys(with_slopes(model, list(chosen), as_groups) for as_groups in (False, True)):
            yield Proposal(
                label,
                f"Give {said}.",
                {"formula": str(formula)},
                last_resort=formula != with_slopes(model, list(chosen)),
            )
    yield replace(robust_errors(model), last_resort=True)


def _of_slopes(case: Case, slopes: list[Slope]) -> Iterator[Verdict]:
    if not slopes:
        return
    model = case.model
    harmful = [each for each in slopes if each.p < ALARM_P and each.ratio >= LIMITS.warn]
    worst = max(harmful, key=lambda each: each.ratio, default=slopes[0])
    ruled_out = all(special.chdtr(s.df, s.df * (s.ratio / HARMFUL_RATIO) ** 2) < NOTE_P for s in slopes)
    level, name = grade(worst.ratio, LIMITS, worst.p, ruled_out), model.design.names[worst.column]
    statistics = {
        "slope": worst.name,
        "slope_group": worst.grouping.name,
        "slope_column": name,
        "error_ratio": worst.ratio,
        "slope_p": worst.p,
    }
    differs = f"slope in {worst.name} differs from one {worst.grouping.name} to the next ({p_is(worst.p)})"
    if level.is_alarm:
        others = listing(dict.fromkeys(f"{s.name} by {s.grouping.name}" for s in harmful if s[:2] != worst[:2]), 3)
        summary = (
            f"The {differs}, and the model gives all one slope. The error of {name} should be about "
            f"{fixed(worst.ratio, 1)} times as wide.{f' Slopes differ too for {others}.' * bool(others)}"
        )
        terms = tuple(dict.fromkeys(each.term.name for each in harmful))
        alarm = Verdict(
            level, summary, terms, statistics, proposals=partial(_slope_proposals, model, harmful), size=worst.ratio
        )
        is_allowed = all(_is_clustered(model, each.grouping) for each in harmful)
        yield alarm.allowed_for("The standard errors reported here allow for this." if is_allowed else None)
    elif level.is_seen:
        yield Verdict(level, f"The {differs}; {level.why_no_alarm('that hardly widens any error')}.", (), statistics)
    else:
        doubt = ", but the groups are too few to rule one out" * (level is Grade.TOO_FEW)
        yield Verdict(level, f"No random slope is seen to be missing ({p_is(worst.p)}){doubt}.", (), statistics)


def _of_means(case: Case, found: list[Contextual]) -> Iterator[Verdict]:
    model, evident = case.model, [each for each in found if each.p < ALARM_P]
    if not (worst := next(iter(evident or [each for each in found if each.p < NOTE_P]), None)):
        return
    before = case.fit.coefficients[worst.column]
    level = grade(
        worst.shift, SHIFT_LIMITS, worst.p, severity=worst.shift * (abs(worst.change) >= LARGE_SHARE * abs(before))
    )
    group, term = worst.grouping.name, worst.term.name
    summary = f"{term} has another effect between values of {group} than within them ({p_is(worst.p)})"
    statistics = {"between_term": term, "between_group": group, "between_p": worst.p, "between_shift": worst.shift}
    if not level.is_alarm:
        yield Verdict(level, f"{summary}; {level.why_no_alarm('that hardly moves any estimate')}.", (), statistics)
        return
    harmful, formula = [each for each in evident if each.shift >= SHIFT_LIMITS.warn], model.formula
    for each in harmful:
        formula = formula.with_terms([*formula.terms, *each.formula(model).terms])
    names = listing(dict.fromkeys(each.term.name for each in harmful))
    ends = told_apart(before, before + worst.change)
    text = f"Add the mean of {names} in each {group}, so that the effect is that within groups."
    every = formula.with_terms([*formula.terms, *(t for each in evident for t in each.formula(model).terms)])
    proposals = [
        Proposal(f"group means of {names}", text, {"formula": str(formula)}),
        Proposal("group means", "Add the groups' means of the predictors.", {"formula": str(every)}, last_resort=True),
    ]
    yield Verdict(
        level,
        f"{summary}, and the model blends the two. Keeping them apart moves {model.design.names[worst.column]} by "
        f"{fixed(worst.shift, 1)} standard errors, from {' to about '.join(ends)}.",
        tuple(dict.fromkeys(each.term.name for each in harmful)),
        statistics,
        proposals=lambda: proposals,
        size=worst.shift,
    )


def _as_fixed(model: Model, grouping: Grouping) -> Iterator[Proposal]:
    own = [each for each in model.formula.random if {*each.group} == {*grouping.group}]
    factors = tuple(each.inside("C") for each in grouping.group)
    formula = model.formula.with_terms([*model.formula.terms, factors])
    formula = replace(formula, random=tuple(each for each in formula.random if each not in own))
    text = f"Give each {grouping.name} a fixed effect. The estimates then hold for these groups alone."
    yield Proposal(f"{grouping.name} as a factor", text, {"formula": str(formula)})


def _of_numbers(model: Model, grouping: Grouping) -> Iterator[Verdict]:
    """With Satterthwaite's degrees of freedom an interval allows for few groups. With z it does not."""
    x, columns = model.design.x, judged_columns(model)
    between = grouping.share_within(x) < 1e-9 if grouping.size < 100 else np.zeros(x.shape[1], dtype=bool)
    has_slope = np.isin(model.design.names, grouping.names)
    rests = [k for k in columns if between[k] or has_slope[k]]
    df = max(grouping.size - np.count_nonzero(between & np.isfinite(model.fit.coefficients)), 1)
    ratio = (
        float(
            tails.t_quantile(0.975, df)
            / tails.t_quantile(0.975, np.min(model.estimates.df_of(np.eye(len(between))[rests])))
        )
        if rests
        else 1.0
    )
    have, statistics = f"{grouping.name} has only {count(grouping.size, 'group')}", {"fewest_groups": grouping.size}
    terms = tuple(dict.fromkeys(map(model.design.term_of, rests)))
    if ratio >= LIMITS.warn and np.isinf(model.estimates.df).all():
        summary = (
            f"{have}, and the interval of {model.design.names[rests[0]]}, which rests on them, takes their "
            f"variance as known. It should be about {fixed(ratio, 1)} times as wide."
        )
        yield Verdict(
            grade(ratio, LIMITS), summary, terms, statistics, proposals=lambda: [robust_errors(model)], size=ratio
        )
    elif grouping.size < FEWEST_GROUPS:
        alarm = Verdict(Grade.HARMFUL, f"{have}, too few to estimate a variance from.", terms, statistics, size=1.0)
        if rests:
            yield replace(
                alarm,
                summary=f"{alarm.summary} {listing(terms)} rests on it, and only more groups can help.",
            )
        else:
            alarm = replace(alarm, proposals=partial(_as_fixed, model, grouping))
            yield alarm.beside_the_point(f"That does not concern {the_effect(model)}." if model.focus else None)
    elif grouping.size < ROUGH_GROUPS:
        yield Verdict(Grade.REMARK, f"{have}, so their variance is rough.", (), statistics)


def _of_the_boundary(grouping: Grouping, root: Array) -> Iterator[Verdict]:
    if (sizes := np.linalg.svd(root, compute_uv=False)).min() >= BOUNDARY * max(sizes.max(), 1):
        return
    what = f"The values of {grouping.name} differ no more than by chance, so their variance is estimated as zero"
    if sizes.max() >= BOUNDARY:
        what = (
            f"The effects of {grouping.name} vary in fewer ways than the model allows, with a variance of zero or a "
            "correlation of ±1"
        )
    summary = f"{what} (a singular fit). The coefficients stand, and that variance should not be read as exact."
    yield Verdict(Grade.REMARK, summary, statistics={"singular": True})


def standardised_effects(model: Model, place: int) -> Array:
    """Groups by the effects' independent directions; standard normal under the model, and NaN where one has no data."""
    fit = mixed_fit(model)
    u = fit.groups.by_grouping(fit.u)[place][..., 0]
    shown = 1 - np.diagonal(fit.conditional_covariances()[place], axis1=1, axis2=2)
    return np.where(shown > 1e-6, u / np.sqrt(fit.scale * shown.clip(1e-6)), np.nan)


def _of_outliers(model: Model, place: int) -> Iterator[Verdict]:
    grouping, z = model.groupings[place], standardised_effects(model, place)
    if grouping.size < FEWEST_GROUPS or np.isnan(z).all():
        return
    group, column = np.unravel_index(np.nanargmax(np.abs(z)), z.shape)
    others = np.delete(z[:, column], group)
    if len(others := others[np.isfinite(others)]) < FEWEST_GROUPS - 1:
        return
    # The variance was estimated with this group in, so it is judged by the others' scatter alone.
    t = float((z[group, column] - others.mean()) / np.sqrt(others.var(ddof=1) * (1 + 1 / len(others)) + 1e-12))
    p = tails.bonferroni(
        max(float(tails.two_sided_p(t, len(others) - 1)), float(tails.two_sided_p(z[group, column])) ** 4), z.size
    )
    share = float(t**2 / (t**2 + len(others) - 1))
    if (level := grade(share, Limits(MOST_OF_A_VARIANCE), p)) in (Grade.HARMFUL, Grade.SLIGHT) and p < ALARM_P:
        label = grouping.labels([int(group)])[0]
        summary = (
            f"{grouping.name} {quoted(label)} lies {fixed(abs(t), 1)} SDs from the other groups ({p_is(p)}), and makes "
            f"{percent(share)} of their variance."
        )
        statistics = {"outlying_group": label, "outlying_p": p}
        alarm = Verdict(
            level, summary, (), statistics, proposals=partial(_own_effect, model, grouping, int(group)), size=share
        )
        yield alarm.beside_the_point(
            "Influence judges what it does to the estimates." if model.spec.explains and alarm.is_alarm else None
        )


def _own_effect(model: Model, grouping: Grouping, group: int) -> Iterator[Proposal]:
    values = grouping.levels.iloc[[group]]
    parts = (f"({each.code} == {next(iter(values[each.name].astype(object)))!r})" for each in grouping.group)
    member = parse(f"y ~ I({' & '.join(parts)})").terms[0]
    slopes = (term for each in model.formula.random if {*each.group} == {*grouping.group} for term in each.terms)
    formula = model.formula.with_terms([*model.formula.terms, member, *((*term, *member) for term in slopes)])
    named = f"{grouping.name} {quoted(grouping.labels([group])[0])}"
    text = f"Check {named} against the source. If it is right, give it effects of its own, apart from the others."
    yield Proposal(f"own effects for {named}", text, {"formula": str(formula)})


def _tables(slopes: list[Slope], means: list[Contextual]) -> dict[str, pd.DataFrame]:
    by_slope = [(each.term.name, each.grouping.name, each.name, each.ratio, each.p) for each in slopes]
    by_mean = [(each.term.name, each.grouping.name, each.shift, each.p) for each in means]
    return {
        "missing_slopes": pd.DataFrame(
            by_slope, columns=["term", "group", "slope", "times_too_narrow", "adjusted_p"]
        ).set_index("term"),
        "group_means": pd.DataFrame(by_mean, columns=["term", "group", "shift", "adjusted_p"]).set_index("term"),
    }


def examine(case: Case) -> Verdict:
    model = case.model
    slopes, means = missing_slopes(case), contextual_effects(model, case.fit, reported_errors(model))
    parts = [*_of_slopes(case, slopes)]
    if model.spec.predicts:
        parts = [
            each.beside_the_point("That hardly harms predictions for new groups." * each.is_alarm) for each in parts
        ]
    else:
        parts += _of_means(case, means)
    for place, (each, root) in enumerate(zip(model.groupings, mixed_fit(model).part.roots, strict=True)):
        parts += [*_of_numbers(model, each), *_of_the_boundary(each, root), *_of_outliers(model, place)]
    fewest = min(model.groupings, key=lambda each: each.size)
    sound = f"Each variance rests on {count(fewest.size, 'group')} or more, none of which stands apart."
    parts.sort(key=lambda each: WORST_FIRST.index(each.status))
    said = [each.summary for each in parts if each.status != "pass"] or [*(each.summary for each in parts), sound]
    alarms = [each for each in parts if each.is_alarm]
    return replace(
        parts[0] if parts else Verdict(Grade.CLEAR, sound),
        summary=" ".join(said),
        terms=tuple(dict.fromkeys(term for each in alarms for term in each.terms)),
        statistics={"singular": False, "fewest_groups": fewest.size}
        | {k: v for each in parts[::-1] for k, v in each.statistics.items()},
        tables=partial(_tables, slopes, means),
        has_doubts=any(each.undecided for each in parts),
        size=sum(each.size for each in alarms),
    )


CHECK = Check(
    "Random effects",
    "the model misjudges how the groups differ",
    of_residuals(examine),
    lambda model: model.is_mixed,
    "a model without random effects",
    methods=(
        "the random part by how far the groups disagree on each slope, and by the groups' means of the predictors "
        "(Mundlak 1978)"
    ),
    captions={
        "missing_slopes": "For each slope that the random part lacks, how many times wider the term's error should be.",
        "group_means": "How far the groups' means of each term would move a coefficient, in standard errors.",
    },
    takes_steps=True,
    needs_all_rows=True,
)
