"""Writes reference.md from the docstrings, and the manual as a Quarto site whose examples run: python -m docs.site"""

import inspect
import re
import shutil
import sys
import textwrap
from functools import cached_property
from pathlib import Path

import diagnostics
from diagnostics.api.objects import Comparison
from diagnostics.api.tables import Table
from diagnostics.prediction.performance import Prediction

DOCS = Path(__file__).parent
CLASSES = diagnostics.Result, diagnostics.Finding, diagnostics.Remedy, Prediction, Comparison, Table
# They have docstrings, but are for the package's own use.
INTERNAL = ("case", "main_metric", "shareable_code", "validated")
# The examples write files, which must not land among the pages.
ASIDE = "```{python}\n#| include: false\n%cd written\n```\n\n"


def entry(name, member):
    function = member.fget if isinstance(member, property) else getattr(member, "func", member)
    if not isinstance(member, property | cached_property):
        given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
        name += str(inspect.Signature([each.replace(annotation=each.empty) for each in given]))
    words = " ".join(inspect.getdoc(function).split())
    # A line may break between words, but not inside the code that it starts with.
    return f"- `{name}`\n" + textwrap.fill(words, 120, initial_indent="  ", subsequent_indent="  ")


def members(kind):
    """Our own public ones that have a docstring, in the order of the source."""
    ours = [each for each in reversed(kind.__mro__) if each.__module__.startswith("diagnostics")]
    found = {name: member for each in ours for name, member in vars(each).items()}
    for name, member in found.items():
        is_offered = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if is_offered and member.__doc__ and name[0] != "_" and name not in INTERNAL:
            yield entry(name, member)


def reference():
    functions = {name: getattr(diagnostics, name) for name in diagnostics.__all__}
    parts = ["# Reference", "`make docs` makes this page from the docstrings.", "## Functions"]
    parts.append("\n".join(entry(name, each) for name, each in functions.items() if inspect.isfunction(each)))
    for kind in CLASSES:
        parts += [f"## `{kind.__name__}`", inspect.getdoc(kind), "\n".join(members(kind))]
    return "\n\n".join(parts) + "\n"


def as_quarto(text):
    """Examples become cells, and links lead to the site's own pages. Other files of the project are only named."""
    text = re.sub(
        r"\]\((?:docs/)?([\w-]+)\.md",
        lambda link: f"]({link[1]}.qmd" if (DOCS / f"{link[1]}.md").exists() else link[0],
        text,
    )
    text = text.replace("](../README.md", "](index.qmd").replace("](docs/", "](")
    text = re.sub(r"(?<!!)\[([^]]+)\]\((?![^)]*\.qmd|#)[^)]*\)", r"\1", text)
    return text.replace("```python\n", f"{ASIDE}```python\n", 1).replace("```python\n", "```{python}\n")


def write_sources(folder):
    (folder / "written").mkdir(parents=True, exist_ok=True)
    for name, page in {"index": DOCS.parent / "README.md", **{page.stem: page for page in DOCS.glob("*.md")}}.items():
        (folder / f"{name}.qmd").write_text(as_quarto(page.read_text("utf-8")), "utf-8")
    for name in ("_quarto.yml", "report.png"):
        shutil.copy(DOCS / name, folder)


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(reference(), "utf-8")
    write_sources(Path(sys.argv[1]))
