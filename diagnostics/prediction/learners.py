"""Learners. All that they learn, from knots to fences to the choice of terms, comes from their training rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.linalg import rows_of, squared_norms_of_product
from diagnostics.model.criteria import columns_of
from diagnostics.model.fit import Fit
from diagnostics.model.intervals import count_interval, prediction_interval
from diagnostics.model.joint import JointFit
from diagnostics.model.selection import search
from diagnostics.model.solving import Problem, point_estimates
from diagnostics.model.users_estimator import fitted_clone, rows_at
from diagnostics.prediction.rows import Learner, Predictions, Predictor, Rows
from diagnostics.threads import quietly
from diagnostics.wording import label

IQR_FENCE = 1.5
SMOOTHING = 1e-3
LARGEST_PREDICTION = 1e70


def logistic_regression(penalty: float, **options: Any) -> Any:
    """scikit-learn 1.10 takes the penalty as `alpha`, and earlier versions its inverse as `C`."""
    from sklearn.linear_model import LogisticRegression

    estimator = LogisticRegression(**options)
    return estimator.set_params(**({"alpha": penalty} if "alpha" in estimator.get_params() else {"C": 1 / penalty}))


def fold_design(rows: Rows, train: Array) -> Array:
    """The design for all rows, with spline knots and imputations learnt from `train`."""
    x, encoding = rows.problem.x, rows.design.encoding
    if rows.model.spec.missing == "impute" and np.isnan(x).any():
        with quietly():
            # Needed before scikit-learn 1.10, and warned of since.
            from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        imputer = IterativeImputer(Ridge(), max_iter=5, skip_complete=True, keep_empty_features=True)
        with quietly():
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
            # One mistyped predictor can give a count too large to square.
            mean = np.clip(whole.family.mean(eta), -LARGEST_PREDICTION, LARGEST_PREDICTION)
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
                return Predictions(mean, count_interval(fit, eta, variance, 0.95, {}))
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
    users, classes = rows.model.learner, rows.model.outcome.labels

    def learn(train: Array) -> Predictor:
        learnt = users.refitted(within_fences(rows, train) if fenced else train)
        places = [classes.index(label(each)) for each in np.asarray(getattr(learnt, "classes_", ())).tolist()]

        def predict(test: Array) -> Predictions:
            if test.max() < len(users.y):
                return Predictions(predicted_by(learnt, rows_at(users.x, test), len(classes), places))
            # Separate test rows have been through the fitted pipeline, which learnt from the same training rows.
            x = rows_of(rows.problem.x, test)
            return Predictions(rows.model.family.mean(rows.problem.layout.predictors(x, rows.model.estimates.estimate)))

        return predict

    return learn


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
    classes = rows.model.outcome.labels
    estimator = _for_codes(estimator, classes)

    def learn(train: Array) -> Predictor:
        data = inputs(train)
        train = within_fences(rows, train) if fenced else train
        learnt = fitted_clone(estimator, rows_at(data, train), rows.y[train].astype(int) if classes else rows.y[train])
        if classes and not hasattr(learnt, "predict_proba"):
            raise DiagnosticsError(
                f"{type(estimator).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV."
            )
        if fitted is not None:
            fitted.append(learnt)
        return lambda test: Predictions(predicted_by(learnt, rows_at(data, test), len(classes)))

    return learn


def _for_codes(estimator: Any, classes: tuple[str, ...]) -> Any:
    """Classes are fitted as 0, 1, …, which some learners demand, so weights by label must follow them."""
    from sklearn.base import clone

    def recoded(weights: dict[Any, float]) -> dict[Any, float]:
        if set(map(label, weights)) <= set(classes):
            return {classes.index(label(name)): weight for name, weight in weights.items()}
        if set(weights) <= set(range(len(classes))):
            return weights
        raise unknown("class", next(name for name in weights if label(name) not in classes), classes)

    settings = estimator.get_params() if classes and hasattr(estimator, "get_params") else {}
    changes = {key: recoded(v) for key, v in settings.items() if key.endswith("class_weight") and isinstance(v, dict)}
    return clone(estimator).set_params(**changes) if changes else estimator


def predicted_by(learnt: Any, data: Any, classes: int, places: list[int] | None = None) -> Array:
    """`places` are those of the learner's classes among the model's, if it has its own labels."""
    with quietly():
        if not classes:
            return np.ravel(learnt.predict(data)).astype(float)
        chances = np.zeros((data.shape[0], classes))
        chances[:, places or learnt.classes_.astype(int)] = learnt.predict_proba(data)
    # A tree can be certain and wrong, which would leave its log loss at the mercy of one row.
    chances = (chances + SMOOTHING) / (1 + classes * SMOOTHING) if chances.min() == 0 else chances
    return chances[:, 1] if classes == 2 else chances
