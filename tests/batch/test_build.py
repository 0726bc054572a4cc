"""Many reports: descriptions, groups, resuming, failures, the catalogue, and a real Dask cluster."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.api import examples
from diagnostics.batch import descriptions, workers
from diagnostics.output.report.quarto import find_quarto
from tests.output.test_rendering import text_of, wait_for
from tests.support import DATA, ROOT, run, sound

SHORT = "sections: [summary]\n"


@pytest.fixture
def sources(tmp_path):
    folder = tmp_path / "src"
    folder.mkdir()
    sound().assign(site=["north", "south/east"] * 150).to_csv(folder / "data.csv", index=False)
    (folder / "one.yml").write_text("data: data.csv\nformula: y ~ a\ntitle: The first\n" + SHORT)
    (folder / "two.yml").write_text("data: data.csv\ntarget: [y, event]\nby: site\n" + SHORT)
    return folder


def build(sources, *more, to="qmd", output="out"):
    done = run("build", sources, "--to", to, "-o", sources.parent / output, *(more or ("--jobs", "1")))
    return done, dict(line.split(": ", 1) for line in done.stderr.splitlines())


def stored(folder):
    return {file.name: json.loads(file.read_text()) for file in folder.glob("*.json")}


def test_targets_and_groups(sources):
    done, said = build(sources)
    assert done.exit_code == 0 and list(said.values()) == ["built"] * 5
    north = stored(sources.parent / "out")["two-y-site-north.json"]
    alone = diagnostics.diagnose(diagnostics.read(sources / "data.csv").query("site == 'north'"), "y ~ a + b + g")
    assert north["coefficients"] == alone.to_dict()["coefficients"] and north["data"]["rows_read"] == 150


def test_only_what_changed_is_redone_and_a_stopped_build_resumes(sources):
    build(sources)
    assert set(build(sources)[1].values()) == {"up to date"}
    (sources / "one.yml").write_text("data: data.csv\nformula: y ~ b\n" + SHORT)
    (sources.parent / "out" / "two-y-site-north.json").unlink()
    assert [name for name, state in build(sources)[1].items() if state == "built"] == ["one", "two-y-site-north"]
    sound(seed=2).assign(site="north").to_csv(sources / "data.csv", index=False)
    assert set(build(sources)[1].values()) == {"built"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data: data.csv\ntraget: y\n", "Line 2: There is no key 'traget'. Did you mean 'target'?"),
        ("data: data.csv\ntarget: y\ntarget: a\n", "Line 3: 'target' is given twice"),
        ("data: data.csv\ntarget: y\nseed: many\n", "Line 3: that is not a value that 'seed' takes"),
        ("data: data.csv\n  target: [y\n", "cannot be read: line 2"),
        ("target: y\n", "needs either `data`"),
        ("data: absent.csv\ntarget: y\n", "'absent.csv' cannot be read"),
        ("example: irris\ntarget: y\n", "Did you mean 'iris'"),
        ("data: data.csv\ntarget: why\n", "no column 'why'"),
        ("format: 2\ndata: data.csv\ntarget: y\n", "format 1 only"),
    ],
)
def test_a_mistake_is_named_and_does_not_stop_the_rest(sources, text, cause):
    (sources / "two.yml").unlink()
    (sources / "bad.yml").write_text(text)
    done, said = build(sources)
    assert done.exit_code == 2 and cause in done.stderr and said["one"] == "built"
    assert "bad" in (sources.parent / "out" / "index.qmd").read_text()


def test_values_stay_text(tmp_path):
    (tmp_path / "a.yml").write_text("data: d.csv\nevent: no\nna: [010]\nchallengers: yes\n")
    assert descriptions.Description("a", tmp_path / "a.yml", {}).options()[1] == {
        "event": "no",
        "na": ["010"],
        "challengers": True,
    }


def test_data_files_on_all_cores_with_an_index(tmp_path):
    done = run("build", DATA / "sine.csv", DATA / "anscombe.csv", "--formula", "y ~ x", "--to", "html", "-o", tmp_path)
    assert done.exit_code == 0
    index = (tmp_path / "index.html").read_text()
    assert all(f'href="{name}.html"' in index and (tmp_path / f"{name}.html").exists() for name in ("sine", "anscombe"))


class Fatal:
    """A task that kills the worker that receives it."""

    name = "fatal"

    def __reduce__(self):
        return os._exit, (1,)


def test_a_worker_that_dies_costs_only_its_own_report(sources):
    from diagnostics.batch.running import Build

    tasks = list(
        Build(sources / "out", ["qmd"], False, print).tasks([descriptions.Description("one", sources / "one.yml", {})])
    )
    made = dict(workers.on_cores([Fatal(), *tasks], 2))
    assert "died" in made["fatal"] and isinstance(made["one"], dict)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_with_a_killed_worker_gives_the_same_results(sources, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    build(sources, output="local")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster,
        Client(cluster) as client,
    ):
        processes = client.run(os.getpid)

        def kill_a_busy_worker():
            wait_for(lambda: any(client.processing().values()))
            os.kill(processes[next(address for address, work in client.processing().items() if work)], signal.SIGKILL)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        # The paths are relative to a folder that the workers are not in.
        monkeypatch.chdir(tmp_path)
        done = run("build", "src", "--to", "qmd", "-o", "cluster", "--scheduler", cluster.scheduler_address)
        killer.join()
        assert set(client.run(os.getpid).values()) != set(processes.values())
    assert done.exit_code == 0 and stored(tmp_path / "cluster") == stored(tmp_path / "local")
    assert not list((tmp_path / "elsewhere").iterdir())


def test_the_catalogue_fetches_checks_and_caches(tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=DATA)
    monkeypatch.setenv("DIAGNOSTICS_CACHE", str(tmp_path))
    monkeypatch.delenv("DIAGNOSTICS_NO_DOWNLOAD", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        entry = {"file": "wave.csv", "url": f"http://127.0.0.1:{server.server_port}/sine.csv"}
        right = hashlib.sha256((DATA / "sine.csv").read_bytes()).hexdigest()
        monkeypatch.setattr(
            examples,
            "catalogue",
            lambda: {"wave": entry | {"sha256": right}, "spoilt": entry | {"file": "b.csv", "sha256": "0" * 64}},
        )
        with pytest.raises(DiagnosticsError, match="it has changed"):
            diagnostics.example("spoilt")
        fetched = diagnostics.example("wave")
        server.shutdown()
    assert fetched.read_bytes() == (DATA / "sine.csv").read_bytes() and diagnostics.example("wave") == fetched


def test_the_catalogue_matches_the_public_files(shared, monkeypatch):
    monkeypatch.setenv("DIAGNOSTICS_DATA", str(shared / "classic"))
    monkeypatch.setenv("DIAGNOSTICS_NO_DOWNLOAD", "1")
    assert {diagnostics.example(name) for name in examples.catalogue()} == set((shared / "classic").iterdir())


def test_the_gallery_builds_and_goes_on_without_the_data_that_it_cannot_have(tmp_path, monkeypatch):
    monkeypatch.setenv("DIAGNOSTICS_CACHE", str(tmp_path))
    monkeypatch.setenv("DIAGNOSTICS_NO_DOWNLOAD", "1")
    monkeypatch.delenv("DIAGNOSTICS_DATA", raising=False)
    done = run("build", ROOT / "reports_src", "--to", "qmd", "-o", tmp_path / "out", "--jobs", "1")
    index = stored(tmp_path / "out")["index.json"]
    assert done.exit_code == 0 and "titanic.yml: skipped" in done.stderr
    assert (len(index["reports"]), len(index["unavailable"])) == (16, 8)
    statuses = [entry["status"] for entry in index["reports"]]
    assert statuses == sorted(statuses, key=["fail", "warn", "note", "pass"].index) and len(set(statuses)) == 4
    assert f"{statuses.count('fail')} reports: cannot be trusted" in (tmp_path / "out" / "index.qmd").read_text("utf-8")
    assert "[All reports](index.html)" in (tmp_path / "out" / "nhefs.qmd").read_text("utf-8")


def test_quarto_renders_the_gallery_as_a_project(sources):
    shutil.copy(ROOT / "reports_src" / "_quarto.yml", sources)
    (sources / "two.yml").unlink()
    quarto = find_quarto()
    done = subprocess.run(
        [quarto.executable, "render", sources], env=quarto.environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(
        "The first" in text_of(sources / "_site" / "generated" / name) for name in ("one.html", "one.pdf", "index.html")
    )
