"""Sample size: is there enough information for this many parameters?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import FIRTH, Proposal, Verdict, ridge
from diagnostics.checks.check import Check, Subject
from diagnostics.checks.grading import Grade, Limits, grade
from diagnostics.checks.purpose import the_effect
from diagnostics.data.weights import times, total
from diagnostics.families.base import Assumption
from diagnostics.families.riley import RILEY_SHRINKAGE
from diagnostics.fitting.faults import Fault
from diagnostics.model.core import Model
from diagnostics.text.wording import agree, count, fixed, listing, percent, quoted

# Rows, or events, for each parameter.
FAIL_PER_PARAMETER, WARN_PER_PARAMETER, AMPLE_PER_PARAMETER = 2.0, 5.0, 10.0
SPARSE_LEVEL = 5


def _counts_events(model: Model) -> bool:
    return model.outcome.has_event or model.family.units_per_parameter(model.outcome.y, model.weights)[1] == "events"


def sparse_levels(model: Model) -> list[tuple[str, str, int, int]]:
    """Each with its term, its name, its rows and its events."""
    found, by_events = [], _counts_events(model)
    for axis in model.design.axes:
        if axis.is_continuous or axis.distinct < 2:
            continue
        rows = np.bincount(axis.groups.codes, model.weights.heads).astype(int)
        events = np.bincount(axis.groups.codes, times(model.outcome.y * by_events, model.weights.heads))
        events = events.round().astype(int)
        limiting = np.minimum(events, rows - events) if model.outcome.has_event else events if by_events else rows
        found += [
            (axis.name, axis.groups.levels[k], rows[k], events[k]) for k in np.flatnonzero(limiting < SPARSE_LEVEL)
        ]
    return found


def _sparse_table(model: Model) -> pd.DataFrame:
    table = pd.DataFrame(sparse_levels(model), columns=["term", "level", "rows", "events"]).set_index("term")
    return table if _counts_events(model) else table.drop(columns="events")


def examine(subject: Subject) -> Verdict:
    model, fit = subject.model, subject.model.explained
    # Unequal sampling weights leave less information than the rows suggest.
    (units, unit), loss = model.family.units_per_parameter(fit.y, model.weights), model.weights.inefficiency
    units, unit = round(units / loss), f"effective {unit.removeprefix('effective ')}" if loss > 1.005 else unit
    parameters, n = max(model.parameters, 1), round(fit.heads)
    each = units / parameters
    # A separated fit explains everything, which says nothing of the true signal.
    signal = 0.0 if model.separation and model.separation.complete else model.family.signal(fit)
    shrinkage = max(1 - parameters * loss / signal, 0.0) if signal > 0 and model.parameters else np.nan
    riley = model.family.rows_needed(fit, shrinkage * -np.expm1(-signal / n), parameters)
    riley = {name: np.ceil(rows * loss) for name, rows in riley.items()}
    needed = float(np.nanmax(list(riley.values())))
    sparse = sparse_levels(model)
    verdict = partial(
        Verdict,
        statistics={
            "rows": n,
            **({"events": round(total(fit.y, model.weights.heads))} if _counts_events(model) else {}),
            "units": int(units),
            "parameters": model.parameters,
            f"{'events' if model.outcome.has_event else 'rows'}_per_parameter": each,
            **({"events_per_parameter": each} if unit == "events" else {}),
            "expected_shrinkage": shrinkage,
            "expected_noise": 1 - shrinkage,
            "riley_rows_needed": int(needed),
            "sparse_levels": len(sparse),
        },
        tables=lambda: {
            "riley_criteria": pd.DataFrame({"rows_needed": riley}).rename_axis("criterion"),
            "sparse_levels": _sparse_table(model),
        },
        proposals=partial(_proposals, model),
        size=1 / max(each, 1e-9),
    )
    have = (
        f"{count(units, unit.replace('rows', 'row').replace('events', 'event'), unit)} for "
        f"{count(parameters, 'parameter')}"
    )
    have = have.replace("1 parameter", "a constant") if not model.parameters else have
    have += f" ({fixed(each, int(each < 100))} each)" if parameters > 1 else ""
    # The fault grows as the units for each parameter fall, and begins just below each limit.
    limits = Limits(-WARN_PER_PARAMETER, -FAIL_PER_PARAMETER)
    if (level := grade(-each - 1e-9, limits)).is_alarm:
        effect = "the estimates are unstable"
        if shrinkage < RILEY_SHRINKAGE:
            effect = f"about {percent(1 - shrinkage)} of the apparent effects is expected to be noise"
        asks = f" Riley's criteria for a prediction model ask for {count(needed, 'row')}."
        summary = f"Only {have}: {effect}.{asks * (not model.spec.explains)}"
        return verdict(level, summary).allowed_for(model.allowance(Fault.SMALL_SAMPLE))
    if model.spec.predicts and needed > n:
        summary = (
            f"There are {have}, but Riley's criteria for a prediction model ask for {count(needed, 'row')}, not {n:,}."
        )
        if parameters > 2 and shrinkage < RILEY_SHRINKAGE:
            return verdict(Grade.HARMFUL, summary).allowed_for(model.allowance(Fault.SMALL_SAMPLE))
        return verdict(Grade.HARMFUL, f"{summary} Only more rows can help.", proposals=tuple)
    remarks = []
    if sparse:
        levels = [f"{term} = {quoted(level)}" for term, level, *_ in sparse]
        few = "events or non-events" if model.outcome.has_event else "events" if _counts_events(model) else "rows"
        remarks.append(
            f"{listing(levels, limit=3)} {agree(levels, 'has', 'have')} fewer than {SPARSE_LEVEL} {few}, "
            f"so {agree(levels, 'its estimate is', 'their estimates are')} rough"
        )
    if remarks or each < AMPLE_PER_PARAMETER:
        enough = "enough to estimate the effects" if each >= AMPLE_PER_PARAMETER else "which is few"
        link = "; but " if each >= AMPLE_PER_PARAMETER else "; and "
        summary = f"There are {have}, {enough}{link if remarks else ''}{'; and '.join(remarks)}."
        return verdict(Grade.REMARK, summary, tuple(dict.fromkeys(term for term, *_ in sparse)))
    if not model.spec.explains and needed > n:
        asks = f"A prediction model would want {count(needed, 'row')}, by Riley's criteria."
        return verdict(level, f"There are {have}, enough to estimate the effects. {asks}")
    if model.spec.explains or (unit == "events" and not model.outcome.has_event):
        return verdict(level, f"There are {have}, enough to estimate the effects.")
    return verdict(level, f"There are {have}, and Riley's criteria ask for only {count(needed, 'row')}.")


def _proposals(model: Model) -> Iterator[Proposal]:
    yield from [FIRTH] * (not model.spec.predicts)
    yield ridge(model, last_resort=not model.spec.predicts)


def _beyond_least_squares(model: Model, verdict: Verdict) -> str | None:
    """Least squares needs only two rows a parameter for honest intervals (Austin and Steyerberg 2015)."""
    is_exact = model.assumes(Assumption.NORMAL_ERRORS) and verdict.grade is Grade.HARMFUL
    return f"The interval for {the_effect(model)} allows for that." if is_exact else None


CHECK = Check(
    "Sample size",
    "there are too few rows for so large a model",
    examine,
    methods="sample size by Riley's criteria (Riley et al. 2019)",
    captions={"sparse_levels": "Levels with little information."},
    measures={"expected_shrinkage": "expected shrinkage factor"},
    to_explain=_beyond_least_squares,
    needs_all_rows=True,
)
