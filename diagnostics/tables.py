"""The tidy tables of a model: per coefficient, per term and per row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.arrays import Array
from diagnostics.checks.deletions import Deletions
from diagnostics.errors import DiagnosticsError
from diagnostics.model.classes import ClassModel
from diagnostics.model.core import Model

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
    """For a discrete outcome, Dunn and Smyth's (1996) randomised residuals, which are normal if the model is right."""
    y, details = model.outcome.y, model.estimates.details
    eta, family, share = np.clip(model.eta, -300, 300), model.family, details.get("zero_share", 0.0)
    bounds = (type(family)(details["alpha"]) if share else family).cumulative(y, eta - np.log1p(-share))  # type: ignore[call-arg]
    if bounds is None:
        return None
    low, high = (share * (y > 0) + (1 - share) * bounds[0], share + (1 - share) * bounds[1])
    uniform = np.random.default_rng(model.spec.seed).random(model.n)[np.argsort(model.whole.canonical_order)]
    return special.ndtri(np.clip(low + uniform * (high - low), 1e-15, 1 - 1e-15))


def observations(model: Model) -> pd.DataFrame:
    fit, y, fitted = model.fit, model.outcome.y, model.family.mean(model.eta)
    columns: dict[str, Any]
    if isinstance(model, ClassModel):
        own = fitted[np.arange(model.n), y.astype(int)]
        columns = {"observed": np.array(model.outcome.labels)[y.astype(int)], "fitted": own, "residual": 1 - own}
        columns |= model.influence() | {
            f"probability: {name}": fitted[:, k] for k, name in enumerate(model.outcome.labels)
        }
    else:
        columns = {"observed": y, "fitted": fitted, "residual": y - fitted}
        usable = not (model.diverged and model.diverged.complete)
        with np.errstate(divide="ignore", invalid="ignore"):
            columns["studentised_residual"] = Deletions(fit).studentised_residuals if usable else np.nan
            columns["leverage"] = np.where(fit.active, fit.leverage, np.nan) if usable else np.nan
            columns["cooks_distance"] = Deletions(fit).cooks_distance if usable else np.nan
    if (randomised := quantile_residuals(model)) is not None:
        columns["quantile_residual"] = randomised
    table = pd.DataFrame(columns).set_axis(model.sample.frame.index)
    return _by_row_of_trials(model, table) if model.spec.trials else table.iloc[model.sample.distinct_rows]


def _by_row_of_trials(model: Model, single: pd.DataFrame) -> pd.DataFrame:
    """Each of the user's rows as one binomial observation, as R's glm has it."""
    from scipy.stats import binom

    first = model.sample.distinct_rows
    trials, successes = np.diff(np.r_[first, model.n]), np.add.reduceat(model.outcome.y, first)
    risk, leverage = single["fitted"].to_numpy()[first], single["leverage"].to_numpy()[first] * trials
    low, high = (binom.cdf(successes - less, trials, risk) for less in (1, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        pearson = (successes - trials * risk) / np.sqrt(trials * risk * (1 - risk))
        cook = (pearson / (1 - leverage)) ** 2 * leverage / model.rank
    uniform = np.random.default_rng(model.spec.seed).random(len(first))
    columns = {
        "observed": successes / trials,
        "fitted": risk,
        "residual": successes / trials - risk,
        "leverage": leverage,
    }
    columns |= {
        "cooks_distance": cook,
        "quantile_residual": special.ndtri(np.clip(low + uniform * (high - low), 1e-15, 1 - 1e-15)),
    }
    return pd.DataFrame(columns, index=single.index[first])


def dfbetas(model: Model) -> pd.DataFrame:
    values = np.full((model.n, len(model.layout.names)), np.nan)
    if isinstance(model, ClassModel):
        root = model.joint.inverse_root()
        changes = model.joint.row_scores() @ root @ (model.joint.problem.transform @ root).T
        values[:, model.joint.problem.kept] = changes / np.linalg.norm(model.joint.problem.transform @ root, axis=1)
    elif model.fit.is_usable:
        values[:, model.fit.basis.kept] = Deletions(model.fit).dfbetas
    values[:, np.isnan(model.estimates.estimate)] = np.nan
    return pd.DataFrame(values, index=model.sample.frame.index, columns=list(model.layout.names))


def statsmodels_results(model: Model) -> Any:
    estimates, fit = model.estimates, model.fit
    if estimates.results:
        return estimates.results()
    if model.diverged:
        raise DiagnosticsError(
            "The outcome is separated, so there is no finite model. Apply the remedy for separation."
        )
    kept, index = fit.basis.kept, model.sample.frame.index
    x = pd.DataFrame(fit.x[:, kept], index=index, columns=[model.design.names[k] for k in kept])
    y = pd.Series(fit.y, index=index, name=model.outcome.name)
    if isinstance(model, ClassModel):
        own, classes = model.joint.problem.kept, pd.Categorical.from_codes(fit.y.astype(int), model.outcome.labels)
        covariance = estimates.root[own] @ estimates.root[own].T
        return model.family.statsmodels_results(
            pd.Series(classes, index, name=y.name), x, estimates.estimate[own], covariance
        )
    results = fit.family.statsmodels_results(y, x, fit.prior, fit.offset, estimates.estimate[kept], fit.root)
    if estimates.method != "classical standard errors":
        inner = results._results
        inner.cov_params_default = estimates.root[kept] @ estimates.root[kept].T
        inner.cov_type, inner.cov_kwds = "robust", {"description": estimates.method}
        inner.df_resid_inference = float(np.nanmin(estimates.df))
        inner.use_t = bool(np.isfinite(inner.df_resid_inference))
    return results
