import json

import numpy as np
import pandas as pd
import pytest

import diagnostics
from benchmarks.real.tables import table
from diagnostics.numerics.risk_sets import RiskSets, concordance
from tests.support import REFERENCE, close

R = json.loads((REFERENCE / "cox.json").read_text())
MODELS = pd.read_csv(REFERENCE / "cox.csv").fillna("").assign(r=R["models"])
VETERANS = table("survival/veteran")


@pytest.mark.parametrize("model", list(MODELS.itertuples()), ids=lambda model: f"{model.table}-{model.Index}")
def test_the_numbers_are_those_of_survival(model):
    keywords, r = {"weights": model.weights or None, "cluster": model.cluster or None}, model.r
    result = diagnostics.diagnose(table(model.table), model.formula, **keywords)
    close(result.coefficients[["estimate", "std_error"]].T, [r["estimate"], r["std_error"]])
    close([result.statistics[name] for name in ("log_likelihood", "bic")], [r["log_likelihood"], r["bic"]])
    # Rounding in R's linear predictor breaks a tie or two.
    close(result.statistics["concordance"], r["concordance"], 1e-4)
    close(result.observations["residual"][:8], r["martingale"])
    close(result.dfbetas[:8] * result.refit(covariance="classical").coefficients["std_error"], r["dfbeta"])
    close((result.schoenfeld_residuals**2).sum(), r["schoenfeld"])
    close(result.checks["proportional_hazards"].tables["tests"]["statistic"], r["zph"])


def test_risks_and_their_intervals_are_survfits():
    result = diagnostics.diagnose(VETERANS, "Surv(time, status) ~ karno + age + strata(trt)", horizon=120)
    found = result.predict(pd.DataFrame({"karno": [40, 80], "age": 60, "trt": [1, 2]}))
    close(found[list(R["risks"])].T, list(R["risks"].values()))


def test_ratios_by_period_are_those_of_split_rows():
    formula = "Surv(time, status) ~ age + during(karno, 0, 30) + during(karno, 30, 100) + during(karno, 100)"
    close(diagnostics.diagnose(VETERANS, formula).coefficients[list(R["periods"])].T, list(R["periods"].values()))


def test_restricted_means_are_those_of_each_groups_own_curve():
    row = diagnostics.diagnose(VETERANS, "Surv(time, status) ~ trt", horizon=200).contrast(
        "trt", scale="restricted_mean"
    )
    close(row[["at_reference", "at_value"]].iloc[0], R["restricted"]["mean"])
    # R's error is Greenwood's, and ours Aalen's.
    close(row["std_error"], np.hypot(*R["restricted"]["error"]), 0.03)


def test_concordance_and_brier_score():
    sets = RiskSets.of(None, VETERANS["time"].to_numpy(float), VETERANS["status"].to_numpy() > 0)
    estimate, influence = concordance(sets, VETERANS["karno"].to_numpy())
    close([estimate, np.linalg.norm(influence)], R["concordance"])
    result = diagnostics.diagnose(VETERANS, "Surv(time, status) ~ karno + age", horizon=120)
    close(result.validate(test=VETERANS).metrics.at["brier", "estimate"], R["brier"], 1e-3)
