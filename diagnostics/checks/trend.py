"""Trend: could shared trends or unit roots have made an association?

Each slope is set beside the one that is left when time is in the model, and beside that of the series' changes.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.consequences import SIGNIFICANT, both_errors, reported_errors
from diagnostics.checks.correlation import Series
from diagnostics.checks.grading import ALARM_P, NOTE_P, Grade
from diagnostics.checks.outliers import HARMFUL_SHIFT
from diagnostics.data.table import is_dates, is_labels
from diagnostics.design.dependence import Dependence
from diagnostics.design.formula import Factor, sources_of
from diagnostics.families.base import Assumption
from diagnostics.fitting.fit import Fit
from diagnostics.inference.covariance import CR1, NeweyWest
from diagnostics.model.core import WorkingModel
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.threads import quietly
from diagnostics.text.wording import fixed, listing, p_is, told_apart

FEWEST_PERIODS = 8
# The lag-one autocorrelation from which a predictor may be taken for a trend.
PERSISTENT = 0.7
# Residuals count as returning to their mean if a unit root is rejected at this level.
STATIONARY_P = 0.01
# Beyond this many times their memory, residuals need no test of that.
MANY_STRETCHES = 60


class Other(NamedTuple):
    """The slopes by another way to look at the series."""

    estimate: Array
    std_error: Array
    p: Array


def times_of(model: WorkingModel) -> Array:
    column = model.sample.frame[str(model.spec.order)]
    if is_labels(column):
        return np.asarray(model.dependence.time, dtype=float)
    elapsed = column - column.min()
    return (elapsed / elapsed.max()).to_numpy(dtype=float)


def _cautious(fit: Fit, dependence: Dependence) -> Other:
    """With the wider of the model's own errors and those of the design."""
    own, robust = both_errors(fit, NeweyWest() if dependence.cluster is None else CR1(), dependence)
    errors = np.fmax(own.std_error, robust.std_error)
    return Other(own.estimate, errors, tails.two_sided_p(own.estimate / errors, robust.df))


def _judged(case: Case) -> Array:
    """The slopes, other than those of time itself and of the outcome's own past."""
    model = case.model
    judged = model.in_question & np.isfinite(reported_errors(model))
    own = {model.spec.order, *sources_of(model.formula.response.variables)}
    for term in model.design.terms:
        judged[term.columns] &= not own & set(sources_of(term.variables))
    return judged


def _engle_granger(residuals: Array, predictors: int) -> float:
    """Engle and Granger's test, with MacKinnon's p-values."""
    from statsmodels.tsa.adfvalues import mackinnonp
    from statsmodels.tsa.stattools import adfuller

    with quietly():
        statistic = adfuller(residuals, min(int(len(residuals) ** (1 / 3)), 12), "n", "BIC")[0]
    return float(mackinnonp(statistic, "c", min(predictors + 1, 6)))


def _slow_columns(model: WorkingModel) -> Array:
    x = model.design.x[np.argsort(model.dependence.times_for("This check"))]
    return np.diff(x, axis=0).var(axis=0) < 2 * (1 - PERSISTENT) * x.var(axis=0)


def unit_root_p(case: Case, fit: Fit) -> float:
    """For `fit`, which may have a trend too. NaN unless one series of residuals is slow, and so is a predictor."""
    model, dependence = case.model, case.model.dependence
    time = dependence.times_for("This check")
    if not model.assumes(Assumption.NORMAL_ERRORS) or dependence.cluster is not None or time.max() + 1 < fit.n:
        return np.nan
    series, slow = Series.of(fit, dependence), _slow_columns(model)
    memory = series.autocorrelation()
    if not (
        (slow & _judged(case)).any() and memory > 0 and series.p < NOTE_P and fit.n * (1 - memory) < MANY_STRETCHES
    ):
        return np.nan
    return _engle_granger(series.values, int(slow.sum()) + fit.rank - case.fit.rank)


