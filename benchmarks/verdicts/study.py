"""Runs the study and prints its tables as Markdown: python -m benchmarks.verdicts.study --help"""

import warnings

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from benchmarks.verdicts import peers, scenarios

PEERS = {"usual tests": peers.usual_tests, "checkmodel": peers.checkmodel_tests}
# Checks of the design, not of an assumption: a small sound sample may rightly be called small.
ABOUT_THE_DESIGN = ("sample_size",)
# On a sound data set, each of these gives one verdict.
ASSUMPTIONS = (
    "linearity",
    "heteroskedasticity",
    "normality",
    "influence",
    "multicollinearity",
    "goodness_of_fit",
    "overdispersion",
    "zero_inflation",
    "proportional_odds",
    "standard_errors",
)


def judge(scenario, alarms, passes=()):
    """Whether the verdict is wrong (NaN if the tool has no such check), and whether any other check alarms."""
    others = [name for name, alarm in alarms.items() if alarm and name not in (scenario.check, *scenario.excused)]
    # A harmful fault of any kind may really put the standard errors out.
    is_faulty = scenario.truth in ("harmful", "faint") or scenario.excused
    others = [name for name in others if name != "standard_errors" or not is_faulty]
    stray = any(name not in ABOUT_THE_DESIGN for name in others)
    if scenario.truth == "sound":
        return np.mean([alarms[name] for name in ASSUMPTIONS if name in alarms]), bool(others)
    if scenario.check not in alarms:
        return np.nan, stray
    if scenario.truth == "faint":
        return scenario.check in passes, stray
    return bool(alarms[scenario.check]) != (scenario.truth == "harmful"), stray


def run_scenario(scenario, replicates, with_peers=False):
    rows = []
    for replicate in range(replicates):
        frame, formula, keywords = scenario.draw(replicate)
        # Errors that follow the design would allow for dependence, and leave no alarm to score.
        checks = diagnostics.diagnose(frame, formula, family=scenario.family, covariance="classical", **keywords).checks
        passes = [name for name, finding in checks.items() if finding.status == "pass"]
        wrong, stray = judge(scenario, {name: finding.is_alarm for name, finding in checks.items()}, passes)
        row = {"diagnostics": wrong, "other alarm": stray}
        for tool, verdicts in PEERS.items() if with_peers and scenario.family in ("linear", "logistic") else ():
            with warnings.catch_warnings(action="ignore"):
                alarms = verdicts(frame, formula, scenario.family, keywords)
            row[tool], row[f"{tool}, other alarm"] = judge(scenario, alarms, [n for n, a in alarms.items() if not a])
        rows.append(row)
    means = pd.DataFrame(rows, dtype=float).mean()
    return {
        "truth": scenario.truth,
        "check": scenario.check or "",
        "scenario": scenario.name,
        "runs": replicates,
        **means,
    }


def summary(table):
    """Every scenario counts alike, however many runs it had."""
    tools = [tool for tool in ("diagnostics", *PEERS) if tool in table]
    decidable, sound = table[table["truth"] != "faint"], table[table["truth"] == "sound"]
    strays = ["other alarm" if tool == "diagnostics" else f"{tool}, other alarm" for tool in tools]
    faulty = table[table["truth"].isin(["harmless", "harmful"])]
    rows = {
        "Wrong verdicts, all scenarios": decidable[tools].mean(),
        "False alarms at harmless departures": table.loc[table["truth"] == "harmless", tools].mean(),
        "Harmful faults missed": table.loc[table["truth"] == "harmful", tools].mean(),
        "Worst scenario": decidable[tools].max(),
        "Any alarm on sound data": sound[strays].mean().set_axis(tools),
        "Any alarm on sound data, worst scenario": sound[strays].max().set_axis(tools),
        "A fault sets off another check": faulty[strays].mean().set_axis(tools),
        "A pass where the sample is too small to tell": table.loc[table["truth"] == "faint", tools].mean(),
    }
    return pd.DataFrame(rows).T.rename_axis("").reset_index()


def markdown(table):
    def cell(value):
        return ("–" if np.isnan(value) else f"{value:.1%}") if isinstance(value, float) else str(value)

    lines = [table.columns, ["---"] * table.shape[1], *([cell(value) for value in row] for row in table.to_numpy())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@click.command()
@click.option("--tuning", is_flag=True, help="The scenarios that thresholds were set on, not the held-out ones.")
@click.option("--runs", default=200, help="Data sets per scenario; a tenth as many from 10,000 rows up.")
@click.option("--peers/--no-peers", "with_peers", default=True)
@click.option("--only", default="", help="Only scenarios whose truth, check or name holds this text.")
def main(tuning, runs, with_peers, only):
    chosen = [
        s for s in (scenarios.TUNING if tuning else scenarios.HELD_OUT) if only in f"{s.truth} {s.check} {s.name}"
    ]
    jobs = (delayed(run_scenario)(s, max(runs // 10, 1) if s.n >= 10_000 else runs, with_peers) for s in chosen)
    table = pd.DataFrame(Parallel(n_jobs=-1)(jobs))
    click.echo(markdown(summary(table)) + "\n")
    click.echo(markdown(table[[name for name in table if ", other" not in name]]))


if __name__ == "__main__":
    main()
