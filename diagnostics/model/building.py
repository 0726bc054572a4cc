"""From a table and a specification to a fitted model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from diagnostics.data import limits
from diagnostics.data.table import Table
from diagnostics.data.weights import Weights, in_proportion
from diagnostics.design.encoding import Encoding
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.formula import Factor
from diagnostics.design.groups import Groups
from diagnostics.design.matrix import build_design, require_computable
from diagnostics.errors import DiagnosticsError
from diagnostics.families import choose_family
from diagnostics.families.base import Family
from diagnostics.families.outcome import Coding, Outcome
from diagnostics.fitting.estimator import Estimator
from diagnostics.fitting.estimators import estimator_for
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.resampling import Subset
from diagnostics.fitting.selection import search
from diagnostics.inference import imputation
from diagnostics.inference.estimation import Method
from diagnostics.model import grouping
from diagnostics.model.completing import completed_designs, is_chained, population
from diagnostics.model.core import Model, ModelOf
from diagnostics.model.incomplete import incomplete_design
from diagnostics.model.sample import Sample, choose_sample, crossed_column, outcome_in
from diagnostics.model.weighting import dependence_in, weights_in
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import orthonormalise
from diagnostics.runtime.progress import doing
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.spec import FAMILY_OPTIONS, Spec
from diagnostics.text.wording import count, listing, quoted

# Completed copies of the data are kept, to average effects over, until they have this many rows.
AVERAGED_ROWS = 5000
OF_THE_METHOD = ("covariance", "estimator", "missing", "auxiliary")
_INSTEAD = {
    "weights": " For repeated rows give `frequencies`, for successes `trials`, and for a survey `sampling_weights`.",
    "exposure": " Give `offset`, on the scale of its linear predictor.",
    "class_weight": " To give them up, add class_weight=None.",
}


@doing("Fitting")
@one_blas_thread()
def build_model(table: Table, spec: Spec, earlier: Model | None = None, among: Array | None = None) -> Model:
    """`earlier` lends its design and its fit, if only the method differs. `among` masks the rows that may be used."""
    sample = choose_sample(table.as_read, spec)
    if among is not None:
        sample = sample.among(among)
    sample = _with_absorbed(sample, spec)
    if spec.select is None:
        return _fitted(sample, spec, earlier if earlier and _has_the_same_fit(earlier, sample, spec) else None)
    plain = replace(spec, select=None, estimator=Estimator.name, covariance="classical", missing="drop")
    candidates = _fitted(sample, plain)
    found = search(candidates.problem.with_copies(candidates.fit), spec)
    # The rows stay those that all candidates were compared on.
    formula = sample.formula.with_terms(term.factors for term in found.terms)
    return replace(_fitted(replace(sample, formula=formula), spec), candidates=candidates, steps=found.steps)


@one_blas_thread()
def alone(model: Model, name: str, method: Model | None = None) -> Model:
    """The model of one predictor, on the rows that the estimates rest on. `method` gives other rows and errors."""
    formula = model.formula.with_terms(term.factors for term in model.design.terms if term.variables == {name})
    formula = replace(
        formula if formula.terms else formula.with_terms([(Factor.column(name),)]),
        intercept=not formula.times,
        absorbed=(),
        strata=(),
    )
    method, sample = method or model, model.sample
    spec = replace(method.spec, focus=(), select=None, missing="drop", nonproportional=())
    used = sample.used
    if method.imputed_rows is not None:
        lacking = (sample.missing[each] for each in sample.table.columns_behind(name) if each in sample.missing)
        used = np.isin(np.arange(len(used)), method.imputed_rows) & ~np.logical_or.reduce([sample.set_aside, *lacking])
    columns = tuple(dict.fromkeys([*sample.columns, *spec.roles]))
    return _fitted(replace(sample, formula=formula, columns=columns, used=used), spec)


def _with_absorbed(sample: Sample, spec: Spec) -> Sample:
    formula, factors = sample.formula, grouping.large_factors(sample, spec)
    if not (factors or formula.absorbed):
        return sample
    family, outcome = _family_and_outcome(sample, Encoding(formula, frozenset(spec.categorical)), spec)
    if grouping.refusal(absorbed := grouping.absorbing(formula, factors), family, spec):
        return sample
    return grouping.informative(
        replace(sample, formula=absorbed), family, outcome.y, weights_in(sample.frame, spec).cases
    )


def _has_the_same_fit(model: Model, sample: Sample, spec: Spec) -> bool:
    is_same = replace(spec, **{name: getattr(model.spec, name) for name in OF_THE_METHOD}) == model.spec
    is_plain = all(estimator_for(each).starts_plainly for each in (spec, model.spec))
    is_ours = model.start is not None and model.learner is None and model.users_fit is None
    return (
        is_same
        and is_plain
        and is_ours
        and sample.formula == model.formula
        and np.array_equal(sample.used, model.sample.used)
    )


def _fitted(sample: Sample, spec: Spec, same: Model | None = None) -> Model:
    table, weights = sample.table, same.weights if same else weights_in(sample.frame, spec)
    design = same.design if same else build_design(table, sample.frame, sample.formula, spec.categorical, weights.cases)
    family, outcome = _family_and_outcome(sample, design.encoding, spec)
    if design.groups and (reason := grouping.refusal(sample.formula, family, spec)):
        raise DiagnosticsError(reason)
    if design.spells:
        if spec.select:
            raise DiagnosticsError("`select` does not go with a Cox model. Compare chosen models with `compare`.")
        design = replace(
            design,
            spells=replace(design.spells, is_breslow=spec.ties == "breslow").until(
                spec.horizon, outcome.y, weights.cases
            ),
        )
    layout = family.layout(outcome, design, spec)
    dependence = grouping.related(
        dependence_in(table, sample.positions, spec, crossed_column(table, spec)), design.groups
    )
    is_crossed = grouping.crosses_clusters(design.groups, dependence)
    if is_crossed and spec.covariance not in (None, "classical"):
        raise DiagnosticsError(
            "Clustered errors need each random effect to lie within one cluster, and these cross them."
        )
    errors = spec.covariance or ("classical" if is_crossed else _as_in_coxph(spec, weights) if design.spells else None)
    method = Method.of(replace(spec, covariance=errors), family, sample.formula, table.inherited.errors)
    rows = design.x, outcome.y, design.offset, weights, dependence
    imputes = spec.missing == "impute" and bool(sample.incomplete.any())
    problem = Problem(
        spec,
        family,
        design,
        layout,
        outcome.labels,
        *rows,
        is_pooled=imputes,
        groups=design.groups,
        spells=design.spells,
    )
    _require_estimable(problem, sample)
    grouping.require_identified(problem)
    found = method.estimate(problem, same.start if same else None)
    start, solution = found.start, found.solution
    inputs = spec, sample, outcome, design, layout, weights, dependence, method
    model = ModelOf(
        *inputs,
        start.fit,
        solution.fit,
        start.separation,
        found.estimates,
        solution.tuning,
        solution.innovations,
        start=start,
    )
    return _imputed(model, same) if imputes else model


def _as_in_coxph(spec: Spec, weights: Weights) -> str | None:
    """Errors are robust for clusters, and for weights that cannot be counts."""
    is_weighted = weights.precision is not None and bool(np.any(weights.precision % 1))
    return "CR0" if (spec.cluster or is_weighted) and not spec.is_survey else None


def _family_and_outcome(sample: Sample, encoding: Encoding, spec: Spec) -> tuple[Family, Outcome]:
    response, value = sample.formula.response, outcome_in(sample.frame, encoding, spec)
    if not isinstance(value, Labels) and value.ndim > 1:
        raise DiagnosticsError(f"The outcome must be one column, and {response.code} gives {value.shape[1]}.")
    require_computable(response.name, value)
    levels, is_ordered = _levels(sample, spec, value)
    family = choose_family(spec, response.name, value, is_ordered, sample.formula).configured(spec)
    for option in FAMILY_OPTIONS:
        if getattr(spec, option) not in (None, ()) and option not in family.options:
            other = "`trials`" if spec.trials and "trials" in family.options else f"the {family.name} family"
            raise DiagnosticsError(f"`{option}` does not go with {other}.{_INSTEAD.get(option, '')}")
    outcome = family.encode(sample.formula.outcome.name, value, Coding(spec.event, levels, spec.reference))
    return family, replace(outcome, name=response.name)


def _levels(sample: Sample, spec: Spec, value: Value) -> tuple[tuple[str, ...] | None, bool]:
    """The outcome's classes in the order that the user or the file gave, and whether that order is a ranking."""
    response = sample.formula.response
    if spec.levels:
        present = Labels.of(value).levels
        if unlisted := [level for level in present if level not in spec.levels]:
            raise DiagnosticsError(
                f"`levels` lacks {listing(map(quoted, unlisted))}, which {quoted(response.name)} holds."
            )
        return tuple(level for level in spec.levels if level in present), True
    if not isinstance(value, Labels) or not response.is_column:
        return None, False
    column = sample.frame[response.name]
    if column.dtype.kind in "iuf":
        return value.levels, False
    chosen = response.name in sample.table.ordered
    return (value.levels, bool(column.cat.ordered)) if chosen else (None, False)


