"""What the model expects at given predictors, and how that changes: effects on the scale of the outcome."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.model.core import Model
from diagnostics.model.estimates import Estimates
from diagnostics.table import is_labels
from diagnostics.wording import label

# Curves are averaged over at most this many rows; average marginal effects use all.
CURVE_ROWS, CURVE_POINTS = 500, 17


def require_finite(model: Model) -> None:
    if model.diverged:
        raise DiagnosticsError(
            "Some estimates are infinite, so the model cannot predict. Apply the remedy for separation first."
        )


def mean_and_slopes(model: Model, eta: Array) -> tuple[Array, Array]:
    """The expected outcome, rows by outputs, and its derivative in each linear predictor: rows, outputs, predictors."""
    rows, mean = len(eta), model.family.mean
    if model.family.has_scale:
        return eta[:, None], np.ones((rows, 1, 1))
    steps = 1e-5 * np.eye(eta.shape[1]) if eta.ndim > 1 else np.array([1e-5])
    slopes = [(mean(eta + step) - mean(eta - step)).reshape(rows, -1) / 2e-5 for step in steps]
    return mean(eta).reshape(rows, -1), np.array([slope.T for slope in slopes]).T


def outputs(model: Model) -> tuple[str, ...]:
    return model.outcome.labels if len(model.outcome.labels) > 2 else ("",)


@dataclass(frozen=True, eq=False)
class _Average:
    """The mean prediction over some rows, for each output, with its gradient in the coefficients."""

    value: Array
    gradient: Array

    def minus(self, other: "_Average") -> "_Average":
        return _Average(self.value - other.value, self.gradient - other.gradient)

    def estimates(self, model: Model) -> Estimates:
        known = np.isfinite(model.estimates.estimate)
        root = self.gradient[:, known] @ model.estimates.root[known]
        return Estimates.wald(self.value, root, np.nanmin(model.estimates.df), "")


class _Rows:
    """Rows whose mean prediction is wanted with one variable changed. Only the columns that use it are rebuilt."""

    def __init__(self, model: Model, chosen: Array | slice = slice(None)) -> None:
        self.model, self.frame, self.x = model, model.sample.frame.iloc[chosen], model.design.x[chosen]
        self.values = model.design.encoding.values(self.frame)
        self.eta = model.layout.predictors(self.x, model.estimates.estimate)

    def averages(self, name: str, settings: Iterable[object], weights: Array | float = 1.0) -> Iterator[_Average]:
        """With the variable at each setting: one value for all rows, or an array of them."""
        model, encoding, layout = self.model, self.model.design.encoding, self.model.layout
        terms = [term for term in model.design.terms if name in term.variables]
        columns, kind = [column for term in terms for column in term.columns], self.frame[name]
        involved = {variable for term in terms for variable in term.variables}
        needed = (
            c for each in (*involved, *model.formula.offset_variables) for c in model.sample.table.columns_behind(each)
        )
        narrow, products = self.frame[list(dict.fromkeys(needed))], {term.factors for term in terms}
        factors = [factor for product in products for factor in product if name in factor.variables]
        part, slopes_of_part = layout.part(columns), model.estimates.estimate[layout.of_columns(columns)]
        others = self.eta - part.predictors(self.x[:, columns], slopes_of_part)
        shares = np.broadcast_to(weights / len(narrow), len(narrow))
        for value in settings:
            frame = narrow.assign(
                **{name: pd.Series(value, index=kind.index, dtype=kind.dtype if is_labels(kind) else None)}
            )
            # Where the new columns are the same in every row, one row tells them.
            telling = frame.head(1) if involved == {name} and not isinstance(value, np.ndarray) else frame
            values = self.values | {factor: encoding.value(factor, telling) for factor in factors}
            new, offset = encoding.columns_for(values, products), encoding.offset(frame)
            eta = others + part.predictors(new, slopes_of_part)
            mean, slopes = mean_and_slopes(model, eta if offset is None else eta + offset)
            weighted = (slopes * shares[:, None, None]).reshape(len(frame), -1).T
            totals = weighted @ self.x
            totals[:, columns] = weighted @ new if len(new) > 1 else weighted.sum(axis=1, keepdims=True) * new
            totals = totals.reshape(*slopes.shape[1:], -1)[:, :, layout.columns]
            yield _Average(shares @ mean, np.einsum("omq,qm->oq", totals, layout.loadings))


def variables(model: Model) -> list[str]:
    varying = {
        name for axis in model.design.axes if axis.factor and axis.distinct > 1 for name in axis.factor.variables
    }
    return [name for name in model.formula.predictors if name in varying and name not in model.sample.table.blocks]


def _settings(model: Model, name: str) -> list[object] | None:
    """A variable's values if it is categorical or has only two; None if it is continuous."""
    column = model.sample.frame[name]
    as_labels = any(
        axis.levels and axis.factor and axis.factor.straight_part.name == name for axis in model.design.axes
    )
    if is_labels(column) or as_labels or (column.head(100).nunique() <= 2 and column.nunique() == 2):
        return pd.factorize(column, sort=True)[1].tolist()
    return None


