"""Leakage: does one predictor give the outcome away?"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from diagnostics.checks.base import Proposal, Verdict, skipped
from diagnostics.checks.check import Check, Subject
from diagnostics.checks.grading import Grade, Limits, grade
from diagnostics.data.weights import at, times
from diagnostics.design.axes import Axis
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import mid_ranks, variance
from diagnostics.runtime.threads import mapped
from diagnostics.text.wording import agree, listing, percent

# The share of the outcome's variance, or of the errors of always guessing one class, that one predictor removes.
NOTE_STRENGTH, WARN_STRENGTH_CLASSES, WARN_STRENGTH_NUMBERS = 0.9, 0.98, 0.995
# With fewer rows, or fewer in the rarer class, an honest predictor can look perfect.
FEWEST_UNITS = 20
GLIMPSE_ROWS = 4000


class Alone(NamedTuple):
    """One predictor beside the outcome, for each kind of single case."""

    axis: Axis
    values: Array
    y: Array
    counts: Array | None
    classes: bool

    @classmethod
    def of(cls, model: Model, axis: Axis, some: slice = slice(None)) -> "Alone":
        rows, y, weights = model.individuals
        values = axis.values if axis.is_continuous else axis.groups.codes
        values = values if weights is model.weights else values[rows]
        return cls(axis, values[some], y[some], at(weights.cases, some), bool(model.outcome.labels))

    @property
    def n(self) -> float:
        return len(self.y) if self.counts is None else self.counts.sum()

    def strength(self) -> float:
        """How much of the outcome the predictor explains by itself, from 0 to 1."""
        if self.y.min() == self.y.max():
            return 1.0
        if self.axis.is_continuous:
            return self._best_cut() if self.classes else max(self.r2(), self._leak_through_a_curve())
        y, sizes = self.y, np.bincount(self.values, self.counts)
        if self.classes:
            width = int(y.max()) + 1
            table = np.bincount(self.values.astype(int) * width + y.astype(int), self.counts, len(sizes) * width)
            # A level with one row is right about that row by construction.
            return self._errors_removed(table.reshape(-1, width).max(axis=1).sum() - max(np.sum(sizes == 1) - 2, 0) / 2)
        sums = np.bincount(self.values, times(y - np.average(y, weights=self.counts), self.counts))
        r2 = np.sum(sums[sizes > 0] ** 2 / sizes[sizes > 0]) / (self.n * variance(y, self.counts))
        return max(0.0, float(1 - (1 - r2) * (self.n - 1) / max(self.n - np.count_nonzero(sizes), 1e-9)))

    def r2(self) -> float:
        return _r2(self.values, self.y, self.counts)

    def _leak_through_a_curve(self) -> float:
        """Ranks catch that. Short of a leak, the plain share of variance is what is reported."""
        some = slice(None, None, max(1, len(self.y) // 300))
        if (
            self.y[some].std()
            and _r2(mid_ranks(self.values[some]), mid_ranks(self.y[some]), None) <= NOTE_STRENGTH - 0.25
        ):
            return 0.0
        ranked = _r2(mid_ranks(self.values, self.counts), mid_ranks(self.y, self.counts), self.counts)
        return ranked if ranked >= WARN_STRENGTH_NUMBERS and self.n >= FEWEST_UNITS else 0.0

    def _errors_removed(self, right: float) -> float:
        commonest = np.bincount(self.y.astype(int), self.counts).max()
        return max(0.0, float(right - commonest) / (self.n - commonest))

    def _best_cut(self) -> float:
        """Cuts the range into as many stretches as there are classes, so that most rows are in their class's."""
        order = np.argsort(self.values)
        ordered, classes, counts = self.values[order], self.y[order], at(self.counts, order)
        so_far = np.zeros((int(self.y.max()) + 1, len(order) + 1), dtype=np.int32 if counts is None else float)
        for code, running in enumerate(so_far):
            np.cumsum(times(classes == code, counts), out=running[1:])
        if not (between_values := np.r_[True, ordered[1:] != ordered[:-1], True]).all():
            so_far = so_far.compress(between_values, axis=1)
        right = so_far.max(axis=0)
        for _ in range(len(so_far) - 1):
            right = (so_far + np.maximum.accumulate(right - so_far, axis=1)).max(axis=0)
        return self._errors_removed(right[-1])


def _r2(x: Array, y: Array, counts: Array | None) -> float:
    x, y = (times(each - np.average(each, weights=counts), counts, 0.5) for each in (x, y))
    return float(x @ y / np.sqrt(x @ x) / np.sqrt(y @ y)) ** 2 if x.any() else 0.0


