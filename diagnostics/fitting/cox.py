"""The fit of Cox's model. Tests and errors are exact; leverage takes each row's information as one direction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from diagnostics.data import limits
from diagnostics.data.weights import Weights, times, total
from diagnostics.design.groups import Groups
from diagnostics.design.spells import Spells
from diagnostics.families.base import Explained
from diagnostics.families.glm import MOST_ITERATIONS, SingleIndex
from diagnostics.fitting.baseline import Baseline
from diagnostics.fitting.deletions import Deletions
from diagnostics.fitting.equations import Equations, RowScores
from diagnostics.fitting.estimates import Estimates, Test
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.fitted import Placed, Reduced
from diagnostics.fitting.partial_likelihood import Risks
from diagnostics.numerics import linalg
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import Basis, group_sums, orthonormalise, row_norms, row_norms_squared, rows_of
from diagnostics.numerics.newton import LAST_STEP
from diagnostics.numerics.risk_sets import RiskSets, Ties, concordance
from diagnostics.numerics.updating import appended
from diagnostics.runtime.threads import mapped

# A step that gains less than this, and still moves the linear predictor, is on its way to infinity.
NO_GAIN, STILL_MOVES = 1e-7, 0.1
MOST_HALVINGS, NO_INFORMATION = 20, 1e-11


@dataclass(frozen=True, eq=False)
class Pieces:
    """The rows, cut where a column begins or ends to act."""

    sets: RiskSets
    row: Array | None
    period: Array | None
    rows: int

    def of_rows(self, values: Array) -> Array:
        return values if self.row is None else rows_of(values, self.row) if values.ndim > 1 else values[self.row]

    def by_row(self, values: Array) -> Array:
        return values if self.row is None else group_sums(values, self.row, self.rows)

    def design(self, x: Array, acting: Array) -> Array:
        return x if self.period is None else np.asfortranarray(self.of_rows(x) * acting[self.period])

    def weights(self, weights: Weights) -> Array:
        return self.of_rows(times(np.ones(self.rows), weights.prior))

    def basis(self, x: Array, weights: Array) -> Basis:
        """Only differences within a stratum and a period count, and only among rows that are ever at risk."""
        cell, weights = self.sets.stratum, weights * (self.sets.last > self.sets.first)
        cell = cell if self.period is None else cell * (self.period.max() + 1) + self.period
        centred = x - weights @ x / max(weights.sum(), 1e-300)
        lengths = np.sqrt(weights @ centred**2) * (np.ptp(x, axis=0) > 0)
        if cell.any():
            means = (
                group_sums(centred * weights[:, None], cell) / np.maximum(np.bincount(cell, weights), 1e-300)[:, None]
            )
            centred -= means[cell]
        centred[:, np.sqrt(weights @ centred**2) < 1e-9 * lengths] = 0
        return orthonormalise(centred, None if (weights == 1).all() else weights, False, lengths)


class Climb(NamedTuple):
    gamma: Array
    converged: bool
    step: Array
    risks: Risks


@np.errstate(all="ignore")
def _climbed(ties: Ties, weights: Array, basis: Array, offset: Array | float, gamma: Array) -> Climb:
    risks, step = Risks(ties, weights, basis @ gamma + offset), 0 * gamma
    for _ in range(2 * MOST_ITERATIONS if len(gamma) else 0):
        score = risks.scores @ basis
        try:
            step = np.linalg.solve(risks.information(basis, risks.means(basis)), score)
        except np.linalg.LinAlgError:
            break
        change, height = basis @ step, risks.log_likelihood
        if np.abs(step).max() <= LAST_STEP * np.sqrt(max(weights.mean(), 1)):
            return Climb(gamma + step, True, step, Risks(ties, weights, risks.eta + change))
        if not score @ step > NO_GAIN * weights.mean() and not np.ptp(change[weights > 0]) < STILL_MOVES:
            break
        for share in 0.5 ** np.arange(MOST_HALVINGS):
            if (new := Risks(ties, weights, risks.eta + share * change)).log_likelihood >= height - 1e-11 * abs(height):
                break
        else:
            break
        gamma, risks = gamma + share * step, new
    return Climb(gamma, not len(gamma), step, risks)


def _without_information(ties: Ties, weights: Array, basis: Basis) -> int | None:
    """The first column that varies in no risk set, once the earlier ones are allowed for."""
    risks = Risks(ties, weights, np.zeros(len(weights)))
    information = risks.information(basis.matrix, risks.means(basis.matrix))
    floor = NO_INFORMATION * ties.weights.sum() / weights.sum()
    weak = (k for k in range(len(information)) if np.linalg.eigvalsh(information[: k + 1, : k + 1])[0] < floor)
    return None if np.linalg.eigvalsh(information)[0] >= floor else int(basis.kept[next(weak)])


@dataclass(frozen=True, eq=False)
class _ExactDeletions(Deletions):
    scores: Array

    @property
    def dfbetas(self) -> Array:
        return self.scores @ self.directions

    def largest_dfbetas(self, counted: Array) -> Array:
        return np.abs(self.scores @ (self.directions * counted)).max(axis=1, initial=0) / self.unexplained


@dataclass(frozen=True, eq=False)
class CoxFit(Fit):
    spells: Spells
    pieces: Pieces
    acting: Array
    """Periods by columns, as a mask."""
    last_step: Array | None = field(default=None, kw_only=True)

    @classmethod
    def timed(
        cls, spells: Spells, x: Array, y: Array, family: SingleIndex, weights: Weights, offset: Array | None
    ) -> "CoxFit":
        advice = "Each tied event takes a turn of its own; give the counts as `weights`."
        limits.require_within(total(y, weights.cases), limits.SINGLE_CASE_CELLS // 10, "The table", "events", advice)
        acting = np.ones((len(spells.acting), x.shape[1]), dtype=bool)
        acting[:, : spells.acting.shape[1]] = spells.acting
        empty = Basis(x[:, :0], np.eye(0), np.arange(0), np.eye(0))
        start = cls(
            x, y, family, weights, offset, empty, False, np.zeros(0), spells, Pieces(*spells.pieces(y), len(y)), acting
        )
        return start.refitted(x, acting, weights, cold=True)

    def refitted(
        self, x: Array, acting: Array, weights: Weights, cold: bool = False, pieces: Pieces | None = None
    ) -> Self:
        pieces = pieces or self.pieces
        prior, design, ties = pieces.weights(weights), pieces.design(x, acting), self._ties(pieces, weights)
        known = (
            prior
            * (pieces.sets.last > pieces.sets.first)
            * (0 if cold or not self.converged else self.basis.matrix @ self.gamma)
        )
        while True:
            basis = pieces.basis(design, prior)
            found = _climbed(ties, prior, basis.matrix, self._offset, known @ basis.matrix)
            own = {"basis": basis, "gamma": found.gamma, "converged": found.converged, "last_step": found.step}
            fit = replace(self, x=x, acting=acting, weights=weights, pieces=pieces, **own)  # type: ignore[arg-type]
            vars(fit)["risks"] = found.risks
            is_doubtful = fit.rank and (not found.converged or not 1e-8 < fit.information_ratio < 1)
            if not is_doubtful or (weak := _without_information(ties, prior, basis)) is None:
                return fit
            design = design * (np.arange(x.shape[1]) != weak)

    def on(self, x: Array, cold: bool = False) -> Self:
        """A column that acts in a period keeps it. Copies of one column have theirs in the same order as before."""
        acting, waiting = (
            np.ones((len(self.acting), x.shape[1]), dtype=bool),
            list(np.flatnonzero(~self.acting.all(axis=0))),
        )
        for k in reversed(range(x.shape[1])):
            if same := [old for old in waiting if np.array_equal(self.x[:, old], x[:, k])]:
                acting[:, k] = self.acting[:, same[-1]]
                waiting.remove(same[-1])
        return self.refitted(x, acting, self.weights, cold)

    def plus(self, *columns: Array) -> Self:
        if not (new := [each.reshape(len(each), -1) for each in columns if each.size]):
            return self
        x = appended(self.x, np.hstack(new).astype(float, copy=False))
        return self.refitted(
            x, np.pad(self.acting, ((0, 0), (0, x.shape[1] - self.x.shape[1])), constant_values=True), self.weights
        )

    def under(self, weights: Weights) -> Self:
        return self.refitted(self.x, self.acting, weights)

    def settled(self, family: SingleIndex | None = None) -> Self:
        return self

    def reduced(self, columns: Array) -> Reduced:
        smaller = self.refitted(self.x[:, columns], self.acting[:, columns], self.weights)
        return Reduced(smaller.deviance, smaller.rank)

    def resampled(self, rows: Array, cases: Array) -> Array | None:
        counts = np.bincount(rows, cases, len(self.y))
        again = self.under(replace(self.weights, cases=np.maximum(counts, 1)).keeping(counts > 0))
        return again.coefficients if again.converged and again.rank == self.rank else None

    def _ties(self, pieces: Pieces, weights: Weights) -> Ties:
        cases = None if weights.cases is None else pieces.of_rows(weights.cases)
        return Ties.of(pieces.sets, pieces.weights(weights), cases, self.spells.is_breslow)

    @cached_property
    def _offset(self) -> Array | float:
        return 0.0 if self.offset is None else self.pieces.of_rows(self.offset - self.offset.mean())

    def at(self, gamma: Array) -> Risks:
        return replace(self.risks, eta=self.basis.matrix @ gamma + self._offset)

    @cached_property
    def risks(self) -> Risks:
        eta = self.basis.matrix @ self.gamma + self._offset
        return Risks(self._ties(self.pieces, self.weights), self.pieces.weights(self.weights), eta)

    @cached_property
    def means(self) -> Array:
        """Of the basis, among those at risk at each turn."""
        return self.risks.means(self.basis.matrix)

    @cached_property
    def mean(self) -> Array:
        return np.maximum(self.pieces.by_row(self.risks.expected), 1e-100)

    @cached_property
    def eta(self) -> Array:
        """The logarithm of each row's expected events."""
        return np.log(self.mean)

    @cached_property
    def fixed_eta(self) -> Array:
        return self.x @ (np.nan_to_num(self.coefficients) * self.acting.mean(axis=0)) + (
            0 if self.offset is None else self.offset
        )

    @property
    def score_along(self) -> Array:
        return self.fixed_eta

    @cached_property
    def canonical_order(self) -> Array:
        return np.lexsort((np.argsort(super().canonical_order), self.outcomes))

    @property
    def outcomes(self) -> Array:
        return self.spells.stop * (2 * self.y - 1)

    def limit_of_eta(self, separated: Array) -> Array:
        return self.eta

    @cached_property
    def deviance(self) -> float:
        return -2 * self.risks.log_likelihood

    def null_deviance(self, has_constant: bool) -> float:
        return -2 * self.at(0 * self.gamma).log_likelihood

    @property
    def informative(self) -> int:
        return self.weights.count(self.active & (self.y > 0))

    @cached_property
    def _shares(self) -> Array:
        """A row's information. Its event and its expected events are both estimates of it, and each is noisy alone."""
        return (self.y + self.mean) / 2

    @cached_property
    def row_information(self) -> Array:
        return times(self._shares, self.weights.prior)

    @cached_property
    def residuals(self) -> Array:
        return times((self.y - self.mean) / np.sqrt(self._shares), self.weights.prior, 0.5)

    @property
    def scores(self) -> Array:
        return times(self.y - self.mean, self.weights.prior)

    @property
    def comparable_residuals(self) -> Array:
        return self.y - self.mean

    @cached_property
    def _spectrum(self) -> tuple[Array, Array] | None:
        return self._spectrum_of(self.risks.information(self.basis.matrix, self.means)) if self.rank else None

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        """Each row's score for a weight of 1, and twice its pull; where the information is the identity."""
        at_events, lived = self.risks.parts(self.basis.matrix, self.means)
        at_events -= lived
        lived = linalg.times(self.pieces.by_row(2 * lived + at_events), self.rotation)
        return linalg.times(self.pieces.by_row(at_events), self.rotation), lived

    @property
    def _unit(self) -> Array:
        return np.sqrt(self.row_information) / self._shares / 2

    def whiten(self, columns: Array) -> Array:
        own = self.pieces.of_rows(columns.reshape(len(columns), -1))
        return times(self.pieces.by_row(np.add(*self.risks.parts(own, self.risks.means(own)))), self._unit).reshape(
            columns.shape
        )

    @cached_property
    def q(self) -> Array:
        values, vectors = self._spectrum_of(linalg.weighted_gram(self._parts[1], self._unit**2))
        q = linalg.times(self._parts[1], (vectors / np.sqrt(values)) @ vectors.T)
        return np.multiply(q, self._unit[:, None], out=q)

    @property
    def _row_scores(self) -> Array:
        return times(self._parts[0], self.weights.prior)

    @cached_property
    def _score(self) -> Array:
        return self.risks.scores @ self.basis.matrix @ self.rotation

    def _moments(self, columns: Array) -> tuple[Array, Array, Array]:
        own, risks = self.pieces.of_rows(np.asfortranarray(columns - columns.mean(axis=0))), self.risks
        means = risks.means(own)
        overlap = self.rotation @ risks.between(self.basis.matrix, self.means, own, means)
        information = risks.information(own, means)
        # A column that is the same for all at risk leaves only rounding error.
        is_idle = np.diag(information) < NO_INFORMATION * (risks.weights * risks.expected) @ own**2
        return overlap * ~is_idle, risks.scores @ own * ~is_idle, information * np.outer(~is_idle, ~is_idle)

    def each_added(self, sets: Sequence[Callable[[slice], Array]]) -> list[tuple[Test, Array]]:
        return mapped(lambda columns: self._added(*self._moments(columns(slice(None)))), sets, self.x.size)

    def moved_by(self, columns: Array) -> Array:
        overlap, score, information = self._moments(columns.reshape(len(columns), -1))
        combinations = self._added(overlap, score, information)[1]
        return -self.spread_out(
            self.root @ overlap @ combinations @ (combinations.T @ (score - overlap.T @ self._score))
        )

    def eta_variance(self, rows: Array) -> Array:
        # A column at a time, since only a few rows are wanted.
        columns = (self.risks.parts(self.basis.matrix[:, [k]], self.means[:, [k]]) for k in range(self.rank))
        pulls = np.hstack([self.pieces.by_row(np.add(*each))[rows] for each in columns])
        own = row_norms_squared(pulls @ self.rotation) / (2 * self._shares[rows]) ** 2
        baseline = self.pieces.by_row(self.risks.lived(1 / self.risks.totals) * self.risks.hazards)
        return own + (baseline / self.mean**2)[rows]

    def row_scores(self, directions: Array, residuals: Array) -> RowScores:
        own = super().row_scores(self._row_scores, np.ones(len(self.y)))
        return replace(own, roots=lambda: [self.q])

    def equations(self) -> Equations:
        return replace(super().equations(), n=self.informative)

    def own_estimates(self, description: str) -> Estimates:
        found = (
            super().own_estimates(self.described(description)).citing(*["Efron 1977"] * (not self.spells.is_breslow))
        )
        return replace(found, is_routine=not (description or self.spells.is_breslow))

    def described(self, description: str) -> str:
        return description or f"{'Breslow' if self.spells.is_breslow else 'Efron'}'s method for ties"

    @property
    def deletions(self) -> Deletions:
        own, left = times(self.residuals, self.weights.cases, -0.5), np.where(self.free, 1 - self.leverage, np.nan)
        directions, scores = (
            (self.root / row_norms(self.root)[:, None]).T,
            times(self._row_scores, self.weights.cases, -1),
        )
        return _ExactDeletions(
            self.q, directions, self.weights, own, own, left, self.df_resid, self.df_resid, 1.0, False, scores
        )

    def by_row(self, eta: Array, labels: tuple[str, ...], is_finite: bool) -> dict[str, Any]:
        deviances = np.sign(self.y - self.mean) * np.sqrt(self.unit_deviances)
        return super().by_row(self.eta, labels, is_finite) | {"deviance_residual": deviances}

    def schoenfeld_residuals(self) -> tuple[Array, Array]:
        """The rows with events, and a residual for each column."""
        design, events = self.pieces.design(self.x, self.acting), self.pieces.sets.events
        centred = design - design.mean(axis=0)
        return self.pieces.of_rows(np.arange(len(self.y)))[events], self.risks.schoenfeld(
            centred, self.risks.means(centred)
        )

    def distance_to(self, coefficients: Array) -> float:
        return float(np.linalg.norm(np.linalg.solve(self.root, (coefficients - self.coefficients)[self.basis.kept])))

    def summaries(self, explained: Explained) -> dict[str, float]:
        ranked = concordance(self.pieces.sets, self.risks.eta.round(11), self.risks.weights)[0]
        return super().summaries(explained) | {"concordance": ranked, "events": self.informative}

    def placed(self, x: Array, groups: Groups | Spells | None, coefficients: Array) -> Placed:
        """With the logarithm of the cumulative hazard by the horizon."""
        assert isinstance(groups, Spells)
        baseline = Baseline.of(self.spells, self.x, self.y, self.weights, self.offset, coefficients)
        shift, gradient, variance = baseline.by_the_horizon(x, groups.stratum)
        return Placed(shift, lambda: gradient, lambda: variance)
