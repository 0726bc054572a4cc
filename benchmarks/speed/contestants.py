"""One timed run in a process of its own: python -m benchmarks.speed.contestants TOOL FAMILY FILE RUNS

Prints the median seconds from a frame in memory to all checks done, fit included, after a warm-up on 500 rows.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd


def ours(frame, family):
    import diagnostics

    diagnostics.diagnose(frame, target="y", family=family)


def ours_with_tables(frame, family):
    """Also every table that is otherwise made on demand, such as the refit without each term."""
    import diagnostics

    diagnostics.diagnose(frame, target="y", family=family).to_dict()


def _fitted(frame, family):
    import statsmodels.api as sm

    x = sm.add_constant(frame.drop(columns="y"))
    return sm.OLS(frame["y"], x).fit() if family == "linear" else sm.Logit(frame["y"], x).fit(disp=0)


def checkmodel(frame, family):
    from checkmodel import check_model

    check_model(_fitted(frame, family))


def statsmodels(frame, family):
    """About our battery, as a user would write it, leaving out the measures that refit once for each row."""
    import statsmodels.api as sm
    from scipy import special, stats
    from statsmodels.stats import diagnostic, outliers_influence, stattools

    fit = _fitted(frame, family)
    x, y = fit.model.exog, fit.model.endog
    for column in range(1, x.shape[1]):
        outliers_influence.variance_inflation_factor(x, column)
    type(fit.model)(y, np.column_stack([x, special.xlogy(x[:, 1:], x[:, 1:])])).fit(disp=0)
    influence = fit.get_influence()
    _ = influence.hat_matrix_diag, influence.cooks_distance
    if family == "linear":
        diagnostic.linear_reset(fit)
        diagnostic.het_breuschpagan(fit.resid, x)
        diagnostic.normal_ad(fit.resid)
        stattools.jarque_bera(fit.resid)
        stattools.durbin_watson(fit.resid)
        fit.get_robustcov_results("HC3")
    else:
        eta = np.asarray(fit.fittedvalues)
        sm.Logit(y, np.column_stack([np.ones(len(y)), eta, eta**2])).fit(disp=0)
        groups = pd.DataFrame({"y": y, "risk": fit.predict()}).groupby(pd.qcut(eta, 10)).sum()
        stats.chisquare(groups["y"], groups["risk"], sum_check=False)


if __name__ == "__main__":
    tool, family, path, runs = sys.argv[1:]
    values = np.fromfile(path).reshape(21, -1)
    data = pd.DataFrame(values.T, columns=[*(f"x{k}" for k in range(20)), "y"], copy=False)
    warnings.simplefilter("ignore")
    globals()[tool](data.head(500), family)
    seconds = []
    for _ in range(int(runs)):
        started = time.perf_counter()
        globals()[tool](data, family)
        seconds.append(time.perf_counter() - started)
    print(np.median(seconds))
