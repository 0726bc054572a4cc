"""When each row was at risk, in which stratum, and in which period each column of the design acts."""

import ast
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from diagnostics.data.weights import at
from diagnostics.design.encoding import Encoding, Term
from diagnostics.design.expressions import Labels
from diagnostics.design.formula import Factor
from diagnostics.errors import DiagnosticsError
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.risk_sets import RiskSets
from diagnostics.text.wording import label, number, quoted, rows_named


def window_of(factor: Factor) -> tuple[float, float] | None:
    """The period of during(x, 30, 90), which lacks its start and has its end."""
    match factor.node:
        case ast.Call(ast.Name("during"), [_, *ends], []):
            values = [
                each.value for each in ends if isinstance(each, ast.Constant) and type(each.value) in (int, float)
            ]
            begin, end = [*values, np.inf][:2] if 0 < len(values) == len(ends) <= 2 else (0, 0)
            if not begin < end:  # type: ignore[operator]
                raise DiagnosticsError(f"{factor.code} needs a period, as in during(x, 30, 90) or during(x, 90).")
            return float(begin) or -np.inf, float(end)  # type: ignore[arg-type]
    return None


def period_in_words(begin: float, end: float) -> str:
    return (
        f"up to {label(end)}"
        if np.isinf(begin)
        else f"after {label(begin)}"
        if np.isinf(end)
        else f"from {label(begin)} to {label(end)}"
    )


def rounded_time(time: float, digits: int = 2) -> float:
    unit = 10.0 ** (np.floor(np.log10(time)) + 1 - digits) if time > 0 else 1.0
    return float(f"{np.floor(time / unit + 1e-9) * unit:.{digits}g}")


def _times(encoding: Encoding, factor: Factor, frame: pd.DataFrame) -> Array:
    values = encoding.value(factor, frame)
    if isinstance(values, Labels) or values.ndim > 1:
        raise DiagnosticsError(f"A time is a number, and {quoted(factor.name)} is not. Write Surv(time, event).")
    if (values < 0).any():
        raise DiagnosticsError(f"The time {quoted(factor.name)} is negative in {rows_named(frame.index[values < 0])}.")
    return values


def _strata(encoding: Encoding, frame: pd.DataFrame) -> Array:
    """A number for each combination of levels; −1 for a level that is not known."""
    codes = np.zeros(len(frame), dtype=int)
    for factor in encoding.formula.strata:
        own = encoding.value(factor.inside("C"), frame)
        assert isinstance(own, Labels)
        codes = np.where((own.codes < 0) | (codes < 0), -1, codes * len(own.levels) + own.codes)
    return codes


@dataclass(frozen=True, eq=False)
class Spells:
    encoding: Encoding
    start: Array | None
    stop: Array
    stratum: Array
    """−1 marks a new row of a stratum that was not fitted."""
    strata: Array
    """The combinations that were fitted."""
    windows: Array
    """For each column of the design, when it begins and ends to act."""
    horizon: float = np.nan
    """The time by which risks are stated."""
    is_breslow: bool = False

    @classmethod
    def of(cls, encoding: Encoding, frame: pd.DataFrame, terms: tuple[Term, ...]) -> "Spells | None":
        windows = [next(filter(None, map(window_of, t.factors)), (-np.inf, np.inf)) for t in terms for _ in t.columns]
        if not encoding.formula.times:
            if np.isfinite(windows).any():
                raise DiagnosticsError("during() needs an outcome such as Surv(time, event).")
            return None
        strata, stratum = np.unique(_strata(encoding, frame), return_inverse=True)
        return cls(encoding, None, np.zeros(0), stratum, strata, np.array(windows)).with_times_of(frame)

    def with_times_of(self, frame: pd.DataFrame) -> "Spells":
        factors = self.encoding.formula.times
        *start, stop = (_times(self.encoding, each, frame) for each in factors)
        if start and (early := stop <= start[0]).any():
            raise DiagnosticsError(
                f"The stop {quoted(factors[1].name)} is not after the start {quoted(factors[0].name)} in "
                f"{rows_named(frame.index[early])}."
            )
        return replace(self, start=start[0] if start else None, stop=stop)

    def for_rows(self, frame: pd.DataFrame) -> "Spells":
        """Their strata; their times need not be known."""
        stratum = pd.Index(self.strata).get_indexer(pd.Index(_strata(self.encoding, frame)))
        if (stratum < 0).any():
            raise DiagnosticsError(f"The model has not seen the stratum of {rows_named(frame.index[stratum < 0])}.")
        return replace(self, start=None, stop=np.zeros(len(frame)), stratum=stratum)

    def take(self, rows: Array) -> "Spells":
        return replace(self, start=at(self.start, rows), stop=self.stop[rows], stratum=self.stratum[rows])

    def followed_by(self, frame: pd.DataFrame) -> "Spells":
        more = self.for_rows(frame).with_times_of(frame)
        start = None if self.start is None else np.r_[self.start, more.start]
        return replace(self, start=start, stop=np.r_[self.stop, more.stop], stratum=np.r_[self.stratum, more.stratum])

    def until(self, horizon: float | None, y: Array, cases: Array | None) -> "Spells":
        """By default a round time by which most events have come, and after which enough rows are still followed."""
        if horizon is None:
            mass = np.ones(len(y)) if cases is None else cases
            ends = (
                np.quantile(self.stop, share, weights=own, method="inverted_cdf")
                for share, own in ((0.9, mass * y), (0.85, mass))
            )
            latest = float(min(ends))
            return replace(self, horizon=max(rounded_time(latest), self.stop[y > 0].min()))
        if not 0 < horizon <= self.stop.max():
            raise DiagnosticsError(
                f"`horizon` must be above 0 and within the follow-up, which ends at {number(self.stop.max())}."
            )
        return replace(self, horizon=float(horizon))

    @cached_property
    def edges(self) -> Array:
        """Of the periods within which no column begins or ends to act."""
        return np.unique(np.r_[-np.inf, self.windows.ravel(), np.inf])

    @property
    def has_periods(self) -> bool:
        return len(self.edges) > 2

    @cached_property
    def acting(self) -> Array:
        """Periods by columns, as a mask."""
        return (self.windows[:, 0] <= self.edges[:-1, None]) & (self.edges[1:, None] <= self.windows[:, 1])

    def sets(self, y: Array, pooled: bool = False) -> RiskSets:
        return RiskSets.of(self.start, self.stop, y > 0, None if pooled else self.stratum)

    def pieces(self, y: Array) -> tuple[RiskSets, Array | None, Array | None]:
        """Each row cut at the edges of the periods; with each piece's row and period, if there are any."""
        if not self.has_periods:
            return self.sets(y), None, None
        start = np.full(len(y), -np.inf) if self.start is None else self.start
        row, period = np.nonzero((self.stop[:, None] > self.edges[:-1]) & (start[:, None] < self.edges[1:]))
        begin, end = np.maximum(start[row], self.edges[period]), np.minimum(self.stop[row], self.edges[period + 1])
        return RiskSets.of(begin, end, (y[row] > 0) & (end == self.stop[row]), self.stratum[row]), row, period
