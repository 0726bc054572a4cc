"""The expected outcome at one value of a predictor against another, averaged over the rows or within groups."""

from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from diagnostics.data.table import is_labels
from diagnostics.data.weights import in_proportion
from diagnostics.design.expressions import Labels
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.model.core import Model
from diagnostics.model.effects import (
    Average,
    TimedAverager,
    averager,
    outputs,
    require_finite,
    settings_of,
    some_rows,
    variables,
)
from diagnostics.model.focal import COLUMNS, against, effects_of, stated_values
from diagnostics.model.survival import cox_fit, curve_times, with_own_baselines
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import label, listing, quoted

SCALES = ("difference", "ratio", "odds_ratio")
TIMED_SCALES = ("difference", "ratio", "risk_ratio", "restricted_mean")
MOST_GROUPS, MOST_CURVES = 100, 5000


def contrast(model: Model, name: str, values: Sequence[object], by: str | None, scale: str) -> pd.DataFrame:
    require_finite(model)
    if name not in (known := [*variables(model), *model.formula.strata_variables]):
        raise unknown("predictor", name, known)
    if scale not in (scales := TIMED_SCALES if model.is_timed else SCALES):
        raise unknown("scale", scale, scales)
    if model.is_timed and scale == "ratio":
        return _hazard_ratios(model, name, _values(model, name, values), by)
    is_restricted_mean = scale == "restricted_mean"
    if is_restricted_mean and settings_of(model, name) is not None:
        model = with_own_baselines(model, name)
    scale = "difference" if is_restricted_mean else scale
    if scale == "odds_ratio" and model.family.link.limits != (0, 1):
        raise DiagnosticsError("An odds ratio needs an outcome of classes or shares.")
    name = next(each for each in model.formula.variables if each == name)
    settings, rows = _values(model, name, values), list[tuple[object, ...]]()
    for group, chosen in _groups(model, name, by):
        with np.errstate(all="ignore"):
            every = _restricted_means(model, chosen) if is_restricted_mean else averager(model, chosen)
            first, *others = every.averages(name, settings)
        for value, each in zip(settings, (first, *others), strict=True):
            if np.isnan(each.value).any():
                raise DiagnosticsError(f"The model is undefined where {quoted(name)} is {label(value)}.")
            if scale != "difference" and each.value.min() <= 0:
                raise DiagnosticsError(
                    f"A ratio needs means above zero, unlike that where {quoted(name)} is {label(value)}."
                )
        for value, each in zip(settings[1:], others, strict=True):
            found = _on(scale, each).minus(_on(scale, first)).estimates(model)
            numbers = {column: getattr(found, column) for column in COLUMNS}
            if scale != "difference":
                numbers |= {column: np.exp(numbers[column]) for column in ("estimate", "conf_low", "conf_high")}
                numbers["std_error"] = numbers["std_error"] * numbers["estimate"]
            columns = zip(outputs(model), first.value, each.value, *numbers.values(), strict=True)
            rows += [(group, against(value, settings[0]), *own) for own in columns]
    table = pd.DataFrame([row[1:] for row in rows], columns=["contrast", "class", "at_reference", "at_value", *COLUMNS])
    table.index = pd.Index([row[0] for row in rows], name=by or "predictor")
    return table.drop(columns=[] if len(outputs(model)) > 1 else "class")


def _restricted_means(model: Model, chosen: Array | slice) -> TimedAverager:
    """Each row needs a whole curve, so a large table gives some of its rows."""
    rows = model.population
    own = np.arange(len(rows.y))[chosen]
    if len(own) <= MOST_CURVES:
        return TimedAverager(model, own, is_restricted_mean=True)
    order = own[np.argsort(rows.x[own] @ np.nan_to_num(model.estimates.estimate), kind="stable")]
    mass = None if rows.weights.mass is None else rows.weights.mass * MOST_CURVES / rows.weights.mass[own].sum()
    return TimedAverager(model, in_proportion(mass, order, MOST_CURVES), True, True)


def _hazard_ratios(model: Model, name: str, settings: list[object], by: str | None) -> pd.DataFrame:
    if name not in model.formula.predictors:
        raise DiagnosticsError(f"{quoted(name)} makes strata, which have no hazard ratio. Use scale='restricted_mean'.")
    rows = []
    for group, chosen in _groups(model, name, by):
        for effect in effects_of(model, name, settings, chosen):
            estimate, error, p, *ends = effect.numbers(model)
            with np.errstate(over="ignore"):
                rows.append((group, effect.contrast, np.exp(estimate), error * np.exp(estimate), p, *np.exp(ends)))
    return pd.DataFrame(rows, columns=[by or "predictor", "contrast", *COLUMNS]).set_index(by or "predictor")


def _on(scale: str, average: Average) -> Average:
    """A ratio's interval is symmetric in its logarithm."""
    if scale == "difference":
        return average
    value = average.value
    rest = 1 - value if scale == "odds_ratio" else np.ones(len(value))
    with np.errstate(all="ignore"):
        slopes = 1 / (value * rest)[:, None]
        return Average(
            np.log(value / rest), average.gradient * slopes, average.noise * slopes if np.ndim(average.noise) else 0.0
        )


def _values(model: Model, name: str, values: Sequence[object]) -> list[object]:
    if not len(values):
        return stated_values(model, name)
    if len(values) < 2:
        raise DiagnosticsError("A contrast needs two values or more, of which the first is the reference.")
    levels = settings_of(model, name)
    if levels is not None and (is_labels(model.sample.frame[name]) or len(levels) > 2):
        known = Labels(np.arange(len(levels)), tuple(map(label, levels)))
        return [levels[known.code_of(value)] for value in values]
    if odd := [value for value in values if not (isinstance(value, Real) and np.isfinite(float(value)))]:
        raise DiagnosticsError(f"{quoted(name)} holds numbers, unlike {listing(map(repr, odd))}.")
    return [float(value) for value in values]  # type: ignore[arg-type]


def _groups(model: Model, name: str, by: str | None) -> Iterator[tuple[object, Array | slice]]:
    if by is None:
        yield str(name), slice(None)
        return
    if not isinstance(by, str):
        raise DiagnosticsError("`by` takes the name of one column.")
    rows = model.population
    column = rows.frame[by] if by in rows.frame else model.sample.table.column(by).iloc[rows.positions]
    codes, groups = pd.factorize(column, sort=True)
    if len(groups) > MOST_GROUPS:
        raise DiagnosticsError(f"`by` takes a column of groups, and {quoted(by)} has {len(groups):,} values.")
    yield from ((group, np.flatnonzero(codes == k)) for k, group in enumerate(groups.tolist()))


def survival_curves(model: Model, name: str, values: Sequence[object]) -> pd.DataFrame:
    """Averaged over the rows, with the predictor at each value."""
    require_finite(model)
    cox_fit(model)
    if name not in (known := [*variables(model), *model.formula.strata_variables]):
        raise unknown("predictor", name, known)
    some, settings = TimedAverager(model, *some_rows(model)), _values(model, name, values)
    grid = curve_times(some.baseline, float(some.baseline.sets.moment_times.max()))
    curves = [some.shares @ some.baseline.survival(*each, grid) for each in some.designs(name, settings)]
    return pd.DataFrame(np.transpose(curves), pd.Index(grid, name="time"), pd.Index(map(label, settings), name=name))
