"""What a check returns, and the standard of evidence that all checks share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import pandas as pd

from diagnostics.wording import capitalised, listing

Status = Literal["fail", "warn", "note", "pass", "skipped"]
WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "note", "pass", "skipped")

# About six checks can each raise a false alarm. At this level sound data get one less than 5% of the time.
ALARM_P = 0.005
NOTE_P = 0.05
# A check passes only if a harmful fault would give so small a statistic less often than this.
RULED_OUT_P = 0.025


@dataclass(frozen=True)
class Proposal:
    """A change to the specification that might mend a fault."""

    label: str
    text: str
    changes: Mapping[str, Any]
    last_resort: bool = False
    """Tried only if no earlier proposal clears the alarm."""


RIDGE = Proposal(
    "ridge regression",
    "Shrink the coefficients by ridge regression, which keeps every term but gives no p-values.",
    {"estimator": "ridge", "covariance": "classical"},
)
FIRTH = Proposal(
    "Firth's fit",
    "Use Firth's penalised likelihood, whose estimates are always finite and less biased.",
    {"estimator": "firth", "covariance": "classical"},
)


class Clause(NamedTuple):
    """Part of a summary, with the numbers in it by name."""

    text: str
    statistics: Mapping[str, Any]


def adjusted_for(allowances: Sequence[str], sentence: str) -> str:
    """Says of a sentence that its numbers are not those of the residuals as they stand."""
    return f"Adjusted for {listing(allowances)}, {sentence}" if allowances else capitalised(sentence)


@dataclass(frozen=True)
class Verdict:
    status: Status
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
    undecided: bool = False
    """Of a note: the sample can neither show a harmful fault nor rule one out."""
    part: str | None = None
    """In a model of several classes, the part that this verdict is about."""

    @property
    def is_alarm(self) -> bool:
        return self.status in ("warn", "fail")

    def with_statistics(self, more: Mapping[str, Any]) -> "Verdict":
        return replace(self, statistics={**self.statistics, **more})

    def allowed_for(self, how: str) -> "Verdict":
        """The verdict once the method of estimation no longer relies on the assumption."""
        return replace(self, status="note", summary=f"{self.summary} {how}") if self.is_alarm else self


def skipped(reason: str) -> Verdict:
    return Verdict("skipped", reason)
