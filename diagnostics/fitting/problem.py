"""Rows to fit, with their model. The model itself, its folds and its imputations are all fitted through here."""

from dataclasses import dataclass, replace

import numpy as np

from diagnostics.data.weights import Weights, at
from diagnostics.design.axes import Axis
from diagnostics.design.dependence import Dependence
from diagnostics.design.groups import Groups
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design
from diagnostics.design.spells import Spells
from diagnostics.families.base import Family
from diagnostics.families.classes import SeveralClasses
from diagnostics.families.glm import SingleIndex
from diagnostics.fitting.absorbed import AbsorbedFit
from diagnostics.fitting.cox import CoxFit
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted
from diagnostics.fitting.group_parts import RandomPart
from diagnostics.fitting.grouped import GroupedFit
from diagnostics.fitting.joint import JointFit
from diagnostics.fitting.mixed import MixedFit
from diagnostics.fitting.repeats import find_repeats, identities
from diagnostics.fitting.resampling import Subset
from diagnostics.fitting.separation import classes_overlap, find_separation
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import rows_of
from diagnostics.spec import Spec


@dataclass(frozen=True, eq=False)
class Problem:
    spec: Spec
    family: Family
    design: Design
    """For its terms and axes; the rows to fit are in `x`."""
    layout: Layout
    classes: tuple[str, ...]
    x: Array
    y: Array
    offset: Array | None
    weights: Weights
    dependence: Dependence
    rows: Array | None = None
    """The positions of these rows in the design, if they are not all of them."""
    is_pooled: bool = False
    """Whether Rubin's rules will make the intervals, so that only the errors are wanted."""
    groups: Groups | None = None
    spells: Spells | None = None

    def take(self, subset: Subset) -> "Problem":
        rows = subset.rows
        return replace(
            self,
            x=rows_of(self.x, rows),
            y=self.y[rows],
            offset=at(self.offset, rows),
            weights=subset.weights(self.weights).normalised(),
            dependence=self.dependence.take(rows),
            groups=self.groups and self.groups.take(rows),
            spells=self.spells and self.spells.take(rows),
            rows=rows if self.rows is None else self.rows[rows],
        )

    def only(self, columns: list[int]) -> "Problem":
        """The other columns become zero, and so are left out as aliased while every array keeps its shape."""
        if len(columns) == self.x.shape[1]:
            return self
        x = np.zeros_like(self.x)
        x[:, columns] = self.x[:, columns]
        return replace(self, x=x)

    def narrowed(self, columns: list[int]) -> "Problem":
        """Without the other columns. That is quicker than `only`, but the design's terms no longer match `x`."""
        return replace(self, x=self.x.T[columns].T, layout=self.layout.part(columns))

    def with_copies(self, fit: Fitted) -> "Problem":
        """Knowing which rows are copies, so that no fold learns from a row that it is tested on."""
        if self.dependence.blocks is not None or not find_repeats(fit).are_copies:
            return self
        return replace(
            self,
            dependence=replace(
                self.dependence,
                copies=identities(self.x, fit.outcomes if self.spells and len(fit.y) == len(self.y) else self.y),
            ),
        )

    def given_the_rest(self, learning: int) -> "Problem":
        """With what its groups or its baseline add to each row as an offset, learnt from the first rows."""
        if not (self.groups or self.spells):
            return self
        fit = replace(self, weights=self.weights.keeping(np.arange(len(self.y)) < learning)).fit(0 * self.y)
        eta = fit.eta_from_the_others() if isinstance(fit, GroupedFit) else fit.eta
        return replace(self, offset=eta - self.x @ np.nan_to_num(fit.coefficients), groups=None, spells=None)

    @property
    def axes(self) -> tuple[Axis, ...]:
        if self.rows is None:
            return self.design.axes
        return tuple(replace(axis.take(self.rows), cases=self.weights.cases) for axis in self.design.axes)

    def fit(self, start: Array | None = None, penalised: bool = False) -> Fitted:
        """By maximum likelihood. `start` is a guess at the linear predictor; `penalised` is for several classes."""
        if isinstance(self.family, SeveralClasses):
            return JointFit.of(self.x, self.y, self.family, self.layout, self.weights, self.offset, penalised)
        assert isinstance(self.family, SingleIndex)
        if self.spells:
            return CoxFit.timed(self.spells, self.x, self.y, self.family, self.weights, self.offset)
        if self.groups and self.groups.are_absorbed:
            return AbsorbedFit.absorbing(self.groups, self.x, self.y, self.family, self.weights, self.offset).settled()
        plain = Fit.of(self.x, self.y, self.family, self.design.intercept, self.weights, start, self.offset)
        if not self.groups:
            return plain.settled()
        mixed = MixedFit.beside(plain, RandomPart.of(self.groups, self.spec.reml))
        if (
            not plain.rank
            or plain.is_exact
            or (not classes_overlap(plain) and find_separation(plain, replace(self.design, terms=()), ())[0])
        ):
            return replace(mixed, converged=plain.is_exact)
        # A fold, which has a start, needs no errors.
        return mixed.estimated(self.family, is_warm=False, with_errors=start is None)
