"""The groups of a fitted MixedLM or GEE."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from diagnostics.adapters.given import Given
from diagnostics.design.formula import Factor, Random
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import quoted


def _effects(given: Given, group: Factor, columns: Array, names: list[str]) -> Random:
    is_one = (columns == 1).all(axis=0)
    slopes = (given.column_for(name, own) for name, own, skip in zip(names, columns.T, is_one, strict=True) if not skip)
    return Random((group,), tuple((Factor.column(name),) for name in slopes), bool(is_one.any()))


def _components(model: Any, given: Given, group: Factor) -> Iterator[Random]:
    for name, matrices in zip(model.exog_vc.names, model.exog_vc.mats, strict=True):
        values, codes, start = np.zeros(len(model.endog)), np.zeros(len(model.endog), dtype=int), 0
        for label, matrix in zip(model.group_labels, matrices, strict=True):
            own, rows = matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix), model.row_indices[label]
            if np.count_nonzero(own, axis=1).max() > 1:
                raise DiagnosticsError(
                    f"The variance component {quoted(name)} gives a row several effects, which is not handled."
                )
            values[rows], codes[rows] = own.sum(axis=1), start + np.abs(own).argmax(axis=1)
            start += own.shape[1]
        finer = group if start == len(matrices) else Factor.column(given.groups(codes, name, name))
        yield _effects(given, finer, values[:, None], [name])


def random_part(results: Any, given: Given) -> tuple[Random, ...]:
    model = results.model
    if not hasattr(model, "exog_re"):
        return ()
    if (
        getattr(results, "freepat", None) is not None
        or getattr(model, "fe_pen", None)
        or getattr(model, "cov_pen", None)
    ):
        raise DiagnosticsError(
            "A mixed model with fixed or penalised parameters is not handled. Pass the data and the formula."
        )
    given.keywords["reml"] = bool(model.reml)
    group = Factor.column(given.groups(model.groups, None))
    names = [str(name) for name in model.data.exog_re_names or ()]
    own = [_effects(given, group, np.asarray(model.exog_re, dtype=float), names)] if model.k_re else []
    return (*own, *_components(model, given, group))


def working_correlation(results: Any, given: Given) -> str | None:
    model = results.model
    if not hasattr(model, "cov_struct"):
        return None
    if getattr(model, "constraint", None) is not None or np.ptp(1 if model.weights is None else model.weights):
        raise DiagnosticsError("A GEE with constraints or weights is not handled. Pass the data and the formula.")
    if not results.converged:
        raise DiagnosticsError("The fitted GEE has not converged. Pass the data and the formula, with `cluster`.")
    given.claim("cluster", given.groups(model.groups, given.spec.cluster))
    return type(model.cov_struct).__name__.lower()
