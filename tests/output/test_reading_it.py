"""The report as a reader meets it: in a notebook, in a template, and inside the user's own document."""

import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pypdf import PdfReader

import diagnostics
from diagnostics.output.figures.style import text
from diagnostics.output.report.quarto import find_quarto
from tests.output.test_rendering import text_of
from tests.support import DATA, run, sound


def test_title_sections_and_template(tmp_path):
    (tmp_path / "own.jinja").write_text("---\ntitle: {{ title }}\n---\n\nOur letterhead.\n\n{{ sections.methods }}\n")
    path = diagnostics.diagnose(sound(), "y ~ a").report(
        tmp_path / "r.qmd", title="Ours", sections=["summary", "methods"], template=tmp_path / "own.jinja"
    )
    assert re.match(r'---\ntitle: "Ours"\n---\n\nOur letterhead.\n\n## Methods', path.read_text())


def test_in_a_notebook():
    result = diagnostics.diagnose(sound().rename(columns={"a": "<i>$a$"}), target="y")
    for shown in (result, result.checks["leakage"], diagnostics.show(result.coefficients)):
        assert "&lt;i&gt;" in shown._repr_html_() or shown is result.checks["leakage"]
        assert "<i>" not in shown._repr_html_() + shown._repr_markdown_()
    own = Figure().add_subplot()
    assert result.checks["linearity"].plot(own) is own and result.plot_effect("b", own) is own


def test_init_starts_a_document_whose_live_cells_render(tmp_path):
    (tmp_path / "paper").mkdir()
    path = tmp_path / "paper" / "start.qmd"
    assert run("init", DATA / "sine.csv", "--target", "y", "-o", path).exit_code == 0
    quarto = find_quarto()
    done = subprocess.run(
        [quarto.executable, "render", path],
        env=quarto.environment() | {"MPLBACKEND": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for kind in (".html", ".pdf"):
        text = " ".join(text_of(path.with_suffix(kind)).split())
        assert all(
            part in text for part in ("Linear regression of y", "Linearity: ", "95% interval", "RMSE", "Remedy")
        ), kind
    assert sum(len(page.images) for page in PdfReader(path.with_suffix(".pdf")).pages) >= 1
    assert (
        "exists already" in run("init", DATA / "sine.csv", "--target", "y", "-o", path).stderr
        and os.path.getsize(path) > 0
    )


@pytest.mark.parametrize(("rows", "status"), [(12, "note"), (2000, "pass")])
def test_the_headline_is_no_pass_where_the_sample_cannot_tell(rows, status, tmp_path):
    x, noise = np.random.default_rng(3).normal(size=(2, rows))
    result = diagnostics.diagnose(pd.DataFrame({"x": x, "y": x + noise}), target="y")
    source = result.report(tmp_path / "a.qmd", sections=["summary"]).read_text("utf-8")
    assert f"verdict-{status}" in source
    assert ("too small to be sure about linearity" in source) == (status == "note")


@pytest.mark.parametrize("width", [13, 22, 32])
def test_long_names_that_differ_in_a_number_stay_apart(width):
    labels = {text(f"Household spending on category {k} (in constant euros)", width) for k in range(30)}
    assert len(labels) == 30 and max(map(len, labels)) <= width


@pytest.mark.parametrize(("rows", "status"), [(12, "note"), (2000, "pass")])
def test_the_headline_is_no_pass_where_a_series_is_too_short(rows, status, tmp_path):
    x, noise = np.random.default_rng(3).normal(size=(2, rows))
    frame = pd.DataFrame({"x": x, "y": x + noise, "day": range(rows)})
    result = diagnostics.diagnose(frame, "y ~ x", order="day", checks=["independence"])
    source = result.report(tmp_path / "a.qmd", sections=["summary"]).read_text("utf-8")
    assert f"verdict-{status}" in source
    assert ("too short to rule it out" in source) == (status == "note")
    assert ("too small to be sure about" in source) == (status == "note")
