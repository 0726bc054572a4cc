"""A scikit-learn model keeps its own columns, labels, weights and risks."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNetCV, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.prediction.learners import logistic_regression
from tests.model.test_awkward import honours_the_contract
from tests.support import close, folds_of, sound

FRAME = sound(500).assign(rare=lambda frame: frame["event"] * (np.arange(500) % 2))
X, GAPPY = FRAME[["a", "b"]], FRAME[["a", "b", "g"]].assign(a=FRAME["a"].mask(np.arange(500) % 5 == 0))
ENCODER = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), ["a", "b"]), (OneHotEncoder(), ["g"])
)
PENALTIES = {"alpha" if "alpha" in LogisticRegression().get_params() else "C": [0.01, 100.0]}
FITS = {
    "least squares": (LinearRegression(), X, FRAME["y"]),
    "lasso on arrays": (Lasso(0.2), X.to_numpy(), FRAME["y"].to_numpy()),
    "tuned inside": (ElasticNetCV(), X, FRAME["y"]),
    "sparse": (Ridge(30), sparse.csr_matrix(X), FRAME["y"]),
    "products": (make_pipeline(PolynomialFeatures(include_bias=False), Ridge(30)), X, FRAME["y"]),
    "weights by label": (LogisticRegression(class_weight={1: 5}), X, FRAME["event"] + 1),
    "weights by text": (LogisticRegression(class_weight={"a": 3}), X, FRAME["event"].map({0: "b", 1: "a"})),
    "weights of three classes": (LogisticRegression(class_weight={"x": 6}), X, FRAME["g"]),
    "search": (GridSearchCV(LogisticRegression(), PENALTIES, scoring="f1"), X, FRAME["event"] + 1),
    "search inside": (
        make_pipeline(StandardScaler(), GridSearchCV(LogisticRegression(), PENALTIES)),
        X,
        FRAME["event"],
    ),
    "balanced pipeline": (make_pipeline(ENCODER, LogisticRegression(class_weight="balanced")), GAPPY, FRAME["rare"]),
}


def out_of_fold(estimator, x, y, result, method):
    """cross_val_predict would recode the labels."""
    pairs, take = folds_of(result.prediction), lambda data, rows: getattr(data, "iloc", data)[rows]
    found = [getattr(clone(estimator).fit(take(x, a), take(y, a)), method)(take(x, b)) for a, b in pairs]
    return np.concatenate(found)[np.argsort(np.concatenate([test for _, test in pairs]))]


def diagnosed(name):
    estimator, x, y = FITS[name]
    fitted = clone(estimator).fit(x, y)
    return fitted, diagnostics.diagnose(fitted, X=x, y=y)


@pytest.mark.parametrize("name", FITS)
def test_fitted_values_predictions_and_folds_are_scikit_learns(name):
    (estimator, x, y), (fitted, result) = FITS[name], diagnosed(name)
    method = "predict_proba" if hasattr(fitted, "classes_") else "predict"
    theirs = getattr(fitted, method)(x)
    held_out = out_of_fold(estimator, x, y, result, method)
    if theirs.ndim == 1 or theirs.shape[1] == 2:
        theirs, held_out = (each.reshape(500, -1)[:, -1] for each in (theirs, held_out))
        close(result.predict(x)["predicted"], theirs, 0, 2e-3)
        close(result.prediction.predictions["predicted"], held_out, 1e-6)
    else:
        close(result.predict(x).filter(like="probability"), theirs)
        close(result.prediction.predictions.filter(like="probability"), held_out, 1e-6)
    honours_the_contract(result, drawn="weights" in name)


def test_a_pipeline_is_told_of_in_the_users_columns():
    fitted, result = diagnosed("balanced pipeline")
    assert list(result.term_tests.index)[-1] == "g" and not result.checks["multicollinearity"].is_alarm
    assert result.checks["missing_data"].statistics["by_column"] == {"a": 100}
    fit = result.checks["goodness_of_fit"]
    assert fit.status == "fail" and fit.remedy.clears
    close(fit.statistics["mean_risk"], fitted.predict_proba(GAPPY)[:, 1].mean())
    close(fit.remedy.apply().observations["fitted"].mean(), FRAME["rare"].mean())
    tested = result.validate(test=GAPPY.assign(rare=FRAME["rare"]).head(200))
    close(tested.predictions["predicted"], fitted.predict_proba(GAPPY)[:200, 1])


def test_class_weights_hold_in_a_refit_and_its_folds():
    refitted = diagnosed("weights by label")[1].refit(formula="event ~ a")
    plain, y = logistic_regression(1e-12, class_weight={1: 5}, tol=1e-10), FRAME["event"] + 1
    close(refitted.coefficients.loc["a", "estimate"], plain.fit(X[["a"]], y).coef_[0, 0], 1e-5)
    called = out_of_fold(plain, X[["a"]], y, refitted, "predict")
    close(refitted.prediction.metrics.loc["recall", "estimate"], recall_score(y, called, pos_label=2))
    with pytest.raises(DiagnosticsError, match="class_weight=None"):
        diagnosed("weights of three classes")[1].refit()


def test_class_weights_in_validation_go_by_label():
    result = diagnostics.diagnose(FRAME.assign(event=FRAME["event"] + 1), "event ~ a", event=2)
    recalls = [result.validate(class_weight={name: 5}).metrics.loc["recall", "estimate"] for name in (1, 2)]
    assert recalls[0] < 0.4 < 0.9 < recalls[1]


@pytest.mark.parametrize("estimator", [LinearRegression(), make_pipeline(StandardScaler(), Ridge(200))])
def test_sample_weights_must_be_given_and_then_hold(estimator):
    weights = np.exp(FRAME["y"] - 10).clip(0.2, 5).to_numpy()
    key = "ridge__sample_weight" if hasattr(estimator, "steps") else "sample_weight"
    fitted = clone(estimator).fit(X, FRAME["y"], **{key: weights})
    with pytest.raises(DiagnosticsError, match="other rows or sample weights"):
        diagnostics.diagnose(fitted, X=X, y=FRAME["y"])
    result = diagnostics.diagnose(fitted, X=X, y=FRAME["y"], sample_weight=weights)
    folds = folds_of(result.prediction)
    close(
        result.prediction.predictions["predicted"],
        cross_val_predict(estimator, X, FRAME["y"], cv=folds, params={key: weights}),
    )
    close(result.refit().observations["fitted"], LinearRegression().fit(X, FRAME["y"], weights).predict(X))


def test_a_solver_that_draws_random_numbers_is_not_taken_for_another_fit():
    fitted = Lasso(0.3, selection="random", tol=0.05).fit(X, FRAME["y"])
    close(diagnostics.diagnose(fitted, X=X, y=FRAME["y"]).coefficients["estimate"].iloc[1:], fitted.coef_)
