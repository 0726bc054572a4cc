"""Prints each dependency pinned to its floor, for `make test-oldest`."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
    print("\n".join(each.replace(">=", "==") for each in project["dependencies"]))
