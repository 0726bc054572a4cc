"""Tries a check's proposals for real, and picks the simplest that clears the alarm."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, takewhile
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
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.progress import doing, track
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.spec import Spec

# Mending the worst curve can uncover the next, so a remedy may take this many steps.
MOST_STEPS = 3
# In choosing between remedies, clearing one more alarm is worth this many more coefficients.
COEFFICIENTS_PER_ALARM = 6
NEED_ALL_ROWS = ("drop_rows", "drop_positions", "repeated_rows", "cluster", "order", "missing")
# What a sample to screen remedies on must hold: rows, events, and rows or events for each coefficient.
SCREENING_ROWS, SCREENING_EVENTS, SCREENING_UNITS = 3000, 600, 8


@dataclass(eq=False)
class Examination:
    """A model whose checks are run when they are first asked for."""

    subject: Subject
    among: Array | None = None
    """If it only screens remedies for a larger model, a mask of the table's rows that it keeps to."""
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
            with doing(f"Checking {CHECKS[name].title.lower()}"):
                self._verdicts[name] = examine(self.subject, name)
        return self._verdicts[name]

    def refit(self, changes: Mapping[str, Any]) -> "Examination":
        """Kept, since one change, such as a log of the outcome, is often proposed by several checks."""
        spec = self.model.spec.changed(**changes)
        if repr(spec) not in self._refits:
            model = build_model(self.model.sample.table, spec, self.model, self.among)
            self._refits[repr(spec)] = Examination(self.subject.followed_by(model), self.among)
        return self._refits[repr(spec)]

    @cached_property
    def thinned(self) -> "Examination | None":
        """For a large table, the same model of a few thousand rows. They are enough to tell which remedy does best."""
        model = self.model
        units = model.family.units_per_parameter(model.outcome.y, model.weights)[0]
        step = int(min(model.rows / SCREENING_ROWS, units / max(SCREENING_EVENTS, SCREENING_UNITS * model.rank)))
        if (
            step < 3
            or model.groupings
            or model.is_timed
            or self.among is not None
            or model.learner
            or model.spec.select
        ):
            return None
        among = np.zeros(len(model.sample.used), dtype=bool)
        among[model.sample.positions[model.ml_fit.canonical_order[::step]]] = True
        try:
            return Examination(Subject(build_model(model.sample.table, model.spec, among=among)), among)
        except DiagnosticsError:
            return None


def _examination_of(model: Model) -> Examination:
    return Examination(Subject(model))


@dataclass(frozen=True, eq=False)
class Trial:
    original: Examination
    name: str
    """Of the check."""
    proposal: Proposal
    examination: Examination

    @property
    def _separates(self) -> bool:
        """A curve that separates the classes has cleared nothing."""
        is_new = self.examination.model.diverged and not self.original.model.diverged
        return bool(is_new) and CHECKS[self.name].follows_the_fit and not self.examination.verdict(self.name).is_alarm

    @property
    def clears(self) -> bool:
        return not (self.examination.verdict(self.name).is_alarm or self._separates)

    @property
    def size(self) -> float:
        """Of the fault that is left."""
        return np.inf if self._separates else self.examination.verdict(self.name).size

    def _alarms_only_of(self, one: Examination, other: Examination) -> list[str]:
        if set(self.proposal.changes) <= {"covariance", "missing"} or not CHECKS[self.name].follows_the_fit:
            return []
        # Another family has not cleared an alarm that it is merely not checked for.
        names = (
            name for name, check in CHECKS.items() if check.follows_the_fit and check.needs(self.examination.model)
        )
        return [n for n in names if n != self.name and one.verdict(n).is_alarm and not other.verdict(n).is_alarm]

    @property
    def cleared(self) -> list[str]:
        """The other alarms that it clears."""
        return self._alarms_only_of(self.original, self.examination)

    @property
    def raised(self) -> list[str]:
        return self._alarms_only_of(self.examination, self.original)


@one_blas_thread()
def try_remedies(original: Examination, name: str) -> list[Trial]:
    """The proposals that could be fitted, best first."""
    trials = _tried(original, name, last_resorts=False)
    if not any(trial.clears for trial in trials):
        trials += _tried(original, name, last_resorts=True)
    return _ranked(trials)


def _ranked(trials: list[Trial]) -> list[Trial]:
    distinct: dict[Examination, Trial] = {}
    for trial in trials:
        distinct.setdefault(trial.examination, trial)
    has_rivals = sum(trial.clears for trial in distinct.values()) > 1

    def rank(trial: Trial) -> tuple[float, ...]:
        if not trial.clears:
            return 1, trial.size
        reshaped = max(trial.examination.model.rank - trial.original.model.rank, 0)
        return 0, has_rivals and len(trial.raised) - len(trial.cleared) + reshaped / COEFFICIENTS_PER_ALARM

    # The sort is stable, so among equals the simplest stays first.
    return sorted(distinct.values(), key=rank)


def _proposals(start: Examination, name: str, last_resorts: bool) -> Iterable[Proposal]:
    every = start.verdict(name).proposals()
    return (
        (each for each in every if each.last_resort) if last_resorts else takewhile(lambda p: not p.last_resort, every)
    )


