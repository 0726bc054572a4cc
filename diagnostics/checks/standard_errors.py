"""Standard errors: can each interval be believed?

Its size is how many times wider an interval should be. What tells that depends on the independent units: clusters,
stretches of a series, or rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import fft

from diagnostics.checks.base import HC3_ERRORS, Proposal, Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, Subject, of_residuals
from diagnostics.checks.consequences import both_errors, reported_errors, shown
from diagnostics.checks.correlation import Series
from diagnostics.checks.grading import ALARM_P, NOTE_P, Grade, Limits, grade
from diagnostics.checks.purpose import NOT_PREDICTION
from diagnostics.checks.trend import differences, still_wanders
from diagnostics.data.weights import at, times
from diagnostics.design.formula import Factor
from diagnostics.fitting.estimates import LEVEL, Estimates
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import Fit
from diagnostics.inference import meat
from diagnostics.inference.covariance import CR0, CR1, HC2, HC3, Clustered
from diagnostics.model.core import Model
from diagnostics.model.grouping import crosses_clusters
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import group_sums, row_norms, summed
from diagnostics.text.wording import agree, count, fixed, listing, p_is

# An interval that is 1.3 times too narrow misses 13% of the time. The ratio is noisy, so less is left alone.
LIMITS = Limits(warn=1.3, fail=2.0)
# Where the ratio follows from the design or from autocorrelations it is steadier. At 1.1 an interval misses 7.5%.
STEADY_LIMITS = Limits(warn=1.1, fail=1.5)
# Degrees of freedom below which two clusters or fewer carry an estimate, and below which its interval is rough.
FEWEST_DF, ROUGH_DF = 1.5, 4.0
FEW_ROWS = 4.0
# In standard errors.
MOST_BY_CHANCE = 3.0
# Where HC2's error, which is unbiased under the model, is this many times the model's own, and under this share of the
# rows carry it, those rows cannot vouch for the model. That warns without further evidence.
DOUBTFUL, LONG_TAILED = 1.7, 0.1
# So does this ratio for HC3, whatever other fault may lie behind it.
BEYOND_BELIEF = 4.0


@dataclass(frozen=True, eq=False)
class Shortfall:
    """For each coefficient. NaN marks one that is not judged."""

    model: Model
    ratios: Array
    carriers: Array
    """How many independent units in effect carry its error."""
    p: Array
    """The evidence that its ratio is above 1; zero where that is a matter of fact."""

    def names(self, chosen: Array) -> list[str]:
        return [self.model.layout.names[k] for k in np.argsort(self.carriers, kind="stable") if chosen[k]]

    def terms(self, chosen: Array) -> tuple[str, ...]:
        return tuple(
            term.name for term in self.model.design.terms if chosen[self.model.layout.of_columns(term.columns)].any()
        )

    def verdict(self, level: Grade, summary: str, worst: int, at_fault: Array | None = None) -> Verdict:
        columns = {"times_too_narrow": self.ratios, "carried_by": self.carriers}
        table = pd.DataFrame(columns, pd.Index(self.model.layout.names, name="term")).dropna(how="all")
        statistics = {"widening": self.ratios[worst], "carriers": self.carriers[worst], "adjusted_p": self.p[worst]}
        terms = () if at_fault is None else self.terms(at_fault)
        return Verdict(
            level, summary, terms, statistics, lambda: {"intervals": table}, size=np.nan_to_num(self.ratios[worst])
        )

    def judged(self, limits: Limits, cause: str, fine: str, excuses: Sequence[str] = ()) -> Verdict:
        """`cause` goes after 'The interval of x should be 1.5 times as wide'."""
        harmful = (self.ratios >= limits.warn) & (self.p < ALARM_P)
        worst = int(np.nanargmax(np.where(harmful | ~harmful.any(), self.ratios, np.nan)))
        name, ratio, p = self.model.layout.names[worst], self.ratios[worst], self.p[worst]
        if ratio < limits.warn:
            return self.verdict(Grade.CLEAR, fine, worst)
        wider = f"{fixed(ratio, 1)} times as wide{cause}"
        if not harmful.any():
            also = f"; that may come from {' or '.join([*excuses, 'chance'])}"
            summary = f"The interval of {name} may need to be {wider}{also}."
            return self.verdict(Grade.UNCERTAIN, summary, worst, self.ratios >= limits.warn)
        others = [each for each in self.names(harmful) if each != name]
        also = f" {agree(others, 'That', 'Those')} of {listing(others, 4)} {agree(others, 'is', 'are')} too narrow too."
        return self.verdict(
            grade(ratio, limits, p),
            f"The interval of {name} should be {wider}{f' ({p_is(p)})' * bool(p)}.{also * bool(others)}",
            worst,
            harmful,
        )


def _judged_mask(model: Model) -> Array:
    """1 for the slopes in question, and NaN for the others, the clusters' own dummies and what has no estimate."""
    nuisance = ~model.in_question[model.layout.columns]
    for term in model.design.terms:
        if term.variables <= {model.spec.cluster, model.spec.second_cluster} and len(term.columns) > 1:
            nuisance[model.layout.of_columns(term.columns)] = True
    return np.where(nuisance | np.isnan(model.estimates.estimate), np.nan, 1.0)


