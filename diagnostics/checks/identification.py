"""What variation absorbed effects leave, from which to estimate each slope."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from diagnostics.checks.base import Verdict
from diagnostics.checks.grading import WORST_FIRST, Grade, Limits, grade
from diagnostics.checks.group_slopes import judged_columns
from diagnostics.design.undeclared import MANY_GROUPS
from diagnostics.fitting.absorbed import AbsorbedFit
from diagnostics.model.core import Model
from diagnostics.text.wording import count, percent

# One over the share that is left. The effects are there to take out much, so only the extreme warns.
LIMITS = Limits(warn=500, note=10)
# From three, clustered errors hold in the placebo study.
FEWEST_LEVELS = 3


def with_what_is_left(model: Model, verdict: Verdict) -> Verdict:
    fit, columns = cast(AbsorbedFit, model.fit), judged_columns(model)
    if not len(columns):
        return verdict
    x, names = model.design.x[:, columns], [model.design.names[each] for each in columns]
    shares = np.array([fit.share_left(each) for each in x.T])
    # The first factor is taken for the unit, as in fixest.
    unit = next(each for each in model.groupings if each.group == model.formula.absorbed[0])
    moves = np.abs(x - unit.means(x)) > 1e-9 * x.std(axis=0)
    levels = np.array([np.count_nonzero(np.bincount(unit.codes, each)) for each in moves.T])
    table = pd.DataFrame({"share_left": shares, "levels": levels}, pd.Index(names, name="term"))
    # Of a factor, one rare level does not decide.
    is_alone = [
        sum(column in term.columns and len(term.columns) > 1 for term in model.design.terms) == 0 for column in columns
    ]
    are_few = (levels < FEWEST_LEVELS) & (unit.size >= MANY_GROUPS) & is_alone
    k = int(np.where(are_few, levels, np.inf).argmin() if are_few.any() else shares.round(12).argmin())
    level = grade(max(1 / max(shares[k], 1e-300), LIMITS.warn * are_few[k]), LIMITS)
    left = percent(shares[k]) if shares[k] >= 0.001 else "under 0.1%"
    summary = (
        f"The absorbed effects leave {left} of the variation in {names[k]}, which varies within {levels[k]:,} of "
        f"{count(unit.size, 'value')} of {unit.name}."
    )
    if level.is_alarm:
        summary += (
            " Its estimate describes only those." if are_few[k] else " Errors in measuring it may be most of that."
        )
    own = Verdict(level, summary, (model.design.term_of(int(columns[k])),) * level.is_alarm)
    worst = min((verdict, own), key=lambda each: WORST_FIRST.index(each.status))
    return replace(
        worst,
        summary=summary if verdict.grade is Grade.SKIPPED else f"{verdict.summary} {summary}",
        statistics={
            **verdict.statistics,
            "too_little_left": level.is_alarm,
            "least_share_left": shares[k],
            "levels_with_variation": levels[k],
        },
        tables=lambda: {"left_to_identify": table, **verdict.tables()},
    )
