"""Mixed and absorbed models of real groups, sampled by group and given placebos: python -m benchmarks.real.grouped"""

from functools import partial

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from benchmarks.real.placebos import CLUSTERS, PANELS, to_a_panel, to_clusters
from benchmarks.real.populations import covers
from benchmarks.real.tables import is_tuning, rng_for, table
from benchmarks.verdicts.study import markdown

GROUPS = (20, 80)
# The table, its groups, the family and the fixed part. Each gets random intercepts, and then absorbed effects.
POPULATIONS = [
    ("mlmRev/Chem97", "school", "linear", "score ~ gcsescore + gender"),
    ("mlmRev/egsingle", "childid", "linear", "math ~ year + female"),
    ("nlme/MathAchieve", "School", "linear", "MathAch ~ SES + Sex"),
    ("mlmRev/star", "tch", "linear", "math ~ ses + sx"),
    ("lme4/InstEval", "d", "linear", "y ~ service + lectage"),
    ("sampleSelection/nlswork", "idcode", "linear", "ln_wage ~ tenure + south"),
    ("wooldridge/wagepan", "nr", "linear", "lwage ~ exper + married"),
    ("wooldridge/airfare", "id", "linear", "lfare ~ concen + lpassen"),
    ("AER/PSID7682", "id", "linear", "weeks ~ experience + union"),
    ("Ecdat/LaborSupply", "id", "linear", "lnhr ~ lnwg + kids"),
    ("lme4/VerbAgg", "id", "logistic", "r2 ~ Anger + situ"),
    ("geepack/ohio", "id", "logistic", "resp ~ age + smoke"),
    ("mlmRev/guImmun", "comm", "logistic", "immun ~ kid2p + pcInd81"),
    ("Ecdat/Males", "nr", "logistic", "union ~ wage + school"),
    ("COUNT/rwm5yr", "id", "negative_binomial", "docvis ~ age + outwork"),
    ("COUNT/rwm5yr", "id", "poisson", "hospvis ~ age + outwork"),
    ("wooldridge/countymurders", "countyid", "poisson", "murders ~ lpopul + percblack"),
]


def as_asked(kind, fixed, group):
    formula = f"{fixed} | {group}" if "absorbed" in kind else f"{fixed} + (1 | {group})"
    return formula, {"cluster": group, "covariance": "cluster"} if "clustered" in kind else {}


def sampled(name, group, family, fixed, kind, replicates):
    """The truth is the same model of all the groups."""
    (formula, keywords), frame, found = as_asked(kind, fixed, group), table(name), []
    fit = partial(diagnostics.diagnose, formula=formula, family=family, **keywords)
    frame = frame[[group, *fixed.replace("~", "+").replace(" ", "").split("+")]].dropna()
    try:
        whole, every = fit(frame, checks=[]), frame[group].unique()
    except diagnostics.DiagnosticsError:
        return pd.DataFrame()
    truth = whole.coefficients["estimate"][~whole.regression.is_intercept].dropna()
    for size in (each for each in GROUPS if each <= len(every) / 2):
        for replicate in range(replicates):
            chosen = rng_for(name, size, replicate).choice(np.asarray(every), size, replace=False)
            try:
                result = fit(frame[frame[group].isin(chosen)])
            except diagnostics.DiagnosticsError:
                continue
            own = covers(result, truth, size / len(every))
            found += [(kind, name, str(size), term, not result.alarms, covered) for term, covered in own.items()]
    return pd.DataFrame(found, columns=["model", "table", "groups", "term", "no alarm", "covered"])


def placebo_designs():
    for treated, said in (None, "half"), (3, "three"):
        yield from (
            (f"clusters, {said} treated", "random intercepts", to_clusters, (*each, treated)) for each in CLUSTERS
        )
        for kind in ("random intercepts", "absorbed, clustered"):
            yield from ((f"panel, {said} treated", kind, to_a_panel, (*each, treated)) for each in PANELS)


def with_placebos(design, kind, give, arguments, replicates):
    found = []
    for replicate in range(replicates):
        frame, formula, keywords = give(rng_for(design, arguments, replicate), *arguments)
        group, is_absorbed = keywords.pop("cluster"), kind != "random intercepts"
        formula, more = as_asked(
            kind, formula.replace(f" + C({group})", "").replace(" + C(year)" * is_absorbed, ""), group
        )
        order = {"order": "year"} if give is to_a_panel else {}
        result = diagnostics.diagnose(
            frame, formula + " + year" * is_absorbed, focus="placebo", **keywords, **more, **order
        )
        row = {"all": result.coefficients.at["placebo", "p_value"] < 0.05}
        for stage, each in ("as fitted", result), ("mended", result.mend()):
            p = each.coefficients.at["placebo", "p_value"]
            row[f"{stage}, no alarm"] = is_quiet = np.isfinite(p) and not each.alarms
            row[stage] = p < 0.05 if is_quiet else np.nan
        found.append(row)
    return pd.DataFrame(found, dtype=float).assign(design=design, model=kind, table=arguments[0])


@click.command()
@click.option("--tuning", is_flag=True, help="Run the half that the rules were set on.")
@click.option("--replicates", default=100, show_default=True)
@click.option("--by-table", is_flag=True)
def main(tuning, replicates, by_table):
    chosen = [
        (*each, kind)
        for each in POPULATIONS
        if is_tuning(each[0]) == tuning
        for kind in ("random intercepts", "random intercepts, clustered", "absorbed, clustered")
    ]
    found = pd.concat(Parallel(-1)(delayed(sampled)(*each, replicates) for each in chosen))
    found["covered with no alarm"] = found["covered"].where(found["no alarm"].astype(bool))
    shares = found.groupby(["model", "groups", "table"][: 2 + by_table])[
        ["covered", "no alarm", "covered with no alarm"]
    ].mean()
    click.echo(f"{found['table'].nunique()} tables\n{markdown(shares.astype(float).reset_index())}\n")
    chosen = [each for each in placebo_designs() if is_tuning(each[3][0]) == tuning]
    found = pd.concat(Parallel(-1)(delayed(with_placebos)(*each, replicates) for each in chosen))
    click.echo(
        markdown(found.groupby(["design", "model", "table"][: 2 + by_table]).mean(numeric_only=True).reset_index())
    )


if __name__ == "__main__":
    main()
