"""From a table and a specification to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from diagnostics import limits
from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.design.encoding import distinct
from diagnostics.design.expressions import Labels, Value
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design, build_design, require_computable
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.families import LINEAR, choose_family
from diagnostics.families.base import Coding, Family, Outcome, SeveralClasses
from diagnostics.families.counts import KnownNegativeBinomial
from diagnostics.linalg import orthonormalise
from diagnostics.model import compatible, imputation
from diagnostics.model.classes import ClassModel
from diagnostics.model.core import Model
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit
from diagnostics.model.joint import JointFit
from diagnostics.model.sample import Sample, choose_sample, errors_of
from diagnostics.model.selection import search
from diagnostics.model.solving import Problem, solve
from diagnostics.spec import FAMILY_OPTIONS, Spec
from diagnostics.table import Table
from diagnostics.threads import one_blas_thread
from diagnostics.wording import count, listing, quoted


@one_blas_thread()
def build_model(table: Table, spec: Spec) -> Model:
    sample = choose_sample(table.as_read, spec)
    if spec.select is None:
        return _fitted(sample, spec)
    candidates = _fitted(sample, replace(spec, select=None, estimator="ml", covariance="classical", missing="drop"))
    found = search(problem_of(candidates).with_copies(candidates.fit), spec)
    # The rows stay those that all candidates were compared on.
    formula = sample.formula.with_terms(term.factors for term in found.terms)
    return replace(_fitted(replace(sample, formula=formula), spec), candidates=candidates, steps=found.steps)


def _fitted(sample: Sample, spec: Spec) -> Model:
    design = build_design(sample.table, sample.frame, sample.formula, spec.categorical)
    family, outcome = _family_and_outcome(sample, design, spec)
    layout = _layout(family, outcome, design, spec)
    problem = _problem(sample, spec, family, design, layout, design.x, outcome.y, design.offset, sample.used)
    problem = replace(problem, classes=outcome.labels)
    _require_estimable(problem, sample)
    solution = solve(problem, problem.fit(), outcome)
    estimates = solution.estimates
    if spec.missing == "impute" and sample.incomplete.any():
        estimates = _imputed(problem, sample, outcome, solution.whole)
    whole, fit = solution.whole, solution.fit
    common: dict[str, Any] = {"spec": spec, "sample": sample, "outcome": outcome, "design": design, "layout": layout}
    common |= {"dependence": problem.dependence, "separation": solution.separation, "estimates": estimates}
    if isinstance(fit, JointFit):
        plain = Fit.of(design.x, outcome.y, LINEAR, design.intercept)
        return ClassModel(**common, family=fit.problem.family, whole=plain, fit=plain, joint=fit)
    assert isinstance(whole, Fit)
    if whole.rank == 0:
        raise DiagnosticsError("Every predictor is zero in the rows used, and the model has no intercept.")
    return Model(**common, family=whole.family, whole=whole, fit=fit)


def _family_and_outcome(sample: Sample, design: Design, spec: Spec) -> tuple[Family, Outcome]:
    response = sample.formula.response
    value = design.encoding.value(response, sample.frame)
    if not isinstance(value, Labels) and value.ndim > 1:
        raise DiagnosticsError(f"The outcome must be one column, and {response.code} gives {value.shape[1]}.")
    require_computable(response.name, value)
    levels, is_ordered = _levels(sample, spec, value)
    implied = "poisson" if sample.formula.offset else None
    family = choose_family(spec.family or implied, response.name, value, is_ordered)
    given = [option for option in FAMILY_OPTIONS if getattr(spec, option) not in (None, ())]
    for option in [*given, *["offset"] * bool(sample.formula.offset)]:
        if option not in family.options:
            hint = " For repeated rows give `frequencies`, and for successes `trials`." if option == "weights" else ""
            raise DiagnosticsError(f"`{option}` does not go with the {family.name} family.{hint}")
    if spec.estimator not in family.estimators:
        choices = listing(map(quoted, family.estimators), limit=12)
        raise DiagnosticsError(f"The {family.name} family has the estimators {choices}, not {quoted(spec.estimator)}.")
    if spec.class_weight and not (family.is_binary and spec.estimator == "ml"):
        raise DiagnosticsError(
            "Class weights can be kept only in a model of two classes, with the estimator 'ml'. To give them up, add "
            "class_weight=None."
        )
    if (errors := errors_of(sample.table, spec)).outcome not in (None, (response.code, family.name)):
        raise DiagnosticsError(
            f"The fitted model's scale of {errors.scale} holds only for its own outcome and family. To give it up, add "
            "covariance='classical'."
        )
    if spec.theta is not None:
        if not spec.theta > 0:
            raise DiagnosticsError(f"`theta` must be above zero, not {spec.theta}.")
        family = KnownNegativeBinomial(1 / spec.theta)
    return family, family.encode(response.name, value, Coding(spec.event, levels, spec.reference))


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


def _layout(family: Family, outcome: Outcome, design: Design, spec: Spec) -> Layout:
    if not isinstance(family, SeveralClasses):
        return design.layout
    if not design.intercept:
        raise DiagnosticsError(
            f"A model of the {family.name} family needs its intercepts; leave '- 1' out of the formula."
        )
    terms = {term.name: term for term in design.terms}
    for name in spec.nonproportional:
        if name not in terms:
            raise unknown("term", name, terms)
    layout = family.layout(
        outcome, design.names, [column for name in spec.nonproportional for column in terms[name].columns]
    )
    limits.require_within(
        len(layout.names), limits.DESIGN_COLUMNS, "The model", "coefficients", "Merge classes or levels."
    )
    return replace(layout, names=distinct(list(layout.names)))


def _problem(
    sample: Sample,
    spec: Spec,
    family: Family,
    design: Design,
    layout: Layout,
    x: Array,
    y: Array,
    offset: Array | None,
    rows: Array,
) -> Problem:
    """`rows` says which of the table's rows `x` holds."""
    table = sample.table
    cluster, order = (table.frame[name].iloc[rows] if name else None for name in (spec.cluster, spec.order))
    dependence = Dependence.of(cluster, order)
    if spec.trials and table.origin is not None:
        trials = np.unique(table.origin[rows], return_inverse=True)[1]
        # The trials of one row may be related, which is what overdispersion means for proportions.
        dependence = replace(dependence, trials=trials, cluster=trials if cluster is None else dependence.cluster)
    if (errors := errors_of(table, spec)).crossed:
        dependence = replace(dependence, crossed=Dependence.of(table.frame[errors.crossed].iloc[rows], None).cluster)
    prior = table.frame[spec.weights].to_numpy(dtype=float)[rows] if spec.weights else None
    return Problem(spec, family, design, layout, x, y, offset, prior, dependence, errors)