def _is_its_past(x: Array, y: Array) -> bool:
    """Whether x is y of some rows before, in a file that is in order of time, or the reverse."""
    pairs = ((a[lag:], b[:-lag]) for lag in range(1, min(13, len(y) // 2)) for a, b in ((x, y), (y, x)))
    return any(np.mean(np.isclose(*pair, rtol=1e-6)) > 0.5 + np.mean(np.isclose(x, y, rtol=1e-6)) for pair in pairs)


def _only_drifting(model: Model, axes: list[Axis]) -> list[Axis]:
    """In a slow series, the outcome's own past and any other trend explain nearly all. A leak explains each change."""
    axes = [axis for axis in axes if axis.is_continuous and not model.outcome.labels]
    time, cluster, y = model.dependence.time, model.dependence.cluster, model.outcome.y
    # A file may be sorted by its outcome, so its order is taken for time only if it holds the outcome's past.
    if not axes or (time is None and not any(_is_its_past(a.values[:GLIMPSE_ROWS], y[:GLIMPSE_ROWS]) for a in axes)):
        return []
    order = np.lexsort([key for key in (np.arange(len(y)), time, cluster) if key is not None])
    follows = slice(None) if cluster is None else np.diff(cluster[order]) == 0
    changes = np.diff(y[order])[follows]
    if len(changes) < 3 or not 0 < changes.var() < y.var() / 2:
        return []
    return [axis for axis in axes if _r2(np.diff(axis.values[order])[follows], changes, None) < NOTE_STRENGTH]


def strengths(model: Model) -> pd.DataFrame:
    axes = model.design.axes
    values = mapped(Alone.strength, [Alone.of(model, axis) for axis in axes], model.rows * len(axes))
    return pd.DataFrame({"share_explained": values}, index=pd.Index([axis.name for axis in axes], name="predictor"))


def examine(subject: Subject) -> Verdict:
    model = subject.model
    axes, classes = model.design.axes, bool(model.outcome.labels)
    if not axes:
        return skipped("The model has no predictor that could give the outcome away.")
    if model.rows > 2 * GLIMPSE_ROWS:
        # A leak shows in any few thousand rows, so only the leading predictors are measured on all of them.
        glimpse = slice(None, None, model.rows // GLIMPSE_ROWS | (model.weights.heads is not None))
        rough = {axis: Alone.of(model, axis, glimpse).strength() for axis in axes}
        axes = tuple(axis for axis in axes if rough[axis] >= min(max(rough.values()) - 0.02, 0.8))
        if max(rough.values()) < 0.5:
            axes = (max(rough, key=rough.__getitem__),)
    measured = {axis: Alone.of(model, axis).strength() for axis in axes}
    threshold = WARN_STRENGTH_CLASSES if classes else WARN_STRENGTH_NUMBERS
    drifting = _only_drifting(model, [axis for axis in measured if measured[axis] >= NOTE_STRENGTH])
    leaks = [axis for axis in measured if measured[axis] >= threshold and axis not in drifting]
    best = max(leaks or measured, key=measured.__getitem__)
    verdict = partial(
        Verdict,
        statistics={"strongest": best.name, "share_explained": measured[best]},
        tables=lambda: {"single_predictors": strengths(model)},
        proposals=partial(_proposals, model, leaks),
    )
    share = "all" if measured[best] > 1 - 1e-12 else percent(measured[best])
    alone = f"explains {share} of the variation in {model.formula.outcome.name}"
    if not classes and best.is_continuous and measured[best] > Alone.of(model, best).r2() + 1e-9:
        alone = f"explains {share} of the variation in the ranks of {model.formula.outcome.name}"
    if classes:
        alone = f"removes {share} of the errors of always guessing the commonest class"
    if best in drifting and not model.is_exact:
        return verdict(
            Grade.CLEAR, f"{best.name} alone {alone}, as the two drift together; it does not give each change away."
        )
    enough = model.family.units_per_parameter(model.outcome.y, model.weights)[0] >= FEWEST_UNITS
    can_tell = enough and (len(model.design.axes) > 1 or classes)
    level = grade(measured[best], Limits(threshold if can_tell else np.inf, fail=1 - 1e-12, note=NOTE_STRENGTH))
    if level.is_alarm:
        others = [axis.name for axis in leaks if axis is not best]
        also = f" So {agree(others, 'does', 'do')} {listing(others)}, or nearly." if others else ""
        return verdict(
            level,
            (
                f"{best.name} alone {alone}, which suggests that it was derived from the outcome or recorded "
                f"after it.{also}"
            ),
            tuple(term.name for axis in leaks for term in axis.terms),
        )
    if model.is_exact:
        summary = f"The predictors reproduce {model.outcome.name} exactly, so it was probably computed from them."
        return verdict(
            Grade.HARMFUL, summary, tuple(t.name for t in best.terms), proposals=partial(_proposals, model, [best])
        )
    if level is Grade.SLIGHT:
        return verdict(level, f"{best.name} alone {alone}; make sure that it is known before the outcome is.")
    if classes and measured[best] < 0.01:
        return verdict(
            level, "No predictor gives the outcome away: none alone beats always guessing the commonest class."
        )
    return verdict(level, f"No predictor gives the outcome away: the strongest, {best.name}, alone {alone}.")


def _proposals(model: Model, leaks: list[Axis]) -> Iterator[Proposal]:
    variables = {name for axis in leaks if axis.factor for name in axis.factor.variables}
    formula = model.formula.with_terms(term.factors for term in model.design.terms if not term.variables & variables)
    names = listing(axis.name for axis in leaks)
    text = f"Leave out {names}, unless {agree(leaks, 'it', 'they')} would really be known when a prediction is made."
    yield Proposal(f"without {names}", text, {"formula": str(formula)})


CHECK = Check("Leakage", "a predictor gives the outcome away", examine, follows_the_fit=False)
