"""A fitted model, the verdicts on it, and all that follows from them."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from diagnostics.checks import CHECKS, require_known
from diagnostics.checks.check import Subject
from diagnostics.checks.grading import WORST_FIRST, Status
from diagnostics.errors import DiagnosticsError
from diagnostics.model import effects, group_tables, survival, tables
from diagnostics.model.building import build_model
from diagnostics.model.contrasts import contrast, survival_curves
from diagnostics.model.core import Model
from diagnostics.model.counterpart import statsmodels_results
from diagnostics.prediction.challengers import Challenge, challenge
from diagnostics.prediction.new_data import predict
from diagnostics.prediction.performance import Prediction
from diagnostics.prediction.validation import validate
from diagnostics.remedies import sensitivity
from diagnostics.remedies.fragility import fragility
from diagnostics.remedies.mending import mend
from diagnostics.remedies.trials import Examination
from diagnostics.results import answer, snippets
from diagnostics.results.choice import Selection, Tuning
from diagnostics.results.finding import CheckResult
from diagnostics.runtime.progress import doing
from diagnostics.runtime.threads import one_blas_thread
from diagnostics.text.display import Text

F = TypeVar("F", bound=CheckResult[Any])


class Analysis(Generic[F]):
    """A fitted model and the verdicts on it. Everything but the fit and the checks is computed when first asked for."""

    finding_type: type[F]

    def __init__(self, examination: Examination) -> None:
        self.examination = examination
        model = examination.model
        applying = [name for name, check in CHECKS.items() if check.needs(model)]
        wanted = applying if model.spec.checks is None else model.spec.checks
        findings = [self.finding_type(name, examination, type(self)) for name in CHECKS if name in wanted]
        findings.sort(key=lambda finding: WORST_FIRST.index(finding.status))
        self._checks = {finding.id: finding for finding in findings}

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(Examination(Subject(model)))

    def __reduce__(self) -> tuple[Any, ...]:
        """The model is the whole state: all else follows from it."""
        return self.of, (self.regression,)

    @property
    def regression(self) -> Model:
        return self.examination.model

    @property
    def checks(self) -> Mapping[str, F]:
        """Each check's finding, worst first."""
        return MappingProxyType(self._checks)

    @property
    def alarms(self) -> list[F]:
        """The findings that warn or fail."""
        return [finding for finding in self.checks.values() if finding.is_alarm]

    @property
    def status(self) -> Status:
        """The worst status of any check."""
        return next((finding.status for finding in self.checks.values()), "skipped")

    @property
    def family(self) -> str:
        """The name of the family that was fitted."""
        return self.regression.family.name

    @property
    def event(self) -> str | None:
        """For an outcome of two classes or a time to an event, the one whose risk is modelled."""
        outcome = self.regression.outcome
        return outcome.statuses[-1] if outcome.statuses else outcome.event

    @property
    def formula(self) -> str:
        """The formula that was fitted, with every term written out."""
        return str(self.regression.formula)

    @property
    def excluded(self) -> dict[str, str]:
        """The columns that were left out, each with its reason."""
        return dict(self.regression.sample.excluded)

    @property
    def statistics(self) -> dict[str, float]:
        """Log-likelihood, AIC, BIC, deviances and R² or pseudo-R²s."""
        return {
            name: value if isinstance(value, int) else float(value)
            for name, value in self.regression.statistics.items()
        }

    @property
    def coefficients(self) -> pd.DataFrame:
        """`estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high`, by term. Intervals are 95%."""
        return tables.coefficients(self.regression)

    @property
    def ratios(self) -> pd.DataFrame:
        """Exponentiated coefficients with their intervals: odds, rate or relative risk ratios."""
        return tables.ratios(self.regression)

    odds_ratios = ratios

    @property
    def variance_components(self) -> pd.DataFrame:
        """For a mixed model, by grouping: each random effect's `variance`, `std_dev` and correlations."""
        return group_tables.variance_components(self.regression)

    @property
    def group_effects(self) -> pd.DataFrame:
        """Each group's random effects with their conditional errors, or its absorbed effect."""
        return group_tables.group_effects(self.regression)

    @property
    def term_tests(self) -> pd.DataFrame:
        """Wald's test of each term as a whole."""
        return tables.term_tests(self.regression)

    @property
    def observations(self) -> pd.DataFrame:
        """On your index: fitted values, residuals, leverage and Cook's distance.

        Discrete outcomes have randomised quantile residuals too.
        """
        return tables.observations(self.regression)

    @property
    def dfbetas(self) -> pd.DataFrame:
        """How far each row moves each coefficient, in standard errors."""
        return tables.dfbetas(self.regression)

    @property
    def schoenfeld_residuals(self) -> pd.DataFrame:
        """For a Cox model: each event's predictors less the mean of those at risk, by row and time."""
        return survival.schoenfeld_residuals(self.regression)

    @property
    def baseline_hazard(self) -> pd.DataFrame:
        """For a Cox model: the cumulative hazard at each event time, for a row whose design is all zeros."""
        effects.require_finite(self.regression)
        return survival.baseline_hazard(self.regression)

    @one_blas_thread()
    def survival(self, predictor: str, *values: Any) -> pd.DataFrame:
        """For a Cox model: survival over time, averaged over the rows, with one predictor at each value."""
        return survival_curves(self.regression, predictor, values)

    @cached_property
    def model(self) -> Any:
        """statsmodels' own fit of the reported model, with the reported covariance.

        Under CR2 or the wild bootstrap its p-values differ from ours. It takes design columns, and has no formula. It
        is an error where statsmodels has no such model: Firth's, penalised, AR(1), total least squares, class-weighted,
        partially proportional and imputed fits.
        """
        return statsmodels_results(self.regression)

    @property
    def code(self) -> str:
        """Python that reproduces this result."""
        return snippets.diagnose_call(self.regression, "result", {}, shareable=False)

    @cached_property
    def remedied(self) -> dict[str, Model]:
        remedied = {}
        for remedy in filter(None, (finding.remedy for finding in self.alarms)):
            # Another way to draw the same curve adds nothing; another estimator or scale does.
            others = [other for other in remedy.alternatives if other.clears and not other.reshapes]
            for each in (remedy, *others):
                remedied[each.label] = each.trial.examination.model
        return remedied

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Each coefficient as fitted and under each remedy, with `comparable`, `change` and `changed`."""
        return sensitivity.sensitivity_table(self.regression, self.remedied)

    @property
    def conclusions(self) -> str:
        """Which conclusions survive the remedies, in words."""
        if self.alarms and not any(finding.remedy for finding in self.alarms):
            return Text.of(["No remedy could be fitted, so the conclusions could not be put to the test."], wrap=False)
        return Text.of([sensitivity.conclusions(self.sensitivity, self.regression)], wrap=False)

    def mend(self) -> Self:
        """The model to report: this one with remedies applied in a sound order. A sound model comes back as it is."""
        return self._mended

    @cached_property
    def _mended(self) -> Self:
        if self.regression.repairs or (mended := mend(self.examination)) is self.examination:
            return self
        return type(self)(mended)

    @property
    def steps(self) -> pd.DataFrame:
        """For a mended model, each check and remedy in turn, and what it did to the focus."""
        return answer.steps_table(self.regression)

    @cached_property
    def focus(self) -> pd.DataFrame:
        """The effects in question: crude, adjusted and, if there is anything to mend, mended."""
        self._require_a_focus()
        return answer.focus_table(self.mend().regression)

    @cached_property
    def fragility(self) -> pd.DataFrame:
        """The fewest rows that overturn the focus, and how strong an unmeasured confounder would have to be."""
        self._require_a_focus()
        return fragility(self.regression)

    def _require_a_focus(self) -> None:
        if not self.regression.focus:
            raise DiagnosticsError("Give `focus`, to say which predictor's effect is the question.")

    @one_blas_thread()
    def contrast(self, predictor: str, *values: Any, by: str | None = None, scale: str = "difference") -> pd.DataFrame:
        """The expected outcome at each value against the first, averaged over the rows or within each group of `by`.

        Without values, the levels or the quartiles are compared. `scale` is 'difference', 'ratio' or 'odds_ratio'.
        For a Cox model 'ratio' is the hazard ratio; 'difference' and 'risk_ratio' are of the risks by the `horizon`;
        'restricted_mean' is the difference in the mean time without the event until then.
        """
        given = list(values[0]) if len(values) == 1 and np.ndim(values[0]) else values
        return contrast(self.regression, predictor, given, by, scale)

    @cached_property
    def prediction(self) -> Prediction:
        """Cross-validated performance."""
        return self.validate()

    def validate(self, method: str = "cv", **options: Any) -> Prediction:
        """Out-of-sample performance by another scheme than the default."""
        return validate(self.regression, method, **options)

    @cached_property
    def challenge(self) -> Challenge:
        """The standard challengers, with their permutation importance and a sentence on the outcome."""
        return challenge(self.prediction)

    def challengers(self, learners: Any = None) -> pd.DataFrame:
        """A row for each other learner on the same folds. `learners` names some, or gives estimators of your own."""
        return (self.challenge if learners is None else challenge(self.prediction, learners)).table

    def select(self, direction: str = "both", criterion: str = "aic") -> Self:
        """The result after stepwise selection of terms by 'aic', 'bic' or 'cv'."""
        return self.refit(select=criterion, direction=direction)

    @cached_property
    def selection(self) -> Selection | None:
        """After `select`, its path and how stable the choice is."""
        return Selection(self.regression) if self.regression.candidates else None

    @property
    def tuning(self) -> Tuning | None:
        """For ridge, lasso and elastic net, the tuning curve and the coefficient paths."""
        return Tuning(self.regression) if self.regression.tuning else None

    def predict(self, new: Any, level: float = 0.95, own_units: bool = False) -> pd.DataFrame:
        """Predictions with intervals, each term's contribution, and a flag for extrapolation.

        `own_units` undoes a transform of the outcome.
        """
        return predict(self.regression, new, level, own_units)

    @cached_property
    @one_blas_thread()
    def marginal_effects(self) -> pd.DataFrame:
        """Average marginal effects, on the scale of the outcome or of each class's probability."""
        return effects.marginal_effects(self.regression)

    def effect(self, predictor: str) -> pd.DataFrame:
        """The expected outcome, averaged over the rows, at each of a range of values of one predictor."""
        return effects.effect_curve(self.regression, predictor)

    @doing("Refitting")
    def refit(self, **changes: Any) -> Self:
        """The result for the same data, with these keywords of `diagnose` changed."""
        spec = self.regression.spec.changed(**changes)
        require_known(spec.checks)
        return self.of(build_model(self.regression.sample.table, spec))
