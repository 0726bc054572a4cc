"""Cox's model of a time to an event. Given its baseline, each row is a Poisson count of its expected events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from diagnostics.data.weights import Weights, total
from diagnostics.design.expressions import Labels, Value
from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Assumption, Counterpart, Explained
from diagnostics.families.binary import event_among
from diagnostics.families.counts import Poisson
from diagnostics.families.glm import NewRows
from diagnostics.families.links import Log
from diagnostics.families.outcome import Coding, Outcome
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import listing, quoted


class LogHazard(Log):
    name = "log hazard"

    def misfit(self, size: float, shift: float) -> tuple[str, float]:
        words, amount = super().misfit(size, shift)
        return words.replace("mean", "hazard"), amount


def _event_code(name: str, classes: Labels) -> int:
    levels = classes.levels
    if {*levels} <= {"0", "1"} or {*levels} <= {"False", "True"} or levels == ("1", "2"):
        if levels[-1] in ("0", "False"):
            raise DiagnosticsError(f"There are no events: {quoted(name)} is {levels[0]} in every row used.")
        return len(levels) - 1
    if len(levels) == 2 and (code := event_among(*levels)) is not None:
        return code
    some = "Some may be competing events, so say" if len(levels) > 2 else "Say"
    raise DiagnosticsError(
        f"The status {quoted(name)} holds {listing(map(quoted, levels), 6)}. {some} which is the event, with `event`; "
        "the others then count as censoring."
    )


@dataclass(frozen=True)
class Cox(Poisson):
    name = "cox"
    title = "Cox regression"
    link = LogHazard()
    assumes = frozenset([Assumption.PROPORTIONAL_HAZARDS, Assumption.OVERLAP])
    options = ("event", "weights", "horizon", "ties")
    takes_numbers = takes_random_effects = absorbs = False
    ratio_name = "hazard ratio"
    sources = ("Cox 1972",)

    def encode(self, name: str, value: Value, coding: Coding) -> Outcome:
        classes = Labels.of(value)
        code = _event_code(name, classes) if coding.event is None else classes.code_of(coding.event)
        others = tuple(level for k, level in enumerate(classes.levels) if k != code)
        return Outcome(name, 1.0 * (classes.codes == code), statuses=(*others, classes.levels[code]))

    def coding_of(self, outcome: Outcome) -> str:
        *others, event = outcome.statuses
        censored = f", and {listing(map(quoted, others))} {'counts' if len(others) == 1 else 'count'} as censoring"
        return f"the event is {quoted(event)}{censored * bool(others)}"

    def expected(self, eta: Array) -> Array:
        """The risk, from the logarithm of the cumulative hazard."""
        return -np.expm1(-self.mean(eta))

    def tolerant(self) -> "Cox":
        return self

    def log_likelihood(self, y: Array, weights: Weights, deviance: float) -> float:
        return -deviance / 2

    def measure(self, y: Array) -> str:
        return "times"

    def cumulative(self, y: Array, eta: Array, scale: float, precision: Array | None) -> None:  # type: ignore[override]
        return None

    def prediction_interval(self, new: NewRows, level: float) -> None:  # type: ignore[override]
        return None

    def tail_chance(self, y: Array, new: NewRows) -> Array:
        """Of lasting so long. An early event is never far from the fit, since it counts only once."""
        doubt = new.eta_variance + 1e-8
        return np.minimum(2 * np.exp(-np.log1p(doubt * self.mean(new.eta)) / doubt), 1)

    def chance_of_copies(self, y: Array, eta: Array, scale: float, sizes: Array) -> Array:
        """Times tie where they are coarse or the study ends, and most within a pattern of predictors."""
        _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        return np.sqrt(counts[codes] / len(y)) ** (sizes - 1)

    def ratio_of(self, outcome: Outcome, loading: Array) -> str:
        return "the hazard of the event"

    def from_scores(self, outcome: Outcome) -> tuple[list[str], str]:
        return [], "The risk by a time is 1 − exp(−H × exp(score)), where H is the baseline's cumulative hazard then."

    def share_explained(self, fit: Explained) -> tuple[float, str]:
        """O'Quigley, Xu and Stare's (2005), which censoring hardly changes."""
        return float(-np.expm1(-self.signal(fit) / total(fit.y, fit.weights.prior))), "randomness in who has the event"

    def r_squared(self, fit: Explained) -> dict[str, float]:
        return {"r2_events": self.share_explained(fit)[0]}

    def judged_by(self) -> None:  # type: ignore[override]
        return None

    def in_statsmodels(
        self, y: pd.Series, x: pd.DataFrame, weights: Weights, offset: Array | None, estimate: Array
    ) -> Counterpart:
        raise DiagnosticsError("Cox's model is fitted here, and not by statsmodels.")
