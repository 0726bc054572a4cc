"""What a check found, and what to do about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from diagnostics import snippets
from diagnostics.checks import CHECKS
from diagnostics.checks.base import Status, Verdict
from diagnostics.display import Displayed
from diagnostics.remedies import Examined, Trial, try_remedies
from diagnostics.threads import one_blas_thread
from diagnostics.wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from diagnostics.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Remedy:
    """A change to the model that was fitted and checked."""

    _original: Examined
    _trial: Trial
    _as_result: Callable[[Examined], "Result"]
    alternatives: tuple["Remedy", ...] = ()
    """The others that were tried."""

    @property
    def label(self) -> str:
        return self._trial.proposal.label

    @property
    def clears(self) -> bool:
        """Whether the alarm is gone afterwards."""
        return self._trial.clears

    @property
    def changes(self) -> Mapping[str, Any]:
        """The keywords for `Result.refit`."""
        return self._trial.proposal.changes

    @property
    def _reshapes(self) -> bool:
        return self._trial.examined.model.formula.terms != self._original.model.formula.terms

    @property
    def outcome(self) -> str:
        cleared, raised = (
            listing(CHECKS[name].title.lower() for name in names) for names in (self._trial.cleared, self._trial.raised)
        )
        if not self.clears:
            return "The alarm remains afterwards; no remedy that was tried clears it."
        clauses = [f"as well as {cleared}" if cleared else "", f"but raises one on {raised}" if raised else ""]
        return ", ".join(filter(None, ["This clears the alarm", *clauses])) + "."

    @property
    def text(self) -> str:
        return f"{self._trial.proposal.text} {self.outcome}"

    @property
    def code(self) -> str:
        """Python that assigns the refitted result to `remedied`."""
        return snippets.remedy_call(self._original.model, self.changes, shareable=False)

    @property
    def shareable_code(self) -> str:
        """The same, with the data file's name in place of its path."""
        return snippets.remedy_call(self._original.model, self.changes, shareable=True)

    def apply(self) -> "Result":
        """The refitted result, checked afresh."""
        return self._as_result(self._trial.examined)

    def __repr__(self) -> str:
        from diagnostics.views.terminal import writable

        return "\n".join(map(writable, [self.text, "", *self.code.split("\n")]))


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Displayed):
    """The verdict of one check."""

    id: str
    _examined: Examined
    _as_result: Callable[[Examined], "Result"] = field(repr=False)

    @property
    def _verdict(self) -> Verdict:
        return self._examined.verdict(self.id)

    @property
    def title(self) -> str:
        return CHECKS[self.id].title

    @property
    def status(self) -> Status:
        return self._verdict.status

    @property
    def is_alarm(self) -> bool:
        return self._verdict.is_alarm

    @property
    def summary(self) -> str:
        return self._verdict.summary

    @property
    def terms(self) -> list[str]:
        """The terms at fault."""
        return list(self._verdict.terms)

    @cached_property
    @one_blas_thread()
    def statistics(self) -> dict[str, Any]:
        return {**self._verdict.statistics, **self._verdict.more_statistics()}

    @cached_property
    @one_blas_thread()
    def tables(self) -> dict[str, pd.DataFrame]:
        return dict(self._verdict.tables())

    @cached_property
    def remedy(self) -> Remedy | None:
        """For an alarm, the simplest remedy that clears it. Remedies are fitted when first asked for."""
        trials = try_remedies(self._examined, self.id) if self.is_alarm else []
        others = tuple(Remedy(self._examined, trial, self._as_result) for trial in trials[1:])
        return Remedy(self._examined, trials[0], self._as_result, others) if trials else None

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the check's main figure on `ax`, or on a new pyplot figure."""
        from diagnostics.figures import plot_finding

        return plot_finding(self._examined.case, self, ax)

    def __repr__(self) -> str:
        from diagnostics.views.terminal import finding_text

        return finding_text(self)

    def _blocks(self) -> list[str]:
        return [
            f"{self.title}: {self.status}. {self.summary}",
            *([f"Remedy: {self.remedy.text}"] if self.remedy else []),
        ]
