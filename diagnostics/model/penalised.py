"""Ridge, lasso and elastic net, with glmnet's objective on standardised columns.

That objective is deviance / 2n + λ ((1 − α) ‖β‖² / 2 + α ‖β‖₁), with a linear outcome standardised too. Each
reweighted least-squares step is reduced to a small triangular problem, which scikit-learn solves.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from diagnostics.arrays import Array
from diagnostics.errors import DiagnosticsError
from diagnostics.linalg import weighted_gram
from diagnostics.model.covariance import matrix_root
from diagnostics.model.estimates import Estimates
from diagnostics.model.fit import Fit
from diagnostics.wording import number

L1_SHARES = {"ridge": 0.0, "elastic_net": 0.5, "lasso": 1.0}
PENALTIES, FOLDS = 30, 5


@dataclass(frozen=True, eq=False)
class Tuned:
    penalties: Array
    path: Array
    """Penalties by design columns, in the user's units."""
    loss: Array
    """Cross-validated mean deviance at each penalty."""
    loss_error: Array

    @property
    def best(self) -> int:
        return int(np.argmin(self.loss))


def penalty_path(fit: Fit, rows: Array, share: float, penalties: Array | None = None) -> tuple[Array, Array]:
    """The penalties, largest first, and the coefficients at each. Scaling is learnt from `rows` alone."""
    from sklearn.linear_model import enet_path

    family, first, x, y = fit.family, int(fit.intercept), fit.x[rows], fit.y[rows]
    prior = np.ones(len(y)) if fit.prior is None else fit.prior[rows] / fit.prior[rows].mean()
    offset = np.zeros(len(y)) if fit.offset is None else fit.offset[rows]
    centre = np.average(x[:, first:], axis=0, weights=prior) * first
    spread = np.sqrt(np.average((x[:, first:] - centre) ** 2, axis=0, weights=prior))
    spread[spread <= 1e-12 * np.abs(centre)] = np.inf
    z = np.column_stack([x[:, :first], (x[:, first:] - centre) / spread])
    unit = float(y.std() or 1) if family.has_scale else 1.0
    beta = np.zeros(z.shape[1])
    beta[:first] = (
        family.link(np.clip(np.average(y, weights=prior), *((-np.inf, np.inf) if family.has_scale else (1e-9, np.inf))))
        - offset.mean()
    )

    def quadratic() -> tuple[Array, Array]:
        eta = z @ beta + offset
        working = family.working_weights(eta)
        weights = np.ones(len(y)) if working is None else working
        gram = weighted_gram(z, weights * prior) / len(y)
        return gram, gram @ beta + z.T @ (prior * np.sqrt(weights) * family.pearson(y, eta)) / len(y)

    gram, target = quadratic()
    if penalties is None:
        largest = np.abs(target[first:] - gram[first:] @ beta).max() / unit
        penalties = max(largest, 1e-9) * np.geomspace(1 / max(share, 0.002), 1e-4, PENALTIES)
    path = []
    for penalty in penalties:
        for _ in range(25):
            # The intercept is not penalised, so it is profiled out.
            tilt = gram[:first, first:] / gram[0, 0]
            inner, pull = gram[first:, first:] - gram[first:, :first] @ tilt, target[first:] - target[:first] @ tilt
            inner = inner + penalty * (1 - share) * np.eye(len(inner))
            if share == 0:
                slopes = np.linalg.solve(inner, pull)
            else:
                root = matrix_root(inner).T
                with warnings.catch_warnings(action="ignore"):
                    slopes = (
                        unit
                        * enet_path(
                            root,
                            np.linalg.lstsq(root.T, pull)[0] / unit,
                            l1_ratio=1.0,
                            alphas=[penalty * share / len(root)],
                            coef_init=beta[first:] / unit,
                            precompute=False,
                            tol=1e-10,
                            max_iter=5000,
                        )[1].ravel()
                    )
            before, beta = beta, np.r_[target[:first] / gram[0, 0] - tilt @ slopes, slopes]
            if family.has_scale:
                break
            gram, target = quadratic()
            if np.abs(beta - before).max() < 1e-4:
                break
        path.append(np.r_[beta[:first] - (beta[first:] / spread) @ centre, beta[first:] / spread])
    return penalties, np.array(path)


def tune(fit: Fit, kind: str, seed: int, groups: Array | None) -> Tuned:
    """Chooses the penalty by cross-validation, with related rows kept in one fold."""
    if fit.x.shape[1] == fit.intercept:
        raise DiagnosticsError("A penalised fit needs a predictor.")
    rows = fit.canonical_order[fit.active[fit.canonical_order]]
    rng = np.random.default_rng(seed)
    if groups is None or len(np.unique(groups)) < 2:
        # The rows are in order of the outcome, so dealing each run of five to different folds stratifies them.
        fold = rng.permuted(np.tile(np.arange(FOLDS), (len(rows) // FOLDS + 1, 1)), axis=1).ravel()[: len(rows)]
    else:
        fold = rng.permutation(groups.max() + 1)[groups[rows]] % FOLDS
    penalties, path = penalty_path(fit, rows, L1_SHARES[kind])
    losses = []
    for k in np.unique(fold):
        train, test = rows[fold != k], rows[fold == k]
        if len(train) < 2 or np.ptp(fit.y[train]) == 0:
            raise DiagnosticsError("There are too few rows, or too few in one class, to choose a penalty.")
        offset = 0 if fit.offset is None else fit.offset[test]
        weights = None if fit.prior is None else fit.prior[test]
        etas = penalty_path(fit, train, L1_SHARES[kind], penalties)[1] @ fit.x[test].T + offset
        losses.append([np.average(fit.family.unit_deviance(fit.y[test], eta), weights=weights) for eta in etas])
    return Tuned(penalties, path, np.mean(losses, axis=0), np.std(losses, axis=0, ddof=1) / np.sqrt(len(losses)))


def penalised(fit: Fit, kind: str, seed: int, groups: Array | None) -> Estimates:
    tuned = tune(fit, kind, seed, groups)
    penalty, estimate = float(tuned.penalties[tuned.best]), tuned.path[tuned.best]
    name = {"ridge": "ridge regression", "lasso": "the lasso", "elastic_net": "the elastic net"}[kind]
    # The estimates are biased on purpose, so standard errors would mislead.
    method = f"{name} (penalty {number(penalty)}, by cross-validation), which gives no intervals"
    details = {"penalty": penalty, "tuned": tuned}
    return Estimates.wald(estimate, np.full((len(estimate), 1), np.nan), np.inf, method, details=details)
