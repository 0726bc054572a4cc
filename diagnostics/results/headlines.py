"""The sentences that every view opens with."""

import numpy as np

from diagnostics.checks.purpose import the_effect
from diagnostics.data.weights import total
from diagnostics.fitting.selection import AFTER_SELECTION
from diagnostics.model.core import Model
from diagnostics.model.group_tables import groups_in_words
from diagnostics.results.analysis import Analysis
from diagnostics.results.answer import focus_sentences
from diagnostics.text.wording import capitalised, count, listing, percent, quoted

AFTER_MENDING = "The model's form was chosen on these data, so the p-values of the terms that were added are too small."
CENSORING = "Censoring is assumed to be uninformative: those who leave are like those who stay, given the predictors."
COMPETING = "If another status is a competing event, hazard ratios are cause-specific, and risks are overstated."


def the_answer(result: Analysis) -> list[str]:
    """With a focus, what every view begins with."""
    return list(focus_sentences(result.mend().regression, result.focus)) if result.regression.focus else []


def how_it_was_mended(result: Analysis) -> str | None:
    """Of a mended result."""
    if not (repairs := result.regression.repairs):
        return None
    steps = "; ".join(repair.label for repair in repairs)
    left = [finding.title.lower() for finding in result.alarms]
    rest = f"It could not clear {listing(left, 8)}." if left else "No alarm remains."
    return f"Mending took {count(len(repairs), 'step')} ({steps}), and gives {result.formula}. {rest}"


def what_was_modelled(model: Model) -> str:
    sample, outcome = model.sample, model.outcome
    read = sample.table.rows_read
    used = model.rows_estimated
    rows = f"all {count(read, 'row')}" if used == read else f"{used:,} of {count(read, 'row')}"
    heads = model.weights.heads
    if heads is not None:
        complete, unit = " complete" * (used > model.rows), "trial" if model.spec.trials else "case"
        rows = f"{model.rows:,}{complete} rows that stand for {count(heads.sum(), unit)}"
    predictors = len(model.formula.predictors)
    on = count(predictors, "predictor") if predictors else "a constant"
    text = f"{model.family.title} of {model.named(outcome.name)} on {on}, using {rows}"
    if outcome.has_event:
        events, share = total(outcome.y, heads), percent(np.average(outcome.y, weights=model.weights.mass))
        share += " weighted" * (model.weights.sampling is not None)
        text += (
            f"; {outcome.name} counts the successes ("
            if outcome.is_share
            else f"; the event is {quoted(outcome.event)} ("
        )
        text += f"{events:,.0f}, or {share}{', of the complete rows' * (used > model.rows)})"
    text += (
        f" with {count(total(outcome.y, heads), 'event')}{' in the complete ones' * (used > model.rows)}"
        * model.is_timed
    )
    text += f", in strata of {listing(map(model.named, model.absorbed_names))}" * bool(model.formula.strata)
    text += f"; {coding}" if (coding := model.family.coding_of(outcome)) else ""
    text += f", with sampling weights from {model.spec.sampling_weights}" if model.spec.sampling_weights else ""
    text += f" capped at {model.spec.weight_cap:g} times their mean" if model.spec.weight_cap else ""
    text += f", with precision weights from {model.spec.weights}" if model.spec.weights else ""
    text += f", with the offset {model.formula.offset.name}" if model.formula.offset else ""
    text += groups_in_words(model)
    if not model.estimates.is_routine and not model.diverged:
        text += f". {capitalised(model.estimates.method)}"
    return f"{text}."


def caveat(model: Model) -> str | None:
    """What the reader must know before trusting a p-value."""
    if model.spec.select or model.spec.selected:
        return AFTER_SELECTION
    own = AFTER_MENDING if model.spec.mended else model.caveat
    if not model.is_timed:
        return own
    competing = f" {COMPETING}" * (len(model.outcome.statuses) > 2)
    return f"{own or ''} {CENSORING}{competing}".strip()


def what_was_left_out(model: Model) -> str | None:
    excluded = model.sample.excluded
    return f"Left out: {listing((f'{name} ({why})' for name, why in excluded.items()), 12)}." if excluded else None


def what_was_inferred(model: Model) -> str | None:
    notes = model.sample.table.notes
    return f"Read with: {'; '.join(notes)}." if notes else None


def undecided(result: Analysis) -> list[str]:
    return [finding.title.lower() for finding in result.checks.values() if finding.verdict.undecided]


def overall_status(result: Analysis) -> str:
    """Harmless notes leave a pass; doubt does not."""
    if result.alarms:
        return result.status
    return "note" if undecided(result) or result.status == "skipped" else "pass"


def overall_verdict(result: Analysis) -> str:
    failed, warned = ([f.title.lower() for f in result.alarms if f.status == status] for status in ("fail", "warn"))
    ran = sum(finding.status != "skipped" for finding in result.checks.values())
    model = result.regression
    harmed = f" about {the_effect(model)}" if model.focus else " in prediction" if model.spec.predicts else ""
    if failed:
        also = f" and needs attention on {listing(warned, 8)}" if warned else ""
        return (
            f"The {'predictions' if model.spec.predicts else 'estimates'} cannot be trusted as they stand: "
            f"the model fails on {listing(failed, 8)}{',' if also else ''}{also}."
        )
    if warned:
        found = f"{count(len(warned), 'check')} of {ran} found a fault large enough to mislead{harmed}"
        return f"{found}: {listing(warned, 8)}."
    if ran == 0:
        return "No check could be run."
    subject = "The one check found no" if ran == 1 else f"None of the {ran} checks found a"
    doubt = (
        f", but the sample is too small to be sure about {listing(undecided(result), 8)}" if undecided(result) else ""
    )
    return f"{subject} fault large enough to mislead{harmed}{doubt}."


def opening(result: Analysis) -> list[str]:
    model = result.regression
    about = what_was_modelled(model), how_it_was_mended(result), caveat(model), what_was_inferred(model)
    return list(filter(None, [*the_answer(result), *about, what_was_left_out(model)]))


def closing(result: Analysis) -> str:
    mended = how_it_was_mended(result.mend()) if result.regression.focus and not result.regression.repairs else None
    return " ".join(filter(None, [overall_verdict(result), result.conclusions if result.alarms else None, mended]))
