"""Results can be pickled and copied, before or after their lazy parts are computed."""

import copy
import pickle

import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import diagnostics
from tests.support import DATA, HOUSEHOLDS, OUTCOMES, sound

FRAME = sound().eval("y = y + a**2")
PLAIN = {
    kind: lambda outcome=outcome, keywords=keywords: diagnostics.diagnose(HOUSEHOLDS, f"{outcome} ~ x + g", **keywords)
    for kind, (outcome, keywords) in OUTCOMES.items()
}
RESULTS = PLAIN | {
    "file": lambda: diagnostics.diagnose(DATA / "boston.csv", "log(medv) ~ rcs(lstat, 4) + poly(rm, 2) + bs(age)"),
    "survey": lambda: diagnostics.diagnose(HOUSEHOLDS, "event ~ gappy", sampling_weights="w", missing="impute"),
    "selected": lambda: diagnostics.diagnose(FRAME, target="y", select="bic", estimator="lasso"),
    "statsmodels": lambda: diagnostics.diagnose(
        smf.ols("y ~ a + g", FRAME).fit(cov_type="HAC", cov_kwds={"maxlags": 2})
    ),
    "scikit-learn": lambda: diagnostics.diagnose(
        make_pipeline(StandardScaler(), Ridge(50)).fit(FRAME[["a", "b"]], FRAME["y"]), X=FRAME[["a", "b"]], y=FRAME["y"]
    ),
}
WAYS = {"pickle": lambda each: pickle.loads(pickle.dumps(each)), "deepcopy": copy.deepcopy, "copy": copy.copy}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result(name):
    result = RESULTS[name]()
    fresh = WAYS["pickle"](result)
    content, validated = result.to_dict(), result.prediction.to_dict()
    for other in (fresh, *(way(result) for way in WAYS.values())):
        assert type(other) is diagnostics.Result and other.to_dict() == content
    assert fresh.prediction.to_dict() == validated


@pytest.mark.parametrize("way", ["pickle", "deepcopy"])
def test_its_parts(way):
    result = diagnostics.diagnose(FRAME, "y ~ a + b")
    finding = result.checks["linearity"]
    parts = [
        finding,
        finding.remedy,
        result.prediction,
        result.challenge,
        result.select().selection,
        result.refit(estimator="ridge").tuning,
        diagnostics.compare(result, finding.remedy.apply()),
    ]
    for part, text in [(part, str(part)) for part in parts]:
        assert str(WAYS[way](part)) == text
    assert WAYS[way](finding.remedy).apply().formula == finding.remedy.apply().formula
    assert WAYS[way](result.prediction).learning_curve.equals(result.prediction.learning_curve)
