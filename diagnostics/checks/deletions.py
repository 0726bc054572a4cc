"""The effect of deleting each row, in closed form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diagnostics.arrays import Array
from diagnostics.checks.outliers import slopes_only
from diagnostics.linalg import by_rows, elementwise, times
from diagnostics.model.fit import Fit


@dataclass(frozen=True, eq=False)
class Deletions:
    fit: Fit

    @cached_property
    def _residuals(self) -> Array:
        """As R's influence(): deviance residuals, which for least squares are the ordinary ones."""
        fit = self.fit
        return fit.residuals if fit.family.has_scale else np.sign(fit.residuals) * np.sqrt(fit.unit_deviances)

    @cached_property
    def _unexplained(self) -> Array:
        """1 − leverage, and NaN where deletion measures have no meaning."""
        return np.where(self.fit.free & (not self.fit.is_exact), 1 - self.fit.leverage, np.nan)

    @cached_property
    def _sigma(self) -> Array:
        deviance, df = self.fit.deviance, max(self.fit.df_resid - 1, 1)
        return elementwise(
            lambda residuals, left: np.sqrt(np.fmax(deviance - residuals**2 / left, deviance * 1e-15) / df),
            self._residuals,
            self._unexplained,
        )

    @property
    def cooks_distance(self) -> Array:
        fit = self.fit
        return (fit.residuals / self._unexplained) ** 2 * fit.leverage / (fit.scale * fit.rank)

    @property
    def studentised_residuals(self) -> Array:
        """As R's rstudent, with Williams's approximation for generalised linear models."""
        fit, own = self.fit, self._residuals
        if fit.family.has_scale:
            return own / (self._sigma * np.sqrt(self._unexplained))
        return np.sign(own) * np.sqrt(own**2 + fit.leverage * fit.residuals**2 / self._unexplained)

    @property
    def _factors(self) -> Array:
        return self._residuals / (self._unexplained * self._sigma)

    @property
    def _directions(self) -> Array:
        return (self.fit.root / self.fit.unscaled_errors[self.fit.basis.kept, None]).T

    @property
    def dfbetas(self) -> Array:
        """How far each row moves each kept coefficient, in standard errors.

        For generalised linear models this is R's one-step approximation.
        """
        return times(self.fit.q, self._directions) * self._factors[:, None]

    def largest_dfbetas(self, counted: Array) -> Array:
        """For each row, its largest absolute DFBETAS among the slopes that `counted` masks."""
        fit, q = self.fit, self.fit.q
        directions = self._directions[:, slopes_only(fit, counted)[fit.basis.kept] > 0]

        def largest(rows: slice) -> Array:
            moves = times(q[rows], directions)
            return np.abs(moves, out=moves).max(axis=1, initial=0, keepdims=True)

        return by_rows(largest, len(q), 1, fit.rank)[:, 0] * np.abs(self._factors)
