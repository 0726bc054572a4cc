"""A fitted model for several classes, and the logistic models through which its assumptions are checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.design.matrix import Design, build_design
from diagnostics.errors import DiagnosticsError
from diagnostics.families import LOGISTIC
from diagnostics.families.base import Contrast, Outcome, SeveralClasses
from diagnostics.inherited import Errors
from diagnostics.linalg import aliasing, orthonormalise, row_norms_squared
from diagnostics.model import covariance
from diagnostics.model.core import Model
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit
from diagnostics.model.joint import PRIOR_SD, JointFit
from diagnostics.model.separation import Separation, culprits, find_separation, separated_rows


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassModel(Model):
    """`whole` and `fit` hold only the factorisation of the design; the model itself is `joint`."""

    family: SeveralClasses
    joint: JointFit

    @property
    def rank(self) -> int:
        return self.joint.rank

    @cached_property
    def eta(self) -> Array:
        return self.joint.eta if self.diverged else self.layout.predictors(self.design.x, self.estimates.estimate)

    @property
    def ml_mean(self) -> Array:
        return self.family.mean(self.joint.eta)

    @property
    def is_exact(self) -> bool:
        return False

    @cached_property
    def deviance(self) -> float:
        return 0.0 if self.diverged and self.diverged.complete else self.joint.deviance

    @cached_property
    def null_deviance(self) -> float:
        counts = np.bincount(self.outcome.y.astype(int))
        return float(-2 * counts @ np.log(counts / self.n))

    @property
    def null_log_likelihood(self) -> float:
        return -self.null_deviance / 2

    @cached_property
    def parts(self) -> dict[str, Model]:
        apart = np.isin(self.outcome.labels, self.separation.classes if self.separation else ())
        contrasts = self.family.contrasts(self.outcome, apart)
        return {contrast.label: self._part(contrast, len(contrasts)) for contrast in contrasts}

    def _part(self, contrast: Contrast, siblings: int) -> Model:
        sample, design = self.sample, self.design
        if not contrast.rows.all():
            used = sample.used.copy()
            used[used] = contrast.rows
            sample = replace(sample, used=used)
            design = build_design(sample.table, sample.frame, sample.formula, self.spec.categorical)
        outcome = Outcome(self.outcome.name, contrast.y[contrast.rows], contrast.labels)
        whole = Fit.of(design.x, outcome.y, LOGISTIC, design.intercept)
        separation, fit = find_separation(whole, design)
        estimates = Estimates.of_fit(fit, covariance.classical(fit), np.inf, "classical standard errors")
        estimates = estimates.without(separation.diverged) if separation else estimates
        dependence = self.dependence.take(contrast.rows).renumbered()
        spec = replace(self.spec, estimator="ml", missing="drop")
        return Model(
            spec,
            sample,
            LOGISTIC,
            outcome,
            design,
            design.layout,
            dependence,
            whole,
            fit,
            separation,
            estimates,
            siblings=siblings,
        )

    def influence(self) -> dict[str, Array]:
        """Leverage and Cook's distance, generalised to several linear predictors (Lesaffre and Albert 1989)."""
        joint = self.joint
        if self.diverged:
            return dict.fromkeys(("leverage", "cooks_distance"), np.full(self.n, np.nan))
        root, basis = joint.inverse_root(), joint.problem.basis.matrix
        spread = [basis @ (part @ root) for part in joint.problem.directions]
        pairs = self.family.derivatives(self.outcome.y, joint.eta)[1]
        leverage = sum((2 - (j == k)) * w * np.einsum("ij,ij->i", spread[j], spread[k]) for (j, k), w in pairs.items())
        return {
            "leverage": np.asarray(leverage),
            "cooks_distance": row_norms_squared(joint.row_scores() @ root) / self.rank,
        }


def joint_separation(joint: JointFit, design: Design, outcome: Outcome) -> tuple[Separation | None, int]:
    """Any separation, by the same linear program as for two classes, and how many directions diverge."""
    if joint.is_finite:
        return None, 0
    problem, y = joint.problem, joint.problem.y
    rows, rivals, combinations = problem.family.margins(y, len(outcome.labels))
    signed = problem.layout.gradient(problem.x[rows], combinations)
    signed[:, np.setdiff1d(np.arange(signed.shape[1]), problem.kept)] = 0

    def reach(columns: list[int]) -> Array:
        return separated_rows(signed[:, problem.layout.of_columns(columns)], np.ones(len(rows)), False)

    certain = reach(list(range(problem.x.shape[1])))
    if not certain.any():
        return None, 0
    diverged, lost = np.isin(np.arange(signed.shape[1]), problem.kept), joint.rank
    if not certain.all():
        free = {
            k: others
            for k, others in aliasing(orthonormalise(signed[~certain], None, False)).items()
            if k in problem.kept
        }
        diverged, lost = np.isin(np.arange(signed.shape[1]), np.concatenate([list(free), *free.values()])), len(free)
    in_columns = np.isin(np.arange(problem.x.shape[1]), problem.layout.columns[diverged])
    apart = tuple(label for k, label in enumerate(outcome.labels) if certain[(y[rows] == k) | (rivals == k)].all())
    touched = np.bincount(rows, certain) > 0
    found = culprits(design, reach, certain, in_columns)
    return Separation(touched, bool(certain.all()), *found, diverged, apart), lost


def joint_estimates(joint: JointFit, lost: int, errors: Errors, dependence: Dependence) -> Estimates:
    transform, root = joint.problem.transform, joint.inverse_root(lost)
    if joint.problem.penalised:
        method = (
            f"a weak ridge penalty (a normal prior with SD {PRIOR_SD} per SD of a predictor), which gives no intervals"
        )
        return Estimates.wald(joint.coefficients, np.full((len(joint.coefficients), 1), np.nan), np.inf, method)
    df: Any = np.inf
    method = "classical standard errors"
    if errors.name:
        raise DiagnosticsError(
            f"A fitted model for several classes is not handled with {errors.name} standard errors of its own. Pass "
            "the data and the formula, with `covariance`."
        )
    if errors.kind not in ("classical", "cluster", "newey_west"):
        raise DiagnosticsError(
            "A model for several classes has classical, cluster and newey_west standard errors only."
        )
    if errors.kind != "classical":
        lags, problem = 0, joint.problem
        if errors.kind == "newey_west":
            time, slopes = dependence.times_for("covariance='newey_west'"), problem.family.score(problem.y, joint.eta)
            lags = max(covariance.newey_west_lags(each, problem.x, time) for each in slopes.T)
        middle, df, method = covariance.from_scores(joint.row_scores() @ root, errors, dependence, lags)
        root = root @ covariance.matrix_root(middle)
    return Estimates.wald(joint.coefficients, joint.spread_out(transform @ root), df, method)
