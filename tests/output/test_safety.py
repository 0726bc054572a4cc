"""Nothing of the user's is replaced or shown unasked, and a command that is stopped leaves nothing behind."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import psutil
import pypdf
import pytest
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_info

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.output.report import quarto, rendering
from diagnostics.output.report.sections import compose
from tests.support import DATA, run, sound

SHORT = ("--target", "y", "--sections", "summary")


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sound(60).drop(columns="event").to_csv("study.csv", index=False)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(
            (("report", *SHORT, "--to", "html,pdf,docx,qmd"), f"study.{kind}")
            for kind in ("html", "pdf", "docx", "qmd", "json")
        ),
        (("compare", "--formula", "y ~ a", "--formula", "y ~ b", "--to", "html"), "study-comparison.html"),
        *((("build", "--target", "y", "-o", ".", "--jobs", 1), name) for name in ("index.html", "index.json")),
    ],
)
def test_a_file_of_the_users_is_not_replaced(study, command, name):
    (study / name).write_text(sound(5).to_json(orient="table"))
    before, done = contents(study), run(command[0], "study.csv", *command[1:])
    assert done.exit_code == 2 and f"{name} is not an earlier result" in done.output and "--force" in done.output
    assert contents(study) == before


def test_our_own_files_are_replaced_until_they_are_edited(study):
    command = ("report", "study.csv", *SHORT, "--to", "html,pdf,docx,qmd")
    assert run(*command).exit_code == 0
    assert pypdf.PdfReader("study.pdf", strict=True).pages and zipfile.ZipFile("study.docx").testzip() is None
    os.chmod("study.html", 0o600)
    os.rename("study.pdf", "elsewhere.pdf")
    os.symlink("elsewhere.pdf", "study.pdf")
    (study / "study.qmd").write_bytes((study / "study.qmd").read_bytes().replace(b"\n", b"\r\n"))
    assert run(*command, "--title", "Again").exit_code == 0
    assert os.stat("study.html").st_mode & 0o777 == 0o600 and os.path.islink("study.pdf")
    assert json.loads((study / "study.json").read_text())["title"] == "Again"
    for path in (study / f"study.{kind}" for kind in ("html", "pdf", "docx", "qmd", "json")):
        written = path.read_bytes()
        path.write_bytes(edited := written[:40] + b"x" + written[41:])
        assert "has been edited" in run(*command).output and path.read_bytes() == edited
        path.write_bytes(written)
    (study / "study.json").write_text("mine")
    assert run("report", "study.csv", *SHORT, "--to", "qmd", "--force").exit_code == 0


def test_a_build_keeps_a_file_of_the_users_and_goes_on(study):
    (study / "study-g-x.qmd").write_text("mine")
    command = ("build", "study.csv", "--target", "y", "--by", "g", "--to", "qmd", "-o", ".", "--jobs", 1)
    assert run(*command).exit_code == 2 and (study / "study-g-x.qmd").read_text() == "mine"
    assert (study / "study-g-y.qmd").exists() and run(*command, "--force").exit_code == 0


def test_every_row_of_a_build_is_in_some_report(study):
    sound(150).assign(site=np.resize(["NA", "Europe", "", "Asia", "Europe"], 150)).to_csv("sites.csv", index=False)
    assert run("build", "sites.csv", "--formula", "y ~ a", "--by", "site", "--to", "qmd", "--jobs", 1).exit_code == 0
    reports = [json.loads(path.read_text()) for path in study.glob("reports/sites-*.json")]
    assert sorted(each["data"]["rows_used"] for each in reports) == [30, 60, 60]


def test_names_and_folders_that_the_system_refuses(study, monkeypatch):
    for arguments in (
        ("x" * 300 + ".csv", *SHORT),
        ("study.csv", *SHORT, "-o", "x" * 300),
        ("study.csv", *SHORT, "-o", "study.csv"),
    ):
        assert run("report", *arguments, "--to", "qmd").exit_code == 2
    result = diagnostics.diagnose("study.csv", target="y")
    with pytest.raises(DiagnosticsError, match="too long"):
        result.report("x" * 300 + ".qmd")

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(rendering.Path, "write_text", full)
    with pytest.raises(DiagnosticsError, match=r"No space left.*TMPDIR"):
        result.report("study.html", sections="summary")


SECRET = pd.Index([f"secret{k}@example.org" for k in range(60)])


def labelled(outlier):
    frame = sound(60).set_axis(SECRET)
    frame.iloc[7, frame.columns.get_loc("y")] += 40 * outlier
    return frame.assign(a=frame["a"].mask(np.arange(60) == 7, 4))


@pytest.mark.parametrize("outlier", [False, True])
@pytest.mark.parametrize(
    "source", ["frame", "file", "long numbers", "fitted", "frequencies", "dropped", "selected", "classes"]
)
def test_no_label_of_a_row_reaches_a_report(study, source, outlier, monkeypatch):
    frame, secret = labelled(outlier), "secret"
    frame.to_csv("labelled.csv")
    if source == "long numbers":
        frame, secret = frame.set_axis(777_000_000 + np.arange(60)), "777000"
    result = {
        "file": lambda: diagnostics.diagnose("labelled.csv", "y ~ a"),
        "fitted": lambda: diagnostics.diagnose(smf.ols("y ~ np.cbrt(a)", frame).fit()),
        "frequencies": lambda: diagnostics.diagnose(frame.assign(n=2), "y ~ a", frequencies="n"),
        "dropped": lambda: diagnostics.diagnose("labelled.csv", "y ~ a", drop_rows=SECRET[3]),
        "selected": lambda: diagnostics.diagnose(frame, "y ~ a + b", select="aic"),
        "classes": lambda: diagnostics.diagnose(frame, "g ~ a + y"),
    }.get(source, lambda: diagnostics.diagnose(frame, "y ~ a"))()
    assert secret in result.checks["influence"].summary
    document = compose(result, validation=result.validate(folds=3))
    drawn = [sheet.figure(k) for sheet, k in document.panels.values() if "everage" in sheet.caption]
    texts = [each.get_text() for figure in drawn for each in figure.findobj(matplotlib.text.Text)]
    assert texts and secret not in f"{document.sections} {document.content} {texts}"
    assert secret in str(compose(result, row_labels=True, sections="checks").sections)


def test_a_reports_numbers_and_code_lead_to_the_same_rows(study):
    labelled(True).to_csv("labelled.csv")
    assert run("report", "labelled.csv", "--formula", "y ~ a", "--to", "qmd").exit_code == 0
    influence, names = json.loads((study / "labelled.json").read_text())["checks"]["influence"], {}
    exec(influence["remedy"]["code"], names)
    assert influence["statistics"]["rows"] == [8] and set(SECRET) - set(names["remedied"].observations.index) == {
        SECRET[7]
    }
    assert run("report", "labelled.csv", "--formula", "y ~ a", "--to", "qmd", "--row-labels").exit_code == 0
    assert SECRET[7] in (study / "labelled.json").read_text()


def test_predictions_hold_no_live_formula(study):
    frame = sound(90).assign(g=np.resize(["=1+1", "@home", "-2"], 90)).rename(columns={"a": "+a"})
    frame.set_axis([f"=A{k}" for k in range(90)]).to_csv("signs.csv")
    printed = run("predict", "signs.csv", "signs.csv", "--target", "g", "--predictors", "+a").stdout
    cells = [cell for line in printed.splitlines() for cell in line.split(",")]
    assert "'=A0" in cells and "'=1+1" in cells and "-2" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_reports_from_threads_leave_the_process_as_it_was(study):
    def figures(k):
        return rendering.assets(compose(diagnostics.diagnose("study.csv", target="y"), sections="overview"), ["html"])

    def state():
        return dict(matplotlib.rcParams), list(warnings.filters), [each["num_threads"] for each in threadpool_info()]

    alone, before = figures(0), state()
    with ThreadPoolExecutor(4) as pool:
        assert all(each == alone for each in pool.map(figures, range(4)))
    assert state() == before


def test_printing_to_a_stream_of_any_encoding(study):
    code = "import diagnostics as d; print(d.diagnose({'价': [0, 1, 1, 0, 1, 0, 0], 'x': range(7)}, '价 ~ x'))"
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    assert b"chi-squared" in done.stdout and rb"\u4ef7" in done.stdout


def started(arguments, scratch, **options):
    scratch.mkdir()
    command = [sys.executable, "-m", "diagnostics", *map(str, arguments)]
    return psutil.Popen(
        command, env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE, start_new_session=True, **options
    )


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def using(scratch):
    """The processes that were started with this scratch folder, however their parents have fared."""
    every = psutil.process_iter(["environ", "name"])
    return [each.info["name"] for each in every if str(scratch) in (each.info["environ"] or {}).get("TMPDIR", "")]


@pytest.mark.parametrize(
    ("command", "number", "whole_group"),
    [
        ("report", signal.SIGHUP, False),
        ("report", signal.SIGINT, True),
        ("build", signal.SIGINT, True),
        ("build", signal.SIGTERM, False),
        ("build", signal.SIGTERM, True),
    ],
)
def test_a_stopped_command_leaves_nothing_behind(study, command, number, whole_group):
    quarto.find_quarto()
    more = ("--by", "chas", "--jobs", 2) if command == "build" else ("--to", "html,pdf")
    process = started((command, DATA / "boston.csv", "--formula", "medv ~ rm", *more, "-o", "out"), study / "tmp")
    assert wait_until(lambda: "deno" in using(study / "tmp"))
    (os.killpg if whole_group else os.kill)(process.pid, number)
    said = process.communicate(timeout=20)[1]
    assert process.returncode == 128 + number and b"Traceback" not in said
    assert wait_until(lambda: not using(study / "tmp"), 1), using(study / "tmp")
    assert not list((study / "tmp").iterdir()) and not contents(study / "out")


def test_a_command_stops_inside_a_long_call_to_a_library():
    code = (
        "import hashlib; from diagnostics.runtime import leftovers; leftovers.stop_on_signals(); print(flush=True); "
        "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_a_limit_on_virtual_memory_is_named(study):
    quarto.find_quarto()
    limit = lambda: resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30, 8 * 2**30))  # noqa: E731
    process = started(("report", "study.csv", *SHORT), study / "tmp", preexec_fn=limit)
    assert b"ulimit -v" in process.communicate()[1] and process.returncode == 2


def test_quarto_without_its_native_parser(study, monkeypatch):
    found, glob = quarto.find_quarto(), quarto.Path.glob
    monkeypatch.setattr(
        quarto.Path, "glob", lambda self, pattern: iter(()) if "deno_dom" in pattern else glob(self, pattern)
    )
    assert "QUARTO_DENO_DOM" not in quarto.find_quarto().variables or not found.variables
    assert (
        b"<table" in diagnostics.diagnose("study.csv", target="y").report("study.html", sections="summary").read_bytes()
    )
