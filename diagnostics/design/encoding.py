"""Turns rows into design columns, the same way for the data that were fitted and for new data."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from diagnostics.data import limits
from diagnostics.design.expressions import Labels, State, Value, column_value, evaluate
from diagnostics.design.formula import Factor, Formula, Product, term_name
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import listing, quoted, rows_named

INTERCEPT = "Intercept"
Coding = tuple[Product, list[tuple[Factor, bool]]]
"""A term, and for each of its factors whether it keeps all its levels."""


@dataclass(frozen=True)
class Term:
    name: str
    factors: Product = field(hash=False)
    columns: range = field(hash=False)

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset(name for factor in self.factors for name in factor.variables)


@dataclass(eq=False)
class Encoding:
    """Learns levels, knots and centres from the first frame that it sees, and replays them on later ones."""

    formula: Formula
    categorical: frozenset[str] = frozenset()
    blocks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)
    _levels: dict[Factor, tuple[str, ...]] = field(default_factory=dict)
    _coded: list[Coding] | None = field(default=None, init=False)

    @property
    def has_knots(self) -> bool:
        return any("knots" in state for state in self.states.values())

    def without_knots(self) -> "Encoding":
        """A copy that keeps its levels and will place its spline knots afresh."""
        return replace(self, states={key: state for key, state in self.states.items() if "knots" not in state})

    def unchecked(self, factor: Factor, frame: pd.DataFrame, held: Mapping[Factor, Labels] | None = None) -> Value:
        """One factor on rows without missing values. Unseen levels get the code −1, and undefined values are NaN."""
        columns = {
            name: frame[list(self.blocks[name])].to_numpy(dtype=float)
            if name in self.blocks
            else column_value(frame[name], self._wants_labels(factor, name))
            for name in factor.variables
        }
        value = evaluate(factor, columns, self.states, held)
        if isinstance(value, Labels):
            levels = self._levels.setdefault(factor, value.levels)
            return value if levels == value.levels else value.recoded(levels)
        return value

    def value(self, factor: Factor, frame: pd.DataFrame) -> Value:
        value = self.unchecked(factor, frame)
        if not isinstance(value, Labels) and not np.isfinite(value).all():
            bad = ~np.isfinite(value.reshape(len(frame), -1)).all(axis=1)
            problem = "is infinite" if factor.is_column else "is undefined or infinite"
            advice = " A logarithm needs values above zero." if "log" in factor.code and not factor.is_column else ""
            raise DiagnosticsError(f"{quoted(factor.name)} {problem} in {rows_named(frame.index[bad])}.{advice}")
        return value

    def _wants_labels(self, factor: Factor, name: str) -> bool:
        ways = {way for column, way in factor.uses if column == name}
        return ways == {"labels"} or (ways == {"plain"} and name in self.categorical)

    def values(self, frame: pd.DataFrame) -> dict[Factor, Value]:
        return {factor: self.value(factor, frame) for factor in self.formula.factors}

    def offset(self, frame: pd.DataFrame) -> Array | None:
        value = self.value(self.formula.offset, frame) if self.formula.offset else None
        if isinstance(value, Labels) or (value is not None and value.ndim > 1):
            raise DiagnosticsError("An offset or exposure must be one column of numbers.")
        return value

    def layout(self, values: Mapping[Factor, Value], rows: int) -> tuple[tuple[str, ...], tuple[Term, ...]]:
        """The names of the columns, and the terms that they belong to."""
        parts = {
            product: [self._suffixes(factor, values[factor], full) for factor, full in coding]
            for product, coding in self._codings(values)
        }
        widths = {product: math.prod(map(len, names)) for product, names in parts.items()}
        width = sum(widths.values()) + self.formula.intercept
        widest = (f"{term_name(product)} has {widths[product]:,}" for product in sorted(widths, key=widths.__getitem__))
        advice = f"Merge levels or leave terms out: {listing(list(widest)[:-4:-1])}."
        limits.require_within(width, limits.DESIGN_COLUMNS, "The model", "coefficients", advice)
        advice = "Use fewer terms or a sample of the rows."
        limits.require_within(width * rows, limits.DESIGN_CELLS, "The design matrix", "cells", advice)
        names, terms = [INTERCEPT] * self.formula.intercept, []
        for product, suffixes in parts.items():
            terms.append((product, range(len(names), len(names) + widths[product])))
            names += [":".join(reversed(pieces)) for pieces in itertools.product(*reversed(suffixes))]
        term_names = unique_names([INTERCEPT] * self.formula.intercept + [term_name(product) for product in parts])
        term_names = term_names[self.formula.intercept :]
        return unique_names(names), tuple(Term(name, *term) for name, term in zip(term_names, terms, strict=True))

    def matrix(self, values: Mapping[Factor, Value], rows: int, width: int) -> Array:
        matrix = np.empty((rows, width), order="F")
        position = int(self.formula.intercept)
        matrix[:, :position] = 1
        for _, coding in self._codings(values):
            parts = [_columns(values[factor], full) for factor, full in coding]
            for pieces in itertools.product(*reversed(parts)):
                matrix[:, position] = pieces[0]
                for piece in pieces[1:]:
                    matrix[:, position] *= piece
                position += 1
        return matrix

    def columns_for(self, values: Mapping[Factor, Value], products: Collection[Product]) -> Array:
        """Only the columns of these terms."""
        found = []
        for product, coding in self._codings(values):
            if product in products:
                parts = [_columns(values[factor], full) for factor, full in coding]
                found += [reduce(np.multiply, pieces) * 1.0 for pieces in itertools.product(*reversed(parts))]
        return np.array(found).T

    def _codings(self, values: Mapping[Factor, Value]) -> list[Coding]:
        """R's rule: a factor needs all its levels in a term only if no earlier term holds the rest of that term."""
        if self._coded is None:
            self._coded, earlier = [], set[frozenset[Factor]]()
            # Without an intercept, the first factor of all takes its place.
            has_constant = self.formula.has_level
            for product in self.formula.terms:
                coding = []
                for each in product:
                    rest, full = frozenset(product) - {each}, False
                    if isinstance(values[each], Labels):
                        known = (
                            not rest
                            or rest in earlier
                            or frozenset(f.uncentred for f in rest) in earlier
                            or any(rest < other for other in earlier)
                        )
                        full, has_constant = not (known and has_constant), True
                    coding.append((each, full))
                self._coded.append((product, coding))
                earlier.add(frozenset(product))
                if len(product) == 1:
                    earlier.add(frozenset([product[0].straight_part]))
        return self._coded

    def _suffixes(self, factor: Factor, value: Value, full: bool) -> list[str]:
        if isinstance(value, Labels):
            if full or len(value.levels) == 1:
                return [f"{factor.name}[{level}]" for level in value.levels]
            return [f"{factor.name}[T.{level}]" for level in value.levels[1:]]
        if factor.is_column and factor.name in self.blocks:
            return list(self.blocks[factor.name])
        return [factor.name] if value.ndim == 1 else [f"{factor.name}[{k + 1}]" for k in range(value.shape[1])]


def _columns(value: Value, full: bool) -> list[Array]:
    if isinstance(value, Labels):
        first = 0 if full or len(value.levels) == 1 else 1
        return [value.codes == code for code in range(first, len(value.levels))]
    return [value] if value.ndim == 1 else list(value.T)


def unique_names(names: list[str]) -> tuple[str, ...]:
    """Keeps apart names that coincide, such as the intercept and a column called Intercept."""
    seen: dict[str, None] = {}
    for name in names:
        candidates = itertools.chain([name], (f"{name} ({k})" for k in itertools.count(2)))
        seen[next(candidate for candidate in candidates if candidate not in seen)] = None
    return tuple(seen)