def _in_turn(original: Examination, name: str, proposals: Iterable[Proposal], last_resorts: bool) -> list[Trial]:
    trials = []
    for proposal in track(list(proposals), "Trying remedies"):
        if examination := attempt(original, original, proposal):
            trials.append(Trial(original, name, proposal, examination))
            if last_resorts and trials[-1].clears:
                break
    if last_resorts:
        return trials
    # A new formula that helps without clearing the alarm may need only a further step. In a large table, the best may.
    promising = trials if original.among is None else sorted(trials, key=lambda each: each.size * (not each.clears))[:1]
    return [_continued(trial) if trial in promising else trial for trial in trials]


def _tried(original: Examination, name: str, last_resorts: bool) -> list[Trial]:
    """In a large table the proposals compete on a part of it, and only the best is fitted to all the rows."""
    thinned, takes_steps = original.thinned, CHECKS[name].takes_steps
    # The search for a new formula is itself slow, so the part does that too if it shows the fault.
    source = thinned if thinned and takes_steps and thinned.verdict(name).is_alarm else original
    proposals = list(_proposals(source, name, last_resorts))
    rivals = [each for each in proposals if not each.changes.keys() & NEED_ALL_ROWS]
    if not thinned or len(rivals) + takes_steps < 2 or CHECKS[name].needs_all_rows:
        return _in_turn(original, name, proposals, last_resorts)
    screened, trials = _ranked(_in_turn(thinned, name, rivals, last_resorts)), list[Trial]()
    for place, each in enumerate(screened):
        is_needed = not any(trial.clears for trial in trials) and place < 2 - takes_steps
        is_needed = is_needed and (each.clears or not (place or last_resorts))
        # Other errors for the same fit cost next to nothing.
        if (is_needed or each.proposal.changes.keys() == {"covariance"}) and (
            examination := attempt(original, original, each.proposal)
        ):
            trial = Trial(original, name, each.proposal, examination)
            # All the rows may show a curve that the part could not.
            trials.append(_continued(trial, most_steps=2, most_proposals=1) if each.clears else trial)
    if any(trial.clears for trial in trials):
        return trials
    return trials + _in_turn(original, name, (each for each in proposals if each not in rivals), last_resorts)


def _both(first: Trial, second: Proposal, after: Model) -> Proposal:
    before, own = first.original.model.formula, first.proposal
    is_reshaped = before.random == after.formula.random and {*after.formula.predictors} <= {*before.predictors}
    if is_reshaped and second.changes.keys() == {"formula"}:
        return formula_change(before, after.formula)
    return Proposal(f"{own.label}, and {second.label}", f"{own.text} {second.text}", second.changes)


def _continued(trial: Trial, most_steps: int = MOST_STEPS, most_proposals: int | None = None) -> Trial:
    original, name = trial.original, trial.name
    for _ in range(most_steps - 1):
        if not CHECKS[name].takes_steps or set(trial.proposal.changes) != {"formula"} or trial.clears:
            break
        proposals = islice(_proposals(trial.examination, name, last_resorts=False), most_proposals)
        steps = (
            Trial(original, name, _both(trial, proposal, after.model), after)
            for proposal in (replace(each, changes={**trial.proposal.changes, **each.changes}) for each in proposals)
            if (after := attempt(original, trial.examination, proposal))
        )
        best = trial
        for further in steps:
            best = further if further.clears or further.size < best.size else best
            if best.clears:
                break
        if best is trial:
            break
        trial = best
    return trial


def attempt(original: Examination, start: Examination, proposal: Proposal) -> Examination | None:
    """The model with a proposal for `start`, unless it cannot be fitted or would give up what `original` has."""
    # Without changes, a refit still differs from a scikit-learn model by its penalty.
    spec = start.model.spec.changed(**proposal.changes)
    is_same = start.model.spec == spec and not start.model.learner
    # Asking the estimator first saves building a design only to have it refused.
    suits = "estimator" not in proposal.changes or ESTIMATORS[spec.estimator].suits(start.model.family)
    # Any other estimator would bring absorbed effects back as dummies.
    suits = suits and not (
        start.model.groupings and (spec.estimator != start.model.spec.estimator or spec.covariance == "bootstrap")
    )
    if is_same or not suits or _changes_the_question(original.model, spec):
        return None
    try:
        examination = original.refit(proposal.changes)
    except DiagnosticsError:
        return None
    return None if _gives_up_errors(original.model, examination.model) else examination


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
    # An odds ratio within groups is not that of the population.
    if bool(new.random) != bool(old.random) and np.isfinite(model.family.link.limits[1]) and new.random:
        return True
    # Differences of both sides leave each slope its units.
    same_scale = new.response.code in (old.response.code, old.response.inside("diff").code)
    return not same_scale or not {*sources_of(old.predictors)} <= {
        *sources_of(new.predictors),
        *new.strata_variables,
        model.spec.order,
    }


def _gives_up_errors(original: Model, remedied: Model) -> bool:
    """Whether the new standard errors ignore the design, or anything else that the user's own fit allowed for."""
    if np.isnan(remedied.estimates.root).all():
        return False
    unused = {Fault.CLUSTERS, Fault.TIME_IN_CLUSTERS} if remedied.dependence.cluster is None else set()
    unused |= {Fault.SAMPLING} if original.weights.sampling is None else set()
    unused |= {Fault.TIME} if remedied.innovations is not None and not original.users_fit else set()
    return bool(((OF_THE_DESIGN | {Fault.KNOWN_SCALE}) & original.robust_to) - unused - remedied.robust_to)
