import json
import os
import resource
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import diagnostics
from tests.support import DATA, ROOT, noise, run, sound

SINE = ("check", DATA / "sine.csv", "--target", "y")


def test_json_is_the_result():
    done = run(
        "check",
        DATA / "iris.csv",
        "--target",
        "Sepal.Length",
        "--exclude",
        "Species,Petal.Width",
        "--drop-rows",
        "3,4",
        "--json",
    )
    expected = diagnostics.diagnose(
        DATA / "iris.csv", target="Sepal.Length", exclude=["Species", "Petal.Width"], drop_rows=[3, 4]
    )
    assert json.loads(done.stdout) == expected.to_dict() and expected.to_dict()["data"]["rows_used"] == 148


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ((), 0),
        (("--fail-on", "warn"), 1),
        (("--fail-on", "fail"), 1),
        (("--fail-on", "warn", "--checks", "leakage"), 0),
    ],
)
def test_exit_status(more, status):
    assert run(*SINE, *more).exit_code == status


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("check", "absent.csv", "--target", "y"), "does not exist"),
        (("check", DATA / "sine.csv"), "Give a `target`"),
        ((*SINE, "--checks", "linarity"), "Did you mean 'linearity'"),
        (("report", *SINE[1:], "--to", "pfd"), "Did you mean 'pdf'"),
        (("report", *SINE[1:], "--sections", "sumary"), "Did you mean 'summary'"),
    ],
)
def test_mendable_input(arguments, cause):
    done = run(*arguments)
    assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr


def test_control_characters_do_not_reach_the_terminal():
    result = diagnostics.diagnose(sound().rename(columns={"y": "\x1b[2Jy\u202e"}), target="\x1b[2Jy\u202e")
    assert "\x1b" not in str(result) and r"\x1b[2Jy\u202e" in str(result)


@pytest.mark.parametrize(("arguments", "unwanted"), [(["--help"], "numpy"), (SINE, "matplotlib")])
def test_heavy_libraries_wait_until_they_are_needed(arguments, unwanted):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "diagnostics", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert " click\n" in done.stderr and f" {unwanted}\n" not in done.stderr


def test_an_oversized_design_is_refused_within_a_memory_cap(tmp_path):
    rows = 400_000
    pd.DataFrame({"y": noise(rows), "g": [k % 1900 for k in range(rows)]}).to_parquet(tmp_path / "big.parquet")
    done = subprocess.run(
        [sys.executable, "-m", "diagnostics", "check", tmp_path / "big.parquet", "--formula", "y ~ C(g)"],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30)),
    )
    assert done.returncode == 2 and "760,000,000 cells; the limit is" in done.stderr


def test_installed_from_a_wheel_it_renders_outside_the_checkout(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "reports", "*.egg-info", "tests")
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", source],
        check=True,
        capture_output=True,
    )
    shutil.rmtree(source)
    code = (
        "import diagnostics, diagnostics.templates as t, importlib.resources as r; print(t.__file__);"
        "sine = r.files('diagnostics.datasets') / 'sine.csv';"
        "diagnostics.diagnose(sine, 'y ~ x').report('r.html', sections=['summary'])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(tmp_path / "site")) and "Linearity" in (tmp_path / "r.html").read_text()
