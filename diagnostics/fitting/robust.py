"""Other ways than least squares to fit a line. Each takes the ordinary fit and works in its orthonormal basis."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, special

from diagnostics.data.weights import Weights, times, total
from diagnostics.design.dependence import Dependence
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.equations import Equations, RowScores
from diagnostics.fitting.fit import Fit
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import rows_of, weighted_gram
from diagnostics.numerics.ordered import Ordered, median, variance
from diagnostics.runtime.threads import quietly

HUBER_ITERATIONS = 199


class _Standardised:
    """The problem in units of order one, where absolute tolerances make sense. Over the cases, x'x is n I."""

    def __init__(self, fit: Fit) -> None:
        if not fit.is_usable:
            raise DiagnosticsError("A robust fit needs residuals, and this model fits the data exactly.")
        self.fit, self.counts, self.unit = fit, fit.weights.multiplicity, np.sqrt(fit.scale * fit.n)
        self.y = fit.case_residuals / np.sqrt(fit.scale)
        self.x = times(fit.basis.matrix, fit.weights.row_precision, 0.5) * np.sqrt(fit.n)

    def solution(self, coefficients: Array, noise: float, scores: Array, slopes: Array) -> "MEstimate":
        return MEstimate(self, self.fit.gamma + coefficients * self.unit, noise, scores, slopes)


@dataclass(frozen=True, eq=False)
class MEstimate:
    rows: _Standardised
    gamma: Array
    noise: float
    """What stands for the error variance, if the errors are alike in all rows."""
    scores: Array
    slopes: Array
    """Of each case's score."""

    @property
    def coefficients(self) -> Array:
        return self.rows.fit.spread_out(self.rows.fit.basis.transform @ self.gamma)

    @property
    def model_root(self) -> Array:
        fit = self.rows.fit
        return fit.spread_out(fit.basis.transform) * self.rows.unit * np.sqrt(self.noise / fit.n)

    def equations(self) -> Equations:
        fit, x, counts = self.rows.fit, self.rows.x, self.rows.counts
        values, vectors = np.linalg.eigh(weighted_gram(x, times(self.slopes, counts)))
        if not values[0] > 1e-9 * values[-1]:
            raise DiagnosticsError("Too few rows lie near this fit for sandwich errors. Use covariance='bootstrap'.")
        inverse_root, scores = vectors / np.sqrt(values), times(self.scores, counts)
        return replace(
            fit.equations(),
            estimate=self.coefficients,
            root=fit.spread_out(fit.basis.transform @ inverse_root) * self.rows.unit,
            by_row=lambda: RowScores(
                x @ inverse_root,
                scores,
                lambda: scores[:, None],
                lambda: fit.leverage,
                roots=lambda: [times(x @ inverse_root, times(self.slopes, counts), 0.5)],
            ),
            deviance=np.nan,
            scale=self.noise * float(np.average(self.slopes, weights=counts)),
        )


def huber(fit: Fit) -> MEstimate:
    """As statsmodels' RLM, with its weights and scale. In this basis no step needs its singular values."""
    from statsmodels.robust import norms

    rows, norm, coefficients = _Standardised(fit), norms.HuberT(), np.zeros(fit.rank)
    left, counts = rows.y, rows.counts

    def scale_of(residuals: Array) -> float:
        return median(np.abs(residuals), counts) / special.ndtri(0.75)

    for _ in range(HUBER_ITERATIONS):
        if not (scale := scale_of(left)):
            break
        weights = times(norm.weights(left / scale), counts)
        step = np.linalg.lstsq(weighted_gram(rows.x, weights), (weights * left) @ rows.x)[0]
        coefficients = coefficients + step
        left = rows.y - rows.x @ coefficients
        if np.abs(step).max() <= 1e-9:
            break
    scale = scale_of(left)
    z = left / (scale or np.inf)
    slopes = 1.0 * norm.psi_deriv(z)
    if not slopes.any():
        raise DiagnosticsError(
            "Huber's fit passes exactly through most of the rows, so it has no scale. Use more rows."
        )
    # Huber's (1981, section 7.6) variance, with its correction for the number of coefficients.
    slope, scores = np.average(slopes, weights=counts), scale * norm.psi(z)
    correction = 1 + fit.rank / fit.n * variance(slopes, counts) / slope**2
    return rows.solution(
        coefficients, (correction / slope) ** 2 * total(scores**2, counts) / fit.df_resid, scores, slopes
    )


