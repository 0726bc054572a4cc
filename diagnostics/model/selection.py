"""Stepwise selection of whole terms, which never keeps an interaction without its parts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.encoding import Term
from diagnostics.errors import DiagnosticsError
from diagnostics.linalg import orthonormalise
from diagnostics.model.fit import Fit
from diagnostics.model.joint import JointFit
from diagnostics.model.separation import classes_overlap
from diagnostics.model.solving import Problem, point_estimates
from diagnostics.spec import Spec

Terms = frozenset[Term]
# Moves are ranked by a quadratic approximation; those within this much of the best are then fitted exactly.
CLOSE_CALL, MOST_EXACT_FITS = 3.0, 4
INNER_FOLDS = 5
AFTER_SELECTION = (
    "The terms were selected on these data, so their p-values are too small and their intervals too narrow."
)


@dataclass(frozen=True)
class Step:
    move: str
    term: str
    score: float
    terms: int


@dataclass(frozen=True)
class Search:
    terms: tuple[Term, ...]
    steps: tuple[Step, ...]


def columns_of(problem: Problem, terms: Terms | tuple[Term, ...]) -> list[int]:
    return sorted([0] * problem.design.intercept + [column for term in terms for column in term.columns])


class _Scorer:
    def __init__(self, problem: Problem, spec: Spec) -> None:
        self.problem = replace(problem, spec=replace(spec, estimator="ml"))
        self.criterion, self.seed = spec.select, spec.seed
        self.price = np.log(len(problem.y)) if spec.select == "bic" else 2.0
        self.full = self.problem.fit()
        self.exact_scores: dict[Terms, float] = {}

    @cached_property
    def _quadratic(self) -> Array | None:
        """Rows whose residual sum of squares, in the chosen coefficients, is the rise in deviance near the full fit."""
        full = self.full
        if isinstance(full, JointFit):
            if not full.is_finite:
                return None
            to_theta = np.linalg.inv(full.problem.transform @ full.inverse_root())
            rows = full.spread_out(to_theta.T).T
            return None if np.isnan(rows).any() else np.column_stack([rows, rows @ full.coefficients])
        if not classes_overlap(full):
            return None
        rows = full.q.T @ full.whiten(full.x)
        return np.column_stack([rows, rows @ np.nan_to_num(full.coefficients)])

    def approximate(self, terms: Terms) -> float:
        """Exact for least squares."""
        assert self._quadratic is not None
        chosen = self._quadratic[:, self.problem.layout.of_columns(columns_of(self.problem, terms))]
        basis = orthonormalise(chosen, None, False).matrix if chosen.size else chosen
        left = self._quadratic[:, -1] - basis @ (basis.T @ self._quadratic[:, -1])
        return self._information(self.full.deviance + float(left @ left), basis.shape[1])

    def approximate_moves(self, chosen: Terms, moves: list[Term]) -> dict[Terms, float]:
        """The same for every move from `chosen`, from one factorisation."""
        assert self._quadratic is not None
        layout, target = self.problem.layout, self._quadratic[:, -1]
        own = layout.of_columns(columns_of(self.problem, chosen))
        basis = orthonormalise(self._quadratic[:, own], None, False)
        if len(basis.kept) < len(own) or self.full.rank < len(layout.names):
            return {chosen ^ {term}: self.approximate(chosen ^ {term}) for term in moves}
        fitted = basis.matrix.T @ target
        left = self._quadratic - basis.matrix @ (basis.matrix.T @ self._quadratic)
        deviance, scores = self.full.deviance + float(left[:, -1] @ left[:, -1]), {}
        for term in moves:
            columns, sign = layout.of_columns(term.columns), -1 if term in chosen else 1
            span = basis.transform[np.searchsorted(own, columns)].T if term in chosen else left[:, columns]
            change = np.linalg.qr(span)[0].T @ (fitted if term in chosen else left[:, -1])
            scores[chosen ^ {term}] = self._information(
                deviance - sign * float(change @ change), len(own) + sign * len(columns)
            )
        return scores

    def _information(self, deviance: float, rank: int) -> float:
        n = len(self.problem.y)
        return (
            n * np.log(max(deviance, 1e-300) / n) if self.problem.family.has_scale else deviance
        ) + self.price * rank

    def exact(self, terms: Terms) -> float:
        if terms not in self.exact_scores:
            self.exact_scores[terms] = self._cross_validated(terms) if self.criterion == "cv" else self._fitted(terms)
        return self.exact_scores[terms]

    def _fitted(self, terms: Terms) -> float:
        if self.problem.family.has_scale:
            return self.approximate(terms)
        columns, full = columns_of(self.problem, terms), self.full
        # As in R's stepAIC, a negative binomial keeps the dispersion of the full model.
        fit = (
            full.on(full.x[:, columns], cold=self._quadratic is None)
            if isinstance(full, Fit)
            else self.problem.only(columns).fit()
        )
        return self._information(fit.deviance, fit.rank)

    @cached_property
    def _folds(self) -> Array:
        blocks, n = self.problem.dependence.blocks, len(self.problem.y)
        units = np.arange(n) if blocks is None or len(np.unique(blocks)) < 2 else blocks
        # Copies of a row in a bootstrap sample must share a fold.
        units = units if self.problem.rows is None or blocks is not None else self.problem.rows
        return np.random.default_rng(self.seed).permutation(units.max() + 1)[units] % INNER_FOLDS

    def _cross_validated(self, terms: Terms) -> float:
        problem, total = self.problem.only(columns_of(self.problem, terms)), 0.0
        for fold in np.unique(self._folds):
            train, test = (problem.take(np.flatnonzero(side)) for side in (self._folds != fold, self._folds == fold))
            eta = problem.layout.predictors(test.x, point_estimates(train, train.fit()), test.offset)
            if isinstance(self.full, Fit):
                total += float(
                    np.sum(self.full.family.unit_deviance(test.y, eta) * (1 if test.prior is None else test.prior))
                )
            else:
                own = problem.family.mean(eta)[np.arange(len(test.y)), test.y.astype(int)]
                total -= 2 * float(np.log(np.maximum(own, 1e-15)).sum())
        return total / len(problem.y)

    def best(self, chosen: Terms, moves: list[Term]) -> Terms:
        options = [chosen ^ {term} for term in moves]
        if self.criterion != "cv" and self._quadratic is not None:
            rough = self.approximate_moves(chosen, moves)
            lowest = min(rough.values())
            # Far from the full model the approximation is coarser, so more moves get their exact fit.
            slack = CLOSE_CALL + 0.2 * (max(rough.values()) - lowest) * (
                lowest > self._information(self.full.deviance, self.full.rank) + 10
            )
            close = sorted((terms for terms in options if rough[terms] <= lowest + slack), key=rough.__getitem__)
            options = close[: 1 if self.problem.family.has_scale else MOST_EXACT_FITS]
        return min(options, key=self.exact)


def search(problem: Problem, spec: Spec) -> Search:
    every = problem.design.terms
    if not problem.design.intercept:
        raise DiagnosticsError("Selection needs a model with an intercept.")
    scorer = _Scorer(problem, spec)

    factors = {term: frozenset(term.factors) for term in every}
    parts = {term: {other for other in every if factors[other] < factors[term]} for term in every}
    chosen: Terms = frozenset() if spec.direction == "forward" else frozenset(every)
    steps = [Step("start", "", scorer.exact(chosen), len(chosen))]
    while True:
        needed = set().union(*(parts[term] for term in chosen))
        drops = [term for term in every if term in chosen and term not in needed]
        adds = [term for term in every if term not in chosen and parts[term] <= chosen]
        moves = {"forward": adds, "backward": drops, "both": drops + adds}[spec.direction]
        if not moves:
            break
        best = scorer.best(chosen, moves)
        if not scorer.exact(best) < steps[-1].score - 1e-9 * abs(steps[-1].score):
            break
        (term,) = best ^ chosen
        chosen = best
        steps.append(Step("add" if term in best else "drop", term.name, scorer.exact(best), len(best)))
    return Search(tuple(term for term in every if term in chosen), tuple(steps))
