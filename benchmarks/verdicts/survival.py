"""Cox models with a harmless departure, a harmful fault or neither: python -m benchmarks.verdicts.survival"""

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from benchmarks.verdicts.study import markdown

FORMULA, HAZARDS = "Surv(time, event) ~ drug + x + z", "proportional_hazards"
# Each with its check, whether it is harmful, and its numbers of rows.
SCENARIOS = {
    "sound": (None, False, (100, 1000, 30_000)),
    "sound, with few events": (None, False, (2000,)),
    "sound, with tied times": (None, False, (1000,)),
    "slight drift": (HAZARDS, False, (1000, 50_000)),
    "slight curve": ("linearity", False, (50_000,)),
    "crossing hazards": (HAZARDS, True, (400, 4000)),
    "delayed effect": (HAZARDS, True, (1000,)),
    "fading slope": (HAZARDS, True, (1000,)),
    "crossing hazards, with few events": (HAZARDS, True, (5000,)),
    "curve": ("linearity", True, (500,)),
    "mistyped row": ("influence", True, (300,)),
    "shared frailty": ("independence", True, (1000,)),
    "a level without events": ("separation", True, (200,)),
}


def simulate(scenario, rows, seed):
    """Hazards are constant on each of twenty steps of time, from 0 to 1."""
    rng, clock = np.random.default_rng(seed), (np.arange(20) + 0.5) / 20
    (x, z), site = rng.normal(size=(2, rows, 1)), np.arange(rows)[:, None] // 25
    drug = rng.integers(2, size=rows)[site if scenario == "shared frailty" else np.arange(rows)[:, None]]
    more = {
        "slight drift": lambda: drug * 0.2 * (clock - 0.5),
        "slight curve": lambda: 0.04 * x**2,
        "crossing hazards": lambda: drug * (1.5 - 3 * clock),
        "delayed effect": lambda: drug * np.where(clock < 0.35, 0.5, -0.7),
        "fading slope": lambda: x * (0.5 - 1.2 * clock),
        "curve": lambda: 0.35 * z**2,
        "shared frailty": lambda: 0.7 * rng.normal(size=site.max() + 1)[site],
    }.get(scenario.split(",")[0], lambda: 0)()
    steps = (
        np.exp(-0.5 * drug + 0.5 * x - 0.3 * z + more + 0 * clock) * (0.05 if "few events" in scenario else 1.2) / 20
    )
    passed = ((rng.exponential(size=(rows, 1)) - (np.cumsum(steps, axis=1) - steps)) / steps).clip(0, 1)
    time, end = passed.mean(axis=1), np.minimum(rng.uniform(0.2, 2, rows), 1)
    frame = pd.DataFrame(np.hstack([drug, x, z, site]), columns=["drug", "x", "z", "site"])
    frame = frame.assign(time=np.minimum(time, end), event=1 * (time < end))
    if scenario == "mistyped row":
        frame.loc[frame["time"].idxmax(), "x"] = 25
    if scenario == "a level without events":
        frame["event"] *= 1 - frame["drug"]
    return frame.assign(time=np.ceil(frame["time"] * 12)) if "tied" in scenario else frame


def run(scenario, rows, replicates):
    check, is_harmful, _ = SCENARIOS[scenario]
    found = []
    for seed in range(replicates if rows < 10_000 else max(replicates // 10, 1)):
        result = diagnostics.diagnose(simulate(scenario, rows, seed), FORMULA)
        alarms, hazards = {each.id for each in result.alarms}, result.checks[HAZARDS]
        rejects = hazards.statistics.get("global_p", np.nan) < 0.05
        usual = rejects != is_harmful if check in (None, HAZARDS) else np.nan
        found.append(
            (
                (check in alarms if check else bool(alarms)) != is_harmful,
                usual,
                bool(alarms - {check}) if check else np.nan,
            )
        )
    return (
        scenario,
        f"{rows:,}",
        "harmful" if is_harmful else "harmless",
        *np.mean(np.array(found, dtype=float), axis=0),
    )


@click.command()
@click.option("--replicates", default=200, show_default=True)
def main(replicates):
    tasks = [(name, rows) for name, (*_, sizes) in SCENARIOS.items() for rows in sizes]
    found = Parallel(-1)(delayed(run)(*each, replicates) for each in tasks)
    columns = ["scenario", "rows", "truth", "we are wrong", "cox.zph is wrong", "another alarm"]
    click.echo(markdown(pd.DataFrame(found, columns=columns)))


if __name__ == "__main__":
    main()
