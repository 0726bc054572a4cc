"""The model written out in full, so that anyone can compute its predictions without this package."""

import ast
import copy
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.design.encoding import Term
from diagnostics.design.expressions import State
from diagnostics.design.formula import AS_LABELS, Factor
from diagnostics.design.naming import CURVES, function_of
from diagnostics.model.core import Model
from diagnostics.text.wording import listing

DIGITS = 8


class Equation(NamedTuple):
    weights: pd.DataFrame
    """A row for each quantity, and a column for each score that it adds to."""
    definitions: dict[str, str]
    result: str


def _written(value: float) -> str:
    return f"{value:.{DIGITS}g}"


def _less(text: str, value: float) -> str:
    """Origins keep more digits, since a year or a coordinate spends most of them on what all rows share."""
    return f"{text} {'+' if value < 0 else '-'} {abs(value):.12g}"


class _WithWhatWasLearnt(ast.NodeTransformer):
    def __init__(self, states: Mapping[str, State]) -> None:
        self.states = states

    def visit_Call(self, node: ast.Call) -> ast.expr:
        state, function = self.states.get(ast.unparse(node), {}), getattr(node.func, "id", None)
        self.generic_visit(node)
        if function not in ("center", "scale"):
            return node.args[0] if function == "I" else node
        centred = ast.BinOp(node.args[0], ast.Sub(), ast.Constant(float(f"{state['mean']:.12g}")))
        return ast.BinOp(centred, ast.Div(), ast.Constant(float(_written(state["sd"])))) if "sd" in state else centred


def _expression(model: Model, factor: Factor) -> str:
    plain = Factor.of(_WithWhatWasLearnt(model.design.encoding.states).visit(copy.deepcopy(factor.node)))
    return plain.code if isinstance(plain.node, ast.Name | ast.Call) else f"({plain.code})"


def _curve_parts(model: Model, factor: Factor) -> Iterator[str]:
    state, x = model.design.encoding.states[ast.unparse(factor.node)], _expression(model, factor.straight_part)
    if function_of(factor) == "rcs":
        yield x
        *knots, before, last = state["knots"]
        past = [f"max({_less(x, knot)}, 0)^3" for knot in state["knots"]]
        for knot, own in zip(knots, past, strict=False):
            first, second = (_written((end - knot) / (last - before)) for end in (last, before))
            yield f"({own} - {first} × {past[-2]} + {second} × {past[-1]}) / {_written((last - knots[0]) ** 2)}"
        return
    frame = model.sample.frame.drop_duplicates(list(factor.variables)).head(1000)
    columns = np.asarray(model.design.encoding.value(factor, frame))
    for k, column in enumerate(columns.T, 1):
        if function_of(factor) == "bs":
            knots = listing(map(_written, state["knots"]), 100)
            yield f"B-spline number {k + 1} of {columns.shape[1] + 1} in {x}, on the knots {knots}"
            continue
        values = np.asarray(model.design.encoding.value(factor.straight_part, frame))
        origin, spread = float(_written(values.mean())), values.std()
        weights = np.polynomial.polynomial.polyfit((values - origin) / spread, column, k) / spread ** np.arange(k + 1)
        powers = (f"{_written(weights[j])} × ({_less(x, origin)})^{j}" for j in range(1, k + 1))
        yield " + ".join([_written(weights[0]), *powers]).replace("+ -", "- ").replace(")^1 ", ") ").removesuffix("^1")


def _quantity(model: Model, term: Term, column: int, curves: dict[Factor, list[str]]) -> str:
    if not (suffixes := model.named.suffixes(term, column)):
        return model.design.names[column]
    parts = []
    for factor, suffix in zip(term.factors, suffixes, strict=True):
        if factor in curves and suffix:
            parts.append(curves[factor][int(suffix) - 1])
        else:
            plain = _expression(model, factor.straight_part if function_of(factor) in AS_LABELS else factor)
            parts.append(plain if suffix is None else f"[{plain} is {suffix}]")
    return " × ".join(parts)


def _result(model: Model, use: str) -> str:
    offset = f" and the offset, {_expression(model, model.formula.offset)}," if model.formula.offset else ""
    if model.design.spells and model.design.spells.has_periods:
        use += " A term in during() counts only in its period, so add up H × exp(score) over the periods."
    elif model.formula.absorbed:
        use = f"Add the row's effects of {listing(model.absorbed_names)}, from group_effects. {use}"
    elif model.is_mixed:
        use = f"That is for a typical new group; for a known one, add its effects from group_effects. {use}"
    return f"Multiply each quantity by its weight, and add up the products{offset} to get a score. {use}"


def equation(model: Model) -> Equation:
    definitions: dict[str, str] = {}
    curves: dict[Factor, list[str]] = {}
    for factor in (each for each in model.formula.factors if function_of(each) in CURVES):
        curves[factor] = []
        for part in _curve_parts(model, factor):
            if part != _expression(model, factor.straight_part):
                definitions[name := f"curve#{len(definitions) + 1}"] = part
                part = name
            curves[factor].append(part)
    names = ["1 (the constant)"] * model.design.intercept
    names += [_quantity(model, term, column, curves) for term in model.design.terms for column in term.columns]
    weights = model.layout.predictors(np.eye(len(names)), model.estimates.estimate).reshape(len(names), -1)
    titles, use = model.family.from_scores(model.outcome)
    columns = pd.Index([f"Weight: {each}" for each in titles] or ["Weight"], name="score")
    return Equation(pd.DataFrame(weights, pd.Index(names, name="quantity"), columns), definitions, _result(model, use))
