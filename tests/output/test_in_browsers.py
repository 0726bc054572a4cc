"""The HTML report in Chromium and Firefox: on a desk and a phone, in print, in the dark, and by keyboard."""

import json
import re
from importlib import resources

import numpy as np
import pandas as pd
import pytest

import diagnostics
from tests.output.browsers import chromium, firefox
from tests.support import DATA, noise

pytestmark = pytest.mark.xdist_group("browsers")
HELPERS = """
window.all = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
window.unfold = () => document.querySelectorAll("details").forEach((each) => (each.open = true));
window.drawing = (image) => new DOMParser().parseFromString(
  new TextDecoder().decode(Uint8Array.from(atob(image.src.split(",")[1]), (c) => c.charCodeAt(0))), "image/svg+xml"
).documentElement;
0"""
# Each figure is laid out in the page itself, so that the browser's own fonts are measured.
LABELS = """all(".panel img").flatMap((image) => {
  const svg = document.body.appendChild(drawing(image)), frame = svg.getBoundingClientRect();
  const zoom = image.width / svg.viewBox.baseVal.width;
  const found = [...svg.querySelectorAll("text")].map((text) => {
    const box = text.getBoundingClientRect(), matrix = text.getCTM();
    return {
      figure: image.alt, text: text.textContent, pixels: zoom * parseFloat(getComputedStyle(text).fontSize),
      slanted: Math.abs(matrix.a * matrix.b) > 0.01, left: box.left - frame.left, right: box.right - frame.left,
      top: box.top - frame.top, bottom: box.bottom - frame.top, width: frame.width, height: frame.height,
    };
  });
  svg.remove();
  return found;
})"""


@pytest.fixture(scope="module")
def troubled():
    return diagnostics.diagnose(DATA / "boston.csv", "medv ~ lstat + rm + ptratio + C(rad)", labels={"rm": "rooms"})


@pytest.fixture(scope="module")
def report(troubled, tmp_path_factory):
    return troubled.report(tmp_path_factory.mktemp("report") / "r.html")


@pytest.fixture(scope="class", params=[chromium, firefox], ids=["chromium", "firefox"])
def launch(request):
    return request.param


@pytest.fixture(scope="class")
def browser(launch):
    with launch() as running:
        yield running


def opened(browser, path, width=1280):
    browser.open(path, width)
    browser.run(HELPERS)
    return browser


def axe_faults(page):
    page.run(resources.files("axe_playwright_python").joinpath("axe.min.js").read_text("utf-8") + ";0")
    found = page.run('unfold(); axe.run({resultTypes: ["violations"], preload: false}).then((each) => each.violations)')
    return [(fault["id"], fault["nodes"][0]["html"][:120]) for fault in found]


def assert_labels_are_legible(page):
    labels = pd.DataFrame(page.run(f"unfold(); {LABELS}"))
    assert len(labels) > 100 and labels["pixels"].min() >= 10
    # A box of text has some room above and below its letters.
    assert labels.query("left < -2 or top < -2 or right > width + 2 or bottom > height + 2").to_dict("records") == []
    for _, own in labels.query("not slanted").drop_duplicates().groupby(["figure", "width"]):
        left, right, top, bottom = (own[side].to_numpy()[:, None] for side in ("left", "right", "top", "bottom"))
        across, down = (
            np.minimum(right, right.T) - np.maximum(left, left.T),
            np.minimum(bottom, bottom.T) - np.maximum(top, top.T),
        )
        assert own[((across > 2.5) & (down > 2.5)).sum(axis=1) > 1][["figure", "text"]].to_dict("records") == []


def assert_nothing_is_clipped(page, width):
    assert page.run("unfold(); document.documentElement.scrollWidth") <= width
    tables = page.run("""all(".data-table").filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => {
      each.scrollLeft = 1e4;
      const names = each.querySelector("td").getBoundingClientRect(), frame = each.getBoundingClientRect();
      return [getComputedStyle(each, "::before").content, names.left - frame.left, names.width / frame.width];
    })""")
    assert bool(tables) == (width < 500)
    assert [each for each in tables if "Scroll" not in each[0] or abs(each[1]) > 1 or each[2] > 0.6] == []