def _in_changes(fit: Fit, time: Array) -> Other | None:
    order, outcome = np.argsort(time), fit.y if fit.offset is None else fit.y - fit.offset
    steps = np.column_stack([np.ones(len(order) - 1), np.diff(fit.x[order], axis=0)])
    changes = Fit.of(np.asfortranarray(steps), np.diff(outcome[order]), fit.family, True)
    if not changes.is_usable:
        return None
    return Other(*(each[1:] for each in _cautious(changes, Dependence(time=np.arange(len(steps))))))


def examine(case: Case) -> Verdict:
    model, fit, judged = case.model, case.fit, _judged(case)
    if model.dependence.times_for("This check").max() + 1 < FEWEST_PERIODS:
        return skipped(f"There are too few values of {model.spec.order} to tell a trend.")
    if not judged.any():
        return skipped("The model has no slope that a trend could have made.")
    if not (timed := fit.plus(times_of(model))).is_usable:
        return skipped("With a trend in it, the model has no finite fit or no residuals.")
    with_time, errors = _cautious(timed, model.dependence), reported_errors(model)
    detrended, trend_p = Other(*(each[:-1] for each in with_time)), with_time.p[-1]
    root_p = unit_root_p(case, fit)
    changes = _in_changes(fit, model.dependence.times_for("This check")) if root_p >= STATIONARY_P else None
    is_found = (model.estimates.p_value < SIGNIFICANT) | (np.abs(fit.coefficients) > 2 * fit.std_errors)

    def against(other: Other) -> tuple[Array, Array]:
        """How far each slope moves, and whether a significant one is lost."""
        holds = (other.p < SIGNIFICANT) & (other.estimate * fit.coefficients > 0)
        return np.nan_to_num(np.abs(other.estimate - fit.coefficients) / errors), is_found & ~holds & np.isfinite(
            other.p
        )

    found = partial(_found, case, detrended, changes, {"trend_p": trend_p, "unit_root_p": root_p})
    shifts, lost = against(detrended)
    moved = judged & (shifts > HARMFUL_SHIFT)
    if (harmed := moved & ((trend_p < ALARM_P) | (lost & (trend_p < NOTE_P)))).any():
        cause = f"{model.outcome.name} has its own trend ({p_is(trend_p)}). With {model.spec.order} in the model"
        return found(detrended, harmed, shifts, lost, cause)
    if changes is not None:
        apart, gone = against(changes)
        differs = np.abs(changes.estimate - fit.coefficients) > 2 * changes.std_error
        if (harmed := judged & _slow_columns(model) & (gone | differs) & (apart > HARMFUL_SHIFT)).any():
            cause = (
                f"The residuals may wander without returning (unit root test, {p_is(root_p)}), and such series "
                "can look related by chance. In the changes from one period to the next"
            )
            return found(changes, harmed, apart, gone, cause)
    if (doubted := moved & (lost | (trend_p < NOTE_P))).any():
        cause = f"The data cannot rule out a trend ({p_is(trend_p)}). With {model.spec.order} in the model"
        return found(detrended, doubted, shifts, lost, cause, Grade.UNCERTAIN)
    level, summary = Grade.CLEAR, f"No slope rests on a shared trend: each holds with {model.spec.order} in the model."
    if changes is not None:
        level, summary = (
            Grade.REMARK,
            (
                f"The residuals may wander without returning (unit root test, {p_is(root_p)}), but the changes "
                "from one period to the next do not contradict any slope."
            ),
        )
    statistics = {"trend_p": trend_p, "unit_root_p": root_p}
    return Verdict(level, summary, (), statistics, partial(_tables, case, detrended, changes))


