"""Sandwich covariances, from the fit's orthonormal factor. The conventions are those of R's sandwich package.

Each function returns a square root C of the covariance, C @ C.T, which keeps the digits that a badly scaled
design would lose.
"""

import numpy as np

from diagnostics.arrays import Array
from diagnostics.design.dependence import Dependence, group_sums
from diagnostics.errors import DiagnosticsError
from diagnostics.inherited import Errors
from diagnostics.linalg import row_norms, weighted_gram
from diagnostics.model.fit import Fit
from diagnostics.wording import count

# Nearer to 1, an autocorrelation would ask for more lags than there are rows.
MOST_AUTOCORRELATION = 0.995


def matrix_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


def root_with_its_errors(covariance: Array) -> Array:
    """For a matrix that need not be positive, as with two kinds of cluster: a root that keeps its diagonal."""
    with np.errstate(invalid="ignore"):
        errors = np.sqrt(np.diag(covariance))
    unit = np.where(errors > 0, errors, np.inf)
    root = matrix_root(covariance / np.outer(unit, unit))
    return root * (errors / np.maximum(row_norms(root), 1e-300))[:, None]


def classical(fit: Fit) -> Array:
    return fit.root * np.sqrt(fit.scale)


def hc3(fit: Fit) -> Array:
    # A row that fits itself has no residual to go by, so it is given the common variance.
    variances = np.where(fit.free, fit.adjusted_residuals**2 / np.maximum(1 - fit.leverage, 1e-16), fit.scale)
    return fit.root @ matrix_root(weighted_gram(fit.q, variances))


def _scores(fit: Fit) -> Array:
    return fit.q * fit.residuals[:, None]


def _between(scores: Array, clusters: Array, corrected: bool) -> Array:
    sums = group_sums(scores, clusters)
    return sums.T @ sums * (len(sums) / (len(sums) - 1) if corrected else 1)


def clustered(fit: Fit, clusters: Array) -> Array:
    """As sandwich::vcovCL: HC1 for least squares, HC0 otherwise, both times G / (G − 1)."""
    correction = (fit.n - 1) / fit.df_resid if fit.family.has_scale else 1
    return fit.root @ matrix_root(correction * _between(_scores(fit), clusters, True))


def andrews_bandwidth(scores: Array) -> float:
    """For the Bartlett kernel, from an AR(1) model of each column (Andrews 1991), as sandwich::bwAndrews."""
    now, before = (part - part.mean(axis=0) for part in (scores[1:], scores[:-1]))
    rho = np.sum(now * before, axis=0) / np.maximum(np.sum(before**2, axis=0), 1e-300)
    noise = np.mean((now - rho * before) ** 2, axis=0)
    rho = np.clip(rho, -MOST_AUTOCORRELATION, MOST_AUTOCORRELATION)
    weights = (noise / (noise.max() or 1)) ** 2 / (1 - rho) ** 4
    alpha = weights @ (2 * rho / (1 - rho**2)) ** 2 / (weights.sum() or 1)
    return float(1.1447 * (alpha * len(scores)) ** (1 / 3))


