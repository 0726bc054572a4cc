"""Cox models of real cohorts, sampled and given placebos: python -m benchmarks.real.cohorts"""

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from benchmarks.real.populations import covers, samples
from benchmarks.real.tables import is_tuning, rng_for, table
from benchmarks.verdicts.study import markdown

SIZES = (200, 600)
# Each table is a population, and its own fit is the truth.
COHORTS = [
    ("survival/flchain", "Surv(futime, death) ~ age + sex + kappa"),
    ("survival/nafld1", "Surv(futime, status) ~ age + male + bmi"),
    ("survival/rotterdam", "Surv(dtime, death) ~ age + size + nodes + chemo"),
    ("survival/nwtco", "Surv(edrel, rel) ~ histol + stage + age"),
    ("survival/mgus2", "Surv(futime, death) ~ age + sex + hgb"),
    ("survival/colon", "Surv(time, status) ~ rx + nodes + extent"),
    ("KMsurv/std", "Surv(time, rinfct) ~ yschool + age + race"),
    ("KMsurv/pneumon", "Surv(chldage, hospital) ~ mthage + smoke + wmonth"),
    ("Ecdat/UnempDur", "Surv(spell, censor1) ~ ui + logwage + age"),
    ("wooldridge/recid", "Surv(durat, cens == 0) ~ priors + alcohol + age + black"),
    ("MASS/Aids2", "Surv(death - diag, status == 'D') ~ age + diag"),
    ("asaur/prostateSurvival", "Surv(survTime, status > 0) ~ grade + ageGroup"),
]
# The table, its outcome, and its clusters, half of which get the placebo.
CLUSTERS = [
    ("survival/cancer", "Surv(time, status)", "inst"),
    ("survival/cgd", "Surv(tstart, tstop, status)", "id"),
    ("survival/cgd", "Surv(tstart, tstop, status)", "center"),
    ("survival/diabetic", "Surv(time, status)", "id"),
    ("survival/colon", "Surv(time, status)", "id"),
    ("survival/retinopathy", "Surv(futime, status)", "id"),
    ("survival/rotterdam", "Surv(dtime, death)", "year"),
    ("MASS/Aids2", "Surv(death - diag, status == 'D')", "T.categ"),
]


def sampled(name, formula, replicates):
    whole = diagnostics.diagnose(table(name), formula, checks=[])
    frame, truth, found = whole.regression.sample.frame, whole.coefficients["estimate"], []
    for rows in (each for each in SIZES if each <= len(frame) / 2):
        for _, result in samples(frame, "cox", formula, rows, replicates):
            found += [(name, str(rows), not result.alarms, each) for each in covers(result, truth, rows / len(frame))]
    return pd.DataFrame(found, columns=["table", "rows", "no alarm", "covered"])


def with_placebos(name, outcome, cluster, replicates):
    frame, found = table(name).dropna(subset=cluster), []
    for replicate in range(replicates):
        every = np.asarray(frame[cluster].unique())
        treated = frame[cluster].isin(rng_for(name, cluster, replicate).choice(every, len(every) // 2, replace=False))
        result = diagnostics.diagnose(
            frame.assign(placebo=1 * treated), f"{outcome} ~ placebo", cluster=cluster, checks=["standard_errors"]
        )
        row = {
            "believed": not result.alarms,
            "classical": result.refit(covariance="classical").coefficients["p_value"].iloc[0] < 0.05,
        }
        for stage, each in ("diagnostics", result), ("mended", result.mend()):
            row[stage] = np.nan if each.alarms else each.coefficients["p_value"].iloc[0] < 0.05
        found.append(row)
    return pd.DataFrame(found, dtype=float).assign(table=f"{name} by {cluster}")


@click.command()
@click.option("--tuning", is_flag=True, help="Run the half that the rules were set on.")
@click.option("--replicates", default=100, show_default=True)
@click.option("--by-table", is_flag=True)
def main(tuning, replicates, by_table):
    found = pd.concat(
        Parallel(-1)(delayed(sampled)(*each, replicates) for each in COHORTS if is_tuning(each[0]) == tuning)
    )
    found["covered with no alarm"] = found["covered"].where(found["no alarm"].astype(bool))
    shares = found.groupby(["rows", "table"][: 1 + by_table])[["covered", "no alarm", "covered with no alarm"]].mean()
    click.echo(f"{found['table'].nunique()} tables\n{markdown(shares.astype(float).reset_index())}\n")
    found = pd.concat(
        Parallel(-1)(delayed(with_placebos)(*each, 2 * replicates) for each in CLUSTERS if is_tuning(each[0]) == tuning)
    )
    click.echo(markdown(found.groupby("table").mean().reset_index()))


if __name__ == "__main__":
    main()
