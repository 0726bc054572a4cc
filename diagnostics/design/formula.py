"""Formulas as data. Python's parser never sees a column name, and nothing is evaluated here."""

import ast
import contextlib
import copy
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

from diagnostics.design.algebra import Terms, pieces, without_bars
from diagnostics.errors import DiagnosticsError
from diagnostics.runtime.threads import quietly
from diagnostics.text.wording import listing, printable, quoted

_TOKEN = re.compile(
    r"""Q\(\s*(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)')\s*\)
      | `(?P<quoted>(?:[^`\\]|\\.)*)`
      | (?P<literal>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|%in%|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<name>[^\W\d][\w.]*)(?P<syntax>\s*(?:\(|=(?!=)))?
      | (?P<dot>\.)
      | (?P<sign>[{}^])
      | (?P<space>\s+)""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"True": "True", "False": "False", "TRUE": "True", "FALSE": "False"}
_SIGNS = {"^": "**", "{": " I(", "}": ")"}
_ESCAPE = re.compile(r"\\(?:([`\\])|[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
AS_LABELS, OF_OTHER_ROWS = ("C", "factor"), ("lag", "diff", "years", "group_mean")


class Derived(str):
    """The name of a column that is made from the whole table, before any row is left out, such as lag(x, 4)."""

    call: ast.Call

    @property
    def sources(self) -> tuple[str, ...]:
        """The table's own columns that it is made from."""
        return sources_of(Factor.of(self.call).variables)


def sources_of(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for name in names for each in (name.sources if isinstance(name, Derived) else [name]))


def _is_made_from(variable: str, name: str) -> bool:
    is_own = isinstance(variable, Derived) and not variable.startswith("group_mean(")
    inner = Factor.of(cast(Derived, variable).call).variables if is_own else ()
    return variable == name or any(_is_made_from(each, name) for each in inner)


class _Deriving(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if getattr(node.func, "id", None) not in OF_OTHER_ROWS:
            return node
        name = Derived(Factor.of(node).code)
        name.call = node
        return ast.Name(name)


def quote(column: str) -> str:
    """A column's name as it is written in a formula: on one line, so that it can be printed and typed again."""
    if isinstance(column, Derived):
        return str(column)
    if re.fullmatch(r"[^\W\d]\w*", column) and not keyword.iskeyword(column) and column not in _CONSTANTS:
        return column
    return "`" + printable(re.sub(r"([`\\])", r"\\\1", column)) + "`"


def _unquoted(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[1] or found[0].encode().decode("unicode_escape"), text)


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
            case ast.Call(ast.Name("rcs" | "poly" | "bs" | "C" | "factor"), [inner, *_]):
                return Factor.of(inner)
            case ast.Call(ast.Name("during"), [inner, *_]):
                return Factor.of(inner).straight_part
        return self

    @property
    def uncentred(self) -> "Factor":
        """What center(x), or center(g == 'a'), adds nothing to."""
        match self.node:
            case ast.Call(ast.Name("center"), [ast.Compare(ast.Name() as inner, _, [ast.Constant(str())]) | inner]):
                return Factor.of(inner)
        return self

    @cached_property
    def uses(self) -> frozenset[tuple[str, str]]:
        """Each column with how it is used: as it is ('plain'), as 'labels', in a 'step', or in a 'smooth' function."""
        return frozenset(_uses(self.node, "plain"))

    @property
    def comparisons(self) -> list["Factor"]:
        return [Factor.of(node) for node in ast.walk(self.node) if isinstance(node, ast.Compare)]

    def equal_to(self, level: str) -> "Factor":
        return Factor.of(ast.Compare(self.node, [ast.Eq()], [ast.Constant(level)]))

    def inside(self, function: str, *arguments: float) -> "Factor":
        return Factor.of(ast.Call(ast.Name(function), [self.node, *map(ast.Constant, arguments)], []))


Product = tuple[Factor, ...]


def term_name(product: Product) -> str:
    return ":".join(factor.name for factor in product)


def _written(products: Iterable[Product]) -> list[str]:
    return [":".join(factor.code for factor in product) for product in products]


@dataclass(frozen=True)
class Random:
    """Effects that differ between groups, and may be correlated."""

    group: Product
    terms: tuple[Product, ...] = ()
    intercept: bool = True

    def __str__(self) -> str:
        return f"({' + '.join([str(int(self.intercept)), *_written(self.terms)])} | {_written([self.group])[0]})"


@dataclass(frozen=True)
class Formula:
    response: Factor
    terms: tuple[Product, ...]
    intercept: bool = True
    """Absorbed effects, or a baseline hazard, take its place."""
    offset: Factor | None = None
    random: tuple[Random, ...] = ()
    absorbed: tuple[Product, ...] = ()
    strata: tuple[Factor, ...] = ()
    """Each combination of their values has a baseline hazard of its own."""

    def __str__(self) -> str:
        right = _written(self.terms) + ([f"offset({self.offset.code})"] if self.offset else [])
        right += [f"strata({each.code})" for each in self.strata]
        end = f" | {' + '.join(_written(self.absorbed))}" if self.absorbed else "" if self.has_level else " - 1"
        return f"{self.response.code} ~ {' + '.join([*(right or ['1']), *map(str, self.random)])}{end}"

    @cached_property
    def _survival(self) -> tuple[Factor, ...]:
        match self.response.node:
            case ast.Call(ast.Name("Surv"), given, keywords):
                named = {each.arg: each.value for each in keywords}
                parts = [*given, *(named.pop(name) for name in ("time", "time2", "event") if name in named)]
                if named or len(parts) not in (2, 3):
                    raise DiagnosticsError("A time to an event is Surv(time, event) or Surv(start, stop, event).")
                return tuple(map(Factor.of, parts))
        return ()

    @property
    def times(self) -> tuple[Factor, ...]:
        """For a time to an event: any start, and the stop."""
        return self._survival[:-1]

    @property
    def outcome(self) -> Factor:
        """What is modelled: of a time to an event, its status."""
        return self._survival[-1] if self._survival else self.response

    @property
    def has_level(self) -> bool:
        return self.intercept or bool(self.absorbed or self.times)

    @property
    def strata_variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.strata for name in each.variables))

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        groups = (*self.absorbed, *(each.group for each in self.random))
        return tuple(dict.fromkeys(factor.name for group in groups for factor in group))

    @property
    def slope_factors(self) -> tuple[Factor, ...]:
        """Those with random effects."""
        return tuple(dict.fromkeys(factor for each in self.random for product in each.terms for factor in product))

    @property
    def group_variables(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(
                [*self.grouping_columns, *(v for f in self.slope_factors for v in f.variables), *self.strata_variables]
            )
        )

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
        return tuple(
            dict.fromkeys([*self.response.variables, *self.predictors, *self.offset_variables, *self.group_variables])
        )

    def used_as(self, *ways: str) -> set[str]:
        """The columns that some part of the formula uses in one of these ways."""
        factors = (
            self.outcome,
            *self.times,
            *(f.inside("C") for f in self.strata),
            *self.factors,
            *self.slope_factors,
            *filter(None, [self.offset]),
        )
        return {name for factor in factors for name, way in factor.uses if way in ways}

    def resolved(self, focus: Iterable[str]) -> tuple[str, ...]:
        """The predictors that these columns, or expressions in columns, stand for."""
        found: list[str] = []
        for name in focus:
            self.interaction(name)
            own = [each for each in self.predictors if _is_made_from(each, name)]
            with contextlib.suppress(DiagnosticsError):
                inner = () if own else parse(f"y ~ {name}").predictors
                own = own or [each for each in self.predictors if any(_is_made_from(each, v) for v in inner)]
                own = own if set(sources_of(inner)) <= set(sources_of(own)) else []
            if not own:
                role = "is the outcome" if name in self.response.variables else "is not in the model"
                role = "only makes groups, which have no coefficients" if name in self.group_variables else role
                known = listing(map(quoted, self.predictors), 12) or "none"
                raise DiagnosticsError(f"The focus {quoted(name)} {role}. The predictors are: {known}.")
            found += own
        return tuple(dict.fromkeys(found))

    def interaction(self, name: str) -> Product | None:
        """The term that a focus such as a:b names; None if it names no interaction."""
        try:
            terms = () if name in self.predictors else parse(f"y ~ {name}").terms
        except DiagnosticsError:
            return None
        if len(terms) != 1 or len(terms[0]) < 2:
            return None
        wanted = {variable for factor in terms[0] for variable in factor.variables}
        for term in self.terms:
            if len(term) > 1 and wanted == {variable for factor in term for variable in factor.variables}:
                return term
        raise DiagnosticsError(f"The focus {quoted(name)} is not in the model: add that interaction to the formula.")

    def with_terms(self, terms: Iterable[Product]) -> "Formula":
        return replace(self, terms=tuple(dict.fromkeys(terms)))

    def with_response(self, response: Factor) -> "Formula":
        return replace(self, response=response)


