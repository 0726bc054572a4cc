"""Ways to divide rows into those that are learnt from and those that are tested on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.model import resampling
from diagnostics.prediction.rows import Rows
from diagnostics.threads import quietly
from diagnostics.wording import count, percent

# With this many rows, five folds estimate performance as well as ten.
MANY_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Splits:
    pairs: list[tuple[Array, Array]]
    description: str


def _strata(rows: Rows) -> Array | None:
    return rows.y if rows.model.outcome.labels else None


def cross_validation(rows: Rows, folds: int | None, seed: int) -> Splits:
    from sklearn import model_selection

    spec, dependence, n = rows.model.spec, rows.dependence, len(rows.y)
    if folds is not None and not 2 <= folds <= n:
        raise DiagnosticsError(f"`folds` must lie between 2 and the number of rows, {n:,}; got {folds}.")
    if dependence.time is not None:
        times = int(dependence.time.max()) + 1
        # The first third is only learnt from, so that no fold is judged on a model fitted to a handful of rows.
        edges = np.unique(np.linspace(max(times // 3, 1), times, (folds or 5) + 1).round().astype(int))
        pairs = [
            (
                np.flatnonzero(dependence.time < start),
                np.flatnonzero((dependence.time >= start) & (dependence.time < end)),
            )
            for start, end in pairwise(edges)
        ]
        return Splits(
            pairs, f"{count(len(pairs), 'fold')} forward in {spec.order}, each predicted from earlier rows only"
        )
    folds = folds or min(10 if n < MANY_ROWS else 5, n)
    strata, order = _strata(rows), rows.order
    if dependence.cluster is not None:
        folds = min(folds, int(dependence.cluster.max()) + 1)
        few = dependence.cluster.max() < 1000
        kind = model_selection.StratifiedGroupKFold if strata is not None and few else model_selection.GroupKFold
        groups, how = dependence.cluster[order], f", with each {spec.cluster_name} kept in one fold"
    elif strata is not None:
        folds = min(folds, max(int(np.bincount(strata.astype(int)).max()), 2))
        kind, groups, how = model_selection.StratifiedKFold, None, ", shuffled and stratified"
    else:
        kind, groups, how = model_selection.KFold, None, ", shuffled"
    with quietly():
        pairs = list(kind(folds, shuffle=True, random_state=seed).split(order, rows.y[order], groups))
    pairs = [(order[train], order[test]) for train, test in pairs if len(test)]
    if dependence.copies is not None:
        pairs, how = _with_their_copies(rows, pairs), f"{how}, with copies of a row in one fold"
    return Splits(pairs, f"{len(pairs)}-fold cross-validation{how}")


def _with_their_copies(rows: Rows, pairs: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """Each copy goes where the first of its kind is, so the other rows keep their places."""
    copies, order = np.asarray(rows.dependence.copies), rows.order
    first = order[np.unique(copies[order], return_index=True)[1]][copies]
    tested = (np.isin(first[order], test) for _, test in pairs)
    if not (moved := [(order[~each], order[each]) for each in tested if each.any() and not each.all()]):
        raise DiagnosticsError("There are too few different rows to hold any out for testing.")
    return moved


def hold_out(rows: Rows, test_size: float, seed: int, stratify: bool) -> Splits:
    """Without clusters or an order, the very split of scikit-learn's train_test_split on these rows."""
    from sklearn import model_selection

    if not 0 < test_size < 1:
        raise DiagnosticsError(f"`test_size` is a share between 0 and 1, not {test_size}.")
    spec, dependence, everything = rows.model.spec, rows.dependence, np.arange(len(rows.y))
    try:
        if dependence.time is not None:
            later = dependence.time > np.quantile(dependence.time, 1 - test_size, method="lower")
            train, test, how = everything[~later], everything[later], f", the latest in {spec.order}"
        elif dependence.cluster is not None:
            splitter = model_selection.GroupShuffleSplit(1, test_size=test_size, random_state=seed)
            (train, test), how = (
                next(splitter.split(everything, groups=dependence.cluster)),
                f", whole in {spec.cluster_name}",
            )
        else:
            strata = _strata(rows) if stratify else None
            train, test = model_selection.train_test_split(
                everything, test_size=test_size, random_state=seed, stratify=strata
            )
            how = ", stratified" if strata is not None else ""
            if dependence.copies is not None:
                [(train, test)], how = _with_their_copies(rows, [(train, test)]), f"{how}, with copies kept together"
    except ValueError as error:
        raise DiagnosticsError(f"The rows cannot be split: {error}") from None
    return Splits(
        [(train, test)], f"a hold-out of {count(len(test), 'row')} ({percent(len(test) / len(everything))}){how}"
    )


def resamples(rows: Rows, wanted: int, seed: int) -> list[Callable[[], Array]]:
    """Each gives the positions in one bootstrap sample of rows, or of clusters."""
    together = rows.dependence.copies if rows.dependence.cluster is None else rows.dependence.cluster
    units = np.argsort(rows.order) if together is None else together

    def positions(resample: resampling.Resample) -> Array:
        return np.repeat(rows.order, resample.counts())

    return [partial(positions, each) for each in resampling.resamples(units[rows.order], wanted, seed)]
