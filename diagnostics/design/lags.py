"""The columns that lag(), diff(), years() and group_mean() stand for."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.data.table import Table, is_dates, is_labels, with_columns
from diagnostics.design.dependence import time_ranks
from diagnostics.design.expressions import Labels, column_value, evaluate
from diagnostics.design.formula import Derived, Factor
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import quoted, rows_named

# Where this share of the steps between times are equal, a longer step is a gap.
REGULAR_SHARE = 0.75
CLOSED_DAYS = 6


def with_derived(table: Table, names: Iterable[str], order: str | None, cluster: str | None) -> tuple[Table, Array]:
    """Also a mask of the rows that lack the earlier period that one of those columns needs."""
    too_early = np.zeros(len(table.frame), dtype=bool)
    for name in (name for name in names if isinstance(name, Derived)):
        function, inner, periods = _parts(name)
        table, inherited = with_derived(table, inner.variables, order, cluster)
        values = _values(table, inner)
        if function == "years":
            column, early = _years(name, values), inherited
        elif function == "group_mean":
            keys = [table.column(each).reset_index(drop=True) for each in Factor.of(name.call.args[1]).variables]
            means = pd.Series(_numbers(name, values)).groupby(keys, observed=True).transform("mean")
            column, early = means.to_numpy(), inherited
        elif order is None:
            raise DiagnosticsError(f"{name} needs `order`, to say which row comes before which.")
        else:
            earlier = _earlier_rows(table, periods, order, cluster)
            column = values.array.take(earlier, allow_fill=True)
            early = (earlier < 0) & table.frame[order].notna().to_numpy() | inherited[earlier] & (earlier >= 0)
            if function == "diff":
                column, early = _numbers(name, values) - _numbers(name, pd.Series(column)), early | inherited
        table = replace(table, frame=with_columns(table.frame, {str(name): column}), source=table.as_read)
        too_early |= early
    return table, too_early


def _parts(name: Derived) -> tuple[str, Factor, int]:
    match name.call:
        case ast.Call(ast.Name("group_mean"), [inner, ast.Name() | ast.Tuple()], []):
            return "group_mean", Factor.of(inner), 0
        case ast.Call(ast.Name("lag" | "diff" | "years" as function), [inner], []):
            return function, Factor.of(inner), 1
        case ast.Call(ast.Name("lag" | "diff" as function), [inner, ast.Constant(int(periods))], []) if (
            0 < periods < 2**31
        ):
            return function, Factor.of(inner), periods
    forms = "lag(x), lag(x, 4), diff(x), diff(x, 4), years(date) or group_mean(x, group)"
    raise DiagnosticsError(f"{name} cannot be computed. Write {forms}.")


def _values(table: Table, factor: Factor) -> pd.Series:
    """With a gap wherever a column that it uses has one."""
    columns = {name: table.column(name) for name in factor.variables}
    if factor.is_column:
        values = columns[factor.name]
        return values.astype("category") if is_labels(values) else values if is_dates(values) else values.astype(float)
    known = table.frame[list(columns)].notna().all(axis=1).to_numpy()
    value = evaluate(factor, {name: column_value(column[known]) for name, column in columns.items()}, {})
    if isinstance(value, Labels):
        found: Any = pd.Categorical.from_codes(value.codes, pd.Index(value.levels))
    elif value.ndim > 1:
        raise DiagnosticsError(f"{factor.code} has several columns; put lag() or diff() inside it.")
    elif not np.isfinite(value).all():
        bad = table.frame.index[known][~np.isfinite(value)]
        raise DiagnosticsError(f"{quoted(factor.name)} is undefined or infinite in {rows_named(bad)}.")
    else:
        found = value
    return pd.Series(found, np.flatnonzero(known)).reindex(range(len(known)))


def _numbers(name: str, values: pd.Series) -> Array:
    if is_dates(values) or (is_labels(values) and not set(map(str, values.dropna().unique())) <= {"False", "True"}):
        raise DiagnosticsError(f"{name} cannot be computed: it needs numbers.")
    return (values.astype(str).map({"False": 0, "True": 1}) if is_labels(values) else values).to_numpy(dtype=float)


def _years(name: str, dates: pd.Series) -> Array:
    if dates.dtype.kind != "M":
        raise DiagnosticsError(f"{name} cannot be computed: years() takes a column of dates.")
    days = (dates - pd.Timestamp(0, tz=dates.dt.tz)) / pd.Timedelta(days=1)
    return 1970 + days.to_numpy(dtype=float, na_value=np.nan) / 365.2425


def _on_a_calendar(times: pd.Index) -> Array | None:
    """Distinct times as numbers whose steps are even, or None for labels."""
    if times.dtype.kind in "mM":
        days = np.asarray((times - times[0]) / pd.Timedelta(days=1))
        steps = np.diff(days)
        # Markets and offices close for a few days, which is no gap.
        is_daily = 0.9 < np.median(steps) < 1.1
        return np.r_[0, np.cumsum(np.where(steps < CLOSED_DAYS, 1, steps))] if is_daily else days
    if times.dtype.kind not in "iuf":
        return None
    values = times.to_numpy(dtype=float)
    for base, periods in (100, 12), (10, 4):
        # Months written as 202401, and quarters as 20241.
        year, period = np.divmod(values, base)
        if year[0] >= 1000 and year[-1] < 3000 and np.isin(period, range(1, periods + 1)).all():
            return year * periods + period
    return values


def _periods(order: pd.Series) -> Array:
    ranks = time_ranks(order)
    if (times := _on_a_calendar(pd.Index(order).unique().sort_values())) is None:
        return ranks
    steps = np.diff(times) / np.median(np.diff(times))
    # Months differ by a tenth.
    if not np.mean(np.abs(steps - 1) < 0.12) >= REGULAR_SHARE:
        return ranks
    return np.r_[0, np.cumsum(steps.round().clip(1, 2**31))].astype(np.int64)[ranks]


def _earlier_rows(table: Table, periods: int, order: str, cluster: str | None) -> Array:
    """For each row, the position of its cluster's row so many periods before; −1 if there is none."""
    keys = pd.DataFrame({k: table.column(name).array for k, name in enumerate(filter(None, (order, cluster)))}).dropna()
    earlier = np.full(len(table.frame), -1)
    if keys[0].nunique() < 2:
        return earlier
    units, time = pd.factorize(keys[1])[0] if cluster else np.zeros(len(keys)), _periods(keys[0].rename(order))
    places = pd.MultiIndex.from_arrays([units, time])
    if (repeated := places.duplicated()).any():
        within = (
            f"within a value of {quoted(cluster)}" if cluster else "so give `cluster` too if there are several series"
        )
        raise DiagnosticsError(
            f"lag() and diff() need one row for each time, and {quoted(order)} repeats in "
            f"{rows_named(table.frame.index[keys.index[repeated]])}{',' * (not cluster)} {within}."
        )
    found = places.get_indexer(pd.MultiIndex.from_arrays([units, time - periods]))
    earlier[keys.index] = np.where(found < 0, -1, keys.index[found])
    return earlier
