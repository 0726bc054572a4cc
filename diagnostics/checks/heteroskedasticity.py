"""Constant variance: is the residual spread the same everywhere?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.checks.base import Proposal, Verdict, adjusted_for, robust_errors, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, assuming, of_residuals
from diagnostics.checks.consequences import ErrorComparison, both_errors
from diagnostics.checks.grading import ALARM_P, Grade, Limits, grade, rules_out, short_of_alarm
from diagnostics.checks.purpose import through_errors
from diagnostics.checks.transforms import outcome_transforms
from diagnostics.data.weights import Weights, at, times
from diagnostics.families.base import Assumption
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.faults import Fault
from diagnostics.fitting.fit import FITTED, Fit
from diagnostics.fitting.spread import FEWEST_ROWS, Pattern
from diagnostics.inference.covariance import HC3
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.linalg import orthonormalise
from diagnostics.text.wording import count, fixed, listing, p_is, percent

# The widest residual spread over the narrowest, along one variable.
WARN_RATIO, HARMFUL_RATIO = 1.5, 3.0
# Robust over classical standard errors.
WARN_ERROR_RATIO, FAIL_ERROR_RATIO = 1.3, 1.5
LIMITS = Limits(WARN_RATIO, FAIL_ERROR_RATIO)


def _koenker(fit: Fit, orthonormal: Array) -> Test:
    """n R² of the squared residuals on orthonormal columns that span a constant."""
    squares, counts = fit.case_residuals[fit.active] ** 2, at(fit.weights.multiplicity, fit.active)
    squares = times(squares - np.average(squares, weights=counts), counts, 0.5)
    whole = float(squares @ squares)
    explained = float(np.sum((orthonormal.T @ squares) ** 2))
    return Test(fit.n * explained / whole if whole > 0 else 0.0, orthonormal.shape[1] - 1)


def _with_constant(fit: Fit, columns: Array) -> Array:
    counts, own = at(fit.weights.multiplicity, fit.active), columns.T if fit.active.all() else columns.T[:, fit.active]
    return times(orthonormalise(np.vstack([np.ones(own.shape[1]), own]).T, counts, True).matrix, counts, 0.5)


def breusch_pagan(fit: Fit) -> Test:
    """Koenker's studentised version on the model's own columns, as lmtest::bptest.

    With weights it tests the weighted residuals, which are the ones that should have equal variance. bptest does not.
    """
    return _koenker(
        fit,
        fit.q
        if fit.intercept and fit.weights.prior is None and not fit.variance_parameters
        else _with_constant(fit, fit.x),
    )


def white(fit: Fit) -> Test:
    """The short form of White's test: on the fitted values and their squares."""
    eta = fit.fixed_eta
    z = (eta - eta.mean()) / (eta.std() or 1) if fit.rank > fit.intercept else 0 * eta
    return _koenker(fit, _with_constant(fit, np.array([z, z * z]).T))


