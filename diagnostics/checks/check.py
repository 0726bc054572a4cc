"""What a check declares about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from diagnostics.checks.base import Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.grading import Grade
from diagnostics.checks.parts import combined
from diagnostics.checks.purpose import Bearing, Never, always
from diagnostics.families.base import Assumption
from diagnostics.model.core import Model


@dataclass(frozen=True, eq=False)
class Subject:
    """A model under examination."""

    model: Model

    @cached_property
    def cases(self) -> dict[str, Case]:
        """Its working models, by name."""
        return {name: Case(working) for name, working in self.model.working_models.items()}

    def followed_by(self, model: Model) -> "Subject":
        """Another model, which keeps what has been found of this one if it has the very same fit."""
        other = Subject(model)
        if model.fit is self.model.fit and "" in self.cases:
            vars(other)["cases"] = {"": self.cases[""].carried_to(model.working_models[""])}
        return other


@dataclass(frozen=True)
class Check:
    title: str
    fault: str
    """What its alarm means, in words for any reader."""
    examine: Callable[[Subject], Verdict]
    needs: Callable[[Model], bool] = lambda model: True
    otherwise: str = "{family}"
    """What it does not apply to."""
    methods: str = ""
    """For the report's Methods, after 'We assessed'."""
    captions: Mapping[str, str] = field(default_factory=dict)
    """Of its tables. One without a caption is shown only as a figure."""
    tests: Mapping[str, str] = field(default_factory=dict)
    """Classical tests to quote, each of which has a `_statistic` and a `_p` among the statistics."""
    measures: Mapping[str, str] = field(default_factory=dict)
    """Other statistics to quote."""
    follows_the_fit: bool = True
    """Whether a remedy for another fault can clear or raise its alarm, and is judged by that."""
    takes_steps: bool = False
    """Whether mending the formula can uncover the next fault of its kind."""
    needs_all_rows: bool = False
    """Whether a part of a large table would not show its fault, and so cannot screen its remedies."""
    to_explain: Bearing = always
    """When its alarm bears on the effects, if only those are the purpose."""
    to_predict: Bearing = always

    def judged(self, subject: Subject) -> Verdict:
        verdict, spec = self.examine(subject), subject.model.spec
        bearing = self.to_explain if spec.explains else self.to_predict if spec.predicts else always
        if verdict.is_alarm:
            return verdict.beside_the_point(bearing(subject.model, verdict))
        # Doubt about a fault that could not matter leaves nothing open.
        is_idle = verdict.undecided and isinstance(bearing, Never)
        return replace(verdict, grade=Grade.REMARK, has_doubts=False) if is_idle else verdict


def assuming(assumption: Assumption) -> Callable[[Model], bool]:
    return lambda model: model.assumes(assumption)


def _by_case(examine: Callable[[Case], Verdict], subject: Subject) -> Verdict:
    verdicts = {
        name: skipped(case.without_residuals) if case.without_residuals else examine(case)
        for name, case in subject.cases.items()
    }
    return verdicts[""] if "" in verdicts else combined(verdicts)


def of_residuals(examine: Callable[[Case], Verdict]) -> Callable[[Subject], Verdict]:
    """Runs it on each working model that has residuals."""
    return partial(_by_case, examine)
