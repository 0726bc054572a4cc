"""Influence: does a row, or a small group of rows, decide a coefficient?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from diagnostics.checks.base import Clause, Proposal, Verdict
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.consequences import changed_significance, design_inflation, shown
from diagnostics.checks.grading import ALARM_P, Grade, grade
from diagnostics.checks.group_influence import with_groups
from diagnostics.checks.outliers import (
    HARMFUL_SHIFT,
    SHIFT_LIMITS,
    SMALL_GROUP,
    Group,
    shifts_from,
    slopes_only,
)
from diagnostics.checks.reshaping import reshaped
from diagnostics.checks.transforms import outcome_transforms, predictor_logarithms
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import Model
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import agree, capitalised, count, fixed, p_is, rows_named, told_apart

# A row with this leverage all but fixes a slope by itself, and no other row can contradict it.
DECISIVE_LEVERAGE = 0.99
LISTED_ROWS = 10
PREDICTION_SHIFT = 0.15
# statsmodels' robust fits take seconds for each million cells.
LARGEST_ROBUST_FIT = 2_000_000


def _in_errors(case: Case) -> Array:
    """What a shift in classical errors is multiplied by; 0 where it does not count."""
    return np.nan_to_num(shown(case.model) / design_inflation(case.model)) * case.model.in_question


def largest_moves(case: Case) -> Array:
    """Each row's largest absolute DFBETAS among the slopes; for a survey, in design-based errors."""
    return case.fit.deletions.largest_dfbetas(_in_errors(case)[case.fit.basis.kept])


def _suspected(case: Case) -> Group | None:
    """Rows that another fault explains count too, if a few of them move a coefficient far."""
    group, first = case.group, case.first_group
    if group and group.harmful:
        return group
    if (
        not (first and first.harmful)
        or case.fit.weights.count(~first.rest.active & case.without_copies.active) > SMALL_GROUP
    ):
        return None
    fit = case.without_copies
    shifts = slopes_only(fit, (fit.coefficients - first.rest.coefficients) / fit.std_errors * _in_errors(case))
    return first if shifts.max() >= SHIFT_LIMITS.fail else None


def named_group(case: Case) -> Group | None:
    """The suspected rows, if they move a coefficient of the model as fitted; with that fit's rest and shifts."""
    if (group := _suspected(case)) is None:
        return None
    fit = case.fit
    rest = group.rest if group is case.first_group and case.without_copies is fit else fit.without(group.rows)
    shifts = slopes_only(fit, shifts_from(fit, rest) * _in_errors(case))
    return replace(group, rest=rest, shifts=shifts) if rest.converged and shifts.max() >= HARMFUL_SHIFT else None


def rows_at_fault(case: Case, group: Group | None) -> Array:
    return group.rows if group else np.array(list(_decisive_rows(case)), dtype=int)


def examine(case: Case) -> Verdict:
    fit, model, group = case.fit, case.model, named_group(case)
    cook, student = fit.deletions.cooks_distance, fit.deletions.studentised_residuals
    moves = np.nan_to_num(largest_moves(case), copy=False)
    verdict = _by_a_group(case, group) if group else _by_leverage(case) or _harmless(case, moves)
    rows = rows_at_fault(case, group)
    statistics = {
        "max_cooks_distance": np.nanmax(cook),
        "max_leverage": fit.leverage.max(),
        "max_studentised_residual": np.nanmax(np.abs(student)),
        "max_dfbetas": moves.max(),
        "rows": model.sample.labels(rows),
    }
    verdict = replace(
        verdict,
        statistics={**statistics, **verdict.statistics},
        tables=lambda: {"influential_rows": _leading_rows(case, rows, cook, student, moves)},
    )
    return with_groups(case, verdict) if model.is_mixed else verdict


def _by_a_group(case: Case, group: Group) -> Verdict:
    fit, model, rest, shifts = case.fit, case.model, group.rest, group.shifts
    # The search has weighed the evidence already, but only strong evidence fails a model.
    level = grade(shifts.max(), SHIFT_LIMITS, severity=shifts.max() * (group.p < ALARM_P))
    moved, columns = _moved(case, group), np.argsort(-shifts.round(9), kind="stable")
    alarm = Verdict(
        level,
        moved.text + _other_explanation(case, group),
        tuple(dict.fromkeys(model.design.term_of(int(c)) for c in columns if shifts[c] > HARMFUL_SHIFT)),
        {**moved.statistics, "prediction_shift": _prediction_shift(fit, rest)},
        proposals=partial(_proposals, case, group.rows),
        size=float(shifts.max()),
    )
    remaining = slopes_only(fit, model.estimates.estimate - rest.coefficients)
    agrees = rest.is_exact or not np.any(remaining > 1.5 * HARMFUL_SHIFT * rest.std_errors)
    return alarm.allowed_for(model.allowance(Fault.OUTLIERS) if agrees else None)


