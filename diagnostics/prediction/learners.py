"""Learners. All that they learn, from knots to fences to the choice of terms, comes from their training rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.linalg import rows_of, squared_norms_of_product
from diagnostics.model.criteria import columns_of
from diagnostics.model.fit import Fit
from diagnostics.model.intervals import count_interval, prediction_interval
from diagnostics.model.joint import JointFit
from diagnostics.model.selection import search
from diagnostics.model.solving import Problem, point_estimates
from diagnostics.prediction.rows import Learner, Predictions, Predictor, Rows

IQR_FENCE = 1.5
SMOOTHING = 1e-3


def fold_design(rows: Rows, train: Array) -> Array:
    """The design for all rows, with spline knots and imputations learnt from `train`."""
    x, encoding = rows.problem.x, rows.design.encoding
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


def _selected(problem: Problem) -> Problem:
    """With only the terms that its own rows select, if the model asks for selection."""
    return problem.only(columns_of(problem, search(problem, problem.spec).terms)) if problem.spec.select else problem


def _learnt(rows: Rows, train: Array, fenced: bool) -> tuple[Problem, Fit | JointFit, Array]:
    """All rows as this fold encodes them, the fit to its training rows, and its coefficients."""
    model, whole = rows.model, replace(rows.problem, x=fold_design(rows, train))
    # Rows are copied several times sooner in the order in which they lie.
    train = np.sort(within_fences(rows, train) if fenced else train)
    problem = _selected(whole.take(train))
    warm = whole.x is model.design.x and not model.separation and not model.parts
    fit = problem.fit(model.whole.eta[train] if warm else None)
    return whole, fit, point_estimates(problem, fit)


def regression(rows: Rows, fenced: bool = False) -> Learner:
    """The very model that is reported, refitted."""
    spec = rows.problem.spec

    def learn(train: Array) -> Predictor:
        whole, fit, coefficients = _learnt(rows, train, fenced)

        def predict(test: Array) -> Predictions:
            x = rows_of(whole.x, test)
            eta = whole.layout.predictors(x, coefficients, None if whole.offset is None else whole.offset[test])
            mean = whole.family.mean(eta)
            if (
                isinstance(fit, JointFit)
                or fit.family.is_binary
                or spec.estimator in ("wls", "percentage", "zero_inflated")
            ):
                return Predictions(mean)
            variance = fit.scale * squared_norms_of_product(
                x if fit.rank == x.shape[1] else x[:, fit.basis.kept], fit.root
            )
            if not fit.family.has_scale:
                return Predictions(mean, count_interval(fit, eta, np.minimum(variance, 10), 0.95, {}))
            spread = 1.0 if whole.prior is None else whole.prior[test] ** -0.5
            return Predictions(
                mean, prediction_interval(fit, mean, variance, 0.95, spec.covariance == "bootstrap", spread)
            )

        return predict

    return learn


def own(rows: Rows, fenced: bool = False) -> Learner:
    """What the result stands for: the regression, or the user's scikit-learn pipeline from its raw input."""
    if rows.model.learner is None:
        return regression(rows, fenced)
    estimator, data = rows.model.learner
    if len(data) != len(rows.y):
        raise DiagnosticsError("A scikit-learn model is validated on its own rows; use predict() for others.")
    return scikit_learn(
        rows, estimator, lambda _: data if isinstance(data, pd.DataFrame) else np.asarray(data), fenced=fenced
    )


def for_new_frames(rows: Rows, train: Array) -> Callable[[pd.DataFrame], Array]:
    """The regression on `train`, as a function of any frame with the model's columns."""
    problem, encoding = _selected(rows.problem.take(train)), rows.design.encoding
    coefficients = point_estimates(problem, problem.fit())

    def predict(frame: pd.DataFrame) -> Array:
        x = encoding.matrix(encoding.values(frame), len(frame), problem.x.shape[1])
        return problem.family.mean(problem.layout.predictors(x, coefficients, encoding.offset(frame)))

    return predict


def features(rows: Rows, train: Array, scaled: bool) -> Array:
    """The design without its intercept."""
    from sklearn.preprocessing import StandardScaler

    x = fold_design(rows, train)[:, int(rows.design.intercept) :]
    return StandardScaler(with_mean=rows.design.intercept).fit(x[train]).transform(x) if scaled else x


def plain_features(rows: Rows) -> tuple[Array, list[str], list[str]]:
    """Each predictor as it stands, with an indicator for every level; and each column's predictor and name."""
    found: list[tuple[Array, str, str]] = []
    for axis in rows.design.axes:
        if axis.levels is None:
            found.append((axis.values, axis.name, axis.name))
        else:
            levels = list(enumerate(axis.levels))[len(axis.levels) == 2 :]
            found += [(axis.values == code, axis.name, f"{axis.name} is {level}") for code, level in levels]
    if rows.problem.offset is not None:
        found.append((rows.problem.offset, "offset", "offset"))
    columns, owners, names = zip(*found, strict=True)
    return np.column_stack(columns).astype(float), list(owners), list(names)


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
    # A tree can be certain and wrong, which would leave its log loss at the mercy of one row.
    chances = (chances + SMOOTHING) / (1 + classes * SMOOTHING) if chances.min() == 0 else chances
    return chances[:, 1] if classes == 2 else chances
