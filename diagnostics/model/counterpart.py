"""The reported model, fitted by statsmodels itself."""

from typing import Any

import numpy as np
import pandas as pd

from diagnostics.errors import DiagnosticsError
from diagnostics.families.base import Counterpart
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms
from diagnostics.runtime.threads import one_blas_thread, quietly

# statsmodels' fit is ours if its coefficients are within this many standard errors.
SAME_FIT = 0.05


@one_blas_thread()
def statsmodels_results(model: Model) -> Any:
    if model.users_fit is not None:
        return model.users_fit
    if model.diverged or (model.learner and model.separation):
        raise DiagnosticsError(
            "The outcome is separated, so there is no finite model. Apply the remedy for separation."
        )
    if model.groupings:
        raise DiagnosticsError("Models with random or absorbed effects are fitted here, and not by statsmodels.")
    if model.imputed_rows is not None:
        raise DiagnosticsError("Estimates that are pooled over imputations belong to no single statsmodels fit.")
    # A scikit-learn model's counterpart is the plain fit of its terms.
    estimates = model.fit.equations().model_based("") if model.caveat else model.estimates
    kept, index, fit = model.fit.basis.kept, model.sample.frame.index, model.fit
    own, labels = model.layout.of_columns(kept), model.outcome.labels
    x = pd.DataFrame(fit.x[:, kept], index=index, columns=[model.design.names[k] for k in kept])
    y = pd.Series(
        pd.Categorical.from_codes(fit.y.astype(int), labels) if len(labels) > 2 else fit.y,
        index,
        name=model.outcome.name,
    )
    with quietly():
        plain = model.family.in_statsmodels(y, x, fit.weights, fit.offset, estimates.estimate[own])
        counterpart = plain if model.caveat else model.method.estimator.in_statsmodels(plain)
        jacobian = np.eye(len(own)) if counterpart.jacobian is None else counterpart.jacobian
        root = jacobian @ estimates.root[own]
        results = _fitted(counterpart, row_norms(root), model.is_exact)
        _give_errors(
            results, root, float(np.fmin.reduce(1.0 * np.ravel(estimates.df), initial=np.inf)), estimates.method
        )
    return results


def _fitted(counterpart: Counterpart, errors: Array, is_exact: bool) -> Any:
    # Least squares by QR keeps digits that its default, the pseudo-inverse, loses on badly scaled columns.
    for options in [counterpart.options] if counterpart.options else [{}, {"method": "qr"}]:
        try:
            results = counterpart.model.fit(**options)
        except (ValueError, np.linalg.LinAlgError):
            continue
        gaps = np.abs(np.ravel(results.params, order="F") - counterpart.start)
        if is_exact or np.all((gaps <= SAME_FIT * errors) | ~(errors > 0)):
            return results
    raise DiagnosticsError(
        "statsmodels does not reach the same fit, as happens with badly scaled columns or a median line that is not "
        "unique. Centre and scale the predictors."
    )


def _give_errors(results: Any, root: Array, df: float, method: str) -> None:
    """statsmodels lacks most of our covariances, so the reported one is set as its get_robustcov_results sets one."""
    reported, covariance = np.flatnonzero(row_norms(root) > 0), np.array(results.cov_params(), dtype=float)
    ours, block = root[reported] @ root[reported].T, np.ix_(reported, reported)
    inner = getattr(results, "_results", results)
    if not np.allclose(np.diag(covariance)[reported], np.diag(ours), 1e-7, 0):
        covariance[reported], covariance[:, reported] = 0, 0
        covariance[block] = ours
        inner.cov_params_default, inner.cov_type, inner.cov_kwds = covariance, "robust", {"description": method}
    inner.use_t = bool(np.isfinite(df))
    if inner.use_t:
        inner.df_resid_inference = df
