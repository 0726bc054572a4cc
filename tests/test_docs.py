"""The manual's examples run, its links lead somewhere, and it names the whole interface."""

import dataclasses
import re

import pytest
from matplotlib import pyplot

import diagnostics
from diagnostics.checks import CHECKS
from diagnostics.design.expressions import FUNCTIONS
from diagnostics.families import FAMILIES
from diagnostics.reading.options import READ_KEYWORDS
from diagnostics.spec import CHOICES, Spec
from docs import site
from tests.support import ROOT

PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
INTERNAL = ("blocks", "finding_type", "of", "regression", "remedied")


@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if "```python" in text], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        exec(code, names)
    pyplot.close("all")
    assert names["diagnostics"] is diagnostics


def test_links():
    targets = [(page, link) for page, text in PAGES.items() for link in re.findall(r"\]\(([^)#]+)", text)]
    assert targets and [link for page, link in targets if not (page.parent / link).exists()] == []


def test_every_public_name_is_in_the_manual():
    names = [
        *diagnostics.__all__,
        *CHECKS,
        *FUNCTIONS,
        *READ_KEYWORDS,
        *(field.name for field in dataclasses.fields(Spec) if field.name != "second_cluster"),
    ]
    names += [value for values in CHOICES.values() for value in values]
    names += [*FAMILIES, *(name for name in dir(diagnostics.Result) if name[0] != "_" and name not in INTERNAL)]
    manual = " ".join(PAGES.values())
    assert [name for name in names if not re.search(rf"[`.\"]{name}\b", manual)] == []


def test_the_reference_is_that_of_the_docstrings():
    assert PAGES[ROOT / "docs" / "reference.md"] == site.reference(), "run `make docs`"


def test_the_site_has_every_page_with_live_examples_and_no_dead_link(tmp_path):
    site.write_sources(tmp_path)
    pages = {page.name: page.read_text("utf-8") for page in tmp_path.glob("*.qmd")}
    assert {*re.findall(r"[\w-]+\.qmd", (tmp_path / "_quarto.yml").read_text())} == {*pages}
    assert "```{python}" in pages["effects.qmd"]
    assert {link for text in pages.values() for link in re.findall(r"\]\(([^)#]+)", text)} <= {*pages, "report.png"}
