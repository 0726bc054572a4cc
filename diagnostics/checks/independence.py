"""Independence: are the errors related in time, within clusters, or because rows are repeated?"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.checks.base import (
    ALARM_P,
    NOTE_P,
    RULED_OUT_P,
    WORST_FIRST,
    Proposal,
    Status,
    Verdict,
    adjusted_for,
    skipped,
)
from diagnostics.checks.case import Case
from diagnostics.checks.consequences import effect_on_errors, error_table
from diagnostics.design.dependence import Dependence, group_sums
from diagnostics.inherited import AS_FITTED
from diagnostics.linalg import row_norms
from diagnostics.model import covariance
from diagnostics.model.fit import Fit, Test
from diagnostics.wording import count, fixed, p_is, percent

# How many times too small (or too large) the dependence makes a standard error.
WARN_ERROR_RATIO, HARMFUL_ERROR_RATIO, FAIL_ERROR_RATIO = 1.2, 1.5, 2.0
WARN_COPIES_RATIO = 1.1
FEW_CLUSTERS = 20


@dataclass(frozen=True, eq=False)
class Series:
    """Residuals in time order: within clusters if there are any, and pooled where rows share a time."""

    values: Array
    follows: Array
    """Whether each value continues the series of the one before it."""

    @classmethod
    def of(cls, residuals: Array, active: Array, dependence: Dependence) -> "Series":
        assert dependence.time is not None
        periods = int(dependence.time.max()) + 1
        cells = dependence.time + (0 if dependence.cluster is None else dependence.cluster * periods)
        distinct, codes, counts = np.unique(cells[active], return_inverse=True, return_counts=True)
        return cls(
            group_sums(residuals[active], codes) / np.sqrt(counts), np.r_[False, np.diff(distinct // periods) == 0]
        )

    @property
    def pairs(self) -> int:
        return int(self.follows.sum())

    def autocorrelation(self, lag: int = 1) -> float:
        series = np.cumsum(~self.follows)
        products = (self.values[lag:] * self.values[:-lag])[series[lag:] == series[:-lag]]
        if len(products) == 0 or not self.values.any():
            return np.nan
        return float(np.clip(products.sum() / (len(products) + lag) / np.mean(self.values**2), -1, 1))

    @property
    def p(self) -> float:
        """Self-normalised, so that a spread that changes over time does not pass for autocorrelation."""
        products = (self.values[1:] * self.values[:-1])[self.follows[1:]]
        return float(tails.two_sided_p(products.sum() / np.sqrt(max(products @ products, 1e-300))))


def durbin_watson(fit: Fit, order: Array) -> tuple[float, float]:
    """The statistic and its two-sided p-value from exact moments, as lmtest::dwtest(exact = FALSE)."""
    residuals, n, df = fit.residuals[order], len(order), fit.df_resid
    statistic = float(np.sum(np.diff(residuals) ** 2) / (residuals @ residuals))
    steps = np.diff(fit.q[order], axis=0)
    inner = steps.T @ steps
    second = np.sum(np.diff(steps, axis=0) ** 2) + steps[0] @ steps[0] + steps[-1] @ steps[-1]
    mean = (2 * (n - 1) - np.trace(inner)) / df
    variance = 2 * (2 * (3 * n - 4) - 2 * second + np.sum(inner**2) - df * mean**2) / (df * (df + 2))
    return statistic, float(tails.two_sided_p((statistic - mean) / np.sqrt(variance))) if variance > 0 else np.nan


def breusch_godfrey(fit: Fit, order: Array, lags: int = 1) -> Test:
    """The LM test, with zeros before the first row, as lmtest::bgtest."""
    lagged = np.zeros((len(fit.y), lags))
    for lag in range(1, lags + 1):
        lagged[order[lag:], lag - 1] = fit.residuals[order[:-lag]]
    lagged -= fit.q @ (fit.q.T @ lagged)
    explained = lagged @ np.linalg.lstsq(lagged, fit.residuals)[0]
    return Test(fit.n * float(explained @ explained / (fit.residuals @ fit.residuals)), lags)


def intraclass_correlation(residuals: Array, clusters: Array) -> tuple[float, float, float]:
    """The analysis-of-variance estimate, its F statistic, and that statistic's p-value."""
    codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)[1:]
    n, groups = len(residuals), len(sizes)
    if groups in (1, n):
        return np.nan, np.nan, np.nan
    means = group_sums(residuals, codes) / sizes
    between = sizes @ (means - residuals.mean()) ** 2 / (groups - 1)
    within = max(np.sum((residuals - means[codes]) ** 2) / (n - groups), 1e-15 * between, 1e-300)
    typical = (n - sizes @ sizes / n) / (groups - 1)
    return (
        float((between - within) / (between + (typical - 1) * within)),
        float(between / within),
        tails.f_p(between / within, groups - 1, n - groups),
    )


