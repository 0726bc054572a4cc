"""Times us beside the peers, with peak memory, and prints Markdown: python -m benchmarks.speed.run --help"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import expit

import diagnostics
from benchmarks.verdicts.study import markdown
from diagnostics.output.report.quarto import find_quarto

HERE = Path(__file__).parent
US = [sys.executable, "-m", "diagnostics"]
TOOLS = {
    "diagnostics": "ours",
    "diagnostics, with every table": "ours_with_tables",
    "checkmodel": "checkmodel",
    "statsmodels script": "statsmodels",
    "R script": None,
}


def columns(rows, family):
    """Twenty correlated positive predictors, and last the outcome."""
    rng = np.random.default_rng(0)
    common, eta = rng.normal(size=rows), np.zeros(rows)
    for k in range(20):
        x = rng.normal(size=rows) + 0.5 * common
        eta += 0.3 * (-1) ** k * x * (k % 5 > 0)
        yield 10 + x
    yield eta + rng.normal(size=rows) if family == "linear" else 1.0 * (rng.random(rows) < expit(eta))


def measured(command, **options):
    """What a command prints, its wall time, and its peak memory in GB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **options
    )
    said = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    return None if status else said, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def checks(folder, sizes, rscript, peers):
    table = {}
    for rows in sizes:
        for family in ("linear", "logistic"):
            with (folder / "data").open("wb") as file:
                for column in columns(rows, family):
                    column.tofile(file)
            for tool, function in TOOLS.items():
                if (tool != "diagnostics" and (rows > 1_000_000 or not peers)) or (function is None and not rscript):
                    continue
                start = (
                    [sys.executable, "-m", "benchmarks.speed.contestants", function]
                    if function
                    else [rscript, HERE / "battery.R"]
                )
                said, _, memory = measured([*start, family, folder / "data", 7 if rows <= 100_000 else 1])
                cell = f"{float(said):.3g} s, {memory:.2f} GB" if said else "failed"
                table.setdefault(f"{rows:,} rows, {family}", {})[tool] = cell
    return pd.DataFrame(table).T.fillna("–").rename_axis("20 predictors").reset_index()


def whole_processes(folder, rscript):
    framingham = diagnostics.example("framingham")
    commands = {
        "diagnostics --help": ([*US, "--help"], {}),
        "diagnostics check, Framingham": ([*US, "check", framingham, "--target", "TenYearCHD"], {}),
        "diagnostics report, Framingham, HTML": (
            [*US, "report", framingham, "--target", "TenYearCHD", "-o", folder],
            {},
        ),
    }
    if rscript:
        quarto = find_quarto()
        environment = quarto.environment() | {"BENCHMARK_DATA": str(framingham), "QUARTO_R": str(Path(rscript).parent)}
        command = [quarto.executable, "render", shutil.copy(HERE / "check_model.qmd", folder)]
        commands["R's check_model in Quarto, Framingham, HTML"] = (command, {"env": environment})
    for family in ("linear", "logistic"):
        *x, y = columns(1_000_000, family)
        pd.DataFrame({f"x{k}": column for k, column in enumerate(x)} | {"y": y}).to_parquet(
            path := folder / f"{family}.parquet"
        )
        commands[f"diagnostics report, 1,000,000 rows, {family}, HTML"] = (
            [*US, "report", path, "--target", "y", "-o", folder],
            {},
        )
    runs = {name: [] for name in commands}
    # In turns, so that a slow spell of the machine falls on all alike.
    for turn in range(9):
        for name, (command, options) in commands.items():
            if turn == 0 or "000" not in name:
                runs[name].append(measured(command, **options))
    rows = [
        (name, "failed" if own[0][0] is None else f"{statistics.median(run[1] for run in own):.3g} s")
        for name, own in runs.items()
    ]
    return pd.DataFrame(rows, columns=["Whole process", "Time"])


@click.command()
@click.option("--rows", multiple=True, type=int, default=[5000, 100_000, 1_000_000, 10_000_000], show_default=True)
@click.option(
    "--rscript", default=shutil.which("Rscript"), help="R with car, lmtest, sandwich, performance, see and rmarkdown."
)
@click.option("--peers/--no-peers", default=True)
@click.option("--reports/--no-reports", default=True)
def main(rows, rscript, peers, reports):
    with tempfile.TemporaryDirectory() as folder:
        click.echo(markdown(checks(Path(folder), rows, rscript, peers)))
        if reports:
            click.echo("\n" + markdown(whole_processes(Path(folder), rscript if peers else None)))


if __name__ == "__main__":
    main()
