"""Ridge, lasso and elastic net, with glmnet's objective on standardised columns.

That objective is deviance / 2n + λ ((1 − α) ‖β‖² / 2 + α ‖β‖₁), with a linear outcome standardised too. Each
reweighted least-squares step is reduced to its cross-products, from which scikit-learn solves it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.fit import Fit
from diagnostics.fitting.resampling import Fold, Subset, folds_of_cases, folds_of_rows
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import rows_of, summed, weighted_gram
from diagnostics.numerics.ordered import variance
from diagnostics.runtime.processes import shared_out
from diagnostics.runtime.threads import quietly

PENALTIES, FOLDS = 30, 5
MOST_SWEEPS = 1000
MOST_STEPS, LAST_STEP, LONG_STEP = 40, 3e-8, 0.2


@dataclass(frozen=True, eq=False)
class Tuned:
    penalties: Array
    path: Array
    """Penalties by design columns, in the user's units."""
    loss: Array
    """Cross-validated mean deviance at each penalty."""
    loss_error: Array

    @property
    def penalty(self) -> float:
        return float(self.penalties[self.best])

    @property
    def best(self) -> int:
        return int(np.argmin(self.loss))


class _Objective:
    """The deviance on some rows, with columns standardised on those rows alone."""

    def __init__(self, fit: Fit, subset: Subset) -> None:
        subset = subset.in_order()
        rows, prior = subset.rows, subset.weights(fit.weights).prior
        self.family, self.first, self.y, self.z = fit.family, int(fit.intercept), fit.y[rows], rows_of(fit.x, rows)
        self.shares = np.full(len(rows), 1 / len(rows)) if prior is None else prior / prior.sum()
        self.offset = np.zeros(len(rows)) if fit.offset is None else fit.offset[rows]
        spread = np.sqrt(variance(self.y - self.offset, subset.weights(fit.weights).multiplicity))
        self.unit = float(spread or 1) if fit.is_least_squares else 1.0
        slopes = self.z[:, self.first :]
        self.centre = self.shares @ slopes * self.first
        slopes -= self.centre
        self.spread = np.sqrt(self.shares @ slopes**2)
        self.spread[self.spread <= 1e-12 * np.abs(self.centre)] = np.inf
        slopes /= self.spread

    def start(self) -> Array:
        beta, (low, high) = np.zeros(self.z.shape[1]), self.family.link.limits
        mean = np.clip(self.shares @ self.y, low + 1e-9 * np.isfinite(low) * (self.y.max() or 1), high - 1e-9)
        beta[: self.first] = self.family.link.predictor(mean) - self.shares @ self.offset
        return beta

    def score(self, beta: Array) -> Array:
        def part(rows: slice) -> Array:
            return (
                self.shares[rows] * self.family.score(self.y[rows], self.z[rows] @ beta + self.offset[rows])
            ) @ self.z[rows]

        return summed(part, *self.z.shape)

    def information(self, beta: Array) -> Array:
        """As observed. The expected information can be so far below it that the steps swing for ever."""
        with np.errstate(over="ignore"):
            return weighted_gram(self.z, self.shares * self.family.derivatives(self.y, self.z @ beta + self.offset)[1])

    def downhill(self, before: Array, beta: Array, penalty: float, share: float) -> Array:
        """The step to `beta`, halved until it lowers the objective."""

        def height(at: Array) -> float:
            slopes, deviances = at[self.first :], self.family.unit_deviance(self.y, self.z @ at + self.offset)
            return float(
                self.shares @ deviances / 2
                + penalty * ((1 - share) * slopes @ slopes / 2 + share * np.abs(slopes).sum())
            )

        start, trials = height(before), (before + (beta - before) / 2**k for k in range(30))
        return next((trial for trial in trials if height(trial) <= start), before)

    def in_own_units(self, beta: Array) -> Array:
        slopes = beta[self.first :] / self.spread
        return np.r_[beta[: self.first] - slopes @ self.centre, slopes]


