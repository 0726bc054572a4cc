"""Evaluates a factor. This interpreter knows columns, arithmetic and the functions listed here, and nothing else."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.data.table import is_dates, is_labels
from diagnostics.design.formula import AS_LABELS, OF_OTHER_ROWS, Factor
from diagnostics.design.splines import curved_columns, place_knots
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered
from diagnostics.text.wording import label, quoted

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
        # A float32 would otherwise be spelt with the digits of the nearest float64.
        each = map(float, np.asarray(levels).astype(str)) if levels.dtype == np.float32 else levels.tolist()
        return cls(codes, tuple(map(label, each)))

    def recoded(self, levels: tuple[str, ...]) -> "Labels":
        """The same values coded by `levels`; −1 marks one that is not among them."""
        position = {level: code for code, level in enumerate(levels)}
        return Labels(np.array([*(position.get(level, -1) for level in self.levels), -1])[self.codes], levels)

    def matches(self, level: object) -> Array:
        return self.codes == self.code_of(level)

    def code_of(self, level: object) -> int:
        """A number also finds the one level that is that number, however it is written."""
        if label(level) in self.levels:
            return self.levels.index(label(level))
        same = [k for k, each in enumerate(self.levels) if same_number(each, label(level))]
        if len(same) != 1:
            raise unknown("level", label(level), self.levels)
        return same[0]


def same_number(first: str, second: str) -> bool:
    try:
        return Decimal(first) == Decimal(second)
    except ArithmeticError:
        return False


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


def _bs(state: State, values: Array, df: int | None = None, degree: int = 3, knots: Any = None) -> Array:
    from formulaic.transforms import basis_spline

    _require_size(degree, 1, "degree")
    if knots is None:
        _require_size(df := degree if df is None else df, int(degree), "df")
    inner = {"df": int(df or 0)} if knots is None else {"knots": sorted(np.ravel(knots))}
    columns = basis_spline(values, **inner, degree=int(degree), extrapolation="extend", _state=state)
    return np.column_stack(list(columns.values()))


def _rcs(state: State, values: Array, knots: int | list[float] = 5) -> Array:
    if "knots" not in state:
        if isinstance(knots, list):
            state["knots"] = np.unique(np.array(knots, dtype=float))
        else:
            _require_size(knots, 3, "number of knots")
            state["knots"] = place_knots(Ordered.of(values), int(knots))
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
FUNCTIONS = ("I", *AS_LABELS, *OF_OTHER_ROWS, *_ELEMENTWISE, *_STATEFUL)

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


def learns_from_rows(factor: Factor) -> bool:
    calls = (node.func for node in ast.walk(factor.node) if isinstance(node, ast.Call))
    return any(getattr(function, "id", None) in _STATEFUL for function in calls)


def column_value(values: pd.Series, categorical: bool = False) -> Value:
    if categorical or is_labels(values):
        return Labels.of(values)
    if is_dates(values):
        raise DiagnosticsError(
            f"The column {quoted(values.name)} holds dates. Give it as `order`, or turn it into a number first."
        )
    return values.to_numpy(dtype=float)


def evaluate(
    factor: Factor, columns: Mapping[str, Value], states: dict[str, State], held: Mapping[Factor, Labels] | None = None
) -> Value:
    """The factor's values. What a function learns (a mean, knots) is kept in `states` and reused on later calls.

    `held` gives the outcome of comparisons that are not to be made afresh.
    """

    def numeric(node: ast.expr) -> Any:
        value = visit(node)
        if isinstance(value, Labels) and set(value.levels) <= {"False", "True"}:
            return np.array([level == "True" for level in value.levels], dtype=float)[value.codes]
        if np.ndim(value) > 1:
            raise ValueError(f"{ast.unparse(node)} has several columns")
        if isinstance(value, Labels | str | list):
            raise ValueError(f"{ast.unparse(node)} does not hold numbers")
        return value

    def visit(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return columns[name]
            case ast.Compare() if held and Factor.of(node) in held:
                return held[Factor.of(node)]
            case ast.Constant(str() | bool() as constant):
                return constant
            case ast.Constant(int() | float() as constant):
                # A float overflows to infinity at once, where 9**9**9 in integers would never finish.
                return np.float64(constant)
            case ast.List(items) | ast.Call(ast.Name("c"), items, []):
                return [numeric(item) for item in items]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](numeric(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](numeric(left), numeric(right))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(str() as level)]):
                labels = Labels.of(visit(left))
                if "level" not in (state := states.setdefault(ast.unparse(node), {})):
                    state["level"] = labels.levels[labels.code_of(level)]
                return Labels.of((labels.recoded((state["level"],)).codes == 0) == isinstance(op, ast.Eq))
            case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return Labels.of(_OPERATORS[type(op)](numeric(left), numeric(right)))
            case ast.Call(ast.Name("Surv" | "strata" as function)):
                raise ValueError(f"{function}() stands by itself, as in Surv(time, event) ~ x + strata(g)")
            case ast.Call(ast.Name("cluster" | "frailty")):
                raise ValueError("name that column as `cluster` instead")
            case ast.Call(ast.Name("during"), [first, *_]) if node is factor.node:
                return visit(first)
            case ast.Call(ast.Name(function)) if function not in FUNCTIONS:
                raise unknown("formula function", function, FUNCTIONS)
            case ast.Call(ast.Name(function), [first, *rest], keywords):
                read = level_in if function in AS_LABELS else setting_in
                options = {str(keyword.arg): read(keyword.value) for keyword in keywords}
                return call(function, first, [read(item) for item in rest], options, ast.unparse(node))
        raise ValueError(f"{ast.unparse(node)} is not something that a formula can hold")

    def level_in(node: ast.expr) -> object:
        """As it was typed, since a float would round a long code."""
        match node:
            case ast.Call(ast.Name("Treatment"), [inner], []) | ast.Call(
                ast.Name("Treatment"), [], [ast.keyword(_, inner)]
            ):
                return level_in(inner)
            case ast.Call(ast.Name("Treatment"), [], []):
                return None
        return ast.literal_eval(node) if isinstance(node, ast.Constant | ast.UnaryOp) else visit(node)

    def setting_in(node: ast.expr) -> Any:
        if Factor.of(node).variables:
            raise ValueError("only its first argument can be a column")
        return visit(node)

    def call(function: str, first: ast.expr, rest: list[Any], options: dict[str, Any], key: str) -> Any:
        if function == "I" and not rest and not options:
            return visit(first)
        if function in AS_LABELS:
            return _categorical(states.setdefault(key, {}), visit(first), *rest, **options)
        if function in _STATEFUL:
            return _STATEFUL[function](states.setdefault(key, {}), numeric(first), *rest, **options)
        if function in _ELEMENTWISE:
            return _ELEMENTWISE[function](numeric(first), *rest, **options)
        raise TypeError

    try:
        with np.errstate(all="ignore"):
            value = visit(factor.node)
    except (TypeError, ValueError, AttributeError, OverflowError, IndexError, RecursionError) as error:
        reason = error if isinstance(error, ValueError) else "its arguments are not the ones that it takes"
        raise DiagnosticsError(f"{factor.code} cannot be computed: {reason}.") from None
    if not factor.variables or not isinstance(value, Labels | np.ndarray):
        raise DiagnosticsError(f"The term {factor.code} uses no column.")
    return value
