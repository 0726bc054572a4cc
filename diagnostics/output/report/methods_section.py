"""The report's methods: a paragraph for a paper, the code, the versions and the references."""

import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from diagnostics.checks import CHECKS
from diagnostics.checks.grading import ALARM_P
from diagnostics.checks.purpose import the_effect
from diagnostics.model import completing
from diagnostics.output.report.document import Document
from diagnostics.output.report.rendering import template_file
from diagnostics.results import snippets
from diagnostics.results.analysis import Analysis
from diagnostics.results.finding import Remedy
from diagnostics.text import markup
from diagnostics.text.wording import count, listing, quoted
from diagnostics.version import VERSION

PACKAGES = ("statsmodels", "scikit-learn", "scipy", "numpy", "pandas")


def versions() -> dict[str, str]:
    return {"diagnostics": VERSION, **{name: version(name) for name in PACKAGES}, "Python": platform.python_version()}


def _cited(text: str, sources: Iterable[str]) -> str:
    return f"{text} ({cited})" if (cited := "; ".join(sources)) else text


def _new_sources(remedy: Remedy[Any]) -> list[str]:
    before, after = (
        (*model.family.sources, *model.estimates.sources)
        for model in (remedy.original.model, remedy.trial.examination.model)
    )
    return [source for source in after if source not in before]


def methods_paragraph(document: Document, result: Analysis) -> str:
    model = result.regression
    event = (
        f", with {quoted(result.event)} as the event" if result.event is not None and not model.outcome.is_share else ""
    )
    imputed = model.rows_estimated - model.rows
    lost = int(model.sample.incomplete.sum()) + model.sample.table.rows_lost_earlier - imputed
    rows = f" ({imputed:,} with imputed predictors)" if imputed else ""
    rows += f" after excluding {count(lost, 'row')} with missing values" if lost else ""
    if (heads := model.weights.heads) is not None:
        rows = f" that stand for {count(heads.sum(), 'trial' if model.spec.trials else 'case')}{rows}"
    rows += f", weighted by {model.spec.sampling_weights}" if model.spec.sampling_weights else ""
    how = "; maximum likelihood gave no finite estimates" if model.diverged and model.diverged.complete else ""
    how = how or f", using {_cited(model.estimates.method, model.estimates.sources)}"
    terms = listing((term.name for term in model.design.terms), limit=20) or "a constant"
    family = _cited(model.family.described, model.family.sources)
    sentences = [
        f"We fitted {family} of {model.outcome.name} on {terms}{event}, to "
        f"{count(model.rows_estimated, 'row')}{rows}{how}."
    ]
    if model.imputed_rows is not None:
        sentences.append(completing.described(model))
    if assessed := [
        check.methods
        for name, check in CHECKS.items()
        if check.methods and name in result.checks and result.checks[name].status != "skipped"
    ]:
        sentences.append(
            f"We assessed {'; '.join(assessed)}. A departure counted as a fault only if it was large enough to affect "
            f"the conclusions and, where it was tested, significant at {ALARM_P} after adjusting for the terms tested."
        )
    if model.focus:
        sentences.append(f"The question was {the_effect(model)}, and faults were judged by their bearing on that.")
    if (final := result.mend().regression).repairs:
        steps = "; ".join(repair.label for repair in final.repairs)
        cited = [each for each in (*final.family.sources, *final.estimates.sources) if each not in " ".join(sentences)]
        sentences.append(_cited(f"The model to report was reached from the data in these steps: {steps}", cited) + ".")
    if model.imputed_rows is None and final.imputed_rows is not None:
        sentences.append(completing.described(final))
    if remedies := dict.fromkeys(
        _cited(finding.remedy.label, _new_sources(finding.remedy)) for finding in result.alarms if finding.remedy
    ):
        sentences.append(f"As sensitivity analyses we refitted the model in these ways: {'; '.join(remedies)}.")
    if prediction := document.content.get("prediction"):
        delong = (
            " The interval for the AUC is that of DeLong et al. (1988)."
            if model.outcome.has_event and not model.dependence.survey
            else ""
        )
        sentences.append(f"Predictive performance was estimated by {prediction['method']}.{delong}")
    return " ".join(sentences)


def references(paragraph: str) -> list[str]:
    """The entries of templates/references.txt that the paragraph cites."""
    entries = (line.split(" | ") for line in template_file("references.txt").decode().splitlines())
    return [entry for key, entry in entries if key in re.sub(r"[()]", "", paragraph)]


def methods_section(document: Document, result: Analysis) -> None:
    paragraph, model = methods_paragraph(document, result), result.regression
    document.heading(2, "Methods", anchor="methods")
    document.add(paragraph)
    used = versions()
    document.add(
        f"Software: {listing((f'{name} {number}' for name, number in used.items()), 10)}. "
        f"The random seed is {model.spec.seed}."
    )
    in_memory = ", with the data in a frame called data" if model.sample.table.path is None else ""
    document.box("lead", f"This code reproduces the analysis{in_memory}:")
    document.add(markup.code_block(snippets.diagnose_call(model, "result", {}, shareable=True)))
    if cited := references(paragraph):
        document.heading(3, "References")
        document.box("references", *cited)
    document.content |= {"methods": paragraph, "versions": used}
