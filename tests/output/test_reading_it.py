"""The report as a reader meets it: in a browser, on a phone, and inside the user's own document."""

import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from pypdf import PdfReader

import diagnostics
from diagnostics.output.figures.style import RC, text
from diagnostics.output.report.interpretation import in_words
from diagnostics.output.report.quarto import find_quarto
from diagnostics.output.report.sections import compose
from tests.output.test_rendering import text_of
from tests.support import DATA, noise, run, sound


def crowded():
    """A hundred predictors with long names, and faults."""
    x = noise((1500, 100))
    x[:, 1] = x[:, 0] + x[:, 1] / 10
    frame = pd.DataFrame(
        x, columns=[f"average_household_expenditure_on_category_{k}_in_local_currency" for k in range(100)]
    )
    return diagnostics.diagnose(
        frame.assign(y=x[:, 2] ** 2 + x[:, 3] + noise(1500, 4) * np.exp(x[:, 5] / 2)), target="y"
    )


def test_in_a_browser_offline_and_on_a_phone(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (browser_path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    path = crowded().report(tmp_path / "r.html")
    assert path.stat().st_size < 5e6
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path)
        for width in (1400, 360):
            page, events = browser.new_context(viewport={"width": width, "height": 800}, offline=True).new_page(), []
            page.on("request", lambda request, events=events: events.append(request.url[:4]))
            page.on("pageerror", lambda error, events=events: events.append(str(error)))
            page.goto(path.as_uri())
            assert set(events) <= {"file", "data"}
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert (
                page.evaluate("[...document.images].filter(i => i.naturalWidth > 0 && i.alt).length")
                == page.locator("img").count()
                > 30
            )
            assert page.evaluate(
                "[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.getElementById(a.hash.slice(1)))"
            )
        browser.close()


@pytest.mark.parametrize(
    "result", [crowded, lambda: diagnostics.diagnose(DATA / "anscombe.csv", "y ~ x", where={"set": 3})]
)
def test_no_label_is_cut_off_or_overlaps_its_neighbour(result):
    import matplotlib

    with matplotlib.rc_context(RC):
        for name, (sheet, panel) in compose(result()).panels.items():
            figure = sheet.figure(panel)
            figure.canvas.draw()
            ax = figure.axes[0]
            ticks = [[tick.label1 for tick in axis._update_ticks()] for axis in (ax.xaxis, ax.yaxis) if ax.axison]
            for label in (*(each for side in ticks for each in side), ax.xaxis.label, ax.yaxis.label, *figure.texts):
                assert isinstance(label, Text)
                box = label.get_window_extent()
                assert not label.get_text() or (
                    figure.bbox.padded(2).contains(*box.min) and figure.bbox.padded(2).contains(*box.max)
                ), (name, label)
            for side in ticks:
                boxes = [label.get_window_extent() for label in side if label.get_text() and not label.get_rotation()]
                assert all(box.count_overlaps(boxes) == 1 for box in boxes), (name, side)


def test_coefficients_in_words():
    frame = sound(4000).assign(age=lambda each: 50 + 12 * each["a"])
    linear = diagnostics.diagnose(frame, "y ~ age + g")
    slope = linear.coefficients.at["age", "estimate"]
    assert f"Rows where age is higher by 10 have a mean y higher by {10 * slope:.3f}" in in_words(linear.regression)[0]
    logged = diagnostics.diagnose(frame, "event ~ log(b) + g")
    assert (
        f"Rows with 10% higher b have {1.1 ** logged.coefficients.at['log(b)', 'estimate']:.2f} times the odds"
        in in_words(logged.regression)[0]
    )
    assert in_words(diagnostics.diagnose(frame, "y ~ age * g").regression) == []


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
