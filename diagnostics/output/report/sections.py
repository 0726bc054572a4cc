"""The report on one result, section by section."""

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.output.figures import choice as choice_figures
from diagnostics.output.figures import overview
from diagnostics.output.figures import prediction as prediction_figures
from diagnostics.output.report.checks_section import appendix_section, checks_section
from diagnostics.output.report.choice_sections import challengers_section, choice_section
from diagnostics.output.report.data_section import data_section
from diagnostics.output.report.document import Document
from diagnostics.output.report.interpretation import in_words
from diagnostics.output.report.mended_section import mended_section
from diagnostics.output.report.methods_section import methods_section
from diagnostics.output.report.numbering import with_numbered_rows
from diagnostics.prediction.performance import Prediction
from diagnostics.prediction.sentences import is_imbalanced
from diagnostics.remedies.sensitivity import AS_FITTED
from diagnostics.results import headlines
from diagnostics.results.analysis import Analysis
from diagnostics.results.json import result_dict
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.text import formats, markup
from diagnostics.text.plain import plain
from diagnostics.text.wording import capitalised, count, fixed, listing, number, p_is

SECTIONS = (
    "summary",
    "mended",
    "overview",
    "sensitivity",
    "data",
    "model",
    "choice",
    "checks",
    "prediction",
    "challengers",
    "methods",
    "appendix",
)
MOST_CHANGES = 20


def summary_section(
    document: Document, result: Analysis, prediction: Prediction | str | None, note: str | None
) -> None:
    if answers := headlines.the_answer(result):
        document.box("lead", *answers)
    document.add(headlines.what_was_modelled(result.regression), headlines.caveat(result.regression))
    document.box(f"verdict-{headlines.overall_status(result)}", markup.strong(headlines.overall_verdict(result)))
    rows: list[list[object]] = [
        [
            markup.badge(f.status),
            markup.link(f.title, f"#check-{f.id}") if "checks" in document.planned else f.title,
            f.summary,
        ]
        for f in result.checks.values()
        if f.status != "pass"
    ]
    if passed := [finding.title.lower() for finding in result.checks.values() if finding.status == "pass"]:
        place = sum(finding.status in ("fail", "warn", "note") for finding in result.checks.values())
        rows.insert(
            place,
            [
                markup.badge("pass"),
                f"{len(passed)} other{'s' * (len(passed) > 1)}" if place else count(len(passed), "check"),
                f"{capitalised(listing(passed, 20))}.",
            ],
        )
    if rows:
        document.box("verdicts", markup.pipe_table(["Verdict", "Check", "Finding"], rows))
    document.add(markup.strong("Which conclusions survive."), result.conclusions)
    if prediction:
        document.add(
            markup.strong("How well it predicts."), prediction if isinstance(prediction, str) else prediction.summary
        )
    if "challengers" in document.planned and prediction and not isinstance(prediction, str):
        with contextlib.suppress(DiagnosticsError):
            document.add(markup.strong("Other learners."), result.challenge.summary)
    if not result.regression.repairs and (mended := headlines.how_it_was_mended(result.mend())):
        document.box("lead", markup.joined(markup.strong("What to do next."), "Report the mended model.", mended))
        steps = dict.fromkeys(f.remedy.text for f in result.mend().alarms if f.remedy)
        document.items(steps)
    else:
        _next_steps(document, result)
    if note:
        document.box("remedy", *note.split("\n\n"))


def _next_steps(document: Document, result: Analysis) -> None:
    steps = dict.fromkeys(
        f.remedy.text if f.remedy else f"No remedy could be fitted for {f.title.lower()}." for f in result.alarms
    )
    nothing = "The model can be reported as it is" + (
        ", with the notes above in mind" if any(f.status == "note" for f in result.checks.values()) else ""
    )
    if headlines.undecided(result):
        nothing = "Report the model, and say which assumptions this sample could not settle"
    document.box(
        "lead",
        markup.joined(
            markup.strong("What to do next."),
            "Take these in order, and check again after each." if len(steps) > 1 else next(iter(steps), f"{nothing}."),
        ),
    )
    if len(steps) > 1:
        document.items(steps, numbered=True)


def overview_section(document: Document, result: Analysis) -> None:
    if sheet := overview.glance(result):
        document.heading(2, "Diagnostics at a glance", anchor="overview")
        document.figure(sheet)


