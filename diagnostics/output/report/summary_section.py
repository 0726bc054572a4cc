"""The report's first page: the answer, whether it can be trusted, what to do, and each check's verdict."""

import contextlib
import re

from diagnostics.errors import DiagnosticsError
from diagnostics.output.report.document import Document
from diagnostics.prediction.performance import Prediction
from diagnostics.prediction.sentences import in_brief
from diagnostics.results import briefing, headlines
from diagnostics.results.analysis import Analysis
from diagnostics.text import markup
from diagnostics.text.wording import agree, capitalised, count, listing

MOST_FINDINGS = 2


def _answer(result: Analysis, prediction: Prediction | str) -> list[str]:
    model, sentences = result.mend().regression, []
    prediction = "" if briefing.leaks(result) else prediction
    if not (model.spec.predicts and prediction):
        sentences = briefing.findings(result, MOST_FINDINGS)
        if len(model.formula.predictors) > len(model.focus or "1") and "interval" in sentences[0]:
            sentences[-1] += (
                f" {agree(sentences, 'This compares', 'These compare')} rows alike in the other predictors."
            )
    if isinstance(prediction, Prediction):
        tested = prediction.regression
        subject = (
            "The mended model" if tested.repairs else "As first fitted, the model" if model.repairs else "The model"
        )
        return [*sentences, f"{subject} {in_brief(tested, prediction.metrics)}."]
    return [*sentences, prediction]


def _verdicts(document: Document, result: Analysis) -> None:
    rows: list[list[object]] = [
        [
            markup.badge(f.status),
            markup.link(f.title, f"#check-{f.id}") if "checks" in document.planned else f.title,
            result.regression.named.in_text(f.summary),
        ]
        for f in result.checks.values()
        if f.status not in ("pass", "skipped")
    ]
    for status in ("pass", "skipped"):
        if titles := [finding.title.lower() for finding in result.checks.values() if finding.status == status]:
            rows.append([markup.badge(status), count(len(titles), "check"), f"{capitalised(listing(titles, 20))}."])
    if rows:
        document.box("verdicts", markup.pipe_table(["Verdict", "Check", "Finding"], rows))
    said, named = " ".join(str(row[-1]) for row in rows), result.regression.named
    used = (name for name in named.labels if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", said))
    if key := [f"{name} is {named.labels[name]}" for name in used if name in result.regression.formula.variables]:
        document.box("aside-text", f"The checks use the columns' own names: {listing(key, 20)}.")


def summary_section(document: Document, result: Analysis, prediction: Prediction | str, note: str | None) -> None:
    model, trust = result.regression, briefing.trust(result)
    answer = list(filter(None, _answer(result, prediction)))
    document.box("answer", markup.joined(markup.strong("The answer."), answer[0]), *answer[1:])
    causes = "" if model.spec.predicts else "No check can tell whether an association is a cause."
    question = markup.strong(f"Can it be trusted? {trust.verdict}")
    document.box(f"verdict-{trust.status}", markup.joined(question, trust.reason, causes))
    groups, blocks = briefing.what_to_do(result), list[object]()
    for lead, actions in groups:
        blocks += [markup.joined(not blocks and markup.strong("What to do next."), lead), markup.bullets(actions)]
    document.box("actions", *blocks)
    document.content["briefing"] = {
        "answer": " ".join(answer),
        "trust": f"{trust.verdict} {trust.reason}",
        "actions": [action for lead, actions in groups for action in actions or [lead]],
    }
    if note:
        document.box("own-note", *note.split("\n\n"))
    document.heading(2, "The verdicts", anchor="verdicts")
    overall = markup.strong(headlines.overall_verdict(result)) if result.alarms else None
    document.box("lead", markup.joined(headlines.what_was_modelled(model), headlines.caveat(model), overall))
    _verdicts(document, result)
    if "challengers" in document.planned and isinstance(prediction, Prediction):
        with contextlib.suppress(DiagnosticsError):
            document.add(markup.strong("Other learners."), result.challenge.summary)
