"""Coefficients with their uncertainty, whichever method made them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import row_norms
from diagnostics.text.wording import fixed

LEVEL = 0.95


@dataclass(frozen=True)
class Test:
    """A test of `df` restrictions. `chi2` is the chi-squared statistic, or df times F."""

    chi2: float
    df: int
    df_resid: float = np.inf
    scale: float = 1.0
    """What the fall in deviance was divided by."""
    reach: float = 1.0
    """How many times larger the change in the fit is than that fall shows, as between groups with random effects."""

    @property
    def statistic(self) -> float:
        return self.chi2 if np.isinf(self.df_resid) or self.df == 0 else self.chi2 / self.df

    @property
    def named(self) -> str:
        """Such as 'F(2, 97) = 3.1'."""
        if np.isinf(self.df_resid):
            return f"χ²({self.df}) = {fixed(self.chi2, 1)}"
        return f"F({self.df}, {self.df_resid:,.0f}) = {fixed(self.statistic, 1)}"

    @property
    def p(self) -> float:
        return tails.f_p(self.chi2 / self.df, self.df, self.df_resid) if self.df else np.nan


def _satterthwaite(directions: Array, covariance_errors: Array) -> Array:
    units = directions / np.maximum(row_norms(directions), 1e-300)[:, None]
    return 2 / np.maximum(np.sum(np.sum(units @ covariance_errors * units, axis=2) ** 2, axis=0), 1e-12)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays run over all coefficients, with NaN where there is no estimate."""

    estimate: Array
    root: Array
    """`root @ root.T` is the covariance."""
    df: Any
    """One number, or one for each coefficient. NaN marks an error that the data cannot give."""
    p_value: Array
    conf_low: Array
    conf_high: Array
    method: str
    sources: tuple[str, ...] = ()
    """Keys of templates/references.txt."""
    is_routine: bool = False
    """Whether the method is what a reader would assume."""
    from_few: bool = False
    """Whether the whole covariance, and not one scale, rests on `df`, so that joint tests must be Hotelling's."""

    covariance_errors: Array | None = None
    """How the covariance changes with one error in each estimated variance, in the coordinates of `root`."""

    @classmethod
    def satterthwaite(cls, estimate: Array, root: Array, covariance_errors: Array, method: str) -> "Estimates":
        df = _satterthwaite(np.nan_to_num(root), covariance_errors)
        return replace(cls.wald(estimate, root, df, method), covariance_errors=covariance_errors)

    @classmethod
    def wald(cls, estimate: Array, root: Array, df: Any, method: str) -> "Estimates":
        errors = np.where(np.isnan(estimate), np.nan, row_norms(root))
        margin = tails.t_quantile((1 + LEVEL) / 2, df) * errors
        with np.errstate(all="ignore"):
            p = tails.two_sided_p(estimate / errors, df)
        return cls(estimate, root, df, p, estimate - margin, estimate + margin, method)

    @classmethod
    def without_errors(cls, estimate: Array, method: str) -> "Estimates":
        return cls.wald(estimate, np.full((len(estimate), 1), np.nan), np.inf, method)

    def citing(self, *sources: str) -> "Estimates":
        return replace(self, sources=tuple(dict.fromkeys([*sources, *self.sources])))

    def without(self, diverged: Array) -> "Estimates":
        blank = np.where(diverged, np.nan, 1.0)
        parts = ("estimate", "p_value", "conf_low", "conf_high")
        return replace(self, **{part: getattr(self, part) * blank for part in parts})

    @cached_property
    def std_error(self) -> Array:
        return np.where(np.isnan(self.estimate + self.df), np.nan, row_norms(self.root))

    @property
    def statistic(self) -> Array:
        with np.errstate(all="ignore"):
            return np.where(np.isnan(self.p_value), np.nan, self.estimate / self.std_error)

    @property
    def without_error(self) -> Array:
        """A mask of the estimates whose errors the data cannot give."""
        return np.isfinite(self.estimate) & np.isnan(self.df)

    def df_of(self, gradient: Array) -> Any:
        """For each row's combination of the coefficients: their own, averaged by their parts in its variance."""
        if np.ndim(self.df) == 0:
            return self.df
        if self.covariance_errors is not None:
            return _satterthwaite(gradient @ np.nan_to_num(self.root), self.covariance_errors)
        parts = (gradient * np.nan_to_num(np.where(np.isnan(self.estimate), 0, row_norms(self.root)))) ** 2
        known = ~np.isnan(self.df)
        with np.errstate(all="ignore"):
            df = parts[:, known].sum(axis=1) / (parts[:, known] @ (1 / self.df[known]))
        return np.where(
            parts[:, known].sum(axis=1) >= parts.sum(axis=1) / 2, np.nan_to_num(df, nan=np.inf, posinf=np.inf), np.nan
        )

    def test(self, columns: range | list[int]) -> Test:
        """Wald's test that these coefficients are all zero."""
        kept = [column for column in columns if np.isfinite(self.p_value[column]) and self.std_error[column] > 0]
        if not kept or self.without_error[list(columns)].any():
            return Test(np.nan, 0)
        errors = self.std_error[kept]
        solution, _, rank, _ = np.linalg.lstsq(self.root[kept] / errors[:, None], self.estimate[kept] / errors)
        if rank < len(kept):
            return Test(np.nan, 0)
        chi2, df = float(solution @ solution), np.broadcast_to(self.df, len(self.root))[kept]
        if self.covariance_errors is not None:
            # Fai and Cornelius's (1996): the F with the same mean as that of its independent contrasts.
            each = _satterthwaite(np.linalg.svd(self.root[kept], full_matrices=False)[2], self.covariance_errors)
            mean = np.sum(each / (each - 2)) if each.min() > 2 else np.inf
            return Test(chi2, len(kept), float(each[0] if len(kept) == 1 else 2 / (1 - len(kept) / mean)))
        if not self.from_few:
            return Test(chi2, len(kept), float(df.min()))
        left = float(df.mean() - len(kept) + 1)
        return Test(chi2 * left / df.mean(), len(kept), left) if left > 0 else Test(np.nan, 0)
