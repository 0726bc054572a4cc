"""Dispersion: do the counts vary as much as the model says?"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from scipy import special

from diagnostics import tails
from diagnostics.checks.base import ALARM_P, NOTE_P, RULED_OUT_P, Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.consequences import effect_on_errors, error_table
from diagnostics.families.counts import Counts
from diagnostics.model import covariance
from diagnostics.model.fit import Fit
from diagnostics.wording import count, fixed, number, p_is

# The variance over what the model expects. Standard errors are off by its square root.
WARN_DISPERSION, HARMFUL_DISPERSION, FAIL_DISPERSION = 1.4, 2.0, 3.0


def pearson_dispersion(fit: Fit) -> float:
    return float(fit.residuals @ fit.residuals / fit.df_resid)


def _excess(case: Case) -> tuple[float, float]:
    """The dispersion once curves and bad rows are allowed for, and its standard error if the model is right."""
    clean, details = case.clean, case.model.estimates.details
    family = case.fit.family
    assert isinstance(family, Counts)
    y, mean = clean.y[clean.active], np.maximum(clean.mean[clean.active], 1e-12)
    alpha = clean.family.alpha if family.extra_parameters and isinstance(clean.family, Counts) else family.alpha
    if share := details.get("zero_share"):
        alpha = (details["alpha"] + share) / (1 - share)
    variance = mean * (1 + alpha * mean)
    # Where the mean is tiny, one event has a huge Pearson residual; taking off its expected part steadies the sum.
    terms = ((y - mean) ** 2 - (y - mean) * (1 + 2 * alpha * mean)) / variance
    return float(terms.sum() / clean.df_resid), float(np.sqrt(2 * (1 + alpha) * clean.n) / clean.df_resid)


def examine(case: Case) -> Verdict:
    if case.without_residuals:
        return skipped(case.without_residuals)
    model, fit = case.model, case.fit
    ratio, error = _excess(case)
    df = 2 / error**2
    p = float(min(1.0, 2 * min(tails.chi2_p(ratio * df, df), special.chdtr(df, max(ratio, 0) * df))))
    robust, pearson = cache(partial(covariance.hc3, fit)), pearson_dispersion(fit)
    verdict = partial(
        Verdict,
        statistics={
            "dispersion": pearson,
            "pearson_statistic": pearson * fit.df_resid,
            "pearson_p": tails.chi2_p(pearson * fit.df_resid, fit.df_resid),
            "graded_dispersion": ratio,
            "adjusted_p": p,
            "rows": fit.n,
            **fit.family.parameters(),
        },
        tables=lambda: {"robust_errors": error_table(model, robust())},
        proposals=partial(_proposals, case, ratio),
        size=abs(np.log(max(ratio, 1e-9))),
    )
    allowances = [each for each in case.allowances() if each != "overdispersion"]
    allowances += ["the excess zeros"] * ("zero_share" in model.estimates.details)
    seen = f"the variance of the counts is {number(ratio, 3)} times what the model expects ({p_is(p)})"
    if number(ratio, 3) != number(pearson, 3):
        seen = seen.replace("expects (", f"expects (Pearson dispersion {number(pearson, 3)} unadjusted; ")
        allowances.append("the counts' skew")
    seen = adjusted_for(allowances, seen)
    large = not 1 / WARN_DISPERSION < ratio < WARN_DISPERSION
    if p < ALARM_P and large:
        effect = effect_on_errors(model, robust(), "Robust", np.inf)
        alarm = verdict("fail" if ratio >= FAIL_DISPERSION else "warn", f"{seen}. {effect.text}.")
        alarm = alarm.with_statistics(effect.statistics)
        return (
            alarm
            if "dispersion" not in model.robust_to
            else alarm.allowed_for("The standard errors reported here allow for this.")
        )
    if p < NOTE_P:
        return verdict(
            "note",
            (f"{seen}; {'the evidence is too weak to be sure' if large else 'that is too close to matter'}."),
            undecided=bool(large),
        )
    if special.chdtr(df, max(ratio, 0) * df / HARMFUL_DISPERSION) > RULED_OUT_P:
        return verdict(
            "note",
            f"{seen}, but {count(fit.n, 'row')} are too few to tell.",
            undecided=True,
        )
    theta = fit.family.parameters().get("theta")
    if theta is None:
        return verdict("pass", f"{seen}.")
    detail = f"theta = {fixed(theta)}" if np.isfinite(theta) else "it is no more than a Poisson model's"
    return verdict("pass", f"{seen}; {detail}.")


def _proposals(case: Case, ratio: float) -> Iterator[Proposal]:
    if ratio > 1 and not case.model.family.extra_parameters:
        text = "Fit a negative binomial model, whose variance grows faster than its mean."
        yield Proposal("negative binomial model", text, {"family": "negative_binomial", "theta": None})
    yield Proposal(
        "HC3 errors", "Report HC3 robust standard errors; the coefficients stay as they are.", {"covariance": "HC3"}
    )
