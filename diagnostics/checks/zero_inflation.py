"""Excess zeros: are there more zeros than even an overdispersed model of the counts expects?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.checks.base import ALARM_P, NOTE_P, Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.case import Case
from diagnostics.families.counts import Counts
from diagnostics.model.fit import Fit
from diagnostics.model.zero_inflated import gain_from_inflation
from diagnostics.wording import agree, count, p_is, percent

# The excess, as a share of all rows.
WARN_EXCESS, HARMFUL_EXCESS, FAIL_EXCESS = 0.02, 0.05, 0.15
MOST_BARS = 40


def _zero_chance(fit: Fit) -> Array:
    assert isinstance(fit.family, Counts)
    return np.exp(fit.family.log_probability(0.0, fit.eta[fit.active]))


def _excess_error(fit: Fit) -> float:
    """The SD of observed minus expected zeros. Fitting the mean and the dispersion absorbs part of it."""
    assert isinstance(fit.family, Counts)
    chance, mean, alpha = _zero_chance(fit), fit.mean[fit.active], fit.family.alpha
    variance = chance @ (1 - chance) - np.sum(
        (fit.q[fit.active].T @ (chance * np.sqrt(mean / (1 + alpha * mean)))) ** 2
    )
    if alpha > 0:
        theta, y = 1 / alpha, fit.y[fit.active]
        at_zero = mean / (mean + theta) - np.log1p(mean / theta)
        score = special.digamma(y + theta) - special.digamma(theta) + at_zero - y / (mean + theta)
        variance -= min((chance @ at_zero) ** 2 / max(score @ score, 1e-300), 0.9 * variance)
    return float(np.sqrt(max(variance, 0) + 0.25))


def frequencies(case: Case) -> pd.DataFrame:
    """Observed and expected numbers of rows at each count, for the rootogram."""
    fit, details = case.fit, case.model.estimates.details
    assert isinstance(fit.family, Counts)
    family, share = fit.family, details.get("zero_share", 0.0)
    eta = (case.model.eta if share else fit.eta)[fit.active][:: max(1, fit.n // 20_000)] - np.log1p(-share)
    alpha, y = details.get("alpha", family.alpha), fit.y[fit.active]
    top = max(float(np.quantile(y, 0.99)), 3)
    step = int(np.ceil((top + 1) / MOST_BARS))
    # Zero keeps a bar of its own when larger counts are grouped.
    ends = np.r_[0, np.arange(step, top + step, step)]
    at_most = np.array([family.at_most(np.array(end), family.mean(eta), alpha).mean() for end in ends])
    expected = np.diff(np.r_[0, share + (1 - share) * at_most]) * len(y)
    observed = np.bincount(np.searchsorted(ends, y), minlength=len(ends) + 1)[:-1]
    return pd.DataFrame({"observed": observed, "expected": expected}, index=pd.Index(ends.astype(int), name="count"))


def examine(case: Case) -> Verdict:
    if case.without_residuals:
        return skipped(case.without_residuals)
    model, fit, clean = case.model, case.fit, case.clean.settled()
    zeros, expected = int(np.sum(clean.y[clean.active] == 0)), float(_zero_chance(clean).sum())
    error = _excess_error(clean)
    p, excess = float(tails.two_sided_p((zeros - expected) / error)), (zeros - expected) / clean.n
    as_fitted = float(_zero_chance(fit).sum())
    verdict = partial(
        Verdict,
        statistics={
            "zeros": int(np.sum(fit.y[fit.active] == 0)),
            "expected_zeros": as_fitted,
            "adjusted_zeros": zeros,
            "adjusted_expected_zeros": expected,
            "excess": excess,
            "rows": fit.n,
            "p_value": p,
        },
        proposals=partial(_proposals, case),
        size=abs(excess),
    )
    have = f"{count(zeros, 'row')} {agree(zeros, 'is', 'are')} zero"
    seen = adjusted_for(case.allowances(), f"{have} where the model expects {expected:,.0f} ({p_is(p)})")
    if p < ALARM_P and excess >= WARN_EXCESS:
        # The share cannot be negative, which halves the chance of any gain.
        inflation_p = tails.chi2_p(gain_from_inflation(clean), 1) / 2 if clean.intercept else 0.0
        if inflation_p >= NOTE_P:
            summary = (
                f"{seen}, but a model in which a share of the rows is always zero fits no better "
                f"({p_is(inflation_p)}). Look for a missing predictor, or for groups of related rows."
            )
            return verdict("note", summary).with_statistics({"inflation_p": inflation_p})
        summary = (
            f"{seen}: an excess of {percent(excess)} of the rows, which suggests that some could never be above zero."
        )
        alarm = verdict("fail" if excess >= FAIL_EXCESS else "warn", summary)
        return (
            alarm.allowed_for("The zero-inflated model reported here allows for them.")
            if "zero_share" in model.estimates.details
            else alarm
        )
    if p < NOTE_P:
        if excess < 0:
            return verdict("note", f"{seen}. If zeros could not be recorded, a truncated model is needed.")
        why = "that is too few to matter" if excess < WARN_EXCESS else "the evidence is too weak to be sure"
        return verdict("note", f"{seen}; {why}.", undecided=excess >= WARN_EXCESS)
    if excess + 2 * error / clean.n > HARMFUL_EXCESS:
        return verdict("note", f"{seen}, but {count(fit.n, 'row')} are too few to rule out an excess.", undecided=True)
    return verdict("pass", f"{seen}.")


def _proposals(case: Case) -> Iterator[Proposal]:
    text = "Fit a zero-inflated {} model, in which a share of the rows is always zero."
    changes = {"estimator": "zero_inflated"}
    if case.model.spec.covariance in ("classical", "HC3", "bootstrap"):
        changes["covariance"] = (
            "cluster" if "clusters" in case.model.robust_to and case.model.spec.cluster else "classical"
        )
    if not case.model.family.extra_parameters:
        yield Proposal("zero-inflated Poisson model", text.format("Poisson"), changes)
    changes = {**changes, "family": "negative_binomial"}
    yield Proposal("zero-inflated negative binomial model", text.format("negative binomial"), changes)
    if case.model.family.extra_parameters:
        yield Proposal(
            "zero-inflated Poisson model", text.format("Poisson"), {**changes, "family": "poisson"}, last_resort=True
        )
