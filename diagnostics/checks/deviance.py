"""Deviance: does the model explain more than chance, and which terms earn their place?"""

from functools import partial

import numpy as np
import pandas as pd

from diagnostics.arrays import Array
from diagnostics.checks.base import NOTE_P, Verdict, skipped
from diagnostics.checks.case import Case
from diagnostics.design.encoding import Term
from diagnostics.linalg import row_norms
from diagnostics.model.building import problem_of
from diagnostics.model.classes import ClassModel
from diagnostics.model.core import Model
from diagnostics.model.fit import Test
from diagnostics.model.joint import JointFit
from diagnostics.model.submodels import Submodels
from diagnostics.processes import shared_out
from diagnostics.wording import fixed, p_is, percent

# Terms whose models are fitted together.
AT_ONCE = 64


def _by_fixed_information(model: Model, terms: list[Term]) -> dict[Term, float]:
    """The deviance without each term, for those that need no fit of their own."""
    if model.aliased or model.separation or model.family.has_scale or not terms:
        return {}
    fit = model.joint if isinstance(model, ClassModel) else model.whole
    if isinstance(fit, JointFit) and (fit.problem.penalised or not fit.is_finite):
        return {}
    submodels, found = Submodels.of(fit), dict[Term, float]()
    for first in range(0, len(terms), AT_ONCE):
        some = terms[first : first + AT_ONCE]
        barred = [np.linalg.qr(submodels.root[model.layout.of_columns(term.columns)].T)[0] for term in some]

        def confine(vectors: Array, which: Array, barred: list[Array] = barred) -> Array:
            return np.array(
                [vector - barred[k] @ (vector @ barred[k]) for vector, k in zip(vectors, which, strict=True)]
            )

        found |= zip(some, submodels.fitted(submodels.centre, len(some), confine)[0], strict=True)
    return {term: float(deviance) for term, deviance in found.items() if np.isfinite(deviance)}


def _without(model: Model, known: dict[Term, float], term: Term) -> tuple[float, int]:
    """The deviance and the rank of the model without a term."""
    if term in known:
        return known[term], model.rank - len(model.layout.of_columns(term.columns))
    whole = model.whole
    others = np.delete(np.arange(whole.x.shape[1]), term.columns)
    if model.family.has_scale and not model.aliased:
        own = whole.root[term.columns]
        lengths = row_norms(own)
        removed = np.linalg.lstsq(own / lengths[:, None], whole.coefficients[term.columns] / lengths)[0]
        return whole.deviance + float(removed @ removed), whole.rank - len(own)
    if model.parts:
        joint = problem_of(model).narrowed(others.tolist()).fit()
        return joint.deviance, joint.rank
    if len(others) == 0:
        return model.null_deviance, 0
    # Under separation the coefficients diverge, but the deviance still converges.
    smaller = whole.on(whole.x[:, others], cold=bool(model.separation))
    return smaller.deviance if smaller.converged or smaller.gamma.any() else np.nan, smaller.rank


def drop_one(model: Model) -> pd.DataFrame:
    """As R's drop1: each term that no interaction contains, dropped in turn."""
    products = [set(term.factors) for term in model.design.terms if len(term.factors) > 1]
    terms = [term for term in model.design.terms if not any(set(term.factors) < other for other in products)]
    without = partial(_without, model, _by_fixed_information(model, terms))
    rows = []
    for deviance, rank in shared_out(without, terms, "Dropping each term", model.design.x.size):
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
    null = model.criteria(model.null_deviance, model.constants)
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
    statistics["share_explained"] = max(1 - model.deviance / model.null_deviance, 0)
    statistics |= {"df_residual": test.df_resid, "aic_gain": null["aic"] - own["aic"]}
    explained = percent(statistics["share_explained"])
    if model.family.has_scale:
        share = f"{explained} of the {'variance' if model.constants else 'sum of squares about zero'}"
        evidence = f"F({test.df}, {test.df_resid:,.0f}) = {fixed(test.statistic, 1)}, {p_is(test.p)}"
    else:
        share = f"{explained} of the null deviance"
        evidence = f"likelihood-ratio χ²({test.df}) = {fixed(test.chi2, 1)}, {p_is(test.p)}"
    gain = statistics["aic_gain"]
    aic = f"its AIC is {fixed(abs(gain), 1)} {'below' if gain > 0 else 'above'} the null model's"
    beats_chance = test.p < NOTE_P
    verdict = "more than chance" if beats_chance else "no more than chance would"
    summary = f"The model explains {share}, {verdict} ({evidence}); {aic}."
    return Verdict("pass" if beats_chance else "note", summary, (), statistics, lambda: {"drop_one": drop_one(model)})
