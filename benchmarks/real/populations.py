"""Where there is no alarm, do the intervals hold a real population's fit? python -m benchmarks.real.populations"""

import warnings

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from benchmarks.real.tables import is_tuning, rng_for, table
from benchmarks.verdicts.study import PEERS, markdown

SIZES = (50, 200, 600, 2000)
# A coefficient's own coverage is judged only on this many samples without an alarm.
FEWEST_SAMPLES = 40
MODELS = [
    ("AER/CPS1988", "linear", "wage ~ education + experience + smsa"),
    ("AER/CPS1988", "gamma", "wage ~ education + experience + parttime"),
    ("AER/CPSSW8", "linear", "earnings ~ gender + age + education"),
    ("AER/Fertility2", "logistic", "morekids ~ age + gender1 + hispanic"),
    ("AER/GSS7402", "poisson", "kids ~ age + education + siblings"),
    ("AER/HealthInsurance", "logistic", "insurance ~ age + married + selfemp + family"),
    ("AER/SmokeBan", "logistic", "smoker ~ ban + age + gender"),
    ("AER/SmokeBan", "probit", "ban ~ age + gender + hispanic"),
    ("carData/GSSvocab", "linear", "vocab ~ age + educ + gender + nativeBorn"),
    ("COUNT/rwm", "negative_binomial", "docvis ~ age + educ + hhninc"),
    ("COUNT/rwm", "linear", "hhninc ~ age + educ + docvis"),
    ("DAAG/cps1", "linear", "re78 ~ re75 + age + educ + marr"),
    ("DAAG/nassCDS", "logistic", "dead ~ seatbelt + frontal + ageOFocc"),
    ("Ecdat/BudgetFood", "linear", "wfood ~ totexp + age + size"),
    ("Ecdat/BudgetFood", "fractional", "wfood ~ totexp + age + size"),
    ("Ecdat/DoctorContacts", "negative_binomial", "mdu ~ ndisease + linc + age + sex"),
    ("Ecdat/HI", "linear", "whrswk ~ hhi + experience + kidslt6 + husby"),
    ("Ecdat/HI", "logistic", "whi ~ whrswk + husby + experience"),
    ("Ecdat/VietNamI", "quasi_poisson", "pharvis ~ lnhhexp + illness + illdays + insurance"),
    ("ggplot2/diamonds", "linear", "price ~ carat + depth + table"),
    ("ggplot2movies/movies", "linear", "rating ~ year + votes + Comedy + Drama"),
    ("ISLR/Default", "logistic", "default ~ balance + student"),
    ("mlmRev/Chem97", "ordinal", "score ~ gcsescore + gender + age"),
    ("mlmRev/Chem97", "linear", "gcsescore ~ gender + age"),
    ("modeldata/deliveries", "linear", "time_to_delivery ~ hour + distance + item_01"),
    ("modeldata/hotel_rates", "gamma", "avg_price_per_room ~ lead_time + adults + total_of_special_requests"),
    ("modeldata/lending_club", "logistic", "term ~ int_rate + annual_inc + funded_amnt"),
    ("modeldata/lending_club", "linear", "int_rate ~ term + revol_util + inq_last_12m"),
    ("mosaicData/TenMileRace", "linear", "net ~ age + sex"),
    ("openintro/loans_full_schema", "linear", "total_credit_limit ~ annual_income + open_credit_lines"),
    ("openintro/nycflights", "linear", "arr_delay ~ dep_delay + distance + hour"),
    ("openintro/yrbss", "linear", "weight ~ height + age + gender"),
    ("robustbase/NOxEmissions", "linear", "LNOx ~ LNOxEm + sqrtWS"),
    ("sampleSelection/nlswork", "linear", "ln_wage ~ grade + ttl_exp + tenure + south"),
    ("stevedata/Dee04", "logistic", "college ~ distance + female + hispanic"),
    ("stevedata/gss_wages", "gamma", "realrinc ~ age + prestg10 + gender"),
    ("stevedata/mm_nhis", "ordinal", "hlth ~ age + yedu + inc"),
    ("stevedata/TV16", "logistic", "votetrump ~ age + female + collegeed + ideo"),
    ("stevedata/TV16", "multinomial", "religimp ~ age + female"),
    ("wooldridge/alcohol", "logistic", "abuse ~ age + educ + married + famsize"),
    ("wooldridge/census2000", "linear", "lweekinc ~ educ + exper"),
    ("wooldridge/happiness", "poisson", "tvhours ~ educ + prestige + female"),
    ("wooldridge/k401ksubs", "logistic", "e401k ~ inc + nettfa + age + marr"),
    ("wooldridge/k401ksubs", "linear", "nettfa ~ inc + age + e401k"),
    ("wooldridge/labsup", "tweedie", "labinc ~ educ + age + kids + nonmomi"),
    ("wooldridge/labsup", "linear", "educ ~ agefstm + black + kids"),
]


