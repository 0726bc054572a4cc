"""A model under examination, with its faults told apart.

A curve, an unequal spread and a few bad rows each distort the residuals that the other checks read. Here each is
estimated once, so that every check can judge its own assumption with the others allowed for.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diagnostics.checks.base import ALARM_P, NOTE_P
from diagnostics.checks.bends import Bend, Bends, confirm, find_bends, fitted_candidate, screen
from diagnostics.checks.outliers import SMALL_GROUP, Group, find_group
from diagnostics.model.core import Model
from diagnostics.model.fit import Fit
from diagnostics.model.repeats import Repeats, find_repeats
from diagnostics.model.spread import Spread, find_spread

_NO_ROWS = np.zeros(0, dtype=int)


@dataclass(frozen=True, eq=False)
class Mean:
    bends: Bends
    flexed: Fit
    """All rows, with the curves that were found."""
    group: Group | None
    """Discordant rows that no curve explains."""
    bent_by_rows: bool
    """Whether there seemed to be a curve until those rows were set aside."""


@dataclass(frozen=True, eq=False)
class Case:
    model: Model

    @property
    def fit(self) -> Fit:
        return self.model.fit

    @cached_property
    def parts(self) -> dict[str, "Case"]:
        return {name: Case(part) for name, part in self.model.parts.items()}

    @cached_property
    def without_residuals(self) -> str | None:
        """Why there are no residuals to examine, if there are none."""
        if self.model.diverged and self.model.diverged.complete:
            return "The classes are completely separated, so there is no finite fit to check."
        if self.fit.is_exact:
            return "The model fits the data exactly, so there are no residuals to check."
        if self.fit.df_resid < 3:
            return f"With {self.fit.df_resid} residual degrees of freedom, the residuals show nothing."
        return None

    @cached_property
    def repeats(self) -> Repeats:
        return find_repeats(self.fit, self.model.spec)

    @cached_property
    def distinct(self) -> Fit:
        """The fit without copied rows and with enough variance, or every pattern would look more certain than it is."""
        repeats, fit = self.repeats, self.fit
        fit = fit.without(repeats.rows) if repeats.are_copies else fit
        tolerant = fit.settled(fit.family.tolerant()) if fit.family.tolerant() != fit.family else fit
        return tolerant if tolerant.converged else fit

    @cached_property
    def first_group(self) -> Group | None:
        """Discordant rows under the model as it stands."""
        return find_group(self.distinct, self.model.design.axes)

    @cached_property
    def apparent(self) -> Bends:
        """The curves that show while the discordant rows are still in."""
        return find_bends(self.model, self.distinct)

    @cached_property
    def mean(self) -> Mean:
        model, fit, group = self.model, self.distinct, self.first_group
        apparent = bends = self.apparent
        if group and group.harmful:
            bends = find_bends(model, group.rest, [bend.candidate.name for bend in apparent.found[:1]])
        flexed = fit
        if bends.found:
            flexed = (bends.fit if bends is apparent else fit.on(bends.fit.x)).settled()
            flexed = flexed if flexed.converged else fit
            group = find_group(flexed, model.design.axes)
            rows = group.rows if group and group.harmful else _NO_ROWS
            if len(rows) or bends is not apparent:
                bends = find_bends(model, fit.without(rows), [bend.candidate.name for bend in bends.found])
        return Mean(bends, flexed, group, bool(apparent.found) and not bends.found)

    @property
    def clean(self) -> Fit:
        """The fit with its curves, and without harmful rows."""
        return self.mean.bends.fit

    def allowances(self, spread: bool = False) -> list[str]:
        """How `clean`, and with `spread` its rescaled residuals, differ from the model as fitted."""
        kinds = {
            "copied rows": self.repeats.are_copies,
            "the curves found": bool(self.mean.bends.found),
            "discordant rows": self.clean.n < self.distinct.n,
            "overdispersion": self.clean.family.parameters() != self.fit.family.parameters()
            and not self.fit.family.extra_parameters
            and np.isfinite(self.clean.family.parameters()["theta"]),
            "unequal spread": spread and self.spread.by_row is not None,
        }
        return [kind for kind, applies in kinds.items() if applies]

    @cached_property
    def spread(self) -> Spread:
        return find_spread(self.clean, self.model.design.axes, self.model.dependence)

    @cached_property
    def calibration(self) -> Bend | None:
        """A curve in the linear predictor, which means that the link has the wrong shape."""
        for bend in screen(self.clean, fitted_candidate(self.clean, self.model.siblings)):
            return confirm(self.model, self.clean, bend)[0] if bend.p < NOTE_P else bend
        return None

    @cached_property
    def group(self) -> Group | None:
        """Discordant rows that no curve, unequal spread or wrong link explains."""
        group = self.mean.group
        if group is None:
            return None
        if not self.fit.family.has_scale and not self.fit.family.is_binary:
            return group
        if self.fit.family.is_binary:
            return (
                None if len(group.rows) > SMALL_GROUP and self.calibration and self.calibration.p < ALARM_P else group
            )
        if self.spread.by_row is None or self.spread.found[0].p >= ALARM_P:
            return group
        return find_group(self.mean.flexed.reweighted(self.spread.by_row**-2), self.model.design.axes)
