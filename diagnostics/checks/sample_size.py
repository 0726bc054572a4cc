"""Sample size: is there enough information for this many parameters?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.checks.base import FIRTH, RIDGE, Proposal, Verdict
from diagnostics.checks.case import Case
from diagnostics.model.core import Model
from diagnostics.wording import agree, count, fixed, listing, percent, quoted

# Rows, or events, for each parameter.
FAIL_PER_PARAMETER, WARN_PER_PARAMETER, AMPLE_PER_PARAMETER = 2.0, 5.0, 10.0
# Between WARN and AMPLE, it depends on how much of the apparent signal is expected to be noise.
WARN_SHRINKAGE, RILEY_SHRINKAGE = 0.75, 0.9
RILEY_OPTIMISM, RILEY_RISK_MARGIN = 0.05, 0.05
SPARSE_LEVEL = 5


def riley_binary(r2: float, parameters: int, prevalence: float) -> dict[str, float]:
    """Riley et al. (2019, part II), as pmsampsize. `r2` is the expected Cox-Snell R²."""
    highest_r2 = 1 - (prevalence**prevalence * (1 - prevalence) ** (1 - prevalence)) ** 2

    def rows_for(shrinkage: float) -> float:
        return np.ceil(parameters / ((shrinkage - 1) * np.log(1 - r2 / shrinkage))) if 0 < r2 < shrinkage else np.nan

    return {
        "shrinkage of 10% or less": rows_for(RILEY_SHRINKAGE),
        "optimism in R² of 0.05 or less": rows_for(r2 / (r2 + RILEY_OPTIMISM * highest_r2)),
        "overall risk within ±0.05": np.ceil((1.96 / RILEY_RISK_MARGIN) ** 2 * prevalence * (1 - prevalence)),
    }


def riley_continuous(r2: float, parameters: int) -> dict[str, float]:
    """Riley et al. (2019, part I), without the criterion for the intercept, which depends on the outcome's origin."""
    for_shrinkage = np.nan
    if 0 < r2 < 1:
        rows = np.unique(np.r_[parameters + 2 : 20_000, np.geomspace(2e4, 1e10, 5000).round()])
        apparent = (r2 * (rows - parameters - 1) + parameters) / (rows - 1)
        with np.errstate(divide="ignore"):
            enough = 1 + (parameters - 2) / (rows * np.log1p(-apparent)) >= RILEY_SHRINKAGE
        for_shrinkage = rows[enough.argmax()] if enough.any() else np.nan
    return {
        "shrinkage of 10% or less": for_shrinkage,
        "optimism in R² of 0.05 or less": np.ceil(1 + parameters * (1 - max(r2, 0)) / RILEY_OPTIMISM),
        "residual SD within 10%": 234 + parameters,
    }


def sparse_levels(model: Model) -> list[tuple[str, str, int, int]]:
    """Each with its term, its name, its rows and its events."""
    found = []
    for axis in model.design.axes:
        if axis.is_continuous or axis.distinct < 2:
            continue
        rows = np.bincount(axis.groups.codes)
        events = np.bincount(axis.groups.codes, model.outcome.y * model.family.is_binary).astype(int)
        limiting = np.minimum(events, rows - events) if model.family.is_binary else rows
        found += [
            (axis.name, axis.groups.levels[k], rows[k], events[k]) for k in np.flatnonzero(limiting < SPARSE_LEVEL)
        ]
    return found


def _sparse_table(model: Model) -> pd.DataFrame:
    table = pd.DataFrame(sparse_levels(model), columns=["term", "level", "rows", "events"]).set_index("term")
    return table if model.family.is_binary else table.drop(columns="events")


def examine(case: Case) -> Verdict:
    model, y = case.model, case.model.outcome.y
    units, unit = model.family.units_per_parameter(y)
    parameters = max(model.parameters, 1)
    each = units / parameters
    explained = max(model.null_deviance - model.deviance, 0)
    if model.family.has_scale:
        signal = model.n * np.log(model.null_deviance / max(model.deviance, 1e-30 * model.null_deviance))
        riley = riley_continuous(model.statistics["r2_adjusted"], parameters)
    else:
        # A separated fit explains everything, which says nothing of the true signal.
        signal = 0.0 if model.separation and model.separation.complete else explained
    shrinkage = max(1 - parameters / signal, 0.0) if signal > 0 and model.parameters else np.nan
    if model.family.is_binary:
        riley = riley_binary(shrinkage * -np.expm1(-signal / model.n), parameters, float(y.mean()))
    elif not model.family.has_scale:
        # Only the criterion of shrinkage carries over to other outcomes; it is given a floor of ten rows a parameter.
        shrinking = riley_binary(shrinkage * -np.expm1(-signal / model.n), parameters, 0.5)
        riley = {name: np.fmax(rows, 10 * parameters) for name, rows in list(shrinking.items())[:1]}
    needed = float(np.nanmax(list(riley.values())))
    sparse = sparse_levels(model)
    verdict = partial(
        Verdict,
        statistics={
            "rows": model.n,
            **({"events": int(y.sum())} if model.family.is_binary else {}),
            "units": int(units),
            "parameters": model.parameters,
            f"{'events' if model.family.is_binary else 'rows'}_per_parameter": each,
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
        size=1 / each,
    )
    have = (
        f"{count(units, unit.replace('rows', 'row').replace('events', 'event'), unit)} for "
        f"{count(parameters, 'parameter')}"
    )
    have += f" ({fixed(each, int(each < 100))} each)" if parameters > 1 else ""
    overfits = shrinkage < WARN_SHRINKAGE and not model.family.has_scale
    if each < WARN_PER_PARAMETER or (each < AMPLE_PER_PARAMETER and overfits):
        effect = "the estimates are unstable"
        if shrinkage < RILEY_SHRINKAGE:
            effect = f"about {percent(1 - shrinkage)} of the apparent effects is expected to be noise"
        summary = f"Only {have}: {effect}. Riley's criteria for a prediction model ask for {count(needed, 'row')}."
        alarm = verdict("fail" if each < FAIL_PER_PARAMETER else "warn", summary)
        if model.spec.estimator in ("firth", "ridge"):
            return alarm.allowed_for("The penalty used here reduces the bias, but adds no information.")
        return alarm
    remarks = []
    if needed > model.n:
        remarks.append(f"Riley's criteria for a prediction model ask for {count(needed, 'row')}, not {model.n:,}")
    if sparse:
        levels = [f"{term} = {quoted(level)}" for term, level, *_ in sparse]
        few = "events or non-events" if model.family.is_binary else "rows"
        remarks.append(
            f"{listing(levels, limit=3)} {agree(levels, 'has', 'have')} fewer than {SPARSE_LEVEL} {few}, "
            f"so {agree(levels, 'its estimate is', 'their estimates are')} rough"
        )
    if remarks or each < AMPLE_PER_PARAMETER:
        enough = "enough to estimate the effects" if each >= AMPLE_PER_PARAMETER else "which is few"
        link = "; but " if each >= AMPLE_PER_PARAMETER else "; and "
        summary = f"There are {have}, {enough}{link if remarks else ''}{'; and '.join(remarks)}."
        return verdict("note", summary, tuple(dict.fromkeys(term for term, *_ in sparse)))
    return verdict("pass", f"There are {have}, and Riley's criteria ask for only {count(needed, 'row')}.")


def _proposals(model: Model) -> Iterator[Proposal]:
    if "firth" in model.family.estimators:
        yield FIRTH
    yield RIDGE
