"""What a reader calls a column, a term or a coefficient: 'Sex (male)' for Sex[T.male]."""

import ast
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from diagnostics.design.encoding import Term
from diagnostics.design.formula import AS_LABELS, Derived, Factor
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design
from diagnostics.design.spells import period_in_words, window_of

CURVES = ("rcs", "poly", "bs")


def function_of(factor: Factor) -> str | None:
    """The outermost, such as 'rcs' in rcs(log(x), 4)."""
    return getattr(getattr(factor.node, "func", None), "id", None)


@dataclass(frozen=True, eq=False)
class Names:
    labels: Mapping[str, str]
    """Of columns, from the file or the user."""
    response: Factor
    design: Design
    layout: Layout

    def __call__(self, name: object) -> str:
        return self._known.get(str(name)) or self.column(str(name))

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(self.labels.values())

    def column(self, name: str) -> str:
        label = self.labels.get(name)
        return f"{label} ({name})" if label and self._uses[label] > 1 else label or str(name)

    def in_text(self, sentence: str) -> str:
        """A column keeps its own name there, since that may be an ordinary word of the sentence."""
        known, pattern = self._technical
        return pattern.sub(lambda found: known[found[0]], sentence) if known else sentence

    @cached_property
    def _technical(self) -> tuple[dict[str, str], re.Pattern[str]]:
        known = {name: plain for name, plain in replace(self, labels={})._known.items() if name != plain}  # noqa: SLF001
        names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        return known, re.compile(rf"(?<!\w)(?:{names})(?![\w\[])")

    def factor(self, factor: Factor, suffix: str | None = None) -> str:
        """`suffix` is a level, or the number of a curve's column."""
        notes = [suffix] if suffix else []
        match factor.node:
            case ast.Name(Derived(call=ast.Call(ast.Name("group_mean"), [inner, group]))):
                text = f"mean {self.factor(Factor.of(inner))} in each {self.factor(Factor.of(group))}"
            case ast.Name(name):
                text = self.column(name)
            case ast.Call(ast.Name(function), [inner, *_]) if function in (*AS_LABELS, "I"):
                text = self.factor(Factor.of(inner))
            case ast.Call(ast.Name(function), [inner, *_]) if function in CURVES:
                text, notes = self.factor(Factor.of(inner)), ["curve", *(f"part {each}" for each in notes)]
            case ast.Call(ast.Name("during"), [inner, *_]) if window := window_of(factor):
                return f"{self.factor(Factor.of(inner), suffix)}, {period_in_words(*window)}"
            case ast.Call(ast.Name("Surv"), [*_, ast.Name(time), _]):
                text = self.labels.get(time, "the time to the event")
            case ast.Call(ast.Name("center" | "scale" as function), [inner]):
                text = self.factor(Factor.of(inner))
                notes.append("centred" if function == "center" else "in SDs")
            case ast.Call(ast.Name(function), [inner], []):
                text = f"{function}({self.factor(Factor.of(inner))})"
            case ast.BinOp(ast.Name(name), ast.Pow(), ast.Constant(2 | 3 as power)):
                text = self.column(name) + ("²" if power == 2 else "³")
            case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(str() | int() | float() as level)]):
                text, notes = f"{self.column(name)} = {level}", [each for each in notes if each != "True"]
            case _:
                text = factor.code
        return f"{text} ({', '.join(notes)})" if notes else text

    def suffixes(self, term: Term, column: int) -> tuple[str | None, ...] | None:
        """For each factor, the level or the part that this design column holds."""
        pattern = ":".join(rf"{re.escape(each.name)}(?:\[(?:T\.)?(.*)\])?" for each in term.factors)
        found = re.fullmatch(pattern, self.design.names[column], re.DOTALL)
        return found.groups() if found else None

    @cached_property
    def _known(self) -> dict[str, str]:
        design, known = self.design, {self.response.name: self.factor(self.response)}
        for term in design.terms:
            known |= {each.name: self.factor(each) for f in term.factors for each in (f.straight_part, f)}
            known[term.name] = " × ".join(map(self.factor, term.factors))
            for column in term.columns:
                if suffixes := self.suffixes(term, column):
                    known[design.names[column]] = " × ".join(map(self.factor, term.factors, suffixes))
        for name, column in zip(self.layout.names, self.layout.columns, strict=True):
            if (own := design.names[column]) != name and own in known:
                known[name] = known[own].join(name.rsplit(own, 1))
        return known
