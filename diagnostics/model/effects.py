"""What the model expects at given predictors, and how that changes: effects on the scale of the outcome."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from diagnostics.data.table import is_labels, with_columns
from diagnostics.data.weights import in_proportion
from diagnostics.design.expressions import Labels
from diagnostics.design.formula import Factor
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.fitting.estimates import Estimates
from diagnostics.model.core import Model
from diagnostics.model.survival import baseline_of, survival_weights
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import label

# Curves are averaged over at most this many rows; average marginal effects use all.
CURVE_ROWS, CURVE_POINTS = 500, 17


def require_finite(model: Model) -> None:
    if model.diverged:
        raise DiagnosticsError(
            "Some estimates are infinite, so the model cannot predict. Apply the remedy for separation first."
        )


def outputs(model: Model) -> tuple[str, ...]:
    return model.outcome.labels if len(model.outcome.labels) > 2 else ("",)


@dataclass(frozen=True, eq=False)
class Average:
    """The mean prediction over some rows, for each output, with its gradient in the coefficients."""

    value: Array
    gradient: Array
    noise: Array | float = 0.0
    """Its gradient in errors that are independent of the coefficients', each with a variance of 1."""

    def minus(self, other: "Average") -> "Average":
        return Average(self.value - other.value, self.gradient - other.gradient, self.noise - other.noise)

    def estimates(self, model: Model) -> Estimates:
        known = np.isfinite(model.estimates.estimate)
        root = self.gradient[:, known] @ model.estimates.root[known]
        root = np.hstack([root, np.atleast_2d(self.noise)]) if np.ndim(self.noise) else root
        # A change that runs only through aliased coefficients is unknown, and not zero.
        sizes = np.abs(self.gradient)
        unknown = (sizes[:, known].sum(axis=1) <= 1e-9 * sizes.sum(axis=1)) & sizes[:, ~known].any(axis=1)
        unknown &= not np.any(self.noise)
        return Estimates.wald(np.where(unknown, np.nan, self.value), root, model.estimates.df_of(self.gradient), "")


class Averager:
    """Rows whose mean prediction is wanted with one variable changed. Only the columns that use it are rebuilt."""

    def __init__(self, model: Model, chosen: Array | slice = slice(None), shares_alike: bool = False) -> None:
        rows = model.population
        is_all = isinstance(chosen, slice) and chosen == slice(None)
        self.model, self.frame, self.x = model, rows.frame if is_all else rows.frame.iloc[chosen], rows.x[chosen]
        mass = np.ones(len(self.x)) if rows.weights.mass is None or shares_alike else rows.weights.mass[chosen]
        self.shares = mass / mass.sum()
        self.values = model.design.encoding.values(self.frame)
        placed = model.placed(self.frame, self.x)
        self.eta = model.layout.predictors(self.x, model.estimates.estimate) + placed.shift
        # Absorbed effects move with the coefficients, so that each level keeps its mean.
        self.taken_up = self.x - placed.x() if model.formula.absorbed else None

    def averages(
        self,
        name: str,
        settings: Iterable[object],
        weights: Array | float = 1.0,
        held: Mapping[Factor, Labels] | None = None,
    ) -> Iterator[Average]:
        """With the variable at each setting: one value for all rows, or an array of them.

        `held` fixes the outcome of comparisons. Where the model is undefined at a setting, the average is NaN.
        """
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
        shares = weights * self.shares
        for value in settings:
            frame = with_columns(
                narrow, {name: pd.Series(value, index=kind.index, dtype=kind.dtype if is_labels(kind) else None)}
            )
            # Where the new columns are the same in every row, one row tells them.
            telling = frame.head(1) if involved == {name} and not isinstance(value, np.ndarray) else frame
            values = self.values | {factor: encoding.unchecked(factor, telling, held) for factor in factors}
            new = encoding.columns_for(values, products)
            unseen = any(isinstance(each := values[factor], Labels) and each.codes.min() < 0 for factor in factors)
            new = np.where(np.isfinite(new) & (not unseen), new, np.nan)
            offset = np.asarray(encoding.unchecked(model.formula.offset, frame)) if model.formula.offset else None
            eta = others + part.predictors(new, slopes_of_part)
            mean, slopes = model.family.mean_and_slopes(eta if offset is None else (eta.T + offset).T)
            weighted = (slopes * shares[:, None, None]).reshape(len(frame), -1).T
            totals = weighted @ self.x
            totals[:, columns] = weighted @ new if len(new) > 1 else weighted.sum(axis=1, keepdims=True) * new
            totals -= 0 if self.taken_up is None else weighted @ self.taken_up
            totals = totals.reshape(*slopes.shape[1:], -1)[:, :, layout.columns]
            yield Average(shares @ mean, np.einsum("omq,qm->oq", totals, layout.loadings))