def problem_of(model: Model) -> Problem:
    """The model's rows, ready to be refitted."""
    sample, design = model.sample, model.design
    rows = design.x, model.outcome.y, design.offset, np.flatnonzero(sample.used)
    problem = _problem(sample, model.spec, model.family, design, model.layout, *rows)
    return replace(problem, classes=model.outcome.labels)


def incomplete_problem(model: Model) -> tuple[Problem, Array]:
    """Also the rows that lack only predictors, with NaN for those; and the positions of all in the table."""
    rows = imputation.incomplete_design(model.sample, model.design, model.outcome, model.spec)
    problem = _problem(model.sample, model.spec, model.family, model.design, model.layout, *rows)
    return replace(problem, classes=model.outcome.labels), rows[3]


def _imputed(problem: Problem, sample: Sample, outcome: Outcome, complete: Fit | JointFit) -> Estimates:
    spec, design = problem.spec, problem.design
    if spec.estimator not in ("ml", "firth") or spec.covariance == "bootstrap":
        raise DiagnosticsError("missing='impute' goes with the estimators 'ml' and 'firth', and no bootstrap.")
    x, y, offset, rows = imputation.incomplete_design(sample, design, outcome, spec)
    wide = _problem(sample, spec, problem.family, design, problem.layout, x, y, offset, rows)
    wide = replace(wide, classes=outcome.labels)
    basis = complete.basis if isinstance(complete, Fit) else complete.problem.basis
    # The outcome must be in the imputation model, in the form in which the predictors are about linear in it.
    if len(outcome.labels) > 2:
        informants = 1.0 * (y[:, None] == np.arange(1, len(outcome.labels)))
    elif problem.family.has_scale or outcome.labels:
        informants = y[:, None]
    else:
        informants = np.column_stack([y, np.log1p(y), *([] if offset is None else [offset])])
    analyses = []
    designs = imputation.completed_designs(x, informants, basis.kept[int(design.intercept) :], spec.seed)
    if bent := compatible.is_needed(design, [name for name in sample.formula.predictors if name in sample.missing]):
        designs = compatible.completed_designs(wide, sample.table.frame.iloc[rows])
    for completed in designs:
        each = replace(wide, x=completed).only(basis.kept.tolist())
        analyses.append(solve(each, each.fit(), outcome).estimates)
    if any(np.isnan(analysis.estimate[problem.layout.of_columns(basis.kept)]).any() for analysis in analyses):
        raise DiagnosticsError("The imputed data sets have no finite estimates. Use estimator='firth' as well.")
    drawn = f"{len(analyses)} imputations of {len(y):,} rows{', drawn to agree with the model' * bent}"
    method = f"{drawn}, pooled by Rubin's rules; {analyses[0].method}"
    return replace(imputation.rubin(analyses), method=method, details={"imputations": len(analyses), "rows": len(y)})


def _require_estimable(problem: Problem, sample: Sample) -> None:
    rows, width = problem.x.shape
    if rows <= width and rows <= len(orthonormalise(problem.x, None, problem.design.intercept).kept):
        lost = int(sample.incomplete.sum())
        cause = f" ({count(lost, 'more row')} with missing values could not be used)" if lost else ""
        raise DiagnosticsError(
            f"The model has {count(width, 'coefficient')} and only {count(rows, 'row')}{cause}. "
            "It needs more rows than coefficients: choose fewer predictors."
        )
