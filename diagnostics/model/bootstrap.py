"""Bootstrap intervals, from resampled rows or, where there are clusters, resampled clusters."""

from dataclasses import replace
from functools import partial

import numpy as np

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.linalg import rows_of, weighted_gram
from diagnostics.model.covariance import matrix_root
from diagnostics.model.estimates import LEVEL, Estimates
from diagnostics.model.fit import Fit
from diagnostics.model.resampling import Resample, resamples
from diagnostics.processes import shared_out

RESAMPLES = 1999
# In a large sample the estimates are as good as normal, and their standard error needs far fewer resamples.
LARGE_DESIGN, RESAMPLES_IF_LARGE = 200_000, 199


def bootstrap(fit: Fit, clusters: Array | None, seed: int) -> Estimates:
    large = fit.n * fit.rank > LARGE_DESIGN
    wanted = RESAMPLES_IF_LARGE if large else RESAMPLES
    # Rows are drawn in an order of their own, so that the result does not depend on how the file is sorted.
    units = clusters if clusters is not None else np.argsort(fit.canonical_order)
    refits = shared_out(partial(_refitted, fit), resamples(units, wanted, seed), "Bootstrapping", fit.x.size)
    draws = [draw for draw in refits if draw is not None]
    if len(draws) < 0.8 * wanted:
        raise DiagnosticsError(
            f"The model cannot be fitted to {wanted - len(draws):,} of {wanted:,} bootstrap resamples, "
            "because they lack a rare level or separate the classes."
        )
    gammas = np.array(draws)
    root = fit.basis.transform @ matrix_root(np.atleast_2d(np.cov(gammas.T)))
    kind = "standard errors" if large else "percentile intervals"
    method = f"bootstrap {kind} ({len(draws):,} resamples of {'rows' if clusters is None else 'clusters'})"
    estimates = Estimates.of_fit(fit, root, np.inf, method)
    if large:
        return estimates
    coefficients = gammas @ fit.basis.transform.T
    low, high = np.quantile(coefficients, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="weibull")
    beyond = np.minimum((coefficients <= 0).sum(axis=0), (coefficients >= 0).sum(axis=0))
    p = np.minimum(2 * (beyond + 1) / (len(draws) + 1), 1)
    return replace(estimates, conf_low=fit.spread_out(low), conf_high=fit.spread_out(high), p_value=fit.spread_out(p))


def _refitted(fit: Fit, resample: Resample) -> Array | None:
    weights = resample.counts() * (1.0 if fit.prior is None else fit.prior)
    drawn = np.flatnonzero(weights > 0)
    basis, y, weights = rows_of(fit.basis.matrix, drawn), fit.y[drawn], weights[drawn]
    gram = weighted_gram(basis, weights)
    try:
        # This fails where some direction has been left without information.
        np.linalg.cholesky(gram - 1e-9 * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        return None
    if fit.family.has_scale:
        return fit.gamma + np.linalg.solve(gram, (weights * (y - fit.eta[drawn])) @ basis)
    gamma, converged = fit.family.maximise(
        y, basis, weights, fit.gamma, None if fit.offset is None else fit.offset[drawn]
    )
    return gamma if converged else None
