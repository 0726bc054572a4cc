"""The fit without each of some sets of columns, by the quickest route that is exact."""

import numpy as np

from diagnostics.design.layout import Layout
from diagnostics.families.shaped import Shaped
from diagnostics.fitting.cox import CoxFit
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted, Reduced
from diagnostics.fitting.grouped import GroupedFit
from diagnostics.fitting.submodels import Submodels
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms
from diagnostics.runtime.processes import shared_out

# Models that are fitted together.
AT_ONCE = 64


def _by_fixed_information(fit: Fitted, sets: list[list[int]]) -> list[float]:
    submodels, found = Submodels.of(fit), list[float]()
    for first in range(0, len(sets), AT_ONCE):
        barred = [np.linalg.qr(submodels.root[own].T)[0] for own in sets[first : first + AT_ONCE]]

        def confine(vectors: Array, which: Array, barred: list[Array] = barred) -> Array:
            return np.array(
                [vector - barred[k] @ (vector @ barred[k]) for vector, k in zip(vectors, which, strict=True)]
            )

        found += submodels.fitted(submodels.centre, len(barred), confine)[0].tolist()
    return found


def _by_least_squares(fit: Fit, own: list[int]) -> float:
    lengths = row_norms(fit.root[own])
    removed = np.linalg.lstsq(fit.root[own] / lengths[:, None], fit.coefficients[own] / lengths)[0]
    return fit.deviance + float(removed @ removed)


def without_each(fit: Fitted, layout: Layout, columns: list[range], is_regular: bool) -> list[Reduced]:
    """`is_regular` says that `fit` is a finite maximum with no aliased column."""
    sets, known = [layout.of_columns(each) for each in columns], [np.nan] * len(columns)
    if is_regular and isinstance(fit, Fit) and fit.is_least_squares:
        known = [_by_least_squares(fit, own) for own in sets]
    elif is_regular and sets and not isinstance(fit.family, Shaped) and not isinstance(fit, GroupedFit | CoxFit):
        known = _by_fixed_information(fit, sets)

    def without(k: int) -> Reduced:
        if np.isfinite(known[k]):
            return Reduced(known[k], fit.rank - len(sets[k]))
        others = np.delete(np.arange(fit.x.shape[1]), columns[k])
        return fit.reduced(others) if len(others) else Reduced(fit.null_deviance(False), 0)

    return shared_out(without, range(len(columns)), "Dropping each term", fit.x.size)