class TimedAverager(Averager):
    """Of the risk by the horizon; or, with `is_restricted_mean`, of the time without the event until then."""

    def __init__(
        self,
        model: Model,
        chosen: Array | slice = slice(None),
        shares_alike: bool = False,
        is_restricted_mean: bool = False,
    ) -> None:
        rows, self.model, self.baseline = model.population, model, baseline_of(model)
        self.frame = rows.frame.iloc[chosen]
        mass = np.ones(len(self.frame)) if rows.weights.mass is None or shares_alike else rows.weights.mass[chosen]
        self.shares, self.values = mass / mass.sum(), model.design.encoding.values(self.frame)
        self.grid, self.weights, self.constant = survival_weights(self.baseline, is_restricted_mean)

    def designs(
        self, name: str, settings: Iterable[object], held: Mapping[Factor, Labels] | None = None
    ) -> Iterator[tuple[Array, Array | float, Array]]:
        """At each setting: the rows' design, their offsets and their strata."""
        design, kind = self.model.design, self.frame[name]
        for value in settings:
            frame = with_columns(
                self.frame, {name: pd.Series(value, kind.index, kind.dtype if is_labels(kind) else None)}
            )
            changed = {f: design.encoding.unchecked(f, frame, held) for f in self.values if name in f.variables}
            x, offset = (
                design.encoding.matrix(self.values | changed, len(frame), len(design.names)),
                design.encoding.offset(frame),
            )
            yield x, 0.0 if offset is None else offset, self.baseline.spells.for_rows(frame).stratum

    def averages(
        self,
        name: str,
        settings: Iterable[object],
        weights: Array | float = 1.0,
        held: Mapping[Factor, Labels] | None = None,
    ) -> Iterator[Average]:
        for each in self.designs(name, settings, held):
            value, gradient, noise = self.baseline.averaged(
                *each, shares := self.shares * weights, self.grid, self.weights
            )
            yield Average(np.array([value + self.constant * shares.sum()]), gradient[None], noise[None])


def averager(model: Model, chosen: Array | slice = slice(None), shares_alike: bool = False) -> Averager:
    return (TimedAverager if model.is_timed else Averager)(model, chosen, shares_alike)


