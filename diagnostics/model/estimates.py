"""Coefficients with their uncertainty, whichever method made them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from diagnostics import tails
from diagnostics.arrays import Array
from diagnostics.linalg import row_norms
from diagnostics.model.fit import Fit, Test

LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays run over all coefficients, with NaN where there is no estimate."""

    estimate: Array
    root: Array
    """`root @ root.T` is the covariance."""
    df: Any
    p_value: Array
    conf_low: Array
    conf_high: Array
    method: str
    details: dict[str, Any] = field(default_factory=dict)
    results: Callable[[], Any] | None = None
    """Makes the statsmodels results object, where the method has one of its own."""

    @classmethod
    def wald(cls, estimate: Array, root: Array, df: Any, method: str, **more: Any) -> "Estimates":
        errors = np.where(np.isnan(estimate), np.nan, row_norms(root))
        margin = tails.t_quantile((1 + LEVEL) / 2, df) * errors
        with np.errstate(all="ignore"):
            p = tails.two_sided_p(estimate / errors, df)
        return cls(estimate, root, df, p, estimate - margin, estimate + margin, method, **more)

    @classmethod
    def of_fit(
        cls, fit: Fit, root: Array, df: Any, method: str, gamma: Array | None = None, **more: Any
    ) -> "Estimates":
        """From a root over the fit's kept columns, and coefficients of its basis (by default its own)."""
        placed = np.full((fit.x.shape[1], root.shape[1]), np.nan)
        placed[fit.basis.kept] = root
        estimate = fit.coefficients if gamma is None else fit.spread_out(fit.basis.transform @ gamma)
        return cls.wald(estimate, placed, df, method, **more)

    def without(self, diverged: Array) -> "Estimates":
        blank = np.where(diverged, np.nan, 1.0)
        parts = ("estimate", "p_value", "conf_low", "conf_high")
        return replace(self, **{part: getattr(self, part) * blank for part in parts})

    @cached_property
    def std_error(self) -> Array:
        return np.where(np.isnan(self.estimate), np.nan, row_norms(self.root))

    @property
    def statistic(self) -> Array:
        with np.errstate(all="ignore"):
            return np.where(np.isnan(self.p_value), np.nan, self.estimate / self.std_error)

    def test(self, columns: range | list[int]) -> Test:
        """Wald's test that these coefficients are all zero."""
        kept = [column for column in columns if np.isfinite(self.p_value[column]) and self.std_error[column] > 0]
        if not kept:
            return Test(np.nan, 0)
        errors = self.std_error[kept]
        solution, _, rank, _ = np.linalg.lstsq(self.root[kept] / errors[:, None], self.estimate[kept] / errors)
        if rank < len(kept):
            return Test(np.nan, 0)
        return Test(
            float(solution @ solution), len(kept), float(np.min(np.broadcast_to(self.df, len(self.root))[kept]))
        )
