"""The wild cluster bootstrap of t, with the null hypothesis imposed (Cameron, Gelbach and Miller 2008).

Each resample is one step on the clusters' scores (Kline and Santos 2012), which for least squares is the exact refit.
Its t is then a ratio of polynomials in the hypothesis, so an interval costs no further resamples (Roodman et al. 2019).
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import optimize

from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.estimates import LEVEL, Estimates
from diagnostics.fitting.estimator import Estimator, Solution
from diagnostics.fitting.problem import Problem
from diagnostics.inference.clusters import ClusterScores
from diagnostics.inference.covariance import CR1
from diagnostics.numerics.arrays import Array

RESAMPLES, MOST_CLUSTERS = 9999, 1000
# Signs alone give few clusters too few distinct resamples, so those get Webb's (2023) six values.
FEWEST_FOR_SIGNS = 12
WEBB = np.sqrt([0.5, 1, 1.5, 0.5, 1, 1.5]) * np.repeat([-1, 1], 3)
# In standard errors. An interval that is still open this far out has no end.
FARTHEST = 1e6


def multipliers(clusters: int, seed: int) -> Array:
    """Resamples by clusters: every one that there is, if they are few enough."""
    values = np.array([-1.0, 1.0]) if clusters >= FEWEST_FOR_SIGNS else WEBB
    if len(values) ** clusters <= RESAMPLES:
        return np.array(list(product(values, repeat=clusters)))
    return np.random.default_rng(seed).choice(values, (RESAMPLES, clusters))


def _p_value_of(scores: ClusterScores, contrast: Array, drawn: Array) -> Callable[[float], float]:
    """As a function of the estimate less the hypothesis."""
    pulls = scores.pulls(contrast)
    # The scores under the hypothesis are the first of these, plus that gap times the second.
    parts = scores.sums, pulls / (contrast @ contrast)
    moves = [drawn @ (part @ contrast) for part in parts]
    a, b = (drawn * (part @ contrast) - (drawn @ part) @ pulls.T for part in parts)
    aa, ab, bb = (np.einsum("bg,bg->b", *pair) for pair in ((a, a), (a, b), (b, b)))
    observed = np.sum((scores.sums @ contrast) ** 2)

    def p_value(gap: float) -> float:
        # The sample itself is among the resamples, and rounding must not decide whether it counts.
        as_large = (moves[0] + gap * moves[1]) ** 2 * observed >= gap**2 * (aa + 2 * gap * ab + gap**2 * bb) * (
            1 - 1e-9
        )
        return max(int(as_large.sum()), 1) / len(drawn)

    return p_value


def _reach(p_value: Callable[[float], float], error: float) -> float:
    """The gap, of this error's sign, at which the hypothesis is first rejected."""
    far = 1.0
    while p_value(far * error) > 1 - LEVEL:
        if (far := 2 * far) > FARTHEST:
            return error * np.inf
    return error * optimize.bisect(lambda t: 1 if p_value(t * error) > 1 - LEVEL else -1, 0, far, xtol=1e-8)


class Wild(CR1):
    sources, pools = ("Cameron et al. 2008",), False

    def estimates(self, estimator: Estimator, solution: Solution, problem: Problem) -> Estimates:
        cluster = problem.dependence.clusters_for("covariance='wild'")
        if problem.dependence.crossed is not None or cluster.max() >= MOST_CLUSTERS:
            raise DiagnosticsError(
                f"The wild bootstrap is for one kind of cluster, and up to {MOST_CLUSTERS:,} of them. "
                "Use covariance='cluster'."
            )
        plain = super().estimates(estimator, solution, problem)
        assert solution.equations
        equations = solution.equations()
        scores, drawn = (
            ClusterScores.of(equations.by_row(), cluster),
            multipliers(int(cluster.max()) + 1, problem.spec.seed),
        )
        # A seed must give each cluster the same draws whatever it is called.
        drawn = drawn[:, np.argsort(np.argsort(np.round(np.sum(scores.sums**2, axis=1) / equations.scale, 9)))]
        df = np.where(plain.std_error > 0, scores.df(equations.root), np.nan)
        p, low, high = np.full((3, len(df)), np.nan)
        for k in np.flatnonzero(np.isfinite(df)):
            p_value, estimate, error = (
                _p_value_of(scores, scores.padded(equations.root[k]), drawn),
                plain.estimate[k],
                plain.std_error[k],
            )
            p[k], low[k], high[k] = p_value(estimate), *(estimate - _reach(p_value, side * error) for side in (1, -1))
        method = f"{plain.method} and wild bootstrap tests and intervals ({len(drawn):,} resamples)"
        return replace(plain, df=df, p_value=p, conf_low=low, conf_high=high, method=method, from_few=True)
