"""Variance function: does the variance follow the mean as the family says, with one dispersion for all rows?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict, adjusted_for, robust_errors, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, assuming, of_residuals
from diagnostics.checks.consequences import ErrorComparison
from diagnostics.checks.grading import Grade, Limits, grade
from diagnostics.checks.purpose import through_errors
from diagnostics.data.weights import times
from diagnostics.design.axes import Axis
from diagnostics.families import FAMILIES
from diagnostics.families.base import Assumption
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import FITTED
from diagnostics.fitting.spread import FEWEST_IN_A_GROUP, FEWEST_ROWS
from diagnostics.inference.covariance import HC3
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import orthonormalise
from diagnostics.numerics.ordered import normal_scores
from diagnostics.text.wording import count, fixed, p_is

# It warns by the ratio of the spreads, and fails by that of robust to classical errors.
LIMITS, HARMFUL_RATIO = Limits(warn=1.5, fail=1.5), 3.0
# The normal score above which a third of the rows lie.
THIRD = 0.4307
MOST_LEVELS = 50
# Of a variable, what must be left among rows of one shape for deviances to say anything of it.
LEAST_OWN_SHARE = 0.1
DOUBTFUL_ERROR_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class Trend:
    """How the spread of the Pearson residuals differs between two sets of rows."""

    axis: Axis
    z: float
    ratio: float
    """The wider spread over the narrower."""
    error: float
    """Of the log of that."""
    where: str


class _Squares:
    """Squared Pearson residuals, whose mean is 1 if the family is right, whatever their shape.

    Where the mean is tiny they are nearly always small and now and then huge, so each counts by its precision.
    """

    def __init__(self, case: Case) -> None:
        fit = case.adjusted
        self.dependence, self.weights = case.model.dependence, fit.weights
        self.values = fit.adjusted_residuals**2 / fit.scale
        scale = times(np.full(len(fit.y), fit.scale), fit.weights.row_precision, -1)
        kurtosis = fit.family.excess_kurtosis(np.clip(fit.eta, -150, 150) * fit.free, scale)
        self.precisions = fit.free / (2 + np.nan_to_num(kurtosis, nan=np.inf).clip(0, np.inf))
        self.shares = times(self.precisions, fit.weights.multiplicity)
        self.values /= np.average(self.values, weights=self.shares) or 1
        # Real amounts have heavier tails than the family's.
        self.noise = max(self._scatter(self.values - 1), 1.0)
        # Deviances follow the dispersion more closely, but can be compared only among rows of one shape.
        shape = normal_scores(np.log(np.maximum(self.precisions, 1e-300)).round(6), fit.weights.cases)
        self.shapes = orthonormalise(np.vander(shape, 4, increasing=True), self.shares, True).matrix
        deviances = times(fit.unit_deviances, fit.weights.row_precision) / np.maximum(1 - fit.leverage, 1e-8)
        self.deviances = self._among_alike(np.where(fit.free, deviances, 0))

    def _scatter(self, values: Array) -> float:
        return float(self.shares @ (self.precisions * values**2) / self.shares.sum())

    def _among_alike(self, values: Array) -> Array:
        return values - self.shapes @ ((self.shares * values) @ self.shapes)

    def _z(self, centred: Array, values: Array, noise: float) -> float:
        scores = self.shares * centred * values
        # One huge residual inflates the first of these variances, and a lack of them cannot shrink the second.
        variance = max(np.sum(times(scores**2, self.weights.multiplicity, -1)), noise * self.shares @ centred**2)
        return float(
            scores.sum() / np.sqrt(max(variance, 1e-300) * self.dependence.design_effect(scores, self.weights))
        )

    def trend(self, axis: Axis, along: Array, high: Array, low: Array, names: tuple[str, str]) -> Trend | None:
        if min(self.weights.count(rows & (self.shares > 0)) for rows in (high, low)) < FEWEST_IN_A_GROUP:
            return None
        centred, own = along - np.average(along, weights=self.shares), self._among_alike(along)
        z = [self._z(centred, self.values - 1, self.noise)]
        if self.shares @ own**2 > LEAST_OWN_SHARE * (self.shares @ centred**2):
            z.append(self._z(own, self.deviances, self._scatter(self.deviances)))
        upper, lower = (max(np.average(self.values[rows], weights=self.shares[rows]), 1e-4) for rows in (high, low))
        variance = self.noise * self.weights.inefficiency * sum(1 / self.shares[rows].sum() for rows in (high, low))
        # Only evidence in the direction of the spread counts.
        evidence = max(0.0, *(each if upper > lower else -each for each in z))
        where, ratio = " than ".join(names if upper > lower else names[::-1]), max(upper / lower, lower / upper)
        return Trend(axis, evidence, float(np.sqrt(ratio)), float(np.sqrt(variance)) / 2, where)

    def trends(self, axis: Axis) -> Iterator[Trend | None]:
        if axis.is_continuous:
            along, subject = (
                normal_scores(axis.values, axis.cases),
                "fitted values" if axis.name == FITTED else axis.name,
            )
            high, low = along >= min(THIRD, along.max()), along <= max(-THIRD, along.min())
            yield self.trend(axis, along, high, low, (f"at high {subject}", f"at low {subject}"))
            return
        codes, levels = axis.groups.codes, axis.groups.levels
        for k in np.argsort(-np.bincount(codes), kind="stable")[: 1 if len(levels) == 2 else MOST_LEVELS]:
            others = f"where it is {levels[1 - k]}" if len(levels) == 2 else "elsewhere"
            names = f"where {axis.name} is {levels[k]}", others.replace(" it ", f" {axis.name} ")
            yield self.trend(axis, 1.0 * (codes == k), codes == k, codes != k, names)


def find_trends(case: Case) -> list[Trend]:
    """Strongest first."""
    squares, axes = _Squares(case), [axis for axis in case.model.design.axes if axis.distinct > 1]
    axes += [case.adjusted.axis] * (case.adjusted.axis.is_continuous and (len(axes) > 1 or not axes[0].is_continuous))
    return sorted((trend for axis in axes for trend in squares.trends(axis) if trend), key=lambda each: -each.z)


def examine(case: Case) -> Verdict:
    model, fit = case.model, case.fit
    if model.parameters == 0 or not any(axis.distinct > 1 for axis in model.design.axes):
        return skipped("The model has no predictor along which the spread could change.")
    if not case.adjusted.is_usable:
        return skipped("Apart from a curve or a few rows, the model fits exactly; no spread is left.")
    trends, robust = find_trends(case) if fit.n >= FEWEST_ROWS else [], ErrorComparison(model, HC3())
    p = {trend: tails.bonferroni(float(tails.two_sided_p(trend.z)), 2 * len(trends)) for trend in trends}
    harmful = [trend for trend in trends if grade(trend.ratio, LIMITS, p[trend]).is_alarm]
    worst = next(iter(harmful or trends), None)
    verdict = partial(
        Verdict,
        statistics={
            "spread_ratio": worst.ratio if worst else np.nan,
            "adjusted_p": p[worst] if worst else np.nan,
            "largest_error_ratio": np.nanmax(robust.ratios),
            "rows": fit.n,
            **fit.family.parameters(fit.scale),
        },
        tables=lambda: {"spread": _table(p), "robust_errors": robust.table()},
        proposals=partial(_proposals, case),
    )
    if worst is None:
        return verdict(Grade.TOO_FEW, f"The spread cannot be judged: {count(fit.n, 'row')} are too few to tell.")
    tightest = min(trends, key=lambda trend: trend.error)
    ruled_out = all(
        np.log(each.ratio) + 2 * each.error < np.log(HARMFUL_RATIO)
        for each in trends
        if each.axis.is_continuous or each is tightest
    )
    level = grade(worst.ratio, LIMITS, p[worst], ruled_out, severity=np.nanmax(robust.ratios))
    the_spread = adjusted_for(case.allowances(), "the spread, beside what the model expects,")
    seen = f"{fixed(worst.ratio, 1 if level.is_alarm else 2)} times larger {worst.where} ({p_is(p[worst])})"
    if level.is_alarm:
        effect = robust.in_words("Robust")
        terms = tuple(dict.fromkeys(term.name for trend in harmful for term in trend.axis.terms))
        alarm = verdict(level, f"{the_spread} is {seen}. {effect.text}.", terms, size=worst.ratio)
        return alarm.with_statistics(effect.statistics).allowed_for(model.allowance(Fault.SPREAD))
    # Heavy tails can hide a trend from its test and still put the standard errors out.
    if level is Grade.CLEAR and np.nanmax(robust.ratios) >= DOUBTFUL_ERROR_RATIO:
        effect = robust.in_words("robust")
        level, advice = (Grade.REMARK, "") if model.allowance(Fault.SPREAD) else (Grade.UNCERTAIN, "; prefer those")
        summary = f"No trend in the variance is detected ({p_is(p[worst])}), but {effect.text}{advice}."
        return verdict(level, summary).with_statistics(effect.statistics)
    as_assumed = adjusted_for(case.allowances(), "the variance follows the mean as the model assumes")
    summaries = {
        Grade.SLIGHT: f"{the_spread} is {seen}, which is too little to matter.",
        Grade.UNCERTAIN: f"{the_spread} may be {seen}; the evidence is too weak to be sure.",
        Grade.TOO_FEW: f"No departure from the model's variance is detected ({p_is(p[worst])}), but "
        f"{count(fit.n, 'row')} are too few to rule out a harmful one.",
        Grade.CLEAR: f"{as_assumed} ({p_is(p[worst])}).",
    }
    return verdict(level, summaries[level])


def _table(p: dict[Trend, float]) -> pd.DataFrame:
    rows = [(trend.axis.name, trend.ratio, adjusted) for trend, adjusted in p.items()]
    return (
        pd.DataFrame(rows, columns=["along", "spread_ratio", "adjusted_p"]).drop_duplicates("along").set_index("along")
    )


def _proposals(case: Case) -> Iterator[Proposal]:
    yield robust_errors(case.model)
    for other in FAMILIES.values():
        if other.link.name == case.fit.family.link.name and Assumption.VARIANCE_FUNCTION in other.assumes:
            text = f"Fit {other.described}, whose variance follows the mean in another way."
            yield Proposal(other.described.split(" ", 1)[1], text, {"family": other.name, "variance_power": None})


CHECK = Check(
    "Variance function",
    "the scatter does not grow as the model assumes",
    of_residuals(examine),
    assuming(Assumption.VARIANCE_FUNCTION),
    methods="the variance function by trends in the squared Pearson residuals",
    captions={
        "spread": "Wider over narrower spread of the Pearson residuals: between the outer thirds of each variable, or "
        "between a level and the rest.",
        "robust_errors": "Classical and robust standard errors.",
    },
    to_explain=through_errors,
)
