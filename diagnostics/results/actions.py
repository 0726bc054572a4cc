"""What was done to get from one model to another, in words that anyone can act on."""

from collections.abc import Iterator

import numpy as np

from diagnostics.design.formula import AS_LABELS, Factor, sources_of
from diagnostics.design.naming import CURVES, function_of
from diagnostics.model.core import Model
from diagnostics.text.wording import agree, listing, rows_named

_OUTCOMES = {
    "log": "analyse {} on a logarithmic scale, so that effects are percentages",
    "sqrt": "analyse the square root of {}",
    "diff": "analyse the changes in {} from one period to the next",
}
_FORMS = {
    **dict.fromkeys(CURVES, "let {} follow a curve"),
    **dict.fromkeys(AS_LABELS, "treat {} as categories"),
    **dict.fromkeys(("log", "log1p"), "take the logarithm of {}"),
    "sqrt": "take the square root of {}",
    "during": "give {} a hazard ratio for each period of the follow-up",
}
_FAMILIES = {
    "negative_binomial": "counts that vary widely",
    "quasi_poisson": "counts and amounts",
    "gamma": "skewed amounts",
    "tweedie": "amounts with zeros",
    "fractional": "shares",
    "beta": "shares",
    "ordinal": "ordered classes",
    "multinomial": "classes without an order",
}
_ESTIMATORS = {
    "wls": "give less weight to the rows that scatter more (weighted least squares)",
    "ar1": "model how each period follows the one before (AR(1) errors)",
    "huber": "give less weight to stray rows (Huber's fit)",
    "lad": "model the median, which stray rows hardly move",
    "firth": "use a fit that holds up with few events (Firth's)",
    "zero_inflated": "allow for rows that are always zero",
    "ridge": "shrink the effects towards zero (ridge regression)",
}
_ERRORS = {
    "cluster": "use intervals that allow for related rows (cluster-robust)",
    "newey_west": "use intervals that allow for each period resembling the last (Newey-West)",
    "bootstrap": "take the intervals from resampling the data (bootstrap)",
    "design": "use intervals that follow the survey's design",
}
_ROBUST = "use intervals that hold when the scatter is uneven (robust errors)"


def _columns(model: Model, *factors: Factor) -> list[str]:
    return [model.named.column(name) for name in dict.fromkeys(sources_of(n for f in factors for n in f.variables))]


def _of_the_terms(before: Model, after: Model) -> Iterator[str]:
    old, new = before.formula, after.formula
    had, has = (sources_of(each.predictors) for each in (old, new))
    reshaped: dict[str, list[str]] = {}
    pairs = []
    for product in (each for each in new.terms if each not in old.terms):
        names = _columns(after, *product)
        if len(product) > 1:
            if not any(_columns(before, *each) == names for each in old.terms):
                pairs.append(names)
        elif not {*sources_of(product[0].variables)} <= {*had}:
            if product[0].name.startswith("group_mean("):
                yield f"adjust for the {after.named.factor(product[0])}"
                continue
            is_time = after.spec.order in sources_of(product[0].variables)
            yield "allow for a trend over time" if is_time else f"adjust for {listing(names)}"
        elif function_of(new.response) != "diff" or function_of(old.response) == "diff":
            words = _FORMS.get(function_of(product[0]) or "", "put {} on another scale")
            if any(function_of(each) in CURVES and each.variables == product[0].variables for each in old.factors):
                words = words.replace("a curve", "a more flexible curve")
            reshaped.setdefault(words, []).extend(names)
    yield from (words.format(listing(dict.fromkeys(names), 6)) for words, names in reshaped.items())
    for first in dict.fromkeys(names[0] for names in pairs):
        partners = dict.fromkeys(name for names in pairs if names[0] == first for name in names[1:])
        yield f"let the effect of {first} depend on {listing(partners) or 'its own size'}"
    if layers := _columns(after, *(each for each in new.strata if each not in old.strata)):
        yield f"compare only rows with the same {listing(layers)} (strata)"
    if dropped := [
        before.named.column(name) for name in dict.fromkeys(had) if name not in (*has, *new.strata_variables)
    ]:
        yield f"leave out {listing(dropped)}"


def _of_the_groups(before: Model, after: Model) -> Iterator[str]:
    for each in (each for each in after.formula.random if each not in before.formula.random):
        had = [term for own in before.formula.random if own.group == each.group for term in own.terms]
        slopes = _columns(after, *(factor for term in each.terms if term not in had for factor in term))
        is_new = all(own.group != each.group for own in before.formula.random)
        own = ["level"] * is_new + [f"effect of {listing(slopes)}"] * bool(slopes)
        kind = "" if before.is_mixed else " (a mixed model)"
        yield f"let each {' and '.join(_columns(after, *each.group))} have its own {' and '.join(own)}{kind}"


def actions(before: Model, after: Model) -> list[str]:
    """In the order in which they are best done. Each begins with a verb, in lower case."""
    old, new, found = before.spec, after.spec, []
    if new.cluster and new.cluster != old.cluster:
        found.append(f"treat rows with the same {after.named(new.cluster)} as related")
    if new.order and new.order != old.order:
        found.append(f"treat the rows as a series in {after.named(new.order)}")
    if new.weight_cap != old.weight_cap:
        found.append("limit the largest sampling weights")
    if new.class_weight != old.class_weight:
        found.append("give the classes equal weight")
    if new.repeated_rows != old.repeated_rows:
        found.append("keep one of each set of identical rows, if they are copies")
    if (new.drop_rows, new.drop_positions) != (old.drop_rows, old.drop_positions):
        rows = before.sample.labels(np.flatnonzero(~after.sample.used[before.sample.used]))
        found.append(
            f"check {rows_named(rows)} against the source, and compare the fit without {agree(rows, 'it', 'them')}"
        )
    if after.family.name != before.family.name:
        made_for = _FAMILIES.get(after.family.name)
        found.append(
            f"use a model made for {made_for} ({after.family.described.split(' ', 1)[1]})"
            if made_for
            else f"fit {after.family.described}"
        )
    elif (response := after.formula.response) != before.formula.response:
        words = _OUTCOMES.get(function_of(response) or "", "analyse {} on another scale")
        found.append(words.format(listing(_columns(after, response))))
    found += [*_of_the_groups(before, after), *_of_the_terms(before, after)]
    if freed := [after.named(name) for name in new.nonproportional if name not in old.nonproportional]:
        found.append(f"let the effect of {listing(freed)} differ from one class to the next")
    if new.missing != old.missing:
        found.append("fill in the missing values, so that no row is lost (multiple imputation)")
    if new.estimator != old.estimator:
        found.append(_ESTIMATORS.get(new.estimator, f"fit by {after.estimates.method}"))
    if new.covariance not in (old.covariance, None, "classical"):
        found.append(_ERRORS.get(str(new.covariance), _ROBUST))
    return found or [f"use {after.estimates.method}"]


def readable_label(label: str, before: Model, after: Model) -> str:
    """A remedy's label, unless that may be a piece of a formula."""
    if before.formula == after.formula:
        return label
    return "; ".join(action.split(", so that")[0] for action in actions(before, after))
