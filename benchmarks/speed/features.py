"""Times each reader, family and feature on tables of several shapes: python -m benchmarks.speed.features --help"""

import contextlib
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyreadstat

import diagnostics
from benchmarks.verdicts.study import markdown

SHAPES = {
    "500 × 8": (500, 8, 0),
    "200,000 × 12": (200_000, 12, 0),
    "5,000 × 500": (5000, 500, 0),
    "20,000 × 5 and 200 levels": (20_000, 5, 200),
}
WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "csv with decimal commas": partial(pd.DataFrame.to_csv, index=False, sep=";", decimal=","),
    "txt with spaces": partial(pd.DataFrame.to_csv, index=False, sep=" "),
    "gz": partial(pd.DataFrame.to_csv, index=False, compression={"method": "gzip", "compresslevel": 1}),
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
    "dta": partial(pd.DataFrame.to_stata, write_index=False),
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}
CHALLENGERS = (
    "polynomial model",
    "penalised model",
    "decision tree",
    "random forest",
    "k nearest neighbours",
    "support vector machine",
    "gradient boosting",
)


def draw(rows, columns, levels, seed=1):
    rng = np.random.default_rng(seed)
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
        "probit": 1 * (eta + rng.normal(size=rows) > 0),
    }


def of_a_result(family, frame, folder):
    """What can be asked of a fitted model."""
    yield "every table", lambda result: result.to_dict()
    yield "cross-validation", lambda result: result.validate().metrics
    yield "report", lambda result: result.report(folder / "report.html")
    if family not in ("linear", "logistic"):
        return
    yield "bootstrap validation", lambda result: result.validate("bootstrap").metrics
    yield "predict", lambda result: result.predict(frame)
    yield "marginal effects", lambda result: result.marginal_effects
    yield "selection by AIC", lambda result: result.refit(select="aic", checks=[])
    yield "forward selection by CV", lambda result: result.refit(select="cv", direction="forward", checks=[])
    for name in CHALLENGERS:
        yield name, lambda result, name=name: result.challengers(name)
    yield "all challengers", lambda result: result.challengers()


def methods(family, frame, y):
    """The remedies, each as the columns and keywords that it needs."""
    position = np.arange(len(y))
    rng = np.random.default_rng(0)
    if family in ("linear", "logistic"):
        yield "HC3 errors", {}, {"covariance": "HC3"}
        yield "clustered errors", {"site": position % 50}, {"covariance": "cluster", "cluster": "site"}
        yield "Newey-West errors", {"day": position}, {"covariance": "newey_west", "order": "day"}
        yield "bootstrap intervals", {}, {"covariance": "bootstrap"}
        gaps = {name: frame[name].mask(rng.random(len(y)) < 0.1) for name in frame.columns[:4]}
        yield "imputation", gaps, {"missing": "impute"}
        own = ("wls", "huber", "lad", "tls") if family == "linear" else ("firth",)
        for estimator in (*own, "ridge", "lasso", "elastic_net"):
            yield estimator, {}, {"estimator": estimator}
    if family == "linear":
        yield "ar1", {"day": position}, {"estimator": "ar1", "order": "day"}
        yield "percentage", {"y": y - y.min() + 1}, {"estimator": "percentage"}
    if family in ("poisson", "negative_binomial"):
        yield "zero_inflated", {"y": y * (rng.random(len(y)) < 0.7)}, {"estimator": "zero_inflated"}


def works(shape, seed, folder):
    """Each feature's name, what prepares its input, and the work that is timed."""
    frame, outcomes = draw(*shape, seed)
    for kind, write in WRITERS.items():

        def written(write=write, kind=kind):
            write(frame, path := folder / f"data.{kind.split()[0]}")
            return path

        yield f"read .{kind}", written, diagnostics.read
    for family, y in outcomes.items():
        data, diagnose = frame.assign(y=y), partial(diagnostics.diagnose, target="y", family=family)
        yield f"{family}: diagnose", data.copy, diagnose

        def saved(data=data):
            data.to_parquet(path := folder / "data.parquet")
            return path

        command = [sys.executable, "-m", "diagnostics", "check", "--target", "y", "--family", family]
        yield f"{family}: check, whole process", saved, partial(_run, command)
        fitted = cache(partial(diagnose, data))
        for name, feature in of_a_result(family, frame, folder):
            yield f"{family}: {name}", fitted, feature
        for name, columns, keywords in methods(family, frame, y):
            yield f"{family}: {name}", partial(data.assign, **columns), partial(diagnose, checks=[], **keywords)
        if family in ("linear", "logistic"):
            curved = cache(partial(diagnose, data.assign(x0=np.exp(data["x0"]))))
            yield f"{family}: remedies for a curve", curved, lambda result: result.sensitivity


def _run(command, path):
    subprocess.run([*command, path], capture_output=True, check=True)


def timed(work, given, limit):
    """In a copy of this process, so that one feature's results do not help the next, and any can be stopped."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run():
        os.setpgid(0, 0)
        started = time.perf_counter()
        try:
            work(given)
            sender.send(f"{time.perf_counter() - started:.2f}")
        except Exception as error:
            sender.send(f"failed: {error}")

    (process := context.Process(target=run)).start()
    said = receiver.recv() if receiver.poll(limit) else f"over {limit}"
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    return said


@click.command()
@click.option("--limit", default=60, show_default=True, help="Seconds after which a feature is given up.")
@click.option("--only", default="", help="A regular expression for the features' names.")
@click.option("--shape", "shapes", multiple=True, type=(int, int, int), help="Rows, numeric columns, and levels.")
@click.option("--seed", default=1, show_default=True)
def main(limit, only, shapes, seed):
    # Loaded here, so that no import is timed.
    import sklearn.linear_model  # noqa: F401
    import statsmodels.api  # noqa: F401

    table = {}
    with tempfile.TemporaryDirectory() as folder:
        for label, shape in ({" × ".join(map(str, each)): each for each in shapes} or SHAPES).items():
            for name, prepare, work in works(shape, seed, Path(folder)):
                if re.search(only, name):
                    table.setdefault(name, {})[label] = seconds = timed(work, prepare(), limit)
                    click.echo(f"{label}, {name}: {seconds}", err=True)
    click.echo(markdown(pd.DataFrame(table).T.rename_axis("Seconds").reset_index()))


if __name__ == "__main__":
    main()
