"""The sentences that every view opens with."""

from diagnostics.model.core import Model
from diagnostics.model.selection import AFTER_SELECTION
from diagnostics.result import Result
from diagnostics.wording import capitalised, count, listing, percent, quoted


def what_was_modelled(model: Model) -> str:
    sample, outcome = model.sample, model.outcome
    total = sample.table.rows_read
    used = model.rows_estimated
    rows = f"all {count(total, 'row')}" if used == total else f"{used:,} of {count(total, 'row')}"
    if model.spec.frequencies or model.spec.trials:
        rows = (
            f"{count(len(sample.distinct_rows), 'row')} that stand for "
            f"{count(used, 'trial' if model.spec.trials else 'case')}"
        )
    predictors = len(model.formula.predictors)
    text = f"{model.family.title} of {outcome.name} on {count(predictors, 'predictor') if predictors else 'a constant'}"
    text += f", using {rows}"
    if outcome.event is not None:
        text += f"; the event is {quoted(outcome.event)} ({outcome.y.sum():,.0f}, or {percent(outcome.y.mean())}"
        text += ", of the complete rows)" if used > model.n else ")"
    if model.family.options[:1] == ("reference",):
        text += f"; the reference class is {quoted(outcome.labels[0])}"
    elif model.parts:
        text += f"; the order is {' < '.join(map(quoted, outcome.labels))}"
    text += f", with precision weights from {model.spec.weights}" if model.spec.weights else ""
    text += f", with the offset {model.formula.offset.name}" if model.formula.offset else ""
    if model.estimates.method != "classical standard errors" and not model.diverged:
        text += f". {capitalised(model.estimates.method)}"
    return f"{text}."


def caveat(model: Model) -> str | None:
    """What the reader must know before trusting a p-value."""
    return AFTER_SELECTION if model.spec.select or model.spec.selected else model.estimates.details.get("caveat")


def what_was_left_out(model: Model) -> str | None:
    excluded = model.sample.excluded
    return f"Left out: {listing((f'{name} ({why})' for name, why in excluded.items()), 12)}." if excluded else None


def what_was_inferred(model: Model) -> str | None:
    notes = model.sample.table.notes
    return f"Read with: {'; '.join(notes)}." if notes else None


def undecided(result: Result) -> list[str]:
    return [finding.title.lower() for finding in result.checks.values() if finding._verdict.undecided]


def overall_status(result: Result) -> str:
    """Harmless notes leave a pass; doubt does not."""
    if result.alarms:
        return result.status
    return "note" if undecided(result) or result.status == "skipped" else "pass"


def overall_verdict(result: Result) -> str:
    failed, warned = ([f.title.lower() for f in result.alarms if f.status == status] for status in ("fail", "warn"))
    ran = sum(finding.status != "skipped" for finding in result.checks.values())
    if failed:
        also = f" and needs attention on {listing(warned, 8)}" if warned else ""
        return (
            "The estimates cannot be trusted as they stand: "
            f"the model fails on {listing(failed, 8)}{',' if also else ''}{also}."
        )
    if warned:
        return f"{count(len(warned), 'check')} of {ran} found a fault large enough to mislead: {listing(warned, 8)}."
    if ran == 0:
        return "No check could be run."
    subject = "The one check found no" if ran == 1 else f"None of the {ran} checks found a"
    doubt = (
        f", but the sample is too small to be sure about {listing(undecided(result), 8)}" if undecided(result) else ""
    )
    return f"{subject} fault large enough to mislead{doubt}."


def opening(model: Model) -> list[str]:
    return list(
        filter(None, [what_was_modelled(model), caveat(model), what_was_inferred(model), what_was_left_out(model)])
    )


def closing(result: Result) -> str:
    return " ".join([overall_verdict(result), *([result.conclusions] if result.alarms else [])])
