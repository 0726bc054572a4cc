"""Each coefficient as fitted and under each remedy, and whether its conclusion changes."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from diagnostics.checks.consequences import SIGNIFICANT
from diagnostics.model import tables
from diagnostics.model.core import Model
from diagnostics.text.wording import agree, listing

AS_FITTED = "as fitted"
# A change of size counts when it exceeds both one standard error and this share of the estimate.
LARGE_CHANGE = 0.2
COLUMNS = ["remedy", "estimate", "std_error", "p_value", "conf_low", "conf_high", "comparable", "change", "changed"]


def sensitivity_table(model: Model, remedied: Mapping[str, Model]) -> pd.DataFrame:
    """One row for each coefficient and fit.

    `comparable` is 'fully', 'in sign' where the outcome is on another scale, or 'no' where the term means something
    else or is absent. Estimates that cannot be compared at all are left empty.
    """
    before = tables.coefficients(model)[list(tables.COEFFICIENT_COLUMNS)]
    parts = [before.assign(remedy=AS_FITTED, comparable="fully", change="", changed=False)]
    for label, other in remedied.items():
        after = tables.coefficients(other)[before.columns].reindex(before.index)
        comparable = np.array(list(_comparable(model, other)))
        comparable[after["estimate"].isna().to_numpy()] = "no"
        after[comparable == "no"] = np.nan
        change = [_change(*each) for each in zip(before.itertuples(), after.itertuples(), comparable, strict=True)]
        change = np.where(model.is_intercept & (model.parameters > 0), "", change).tolist()
        parts.append(
            after.assign(remedy=label, comparable=comparable, change=change, changed=[bool(c) for c in change])
        )
    table = pd.concat(parts)[COLUMNS]
    return table.iloc[np.argsort(before.index.get_indexer(table.index), kind="stable")]


def _comparable(model: Model, other: Model) -> Iterator[str]:
    ours, theirs = set(model.formula.terms), set(other.formula.terms)
    same_scale = model.formula.response == other.formula.response and model.family.link.name == other.family.link.name
    # Next to a new power or interaction of a variable, its coefficient is a slope at zero: another quantity.
    # Beside a centred partner it is still the average.
    reshaped = {
        name
        for product in theirs - ours
        for factor in product
        if len(product) == 1 or any(other.uncentred == other for other in product if other != factor)
        for name in factor.variables
    }
    kinds = ["fully" if same_scale and ours == theirs else "no"] * model.design.intercept
    for term in model.design.terms:
        kind = "no" if term.factors not in theirs or term.variables & reshaped else "fully" if same_scale else "in sign"
        kinds += [kind] * len(term.columns)
    return (kinds[column] for column in model.layout.columns)


def _change(before: pd.Series, after: pd.Series, comparable: str) -> str:
    if comparable == "no" or np.isnan(before.estimate):
        return ""
    was, now = before.p_value < SIGNIFICANT, after.p_value < SIGNIFICANT
    # A sign that was never established is no conclusion.
    if before.estimate * after.estimate < 0 and was and (now or np.isnan(after.p_value)):
        return "sign"
    if was != now and not np.isnan(after.p_value + before.p_value):
        return "loses significance" if was else "gains significance"
    shift = abs(after.estimate - before.estimate)
    large = shift > max(np.fmin(before.std_error, after.std_error), LARGE_CHANGE * abs(before.estimate))
    return "size" if was and large and comparable == "fully" else ""


def conclusions(table: pd.DataFrame, model: Model) -> str:
    """Which conclusions survive, in a sentence or two."""
    unread = ~model.in_question[model.layout.columns] if model.focus else model.is_intercept & (model.parameters > 0)
    table = table.drop(np.array(model.layout.names)[unread])
    fitted, tried = table[table["remedy"] == AS_FITTED], table[table["remedy"] != AS_FITTED]
    if tried.empty:
        return "No check calls for a remedy, so the conclusions stand as fitted."
    if fitted["estimate"].isna().all():
        return "The model as fitted has no finite estimates, so it supports no conclusion."
    compared = set(tried.index) - set(tried.index[tried["comparable"] == "no"])
    changed = tried[tried["changed"]]
    significant = list(fitted.index[fitted["p_value"] < SIGNIFICANT])
    survive = [name for name in significant if name in compared and name not in changed.index]
    sentences = []
    if survive:
        sentences.append(
            f"{listing(survive, limit=8)} {agree(survive, 'keeps its', 'keep their')} sign, "
            "significance and rough size "
            "under every remedy."
        )
    verbs = {"sign": "changes sign", "size": "changes in size"}
    clauses = []
    for change in ("sign", "loses significance", "gains significance", "size"):
        if names := list(dict.fromkeys(changed.index[changed["change"] == change])):
            changed = changed.drop(names)
            verb = verbs.get(change, change)
            clauses.append(f"{listing(names, limit=4)} {agree(names, verb, verb.replace('s ', ' ', 1))}")
    if clauses:
        sentences.append(f"Under some remedy, {'; '.join(clauses)}.")
    elif compared and not survive:
        sentences.append("No remedy changes a conclusion.")
    if uncompared := [name for name in significant if name not in compared and not tried.loc[[name], "changed"].any()]:
        sentences.append(
            f"A remedy reshapes or removes {listing(uncompared, limit=4)}, so {agree(uncompared, 'that', 'those')} "
            "cannot be read as fitted."
        )
    return " ".join(sentences) or "No coefficient keeps its meaning under the remedies, so none can be compared."