def marginal_effects(model: Model) -> pd.DataFrame:
    """The average slope of the expected outcome in each number, and its average change from each first level."""
    require_finite(model)
    frame, every, rows = model.sample.frame, _Rows(model), list[tuple[object, ...]]()
    for name in variables(model):
        if settings := _settings(model, name):
            first, *others = every.averages(name, settings)
            changes = {
                f"{label(value)} against {label(settings[0])}": each.minus(first)
                for value, each in zip(settings[1:], others, strict=True)
            }
        else:
            values = frame[name].to_numpy(dtype=float)
            # A step that shrinks towards zero, and never crosses it, keeps a logarithm or a root defined.
            step = 1e-4 * (np.minimum(values, values.std()) if values.min() > 0 else values.std())
            above, below = values + step, np.maximum(values - step, 0 if values.min() >= 0 else -np.inf)
            up, down = every.averages(name, (above, below), 1 / (above - below))
            changes = {"per unit": up.minus(down)}
        for contrast, change in changes.items():
            found = change.estimates(model)
            rows += zip(
                [name] * len(found.estimate),
                [contrast] * len(found.estimate),
                outputs(model),
                found.estimate,
                found.std_error,
                found.p_value,
                found.conf_low,
                found.conf_high,
                strict=True,
            )
    table = pd.DataFrame(
        rows, columns=["predictor", "contrast", "class", "estimate", "std_error", "p_value", "conf_low", "conf_high"]
    )
    return table.set_index("predictor").drop(columns=[] if len(outputs(model)) > 1 else "class")


def effect_curve(model: Model, name: str) -> pd.DataFrame:
    """The expected outcome, averaged over the rows, with one predictor set to each of a range of values."""
    require_finite(model)
    if name not in variables(model):
        raise unknown("predictor", name, variables(model))
    some = _Rows(model, model.whole.canonical_order[:: max(1, model.n // CURVE_ROWS)])
    settings = _settings(model, name)
    span = model.sample.frame[name].quantile([0.01, 0.99]).tolist() if settings is None else [0, 1]
    grid = settings or np.linspace(span[0], span[1], CURVE_POINTS).tolist()
    parts: list[tuple[object, ...]] = []
    for value, average in zip(grid, some.averages(name, grid), strict=True):
        found = average.estimates(model)
        ends = np.clip(
            [found.conf_low, found.conf_high],
            -np.inf if model.family.has_scale else 0,
            1 if model.outcome.labels else np.inf,
        )
        parts += zip(
            [label(value) if settings else value] * len(found.estimate),
            outputs(model),
            found.estimate,
            *ends,
            strict=True,
        )
    table = pd.DataFrame(parts, columns=["value", "class", "estimate", "conf_low", "conf_high"]).set_index("value")
    return table.drop(columns=[] if len(outputs(model)) > 1 else "class")
