"""Rebuilds a scikit-learn linear or logistic model, alone or at the end of a pipeline."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from diagnostics import tables
from diagnostics.adapters.statsmodels_fit import distance_from_best, split_keywords
from diagnostics.design.encoding import distinct
from diagnostics.design.formula import Factor, Formula
from diagnostics.errors import DiagnosticsError
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.model.estimates import Estimates
from diagnostics.reading import as_frame, load
from diagnostics.reading.options import ReadOptions
from diagnostics.spec import Spec
from diagnostics.wording import label, number

_LINEAR = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LassoLars")
_FAMILIES = dict.fromkeys(_LINEAR, "linear") | dict.fromkeys(("LogisticRegression", "LogisticRegressionCV"), "logistic")
# Within this many standard errors of the unpenalised fit, a penalty has no bearing on the inference.
AS_IF_UNPENALISED = 0.05


def is_scikit_learn(candidate: object) -> bool:
    return any(kind.__module__.startswith("sklearn.") for kind in type(candidate).__mro__)


def _features(estimator: Any, data: Any) -> pd.DataFrame:
    """What the last step of the estimator sees."""
    frame = as_frame(data)
    if len(getattr(estimator, "steps", ())) < 2:
        order = getattr(estimator, "feature_names_in_", None)
        return frame[list(order)] if order is not None and set(order) <= set(frame) else frame
    try:
        with warnings.catch_warnings(action="ignore"):
            values = estimator[:-1].transform(data if isinstance(data, np.ndarray) else frame)
    except (ValueError, KeyError, TypeError) as error:
        raise DiagnosticsError(f"The pipeline cannot transform these data: {error}") from error
    values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=float)
    try:
        names = list(map(str, estimator[:-1].get_feature_names_out()))
    except (AttributeError, ValueError):
        names = [f"x{k + 1}" for k in range(values.shape[1])]
    return pd.DataFrame(values, index=frame.index, columns=distinct(names))


def from_scikit_learn(estimator: Any, x: Any, outcome: pd.Series, spec: Spec) -> Model:
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    kind = type(last).__name__
    if kind not in _FAMILIES:
        raise DiagnosticsError(f"{kind} is not handled. The scikit-learn models that are: {', '.join(_FAMILIES)}.")
    if not hasattr(last, "coef_"):
        raise DiagnosticsError(f"This {kind} has not been fitted. Call its fit() first.")
    plain, changes = split_keywords(spec)
    features, slopes = _features(estimator, x), np.atleast_2d(last.coef_)
    if features.shape[1] != slopes.shape[1]:
        raise DiagnosticsError(
            f"The model has {slopes.shape[1]} coefficients, and `X` gives {features.shape[1]} columns."
        )
    target = distinct([*map(str, features), str(outcome.name)])[-1]
    roles = {name: as_frame(x)[name].array for name in plain.roles if name in as_frame(x) and name not in features}
    table = load(features.astype(float).assign(**{target: outcome.array}, **roles), ReadOptions())
    table = replace(table, prepare=partial(_features, estimator))
    formula = Formula(
        Factor.column(target), tuple((Factor.column(str(name)),) for name in features), bool(last.fit_intercept)
    )
    coefficients = np.column_stack([np.ravel(last.intercept_), slopes]) if last.fit_intercept else slopes
    keywords: dict[str, Any] = {"formula": str(formula), "family": _FAMILIES[kind]}
    classes = [label(each) for each in np.asarray(getattr(last, "classes_", ())).tolist()]
    if len(classes) > 2:
        keywords |= {"family": "multinomial", "levels": classes}
        coefficients = coefficients[1:] - coefficients[0]
    elif classes:
        keywords["event"] = classes[1]
    model = build_model(table, plain.changed(**keywords, **changes))
    if changes:
        return model
    if model.n < len(features) or coefficients.size != len(model.layout.names):
        raise DiagnosticsError(
            "`X` and `y` must be the complete rows, with all the classes, that the model was fitted to."
        )
    return _with_users_estimates(replace(model, learner=(estimator, x)), model, coefficients.ravel(), kind)


def _with_users_estimates(model: Model, plain: Model, coefficients: Any, kind: str) -> Model:
    distance = distance_from_best(plain, coefficients)
    if distance <= AS_IF_UNPENALISED and not plain.separation:
        return model
    gap = (
        f"lie {number(distance, 2)} standard errors from the unpenalised fit"
        if distance
        else "stand in for infinite ones"
    )
    caveat = (
        f"The coefficients of this {kind} {gap}, through its penalty, its weights or other training rows. A penalty "
        "trades bias for stability, so they have no valid standard errors or p-values. The checks examine the "
        "unpenalised fit of the same terms, and result.refit() gives its tests."
    )
    nothing = np.full((len(coefficients), 1), np.nan)
    method = f"the coefficients of scikit-learn's {kind}"
    estimates = Estimates.wald(
        coefficients,
        nothing,
        np.inf,
        method,
        details={"caveat": caveat},
        results=partial(tables.statsmodels_results, plain),
    )
    return replace(model, estimates=estimates)
