"""Which columns and rows of a table the model uses, and why the others are left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from diagnostics.data.table import Table
from diagnostics.design.encoding import Encoding
from diagnostics.design.expressions import Value
from diagnostics.design.formula import Derived, Factor, Formula, parse, sources_of
from diagnostics.design.lags import with_derived
from diagnostics.design.screening import screen
from diagnostics.errors import DiagnosticsError
from diagnostics.families import FAMILIES
from diagnostics.model.weighting import WEIGHT_ROLES, numbers_in, require_compatible
from diagnostics.numerics.arrays import Array
from diagnostics.reading.rereading import reread
from diagnostics.spec import AS_FITTED, COLUMN_LISTS, Spec
from diagnostics.text.wording import listing, quoted, rows_named


@dataclass(frozen=True, eq=False)
class Sample:
    table: Table
    formula: Formula
    excluded: dict[str, str]
    columns: tuple[str, ...]
    """Every column that is used, in any role."""
    missing: dict[str, Array]
    """For each used column with missing values, a mask of the table's rows that lack it."""
    set_aside: Array
    """A mask of the rows that the user asked to leave out, that have a weight of 0, or that are too early."""
    used: Array
    too_early: int = 0
    """How many rows lack the earlier period that a lag or a difference needs."""
    singletons: int = 0
    separated: int = 0
    """How many rows are alone in an absorbed level, and how many lie in one whose effect is infinite."""

    @cached_property
    def frame(self) -> pd.DataFrame:
        frame = self.table.frame[list(self.columns)]
        return frame if self.used.all() else frame[self.used]

    def among(self, rows: Array) -> "Sample":
        missing = {name: mask & rows for name, mask in self.missing.items() if (mask & rows).any()}
        return replace(self, missing=missing, set_aside=self.set_aside | ~rows, used=self.used & rows)

    @property
    def incomplete(self) -> Array:
        return ~self.used & ~self.set_aside

    @cached_property
    def positions(self) -> Array:
        """For each row of the fit, its position in the data as they were read."""
        return np.flatnonzero(self.used)

    def labels(self, rows: Array | Sequence[int]) -> list[object]:
        """The user's names for rows of the fit."""
        return self.frame.index[np.asarray(rows, dtype=int)].tolist()


def choose_sample(table: Table, spec: Spec) -> Sample:
    if len(table.frame) == 0:
        raise DiagnosticsError("The data have no rows.")
    require_compatible(spec)
    formula, excluded = _choose_formula(table, spec)
    for name in spec.labels or ():
        table.require(name)
    table = as_the_model_reads(table, formula, spec)
    table, too_early = with_derived(table, formula.variables, spec.order, unit_column(formula, spec))
    crossed = filter(None, [crossed_column(table, spec)])
    names = (*formula.variables, *spec.roles, *crossed)
    columns = tuple(dict.fromkeys(column for name in names for column in table.columns_behind(name)))
    set_aside = _set_aside(table, spec, columns) | too_early
    masks = ((name, table.column(name).array.isna()) for name in columns)
    missing = {name: lacking for name, mask in masks if mask.any() and (lacking := mask & ~set_aside).any()}
    used = ~np.logical_or.reduce([set_aside, *missing.values()])
    if not used.any():
        worst = sorted(missing, key=lambda name: -missing[name].sum())
        gaps = listing(f"{quoted(name)} lacks {missing[name].sum():,}" for name in worst) or (
            "none has the earlier period that a lag needs"
            if too_early.all()
            else "all were dropped, or have a weight of 0"
        )
        raise DiagnosticsError(f"None of the {len(used):,} rows is complete: {gaps}.")
    return Sample(table, formula, excluded, columns, missing, set_aside, used, int(too_early.sum()))


def unit_column(formula: Formula, spec: Spec) -> str | None:
    """The column that says whose series a row belongs to."""
    return spec.cluster or (
        formula.grouping_columns[0] if formula.random and len(formula.grouping_columns) == 1 else None
    )


def crossed_column(table: Table, spec: Spec) -> str | None:
    """The second kind of cluster: the user's, or that of a fitted model's errors."""
    errors = table.inherited.errors
    return errors.crossed if errors and spec.covariance == AS_FITTED else spec.second_cluster


def outcome_in(frame: pd.DataFrame, encoding: Encoding, spec: Spec) -> Value:
    """With trials, the share that succeed."""
    response = encoding.formula.outcome
    if not spec.trials:
        return encoding.value(response, frame)
    if not response.is_column:
        raise DiagnosticsError("With `trials`, the outcome is the column that counts the successes.")
    successes, trials = (
        numbers_in(frame[response.name], "successes", True),
        numbers_in(frame[spec.trials], "trials", True),
    )
    if (over := successes > trials).any():
        raise DiagnosticsError(
            f"{quoted(response.name)} exceeds {quoted(spec.trials)} in {rows_named(frame.index[over])}."
        )
    return successes / trials


