"""Normal errors: are the residuals close enough to normal for the intervals to hold?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import (
    Clause,
    Proposal,
    Verdict,
    adjusted_for,
    skipped,
)
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, assuming, of_residuals
from diagnostics.checks.grading import ALARM_P, NOTE_P, Grade, Limits, grade
from diagnostics.checks.purpose import the_effect
from diagnostics.checks.shape import TAILS, Shape
from diagnostics.checks.transforms import outcome_transforms
from diagnostics.families.base import Assumption
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import is_two_valued
from diagnostics.text.wording import count, fixed, p_is, percent

# With more residual degrees of freedom than this, coefficient intervals hold whatever the errors' shape.
SMALL_SAMPLE, TINY_SAMPLE = 100, 30
# What a small sample cannot absorb.
MARKED_SKEWNESS, MARKED_KURTOSIS = 0.9, 3.0
# The share of rows beyond one end of an 80%, 90% or 95% prediction interval may be off by this much.
WARN_TAIL_ERROR = 0.07
TOO_FEW_TO_TELL = 30


def raw_shape(fit: Fit) -> Shape:
    return Shape(fit.case_residuals[fit.active], fit.weights.take(fit.active).normalised())


def _shape(fit: Fit, spread: Array | None) -> Shape:
    return Shape(
        (fit.adjusted_residuals if spread is None else fit.adjusted_residuals / spread)[fit.free],
        fit.weights.take(fit.free).normalised(),
    )


def examine(case: Case) -> Verdict:
    if is_two_valued(case.model.outcome.y):
        return skipped("An outcome with two values cannot have normal errors, and its coefficients need none.")
    return _graded(case)


def _graded(case: Case) -> Verdict:
    raw = raw_shape(case.fit)
    statistics = {
        "skewness": raw.skewness,
        "excess_kurtosis": raw.excess_kurtosis,
        **dict(zip(("shapiro_wilk_statistic", "shapiro_wilk_p"), raw.shapiro_wilk, strict=True)),
        **dict(zip(("jarque_bera_statistic", "jarque_bera_p"), raw.jarque_bera(), strict=True)),
        **dict(zip(("anderson_darling_statistic", "anderson_darling_p"), raw.anderson_darling, strict=True)),
        "coverage": raw.coverage,
        "rows": case.fit.n,
    }
    if not case.adjusted.is_usable or case.adjusted.df_resid < 3:
        summary = "Apart from a curve or a few rows, the model fits exactly; no errors are left."
        return Verdict(Grade.SKIPPED, summary, (), statistics, lambda: {"prediction_interval_coverage": _coverage(raw)})
    spread, df, allowances = case.spread.by_row, case.fit.df_resid, case.allowances(spread=True)
    adjusted = case.adjusted is not case.fit or spread is not None
    shape = _shape(case.adjusted, spread) if adjusted or df < 10 * SMALL_SAMPLE else raw
    if case.adjusted.n < case.mean.curved.n and _are_its_tail(case, shape, whole := _shape(case.mean.curved, spread)):
        shape, allowances = whole, [each for each in allowances if each != "discordant rows"]
    said = partial(adjusted_for, allowances or ["leverage"] * (shape is not raw))
    missed = _prediction_clause(shape)
    statistics |= {"adjusted_skewness": shape.skewness, "adjusted_excess_kurtosis": shape.excess_kurtosis}
    verdict = partial(
        Verdict,
        statistics={**statistics, "adjusted_p": shape.p, **missed.statistics},
        tables=lambda: {"prediction_interval_coverage": _coverage(raw)},
        proposals=partial(_proposals, case),
    )
    looks, rows = _described(shape), count(case.fit.n, "row")
    marked = abs(shape.skewness) >= MARKED_SKEWNESS or shape.excess_kurtosis >= MARKED_KURTOSIS
    small = df < SMALL_SAMPLE
    # Tails that are off matter only once the evidence for them is strong.
    matters = (small and marked) or (shape.p < ALARM_P and df >= TINY_SAMPLE and _tails_are_off(shape))
    level = grade(matters, Limits(True, True), shape.p, ruled_out=df >= TOO_FEW_TO_TELL, severity=df < TINY_SAMPLE)
    if level.is_alarm:
        if small and (df < TINY_SAMPLE or not case.model.spec.explains):
            summary = (
                f"the residuals are {looks}, and {rows} are too few for that to average out: p-values and intervals "
                f"may be off, and {missed.text}."
            )
        else:
            summary = f"the residuals are {looks}: with {rows} the coefficients' intervals hold, but {missed.text}."
        alarm = verdict(level, said(summary), size=shape.tail_error)
        if Fault.SHAPE in case.model.robust_to:
            return alarm.allowed_for("The bootstrap intervals reported here do not assume normal errors.")
        return alarm
    if level is Grade.UNCERTAIN:
        return verdict(level, said(f"the residuals may be {looks}; the evidence is too weak to be sure."))
    if level is Grade.SLIGHT:
        summary = f"the residuals are {looks}, which does no harm with {rows}."
        return verdict(level, f"{said(summary)} As fitted, 95% prediction intervals cover {percent(raw.coverage)}.")
    if adjusted and raw.p < ALARM_P:
        summary = f"The residuals are not normal as they stand ({p_is(raw.p)}). {said(f'they are ({p_is(shape.p)}).')}"
        return verdict(Grade.REMARK, summary)
    if level is Grade.TOO_FEW:
        summary = f"no departure is detected ({p_is(shape.p)}), but {rows} are too few to rule one out."
        return verdict(level, said(summary))
    moments = f"skewness {fixed(shape.skewness)}, excess kurtosis {fixed(shape.excess_kurtosis)}"
    return verdict(level, said(f"the residuals look normal ({moments}, {p_is(shape.p)})."))


def _are_its_tail(case: Case, rest: Shape, whole: Shape) -> bool:
    """Whether the rows set aside as discordant are better seen as the tail of the other rows' distribution."""
    group, fit = case.group, case.mean.curved
    if not (group and group.harmful):
        return True
    same_lean = rest.skewness * np.sign(whole.skewness) / np.sqrt(6 / len(rest.z))
    # A tail falls anywhere among the predictors, and holds more than one row.
    scattered = len(group.rows) > 1 and np.median(fit.leverage[group.rows]) < 2.5 * fit.rank / fit.n
    return bool(same_lean > (0.5 if scattered else 2.5) or (rest.p < NOTE_P / 5 and rest.excess_kurtosis > 1))


