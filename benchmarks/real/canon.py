"""Textbook tables, against their published diagnoses: python -m benchmarks.real.canon

canon.csv is model-labelled. `fault` lists the checks of which one must raise an alarm, and is empty for a sound model.
`named` is the column at fault, or the rows, counted from 1.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

import diagnostics
from benchmarks.real.tables import is_tuning, table
from benchmarks.verdicts.peers import alarms_of
from benchmarks.verdicts.study import ABOUT_THE_DESIGN, PEERS, markdown

CANON = pd.read_csv(Path(__file__).with_suffix(".csv"), sep=";", keep_default_na=False)


def analysis(entry):
    """Its table with rows numbered from 1, its formula and its keywords."""
    frame = table(entry.table).set_axis(range(1, len(table(entry.table)) + 1))
    keywords = {"family": "linear"} | dict(pair.split("=") for pair in entry.keywords.split())
    return frame.eval(entry.prepare) if entry.prepare else frame, entry.formula, keywords


def finds(entry, alarms):
    if entry.fault:
        return bool(set(entry.fault.split()) & set(alarms))
    return not set(alarms) - set(ABOUT_THE_DESIGN)


def names(entry, result):
    """At least half of the published rows, and at least as many of them as of others."""
    if entry.fault == "influence":
        published, named = set(map(int, entry.named.split())), set(result.checks["influence"].statistics["rows"])
        return 2 * len(published & named) >= max(len(published), len(named))
    return not entry.named or entry.named in result.checks[entry.fault].terms


def run(entry, with_peers=False):
    frame, formula, keywords = analysis(entry)
    # The books diagnose a fit with its own errors.
    result = diagnostics.diagnose(frame, formula, covariance="classical", **keywords)
    alarms = [finding.id for finding in result.alarms]
    found = {"diagnostics": finds(entry, alarms) and names(entry, result), "the fault alone": finds(entry, alarms)}
    suits_peers = with_peers and result.family in ("linear", "logistic") and "trials" not in keywords
    for tool, verdicts in PEERS.items() if with_peers else ():
        found[tool] = finds(entry, alarms_of(verdicts, result, keywords)) if suits_peers else np.nan
    return found | {"alarms": ", ".join(alarms)}


@click.command()
@click.option("--tuning", is_flag=True, help="Run the half that the rules were set on.")
@click.option("--peers/--no-peers", "with_peers", default=True)
def main(tuning, with_peers):
    chosen = CANON[CANON["table"].map(is_tuning) == tuning]
    found = chosen.join(pd.DataFrame([run(entry, with_peers) for entry in chosen.itertuples()], chosen.index))
    right = found.drop(columns=[*CANON, "alarms"]).astype(float)
    kinds = found["fault"].str.split().str[0].fillna("sound")
    groups = {"all": right, "all that the peers can fit": right.dropna(), **dict(list(right.groupby(kinds)))}
    shares = pd.DataFrame([{"": kind, "models": len(own), **own.mean()} for kind, own in groups.items()])
    click.echo(markdown(shares) + "\n")
    click.echo(markdown(found.loc[~found["diagnostics"], ["table", "formula", "fault", "alarms"]]))


if __name__ == "__main__":
    main()