def _uses(node: ast.AST, way: str) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Name(name):
            yield name, way
        case ast.Compare(ast.Name(name), _, [ast.Constant(str())]):
            yield name, "labels"
        case ast.Call(ast.Name("during"), [first, *_]):
            yield from _uses(first, way)
        case ast.Call(ast.Name(function), [ast.Name(name), *_]) if function in AS_LABELS:
            yield name, "labels"
        case ast.Call(ast.Name(function), [first, *_]):
            yield from _uses(first, "step" if way == "step" or function in AS_LABELS else "smooth")
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _uses(child, "step" if way == "step" or isinstance(node, ast.Compare) else "smooth")


def _column_nodes(node: ast.expr) -> list[ast.Name]:
    functions = {id(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)}
    return [name for name in ast.walk(node) if isinstance(name, ast.Name) and id(name) not in functions]


def parse(text: str, other_columns: Callable[[Sequence[str]], Sequence[str]] = lambda _: ()) -> Formula:
    """Reads an R-style formula. `other_columns(response columns)` supplies what `.` stands for."""
    if not isinstance(text, str) or "~" not in text:
        raise DiagnosticsError(f"A formula looks like 'y ~ x + z'; got {text!r}. For one column, use `target`.")
    columns: dict[str, str] = {}
    response_columns: list[str] = []
    tilde = _TOKEN.sub(lambda token: " " * len(token[0]), text).find("~")

    def placeholder(name: str) -> str:
        return columns.setdefault(name, f"v{len(columns)}")

    def translate(token: re.Match[str]) -> str:
        if token["literal"]:
            return token[0]
        if token["space"] or token["sign"]:
            return _SIGNS.get(token[0], " ")
        if token["dot"]:
            return f"({' + '.join(map(placeholder, other_columns(response_columns))) or '1'})"
        if token["syntax"]:
            return " " + re.sub(r"^(np|numpy)\.|\s", "", token[0])
        if token["name"] in _CONSTANTS:
            return _CONSTANTS[token["name"]]
        if token["quoted"] is not None:
            name = _unquoted(token["quoted"])
        else:
            name = token["name"] or token["double"] or token["single"] or ""
        if token.start() < tilde:
            response_columns.append(name)
        return f" {placeholder(name)} "

    parts = _TOKEN.sub(translate, text)
    names = {short: name for name, short in columns.items()}

    def factor(expression: str) -> Factor:
        with quietly():
            node = ast.parse(expression, mode="eval").body
        if not isinstance(node, ast.Name | ast.Call):
            raise SyntaxError
        for name in _column_nodes(node):
            name.id = names[name.id]
        return Factor.of(_Deriving().visit(node))

    try:
        left, between, *right = pieces(parts)
        if between != "~":
            raise SyntaxError
        right, bracketed, after = without_bars(right)
        reader = Terms(right[::-1], factor)
        response, terms, intercept = factor(left), reader.read(), reader.intercept
        random = tuple(dict.fromkeys(each for own in bracketed for each in _random(*own, factor)))
        absorbed = () if after is None else _groups(after, factor)
    except (SyntaxError, KeyError, ValueError, RecursionError, MemoryError):
        raise DiagnosticsError(
            f"The formula {text!r} cannot be read. It needs one outcome, a ~ and terms, as in 'y ~ x + log(z)'; "
            "put a name with spaces or signs between backticks."
        ) from None
    offsets = {term: inner for term in terms if len(term) == 1 and (inner := _offset_in(term[0]))}
    terms = [term for term in terms if term not in offsets]
    if len(offsets) > 1:
        raise DiagnosticsError("A formula takes one offset; add them up inside it.")
    layers = {term: _strata_in(term[0]) for term in terms if len(term) == 1 and _strata_in(term[0])}
    terms, strata = (
        [t for t in terms if t not in layers],
        tuple(dict.fromkeys(f for own in layers.values() for f in own)),
    )
    is_timed = bool(Formula(response, ()).times)
    if strata and not is_timed:
        raise DiagnosticsError("strata() needs an outcome such as Surv(time, event). For a survey, give `strata`.")
    if is_timed and (random or absorbed):
        raise DiagnosticsError("A Cox model takes groups as strata(name) or as `cluster`, and not after a bar.")
    if random and absorbed:
        raise DiagnosticsError("A model takes random effects or absorbed ones, not both. Write one factor as C(name).")
    if any(token["dot"] for token in _TOKEN.finditer(text)):
        grouping = {(each,) for group in (*absorbed, *(each.group for each in random)) for each in group}
        terms = [term for term in terms if term not in grouping and term[0] not in strata]
    if not terms and (absorbed or is_timed or not intercept):
        what = (
            "nothing but absorbed effects"
            if absorbed
            else "no predictor"
            if is_timed
            else "neither a predictor nor an intercept"
        )
        raise DiagnosticsError(f"The formula {text!r} has {what}.")
    offset = next(iter(offsets.values()), None)
    return Formula(response, tuple(terms), intercept and not (absorbed or is_timed), offset, random, absorbed, strata)


