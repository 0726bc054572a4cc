"""Rebuilds a scikit-learn linear or logistic model: alone, at the end of a pipeline, or the best of a search."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.adapters import pipelines
from diagnostics.adapters.statsmodels_fit import TOLERANCE, distance_from_best, split_keywords
from diagnostics.data.inherited import Inherited
from diagnostics.data.table import Table, with_columns
from diagnostics.design.encoding import unique_names
from diagnostics.design.formula import Factor, Formula
from diagnostics.errors import DiagnosticsError
from diagnostics.families import FAMILIES
from diagnostics.fitting.estimates import Estimates
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.model.users_estimator import UsersEstimator
from diagnostics.numerics.arrays import Array
from diagnostics.reading import EVERY_ROW, load
from diagnostics.reading.frames import as_frame
from diagnostics.runtime.threads import quietly
from diagnostics.spec import Spec
from diagnostics.text.wording import label, number

_LINEAR = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LassoLars")
_FAMILIES = dict.fromkeys(_LINEAR, "linear") | dict.fromkeys(("LogisticRegression", "LogisticRegressionCV"), "logistic")
# Within this many standard errors of the unpenalised fit, a penalty has no bearing on the inference.
AS_IF_UNPENALISED = 0.05


def is_scikit_learn(candidate: object) -> bool:
    return any(kind.__module__.startswith("sklearn.") for kind in type(candidate).__mro__)


def from_scikit_learn(estimator: Any, x: Any, outcome: pd.Series, sample_weight: Any, spec: Spec) -> Model:
    last = pipelines.steps_of(estimator)[-1]
    kind = type(last).__name__
    if hasattr(last, "param_grid") or hasattr(last, "param_distributions"):
        raise DiagnosticsError(f"This {kind} has no best estimator. Call its fit() first, with refit=True.")
    if kind not in _FAMILIES:
        raise DiagnosticsError(f"{kind} is not handled. The scikit-learn models that are: {', '.join(_FAMILIES)}.")
    if not hasattr(last, "coef_"):
        raise DiagnosticsError(f"This {kind} has not been fitted. Call its fit() first.")
    plain, changes = split_keywords(spec)
    features, slopes = pipelines.features(estimator, x), np.atleast_2d(last.coef_)
    if features.shape[1] != slopes.shape[1]:
        raise DiagnosticsError(
            f"The model has {slopes.shape[1]} coefficients, and `X` gives {features.shape[1]} columns."
        )
    users = UsersEstimator(
        estimator,
        pipelines.as_given(x),
        outcome.infer_objects().to_numpy(),
        _weights(sample_weight, len(outcome)),
    )
    table, keywords = _table(users, features, outcome, plain, bool(last.fit_intercept))
    coefficients = np.column_stack([np.ravel(last.intercept_), slopes]) if last.fit_intercept else slopes
    keywords["family"] = _FAMILIES[kind]
    if "weights" not in FAMILIES[_FAMILIES[kind]].options:
        # A class has no precision, so its weight says how many it stands for.
        keywords["sampling_weights"] = keywords.pop("weights")
    classes = [label(each) for each in np.asarray(getattr(last, "classes_", ())).tolist()]
    if len(classes) > 2:
        keywords |= {"family": "multinomial", "levels": classes}
        coefficients = coefficients[1:] - coefficients[0]
    elif classes:
        keywords["event"] = classes[1]
    model = build_model(table, plain.changed(**keywords))
    if model.sample.incomplete.any() or coefficients.size != len(model.layout.names):
        raise DiagnosticsError(
            "`X` and `y` must be the complete rows, with all the classes, that the model was fitted to."
        )
    model = _with_users_estimates(model, users, coefficients.ravel(), last)
    return build_model(table, model.spec.changed(**changes)) if changes else model


def _weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    weights = pd.to_numeric(pd.Series(np.ravel(given)), errors="coerce").to_numpy(dtype=float)
    if len(weights) != rows or not np.all(weights > 0):
        raise DiagnosticsError(f"`sample_weight` must be {rows:,} numbers above zero, one for each row of `X`.")
    return weights


def _table(
    users: UsersEstimator, features: pd.DataFrame, outcome: pd.Series, spec: Spec, intercept: bool
) -> tuple[Table, dict[str, Any]]:
    """The features as the data, and the keywords that say what is modelled."""
    try:
        given, features = as_frame(users.x), features.astype(float).rename(columns=str)
    except (TypeError, ValueError) as error:
        raise DiagnosticsError(f"`X` is not what the model was fitted to: {error}.") from None
    origins = pipelines.sources(users.estimator, users.x, features)
    terms = pipelines.terms_of(features, origins)
    *_, target, weights = unique_names([*features, *(terms.keys() - set(features)), str(outcome.name), "weights"])
    more = {name: given[name].array for name in spec.roles if name in given and name not in features}
    more |= {target: outcome.array} | ({} if users.weights is None else {weights: users.weights})
    gaps = given.rename(columns=str)[list(dict.fromkeys(name for own in origins.values() for name in own))].isna()
    changed = [name for name in origins if name in given and not features[name].equals(given[name].astype(float))]
    table = replace(
        load(with_columns(features, more), EVERY_ROW),
        prepare=partial(pipelines.features, users.estimator),
        blocks={term: names for term, names in terms.items() if len(names) > 1},
        labels=dict.fromkeys(changed, "in the pipeline's units"),
        inherited=Inherited(
            filled_in={name: int(lacking) for name, lacking in gaps.sum().items() if lacking},
            rows_filled_in=int(gaps.any(axis=1).sum()),
        ),
    )
    formula = Formula(Factor.column(target), tuple((Factor.column(term),) for term in terms), intercept)
    return table, {"formula": str(formula), "weights": weights if weights in more else None}


def _require_same_fit(users: UsersEstimator, model: Model) -> None:
    """A fit does not keep its rows or its sample weights, so the only test of them is to fit it again."""
    best = getattr(users.estimator, "best_estimator_", users.estimator)

    def scores(fitted: Any) -> Array:
        with quietly():
            return np.reshape(getattr(fitted, "decision_function", fitted.predict)(users.x), (model.n, -1))

    def apart(first: Array, second: Array) -> float:
        """In about standard errors."""
        mean = model.family.mean(model.layout.predictors(model.design.x, model.estimates.estimate))
        weights = (mean * (1 - mean)).reshape(model.n, -1) if model.outcome.labels else 1 / model.scale
        gap = first - second
        gap = gap - gap.mean(axis=1, keepdims=True) if gap.shape[1] > 1 else gap
        return float(np.sqrt(np.sum(weights * gap**2 * (1 if users.weights is None else users.weights[:, None]))))

    theirs, again = scores(best), scores(replace(users, estimator=best).refitted(np.arange(model.n)))
    if np.allclose(theirs, again, 1e-6, 1e-9 * np.abs(theirs).max()) or apart(theirs, again) <= TOLERANCE:
        return
    # Some solvers and searches draw random numbers.
    chance = apart(again, scores(replace(users, estimator=best).refitted(np.arange(model.n))))
    if apart(theirs, again) > TOLERANCE + 4 * chance:
        raise DiagnosticsError(
            "Fitted again to this `X` and `y`, the model gives other coefficients, so it had other rows or sample "
            "weights. Pass its training rows, with their `sample_weight` if it had any; result.predict() and "
            "result.validate(test=...) take other rows."
        )


def _with_users_estimates(plain: Model, users: UsersEstimator, coefficients: Array, last: Any) -> Model:
    kind, class_weight = type(last).__name__, getattr(last, "class_weight", None)
    model = replace(plain, learner=users, spec=plain.spec.changed(class_weight=class_weight))
    distance = distance_from_best(plain, coefficients)
    if distance <= AS_IF_UNPENALISED and not plain.separation and not plain.is_exact:
        return model
    if plain.is_exact and np.allclose(plain.layout.predictors(plain.design.x, coefficients), plain.fit.eta):
        return model
    gap = f"lie {number(distance, 2)} standard errors from the plain fit" if distance else "differ from the plain fit"
    caveat = (
        f"The coefficients of this {kind} {'stand in for infinite ones' if plain.separation else gap}, through its "
        f"{'class weights and any ' * bool(class_weight)}penalty, so they have no valid standard errors or p-values. "
        "The checks examine the plain fit of the same terms, and result.refit() gives tests without the penalty."
    )
    estimates = Estimates.without_errors(coefficients, f"the coefficients of scikit-learn's {kind}")
    model = replace(model, estimates=estimates, caveat=caveat)
    _require_same_fit(users, model)
    return model