def least_absolute_deviations(fit: Fit) -> MEstimate:
    """The density of the errors at 0 is estimated as statsmodels' QuantReg does, which takes no weights."""
    from statsmodels.regression.quantile_regression import QuantReg, hall_sheather

    rows = _Standardised(fit)
    counts, small = rows.counts, rows.x.size < 1e5
    shares = None if counts is None else counts / counts.mean()
    with quietly():
        model = QuantReg(times(rows.y, shares), times(rows.x, shares))
        coefficients = model.fit(p_tol=1e-8 if small else 1e-4, max_iter=5000 if small else 200).params
        left = rows.y - rows.x @ coefficients
        spread = min(np.sqrt(variance(rows.y, counts)), np.ptp(Ordered.of(left, counts).quantiles([0.25, 0.75])) / 1.34)
        width = 2 * spread * special.ndtri(0.5 + hall_sheather(fit.n, 0.5))
        density = 0.75 * np.maximum(1 - (left / width) ** 2, 0) / width
        noise = 0.25 / np.average(density, weights=counts) ** 2
    return rows.solution(
        coefficients, noise if np.isfinite(noise) else np.nan, np.where(left < 0, -0.5, 0.5), np.nan_to_num(density)
    )


@dataclass(frozen=True, eq=False)
class Autoregression:
    rho: float
    equations: Equations
    innovations: Array


def ar1(fit: Fit, dependence: Dependence) -> Autoregression:
    """Generalised least squares with AR(1) errors (within clusters, if any), by maximum likelihood."""
    time = dependence.times_for("estimator='ar1'")
    cluster = np.zeros(len(fit.y), dtype=int) if dependence.cluster is None else dependence.cluster
    order = np.lexsort((time, cluster))
    follows = np.r_[False, np.diff(cluster[order]) == 0]
    if np.any(follows[1:] & (np.diff(time[order]) == 0)):
        raise DiagnosticsError("estimator='ar1' needs one row at each time. Name the series with `cluster`.")
    data = np.column_stack([fit.whiten(fit.basis.matrix), fit.residuals])[order]
    now, before, first = data[follows], data[np.flatnonzero(follows) - 1], data[~follows]
    cross = now.T @ before
    moments = now.T @ now, cross + cross.T, before.T @ before, first.T @ first

    def minus_log_likelihood(rho: float) -> float:
        gram = moments[0] - rho * moments[1] + rho**2 * moments[2] + (1 - rho**2) * moments[3]
        rss = gram[-1, -1] - gram[-1, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        return fit.n * np.log(max(rss, 1e-300)) - len(first) * np.log(1 - rho**2)

    rho = float(optimize.minimize_scalar(minus_log_likelihood, bounds=(-0.999, 0.999), options={"xatol": 1e-10}).x)
    whitened = data * np.sqrt(1 - rho**2)
    whitened[follows] = now - rho * before
    whitened = whitened[np.argsort(order)]
    gls = Fit.of(whitened[:, :-1], whitened[:, -1], fit.family, False, Weights())
    own, transform = gls.equations(), fit.basis.transform
    estimate, root = fit.spread_out(transform @ (fit.gamma + gls.coefficients)), fit.spread_out(transform @ own.root)
    return Autoregression(rho, replace(own, estimate=estimate, root=root), gls.residuals)


def total_least_squares(x: Array, y: Array, kept: Array, intercept: bool, counts: Array) -> Array:
    """Orthogonal regression: every column is taken to have an error of the same variance, in its own units."""
    slopes, drawn = kept[int(intercept) :], np.flatnonzero(counts > 0)
    data, counts = np.vstack([rows_of(x, drawn).T[slopes], y[drawn]]).T, counts[drawn]
    centre = counts @ data / counts.sum() * intercept
    normal = linalg.eigh(weighted_gram(data - centre, counts), subset_by_index=(0, 0))[1][:, 0]
    estimate = np.full(x.shape[1], np.nan)
    estimate[slopes] = -normal[:-1] / (normal[-1] or np.nan)
    estimate[: int(intercept)] = centre[-1] - estimate[slopes] @ centre[:-1]
    return estimate
