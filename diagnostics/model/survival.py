"""A Cox model's baseline, residuals and Kaplan-Meier curves."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from diagnostics.data.weights import at, times
from diagnostics.design.formula import Factor
from diagnostics.design.spells import Spells
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.baseline import Baseline
from diagnostics.fitting.cox import CoxFit
from diagnostics.fitting.estimates import Estimates
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array

# With more event times than this, a curve is followed on so many of them.
MOST_TIMES = 400


def cox_fit(model: Model) -> CoxFit:
    if not model.is_timed:
        raise DiagnosticsError("This needs a Cox model, as in 'Surv(time, event) ~ x'.")
    return cast(CoxFit, model.fit)


def spells_of(model: Model) -> Spells:
    cox_fit(model)
    return cast(Spells, model.design.spells)


def baseline_of(model: Model) -> Baseline:
    """After imputation, from the first completed copy."""
    rows, spells = model.population, spells_of(model)
    first = np.arange(len(rows.y) // rows.copies)
    frame = rows.frame.iloc[first]
    spells = spells.for_rows(frame).with_times_of(frame) if model.completed else spells
    own = rows.x[: len(first)], rows.y[first], rows.weights.take(first), model.design.encoding.offset(frame)
    return Baseline.of(spells, *own, model.estimates.estimate)


def curve_times(baseline: Baseline, end: float) -> Array:
    every = np.unique(baseline.sets.moment_times)
    most, every = min(MOST_TIMES, max(2_000_000 // len(baseline.spells.strata), 10)), every[every < end]
    return baseline.grid(np.r_[every[np.linspace(0, len(every) - 1, min(most, len(every))).round().astype(int)], end])


def survival_weights(baseline: Baseline, is_restricted_mean: bool) -> tuple[Array, Array, float]:
    """Times, and the weights and the constant that turn survival at them into a risk or into a restricted mean."""
    horizon = baseline.spells.horizon
    if not is_restricted_mean:
        grid = baseline.grid(np.array([horizon]))
        return grid, -1.0 * (grid == horizon), 1.0
    grid, every = curve_times(baseline, horizon), np.unique(baseline.sets.moment_times)
    # Survival falls on the way to each time of the grid, at the mean of the event times that it passes.
    passed = np.searchsorted(every, np.r_[-np.inf, grid], "right")
    sums, counts = np.diff(np.r_[0, np.cumsum(every)][passed]), np.diff(passed)
    falls = np.where(counts > 0, sums / np.maximum(counts, 1), grid)
    return grid, np.diff(np.r_[falls, horizon]), float(falls[0])


def with_own_baselines(model: Model, name: str) -> Model:
    """For averages alone: each level of the predictor has its own baseline, so its hazards need no constant ratio."""
    terms = [term for term in model.design.terms if name in term.variables]
    if model.completed or not terms or any(len(term.variables) > 1 for term in terms):
        return model
    formula = replace(model.formula, strata=(*model.formula.strata, Factor.column(name)))
    encoding = replace(model.design.encoding, formula=formula)
    spells = cast(Spells, Spells.of(encoding, model.sample.frame, model.design.terms))
    spells = replace(spells, horizon=spells_of(model).horizon, is_breslow=spells_of(model).is_breslow)
    others = [k for k in model.fit.basis.kept if not any(k in term.columns for term in terms)]
    estimates = Estimates.wald(np.zeros(len(model.design.names)), np.zeros((len(model.design.names), 1)), np.inf, "")
    if others:
        estimates = model.method.estimate(replace(model.problem, spells=spells).only(others)).estimates
        estimates = replace(estimates, df=np.inf)
    return replace(model, design=replace(model.design, spells=spells), estimates=estimates)


def schoenfeld_residuals(model: Model) -> pd.DataFrame:
    rows, residuals = cox_fit(model).schoenfeld_residuals()
    order, stop = np.lexsort((spells_of(model).stop[rows], spells_of(model).stratum[rows])), spells_of(model).stop
    index = pd.MultiIndex.from_arrays([model.sample.labels(rows[order]), stop[rows[order]]], names=["row", "time"])
    return pd.DataFrame(residuals[order], index, list(model.design.names))


def baseline_hazard(model: Model) -> pd.DataFrame:
    """Cumulative, for a row whose design is all zeros."""
    baseline = baseline_of(model)
    sets, frame = baseline.sets, model.sample.frame
    stratum = sets.moments // (len(sets.times) + 1)
    hazard = baseline.running[1:, 0] - baseline.running[np.searchsorted(stratum, stratum), 0]
    with np.errstate(over="ignore"):
        table = pd.DataFrame(
            {"cumulative_hazard": hazard * np.exp(-baseline.centre)}, pd.Index(sets.moment_times, name="time")
        )
    first = np.unique(spells_of(model).stratum, return_index=True)[1]
    return table.assign(
        **{name: frame[name].iloc[first[stratum]].to_numpy() for name in model.formula.strata_variables}
    )


def kaplan_meier(model: Model, rows: Array, when: Array) -> tuple[pd.Series, Array]:
    """Of some rows: their survival after each event, and how many are at risk at these times."""
    spells, cases = spells_of(model).take(rows), at(model.weights.cases, rows)
    sets = spells.sets(model.outcome.y[rows], pooled=True)
    entered = True if spells.start is None else spells.start < np.maximum(when, 1e-300)[:, None]
    at_risk = times((entered & (spells.stop >= when[:, None])).T, cases).sum(axis=0)
    survival = np.r_[1, sets.survival(at(model.weights.prior, rows))]
    return pd.Series(np.r_[survival, survival[-1]], np.r_[0, sets.moment_times, spells.stop.max()]), at_risk
