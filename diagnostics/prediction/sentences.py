"""Performance in words."""

import numpy as np
import pandas as pd

from diagnostics.data.weights import total
from diagnostics.model.core import Model
from diagnostics.prediction.outcomes import Outcomes
from diagnostics.text.formats import interval, metric_format
from diagnostics.text.wording import count, fixed, label, listing, number, percent, quoted

REGRESSION = "the regression"
MENDING_IS_NOT_REPEATED = (
    "The model was mended on all the rows, and validation does not repeat that, so it flatters a little."
)
LOSS_NAMES = {"log_loss": "log loss", "rmse": "RMSE", "discordance": "concordance"}
# Classes are called imbalanced when the rarer has less than this share of the rows.
IMBALANCED_BELOW = 0.25
# Overfitting is the share of the gain on the training rows that is lost on new ones.
SLIGHT_OVERFIT, MARKED_OVERFIT = 0.1, 0.3
# Below this share of the baseline's loss removed, a model predicts little.
WEAK_GAIN = 0.05


def _with_interval(row: pd.Series) -> str:
    return f"{fixed(row['estimate'])} (95% interval {fixed(row['conf_low'])} to {fixed(row['conf_high'])})"


def performance(model: Model, metrics: pd.DataFrame, tested: Outcomes, threshold: str) -> str:
    y, called, mass = tested.y, tested.called, tested.mass
    if spells := model.design.spells:
        text = f"On new rows the concordance is {_with_interval(metrics.loc['concordance'])}, where 0.5 is chance."
        if "brier" not in metrics.index:
            return f"{text} With late entry, the risks by a horizon cannot be scored."
        brier = metrics.loc["brier"]
        return (
            f"{text} For the risk by {label(spells.horizon)}, allowing for censoring, the Brier score is "
            f"{fixed(brier['estimate'], 3)}, against {fixed(brier['baseline'], 3)} for the overall risk; the "
            f"calibration slope is {_with_interval(metrics.loc['calibration_slope'])}, where 1 is right."
        )
    if len(model.outcome.labels) > 2:
        accuracy, counts = metrics.loc["accuracy"], np.bincount(y.astype(int), mass)
        never = [quoted(each) for k, each in enumerate(model.outcome.labels) if k not in called]
        return (
            f"On new rows the model picks the right class for {percent(accuracy['estimate'])}, against "
            f"{percent(accuracy['baseline'])} for always answering "
            f"{quoted(model.outcome.labels[counts.argmax()])}; the mean "
            f"AUC is {_with_interval(metrics.loc['auc'])}, where 0.5 is "
            f"chance.{f' It never picks {listing(never)}.' if never else ''}"
        )
    if not model.outcome.has_event:
        rmse = metrics.loc["rmse"]
        return (
            f"On new rows, predictions of {model.named(model.outcome.name)} are typically off by "
            f"{number(rmse['estimate'])} (RMSE), "
            f"against {number(rmse['baseline'])} for always guessing the mean; "
            f"R² is {_with_interval(metrics.loc['r2'])}."
        )
    accuracy, events, found = metrics.loc["accuracy"], round(total(y, mass)), round(total(y * called, mass))
    text = (
        f"On new rows the AUC is {_with_interval(metrics.loc['auc'])}, where 0.5 is chance. At {threshold} the model "
        f"finds {found:,.0f} of {count(events, 'event')} and raises "
        f"{count(round(total(called, mass)) - found, 'false alarm')}"
        f"{', in weighted counts' * (tested.sampling is not None)}."
    )
    commoner = quoted(model.outcome.labels[int(tested.prevalence > 0.5)])
    rates = [percent(accuracy[column], decimals=1) for column in ("estimate", "baseline")]
    if accuracy["conf_low"] <= accuracy["baseline"] + 0.01:
        text += f" Its accuracy of {rates[0]} says little: always answering {commoner} scores {rates[1]}."
    else:
        text += f" Its accuracy is {rates[0]}, against {rates[1]} for always answering {commoner}."
    if is_imbalanced(tested.prevalence):
        text += (
            f" The classes are imbalanced ({percent(tested.prevalence)} events), "
            "so choose the threshold by the cost of each error."
        )
    return text


def is_imbalanced(prevalence: float) -> bool:
    return bool(min(prevalence, 1 - prevalence) < IMBALANCED_BELOW)


def overfitting(model: Model, metrics: pd.DataFrame) -> str:
    shown = next(each for each in ("concordance", "log_loss", "rmse") if each in metrics.index)
    name = LOSS_NAMES.get(shown, shown)
    loss = 1 - metrics.loc[shown] if shown == "concordance" else metrics.loc[shown.replace("rmse", "mse")]
    figures = (
        f"{name} {number(metrics.at[shown, 'training'])} on training rows, "
        f"{number(metrics.at[shown, 'estimate'])} on new ones"
    )
    gain, apparent = loss["baseline"] - loss["estimate"], loss["baseline"] - loss["training"]
    if not gain > 0:
        return (
            f"The model predicts new rows no better than a constant ({figures}): "
            "what it has learnt does not carry over."
        )
    lost = 1 - gain / apparent if apparent > 0 else 0.0
    if lost >= MARKED_OVERFIT:
        return f"The model overfits: {percent(lost)} of its gain over a constant is lost on new rows ({figures})."
    if lost >= SLIGHT_OVERFIT:
        return (
            f"The model overfits a little: {percent(lost)} of its gain over a constant is lost on new rows ({figures})."
        )
    if gain < WEAK_GAIN * loss["baseline"] and np.isfinite(gain):
        return (
            f"The model does not overfit, but it explains little ({figures}): better predictors would help, "
            "not more rows."
        )
    return f"The model does not overfit ({figures})."


def in_brief(model: Model, metrics: pd.DataFrame) -> str:
    """For a reader who knows no metric by name."""
    outcome = model.named(model.outcome.name)
    if len(model.outcome.labels) > 2:
        right, guessed = (percent(metrics.at["accuracy", column]) for column in ("estimate", "baseline"))
        return f"picks the right {outcome} for {right} of new rows, against {guessed} for the commonest answer"
    if model.is_timed:
        right = percent(metrics.at["concordance", "estimate"])
        return f"tells which of two new cases has the event first {right} of the time, where 50% is chance"
    if model.outcome.has_event:
        auc = percent(metrics.at["auc", "estimate"])
        return f"ranks a new case with the event above one without it {auc} of the time, where 50% is chance"
    missed, guessed = (number(metrics.at["rmse", column]) for column in ("estimate", "baseline"))
    return f"typically misses a new row's {outcome} by {missed}, against {guessed} for always guessing the mean"


def with_interval(metrics: pd.DataFrame, name: str) -> str:
    row, show = metrics.loc[name], metric_format(name)
    return f"{show(row['estimate'])} (95% CI {interval(row['conf_low'], row['conf_high'], show)})"