def _prediction_shift(fit: Fit, rest: Fit) -> float:
    """How far the rows move the other rows' predictions, as a curve is sized; or widen their intervals."""
    gap = rest.whiten(np.where(rest.active, fit.eta - rest.eta, 0))
    scale = max(rest.scale, fit.scale * 1e-12)
    return max(rest.size_of(float(gap @ gap), scale), float(np.log(fit.scale / scale)) / 2)


def _other_explanation(case: Case, group: Group) -> str:
    them = agree(group.rows, "it", "them")
    if case.mean.bent_by_rows and len(group.rows) <= SMALL_GROUP:
        curve = case.apparent.found[0].described
        return f" {capitalised(curve)} would explain {them} too, though the other rows show none."
    if _suspected(case) is case.group:
        return ""
    cause = case.mean.bends.found[0].described if case.mean.bends.found else "unequal spread"
    return f" {capitalised(cause)} may explain {them}."


def _by_leverage(case: Case) -> Verdict | None:
    if not (decisive := _decisive_rows(case)):
        return None
    positions, names = np.array(list(decisive)), tuple(dict.fromkeys(decisive.values()))
    labels, leverage = case.model.sample.labels(positions), case.fit.leverage[positions].max()
    return Verdict(
        Grade.HARMFUL,
        f"{capitalised(rows_named(labels))} alone {agree(positions, 'decides', 'decide')} the slope of {names[0]} "
        f"(leverage {fixed(leverage)}): no other row can confirm or contradict it.",
        names,
        {"leverage": leverage, "rows": labels},
        proposals=partial(_proposals, case, positions, robust=False),
    )


def _harmless(case: Case, moves: Array) -> Verdict:
    fit, labels, group, top = case.fit, case.model.sample.labels, case.group, int(moves.argmax())
    largest = f"{fixed(moves[top])} standard errors ({rows_named(labels([top]))})"
    if moves[top] > HARMFUL_SHIFT:
        cause = "as can happen in sound data with such predictors"
        if case.mean.bends.found or (case.first_group and case.first_group.harmful):
            cause = "which follows from the curve or the spread that other checks report"
        elif group and group.are_ordinary:
            cause = "as can happen with so long a tail in the outcome"
        return Verdict(Grade.REMARK, f"One row moves a coefficient by {largest}, {cause}.")
    if group and group.are_ordinary:
        summary = (
            "The rows far from the fit are a tail of the outcome, not outliers; "
            f"none moves a coefficient by more than {largest}."
        )
        return Verdict(Grade.REMARK, summary)
    if group and not group.harmful:
        summary = (
            f"{capitalised(rows_named(labels(group.rows), limit=3))} {agree(group.rows, 'lies', 'lie')} "
            f"far from the fit ({p_is(group.p)}), but no row moves a coefficient by more than {largest}."
        )
        return Verdict(Grade.REMARK, summary, statistics={"adjusted_p": group.p})
    if alone := np.flatnonzero(fit.active & ~fit.free).tolist():
        return Verdict(
            Grade.REMARK,
            f"{capitalised(rows_named(labels(alone)))} {agree(alone, 'is', 'are')} alone in a level and "
            f"cannot be checked; no other row moves a coefficient by more than {largest}.",
        )
    return Verdict(
        Grade.CLEAR, f"No row or small group of rows distorts the fit; the largest single effect is {largest}."
    )


def _moved(case: Case, group: Group) -> Clause:
    """The grade takes the errors that are left without the rows. A reader has those of the table, so both are given."""
    model, fit, rows, p, rest = case.model, case.fit, group.rows, group.p, group.rest
    column = int(group.shifts.round(9).argmax())
    named, them = capitalised(rows_named(model.sample.labels(rows))), agree(rows, "that row", "them")
    was, now, adjusted = fit.coefficients[column], rest.coefficients[column], group.shifts[column]
    is_reported = np.isclose(model.estimates.estimate[column], was) and model.estimates.std_error[column] > 0
    shift = abs(was - now) / (model.estimates.std_error if is_reported else fit.std_errors)[column]
    amount = f"{fixed(shift, 1)} standard errors"
    if not 0.8 < adjusted / shift < 1.25:
        size = "over 100" if adjusted > 100 else fixed(adjusted, 1)
        amount += f" ({size} by classical errors adjusted to the other rows)"
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = np.where(_in_errors(case) > 0, _in_errors(case), np.nan)
        before, after = (tails.two_sided_p(f.coefficients / f.std_errors * scale, f.df_inference) for f in (fit, rest))
    change = changed_significance(model, before, after)
    moves = f"{agree(rows, 'moves', 'together move')} the coefficient of {model.design.names[column]} by {amount}"
    found = f"{moves}, further than so few rows do in sound data ({p_is(p)})"
    if group.disagrees:
        found = f"{agree(rows, 'disagrees', 'disagree')} with the other rows ({p_is(p)}) and {moves}"
    return Clause(
        f"{named} {found}. Without {them} it is {' instead of '.join(told_apart(now, was))}{change.text}.",
        {"adjusted_p": p, "shift": shift, "adjusted_shift": adjusted, "estimate": was, "estimate_without": now}
        | dict(change.statistics),
    )


