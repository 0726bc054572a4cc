"""The fitted model that checks, prediction and reports all read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from diagnostics.data.weights import Individuals, Weights, in_proportion, product
from diagnostics.design.axes import Axis
from diagnostics.design.dependence import Dependence
from diagnostics.design.formula import Formula, term_name
from diagnostics.design.groups import Grouping
from diagnostics.design.layout import Layout
from diagnostics.design.matrix import Design, build_design
from diagnostics.design.naming import Names
from diagnostics.design.undeclared import MANY_GROUPS
from diagnostics.families import LOGISTIC
from diagnostics.families.base import Assumption, Explained, Family
from diagnostics.families.outcome import Contrast, Outcome
from diagnostics.fitting.estimates import Estimates, Test
from diagnostics.fitting.estimator import Estimator, Start
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Fitted, Placed, Reduced
from diagnostics.fitting.penalised import Tuned
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.selection import Step
from diagnostics.fitting.separation import Separation, find_separation
from diagnostics.inference.estimation import Method
from diagnostics.model.sample import Sample
from diagnostics.model.users_estimator import UsersEstimator
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import aliasing
from diagnostics.spec import Spec

PICTURED_CASES = 20_000
F = TypeVar("F", bound=Fitted, covariant=True)


class Population(NamedTuple):
    """The rows that effects are averaged over. After imputation, one or more completed copies of them all."""

    frame: pd.DataFrame
    x: Array
    y: Array
    weights: Weights
    positions: Array
    copies: int = 1


@dataclass(frozen=True, eq=False)
class ModelOf(Generic[F]):
    spec: Spec
    sample: Sample
    outcome: Outcome
    design: Design
    layout: Layout
    weights: Weights
    dependence: Dependence
    method: Method
    ml_fit: F
    """To all rows. Under separation its coefficients have diverged, and must not be shown."""
    fit: F
    """The fit whose assumptions are checked. Under quasi-complete separation, that of the rows that overlap."""
    separation: Separation | None
    estimates: Estimates
    tuning: Tuned | None = None
    innovations: Array | None = None
    """What is left of the residuals after a model of their autocorrelation."""
    imputed_rows: Array | None = None
    """After imputation, the positions in the table of all the rows that the estimates rest on."""
    completed: Population | None = None
    draws: tuple[tuple[Array, pd.DataFrame | None], ...] = ()
    """For each imputation, the design's missing cells; and for the first few, the predictors themselves."""
    caveat: str | None = None
    siblings: int = 1
    """For a working model, how many there are."""
    candidates: "ModelOf[Fitted] | None" = None
    """After selection, the model with every term that was on offer."""
    steps: tuple[Step, ...] = ()
    learner: UsersEstimator | None = None
    """The user's scikit-learn estimator and what it was fitted to, which validation refits in the model's place."""
    users_fit: Any = None
    """The statsmodels results that the user gave."""
    repairs: "tuple[Repair, ...]" = ()
    start: Start | None = None
    """What its estimator set out from, which another can use too."""

    @property
    def family(self) -> Family:
        return self.ml_fit.family

    def assumes(self, assumption: Assumption) -> bool:
        return assumption in self.family.assumes

    @property
    def formula(self) -> Formula:
        return self.sample.formula

    @property
    def is_mixed(self) -> bool:
        return bool(self.formula.random)

    @property
    def is_timed(self) -> bool:
        return self.design.spells is not None

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return self.design.groups.groupings if self.design.groups else ()

    @property
    def absorbed_names(self) -> list[str]:
        return [*map(term_name, self.formula.absorbed), *(each.name for each in self.formula.strata)]

    @property
    def is_adjusted(self) -> bool:
        """Whether a predictor's effect is that with anything else held fixed."""
        return len(self.formula.predictors) + len(self.absorbed_names) > 1

    @property
    def cluster_name(self) -> str | None:
        groups = self.design.groups
        return self.spec.cluster or (groups.outermost.name if groups and self.is_mixed else None)

    def placed(self, frame: pd.DataFrame, x: Array) -> Placed:
        """What their groups add to some rows."""
        groups = self.design.groups or self.design.spells
        groups = groups if groups is None or frame is self.sample.frame else groups.for_rows(frame)
        return self.fit.placed(x, groups, self.estimates.estimate)

    @cached_property
    def named(self) -> Names:
        labels = {**self.sample.table.labels, **(self.spec.labels or {})}
        return Names(labels, self.formula.response, self.design, self.layout)

    @cached_property
    def focus(self) -> tuple[str, ...]:
        """Its predictors."""
        return self.formula.resolved(self.spec.focus)

    @cached_property
    def questions(self) -> tuple[str, ...]:
        """The same, but an interaction that was asked for stands as one, by its term's name."""
        found: list[str] = []
        for name in self.spec.focus:
            product = self.formula.interaction(name)
            found += [t.name for t in self.design.terms if t.factors == product] or self.formula.resolved([name])
        return tuple(dict.fromkeys(found))

    @cached_property
    def in_question(self) -> Array:
        """A mask of the design columns whose coefficients someone would read.

        Those of the focus; or else all slopes but the dummies for many units, which are there to be adjusted for.
        """
        slopes = np.arange(len(self.design.names)) >= (self.design.intercept and len(self.design.names) > 1)
        if self.focus:
            own = [k for t in self.design.terms if {t.name, *t.variables} & {*self.questions} for k in t.columns]
            return np.isin(np.arange(len(slopes)), own)
        units = [k for axis in self.design.axes if axis.levels and axis.distinct >= MANY_GROUPS for k in axis.columns]
        others = slopes & ~np.isin(np.arange(len(slopes)), units)
        return others if others.any() else slopes

    @property
    def rows(self) -> int:
        return len(self.outcome.y)

    @property
    def n(self) -> int:
        """The observations: rows, or the cases that they hold."""
        return self.ml_fit.n

    @property
    def rows_estimated(self) -> int:
        """With imputation, more than the complete rows that are checked."""
        return self.rows if self.imputed_rows is None else len(self.imputed_rows)

    @property
    def population(self) -> Population:
        return self.completed or Population(
            self.sample.frame, self.design.x, self.outcome.y, self.weights, self.sample.positions
        )

    @cached_property
    def individuals(self) -> Individuals:
        return self.weights.individuals(self.outcome.y)

    @cached_property
    def typical_cases(self) -> tuple[tuple[Axis, ...], Array]:
        """The predictors and the outcome of single cases, in proportion to their weights, for pictures of the data."""
        rows, y, weights = self.individuals
        if weights.mass is None:
            return self.design.axes, y
        some = in_proportion(weights.mass, np.argsort(y, kind="stable"), max(len(y), PICTURED_CASES))
        return tuple(replace(axis.take(rows[some]), cases=None) for axis in self.design.axes), y[some]

    @property
    def problem(self) -> Problem:
        """Its rows, ready to be refitted."""
        rows = self.design.x, self.outcome.y, self.design.offset, self.weights, self.dependence
        return Problem(
            self.spec,
            self.family,
            self.design,
            self.layout,
            self.outcome.labels,
            *rows,
            groups=self.design.groups,
            spells=self.design.spells,
        )

    @cached_property
    def working_models(self) -> "dict[str, ModelOf[Fit]]":
        """The models with one linear predictor whose residuals are checked, by name; as a rule itself, unnamed."""
        if self.is_timed and self.weights.precision is not None and Fault.SPREAD in self.robust_to:
            # With robust errors, case weights say whom a row stands for, and add no evidence.
            weights = replace(
                self.weights, precision=None, sampling=product(self.weights.precision, self.weights.sampling)
            )
            fit = cast(Fit, self.fit).under(weights.normalised())
            return {"": replace(self, weights=fit.weights, fit=fit)}  # type: ignore[arg-type,dict-item]
        apart = np.isin(self.outcome.labels, self.separation.classes if self.separation else ())
        contrasts = self.family.contrasts(self.outcome, self.weights, apart)
        return {each.label: self._working(each, len(contrasts)) for each in contrasts} or {"": self}  # type: ignore[dict-item]

    def _working(self, contrast: Contrast, siblings: int) -> "ModelOf[Fit]":
        sample, design, weights = self.sample, self.design, self.weights.take(contrast.rows).normalised()
        if not contrast.rows.all():
            used = sample.used.copy()
            used[used] = contrast.rows
            sample = replace(sample, used=used)
            design = build_design(sample.table, sample.frame, sample.formula, self.spec.categorical, weights.cases)
        outcome = Outcome(self.outcome.name, contrast.y[contrast.rows], contrast.labels)
        offset = None if design.offset is None else design.offset * contrast.offset_sign
        ml_fit = Fit.of(design.x, outcome.y, LOGISTIC, design.intercept, weights, offset=offset)
        separation, fit = find_separation(ml_fit, design, outcome.labels)
        estimates = fit.equations().model_based("classical standard errors")
        return ModelOf(
            replace(self.spec, estimator=Estimator.name, missing="drop"),
            sample,
            outcome,
            design,
            design.layout,
            weights,
            self.dependence.take(contrast.rows).renumbered(),
            replace(self.method, estimator=Estimator()),
            ml_fit,
            cast(Fit, fit),
            separation,
            estimates.without(separation.diverged) if separation else estimates,
            siblings=siblings,
        )

    @property
    def rank(self) -> int:
        return self.ml_fit.rank

    @property
    def is_intercept(self) -> Array:
        """A mask of the coefficients that are intercepts or thresholds."""
        return (self.layout.columns == 0) & self.design.intercept

    @cached_property
    def constants(self) -> int:
        """The number of the null model's coefficients."""
        if self.formula.has_level or not self.sample.table.inherited.centred:
            return int(self.is_intercept.sum())
        basis, prior = self.ml_fit.basis.matrix, self.ml_fit.weights.prior
        return int(np.abs(1 - basis @ (basis.sum(axis=0) if prior is None else prior @ basis)).max() < 1e-7)

    @property
    def parameters(self) -> int:
        """The number of estimable coefficients, without the intercepts."""
        return self.rank - self.constants

    @property
    def robust_to(self) -> frozenset[Fault]:
        """What the standard errors allow for."""
        allowed = self.method.covariance.robust_to
        return allowed | {Fault.CROSSED_CLUSTERS} if self.spec.second_cluster and Fault.CLUSTERS in allowed else allowed

    def allowance(self, fault: Fault) -> str | None:
        """If the method of estimation is proof against a fault, a sentence that says so."""
        # Robust errors do nothing for a prediction interval.
        helps = fault in self.robust_to and not (self.spec.predicts and fault in (Fault.SPREAD, Fault.DISPERSION))
        by_errors = "The standard errors reported here allow for this." if helps else None
        return self.method.estimator.allows.get(fault, by_errors)

    @property
    def is_exact(self) -> bool:
        return self.fit.is_exact

    @property
    def diverged(self) -> Separation | None:
        """The separation, unless the estimator is one that stays finite under it."""
        return self.separation if self.method.diverges and self.learner is None else None

    @property
    def without_errors(self) -> str | None:
        """Why nothing is left unexplained, if nothing is."""
        if self.diverged and self.diverged.complete:
            return "The classes are completely separated, so there is no finite fit to check."
        return "The model fits the data exactly, so there are no residuals to check." if self.is_exact else None

    @cached_property
    def aliased(self) -> dict[int, Array]:
        """Each design column that was left out, with the columns that it is a combination of."""
        return aliasing(self.ml_fit.basis)

    @cached_property
    def eta(self) -> Array:
        """The linear predictor under the reported estimates; infinite for separated rows."""
        if self.diverged:
            return self.fit.limit_of_eta(self.diverged.rows)
        if np.array_equal(self.estimates.estimate, self.fit.coefficients, equal_nan=True) or self.design.spells:
            return self.fit.eta
        shift = self.placed(self.sample.frame, self.design.x).shift
        return self.layout.predictors(self.design.x, self.estimates.estimate, self.design.offset) + shift

    @property
    def ml_eta(self) -> Array:
        return self.eta if self.diverged else self.fit.eta

    @cached_property
    def deviance(self) -> float:
        return 0.0 if self.diverged and self.diverged.complete else self.fit.deviance

    @cached_property
    def null_deviance(self) -> float:
        return (self.fit if self.is_mixed else self.ml_fit).null_deviance(bool(self.constants))

    @property
    def df_inference(self) -> float:
        return self.ml_fit.df_inference

    @property
    def scale(self) -> float:
        return max(self.fit.scale, np.finfo(float).tiny)

    @property
    def explained(self) -> Explained:
        deviances = self.deviance, max(self.null_deviance, np.finfo(float).tiny), self.scale
        counts = self.n, self.rank + self.ml_fit.absorbed, self.constants + self.ml_fit.absorbed
        return Explained(self.outcome.y, self.ml_eta, self.weights, *deviances, *counts)

    def test_without(self, coefficients: list[int], smaller: Reduced) -> Test:
        """By the rise in deviance; a survey has no likelihood, and gets Wald's test under its design."""
        if self.dependence.survey:
            return self.estimates.test(coefficients)
        return Test(max(smaller.deviance - self.deviance, 0) / self.scale, self.rank - smaller.rank, self.df_inference)

    def criteria(self, deviance: float, rank: int) -> dict[str, float]:
        """Log-likelihood, AIC and BIC of a model for these rows. As in R, a dispersion counts as a parameter."""
        fit = self.fit if self.is_mixed else self.ml_fit
        height, size = fit.log_likelihood_at(deviance), self.size - self.rank + rank
        return {
            "log_likelihood": height,
            "aic": 2 * size - 2 * height,
            "bic": np.log(fit.informative) * size - 2 * height,
        }

    @property
    def size(self) -> int:
        """The number of parameters that AIC counts."""
        return self.rank + self.family.extra_parameters + self.ml_fit.absorbed + self.ml_fit.variance_parameters

    @cached_property
    def statistics(self) -> dict[str, float]:
        # With weights, the sums of squares are weighted, and the shares of variance follow from them.
        return {
            **self.criteria(0.0 if self.is_exact else self.deviance, self.rank),
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "df_model": self.parameters,
            "df_residual": self.ml_fit.df_resid,
            **self.fit.summaries(self.explained),
        }

    def prediction_interval(
        self, fit: Fitted, eta: Array, variance: Array, level: float, precision: Array | None
    ) -> Array | None:
        """From `fit`, which is this model's or that of a fold."""
        if not self.method.estimator.knows_spread:
            return None
        return fit.prediction_interval(eta, variance, level, precision, Fault.SHAPE in self.robust_to)


class Repair(NamedTuple):
    """One step of mending."""

    check: str
    label: str
    text: str
    before: ModelOf[Fitted]


Model = ModelOf[Fitted]
WorkingModel = ModelOf[Fit]
