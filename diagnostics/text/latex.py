"""A table in LaTeX, with booktabs' rules. Every text is escaped."""

from collections.abc import Sequence

from diagnostics.text.wording import printable

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"−": "$-$", "–": "--", "∞": r"$\infty$", "ρ": r"$\rho$"}
)


def escape(text: object) -> str:
    return printable(str(text)).translate(_ESCAPES)


def table(header: Sequence[object], rows: Sequence[Sequence[object]], note: str) -> str:
    first, *others = (" & ".join(map(escape, row)) + r" \\" for row in (header, *rows))
    tabular = [rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\toprule", first, r"\midrule", *others, r"\bottomrule"]
    return "\n".join([*tabular, r"\end{tabular}", "", rf"{{\footnotesize {escape(note)}\par}}", ""])
