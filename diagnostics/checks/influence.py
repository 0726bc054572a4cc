"""Influence: does a row, or a small group of rows, decide a coefficient?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import Clause, Proposal, Verdict
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, of_residuals
from diagnostics.checks.consequences import changed_significance, design_inflation, shown
from diagnostics.checks.grading import Grade, Limits, grade
from diagnostics.checks.outliers import HARMFUL_SHIFT, shifts_from, slopes_only
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import agree, capitalised, count, fixed, number, p_is, rows_named

LIMITS = Limits(HARMFUL_SHIFT, fail=3.0)
# A row with this leverage all but fixes a slope by itself, and no other row can contradict it.
DECISIVE_LEVERAGE = 0.99
LISTED_ROWS = 10
# statsmodels' robust fits take seconds for each million cells.
LARGEST_ROBUST_FIT = 2_000_000


def largest_moves(case: Case) -> Array:
    """Each row's largest absolute DFBETAS among the slopes; for a survey, in design-based errors."""
    fit, in_errors = case.fit, shown(case.model) / design_inflation(case.model)
    return fit.deletions.largest_dfbetas(slopes_only(fit, in_errors)[fit.basis.kept])


def examine(case: Case) -> Verdict:
    fit, model = case.fit, case.model
    deletions, in_errors = fit.deletions, shown(model) / design_inflation(model)
    cook, student = deletions.cooks_distance, deletions.studentised_residuals
    moves = np.nan_to_num(largest_moves(case), copy=False)
    group = case.group
    rows = group.rows if group and group.harmful else np.zeros(0, dtype=int)
    verdict = partial(
        Verdict,
        statistics={
            "max_cooks_distance": np.nanmax(cook),
            "max_leverage": fit.leverage.max(),
            "max_studentised_residual": np.nanmax(np.abs(student)),
            "max_dfbetas": moves.max(),
            "rows": model.sample.labels(rows),
        },
        tables=lambda: {"influential_rows": _leading_rows(case, rows, cook, student, moves)},
    )
    if group and len(rows):
        rest = group.rest if group is case.first_group and case.without_copies is fit else fit.without(rows)
        shifts = slopes_only(fit, shifts_from(fit, rest) * in_errors)
        if (level := grade(shifts.max(), LIMITS, group.p)).is_alarm and rest.converged:
            moved = _moved(case, rows, rest, shifts, group.p)
            alarm = verdict(
                level,
                moved.text,
                tuple(
                    dict.fromkeys(
                        model.design.term_of(int(c))
                        for c in np.argsort(-shifts.round(9), kind="stable")
                        if shifts[c] > HARMFUL_SHIFT
                    )
                ),
                proposals=partial(_proposals, case, rows),
                size=float(shifts.max()),
            ).with_statistics(moved.statistics)
            remaining = slopes_only(fit, model.estimates.estimate - rest.coefficients)
            agrees = rest.is_exact or not np.any(remaining > 1.5 * HARMFUL_SHIFT * rest.std_errors)
            return alarm.allowed_for(model.allowance(Fault.OUTLIERS) if agrees else None)
    if decisive := _decisive_rows(case):
        positions = np.array(list(decisive))
        names = tuple(dict.fromkeys(decisive.values()))
        return verdict(
            Grade.HARMFUL,
            f"{capitalised(rows_named(model.sample.labels(positions)))} alone "
            f"{agree(positions, 'decides', 'decide')} the slope of {names[0]} "
            f"(leverage {fixed(fit.leverage[positions].max())}): no other row can confirm or contradict it.",
            names,
            proposals=partial(_proposals, case, positions, robust=False),
        ).with_statistics({"leverage": fit.leverage[positions].max()})
    top = int(moves.argmax())
    largest = f"{fixed(moves[top])} standard errors ({rows_named(model.sample.labels([top]))})"
    if moves[top] > HARMFUL_SHIFT:
        cause = "but it does not disagree with the other rows"
        if case.mean.bends.found or (case.first_group and case.first_group.harmful):
            cause = "which follows from the curve or the spread that other checks report"
        return verdict(Grade.REMARK, f"One row moves a coefficient by {largest}, {cause}.")
    if group and not len(rows):
        return verdict(
            Grade.REMARK,
            f"{capitalised(rows_named(model.sample.labels(group.rows), limit=3))} {agree(group.rows, 'lies', 'lie')} "
            f"far from the fit ({p_is(group.p)}), but no row moves a coefficient by more than {largest}.",
        ).with_statistics({"adjusted_p": group.p})
    if alone := np.flatnonzero(fit.active & ~fit.free).tolist():
        return verdict(
            Grade.REMARK,
            f"{capitalised(rows_named(model.sample.labels(alone)))} {agree(alone, 'is', 'are')} alone in a level and "
            f"cannot be checked; no other row moves a coefficient by more than {largest}.",
        )
    return verdict(
        Grade.CLEAR, f"No row or small group of rows distorts the fit; the largest single effect is {largest}."
    )


