"""Evaluates a factor. This interpreter knows columns, arithmetic and the functions listed here, and nothing else."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.arrays import Array
from diagnostics.design.formula import Factor
from diagnostics.design.splines import curved_columns, place_knots
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.table import is_dates, is_labels
from diagnostics.wording import label, quoted

State = dict[str, Any]
MOST_BASIS_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class Labels:
    """A categorical value. Only levels that occur are listed; the first is the reference."""

    codes: Array
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: Any) -> "Labels":
        if isinstance(values, Labels):
            return values
        codes, levels = pd.factorize(values, sort=True)
        return cls(codes, tuple(label(level) for level in levels.tolist()))

    def recoded(self, levels: tuple[str, ...]) -> "Labels":
        """The same values coded by `levels`; −1 marks one that is not among them."""
        position = {level: code for code, level in enumerate(levels)}
        return Labels(np.array([*(position.get(level, -1) for level in self.levels), -1])[self.codes], levels)

    def matches(self, level: object) -> Array:
        return self.codes == self.code_of(level)

    def code_of(self, level: object) -> int:
        if label(level) not in self.levels:
            raise unknown("level", label(level), self.levels)
        return self.levels.index(label(level))


Value = Array | Labels


def _categorical(state: State, values: Any, ref: object = None) -> Labels:
    labels = Labels.of(values)
    if ref is None or state.get("referenced"):
        return labels
    state["referenced"] = True
    first = labels.levels[labels.code_of(ref)]
    return labels.recoded((first, *(level for level in labels.levels if level != first)))


def _center(state: State, values: Array) -> Array:
    return values - state.setdefault("mean", values.mean())


def _scale(state: State, values: Array) -> Array:
    if "sd" not in state:
        state["sd"] = values.std(ddof=1)
    return _center(state, values) / state["sd"]


def _require_size(size: object, least: int, what: str) -> None:
    if size not in range(least, MOST_BASIS_COLUMNS + 1):
        raise ValueError(f"the {what} must be a whole number from {least} to {MOST_BASIS_COLUMNS}")


def _poly(state: State, values: Array, degree: int = 1, raw: bool = False) -> Array:
    from formulaic.transforms import poly

    _require_size(degree, 1, "degree")
    if not state and len(np.unique(values)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    state["fitted"] = True
    return np.asarray(poly(values, degree=int(degree), raw=raw, _state=state.setdefault("poly", {})))


def _bs(state: State, values: Array, df: int = 3, degree: int = 3) -> Array:
    from formulaic.transforms import basis_spline

    _require_size(df, 1, "df")
    columns = basis_spline(values, df=int(df), degree=int(degree), extrapolation="extend", _state=state)
    return np.column_stack(list(columns.values()))


def _rcs(state: State, values: Array, knots: int | list[float] = 5) -> Array:
    if "knots" not in state:
        if isinstance(knots, list):
            state["knots"] = np.unique(np.array(knots, dtype=float))
        else:
            _require_size(knots, 3, "number of knots")
            state["knots"] = place_knots(np.sort(values), int(knots))
    if len(state["knots"]) < 3:
        raise ValueError("a spline needs at least three distinct values")
    return np.column_stack([values, curved_columns(values, state["knots"])])


def _of_one_argument(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """NumPy would take a second argument as the array to overwrite."""
    return lambda values: function(values)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    name: _of_one_argument(getattr(np, name))
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
} | {"boxcox": lambda values, power: special.boxcox(values, power)}
_STATEFUL: dict[str, Callable[..., Any]] = {"center": _center, "scale": _scale, "poly": _poly, "bs": _bs, "rcs": _rcs}
_CATEGORICAL = ("C", "factor")
FUNCTIONS = ("I", *_CATEGORICAL, *_ELEMENTWISE, *_STATEFUL)

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def column_value(values: pd.Series, categorical: bool = False) -> Value:
    if categorical or is_labels(values):
        return Labels.of(values)
    if is_dates(values):
        raise DiagnosticsError(
            f"The column {quoted(values.name)} holds dates. Give it as `order`, or turn it into a number first."
        )
    return values.to_numpy(dtype=float)


def evaluate(factor: Factor, columns: Mapping[str, Value], states: dict[str, State]) -> Value:
    """The factor's values. What a function learns (a mean, knots) is kept in `states` and reused on later calls."""

    def numeric(node: ast.expr) -> Any:
        value = visit(node)
        if isinstance(value, Labels) and set(value.levels) <= {"False", "True"}:
            return np.array([level == "True" for level in value.levels], dtype=float)[value.codes]
        if isinstance(value, Labels | str | list):
            raise ValueError(f"{ast.unparse(node)} does not hold numbers")
        return value

    def visit(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return columns[name]
            case ast.Constant(str() | bool() as constant):
                return constant
            case ast.Constant(int() | float() as constant):
                # A float overflows to infinity at once, where 9**9**9 in integers would never finish.
                return np.float64(constant)
            case ast.List(items):
                return [numeric(item) for item in items]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](numeric(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](numeric(left), numeric(right))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(str() as level)]):
                labels = Labels.of(visit(left))
                if states.setdefault(ast.unparse(node), {}).setdefault("checked", labels) is labels:
                    labels.code_of(level)
                return Labels.of((labels.recoded((level,)).codes == 0) == isinstance(op, ast.Eq))
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return Labels.of(_OPERATORS[type(op)](numeric(left), numeric(right)))
            case ast.Call(ast.Name(function), [first, *rest], keywords):
                options = {str(keyword.arg): visit(keyword.value) for keyword in keywords}
                return call(function, first, [visit(item) for item in rest], options, ast.unparse(node))
            case ast.Call(ast.Name("Treatment"), [], keywords):
                return visit(keywords[0].value) if keywords else None
        raise ValueError(f"{ast.unparse(node)} is not something that a formula can hold")

    def call(function: str, first: ast.expr, rest: list[Any], options: dict[str, Any], key: str) -> Any:
        if function in ("I", "Treatment") and not rest and not options:
            return visit(first)
        if function in _CATEGORICAL:
            return _categorical(states.setdefault(key, {}), visit(first), *rest, **options)
        if function in _STATEFUL:
            return _STATEFUL[function](states.setdefault(key, {}), numeric(first), *rest, **options)
        if function in _ELEMENTWISE:
            return _ELEMENTWISE[function](numeric(first), *rest, **options)
        if function == "Surv":
            raise DiagnosticsError("Survival models are not handled.")
        raise unknown("formula function", function, FUNCTIONS)

    try:
        with np.errstate(all="ignore"):
            value = visit(factor.node)
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = error if isinstance(error, ValueError) else "its arguments are not the ones that it takes"
        raise DiagnosticsError(f"{factor.code} cannot be computed: {reason}.") from None
    if not factor.variables or not isinstance(value, Labels | np.ndarray):
        raise DiagnosticsError(f"The term {factor.code} uses no column.")
    return value
