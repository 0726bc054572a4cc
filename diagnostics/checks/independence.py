"""Independence: are the errors related in time, within clusters, or because rows are repeated?"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from diagnostics.checks.base import HC3_ERRORS, Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.consequences import ErrorComparison, both_errors
from diagnostics.checks.correlation import (
    Series,
    breusch_godfrey,
    durbin_watson,
    intraclass_correlation,
    related_scores,
)
from diagnostics.checks.grading import (
    ALARM_P,
    RULED_OUT_P,
    WORST_FIRST,
    Grade,
    Limits,
    grade,
)
from diagnostics.design.dependence import Dependence
from diagnostics.design.undeclared import Suspect, suspects
from diagnostics.families.base import Assumption
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.inference.covariance import CR1, HC3, Classical, Clustered, NeweyWest
from diagnostics.model.core import WorkingModel
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import count, fixed, number, p_is, percent

# How many times too small (or too large) the dependence makes a standard error.
LIMITS, COPIES_LIMITS = Limits(warn=1.2, fail=2.0), Limits(warn=1.1, fail=2.0, note=0.0)
HARMFUL_ERROR_RATIO = 1.5
# A model of the autocorrelation has done its work if it leaves less than this.
NEGLIGIBLE_AUTOCORRELATION = 0.15
FEW_CLUSTERS = 20
_UNKNOWABLE = (
    "Whether rows are independent depends on how they were collected, which the data alone cannot show; "
    "name an order or a cluster column to test it."
)


def examine(case: Case) -> Verdict:
    verdict, model = _as_declared(case), case.model
    if model.dependence.blocks is not None or model.dependence.survey:
        return verdict
    found = _undeclared(case)
    if found is None or WORST_FIRST.index(verdict.status) < WORST_FIRST.index(found.status):
        return verdict
    return replace(found, statistics={**verdict.statistics, **found.statistics})


def _undeclared(case: Case) -> Verdict | None:
    """If the residuals follow an unused column that looks like a unit or a time, the verdict as if it were declared."""
    model, fit, evidence = case.model, _judged(case), []
    for each in suspects(model.sample.table, model.sample.used, model.sample.columns):
        groups = each.dependence.cluster
        p = Series.of(fit, each.dependence).p if groups is None else intraclass_correlation(fit, groups).p
        evidence.append((p, each))
    related = [(_widening(model, each), each) for p, each in evidence if p * len(evidence) < ALARM_P]
    if not related:
        return None
    widening, (keyword, column, dependence) = max(related, key=lambda pair: pair[0])
    spec, method = model.spec.changed(**{keyword: column}), replace(model.method, covariance=Classical())
    declared = Case(replace(model, spec=spec, dependence=dependence, method=method))
    verdict = (
        _over_time(declared) if dependence.cluster is None else _within_groups(declared, dependence.cluster, column)
    )
    if not verdict.is_alarm:
        return None
    text = f"If {column} says which rows are related, declare it as the {keyword}; the coefficients stay as they are."
    proposal = Proposal(f"{column} as the {keyword}", text, {keyword: column, "covariance": None})
    return replace(
        verdict,
        # Nobody called the column part of the design, so it only warns, and only where a slope's error is at stake.
        grade=grade(widening, Limits(LIMITS.warn, note=0.0)),
        summary=f"The model does not use {column}, but the residuals follow it. {verdict.summary}",
        proposals=lambda: [proposal],
        case=declared,
    ).with_statistics({"undeclared": column})


def _widening(model: WorkingModel, suspect: Suspect) -> float:
    sandwich = NeweyWest() if suspect.dependence.cluster is None else CR1()
    related, apart = (ErrorComparison(model, each, suspect.dependence).ratios for each in (sandwich, HC3()))
    ratios = (related / np.fmax(apart, 1))[~model.is_intercept | (model.parameters == 0)]
    return float(np.fmax.reduce(ratios, initial=0))


def _as_declared(case: Case) -> Verdict:
    dependence = case.model.dependence
    parts = [_repeated(case)]
    if dependence.cluster is not None:
        parts.insert(0, _within_groups(case, dependence.cluster, str(case.model.spec.cluster)))
    elif case.model.weights.trials is not None:
        parts.insert(0, _within_groups(case, np.arange(case.model.rows), None))
    if dependence.time is not None:
        parts.insert(0, _over_time(case))
        if dependence.cluster is None and dependence.time.max() + 1 < 0.8 * case.model.n:
            parts.insert(1, _within_groups(case, dependence.time, str(case.model.spec.order)))
    statistics = {name: value for part in parts for name, value in part.statistics.items()}
    worst = min(parts, key=lambda part: WORST_FIRST.index(part.status))
    others = [part.summary for part in parts if part is not worst and part.status not in ("skipped", "pass")]
    return replace(
        worst,
        summary=" ".join(dict.fromkeys(re.split(r"(?<=\.) (?=[A-Z])", " ".join([worst.summary, *others])))),
        statistics=statistics,
        has_doubts=any(part.undecided for part in parts),
    )


def _said(case: Case, sentence: str) -> str:
    return adjusted_for(case.allowances() if case.adjusted.is_usable else [], sentence)


def _judged(case: Case) -> Fit:
    """A missing curve in a predictor that follows time or cluster would pass for dependence, so it is allowed for."""
    return case.adjusted if case.adjusted.is_usable else case.fit


def _over_time(case: Case) -> Verdict:
    model, fit, time, adjusted = case.model, case.fit, case.model.dependence.time, _judged(case)
    assert time is not None
    series = Series.of(adjusted, model.dependence)
    if series.pairs < 5:
        return skipped(f"There are too few values of {model.spec.order} in a row to test for autocorrelation.")
    rho, p, raw = series.autocorrelation(), series.p, Series.of(fit, model.dependence)
    statistics: dict[str, Any] = {"autocorrelation": raw.autocorrelation(), "autocorrelation_p": raw.p}
    one_series = model.dependence.cluster is None
    if one_series and time.max() + 1 == model.n:
        order = np.argsort(time)
        order = order[fit.active[order]]
        godfrey = breusch_godfrey(fit, order)
        statistics |= dict(zip(("durbin_watson_statistic", "durbin_watson_p"), durbin_watson(fit, order), strict=True))
        statistics |= {"breusch_godfrey_statistic": godfrey.chi2, "breusch_godfrey_p": godfrey.p}
        if model.assumes(Assumption.NORMAL_ERRORS):
            # It allows for the correlation that fitting itself induces, which matters in a short series.
            p = max(breusch_godfrey(adjusted, order[adjusted.active[order]]).p, p / 10)
    statistics |= {"adjusted_autocorrelation": rho, "adjusted_autocorrelation_p": p}
    errors = ErrorComparison(model, NeweyWest() if one_series else Clustered())
    verdict = partial(
        Verdict,
        statistics=statistics,
        tables=lambda: {"robust_errors": errors.table()},
        proposals=partial(_time_proposals, case),
    )
    # What an AR(1) series does to the standard error of a mean, or of a slowly changing predictor.
    ratio = float(np.sqrt((1 + abs(rho)) / max(1 - abs(rho), 1e-6)))
    memory = 1 + 2 * np.nansum([series.autocorrelation(lag) for lag in range(1, min(series.pairs // 200, 20) + 1)])
    ratio = max(ratio, float(np.sqrt(max(memory, 0))) - 0.1)
    harmful_rho = (HARMFUL_ERROR_RATIO**2 - 1) / (HARMFUL_ERROR_RATIO**2 + 1)
    level = grade(ratio, LIMITS, p, ruled_out=not rho + 2 / np.sqrt(series.pairs) > harmful_rho)
    seen = f"autocorrelation {fixed(rho)} in order of {model.spec.order}, {p_is(p)}"
    if not level.is_alarm:
        summaries = {
            Grade.SLIGHT: f"successive errors seem related ({seen}), too weakly to matter.",
            Grade.UNCERTAIN: f"successive errors seem related ({seen}), but the evidence is too weak to be sure.",
            Grade.TOO_FEW: f"no autocorrelation is detected ({seen}), but the series is too short to rule it out.",
            Grade.CLEAR: f"successive errors are unrelated ({seen}).",
        }
        return verdict(level, _said(case, summaries[level]))
    effect = errors.in_words("Newey-West" if one_series else "Cluster-robust")
    alarm = verdict(level, _said(case, f"successive errors are related ({seen}). {effect.text}."), size=ratio)
    alarm = alarm.with_statistics({f"time_{name}": value for name, value in effect.statistics.items()})
    if model.innovations is not None:
        left = Series.of_residuals(model.innovations, None, fit.active, model.dependence)
        if left.p >= ALARM_P or abs(left.autocorrelation()) < NEGLIGIBLE_AUTOCORRELATION:
            return alarm.with_statistics({"autocorrelation_left": left.autocorrelation()}).allowed_for(
                f"The AR(1) model allows for this, and leaves {fixed(left.autocorrelation())}."
            )
    return alarm.allowed_for(model.allowance(Fault.TIME if one_series else Fault.TIME_IN_CLUSTERS))


def _within_groups(case: Case, groups: Array, name: str | None) -> Verdict:
    """Without a name, each group is one row of trials."""
    model, fit, adjusted = case.model, case.fit, _judged(case)
    icc, statistic, p, df = found = intraclass_correlation(adjusted, groups)
    if np.isnan(icc):
        return skipped(f"Each value of {name} has one row, so nothing is clustered." if name else _UNKNOWABLE)
    sizes, by_groups = np.bincount(groups, fit.weights.heads), Dependence(cluster=groups)
    errors = ErrorComparison(model, Clustered() if name else HC3(), by_groups)
    ratio = float(np.sqrt(max(1 + (sizes @ sizes / sizes.sum() - 1) * icc, 0)))
    raw = found if adjusted is fit else intraclass_correlation(fit, groups)
    statistics: dict[str, Any] = {"icc": raw.correlation, "icc_statistic": raw.statistic, "icc_p": raw.p}
    statistics |= {"adjusted_icc": icc, "adjusted_icc_p": p, "clusters": len(sizes), "design_effect": ratio**2}
    is_time = groups is model.dependence.time
    verdict = partial(
        Verdict,
        statistics=statistics,
        tables=lambda: {"robust_errors": errors.table()},
        proposals=partial(_time_proposals if is_time else _cluster_proposals, case),
    )
    seen = (
        f"intraclass correlation {fixed(icc, 2 if abs(icc) > 0.02 else 3)} in {count(len(sizes), 'group')}, {p_is(p)}"
    )
    related, unrelated = (f"rows with the same {name} have {each} errors ({seen})" for each in ("related", "unrelated"))
    if not name:
        seen = f"variance {number(ratio**2, 2)} times theirs in {count(len(sizes), 'row')}, {p_is(p)}"
        related, unrelated = (
            f"the proportions vary {each} than independent trials would ({seen})" for each in ("more", "no more")
        )
    ruled_out = not special.fdtr(*df, statistic / HARMFUL_ERROR_RATIO**2) > RULED_OUT_P
    if not grade(ratio, LIMITS, p).is_alarm and (slopes_p := related_scores(adjusted, groups)) < ALARM_P:
        clustered, hc3 = (both_errors(adjusted, each, by_groups)[1].std_error for each in (CR1(), HC3()))
        p, ratio = slopes_p, float(np.nanmax(clustered / hc3))
        related, statistics["slopes_p"] = f"the slopes differ between values of {name} ({p_is(p)})", p
    level = grade(ratio, LIMITS, p, ruled_out)
    if not level.is_alarm:
        nothing, units = ("no clustering", "groups") if name else ("no overdispersion", "rows")
        summaries = {
            Grade.SLIGHT: f"{related}, too weakly to matter.",
            Grade.UNCERTAIN: f"{related}, but the evidence is too weak to be sure.",
            Grade.TOO_FEW: f"{nothing} is detected ({seen}), but there are too few {units} to rule it out.",
            Grade.CLEAR: f"{unrelated}.",
        }
        return verdict(level, _said(case, summaries[level]))
    effect = errors.in_words("Cluster-robust" if name else "Robust")
    alarm = verdict(level, f"{_said(case, related)}. {effect.text}.", size=ratio).with_statistics(effect.statistics)
    allowance = model.allowance(Fault.TIME if is_time else Fault.CLUSTERS if name else Fault.DISPERSION)
    rough = f", though roughly with only {len(sizes)} groups" if len(sizes) < FEW_CLUSTERS else ""
    return alarm.allowed_for(allowance and f"{allowance.removesuffix('.')}{rough}.")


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
                f"{summary}, too few to matter. {_UNKNOWABLE * (model.dependence.blocks is None)}".strip(),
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
    return Verdict(Grade.SKIPPED, _UNKNOWABLE, statistics=statistics)


def _cluster_proposals(case: Case) -> Iterator[Proposal]:
    if case.model.spec.cluster is None:
        yield HC3_ERRORS
        return
    text = f"Report standard errors clustered by {case.model.spec.cluster}; the coefficients stay as they are."
    yield Proposal("cluster-robust errors", text, {"covariance": "cluster"})


def _time_proposals(case: Case) -> Iterator[Proposal]:
    if case.model.dependence.cluster is not None:
        yield from _cluster_proposals(case)
    else:
        text = "Report Newey-West standard errors; the coefficients stay as they are."
        yield Proposal("Newey-West errors", text, {"covariance": "newey_west"})
    yield Proposal("GLS with AR(1) errors", "Fit by generalised least squares with AR(1) errors.", {"estimator": "ar1"})


CHECK = Check(
    "Independence",
    of_residuals(examine),
    methods=("independence by the correlation of residuals in time or within clusters, and by repeated rows"),
    captions={"robust_errors": "Classical and robust standard errors."},
    tests={"durbin_watson": "Durbin-Watson", "breusch_godfrey": "Breusch-Godfrey"},
    measures={"design_effect": "design effect"},
    follows_the_fit=False,
)