def _groups(written: list[str], factor: Callable[[str], Factor]) -> tuple[Product, ...]:
    """a/b is a and a:b, as in lme4; a^b is a:b, as in fixest."""
    terms = Terms([":" if piece == "**" else piece for piece in written[::-1]], factor).read()
    groups = tuple(tuple(each.straight_part if each.code.startswith(AS_LABELS) else each for each in t) for t in terms)
    if not groups or not all(each.is_column for group in groups for each in group):
        raise DiagnosticsError(
            "After a bar come the columns that make groups, as in (1 | school) or y ~ x | unit + year."
        )
    return tuple(dict.fromkeys(groups))


def _random(left: list[str], right: list[str], factor: Callable[[str], Factor]) -> Iterator[Random]:
    """After two bars, each effect is by itself."""
    reader, are_apart = Terms(left[::-1], factor), right[:1] == ["|"]
    terms = tuple(reader.read())
    if not terms and not reader.intercept:
        raise SyntaxError
    for group in _groups(right[are_apart:], factor):
        if are_apart:
            yield from [Random(group)] * reader.intercept + [Random(group, (term,), False) for term in terms]
        else:
            yield Random(group, terms, reader.intercept)


def _offset_in(factor: Factor) -> Factor | None:
    match factor.node:
        case ast.Call(ast.Name("offset"), [inner], []):
            return Factor.of(inner)
    return None


def _strata_in(factor: Factor) -> tuple[Factor, ...]:
    match factor.node:
        case ast.Call(ast.Name("strata"), inner, []):
            return tuple(map(Factor.of, inner))
    return ()
