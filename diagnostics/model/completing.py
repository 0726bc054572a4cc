"""Which way a model's gaps are drawn, and from what. The model itself and each of its folds come through here."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from diagnostics.data.table import is_labels, with_columns
from diagnostics.design.expressions import Labels, column_value
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.problem import Problem
from diagnostics.inference import compatible, imputation
from diagnostics.model.core import Model, Population
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums
from diagnostics.text.wording import listing, quoted

MOST_AUXILIARY_LEVELS = 50


def is_chained(model: Model) -> bool:
    """Whether the predictors themselves are drawn, one by one, and not the design's columns together."""
    incomplete = [name for name in model.formula.predictors if name in model.sample.missing]
    if compatible.is_needed(model.design, incomplete):
        return True
    is_large = len(model.sample.used) * len(model.design.names) > imputation.LARGE_DESIGN
    discrete = (axis.factor for axis in model.design.axes if not axis.is_continuous and axis.factor)
    has_blocks = bool({*model.formula.predictors} & {*model.sample.table.blocks})
    return not (is_large or has_blocks) and any({*factor.variables} & {*incomplete} for factor in discrete)


def auxiliary(model: Model) -> list[str]:
    return [name for name in model.spec.auxiliary if name not in model.formula.variables]


def described(model: Model) -> str:
    """For Methods."""
    how = "from a joint normal model of the design's columns and the outcome"
    if is_chained(model):
        how = (
            "by chained equations weighted by the model's own likelihood, which keeps categories, curves and "
            "interactions (Bartlett et al. 2015)"
        )
    groups = [each.name for each in model.groupings] or filter(None, [model.cluster_name])
    helpers = [*auxiliary(model), *(f"the means of each {each}" for each in groups)]
    helped = f", with the help of {listing(helpers, 20)}" if helpers else ""
    names = listing((name for name in model.formula.predictors if name in model.sample.missing), 20)
    return f"Missing values of {names} were imputed {how}{helped}, assuming that they are missing at random."


def _auxiliary_columns(model: Model, positions: Array) -> Iterator[Array]:
    """With NaN for gaps."""
    for name in auxiliary(model):
        column = model.sample.table.column(name).iloc[positions]
        known = column.notna().to_numpy()
        value = column_value(column[known], name in model.spec.categorical)
        if isinstance(value, Labels):
            if len(value.levels) > MOST_AUXILIARY_LEVELS:
                raise DiagnosticsError(
                    f"The auxiliary column {quoted(name)} has {len(value.levels):,} levels. Merge some."
                )
            value = value.codes[:, None] == np.arange(1, len(value.levels))
        elif not np.isfinite(value).all():
            raise DiagnosticsError(f"The auxiliary column {quoted(name)} holds infinite values.")
        for own in value.reshape(known.sum(), -1).T if known.any() else ():
            filled = np.full(len(known), np.nan)
            filled[known] = own
            yield filled


def _cluster_means(problem: Problem, columns: Array, sources: Array) -> list[Array]:
    """For each column, the mean of the other rows of each row's cluster or groups. `sources` tells copies apart."""
    groupings = [each.codes for each in problem.groups.groupings] if problem.groups else [problem.dependence.cluster]
    is_first = np.isin(np.arange(len(sources)), np.unique(sources, return_index=True)[1])
    means = []
    for codes, column in product((each for each in groupings if each is not None), columns.T):
        known, centred = ~np.isnan(column), np.nan_to_num(column - np.nanmean(column))
        others = group_sums(1.0 * (known & is_first), codes)[codes] - known
        means.append((group_sums(centred * is_first, codes)[codes] - centred) / np.maximum(others, 1))
    return means


def completed_designs(
    model: Model, problem: Problem, positions: Array, learning: int | None = None
) -> Iterator[tuple[Array, pd.DataFrame | None]]:
    """`positions` are the rows' in the table. Where the predictors themselves are drawn, those come too.

    For a fold, rows after the first `learning` are drawn as new ones would be: without their outcomes. Auxiliary
    columns are then left out, since they may tell the outcome.
    """
    size, extra = len(positions), list(_auxiliary_columns(model, positions)) if learning is None else []
    sources = np.arange(size) if learning is None else positions
    columns, incomplete = model.ml_fit.basis.kept[int(model.design.intercept) :], np.isnan(problem.x).any(axis=0)
    # A model with groups compares rows within them, so the imputations must know each group's level of everything.
    means = _cluster_means(problem, problem.x[:, columns if problem.groups else incomplete], sources)
    if not problem.groups:
        extra, means = extra + means, []
    if problem.weights.sampling is not None:
        # Whatever decided who was sampled must be in the imputation model.
        extra.append(np.log(problem.weights.sampling))
    learning = size if learning is None else learning
    if is_chained(model):
        # There a helper's own gaps get its mean, and a column that marks them.
        extra = [
            part
            for each in extra
            for part in (np.nan_to_num(each - np.nanmean(each)), 1.0 * np.isnan(each))
            if part.any()
        ]
        frame: pd.DataFrame = model.sample.table.frame.iloc[positions]
        helpers, levels = (np.reshape(each, (-1, size)).T for each in (extra, means))
        return compatible.completed_designs(problem, frame, helpers, levels, learning)
    outcome = np.array(model.family.informants(model.outcome, problem.y, problem.offset), dtype=float)
    if problem.spells:
        # The event and the cumulative hazard, as White and Royston (2009) have it.
        sets = problem.spells.sets(problem.y)
        counts = np.ones(size)
        outcome = np.column_stack([problem.y, sets.lived(sets.of_events(counts) / sets.at_risk(counts))])
    outcome[learning:] = np.nan
    if problem.groups:
        means += _cluster_means(problem, outcome.reshape(size, -1), sources)
    informants = np.column_stack([outcome, *extra, *means])
    return ((x, None) for x in imputation.completed_designs(problem.x, informants, columns, model.spec.seed, learning))


def population(
    model: Model, problem: Problem, positions: Array, drawn: list[tuple[Array, pd.DataFrame | None]]
) -> Population:
    given, frames = model.sample.table.frame[list(model.sample.columns)].iloc[positions].reset_index(drop=True), []
    plain = {
        term.factors[0].name: term.columns[0]
        for term in model.design.terms
        if len(term.columns) == 1 == len(term.factors)
    }
    for x, values in drawn:
        filled = {}
        for name in given.columns[given.isna().any()]:
            column = given[name]
            if values is not None and name in values:
                filled[name] = pd.Series(np.asarray(values[name])).astype(column.dtype if is_labels(column) else float)
            else:
                # Only the design's columns were drawn, and they are what counts; other values just stand in.
                filled[name] = (
                    x[:, plain[name]]
                    if name in plain and column.nunique() > 2 and not is_labels(column)
                    else column.ffill().bfill()
                )
        frames.append(with_columns(given, filled))
    rows = np.tile(np.arange(len(positions)), len(drawn))
    x = np.vstack([each for each, _ in drawn])
    return Population(
        pd.concat(frames, ignore_index=True),
        x,
        problem.y[rows],
        problem.weights.take(rows),
        positions[rows],
        len(drawn),
    )