class TestInEachBrowser:
    @pytest.mark.parametrize(("width", "screens"), [(1280, 1), (375, 1.1)])
    def test_the_first_screen_answers(self, browser, report, width, screens):
        page = opened(browser, report, width)
        ends = page.run("""[".answer", "[class^=verdict-]", ".actions li"].map((part) => {
          return [all(part)[0].getBoundingClientRect().bottom, all(part)[0].textContent];
        })""")
        assert [end for end, _ in ends] == sorted(end for end, _ in ends) and ends[-1][0] <= 800 * screens
        actions = page.run('all(".actions")[0].innerText')
        assert "rooms follow a curve" in actions and not re.search(r"rcs|poly|HC3|\w:\w", actions)

    @pytest.mark.parametrize("width", [1280, 375])
    def test_it_is_legible(self, browser, report, width):
        page = opened(browser, report, width)
        assert_labels_are_legible(page)
        assert_nothing_is_clipped(page, width)
        assert page.run('Math.min(...all("main *").map((each) => parseFloat(getComputedStyle(each).fontSize)))') >= 12

    def test_axe_finds_no_fault(self, browser, report):
        assert axe_faults(opened(browser, report)) == []

    def test_pointing_names_the_row_and_its_values(self, browser, report, troubled):
        page, student = opened(browser, report), troubled.observations["studentised_residual"]
        # The highest mark is found from the picture's own strokes, and not from the data behind the tip.
        x, y = page.run("""{
          const image = all("img").find((each) => each.alt.startsWith("Studentised residual against Leverage"));
          image.scrollIntoView({block: "center"});
          const svg = drawing(image), frame = image.getBoundingClientRect();
          const zoom = frame.width / svg.viewBox.baseVal.width;
          const marks = [...svg.outerHTML.matchAll(/M([\\d.]+) ([\\d.]+)h\\.01/g)].sort((a, b) => a[2] - b[2]);
          const place = [frame.left + zoom * marks[0][1], frame.top + zoom * marks[0][2]];
          new Promise((done) => setTimeout(done, 200, place));
        }""")
        page.point(x, y)
        row, leverage, residual = page.run('all(".tip")[0].textContent').split("\n")
        assert row == f"Row {student.idxmax()}" and residual.startswith("Studentised residual: ")
        assert float(residual.split(": ")[1]) == pytest.approx(student.max(), abs=0.01)
        assert float(leverage.split(": ")[1]) == pytest.approx(
            troubled.observations["leverage"][student.idxmax()], abs=1e-3
        )

    def test_by_keyboard_a_figure_enlarges_and_a_fold_opens(self, browser, report):
        page = opened(browser, report)
        before = page.run('all(".enlarge")[0].focus(); all(".enlarge img")[0].width')
        page.press("Enter")
        assert page.run('all("dialog img")[0].width') > 2 * before
        page.press("Escape")
        assert page.run('[all("dialog").length, document.activeElement === all(".enlarge")[0]]') == [0, True]
        page.run('all("summary")[0].focus()')
        page.press("Tab")
        page.press("Enter")
        assert page.run('all("details").map((each) => each.open)')[:3] == [False, True, False]


def test_in_the_dark(launch, report):
    with launch(dark=True) as browser:
        page = opened(browser, report, 375)
        assert page.run("getComputedStyle(document.documentElement).backgroundColor") == "rgb(20, 20, 20)"
        assert axe_faults(page) == []


def test_code_is_copied_as_it_runs(report, troubled, monkeypatch):
    with chromium() as browser:
        opened(browser, report).page.locator(".copy:has(+ pre)").first.click()
        code, names = browser.run("navigator.clipboard.readText()"), {}
    monkeypatch.chdir(DATA)
    exec(code, names)
    pd.testing.assert_frame_equal(names["final"].coefficients, troubled.mend().coefficients)


def test_without_scripts_and_in_print(report):
    with chromium(scripts=False) as browser:
        page = browser.page
        browser.open(report, 1280)
        assert page.locator("button").count() == 0 < page.locator("details img").count()
        page.locator("summary").first.click()
        assert page.locator("details img").first.is_visible()
        page.emulate_media(media="print", color_scheme="dark")
        assert page.locator("details .data-table").last.evaluate("each => each.checkVisibility()")
        # Printers leave backgrounds out, so the letters and the border must carry the alarm.
        ink = "each => ['color', 'fontWeight', 'borderTopWidth'].map((part) => getComputedStyle(each)[part])"
        fail, passed = (page.locator(f".status.{kind}").first.evaluate(ink) for kind in ("fail", "pass"))
        darkness, weight, border = (
            [sum(map(float, re.findall(r"[\d.]+", each[k]))) for each in (fail, passed)] for k in range(3)
        )
        assert darkness[0] < darkness[1] and weight[0] > weight[1] and border[0] > border[1]


def test_a_hundred_long_names_offline_and_on_a_phone(tmp_path):
    x = noise((1500, 100))
    x[:, 1] = x[:, 0] + x[:, 1] / 10
    frame = pd.DataFrame(x).rename(columns="average_household_expenditure_on_category_{}_in_local_currency".format)
    frame["y"] = x[:, 2] ** 2 + x[:, 3] + noise(1500, 4) * np.exp(x[:, 5] / 2)
    path, events = diagnostics.diagnose(frame, target="y").report(tmp_path / "r.html"), []
    assert path.stat().st_size < 3e6
    with chromium() as browser:
        browser.page.on("request", lambda request: events.append(request.url[:4]))
        browser.page.on("pageerror", lambda error: events.append(str(error)))
        for width in (1280, 375):
            assert_labels_are_legible(page := opened(browser, path, width))
        assert_nothing_is_clipped(page, 375)
        assert set(events) <= {"file", "data"}
        images = page.run("[...document.images].map((each) => [each.naturalWidth, each.alt])")
        assert len(images) > 30 and all(width and re.search(r"\d", alt) and len(alt) > 25 for width, alt in images)
        assert page.run("all('a[href^=\"#\"]').every((link) => document.getElementById(link.hash.slice(1)))")
        assert json.dumps(images).count("figure-") == 0
