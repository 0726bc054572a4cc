"""The report's account of each check. Alarms get their evidence in the text; the others get a line in the appendix."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from diagnostics.checks import CHECKS
from diagnostics.output.figures import FIGURES, has_figure, overview
from diagnostics.output.report.document import MOST_ROWS_IN_THE_TEXT, Document
from diagnostics.output.report.numbering import how_rows_are_named
from diagnostics.remedies.sensitivity import AS_FITTED
from diagnostics.results.actions import readable_label
from diagnostics.results.analysis import Analysis
from diagnostics.results.finding import CheckResult
from diagnostics.text import markup
from diagnostics.text.wording import agree, capitalised, count, fixed, number, p_is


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


def _tables(document: Document, finding: CheckResult, names: Iterable[str]) -> None:
    for name in names:
        caption = CHECKS[finding.id].captions[name]
        if finding.tables[name].index.name == "row":
            caption += f" {how_rows_are_named(finding.examination.model)}"
        document.table(finding.tables[name], caption)


def _evidence(document: Document, finding: CheckResult) -> None:
    document.box("aside-text", statistics_line(finding))
    for sheet in FIGURES[finding.id].sheets(finding) if has_figure(finding) else ():
        document.figure(sheet)
    tables = [name for name, table in finding.tables.items() if len(table) and name in CHECKS[finding.id].captions]
    shown = 1 if finding.is_alarm and tables and len(finding.tables[tables[0]]) <= MOST_ROWS_IN_THE_TEXT else 0
    _tables(document, finding, tables[:shown])
    rest = partial(_tables, document, finding, tables[shown:])
    document.later(f"{finding.title}: more tables", rest) if finding.is_alarm else rest()


def _remedy(document: Document, finding: CheckResult) -> None:
    if not (remedy := finding.remedy):
        return
    text = remedy.text
    if text.startswith("Refit with "):
        # The formula is in the code below.
        text = f"{capitalised(remedy.readable_label)}. {remedy.outcome}"
    clearing = list(dict.fromkeys(each.readable_label for each in remedy.alternatives if each.clears))
    failing = sum(not each.clears for each in remedy.alternatives)
    others = f"{agree(clearing, 'This clears', 'These clear')} it too: {'; or '.join(clearing)}." * bool(clearing)
    others += f" {count(failing, 'other remedy', 'other remedies')} did not." * bool(failing and remedy.clears)
    what = markup.joined(markup.strong("What to do about this alone."), text, others)
    document.box("remedy", what, markup.code_block(remedy.shareable_code))
    document.notation(text, others, str(remedy.changes.get("formula", "")))


def checks_section(document: Document, result: Analysis) -> None:
    if result.alarms or not document.has_appendix_to_come:
        document.heading(2, "The checks", anchor="checks")
    for finding in result.checks.values():
        title, anchor = markup.joined(finding.title, markup.badge(finding.status)), f"check-{finding.id}"
        summary = result.regression.named.in_text(finding.summary)
        if finding.is_alarm:
            document.heading(3, title, anchor=anchor)
            document.box("lead", summary)
            _evidence(document, finding)
            _remedy(document, finding)
        else:
            document.later(title, partial(_evidence, document, finding), anchor, summary)


def overview_section(document: Document, result: Analysis) -> None:
    document.later("Diagnostics at a glance", lambda: document.figure(overview.glance(result)), "overview")


def sensitivity_section(document: Document, result: Analysis) -> None:
    model, table = result.regression, result.sensitivity
    document.content |= {"sensitivity": table, "conclusions": str(result.conclusions)}
    if (table["remedy"] == AS_FITTED).all():
        return
    document.heading(2, "Do the conclusions survive?", anchor="sensitivity")
    document.box("lead", markup.joined("Here each remedy is tried alone.", model.named.in_text(result.conclusions)))
    document.figure(overview.forest(result))
    changed = table[
        table["changed"] & table.index.isin(np.array(model.layout.names)[model.in_question[model.layout.columns]])
    ]
    fitted = table[table["remedy"] == AS_FITTED].loc[changed.index]
    before = [f"{number(row.estimate)} ({p_is(row.p_value)})" for row in fitted.itertuples()]
    after = [
        (number(row.estimate) if row.comparable == "fully" else "other scale")
        + (f" ({p_is(row.p_value)})" if row.p_value >= 0 else "")
        for row in changed.itertuples()
    ]
    remedies = [readable_label(name, model, result.remedied[name]) for name in changed["remedy"]]
    table = changed[["remedy", "change"]].assign(remedy=remedies, as_fitted=before, with_remedy=after)
    caption = "The coefficients whose conclusions a remedy changes."
    document.later("The conclusions that change", partial(document.table, table, caption))
