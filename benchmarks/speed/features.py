"""Times each family and each costly feature on tables of several shapes: python -m benchmarks.speed.features"""

import signal
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

import diagnostics
from benchmarks.verdicts.study import markdown

SHAPES = {
    "500 × 8": (500, 8, 0),
    "200,000 × 12": (200_000, 12, 0),
    "5,000 × 500": (5000, 500, 0),
    "20,000 × 5 and 200 levels": (20_000, 5, 200),
}
FEATURES = {
    "every table": lambda result: result.to_dict(),
    "cross-validation": lambda result: result.validate().metrics,
    "selection": lambda result: result.select(),
    "lasso": lambda result: result.refit(estimator="lasso", checks=[]),
    "bootstrap intervals": lambda result: result.refit(covariance="bootstrap", checks=[]),
    "Huber or Firth": lambda result: result.refit(
        estimator="huber" if result.family == "linear" else "firth", checks=[]
    ),
    "challengers": lambda result: result.challengers(),
}
WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "dta": pd.DataFrame.to_stata,
}


class OutOfTime(BaseException):
    """Not an Exception, which scikit-learn's searches would swallow."""


def _stop(*_):
    raise OutOfTime


def timed(work, limit):
    signal.signal(signal.SIGALRM, _stop)
    signal.alarm(limit)
    started = time.perf_counter()
    try:
        return work(), f"{time.perf_counter() - started:.2f}"
    except OutOfTime:
        return None, f"over {limit}"
    finally:
        signal.alarm(0)


def draw(rows, columns, levels):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    eta = frame.iloc[:, :5].sum(axis=1).to_numpy() / 2
    if levels:
        frame["group"] = pd.Categorical([f"g{code}" for code in rng.integers(levels, size=rows)])
    latent, mean = eta + rng.logistic(size=rows), np.exp(1 + eta / 3)
    return frame, {
        "linear": eta + rng.normal(size=rows),
        "logistic": 1 * (latent > 0),
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.negative_binomial(2, 2 / (2 + mean)),
        "ordinal": np.digitize(latent, [-1, 0, 1]),
        "multinomial": np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(rows, 3)), axis=1),
    }


def seconds(shape, limit, folder):
    frame, outcomes = draw(*shape)
    for kind, write in WRITERS.items():
        write(frame, path := folder / f"data.{kind}")
        yield f"read .{kind}", timed(partial(diagnostics.read, path), limit)[1]
    for family, y in outcomes.items():
        result, taken = timed(partial(diagnostics.diagnose, frame.assign(y=y), target="y", family=family), limit)
        yield f"{family}: diagnose", taken
        for name, feature in FEATURES.items() if result and family in ("linear", "logistic") else ():
            yield f"{family}: {name}", timed(partial(feature, result), limit)[1]


@click.command()
@click.option("--limit", default=15, help="Seconds after which a feature is given up.")
def main(limit):
    with tempfile.TemporaryDirectory() as folder:
        # Once over a tiny table, so that no import is timed.
        list(seconds((100, 5, 0), limit, Path(folder)))
        table = pd.DataFrame({name: dict(seconds(shape, limit, Path(folder))) for name, shape in SHAPES.items()})
    click.echo(markdown(table.fillna("–").rename_axis("Seconds").reset_index()))


if __name__ == "__main__":
    main()
