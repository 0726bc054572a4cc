"""Goodness of fit: do the fitted risks match the observed frequencies over their whole range?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from diagnostics.checks.base import Proposal, Verdict, adjusted_for, skipped
from diagnostics.checks.bends import Pairs, curve_candidates, fitted_candidate, screen
from diagnostics.checks.case import Case
from diagnostics.checks.check import Check, assuming, of_residuals
from diagnostics.checks.grading import ALARM_P, Grade, Limits, grade, rules_out
from diagnostics.checks.purpose import Never
from diagnostics.checks.reshaping import reshaped
from diagnostics.data.weights import times, total
from diagnostics.design.axes import cuts_below
from diagnostics.families import LOGISTIC
from diagnostics.families.base import Assumption
from diagnostics.fitting.estimates import Test
from diagnostics.fitting.fit import Fit
from diagnostics.model.core import Model
from diagnostics.numerics import tails
from diagnostics.numerics.arrays import Array
from diagnostics.numerics.ordered import Ordered
from diagnostics.text.wording import count, fixed, p_is, percent, quoted

# The root mean square distance of the fitted risks from a smooth curve through the observed ones.
RISK_LIMITS = Limits(warn=0.025, fail=0.1)
# The band of a larger group is that of so many, scaled down.
MOST_FOR_EXACT_BANDS = 1e7
HARMFUL_LOG_ODDS = 0.5


def risk_groups(fit: Fit, groups: int) -> pd.DataFrame:
    """Rows cut at quantiles of the fitted risk. Equal risks always share a group."""
    risk, y, weights = fit.averaged(fit.family.mean)[fit.active], fit.y[fit.active], fit.weights.take(fit.active)
    # Random effects have learnt from the outcomes, so they have no part in the cut.
    rounded, mass = np.round(fit.family.mean(fit.fixed_eta)[fit.active], 11), weights.mass
    cuts = np.unique(Ordered.of(rounded, mass).quantiles(np.linspace(0, 1, groups + 1)))[1:-1]
    codes = cuts_below(rounded, cuts).astype(np.intp)
    # Unequal sampling weights leave a group with less information than its size suggests.
    ones, unequal = np.ones(len(y)), times(np.ones(len(y)), weights.sampling)
    sums = {"rows": ones, "observed": y, "expected": risk, "variance": risk * (1 - risk) * unequal, "squares": unequal}
    table = pd.DataFrame({name: np.bincount(codes, times(values, mass)) for name, values in sums.items()})
    table = table[table["rows"] > 0]
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="group"))


def hosmer_lemeshow(groups: pd.DataFrame) -> Test:
    expected = groups["expected"].to_numpy()
    variance = np.maximum(expected * (1 - expected / groups["rows"].to_numpy()), 1e-300)
    statistic = float(np.sum((groups["observed"].to_numpy() - expected) ** 2 / variance))
    return Test(statistic, len(groups) - 2) if len(groups) > 2 else Test(np.nan, 0)


def link_test(fit: Fit) -> tuple[float, float]:
    """Pregibon's test: the Wald z of the squared linear predictor in a refit on it and its square."""
    if fit.variance_parameters:
        return np.nan, np.nan
    eta = fit.eta - fit.eta.mean()
    squared = Fit.of(np.array([np.ones_like(eta), eta, eta**2]).T, fit.y, fit.family, True, fit.weights, fit.eta)
    if not squared.converged or squared.rank < 3 or eta.std() < 1e-9:
        return np.nan, np.nan
    z = squared.coefficients[2] / squared.std_errors[2]
    return float(z), float(tails.two_sided_p(z))


def binned_residuals(fit: Fit) -> pd.DataFrame:
    """Mean response residuals in about √n groups, with exact binomial bands that hold where events are rare."""
    from scipy.stats import binom

    groups = risk_groups(fit, int(np.clip(np.sqrt(total(fit.active, fit.weights.heads)), 2, 50)))
    rows, risk = groups["rows"], groups["expected"] / groups["rows"]
    size = np.clip(np.round(rows**2 / groups["squares"]), 1, MOST_FOR_EXACT_BANDS)
    shrunk = np.sqrt(size * groups["squares"] / rows**2)
    low, high = ((binom.ppf(tail, size, risk) / size - risk) * shrunk for tail in (0.025, 0.975))
    return pd.DataFrame({"risk": risk, "residual": groups["observed"] / rows - risk, "low": low, "high": high})


def outside(bins: pd.DataFrame) -> Array:
    return ((bins["residual"] < bins["low"] - 1e-12) | (bins["residual"] > bins["high"] + 1e-12)).to_numpy()


def of_the_users_risks(model: Model) -> Verdict | None:
    """An alarm if class weights or a penalty have taken the model's own risks from those that fit the data."""
    if not (model.learner or model.spec.class_weight) or (model.separation and model.separation.complete):
        return None
    y, risks = model.outcome.y, model.family.mean(model.eta)
    mass = model.weights.mass
    gap = float(np.sqrt(np.average((risks - model.family.mean(model.ml_eta)) ** 2, axis=0, weights=mass).mean()))
    test = Test(max(total(model.family.unit_deviance(y, model.eta), mass) - model.deviance, 0), model.rank)
    if not (level := grade(gap, RISK_LIMITS, test.p)).is_alarm:
        return None
    chances = np.column_stack([1 - risks, risks]) if risks.ndim == 1 else risks
    means, shares = np.average(chances, axis=0, weights=mass), np.bincount(y.astype(int), mass) / total(1 + 0 * y, mass)
    k = 1 if risks.ndim == 1 else int(np.abs(means - shares).argmax())
    cause = "class weights" if model.spec.class_weight else "penalty"
    summary = (
        f"Through its {cause}, the model's risks are off by about {fixed(100 * gap, 1)} percentage points "
        f"({p_is(test.p)}). Its mean risk of {quoted(model.outcome.labels[k])} is {percent(means[k])}, where "
        f"{percent(shares[k])} of the rows are."
    )
    text = f"Refit without the {cause}. To find more of a rare class, move the threshold instead."
    return Verdict(
        level,
        summary,
        statistics={
            "risk_error": gap,
            "calibration_p": test.p,
            "mean_risk": means[k],
            "observed_share": shares[k],
            "class": model.outcome.labels[k],
        },
        proposals=lambda: [Proposal(f"without the {cause}", text, {"class_weight": None})],
        size=gap,
    )


