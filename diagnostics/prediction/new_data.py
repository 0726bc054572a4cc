"""Predictions for new rows, with intervals and reasons."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.table import is_labels
from diagnostics.design.formula import Derived
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.fitted import Placed
from diagnostics.model import effects
from diagnostics.model.core import Model
from diagnostics.model.new_rows import new_design, new_table
from diagnostics.model.retransform import Inverse, outcome_transform
from diagnostics.model.weighting import weights_in
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms, row_norms_squared
from diagnostics.runtime.threads import one_blas_thread


@one_blas_thread()
def predict(model: Model, data: Any, level: float = 0.95, own_units: bool = False) -> pd.DataFrame:
    effects.require_finite(model)
    if not 0 < level < 1:
        raise DiagnosticsError(f"`level` lies between 0 and 1, such as 0.95; got {level}.")
    everything = new_table(model, data)
    # A row that does not name its group is of a new one.
    optional = [
        name for name in model.formula.grouping_columns if model.is_mixed and name not in model.formula.predictors
    ]
    needed = everything.drop(columns=optional, errors="ignore")
    complete = needed.notna().all(axis=1).to_numpy()
    frame = everything[complete]
    x = new_design(model, model.design, frame)
    eta = model.layout.predictors(x, model.estimates.estimate, model.design.encoding.offset(frame))
    placed = model.placed(frame, x)
    if eta.ndim > 1:
        columns = _for_classes(model, x, eta, level)
    else:
        columns = _for_one_predictor(model, frame, placed, eta + placed.shift, level)
    columns = _in_own_units(model, columns) if own_units else columns
    reasons = _extrapolation(model, frame, placed.x() if model.formula.absorbed else x)
    is_outside = reasons != ""
    for name, is_new in placed.unknown.items():
        note = f"a new {name}" if model.is_mixed else f"the effect of this {name} is not known"
        reasons[is_new] = ["; ".join(filter(None, [each, note])) for each in reasons[is_new]]
        if not model.is_mixed:
            columns = {key: np.where(is_new, np.nan, values) for key, values in columns.items()}
    columns |= {"extrapolation": is_outside, "note": reasons, **_contributions(model, x, eta)}
    table = pd.DataFrame(columns, index=np.flatnonzero(complete)).reindex(range(len(everything)))
    gaps = needed[~complete].isna()
    table.loc[~complete, "note"] = [f"lacks {', '.join(gaps.columns[row])}" for row in gaps.to_numpy()]
    return table.assign(extrapolation=table["extrapolation"].eq(True)).set_axis(everything.index)


def _in_own_units(model: Model, columns: dict[str, Any]) -> dict[str, Any]:
    """The prediction becomes a mean. The ends of a prediction interval are quantiles, which only need undoing."""
    if any(isinstance(name, Derived) for name in model.formula.response.variables):
        raise DiagnosticsError(
            f"{model.outcome.name} cannot be undone row by row; add the predictions to the earlier values."
        )
    if (found := outcome_transform(model)) is None:
        return columns
    steps = np.diff(found[1](np.unique(found[0])))
    if not (np.all(steps > 0) or np.all(steps < 0)):
        raise DiagnosticsError(f"{model.formula.response.code} cannot be undone: it is not monotone in the data.")
    inverse, residuals = Inverse.of(*found), model.outcome.y - model.family.mean(model.eta)
    means = model.family.mean(model.eta)
    if inverse(np.array([means.min() + residuals.min(), means.max() + residuals.max()])).max() >= inverse.grid.max():
        raise DiagnosticsError(
            f"{model.outcome.name} cannot be undone: its model allows outcomes without bound, and so no mean."
        )
    own = {
        name: inverse(values)
        if name.startswith("prediction")
        else inverse.smeared(values, residuals, model.weights.mass)
        for name, values in columns.items()
    }
    for kind in {"conf", "prediction"} & {name.removesuffix("_low") for name in own}:
        own[f"{kind}_low"], own[f"{kind}_high"] = np.sort([own[f"{kind}_low"], own[f"{kind}_high"]], axis=0)
    return own


def _errors(model: Model, gradient: Array) -> Array:
    known = np.isfinite(model.estimates.estimate)
    return row_norms(gradient[:, known] @ model.estimates.root[known])


def _for_one_predictor(model: Model, frame: pd.DataFrame, placed: Placed, eta: Array, level: float) -> dict[str, Any]:
    """The interval for the mean is that of a known group, or of a typical new one."""
    x, family, unknown = placed.x(), model.family, model.fit.unknown_variances(placed.groups)
    error = np.hypot(_errors(model, x), np.sqrt(np.maximum(placed.variance() - unknown, 0)))
    margin = tails.t_quantile((1 + level) / 2, model.estimates.df_of(x)) * error
    columns: dict[str, Any] = {
        "predicted": family.expected(eta),
        "conf_low": family.expected(eta - margin),
        "conf_high": family.expected(eta + margin),
    }
    if model.is_mixed and np.isfinite(family.link.limits).any():
        columns["mean_over_groups"] = tails.over_a_normal(family.mean, eta, unknown, tails.MANY_NODES)
    # Without its precision weight, a new row has no known scatter.
    weights, ends = weights_in(frame[[model.spec.weights] if model.spec.weights in frame else []], model.spec), None
    if not model.outcome.labels and (weights.precision is not None or not model.spec.weights):
        ends = model.prediction_interval(model.fit, eta, error**2 + unknown, level, weights.precision)
    return columns if ends is None else columns | {"prediction_low": ends[:, 0], "prediction_high": ends[:, 1]}


def _for_classes(model: Model, x: Array, eta: Array, level: float) -> dict[str, Any]:
    chances, slopes = model.family.mean_and_slopes(eta)
    columns: dict[str, Any] = {"predicted": np.array(model.outcome.labels)[chances.argmax(axis=1)]}
    for k, name in enumerate(model.outcome.labels):
        chance = np.clip(chances[:, k], 1e-15, 1 - 1e-15)
        gradient = model.layout.gradient(x, slopes[:, k])
        error = _errors(model, gradient) / (chance * (1 - chance))
        margin = tails.t_quantile((1 + level) / 2, model.estimates.df_of(gradient)) * error
        low, high = (special.expit(special.logit(chance) + side * margin) for side in (-1, 1))
        columns |= {f"probability: {name}": chances[:, k], f"conf_low: {name}": low, f"conf_high: {name}": high}
    return columns


def _contributions(model: Model, x: Array, eta: Array) -> dict[str, Array]:
    """How far each term moves the linear predictor from that of the average row.

    Among several classes, it is the likeliest class's against the reference, or the mean over the boundaries.
    """
    layout, centred = model.layout, x - np.average(model.design.x, axis=0, weights=model.weights.mass)
    which = model.family.leading_predictor(eta)
    parts = layout.gradient(centred, which) * np.nan_to_num(model.estimates.estimate)
    return {
        f"contribution: {term.name}": parts[:, layout.of_columns(term.columns)].sum(axis=1)
        for term in model.design.terms
    }


def _extrapolation(model: Model, frame: pd.DataFrame, x: Array) -> Array:
    """For each row, why it lies outside the fitted data, or ''."""
    reasons, seen, basis = np.full(len(frame), "", dtype=object), model.sample.frame, model.ml_fit.basis
    for name in (
        column for variable in model.formula.predictors for column in model.sample.table.columns_behind(variable)
    ):
        if not is_labels(seen[name]):
            values = frame[name].to_numpy(dtype=float)
            reasons[values < seen[name].min()] += f"{name} is below the fitted range; "
            reasons[values > seen[name].max()] += f"{name} is above the fitted range; "
    if model.is_timed:
        return np.array([reason.removesuffix("; ") for reason in reasons], dtype=object)
    # Every predictor can be within its range while their combination is one that the data never had.
    remote = row_norms_squared(x[:, basis.kept] @ basis.transform) > row_norms_squared(basis.matrix).max() * (1 + 1e-6)
    if model.aliased:
        combination = np.linalg.lstsq(basis.triangle[:, basis.kept], basis.triangle[:, list(model.aliased)])[0]
        own, implied = x[:, list(model.aliased)], x[:, basis.kept] @ combination
        remote |= (np.abs(own - implied) > 1e-6 * (1 + np.abs(x[:, basis.kept]) @ np.abs(combination))).any(axis=1)
    reasons[remote & (reasons == "")] = "this combination of predictors is outside the fitted data"
    return np.array([reason.removesuffix("; ") for reason in reasons], dtype=object)
