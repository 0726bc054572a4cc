"""Single statistics as plain functions. Each takes a result, or whatever `diagnose` takes, and returns a tidy table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from diagnostics.api.entry import diagnose
from diagnostics.api.objects import Result
from diagnostics.checks import (
    CHECKS,
    correlation,
    goodness_of_fit,
    heteroskedasticity,
    linearity,
    multicollinearity,
    normality,
    reshaping,
    transforms,
)
from diagnostics.checks.case import Case
from diagnostics.checks.check import Subject
from diagnostics.errors import DiagnosticsError, unknown
from diagnostics.fitting.estimates import Test
from diagnostics.model import tables


def _subject(check: str, source: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Subject:
    result = source if isinstance(source, Result) else diagnose(source, *arguments, **keywords, checks=[])
    subject = result.examination.subject
    if not CHECKS[check].needs(subject.model):
        raise DiagnosticsError(f"This statistic does not apply to {subject.model.family.described}.")
    return subject


def _case(check: str, source: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Case:
    case, *others = _subject(check, source, arguments, keywords).cases.values()
    if others:
        raise DiagnosticsError("For several classes, the tables of the check hold this statistic for each part.")
    if case.without_residuals:
        raise DiagnosticsError(case.without_residuals)
    return case


def _tests(**tests: tuple[float, float, float]) -> pd.DataFrame:
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="test"), ["statistic", "df", "p_value"])


def _row(test: Test) -> tuple[float, float, float]:
    return test.statistic, test.df, test.p


def vif(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """Generalised variance inflation factors per term, as car::vif (Fox and Monette 1992)."""
    model = _subject("multicollinearity", source, arguments, keywords).model
    return multicollinearity.vif_table(multicollinearity.Collinearity(model))


def condition_indices(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """Largest over each singular value of the design with unit-length columns (Belsley, Kuh and Welsch 1980)."""
    indices = multicollinearity.condition_indices(_subject("multicollinearity", source, arguments, keywords).model)
    return pd.DataFrame({"condition_index": indices}, index=pd.RangeIndex(1, len(indices) + 1, name="dimension"))


def box_tidwell(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """Wald tests of x·ln(x), added jointly for the continuous predictors without negative values."""
    return linearity.box_tidwell(_case("linearity", source, arguments, keywords).model)


def spline_tests(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """For each continuous predictor, the test of a restricted cubic spline against a straight line."""
    return linearity.spline_tests(_case("linearity", source, arguments, keywords))


def reset(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """Ramsey's RESET, as lmtest::resettest; for other families than the linear, its score test."""
    return _tests(reset=_row(linearity.reset(_case("linearity", source, arguments, keywords).fit)))


def normality_tests(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """Shapiro-Wilk (up to 5,000 rows), Jarque-Bera and Anderson-Darling, on the residuals."""
    shape = normality.raw_shape(_case("normality", source, arguments, keywords).fit)
    found = {
        "shapiro_wilk": shape.shapiro_wilk,
        "jarque_bera": shape.jarque_bera(),
        "anderson_darling": shape.anderson_darling,
    }
    return _tests(**{name: (value, 2 if name == "jarque_bera" else np.nan, p) for name, (value, p) in found.items()})


def breusch_pagan(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """Koenker's Breusch-Pagan test, as lmtest::bptest, and White's test on the fitted values and their squares."""
    fit = _case("heteroskedasticity", source, arguments, keywords).fit
    return _tests(breusch_pagan=_row(heteroskedasticity.breusch_pagan(fit)), white=_row(heteroskedasticity.white(fit)))


def durbin_watson(source: Any, *arguments: Any, lags: int = 1, **keywords: Any) -> pd.DataFrame:
    """Durbin-Watson (two-sided) and Breusch-Godfrey, in the order that `order` gives."""
    case = _case("independence", source, arguments, keywords)
    time = case.model.dependence.time
    if time is None or time.max() + 1 < case.model.n:
        raise DiagnosticsError("These tests need an `order` column with a different value in every row.")
    order = np.argsort(time)
    statistic, p = correlation.durbin_watson(case.fit, order)
    return _tests(
        durbin_watson=(statistic, np.nan, p), breusch_godfrey=_row(correlation.breusch_godfrey(case.fit, order, lags))
    )


def hosmer_lemeshow(source: Any, *arguments: Any, groups: int = 10, **keywords: Any) -> pd.DataFrame:
    """The Hosmer-Lemeshow test on quantiles of the fitted risk, and Pregibon's link test."""
    fit = _case("goodness_of_fit", source, arguments, keywords).fit
    z, p = goodness_of_fit.link_test(fit)
    lemeshow = goodness_of_fit.hosmer_lemeshow(goodness_of_fit.risk_groups(fit, groups))
    return _tests(hosmer_lemeshow=_row(lemeshow), link_test=(z, np.nan, p))


def drop_one(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """Deviance, AIC, BIC and the F or likelihood-ratio test with each term dropped, as R's drop1."""
    model = _subject("deviance", source, arguments, keywords).model
    if model.without_errors:
        raise DiagnosticsError(model.without_errors)
    return tables.drop_one(model)


def box_cox(source: Any, *arguments: Any, **keywords: Any) -> pd.DataFrame:
    """The Box-Cox power of the outcome by maximum likelihood, with its 95% profile interval."""
    fit = _case("normality", source, arguments, keywords).fit
    if fit.y.min() <= 0:
        raise DiagnosticsError("A Box-Cox transform needs an outcome above zero in every row.")
    best = optimize.minimize_scalar(
        lambda power: -transforms.box_cox_log_likelihood(fit, power), bounds=(-5, 5), options={"xatol": 1e-9}
    )

    def above_cut(power: float) -> float:
        return transforms.box_cox_log_likelihood(fit, power) + best.fun + 3.841458820694124 / 2

    low, high = (optimize.brentq(above_cut, best.x, end) if above_cut(end) < 0 else np.nan for end in (-5, 5))
    return pd.DataFrame(
        {"estimate": best.x, "conf_low": low, "conf_high": high}, index=pd.Index(["power"], name="term")
    )


def polynomial_degree(result: Result, predictor: str, direction: str = "forward", highest: int = 10) -> pd.DataFrame:
    """Each degree of a polynomial in `predictor` against the one below, with the degree that the search chooses."""
    case = _case("linearity", result, (), {})
    axes = {axis.name: axis for axis in case.model.design.axes if axis.is_continuous and axis.terms}
    if predictor not in axes:
        raise unknown("continuous predictor", predictor, axes)
    if direction not in ("forward", "backward"):
        raise unknown("direction", direction, ("forward", "backward"))
    path = reshaping.polynomial_path(case.fit, axes[predictor], highest)
    return path.assign(chosen=path.index == reshaping.chosen_degree(path, direction))
