"""The report's methods: a paragraph for a paper, the code, the versions and the references."""

import platform
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from diagnostics.checks import CHECKS
from diagnostics.checks.grading import ALARM_P
from diagnostics.data.weights import total
from diagnostics.model import completing
from diagnostics.model.focal import in_suitable_units
from diagnostics.model.group_tables import groups_in_words
from diagnostics.output.report.document import Document
from diagnostics.output.report.rendering import template_file
from diagnostics.prediction.performance import Prediction
from diagnostics.prediction.sentences import with_interval
from diagnostics.results import snippets
from diagnostics.results.actions import actions
from diagnostics.results.analysis import Analysis
from diagnostics.results.answer import ADJUSTED, CRUDE, as_first_fitted, measure, shown
from diagnostics.results.briefing import findings
from diagnostics.results.finding import Remedy
from diagnostics.results.headlines import undecided
from diagnostics.text import markup
from diagnostics.text.formats import heading
from diagnostics.text.wording import count, listing, p_is, quoted
from diagnostics.version import VERSION

PACKAGES = ("statsmodels", "scikit-learn", "scipy", "numpy", "pandas")
MOST_RESULTS = 4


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
    model = as_first_fitted(result.regression)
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
    terms = listing((model.named(term.name) for term in model.design.terms), limit=20) or "a constant"
    family = _cited(model.family.described, model.family.sources)
    sentences = [
        f"We fitted {family} of {model.named(model.outcome.name)} on {terms}{event}{groups_in_words(model)}, to "
        f"{count(model.rows_estimated, 'row')}{rows}{how}."
    ]
    if model.imputed_rows is not None:
        sentences.append(completing.described(model))
    if model.is_timed:
        strata = f" Baseline hazards were stratified by {listing(map(model.named, model.absorbed_names))}."
        sentences.append(f"Censoring was assumed to be uninformative.{strata * bool(model.formula.strata)}")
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
        sentences.append(
            f"The exposure was {listing(map(model.named, model.questions))}, and faults were judged by that."
        )
    if (final := result.mend().regression).repairs:
        steps = "; ".join(actions(as_first_fitted(final), final))
        cited = [each for each in (*final.family.sources, *final.estimates.sources) if each not in " ".join(sentences)]
        sentences.append(_cited(f"From these diagnostics we chose to {steps}", cited) + ".")
        sentences.append(f"The final model used {final.estimates.method}.")
    if model.imputed_rows is None and final.imputed_rows is not None:
        sentences.append(completing.described(final))
    if remedies := dict.fromkeys(
        _cited(finding.remedy.readable_label, _new_sources(finding.remedy))
        for finding in result.alarms
        if finding.remedy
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


def _focus_in_a_paper(result: Analysis) -> Iterator[str]:
    model = as_first_fitted(result.regression)
    for (name, contrast), own in list(result.focus.groupby(["predictor", "contrast"], sort=False))[:MOST_RESULTS]:
        step, contrast = in_suitable_units(model, name, contrast)
        has_others = model.is_adjusted
        says = {CRUDE: "before adjustment", ADJUSTED: "after adjustment" if has_others else "as first fitted"}
        parts = [
            shown(model, row.estimate, row.conf_low, row.conf_high, "95% CI ", step).replace(
                ")", f"; {p_is(row.p_value)})" if row.p_value >= 0 and row.fit != CRUDE else ")"
            )
            + f" {says.get(row.fit, 'in the final model')}" * (len(own) > 1)
            for row in own.itertuples()
            if np.isfinite(row.estimate)
        ]
        yield f"The {measure(model)} for {model.named(name)} ({contrast}) was {listing(parts) or 'not estimable'}."


def results_paragraph(result: Analysis, prediction: Prediction | str) -> str:
    final = result.mend()
    model, read = final.regression, result.regression.sample.table.rows_read
    used, heads = model.rows_estimated, model.weights.heads
    size = f"all {read:,}" if used == read else f"{used:,} of {read:,}"
    size = size if heads is None else f"{heads.sum():,.0f}"
    rows = model.population
    events = (
        f", of which {total(rows.y, rows.weights.heads) / rows.copies:,.0f} had the event"
        * model.family.is_of_events
        * (len(model.outcome.labels) < 3)
    )
    sentences = [f"The analysis included {size} observations{events}."]
    if model.focus:
        sentences += _focus_in_a_paper(result)
    elif not model.spec.predicts:
        sentences += [each.replace("95% interval", "95% CI") for each in findings(result, MOST_RESULTS)]
    if isinstance(prediction, Prediction):
        name = next(each for each in ("concordance", "auc", "rmse") if each in prediction.metrics.index)
        which = " of the initial model" * (bool(model.repairs) and not prediction.regression.repairs)
        sentences.append(f"In validation, the {heading(name)}{which} was {with_interval(prediction.metrics, name)}.")
    if left := [CHECKS[finding.id].fault for finding in final.alarms]:
        sentences.append(f"These results need caution, since {'; and '.join(left)}.")
    elif final.status != "skipped":
        doubts = f", though the sample was too small to settle {listing(undecided(final), 8)}" * bool(undecided(final))
        sentences.append(f"Diagnostics of the {'final ' * bool(model.repairs)}model found no material fault{doubts}.")
    return " ".join(sentences)


def methods_section(document: Document, result: Analysis, prediction: Prediction | str) -> None:
    paragraph, model = methods_paragraph(document, result), result.regression
    results = results_paragraph(result, prediction)
    document.heading(2, "Methods and results, for a paper", anchor="methods")
    document.box("to-copy", markup.joined(markup.strong("Methods."), paragraph))
    document.box("to-copy", markup.joined(markup.strong("Results."), results))
    used = versions()
    document.add(
        f"Software: {listing((f'{name} {number}' for name, number in used.items()), 10)}. "
        f"The random seed is {model.spec.seed}."
    )
    in_memory = ", with the data in a frame called data" if model.sample.table.path is None else ""
    document.box("lead", f"This code reproduces the analysis{in_memory}:")
    document.code(snippets.diagnose_call(model, "result", {}, shareable=True))
    document.notation(result.formula, model.estimates.method)
    cited = references(" ".join([paragraph, *document.sections.get("prediction", ())]))
    document.later("References", lambda: document.box("references", *cited))
    document.content |= {"methods": paragraph, "results": results, "versions": used}
