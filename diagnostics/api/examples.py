"""Example data: small sets that ship with the package, and a catalogue of public files that are fetched."""

import logging
import os
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.output.report.quarto import cache_folder, downloads_forbidden


class UnavailableError(DiagnosticsError):
    """A file of the catalogue cannot be had here and now."""


def catalogue() -> dict[str, dict[str, Any]]:
    return tomllib.loads(resources.files("diagnostics.datasets").joinpath("catalogue.toml").read_text("utf-8"))


def example(name: str) -> Path:
    """The path of an example file. One from the catalogue comes from DIAGNOSTICS_DATA, or is fetched once."""
    bundled = {
        Path(file.name).stem: file
        for file in resources.files("diagnostics.datasets").iterdir()
        if file.name.endswith(".csv")
    }
    if name in bundled:
        return Path(str(bundled[name]))
    entries = catalogue()
    if name not in entries:
        raise unknown("example", name, [*sorted(bundled), *entries])
    import pooch

    entry, cache = entries[name], cache_folder() / "data"
    for folder in filter(None, (os.environ.get("DIAGNOSTICS_DATA"), str(cache))):
        for path in (Path(folder, entry["file"]), *Path(folder).glob(f"*/{entry['file']}")):
            if path.is_file() and pooch.file_hash(str(path)) == entry["sha256"]:
                return path
    advice = f"Put {entry['file']} (SHA-256 {entry['sha256'][:12]}…) in the folder that DIAGNOSTICS_DATA names."
    if downloads_forbidden():
        raise UnavailableError(
            f"The example {name!r} is not here, and DIAGNOSTICS_NO_DOWNLOAD forbids fetching it. {advice}"
        )
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(entry["url"], entry["sha256"], entry["file"], cache))
    except (OSError, ValueError) as error:
        cause = "it has changed" if type(error) is ValueError else "it could not be fetched"
        raise UnavailableError(f"The example {name!r} is not here, and at {entry['url']} {cause}. {advice}") from error
