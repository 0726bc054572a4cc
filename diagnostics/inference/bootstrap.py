"""Bootstrap intervals, from resampled rows or, where there are clusters, resampled clusters."""

from dataclasses import replace

import numpy as np

from diagnostics.errors import DiagnosticsError
from diagnostics.fitting import resampling
from diagnostics.fitting.estimates import LEVEL, Estimates
from diagnostics.fitting.estimator import Estimator, Solution
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.problem import Problem
from diagnostics.inference.covariance import BY_CLUSTER, Covariance
from diagnostics.numerics.arrays import Array
from diagnostics.runtime.processes import shared_out

# In a large sample the estimates are as good as normal, and their standard error needs far fewer resamples.
LARGE_DESIGN, FEW_RESAMPLES = 200_000, 199


class Bootstrap(Covariance):
    robust_to = BY_CLUSTER | {Fault.SHAPE}
    sources, pools = ("Efron and Tibshirani 1993",), False

    def estimates(self, estimator: Estimator, solution: Solution, problem: Problem) -> Estimates:
        fit, survey, cluster = solution.fit, problem.dependence.survey, problem.dependence.cluster
        wanted = FEW_RESAMPLES if len(fit.y) * fit.rank > LARGE_DESIGN else estimator.resamples
        if survey:
            draw, units = resampling.of_survey(survey), "sampling units within strata"
        elif cluster is not None:
            draw, units = resampling.of_units(cluster, fit.weights.cases), "clusters"
        else:
            draw, units = resampling.of_rows(fit.canonical_order, fit.weights.cases), "rows"
        known, every = np.isfinite(solution.estimate), np.arange(len(fit.y))

        def refitted(resample: resampling.Resample) -> Array | None:
            drawn = resampling.Subset.holding(every, resample.counts())
            found = estimator.resampled(problem, solution, drawn) if len(drawn.rows) else None
            return found[known] if found is not None and np.isfinite(found[known]).all() else None

        refits = shared_out(
            refitted, resampling.resamples(draw, wanted, problem.spec.seed), "Bootstrapping", fit.x.size
        )
        draws = np.array([each for each in refits if each is not None])
        if len(draws) < 0.8 * wanted:
            raise DiagnosticsError(
                f"The model cannot be fitted to {wanted - len(draws):,} of {wanted:,} bootstrap resamples, "
                "because they lack a rare level or separate the classes."
            )

        def placed(values: Array) -> Array:
            everywhere = np.full((len(known), *values.shape[1:]), np.nan)
            everywhere[known] = values
            return everywhere

        # A survey may have few units, whose number a t interval allows for and a percentile interval does not.
        by_percentiles = wanted > FEW_RESAMPLES and not survey
        kind = "percentile intervals" if by_percentiles else "standard errors"
        said = [solution.description, f"bootstrap {kind} ({len(draws):,} resamples of {units})"]
        root = np.asarray(np.linalg.qr(draws - draws.mean(axis=0), mode="r")).T / np.sqrt(len(draws) - 1)
        df = max(survey.df(), 1) if survey else np.inf
        estimates = Estimates.wald(solution.estimate, placed(root), df, ", with ".join(filter(None, said)))
        if not by_percentiles:
            return estimates
        low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0, method="weibull")
        beyond = np.minimum((draws <= 0).sum(axis=0), (draws >= 0).sum(axis=0))
        p = np.minimum(2 * (beyond + 1) / (len(draws) + 1), 1)
        return replace(estimates, conf_low=placed(low), conf_high=placed(high), p_value=placed(p))