def _moved(case: Case, rows: Array, rest: Fit, shifts: Array, p: float) -> Clause:
    """The grade takes the errors that are left without the rows. A reader has those of the table, so both are given."""
    model, fit, column = case.model, case.fit, int(shifts.round(9).argmax())
    named, them = capitalised(rows_named(model.sample.labels(rows))), agree(rows, "that row", "them")
    was, now, adjusted = fit.coefficients[column], rest.coefficients[column], shifts[column]
    is_reported = np.isclose(model.estimates.estimate[column], was) and model.estimates.std_error[column] > 0
    shift = abs(was - now) / (model.estimates.std_error if is_reported else fit.std_errors)[column]
    amount = f"{fixed(shift, 1)} standard errors"
    if not 0.8 < adjusted / shift < 1.25:
        size = "over 100" if adjusted > 100 else fixed(adjusted, 1)
        amount += f" ({size} by classical errors adjusted to the other rows)"
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = shown(model) / design_inflation(model)
        before, after = (tails.two_sided_p(f.coefficients / f.std_errors * scale, f.df_inference) for f in (fit, rest))
    change = changed_significance(model, before, after)
    return Clause(
        f"{named} {agree(rows, 'disagrees', 'disagree')} with the other rows ({p_is(p)}) and "
        f"{agree(rows, 'moves', 'together move')} the coefficient of {model.design.names[column]} by {amount}. "
        f"Without {them} it is {number(now)} instead of {number(was)}{change.text}.",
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
    by_cook = pd.Series(np.nan_to_num(cook)).nlargest(LISTED_ROWS).index.to_numpy()
    rows = np.r_[named[:LISTED_ROWS], by_cook]
    rows = rows[np.sort(np.unique(case.model.sample.positions[rows], return_index=True)[1])][:LISTED_ROWS]
    return pd.DataFrame(
        {
            "leverage": case.fit.leverage[rows],
            "studentised_residual": student[rows],
            "cooks_distance": cook[rows],
            "largest_dfbetas": moves[rows],
        },
        index=pd.Index(case.model.sample.labels(rows), name="row", tupleize_cols=False),
    )


def _proposals(case: Case, rows: Array, robust: bool = True) -> Iterator[Proposal]:
    model = case.model
    labels = model.sample.labels(rows)
    table = model.sample.table.as_read
    by_label = table.frame.index.is_unique and all(type(label) in (int, str) for label in labels)
    by_label = by_label and not table.hides_labels
    positions = np.unique(model.sample.positions[rows]).tolist()
    keyword, dropped = ("drop_rows", model.sample.labels(np.sort(rows))) if by_label else ("drop_positions", positions)
    advice = "report both fits" if robust else "claim no slope until more rows lie out there"
    yield Proposal(
        f"without {count(len(labels), 'row')}",
        f"Check {rows_named(labels)} against the source. If {agree(rows, 'it is', 'they are')} wrong, correct or "
        f"leave {agree(rows, 'it', 'them')} out; if not, {advice}.",
        {keyword: [*getattr(model.spec, keyword), *dropped]},
    )
    if robust and model.design.x.size <= LARGEST_ROBUST_FIT:
        text = "Use Huber's robust fit, which gives less weight to rows far from the line."
        yield Proposal("Huber's robust fit", text, {"estimator": "huber"})
        text = "Fit the median by least absolute deviations."
        yield Proposal("least absolute deviations", text, {"estimator": "lad"})


CHECK = Check(
    "Influential rows",
    of_residuals(examine),
    methods="influence by deletion of single rows and small groups (Belsley et al. 1980)",
    captions={"influential_rows": "The rows with most influence."},
    measures={
        "max_cooks_distance": "largest Cook's distance",
        "max_leverage": "largest leverage",
        "max_studentised_residual": "largest studentised residual",
    },
)
