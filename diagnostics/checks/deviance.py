"""Deviance: does the model explain more than chance, and which terms earn their place?"""

import numpy as np
import pandas as pd

from diagnostics.checks.base import NOTE_P, Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.design.encoding import Term
from diagnostics.model.building import problem_of
from diagnostics.model.core import Model
from diagnostics.model.fit import Fit, Test
from diagnostics.progress import track
from diagnostics.wording import fixed, p_is, percent


def _by_fixed_information(fit: Fit, term: Term) -> float | None:
    """The deviance without a term, by steps that reuse the full fit's information; None if they are too slow."""
    barred = np.linalg.qr(fit.root[term.columns].T)[0]
    steps, position = fit.rotation, fit.whitened_coefficients.copy()
    position -= barred @ (barred.T @ position)
    before = np.inf
    while True:
        eta = fit.basis.matrix @ (steps @ position) + (0 if fit.offset is None else fit.offset)
        step = steps.T @ (fit.family.score(fit.y, eta) @ fit.basis.matrix)
        step -= barred @ (barred.T @ step)
        # The squared length of the step is about the deviance still to be gained.
        left = float(step @ step)
        if left < 1e-8:
            return float(fit.family.unit_deviance(fit.y, eta).sum()) - left
        if not left < before / 8:
            return None
        position, before = position + step, left


def _without(model: Model, term: Term) -> tuple[float, int]:
    """The deviance and the rank of the model without a term."""
    whole = model.whole
    others = np.delete(np.arange(whole.x.shape[1]), term.columns)
    if model.family.has_scale and not model.aliased:
        own = whole.root[term.columns]
        lengths = np.hypot.reduce(own, axis=1)
        removed = np.linalg.lstsq(own / lengths[:, None], whole.coefficients[term.columns] / lengths)[0]
        return whole.deviance + float(removed @ removed), whole.rank - len(own)
    plain = not (model.parts or model.aliased or model.separation or model.family.has_scale)
    if plain and (deviance := _by_fixed_information(whole, term)) is not None:
        return deviance, whole.rank - len(term.columns)
    if model.parts:
        joint = problem_of(model).only(others.tolist()).fit()
        return joint.deviance, joint.rank
    if len(others) == 0:
        return model.null_deviance, 0
    # Under separation the coefficients diverge, but the deviance still converges.
    smaller = whole.on(whole.x[:, others], cold=bool(model.separation))
    return smaller.deviance if smaller.converged or smaller.gamma.any() else np.nan, smaller.rank


def drop_one(model: Model) -> pd.DataFrame:
    """As R's drop1: each term that no interaction contains, dropped in turn."""
    terms = [t for t in model.design.terms if not any(set(t.factors) < set(o.factors) for o in model.design.terms)]
    rows = []
    for term in track(terms, "Dropping each term"):
        deviance, rank = _without(model, term)
        test = Test(max(deviance - model.deviance, 0) / model.scale, model.rank - rank, model.df_inference)
        criteria = model.criteria(deviance, rank)
        rows.append(
            (test.df, deviance, criteria["aic"], criteria["bic"], test.statistic if test.df else np.nan, test.p)
        )
    columns = ["df", "deviance", "aic", "bic", "statistic", "p_value"]
    return pd.DataFrame(rows, columns=columns, index=pd.Index([term.name for term in terms], name="term"))


def examine(case: Case) -> Verdict:
    model = case.model
    if model.parameters == 0:
        return skipped("The model has no predictors: it is the null model.")
    if model.is_exact or (model.diverged and model.diverged.complete):
        return skipped(str(case.without_residuals))
    test = model.overall_test
    own = model.criteria(model.deviance, model.rank)
    null = model.criteria(model.null_deviance, int(model.is_intercept.sum()))
    statistics = {
        "null_deviance": model.null_deviance,
        "residual_deviance": model.deviance,
        "statistic": test.statistic,
        "df": test.df,
        "p_value": test.p,
        "aic": own["aic"],
        "null_aic": null["aic"],
        "bic": own["bic"],
        "null_bic": null["bic"],
    }
    explained = percent(max(1 - model.deviance / model.null_deviance, 0))
    if model.family.has_scale:
        share = f"{explained} of the {'variance' if model.design.intercept else 'sum of squares about zero'}"
        evidence = f"F({test.df}, {test.df_resid:,.0f}) = {fixed(test.statistic, 1)}, {p_is(test.p)}"
    else:
        share = f"{explained} of the null deviance"
        evidence = f"likelihood-ratio χ²({test.df}) = {fixed(test.chi2, 1)}, {p_is(test.p)}"
    gain = null["aic"] - own["aic"]
    aic = f"its AIC is {fixed(abs(gain), 1)} {'below' if gain > 0 else 'above'} the null model's"
    beats_chance = test.p < NOTE_P
    verdict = "more than chance" if beats_chance else "no more than chance would"
    summary = f"The model explains {share}, {verdict} ({evidence}); {aic}."
    return Verdict("pass" if beats_chance else "note", summary, (), statistics, lambda: {"drop_one": drop_one(model)})
