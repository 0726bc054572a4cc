"""What a stepwise selection or a penalty did, and how sure that is."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.fitting.penalised import Tuned
from diagnostics.fitting.resampling import Subset
from diagnostics.fitting.selection import AFTER_SELECTION, is_slow, search
from diagnostics.model.core import Model
from diagnostics.prediction.rows import Rows
from diagnostics.prediction.splits import resamples
from diagnostics.runtime.processes import shared_out
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.text.display import Displayed
from diagnostics.text.wording import count, listing, number

RESAMPLES, RESAMPLES_IF_SLOW = 100, 20
# A term that is chosen in this share of resamples, or in less than its complement, is a settled choice.
SETTLED = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    regression: Model

    @property
    def path(self) -> pd.DataFrame:
        """Each step, with the criterion after it. AIC and BIC are given up to a constant, as R's step does."""
        return pd.DataFrame(map(asdict, self.regression.steps)).rename_axis("step")

    @cached_property
    @one_blas_thread()
    def stability(self) -> pd.DataFrame:
        """For each candidate term, whether it was chosen, and the share of bootstrap resamples that choose it."""
        model, rows = self.regression, Rows.of(self.regression)
        slow = is_slow(model.ml_fit, rows.problem)
        terms = rows.design.terms

        def choice(draw: Callable[[], Subset]) -> list[bool] | None:
            if np.ptp(rows.y[(sample := draw()).rows]) == 0:
                return None
            found = set(search(rows.problem.take(sample), model.spec).terms)
            return [term in found for term in terms]

        draws = resamples(rows, RESAMPLES_IF_SLOW if slow else RESAMPLES, model.spec.seed)
        choices = shared_out(choice, draws, "Repeating the selection", rows.problem.x.size)
        chosen = [each for each in choices if each is not None]
        table = {
            "chosen": [term.factors in model.formula.terms for term in terms],
            "share_of_resamples": np.mean(chosen, axis=0),
        }
        return pd.DataFrame(table, index=pd.Index([term.name for term in terms], name="term"))

    @property
    def summary(self) -> str:
        spec, table = self.regression.spec, self.stability
        how = {"both": "Stepwise", "forward": "Forward", "backward": "Backward"}[spec.direction]
        criterion = "cross-validated deviance" if spec.select == "cv" else str(spec.select).upper()
        agreement = np.where(table["chosen"], table["share_of_resamples"], 1 - table["share_of_resamples"])
        unsettled = list(table.index[agreement < SETTLED])
        doubt = "Every choice recurs in at least four of five bootstrap resamples."
        if unsettled:
            doubt = (
                f"The choice of {listing(unsettled, limit=6)} is unsettled: "
                "over a fifth of bootstrap resamples decide otherwise."
            )
        return f"{how} selection by {criterion} keeps {table['chosen'].sum()} of {count(len(table), 'term')}. {doubt}"

    def to_dict(self) -> dict[str, Any]:
        return {"summary": self.summary, "path": self.path, "stability": self.stability}

    def blocks(self) -> list[str | pd.DataFrame]:
        return [f"{self.summary} {AFTER_SELECTION}", self.path, self.stability]


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Displayed):
    regression: Model

    @property
    def _tuned(self) -> Tuned:
        assert self.regression.tuning is not None
        return self.regression.tuning

    @property
    def penalty(self) -> float:
        return self._tuned.penalty

    @property
    def curve(self) -> pd.DataFrame:
        """The cross-validated mean deviance at each penalty."""
        tuned = self._tuned
        return pd.DataFrame(
            {"deviance": tuned.loss, "std_error": tuned.loss_error}, pd.Index(tuned.penalties, name="penalty")
        )

    @property
    def paths(self) -> pd.DataFrame:
        """Each coefficient at each penalty."""
        return pd.DataFrame(self._tuned.path, self.curve.index, list(self.regression.design.names))

    @property
    def summary(self) -> str:
        slopes = self.regression.estimates.estimate[~self.regression.is_intercept]
        return (
            f"Cross-validation chooses a penalty of {number(self.penalty)}, "
            f"which leaves {np.count_nonzero(slopes)} of {count(len(slopes), 'coefficient')} in the model."
        )

    def to_dict(self) -> dict[str, Any]:
        return {"summary": self.summary, "penalty": self.penalty, "curve": self.curve}

    def blocks(self) -> list[str | pd.DataFrame]:
        return [self.summary]