def some_rows(model: Model) -> tuple[Array, bool]:
    """Enough rows to average a curve over, and whether they count alike."""
    rows = model.population
    order, mass = np.lexsort(rows.x.T) if model.completed else model.ml_fit.canonical_order, rows.weights.mass
    if mass is None or len(order) < 2 * CURVE_ROWS:
        return order[:: max(1, len(order) // CURVE_ROWS)], False
    return in_proportion(mass, order, 2 * CURVE_ROWS), True


def variables(model: Model) -> list[str]:
    varying = {
        name for axis in model.design.axes if axis.factor and axis.distinct > 1 for name in axis.factor.variables
    }
    return [name for name in model.formula.predictors if name in varying and name not in model.sample.table.blocks]


def settings_of(model: Model, name: str) -> list[object] | None:
    """A variable's values if it is categorical or has only two; None if it is continuous."""
    column = model.sample.frame[name]
    factors = [
        f for f in (*model.formula.factors, *(f.inside("C") for f in model.formula.strata)) if name in f.variables
    ]
    # factor(x) and factor(log(x)) have a level for each value; factor(x > 1) has a step.
    as_labels = name in model.spec.categorical or any(
        (name, "labels") in factor.uses or ((name, "step") in factor.uses and not factor.comparisons)
        for factor in factors
    )
    if is_labels(column) or as_labels or (column.head(100).nunique() <= 2 and column.nunique() == 2):
        return pd.factorize(column, sort=True)[1].tolist()
    return None


def _slope(every: Averager, name: str, held: Mapping[Factor, Labels]) -> Average:
    values = every.frame[name].to_numpy(dtype=float)

    def over(share: float) -> Average:
        # A step that shrinks towards zero, and never crosses it, keeps a logarithm or a root defined.
        step = share * (np.minimum(values, values.std()) if values.min() > 0 else values.std())
        step = np.maximum(step, 1e-12 * np.abs(values))
        above, below = values + step, np.maximum(values - step, 0 if values.min() >= 0 else -np.inf)
        up, down = every.averages(name, (above, below), 1 / (above - below), held)
        return up.minus(down)

    slope = over(1e-5)
    if values.min() == 0 and name in every.model.formula.used_as("smooth"):
        # At zero a root rises infinitely steeply, and then the answer would depend on the step.
        finer = over(1e-7)
        steep = np.abs(finer.gradient - slope.gradient).max() > 0.01 * np.abs(slope.gradient).max()
        return Average(slope.value * np.nan, slope.gradient) if steep else finer
    return slope


def _changes(every: Averager, name: str) -> Iterator[tuple[str, Average]]:
    model = every.model
    if settings := settings_of(model, name):
        first, *others = every.averages(name, settings)
        for value, each in zip(settings[1:], others, strict=True):
            yield f"{label(value)} against {label(settings[0])}", each.minus(first)
        return
    factors = [factor for factor in model.formula.factors if name in factor.variables]
    steps = dict.fromkeys(step for factor in factors for step in factor.comparisons if name in step.variables)
    held = {step: Labels.of(model.design.encoding.value(step, every.frame)) for step in steps}
    if any({(name, "plain"), (name, "smooth")} & factor.uses for factor in factors):
        yield "per unit", _slope(every, name, held)
    # A step has no slope. Its height is the change from false to true.
    for step in (step for step in steps if len(held[step].levels) == 2):
        low, high = (
            next(
                every.averages(
                    name, [every.frame[name].to_numpy()], held=held | {step: Labels(codes, held[step].levels)}
                )
            )
            for codes in np.indices((2, len(every.frame)))[0]
        )
        yield f"{step.code}, true against false", high.minus(low)


def marginal_effects(model: Model) -> pd.DataFrame:
    """The average slope of the expected outcome in each number, and its average change from each first level."""
    require_finite(model)
    every, rows = averager(model), list[tuple[object, ...]]()
    for name in variables(model):
        for contrast, change in _changes(every, name):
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
    some = averager(model, *some_rows(model))
    settings = settings_of(model, name)
    span = model.sample.frame[name].quantile([0.01, 0.99]).tolist() if settings is None else [0, 1]
    grid = settings or np.linspace(span[0], span[1], CURVE_POINTS).tolist()
    parts: list[tuple[object, ...]] = []
    for value, average in zip(grid, some.averages(name, grid), strict=True):
        found = average.estimates(model)
        ends = np.clip([found.conf_low, found.conf_high], *((0, 1) if model.is_timed else model.family.link.limits))
        parts += zip(
            [label(value) if settings else value] * len(found.estimate),
            outputs(model),
            found.estimate,
            *ends,
            strict=True,
        )
    table = pd.DataFrame(parts, columns=["value", "class", "estimate", "conf_low", "conf_high"]).set_index("value")
    return table.drop(columns=[] if len(outputs(model)) > 1 else "class")
