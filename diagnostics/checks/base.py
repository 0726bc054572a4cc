"""What a check returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from diagnostics.checks.case import Case
from diagnostics.checks.grading import Grade, Status
from diagnostics.model.core import Model
from diagnostics.text.wording import capitalised, listing


@dataclass(frozen=True)
class Proposal:
    """A change to the specification that might mend a fault."""

    label: str
    text: str
    changes: Mapping[str, Any]
    last_resort: bool = False
    """Tried only if no earlier proposal clears the alarm."""


FIRTH = Proposal(
    "Firth's fit",
    "Use Firth's penalised likelihood, whose estimates are always finite and less biased.",
    {"estimator": "firth"},
)
HC3_ERRORS = Proposal(
    "HC3 errors", "Report HC3 robust standard errors; the coefficients stay as they are.", {"covariance": "HC3"}
)


def ridge(model: Model, last_resort: bool = False) -> Proposal:
    text = "Shrink the coefficients by ridge regression, which keeps every term but gives no p-values."
    changes = {"estimator": "ridge"} | ({"covariance": "classical"} if model.spec.covariance else {})
    return Proposal("ridge regression", text, changes, last_resort)


def robust_errors(model: Model) -> Proposal:
    """Those that allow for any spread, and for the clusters if there are any."""
    if model.dependence.cluster is None:
        return HC3_ERRORS
    text = "Report cluster-robust standard errors, which allow for unequal spread too."
    return Proposal("cluster-robust errors", text, {"covariance": "cluster"})


class Clause(NamedTuple):
    """Part of a summary, with the numbers in it by name."""

    text: str
    statistics: Mapping[str, Any]


def adjusted_for(allowances: Sequence[str], sentence: str) -> str:
    """Says of a sentence that its numbers are not those of the residuals as they stand."""
    return f"Adjusted for {listing(allowances)}, {sentence}" if allowances else capitalised(sentence)


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    summary: str
    terms: tuple[str, ...] = ()
    statistics: Mapping[str, Any] = field(default_factory=dict)
    tables: Callable[[], Mapping[str, pd.DataFrame]] = dict
    more_statistics: Callable[[], Mapping[str, Any]] = dict
    """Those that cost a refit and that the verdict does not rest on."""
    proposals: Callable[[], Iterable[Proposal]] = tuple
    """Simplest first."""
    size: float = 0.0
    """How large the fault is, in the check's own measure. It ranks remedies when none clears the alarm."""
    has_doubts: bool = False
    """Whether some other part of what was checked is undecided."""
    part: str | None = None
    """In a model of several classes, the part that this verdict is about."""
    case: Case | None = None
    """What its figures show, if that is not the working model as it stands."""

    @property
    def is_alarm(self) -> bool:
        return self.grade.is_alarm

    @property
    def status(self) -> Status:
        return self.grade.status

    @property
    def undecided(self) -> bool:
        """Whether the sample can neither show a harmful fault nor rule one out."""
        return self.has_doubts or self.grade in (Grade.UNCERTAIN, Grade.TOO_FEW)

    def with_statistics(self, more: Mapping[str, Any]) -> "Verdict":
        return replace(self, statistics={**self.statistics, **more})

    def allowed_for(self, how: str | None) -> "Verdict":
        """The verdict if `how` says that the method of estimation does not rely on the assumption."""
        return (
            replace(self, grade=Grade.ALLOWED_FOR, summary=f"{self.summary} {how}") if self.is_alarm and how else self
        )

    def beside_the_point(self, why: str | None) -> "Verdict":
        return replace(self, grade=Grade.BESIDE_THE_POINT, summary=f"{self.summary} {why}") if why else self


def skipped(reason: str) -> Verdict:
    return Verdict(Grade.SKIPPED, reason)
