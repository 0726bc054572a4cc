"""What a report opens with, for any reader: the answer, whether it can be trusted, and what to do."""

from typing import NamedTuple

from diagnostics.checks import CHECKS
from diagnostics.results import headlines
from diagnostics.results.actions import actions
from diagnostics.results.analysis import Analysis
from diagnostics.results.answer import as_first_fitted
from diagnostics.results.finding import CheckResult
from diagnostics.results.interpretation import clearest, of_the_focus
from diagnostics.text.wording import agree, capitalised, count, listing

MOST_OF_THE_FOCUS, MOST_FAULTS = 3, 3
# The estimates of the terms that these name are not to be read at all.
UNREADABLE = ("multicollinearity", "leakage", "separation", "standard_errors", "trend")


class Trust(NamedTuple):
    status: str
    verdict: str
    reason: str


def leaks(result: Analysis) -> bool:
    return any(finding.id == "leakage" and finding.status == "fail" for finding in result.alarms)


def findings(result: Analysis, most: int) -> list[str]:
    """From the model to report: the focus, or else the clearest associations that no alarm has spoilt."""
    final = result.mend()
    model = final.regression
    if leaks(result):
        return ["No finding can be stated while a predictor gives the outcome away."]
    if model.focus:
        return list(of_the_focus(model, MOST_OF_THE_FOCUS))
    named = {name for each in final.alarms if each.id in UNREADABLE or each.status == "fail" for name in each.terms}
    spoilt = {name for term in model.design.terms if term.name in named for name in term.variables}
    if found := clearest(model, most, spoilt):
        return found
    if final.alarms or model.diverged:
        return ["No predictor's own effect can be stated with confidence."]
    on_average = ", on average" * any(len(term.factors) > 1 for term in model.design.terms)
    given = ", once the others are allowed for" * (len(model.formula.predictors) > 1)
    return [f"No predictor shows a clear association with {model.named(model.outcome.name)}{on_average}{given}."]


def _faults(checks: list[str]) -> str:
    faults = [CHECKS[name].fault for name in dict.fromkeys(checks)]
    more = len(faults) - MOST_FAULTS
    return "; ".join(faults[:MOST_FAULTS]) + f"; and there {agree(more, 'is', 'are')} {more} more below" * (more > 0)


def trust(result: Analysis) -> Trust:
    final = result.mend()
    left = [finding.id for finding in final.alarms]
    cleared = [finding.id for finding in result.alarms if finding.id not in left]
    if left:
        mends = f" Mending clears {count(len(cleared), 'other fault')}, but not {agree(left, 'this', 'these')}."
        verdict = "Not yet." if final.status == "fail" else "Only with caution."
        return Trust(final.status, verdict, f"{capitalised(_faults(left))}.{mends * bool(cleared)}")
    doubts = headlines.undecided(final)
    if cleared:
        unsure = f", though the sample is too small to be sure about {listing(doubts, 3)}" * bool(doubts)
        reason = f"As first fitted, {_faults(cleared)}. The mended model raises no alarm{unsure}."
        return Trust("note", "Only once it is mended.", reason)
    status = headlines.overall_status(final)
    verdict = "Yes." if status == "pass" else "As far as these data can tell." if doubts else "That is not known."
    return Trust(status, verdict, headlines.overall_verdict(final))


def remedy_in_words(finding: CheckResult) -> str:
    if not (remedy := finding.remedy):
        return f"Say in any report that {CHECKS[finding.id].fault}; no remedy was found for that."
    words = listing(actions(remedy.original.model, remedy.trial.examination.model), 8)
    return f"{capitalised(words)}{'' if remedy.clears else ', though that is not enough by itself'}."


def what_to_do(result: Analysis) -> list[tuple[str, list[str]]]:
    """Groups of actions, each with the words that lead in to it."""
    final = result.mend()
    model, groups = final.regression, []
    made = [f"{capitalised(action)}." for action in actions(as_first_fitted(model), model)] if model.repairs else []
    changes = agree(made, "this change", "these changes")
    if made and final.status != "fail":
        groups.append((f"Report the mended model, which makes {changes}:", made))
    # A leak makes faults of its own, which go when it does.
    alarms = [finding for finding in final.alarms if finding.id == "leakage"] or final.alarms
    if open_ones := list(dict.fromkeys(map(remedy_in_words, alarms))):
        groups.append((f"{agree(open_ones, 'This needs', 'These need')} your own judgement:", open_ones))
    if final.status == "fail":
        so_far = made * (not leaks(result))
        groups.append(("Then check the model again." + f" Mending has made {changes} so far:" * bool(so_far), so_far))
    if groups:
        return groups
    if headlines.undecided(result):
        return [("Report the model, and say which assumptions this sample could not settle.", [])]
    has_notes = any(finding.status == "note" for finding in result.checks.values())
    return [(f"Report the model as it is{', with the notes below in mind' * has_notes}.", [])]
