"""The report's account of prediction, and of what TRIPOD asks of it."""

import contextlib
from functools import partial

import pandas as pd

from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.output.figures import prediction as figures
from diagnostics.output.report.document import Document
from diagnostics.prediction.performance import Prediction
from diagnostics.prediction.sentences import is_imbalanced, with_interval
from diagnostics.results import headlines
from diagnostics.results.analysis import Analysis
from diagnostics.results.answer import step_labels
from diagnostics.text import formats
from diagnostics.text.wording import count, listing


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


def _decisions(document: Document, result: Analysis, prediction: Prediction) -> None:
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


def _how_it_was_built(model: Model) -> str:
    chosen = "Terms were selected stepwise, again in each fold." if model.spec.select else "No predictor was selected."
    chosen = "Terms had been selected on these data." if model.spec.selected else chosen
    mended = f" Mended on the data: {'; '.join(step_labels(model))}." if model.repairs else ""
    return f"{model.family.title}, with {model.estimates.method}. {chosen}{mended}"


def _tripod(document: Document, result: Analysis, prediction: Prediction) -> None:
    model, metrics = result.regression, prediction.metrics
    lost, imputed = model.sample.incomplete.sum(), model.rows_estimated - model.rows
    missing = f"{count(lost, 'row')} had missing values; {imputed:,} were imputed and {lost - imputed:,} left out."
    shaped = [model.named(t.name) for t in model.design.terms if len(t.factors) > 1 or not t.factors[0].is_column]
    measured = [
        f"{formats.heading(name)} {with_interval(metrics, name)}"
        for name in metrics.index
        if name
        in (
            "concordance",
            "auc",
            "brier",
            "calibration_intercept",
            "calibration_slope",
            "rmse",
            "r2",
            "interval_coverage",
        )
    ]
    size = result.checks.get("sample_size")
    items = {
        "8. Study size": model.named.in_text(size.summary) if size else "Not assessed.",
        "9. Missing data": missing if lost else "No value of the model's columns was missing.",
        "10a. Predictors": "Numbers entered as straight lines and categories as indicators"
        + (f", but for {listing(shaped, 20)}." if shaped else "."),
        "10b. Model building": _how_it_was_built(model),
        "10b. Validation": f"By {prediction.method}.",
        "13, 14a. Participants and events": f"{headlines.what_was_modelled(model)} 'The data' describes them.",
        "15. The full model": "None has finite estimates."
        if model.diverged
        else "'The equation' gives it, and its use.",
        "10d, 16. Performance": f"{'; '.join(measured)}.",
    }
    document.table(
        pd.DataFrame({"in_this_analysis": items}).rename_axis("item"),
        "What TRIPOD (Collins et al. 2015) asks of the analysis, by its item numbers. The source of the data, "
        "eligibility, how the outcome and the predictors were measured, and blinding are for you to add.",
    )


def prediction_section(document: Document, result: Analysis, prediction: Prediction | str) -> None:
    document.heading(2, "Prediction", anchor="prediction")
    if isinstance(prediction, str):
        return document.add(prediction)
    final, is_the_purpose = result.mend(), result.regression.spec.predicts
    tested = final if prediction.regression.repairs else result
    content = document.content["prediction"] = prediction.to_dict()
    which = (
        "" if not final.regression.repairs else "the mended model" if tested is final else "the model as first fitted"
    )
    document.add(which and f"This is {which}.", prediction.summary, prediction.overfitting)
    metrics = prediction.metrics
    if tested is not result and final.regression.formula.response == result.regression.formula.response:
        with contextlib.suppress(DiagnosticsError):
            metrics = metrics.assign(before_mending=result.prediction.metrics["estimate"])
    caption = f"Performance by {prediction.method}, beside a model without predictors and the training rows."
    if prediction.has_learning_curve:
        content["learning_curve"] = prediction.learning_curve

    def details() -> None:
        document.table(metrics, caption)
        document.figure(figures.performance(prediction))

    if is_the_purpose or tested.__dict__.get("prediction") is not prediction:
        details()
    else:
        document.later("Prediction: all measures", details)
    document.later("Prediction: classes and thresholds", partial(_decisions, document, tested, prediction))
    return _tripod(document, tested, prediction) if is_the_purpose else None
