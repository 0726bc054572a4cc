"""Formulas as data. formulaic does the term algebra and never sees a column name; nothing is evaluated here."""

import ast
import copy
import keyword
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from diagnostics.errors import DiagnosticsError

_TOKEN = re.compile(
    r"""Q\(\s*(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)')\s*\)
      | `(?P<quoted>(?:[^`\\]|\\.)*)`
      | (?P<literal>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|%in%|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<name>[^\W\d][\w.]*)(?P<syntax>\s*(?:\(|=(?!=)))?
      | (?P<dot>\.)
      | (?P<caret>\^)
      | (?P<space>\s+)""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"True": "True", "False": "False", "TRUE": "True", "FALSE": "False"}
# formulaic would fit x alone for `x**2`, and say nothing.
_BARE_POWER = re.compile(r"(?:v\d+|\w+\([^()]*\))\s*\*\*")


def quote(column: str) -> str:
    """A column's name as it is written in a formula."""
    if re.fullmatch(r"[^\W\d]\w*", column) and not keyword.iskeyword(column) and column not in _CONSTANTS:
        return column
    return "`" + re.sub(r"([`\\])", r"\\\1", column) + "`"


@dataclass(frozen=True)
class Factor:
    """A column, or an expression in columns. The names in `node` are column names, verbatim."""

    code: str
    node: ast.expr = field(compare=False)

    @classmethod
    def column(cls, name: str) -> "Factor":
        return cls(quote(name), ast.Name(name))

    @classmethod
    def of(cls, node: ast.expr) -> "Factor":
        written = copy.deepcopy(node)
        for name in _column_nodes(written):
            name.id = quote(name.id)
        return cls(ast.unparse(written), node)

    @property
    def is_column(self) -> bool:
        return isinstance(self.node, ast.Name)

    @property
    def name(self) -> str:
        return self.node.id if isinstance(self.node, ast.Name) else self.code

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.id for name in _column_nodes(self.node)))

    @property
    def straight_part(self) -> "Factor":
        """For a curve such as rcs(x, 5), the straight line that it contains."""
        match self.node:
            case ast.Call(ast.Name("rcs" | "poly" | "bs" | "C"), [inner, *_]):
                return Factor.of(inner)
        return self

    def inside(self, function: str, *arguments: float) -> "Factor":
        return Factor.of(ast.Call(ast.Name(function), [self.node, *map(ast.Constant, arguments)], []))


Product = tuple[Factor, ...]


def term_name(product: Product) -> str:
    return ":".join(factor.name for factor in product)


@dataclass(frozen=True)
class Formula:
    response: Factor
    terms: tuple[Product, ...]
    intercept: bool = True
    offset: Factor | None = None

    def __str__(self) -> str:
        right = [":".join(factor.code for factor in product) for product in self.terms]
        right += [f"offset({self.offset.code})"] if self.offset else []
        return f"{self.response.code} ~ {' + '.join(right or ['1'])}{'' if self.intercept else ' - 1'}"

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for product in self.terms for factor in product))

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.variables))

    @property
    def offset_variables(self) -> tuple[str, ...]:
        return self.offset.variables if self.offset else ()

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.response.variables, *self.predictors, *self.offset_variables]))

    def with_terms(self, terms: Iterable[Product]) -> "Formula":
        return replace(self, terms=tuple(dict.fromkeys(terms)))

    def with_response(self, response: Factor) -> "Formula":
        return replace(self, response=response)


def _column_nodes(node: ast.expr) -> list[ast.Name]:
    functions = {id(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)}
    return [name for name in ast.walk(node) if isinstance(name, ast.Name) and id(name) not in functions]


def parse(text: str, other_columns: Callable[[Sequence[str]], Sequence[str]] = lambda _: ()) -> Formula:
    """Reads an R-style formula. `other_columns(response columns)` supplies what `.` stands for."""
    import formulaic

    if not isinstance(text, str) or "~" not in text:
        raise DiagnosticsError(f"A formula looks like 'y ~ x + z'; got {text!r}. For one column, use `target`.")
    columns: dict[str, str] = {}
    response_columns: list[str] = []

    def placeholder(name: str) -> str:
        return columns.setdefault(name, f"v{len(columns)}")

    def translate(token: re.Match[str]) -> str:
        if token["literal"]:
            return token[0]
        if token["space"] or token["caret"]:
            return " " if token["space"] else "**"
        if token["dot"]:
            return f"({' + '.join(map(placeholder, other_columns(response_columns))) or '1'})"
        if token["syntax"]:
            return re.sub(r"^(np|numpy)\.|\s", "", token[0])
        if token["name"] in _CONSTANTS:
            return _CONSTANTS[token["name"]]
        if token["quoted"] is not None:
            name = re.sub(r"\\([`\\])", r"\1", token["quoted"])
        else:
            name = token["name"] or token["double"] or token["single"] or ""
        if "~" in text[token.end() :] and "~" not in _TOKEN.sub("", text[: token.start()]):
            response_columns.append(name)
        return placeholder(name)

    safe = _TOKEN.sub(translate, text)
    if _BARE_POWER.search(_without_arguments(safe)):
        raise DiagnosticsError(f"In a formula a power must stand inside I(), as in I(x**2); got {text!r}.")
    names = {short: name for name, short in columns.items()}

    def factor(expression: str) -> Factor:
        node = ast.parse(expression, mode="eval").body
        for name in _column_nodes(node):
            name.id = names[name.id]
        return Factor.of(node) if isinstance(node, ast.Name | ast.Call) else Factor.of(node).inside("I")

    if "|" in _without_arguments(safe):
        raise DiagnosticsError("Mixed models, with terms such as (1 | group), are not handled. Try `cluster`.")
    try:
        parsed = formulaic.Formula(safe, _ordering="none")
        left, right = list(parsed.lhs), list(parsed.rhs)
        terms = [tuple(factor(part.expr) for part in term.factors) for term in right if str(term) != "1"]
        (response,) = (factor(part.expr) for term in left for part in term.factors)
    except (formulaic.errors.FormulaicError, SyntaxError, KeyError, AttributeError, ValueError, RecursionError):
        raise DiagnosticsError(
            f"The formula {text!r} cannot be read. It needs one outcome, a ~ and terms, as in 'y ~ x + log(z)'; "
            "put a name with spaces or signs between backticks."
        ) from None
    intercept = any(str(term) == "1" for term in right)
    offsets = {term: inner for term in terms if len(term) == 1 and (inner := _offset_in(term[0]))}
    terms = [term for term in terms if term not in offsets]
    if len(offsets) > 1:
        raise DiagnosticsError("A formula takes one offset; add them up inside it.")
    if not terms and not intercept:
        raise DiagnosticsError(f"The formula {text!r} has neither a predictor nor an intercept.")
    return Formula(response, tuple(sorted(terms, key=len)), intercept, next(iter(offsets.values()), None))


def _offset_in(factor: Factor) -> Factor | None:
    match factor.node:
        case ast.Call(ast.Name("offset"), [inner], []):
            return Factor.of(inner)
    return None


def _without_arguments(text: str) -> str:
    """`text` with the contents of calls and braces blanked, leaving the term algebra."""
    kept, in_call = [], [False]
    for position, character in enumerate(text):
        if character in ")}" and len(in_call) > 1:
            in_call.pop()
        if not in_call[-1]:
            kept.append(character)
        if character in "({":
            in_call.append(in_call[-1] or character == "{" or text[position - 1 : position].isalnum())
    return "".join(kept)
