"""Bootstrap intervals, from resampled rows or, where there are clusters, resampled clusters."""

from dataclasses import replace

import numpy as np

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.linalg import weighted_gram
from diagnostics.model.covariance import matrix_root
from diagnostics.model.estimates import LEVEL, Estimates
from diagnostics.model.fit import Fit
from diagnostics.progress import track

RESAMPLES = 1999
# In a large sample the estimates are as good as normal, and their standard error needs far fewer resamples.
LARGE_DESIGN, RESAMPLES_IF_LARGE = 200_000, 199


def bootstrap(fit: Fit, clusters: Array | None, seed: int) -> Estimates:
    rng = np.random.default_rng(seed)
    large = fit.n * fit.rank > LARGE_DESIGN
    wanted = RESAMPLES_IF_LARGE if large else RESAMPLES
    # Rows are drawn in an order of their own, so that the result does not depend on how the file is sorted.
    units = clusters if clusters is not None else np.argsort(fit.canonical_order)
    size = units.max() + 1
    draws = []
    for _ in track(range(wanted), "Bootstrapping"):
        counts = np.bincount(rng.integers(size, size=size), minlength=size)[units].astype(float)
        draw = _refitted(fit, counts)
        if draw is not None:
            draws.append(draw)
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


def _refitted(fit: Fit, counts: Array) -> Array | None:
    weights = counts if fit.prior is None else counts * fit.prior
    gram = weighted_gram(fit.basis.matrix, weights)
    if np.linalg.eigvalsh(gram)[0] < 1e-9:
        return None
    if fit.family.has_scale:
        return fit.gamma + np.linalg.solve(gram, fit.basis.matrix.T @ (weights * (fit.y - fit.eta)))
    gamma, converged = fit.family.maximise(fit.y, fit.basis.matrix, weights, fit.gamma, fit.offset)
    return gamma if converged else None
