"""The tidy tables of a model: per coefficient, per term and per row."""

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.design.naming import CURVES, function_of
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.dropping import without_each
from diagnostics.model.core import Model
from diagnostics.numerics.arrays import Array

COEFFICIENT_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def coefficients(model: Model) -> pd.DataFrame:
    columns = {name: getattr(model.estimates, name) for name in COEFFICIENT_COLUMNS}
    table = pd.DataFrame(columns, index=pd.Index(model.layout.names, name="term"))
    return table.assign(after_selection=True) if model.spec.select or model.spec.selected else table


def ratios(model: Model) -> pd.DataFrame:
    if model.family.ratio_name is None:
        raise DiagnosticsError(f"The coefficients of a {model.family.name} model are not logarithms of ratios.")
    table = coefficients(model)[~model.is_intercept]
    with np.errstate(over="ignore"):
        return np.exp(table[["estimate", "conf_low", "conf_high"]]).assign(p_value=table["p_value"])


def term_tests(model: Model) -> pd.DataFrame:
    """Wald's test of each term as a whole, given all the others."""
    rows = []
    for term in model.design.terms:
        own = model.layout.of_columns(term.columns)
        test = model.estimates.test(own)
        blocked = model.diverged and model.diverged.diverged[own].any()
        rows.append((test.df, np.nan, np.nan) if blocked else (test.df, test.statistic, test.p))
    names = pd.Index([term.name for term in model.design.terms], name="term")
    return pd.DataFrame(rows, columns=["df", "statistic", "p_value"], index=names)


def quantile_residuals(model: Model) -> Array | None:
    """Dunn and Smyth's (1996) residuals, randomised for a discrete outcome, which are normal if the model is right."""
    eta = np.clip(model.eta, -300, 300)
    if (bounds := model.family.cumulative(model.outcome.y, eta, model.scale, model.weights.row_precision)) is None:
        return None
    uniform = np.random.default_rng(model.spec.seed).random(model.rows)[np.argsort(model.ml_fit.canonical_order)]
    return special.ndtri(np.clip(bounds[0] + uniform * (bounds[1] - bounds[0]), 1e-15, 1 - 1e-15))


def observations(model: Model) -> pd.DataFrame:
    columns = model.fit.by_row(model.eta, model.outcome.labels, not (model.diverged and model.diverged.complete))
    if (randomised := quantile_residuals(model)) is not None:
        columns["quantile_residual"] = randomised
    return pd.DataFrame(columns).set_axis(model.sample.frame.index)


def dfbetas(model: Model) -> pd.DataFrame:
    values = np.where(np.isnan(model.estimates.estimate), np.nan, model.fit.dfbetas())
    return pd.DataFrame(values, index=model.sample.frame.index, columns=list(model.layout.names))


def drop_one(model: Model) -> pd.DataFrame:
    """As R's drop1: each term that no interaction contains, dropped in turn."""
    products = [set(term.factors) for term in model.design.terms if len(term.factors) > 1]
    terms = [term for term in model.design.terms if not any(set(term.factors) < other for other in products)]
    is_regular = not model.aliased and not model.separation and model.ml_fit.converged
    rows = []
    for term, smaller in zip(
        terms, without_each(model.ml_fit, model.layout, [term.columns for term in terms], is_regular), strict=True
    ):
        test, criteria = model.test_without(model.layout.of_columns(term.columns), smaller), model.criteria(*smaller)
        statistic = test.statistic if test.df else np.nan
        rows.append((test.df, smaller.deviance, criteria["aic"], criteria["bic"], statistic, test.p))
    columns = ["df", "deviance", "aic", "bic", "statistic", "p_value"]
    return pd.DataFrame(rows, columns=columns, index=pd.Index([term.name for term in terms], name="term"))


def curve_columns(model: Model) -> set[int]:
    """The design columns that are parts of a spline or a polynomial. One alone has no meaning."""
    return {
        k for term in model.design.terms if any(function_of(f) in CURVES for f in term.factors) for k in term.columns
    }
