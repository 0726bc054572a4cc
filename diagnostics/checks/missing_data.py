"""Missing data: how many rows were lost, and were they like the others?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict
from diagnostics.checks.check import Check, Subject
from diagnostics.checks.dropout import dropout
from diagnostics.checks.grading import ALARM_P, Grade, Limits, grade
from diagnostics.data.table import is_labels
from diagnostics.model.core import Model
from diagnostics.model.incomplete import imputable_rows
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import variance
from diagnostics.text.wording import agree, count, fixed, listing, p_is, percent

# Shares of the rows. Below the first nothing can go far wrong; above the second the loss of precision alone matters.
NEGLIGIBLE_SHARE, WARN_SHARE_IF_DIFFERENT, WARN_SHARE = 0.02, 0.1, 0.3
# The standardised difference between lost and kept rows.
WARN_DIFFERENCE = 0.25
FEWEST_TO_COMPARE = 5


def _difference(column: pd.Series, lost: Array, kept: Array, cases: Array) -> tuple[float, float]:
    """The standardised difference of lost from kept rows (for labels, of the level that differs most), and its p."""
    known = column.notna().to_numpy()
    lost, kept = lost & known, kept & known
    sizes = np.array([cases @ lost, cases @ kept])
    if sizes.min() < FEWEST_TO_COMPARE:
        return np.nan, np.nan
    if is_labels(column):
        codes, levels = pd.factorize(column, sort=True)
        shares = (
            np.array([np.bincount(codes[rows], cases[rows], len(levels)) for rows in (lost, kept)]) / sizes[:, None]
        )
        pooled = sizes @ shares / sizes.sum()
        # A level too rare for the normal approximation is not compared.
        common = (np.minimum(pooled, 1 - pooled) * sizes.min() >= 2).nonzero()[0]
        differences = (shares[0] - shares[1])[common] / np.sqrt(pooled * (1 - pooled))[common]
    else:
        values = column.to_numpy(dtype=float)
        with np.errstate(all="ignore"):
            differences = np.array(
                [
                    np.subtract(*(np.average(values[rows], weights=cases[rows]) for rows in (lost, kept)))
                    / np.sqrt(variance(values[lost | kept], cases[lost | kept]))
                ]
            )
    if not np.isfinite(differences).any():
        return np.nan, np.nan
    largest = float(differences[np.abs(differences).argmax()])
    p = float(tails.two_sided_p(largest / np.sqrt((1 / sizes).sum())))
    return abs(largest) if is_labels(column) else largest, tails.bonferroni(p, max(len(differences) - 1, 1))


def _cases(model: Model) -> Array:
    """For each row of the table. One whose frequency is missing counts once."""
    frame, name = model.sample.table.frame, model.spec.frequencies
    return frame[name].fillna(1).to_numpy(dtype=float) if name else np.ones(len(frame))


def comparison(model: Model) -> pd.DataFrame:
    sample, cases = model.sample, _cases(model)
    names = [column for name in model.formula.variables for column in sample.table.columns_behind(name)]
    rows = [
        (
            int(np.sum(cases * sample.missing.get(name, 0))),
            *_difference(sample.table.frame[name], sample.incomplete, sample.used, cases),
        )
        for name in names
    ]
    return pd.DataFrame(rows, columns=["missing", "sd_difference", "p_value"], index=pd.Index(names, name="column"))


def examine(subject: Subject) -> Verdict:
    verdict, left = _lost_rows(subject.model), dropout(subject.model)
    if left is None:
        return verdict
    statistics = {**verdict.statistics, **left.statistics}
    if verdict.is_alarm:
        return replace(verdict, summary=f"{verdict.summary} {left.summary}", statistics=statistics)
    return replace(left, statistics=statistics, tables=verdict.tables)


def _lost_rows(model: Model) -> Verdict:
    sample = model.sample
    cases = _cases(model)
    lost = int(cases @ sample.incomplete)
    total = lost + model.n
    by_column = {
        name: int(cases @ mask) for name, mask in sorted(sample.missing.items(), key=lambda item: -(cases @ item[1]))
    }
    statistics: dict[str, Any] = {"rows_lost": lost, "share_lost": lost / total, "by_column": by_column, "rows": total}
    if earlier := sample.table.rows_lost_earlier:
        share = earlier / (total + earlier)
        summary = f"The fitted model dropped {count(earlier, 'incomplete row')} ({percent(share)})."
        advice = "Pass the data and the formula to compare them with the rest."
        return Verdict(Grade.REMARK, f"{summary} {advice}", (), {"rows_lost": earlier, "share_lost": share})
    if (inherited := sample.table.inherited).filled_in:
        rows, share = inherited.rows_filled_in, inherited.rows_filled_in / total
        gaps = listing((f"{name} ({lacking:,})" for name, lacking in inherited.filled_in.items()), limit=3)
        summary = (
            f"{rows:,} of {count(total, 'row')} ({percent(share)}) {agree(rows, 'lacks', 'lack')} {gaps}, which the "
            "pipeline fills in. Validation repeats that, but standard errors take the filled values as known."
        )
        filled = {"rows_filled_in": rows, "share_filled_in": share, "by_column": dict(inherited.filled_in)}
        return Verdict(Grade.REMARK, summary, (), statistics | filled)
    if lost == 0:
        return Verdict(Grade.CLEAR, f"All {count(total, 'row')} are complete in the columns used.", (), statistics)
    table = comparison(model)
    tested = table.dropna()
    differing = tested[tested["p_value"] * len(tested) < ALARM_P]
    differing = differing.loc[differing["sd_difference"].abs().sort_values(ascending=False).index]
    large = differing[differing["sd_difference"].abs() >= WARN_DIFFERENCE]
    recoverable = int(cases @ (imputable_rows(sample, model.spec) & sample.incomplete))
    verdict = partial(
        Verdict, statistics=statistics, tables=lambda: {"lost_rows": table}, proposals=partial(_proposals, model)
    )
    gaps = listing((f"{name} ({rows:,})" for name, rows in by_column.items()), limit=3)
    summary = (
        f"{lost:,} of {count(total, 'row')} ({percent(lost / total)}) {agree(lost, 'is', 'are')} lost for "
        f"lack of {gaps}"
    )
    if len(differing):
        name, size = differing.index[0], differing["sd_difference"].iloc[0]
        how = (
            "differ in"
            if sample.table.frame[name].nunique() == 2 or is_labels(sample.table.frame[name])
            else f"have {'higher' if size > 0 else 'lower'}"
        )
        slightly = "" if len(large) else ", which is slight"
        statistics |= {"sd_difference": size, "adjusted_p": tails.bonferroni(differing["p_value"].iloc[0], len(tested))}
        evidence = p_is(statistics["adjusted_p"])
        summary += f". They {how} {name} (by {fixed(abs(size))} SD, {evidence}){slightly}"
    elif len(tested):
        summary += "; they do not differ detectably from the rows used"
    share = recoverable / total
    limits = (
        Limits(WARN_SHARE_IF_DIFFERENT, note=0)
        if len(large)
        else Limits(WARN_SHARE, note=0 if lost / total >= NEGLIGIBLE_SHARE else np.inf)
    )
    if (level := grade(share, limits)).is_alarm:
        statistics["error_change"] = np.sqrt(1 + recoverable / model.n) - 1
        widened = percent(statistics["error_change"])
        effect = "the rows used are not a random sample, and " if len(large) else ""
        summary += f", so {effect}standard errors are up to {widened} wider than with all rows."
        summary = summary.replace("used, so standard", "used, but standard").replace("slight, so", "slight, but")
        alarm = verdict(
            level, summary, tuple(name for name in by_column if name in model.formula.predictors), size=share
        )
        if model.spec.missing == "impute":
            return alarm.allowed_for(
                "The estimates here use multiple imputation; the other checks use the complete rows."
            )
        return alarm
    if lost - recoverable >= WARN_SHARE_IF_DIFFERENT * total:
        summary += (
            ". Rows without an outcome cannot be recovered; the fit is biased if the outcome itself made them missing"
        )
    return verdict(level, f"{summary}.")


def _proposals(model: Model) -> Iterator[Proposal]:
    text = "Use multiple imputation, which keeps the incomplete rows and assumes that they are missing at random."
    separation = model.diverged
    if separation and separation.complete and not separation.jointly:
        # More rows cannot help while one term tells the outcome.
        formula = model.formula.with_terms(
            term.factors for term in model.design.terms if term.name not in separation.terms
        )
        without = f"without {listing(separation.terms)}"
        changes = {"formula": str(formula), "missing": "impute"}
        yield Proposal(f"multiple imputation, {without}", f"Refit {without}. {text}", changes)
    else:
        yield Proposal("multiple imputation", text, {"missing": "impute"})
    changes = {"missing": "impute", "estimator": "firth"}
    yield Proposal("multiple imputation with Firth's fit", f"Use Firth's fit. {text}", changes, last_resort=True)


CHECK = Check(
    "Missing data",
    "the rows with missing values may differ from the rest",
    examine,
    captions={"lost_rows": "Missing values by column, and how the lost rows differ from those used."},
    follows_the_fit=False,
)
