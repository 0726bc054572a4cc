"""What selection minimises: AIC, BIC or the cross-validated deviance."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from diagnostics.data.weights import total
from diagnostics.design.encoding import Term
from diagnostics.fitting.estimator import Estimator
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.joint import JointFit
from diagnostics.fitting.problem import Problem
from diagnostics.fitting.resampling import Subset, folds_of_cases, folds_of_rows
from diagnostics.fitting.separation import classes_overlap
from diagnostics.fitting.submodels import Submodels
from diagnostics.fitting.sweep import Sweep
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import aliasing, orthonormalise
from diagnostics.runtime.processes import shared_out

Terms = frozenset[Term]
# Moves are ranked by a quadratic approximation; those within this much of the best are then fitted exactly.
CLOSE_CALL, MOST_EXACT_FITS = 3.0, 4
INNER_FOLDS = 5


def columns_of(problem: Problem, terms: Terms | tuple[Term, ...]) -> list[int]:
    return sorted([0] * problem.design.intercept + [column for term in terms for column in term.columns])


class _Scorer(ABC):
    """A criterion, at the terms chosen so far and at those one move away. Lower is better."""

    def __init__(self, problem: Problem, chosen: Terms) -> None:
        self.problem, self.chosen = problem, chosen
        self.full = problem.fit()
        self.is_least_squares = isinstance(self.full, Fit) and self.full.is_least_squares
        self.usable = np.flatnonzero(~self._never_estimable())
        own = {term: problem.layout.of_columns(term.columns) for term in problem.design.terms}
        self.places = {term: np.flatnonzero(np.isin(self.usable, each)).tolist() for term, each in own.items()}
        self.sweeps: list[Sweep] = []

    def _never_estimable(self) -> Array:
        """A mask of the coefficients that are aliased within their own term, as that of a level without rows is."""
        lost, design = np.zeros(len(self.problem.layout.names), dtype=bool), self.problem.design
        for column, partners in aliasing(self.full.basis).items() if isinstance(self.full, Fit) else ():
            lost[column] = {design.term_of(int(other)) for other in partners if other} <= {design.term_of(column)}
        return lost

    def _sweep(self, rows: Array, held_out: Array | None = None) -> Sweep:
        """At the chosen terms. The rows have a column for each coefficient, and last the outcome."""
        wanted = np.r_[self.usable, -1]
        inside = np.isin(self.usable, self.problem.layout.of_columns(columns_of(self.problem, self.chosen)))
        return Sweep(
            rows[:, wanted], np.flatnonzero(inside).tolist(), None if held_out is None else held_out[:, wanted]
        )

    def _can_sweep(self, sweeps: list[Sweep]) -> bool:
        return all(sweep.has_full_rank for sweep in sweeps) and all(self.places.values())

    def move(self, term: Term) -> None:
        self.chosen ^= {term}
        for sweep in self.sweeps:
            sweep.toggle(self.places[term])

    @abstractmethod
    def exact(self, terms: Terms) -> float: ...

    @abstractmethod
    def scores(self, moves: list[Term]) -> dict[Term, float]:
        """Of at least the best move."""


class ByInformation(_Scorer):
    """AIC or BIC. Beyond least squares, a dispersion is that of the model with every term, as in QAIC."""

    def __init__(self, problem: Problem, chosen: Terms) -> None:
        super().__init__(problem, chosen)
        self.price = np.log(self.full.n) if problem.spec.select == "bic" else 2.0
        self.quadratic = self._quadratic()
        sweeps = [] if self.quadratic is None else [self._sweep(self.quadratic)]
        self.sweeps = sweeps if self._can_sweep(sweeps) else []
        steady = self.sweeps and self.sweeps[0].is_stable and not self.is_least_squares
        self.submodels = Submodels.of(self.full) if steady else None
        self.position = None if self.submodels is None else self.submodels.centre

    def _quadratic(self) -> Array | None:
        """Rows whose residual sum of squares, in the chosen coefficients, is the rise in deviance near the full fit."""
        full = self.full
        if isinstance(full, JointFit):
            if not full.is_finite:
                return None
            to_theta = np.linalg.inv(full.coordinates.transform @ full.inverse_root)
            rows = full.spread_out(to_theta.T).T
            return None if np.isnan(rows).any() else np.column_stack([rows, rows @ full.coefficients])
        assert isinstance(full, Fit)
        if not classes_overlap(full):
            return None
        rows = full.q.T @ full.whiten(full.x)
        return np.column_stack([rows, rows @ np.nan_to_num(full.coefficients)])

    def _criterion(self, deviance: Any, rank: Any) -> Any:
        n = self.full.n
        misfit = (
            n * np.log(np.maximum(deviance, 1e-300) / n)
            if self.is_least_squares
            else deviance / max(self.full.scale, 1e-300)
        )
        return misfit + self.price * rank

    def _approximate(self, terms: Terms) -> float:
        """Exact for least squares."""
        assert self.quadratic is not None
        chosen = self.quadratic[:, self.problem.layout.of_columns(columns_of(self.problem, terms))]
        basis = orthonormalise(chosen, None, False).matrix
        left = self.quadratic[:, -1] - basis @ (basis.T @ self.quadratic[:, -1])
        return float(self._criterion(self.full.deviance + float(left @ left), basis.shape[1]))

    def exact(self, terms: Terms) -> float:
        if self.is_least_squares:
            return self._approximate(terms)
        columns, full = columns_of(self.problem, terms), self.full
        # As in R's stepAIC, a negative binomial keeps the dispersion of the full model.
        fit = (
            full.on(full.x[:, columns], cold=self.quadratic is None)
            if isinstance(full, Fit)
            else self.problem.narrowed(columns).fit()
        )
        return float(self._criterion(fit.deviance, fit.rank))

    def _ranks(self, moves: list[Term]) -> Array:
        changes = [len(self.places[term]) * (-1 if term in self.chosen else 1) for term in moves]
        return self.sweeps[0].inside.sum() + np.array(changes)

    def _rough(self, moves: list[Term]) -> Array:
        if not self.sweeps:
            return np.array([self._approximate(self.chosen ^ {term}) for term in moves])
        rises = self.sweeps[0].squares_after([self.places[term] for term in moves])[0]
        return np.asarray(self._criterion(self.full.deviance + rises, self._ranks(moves)))

    def scores(self, moves: list[Term]) -> dict[Term, float]:
        if self.quadratic is None:
            return {term: self.exact(self.chosen ^ {term}) for term in moves}
        rough = self._rough(moves)
        if self.is_least_squares:
            return dict(zip(moves, rough.tolist(), strict=True))
        # Far from the full model the approximation is coarser, so more moves get their exact fit.
        is_far = rough.min() > self._criterion(self.full.deviance, self.full.rank) + 10
        reach = rough.min() + CLOSE_CALL + 0.2 * np.ptp(rough) * is_far
        close = [moves[k] for k in np.argsort(rough, kind="stable")[:MOST_EXACT_FITS] if rough[k] <= reach]
        found = self._together(close)
        return {term: found[term] if term in found else self.exact(self.chosen ^ {term}) for term in close}

    def _together(self, moves: list[Term]) -> dict[Term, float]:
        """The exact scores of those moves that need no fit of their own."""
        if self.submodels is None or self.position is None:
            return {}
        deviances, positions = self.submodels.fitted(
            self.position,
            len(moves),
            lambda vectors, which: self.sweeps[0].projected(vectors, [self.places[moves[k]] for k in which]),
        )
        scores = self._criterion(deviances, self._ranks(moves))
        if np.isfinite(scores).any():
            self.position = positions[np.nanargmin(scores)]
        return {term: float(score) for term, score in zip(moves, scores, strict=True) if np.isfinite(score)}


class ByCrossValidation(_Scorer):
    """The mean deviance of held-out rows."""

    def __init__(self, problem: Problem, chosen: Terms) -> None:
        super().__init__(problem, chosen)
        blocks, rng, every = (
            problem.dependence.blocks,
            np.random.default_rng(problem.spec.seed),
            np.arange(len(problem.y)),
        )
        units = every if blocks is None or len(np.unique(blocks)) < 2 else blocks
        # Copies of a row in a bootstrap sample must share a fold.
        units = units if problem.rows is None or blocks is not None else problem.rows
        if blocks is None and problem.weights.cases is not None:
            self.pairs = folds_of_cases(every, problem.weights.cases, np.full(INNER_FOLDS, 1 / INNER_FOLDS), rng)
        else:
            self.pairs = folds_of_rows(every, rng.permutation(units.max() + 1)[units] % INNER_FOLDS)
        if self.is_least_squares and len(self.usable) == problem.x.shape[1] and len(self.pairs) > 1:
            sweeps = [self._sweep(*map(self._triangle, pair)) for pair in self.pairs]
            self.sweeps = sweeps if self._can_sweep(sweeps) and all(each.is_stable for each in sweeps) else []

    def _triangle(self, rows: Subset) -> Array:
        """A few rows that have the same sums of squares as these."""
        some = self.problem.take(rows)
        return orthonormalise(
            np.vstack([some.x.T, some.y - (0 if some.offset is None else some.offset)]).T, some.weights.prior, True
        ).triangle

    def exact(self, terms: Terms) -> float:
        problem, deviance = self.problem.narrowed(columns_of(self.problem, terms)), 0.0
        for pair in self.pairs:
            train, test = map(problem.take, pair)
            eta = problem.layout.predictors(test.x, Estimator().coefficients(train, train.fit()), test.offset)
            deviance += total(self.full.family.unit_deviance(test.y, eta), test.weights.prior)
        return deviance / self.full.n

    def scores(self, moves: list[Term]) -> dict[Term, float]:
        if self.sweeps:
            squares = [sweep.squares_after([self.places[term] for term in moves])[1] for sweep in self.sweeps]
            scores = (np.sum(squares, axis=0) / self.full.n).tolist()
        else:
            options = [self.chosen ^ {term} for term in moves]
            scores = shared_out(self.exact, options, "Trying each term", self.problem.x.size)
        return dict(zip(moves, scores, strict=True))