def _tails_are_off(shape: Shape) -> bool:
    # The shares are estimates too, so one standard error is taken off.
    return shape.tail_error - np.sqrt(0.03 * shape.weights.inefficiency / len(shape.z)) >= WARN_TAIL_ERROR


def _described(shape: Shape) -> str:
    if abs(shape.skewness) >= max(0.15, abs(shape.excess_kurtosis) / 6 if abs(shape.skewness) < 1 else 0):
        side = "right" if shape.skewness > 0 else "left"
        slightly = "slightly " if abs(shape.skewness) < 0.5 else ""
        return f"{slightly}skewed to the {side} (skewness {fixed(shape.skewness)}, {p_is(shape.p)})"
    if abs(shape.excess_kurtosis) < 0.2:
        return f"not exactly normal ({p_is(shape.p)})"
    tails_are = "heavy-tailed" if shape.excess_kurtosis > 0 else "light-tailed"
    return f"{tails_are} (excess kurtosis {fixed(shape.excess_kurtosis, 1)}, {p_is(shape.p)})"


def _prediction_clause(shape: Shape) -> Clause:
    level = int(np.abs(shape.beyond - TAILS).max(axis=0).argmax())
    below, above = shape.beyond[:, level]
    return Clause(
        f"{percent(1 - 2 * TAILS[level])} prediction intervals miss {percent(below)} of rows below and "
        f"{percent(above)} above, instead of {percent(TAILS[level])} on each side",
        {
            "worst_level": 1 - 2 * TAILS[level],
            "due_on_each_side": TAILS[level],
            "missed_below": below,
            "missed_above": above,
        },
    )


def _coverage(shape: Shape) -> pd.DataFrame:
    below, above = shape.beyond
    index = pd.Index([percent(1 - 2 * tail) for tail in TAILS], name="interval")
    return pd.DataFrame({"share_covered": 1 - below - above, "share_below": below, "share_above": above}, index=index)


def _proposals(case: Case) -> Iterator[Proposal]:
    yield from outcome_transforms(case)
    text = "Report bootstrap intervals, which do not assume normal errors."
    yield Proposal("bootstrap intervals", text, {"covariance": "bootstrap"})


def _in_a_small_sample(model: Model, verdict: Verdict) -> str | None:
    return None if verdict.grade is Grade.SEVERE else f"The interval for {the_effect(model)} can bear that."


CHECK = Check(
    "Normal errors",
    "the scatter is far from bell-shaped",
    of_residuals(examine),
    assuming(Assumption.NORMAL_ERRORS),
    methods=("normality by the residuals' skewness, kurtosis and tails (Shapiro and Wilk 1965)"),
    captions={"prediction_interval_coverage": "How normal prediction intervals cover the rows."},
    tests={"shapiro_wilk": "Shapiro-Wilk W", "jarque_bera": "Jarque-Bera", "anderson_darling": "Anderson-Darling"},
    measures={"skewness": "skewness", "excess_kurtosis": "excess kurtosis"},
    to_explain=_in_a_small_sample,
)