def sensitivity_section(document: Document, result: Analysis) -> None:
    table = result.sensitivity
    document.content |= {"sensitivity": table, "conclusions": result.conclusions}
    if (table["remedy"] == AS_FITTED).all():
        return
    document.heading(2, "Do the conclusions survive?", anchor="sensitivity")
    document.box("lead", result.conclusions)
    document.figure(overview.forest(result))
    changed = table[table["changed"]].head(MOST_CHANGES)
    fitted = table[table["remedy"] == AS_FITTED].loc[changed.index]
    before = [f"{number(row.estimate)} ({p_is(row.p_value)})" for row in fitted.itertuples()]
    after = [
        (number(row.estimate) if row.comparable == "fully" else "other scale")
        + (f" ({p_is(row.p_value)})" if row.p_value >= 0 else "")
        for row in changed.itertuples()
    ]
    first = (
        f" The first {MOST_CHANGES} of {table['changed'].sum()} are shown."
        if table["changed"].sum() > MOST_CHANGES
        else ""
    )
    document.table(
        changed[["remedy", "change"]].assign(as_fitted=before, with_remedy=after),
        f"The conclusions that a remedy changes.{first}",
    )


def _measure(name: str, value: float) -> str:
    if name in ("log_likelihood", "aic", "bic"):
        return fixed(value, 1)
    return fixed(value, 3) if name.startswith("r2") else number(value)


def model_section(document: Document, result: Analysis) -> None:
    model = result.regression
    document.heading(2, "The model", anchor="model")
    measures = {
        name: value for name, value in result.statistics.items() if not name.startswith("df") and "deviance" not in name
    }
    shown = [f"{formats.heading(name)} {_measure(name, value)}" for name, value in measures.items() if value == value]
    if model.diverged and result.coefficients["estimate"].isna().all():
        document.add("The classes are separated, so maximum likelihood has no estimates to show.")
        return
    if sentences := in_words(model):
        caution = " The checks found faults, so read them with the remedies above." if result.alarms else ""
        document.box(
            "lead",
            f"The clearest associations, between rows alike in the other predictors, with 95% intervals.{caution}",
        )
        document.items(sentences)
    table, blank, by_t = result.coefficients, "", np.isfinite(model.estimates.df).any()
    if table["estimate"].isna().any():
        blank = " A dash marks a coefficient that is aliased with others or has no finite estimate."
    if model.estimates.without_error.any():
        blank += " An estimate without an error rests on too few clusters to show its variance."
    in_own_units = model.family.unit_of(model.outcome.name) == model.outcome.name
    scale = "" if in_own_units else f" on the {model.family.link.name} scale"
    if model.family.ratio_name:
        ratios = result.ratios.reindex(table.index)
        table = table.drop(columns=["conf_low", "conf_high"]).assign(
            **{model.family.ratio_name.replace(" ", "_"): ratios["estimate"]},
            conf_low=ratios["conf_low"],
            conf_high=ratios["conf_high"],
        )
    if "after_selection" in table:
        table = table.drop(columns="after_selection").rename(columns={"p_value": "p_after_selection"})
    table = table.dropna(axis=1, how="all").rename(columns={"statistic": "t" if by_t else "z"})
    if model.focus:
        table = table[model.in_question[model.layout.columns]]
        blank += " The other predictors are there to adjust for; their coefficients are in the JSON."
    document.table(table, f"Coefficients{scale}, with {model.estimates.method}.{blank}")
    document.box("aside-text", f"{'; '.join(shown)}.")
    if "sensitivity" not in document.planned or (result.sensitivity["remedy"] == AS_FITTED).all():
        document.figure(overview.forest(result))
    tests = (
        result.term_tests[[not model.focus or bool(t.variables & {*model.focus}) for t in model.design.terms]]
        if model.design.terms
        else result.term_tests
    )
    if (tests["df"] > 1).any():
        kind = "F" if by_t else "χ²"
        document.table(tests, f"Wald {kind} tests of each term as a whole, given all the others.")
    if model.diverged:
        return
    document.figure(choice_figures.effect_plots(model))
    plain_slopes = in_own_units and all(len(t.factors) == 1 and t.factors[0].is_column for t in model.design.terms)
    if not plain_slopes and len(average := result.marginal_effects):
        scale = "probability" if model.outcome.labels else f"expected {model.outcome.name}"
        document.table(
            average[average.index.isin(model.focus or average.index)].dropna(axis=1, how="all"),
            f"Average marginal effects: the difference in the {scale}, averaged over the rows.",
        )
        document.content["marginal_effects"] = average


