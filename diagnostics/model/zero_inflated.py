"""Counts with a share of rows that are always zero."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence
from diagnostics.errors import DiagnosticsError
from diagnostics.families.counts import Counts, NegativeBinomial
from diagnostics.families.likelihood import Likelihood
from diagnostics.linalg import weighted_gram
from diagnostics.model import covariance
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit
from diagnostics.wording import percent

# Below these, the share and the dispersion are on their boundary.
LEAST_SHARE, LEAST_ALPHA = 1e-4, 1e-5


@dataclass(frozen=True, eq=False)
class Mixture:
    """The parameters are the log-odds of the share, the coefficients of `x`, and log α unless α is fixed."""

    y: Array
    x: Array
    offset: Array | float
    fixed_alpha: float | None

    def alpha(self, at: Array) -> float:
        return float(np.exp(np.clip(at[-1], -25, 25))) if self.fixed_alpha is None else self.fixed_alpha

    def _rows(self, at: Array) -> tuple[Array, Array, Array]:
        """Each row's linear predictor, its log-likelihood, and the chance that it is not always zero."""
        eta = self.x @ at[1 : 1 + self.x.shape[1]] + self.offset
        counted = special.log_expit(-at[0]) + NegativeBinomial(self.alpha(at)).log_probability(self.y, eta)
        whole = np.where(self.y == 0, np.logaddexp(special.log_expit(at[0]), counted), counted)
        return eta, whole, np.exp(counted - whole)

    def log_likelihood(self, at: Array) -> float:
        return float(self._rows(at)[1].sum())

    def by_row(self, at: Array) -> tuple[Array, Array]:
        """Scores and information in the share's log-odds, the linear predictor and log α; rows come last."""
        y, alpha, share = self.y, self.alpha(at), special.expit(at[0])
        eta, _, counted = self._rows(at)
        family, size = NegativeBinomial(alpha), 2 + (self.fixed_alpha is None)
        # Of the counts' own log-probability, beside the share's part in it.
        first, second = np.full((size, len(y)), -1.0), np.zeros((size, size, len(y)))
        first[1], second[1, 1] = family.derivatives(y, eta)
        if self.fixed_alpha is None:
            theta, mean = 1 / alpha, family.mean(eta)
            values, codes = np.unique(y, return_inverse=True)
            steps = [(special.polygamma(k, values + theta) - special.polygamma(k, theta))[codes] for k in (0, 1)]
            slope = steps[0] - np.log1p(mean / theta) + (mean - y) / (mean + theta)
            bend = steps[1] + mean / (theta * (mean + theta)) - (mean - y) / (mean + theta) ** 2
            first[2], second[2, 2] = -theta * slope, -theta * slope - theta**2 * bend
            second[1, 2] = second[2, 1] = first[1] * alpha * mean / (1 + alpha * mean)
        scores = counted * first
        information = counted * second - (1 - counted) * scores[:, None] * first
        scores[0] += 1 - share
        information[0, 0] += share * (1 - share)
        return scores, information

    def derivatives(self, at: Array) -> tuple[Array, Array]:
        scores, by_row = self.by_row(at)
        slopes = slice(1, 1 + self.x.shape[1])
        owner = np.r_[0, np.ones(self.x.shape[1], dtype=int), np.arange(2, len(scores))]
        information = by_row.sum(axis=2)[np.ix_(owner, owner)]
        information[:, slopes] = (by_row[1] @ self.x)[owner]
        information[slopes] = information[:, slopes].T
        information[slopes, slopes] = weighted_gram(self.x, by_row[1, 1])
        return np.r_[scores[0].sum(), scores[1] @ self.x, scores[2:].sum(axis=1)], information

    def row_scores(self, at: Array) -> Array:
        scores = self.by_row(at)[0]
        return np.column_stack([scores[0], self.x * scores[1, :, None], *scores[2:]])


def _maximised(fit: Fit) -> tuple[Mixture, Array, bool]:
    assert isinstance(fit.family, Counts)
    y, unit = fit.y[fit.active], np.sqrt(fit.n)
    x, offset = fit.basis.matrix[fit.active] * unit, 0.0 if fit.offset is None else fit.offset[fit.active]
    share = float(np.clip(np.mean(y == 0) - np.mean(np.exp(-fit.mean[fit.active])), 0.02, 0.9))
    start = np.r_[special.logit(share), fit.gamma / unit - np.log1p(-share) * x.mean(axis=0)]

    def search(alpha: float | None, start: Array) -> tuple[Mixture, Array, bool]:
        mixture = Mixture(y, x, offset, alpha)
        likelihood = Likelihood(mixture.log_likelihood, mixture.derivatives)
        return mixture, *likelihood.by_trust_region(start, 100)

    if not fit.family.extra_parameters:
        return search(fit.family.alpha, start)
    mixture, found, converged = search(None, np.r_[start, np.log(max(fit.family.alpha / 2, 0.05))])
    return (mixture, found, converged) if mixture.alpha(found) > LEAST_ALPHA else search(0.0, found[:-1])


def gain_from_inflation(fit: Fit) -> float:
    """Twice the rise in log-likelihood when a share of the rows may be always zero."""
    mixture, found, _ = _maximised(fit)
    plain = fit.family.log_likelihood(mixture.y, fit.eta[fit.active], None)
    return max(2 * (mixture.log_likelihood(found) - plain), 0.0)


def zero_inflated(fit: Fit, errors: covariance.Errors, dependence: Dependence) -> Estimates:
    """The share is the same for all rows. The intercept is that of the overall mean, so it keeps its meaning."""
    if not fit.intercept or not np.any(fit.y[fit.active] == 0):
        raise DiagnosticsError("A zero-inflated model needs an intercept, and zeros in the outcome.")
    mixture, found, converged = _maximised(fit)
    if (share := float(special.expit(found[0]))) < LEAST_SHARE:
        raise DiagnosticsError("The data have no excess zeros: the share of rows that are always zero comes out as 0.")
    information = mixture.derivatives(found)[1]
    if not converged or not np.linalg.eigvalsh(information)[0] > 0:
        raise DiagnosticsError("The zero-inflated model does not converge; some level may hold only zeros.")
    root, constant, unit = covariance.matrix_root(np.linalg.inv(information)), mixture.x.mean(axis=0), np.sqrt(fit.n)
    method, df = f"zero inflation ({percent(share)} of rows are always zero)", np.inf
    if errors.kind not in ("classical", "scaled"):
        scores = np.zeros((len(fit.y), len(found)))
        scores[fit.active] = mixture.row_scores(found)
        lags = covariance.lags_for(errors, fit, dependence)
        middle, df, how = covariance.from_scores(scores @ root, errors, dependence, lags)
        root, method = root @ covariance.matrix_root(middle), f"{method}, with {how}"
    elif errors.name:
        raise DiagnosticsError(f"A zero-inflated model cannot have {errors.name} errors; add covariance='classical'.")
    jacobian = np.zeros((fit.rank, len(found)))
    jacobian[:, 0], jacobian[:, 1 : 1 + fit.rank] = -share * constant, np.eye(fit.rank)
    return Estimates.of_fit(
        fit,
        fit.basis.transform @ jacobian @ root * unit,
        df,
        method,
        (found[1 : 1 + fit.rank] + np.log1p(-share) * constant) * unit,
        details={"zero_share": share, "alpha": mixture.alpha(found), "log_likelihood": mixture.log_likelihood(found)},
    )
