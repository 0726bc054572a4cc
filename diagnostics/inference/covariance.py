"""The kinds of standard error, under the names that `covariance` takes. Conventions are those of R's sandwich."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from diagnostics.design.dependence import Dependence
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.equations import Equations
from diagnostics.fitting.estimates import Estimates
from diagnostics.fitting.estimator import Estimator, Solution
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.problem import Problem
from diagnostics.inference import meat
from diagnostics.numerics.arrays import Array
from diagnostics.text.wording import count

ROBUST = frozenset([Fault.SPREAD, Fault.DISPERSION, Fault.SAMPLING])
BY_CLUSTER = ROBUST | {Fault.CLUSTERS, Fault.TIME_IN_CLUSTERS}


class Covariance(ABC):
    sources: ClassVar[tuple[str, ...]] = ()
    pools: ClassVar[bool] = True
    """Whether it can be repeated over imputations."""

    @property
    @abstractmethod
    def robust_to(self) -> frozenset[Fault]: ...

    @abstractmethod
    def estimates(self, estimator: Estimator, solution: Solution, problem: Problem) -> Estimates: ...

    def refusal(self, outcome: str, family: str) -> str | None:
        """Why it does not hold for a model of this outcome."""
        return None

    @property
    def way_out(self) -> str:
        """What to tell a user whose estimator cannot have these errors."""
        return "omit `covariance`"


class Classical(Covariance):
    """The model's own."""

    robust_to = frozenset[Fault]()

    def estimates(self, estimator: Estimator, solution: Solution, problem: Problem) -> Estimates:
        return solution.own_errors()


class Meat(NamedTuple):
    matrix: Array
    df: float
    method: str


class Sandwich(Covariance):
    @abstractmethod
    def meat(self, equations: Equations, dependence: Dependence) -> Meat: ...

    def root(self, equations: Equations, matrix: Array) -> Array:
        """A square root of the covariance, which keeps the digits that a badly scaled design would lose."""
        values, vectors = np.linalg.eigh(matrix)
        return equations.root @ (vectors * np.sqrt(np.maximum(values, equations.least_meat * equations.scale)))

    def of(self, equations: Equations, dependence: Dependence) -> Estimates:
        matrix, df, method = self.meat(equations, dependence)
        return Estimates.wald(equations.estimate, self.root(equations, matrix), df, method)

    def estimates(self, estimator: Estimator, solution: Solution, problem: Problem) -> Estimates:
        if solution.equations is None:
            raise DiagnosticsError(
                f"There are no sandwich errors for {solution.description}. Use covariance='bootstrap'."
            )
        found = self.of(solution.equations(), problem.dependence)
        return replace(found, method=", with ".join(filter(None, [solution.description, found.method])))


class HC3(Sandwich):
    robust_to, sources = ROBUST, ("MacKinnon and White 1985",)

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        matrix = equations.by_row().squares(equations.weights.cases, 2, equations.scale)
        return Meat(matrix, equations.df, "HC3 robust standard errors")


class Clustered(Sandwich):
    """As sandwich::vcovCL: HC1 for least squares, HC0 otherwise, both times G / (G − 1)."""

    robust_to = BY_CLUSTER

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        # The trials of one row may be related, so with no other cluster each row is one.
        by_row = dependence.cluster is None and equations.weights.trials is not None
        cluster = np.arange(len(equations.x)) if by_row else dependence.clusters_for("covariance='cluster'")
        matrix = equations.small_sample * meat.between_clusters(equations.by_row().scores, cluster, None, True)
        return Meat(matrix, int(cluster.max()), f"cluster-robust standard errors ({cluster.max() + 1:,} clusters)")


class NeweyWest(Sandwich):
    """As sandwich::NeweyWest without prewhitening, and with its adjustment for the sample size."""

    robust_to, sources = ROBUST | {Fault.TIME}, ("Newey and West 1987",)

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        time, rows = dependence.times_for("covariance='newey_west'"), equations.by_row()
        lags = max(meat.newey_west_lags(slopes, equations.x, time) for slopes in rows.slopes().T)
        matrix = meat.over_time(rows.scores, time, lags) * equations.n / max(equations.n - equations.rank, 1)
        return Meat(matrix, equations.df, f"Newey-West standard errors ({count(lags, 'lag')})")


class ByDesign(Sandwich):
    """By linearisation, as survey::svyglm."""

    robust_to, sources = BY_CLUSTER, ("Binder 1983",)

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        if (survey := dependence.survey) is None:
            raise DiagnosticsError("covariance='design' needs `sampling_weights` or `strata`.")
        if (df := survey.df()) < 1:
            raise DiagnosticsError(
                "The rows used leave only one sampling unit in each stratum, so no variance is left."
            )
        deviations, strata = survey.deviations(equations.by_row().scores), survey.strata.max() + 1
        design = count(len(survey.strata), "sampling unit") + (f" in {strata:,} strata" if strata > 1 else "")
        # R gives no p-values once the coefficients outnumber the design's degrees of freedom. Each alone has them all.
        left = df + 1 - equations.rank
        said = "" if left > 0 else f"; tests take all its {count(df, 'degree')} of freedom"
        return Meat(
            deviations.T @ deviations, left if left > 0 else df, f"design-based standard errors ({design}{said})"
        )
