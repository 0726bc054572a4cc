"""A scikit-learn estimator of the user's, with what it was fitted to."""

from dataclasses import dataclass
from typing import Any

from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.threads import quietly


def rows_at(data: Any, positions: Array) -> Any:
    return getattr(data, "iloc", data)[positions]


def fitted_clone(estimator: Any, x: Any, y: Array, **options: Any) -> Any:
    from sklearn.base import clone

    try:
        with quietly():
            return clone(estimator).fit(x, y, **options)
    except (TypeError, ValueError) as error:
        raise DiagnosticsError(f"{type(estimator).__name__} cannot be fitted: {error}") from error


def _path_to_last_step(estimator: Any) -> str:
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{_path_to_last_step(last)}"
    return _path_to_last_step(estimator.estimator) if hasattr(estimator, "estimator") else ""


@dataclass(frozen=True, eq=False)
class UsersEstimator:
    estimator: Any
    x: Any
    y: Array
    """With the user's own labels, which class weights and scorers refer to."""
    weights: Array | None = None

    def refitted(self, rows: Array) -> Any:
        key = f"{_path_to_last_step(self.estimator)}sample_weight"
        options = {} if self.weights is None else {key: self.weights[rows]}
        return fitted_clone(self.estimator, rows_at(self.x, rows), self.y[rows], **options)
