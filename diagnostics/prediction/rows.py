"""The rows that validation works on, and what a learner returns for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.weights import Weights, at
from diagnostics.design.dependence import Dependence
from diagnostics.design.matrix import Design
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.resampling import Subset
from diagnostics.model.building import incomplete_problem
from diagnostics.model.core import Model
from diagnostics.model.new_rows import new_design, new_outcome, new_table
from diagnostics.model.weighting import weights_in
from diagnostics.numerics.arrays import Array
from diagnostics.prediction import censored


@dataclass(frozen=True, eq=False)
class Rows:
    model: Model
    frame: pd.DataFrame
    problem: Problem
    """After selection, with every candidate term. NaN marks a value that is to be imputed."""
    order: Array
    """The rows in an order that does not depend on how the data were sorted."""
    positions: Array | None = None
    """Where there are gaps to impute, the places in the table of the rows that came from it."""

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def y(self) -> Array:
        return self.problem.y

    @property
    def dependence(self) -> Dependence:
        return self.problem.dependence

    @property
    def weights(self) -> Weights:
        return self.problem.weights

    @cached_property
    def by_the_horizon(self) -> tuple[Array, Array]:
        assert self.problem.spells is not None
        return censored.by_the_horizon(self.problem.spells, self.y, self.weights.mass)

    def size(self, subset: Subset) -> int:
        """In observations."""
        return subset.weights(self.weights).count(np.ones(len(subset.rows), dtype=bool))

    def varies(self, subset: Subset) -> bool:
        """Whether there is anything to learn from these rows' outcomes."""
        y = self.y[subset.rows]
        return len(y) > 0 and bool(
            np.ptp(y) > 0 or (self.model.is_timed and y[0]) or (self.model.outcome.is_share and 0 < y[0] < 1)
        )

    @classmethod
    def of(cls, model: Model) -> "Rows":
        source, sample = model.candidates or model, model.sample
        if source.spec.missing == "drop" or not sample.incomplete.any():
            problem = replace(source.problem, spec=model.spec).with_copies(source.fit)
            return cls(model, sample.frame, problem, source.ml_fit.canonical_order)
        problem, positions = incomplete_problem(model)
        order = np.lexsort((*np.nan_to_num(problem.x, nan=np.inf).T, problem.y))
        return cls(model, sample.table.frame.iloc[positions], problem.with_copies(source.fit), order, positions)

    def followed_by(self, data: Any) -> "Rows":
        """These rows, and after them the complete rows of other data."""
        source, old = self.model.candidates or self.model, self.problem
        frame = new_table(source, data, with_outcome=True).dropna()
        frame = frame[
            np.ones(len(frame), dtype=bool) if (prior := weights_in(frame, source.spec).prior) is None else prior > 0
        ]
        x, offset = new_design(source, self.design, frame), self.design.encoding.offset(frame)
        weights = old.weights.followed_by(weights_in(frame, source.spec), len(frame))
        both = replace(
            old,
            x=np.vstack([old.x, x]),
            y=np.r_[old.y, new_outcome(source, frame)],
            offset=None if offset is None else np.r_[old.offset, offset],
            weights=weights,
            spells=old.spells and old.spells.followed_by(frame),
            groups=old.groups and old.groups.followed_by(frame),
        )
        return replace(self, frame=pd.concat([self.frame[frame.columns], frame]), problem=both)


@dataclass(frozen=True, eq=False)
class Predictions:
    mean: Array
    """A number or a risk for each row, or a column for each of several classes."""
    interval: Array | None = None
    """Two columns: the ends of a 95% prediction interval."""

    def take(self, rows: Array) -> "Predictions":
        return Predictions(self.mean[rows], at(self.interval, rows))


Predictor = Callable[[Array], Predictions]
"""Predicts the rows at some positions."""
Learner = Callable[[Subset], Predictor]
"""Learns from some of the rows."""
