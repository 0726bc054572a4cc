"""Finds the user's Quarto, or fetches a pinned build once into the user's cache."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from diagnostics.errors import DiagnosticsError
from diagnostics.runtime.leftovers import cleared_by

OLDEST = (1, 9)
PINNED = "1.9.38"
_TOOLS = {"DENO": "deno", "PANDOC": "pandoc", "ESBUILD": "esbuild", "TYPST": "typst", "DART_SASS": "sass"}


@dataclass(frozen=True)
class Quarto:
    executable: str
    version: str
    variables: Mapping[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        # Live Python cells, and scripts that call this command, should run where this package is installed.
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
        return {"QUARTO_PYTHON": sys.executable, **os.environ, **self.variables, "PATH": path}


def cache_folder() -> Path:
    return Path(os.environ.get("DIAGNOSTICS_CACHE") or user_cache_path("regression-diagnostics")).absolute()


def downloads_forbidden() -> bool:
    return os.environ.get("DIAGNOSTICS_NO_DOWNLOAD", "") not in ("", "0")


def find_quarto() -> Quarto:
    wanted = ".".join(map(str, OLDEST))
    if chosen := os.environ.get("DIAGNOSTICS_QUARTO"):
        if not (found := _recent(shutil.which(chosen))):
            raise DiagnosticsError(f"DIAGNOSTICS_QUARTO names {chosen!r}, which is not Quarto {wanted} or later.")
        return found
    # The extra [quarto] installs it beside Python, which need not be on the PATH.
    for folders in (None, sysconfig.get_path("scripts")):
        if found := _recent(shutil.which("quarto", path=folders)):
            return found
    prefix = cache_folder() / f"quarto-{PINNED}"
    if not prefix.is_dir():
        if downloads_forbidden():
            raise DiagnosticsError(
                f"Rendering needs Quarto {wanted} or later, and DIAGNOSTICS_NO_DOWNLOAD forbids fetching it. "
                "Install Quarto, or write the report as .qmd."
            )
        _fetch(prefix)
    return _in_prefix(prefix)


def _recent(executable: str | None) -> Quarto | None:
    if executable is None:
        return None
    try:
        said = subprocess.run([executable, "--version"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.match(r"(\d+)\.(\d+)\S*", said.strip())
    return (
        Quarto(os.path.abspath(executable), version[0])
        if version and (int(version[1]), int(version[2])) >= OLDEST
        else None
    )


def _in_prefix(prefix: Path) -> Quarto:
    """conda-forge's build finds its tools only through the variables that activating its environment would set."""
    root = prefix / "Library" if os.name == "nt" else prefix
    folders = os.pathsep.join(map(str, (root / "bin", prefix / "bin")))
    tools = {f"QUARTO_{key}": shutil.which(name, path=folders) for key, name in _TOOLS.items()}
    executable, plugin = shutil.which("quarto", path=folders), next(root.glob("lib/*deno_dom*"), None)
    if executable is None or None in tools.values():
        raise DiagnosticsError(
            f"The copy of Quarto in {prefix} is incomplete. Delete that folder to have it fetched again."
        )
    variables = tools | {
        # Builds for some processors lack this library, and Quarto then uses a slower parser of its own.
        "QUARTO_DENO_DOM": plugin,
        "QUARTO_SHARE_PATH": root / "share" / "quarto",
        "QUARTO_CONDA_PREFIX": root,
    }
    return Quarto(executable, PINNED, {name: str(value) for name, value in variables.items() if value})


def _fetch(prefix: Path) -> None:
    """Installs beside the final place and renames, so that the folder is either complete or absent."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from filelock import FileLock

    staging = prefix.with_name(f"{prefix.name}.partial")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_name(f"{prefix.name}.lock")):
            if prefix.is_dir():
                return
            print(
                f"Fetching Quarto {PINNED} from conda-forge into {prefix.parent} (about 120 MB, once).", file=sys.stderr
            )
            shutil.rmtree(staging, ignore_errors=True)
            # In a thread of its own, because a notebook already runs an event loop in this one.
            with cleared_by(partial(shutil.rmtree, staging, ignore_errors=True)), ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _install(staging, prefix)).result()
                (staging / "prefix").rename(prefix)
    except Exception as error:
        raise DiagnosticsError(
            f"Quarto could not be fetched: {error}. Try again, "
            f"or install Quarto {OLDEST[0]}.{OLDEST[1]} or later yourself."
        ) from error


async def _install(staging: Path, prefix: Path) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=staging / "index")
    records = await rattler.solve(
        ["conda-forge"], [f"quarto =={PINNED}"], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(
        records,
        staging / "prefix",
        cache_dir=staging / "packages",
        show_progress=False,
        alternative_target_prefix=prefix,
    )
