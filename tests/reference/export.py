"""Writes the public tables that the R scripts here read: python -m tests.reference.export FOLDER"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.real.tables import table

if __name__ == "__main__":
    for listed in ("grouped.csv", "cox.csv"):
        for name in pd.read_csv(Path(__file__).with_name(listed))["table"]:
            table(name).to_csv(Path(sys.argv[1], f"{name.replace('/', '-')}.csv"), index=False)
