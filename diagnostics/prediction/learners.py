"""Learners. All that they learn, from knots to fences to the choice of terms, comes from their training rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.expressions import Labels
from diagnostics.errors import DiagnosticsError
from diagnostics.linalg import row_norms_squared
from diagnostics.model.building import point_estimates, weighted_by_spread
from diagnostics.model.fit import Fit
from diagnostics.model.intervals import prediction_interval
from diagnostics.prediction.rows import Learner, Predictions, Predictor, Rows

IQR_FENCE = 1.5


def fold_design(rows: Rows, train: Array) -> Array:
    """The design for all rows, with spline knots and imputations learnt from `train`."""
    x, encoding = rows.x, rows.design.encoding
    if rows.model.spec.missing == "impute" and np.isnan(x).any():
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        imputer = IterativeImputer(Ridge(), max_iter=5, skip_complete=True, keep_empty_features=True)
        with warnings.catch_warnings(action="ignore"):
            pipeline = make_pipeline(StandardScaler(), imputer).fit(x[train[:: max(1, len(train) // 20_000)]])
            return pipeline[0].inverse_transform(pipeline.transform(x))
    if not encoding.has_knots:
        return x
    fresh = encoding.without_knots()
    try:
        fresh.values(rows.frame.iloc[train])
        values = fresh.values(rows.frame)
        same = fresh.layout(values, len(x))[1] == rows.design.terms
    except DiagnosticsError:
        same = False
    # With few distinct values, a fold may not support the same number of knots.
    return fresh.matrix(values, *x.shape) if same else x


def within_fences(rows: Rows, train: Array) -> Array:
    """The training rows with no continuous predictor beyond 1.5 interquartile ranges from its quartiles."""
    keep = np.ones(len(train), dtype=bool)
    for axis in rows.design.axes:
        if axis.is_continuous and axis.factor and axis.factor.is_column:
            values = rows.frame[axis.factor.name].to_numpy(dtype=float)[train]
            low, high = np.nanquantile(values, [0.25, 0.75])
            keep &= ~((values < low - IQR_FENCE * (high - low)) | (values > high + IQR_FENCE * (high - low)))
    return train[keep]


def regression(rows: Rows, fenced: bool = False) -> Learner:
    """The very model that is reported, refitted."""
    model = rows.model

    def learn(train: Array) -> Predictor:
        x = fold_design(rows, train)
        train = within_fences(rows, train) if fenced else train
        start = None if model.separation or x is not model.design.x else model.whole.eta[train]
        fit = Fit.of(x[train], rows.y[train], model.family, rows.design.intercept, start=start)
        dependence = rows.dependence.take(train)
        spread = None
        if model.spec.estimator == "wls":
            axes = tuple(replace(axis, values=axis.values[train]) for axis in rows.design.axes)
            fit, spread = weighted_by_spread(fit, axes, dependence), True
        coefficients = np.nan_to_num(point_estimates(fit, model.spec, dependence))

        def predict(test: Array) -> Predictions:
            design = x[test]
            mean = model.family.mean(design @ coefficients)
            if not model.family.has_scale or spread:
                return Predictions(mean)
            variance = fit.scale * row_norms_squared(design[:, fit.basis.kept] @ fit.root)
            return Predictions(
                mean, prediction_interval(fit, mean, variance, 0.95, model.spec.covariance == "bootstrap")
            )

        return predict

    return learn


def features(rows: Rows, train: Array, scaled: bool) -> Array:
    """The design without its intercept."""
    from sklearn.preprocessing import StandardScaler

    x = fold_design(rows, train)[:, int(rows.design.intercept) :]
    return StandardScaler(with_mean=rows.design.intercept).fit(x[train]).transform(x) if scaled else x


def plain_features(rows: Rows) -> tuple[Array, list[str]]:
    """Each predictor as it stands, with one indicator for every level, and the predictor behind each column."""
    columns, owners = [], []
    for axis in rows.design.axes:
        value = (
            rows.design.encoding.value(axis.factor, rows.frame)
            if axis.factor and len(rows.y) != len(axis.values)
            else None
        )
        values = axis.values if value is None else value.codes if isinstance(value, Labels) else value
        own = [values] if axis.levels is None else [values == k for k in range(len(axis.levels) == 2, len(axis.levels))]
        columns += own
        owners += [axis.name] * len(own)
    return np.column_stack(columns).astype(float), owners


def scikit_learn(
    rows: Rows, estimator: Any, inputs: Callable[[Array], Any], fitted: list[Any] | None = None, fenced: bool = False
) -> Learner:
    """A scikit-learn estimator on `inputs(train)`, which gives a matrix or frame of all rows."""
    from sklearn.base import clone

    classes = rows.model.outcome.labels

    def learn(train: Array) -> Predictor:
        data = inputs(train)
        train = within_fences(rows, train) if fenced else train
        take = getattr(data, "iloc", data).__getitem__
        try:
            with warnings.catch_warnings(action="ignore"):
                learnt = clone(estimator).fit(take(train), rows.y[train].astype(int) if classes else rows.y[train])
        except (TypeError, ValueError) as error:
            raise DiagnosticsError(f"{type(estimator).__name__} cannot be fitted: {error}") from error
        if classes and not hasattr(learnt, "predict_proba"):
            raise DiagnosticsError(
                f"{type(estimator).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV."
            )
        if fitted is not None:
            fitted.append(learnt)
        return lambda test: Predictions(predicted_by(learnt, take(test), len(classes)))

    return learn


def predicted_by(learnt: Any, data: Any, classes: int) -> Array:
    with warnings.catch_warnings(action="ignore"):
        if not classes:
            return np.ravel(learnt.predict(data)).astype(float)
        chances = np.zeros((len(data), classes))
        chances[:, learnt.classes_.astype(int)] = learnt.predict_proba(data)
    return chances[:, 1] if classes == 2 else chances
