"""The report's account of each check. Problems get room; the tables of the others go to the appendix."""

import numpy as np

from diagnostics.checks import CHECKS
from diagnostics.output.figures import FIGURES, has_figure
from diagnostics.output.report.document import Document
from diagnostics.results.analysis import Analysis
from diagnostics.results.finding import CheckResult
from diagnostics.text import markup
from diagnostics.text.wording import fixed, listing, number, p_is


def statistics_line(finding: CheckResult) -> str:
    values, check = finding.statistics, CHECKS[finding.id]
    parts = [
        (
            f"{title} {fixed(values[f'{name}_statistic'], 3 if name == 'shapiro_wilk' else 2)} "
            f"({p_is(values[f'{name}_p'])})"
        )
        for name, title in check.tests.items()
        if np.isfinite(values.get(f"{name}_p", np.nan))
    ]
    for name, title in check.measures.items():
        if np.isfinite(value := values.get(name, np.nan)):
            parts.append(
                f"{title} {fixed(value, 1) if finding.id == 'deviance' and abs(value) > 10 else number(value)}"
            )
    if "bins" in values:
        parts.append(f"{values['bins_outside']} of {values['bins']} binned residuals outside their 95% band")
    return f"Statistics: {'; '.join(parts)}." if parts else ""


def _tables(document: Document, finding: CheckResult) -> None:
    for name, table in finding.tables.items():
        if caption := CHECKS[finding.id].captions.get(name):
            document.table(table, caption)


def checks_section(document: Document, result: Analysis) -> None:
    document.heading(2, "The checks", anchor="checks")
    for finding in result.checks.values():
        document.heading(3, finding.title, markup.badge(finding.status), anchor=f"check-{finding.id}")
        document.box("lead", finding.summary)
        if line := statistics_line(finding):
            document.box("aside-text", line)
        if remedy := finding.remedy:
            others = [
                f"{other.label} ({'clears' if other.clears else 'does not clear'} it)" for other in remedy.alternatives
            ]
            document.box(
                "remedy",
                markup.joined(
                    markup.strong("What to do."), remedy.text, (f"Also tried: {listing(others)}." if others else "")
                ),
                markup.code_block(remedy.shareable_code),
            )
        if has_figure(finding):
            for sheet in FIGURES[finding.id].sheets(finding):
                document.figure(sheet)
        if finding.is_alarm:
            _tables(document, finding)


def appendix_section(document: Document, result: Analysis) -> None:
    quiet = [
        f
        for f in result.checks.values()
        if not f.is_alarm and any(len(t) for n, t in f.tables.items() if n in CHECKS[f.id].captions)
    ]
    if quiet:
        document.heading(2, "Appendix: tables of the other checks", anchor="appendix")
    for finding in quiet:
        _tables(document, finding)
