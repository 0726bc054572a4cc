"""Ways to divide rows into those that are learnt from and those that are tested on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from diagnostics.data.weights import at
from diagnostics.design.dependence import Dependence
from diagnostics.design.groups import lies_within
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting import resampling
from diagnostics.fitting.resampling import Fold, Subset, folds_of_cases
from diagnostics.numerics.arrays import Array
from diagnostics.prediction.rows import Rows
from diagnostics.runtime.threads import quietly
from diagnostics.text.wording import count, percent

# With this many rows, five folds estimate performance as well as ten.
MANY_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Splits:
    pairs: list[Fold]
    description: str

    @classmethod
    def of_rows(cls, pairs: list[tuple[Array, Array]], description: str) -> "Splits":
        return cls([(Subset(train), Subset(test)) for train, test in pairs], description)


def _strata(rows: Rows) -> Array | None:
    has_classes = (rows.model.outcome.labels and not rows.model.outcome.is_share) or rows.model.is_timed
    return rows.y if has_classes and np.bincount(rows.y.astype(int)).max() > 1 else None


def _kept_together(rows: Rows) -> Dependence:
    """A model with a term for each cluster can predict only the clusters that it has seen, so those are split up."""
    name = rows.model.spec.cluster
    has_own_terms = any(axis.levels and axis.factor and axis.factor.variables == (name,) for axis in rows.design.axes)
    dependence, absorbed = rows.dependence, _absorbed(rows)
    unlearnable = [
        kind
        for kind in ("cluster", "time")
        if (codes := getattr(dependence, kind)) is not None and any(lies_within(each, codes) for each in absorbed)
    ]
    return replace(dependence, **dict.fromkeys(unlearnable + ["cluster"] * has_own_terms))


def _absorbed(rows: Rows) -> list[Array]:
    groups = rows.problem.groups
    return [each.codes for each in groups.groupings] if groups and groups.are_absorbed else []


def learnable(rows: Rows, splits: Splits) -> Splits:
    """Without the test rows whose absorbed effects their training rows cannot give."""
    if not (absorbed := _absorbed(rows)):
        return splits
    pairs, sides = [], rows.problem.family.sides(rows.y)  # type: ignore[attr-defined]
    for train, test in splits.pairs:
        telling = train.rows if sides is None else train.rows[sides[train.rows] == 0]
        known = np.all([np.isin(each[test.rows], each[telling]) for each in absorbed], axis=0)
        pairs += [(train, test.some(known))] * bool(known.any())
    if not pairs:
        raise DiagnosticsError("No test row lies in levels whose absorbed effects could be learnt.")
    lost = sum(len(test.rows) for _, test in splits.pairs) - sum(len(test.rows) for _, test in pairs)
    left_out = f", without {count(lost, 'row')} whose absorbed effects could not be learnt" * bool(lost)
    return Splits(pairs, splits.description + left_out)


def cross_validation(rows: Rows, folds: int | None, seed: int) -> Splits:
    return learnable(rows, _folds(rows, folds, seed))


def _folds(rows: Rows, folds: int | None, seed: int) -> Splits:
    from sklearn import model_selection

    spec, dependence, n = rows.model.spec, _kept_together(rows), rows.size(Subset(rows.order))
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
        return Splits.of_rows(
            pairs, f"{count(len(pairs), 'fold')} forward in {spec.order}, each predicted from earlier rows only"
        )
    folds = folds or min(10 if n < MANY_ROWS else 5, n)
    strata, order, cases = _strata(rows), rows.order, rows.weights.cases
    if dependence.cluster is None and cases is not None:
        dealt = folds_of_cases(order, cases, np.full(folds, 1 / folds), np.random.default_rng(seed))
        return Splits(dealt, f"{len(dealt)}-fold cross-validation of the single cases, shuffled")
    if dependence.cluster is not None:
        folds = min(folds, int(dependence.cluster.max()) + 1)
        by_class = (
            strata is not None and dependence.cluster.max() < 1000 and np.bincount(strata.astype(int)).max() >= folds
        )
        kind = model_selection.StratifiedGroupKFold if by_class else model_selection.GroupKFold
        groups, how = dependence.cluster[order], f", with each {rows.model.cluster_name} kept in one fold"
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
    return Splits.of_rows(pairs, f"{len(pairs)}-fold cross-validation{how}")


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
    spec, dependence, everything = rows.model.spec, _kept_together(rows), np.arange(len(rows.y))
    if dependence.blocks is None and (cases := rows.weights.cases) is not None:
        fold = folds_of_cases(rows.order, cases, np.array([test_size, 1 - test_size]), np.random.default_rng(seed))[0]
        held = rows.size(fold[1])
        return Splits([fold], f"a hold-out of {count(held, 'case')} ({percent(held / cases.sum())})")
    try:
        if dependence.time is not None:
            later = dependence.time > np.quantile(dependence.time, 1 - test_size, method="lower")
            train, test, how = everything[~later], everything[later], f", the latest in {spec.order}"
        elif dependence.cluster is not None:
            splitter = model_selection.GroupShuffleSplit(1, test_size=test_size, random_state=seed)
            (train, test), how = (
                next(splitter.split(everything, groups=dependence.cluster)),
                f", whole in {rows.model.cluster_name}",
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
    return Splits.of_rows(
        [(train, test)], f"a hold-out of {count(len(test), 'row')} ({percent(len(test) / len(everything))}){how}"
    )


def resamples(rows: Rows, wanted: int, seed: int) -> list[Callable[[], Subset]]:
    """Each gives one bootstrap sample of rows, of their cases, or of clusters."""
    dependence, order = _kept_together(rows), rows.order
    together = dependence.copies if dependence.cluster is None else dependence.cluster
    cases = at(rows.weights.cases, order)
    draw = (
        resampling.of_rows(np.arange(len(order)), cases)
        if together is None
        else resampling.of_units(together[order], cases)
    )

    def drawn(resample: resampling.Resample) -> Subset:
        return (
            Subset(np.repeat(order, resample.counts())) if cases is None else Subset.holding(order, resample.counts())
        )

    return [partial(drawn, each) for each in resampling.resamples(draw, wanted, seed)]