def _margin(estimates: Estimates) -> Array:
    return np.where(estimates.std_error > 0, estimates.conf_high - estimates.estimate, np.nan)


def _in_clusters(model: Model) -> Verdict:
    judged, dependence, is_robust = _judged_mask(model), model.dependence, Fault.CLUSTERS in model.robust_to
    sound, ratios, p = model.estimates, judged.copy(), np.zeros(len(judged))
    if not sound.from_few:
        equations = model.fit.equations()
        sound = Clustered().of(equations, dependence)
        usual = (
            (CR0() if model.is_timed else CR1()).of(equations, dependence) if is_robust else model.fit.own_estimates("")
        )
        # A design's own errors have its degrees of freedom already, and only their fewness is judged.
        ratios *= 1 if dependence.survey and is_robust else _margin(sound) / _margin(usual)
        # Random effects say what the clusters' variance is, so only a larger error counts against them.
        ratios = judged * sound.std_error / usual.std_error if model.is_mixed and not is_robust else ratios
        if not is_robust:
            squares = np.nan_to_num((sound.std_error / np.fmax(usual.std_error, 1e-150)) ** 2 * sound.df)
            p = np.minimum(
                np.array(list(map(tails.chi2_p, squares, np.nan_to_num(sound.df, nan=1)))) * np.nansum(judged), 1
            )
    df = np.nan_to_num(np.broadcast_to(sound.df, len(judged))) * judged
    found, fewest = Shortfall(model, np.where(df < FEWEST_DF, np.nan, ratios), df + 1, p), int(np.nanargmin(df))
    if (hopeless := df < FEWEST_DF).any():
        names = found.names(hopeless)
        summary = (
            f"{listing(names, 4)} {agree(names, 'rests', 'rest')} in effect on one or two values of "
            f"{model.cluster_name}, so an effect cannot be told from the chance differences between clusters. "
            "No kind of standard error can mend that."
        )
        # A rare level of a factor leaves the rest of its term sound.
        is_lost = any(
            not (df[model.layout.of_columns(term.columns)] >= FEWEST_DF).any()
            for term in model.design.terms
            if term.name in found.terms(hopeless)
        )
        alarm = found.verdict(Grade.SEVERE if is_lost else Grade.HARMFUL, summary, fewest, hopeless)
        return replace(alarm, proposals=partial(_adjusting_for_clusters, model, np.isfinite(judged)))
    name, carried = model.layout.names[fewest], f"in effect on {fixed(df[fewest] + 1, 1)} clusters"
    fine = f"Enough clusters carry each estimate: {name} has the fewest, and rests {carried}."
    verdict = found.judged(STEADY_LIMITS if is_robust else LIMITS, ", given the clusters that carry it", fine)
    if verdict.grade is Grade.CLEAR and df[fewest] < ROUGH_DF:
        verdict = found.verdict(
            Grade.REMARK, f"{name} rests {carried}, so its interval is rough.", fewest, df < ROUGH_DF
        )
    text = "Report CR2 cluster-robust errors, whose intervals allow for how few clusters carry each estimate."
    proposal = Proposal("cluster-robust errors", text, {"covariance": "cluster"})
    return replace(verdict, proposals=lambda: [proposal]).with_statistics({"fewest_carriers": df[fewest] + 1})


def _adjusting_for_clusters(model: Model, judged: Array) -> Iterator[Proposal]:
    """As in a trial at a few sites. It holds only if several clusters each compare their own rows, at one time."""
    cluster, spec = model.dependence.clusters_for("This remedy"), model.spec
    if (
        model.groupings
        or spec.order
        or spec.second_cluster
        or spec.is_survey
        or spec.cluster in model.formula.predictors
    ):
        return
    x = model.design.x[:, np.unique(model.layout.columns[judged])]
    within = group_sums((x - (group_sums(x, cluster) / np.bincount(cluster)[:, None])[cluster]) ** 2, cluster)
    varies = within > x.var(axis=0) * np.bincount(cluster)[:, None] / 4
    if (varies.sum(axis=0) >= max(3, len(within) / 2)).all():
        site = Factor.column(str(spec.cluster)).inside("C")
        yield Proposal(
            f"adjusted for {spec.cluster}",
            f"Each predictor varies within the values of {spec.cluster}, so adjust for it instead of clustering by it. "
            "The estimates then hold for these clusters, if their rows are otherwise independent, and not for others.",
            {
                "formula": str(model.formula.with_terms([*model.formula.terms, (site,)])),
                "cluster": None,
                "covariance": None,
            },
        )


