"""Learners. All that they learn, from knots to fences to the choice of terms, comes from their training rows."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.weights import at, in_proportion
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.fitting.criteria import columns_of
from diagnostics.fitting.estimators import estimator_for
from diagnostics.fitting.fitted import Fitted
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.resampling import Subset
from diagnostics.fitting.selection import search
from diagnostics.model.completing import completed_designs
from diagnostics.model.users_estimator import fitted_clone, rows_at
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import rows_of, squared_norms_of_product
from diagnostics.numerics.ordered import Ordered
from diagnostics.numerics.tails import MANY_NODES, over_a_normal
from diagnostics.prediction.rows import Learner, Predictions, Predictor, Rows
from diagnostics.runtime.threads import quietly
from diagnostics.text.wording import label

IQR_FENCE = 1.5
SMOOTHING = 1e-3
LARGEST_PREDICTION = 1e70
MOST_CASES = 50_000


def logistic_regression(penalty: float, **options: Any) -> Any:
    """scikit-learn 1.10 takes the penalty as `alpha`, and earlier versions its inverse as `C`."""
    from sklearn.linear_model import LogisticRegression

    estimator = LogisticRegression(**options)
    return estimator.set_params(**({"alpha": penalty} if "alpha" in estimator.get_params() else {"C": 1 / penalty}))


def _imputed(rows: Rows, train: Array, positions: Array) -> tuple[Array, list[Array]]:
    """The design with each gap at what the other predictors say of it, and some drawn designs of the training rows."""
    x, gappy = rows.problem.x.copy(order="F"), np.flatnonzero(np.isnan(rows.problem.x).any(axis=1))
    both = np.r_[train, gappy]
    problem = replace(rows.problem.take(Subset(both)), rows=None)
    drawn = [
        each for each, _ in completed_designs(rows.model.candidates or rows.model, problem, positions[both], len(train))
    ]
    x[gappy] = np.mean([each[len(train) :] for each in drawn], axis=0)
    return x, [each[: len(train)] for each in drawn]


def fold_design(rows: Rows, train: Array) -> Array:
    """The design for all rows, with spline knots and imputations learnt from `train`."""
    x, encoding = rows.problem.x, rows.design.encoding
    if rows.positions is not None and np.isnan(x).any():
        return _imputed(rows, train, rows.positions)[0]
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


def within_fences(rows: Rows, train: Subset) -> Subset:
    """The training rows with no continuous predictor beyond 1.5 interquartile ranges from its quartiles."""
    keep = np.ones(len(train.rows), dtype=bool)
    for axis in rows.design.axes:
        if axis.is_continuous and axis.factor and axis.factor.is_column:
            values = rows.frame[axis.factor.name].to_numpy(dtype=float)[train.rows]
            known = ~np.isnan(values)
            low, high = Ordered.of(values[known], at(train.weights(rows.weights).cases, known)).quantiles([0.25, 0.75])
            keep &= ~((values < low - IQR_FENCE * (high - low)) | (values > high + IQR_FENCE * (high - low)))
    return train.some(keep)


def _selected(problem: Problem) -> Problem:
    """With only the terms that its own rows select, if the model asks for selection."""
    return problem.only(columns_of(problem, search(problem, problem.spec).terms)) if problem.spec.select else problem


def _learnt(rows: Rows, train: Subset, fenced: bool) -> tuple[Problem, Fitted, Array]:
    """All rows as this fold encodes them, the fit to its training rows, and its coefficients."""
    model, estimator = rows.model, estimator_for(rows.problem.spec)
    kept = (within_fences(rows, train) if fenced else train).in_order()
    if rows.positions is not None and np.isnan(rows.problem.x).any():
        x, drawn = _imputed(rows, kept.rows, rows.positions)
        every = replace(rows.problem, x=x)
        problems = [_selected(replace(every.take(kept), x=np.asfortranarray(each))) for each in drawn]
        fits = [estimator.fit(each) for each in problems]
        return (
            every,
            fits[0],
            np.mean(
                [np.nan_to_num(estimator.coefficients(*pair)) for pair in zip(problems, fits, strict=True)], axis=0
            ),
        )
    every, train = replace(rows.problem, x=fold_design(rows, train.rows)), kept
    problem = _selected(every.take(train))
    warm = every.x is model.design.x and not model.separation
    fit = estimator.fit(problem, model.ml_fit.eta[train.rows] if warm else None)
    return every, fit, estimator.coefficients(problem, fit)


def regression(rows: Rows, fenced: bool = False) -> Learner:
    """The very model that is reported, refitted."""

    def learn(train: Subset) -> Predictor:
        every, fit, coefficients = _learnt(rows, train, fenced)

        def predict(test: Array) -> Predictions:
            x, kept = rows_of(every.x, test), fit.basis.kept
            eta = every.layout.predictors(x, coefficients, at(every.offset, test))
            where = every.groups or every.spells
            placed = fit.placed(x, where and where.take(test), coefficients)
            eta, unknown = eta + placed.shift, fit.unknown_variances(placed.groups)
            mean = (
                over_a_normal(every.family.mean, eta, unknown, MANY_NODES)
                if np.any(unknown)
                else every.family.expected(eta)
            )
            # One mistyped predictor can give a count too large to square.
            mean = np.clip(mean, -LARGEST_PREDICTION, LARGEST_PREDICTION)
            if rows.model.outcome.labels or every.spells:
                return Predictions(mean)
            x = placed.x() if len(kept) == x.shape[1] else placed.x()[:, kept]
            variance = fit.scale * squared_norms_of_product(x, fit.column_root) + placed.variance()
            precision = at(every.weights.precision, test)
            return Predictions(mean, rows.model.prediction_interval(fit, eta, variance, 0.95, precision))

        return predict

    return learn


def own(rows: Rows, fenced: bool = False) -> Learner:
    """What the result stands for: the regression, or the user's scikit-learn pipeline from its raw input."""
    if rows.model.learner is None:
        return regression(rows, fenced)
    users, classes = rows.model.learner, rows.model.outcome.labels

    def learn(train: Subset) -> Predictor:
        learnt = users.refitted((within_fences(rows, train) if fenced else train).rows)
        places = [classes.index(label(each)) for each in np.asarray(getattr(learnt, "classes_", ())).tolist()]

        def predict(test: Array) -> Predictions:
            if test.max() < len(users.y):
                return Predictions(predicted_by(learnt, rows_at(users.x, test), len(classes), places))
            # Separate test rows have been through the fitted pipeline, which learnt from the same training rows.
            x = rows_of(rows.problem.x, test)
            return Predictions(rows.model.family.mean(rows.problem.layout.predictors(x, rows.model.estimates.estimate)))

        return predict

    return learn


