"""One verdict from those on the parts of a model of several classes."""

from dataclasses import replace

import pandas as pd

from diagnostics.checks.base import Verdict
from diagnostics.checks.grading import WORST_FIRST, Grade
from diagnostics.text.wording import listing


def combined(verdicts: dict[str, Verdict]) -> Verdict:
    # A part that is separated says only that; another's reason for skipping a check is the more useful.
    part, worst = min(
        verdicts.items(), key=lambda item: (WORST_FIRST.index(item[1].status), -item[1].size, not item[1].statistics)
    )
    if worst.status == "skipped" or all(verdict.summary == worst.summary for verdict in verdicts.values()):
        return replace(worst, part=part)
    worst = replace(worst, has_doubts=any(verdict.undecided for verdict in verdicts.values()))
    alarmed = [name for name, verdict in verdicts.items() if verdict.is_alarm and name != part]
    unchecked = [name for name, verdict in verdicts.items() if verdict.status == "skipped" and name != part]
    summary = f"For {part}: {worst.summary}"
    if alarmed:
        summary += f" The same check alarms for {listing(alarmed, limit=3)}."
    elif worst.status == "pass" and len(verdicts) > 1 + len(unchecked):
        summary += " The others pass too."
    if unchecked:
        summary += f" It cannot be run for {listing(unchecked, limit=3)}."
        worst = replace(worst, grade=Grade.TOO_FEW) if worst.status == "pass" else worst

    def tables() -> dict[str, pd.DataFrame]:
        found: dict[str, list[pd.DataFrame]] = {}
        for name, verdict in verdicts.items():
            for title, table in verdict.tables().items():
                found.setdefault(title, []).append(table.assign(part=name)[["part", *table]])
        return {title: pd.concat(parts) for title, parts in found.items()}

    terms = dict.fromkeys(term for verdict in (worst, *verdicts.values()) if verdict.is_alarm for term in verdict.terms)
    statistics = {
        **worst.statistics,
        "part": part,
        "parts": {name: verdict.status for name, verdict in verdicts.items()},
    }
    size = sum(verdict.size for verdict in verdicts.values())
    return replace(
        worst, summary=summary, terms=tuple(terms), statistics=statistics, tables=tables, size=size, part=part
    )
