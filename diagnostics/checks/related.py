"""Verdicts on errors that are related in time, and within groups."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from diagnostics.checks.base import HC3_ERRORS, Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.case import Case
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
    Grade,
    Limits,
    grade,
)
from diagnostics.checks.group_slopes import mixed_model
from diagnostics.design.dependence import Dependence
from diagnostics.families.base import Assumption
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.inference.covariance import CR1, HC2, HC3, Clustered, NeweyWest
from diagnostics.model.core import WorkingModel
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.text.wording import count, fixed, number, p_is

# How many times too small (or too large) the dependence makes a standard error.
LIMITS = Limits(warn=1.2, fail=2.0)
HARMFUL_ERROR_RATIO = 1.5
# A model of the autocorrelation has done its work if it leaves less than this.
NEGLIGIBLE_AUTOCORRELATION = 0.15
FEW_CLUSTERS = 20
MOST_FOR_A_SECOND_OPINION = 20_000
UNKNOWABLE = (
    "Whether rows are independent depends on how they were collected, which the data alone cannot show; "
    "name an order or a cluster column to test it."
)


def _said(case: Case, sentence: str) -> str:
    return adjusted_for(case.allowances() if case.adjusted.is_usable else [], sentence)


def judged_fit(case: Case) -> Fit:
    """A missing curve in a predictor that follows time or cluster would pass for dependence, so it is allowed for."""
    return case.adjusted if case.adjusted.is_usable else case.fit


def over_time(case: Case) -> Verdict:
    model, fit, time, adjusted = case.model, case.fit, case.model.dependence.time, judged_fit(case)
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


def has_dummies_for(fit: Fit, groups: Array) -> bool:
    """They force each group's residuals to add up to zero, so that no intraclass correlation can show."""
    scores = fit.scores
    return bool(np.sum(group_sums(scores, groups) ** 2) < 1e-9 * (scores @ scores))


def beyond_dummies(model: WorkingModel, groups: Array) -> tuple[float, float]:
    """How many times wider clustering makes a slope's error, and the adjusted p-value; NaN without such a slope."""
    fit, by_groups = model.fit, Dependence(cluster=groups)
    clustered, apart = (each.of(fit.equations(), by_groups) for each in (Clustered(), HC2()))
    df = np.broadcast_to(clustered.df, len(apart.estimate))
    if not (judged := model.in_question & (df >= 1) & (apart.std_error > 0)).any():
        return np.nan, np.nan
    ratios = (clustered.std_error / apart.std_error)[judged]
    chances = np.array(list(map(tails.chi2_p, ratios**2 * df[judged], df[judged])))
    return float(ratios[chances.argmin()]), tails.bonferroni(chances.min(), len(ratios))


def _within_dummies(case: Case, groups: Array, name: str) -> Verdict:
    model, (ratio, p) = case.model, beyond_dummies(case.model, groups)
    dummies = (
        f"The {'absorbed effects' if model.formula.absorbed else 'dummies'} for {name} take out each group's level"
    )
    if np.isnan(ratio):
        return Verdict(Grade.REMARK, f"{dummies}, so the residuals cannot show whether its rows are related.")
    errors = ErrorComparison(model, Clustered(), Dependence(cluster=groups))
    verdict = partial(
        Verdict,
        statistics={"clusters": int(groups.max()) + 1, "design_effect": ratio**2, "error_ratio": ratio, "slopes_p": p},
        tables=lambda: {"robust_errors": errors.table()},
        proposals=partial(_time_proposals if groups is model.dependence.time else _cluster_proposals, case),
        size=ratio,
    )
    seen = f"clustering makes a slope's error {fixed(ratio, 1)} times as wide ({p_is(p)})"
    if not (level := grade(ratio, LIMITS, p)).is_alarm:
        return verdict(Grade.REMARK, f"{dummies}, which need not make its rows independent: {seen}.")
    allowance = model.allowance(Fault.TIME if groups is model.dependence.time else Fault.CLUSTERS)
    return verdict(level, f"{dummies}, but its rows are still related: {seen}.").allowed_for(allowance)


def within_groups(case: Case, groups: Array, name: str | None) -> Verdict:
    """Without a name, each group is one row of trials."""
    model, fit, adjusted = case.model, case.fit, judged_fit(case)
    icc, statistic, p, df = found = intraclass_correlation(adjusted, groups)
    if np.isnan(icc):
        return skipped(f"Each value of {name} has one row, so nothing is clustered." if name else UNKNOWABLE)
    if name and has_dummies_for(fit, groups):
        return _within_dummies(case, groups, name)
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


def _cluster_proposals(case: Case) -> Iterator[Proposal]:
    model = case.model
    if model.cluster_name is None:
        yield HC3_ERRORS
        return
    text = f"Report standard errors clustered by {model.cluster_name}; the coefficients stay as they are."
    yield Proposal("cluster-robust errors", text, {"covariance": "cluster"})
    yield from () if model.is_mixed else as_random_effects(model, model.cluster_name)


def as_random_effects(model: WorkingModel, column: str) -> Iterator[Proposal]:
    """Beside clustered errors it is a second opinion, which a large table need not wait for."""
    return mixed_model(model, column) if model.is_mixed or model.rows <= MOST_FOR_A_SECOND_OPINION else iter(())


def _time_proposals(case: Case) -> Iterator[Proposal]:
    if case.model.dependence.cluster is not None:
        yield from _cluster_proposals(case)
    else:
        text = "Report Newey-West standard errors; the coefficients stay as they are."
        yield Proposal("Newey-West errors", text, {"covariance": "newey_west"})
    yield Proposal("GLS with AR(1) errors", "Fit by generalised least squares with AR(1) errors.", {"estimator": "ar1"})
