"""Tries a check's proposals for real, and picks the simplest that clears the alarm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from diagnostics.checks import examine
from diagnostics.checks.base import Proposal, Verdict
from diagnostics.checks.case import Case
from diagnostics.checks.reshaping import formula_change
from diagnostics.errors import DiagnosticsError
from diagnostics.inherited import AS_FITTED, DESIGN
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.threads import one_blas_thread

# A new formula changes the residuals, and so can clear or raise any of these.
RESIDUAL_CHECKS = (
    "linearity",
    "heteroskedasticity",
    "normality",
    "influence",
    "goodness_of_fit",
    "separation",
    "overdispersion",
    "zero_inflation",
    "sample_size",
)
# Mending the worst curve can uncover the next, so a remedy may take this many steps.
MOST_STEPS = 3
RESHAPING_CHECKS = ("linearity", "goodness_of_fit")
# In choosing between remedies, clearing one more alarm is worth this many more coefficients.
COEFFICIENTS_PER_ALARM = 6


@dataclass(eq=False)
class Examined:
    """A model whose checks are run when they are first asked for."""

    case: Case
    _verdicts: dict[str, Verdict] = field(default_factory=dict)
    _refits: dict[str, "Examined"] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.case.model

    def verdict(self, name: str) -> Verdict:
        if name not in self._verdicts:
            self._verdicts[name] = examine(self.case, name)
        return self._verdicts[name]

    def refit(self, changes: Mapping[str, Any]) -> "Examined":
        """Kept, since one change, such as a log of the outcome, is often proposed by several checks."""
        spec = self.model.spec.changed(**changes)
        if repr(spec) not in self._refits:
            self._refits[repr(spec)] = Examined(Case(build_model(self.model.sample.table, spec)))
        return self._refits[repr(spec)]


@dataclass(frozen=True, eq=False)
class Trial:
    proposal: Proposal
    examined: Examined
    verdict: Verdict
    cleared: tuple[str, ...]
    """Other alarms that it clears."""
    raised: tuple[str, ...]

    @property
    def clears(self) -> bool:
        return not self.verdict.is_alarm


@one_blas_thread()
def try_remedies(original: Examined, name: str) -> list[Trial]:
    """Every proposal that could be fitted, best first."""
    first_steps = list(_trials(original, original, name))
    # A new formula that helps without clearing the alarm may need only a further step.
    trials = [_continued(original, name, trial) for trial in first_steps]
    if not any(trial.clears for trial in trials):
        trials += _trials(original, original, name, last_resorts=True)

    def rank(trial: Trial) -> tuple[float, ...]:
        if not trial.clears:
            return 1, trial.verdict.size
        reshaped = trial.examined.model.rank - original.model.rank
        return 0, len(trial.raised) - len(trial.cleared) + max(reshaped, 0) / COEFFICIENTS_PER_ALARM

    # The sort is stable, so among equals the simplest stays first.
    distinct: dict[Examined, Trial] = {}
    for trial in trials:
        distinct.setdefault(trial.examined, trial)
    return sorted(distinct.values(), key=rank)


def _continued(original: Examined, name: str, trial: Trial) -> Trial:
    for _ in range(MOST_STEPS - 1):
        if trial.clears or name not in RESHAPING_CHECKS or set(trial.proposal.changes) != {"formula"}:
            break
        further = min(
            _trials(original, trial.examined, name),
            key=lambda each: each.verdict.size * (not each.clears),
            default=None,
        )
        if further is None or not (further.clears or further.verdict.size < trial.verdict.size):
            break
        trial = further
    return trial


def _trials(original: Examined, start: Examined, name: str, last_resorts: bool = False) -> Iterator[Trial]:
    for proposal in start.verdict(name).proposals():
        if proposal.last_resort and not last_resorts:
            break
        # Without changes, a refit still differs from a scikit-learn model by its penalty.
        is_same = start.model.spec == start.model.spec.changed(**proposal.changes) and not start.model.learner
        if proposal.last_resort != last_resorts or is_same:
            continue
        try:
            examined = original.refit(proposal.changes)
        except DiagnosticsError:
            continue
        if _gives_up_errors(original.model, examined.model):
            continue
        if start is not original:
            proposal = formula_change(original.model.formula, examined.model.formula)
        trial = _judged(original, examined, name, proposal)
        yield trial
        if last_resorts and trial.clears:
            break


def _gives_up_errors(original: Model, remedied: Model) -> bool:
    """Whether the new standard errors ignore the design, or anything else that the user's own fit allowed for."""
    if np.isnan(remedied.estimates.root).all():
        return False
    kept = set(DESIGN)
    if original.spec.covariance == AS_FITTED and remedied.spec.covariance == "classical":
        varies = not original.family.is_binary or original.spec.trials
        kept |= {"known scale", "spread" if original.family.has_scale else "dispersion" if varies else ""}
    declared = original.robust_to - (set() if original.dependence.cluster is not None else {"clusters"})
    return bool(kept & declared - remedied.robust_to)


def _judged(original: Examined, examined: Examined, name: str, proposal: Proposal) -> Trial:
    same_residuals = set(proposal.changes) <= {"covariance", "missing"}
    others = [] if same_residuals or name not in RESIDUAL_CHECKS else [each for each in RESIDUAL_CHECKS if each != name]
    before, after = ({each for each in others if model.verdict(each).is_alarm} for model in (original, examined))
    verdict = examined.verdict(name)
    if examined.model.diverged and not original.model.diverged and not verdict.is_alarm:
        # A curve that separates the classes has cleared nothing.
        verdict = replace(original.verdict(name), size=float("inf"))
    in_order = sorted(before ^ after, key=RESIDUAL_CHECKS.index)
    return Trial(
        proposal, examined, verdict, tuple(n for n in in_order if n in before), tuple(n for n in in_order if n in after)
    )
