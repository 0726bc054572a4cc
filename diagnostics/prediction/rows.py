"""The rows that validation works on, and what a learner returns for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.design.matrix import Design
from diagnostics.model.building import incomplete_problem, problem_of
from diagnostics.model.core import Model
from diagnostics.model.new_rows import new_design, new_outcome, new_table
from diagnostics.model.solving import Problem


@dataclass(frozen=True, eq=False)
class Rows:
    model: Model
    frame: pd.DataFrame
    problem: Problem
    """After selection, with every candidate term. NaN marks a value that is to be imputed."""
    order: Array
    """The rows in an order that does not depend on how the data were sorted."""

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def y(self) -> Array:
        return self.problem.y

    @property
    def dependence(self) -> Dependence:
        return self.problem.dependence

    @classmethod
    def of(cls, model: Model) -> "Rows":
        source, sample = model.candidates or model, model.sample
        if source.spec.missing == "drop" or not sample.incomplete.any():
            problem = replace(problem_of(source), spec=model.spec).with_copies(source.fit)
            return cls(model, sample.frame, problem, source.whole.canonical_order)
        problem, positions = incomplete_problem(model)
        order = np.lexsort((*np.nan_to_num(problem.x, nan=np.inf).T, problem.y))
        return cls(model, sample.table.frame.iloc[positions], problem.with_copies(source.fit), order)

    def followed_by(self, data: Any) -> "Rows":
        """These rows, and after them the complete rows of other data."""
        source, old = self.model.candidates or self.model, self.problem
        frame = new_table(source, data, with_outcome=True).dropna()
        x, offset = new_design(source, self.design, frame), self.design.encoding.offset(frame)
        weights = (
            frame[source.spec.weights].to_numpy(dtype=float) if source.spec.weights in frame else np.ones(len(frame))
        )
        both = replace(
            old,
            x=np.vstack([old.x, x]),
            y=np.r_[old.y, new_outcome(source, frame)],
            offset=None if offset is None else np.r_[old.offset, offset],
            prior=None if old.prior is None else np.r_[old.prior, weights],
        )
        return replace(self, frame=pd.concat([self.frame[frame.columns], frame]), problem=both)


@dataclass(frozen=True, eq=False)
class Predictions:
    mean: Array
    """A number or a risk for each row, or a column for each of several classes."""
    interval: Array | None = None
    """Two columns: the ends of a 95% prediction interval."""


Predictor = Callable[[Array], Predictions]
"""Predicts the rows at some positions."""
Learner = Callable[[Array], Predictor]
"""Learns from the rows at some positions."""
