"""Random treatments, given to real clusters, panels and series: python -m benchmarks.real.placebos"""

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from benchmarks.real.tables import is_tuning, rng_for, table
from benchmarks.verdicts.peers import alarms_of
from benchmarks.verdicts.study import PEERS, markdown

# The table, its outcome and family, and its clusters.
CLUSTERS = [
    ("mlmRev/Exam", "normexam", "linear", "school"),
    ("nlme/MathAchieve", "MathAch", "linear", "School"),
    ("mlmRev/Contraception", "use", "logistic", "district"),
    ("lme4/grouseticks", "TICKS", "poisson", "LOCATION"),
    ("lme4/sleepstudy", "Reaction", "linear", "Subject"),
    ("lme4/cbpp", "incidence", "poisson", "herd"),
    ("MASS/bacteria", "y", "logistic", "ID"),
    ("datasets/ChickWeight", "weight", "linear", "Chick"),
    ("HSAUR/respiratory", "status", "logistic", "subject"),
]
# The table, its outcome, and its units. Each has a year.
PANELS = [
    ("causaldata/castle", "l_homicide", "sid"),
    ("plm/Produc", "unemp", "state"),
    ("plm/Grunfeld", "log(inv)", "firm"),
    ("AER/Fatalities", "log(fatal)", "state"),
    ("AER/Guns", "log(violent)", "state"),
    ("plm/Cigar", "sales", "state"),
    ("plm/Gasoline", "lgaspcar", "country"),
]
# The table and its outcome. The rows are in order of time.
SERIES = [
    ("AER/USMacroG", "unemp"),
    ("wooldridge/phillips", "inf"),
    ("wooldridge/barium", "lchnimp"),
    ("datasets/Nile", "value"),
    ("fpp2/uschange", "Consumption"),
    ("datasets/airquality", "Wind"),
    ("wooldridge/nyse", "return"),
    ("datasets/LakeHuron", "value"),
]


def _chosen(rng, units, treated):
    """`treated` is a number of units, or None for half of them."""
    every = units.unique()
    return units.isin(rng.choice(np.asarray(every), treated or len(every) // 2, replace=False))


def to_clusters(rng, name, outcome, family, cluster, treated):
    frame = table(name).assign(placebo=1 * _chosen(rng, table(name)[cluster], treated))
    return frame, f"{outcome} ~ placebo", {"family": family, "cluster": cluster}


def to_a_panel(rng, name, outcome, unit, treated):
    """A law from some year in the middle half onwards."""
    frame = table(name)
    since = frame["year"] >= frame["year"].quantile(rng.uniform(0.25, 0.75))
    frame = frame.assign(placebo=1 * (since & _chosen(rng, frame[unit], treated)))
    return frame, f"{outcome} ~ placebo + C({unit}) + C(year)", {"cluster": unit}


def to_a_series(rng, name, outcome, spell):
    """It is switched on and off at random, in spells of this mean length."""
    frame = table(name)[[outcome]]
    frame = frame.assign(step=np.arange(len(frame)), placebo=np.cumsum(rng.random(len(frame)) < 1 / spell) % 2)
    return frame, f"`{outcome}` ~ placebo", {"order": "step"}


def designs():
    for treated, said in (None, "half"), (3, "three"), (1, "one"):
        yield from ((f"clusters, {said} treated", to_clusters, (*each, treated)) for each in CLUSTERS)
        yield from ((f"panel, {said} treated", to_a_panel, (*each, treated)) for each in PANELS)
    for spell in (3, 15):
        yield from ((f"series, spells of {spell}", to_a_series, (*each, spell)) for each in SERIES)


def run(design, give, arguments, replicates, with_peers=False, with_mending=False):
    found, checks = [], ["standard_errors", "trend"]
    for replicate in range(replicates):
        frame, formula, keywords = give(rng_for(design, arguments, replicate), *arguments)
        result = diagnostics.diagnose(frame, formula, checks=checks, **keywords)
        p = result.coefficients.at["placebo", "p_value"]
        is_believed = np.isfinite(p) and not any("placebo" in finding.terms for finding in result.alarms)
        others = {"classical": "classical", "always HC3": "HC3"} | ({"CR1": "CR1"} if "cluster" in keywords else {})
        row = {"believed": is_believed, "diagnostics": p < 0.05 if is_believed else np.nan}
        if with_mending and frame["placebo"].nunique() > 1:
            final = result.refit(focus="placebo", checks=None).mend()
            row["mended, no alarm"] = not final.alarms and np.isfinite(final.focus["p_value"].iloc[-1])
            row["mended"] = final.focus["p_value"].iloc[-1] < 0.05 if row["mended, no alarm"] else np.nan
        for tool, covariance in others.items():
            row[tool] = result.refit(covariance=covariance, checks=[]).coefficients.at["placebo", "p_value"] < 0.05
        for tool, verdicts in (
            PEERS.items()
            if with_peers and frame["placebo"].nunique() > 1 and result.family in ("linear", "logistic")
            else ()
        ):
            row[f"{tool}, believed"] = not alarms_of(verdicts, result, keywords)
            row[tool] = row["classical"] if row[f"{tool}, believed"] else np.nan
        found.append(row)
    return pd.DataFrame(found, dtype=float).assign(design=design, table=arguments[0])


@click.command()
@click.option("--tuning", is_flag=True, help="Run the half that the rules were set on.")
@click.option("--replicates", default=200, show_default=True)
@click.option("--only", default="", help="Part of a design's name.")
@click.option("--by-table", is_flag=True)
@click.option("--peers/--no-peers", "with_peers", default=True)
@click.option("--mending/--no-mending", "with_mending", default=True)
def main(tuning, replicates, only, by_table, with_peers, with_mending):
    chosen = [each for each in designs() if is_tuning(each[2][0]) == tuning and only in each[0]]
    found = pd.concat(Parallel(-1)(delayed(run)(*each, replicates, with_peers, with_mending) for each in chosen))
    shares = found.groupby(["design", "table"][: 1 + by_table]).mean(numeric_only=True)
    click.echo(markdown(shares.reset_index()))


if __name__ == "__main__":
    main()
