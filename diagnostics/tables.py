"""The tidy tables of a model: per coefficient, per term and per row."""

from typing import Any

import numpy as np
import pandas as pd

from diagnostics.checks import influence
from diagnostics.errors import DiagnosticsError
from diagnostics.model.core import Model
from diagnostics.model.fit import Fit

COEFFICIENT_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def coefficients(model: Model) -> pd.DataFrame:
    columns = {name: getattr(model.estimates, name) for name in COEFFICIENT_COLUMNS}
    return pd.DataFrame(columns, index=pd.Index(model.design.names, name="term"))


def ratios(model: Model) -> pd.DataFrame:
    if model.family.ratio_name is None:
        raise DiagnosticsError(f"The coefficients of a {model.family.name} model are not logarithms of ratios.")
    table = coefficients(model).iloc[int(model.design.intercept) :]
    with np.errstate(over="ignore"):
        return np.exp(table[["estimate", "conf_low", "conf_high"]]).assign(p_value=table["p_value"])


def term_tests(model: Model) -> pd.DataFrame:
    """Wald's test of each term as a whole, given all the others."""
    rows = []
    for term in model.design.terms:
        test = model.estimates.test(term.columns)
        blocked = model.diverged and model.diverged.diverged[term.columns].any()
        rows.append((test.df, np.nan, np.nan) if blocked else (test.df, test.statistic, test.p))
    names = pd.Index([term.name for term in model.design.terms], name="term")
    return pd.DataFrame(rows, columns=["df", "statistic", "p_value"], index=names)


def observations(model: Model) -> pd.DataFrame:
    fit, fitted = model.fit, model.family.mean(model.eta)
    table = pd.DataFrame({"observed": model.outcome.y, "fitted": fitted, "residual": model.outcome.y - fitted})
    usable = not (model.diverged and model.diverged.complete)
    measures = {
        "studentised_residual": influence.studentised_residuals,
        "leverage": lambda fit: np.where(fit.active, fit.leverage, np.nan),
        "cooks_distance": influence.cooks_distance,
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        table = table.assign(**{name: measure(fit) if usable else np.nan for name, measure in measures.items()})
    return table.set_axis(model.sample.frame.index)


def dfbetas(model: Model) -> pd.DataFrame:
    fit = model.fit
    values = np.full(fit.x.shape, np.nan)
    if fit.is_usable:
        values[:, fit.basis.kept] = np.vstack(list(influence.dfbetas(fit)))
    values[:, np.isnan(model.estimates.estimate)] = np.nan
    return pd.DataFrame(values, index=model.sample.frame.index, columns=list(model.design.names))


def statsmodels_results(model: Model) -> Any:
    estimates = model.estimates
    if estimates.results:
        return estimates.results()
    if model.diverged:
        raise DiagnosticsError("The classes are separated, so there is no finite model. Refit with estimator='firth'.")
    fit: Fit = model.fit
    kept, index = fit.basis.kept, model.sample.frame.index
    x = pd.DataFrame(fit.x[:, kept], index=index, columns=[model.design.names[k] for k in kept])
    y = pd.Series(fit.y, index=index, name=model.outcome.name)
    results = model.family.statsmodels_results(y, x, fit.prior, estimates.estimate[kept], fit.root)
    if model.spec.covariance != "classical" or model.spec.estimator != "ml" or model.spec.missing != "drop":
        inner = results._results
        inner.cov_params_default = estimates.root[kept] @ estimates.root[kept].T
        inner.cov_type, inner.cov_kwds = "robust", {"description": estimates.method}
        inner.df_resid_inference = float(np.nanmin(estimates.df))
        inner.use_t = bool(np.isfinite(inner.df_resid_inference))
    return results
