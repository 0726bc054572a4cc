"""A model that the user has fitted is diagnosed exactly as it is."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import diagnostics
from diagnostics import DiagnosticsError
from tests.model.test_awkward import honours_the_contract
from tests.support import close, sound, statuses

FRAME = sound().assign(
    a=lambda frame: frame["a"].mask(frame.index < 5), said=lambda frame: np.where(frame["event"], "yes", "no")
)
COMPLETE = FRAME.dropna()


def shifted(values):
    return values + 1


FITS = {
    "ols": lambda: smf.ols("np.log(y) ~ a * g + I(b**2)", FRAME).fit(),
    "logit": lambda: smf.logit("event ~ a + C(g, Treatment('z'))", FRAME).fit(disp=0),
    "glm with a text outcome": lambda: smf.glm("said ~ a + g", FRAME, family=sm.families.Binomial()).fit(),
    "own function and contrasts": lambda: smf.ols(
        "y ~ shifted(a) + C(g, Sum) + cr(b, df=3, constraints='center')", FRAME
    ).fit(),
    "arrays, constant last": lambda: sm.OLS(
        COMPLETE["y"].to_numpy(), sm.add_constant(COMPLETE[["a", "b"]].to_numpy(), prepend=False)
    ).fit(),
    "no constant": lambda: sm.Logit(COMPLETE["event"], COMPLETE[["a", "b"]]).fit(disp=0),
    "subset": lambda: smf.ols("y ~ a", FRAME, subset=FRAME["b"] > 2).fit(),
    "HC1": lambda: smf.ols("y ~ a + g", FRAME).fit(cov_type="HC1"),
    "clustered": lambda: smf.ols("y ~ a", COMPLETE).fit(
        cov_type="cluster", cov_kwds={"groups": np.arange(295) // 5}, use_t=True
    ),
    "ols on 0 and 1": lambda: smf.ols("event ~ a", FRAME).fit(),
}


@pytest.mark.parametrize("name", FITS)
def test_the_numbers_are_the_users(name):
    fitted = FITS[name]()
    result = diagnostics.diagnose(fitted)
    table = result.coefficients.loc[fitted.model.exog_names]
    close(
        table[["estimate", "std_error", "p_value"]].T, [fitted.params, fitted.bse, fitted.pvalues], rtol=1e-5, atol=1e-9
    )
    close(result.observations["fitted"], fitted.predict(), rtol=1e-5)
    assert result.model is fitted
    honours_the_contract(result)


def test_the_verdicts_equal_those_from_the_data():
    theirs = diagnostics.diagnose(smf.ols("y ~ a + g", FRAME).fit(), order="b")
    ours = diagnostics.diagnose(FRAME, "y ~ a + g", order="b")
    assert statuses(theirs) == statuses(ours) and theirs.observations.index.equals(COMPLETE.index)


def test_the_event_of_a_glm_is_the_one_that_it_modelled():
    assert diagnostics.diagnose(FITS["glm with a text outcome"]()).event == "no"


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda: smf.ols("y ~ a", FRAME), "has not been fitted"),
        (lambda: smf.quantreg("y ~ a", FRAME).fit(), "QuantReg is not handled"),
        (lambda: smf.ols("y ~ a", FRAME).fit_regularized(alpha=0.1), "penalised"),
        (lambda: smf.logit("event ~ a + b", FRAME).fit(method="nm", maxiter=3, disp=0), "from the best fit"),
    ],
)
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_what_is_not_handled_is_refused_by_name(fit, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        diagnostics.diagnose(fit())
