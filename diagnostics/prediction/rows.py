"""The rows that validation works on, and what a learner returns for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.design.matrix import Design
from diagnostics.model import imputation
from diagnostics.model.building import dependence_of
from diagnostics.model.core import Model
from diagnostics.model.new_rows import new_design, new_outcome, new_table


@dataclass(frozen=True, eq=False)
class Rows:
    model: Model
    frame: pd.DataFrame
    x: Array
    """NaN where a value is to be imputed."""
    y: Array
    dependence: Dependence
    order: Array
    """The rows in an order that does not depend on how the data were sorted."""

    @property
    def design(self) -> Design:
        return self.model.design

    @classmethod
    def of(cls, model: Model) -> "Rows":
        sample = model.sample
        if model.spec.missing == "drop" or not sample.incomplete.any():
            return cls(
                model, sample.frame, model.design.x, model.outcome.y, model.dependence, model.whole.canonical_order
            )
        wanted = imputation.imputable_rows(sample, model.spec)
        x, y, positions = imputation.incomplete_design(sample, model.design, model.outcome, wanted)
        order = np.lexsort((*np.nan_to_num(x, nan=np.inf).T, y))
        return cls(model, sample.table.frame.iloc[positions], x, y, dependence_of(sample, model.spec, positions), order)

    def followed_by(self, data: Any) -> "Rows":
        """These rows, and after them the complete rows of other data."""
        frame = new_table(self.model, data, with_outcome=True).dropna()
        x, y = new_design(self.model, self.design, frame), new_outcome(self.model, frame)
        both = pd.concat([self.frame[frame.columns], frame])
        return replace(self, frame=both, x=np.vstack([self.x, x]), y=np.r_[self.y, y])


@dataclass(frozen=True, eq=False)
class Predictions:
    mean: Array
    interval: Array | None = None
    """Two columns: the ends of a 95% prediction interval."""


Predictor = Callable[[Array], Predictions]
"""Predicts the rows at some positions."""
Learner = Callable[[Array], Predictor]
"""Learns from the rows at some positions."""
