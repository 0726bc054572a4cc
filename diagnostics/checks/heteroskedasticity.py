"""Constant variance: is the residual spread the same everywhere?"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.arrays import Array
from diagnostics.checks.base import ALARM_P, NOTE_P, RULED_OUT_P, Proposal, Status, Verdict, adjusted_for, skipped
from diagnostics.checks.case import Case
from diagnostics.checks.consequences import effect_on_errors, error_table
from diagnostics.checks.transforms import outcome_transforms
from diagnostics.linalg import orthonormalise
from diagnostics.model import covariance
from diagnostics.model.fit import FITTED, Fit, Test
from diagnostics.model.spread import FEWEST_ROWS, Pattern
from diagnostics.wording import count, fixed, listing, p_is, percent

# The widest residual spread over the narrowest, along one variable.
WARN_RATIO, HARMFUL_RATIO = 1.5, 3.0
# Robust over classical standard errors.
WARN_ERROR_RATIO, FAIL_ERROR_RATIO = 1.3, 1.5


def _koenker(fit: Fit, orthonormal: Array) -> Test:
    """n R² of the squared residuals on orthonormal columns that span a constant."""
    squares = fit.residuals[fit.active] ** 2
    squares -= squares.mean()
    total = float(squares @ squares)
    explained = float(np.sum((orthonormal.T @ squares) ** 2))
    return Test(fit.n * explained / total if total > 0 else 0.0, orthonormal.shape[1] - 1)


def _with_constant(fit: Fit, columns: Array) -> Array:
    return orthonormalise(
        np.vstack([np.ones(fit.n), columns.T if fit.prior is None else columns.T[:, fit.active]]).T, None, True
    ).matrix


def breusch_pagan(fit: Fit) -> Test:
    """Koenker's studentised version on the model's own columns, as lmtest::bptest.

    With weights it tests the weighted residuals, which are the ones that should have equal variance. bptest does not.
    """
    return _koenker(fit, fit.q if fit.intercept and fit.prior is None else _with_constant(fit, fit.x))


def white(fit: Fit) -> Test:
    """The short form of White's test: on the fitted values and their squares."""
    z = (fit.eta - fit.eta.mean()) / (fit.eta.std() or 1) if fit.rank > fit.intercept else 0 * fit.eta
    return _koenker(fit, _with_constant(fit, np.array([z, z * z]).T))


def examine(case: Case) -> Verdict:
    if case.without_residuals:
        return skipped(case.without_residuals)
    fit, model = case.fit, case.model
    if model.parameters == 0:
        return skipped("The model has no predictor along which the spread could change.")
    koenker, whites, robust = breusch_pagan(fit), white(fit), covariance.hc3(fit)
    spread = case.spread
    harmful = [pattern for pattern in spread.found if pattern.p < ALARM_P and pattern.ratio >= WARN_RATIO]
    # Several modest patterns, or one that meets the remote rows, can still put the standard errors out.
    evident = [pattern for pattern in spread.found[:1] if pattern.p < ALARM_P and not harmful]
    if evident and np.nanmax(covariance.error_ratios(case.clean, covariance.hc3(case.clean))) >= WARN_ERROR_RATIO:
        harmful = evident
    worst = harmful[0] if harmful else next(iter(spread.scanned), None)
    ratios = covariance.error_ratios(fit, robust)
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
        tables=lambda: {"spread": _spread_table(case), "robust_errors": error_table(model, robust)},
        proposals=partial(_proposals, case),
    )
    if worst is None:
        if not case.clean.is_usable:
            return verdict("skipped", "Apart from a curve or a few rows, the model fits exactly; no spread is left.")
        cause = f"{count(fit.n, 'row')} are" if fit.free.sum() < FEWEST_ROWS else "the groups are"
        return verdict("note", f"The spread cannot be judged: {cause} too few to tell.", undecided=True)
    the_spread = adjusted_for(case.allowances(), "the residual spread")
    if harmful:
        others = [pattern.axis.name for pattern in harmful[1:]]
        also = f", and also varies with {listing(others, limit=3)}" if others else ""
        effect, coverage = effect_on_errors(model, robust, "Robust", fit.df_inference), _worst_coverage(worst)
        summary = (
            f"{the_spread} is {fixed(worst.ratio, 1)} times larger {_where(worst)} ({p_is(worst.p)}){also}. "
            f"{effect.text}; a 95% prediction interval covers only {percent(coverage)} where the spread is widest."
        )
        named = [pattern.axis for pattern in harmful if pattern.axis.name != FITTED]
        named = named or [p.axis for p in spread.scanned if p.p < ALARM_P and p.ratio >= WARN_RATIO]
        terms = tuple(term.name for axis in named for term in axis.terms)
        status: Status = "fail" if np.nanmax(ratios) >= FAIL_ERROR_RATIO else "warn"
        alarm = verdict(status, summary, terms, size=worst.ratio)
        alarm = alarm.with_statistics({**effect.statistics, "coverage_where_widest": coverage})
        if "spread" in model.robust_to:
            return alarm.allowed_for("The standard errors reported here allow for this.")
        return alarm
    if worst.p < NOTE_P:
        seen = f"{fixed(worst.ratio)} times larger {_where(worst)} ({p_is(worst.p)})"
        if worst.ratio < WARN_RATIO:
            return verdict("note", f"{the_spread} is {seen}, which is too little to matter.")
        return verdict("note", f"{the_spread} may be {seen}; the evidence is too weak to be sure.", undecided=True)
    # A spread that rises evenly to HARMFUL_RATIO has this variance on the log scale.
    harmful_signal = spread.information * np.log(HARMFUL_RATIO) ** 2 / 12
    if any(special.chndtr(p.chi2, len(p.log_spread) - 1, harmful_signal) > RULED_OUT_P for p in spread.scanned):
        return verdict(
            "note",
            f"{adjusted_for(case.allowances(), 'no change')} in spread is detected ({p_is(worst.p)}), but "
            f"{count(fit.n, 'row')} are too few to rule out "
            "a harmful one.",
            undecided=True,
        )
    return verdict("pass", f"{the_spread} is even along every predictor ({p_is(worst.p)}).")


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


def _worst_coverage(pattern: Pattern) -> float:
    spread = np.exp(pattern.log_spread)
    common = np.sqrt(np.mean(pattern.bins.by_row(spread) ** 2))
    return float(2 * special.ndtr(1.96 * common / spread.max()) - 1)


def _spread_table(case: Case) -> pd.DataFrame:
    patterns = case.spread.scanned
    return pd.DataFrame(
        {"spread_ratio": [pattern.ratio for pattern in patterns], "adjusted_p": [pattern.p for pattern in patterns]},
        index=pd.Index([pattern.axis.name for pattern in patterns], name="along"),
    )


def _proposals(case: Case) -> Iterator[Proposal]:
    if case.model.dependence.cluster is not None:
        text = "Report cluster-robust standard errors, which allow for unequal spread too."
        yield Proposal("cluster-robust errors", text, {"covariance": "cluster"})
    else:
        text = "Report HC3 robust standard errors; the coefficients stay as they are."
        yield Proposal("HC3 errors", text, {"covariance": "HC3"})
    yield from outcome_transforms(case.model)
    text = "Weight each row by its estimated precision, with HC3 errors in case the weights are off."
    yield Proposal("weighted least squares", text, {"estimator": "wls", "covariance": "HC3"})