def as_the_model_reads(table: Table, formula: Formula, spec: Spec) -> Table:
    """Codes keep their text unless the model also computes with them, and labelled scales give their numbers."""
    computed = formula.used_as("smooth", "step")
    labels = {
        *spec.categorical,
        *filter(None, [spec.cluster, spec.second_cluster, spec.strata]),
        *formula.used_as("labels"),
        *formula.grouping_columns,
    }
    labels -= computed | (formula.used_as("plain") - set(spec.categorical)) - set(table.doubts)
    if both := set(spec.numeric) & set(spec.categorical):
        raise DiagnosticsError(f"{listing(map(quoted, sorted(both)))} cannot be both `numeric` and `categorical`.")
    if spec.family in FAMILIES and FAMILIES[spec.family].takes_numbers:
        computed |= set(formula.response.variables)
    return reread(table, sorted(labels), sorted({*spec.numeric, *(computed & set(table.codes))}))


def dropped_by_label(table: Table, spec: Spec) -> Array:
    index = table.frame.index
    # On the command line, a row's number arrives as text.
    labels = [int(row) if row not in index and str(row).isdecimal() else row for row in spec.drop_rows]
    absent = [row for row in labels if row not in index]
    absent += [position for position in spec.drop_positions if position not in range(len(index))]
    if absent:
        raise DiagnosticsError(f"The data have no {rows_named(map(repr, absent))} to drop.")
    return np.array(index.isin(labels)) if labels else np.zeros(len(index), dtype=bool)


def _set_aside(table: Table, spec: Spec, columns: tuple[str, ...]) -> Array:
    mask = dropped_by_label(table, spec)
    mask[list(spec.drop_positions)] = True
    for role, whole in WEIGHT_ROLES.items():
        if name := getattr(spec, role):
            mask |= numbers_in(table.column(name), role.replace("_", " "), whole) == 0
    if spec.repeated_rows == "drop":
        mask |= table.frame.duplicated(list(columns)).to_numpy()
    return mask


def _choose_formula(table: Table, spec: Spec) -> tuple[Formula, dict[str, str]]:
    if (spec.formula is None) == (spec.target is None):
        both = "not both" if spec.formula else f"to say what is modelled. The columns are {listing(table.names, 20)}"
        raise DiagnosticsError(f"Give a `target` or a `formula`, {both}.")
    if spec.formula and spec.predictors is not None:
        raise DiagnosticsError("`predictors` goes with `target`; a formula names its own predictors.")
    roles = spec.roles
    for name in (*roles, *(name for keyword in COLUMN_LISTS for name in getattr(spec, keyword) or ())):
        table.require(name)
    excluded = dict.fromkeys(spec.auxiliary, "only helps to impute") | dict.fromkeys(
        spec.exclude, "left out on request"
    )

    def usable(response: Sequence[str]) -> list[str]:
        excluded.update(
            {name: f"gives the {role.replace('_', ' ')}" for name, role in roles.items() if name not in response}
        )
        candidates = [name for name in table.frame.columns if name not in response and name not in excluded]
        excluded.update(screen(table, candidates, (*spec.categorical, *spec.numeric)))
        return [name for name in candidates if name not in excluded]

    if spec.target is not None:
        table.require(spec.target)
        if (doubt := table.doubts.get(spec.target)) and not doubt.allows_labels:
            raise DiagnosticsError(doubt.message)
        names = usable([spec.target]) if spec.predictors is None else [p for p in spec.predictors if p not in excluded]
        formula = Formula(Factor.column(spec.target), tuple((Factor.column(name),) for name in names))
        if not names and spec.predictors is None:
            reasons = listing(f"{quoted(name)} ({reason})" for name, reason in excluded.items())
            raise DiagnosticsError(f"No column is left to predict {quoted(spec.target)} from: {reasons or 'no other'}.")
    else:
        formula = parse(str(spec.formula), usable)
    formula = _with_offset(formula, spec)
    if taken := [name for name in formula.variables if isinstance(name, Derived) and name in table.frame]:
        raise DiagnosticsError(
            f"The data have a column called {quoted(taken[0])}. Put it between backticks, or rename it."
        )
    for name in sources_of(formula.variables):
        table.require(name)
        if name in spec.exclude:
            raise DiagnosticsError(f"The column {quoted(name)} is in the model and in `exclude`.")
    for name in (name for name in spec.focus if name in excluded and name not in formula.variables):
        raise DiagnosticsError(f"The focus {quoted(name)} is not in the model: {excluded[name]}. Name it in a formula.")
    formula.resolved(spec.focus)
    if (formula.response,) in formula.terms:
        raise DiagnosticsError(f"The outcome {quoted(formula.response.name)} cannot also be a predictor.")
    return formula, {name: excluded[name] for name in table.names if name in excluded and name not in formula.variables}


def _with_offset(formula: Formula, spec: Spec) -> Formula:
    offsets = {
        formula.offset,
        spec.offset and Factor.column(spec.offset),
        spec.exposure and Factor.column(spec.exposure).inside("log"),
    }
    given = [offset for offset in offsets if isinstance(offset, Factor)]
    if len(given) > 1:
        raise DiagnosticsError("Give one of `exposure`, `offset` and an offset() in the formula.")
    return replace(formula, offset=given[0]) if given else formula