def judged_fit(model: Model, case: Case) -> Fit:
    """The fit whose risks the verdict is about."""
    if not (verdict := of_the_users_risks(model)):
        return case.fit
    k = model.outcome.labels.index(verdict.statistics["class"])
    risks = model.family.mean(model.eta)
    log_odds = special.logit(np.clip(risks if risks.ndim == 1 else risks[:, k], 1e-12, 1 - 1e-12))
    fit = Fit.of(np.ones((model.rows, 1)), 1.0 * (model.outcome.y == k), LOGISTIC, True, model.weights, offset=log_odds)
    return replace(fit, gamma=np.zeros(1))


def examine(case: Case) -> Verdict:
    fit, adjusted = case.fit, case.adjusted
    bend = case.calibration
    if bend is None or case.model.parameters == 0:
        if not fitted_candidate(fit, 1) or adjusted is fit:
            return skipped("The model gives each pattern of predictors its own risk, so it fits by construction.")
        return skipped("The only misfit that these data could show is the one under linearity.")
    deciles = risk_groups(fit, 10)
    lemeshow, (link_z, link_p), bins = hosmer_lemeshow(deciles), link_test(fit), binned_residuals(fit)
    # Its statistic would take a survey for a simple sample, and random effects for known ones.
    lemeshow = Test(np.nan, 0) if case.model.dependence.survey or case.model.is_mixed else lemeshow
    verdict = partial(
        Verdict,
        statistics={
            "calibration_p": bend.p,
            "risk_error": bend.shift,
            "rows": fit.n,
            "hosmer_lemeshow_statistic": lemeshow.chi2,
            "hosmer_lemeshow_df": lemeshow.df,
            "hosmer_lemeshow_p": lemeshow.p,
            "link_test_statistic": link_z,
            "link_test_p": link_p,
            "bins": len(bins),
            "bins_outside": int(outside(bins).sum()),
        },
        tables=lambda: {
            "risk_groups": deciles[["rows", "observed", "expected"]]
            .round({"rows": 0, "observed": 0})
            .astype({"rows": int, "observed": int})
        },
        proposals=partial(_proposals, case),
        size=bend.shift,
    )
    off = f"off by about {fixed(100 * bend.shift, 1)} percentage points"
    risks = adjusted_for(case.allowances(), "the fitted risks")
    tests = f"calibration curve {p_is(bend.p)}" + (f", Hosmer-Lemeshow {p_is(lemeshow.p)}" if lemeshow.df else "")
    ruled_out = rules_out(bend.test.chi2, bend.test.df, HARMFUL_LOG_ODDS**2 * case.information)
    level = grade(bend.shift, RISK_LIMITS, bend.p, ruled_out)
    if level.is_alarm:
        return verdict(level, f"{risks} are systematically {off} ({tests}): the logistic curve has the wrong shape.")
    if level is Grade.SLIGHT:
        return verdict(level, f"{risks} are {off} ({tests}), which is too little to matter.")
    if level is Grade.UNCERTAIN:
        return verdict(level, f"{risks} may be {off} ({tests}); the evidence is too weak to be sure.")
    if lemeshow.p < ALARM_P:
        cause = (
            "what other checks report" if adjusted is not fit else "single groups, and not from a systematic pattern"
        )
        return verdict(Grade.REMARK, f"The misfit that the Hosmer-Lemeshow test sees comes from {cause} ({tests}).")
    if level is Grade.TOO_FEW:
        return verdict(level, f"No misfit is detected ({tests}), but {count(fit.n, 'row')} are too few to rule it out.")
    return verdict(level, f"{risks} match the observed frequencies ({tests}).")


def _proposals(case: Case) -> Iterator[Proposal]:
    model, fit = case.model, case.fit
    candidates = curve_candidates(model) + Pairs(model, fit).promising(fit, wanted=6)
    bends = sorted(screen(fit, candidates), key=lambda bend: bend.test.df - bend.test.chi2)
    for wanted in (1, 3, 10):
        for proposal in reshaped(model, fit, [bend.candidate for bend in bends[:wanted]]):
            yield Proposal(proposal.label, proposal.text, proposal.changes, last_resort=wanted > 1)
            break


CHECK = Check(
    "Goodness of fit",
    "the predicted risks do not match the observed ones",
    lambda subject: of_the_users_risks(subject.model) or of_residuals(examine)(subject),
    assuming(Assumption.RISKS),
    methods=("calibration by a spline in the linear predictor and the Hosmer-Lemeshow test (Hosmer and Lemeshow 2000)"),
    captions={"risk_groups": "Observed and expected events in the Hosmer-Lemeshow groups."},
    tests={"hosmer_lemeshow": "Hosmer-Lemeshow", "link_test": "link test z"},
    takes_steps=True,
    to_explain=Never("That concerns the fitted risks; linearity judges what a curve does to {effect}."),
)
