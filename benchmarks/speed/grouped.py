"""Mixed models and absorbed effects, beside R and pyfixest in one run: python -m benchmarks.speed.grouped --help"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import expit

import diagnostics
from benchmarks.real.tables import table
from benchmarks.speed.tables import seconds
from benchmarks.verdicts.study import markdown

TERMS = " + ".join(f"x{k}" for k in range(5))


def simulated(rows, groups, family):
    rng = np.random.default_rng(0)
    g, other, x = rng.integers(groups, size=rows), rng.integers(500, size=rows), rng.normal(size=(5, rows))
    eta = 0.2 * x.sum(axis=0) + 0.7 * rng.normal(size=groups)[g] + 0.3 * rng.normal(size=groups)[g] * x[0]
    y = {
        "linear": eta + rng.normal(size=rows),
        "logistic": rng.random(rows) < expit(eta),
        "poisson": rng.poisson(np.exp(eta)),
    }
    return pd.DataFrame({f"x{k}": each for k, each in enumerate(x)} | {"g": g, "other": other, "y": 1 * y[family]})


MODELS = {
    "10,000 rows, intercepts": (partial(simulated, 10_000, 500), "linear", f"y ~ {TERMS} + (1 | g)"),
    "100,000 rows, slopes": (partial(simulated, 100_000, 5000), "linear", f"y ~ {TERMS} + (x0 | g)"),
    "Chem97, nested": (lambda _: table("mlmRev/Chem97"), "linear", "score ~ gcsescore + gender + (1 | lea/school)"),
    "InstEval, crossed": (lambda _: table("lme4/InstEval"), "linear", "y ~ service + (1 | s) + (1 | d)"),
    "10,000 rows, logistic": (partial(simulated, 10_000, 500), "logistic", f"y ~ {TERMS} + (x0 | g)"),
    "10,000 rows, Poisson": (partial(simulated, 10_000, 500), "poisson", f"y ~ {TERMS} + (1 | g)"),
    "200,000 rows, absorbed": (partial(simulated, 200_000, 20_000), "linear", f"y ~ {TERMS} | g + other"),
    "200,000 rows, absorbed, Poisson": (partial(simulated, 200_000, 20_000), "poisson", f"y ~ {TERMS} | g + other"),
}


def typical(work):
    """The median of three runs; or one, if it is long."""
    first = seconds(work)
    return first if first > 2 else statistics.median([first, seconds(work), seconds(work)])


def in_r(rscript, script, *arguments):
    said = subprocess.run(
        [rscript, Path(__file__).with_name(script), *map(str, arguments)], capture_output=True, text=True
    )
    return {name: float(time) for name, time in (line.split("=") for line in said.stdout.splitlines() if "=" in line)}


def by_pyfixest(frame, family, formula):
    import pyfixest

    return typical(partial(pyfixest.feols if family == "linear" else pyfixest.fepois, formula, frame, vcov="iid"))


def alone(module, *arguments):
    """In a process of its own, for its peak memory."""
    return subprocess.run([sys.executable, "-m", module, *arguments], capture_output=True, text=True).stdout.strip()


def with_memory(work):
    return f"{seconds(work):.3g} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"


@click.command()
@click.option("--rscript", default=shutil.which("Rscript"), help="R with lme4, glmmTMB, fixest and performance.")
@click.option("--peers/--no-peers", default=True)
@click.option("--million", metavar="FAMILY", help="Only a million rows in 100,000 groups.")
def main(rscript, peers, million):
    if million:
        frame = simulated(1_000_000, 100_000, million)
        return click.echo(with_memory(partial(diagnostics.diagnose, frame, f"y ~ {TERMS} + (x0 | g)", family=million)))
    found = {}
    for name, (make, family, formula) in MODELS.items():
        ours = partial(diagnostics.diagnose, frame := make(family), formula, family=family)
        found[name] = {"our fit": typical(partial(ours, checks=[])), "our fit and verdicts": typical(ours)}
        if peers and "absorbed" in name:
            found[name]["pyfixest"] = by_pyfixest(frame, family, formula)
        if peers and rscript:
            with tempfile.TemporaryDirectory() as folder:
                frame.to_csv(path := Path(folder, "data.csv"), index=False)
                found[name] |= in_r(rscript, "grouped.R", path, family, formula)
    times = pd.DataFrame(found).T.map("{:.2g}".format, na_action="ignore").fillna("–")
    click.echo(markdown(times.reset_index(names="Seconds")))
    for family in ("linear", "logistic"):
        click.echo(f"\nA million rows, {family}, with every verdict: {alone(__spec__.name, '--million', family)}")
    return None


if __name__ == "__main__":
    main()
