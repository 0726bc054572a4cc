"""Applies remedies one upon another, in a sound order, until the model is the one to report."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from diagnostics.checks import CHECKS
from diagnostics.checks.base import HC3_ERRORS, Proposal
from diagnostics.checks.bends import Candidate
from diagnostics.checks.grading import Grade
from diagnostics.checks.linearity import LIMITS as CURVE_LIMITS
from diagnostics.checks.purpose import the_effect
from diagnostics.checks.standard_errors import LIMITS
from diagnostics.design.formula import Formula, parse, sources_of
from diagnostics.fitting.estimator import Estimator
from diagnostics.fitting.estimators import ESTIMATORS
from diagnostics.fitting.faults import Fault
from diagnostics.model.core import Model, Repair
from diagnostics.model.focal import effects_of
from diagnostics.numerics.arrays import Array
from diagnostics.remedies import shapes
from diagnostics.remedies.trials import Examination, attempt
from diagnostics.runtime.progress import track
from diagnostics.runtime.threads import one_blas_thread

# Each coefficient that mending adds needs this many rows or events, and a reader can follow only so many.
UNITS_PER_ADDED, MOST_ADDED = 20, 15
# A form that leaves this share of a curve's mean square has not been worth its coefficients.
MOST_LEFT = 0.6
# Once a model is known to be imperfect, robust errors are used if they are this many times as wide.
WORTH_ROBUST_ERRORS, WORTH_FEWER_DF = 1.03, 1.05
FEWEST_DF = 20
OF_THE_ERRORS = ("heteroskedasticity", "variance_function", "standard_errors")


class Stage(IntEnum):
    DESIGN, FAMILY, SHAPE, TIME, MISSING, ERRORS = range(6)


def _only_takes_logarithms(old: Formula, new: Formula) -> bool:
    return len(new.terms) == len(old.terms) and {*new.factors} <= {
        *old.factors,
        *(f.inside("log") for f in old.factors),
    }


def stage_of(model: Model, check: str, proposal: Proposal) -> Stage | None:
    """None for a remedy that only the user can choose: one that drops rows or predictors, or is hard to read."""
    changes = proposal.changes
    if changes.keys() & {"drop_rows", "drop_positions", "repeated_rows", "weight_cap"}:
        return None
    formula = parse(changes["formula"]) if "formula" in changes else model.formula
    if not {*sources_of(model.formula.predictors)} <= {
        *sources_of(formula.predictors),
        *formula.strata_variables,
        model.spec.order,
    }:
        return None
    estimator = ESTIMATORS[changes.get("estimator", model.spec.estimator)]
    # A model of the autocorrelation needs predictors that no past error has moved, which only the user can vouch for.
    is_safe = estimator.keeps_the_effect and not estimator.models_time
    if "estimator" in changes and not (is_safe or (model.spec.predicts and not estimator.has_errors)):
        return None
    if changes.get("covariance") == "bootstrap" and model.spec.explains:
        # In a sample small enough to need them, percentile intervals are too short.
        return None
    if formula.random and not model.is_mixed and check != "missing_data":
        # Clustered errors mend dependence, and leave each coefficient its meaning.
        return None
    if (
        changes.keys() & {"cluster", "order"}
        or formula.random != model.formula.random
        or check in ("trend", "sampling_weights", "random_effects")
        or formula.response == parse(f"diff({model.formula.response.code}) ~ 1").response
    ):
        return Stage.DESIGN
    if formula.response != model.formula.response:
        return Stage.FAMILY if "family" in changes or formula.response == model.formula.response.inside("log") else None
    if check == "proportional_hazards":
        return Stage.TIME
    if "missing" in changes:
        return Stage.MISSING
    if "family" in changes and check == "variance_function" and not model.spec.predicts:
        # The user's family gives the mean as well as any, and robust errors do the rest.
        return None
    if changes.keys() & {"family", "nonproportional", "class_weight"} or check in ("separation", "zero_inflation"):
        return Stage.FAMILY
    if "formula" in changes:
        # Curves are searched for by themselves.
        return Stage.SHAPE if check == "influence" and _only_takes_logarithms(model.formula, formula) else None
    return Stage.ERRORS


@dataclass(eq=False)
class _Mending:
    start: Examination
    now: Examination
    repairs: list[Repair] = field(default_factory=list)
    taken: list[tuple[str, Proposal]] = field(default_factory=list)
    settled: set[str] = field(default_factory=set)
    """What has been decided, and is not to be undone: keywords, and the forms of predictors."""

    def alarms(self, examination: Examination) -> list[str]:
        wanted = examination.model.spec.checks
        return [name for name in CHECKS if (wanted is None or name in wanted) and examination.verdict(name).is_alarm]

    def has_alarm(self, name: str) -> bool:
        wanted = self.now.model.spec.checks
        return (wanted is None or name in wanted) and self.now.verdict(name).is_alarm

    def take(self, check: str, proposal: Proposal, examination: Examination) -> None:
        if examination.model.spec.covariance == "HC3" != self.now.model.spec.covariance:
            proposal, examination = self._for_few_rows(proposal, examination)
        self.repairs.append(Repair(check, proposal.label, proposal.text, self.now.model))
        self.taken.append((check, proposal))
        self.now = examination

    def _for_few_rows(self, proposal: Proposal, robust: Examination) -> tuple[Proposal, Examination]:
        """A robust error that a few rows carry is itself uncertain."""
        careful = replace(proposal, changes={**proposal.changes, "covariance": "HC3PL"})
        if (after := self.tried(careful)) and _widening(robust.model, after.model) >= WORTH_FEWER_DF:
            return careful, after
        return proposal, robust

    def tried(self, proposal: Proposal) -> Examination | None:
        after = attempt(self.now, self.now, proposal)
        if after is None or (
            after.model.diverged and not self.now.model.diverged and "cluster" not in proposal.changes
        ):
            return None
        return after

    def through(self, stage: Stage) -> None:
        checks = self._screened(stage) if stage in (Stage.FAMILY, Stage.SHAPE) else None
        while self.one_step(stage, checks) or (stage is Stage.SHAPE and self.one_shape()):
            pass

    def _screened(self, stage: Stage) -> set[str] | None:
        """In a large table, takes the steps that a part of it calls for. Gives the alarms that the part missed."""
        if not (alarms := set(self.alarms(self.now))) or not (thinned := self.now.thinned):
            return None
        part = _Mending(self.start, thinned, settled=self.settled)
        unseen = alarms - set(part.alarms(thinned))
        while part.one_step(stage, alarms) or (stage is Stage.SHAPE and "linearity" in alarms and part.one_shape()):
            pass
        for check, proposal in part.taken:
            if after := self.tried(proposal):
                self.take(check, proposal, after)
        return unseen

    def one_step(self, stage: Stage, checks: set[str] | None = None) -> bool:
        """Takes the remedy of this stage that clears its alarm and leaves fewest others; among equals, the first."""
        model, alarms = self.now.model, self.alarms(self.now)
        best: tuple[float, str, Proposal, Examination] | None = None
        for check in (name for name in alarms if checks is None or name in checks):
            for proposal in self.now.verdict(check).proposals():
                if (
                    stage_of(model, check, proposal) is not stage
                    or self._decided(check, proposal, stage) & self.settled
                ):
                    continue
                if (proposal.last_resort and best and best[1] == check) or not (after := self.tried(proposal)):
                    continue
                # The random part can have several faults, which are mended in turn.
                is_less = check == "random_effects" and after.verdict(check).size < self.now.verdict(check).size - 1
                if after.verdict(check).is_alarm and not is_less:
                    continue
                left = self.alarms(after)
                if self._is_worth_it(check, stage, alarms, left) and (not best or _burden(left, stage) < best[0]):
                    best = _burden(left, stage), check, proposal, after
        if best:
            self.settled |= self._decided(best[1], best[2], stage)
            self.take(*best[1:])
        return best is not None

    def _decided(self, check: str, proposal: Proposal, stage: Stage) -> set[str]:
        changes = {name for name, value in proposal.changes.items() if value is not None}
        if stage is Stage.SHAPE or check == "random_effects":
            return {proposal.label}
        if stage is Stage.TIME:
            return {check}
        if stage is Stage.DESIGN:
            return {check, *changes} - {"formula"}
        if stage is Stage.FAMILY:
            # Robust errors that come with a family are kept by every later step, and can be added to.
            return {"family" if name == "formula" else name for name in changes - {"covariance"}} - (
                {"family"} if "estimator" in changes else set()
            )
        return changes

    def _is_worth_it(self, check: str, stage: Stage, before: list[str], after: list[str]) -> bool:
        """Another scale changes every coefficient's meaning, which one fault of the errors alone does not justify."""
        if stage is Stage.SHAPE:
            return _burden(after, stage) < _burden(before, stage)
        if (
            stage is not Stage.FAMILY
            or self.now.model.spec.predicts
            or check not in ("heteroskedasticity", "normality", "influence", "linearity")
        ):
            return True
        return len(after) <= len(before) - (1 if check == "linearity" else 2)

    def _room(self) -> float:
        model = self.start.model
        units = model.family.units_per_parameter(model.outcome.y, model.weights)[0] / model.weights.inefficiency
        return model.parameters + float(np.clip((units - model.parameters) // UNITS_PER_ADDED, 1, MOST_ADDED))

    def one_shape(self) -> bool:
        """Gives the worst curve or interaction the most readable form that holds it."""
        # Once a large model is full, a form that adds nothing has been looked for in a part of its rows.
        if not self.has_alarm("linearity") or (self.now.model.parameters >= self._room() and self.now.thinned):
            return False
        verdict = self.now.verdict("linearity")
        for candidate in shapes.suspects(self.now.subject.cases[part := verdict.part or ""], verdict):
            if (key := f"the form of {sorted(candidate.variables)}") not in self.settled:
                self.settled.add(key)
                if found := self._form_for(candidate, part):
                    self.take("linearity", *found)
                    return True
        return False

    def _form_for(self, candidate: Candidate, part: str) -> tuple[Proposal, Examination] | None:
        """The first that clears it; or else the one that leaves clearly least."""
        case, best = self.now.subject.cases[part], None
        least = shapes.size_left(case, case, candidate)
        for proposal in shapes.forms(case, candidate):
            after = self.tried(proposal)
            if not after or after.model.parameters > max(self._room(), self.now.model.parameters):
                continue
            if after.verdict("sample_size").is_alarm and not self.now.verdict("sample_size").is_alarm:
                continue
            own = after.subject.cases[part]
            left = shapes.size_left(case, own, candidate)
            # The whole search is slow, so only a form that may clear the alarm gets it.
            may_clear, is_better = left < CURVE_LIMITS.warn, left**2 < MOST_LEFT * least**2
            if (may_clear or is_better) and not shapes.rests_on_one_row(case.fit, own.fit):
                if may_clear and not _is_still_named(candidate, after, part):
                    return proposal, after
                best, least = ((proposal, after), left) if is_better else (best, least)
        return best

    def precaution(self) -> None:
        """A model's own errors hold if it is right. One that was chosen on the data, or is seen to be off, is not."""
        model = self.now.model
        if (
            model.spec.predicts
            or Fault.SPREAD in model.robust_to
            or "covariance" in self.settled
            or model.spec.estimator != Estimator.name
        ):
            return
        # A table of counts has ample events, and too few rows to estimate a robust error from.
        is_tabled = np.isinf(model.df_inference) and model.n - model.rank < FEWEST_DF
        if is_tabled or model.dependence.blocks is not None or not (after := self.tried(HC3_ERRORS)):
            return
        wanted = [name for name in CHECKS if model.spec.checks is None or name in model.spec.checks]
        grades = {
            self.now.verdict(name).grade
            for name in wanted
            if name not in ("multicollinearity", "sample_size", "missing_data", "leakage")
        }
        is_off = bool(self.repairs) or bool(grades & {Grade.SEVERE, Grade.HARMFUL, Grade.BESIDE_THE_POINT})
        is_risk = model.outcome.is_zero_or_one and model.design.offset is None
        if is_risk or _widening(model, self._for_few_rows(HC3_ERRORS, after)[1].model if is_off else after.model) >= (
            WORTH_ROBUST_ERRORS if is_off else LIMITS.warn if model.focus else np.inf
        ):
            text = f"Report HC3 errors, which hold for {the_effect(model)} where the model is only approximate."
            self.take("standard_errors", replace(HC3_ERRORS, text=text), after)


def _burden(alarms: list[str], stage: Stage) -> float:
    """Before the last stage, what robust errors will clear hardly counts."""
    return sum(0 if name in OF_THE_ERRORS and stage is not Stage.ERRORS else 1 for name in alarms)


def _is_still_named(candidate: Candidate, examination: Examination, part: str) -> bool:
    verdict, case = examination.verdict("linearity"), examination.subject.cases[part]
    named = {name for term in case.model.design.terms if term.name in verdict.terms for name in term.variables}
    bends = case.mean.bends.found or case.mean.bends.scan
    return (
        verdict.is_alarm
        and candidate.variables <= named
        and any(b.candidate.variables == candidate.variables for b in bends)
    )


def _widening(before: Model, after: Model) -> float:
    """The most that an interval in question grows."""

    def widths(model: Model) -> Array:
        if model.focus:
            return np.array(
                [np.ptp(each.numbers(model)[-2:]) for name in model.questions for each in effects_of(model, name)]
            )
        return (model.estimates.conf_high - model.estimates.conf_low)[model.in_question[model.layout.columns]]

    with np.errstate(all="ignore"):
        return float(np.fmax.reduce(widths(after) / widths(before), initial=0))


@one_blas_thread()
def mend(examination: Examination) -> Examination:
    work = _Mending(examination, examination)
    # With its curves in place, a model can show a design that was hidden before.
    for stage in track(
        (Stage.DESIGN, Stage.FAMILY, Stage.SHAPE, Stage.TIME, Stage.DESIGN, Stage.MISSING, Stage.ERRORS), "Mending"
    ):
        work.through(stage)
    work.precaution()
    if not work.repairs:
        return examination
    first, last = examination.model, work.now.model
    was_chosen = first.spec.mended or (last.formula, last.family.name) != (first.formula, first.family.name)
    spec = replace(last.spec, mended=was_chosen)
    return Examination(work.now.subject.followed_by(replace(last, spec=spec, repairs=tuple(work.repairs))))