def for_new_frames(rows: Rows, train: Subset) -> Callable[[pd.DataFrame], Array]:
    """The regression on `train`, as a function of any frame with the model's columns."""
    problem, encoding = _selected(rows.problem.take(train)), rows.design.encoding
    estimator = estimator_for(problem.spec)
    coefficients = estimator.coefficients(problem, estimator.fit(problem))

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
    rows: Rows,
    estimator: Any,
    inputs: Callable[[Array], Any],
    fitted: list[Any] | None = None,
    fenced: bool = False,
    most_cases: int = MOST_CASES,
) -> Learner:
    """A scikit-learn estimator on `inputs(train)`, which gives a matrix or frame of all rows."""
    classes = rows.model.outcome.labels
    estimator = _for_codes(estimator, classes)

    def learn(train: Subset) -> Predictor:
        data = inputs(train.rows)
        positions, y, sampling = _single_cases(rows, within_fences(rows, train) if fenced else train, most_cases)
        options = {"sample_weight": sampling} if sampling is not None and takes_weights(estimator) else {}
        learnt = fitted_clone(estimator, rows_at(data, positions), y.astype(int) if classes else y, **options)
        if classes and not hasattr(learnt, "predict_proba"):
            raise DiagnosticsError(
                f"{type(estimator).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV."
            )
        if fitted is not None:
            fitted.append(learnt)
        return lambda test: Predictions(predicted_by(learnt, rows_at(data, test), len(classes)))

    return learn


def takes_weights(estimator: Any) -> bool:
    from sklearn.utils.validation import has_fit_parameter

    return has_fit_parameter(estimator, "sample_weight")


def _single_cases(rows: Rows, train: Subset, most: int) -> tuple[Array, Array, Array | None]:
    """Positions, outcomes and sampling weights. Few learners take frequencies, so they get cases in proportion."""
    own, y, weights = train.weights(rows.weights).individuals(rows.y[train.rows])
    if weights.cases is None:
        return train.rows, y, weights.sampling
    some = in_proportion(
        weights.cases,
        np.argsort(np.argsort(rows.order)[train.rows[own]], kind="stable"),
        max(min(most, MOST_CASES), len(y)),
    )
    return train.rows[own[some]], y[some], at(weights.sampling, some)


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


@dataclass(frozen=True)
class Contender:
    estimator: Any
    """Of scikit-learn; or None, for the regression itself with a penalty."""
    tuning: str = ""
    most_rows: int = sys.maxsize
    penalty: str = ""
    is_standard: bool = True
