"""Riley's criteria for the size of a prediction model's sample."""

import numpy as np

RILEY_SHRINKAGE, RILEY_OPTIMISM, RILEY_RISK_MARGIN = 0.9, 0.05, 0.05


def riley_binary(r2: float, parameters: int, prevalence: float) -> dict[str, float]:
    """Riley et al. (2019, part II), as pmsampsize. `r2` is the expected Cox-Snell R²."""
    highest_r2 = 1 - (prevalence**prevalence * (1 - prevalence) ** (1 - prevalence)) ** 2

    def rows_for(shrinkage: float) -> float:
        return np.ceil(parameters / ((shrinkage - 1) * np.log(1 - r2 / shrinkage))) if 0 < r2 < shrinkage else np.nan

    return {
        "shrinkage of 10% or less": rows_for(RILEY_SHRINKAGE),
        "optimism in R² of 0.05 or less": rows_for(r2 / (r2 + RILEY_OPTIMISM * highest_r2)),
        "overall risk within ±0.05": np.ceil((1.96 / RILEY_RISK_MARGIN) ** 2 * prevalence * (1 - prevalence)),
    }


def riley_continuous(r2: float, parameters: int) -> dict[str, float]:
    """Riley et al. (2019, part I), without the criterion for the intercept, which depends on the outcome's origin."""
    for_shrinkage = np.nan
    if 0 < r2 < 1:
        rows = np.unique(np.r_[parameters + 2 : 20_000, np.geomspace(2e4, 1e10, 5000).round()])
        apparent = (r2 * (rows - parameters - 1) + parameters) / (rows - 1)
        with np.errstate(divide="ignore"):
            enough = 1 + (parameters - 2) / (rows * np.log1p(-apparent)) >= RILEY_SHRINKAGE
        for_shrinkage = rows[enough.argmax()] if enough.any() else np.nan
    return {
        "shrinkage of 10% or less": for_shrinkage,
        "optimism in R² of 0.05 or less": np.ceil(1 + parameters * (1 - max(r2, 0)) / RILEY_OPTIMISM),
        "residual SD within 10%": 234 + parameters,
    }
