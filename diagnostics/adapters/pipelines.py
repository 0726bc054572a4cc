"""What the last step of a scikit-learn pipeline sees, and which of the user's columns each feature comes from."""

from typing import Any

import numpy as np
import pandas as pd

from diagnostics.design.encoding import unique_names
from diagnostics.errors import DiagnosticsError
from diagnostics.reading.frames import as_frame
from diagnostics.runtime.threads import quietly


def steps_of(estimator: Any) -> list[Any]:
    """Its fitted steps in order, through searches and nested pipelines."""
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if hasattr(estimator, "steps"):
        return [*([estimator[:-1]] if len(estimator.steps) > 1 else []), *steps_of(estimator.steps[-1][1])]
    return [estimator]


def as_given(data: Any) -> Any:
    """In a form that scikit-learn takes, and whose rows can be picked by position."""
    if hasattr(data, "tocsr"):
        return data.tocsr()
    if isinstance(data, np.ndarray) or (isinstance(data, list) and not isinstance(data[0], dict)):
        return np.asarray(data)
    return as_frame(data).infer_objects()


def _in_fitted_order(frame: pd.DataFrame, step: Any) -> pd.DataFrame:
    order = getattr(step, "feature_names_in_", None)
    return frame[list(order)] if order is not None and set(order) <= set(frame) else frame


def features(estimator: Any, data: Any) -> pd.DataFrame:
    frame, (*transformers, last) = as_frame(data).infer_objects(), steps_of(estimator)
    if not transformers:
        return _in_fitted_order(frame, last)
    values, names = as_given(data), None
    if isinstance(values, pd.DataFrame):
        values = _in_fitted_order(values, transformers[0])
    for step in transformers:
        try:
            with quietly():
                values = step.transform(values)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise DiagnosticsError(f"The pipeline cannot transform these data: {error}") from error
        try:
            names = step.get_feature_names_out(names)
        except (AttributeError, ValueError):
            names = getattr(values, "columns", None)
    values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=float)
    names = [f"x{k + 1}" for k in range(values.shape[1])] if names is None else list(map(str, names))
    return pd.DataFrame(values, index=frame.index, columns=unique_names(names))


def sources(estimator: Any, data: Any, made: pd.DataFrame) -> dict[str, list[str]]:
    """For each feature, the user's columns that change it. Names are no guide, so each column is moved in turn."""
    given = as_given(data)
    if len(steps_of(estimator)) == 1 or hasattr(given, "tocsr"):
        return {}
    # Rows in which each feature is at its lowest and at its highest.
    rows = np.unique(np.r_[made.to_numpy().argmin(axis=0), made.to_numpy().argmax(axis=0), : min(len(made), 20)])
    some, found = getattr(given, "iloc", given)[rows], dict[str, list[str]]()
    for k, column in enumerate(as_frame(data).columns):
        moved = some.copy()
        if isinstance(some, pd.DataFrame):
            moved.isetitem(k, some.iloc[np.roll(np.arange(len(rows)), 1), k].array)
        else:
            moved[:, k] = np.roll(some[:, k], 1)
        changed = ~np.isclose(features(estimator, moved), made.iloc[rows], 1e-9, 1e-12).all(axis=0)
        for name in made.columns[changed]:
            found.setdefault(name, []).append(str(column))
    return found


def terms_of(made: pd.DataFrame, origins: dict[str, list[str]]) -> dict[str, tuple[str, ...]]:
    """Runs of features that come from one column alone, such as its dummies or its spline, under that column's name."""
    runs: list[tuple[object, list[str]]] = []
    for name, values in made.items():
        own = origins.get(str(name), [])
        key = (own[0], values.nunique() <= 2) if len(own) == 1 else name
        if not runs or runs[-1][0] != key:
            runs.append((key, []))
        runs[-1][1].append(str(name))
    terms: dict[str, tuple[str, ...]] = {}
    for _, names in runs:
        title = names[0] if len(names) == 1 else unique_names([*made.columns, *terms, origins[names[0]][0]])[-1]
        terms[title] = tuple(names)
    return terms
