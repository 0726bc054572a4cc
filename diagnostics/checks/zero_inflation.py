"""Excess zeros: are there more zeros than even an overdispersed model of the counts expects?"""

from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, assuming, of_residuals
from diagnostics.checks.grading import NOTE_P, Grade, Limits, grade
from diagnostics.checks.purpose import Never
from diagnostics.data.weights import at, times, total
from diagnostics.families.base import Assumption
from diagnostics.families.counts import Counts
from diagnostics.families.zero_inflated import ZeroInflated
from diagnostics.fitting.fit import Fit
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered
from diagnostics.text.wording import agree, count, p_is, percent

# The excess, as a share of all rows.
LIMITS, HARMFUL_EXCESS = Limits(warn=0.02, fail=0.15), 0.05
MOST_BARS = 40


def _zero_chance(fit: Fit) -> Array:
    return fit.averaged(lambda eta: np.exp(cast(Counts, fit.family).log_probability(0.0, eta))) * fit.active


def _excess_error(fit: Fit) -> float:
    """The SD of observed minus expected zeros. Fitting the mean and the dispersion absorbs part of it."""
    family, chance, prior = cast(Counts, fit.family), _zero_chance(fit), fit.weights.prior
    eta = np.where(fit.active, fit.eta, 0)
    with_mean = times(chance * family.residuals(np.zeros(len(eta)), eta), prior, 0.5) @ fit.q
    variance = total(chance * (1 - chance), prior) - with_mean @ with_mean
    if (scores := family.alpha_scores(fit.y, eta)) is not None:
        with_alpha = total(chance * np.asarray(family.alpha_scores(0.0, eta)), prior)
        variance -= min(with_alpha**2 / max(total(scores**2, prior), 1e-300), 0.9 * variance)
    return float(np.sqrt((max(variance, 0) + 0.25) * fit.weights.inefficiency))


def _gain_from_inflation(fit: Fit) -> float:
    """Twice the rise in log-likelihood when a share of the rows may be always zero."""
    fit = fit.given_groups()
    inflated = fit.settled(ZeroInflated.of(cast(Counts, fit.family)))
    before, after = (each.family.log_likelihood(each.y, each.weights, each.deviance) for each in (fit, inflated))
    return max(2 * (after - before), 0.0) / fit.weights.inefficiency


def frequencies(case: Case) -> pd.DataFrame:
    """Observed and expected numbers of rows at each count, under the model that the verdict rests on."""
    fit = case.adjusted.settled()
    family = cast(Counts, fit.family)
    y, counts = fit.y[fit.active], at(fit.weights.prior, fit.active)
    some = slice(None, None, max(1, len(y) // 20_000))
    top = max(float(Ordered.of(y, counts).quantiles(0.99)), 3)
    step = int(np.ceil((top + 1) / MOST_BARS))
    # Zero keeps a bar of its own when larger counts are grouped.
    ends, mean = np.r_[0, np.arange(step, top + step, step)], fit.mean[fit.active][some]
    at_most = [np.average(family.at_most(np.array(end), mean, family.alpha), weights=at(counts, some)) for end in ends]
    observed = np.bincount(np.searchsorted(ends, y), counts, len(ends) + 1)
    table = {"observed": observed[:-1], "expected": np.diff(np.r_[0, at_most]) * observed.sum()}
    return pd.DataFrame(table, index=pd.Index(ends.astype(int), name="count"))


def examine(case: Case) -> Verdict:
    if case.model.outcome.is_zero_or_one:
        return skipped("In an outcome of 0 and 1, the mean says how many zeros there are.")
    fit, adjusted = case.fit, case.adjusted.settled()
    (as_seen, as_fitted), (zeros, expected) = (
        (round(total(each.active & (each.y == 0), each.weights.prior)), total(_zero_chance(each), each.weights.prior))
        for each in (fit, adjusted)
    )
    error = _excess_error(adjusted)
    p, excess = float(tails.two_sided_p((zeros - expected) / error)), (zeros - expected) / adjusted.n
    verdict = partial(
        Verdict,
        statistics={
            "zeros": as_seen,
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
    quoted = expected if case.allowances() else as_fitted
    seen = adjusted_for(case.allowances(), f"{have} where the model expects {quoted:,.0f} ({p_is(p)})")
    level = grade(excess, LIMITS, p, ruled_out=excess + 2 * error / adjusted.n <= HARMFUL_EXCESS)
    if level.is_alarm:
        # The share cannot be negative, which halves the chance of any gain.
        inflation_p = tails.chi2_p(_gain_from_inflation(adjusted), 1) / 2 if adjusted.intercept else 0.0
        if inflation_p >= NOTE_P:
            summary = (
                f"{seen}, but a model in which a share of the rows is always zero fits no better "
                f"({p_is(inflation_p)}). Look for a missing predictor, or for groups of related rows."
            )
            return verdict(Grade.REMARK, summary).with_statistics({"inflation_p": inflation_p})
        summary = (
            f"{seen}: an excess of {percent(excess)} of the rows, which suggests that some could never be above zero."
        )
        return verdict(level, summary)
    if level.is_seen and excess < 0:
        return verdict(level, f"{seen}. If zeros could not be recorded, a truncated model is needed.")
    if level.is_seen:
        return verdict(level, f"{seen}; {level.why_no_alarm('that is too few to matter')}.")
    if level is Grade.TOO_FEW:
        return verdict(level, f"{seen}, but {count(fit.n, 'row')} are too few to rule out an excess.")
    return verdict(level, f"{seen}.")


def _proposals(case: Case) -> Iterator[Proposal]:
    def inflated(title: str, family: str, last_resort: bool = False) -> Proposal:
        text = f"Fit a zero-inflated {title} model, in which a share of the rows is always zero."
        return Proposal(
            f"zero-inflated {title} model", text, {"estimator": "zero_inflated", "family": family}, last_resort
        )

    both = [
        inflated("Poisson", "poisson", not case.needs_tolerance),
        inflated("negative binomial", "negative_binomial"),
    ]
    yield from sorted(both, key=lambda proposal: proposal.last_resort)


CHECK = Check(
    "Excess zeros",
    "there are more zeros than the model allows",
    of_residuals(examine),
    assuming(Assumption.COUNT_DISTRIBUTION),
    methods="excess zeros by their observed and expected numbers",
    to_explain=Never("The ratio of means still gives {effect}, and dispersion is checked by itself."),
)