def _decisive_rows(case: Case) -> dict[int, str]:
    """Rows that fix the slope of a numeric predictor. A level with one row is a matter for sample_size."""
    fit, found = case.fit, dict[int, str]()
    candidates = np.flatnonzero(fit.leverage > DECISIVE_LEVERAGE)
    for axis in case.model.design.axes if len(candidates) and fit.df_resid > 3 else ():
        if axis.levels is None and axis.terms and tuple(axis.quantiles([0, 1])) != (0, 1):
            squares = (axis.values - axis.values.mean()) ** 2
            found |= {int(row): axis.terms[0].name for row in candidates if squares[row] > 0.8 * squares.sum()}
    return found


def _leading_rows(case: Case, named: Array, cook: Array, student: Array, moves: Array) -> pd.DataFrame:
    """All that the verdict names, and then those with the largest Cook's distances."""
    by_cook = pd.Series(np.nan_to_num(cook)).nlargest(LISTED_ROWS).index.to_numpy()
    rows = np.r_[named[np.argsort(-cook[named].round(12), kind="stable")], by_cook]
    rows = rows[np.sort(np.unique(case.model.sample.positions[rows], return_index=True)[1])]
    return pd.DataFrame(
        {
            "leverage": case.fit.leverage[rows],
            "studentised_residual": student[rows],
            "cooks_distance": cook[rows],
            "largest_dfbetas": np.where(case.fit.free[rows], moves[rows], np.nan),
            **({"named": np.isin(rows, named)} if len(named) else {}),
        },
        index=pd.Index(case.model.sample.labels(rows), name="row", tupleize_cols=False),
    )


def _proposals(case: Case, rows: Array, robust: bool = True) -> Iterator[Proposal]:
    model = case.model
    labels = model.sample.labels(rows)
    check = f"Check {rows_named(labels)} against the source. If {agree(rows, 'it is', 'they are')}"
    # A scale or a curve that the other rows ask for comes before dropping any.
    shapes = [*outcome_transforms(case), *predictor_logarithms(model, rows)]
    if _suspected(case) is not case.group:
        shapes += islice(reshaped(model, case.fit, [bend.candidate for bend in case.mean.bends.found]), 1)
    yield from (replace(each, text=f"{check} right, {each.text[0].lower()}{each.text[1:]}") for each in shapes)
    table = model.sample.table.as_read
    by_label = table.frame.index.is_unique and all(type(label) in (int, str) for label in labels)
    by_label = by_label and not table.hides_labels
    positions = np.unique(model.sample.positions[rows]).tolist()
    keyword, dropped = ("drop_rows", model.sample.labels(np.sort(rows))) if by_label else ("drop_positions", positions)
    advice = "report both fits" if robust else "claim no slope until more rows lie out there"
    yield Proposal(
        f"without {count(len(labels), 'row')}",
        f"{check} wrong, correct or leave {agree(rows, 'it', 'them')} out; if not, {advice}.",
        {keyword: [*getattr(model.spec, keyword), *dropped]},
        last_resort=bool(shapes),
    )
    if robust and model.design.x.size <= LARGEST_ROBUST_FIT:
        text = "Use Huber's robust fit, which gives less weight to rows far from the line."
        yield Proposal("Huber's robust fit", text, {"estimator": "huber"}, bool(shapes))
        text = "Fit the median by least absolute deviations."
        yield Proposal("least absolute deviations", text, {"estimator": "lad"}, bool(shapes))


def _if_predictions_move(model: Model, verdict: Verdict) -> str | None:
    return (
        None
        if verdict.statistics.get("prediction_shift", np.inf) >= PREDICTION_SHIFT
        else "The predictions for the other rows hardly move."
    )


CHECK = Check(
    "Influential rows",
    "a few rows have too much say",
    of_residuals(examine),
    methods=(
        "influence by deletion of single rows and small groups (Belsley et al. 1980), with a high-breakdown start "
        "(Rousseeuw and Leroy 1987)"
    ),
    captions={
        "influential_groups": "The groups whose deletion moves a coefficient most, in standard errors.",
        "influential_rows": "The rows that the verdict names, if any, and the ten with the largest Cook's distance.",
    },
    measures={
        "max_cooks_distance": "largest Cook's distance",
        "max_leverage": "largest leverage",
        "max_studentised_residual": "largest studentised residual",
    },
    to_predict=_if_predictions_move,
)
