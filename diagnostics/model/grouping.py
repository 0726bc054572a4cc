"""What a model with groups may be asked, which of its rows inform it, and when a factor is absorbed unasked."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from diagnostics.data import limits
from diagnostics.data.table import is_labels
from diagnostics.design.dependence import Dependence
from diagnostics.design.formula import AS_LABELS, Factor, Formula
from diagnostics.design.groups import Grouping, Groups, lies_within
from diagnostics.design.matrix import Design
from diagnostics.design.naming import function_of
from diagnostics.errors import DiagnosticsError
from diagnostics.families import FAMILIES
from diagnostics.families.base import Assumption, Family
from diagnostics.fitting.absorbed import uninformative
from diagnostics.fitting.estimator import Estimator
from diagnostics.fitting.problem import Problem
from diagnostics.model.sample import Sample
from diagnostics.numerics.arrays import Array
from diagnostics.spec import AS_FITTED, Spec
from diagnostics.text.wording import count, listing, quoted

ABSORBED_FROM = 200


def refusal(formula: Formula, family: Family, spec: Spec) -> str | None:
    """Why the groups do not go with the rest of the specification."""
    kind = "Random" if formula.random else "Absorbed"
    suited = [
        name for name, each in FAMILIES.items() if (each.takes_random_effects if formula.random else each.absorbs)
    ]
    if family.name not in suited:
        instead = "Declare the groups as `cluster`" if formula.random else "Use random effects, or write C(name)"
        return f"{kind} effects go with the families {listing(suited, 12)}, and not {family.name}. {instead}."
    others = {
        f"estimator={quoted(spec.estimator)}": spec.estimator != Estimator.name,
        "`select`": spec.select,
        "`class_weight`": spec.class_weight,
        f"covariance={quoted(spec.covariance)}": spec.covariance in ("bootstrap", AS_FITTED)
        or (formula.random and spec.covariance not in (None, "classical", "cluster", "CR1")),
        "a survey's design": formula.random and spec.is_survey,
    }
    return next((f"{kind} effects do not go with {what}." for what, is_given in others.items() if is_given), None)


def large_factors(sample: Sample, spec: Spec) -> list[Factor]:
    """Those of hundreds of levels that are only adjusted for."""
    formula = sample.formula
    if (
        formula.random
        or formula.times
        or not (formula.intercept or formula.absorbed)
        or sample.table.blocks
        or sample.table.aliases
    ):
        return []
    # A target's predictors are all of interest, unless their dummies could not even be fitted.
    is_asked = spec.explains or (spec.formula and not spec.predicts)
    found, fewest = [], ABSORBED_FROM if is_asked else limits.DESIGN_COLUMNS
    for factor in (term[0] for term in formula.terms if len(term) == 1 and len(sample.frame) >= fewest):
        name = (column := factor.straight_part).name
        is_a_factor = function_of(factor) in AS_LABELS or (
            factor.is_column and (name in spec.categorical or is_labels(sample.frame[name]))
        )
        is_alone = sum(name in each.variables for term in formula.terms for each in term) == 1
        if is_a_factor and column.is_column and is_alone and name not in formula.resolved(spec.focus):
            found += [factor] * (sample.frame[name].nunique() >= fewest)
    return found if len(found) < len(formula.terms) else []


def absorbing(formula: Formula, factors: list[Factor]) -> Formula:
    absorbed = tuple(dict.fromkeys([*formula.absorbed, *((each.straight_part,) for each in factors)]))
    terms = tuple(term for term in formula.terms if term[0] not in factors)
    return replace(formula, terms=terms, intercept=False, absorbed=absorbed)


def informative(sample: Sample, family: Family, y: Array, cases: Array | None) -> Sample:
    """Without the rows that an absorbed effect fits by itself."""
    groups = Groups.of(sample.formula, sample.frame, frozenset())
    assert groups is not None
    alone, separated = uninformative(groups, y, family, cases)  # type: ignore[arg-type]
    if (gone := alone | separated).all():
        names = listing(quoted(each.name) for each in groups.groupings)
        raise DiagnosticsError(f"The effects of {names} fit every row by themselves, so nothing is left to estimate.")
    if not gone.any():
        return sample
    kept = np.ones(len(sample.used), dtype=bool)
    kept[sample.positions[gone]] = False
    return replace(sample.among(kept), singletons=int(alone.sum()), separated=int(separated.sum()))


def related(dependence: Dependence, groups: Groups | None) -> Dependence:
    """Unless others are declared, a mixed model's clusters are its outermost groups."""
    if groups is None or groups.are_absorbed or dependence.cluster is not None:
        return dependence
    return replace(dependence, cluster=groups.outermost.codes)


def crosses_clusters(groups: Groups | None, dependence: Dependence) -> bool:
    """Whether random effects relate rows of different clusters, which clustered errors take to be independent."""
    is_mixed = groups is not None and not groups.are_absorbed
    return bool(
        is_mixed
        and groups
        and (dependence.crossed is not None or not groups.lie_within(dependence.clusters_for("This")))
    )


def _unidentified(each: Grouping, problem: Problem, design: Design) -> str | None:
    name, heads = quoted(each.name), problem.weights.heads
    rows = len(problem.y) if heads is None else heads.sum()
    if each.size < 2:
        return f"{name} has one value in the rows used, and a variance between groups needs several."
    if rows <= each.size * each.width and Assumption.COUNT_DISTRIBUTION not in problem.family.assumes:
        return (
            f"{name} has {count(each.size, 'group')} with {count(each.width, 'random effect')} each, and there "
            f"are only {count(rows, 'row')}, so those effects cannot be told from the rows' own errors."
        )
    if heads is None and each.size < rows and each.share_within(problem.y) < 1e-14:
        return f"The outcome is the same in all rows of each {name}. Keep one row of each, and fit no random effects."
    is_constant = each.share_within(each.z) < 1e-14
    if is_constant.sum() > 1:
        slope = each.names[np.flatnonzero(is_constant)[-1]]
        return f"{slope} does not vary within any {name}, so it cannot have a slope of its own in each."
    fixed = (axis for axis in design.axes if axis.levels and axis.terms and axis.distinct >= each.size)
    if is_constant.any() and (same := next((a for a in fixed if lies_within(a.values, each.codes)), None)):
        return f"{quoted(same.name)} gives each {name} an effect of its own, which leaves none to be random. Drop one."
    return None


def require_identified(problem: Problem) -> None:
    """Of random effects."""
    groupings = problem.groups.groupings if problem.groups and not problem.groups.are_absorbed else ()
    for each in groupings:
        if reason := _unidentified(each, problem, problem.design):
            raise DiagnosticsError(reason)
    for first, second in combinations(groupings, 2):
        if first.size == second.size and {*first.names} & {*second.names} and lies_within(first.codes, second.codes):
            raise DiagnosticsError(
                f"{quoted(first.name)} and {quoted(second.name)} make the same groups, so their variances cannot be "
                "told apart. Keep one."
            )
