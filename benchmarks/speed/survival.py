"""Cox's model with every verdict, beside R in one run: python -m benchmarks.speed.survival --help"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

import diagnostics
from benchmarks.real.tables import table
from benchmarks.speed.grouped import alone, in_r, typical, with_memory
from benchmarks.verdicts.study import markdown

FORMULA = f"Surv(time, event) ~ {' + '.join(f'x{k}' for k in range(10))}"


def simulated(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10, rows))
    time, end = rng.exponential(np.exp(-0.2 * x[:5].sum(axis=0))), rng.exponential(1.5, rows)
    return pd.DataFrame(
        {f"x{k}": each for k, each in enumerate(x)} | {"time": np.minimum(time, end), "event": 1 * (time < end)}
    )


MODELS = {
    "100,000 × 10": (partial(simulated, 100_000), FORMULA),
    "nafld1": (partial(table, "survival/nafld1"), "Surv(futime, status) ~ age + male + bmi"),
    "veteran": (partial(table, "survival/veteran"), "Surv(time, status) ~ trt + celltype + karno"),
}


@click.command()
@click.option("--rscript", default=shutil.which("Rscript"), help="R with survival.")
@click.option("--million", is_flag=True, help="Only a million rows.")
def main(rscript, million):
    if million:
        return click.echo(with_memory(partial(diagnostics.diagnose, simulated(1_000_000), FORMULA)))
    found = {}
    for name, (make, formula) in MODELS.items():
        ours = partial(diagnostics.diagnose, frame := make(), formula)
        found[name] = {"our fit": typical(partial(ours, checks=[])), "our fit and verdicts": typical(ours)}
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder, "data.csv"), index=False)
            found[name] |= in_r(rscript, "survival.R", path, formula) if rscript else {}
    click.echo(markdown(pd.DataFrame(found).T.map("{:.2g}".format).reset_index(names="Seconds")))
    return click.echo(f"\nA million rows, with every verdict: {alone(__spec__.name, '--million')}")


if __name__ == "__main__":
    main()
