"""Mixed models with one planted fault, or none: python -m benchmarks.verdicts.grouped"""

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import diagnostics
from benchmarks.verdicts.study import markdown

FORMULA = "y ~ x + z + (1 | g)"
FAMILIES = ("linear", "logistic", "poisson", "negative_binomial")
# Each fault, and the check that should name it.
FAULTS = {
    "none": None,
    "slopes differ": "random_effects",
    "within is not between": "random_effects",
    "curve within": "linearity",
    "curve between": "linearity",
    "one group": "influence",
    "a crossed factor": "independence",
}


def simulate(family, fault, groups, size, seed):
    """x varies within groups, and z only between them."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), size)
    level, z, effect = rng.normal(size=(3, groups))[:, g]
    x, site = 0.6 * level + 0.8 * rng.normal(size=len(g)), rng.integers(12, size=len(g))
    x += (fault == "a crossed factor") * rng.normal(size=12)[site]
    eta = 0.4 * x + 0.3 * z + 0.6 * effect
    eta += {
        "slopes differ": 0.5 * rng.normal(size=groups)[g] * x,
        "within is not between": -1.2 * level,
        "curve within": -0.35 * x**2,
        "curve between": -0.6 * z**2,
        "one group": (g == z.argmax() // size) * 5.0,
        "a crossed factor": 0.6 * rng.normal(size=12)[site],
    }.get(fault, 0)
    y = {
        "linear": lambda: eta + rng.normal(size=len(g)),
        "logistic": lambda: 1 * (rng.random(len(g)) < special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.negative_binomial(2, 2 / (2 + np.exp(1 + eta))),
    }[family]()
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "site": site})


def run(family, fault, groups, size, replicates):
    found = [
        [
            each.id
            for each in diagnostics.diagnose(simulate(family, fault, groups, size, seed), FORMULA, family=family).alarms
        ]
        for seed in range(replicates)
    ]
    others = pd.Series([name for each in found for name in each if name != FAULTS[fault]], dtype=str).value_counts()
    return {
        "fault": fault,
        "family": family,
        "layout": f"{groups} × {size}",
        "named": np.mean([FAULTS[fault] in each for each in found]) if FAULTS[fault] else np.nan,
        "any alarm": np.mean([bool(each) for each in found]),
        "other alarms": ", ".join(f"{name} {runs / replicates:.0%}" for name, runs in others.head(3).items()),
    }


@click.command()
@click.option("--replicates", default=100, show_default=True)
@click.option("--only", default="", help="Part of a fault's name.")
def main(replicates, only):
    tasks = [
        (each, fault, *layout)
        for fault in FAULTS
        if only in fault
        for each in FAMILIES
        for layout in ((30, 30), (300, 4))
    ]
    click.echo(markdown(pd.DataFrame(Parallel(-1)(delayed(run)(*each, replicates) for each in tasks))))


if __name__ == "__main__":
    main()
