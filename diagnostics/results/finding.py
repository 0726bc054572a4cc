"""What a check found, and what to do about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import pandas as pd

from diagnostics.checks import CHECKS
from diagnostics.checks.base import Verdict
from diagnostics.checks.case import Case
from diagnostics.checks.grading import Status
from diagnostics.remedies.trials import Examination, Trial, try_remedies
from diagnostics.results import snippets
from diagnostics.results.actions import readable_label
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.text.display import Displayed
from diagnostics.text.terminal import wrapped, writable
from diagnostics.text.wording import listing

R = TypeVar("R")


@dataclass(frozen=True, eq=False, repr=False)
class Remedy(Generic[R]):
    """A change to the model that was fitted and checked. `alternatives` holds the others that were tried."""

    original: Examination
    trial: Trial
    as_result: Callable[[Examination], R]
    alternatives: tuple["Remedy[R]", ...] = ()

    @property
    def label(self) -> str:
        """A short name, which `Result.sensitivity` uses too."""
        return self.trial.proposal.label

    @property
    def readable_label(self) -> str:
        return readable_label(self.label, self.original.model, self.trial.examination.model)

    @property
    def clears(self) -> bool:
        """Whether the alarm is gone afterwards."""
        return self.trial.clears

    @property
    def changes(self) -> Mapping[str, Any]:
        """The keywords for `Result.refit`."""
        return self.trial.proposal.changes

    @property
    def reshapes(self) -> bool:
        return self.trial.examination.model.formula.terms != self.original.model.formula.terms

    @property
    def outcome(self) -> str:
        cleared, raised = (
            listing(CHECKS[name].title.lower() for name in names) for names in (self.trial.cleared, self.trial.raised)
        )
        if not self.clears:
            return "The alarm remains afterwards; no remedy that was tried clears it."
        clauses = [f"as well as {cleared}" if cleared else "", f"but raises one on {raised}" if raised else ""]
        return ", ".join(filter(None, ["This clears the alarm", *clauses])) + "."

    @property
    def text(self) -> str:
        """What to do, and what comes of it."""
        return f"{self.trial.proposal.text} {self.outcome}"

    @property
    def code(self) -> str:
        """Python that assigns the refitted result to `remedied`.

        For a file it stands alone; for data in memory it expects the first result in `result`.
        """
        return snippets.remedy_call(self.original.model, self.changes, shareable=False)

    @property
    def shareable_code(self) -> str:
        """The same, with the data file's name in place of its path."""
        return snippets.remedy_call(self.original.model, self.changes, shareable=True)

    def apply(self) -> R:
        """The refitted result, checked afresh."""
        return self.as_result(self.trial.examination)

    def __repr__(self) -> str:
        return "\n".join(map(writable, [self.text, "", *self.code.split("\n")]))


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult(Displayed, Generic[R]):
    """The verdict of one check."""

    id: str
    examination: Examination
    as_result: Callable[[Examination], R]

    @property
    def verdict(self) -> Verdict:
        return self.examination.verdict(self.id)

    @property
    def case(self) -> Case:
        """The working model that the verdict is about."""
        cases = self.examination.subject.cases
        return self.verdict.case or cases.get(self.verdict.part or "") or next(iter(cases.values()))

    @property
    def title(self) -> str:
        """The check's name in a report."""
        return CHECKS[self.id].title

    @property
    def status(self) -> Status:
        """'fail', 'warn', 'note', 'pass' or 'skipped'."""
        return self.verdict.status

    @property
    def is_alarm(self) -> bool:
        """Whether it warns or fails."""
        return self.verdict.is_alarm

    @property
    def summary(self) -> str:
        """The finding in a sentence or two."""
        return self.verdict.summary

    @property
    def terms(self) -> list[str]:
        """The terms at fault."""
        return list(self.verdict.terms)

    @cached_property
    @one_blas_thread()
    def statistics(self) -> dict[str, Any]:
        """Every number in the summary, and the classical tests."""
        return {**self.verdict.statistics, **self.verdict.more_statistics()}

    @cached_property
    @one_blas_thread()
    def tables(self) -> dict[str, pd.DataFrame]:
        """The check's tables, by name."""
        return dict(self.verdict.tables())

    @cached_property
    def remedy(self) -> Remedy[R] | None:
        """For an alarm, the simplest remedy that clears it. Remedies are fitted when first asked for."""
        trials = try_remedies(self.examination, self.id) if self.is_alarm else []
        others = tuple(Remedy(self.examination, trial, self.as_result) for trial in trials[1:])
        return Remedy(self.examination, trials[0], self.as_result, others) if trials else None

    def __repr__(self) -> str:
        lines = [wrapped(f"{self.title}: {self.summary}", f"{self.status.upper():<9}")]
        return "\n".join(lines + ([wrapped(self.remedy.text, " " * 9 + "Remedy: ")] if self.remedy else []))

    def blocks(self) -> list[str]:
        return [
            f"{self.title}: {self.status}. {self.summary}",
            *([f"Remedy: {self.remedy.text}"] if self.remedy else []),
        ]