def newey_west_lags(slopes: Array, x: Array, time: Array) -> int:
    """`slopes` are the rows' scores in their linear predictor. Columns count alike, whatever their units."""
    varying = x[:, np.ptp(x, axis=0) > 0]
    columns = varying / np.sqrt(np.mean(varying**2, axis=0)) if varying.size else np.ones((len(x), 1))
    series = group_sums(columns * slopes[:, None], time)
    return int(min(andrews_bandwidth(series), max(len(series) // 3, 1)))


def lags_for(errors: Errors, fit: Fit, dependence: Dependence) -> int:
    if errors.kind != "newey_west" or errors.lags is not None:
        return errors.lags or 0
    return newey_west_lags(fit.whiten(fit.residuals), fit.x, dependence.times_for("covariance='newey_west'"))


def _long_run(series: Array, lags: int, errors: Errors) -> Array:
    from statsmodels.stats import sandwich_covariance as sandwich

    return sandwich.S_hac_simple(series, nlags=lags, weights_func=errors.kernel or sandwich.weights_bartlett)


def newey_west(fit: Fit, time: Array, lags: int | None = None) -> Array:
    """As sandwich::NeweyWest without prewhitening, and with its adjustment for the sample size."""
    errors, dependence = Errors("newey_west", lags=lags), Dependence(time=time)
    middle = from_scores(_scores(fit), errors, dependence, lags_for(errors, fit, dependence))[0]
    return fit.root @ matrix_root(middle) * np.sqrt(fit.n / fit.df_resid)


def from_scores(scores: Array, errors: Errors, dependence: Dependence, lags: int) -> tuple[Array, float, str]:
    """The covariance of the sum of the rows' scores, its degrees of freedom, and its name."""
    if errors.kind == "cluster":
        cluster, corrected = dependence.clusters_for("covariance='cluster'"), errors.for_clusters or not errors.name
        middle, sizes = _between(scores, cluster, corrected), [int(cluster.max()) + 1]
        if dependence.crossed is not None:
            cells = np.unique(cluster * (dependence.crossed.max() + 1) + dependence.crossed, return_inverse=True)[1]
            middle += _between(scores, dependence.crossed, corrected) - _between(scores, cells, corrected)
            sizes.append(int(dependence.crossed.max()) + 1)
        clusters = " by ".join(f"{size:,}" for size in sizes)
        return middle, min(sizes) - 1, f"cluster-robust standard errors ({clusters} clusters)"
    if errors.kind == "newey_west":
        # Rows at one time are summed, after Driscoll and Kraay.
        series = group_sums(scores, dependence.times_for("covariance='newey_west'"))
        return _long_run(series, lags, errors), np.inf, f"Newey-West standard errors ({count(lags, 'lag')})"
    if errors.kind == "panel":
        cluster, time = dependence.clusters_for("This covariance"), dependence.times_for("This covariance")
        cells = np.unique(cluster * (time.max() + 1) + time, return_inverse=True)[1]
        # Zeros between the series keep each lag within its own.
        series = group_sums(scores, cells + lags * cluster)
        name = f"Newey-West standard errors within clusters ({count(lags, 'lag')})"
        return _long_run(series, lags, errors), cluster.max(), name
    if errors.kind not in ("hc", "HC3"):
        raise DiagnosticsError(f"This model cannot have {errors.name or errors.kind} standard errors.")
    rows = scores if dependence.trials is None else group_sums(scores, dependence.trials)
    return rows.T @ rows, np.inf, "HC0 robust standard errors"


def as_fitted(fit: Fit, errors: Errors, dependence: Dependence) -> tuple[Array, float, str]:
    """By the conventions of statsmodels, in which a row of trials is one row."""
    rows = fit.n if dependence.trials is None else int(dependence.trials.max()) + 1
    left, df = rows - fit.rank, np.inf
    if errors.kind == "scaled":
        pearson = fit.residuals
        if dependence.trials is not None:
            pearson = group_sums(pearson, dependence.trials) / np.sqrt(np.bincount(dependence.trials))
        squares = fit.deviance if errors.scale == "deviance" else pearson @ pearson
        root = fit.root * np.sqrt(errors.scale if isinstance(errors.scale, float) else squares / max(left, 1))
    elif errors.jackknife:
        cluster = dependence.clusters_for("This covariance")
        members, df = np.split(np.argsort(cluster), np.cumsum(np.bincount(cluster))[:-1]), cluster.max()
        rests = ((np.eye(fit.rank) - fit.q[own].T @ fit.q[own], fit.residuals[own] @ fit.q[own]) for own in members)
        moves = np.array([np.linalg.lstsq(*rest)[0] for rest in rests])
        moves -= moves.mean(axis=0) * (errors.jackknife == "jk")
        root = fit.root @ matrix_root(moves.T @ moves * (df / (df + 1) if errors.for_clusters else 1))
    else:
        scores = _scores(fit) / np.maximum(1 - fit.leverage[:, None], 1e-16) ** (errors.leverage_power / 2)
        middle, df, _ = from_scores(scores, errors, dependence, errors.lags or 0)
        middle *= (rows - (errors.kind == "cluster")) / max(left, 1) if errors.for_parameters else 1
        if errors.kind == "newey_west" and errors.for_clusters:
            periods = df = dependence.times_for("This covariance").max() + 1
            middle, df = middle * periods / (periods - 1) * (rows - 1) / max(left, 1), periods - 1
        elif errors.kind == "panel" and errors.for_clusters:
            middle *= (df + 1) / df * (rows - 1) / max(left, 1)
        root = (
            root_with_its_errors(fit.root @ middle @ fit.root.T) if errors.crossed else fit.root @ matrix_root(middle)
        )
    df = errors.df or (df if errors.cluster_df and np.isfinite(df) else left)
    return root, df if errors.use_t else np.inf, f"{errors.name} standard errors, as fitted"


def error_ratios(fit: Fit, root: Array) -> Array:
    """Standard errors under `root` over the classical ones, for every design column."""
    return fit.spread_out(row_norms(root)) / fit.std_errors
