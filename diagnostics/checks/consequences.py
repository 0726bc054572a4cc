"""What a fault does to the standard errors and the conclusions, in the user's terms."""

import numpy as np
import pandas as pd

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.checks.base import Clause
from diagnostics.model import covariance
from diagnostics.model.core import Model
from diagnostics.wording import fixed, p_value, percent

SIGNIFICANT = 0.05


def error_table(model: Model, root: Array) -> pd.DataFrame:
    fit = model.fit
    ratios = covariance.error_ratios(fit, root) * shown(model)
    return pd.DataFrame(
        {"classical": fit.std_errors * shown(model), "robust": fit.std_errors * ratios, "ratio": ratios},
        index=pd.Index(model.design.names, name="term"),
    )


def shown(model: Model) -> Array:
    """1 for each column whose estimate is finite, and NaN for the others."""
    return np.where(np.isnan(model.estimates.estimate), np.nan, 1.0)


def effect_on_errors(model: Model, root: Array, kind: str, df: float) -> Clause:
    """Such as 'Robust standard errors are up to 48% wider (area), and rooms is no longer significant'."""
    fit = model.fit
    ratios = covariance.error_ratios(fit, root) * shown(model)
    if not np.any(ratios > 0):
        return Clause(f"{kind} standard errors cannot be computed", {})
    distance = np.abs(np.log(np.where(ratios > 0, ratios, 1)))
    if fit.intercept and distance[1:].max(initial=0) > 0.1:
        distance[0] = 0
    worst = int(distance.argmax())
    ratio = ratios[worst]
    if distance[worst] < 0.1:
        text = f"{kind} standard errors are within {percent(abs(ratio - 1))} of the classical ones"
    else:
        amount = f"{fixed(ratio, 1)} times as wide" if ratio >= 2 else f"{percent(abs(ratio - 1))} wider"
        amount = amount.replace("wider", "narrower") if ratio < 1 else amount
        text = f"{kind} standard errors are up to {amount} ({model.design.names[worst]})"
    with np.errstate(divide="ignore", invalid="ignore"):
        t = fit.coefficients / fit.std_errors
        change = changed_significance(model, tails.two_sided_p(t, fit.df_inference), tails.two_sided_p(t / ratios, df))
    return Clause(text + change.text, {"error_ratio": ratio, "error_change": ratio - 1, **change.statistics})


def changed_significance(model: Model, before: Array, after: Array) -> Clause:
    """About the coefficient whose significance changes most, or nothing."""
    changed = ((before < SIGNIFICANT) != (after < SIGNIFICANT)) & np.isfinite(before + after)
    changed[0] &= not model.design.intercept
    if not changed.any():
        return Clause("", {})
    column = int(np.where(changed, np.abs(before - after), -1).argmax())
    change = "is no longer" if before[column] < SIGNIFICANT else "becomes"
    return Clause(
        f", and {model.design.names[column]} {change} significant (p {p_value(before[column])} → "
        f"{p_value(after[column])})",
        {"p_before": before[column], "p_after": after[column]},
    )
