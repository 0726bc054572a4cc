"""The kinds of standard error, under the names that `covariance` takes. Conventions are those of R's sandwich."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from diagnostics.data.weights import times
from diagnostics.design.dependence import Dependence
from diagnostics.errors import DiagnosticsError
from diagnostics.fitting.equations import Equations
from diagnostics.fitting.estimates import Estimates
from diagnostics.fitting.estimator import Estimator, Solution
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.problem import Problem
from diagnostics.inference import meat
from diagnostics.inference.clusters import ClusterScores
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


# With fewer, CR0's intervals take Bell and McCaffrey's degrees of freedom.
FEW_CLUSTERS = 100


class Meat(NamedTuple):
    matrix: Array
    df: float | Array
    method: str
    from_few: bool = False


class Sandwich(Covariance):
    @abstractmethod
    def meat(self, equations: Equations, dependence: Dependence) -> Meat: ...

    def of(self, equations: Equations, dependence: Dependence) -> Estimates:
        if not equations.root.size:
            # Separation has left no slope, and there is no intercept.
            return Estimates.wald(equations.estimate, np.full((len(equations.root), 1), np.nan), np.nan, "no errors")
        matrix, df, method, from_few = self.meat(equations, dependence)
        # A square root of the covariance keeps the digits that a badly scaled design would lose.
        values, vectors = np.linalg.eigh(matrix)
        root = equations.root @ (vectors * np.sqrt(np.maximum(values, equations.least_meat * equations.scale)))
        if dependence.crossed is not None and values[0] < -1e-9 * values[-1] and not equations.least_meat:
            # Two kinds of cluster need not give a covariance. Each variance is kept, unless it is negative.
            bread = np.nan_to_num(equations.root)
            variances = np.sum(bread @ matrix * bread, axis=1)
            df = np.where(variances > 0, df, np.nan)
            root *= np.sqrt(np.maximum(variances, 0) / np.maximum(np.sum(root**2, axis=1), 1e-300))[:, None]
        return replace(Estimates.wald(equations.estimate, root, df, method), from_few=from_few)

    def estimates(self, estimator: Estimator, solution: Solution, problem: Problem) -> Estimates:
        if solution.equations is None:
            raise DiagnosticsError(
                f"There are no sandwich errors for {solution.description}. Use covariance='bootstrap'."
            )
        found = self.of(solution.equations(), problem.dependence)
        return replace(found, method=", with ".join(filter(None, [solution.description, found.method])))


class HC3(Sandwich):
    robust_to = ROBUST
    sources: ClassVar[tuple[str, ...]] = ("MacKinnon and White 1985",)
    leverage_power = 2

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        matrix = equations.by_row().squares(equations.weights.cases, self.leverage_power, equations.scale)
        matrix = matrix * (1 if self.leverage_power else equations.n / max(equations.n - equations.rank, 1))
        return Meat(matrix, equations.df, f"HC{self.leverage_power + 1} robust standard errors")


class HC3PL(HC3):
    """Each coefficient has as many degrees of freedom as rows carry it, by their partial leverages."""

    sources = (*HC3.sources, "Kranz 2024")

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        shares = sum((block @ np.nan_to_num(equations.root).T) ** 2 for block in equations.by_row().information())
        shares = shares / np.maximum(np.sum(shares, axis=0), 1e-300)
        carriers = 1 / np.maximum(times(shares**2, equations.weights.cases, -1).sum(axis=0), 1e-300)
        method = "HC3 robust standard errors, with degrees of freedom from partial leverages"
        return Meat(super().meat(equations, dependence).matrix, np.clip(carriers - 1, 1, equations.df), method)


class HC2(HC3):
    leverage_power = 1


class HC1(HC3):
    leverage_power = 0


def _clusters(equations: Equations, dependence: Dependence) -> tuple[Array, str]:
    """And their number in words. The trials of one row may be related, so with no other cluster each row is one."""
    by_row = dependence.cluster is None and equations.weights.trials is not None
    cluster = np.arange(len(equations.x)) if by_row else dependence.clusters_for("A clustered covariance")
    sizes = " and ".join(f"{each.max() + 1:,}" for each in (cluster, dependence.crossed) if each is not None)
    return cluster, f"{sizes} clusters"


class CR1(Sandwich):
    """As sandwich::vcovCL: HC1 for least squares, HC0 otherwise, both times G / (G − 1)."""

    robust_to = BY_CLUSTER

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        (cluster, said), crossed = _clusters(equations, dependence), dependence.crossed
        every = [each for each in (cluster, crossed) if each is not None]
        factor = equations.for_clusters(*every) if equations.for_clusters else equations.small_sample
        matrix = factor * meat.between_clusters(equations.by_row().scores, cluster, crossed, True)
        df = min(int(each.max()) for each in every)
        return Meat(matrix, df, f"CR1 cluster-robust standard errors ({said})")


class CR0(CR1):
    """With no correction, as coxph. Without clusters, each case is one."""

    sources = ("Lin and Wei 1989",)

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        if dependence.cluster is None:
            return Meat(equations.by_row().squares(equations.weights.cases), equations.df, "robust standard errors")
        (cluster, said), crossed = _clusters(equations, dependence), dependence.crossed
        steps = min(int(each.max()) for each in (cluster, crossed) if each is not None)
        df = Clustered().meat(equations, dependence).df if steps < FEW_CLUSTERS else steps
        matrix = meat.between_clusters(equations.by_row().scores, cluster, crossed, False)
        return Meat(matrix, df, f"CR0 cluster-robust standard errors ({said})")


class Clustered(Sandwich):
    """CR2, with Bell and McCaffrey's degrees of freedom, as estimatr::lm_robust."""

    robust_to, sources = BY_CLUSTER, ("Bell and McCaffrey 2002",)

    def meat(self, equations: Equations, dependence: Dependence) -> Meat:
        (cluster, said), rows, every_df = _clusters(equations, dependence), equations.by_row(), []

        def one_way(groups: Array) -> Array:
            scores = ClusterScores.of(rows, groups)
            if groups is cluster or groups is dependence.crossed:
                every_df.append(scores.df(equations.root))
            return scores.meat()

        matrix = meat.in_both_ways(one_way, cluster, dependence.crossed)
        return Meat(matrix, np.min(every_df, axis=0), f"CR2 cluster-robust standard errors ({said})", from_few=True)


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