def incomplete_problem(model: Model) -> tuple[Problem, Array]:
    """Also the rows that lack only predictors, with NaN for those; and the positions of all in the table."""
    table, spec = model.sample.table, model.spec
    x, y, offset, rows = incomplete_design(model.sample, model.design, model.outcome, spec)
    weights = weights_in(table.frame[list(spec.roles)].iloc[rows], spec)
    groups = model.design.groups and Groups.of(model.formula, table.frame.iloc[rows], frozenset(spec.categorical))
    dependence = grouping.related(dependence_in(table, rows, spec, crossed_column(table, spec)), groups)
    spells, frame = model.design.spells, table.frame.iloc[rows]
    own = {"groups": groups, "spells": spells and spells.for_rows(frame).with_times_of(frame)}
    return replace(model.problem, x=x, y=y, offset=offset, weights=weights, dependence=dependence, **own), rows  # type: ignore[arg-type]


def _case_by_case(problem: Problem) -> tuple[Problem, Array]:
    """The cases of a row agree only in what is known of them, so each needs a draw of its own."""
    every, cases = np.arange(len(problem.y)), problem.weights.cases
    if cases is None:
        return problem, every
    advice = "Imputation draws each case's own values; use missing='drop'."
    limits.require_within(
        cases.sum() * problem.x.shape[1], limits.SINGLE_CASE_CELLS, "The table of cases", "cells", advice
    )
    single = in_proportion(cases, every, round(cases.sum()))
    some = problem.take(Subset(single))
    return replace(some, weights=replace(some.weights, cases=None), rows=None), single


