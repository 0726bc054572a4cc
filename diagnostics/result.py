"""What `diagnose` returns."""

import os
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pandas as pd

from diagnostics import sensitivity, snippets, tables
from diagnostics.checks import CHECKS, require_known
from diagnostics.checks.base import WORST_FIRST, Status
from diagnostics.checks.case import Case
from diagnostics.display import Displayed
from diagnostics.finding import Finding
from diagnostics.model import effects
from diagnostics.model.building import build_model
from diagnostics.model.core import Model
from diagnostics.remedies import Examined
from diagnostics.threads import one_blas_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from diagnostics.choice import Selection, Tuning
    from diagnostics.prediction.challengers import Challenge
    from diagnostics.prediction.performance import Prediction


class Result(Displayed):
    """A fitted model and the verdicts on it. Everything but the fit and the checks is computed when first asked for."""

    def __init__(self, examined: Examined) -> None:
        self._examined = examined
        model = examined.model
        wanted = model.family.checks if model.spec.checks is None else model.spec.checks
        findings = [Finding(name, examined, Result) for name in CHECKS if name in wanted]
        findings.sort(key=lambda finding: WORST_FIRST.index(finding.status))
        self._checks = MappingProxyType({finding.id: finding for finding in findings})

    @classmethod
    def _of(cls, model: Model) -> "Result":
        return cls(Examined(Case(model)))

    @property
    def _model(self) -> Model:
        return self._examined.model

    @property
    def checks(self) -> Mapping[str, Finding]:
        """Each check's finding, worst first."""
        return self._checks

    @property
    def alarms(self) -> list[Finding]:
        """The findings that warn or fail."""
        return [finding for finding in self.checks.values() if finding.is_alarm]

    @property
    def status(self) -> Status:
        """The worst status of any check."""
        return next((finding.status for finding in self.checks.values()), "skipped")

    @property
    def family(self) -> str:
        return self._model.family.name

    @property
    def event(self) -> str | None:
        return self._model.outcome.event

    @property
    def formula(self) -> str:
        return str(self._model.formula)

    @property
    def excluded(self) -> dict[str, str]:
        """The columns that were left out, each with its reason."""
        return dict(self._model.sample.excluded)

    @property
    def statistics(self) -> dict[str, float]:
        """Log-likelihood, AIC, BIC, deviances and R² or pseudo-R²s."""
        return {
            name: value if isinstance(value, int) else float(value) for name, value in self._model.statistics.items()
        }

    @property
    def coefficients(self) -> pd.DataFrame:
        return tables.coefficients(self._model)

    @property
    def ratios(self) -> pd.DataFrame:
        """Exponentiated coefficients with their intervals: odds, rate or relative risk ratios."""
        return tables.ratios(self._model)

    odds_ratios = ratios

    @property
    def term_tests(self) -> pd.DataFrame:
        """Wald's test of each term as a whole."""
        return tables.term_tests(self._model)

    @property
    def observations(self) -> pd.DataFrame:
        return tables.observations(self._model)

    @property
    def dfbetas(self) -> pd.DataFrame:
        """How far each row moves each coefficient, in standard errors."""
        return tables.dfbetas(self._model)

    @cached_property
    def model(self) -> Any:
        """The statsmodels results object, in the user's units and names."""
        return tables.statsmodels_results(self._model)

    @property
    def code(self) -> str:
        """Python that reproduces this result."""
        return snippets.diagnose_call(self._model, "result", {}, shareable=False)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Each coefficient as fitted and under each remedy, and whether its conclusion changes."""
        remedied = {}
        for remedy in filter(None, (finding.remedy for finding in self.alarms)):
            # Another way to draw the same curve adds nothing; another estimator or scale does.
            others = [other for other in remedy.alternatives if other.clears and not other._reshapes]
            for each in (remedy, *others):
                remedied[each.label] = each._trial.examined.model
        return sensitivity.sensitivity_table(self._model, remedied)

    @property
    def conclusions(self) -> str:
        """Which conclusions survive the remedies, in words."""
        if self.alarms and not any(finding.remedy for finding in self.alarms):
            return "No remedy could be fitted, so the conclusions could not be put to the test."
        return sensitivity.conclusions(self.sensitivity, self._model)

    @cached_property
    def prediction(self) -> "Prediction":
        """Cross-validated performance."""
        return self.validate()

    def validate(self, method: str = "cv", **options: Any) -> "Prediction":
        """Out-of-sample performance by another scheme than the default."""
        from diagnostics.prediction.validation import validate

        return validate(self._model, method, **options)

    @cached_property
    def challenge(self) -> "Challenge":
        """The standard challengers, with their permutation importance and a sentence on the outcome."""
        from diagnostics.prediction.challengers import challenge

        return challenge(self.prediction)

    def challengers(self, learners: Any = None) -> pd.DataFrame:
        """A row for each other learner on the same folds. `learners` names some, or gives estimators of your own."""
        from diagnostics.prediction.challengers import challenge

        return (self.challenge if learners is None else challenge(self.prediction, learners)).table

    def select(self, direction: str = "both", criterion: str = "aic") -> "Result":
        """The result after stepwise selection of terms by 'aic', 'bic' or 'cv'."""
        return self.refit(select=criterion, direction=direction)

    @cached_property
    def selection(self) -> "Selection | None":
        """After `select`, its path and how stable the choice is."""
        from diagnostics.choice import Selection

        return Selection(self._model) if self._model.candidates else None

    @property
    def tuning(self) -> "Tuning | None":
        """For ridge, lasso and elastic net, the tuning curve and the coefficient paths."""
        from diagnostics.choice import Tuning

        return Tuning(self._model) if "tuned" in self._model.estimates.details else None

    def predict(self, new: Any, level: float = 0.95) -> pd.DataFrame:
        """Predictions with intervals, each term's contribution, and a flag for extrapolation."""
        from diagnostics.prediction.new_data import predict

        return predict(self._model, new, level)

    @cached_property
    @one_blas_thread()
    def marginal_effects(self) -> pd.DataFrame:
        """Average marginal effects, on the scale of the outcome or of each class's probability."""
        return effects.marginal_effects(self._model)

    def effect(self, predictor: str) -> pd.DataFrame:
        """The expected outcome, averaged over the rows, at each of a range of values of one predictor."""
        return effects.effect_curve(self._model, predictor)

    def plot_effect(self, predictor: str, ax: "Axes | None" = None) -> "Axes":
        from diagnostics.figures import on_axes
        from diagnostics.figures.choice import effect_plot

        return on_axes(partial(effect_plot, self._model, predictor, True), ax)

    def refit(self, **changes: Any) -> "Result":
        """The result for the same data, with these keywords of `diagnose` changed."""
        spec = self._model.spec.changed(**changes)
        require_known(spec.checks)
        return Result._of(build_model(self._model.sample.table, spec))

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data that is strict JSON."""
        from diagnostics.views.json import result_dict

        return result_dict(self)

    def report(
        self,
        path: str | os.PathLike[str],
        template: str | os.PathLike[str] | None = None,
        force: bool = False,
        **options: Any,
    ) -> Path:
        """Writes the report: .html, .pdf, .docx, or .qmd to edit and render oneself.

        The options are `title`, `author`, `note`, `sections`, `challengers`, `validation` and `row_labels`.
        `force` replaces a .qmd that has been edited.
        """
        from diagnostics.report import write_one
        from diagnostics.report.sections import compose

        return write_one(lambda: compose(self, **options), path, [self._model.sample.table.path], template, force)

    def _blocks(self) -> list[str | pd.DataFrame]:
        from diagnostics.views import headlines

        rows = [
            (f.title, " ".join([f.summary, *([f"Remedy: {f.remedy.text}"] if f.remedy else [])]))
            for f in self.checks.values()
        ]
        index = pd.Index([finding.status.upper() for finding in self.checks.values()], name="verdict")
        return [
            " ".join(headlines.opening(self._model)),
            pd.DataFrame(rows, index, ["check", "finding"]),
            headlines.closing(self),
        ]

    def __repr__(self) -> str:
        from diagnostics.views.terminal import result_text

        return result_text(self)
