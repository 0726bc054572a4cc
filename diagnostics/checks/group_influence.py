"""In a mixed model: does one whole group decide a coefficient?"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict
from diagnostics.checks.case import Case
from diagnostics.checks.consequences import reported_errors
from diagnostics.checks.grading import Grade, grade
from diagnostics.checks.group_slopes import FEWEST_GROUPS, judged_columns, pulls_on
from diagnostics.checks.outliers import HARMFUL_SHIFT, SHIFT_LIMITS
from diagnostics.design.groups import Grouping
from diagnostics.fitting.fit import Fit
from diagnostics.inference.clusters import ClusterScores
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.text.wording import count, fixed, p_is, quoted, told_apart

LISTED_GROUPS = 10


class Deleted(NamedTuple):
    """Each group left out in turn, with the variances as they are."""

    grouping: Grouping
    columns: Array
    moves: Array
    """Groups by `columns`, in standard errors."""

    @property
    def largest(self) -> Array:
        return np.abs(self.moves).max(axis=1, initial=0)


def deletions(case: Case) -> list[Deleted]:
    fit, columns = case.fit, judged_columns(case.model)
    directions = fit.spread_out(fit.root)[columns] / reported_errors(case.model)[columns, None]
    rows = fit.row_scores(fit.q, fit.residuals)
    return [
        Deleted(each, columns, np.nan_to_num(ClusterScores.of(rows, each.codes).deletions() @ directions.T))
        for each in case.model.groupings
    ]


def _evidence(fit: Fit, grouping: Grouping, group: int, column: int, scale: float) -> float:
    """That the group pulls harder than the variances of `fit` allow, and than the other groups' scatter does."""
    pulls = pulls_on(fit, np.array([column]))[:, 0]
    shares, moves = (group_sums(each, grouping.codes) for each in (pulls**2, pulls * fit.residuals))
    own, others = shares[group], np.delete(shares, group)
    if not 1e-9 < own < 1 - 1e-6:
        return 1.0
    # Without the group, the others' pulls are about their own estimate.
    left, carriers = np.delete(moves, group) + moves[group] * others / (1 - own), (1 - own) ** 2 / (others @ others)
    variance = max(left @ left / (1 - own) * carriers / max(carriers - 1, 1e-9), scale) * own * (1 - own)
    df = min(np.count_nonzero(others > 1e-9) - 1, 3 * carriers)
    return tails.bonferroni(float(tails.two_sided_p(moves[group] / np.sqrt(variance), df)), grouping.size)


def _table(every: list[Deleted]) -> pd.DataFrame:
    rows = [
        (each.grouping.name, label, int(np.sum(each.grouping.codes == k)), each.largest[k])
        for each in every
        for k in np.argsort(-each.largest.round(9), kind="stable")[:LISTED_GROUPS]
        for label in each.grouping.labels([k])
    ]
    table = pd.DataFrame(rows, columns=["group", "level", "rows", "largest_dfbetas"]).set_index("group")
    return table.nlargest(LISTED_GROUPS, "largest_dfbetas")


def with_groups(case: Case, of_rows: Verdict) -> Verdict:
    """A few rows that raise an alarm are named rather than the group that holds them."""
    model, every = case.model, deletions(case)
    rivals = [each for each in every if each.grouping.size >= FEWEST_GROUPS and len(each.columns)]
    if not rivals:
        return of_rows
    found = max(rivals, key=lambda each: each.largest.max().round(9))
    group = int(found.largest.round(9).argmax())
    shift = float(found.largest[group])
    label, rows = found.grouping.labels([group])[0], np.flatnonzero(found.grouping.codes == group)
    named, statistics = f"{found.grouping.name} {quoted(label)}", {"max_group_dfbetas": shift, "group": label}
    plain = replace(of_rows, tables=lambda: {"influential_groups": _table(every), **of_rows.tables()}).with_statistics(
        statistics
    )
    if of_rows.is_alarm and len(of_rows.statistics["rows"]) < len(rows) / 2:
        return plain
    if (
        shift > HARMFUL_SHIFT / 2
        and (rest := case.fit.without(rows).settled()).rank == case.fit.rank
        and rest.is_usable
    ):
        whole, moved_far = rest.under(case.fit.weights), found.columns[np.abs(found.moves[group]) > HARMFUL_SHIFT / 2]
        p, column = min(
            (_evidence(whole, found.grouping, group, k, rest.scale) * len(moved_far), k) for k in moved_far.tolist()
        )
        was, now = case.fit.coefficients[column], rest.coefficients[column]
        if (level := grade(moved := abs(was - now) / rest.std_errors[column], SHIFT_LIMITS, p)).is_alarm:
            summary = (
                f"{named}, with {count(len(rows), 'row')}, disagrees with the other groups ({p_is(p)}). Without it, "
                f"{model.design.names[column]} is {' instead of '.join(told_apart(now, was))}, which is "
                f"{fixed(moved, 1)} of the other groups' standard errors."
            )
            text = f"Check {named} against the source. If it is wrong, leave it out; if not, report both fits."
            dropped = [*model.spec.drop_positions, *model.sample.positions[rows].tolist()]
            proposal = Proposal(f"without {named}", text, {"drop_positions": dropped})
            alarm = replace(plain, grade=level, summary=summary, terms=(model.design.term_of(column),), size=moved)
            statistics = {"rows": model.sample.labels(rows), "group_p": p, "estimate": was, "estimate_without": now}
            return replace(alarm, proposals=lambda: [proposal]).with_statistics(statistics)
    if of_rows.is_alarm:
        return plain
    most = f"No whole group moves a coefficient by more than {fixed(shift)} standard errors ({named})"
    if shift > HARMFUL_SHIFT:
        return replace(
            plain, grade=Grade.REMARK, summary=f"{most}, which the groups' differences can explain. {of_rows.summary}"
        )
    return replace(plain, summary=f"{most}. {of_rows.summary}")