def _imputed(model: Model, same: Model | None) -> Model:
    """`same` lends its draws, if it has any: they do not depend on the method."""
    method, kept = model.method, model.ml_fit.basis.kept
    if not (method.estimator.pools and method.covariance.pools):
        what = "a bootstrap" if method.estimator.pools else f"estimator={quoted(model.spec.estimator)}"
        raise DiagnosticsError(f"missing='impute' does not go with {what}, which Rubin's rules cannot pool.")
    problem, rows = incomplete_problem(model)
    problem, single = _case_by_case(replace(problem, is_pooled=True))
    gaps, draws, bent = np.nonzero(np.isnan(problem.x)), list[tuple[Array, pd.DataFrame | None]](), is_chained(model)

    def filled(values: Array) -> Array:
        x = problem.x.copy(order="F")
        x[gaps] = values
        return x

    lent = same.draws if same and same.spec.auxiliary == model.spec.auxiliary else ()
    designs = (
        ((filled(cells), values) for cells, values in lent) if lent else completed_designs(model, problem, rows[single])
    )
    analyses, some = [], list[tuple[Array, pd.DataFrame | None]]()
    # Without its terms, no time is spent on naming those that separate.
    pooled_problem = replace(problem, design=replace(problem.design, terms=()))
    for x, values in designs:
        analyses.append(
            method.estimate(replace(pooled_problem if model.separation else problem, x=x).only(kept.tolist())).estimates
        )
        is_kept = len(some) * len(x) < AVERAGED_ROWS
        some += [(x, values)] * is_kept
        draws.append((x[gaps], values if is_kept else None))
    if any(np.isnan(analysis.estimate[model.layout.of_columns(kept)]).any() for analysis in analyses):
        raise DiagnosticsError("The imputed data sets have no finite estimates. Use estimator='firth' as well.")
    drawn = f"{len(analyses)} imputations of {len(rows):,} rows{', drawn to agree with the model' * bent}"
    pooled = replace(imputation.rubin(analyses), method=f"{drawn}, pooled by Rubin's rules; {analyses[0].method}")
    sources = (*analyses[0].sources, *["Bartlett et al. 2015"] * bent, "Rubin 1987")
    return replace(
        model,
        estimates=pooled.citing(*sources),
        imputed_rows=rows,
        draws=tuple(draws),
        completed=population(model, problem, rows[single], some),
    )


def _require_estimable(problem: Problem, sample: Sample) -> None:
    (rows, width), heads = problem.x.shape, problem.weights.heads
    rows = rows if heads is None else round(heads.sum())
    if rows <= width and rows <= len(orthonormalise(problem.x, None, problem.design.intercept).kept):
        lost = int(sample.incomplete.sum())
        cause = f" ({count(lost, 'more row')} with missing values could not be used)" if lost else ""
        raise DiagnosticsError(
            f"The model has {count(width, 'coefficient')} and only {count(rows, 'row')}{cause}. "
            "It needs more rows than coefficients: choose fewer predictors."
        )
