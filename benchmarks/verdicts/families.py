"""Verdicts on amounts, shares, grouped trials and surveys: python -m benchmarks.verdicts.families"""

import zlib

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from diagnostics.numerics.tails import expit


def _tweedie(rng, mean, noise):
    terms = rng.poisson(2 * np.sqrt(mean) / noise)
    return rng.gamma(np.maximum(terms, 1), noise * np.sqrt(mean) / 2) * (terms > 0)


def _beta(rng, eta, precision):
    return rng.beta(precision * expit(eta), precision * expit(-eta)).clip(1e-9, 1 - 1e-9)


# Each draws outcomes for a linear predictor. `noise` multiplies each row's variance.
OUTCOMES = {
    "gamma": lambda rng, eta, noise: rng.gamma(3 / noise, np.exp(eta) * noise / 3),
    "tweedie": lambda rng, eta, noise: _tweedie(rng, np.exp(eta), noise),
    "quasi_poisson": lambda rng, eta, noise: rng.gamma(np.exp(eta + 1) / noise, noise),
    "beta": lambda rng, eta, noise: _beta(rng, eta, 21 / noise - 1),
    "fractional": lambda rng, eta, noise: rng.binomial(n := np.round(12 / noise).astype(int), expit(eta)) / n,
    "trials": lambda rng, eta, noise: rng.binomial(20, _beta(rng, eta, 19 / np.maximum(noise - 1, 1e-6))),
    "linear survey": lambda rng, eta, noise: eta + rng.normal(size=len(eta)) * np.sqrt(noise) / 2,
    "logistic survey": lambda rng, eta, noise: rng.binomial(1, expit(eta)),
    "poisson survey": lambda rng, eta, noise: rng.poisson(np.exp(eta)),
}
ABOUT_THE_DESIGN = {"sampling_weights", "sample_size"}
FAULTS = {"none": None, "curve": "linearity", "variance": "variance_function", "bad rows": "influence"}


def draw(kind, fault, n, seed):
    """A frame with the outcome y, and the keywords for it."""
    rng = np.random.default_rng([zlib.crc32(f"{kind}{fault}{n}".encode()), seed])
    frame = pd.DataFrame({"a": rng.normal(size=n), "b": rng.uniform(-1.7, 1.7, n), "g": rng.choice(list("pqr"), n)})
    eta = (0.5 * frame["a"] - 0.3 * frame["b"] + 0.4 * (frame["g"] == "q")).to_numpy(copy=True)
    eta += 0.6 * (frame["b"].to_numpy() ** 2 - 1) * (fault == "curve")
    noise = np.where(frame["b"] > 0, 6.0, 1.0) if fault == "variance" else np.ones(n)
    keywords = {"trials": "n"} if kind == "trials" else {"family": kind.removesuffix(" survey")}
    if kind.endswith("survey"):
        frame = frame.assign(w=np.exp(0.7 * rng.normal(size=n) + 0.3 * frame["a"]), unit=np.arange(n) % 60)
        frame, eta = frame.assign(stratum=frame["unit"] % 15), eta + rng.normal(0, 0.15, 60)[frame["unit"]]
        keywords |= {"sampling_weights": "w", "strata": "stratum", "cluster": "unit"}
    frame = frame.assign(n=20, y=1.0 * OUTCOMES[kind](rng, eta, noise))
    if fault == "bad rows":
        # The lowest predictor gets the highest outcome, as if two entries had been swapped and one mistyped.
        bad = frame["a"].nsmallest(max(n // 150, 1)).index
        bounded = kind in ("beta", "fractional", "trials", "logistic survey")
        frame.loc[bad, "a"] -= 2
        frame.loc[bad, "y"] = frame["y"].max() * (1 if bounded else 5)
    return frame, keywords


def rates(kind, fault, n, replicates):
    wanted = "independence" if (kind, fault) == ("trials", "variance") else FAULTS[fault]
    found = []
    for seed in range(replicates):
        frame, keywords = draw(kind, fault, n, seed)
        result = diagnostics.diagnose(frame, "y ~ a + b + g", **keywords)
        alarms = (
            {finding.id for finding in result.alarms} - ABOUT_THE_DESIGN - ({"standard_errors"} if wanted else set())
        )
        covered = result.coefficients.at["a", "conf_low"] < 0.5 < result.coefficients.at["a", "conf_high"]
        found.append(
            (
                wanted in alarms,
                bool(wanted) and result.checks[wanted].status == "pass",
                bool(alarms - {wanted}),
                covered,
            )
        )
    named, passed, other, covered = np.mean(found, axis=0)
    return kind, fault, n, *((named, passed) if wanted else (np.nan, np.nan)), other, np.nan if wanted else covered


@click.command()
@click.option("--replicates", default=200, show_default=True)
def main(replicates):
    cells = [(kind, fault, n) for kind in OUTCOMES for fault in FAULTS for n in (150, 1500)]
    cells = [cell for cell in cells if not (cell[0].endswith("survey") and cell[1] == "variance")]
    rows = Parallel(-1)(delayed(rates)(*cell, replicates) for cell in cells)
    table = pd.DataFrame(rows, columns=["model", "fault", "rows", "named", "passed", "other alarm", "coverage"])
    click.echo(table.to_string(index=False, na_rep="", float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
