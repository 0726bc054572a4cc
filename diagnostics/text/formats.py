"""How each column of a tidy table is headed and rounded, in every view."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from diagnostics.text.wording import capitalised, fixed, number, p_value, percent

HEADINGS = {
    "std_error": "Std. error",
    "p_value": "p",
    "adjusted_p": "Adjusted p",
    "df": "df",
    "t": "t",
    "z": "z",
    "vif": "VIF",
    "graded_vif": "VIF as graded",
    "error_inflation": "Widens the error by",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "auc": "AUC",
    "brier": "Brier score",
    "f1": "F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "mse": "MSE",
    "r2": "R²",
    "r2_adjusted": "Adjusted R²",
    "r2_mcfadden": "McFadden's R²",
    "r2_cox_snell": "Cox-Snell R²",
    "r2_nagelkerke": "Nagelkerke's R²",
    "r2_tjur": "Tjur's R²",
    "r2_events": "Explained randomness",
    "r2_within": "R² within the absorbed effects",
    "r2_marginal": "Marginal R²",
    "r2_conditional": "Conditional R²",
    "icc": "Intraclass correlation",
    "std_dev": "SD",
    "sigma": "Residual SD",
    "log_likelihood": "Log-likelihood",
    "interval_coverage": "Coverage of 95% intervals",
    "baseline": "No information",
    "training": "Training rows",
    "ppv": "PPV",
    "npv": "NPV",
    "lr_positive": "LR+",
    "lr_negative": "LR−",
    "cooks_distance": "Cook's distance",
    "largest_dfbetas": "Largest DFBETAS",
    "share_covered": "Covered",
    "share_below": "Below it",
    "share_above": "Above it",
    "share_explained": "Explained alone",
    "sd_difference": "Difference (SD)",
    "delta_aic": "ΔAIC",
    "r2_deviance": "Deviance R²",
    "poisson_deviance": "Poisson deviance",
    "r2_pseudo": "Pseudo-R²",
    "p_after_selection": "p after selection",
    "classical": "Classical error",
    "robust": "Robust error",
    "youden": "Best Youden",
}
_TWO_DECIMALS: tuple[str, ...] = (
    "statistic",
    "t",
    "z",
    "vif",
    "graded_vif",
    "error_inflation",
    "ratio",
    "spread_ratio",
    "size",
    "sd_difference",
)
_TWO_DECIMALS += ("studentised_residual", "largest_dfbetas", "lr_positive", "lr_negative")
_ONE_DECIMAL = ("aic", "aicc", "bic", "delta_aic", "delta_bic", "log_likelihood", "expected")
_PERCENT = ("sensitivity", "specificity", "ppv", "npv", "accuracy", "precision", "recall")
_FORMATS: dict[str, Callable[[float], str]] = {
    **dict.fromkeys(_TWO_DECIMALS, fixed),
    **dict.fromkeys(_ONE_DECIMAL, partial(fixed, decimals=1)),
    **dict.fromkeys(_PERCENT, percent),
    **dict.fromkeys(("p_value", "adjusted_p", "p_after_selection"), p_value),
    **dict.fromkeys(("leverage", "cooks_distance", "akaike_weight"), partial(fixed, decimals=3)),
    **dict.fromkeys(("f1", "threshold"), lambda value: number(value, 2)),
    **dict.fromkeys(("rows_needed", "rows", "df"), partial(fixed, decimals=0)),
    "score": partial(number, digits=6),
    "deviance": partial(number, digits=5),
}


def heading(name: str) -> str:
    return HEADINGS.get(name, capitalised(name.replace("_", " ")))


def cell(column: str, value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        return _FORMATS.get(column, percent if column.startswith("share_") else number)(float(value))
    return "" if value is None else str(value)


def interval(low: float, high: float, show: Callable[[float], str] = number) -> str:
    return "–" if np.isnan(low + high) else f"{show(low)} to {show(high)}"


def metric_format(name: str) -> Callable[[float], str]:
    """Errors are in the outcome's units; the other metrics have none."""
    return number if name in ("rmse", "mae", "mse") else partial(fixed, decimals=3)


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """The table as text, with its index as the first column and each interval in one."""
    index, by_metric = table.index, table.index.name == "metric"
    names = [
        heading(name) if by_metric else cell("threshold", name) if index.name == "threshold" else str(name)
        for name in index
    ]
    shows = [metric_format(name) if by_metric else number for name in index]
    columns = [(heading(str(index.name or "")), names)]
    for name, values in table.items():
        title = heading(str(name)) if table.columns.name is None else str(name)
        if name == "conf_low":
            columns.append(("95% interval", list(map(interval, values, table["conf_high"], shows))))
        elif by_metric and name != "conf_high":
            columns.append((title, [show(value) for show, value in zip(shows, values, strict=True)]))
        elif name != "conf_high":
            columns.append((title, [cell(str(name) if table.columns.name is None else "", value) for value in values]))
    return pd.DataFrame(
        list(zip(*(cells for _, cells in columns), strict=True)), columns=[title for title, _ in columns]
    )