def examine(case: Case) -> Verdict:
    fit, model = case.fit, case.model
    if model.parameters == 0:
        return skipped("The model has no predictor along which the spread could change.")
    koenker, whites, robust = breusch_pagan(fit), white(fit), ErrorComparison(model, HC3())
    spread = case.spread
    harmful = [pattern for pattern in spread.found if pattern.p < ALARM_P and pattern.ratio >= WARN_RATIO]
    # Several modest patterns, or one that meets the remote rows, can still put the standard errors out.
    evident = [pattern for pattern in spread.found[:1] if pattern.p < ALARM_P and not harmful]
    if evident:
        classical, hc3 = (each.std_error for each in both_errors(case.adjusted, HC3(), model.dependence))
        harmful = evident if np.nanmax(hc3 / classical) >= WARN_ERROR_RATIO else []
    worst = harmful[0] if harmful else next(iter(spread.scanned), None)
    ratios = robust.ratios
    verdict = partial(
        Verdict,
        statistics={
            "spread_ratio": worst.ratio if worst else np.nan,
            "adjusted_p": worst.p if worst else np.nan,
            "breusch_pagan_statistic": koenker.chi2,
            "breusch_pagan_df": koenker.df,
            "breusch_pagan_p": koenker.p,
            "white_statistic": whites.chi2,
            "white_p": whites.p,
            "largest_error_ratio": np.nanmax(ratios),
            "rows": fit.n,
        },
        tables=lambda: {"spread": _spread_table(case), "robust_errors": robust.table()},
        proposals=partial(_proposals, case),
    )
    if worst is None:
        if not case.adjusted.is_usable:
            return verdict(
                Grade.SKIPPED, "Apart from a curve or a few rows, the model fits exactly; no spread is left."
            )
        cause = f"{count(fit.n, 'row')} are" if fit.weights.count(fit.free) < FEWEST_ROWS else "the groups are"
        return verdict(Grade.TOO_FEW, f"The spread cannot be judged: {cause} too few to tell.")
    the_spread = adjusted_for(case.allowances(), "the residual spread")
    # A spread that rises evenly to HARMFUL_RATIO has this variance on the log scale.
    signal = spread.information / fit.weights.inefficiency * np.log(HARMFUL_RATIO) ** 2 / 12
    ruled_out = all(rules_out(each.chi2, len(each.log_spread) - 1, signal) for each in spread.scanned)
    size, p = (max(worst.ratio, WARN_RATIO), worst.p) if harmful else (worst.ratio, short_of_alarm(worst.p))
    level = grade(size, LIMITS, p, ruled_out, severity=np.nanmax(ratios))
    if level.is_alarm:
        others = [pattern.axis.name for pattern in harmful[1:]]
        also = f", and also varies with {listing(others, limit=3)}" if others else ""
        effect, coverage = robust.in_words("Robust"), _worst_coverage(worst, fit.weights)
        intervals = f"; a 95% prediction interval covers only {percent(coverage)} where the spread is widest"
        summary = (
            f"{the_spread} is {fixed(worst.ratio, 1)} times larger {_where(worst)} ({p_is(worst.p)}){also}. "
            f"{effect.text}{intervals * (not model.outcome.is_zero_or_one)}."
        )
        named = [pattern.axis for pattern in harmful if pattern.axis.name != FITTED]
        named = named or [p.axis for p in spread.scanned if p.p < ALARM_P and p.ratio >= WARN_RATIO]
        terms = tuple(term.name for axis in named for term in axis.terms)
        alarm = verdict(level, summary, terms, size=worst.ratio).allowed_for(model.allowance(Fault.SPREAD))
        return alarm.with_statistics({**effect.statistics, "coverage_where_widest": coverage})
    seen = f"{fixed(worst.ratio)} times larger {_where(worst)} ({p_is(worst.p)})"
    summaries = {
        Grade.SLIGHT: f"{the_spread} is {seen}, which is too little to matter.",
        Grade.UNCERTAIN: f"{the_spread} may be {seen}; the evidence is too weak to be sure.",
        Grade.TOO_FEW: f"{adjusted_for(case.allowances(), 'no change')} in spread is detected ({p_is(worst.p)}), but "
        f"{count(fit.n, 'row')} are too few to rule out a harmful one.",
        Grade.CLEAR: f"{the_spread} is even along every predictor ({p_is(worst.p)}).",
    }
    return verdict(level, summaries[level])


def _where(pattern: Pattern) -> str:
    name, widest, narrowest = pattern.axis.name, pattern.log_spread.argmax(), pattern.log_spread.argmin()
    if not pattern.axis.is_continuous:
        return f"where {name} is {pattern.names[widest]} than where it is {pattern.names[narrowest]}"
    places = [
        ("low", "middling", "high")[int(np.digitize(pattern.scores[k], (-0.6, 0.6)))] for k in (widest, narrowest)
    ]
    subject = "fitted values" if name == FITTED else f"values of {name}"
    if places[0] == places[1]:
        return f"at some {subject} than at others"
    return f"at {places[0]} {subject} than at {places[1]} ones"


def _worst_coverage(pattern: Pattern, weights: Weights) -> float:
    spread = np.exp(pattern.log_spread)
    common = np.sqrt(np.average(pattern.bins.by_row(spread) ** 2, weights=weights.multiplicity))
    return float(2 * special.ndtr(1.96 * common / spread.max()) - 1)


def _spread_table(case: Case) -> pd.DataFrame:
    patterns = case.spread.scanned
    return pd.DataFrame(
        {"spread_ratio": [pattern.ratio for pattern in patterns], "adjusted_p": [pattern.p for pattern in patterns]},
        index=pd.Index([pattern.axis.name for pattern in patterns], name="along"),
    )


def _proposals(case: Case) -> Iterator[Proposal]:
    yield (errors := robust_errors(case.model))
    yield from outcome_transforms(case)
    text = f"Weight each row by its estimated precision, with {errors.label} in case the weights are off."
    yield Proposal("weighted least squares", text, {"estimator": "wls", **errors.changes})


CHECK = Check(
    "Constant variance",
    "the scatter is wider for some rows than for others",
    of_residuals(examine),
    assuming(Assumption.CONSTANT_VARIANCE),
    methods=(
        "constant variance by absolute residuals along each predictor (Brown and Forsythe 1974) and the "
        "Breusch-Pagan test (Koenker 1981)"
    ),
    captions={
        "spread": "Widest over narrowest residual spread along each variable.",
        "robust_errors": "Classical and robust standard errors.",
    },
    tests={"breusch_pagan": "Breusch-Pagan", "white": "White"},
    to_explain=through_errors,
)
