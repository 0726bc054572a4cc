"""Real renders, through Quarto."""

import html
import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from pypdf import PdfReader

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.output.report.quarto import find_quarto
from tests.support import DATA, ROOT, noise, run, sound

NAMES = [
    "*a* <script>alert(1)</script>",
    "{{< env HOME >}} $x^2$",
    "#panic() ``` @ref | [x](y) \\",
    "Größе Цена λ -- :::",
]
TITLE = '{{< include secret.md >}} "R&D": <b>1</b> #panic() $5 _x_'


def squeezed(text):
    return re.sub(r"[\s\u200b\u2060]", "", text)


def text_of(path):
    if path.suffix == ".pdf":
        return " ".join(page.extract_text() for page in PdfReader(path).pages)
    if path.suffix == ".docx":
        with zipfile.ZipFile(path) as archive:
            markup = archive.read("word/document.xml").decode()
        ElementTree.fromstring(markup)
    else:
        markup = re.sub(r"<(style|script)\b.*?</\1>", "", path.read_text(), flags=re.DOTALL)
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def test_users_text_stays_text_and_private_things_stay_out(tmp_path):
    frame = sound().eval("y = y + a**2").drop(columns="event")
    frame = frame.assign(g=frame["g"].map({"x": "1. <0.001", "y": "[6-7) $", "z": "{{< meta title >}}"})).set_axis(
        NAMES, axis=1
    )
    path = tmp_path / "my $data_{{< env HOME >}}.csv"
    frame.assign(patient=[f"SECRET{k}" for k in range(300)]).to_csv(path, index=False)
    done = run(
        "report",
        path,
        "--target",
        NAMES[3],
        "--title",
        TITLE,
        "--author",
        NAMES[1],
        "--to",
        "html,pdf,docx,qmd",
        "-o",
        tmp_path / "out put",
    )
    assert done.exit_code == 0, done.output
    files = [tmp_path / "out put" / f"{path.stem}.{kind}" for kind in ("html", "pdf", "docx", "qmd", "json")]
    assert done.stdout.splitlines() == list(map(str, files))
    for file in files[:3]:
        text = squeezed(text_of(file))
        for expected in (*NAMES, TITLE, path.name, "1. <0.001", "[6-7) $", "{{< meta title >}}"):
            assert squeezed(expected) in text, (file.suffix, expected)
        assert "SECRET" not in text and tmp_path.name not in text and os.environ["HOME"] not in text
    for file in (files[0], *files[3:]):
        assert "SECRET" not in file.read_text() and tmp_path.name not in file.read_text()
    page = files[0].read_text()
    assert "<script>alert" not in page and not re.search(r"""(src|<link[^>]*href)=["'](?!data:)""", page)
    assert {"prediction", "sensitivity", "methods", "checks"} <= json.loads(files[4].read_text()).keys()


def test_the_report_opens_with_the_answer_and_the_verdicts_worst_first(tmp_path):
    result = diagnostics.diagnose(
        DATA / "breast_cancer.csv", "diagnosis ~ `mean radius` + `mean perimeter` + `mean area`"
    )
    pages = [page.extract_text() for page in PdfReader(result.report(tmp_path / "report.pdf")).pages]
    assert re.search(
        r"The answer.*Can it be trusted\? Not yet.*What to do next.*FAIL.*Multicollinearity.*PASS", pages[0], re.DOTALL
    )
    places = [
        " ".join(pages).index(f"\n{title}\n")
        if f"\n{title}\n" in " ".join(pages)
        else " ".join(pages).index(f" {title}\n")
        for title in ("The verdicts", "The data", "The checks", "Prediction", "Methods and results, for a paper")
    ]
    assert places == sorted(places)
    assert "random seed is 0" in " ".join(" ".join(pages).split()) and "p = 0.000" not in " ".join(pages)
    assert [file.name for file in tmp_path.iterdir()] == ["report.pdf"]


def test_the_editable_source_renders_with_plain_quarto(tmp_path):
    source = diagnostics.diagnose(sound(), "y ~ a").report(tmp_path / "my report.qmd", sections=["summary", "overview"])
    source.write_text(source.read_text() + "\nMy own remark.\n")
    quarto = find_quarto()
    subprocess.run(
        [quarto.executable, "render", source.name],
        cwd=tmp_path,
        env=quarto.environment(),
        check=True,
        capture_output=True,
    )
    assert all("My own remark." in text_of(next(tmp_path.glob(f"*.{kind}"))) for kind in ("html", "pdf"))
    with pytest.raises(DiagnosticsError, match="has been edited"):
        diagnostics.diagnose(sound(), "y ~ a").report(source)


