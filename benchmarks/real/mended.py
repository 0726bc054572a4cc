"""Does the mended focus hold a real population's? python -m benchmarks.real.mended"""

import re
from functools import cache

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import diagnostics
from benchmarks.real.populations import MODELS, SIZES, complete_rows, samples
from benchmarks.real.tables import is_tuning
from benchmarks.verdicts.study import markdown
from diagnostics.model.focal import effects_of, sole_term, stated_values


def covered(final, whole, focus, sampled_share):
    """The truth is the mended model's form, fitted to the population, at the contrast that the sample states."""
    ours, theirs = final.regression, whole.regression
    values = None if sole_term(ours, focus) else stated_values(ours, focus)
    truths = {effect.contrast: effect.numbers(theirs)[0] for effect in effects_of(theirs, focus, values)}
    for effect in effects_of(ours, focus, values):
        estimate, _, _, low, high = effect.numbers(ours)
        target = estimate + (truths.get(effect.contrast, np.nan) - estimate) / np.sqrt(1 - sampled_share)
        yield float(low <= target <= high) if np.isfinite(low + target) else np.nan


def run(name, family, formula, replicates):
    frame, found = complete_rows(name, family, formula), []

    @cache
    def whole(formula, family):
        # A sample may lack the population's few zeros, and so have taken a logarithm.
        defined = (frame[re.findall(r"log\((\w+)\)", formula)] > 0).all(axis=1)
        return diagnostics.diagnose(frame[defined], formula, family=family, checks=[])

    for rows in SIZES:
        for replicate, (_, plain) in enumerate(samples(frame, family, formula, rows, replicates, checks=[])):
            # Each predictor has its turn.
            focus = frame.columns[1 + replicate % (frame.shape[1] - 1)]
            result = plain.refit(focus=focus, checks=None)
            for fit, each in ("as fitted", result), ("mended", result.mend()):
                held = pd.Series(covered(each, whole(each.formula, each.family), focus, rows / len(frame))).mean()
                found.append((fit, f"{name}: {formula} ({family})", rows, not each.alarms, held, each is not result))
    return pd.DataFrame(found, columns=["fit", "model", "rows", "quiet", "covered", "changed"])


def summary(found):
    return pd.Series(
        {
            "Coverage where there is no alarm": found.loc[found["quiet"], "covered"].mean(),
            "Coverage in all samples": found["covered"].mean(),
            "Samples with no alarm": found["quiet"].mean(),
            "Samples that mending changes": found["changed"].mean(),
        }
    )


@click.command()
@click.option("--tuning", is_flag=True, help="Run the half that the rules were set on.")
@click.option("--replicates", default=100, show_default=True)
@click.option("--by-model", is_flag=True)
def main(tuning, replicates, by_model):
    chosen = [each for each in MODELS if is_tuning(each[0]) == tuning]
    found = pd.concat(Parallel(-1)(delayed(run)(*each, replicates) for each in chosen))
    for groups in found.groupby("fit"), found[found["fit"] == "mended"].groupby("model" if by_model else "rows"):
        click.echo(
            markdown(pd.DataFrame({str(name): summary(own) for name, own in groups}).T.reset_index(names="")) + "\n"
        )


if __name__ == "__main__":
    main()
