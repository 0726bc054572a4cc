"""The weights and the design that a specification's columns give to some rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from diagnostics.data.table import Table
from diagnostics.data.weights import Weights
from diagnostics.design.dependence import Dependence
from diagnostics.design.survey import Survey
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.reading.rereading import reread
from diagnostics.spec import Spec
from diagnostics.text.wording import quoted, rows_named

# Each keyword that names a column of weights, and whether it must hold whole numbers.
WEIGHT_ROLES = {"frequencies": True, "trials": True, "weights": False, "sampling_weights": False}
MOST_CASES = 2.0**53


def numbers_in(column: pd.Series, role: str, whole: bool) -> Array:
    values = column.to_numpy(dtype=float) if column.dtype.kind in "iuf" else np.full(len(column), -1.0)
    with np.errstate(invalid="ignore"):
        bad = (values < 0) | np.isinf(values) | (whole & (values % 1 > 0))
    if bad.any():
        kind = "whole numbers" if whole else "numbers"
        raise DiagnosticsError(
            f"As {role}, {quoted(column.name)} must hold {kind} from 0 up, unlike {rows_named(column.index[bad])}."
        )
    if whole and np.nansum(values) > MOST_CASES:
        raise DiagnosticsError(f"As {role}, {quoted(column.name)} adds up to more than can be counted exactly.")
    return values


def require_compatible(spec: Spec) -> None:
    if spec.frequencies and spec.trials:
        raise DiagnosticsError("Give `frequencies` or `trials`, not both.")
    if spec.frequencies and spec.is_survey:
        raise DiagnosticsError(
            "A survey's design needs a row for each respondent, so it does not go with `frequencies`."
        )
    if spec.second_cluster and (spec.is_survey or spec.covariance == "bootstrap"):
        raise DiagnosticsError("A survey's design, and the bootstrap, take one `cluster` column.")
    if spec.weight_cap is not None and not (spec.sampling_weights and spec.weight_cap > 1):
        raise DiagnosticsError("`weight_cap` is a multiple of the mean of `sampling_weights`, and must be above 1.")


def _capped(weights: Array, multiple: float) -> Array:
    """So that none exceeds this multiple of the mean that they then have."""
    ordered = np.sort(weights)[::-1]
    capped = np.arange(int(np.ceil(len(weights) / multiple)))
    # With the k largest at the cap, the cap follows from the sum of the others.
    caps = np.cumsum(ordered[::-1])[::-1][capped] / (len(weights) / multiple - capped)
    return np.minimum(weights, caps[np.argmax(caps >= ordered[capped])])


def weights_in(frame: pd.DataFrame, spec: Spec) -> Weights:
    """Of complete rows. New rows may lack a column of weights."""
    cases, trials, precision, sampling = (
        numbers_in(frame[name], role.replace("_", " "), whole) if (name := getattr(spec, role)) in frame else None
        for role, whole in WEIGHT_ROLES.items()
    )
    if sampling is not None:
        sampling = sampling if spec.weight_cap is None else _capped(sampling, spec.weight_cap)
        sampling = sampling / sampling.mean()
    return Weights(cases, trials, precision, sampling)


def dependence_in(table: Table, rows: Array, spec: Spec, crossed: str | None) -> Dependence:
    columns = (spec.cluster, spec.order, crossed)
    cluster, order, second = (table.frame[name].iloc[rows] if name else None for name in columns)
    dependence = replace(Dependence.of(cluster, order), crossed=Dependence.of(second, None).cluster)
    if not spec.is_survey:
        return dependence
    # A survey's design includes the rows that the model leaves out.
    whole, rows = (table.part_of[0], table.part_of[1][rows]) if table.part_of else (table, rows)
    frame = reread(whole, filter(None, (spec.cluster, spec.strata))).frame
    known = frame[list(filter(None, (spec.sampling_weights, spec.cluster, spec.strata)))].notna().all(axis=1).to_numpy()
    clusters, strata = (frame[name][known] if name else None for name in (spec.cluster, spec.strata))
    survey = Survey.of(int(known.sum()), clusters, strata).take(np.cumsum(known)[rows] - 1)
    nested = None if cluster is None else np.unique(survey.units, return_inverse=True)[1]
    return replace(dependence, cluster=nested, survey=survey)