class _Quadratic:
    """The objective under a fixed information. The intercept is not penalised, so it is profiled out."""

    def __init__(self, objective: _Objective, beta: Array) -> None:
        self.first, self.unit, self.gram = objective.first, objective.unit, objective.information(beta)
        first, gram = self.first, self.gram
        self.tilt = gram[:first, first:] / gram[0, 0]
        self.inner = np.ascontiguousarray(gram[first:, first:] - gram[first:, :first] @ self.tilt)
        self._ridge: tuple[float, Any] | None = None

    def minimum(self, beta: Array, score: Array, penalty: float, share: float) -> Array:
        first, target = self.first, self.gram @ beta + score
        pull = target[first:] - target[:first] @ self.tilt
        slopes = self._with_lasso(pull, beta[first:], penalty, share) if share else self._by_ridge(pull, penalty)
        return np.r_[target[:first] / self.gram[0, 0] - self.tilt @ slopes, slopes]

    def _by_ridge(self, pull: Array, penalty: float) -> Array:
        if self._ridge is None or self._ridge[0] != penalty:
            self._ridge = penalty, linalg.lu_factor(self.inner + penalty * np.eye(len(pull)), check_finite=False)
        return linalg.lu_solve(self._ridge[1], pull, check_finite=False)

    @cached_property
    def _root(self) -> Array:
        jitter = 1e-12 * (self.gram.diagonal().max() or 1) * np.eye(len(self.inner))
        return np.asfortranarray(linalg.cholesky(self.inner + jitter, check_finite=False))

    def _with_lasso(self, pull: Array, start: Array, penalty: float, share: float) -> Array:
        from sklearn.linear_model import enet_path, lars_path_gram

        pull, start, width = pull / self.unit, start / self.unit, len(pull)
        # A square design with these cross-products is the same least-squares problem as all the rows.
        y = linalg.solve_triangular(self._root, pull, trans="T", check_finite=False)
        with quietly():
            _, found, _, (sweeps,) = enet_path(
                self._root,
                y,
                l1_ratio=share,
                alphas=[penalty / width],
                precompute=self.inner,
                Xy=pull,
                coef_init=start,
                check_input=False,
                tol=1e-13 * max(1.0, 2 * abs(float(pull @ start))) / max(y @ y, 1e-300),
                max_iter=MOST_SWEEPS,
                return_n_iter=True,
            )
            if sweeps < MOST_SWEEPS:
                return self.unit * found.ravel()
            # Coordinate descent crawls between columns that are nearly alike, and least-angle regression does not.
            inner = self.inner + penalty * (1 - share) * np.eye(len(pull))
            exact = lars_path_gram(
                pull,
                inner,
                n_samples=1,
                alpha_min=penalty * share,
                method="lasso",
                max_iter=10 * len(pull),
                return_path=False,
            )[2]
        return self.unit * min(
            found.ravel(),
            exact,
            key=lambda at: float(at @ inner @ at / 2 - pull @ at + penalty * share * np.abs(at).sum()),
        )


def penalty_path(fit: Fit, rows: Subset, share: float, penalties: Array | None = None) -> tuple[Array, Array]:
    """The penalties, largest first, and the coefficients at each."""
    objective = _Objective(fit, rows)
    beta = objective.start()
    quadratic, score = _Quadratic(objective, beta), objective.score(beta)
    if penalties is None:
        largest = np.abs(score[objective.first :]).max() / objective.unit
        penalties = max(largest, 1e-9) * np.geomspace(1 / max(share, 0.002), 1e-4, PENALTIES)
    path = []
    for penalty in penalties:
        moved = np.inf
        for _ in range(MOST_STEPS):
            before, beta = beta, quadratic.minimum(beta, score, penalty, share)
            if fit.is_least_squares:
                score = score - quadratic.gram @ (beta - before)
                break
            # Measured in the predictions, which settle even where columns are too alike for their coefficients to.
            earlier, moved = (
                moved,
                np.sqrt(abs((beta - before) @ quadratic.gram @ (beta - before)) / quadratic.gram.diagonal().max()),
            )
            beta = objective.downhill(before, beta, penalty, share) if moved > LONG_STEP else beta
            score = objective.score(beta)
            if moved < LAST_STEP:
                break
            # The information costs many times what the score does, so it is kept while the steps shrink quickly.
            if moved > min(earlier / 30, LONG_STEP):
                quadratic = _Quadratic(objective, beta)
        path.append(objective.in_own_units(beta))
    return penalties, np.array(path)


def tune(fit: Fit, share: float, seed: int, groups: Array | None) -> Tuned:
    """Chooses the penalty by cross-validation, with related rows kept in one fold. `share` is the lasso's part."""
    if fit.x.shape[1] == fit.intercept:
        raise DiagnosticsError("A penalised fit needs a predictor.")
    rows, rng = fit.canonical_order[fit.active[fit.canonical_order]], np.random.default_rng(seed)
    if groups is not None and len(np.unique(groups)) > 1:
        folds = folds_of_rows(rows, rng.permutation(groups.max() + 1)[groups[rows]] % FOLDS)
    elif fit.weights.cases is not None:
        folds = folds_of_cases(rows, fit.weights.cases, np.full(FOLDS, 1 / FOLDS), rng)
    else:
        # The rows are in order of the outcome, so dealing each run of five to different folds stratifies them.
        runs = rng.permuted(np.tile(np.arange(FOLDS), (len(rows) // FOLDS + 1, 1)), axis=1)
        folds = folds_of_rows(rows, runs.ravel()[: len(rows)])
    penalties, path = penalty_path(fit, Subset(rows), share)

    def loss_in(fold: Fold) -> list[float]:
        train, test = fold[0], fold[1].in_order()
        if len(train.rows) < 2 or np.ptp(fit.y[train.rows]) == 0:
            raise DiagnosticsError("There are too few rows, or too few in one class, to choose a penalty.")
        offset, weights = 0 if fit.offset is None else fit.offset[test.rows], test.weights(fit.weights).prior
        etas = penalty_path(fit, train, share, penalties)[1] @ rows_of(fit.x, test.rows).T + offset
        return [np.average(fit.family.unit_deviance(fit.y[test.rows], eta), weights=weights) for eta in etas]

    losses = shared_out(loss_in, folds, "Tuning the penalty", fit.x.size)
    return Tuned(penalties, path, np.mean(losses, axis=0), np.std(losses, axis=0, ddof=1) / np.sqrt(len(losses)))