def _directions(fit: Fit) -> Array:
    root = np.nan_to_num(fit.spread_out(fit.root))
    return (root / np.maximum(row_norms(root), 1e-300)[:, None]).T


def _pulls(fit: Fit) -> Array:
    """Rows by coefficients: what each residual is multiplied by in each estimate."""
    return fit.q @ _directions(fit)


def _carriers(fit: Fit, heads: Array | None) -> Array:
    directions = _directions(fit)

    def concentration(rows: slice) -> Array:
        shares = np.square(fit.q[rows] @ directions)
        return np.einsum("nk,nk->k", times(shares, at(heads, rows), -1), shares)

    return 1 / np.maximum(summed(concentration, *fit.q.shape), 1e-300)


def _autocorrelations(values: Array, lags: int) -> Array:
    """Of each column, from lag 1."""
    size = fft.next_fast_len(len(values) + lags, real=True)
    products = fft.irfft(np.abs(fft.rfft(values, size, axis=0)) ** 2, size, axis=0)
    return products[1 : lags + 1] / np.maximum(products[0], 1e-300)


def _in_a_series(case: Case) -> Verdict:
    """How much of each variance Bartlett's weights lose, and how noisy the rest is (Lazarus et al. 2018)."""
    model, fit, time = case.model, case.fit, case.model.dependence.times_for("This check")
    series, is_robust = Series.of(fit, model.dependence), Fault.TIME in model.robust_to
    periods, judged = len(series.values), _judged_mask(model) * shown(model)
    width = 1 + is_robust * meat.newey_west_lags(fit.scores, fit.x, time)
    lags = np.arange(1, max(int(np.sqrt(periods) * 2), width) + 1)
    pulls, errors = group_sums(_pulls(fit), time), series.values[:, None]
    if series.p < NOTE_P:
        # A slope that has caught the errors' drift by chance hides it, so as much as chance could give is put back.
        margin = MOST_BY_CHANCE * reported_errors(model)
        caught = np.nan_to_num(np.clip(fit.coefficients, -margin, margin) / fit.std_errors)
        errors = errors + pulls * caught * errors.std()
    of_errors, of_pulls = (_autocorrelations(each, len(lags)) for each in (errors, pulls))
    # A sample autocorrelation is too low by about this much (Kendall 1954).
    first = [np.minimum(each[0] + (1 + 3 * each[0]) / periods, 1) for each in (of_errors, of_pulls)]
    rho = np.clip(first[0] * first[1], 0, meat.MOST_AUTOCORRELATION)
    seen = 1 - 2 * rho * (1 - rho**width) / (width * (1 - rho**2))
    if series.p < NOTE_P:
        # Real series often remember for longer than an AR(1) does.
        kept, whole = (
            1 + 2 * each @ (of_errors * of_pulls) for each in (np.maximum(1 - lags / width, 0), np.ones(len(lags)))
        )
        seen = np.minimum(seen, np.maximum(kept, 1e-3) / np.maximum(whole, 1e-3))
    seen *= 1 - is_robust * width / periods
    # A robust error knows only the periods in which its predictor moves.
    carriers = _carriers(fit, fit.weights.cases) if is_robust else np.full(len(rho), periods)
    quantiles = (
        tails.t_quantile((1 + LEVEL) / 2, df) for df in (np.minimum(1.5 * periods / width, 1.5 * carriers), periods)
    )
    ratios = np.divide(*quantiles) / np.sqrt(seen) * judged
    stretches = np.minimum(periods * (1 - rho) / (1 + rho), carriers) * judged
    found = Shortfall(model, ratios, stretches, np.full(len(rho), 0.0 if is_robust else series.p))
    cause = ", as few independent stretches of the series carry it"
    verdict = found.judged(
        STEADY_LIMITS, cause, "The series is long enough, for its autocorrelation, to give each error."
    )
    return replace(verdict, proposals=partial(_for_a_series, case, is_robust))