def complete_rows(name, family, formula):
    frame = table(name)[formula.replace("~", "+").replace(" ", "").split("+")].dropna().reset_index(drop=True)
    if family == "logistic":
        # The peers need 0 and 1.
        frame.isetitem(0, pd.factorize(frame.iloc[:, 0], sort=True)[0])
    return frame


def population(name, family, formula):
    """Its complete rows, its slopes, and whether it is well behaved: without an alarm when taken whole."""
    frame = complete_rows(name, family, formula)
    whole = diagnostics.diagnose(frame, formula, family=family)
    # A curve that only the whole table's narrow intervals make harmful does not count against its samples.
    faults = (each.statistics.get("displacement", np.inf) > np.sqrt(len(frame) / max(SIZES)) for each in whole.alarms)
    return frame, whole.coefficients["estimate"][~whole.regression.is_intercept], not any(faults)


def samples(frame, family, formula, rows, replicates, **keywords):
    """Each sample that can be fitted, with its result."""
    for replicate in range(replicates):
        sample = frame.iloc[rng_for(formula, family, rows, replicate).choice(len(frame), rows, replace=False)]
        try:
            yield sample, diagnostics.diagnose(sample, formula, family=family, **keywords)
        except diagnostics.DiagnosticsError:
            continue


def covers(result, truth, sampled_share):
    """A sample that is a large part of its population lies nearer to it, which is undone here."""
    own = result.coefficients.reindex(truth.index)
    target = own["estimate"] + (truth - own["estimate"]) / np.sqrt(1 - sampled_share)
    return ((own["conf_low"] <= target) & (target <= own["conf_high"])).astype(float).where(own["conf_low"].notna())


def run(name, family, formula, replicates, with_peers):
    frame, truth, is_sound = population(name, family, formula)
    found = []
    for rows in SIZES:
        for sample, result in samples(frame, family, formula, rows, replicates):
            own = covers(result, truth, rows / len(frame))
            tools = {"diagnostics": (not result.alarms, own)}
            if with_peers:
                robust = covers(result.refit(covariance="HC3", checks=[]), truth, rows / len(frame))
                tools |= {"no checks": (True, own), "always HC3": (True, robust)}
                for tool, verdicts in PEERS.items() if family in ("linear", "logistic") else ():
                    with warnings.catch_warnings(action="ignore"):
                        tools[tool] = not any(verdicts(sample, formula, family, {}).values()), own
            is_small = any(finding.id in ("sample_size", "separation") for finding in result.alarms)
            found += [
                (tool, f"{name}: {formula} ({family})", rows, is_sound, is_small, term, is_quiet, covered)
                for tool, (is_quiet, each) in tools.items()
                for term, covered in each.items()
            ]
    return pd.DataFrame(found, columns=["tool", "model", "rows", "sound", "small", "term", "quiet", "covered"])


def summary(found):
    quiet, shares = found[found["quiet"]], found.groupby(["model", "rows", "sound"], as_index=False)["quiet"].mean()
    each = quiet.groupby(["model", "rows", "term"])["covered"].agg(["mean", "count"])
    ample = found[found["sound"] & ~found["small"]]
    return pd.Series(
        {
            "Coverage where there is no alarm": quiet["covered"].mean(),
            "Coefficients covered under 85%": (each.loc[each["count"] >= FEWEST_SAMPLES, "mean"] < 0.85).mean(),
            "Samples with no alarm": shares["quiet"].mean(),
            "The same, of well-behaved populations": shares.loc[shares["sound"], "quiet"].mean(),
            "The same, unless too small or separated": ample.groupby(["model", "rows"])["quiet"].mean().mean(),
        }
    )


@click.command()
@click.option("--tuning", is_flag=True, help="Run the half that the rules were set on.")
@click.option("--replicates", default=100, show_default=True)
@click.option("--peers/--no-peers", "with_peers", default=True)
def main(tuning, replicates, with_peers):
    chosen = [each for each in MODELS if is_tuning(each[0]) == tuning]
    found = pd.concat(Parallel(-1)(delayed(run)(*each, replicates, with_peers) for each in chosen))
    click.echo(f"{len(chosen)} models, {found.loc[found['sound'], 'model'].nunique()} of them well behaved")
    for groups in (found.groupby("tool", sort=False), found[found["tool"] == "diagnostics"].groupby("rows")):
        shares = pd.DataFrame({name: summary(own) for name, own in groups})
        click.echo(markdown(shares.rename(columns=str).reset_index(names="")) + "\n")


if __name__ == "__main__":
    main()
