"""Deviance: does the model explain more than chance, and which terms earn their place?"""

import numpy as np

from diagnostics.checks.base import Verdict, skipped
from diagnostics.checks.check import Check, Subject
from diagnostics.checks.grading import NOTE_P, Grade
from diagnostics.fitting.fitted import Reduced
from diagnostics.model.tables import drop_one
from diagnostics.text.wording import fixed, p_is, percent


def examine(subject: Subject) -> Verdict:
    model = subject.model
    if model.parameters == 0:
        return skipped("The model has no predictors: it is the null model.")
    if model.without_errors:
        return skipped(model.without_errors)
    null = Reduced(model.null_deviance, model.constants)
    test = model.test_without(np.flatnonzero(~model.is_intercept).tolist(), null)
    own, without = model.criteria(model.deviance, model.rank), model.criteria(*null)
    (share, of_what), gain = model.family.share_explained(model.explained), without["aic"] - own["aic"]
    statistics = {
        "null_deviance": model.null_deviance,
        "residual_deviance": model.deviance,
        "statistic": test.statistic,
        "df": test.df,
        "p_value": test.p,
        "aic": own["aic"],
        "null_aic": without["aic"],
        "bic": own["bic"],
        "null_bic": without["bic"],
        "share_explained": share,
        "df_residual": test.df_resid,
        "aic_gain": gain,
    }
    kind = "Wald " if model.dependence.survey else "likelihood-ratio " * bool(np.isinf(test.df_resid))
    if test.df:
        beyond = "more than chance" if test.p < NOTE_P else "no more than chance would"
        evidence = f", {beyond} ({kind}{test.named}, {p_is(test.p)})"
    else:
        evidence = "; its standard errors allow no test of all the terms together"
    aic = f"; its AIC is {fixed(abs(gain), 1)} {'below' if gain > 0 else 'above'} the null model's" * bool(
        np.isfinite(gain)
    )
    of_what = "variation that the absorbed effects leave" if model.formula.absorbed else of_what
    summary = f"The model explains {percent(share)} of the {of_what}{evidence}{aic}."
    return Verdict(
        Grade.CLEAR if test.p < NOTE_P else Grade.REMARK, summary, (), statistics, lambda: {"drop_one": drop_one(model)}
    )


CHECK = Check(
    "Explained deviance",
    "the predictors explain next to nothing",
    examine,
    lambda model: not model.is_mixed,
    "a mixed model, which has its marginal and conditional R² instead",
    captions={"drop_one": "The model without each term, and the test of dropping it."},
    measures={
        "null_deviance": "null deviance",
        "residual_deviance": "residual deviance",
        "null_aic": "null AIC",
        "aic": "AIC",
        "null_bic": "null BIC",
        "bic": "BIC",
    },
    follows_the_fit=False,
)
