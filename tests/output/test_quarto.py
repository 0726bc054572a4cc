"""Finding Quarto, and fetching it."""

import asyncio
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest

from diagnostics import DiagnosticsError
from diagnostics.output.report import quarto
from tests.support import run


def script(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine without Quarto, where a fetch installs a stand-in and is counted."""
    fetches = []

    async def install(staging, prefix):
        fetches.append(prefix)
        for name in ("quarto", "deno", "pandoc", "esbuild", "typst", "sass", "../lib/deno_dom.so"):
            script(staging / "prefix" / "bin" / name, quarto.PINNED)
        await asyncio.sleep(0.1)
        if (tmp_path / "offline").exists():
            raise OSError("the connection broke")

    monkeypatch.setattr(quarto, "_install", install)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path / "scripts"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("DIAGNOSTICS_CACHE", str(tmp_path / "cache"))
    for name in ("DIAGNOSTICS_QUARTO", "DIAGNOSTICS_NO_DOWNLOAD"):
        monkeypatch.delenv(name, raising=False)
    return fetches


@pytest.mark.parametrize("folder", ["bin", "scripts"])
def test_the_users_quarto_is_used_if_recent(bare, tmp_path, folder):
    script(tmp_path / folder / "quarto", "1.10.2")
    assert quarto.find_quarto().version == "1.10.2" and not bare


def test_an_old_quarto_is_passed_over_and_one_fetch_serves_concurrent_runs(bare, tmp_path, capsys):
    script(tmp_path / "bin" / "quarto", "1.3.450")
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: quarto.find_quarto(), range(3)))
    assert len(bare) == 1 and {each.version for each in found} == {quarto.PINNED}
    assert capsys.readouterr().err.count("Fetching Quarto") == 1


def test_a_broken_fetch_leaves_nothing_broken(bare, tmp_path):
    (tmp_path / "offline").touch()
    with pytest.raises(DiagnosticsError, match="the connection broke"):
        quarto.find_quarto()
    (tmp_path / "offline").unlink()
    assert quarto.find_quarto().version == quarto.PINNED and len(bare) == 2


def test_the_download_can_be_forbidden(bare, monkeypatch):
    monkeypatch.setenv("DIAGNOSTICS_NO_DOWNLOAD", "1")
    with pytest.raises(DiagnosticsError, match="forbids"):
        quarto.find_quarto()
    assert not bare


def test_the_command_runs_the_real_quarto(capfd):
    assert run("quarto", "--version").exit_code == 0
    assert capfd.readouterr().out.strip() == quarto.find_quarto().version