def examine(case: Case) -> Verdict:
    if case.without_residuals:
        return skipped(case.without_residuals)
    dependence = case.model.dependence
    parts = [_repeated(case)]
    if dependence.cluster is not None:
        parts.insert(0, _within_groups(case, dependence.cluster, case.model.spec.cluster_name))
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
        undecided=any(part.undecided for part in parts),
    )


def _alarm_status(ratio: float) -> Status:
    return "fail" if ratio >= FAIL_ERROR_RATIO else "warn"


def _plain(fit: Fit) -> Array:
    return (fit.y - fit.mean) * fit.active if fit.family.is_binary else fit.residuals


def _said(case: Case, sentence: str) -> str:
    return adjusted_for(case.allowances() if case.clean.is_usable else [], sentence)


def _residuals(case: Case) -> tuple[Fit, Array]:
    """A missing curve in a predictor that follows time or cluster would pass for dependence, so it is allowed for."""
    fit = case.clean if case.clean.is_usable else case.fit
    return fit, _plain(fit)


def _over_time(case: Case) -> Verdict:
    model, fit, time = case.model, case.fit, case.model.dependence.time
    assert time is not None
    clean, residuals = _residuals(case)
    series = Series.of(residuals, clean.active, model.dependence)
    if series.pairs < 5:
        return skipped(f"There are too few values of {model.spec.order} in a row to test for autocorrelation.")
    rho, p = series.autocorrelation(), series.p
    raw = Series.of(_plain(fit), fit.active, model.dependence)
    statistics: dict[str, Any] = {"autocorrelation": raw.autocorrelation(), "autocorrelation_p": raw.p}
    one_series = model.dependence.cluster is None
    if one_series and time.max() + 1 == model.n:
        order = np.argsort(time)
        order = order[fit.active[order]]
        godfrey = breusch_godfrey(fit, order)
        statistics |= dict(zip(("durbin_watson_statistic", "durbin_watson_p"), durbin_watson(fit, order), strict=True))
        statistics |= {"breusch_godfrey_statistic": godfrey.chi2, "breusch_godfrey_p": godfrey.p}
        if fit.family.has_scale:
            # It allows for the correlation that fitting itself induces, which matters in a short series.
            p = max(breusch_godfrey(clean, order[clean.active[order]]).p, p / 10)
    statistics |= {"adjusted_autocorrelation": rho, "adjusted_autocorrelation_p": p}
    if one_series:
        root, kind, df = covariance.newey_west(fit, time), "Newey-West", fit.df_inference
    else:
        assert model.dependence.cluster is not None
        root, kind = covariance.clustered(fit, model.dependence.cluster), "Cluster-robust"
        df = model.dependence.cluster.max()
    verdict = partial(
        Verdict,
        statistics=statistics,
        tables=lambda: {"robust_errors": error_table(model, root)},
        proposals=partial(_time_proposals, case),
    )
    # What an AR(1) series does to the standard error of a mean, or of a slowly changing predictor.
    ratio = float(np.sqrt((1 + abs(rho)) / max(1 - abs(rho), 1e-6)))
    memory = 1 + 2 * np.nansum([series.autocorrelation(lag) for lag in range(1, min(series.pairs // 200, 20) + 1)])
    ratio = max(ratio, float(np.sqrt(max(memory, 0))) - 0.1)
    seen = f"autocorrelation {fixed(rho)} in order of {model.spec.order}, {p_is(p)}"
    if p < ALARM_P and ratio >= WARN_ERROR_RATIO:
        effect = effect_on_errors(model, root, kind, df)
        summary = _said(case, f"successive errors are related ({seen}). {effect.text}.")
        alarm = verdict(_alarm_status(ratio), summary, size=ratio)
        alarm = alarm.with_statistics({f"time_{name}": value for name, value in effect.statistics.items()})
        if "_innovations" in model.estimates.details:
            left = Series.of(model.estimates.details["_innovations"], fit.active, model.dependence)
            if left.p >= ALARM_P or abs(left.autocorrelation()) < 0.15:
                return alarm.with_statistics({"autocorrelation_left": left.autocorrelation()}).allowed_for(
                    f"The AR(1) model allows for this, and leaves {fixed(left.autocorrelation())}."
                )
        allows = model.robust_to - ({"time"} if model.spec.estimator == "ar1" else set())
        by_lags = "time" in allows and (one_series or model.spec.covariance == AS_FITTED)
        if by_lags or ("clusters" in allows and not one_series):
            return alarm.allowed_for("The standard errors reported here allow for this.")
        return alarm
    if p < NOTE_P:
        weak = "too weakly to matter" if ratio < WARN_ERROR_RATIO else "but the evidence is too weak to be sure"
        return verdict(
            "note",
            _said(case, f"successive errors seem related ({seen}), {weak}."),
            undecided=ratio >= WARN_ERROR_RATIO,
        )
    harmful_rho = (HARMFUL_ERROR_RATIO**2 - 1) / (HARMFUL_ERROR_RATIO**2 + 1)
    if rho + 2 / np.sqrt(series.pairs) > harmful_rho:
        return verdict(
            "note",
            _said(case, f"no autocorrelation is detected ({seen}), but the series is too short to rule it out."),
            undecided=True,
        )
    return verdict("pass", _said(case, f"successive errors are unrelated ({seen})."))


def _related_scores(fit: Fit, groups: Array) -> float:
    """The adjusted p-value for rows of a group pulling some coefficient the same way, as differing slopes do."""
    pulls = (fit.q * fit.residuals[:, None]) @ fit.root.T
    cross = group_sums(pulls, groups) ** 2 - group_sums(pulls**2, groups)
    z = cross.sum(axis=0) / np.sqrt(np.maximum((cross**2).sum(axis=0), 1e-300))
    return tails.bonferroni(float(special.ndtr(-z.max())), fit.rank)


def _within_groups(case: Case, groups: Array, name: str) -> Verdict:
    model = case.model
    clean, residuals = _residuals(case)
    icc, statistic, p = intraclass_correlation(residuals[clean.active], groups[clean.active])
    sizes = np.bincount(groups)
    if np.isnan(icc):
        return skipped(f"Each value of {name} has one row, so nothing is clustered.")
    root = covariance.clustered(case.fit, groups)
    typical = sizes @ sizes / sizes.sum()
    ratio = float(np.sqrt(max(1 + (typical - 1) * icc, 0)))
    fit = case.fit
    raw = (icc, statistic, p) if clean is fit else intraclass_correlation(_plain(fit)[fit.active], groups[fit.active])
    statistics: dict[str, Any] = dict(zip(("icc", "icc_statistic", "icc_p"), raw, strict=True))
    statistics |= {"adjusted_icc": icc, "adjusted_icc_p": p, "clusters": len(sizes), "design_effect": ratio**2}
    verdict = partial(
        Verdict,
        statistics=statistics,
        tables=lambda: {"robust_errors": error_table(model, root)},
        proposals=partial(_time_proposals if groups is model.dependence.time else _cluster_proposals, case),
    )
    seen = (
        f"intraclass correlation {fixed(icc, 2 if abs(icc) > 0.02 else 3)} in {count(len(sizes), 'group')}, {p_is(p)}"
    )
    subject = f"rows with the same {name} have related errors ({seen})"
    if model.spec.trials and not model.spec.cluster:
        name, subject = "row", f"the proportions vary more than independent trials would ({seen})"
    if not (p < ALARM_P and ratio >= WARN_ERROR_RATIO) and (slopes_p := _related_scores(clean, groups)) < ALARM_P:
        against_hc3 = row_norms(covariance.clustered(clean, groups)) / row_norms(covariance.hc3(clean))
        p, ratio = slopes_p, float(against_hc3.max())
        subject, statistics["slopes_p"] = f"the slopes differ between values of {name} ({p_is(p)})", p
    subject = _said(case, subject)
    if p < ALARM_P and ratio >= WARN_ERROR_RATIO:
        effect = effect_on_errors(model, root, "Cluster-robust", len(sizes) - 1)
        alarm = verdict(_alarm_status(ratio), f"{subject}. {effect.text}.", size=ratio).with_statistics(
            effect.statistics
        )
        # A fitted model's errors take a row of trials as one row.
        by_row = model.spec.covariance == AS_FITTED and not model.spec.cluster
        if ("time" if groups is model.dependence.time else "dispersion" if by_row else "clusters") in model.robust_to:
            rough = f", though roughly with only {len(sizes)} groups" if len(sizes) < FEW_CLUSTERS else ""
            return alarm.allowed_for(f"The standard errors reported here allow for this{rough}.")
        return alarm
    if p < NOTE_P:
        weak = "too weakly to matter" if ratio < WARN_ERROR_RATIO else "but the evidence is too weak to be sure"
        return verdict("note", f"{subject}, {weak}.", undecided=ratio >= WARN_ERROR_RATIO)
    if (
        len(sizes) > 1
        and special.fdtr(len(sizes) - 1, model.n - len(sizes), statistic / HARMFUL_ERROR_RATIO**2) > RULED_OUT_P
    ):
        return verdict(
            "note",
            _said(case, f"no clustering is detected ({seen}), but there are too few groups to rule it out."),
            undecided=True,
        )
    if model.spec.trials and not model.spec.cluster:
        return verdict("pass", _said(case, f"the proportions vary no more than independent trials would ({seen})."))
    return verdict("pass", _said(case, f"rows with the same {name} have unrelated errors ({seen})."))


def _repeated(case: Case) -> Verdict:
    model = case.model
    repeats = case.repeats
    repeated = len(repeats.rows)
    statistics: dict[str, Any] = {"repeated_rows": repeated}
    unknowable = (
        "Whether rows are independent depends on how they were collected, which the data alone cannot show; "
        "name an order or a cluster column to test it."
    )
    if repeats.are_copies:
        statistics |= {"rows": model.n, "copies_p": repeats.p, "copies_error_change": repeats.error_ratio - 1}
        summary = f"{count(repeated, 'row')} of {model.n:,} repeat{'s' * (repeated == 1)} an earlier row exactly"
        if repeats.error_ratio < WARN_COPIES_RATIO:
            return Verdict(
                "note",
                f"{summary}, too few to matter. {unknowable * (model.dependence.blocks is None)}".strip(),
                (),
                statistics,
            )
        alarm = Verdict(
            _alarm_status(repeats.error_ratio),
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
        by_cluster = "clusters" in model.robust_to and model.dependence.cluster is not None
        return alarm.allowed_for("Clustered errors allow for copies.") if by_cluster else alarm
    return Verdict("skipped", unknowable, statistics=statistics)


def _cluster_proposals(case: Case) -> Iterator[Proposal]:
    text = f"Report standard errors clustered by {case.model.spec.cluster_name}; the coefficients stay as they are."
    yield Proposal("cluster-robust errors", text, {"covariance": "cluster"})


def _time_proposals(case: Case) -> Iterator[Proposal]:
    if case.model.dependence.cluster is not None:
        yield from _cluster_proposals(case)
    else:
        text = "Report Newey-West standard errors; the coefficients stay as they are."
        yield Proposal("Newey-West errors", text, {"covariance": "newey_west"})
    if "ar1" in case.model.family.estimators:
        text = "Fit by generalised least squares with AR(1) errors."
        yield Proposal("GLS with AR(1) errors", text, {"estimator": "ar1", "covariance": "classical"})
