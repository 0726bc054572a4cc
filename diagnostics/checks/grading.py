"""The one standard by which every check's evidence and size become a verdict."""

from enum import Enum
from typing import Literal, NamedTuple

from scipy import special

Status = Literal["fail", "warn", "note", "pass", "skipped"]
WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "note", "pass", "skipped")

# About six checks can each raise a false alarm. At this level sound data get one less than 5% of the time.
ALARM_P = 0.005
NOTE_P = 0.05
# A check passes only if a harmful fault would give so small a statistic less often than this.
RULED_OUT_P = 0.025


class Grade(Enum):
    SEVERE = "fail", "a fault that makes the estimates untrustworthy"
    HARMFUL = "warn", "a fault large enough to mislead"
    ALLOWED_FOR = "note", "a fault that the method of estimation is proof against"
    BESIDE_THE_POINT = "note", "a fault that does not bear on the focus or the purpose"
    SLIGHT = "note", "a departure too small to matter"
    REMARK = "note", "something to know that is no fault"
    UNCERTAIN = "note", "a departure that would matter, on weak evidence"
    TOO_FEW = "note", "nothing seen, in a sample that could hide a harmful fault"
    CLEAR = "pass", "a harmful fault is ruled out"
    SKIPPED = "skipped", "nothing to check"

    @property
    def status(self) -> Status:
        return self.value[0]

    @property
    def is_alarm(self) -> bool:
        return self in (Grade.SEVERE, Grade.HARMFUL)

    @property
    def is_seen(self) -> bool:
        """Whether there is evidence of a departure."""
        return self.is_alarm or self in (Grade.SLIGHT, Grade.UNCERTAIN)

    def why_no_alarm(self, slight: str) -> str:
        """For a departure that was seen."""
        return slight if self is Grade.SLIGHT else "the evidence is too weak to be sure"


class Limits(NamedTuple):
    """The sizes from which a fault warns and fails; and, if it needs no test, from which it is noted."""

    warn: float
    fail: float = float("inf")
    note: float = float("inf")


def grade(
    size: float, limits: Limits, p: float | None = None, ruled_out: bool = True, severity: float | None = None
) -> Grade:
    """`p` is the evidence, or None for a matter of fact. `severity` stands for the size when it comes to failing."""
    matters = size >= limits.warn
    if p is None:
        p = 0.0 if matters or size >= limits.note else 1.0
    if p < ALARM_P and matters:
        return Grade.SEVERE if (size if severity is None else severity) >= limits.fail else Grade.HARMFUL
    if p < NOTE_P:
        return Grade.UNCERTAIN if matters else Grade.SLIGHT
    return Grade.CLEAR if ruled_out else Grade.TOO_FEW


def short_of_alarm(p: float) -> float:
    """For the best of the candidates that a search has already turned down."""
    return max(p, ALARM_P)


def rules_out(chi2: float, df: float, signal: float) -> bool:
    """Whether a fault that would add `signal` to a chi-squared statistic is too unlikely to have left it so small."""
    return not special.chndtr(chi2, df, signal) > RULED_OUT_P
