"""Independence: are the errors related in time, within clusters, or because rows are repeated?"""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from diagnostics.checks.base import Proposal, Verdict
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.consequences import ErrorComparison
from diagnostics.checks.correlation import (
    Series,
    intraclass_correlation,
)
from diagnostics.checks.grading import (
    ALARM_P,
    WORST_FIRST,
    Grade,
    Limits,
    grade,
)
from diagnostics.checks.purpose import through_errors
from diagnostics.checks.related import (
    LIMITS,
    UNKNOWABLE,
    as_random_effects,
    beyond_dummies,
    has_dummies_for,
    judged_fit,
    over_time,
    within_groups,
)
from diagnostics.design.undeclared import Suspect, suspects
from diagnostics.fitting.faults import Fault
from diagnostics.inference.covariance import CR1, HC3, Classical, NeweyWest
from diagnostics.model.core import Model, WorkingModel
from diagnostics.text.wording import count, p_is, percent

COPIES_LIMITS = Limits(warn=1.1, fail=2.0, note=0.0)


def examine(case: Case) -> Verdict:
    verdict, model = _as_declared(case), case.model
    if (
        model.dependence.blocks is not None and not (model.is_mixed and not model.spec.cluster)
    ) or model.dependence.survey:
        return verdict
    found = _undeclared(case)
    if found is None or WORST_FIRST.index(verdict.status) < WORST_FIRST.index(found.status):
        return verdict
    return replace(found, statistics={**verdict.statistics, **found.statistics})


def _undeclared(case: Case) -> Verdict | None:
    """If the residuals follow an unused column that looks like a unit or a time, the verdict as if it were declared."""
    model, fit, evidence = case.model, judged_fit(case), []
    with_dummies = [name for axis in model.design.axes if axis.levels and axis.factor for name in axis.factor.variables]
    with_dummies += model.formula.grouping_columns * (not model.is_mixed)
    for each in suspects(model.sample.table, model.sample.used, model.sample.columns, with_dummies):
        if model.is_mixed and each.dependence.cluster is None:
            continue
        if (groups := each.dependence.cluster) is None:
            p = Series.of(fit, each.dependence).p
        else:
            p = (
                beyond_dummies(model, groups)[1]
                if has_dummies_for(fit, groups)
                else intraclass_correlation(fit, groups).p
            )
        evidence.append((p, each))
    related = [(_widening(model, each), each) for p, each in evidence if p * len(evidence) < ALARM_P]
    if not related:
        return None
    # In a panel the units are the usual clusters, and there are seldom enough periods to serve.
    widening, (keyword, column, dependence, _) = max(
        related, key=lambda pair: (pair[0] >= LIMITS.warn and not pair[1].is_time, pair[0])
    )
    spec, method = model.spec.changed(**{keyword: column}), replace(model.method, covariance=Classical())
    declared = case.carried_to(replace(model, spec=spec, dependence=dependence, method=method))
    verdict = over_time(declared) if dependence.cluster is None else within_groups(declared, dependence.cluster, column)
    if not verdict.is_alarm:
        return None
    text = f"If {column} says which rows are related, declare it as the {keyword}; the coefficients stay as they are."
    proposal = Proposal(f"{column} as the {keyword}", text, {keyword: column, "covariance": None})
    return replace(
        verdict,
        # Nobody called the column part of the design, so it only warns, and only where a slope's error is at stake.
        grade=grade(widening, Limits(LIMITS.warn, note=0.0)),
        summary=f"The model does not use {column}, but the residuals follow it. " * (column not in with_dummies)
        + verdict.summary,
        proposals=lambda: chain(
            [proposal] * (not model.is_mixed), as_random_effects(model, column) if keyword == "cluster" else ()
        ),
        case=declared,
    ).with_statistics({"undeclared": column})


