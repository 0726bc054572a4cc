"""Dispersion: do the counts vary as much as the model says?"""

from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
from scipy import special

from diagnostics.checks.base import HC3_ERRORS, Proposal, Verdict, adjusted_for, robust_errors, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, assuming, of_residuals
from diagnostics.checks.consequences import ErrorComparison
from diagnostics.checks.grading import RULED_OUT_P, Grade, Limits, grade
from diagnostics.checks.purpose import through_errors
from diagnostics.data.weights import at, total
from diagnostics.families.base import Assumption
from diagnostics.families.counts import Counts
from diagnostics.fitting.faults import Fault
from diagnostics.inference.covariance import HC3
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import count, fixed, number, p_is

# The variance over what the model expects. Standard errors are off by its square root.
LIMITS, HARMFUL_DISPERSION = Limits(warn=1.4, fail=3.0), 2.0


def _excess(case: Case) -> tuple[float, float]:
    """The dispersion once curves and bad rows are allowed for, and its standard error if the model is right."""
    adjusted = case.adjusted
    family, weights = cast(Counts, (case.fit if case.needs_tolerance else adjusted).family), adjusted.weights

    def squares(eta: Array) -> Array:
        mean = np.maximum(family.mean(np.where(adjusted.active, eta, 0)), 1e-12)
        # Where the mean is tiny, one event has a huge Pearson residual; taking off its expected part steadies the sum.
        return (adjusted.y - mean) * (adjusted.y - mean - 1 - 2 * family.excess * mean) / family.variance(mean)

    terms = adjusted.averaged(squares)[adjusted.active]
    error = np.sqrt(2 * (1 + family.excess) * adjusted.n * weights.inefficiency)
    return total(terms, at(weights.prior, adjusted.active)) / adjusted.df_resid, float(error / adjusted.df_resid)


def examine(case: Case) -> Verdict:
    model, fit = case.model, case.fit
    if model.outcome.is_zero_or_one and fit.offset is not None:
        return skipped("An event that ends its row's exposure has no dispersion to estimate.")
    ratio, error = _excess(case)
    df, own = 2 / error**2, fit.family.parameters(fit.scale)
    p = float(min(1.0, 2 * min(tails.chi2_p(ratio * df, df), special.chdtr(df, max(ratio, 0) * df))))
    squares = (fit.y - fit.mean) ** 2 / np.maximum(fit.family.variance(fit.mean), 1e-300)
    robust, pearson = ErrorComparison(model, HC3()), total(squares * fit.active, fit.weights.prior) / fit.df_resid
    verdict = partial(
        Verdict,
        statistics={
            "dispersion": pearson,
            "pearson_statistic": pearson * fit.df_resid,
            "pearson_p": tails.chi2_p(pearson * fit.df_resid, fit.df_resid),
            "graded_dispersion": ratio,
            "adjusted_p": p,
            "rows": fit.n,
            **own,
        },
        tables=lambda: {"robust_errors": robust.table()},
        proposals=partial(_proposals, case, ratio),
        size=abs(np.log(max(ratio, 1e-9))),
    )
    allowances = [each for each in case.allowances() if each != "overdispersion"]
    seen = f"the variance of the counts is {number(ratio, 3)} times what the model expects ({p_is(p)})"
    if number(ratio, 3) != number(pearson, 3):
        seen = seen.replace("expects (", f"expects (Pearson dispersion {number(pearson, 3)} unadjusted; ")
        allowances.append("the counts' skew")
    seen = adjusted_for(allowances, seen)
    ruled_out = not special.chdtr(df, max(ratio, 0) * df / HARMFUL_DISPERSION) > RULED_OUT_P
    level = grade(max(ratio, 1 / max(ratio, 1e-9)), LIMITS, p, ruled_out, severity=ratio)
    if level.is_alarm:
        effect = robust.in_words("Robust")
        alarm = verdict(level, f"{seen}. {effect.text}.").with_statistics(effect.statistics)
        return alarm.allowed_for(model.allowance(Fault.DISPERSION))
    if level.is_seen:
        return verdict(level, f"{seen}; {level.why_no_alarm('that is too close to matter')}.")
    if level is Grade.TOO_FEW:
        return verdict(level, f"{seen}, but {count(fit.n, 'row')} are too few to tell.")
    if (theta := own.get("theta")) is None:
        return verdict(level, f"{seen}.")
    detail = f"theta = {fixed(theta)}" if np.isfinite(theta) else "it is no more than a Poisson model's"
    return verdict(level, f"{seen}; {detail}.")


def _proposals(case: Case, ratio: float) -> Iterator[Proposal]:
    if ratio > 1 and case.needs_tolerance:
        text = "Fit a negative binomial model, whose variance grows faster than its mean."
        yield Proposal("negative binomial model", text, {"family": "negative_binomial", "theta": None})
    yield robust_errors(case.model) if case.model.is_mixed else HC3_ERRORS
    text = "Fit a quasi-Poisson model, which scales every standard error by the dispersion."
    yield Proposal("quasi-Poisson model", text, {"family": "quasi_poisson", "theta": None})


CHECK = Check(
    "Dispersion",
    "the counts vary more, or less, than the model allows",
    of_residuals(examine),
    assuming(Assumption.COUNT_DISTRIBUTION),
    methods="dispersion by the Pearson residuals",
    captions={"robust_errors": "Classical and robust standard errors."},
    tests={"pearson": "Pearson χ²"},
    measures={"dispersion": "Pearson dispersion"},
    to_explain=through_errors,
)
