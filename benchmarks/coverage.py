"""How often each metric's 95% interval holds the fitted model's true performance: python -m benchmarks.coverage

The truth is the performance, on 20,000 fresh rows, of the model fitted to the whole sample.
"""

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import diagnostics
from benchmarks.verdicts.study import markdown

FRESH_ROWS = 20_000


def draw(rng, family, rows):
    x = rng.normal(size=(rows, 4))
    eta = x @ [0.9, -0.6, 0.4, 0.0]
    outcomes = {
        "linear": lambda: eta + rng.normal(size=rows),
        "logistic": lambda: 1 * (rng.random(rows) < special.expit(eta - 0.8)),
        "poisson": lambda: rng.poisson(np.exp(1 + eta / 3)),
        "multinomial": lambda: (
            rng.random((rows, 1)) > special.softmax(np.outer(eta, [0, 1, -1]), axis=1).cumsum(axis=1)
        ).sum(axis=1),
    }
    return pd.DataFrame(x).add_prefix("x").assign(y=outcomes[family]())


def coverage(family, rows, runs):
    rng, held = np.random.default_rng(rows), []
    for _ in range(runs):
        result = diagnostics.diagnose(draw(rng, family, rows), target="y", family=family, checks=[])
        estimated, truth = result.prediction.metrics, result.validate(test=draw(rng, family, FRESH_ROWS)).measured
        held.append(
            {name: row["conf_low"] <= truth[name].estimate <= row["conf_high"] for name, row in estimated.iterrows()}
        )
    return pd.DataFrame(held).mean()


@click.command()
@click.option("--runs", default=300)
def main(runs):
    cases = [(family, rows) for family in ("linear", "logistic", "poisson", "multinomial") for rows in (100, 300, 2000)]
    found = Parallel(n_jobs=-1)(delayed(coverage)(*case, runs) for case in cases)
    table = pd.concat(dict(zip(cases, found, strict=True)), names=["family", "rows", "metric"]).unstack(
        "rows", sort=False
    )
    click.echo(markdown(table.add_suffix(" rows").reset_index()))


if __name__ == "__main__":
    main()
