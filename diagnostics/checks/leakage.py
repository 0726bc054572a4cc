"""Leakage: does one predictor give the outcome away?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.checks.base import Proposal, Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.design.axes import Axis, mid_ranks
from diagnostics.model.core import Model
from diagnostics.threads import mapped
from diagnostics.wording import agree, listing, percent

# The share of the outcome's variance, or of the errors of always guessing one class, that one predictor removes.
NOTE_STRENGTH, WARN_STRENGTH_CLASSES, WARN_STRENGTH_NUMBERS = 0.9, 0.98, 0.995
# With fewer rows, or fewer in the rarer class, an honest predictor can look perfect.
FEWEST_UNITS = 20
GLIMPSE_ROWS = 4000


def strength(axis: Axis, y: Array, classes: bool, rows: slice = slice(None)) -> float:
    """How much of the outcome one predictor explains by itself, from 0 to 1."""
    y = y[rows]
    if y.min() == y.max():
        return 1.0
    if axis.is_continuous:
        values = axis.values[rows]
        if classes:
            return _best_cut(values, y)
        # Ranks catch a leak through a curve. Short of a leak, the plain share of variance is what is reported.
        ranked = _r2(mid_ranks(values), mid_ranks(y)) if _ranks_matter(values, y) else 0.0
        return max(_r2(values, y), ranked if ranked >= WARN_STRENGTH_NUMBERS and len(y) >= FEWEST_UNITS else 0.0)
    codes = axis.groups.codes[rows]
    sizes, sums = np.bincount(codes), np.bincount(codes, y - y.mean())
    if classes:
        # A level with one row is right about that row by construction.
        right = _class_counts(codes, y).max(axis=1).sum() - max(int(np.sum(sizes == 1)) - 2, 0) / 2
        return _errors_removed(right, y)
    r2 = np.sum(sums[sizes > 0] ** 2 / sizes[sizes > 0]) / (len(y) * y.var())
    return max(0.0, float(1 - (1 - r2) * (len(y) - 1) / max(len(y) - np.count_nonzero(sizes), 1e-9)))


def _ranks_matter(values: Array, y: Array) -> bool:
    step = max(1, len(y) // 300)
    return bool(y[::step].std() == 0 or _r2(mid_ranks(values[::step]), mid_ranks(y[::step])) > NOTE_STRENGTH - 0.25)


def _r2(x: Array, y: Array) -> float:
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / np.sqrt(x @ x) / np.sqrt(y @ y)) ** 2 if x.any() else 0.0


def _class_counts(codes: Array, y: Array) -> Array:
    classes = int(y.max()) + 1
    return np.bincount(codes.astype(int) * classes + y.astype(int), minlength=(int(codes.max()) + 1) * classes).reshape(
        -1, classes
    )


def _errors_removed(right: float, y: Array) -> float:
    commonest = int(np.bincount(y.astype(int)).max())
    return max(0.0, float(right - commonest) / (len(y) - commonest))


def _best_cut(values: Array, y: Array) -> float:
    """Cuts the range into as many stretches as there are classes, so that most rows are in their class's."""
    order = np.argsort(values)
    ordered, classes = values[order], y[order]
    so_far = np.zeros((int(y.max()) + 1, len(y) + 1), dtype=np.int32)
    for code, counts in enumerate(so_far):
        np.cumsum(classes == code, out=counts[1:])
    if not (between_values := np.r_[True, ordered[1:] != ordered[:-1], True]).all():
        so_far = so_far.compress(between_values, axis=1)
    right = so_far.max(axis=0)
    for _ in range(len(so_far) - 1):
        right = (so_far + np.maximum.accumulate(right - so_far, axis=1)).max(axis=0)
    return _errors_removed(right[-1], y)


def strengths(model: Model) -> pd.DataFrame:
    axes = model.design.axes
    values = mapped(partial(strength, y=model.outcome.y, classes=bool(model.outcome.labels)), axes, model.n * len(axes))
    return pd.DataFrame({"share_explained": values}, index=pd.Index([axis.name for axis in axes], name="predictor"))


def examine(case: Case) -> Verdict:
    model, y, classes = case.model, case.model.outcome.y, bool(case.model.outcome.labels)
    axes = model.design.axes
    if not axes:
        return skipped("The model has no predictor that could give the outcome away.")
    if model.n > 2 * GLIMPSE_ROWS:
        # A leak shows in any few thousand rows, so only the leading predictors are measured on all of them.
        glimpse = slice(None, None, model.n // GLIMPSE_ROWS)
        rough = {axis: strength(axis, y, classes, glimpse) for axis in axes}
        axes = tuple(axis for axis in axes if rough[axis] >= min(max(rough.values()) - 0.02, 0.8))
        if max(rough.values()) < 0.5:
            axes = (max(rough, key=rough.__getitem__),)
    measured = {axis: strength(axis, y, classes) for axis in axes}
    best = max(measured, key=measured.__getitem__)
    threshold = WARN_STRENGTH_CLASSES if classes else WARN_STRENGTH_NUMBERS
    leaks = [axis for axis in measured if measured[axis] >= threshold]
    verdict = partial(
        Verdict,
        statistics={"strongest": best.name, "share_explained": measured[best]},
        tables=lambda: {"single_predictors": strengths(model)},
        proposals=partial(_proposals, model, leaks),
    )
    share = "all" if measured[best] > 1 - 1e-12 else percent(measured[best])
    alone = f"explains {share} of the variation in {model.outcome.name}"
    if not classes and best.is_continuous and measured[best] > _r2(best.values, y) + 1e-9:
        alone = f"explains {share} of the variation in the ranks of {model.outcome.name}"
    if classes:
        alone = f"removes {share} of the errors of always guessing the commonest class"
    enough = model.family.units_per_parameter(y)[0] >= FEWEST_UNITS
    if leaks and enough and (len(model.design.axes) > 1 or classes):
        others = [axis.name for axis in leaks if axis is not best]
        also = f" So {agree(others, 'does', 'do')} {listing(others)}, or nearly." if others else ""
        return verdict(
            "fail" if share == "all" else "warn",
            (
                f"{best.name} alone {alone}, which suggests that it was derived from the outcome or recorded "
                f"after it.{also}"
            ),
            tuple(term.name for axis in leaks for term in axis.terms),
        )
    if model.is_exact:
        summary = f"The predictors reproduce {model.outcome.name} exactly, so it was probably computed from them."
        return verdict("warn", summary, tuple(t.name for t in best.terms), proposals=partial(_proposals, model, [best]))
    if measured[best] >= NOTE_STRENGTH:
        return verdict("note", f"{best.name} alone {alone}; make sure that it is known before the outcome is.")
    if classes and measured[best] < 0.01:
        return verdict(
            "pass", "No predictor gives the outcome away: none alone beats always guessing the commonest class."
        )
    return verdict("pass", f"No predictor gives the outcome away: the strongest, {best.name}, alone {alone}.")


def _proposals(model: Model, leaks: list[Axis]) -> Iterator[Proposal]:
    variables = {name for axis in leaks if axis.factor for name in axis.factor.variables}
    formula = model.formula.with_terms(term.factors for term in model.design.terms if not term.variables & variables)
    names = listing(axis.name for axis in leaks)
    text = f"Leave out {names}, unless {agree(leaks, 'it', 'they')} would really be known when a prediction is made."
    yield Proposal(f"without {names}", text, {"formula": str(formula)})