def _found(
    case: Case,
    detrended: Other,
    changes: Other | None,
    statistics: dict[str, float],
    other: Other,
    harmed: Array,
    shifts: Array,
    lost: Array,
    cause: str,
    level: Grade | None = None,
) -> Verdict:
    model = case.model
    columns = [int(k) for k in np.lexsort((-shifts.round(9), ~lost)) if harmed[k]]
    terms, k = tuple(dict.fromkeys(map(model.design.term_of, columns))), columns[0]
    was, now = case.fit.coefficients[k], other.estimate[k]
    fate = "" if not lost[k] else ", and changes sign" if other.p[k] < SIGNIFICANT else ", and is no longer significant"
    also = f" That also moves {listing(terms[1:], 3)}." * (len(terms) > 1)
    return Verdict(
        level or (Grade.SEVERE if lost[k] and shifts[k] > HARMFUL_SHIFT else Grade.HARMFUL),
        f"{cause}, the slope of {model.design.names[k]} is {' instead of '.join(told_apart(now, was))}, "
        f"{fixed(shifts[k], 1)} standard errors away{fate}.{also}",
        terms,
        statistics | {"estimate": was, "estimate_otherwise": now, "shift": shifts[k]},
        partial(_tables, case, detrended, changes),
        proposals=partial(_proposals, case),
        size=float(shifts[k]),
    )


def _tables(case: Case, detrended: Other, changes: Other | None) -> dict[str, pd.DataFrame]:
    columns = {"as_fitted": case.fit.coefficients, "with_a_trend": detrended.estimate}
    columns |= {} if changes is None else {"in_changes": changes.estimate}
    return {"slopes": pd.DataFrame(columns, pd.Index(case.model.design.names, name="term"))[_judged(case)]}


def differences(model: WorkingModel) -> Iterator[Proposal]:
    """Not for a predictor that changes only a few times, whose effect would rest on those periods."""
    formula, order = model.formula, np.argsort(model.dependence.times_for("This remedy"))
    labels = {axis.factor for axis in model.design.axes if axis.levels is not None and axis.distinct > 2}
    terms = [term for term in formula.terms if model.spec.order not in sources_of(term[0].variables)]
    moves = np.count_nonzero(np.diff(model.design.x[order][:, model.in_question], axis=0), axis=0)
    is_plain = all(len(term) == 1 for term in terms) and not formula.offset
    if is_plain and model.assumes(Assumption.NORMAL_ERRORS) and moves.min(initial=FEWEST_PERIODS) >= FEWEST_PERIODS:
        # Seasons and other groups stay as they are.
        changed = formula.with_terms(term if term[0] in labels else (term[0].inside("diff"),) for term in terms)
        text = "Model the changes from one period to the next; the slopes then describe short-run effects."
        yield Proposal("differences", text, {"formula": str(changed.with_response(formula.response.inside("diff")))})


def still_wanders(case: Case) -> bool:
    """Whether a unit root may be left with a trend in the model."""
    timed = case.fit.plus(times_of(case.model))
    return timed.is_usable and unit_root_p(case, timed) >= STATIONARY_P


def _proposals(case: Case) -> Iterator[Proposal]:
    formula, order = case.model.formula, str(case.model.spec.order)
    column, time, found = case.model.sample.frame[order], Factor.column(order), list(differences(case.model))
    if not is_labels(column):
        time = time.inside("years") if is_dates(column) else time
        text = f"Add {time.code} as a predictor, so that each slope compares departures from the trend."
        found.insert(
            int(still_wanders(case)),
            Proposal("a trend", text, {"formula": str(formula.with_terms([*formula.terms, (time,)]))}),
        )
    return (replace(each, last_resort=place > 0) for place, each in enumerate(found))


CHECK = Check(
    "Trends",
    "series that drift over time only look related",
    of_residuals(examine),
    lambda model: model.dependence.time is not None,
    "a model without `order`",
    methods="shared trends by adding time, and unit roots by the residuals and by differences (Engle and Granger 1987)",
    captions={
        "slopes": "Each slope as fitted, with time in the model, and where the residuals wander, in the changes."
    },
    needs_all_rows=True,
)