def _class_weights(document: Document, result: Analysis, prediction: Prediction) -> None:
    """Weighting is the usual answer to imbalance, so the report shows what it costs."""
    model = result.regression
    if (
        not model.outcome.has_event
        or not is_imbalanced(prediction.tested.prevalence)
        or not model.parameters
        or prediction is not result.__dict__.get("prediction")
    ):
        return
    weighted = result.validate(class_weight="balanced").metrics["estimate"]
    table = pd.DataFrame({"as_fitted": prediction.metrics["estimate"], "with_balanced_weights": weighted})
    document.table(
        table.loc[["auc", "recall", "precision", "brier", "calibration_intercept"]],
        "What class_weight='balanced' does. It finds more of the rarer class only by distorting every risk, as a "
        "calibration intercept far from 0 shows; moving the threshold does the same and keeps the risks right.",
    )
    document.content["prediction"]["balanced_weights"] = weighted.to_dict()


def prediction_section(document: Document, result: Analysis, prediction: Prediction | str) -> None:
    document.heading(2, "Prediction", anchor="prediction")
    if isinstance(prediction, str):
        document.add(prediction)
        return
    document.content["prediction"] = prediction.to_dict()
    document.add(prediction.summary, prediction.overfitting)
    document.table(
        prediction.metrics,
        f"Performance by {prediction.method}, beside a model without predictors and the training rows.",
    )
    document.figure(prediction_figures.performance(prediction))
    if not prediction.optimism:
        document.content["prediction"]["learning_curve"] = prediction.learning_curve
    if prediction.regression.outcome.labels:
        counts = prediction.confusion.rename(columns=lambda label: f"Called {label}")
        report = formats.formatted(prediction.per_class).iloc[:, 1:].set_axis(counts.index)
        both = pd.concat([counts, report], axis=1).rename_axis(columns="called")
        document.table(both, "The confusion matrix of the test rows, and each class's precision and recall.")
    if "thresholds" in document.content["prediction"]:
        document.table(
            prediction.thresholds.drop(columns="accuracy"),
            "What each threshold would do. PPV and NPV are the predictive values, LR the likelihood ratios. The "
            "threshold with the best Youden index was picked on these rows, and so flatters a little.",
        )
        _class_weights(document, result, prediction)


def default_title(result: Analysis) -> str:
    return f"Regression diagnostics for {result.regression.outcome.name}"


@one_blas_thread()
def compose(
    result: Analysis,
    *,
    title: str | None = None,
    author: str | None = None,
    note: str | None = None,
    sections: Sequence[str] | None = None,
    validation: Prediction | None = None,
    challengers: bool = False,
    row_labels: bool | None = None,
    **others: Any,
) -> Document:
    for name in others:
        known = ("title", "author", "note", "sections", "challengers", "validation", "template", "row_labels")
        raise unknown("report option", name, known)
    if not (result.regression.spec.row_labels if row_labels is None else row_labels):
        result = with_numbered_rows(result)
    planned = (
        SECTIONS
        if sections is None
        else tuple(dict.fromkeys(re.split(r"\s*,\s*", sections) if isinstance(sections, str) else sections))
    )
    if sections is None and result.regression.spec.explains and not (validation or challengers):
        planned = tuple(name for name in planned if name != "prediction")
    if sections is None and not challengers:
        planned = tuple(name for name in planned if name != "challengers")
    elif challengers and "challengers" not in planned:
        planned = (*planned, "challengers")
    for name in planned:
        if name not in SECTIONS:
            raise unknown("section", name, SECTIONS)
    path = result.regression.sample.table.path
    subtitle = result.regression.family.title + (f" · {PurePath(path).name}" if path else "")
    document = Document(
        title or default_title(result), subtitle, author, planned, content=result_dict(result, with_mended=True)
    )
    prediction: Prediction | str = ""
    if "prediction" in planned:
        try:
            prediction = validation or result.prediction
        except DiagnosticsError as error:
            prediction = f"Performance on new rows could not be measured. {error}"
    writers: dict[str, Callable[[], None]] = {
        "summary": partial(summary_section, document, result, prediction, note),
        "prediction": partial(prediction_section, document, result, prediction),
        **{
            name: partial(write, document, result)
            for name, write in {
                "mended": mended_section,
                "overview": overview_section,
                "sensitivity": sensitivity_section,
                "data": data_section,
                "model": model_section,
                "choice": choice_section,
                "challengers": challengers_section,
                "checks": checks_section,
                "methods": methods_section,
                "appendix": appendix_section,
            }.items()
        },
    }
    for name in planned:
        document.begin(name)
        writers[name]()
    model = result.regression
    document.content |= {
        "title": document.title,
        "status": headlines.overall_status(result),
        "verdict": headlines.overall_verdict(result),
        "modelled": headlines.what_was_modelled(model),
    }
    document.content = plain(document.content)
    return document