def _widening(model: WorkingModel, suspect: Suspect) -> float:
    sandwich = NeweyWest() if suspect.dependence.cluster is None else CR1()
    related, apart = (ErrorComparison(model, each, suspect.dependence).ratios for each in (sandwich, HC3()))
    ratios = (related / np.fmax(apart, 1))[model.in_question]
    return float(np.fmax.reduce(ratios, initial=0))


def _as_declared(case: Case) -> Verdict:
    dependence = case.model.dependence
    parts = [_repeated(case)]
    model, cluster = case.model, dependence.cluster
    is_random = model.is_mixed and model.cluster_name in [each.name for each in model.groupings]
    if is_random:
        names = " or ".join(each.name for each in model.groupings)
        parts.insert(0, Verdict(Grade.CLEAR, f"The random effects allow for rows with the same {names} being related."))
    elif cluster is not None:
        parts.insert(0, within_groups(case, cluster, model.cluster_name))
    if model.weights.trials is not None and (is_random or cluster is None):
        parts.insert(0, within_groups(case, np.arange(case.model.rows), None))
    if dependence.time is not None:
        parts.insert(0, over_time(case))
        if dependence.cluster is None and dependence.time.max() + 1 < 0.8 * case.model.n:
            parts.insert(1, within_groups(case, dependence.time, str(case.model.spec.order)))
    statistics = {name: value for part in parts for name, value in part.statistics.items()}
    worst = min(parts, key=lambda part: WORST_FIRST.index(part.status))
    others = [part.summary for part in parts if part is not worst and part.status not in ("skipped", "pass")]
    return replace(
        worst,
        summary=" ".join(dict.fromkeys(re.split(r"(?<=\.) (?=[A-Z])", " ".join([worst.summary, *others])))),
        statistics=statistics,
        has_doubts=any(part.undecided for part in parts),
    )


def _repeated(case: Case) -> Verdict:
    model = case.model
    repeats = case.repeats
    repeated = len(repeats.rows)
    statistics: dict[str, Any] = {"repeated_rows": repeated}
    if repeats.are_copies:
        statistics |= {"rows": model.n, "copies_p": repeats.p, "copies_error_change": repeats.error_ratio - 1}
        summary = f"{count(repeated, 'row')} of {model.n:,} repeat{'s' * (repeated == 1)} an earlier row exactly"
        if not (level := grade(repeats.error_ratio, COPIES_LIMITS)).is_alarm:
            return Verdict(
                level,
                f"{summary}, too few to matter. {UNKNOWABLE * (model.dependence.blocks is None)}".strip(),
                (),
                statistics,
            )
        alarm = Verdict(
            level,
            f"{summary}, far more than chance would give ({p_is(repeats.p)}). If they are copies, the standard errors "
            f"should be about {percent(repeats.error_ratio - 1)} wider.",
            statistics=statistics,
            proposals=lambda: [
                Proposal(
                    "without repeated rows",
                    "If the repeated rows are copies, keep one of each.",
                    {"repeated_rows": "drop"},
                )
            ],
            size=repeats.error_ratio,
        )
        by_cluster = Fault.CLUSTERS in model.robust_to and model.dependence.cluster is not None
        return alarm.allowed_for("Clustered errors allow for copies.") if by_cluster else alarm
    return Verdict(Grade.SKIPPED, UNKNOWABLE, statistics=statistics)


def _if_validation_is_misled(model: Model, verdict: Verdict) -> str | None:
    is_declared = model.dependence.blocks is not None and "undeclared" not in verdict.statistics
    return "That does not harm predictions, and validation keeps related rows together." if is_declared else None


CHECK = Check(
    "Independence",
    "the rows are not independent of each other",
    of_residuals(examine),
    methods=("independence by the correlation of residuals in time or within clusters, and by repeated rows"),
    captions={"robust_errors": "Classical and robust standard errors."},
    tests={"durbin_watson": "Durbin-Watson", "breusch_godfrey": "Breusch-Godfrey"},
    measures={"design_effect": "design effect"},
    follows_the_fit=False,
    to_explain=through_errors,
    to_predict=_if_validation_is_misled,
    needs_all_rows=True,
)
