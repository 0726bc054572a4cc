"""Counts with a share of rows that are always zero."""

import warnings

import numpy as np
from scipy import special

from diagnostics.errors import DiagnosticsError
from diagnostics.families.counts import Counts
from diagnostics.model.covariance import matrix_root
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit
from diagnostics.wording import percent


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
        from statsmodels.tools.numdiff import approx_fprime

        # statsmodels' own Hessian for these models leaves out the cross terms.
        information = -approx_fprime(found, model.score, centered=True)
        information = (information + information.T) / 2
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
