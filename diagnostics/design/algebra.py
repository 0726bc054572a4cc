"""The right side of a formula as a list of terms, by R's rules."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from diagnostics.data import limits
from diagnostics.errors import DiagnosticsError

F = TypeVar("F", bound=Hashable)
_PIECE = re.compile(r"""\*\*|%in%|[\w.]+\(?|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\S""")


def pieces(text: str) -> Iterator[str]:
    """Operators, brackets, names, and calls with all their arguments."""
    depth = start = 0
    for piece in _PIECE.finditer(text):
        if not depth:
            start = piece.start()
        if piece[0].endswith("(") and (depth or piece[0] != "("):
            depth += 1
        elif piece[0] == ")" and depth:
            depth -= 1
        if not depth:
            yield text[start : piece.end()]
    if depth:
        raise SyntaxError


def without_bars(right: list[str]) -> tuple[list[str], list[tuple[list[str], list[str]]], list[str] | None]:
    """The plain terms; both sides of each bar in brackets; and what follows a bar outside them, if there is one."""
    plain, bracketed, opened = list[str](), list[tuple[list[str], list[str]]](), list[int]()
    for place, piece in enumerate(right):
        if piece == "|" and not opened:
            return plain or ["1"], bracketed, right[place + 1 :]
        opened += [len(plain)] * (piece == "(")
        plain.append(piece)
        if piece == ")" and opened and "|" in (inner := plain[(start := opened.pop()) + 1 : -1]):
            if (
                opened
                or plain[:start][-1:] not in ([], ["+"])
                or right[place + 1 :][:1] not in ([], ["+"], ["-"], ["|"])
            ):
                raise SyntaxError
            bracketed.append((inner[: inner.index("|")], inner[inner.index("|") + 1 :]))
            del plain[max(start - 1, 0) :]
    return plain or ["1"] * bool(bracketed), bracketed, None


def _distinct(terms: Iterable[tuple[F, ...]]) -> list[tuple[F, ...]]:
    """Stops as soon as there are too many, since a power of a long sum has millions."""
    found: dict[frozenset[F], tuple[F, ...]] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > limits.DESIGN_COLUMNS:
            raise DiagnosticsError(
                f"The formula has more terms than a model may have coefficients; the limit is "
                f"{limits.DESIGN_COLUMNS:,}. Use fewer predictors, or interactions of a lower order."
            )
    return list(found.values())


def _crossed(left: list[tuple[F, ...]], right: list[tuple[F, ...]]) -> list[tuple[F, ...]]:
    return _distinct(first + second for first in left for second in right)


def _as_one(terms: list[tuple[F, ...]]) -> list[tuple[F, ...]]:
    return [tuple(factor for term in terms for factor in term)]


@dataclass
class Terms(Generic[F]):
    """Reads `rest`, which is reversed, with one method for each level of precedence. Raises SyntaxError."""

    rest: list[str]
    factor: Callable[[str], F]
    intercept: bool = True
    _adding: bool = True

    def read(self) -> list[tuple[F, ...]]:
        terms = self._sum()
        if self.rest:
            raise SyntaxError
        return sorted(terms, key=len)

    def _next_is(self, *operators: str) -> str | None:
        return self.rest.pop() if self.rest and self.rest[-1] in operators else None

    def _sum(self) -> list[tuple[F, ...]]:
        terms: dict[frozenset[F], tuple[F, ...]] = {}
        sign = self._next_is("+", "-") or "+"
        while sign:
            while more := self._next_is("+", "-"):
                sign = "+" if more == sign else "-"
            self._adding ^= sign == "-"
            for term in self._product():
                terms.pop(frozenset(term), None) if sign == "-" else terms.setdefault(frozenset(term), term)
            self._adding ^= sign == "-"
            sign = self._next_is("+", "-") or ""
        return _distinct(terms.values())

    def _product(self) -> list[tuple[F, ...]]:
        left = self._within()
        while operator := self._next_is("*", "/"):
            right = self._some(left, self._within())
            added = [*right, *_crossed(left, right)] if operator == "*" else _crossed(_as_one(left), right)
            left = _distinct([*left, *added])
        return left

    def _within(self) -> list[tuple[F, ...]]:
        left = self._interaction()
        while self._next_is("%in%"):
            left = _crossed(left, _as_one(self._some(left, self._interaction())))
        return left

    def _interaction(self) -> list[tuple[F, ...]]:
        left = self._power()
        while self._next_is(":"):
            left = _crossed(left, self._some(left, self._power()))
        return left

    def _power(self) -> list[tuple[F, ...]]:
        bracketed = self.rest[-1:] == ["("]
        base = terms = self._atom()
        if self._next_is("**"):
            if not bracketed or len(base) == 1:
                # R would fit x alone for x^2, and say nothing.
                raise DiagnosticsError("In a formula a power must stand inside I(), as in I(x**2).")
            if not (self.rest and re.fullmatch("[1-9][0-9]{0,3}", self.rest[-1])):
                raise SyntaxError
            for _ in range(min(int(self.rest.pop()), len(base)) - 1):
                terms = _crossed(base, terms)
        return terms

    def _atom(self) -> list[tuple[F, ...]]:
        piece = self.rest.pop() if self.rest else ""
        if piece == "(":
            terms = self._sum()
            if not self._next_is(")"):
                raise SyntaxError
            return terms
        if piece in ("0", "1"):
            self.intercept = self._adding == (piece == "1")
            return []
        if not piece[:1].isalpha():
            raise SyntaxError
        return [(self.factor(piece),)]

    @staticmethod
    def _some(left: list[tuple[F, ...]], right: list[tuple[F, ...]]) -> list[tuple[F, ...]]:
        """R drops a product with a constant, which nobody means."""
        if not left or not right:
            raise SyntaxError
        return right
