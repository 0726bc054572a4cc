"""Counts with a share of rows that are always zero."""

import warnings
from typing import Any

import numpy as np
from scipy import special

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.families.counts import Counts
from diagnostics.linalg import weighted_gram
from diagnostics.model.covariance import matrix_root
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit
from diagnostics.wording import percent


def _information(kind: Any, y: Array, x: Array, offset: Array | None, found: Array) -> Array:
    """statsmodels' own Hessian leaves out the cross terms, so its scores are differenced.

    A row depends on the slopes only through its linear predictor, so one parameter stands in for them all.
    """
    slopes = slice(1, 1 + x.shape[1])
    eta = x @ found[slopes] + (0 if offset is None else offset)
    narrow = kind(y, np.ones((len(y), 1)), offset=eta, hasconst=False, check_rank=False)
    at = np.r_[found[0], 0, found[slopes.stop :]]
    by_row = np.array([narrow.score_obs(at - step) - narrow.score_obs(at + step) for step in 1e-5 * np.eye(len(at))])
    by_row = (by_row + by_row.T) / 4e-5
    owner = np.r_[0, np.ones(x.shape[1], dtype=int), np.arange(2, len(at))]
    information = by_row.sum(axis=1)[np.ix_(owner, owner)]
    information[:, slopes] = (by_row[:, :, 1] @ x)[owner]
    information[slopes] = information[:, slopes].T
    information[slopes, slopes] = weighted_gram(x, by_row[1, :, 1])
    return information


def zero_inflated(fit: Fit) -> Estimates:
    """The share is the same for all rows. The intercept is that of the overall mean, so it keeps its meaning."""
    from statsmodels.discrete import count_model

    assert isinstance(fit.family, Counts)
    if not fit.intercept or not np.any(fit.y[fit.active] == 0):
        raise DiagnosticsError("A zero-inflated model needs an intercept, and zeros in the outcome.")
    y, unit = fit.y[fit.active], np.sqrt(fit.n)
    x, offset = fit.basis.matrix[fit.active] * unit, None if fit.offset is None else fit.offset[fit.active]
    constant = x.mean(axis=0)
    share = float(np.clip(np.mean(y == 0) - np.mean(np.exp(-fit.mean[fit.active])), 0.02, 0.9))
    start = np.r_[special.logit(share), fit.gamma / unit - np.log1p(-share) * constant]
    dispersed = fit.family.extra_parameters > 0
    kind = count_model.ZeroInflatedNegativeBinomialP if dispersed else count_model.ZeroInflatedPoisson
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        model = kind(y, x, offset=offset, hasconst=False, check_rank=False)
        start = np.r_[start, max(fit.family.alpha / 2, 0.05)] if dispersed else start
        results = model.fit(start, method="bfgs", gtol=1e-9, maxiter=500, disp=False, skip_hessian=True)
        found = results.params
        information = _information(kind, y, x, offset, found)
        usable = np.isfinite(information).all() and np.linalg.eigvalsh(information)[0] > 1e-6
        if not usable or np.abs(model.score(found)).max() > 1e-3 * unit or (dispersed and found[-1] <= 0):
            raise DiagnosticsError("The zero-inflated model does not converge; the data may have no excess zeros.")
    share = float(special.expit(found[0]))
    jacobian = np.zeros((fit.rank, len(found)))
    jacobian[:, 0], jacobian[:, 1 : 1 + fit.rank] = -share * constant, np.eye(fit.rank)
    return Estimates.of_fit(
        fit,
        fit.basis.transform @ jacobian @ matrix_root(np.linalg.inv(information)) * unit,
        np.inf,
        f"zero inflation ({percent(share)} of rows are always zero)",
        (found[1 : 1 + fit.rank] + np.log1p(-share) * constant) * unit,
        details={"zero_share": share, "alpha": found[-1] if dispersed else 0.0, "log_likelihood": float(results.llf)},
    )
