"""The errors of a model that the user fitted with statsmodels, by its own conventions, for any refit."""

from dataclasses import dataclass

import numpy as np

from diagnostics.data.inherited import Errors
from diagnostics.design.dependence import Dependence
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.equations import Equations, RowScores
from diagnostics.fitting.faults import Fault
from diagnostics.inference import meat
from diagnostics.inference.covariance import BY_CLUSTER, ROBUST, Meat, Sandwich
from diagnostics.numerics.arrays import Array

_ROBUST_TO = {
    "scaled": frozenset([Fault.DISPERSION]),
    "hc": ROBUST,
    "cluster": BY_CLUSTER,
    "newey_west": ROBUST | {Fault.TIME, Fault.TIME_IN_CLUSTERS},
    "panel": ROBUST | {Fault.TIME_IN_CLUSTERS},
}


@dataclass(frozen=True)
class AsFitted(Sandwich):
    errors: Errors

    @property
    def robust_to(self) -> frozenset[Fault]:
        if isinstance(self.errors.scale, float):
            return frozenset([Fault.KNOWN_SCALE] if self.errors.outcome else [])
        return _ROBUST_TO[self.errors.kind] | frozenset([Fault.CROSSED_CLUSTERS] if self.errors.crossed else [])

    @property
    def way_out(self) -> str:
        return f"to give up the fitted model's {self.errors.name} errors, add covariance='classical'"

    def refusal(self, outcome: str, family: str) -> str | None:
        if self.errors.outcome in (None, (outcome, family)):
            return None
        held = f"The fitted model's scale of {self.errors.scale} holds only for its own outcome and family"
        return f"{held}; {self.way_out}."

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        errors, left = self.errors, max(equations.n - equations.rank, 1)
        matrix, df = self._uncorrected(equations, dependence)
        if errors.for_parameters and not errors.jackknife:
            matrix = matrix * (equations.n - (errors.kind == "cluster")) / left
        if errors.for_clusters and errors.kind in ("newey_west", "panel"):
            df = dependence.times_for("This covariance").max() if errors.kind == "newey_west" else df
            matrix = matrix * (df + 1) / df * (equations.n - 1) / left
        df = errors.df or (df if errors.cluster_df and np.isfinite(df) else left)
        return Meat(matrix, df if errors.use_t else np.inf, f"{errors.name} standard errors, as fitted")

    def _uncorrected(self, equations: Equations, dependence: Dependence) -> tuple[Array, float]:
        errors, lags = self.errors, self.errors.lags or 0
        match errors.kind:
            case "scaled":
                return np.eye(equations.root.shape[1]) * self._scale(equations), np.inf
            case "hc":
                return equations.by_row().squares(equations.weights.cases, errors.leverage_power), np.inf
            case "newey_west":
                time = dependence.times_for("This covariance")
                return meat.over_time(equations.by_row().scores, time, lags, errors.kernel), np.inf
            case "panel":
                time = meat.times_within_clusters(dependence, lags)
                matrix = meat.over_time(equations.by_row().scores, time, lags, errors.kernel)
                return matrix, dependence.clusters_for("This covariance").max()
        cluster, crossed = dependence.clusters_for("This covariance"), dependence.crossed
        if errors.jackknife:
            return self._jackknife(equations.by_row(), cluster), cluster.max()
        matrix = meat.between_clusters(equations.by_row().scores, cluster, crossed, errors.for_clusters)
        return matrix, min(each.max() for each in (cluster, crossed) if each is not None)

    def _scale(self, equations: Equations) -> float:
        if np.isnan(equations.deviance) and self.errors.scale != 1:
            raise DiagnosticsError(f"This fit cannot have {self.errors.name} errors; {self.way_out}.")
        if isinstance(self.errors.scale, float):
            return self.errors.scale
        squares = equations.deviance if self.errors.scale == "deviance" else np.sum(equations.by_row().residuals ** 2)
        return squares / max(equations.n - equations.rank, 1)

    def _jackknife(self, rows: RowScores, cluster: Array) -> Array:
        members, q = np.split(np.argsort(cluster), np.cumsum(np.bincount(cluster))[:-1]), rows.directions
        rests = ((np.eye(q.shape[1]) - q[own].T @ q[own], rows.residuals[own] @ q[own]) for own in members)
        moves = np.array([np.linalg.lstsq(*rest)[0] for rest in rests])
        moves -= moves.mean(axis=0) * (self.errors.jackknife == "jk")
        return moves.T @ moves * (1 - 1 / len(members) if self.errors.for_clusters else 1)
