"""The verdicts of the usual tests and of checkmodel. Each gives {check: alarm} for the checks that it has."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.stats import diagnostic


def fit(frame, formula, family):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            results = smf.ols(formula, frame).fit() if family == "linear" else smf.logit(formula, frame).fit(disp=0)
        except np.linalg.LinAlgError:
            return None, True
    return results, any("onverge" in str(each.message) or "eparation" in str(each.message) for each in caught)


def usual_tests(frame, formula, family, keywords):
    """Each test at p < 0.05, VIF above 10 per column, and Cook's distance above the median of F."""
    results, complained = fit(frame, formula, family)
    if results is None:
        return {"separation": True}
    x, y = results.model.exog, results.model.endog
    linear = family == "linear"
    weights = np.ones(len(y)) if linear else results.predict() * (1 - results.predict())
    residuals = np.asarray(results.resid if linear else results.resid_pearson)
    leverage = (np.linalg.qr(x * np.sqrt(weights)[:, None])[0] ** 2).sum(axis=1)
    cook = residuals**2 * leverage / (1 - leverage) ** 2 / (x.shape[1] * results.scale)
    alarms = {
        "multicollinearity": np.diag(np.linalg.inv(np.atleast_2d(np.corrcoef(x[:, 1:].T)))).max() > 10,
        "influence": cook.max() > stats.f.median(x.shape[1], results.df_resid),
    }
    if "order" in keywords:
        alarms["independence"] = diagnostic.acorr_ljungbox(residuals, lags=1)["lb_pvalue"].iloc[0] < 0.05
    if "cluster" in keywords:
        groups = [values for _, values in pd.Series(residuals).groupby(frame[keywords["cluster"]].to_numpy())]
        alarms["independence"] = stats.f_oneway(*groups).pvalue < 0.05
    if linear:
        z = stats.zscore(results.fittedvalues)
        wider = type(results.model)(y, np.column_stack([x, z**2, z**3])).fit()
        return alarms | {
            "linearity": wider.compare_f_test(results)[1] < 0.05,
            "heteroskedasticity": diagnostic.het_breuschpagan(residuals, x)[1] < 0.05,
            "normality": (stats.shapiro if len(y) <= 5000 else stats.jarque_bera)(residuals).pvalue < 0.05,
        }
    continuous = [column - column.min() + 0.5 for column in x.T if len(np.unique(column)) > 2]
    tidwell = type(results.model)(y, np.column_stack([x, *(special.xlogy(c, c) for c in continuous)]))
    groups = pd.DataFrame({"y": y, "risk": results.predict()}).groupby(
        pd.qcut(results.predict(), 10, duplicates="drop")
    )
    observed, expected, rows = groups["y"].sum(), groups["risk"].sum(), groups.size()
    lemeshow = ((observed - expected) ** 2 / (expected * (1 - expected / rows))).sum()
    try:
        alarms["linearity"] = (tidwell.fit(disp=0).pvalues[x.shape[1] :] < 0.05).any()
    except np.linalg.LinAlgError:
        alarms["linearity"] = False
    return alarms | {"goodness_of_fit": stats.chi2.sf(lemeshow, len(rows) - 2) < 0.05, "separation": complained}


def checkmodel_tests(frame, formula, family, keywords):
    import checkmodel

    results, _ = fit(frame, formula, family)
    if results is None:
        return {}
    checks = {"multicollinearity": checkmodel.check_collinearity} if results.df_model > 1 else {}
    checks["influence"] = checkmodel.check_outliers
    if family == "linear":
        checks |= {"normality": checkmodel.check_normality, "heteroskedasticity": checkmodel.check_heteroscedasticity}
        checks |= {"independence": checkmodel.check_autocorrelation} if "order" in keywords else {}
    else:
        checks["goodness_of_fit"] = checkmodel.binned_residuals
    return {name: not check(results).passed for name, check in checks.items()}


def alarms_of(verdicts, result, keywords):
    """A peer's alarms on the model that we fitted. It gets our design matrix, since it cannot read every formula."""
    model = result.regression
    x = pd.DataFrame(model.design.x[:, model.ml_fit.basis.kept[1:]]).add_prefix("x")
    frame = x.assign(
        y=model.outcome.y, **({keywords["cluster"]: model.dependence.cluster} if "cluster" in keywords else {})
    )
    with warnings.catch_warnings(action="ignore"):
        return [
            name for name, alarm in verdicts(frame, f"y ~ {' + '.join(x)}", result.family, keywords).items() if alarm
        ]