def _for_a_series(case: Case, is_robust: bool) -> Iterator[Proposal]:
    if not is_robust:
        yield Proposal("Newey-West errors", "Report Newey-West standard errors.", {"covariance": "newey_west"})
    yield from differences(case.model) if still_wanders(case) else ()
    text = "Fit by generalised least squares with AR(1) errors."
    yield Proposal("GLS with AR(1) errors", text, {"estimator": "ar1", "covariance": None})


def _evidence(fit: Fit, columns: int) -> Array:
    """That the rows which carry each coefficient scatter more than the model says. No single row can supply it."""
    cases = fit.weights.multiplicity
    shares, excess = _pulls(fit)[:, :columns] ** 2, (fit.adjusted_residuals**2 / fit.scale - 1) * fit.free
    squares = times(shares**2, cases, -1)
    variance = np.maximum(excess**2 @ squares, max(np.average(excess**2, weights=cases), 1) * squares.sum(axis=0))
    return tails.two_sided_p(np.maximum(excess @ shares, 0) / np.sqrt(np.maximum(variance, 1e-300))) / 2


def _robust_ratios(fit: Fit, model: Model, sandwich: HC3) -> Array:
    classical, robust = both_errors(fit, sandwich, model.dependence)
    return robust.std_error / classical.std_error


def _by_rows(case: Case) -> Verdict:
    model, fit, judged = case.model, case.fit, _judged_mask(case.model)
    is_robust = Fault.SPREAD in model.robust_to
    carriers = judged * _carriers(fit, fit.weights.cases if is_robust else fit.weights.heads)
    ratios, p = judged.copy(), np.ones(len(judged))
    ratios *= 1 if is_robust else _robust_ratios(fit, model, HC3())
    if np.nanmax(ratios) >= LIMITS.warn and case.adjusted.is_usable:
        # A curve or a bad row inflates robust errors too, but has its own alarm, and needs its own remedy.
        adjusted = case.adjusted.settled(fit.family)
        p = np.clip(_evidence(adjusted, len(judged)) * np.nansum(judged) * model.siblings, 1e-300, 1)
        is_gross = np.minimum(*(_robust_ratios(each, model, HC2())[: len(p)] for each in (fit, adjusted))) >= DOUBTFUL
        is_gross |= ratios >= BEYOND_BELIEF
        p[is_gross & (carriers < LONG_TAILED * fit.n) & (p >= ALARM_P)] = 0
    found, fewest = Shortfall(model, ratios, carriers, p), int(np.nanargmin(carriers))
    fine = (
        "The errors allow for any spread"
        if is_robust
        else f"No robust error is over {fixed(np.nanmax(ratios))} times the model's own"
    )
    name, carried = model.layout.names[fewest], f"in effect on {count(round(carriers[fewest]), 'row')}"
    verdict = found.judged(
        LIMITS, ", by its robust error", f"{fine}, and each estimate rests {carried} or more.", case.allowances()
    )
    if verdict.is_alarm and not verdict.statistics["adjusted_p"]:
        verdict = replace(verdict, grade=Grade.HARMFUL)
    if verdict.grade is Grade.CLEAR and carriers[fewest] < FEW_ROWS:
        summary = f"{name} rests {carried}, so its interval holds only if they scatter as the others do."
        verdict = found.verdict(Grade.REMARK, summary, fewest, carriers < FEW_ROWS)
    statistics = {"fewest_carriers": carriers[fewest]}
    return replace(verdict, proposals=lambda: [HC3_ERRORS]).with_statistics(statistics)


def _of_case(case: Case) -> Verdict:
    model = case.model
    if np.isnan(_judged_mask(model)).all():
        return skipped("No slope has a finite estimate.")
    is_series = model.dependence.time is not None and model.innovations is None and model.dependence.time.max() > 5
    return _in_a_series(case) if is_series else _by_rows(case)


def examine(subject: Subject) -> Verdict:
    model = subject.model
    if model.without_errors:
        return skipped(model.without_errors)
    if np.isnan(model.estimates.root).all() or np.isnan(_judged_mask(model)).all():
        return skipped("No slope has a standard error.")
    if crosses_clusters(model.design.groups, model.dependence):
        return skipped(
            "With crossed groups no robust error can be had, so the errors stand or fall with the random part."
        )
    return of_residuals(_of_case)(subject) if model.dependence.cluster is None else _in_clusters(model)


CHECK = Check(
    "Standard errors",
    "some intervals and p-values cannot be believed",
    examine,
    methods="each interval against a robust one, and by the number of independent units that carry it",
    captions={
        "intervals": "How many times wider each interval should be, and the rows, clusters or stretches of time that "
        "in effect carry it."
    },
    follows_the_fit=False,
    to_predict=NOT_PREDICTION,
    needs_all_rows=True,
)
