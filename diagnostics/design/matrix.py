"""The design: the matrix of predictors with its names, terms and axes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from diagnostics.data.table import Table
from diagnostics.data.weights import in_proportion
from diagnostics.design.axes import Axis, find_axes
from diagnostics.design.encoding import Encoding, Term
from diagnostics.design.expressions import Labels, Value, learns_from_rows
from diagnostics.design.formula import Formula
from diagnostics.design.groups import Groups
from diagnostics.design.layout import Layout
from diagnostics.design.spells import Spells
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import number, quoted

LARGEST_VALUE = 1e60
LEARNING_CASES = 100_000


@dataclass(frozen=True, eq=False)
class Design:
    x: Array
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    axes: tuple[Axis, ...]
    encoding: Encoding
    offset: Array | None
    groups: Groups | None = None
    spells: Spells | None = None

    @property
    def layout(self) -> Layout:
        return Layout.single(self.names)

    @property
    def intercept(self) -> bool:
        return self.encoding.formula.intercept

    def term_of(self, column: int) -> str:
        return next((term.name for term in self.terms if column in term.columns), self.names[column])


def require_computable(name: str, value: Value) -> None:
    """The checks take fourth powers, which must neither overflow nor vanish."""
    size = 0.0 if isinstance(value, Labels) else max(value.max(), -value.min())
    if size and not 1 / LARGEST_VALUE < size < LARGEST_VALUE:
        raise DiagnosticsError(
            f"The largest value of {quoted(name)} is about {number(size, 1)}, too {'large' if size > 1 else 'small'} "
            "to compute with. Correct it, list it in `na` if it stands for a gap, or use other units."
        )


def build_design(
    table: Table, frame: pd.DataFrame, formula: Formula, categorical: tuple[str, ...], cases: Array | None = None
) -> Design:
    """`frame` holds the table's complete rows."""
    encoding = Encoding(formula, frozenset(categorical), table.blocks)
    if cases is not None:
        # Means and knots are those of the cases.
        learning = [factor for factor in formula.factors if learns_from_rows(factor)]
        some = frame.iloc[in_proportion(cases, np.arange(len(frame)), LEARNING_CASES)] if learning else frame
        for factor in learning:
            encoding.unchecked(factor, some)
    values = encoding.values(frame)
    for factor, value in values.items():
        require_computable(factor.name, value)
    names, terms = encoding.layout(values, len(frame))
    x = encoding.matrix(values, len(frame), len(names))
    names = tuple(table.aliases.get(name, name) for name in names)
    axes, groups = find_axes(encoding, values, terms, x, frame, cases), Groups.of(formula, frame, encoding.categorical)
    return Design(x, names, terms, axes, encoding, encoding.offset(frame), groups, Spells.of(encoding, frame, terms))