def test_a_new_source_replaces_its_old_figures(tmp_path):
    for formula in ("y ~ a", "y ~ b"):
        diagnostics.diagnose(sound(), formula).report(tmp_path / "r.qmd", sections=["overview"])
    (folder,) = (tmp_path / "r-assets").iterdir()
    assert folder.name in (tmp_path / "r.qmd").read_text()


def test_a_failed_render_keeps_the_earlier_report_and_quotes_quarto(tmp_path):
    (tmp_path / "r.pdf").write_bytes(b"earlier")
    (tmp_path / "broken.jinja").write_text("{{ body }}\n\n```{=typst}\n#no-such-function()\n```\n")
    with pytest.raises(DiagnosticsError, match="no-such-function"):
        diagnostics.diagnose(sound(), "y ~ a").report(
            tmp_path / "r.pdf", template=tmp_path / "broken.jinja", sections=["methods"]
        )
    assert (tmp_path / "r.pdf").read_bytes() == b"earlier" and len(list(tmp_path.iterdir())) == 2


def start_report(folder, *more, **environment):
    command = [sys.executable, "-m", "diagnostics", "report", DATA / "sine.csv", "--target", "y", "-o", folder, *more]
    return subprocess.Popen(
        command,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_render_leaves_no_files_or_processes(tmp_path, stop):
    scratch, slow, pid = tmp_path / "scratch", tmp_path / "quarto", tmp_path / "pid"
    scratch.mkdir()
    slow.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 1.9.0 && exit\nsleep 100 &\necho $! > {pid}\nwait\n')
    slow.chmod(0o755)
    process = start_report(tmp_path / "out", "--sections", "summary", TMPDIR=str(scratch), DIAGNOSTICS_QUARTO=str(slow))
    wait_for(lambda: pid.exists() and pid.read_text())
    process.send_signal(stop)
    assert process.wait(30) == 128 + stop
    assert not list(scratch.iterdir()) and not (tmp_path / "out").exists()
    wait_for(
        lambda: (
            subprocess.run(["ps", "-o", "stat=", "-p", pid.read_text().strip()], capture_output=True).stdout[:1]
            in (b"", b"Z")
        )
    )


def test_concurrent_runs_into_one_folder(tmp_path):
    processes = [start_report(tmp_path, "--sections", "summary") for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["sine.html", "sine.json"]
    assert (tmp_path / "sine.html").read_text().rstrip().endswith("</html>")


def test_the_input_and_other_peoples_files_are_never_overwritten(tmp_path):
    sound().to_json(tmp_path / "data.json", orient="records")
    sound().assign(z=np.abs(noise(300))).to_csv(tmp_path / "data.csv")
    before = (tmp_path / "data.json").read_bytes()
    for name, cause in (("data.json", "is the data file"), ("data.csv", "not an earlier result")):
        done = run("report", tmp_path / name, "--target", "y", "-o", tmp_path)
        assert done.exit_code == 2 and cause in done.stderr
    assert (tmp_path / "data.json").read_bytes() == before


def test_the_shortcut_for_an_unedited_source_changes_nothing_that_shows(tmp_path):
    result = diagnostics.diagnose(sound(), "y ~ a + g")
    template = ROOT / "templates" / "report.qmd.jinja"
    short, plain = (
        result.report(tmp_path / f"{k}.html", each, sections=["summary", "model"]).read_text().split("written by")[0]
        for k, each in enumerate([None, template])
    )
    assert short != plain
    assert short == re.sub(r' class="(odd|even|header|caption-top)"', "", plain)


@pytest.mark.parametrize(("family", "named"), [("poisson", "a Poisson"), ("ordinal", "an ordinal logistic")])
def test_the_methods_name_the_family_in_good_english(family, named, tmp_path):
    result = diagnostics.diagnose(sound().eval("y = event + (b > 3)"), "y ~ a", family=family, checks=[])
    assert f"We fitted {named} regression" in result.report(tmp_path / "a.qmd", sections=["methods"]).read_text()
