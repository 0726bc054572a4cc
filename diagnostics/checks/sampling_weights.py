"""Sampling weights: do a few rows carry the estimates, and do the standard errors allow for the weights?"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict
from diagnostics.checks.check import Check, Subject
from diagnostics.checks.consequences import ErrorComparison
from diagnostics.checks.grading import Grade, Limits, grade
from diagnostics.fitting.faults import Fault
from diagnostics.inference.covariance import ByDesign
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import count, fixed, number, percent, rows_named

# As a multiple of the mean weight.
EXTREME, CAP = 10.0, 5
# One over the number of rows that in effect carry the variance of a weighted mean.
CONCENTRATION_LIMITS = Limits(warn=1 / 20, fail=1 / 2, note=0.0)
# Design-based over classical standard errors, or the reverse.
ERROR_LIMITS = Limits(warn=1.2, fail=2.0)
LISTED_ROWS = 10


def _heaviest(model: Model, weights: Array) -> pd.DataFrame:
    rows = pd.Series(weights).nlargest(LISTED_ROWS).index.to_numpy()
    index = pd.Index(model.sample.labels(rows), name="row", tupleize_cols=False)
    return pd.DataFrame({"times_the_mean": weights[rows], "share_of_total": weights[rows] / weights.sum()}, index)


def examine(subject: Subject) -> Verdict:
    model, weights = subject.model, np.asarray(subject.model.weights.sampling)
    extreme = np.flatnonzero(weights >= EXTREME)
    extreme, carriers = extreme[np.argsort(-weights[extreme])], float(np.sum(weights**2) ** 2 / np.sum(weights**4))
    effective, share = model.rows / model.weights.inefficiency, weights[extreme].sum() / weights.sum()
    statistics = {
        "rows": model.rows,
        "effective_rows": effective,
        "weighting_effect": model.weights.inefficiency,
        "largest_weight": weights.max(),
        "extreme_from": EXTREME,
        "extreme_rows": model.sample.labels(extreme),
        "extreme_weights": len(extreme),
        "extreme_share": share,
        "rows_carrying_variance": carriers,
    }
    verdict = partial(Verdict, statistics=statistics, tables=lambda: {"heaviest_rows": _heaviest(model, weights)})
    worth = f"{count(model.rows, 'row')} are worth about {effective:,.0f} of equal weight"
    largest = f"The largest weight is {number(weights.max(), 2)} times the mean"
    if ignored := _errors_ignore_them(subject):
        return replace(ignored.with_statistics(statistics), tables=lambda: {"heaviest_rows": _heaviest(model, weights)})
    if not len(extreme):
        return verdict(Grade.CLEAR, f"{largest}, and {worth}.")
    level = grade(1 / carriers, CONCENTRATION_LIMITS)
    named = rows_named(model.sample.labels(extreme), limit=3)
    seen = f"{largest}. Weights over {EXTREME:.0f} times the mean ({named}) make up {percent(share)} of the "
    seen += f"total, and {worth}"
    if not level.is_alarm:
        return verdict(level, f"{seen}; enough rows share the weight for the standard errors to allow for it.")
    text = (
        f"Check the largest weights against the source. If they are right, report the fit with weights capped at {CAP} "
        "times the mean beside this one: it is steadier, but no longer stands for quite the same population."
    )
    return verdict(
        level,
        f"{seen}. The standard errors rest in effect on {fixed(carriers, 1)} rows, so they are unreliable.",
        proposals=lambda: [Proposal("capped weights", text, {"weight_cap": CAP})],
        size=1 / carriers,
    )


def _errors_ignore_them(subject: Subject) -> Verdict | None:
    model, survey = subject.model, subject.model.dependence.survey
    if Fault.SAMPLING in model.robust_to or not model.method.estimator.has_errors or not survey or survey.df() < 1:
        return None
    working = [ErrorComparison(case.model, ByDesign()) for case in subject.cases.values() if not case.without_residuals]
    sizes = {each: float(np.exp(np.nanmax(np.abs(np.log(each.ratios.clip(1e-9, np.inf)))))) for each in working}
    worst = max(sizes, key=sizes.__getitem__, default=None)
    if worst is None or not (level := grade(sizes[worst], ERROR_LIMITS)).is_alarm:
        return None
    effect, text = (
        worst.in_words("Design-based"),
        "Report design-based standard errors; the coefficients stay as they are.",
    )
    return Verdict(
        level,
        f"The standard errors take the sampling weights for amounts of information. {effect.text}.",
        statistics=effect.statistics,
        proposals=lambda: [Proposal("design-based errors", text, {"covariance": "design"})],
        size=sizes[worst],
    )


CHECK = Check(
    "Sampling weights",
    "the sampling weights are extreme or not allowed for",
    examine,
    lambda model: model.weights.sampling is not None,
    otherwise="a model without sampling weights",
    methods="the sampling weights by their extremes and the effective sample size (Kish 1965)",
    captions={"heaviest_rows": "The rows with the largest sampling weights."},
    measures={"weighting_effect": "Kish's design effect of the weights"},
    follows_the_fit=False,
)
