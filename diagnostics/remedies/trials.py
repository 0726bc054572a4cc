"""Tries a check's proposals for real, and picks the simplest that clears the alarm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from diagnostics.checks import CHECKS, examine
from diagnostics.checks.base import Proposal, Verdict
from diagnostics.checks.check import Subject
from diagnostics.checks.reshaping import formula_change
from diagnostics.design.formula import parse, sources_of
from diagnostics.errors import DiagnosticsError
from diagnostics.families import FAMILIES
from diagnostics.fitting.estimators import ESTIMATORS
from diagnostics.fitting.faults import OF_THE_DESIGN, Fault
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.spec import Spec

# Mending the worst curve can uncover the next, so a remedy may take this many steps.
MOST_STEPS = 3
# In choosing between remedies, clearing one more alarm is worth this many more coefficients.
COEFFICIENTS_PER_ALARM = 6


@dataclass(eq=False)
class Examination:
    """A model whose checks are run when they are first asked for."""

    subject: Subject
    _verdicts: dict[str, Verdict] = field(default_factory=dict)
    _refits: dict[str, "Examination"] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.subject.model

    def __reduce__(self) -> tuple[Any, ...]:
        """The model is the whole state: all else follows from it."""
        return _examination_of, (self.model,)

    def verdict(self, name: str) -> Verdict:
        if name not in self._verdicts:
            self._verdicts[name] = examine(self.subject, name)
        return self._verdicts[name]

    def refit(self, changes: Mapping[str, Any]) -> "Examination":
        """Kept, since one change, such as a log of the outcome, is often proposed by several checks."""
        spec = self.model.spec.changed(**changes)
        if repr(spec) not in self._refits:
            self._refits[repr(spec)] = Examination(Subject(build_model(self.model.sample.table, spec)))
        return self._refits[repr(spec)]


def _examination_of(model: Model) -> Examination:
    return Examination(Subject(model))


@dataclass(frozen=True, eq=False)
class Trial:
    proposal: Proposal
    examination: Examination
    clears: bool
    size: float
    """Of the fault that is left."""
    cleared: tuple[str, ...]
    """Other alarms that it clears."""
    raised: tuple[str, ...]


@one_blas_thread()
def try_remedies(original: Examination, name: str) -> list[Trial]:
    """Every proposal that could be fitted, best first."""
    first_steps = list(_trials(original, original, name))
    # A new formula that helps without clearing the alarm may need only a further step.
    trials = [_continued(original, name, trial) for trial in first_steps]
    if not any(trial.clears for trial in trials):
        trials += _trials(original, original, name, last_resorts=True)

    def rank(trial: Trial) -> tuple[float, ...]:
        if not trial.clears:
            return 1, trial.size
        reshaped = trial.examination.model.rank - original.model.rank
        return 0, len(trial.raised) - len(trial.cleared) + max(reshaped, 0) / COEFFICIENTS_PER_ALARM

    # The sort is stable, so among equals the simplest stays first.
    distinct: dict[Examination, Trial] = {}
    for trial in trials:
        distinct.setdefault(trial.examination, trial)
    return sorted(distinct.values(), key=rank)


def _continued(original: Examination, name: str, trial: Trial) -> Trial:
    for _ in range(MOST_STEPS - 1):
        if trial.clears or not CHECKS[name].takes_steps or set(trial.proposal.changes) != {"formula"}:
            break
        further = min(
            _trials(original, trial.examination, name),
            key=lambda each: each.size * (not each.clears),
            default=None,
        )
        if further is None or not (further.clears or further.size < trial.size):
            break
        trial = further
    return trial


def attempt(original: Examination, start: Examination, proposal: Proposal) -> Examination | None:
    """The model with a proposal for `start`, unless it cannot be fitted or would give up what `original` has."""
    # Without changes, a refit still differs from a scikit-learn model by its penalty.
    spec = start.model.spec.changed(**proposal.changes)
    is_same = start.model.spec == spec and not start.model.learner
    # Asking the estimator first saves building a design only to have it refused.
    suits = "estimator" not in proposal.changes or ESTIMATORS[spec.estimator].suits(start.model.family)
    if is_same or not suits or _changes_the_question(original.model, spec):
        return None
    try:
        examination = original.refit(proposal.changes)
    except DiagnosticsError:
        return None
    return None if _gives_up_errors(original.model, examination.model) else examination


def _trials(original: Examination, start: Examination, name: str, last_resorts: bool = False) -> Iterator[Trial]:
    for proposal in start.verdict(name).proposals():
        if proposal.last_resort and not last_resorts:
            break
        if proposal.last_resort != last_resorts or not (examination := attempt(original, start, proposal)):
            continue
        if start is not original:
            proposal = formula_change(original.model.formula, examination.model.formula)
        trial = _judged(original, examination, name, proposal)
        yield trial
        if last_resorts and trial.clears:
            break


def _changes_the_question(model: Model, spec: Spec) -> bool:
    """With a focus: whether its effect would have another scale, other confounders or another meaning."""
    if not model.focus:
        return False
    if spec.estimator != model.spec.estimator and not ESTIMATORS[spec.estimator].keeps_the_effect:
        return True
    family = FAMILIES[spec.family or model.family.name]
    if family.link.name != model.family.link.name or (family.name != model.family.name and not family.takes_numbers):
        return True
    if spec.formula in (None, model.spec.formula):
        return False
    old, new = model.formula, parse(str(spec.formula))
    # Differences of both sides leave each slope its units.
    same_scale = new.response.code in (old.response.code, old.response.inside("diff").code)
    return not same_scale or not {*sources_of(old.predictors)} <= {*sources_of(new.predictors), model.spec.order}


def _gives_up_errors(original: Model, remedied: Model) -> bool:
    """Whether the new standard errors ignore the design, or anything else that the user's own fit allowed for."""
    if np.isnan(remedied.estimates.root).all():
        return False
    unused = {Fault.CLUSTERS, Fault.TIME_IN_CLUSTERS} if remedied.dependence.cluster is None else set()
    unused |= {Fault.SAMPLING} if original.weights.sampling is None else set()
    unused |= {Fault.TIME} if remedied.innovations is not None and not original.users_fit else set()
    return bool(((OF_THE_DESIGN | {Fault.KNOWN_SCALE}) & original.robust_to) - unused - remedied.robust_to)


def _judged(original: Examination, examination: Examination, name: str, proposal: Proposal) -> Trial:
    same_fit = set(proposal.changes) <= {"covariance", "missing"} or not CHECKS[name].follows_the_fit
    # Another family has not cleared an alarm that it is merely not checked for.
    others = [
        other
        for other, check in CHECKS.items()
        if check.follows_the_fit and other != name and not same_fit and check.needs(examination.model)
    ]
    before, after = ([other for other in others if each.verdict(other).is_alarm] for each in (original, examination))
    verdict = examination.verdict(name)
    clears, size = not verdict.is_alarm, verdict.size
    if examination.model.diverged and not original.model.diverged and clears and CHECKS[name].follows_the_fit:
        # A curve that separates the classes has cleared nothing.
        clears, size = False, np.inf
    cleared, raised = tuple(n for n in before if n not in after), tuple(n for n in after if n not in before)
    return Trial(proposal, examination, clears, size, cleared, raised)
