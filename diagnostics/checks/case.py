"""A working model, with its faults told apart.

A curve, an unequal spread and a few bad rows each distort the residuals that the other checks read. Here each is
estimated once, so that every check can judge its own assumption with the others allowed for.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diagnostics.checks.bends import MOST_BENDS, Bend, Bends, confirm, find_bends, fitted_candidate, screen
from diagnostics.checks.grading import ALARM_P, NOTE_P
from diagnostics.checks.outliers import SMALL_GROUP, Group, find_group
from diagnostics.families.base import Assumption
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.repeats import Repeats, find_repeats
from diagnostics.fitting.spread import Spread, find_spread
from diagnostics.model.core import WorkingModel

_NO_ROWS = np.zeros(0, dtype=int)


@dataclass(frozen=True, eq=False)
class MeanFaults:
    bends: Bends
    curved: Fit
    """All rows, with the curves that were found."""
    group: Group | None
    """Discordant rows that no curve explains."""
    bent_by_rows: bool
    """Whether there seemed to be a curve until those rows were set aside."""


@dataclass(frozen=True, eq=False)
class Case:
    model: WorkingModel

    @property
    def fit(self) -> Fit:
        return self.model.fit

    def carried_to(self, model: WorkingModel) -> "Case":
        """For a model with the same fit, which need not look for the same faults again."""
        other = Case(model)
        vars(other).update(vars(self), model=model)
        return other

    @property
    def without_residuals(self) -> str | None:
        """Why there are no residuals to examine, if there are none."""
        if self.model.without_errors:
            return self.model.without_errors
        if self.fit.df_resid < 3:
            return f"With {self.fit.df_resid} residual degrees of freedom, the residuals show nothing."
        return None

    @cached_property
    def repeats(self) -> Repeats:
        return find_repeats(self.fit)

    @cached_property
    def without_copies(self) -> Fit:
        """The fit without copied rows and with enough variance, or every pattern would look more certain than it is."""
        repeats, fit = self.repeats, self.fit
        fit = fit.without(repeats.rows) if repeats.are_copies else fit
        tolerant = fit.settled(fit.family.tolerant()) if self.needs_tolerance else fit
        return tolerant if tolerant.converged else fit

    @property
    def needs_tolerance(self) -> bool:
        """Whether the checks judge the model under another variance than its own."""
        return self.fit.family.tolerant() != self.fit.family

    @property
    def _varies_more(self) -> bool:
        own, judged = (fit.family.variance(np.array(0.5)) for fit in (self.fit, self.adjusted))
        by_scale = self.adjusted.df_inference < self.fit.df_inference and self.adjusted.scale > 1
        return bool(self.needs_tolerance and (by_scale or (judged > own and np.isinf(self.fit.df_inference))))

    @cached_property
    def first_group(self) -> Group | None:
        """Discordant rows under the model as it stands."""
        return find_group(self.without_copies, self.model)

    @cached_property
    def apparent(self) -> Bends:
        """The curves that show while the discordant rows are still in; if those do harm, only the first."""
        is_distorted = self.first_group and self.first_group.harmful
        return find_bends(self.model, self.without_copies, most=1 if is_distorted else MOST_BENDS)

    @cached_property
    def mean(self) -> MeanFaults:
        model, fit, group = self.model, self.without_copies, self.first_group
        apparent = bends = self.apparent
        searched_without = group.aside if group else _NO_ROWS
        if group and group.harmful:
            rest = group.rest if len(group.aside) == len(group.rows) else fit.without(group.aside)
            bends = find_bends(
                model, rest, [bend.candidate.name for bend in apparent.found[:1] if not bend.is_interaction]
            )
        curved = fit
        if bends.found:
            curved = (bends.fit if bends is apparent else fit.plus(bends.fit.x[:, fit.x.shape[1] :])).settled()
            curved = curved if curved.converged else fit
            group = find_group(curved, self.model)
            rows = group.aside if group else _NO_ROWS
            if len(rows) != len(searched_without) or not np.isin(rows, searched_without).all():
                bends = find_bends(model, fit.without(rows), [bend.candidate.name for bend in bends.found])
        return MeanFaults(bends, curved, group, bool(apparent.found) and not bends.found)

    @property
    def adjusted(self) -> Fit:
        """The fit with its curves, and without harmful rows."""
        return self.mean.bends.fit

    @property
    def information(self) -> float:
        """The noncentrality that a missing curve of size 1 would give its test, less what unequal sampling costs."""
        return self.adjusted.information / self.fit.weights.inefficiency

    def allowances(self, spread: bool = False) -> list[str]:
        """How `adjusted`, and with `spread` its rescaled residuals, differ from the model as fitted."""
        kinds = {
            "copied rows": self.repeats.are_copies,
            "the curves found": bool(self.mean.bends.found),
            "discordant rows": self.adjusted.n < self.without_copies.n,
            "overdispersion": self._varies_more,
            "unequal spread": spread and self.spread.by_row is not None,
        }
        return [kind for kind, applies in kinds.items() if applies]

    @cached_property
    def spread(self) -> Spread:
        return find_spread(self.adjusted, self.model.design.axes, self.model.dependence)

    @cached_property
    def calibration(self) -> Bend | None:
        """A curve in the linear predictor, which means that the link has the wrong shape."""
        for bend in screen(self.adjusted, fitted_candidate(self.adjusted, self.model.siblings)):
            return confirm(self.model, self.adjusted, bend)[0] if bend.p < NOTE_P else bend
        return None

    @cached_property
    def group(self) -> Group | None:
        """Discordant rows that no curve, unequal spread or wrong link explains."""
        group = self.mean.group
        if group is None:
            return None
        if self.model.assumes(Assumption.RISKS):
            many = self.fit.weights.count(np.isin(np.arange(len(self.fit.y)), group.rows)) > SMALL_GROUP
            return None if many and self.calibration and self.calibration.p < ALARM_P else group
        if not any(map(self.model.assumes, (Assumption.CONSTANT_VARIANCE, Assumption.VARIANCE_FUNCTION))):
            return group
        if self.spread.by_row is None or self.spread.found[0].p >= ALARM_P:
            return group
        return find_group(self.mean.curved.reweighted(self.spread.by_row**-2), self.model)
