"""A fit with random effects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from diagnostics.data.weights import Weights, total
from diagnostics.design.groups import Groups
from diagnostics.families.base import Explained
from diagnostics.families.glm import Observed, SingleIndex
from diagnostics.fitting.estimates import Estimates
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.group_parts import RandomPart, RandomSolver
from diagnostics.fitting.grouped import GroupedFit
from diagnostics.fitting.integrated import Criterion, Gaussian, Laplace, Optimum
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import Basis, matrix_root, orthonormalise
from diagnostics.numerics.tails import over_a_normal

# A dispersion that adds less than this share to the variance is on its boundary.
NO_DISPERSION = 1e-3
# In the rows' own SDs. Beyond it those are rounding error, and the variance is on its way to infinity.
LARGEST_SD = 1e5


@dataclass(frozen=True, eq=False)
class MixedFit(GroupedFit):
    part: RandomPart
    optimum: Optimum | None = field(default=None, kw_only=True)
    """Given if the variances were estimated for these very rows and columns."""

    @classmethod
    def beside(cls, plain: Fit, part: RandomPart) -> "MixedFit":
        """The fit without groups, as one whose variances are yet to be estimated."""
        own = plain.x, plain.y, plain.family, plain.weights, plain.offset, plain.basis, plain.intercept, plain.gamma
        return cls(*own, part, np.zeros(part.groups.z.shape[1]), converged=plain.converged)

    def _basis_of(self, x: Array, weights: Weights) -> Basis:
        return orthonormalise(x, weights.prior, self.intercept)

    def _criterion(self, family: SingleIndex, part: RandomPart) -> Criterion:
        rows = Observed(self.y, self.basis.matrix, self.weights, self.offset)
        return Gaussian(rows, family, part, self.n) if self.is_least_squares else Laplace(rows, family, part, self.eta)

    def estimated(self, family: SingleIndex, is_warm: bool, with_errors: bool) -> "MixedFit":
        try:
            found = self._criterion(family, self.part).maximised(is_warm, with_errors)
            dispersion = found.point.family.free_dispersion
            if dispersion is not None and dispersion * np.average(self.y, weights=self.weights.prior) < NO_DISPERSION:
                without = self._criterion(family.with_dispersion(None), found.point.solver.part)
                found = without.maximised(True, with_errors)
                found = replace(found, point=replace(found.point, family=family.with_dispersion(0.0)))
        except np.linalg.LinAlgError:
            return replace(self, converged=False, optimum=None)
        point = found.point
        own = {
            "family": point.family,
            "gamma": point.gamma,
            "part": point.solver.part,
            "u": point.u,
            "tilt": point.tilt,
        }
        is_finite = all(np.abs(root).max() < LARGEST_SD for root in point.solver.part.roots)
        fit = replace(self, **own, converged=found.converged and is_finite, optimum=found)  # type: ignore[arg-type]
        vars(fit).update({"solver": point.solver} if self.is_least_squares else {})
        return fit

    def settled(self, family: SingleIndex | None = None) -> Fit:
        family = family or self.family
        if not self.rank or not self.converged or self.is_exact or (self.optimum and family == self.family):
            return self
        if self.optimum and total(self.averaged(partial(family.dispersion_scores, self.y)), self.weights.prior) <= 0:
            # The other family has the same maximum.
            return replace(self, family=family)
        return self.estimated(family, is_warm=True, with_errors=False)

    def afresh(self, weights: Weights) -> Fit:
        plain = Fit.of(self.x, self.y, self.family, self.intercept, weights, None, self.offset)
        start = MixedFit.beside(plain, self.part)
        return (
            start.estimated(self.family, is_warm=False, with_errors=True) if plain.converged and plain.rank else start
        )

    @cached_property
    def solver(self) -> RandomSolver:
        return self.part.under(self.row_information)

    @cached_property
    def _drift(self) -> Array:
        """Each row's part at the effects' conditional means, which for a skewed likelihood are not their modes."""
        return self.part.spread(self.u if self.tilt is None else self.u - self.part.gather(self.tilt))

    @cached_property
    def residuals(self) -> Array:
        """Uncorrelated, and mostly each row's own error."""
        information = self.row_information
        own = self.pearson if information is None else self.scores / np.maximum(information, 1e-300)
        return self.whiten(own + self._drift)

    @property
    def comparable_residuals(self) -> Array:
        return self.case_residuals if self.weights.trials is None else super().comparable_residuals

    def averaged(self, function: Callable[[Array], Array]) -> Array:
        return over_a_normal(function, self.fixed_eta + self._drift, self.scale * self.solver.variances)

    @cached_property
    def group_variance(self) -> float:
        """That of a row's groups, on average over the rows (Johnson 2014), for a scale of 1."""
        return float(np.average(sum(self.part.prior_variances(self.groups)), weights=self.weights.cases))

    def _reach(self, curve: Array, gain: float) -> float:
        noise = 1 + self.group_variance if self.is_least_squares else 1
        spread = total((curve - np.average(curve, weights=self.row_information)) ** 2, self.row_information)
        return max(spread / noise / gain, 1.0) if gain > 0 else 1.0

    def _variances_of(self, groups: Groups) -> Array:
        return self.solver.variances_of(groups)

    def unknown_variances(self, groups: Groups | None) -> Array | float:
        assert groups is not None
        priors = zip(self.part.prior_variances(groups), groups.groupings, strict=True)
        return self.scale * sum(prior * (each.codes < 0) for prior, each in priors)

    def null_deviance(self, has_constant: bool) -> float:
        """With the variances as they are."""
        null = self.on(np.full((len(self.y), 1), 1.0 * has_constant))
        return self.deviance + null.test_against(self).chi2 * self.scale

    @property
    def variance_parameters(self) -> int:
        return len(self.part.free(self.part.roots))

    @property
    def own_scale(self) -> float:
        """By maximum likelihood it is less than that of the residuals."""
        return self.optimum.point.scale if self.optimum else self.scale

    def log_likelihood_at(self, deviance: float) -> float:
        if self.optimum is None:
            return np.nan
        # The restricted likelihood depends on the columns' units.
        units = np.linalg.slogdet(self.basis.transform)[1] if self.part.is_restricted and self.is_least_squares else 0
        return units - self.optimum.point.value - (deviance - self.deviance) / self.scale / 2

    def summaries(self, explained: Explained) -> dict[str, float]:
        """Nakagawa, Johnson and Schielzeth's (2017) shares, on the scale of the linear predictor."""
        mass, fixed = self.weights.cases, self.x @ np.nan_to_num(self.coefficients)
        fixed_variance = float(
            np.cov(fixed[self.active], fweights=None if mass is None else mass[self.active].astype(int))
        )
        groups = self.group_variance * self.own_scale
        noise = self.family.latent_variance(float(np.average(self.y, weights=self.weights.mass)), self.own_scale)
        whole = fixed_variance + groups + noise
        shares = {"r2_marginal": fixed_variance / whole, "r2_conditional": 1 - noise / whole}
        return self.family.parameters(self.own_scale) | {"icc": groups / (groups + noise)} | shares

    def own_estimates(self, description: str) -> Estimates:
        if self.optimum is None or (root := self.optimum.root) is None:
            return super().own_estimates(description)
        point, transform = self.optimum.point, self.basis.transform
        if point.covariance is None or point.covariance_slopes is None:
            own = root[self.variance_parameters :][: self.rank]
            return Estimates.wald(
                self.coefficients, self.spread_out(transform @ matrix_root(own @ own.T)), np.inf, self.method
            ).citing("Bates et al. 2015")
        factor = np.linalg.cholesky(point.covariance)
        inverse, df = np.linalg.inv(factor), self.n - self.rank * self.part.is_restricted
        # The scale has an error of its own, apart from that which it shares with the variances.
        errors = np.concatenate(
            [
                inverse @ np.tensordot(root.T, point.covariance_slopes, 1) @ inverse.T,
                np.sqrt(2 / df) * np.eye(self.rank)[None],
            ]
        )
        method = f"{self.method}, with Satterthwaite's degrees of freedom"
        return Estimates.satterthwaite(self.coefficients, self.spread_out(transform @ factor), errors, method).citing(
            "Bates et al. 2015", "Kuznetsova et al. 2017"
        )

    @property
    def method(self) -> str:
        if not self.is_least_squares:
            return "maximum likelihood by Laplace's approximation"
        return "restricted maximum likelihood" if self.part.is_restricted else "maximum likelihood"

    def described(self, description: str) -> str:
        return self.method

    def covariances(self) -> list[Array]:
        """Of each grouping's effects, in the user's units."""
        roots = (each.transform @ root for each, root in zip(self.groups.groupings, self.part.roots, strict=True))
        return [self.own_scale * root @ root.T for root in roots]

    def conditional_covariances(self) -> list[Array]:
        """For each grouping, of each group's u given the data, for a scale of 1."""
        found, start, cell = [], 0, self.groups.pattern.cell
        for each in self.groups.groupings:
            own, cells = np.tile(np.eye(each.width), (each.size, 1, 1)), np.full(each.size, -1)
            cells[each.codes], span = cell, slice(start, start := start + each.width)
            own[cells >= 0] = self.solver.factorised.inverse_by_cell[cells[cells >= 0], span, span]
            found.append(own)
        return found
