"""Validation is honest: nothing leaks across a fold, and the numbers are scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import diagnostics
from benchmarks import coverage
from diagnostics.fitting.resampling import Subset
from diagnostics.prediction import learners
from diagnostics.prediction.learners import logistic_regression
from diagnostics.prediction.rows import Rows
from tests.support import FORMULAS, R, close, folds_of, noise, reference, run, sound

FRAME = sound(400)


def by_scikit_learn(prediction, estimator, target):
    x, predicted = pd.get_dummies(FRAME[["a", "b", "g"]], drop_first=True).to_numpy(float), np.zeros(400)
    for train, test in folds_of(prediction):
        estimator.fit(x[train], FRAME[target][train])
        predicted[test] = estimator.predict_proba(x[test])[:, 1] if target == "event" else estimator.predict(x[test])
    close(prediction.predictions["predicted"], predicted)
    return FRAME[target], predicted


def test_binary_metrics():
    prediction = diagnostics.diagnose(FRAME, "event ~ a + b + g").prediction
    y, risk = by_scikit_learn(prediction, logistic_regression(1e-12, solver="newton-cholesky", tol=1e-12), "event")
    of_risks = {
        "auc": metrics.roc_auc_score,
        "log_loss": metrics.log_loss,
        "brier": metrics.brier_score_loss,
        "average_precision": metrics.average_precision_score,
    }
    of_calls = {
        "accuracy": metrics.accuracy_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
    }
    expected = {name: score(y, risk) for name, score in of_risks.items()} | {
        name: score(y, risk >= 0.5) for name, score in of_calls.items()
    }
    expected["specificity"] = metrics.recall_score(y, risk >= 0.5, pos_label=0)
    recalibrated = logistic_regression(1e-12, tol=1e-12).fit(np.log(risk / (1 - risk))[:, None], y)
    close(
        prediction.metrics.loc[[*expected, "calibration_slope"], "estimate"],
        [*expected.values(), recalibrated.coef_[0, 0]],
    )
    close(prediction.metrics.loc[["auc", "accuracy"], "baseline"], [0.5, max(y.mean(), 1 - y.mean())])
    close(prediction.per_class.iloc[:, :3].T, metrics.precision_recall_fscore_support(y, risk >= 0.5, average=None)[:3])
    row = prediction.thresholds.loc[0.3]
    close(
        row[["ppv", "npv", "lr_positive"]],
        [y[risk >= 0.3].mean(), 1 - y[risk < 0.3].mean(), metrics.class_likelihood_ratios(y, risk >= 0.3)[0]],
    )
    threshold, benefit = prediction.decision_curve.index[30], prediction.decision_curve["model"].iloc[30]
    close(benefit, np.mean((risk >= threshold) * (y - (1 - y) * threshold / (1 - threshold))))
    assert np.ptp([FRAME["event"][test].sum() for _, test in folds_of(prediction)]) <= 1


def test_linear_metrics():
    prediction = diagnostics.diagnose(FRAME, "y ~ a + b + g").prediction
    y, predicted = by_scikit_learn(prediction, LinearRegression(), "y")
    scores = (
        metrics.root_mean_squared_error,
        metrics.mean_absolute_error,
        metrics.mean_squared_error,
        metrics.r2_score,
        metrics.explained_variance_score,
    )
    close(prediction.metrics["estimate"].iloc[:5], [score(y, predicted) for score in scores])
    assert prediction.metrics.at["interval_coverage", "estimate"] == pytest.approx(0.95, abs=0.03)


def test_folds_respect_clusters_and_time():
    frame = FRAME.assign(site=FRAME.index % 23, day=np.random.default_rng(0).permutation(400) // 2)
    for method in ("cv", "holdout"):
        for train, test in folds_of(diagnostics.diagnose(frame, "event ~ a", cluster="site").validate(method)):
            assert not set(frame["site"][train]) & set(frame["site"][test])
        for train, test in folds_of(diagnostics.diagnose(frame, "y ~ a", order="day").validate(method)):
            assert frame["day"][train].max() < frame["day"][test].min()


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ rcs(a, 4) + b", {}),
        ("y ~ a + b", {"missing": "impute"}),
        ("y ~ a + b", {"estimator": "lasso"}),
        ("y ~ a + b + g", {"select": "aic"}),
    ],
)
def test_a_fold_learns_nothing_from_its_other_test_rows(formula, keywords):
    frame = FRAME.assign(b=FRAME["b"].mask((FRAME.index % 7 == 0) & ("missing" in keywords)))
    spoilt = frame.assign(
        **{name: frame[name].mask(frame.index >= 320, frame[name] * 5 + 9) for name in ("a", "b", "y")}
    )
    first, second = (
        learners.regression(
            Rows.of(diagnostics.diagnose(each, formula, checks=[], **keywords).regression), fenced=True
        )(Subset(np.arange(300)))(np.arange(300, 320)).mean
        for each in (frame, spoilt)
    )
    close(first, second)


def test_selection_on_pure_noise_scores_at_chance():
    honest, flattered = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        chosen = diagnostics.diagnose(X=rng.normal(size=(150, 20)), y=rng.integers(2, size=150), checks=[]).select(
            "forward"
        )
        honest.append(chosen.prediction.metrics.at["auc", "estimate"])
        flattered.append(
            diagnostics.diagnose(chosen.regression.sample.frame, chosen.formula, checks=[]).prediction.metrics.at[
                "auc", "estimate"
            ]
        )
    assert np.mean(honest) == pytest.approx(0.5, abs=0.05) and np.mean(flattered) > np.mean(honest) + 0.07


def test_a_level_missing_from_a_fold_and_a_fold_that_separates():
    frame = FRAME.assign(
        g=["a first", "z last", "rare", "rare", *FRAME["g"][4:]], event=[0, 1, 0, 1, *FRAME["event"][4:]]
    )
    for target in ("y", "event"):
        assert np.isfinite(diagnostics.diagnose(frame, f"{target} ~ a + g").prediction.metrics["estimate"]).all()


def test_optimism_agrees_with_rms():
    logistic = (
        diagnostics.diagnose(reference("births"), target="low").validate("bootstrap", resamples=300).metrics["estimate"]
    )
    linear = (
        diagnostics.diagnose(reference("prestige"), FORMULAS["prestige"])
        .validate("bootstrap", resamples=300)
        .metrics["estimate"]
    )
    # Three standard errors of 300 resamples; R's figures come from 4,000.
    for name, margin in {"auc": 0.007, "brier": 0.003, "calibration_slope": 0.03, "r2": 0.005}.items():
        assert (linear if name == "r2" else logistic)[name] == pytest.approx(R["choice"]["optimism"][name], abs=margin)


def test_a_separate_test_file(tmp_path):
    other = sound(100, seed=9)
    other.to_csv(tmp_path / "test.csv", index=False)
    result = diagnostics.diagnose(FRAME, "y ~ a + g")
    close(
        result.validate(test=tmp_path / "test.csv").metrics.at["mae", "estimate"],
        np.abs(result.predict(other)["predicted"] - other["y"]).mean(),
    )


def test_thresholds_by_costs_and_by_youden():
    result = diagnostics.diagnose(FRAME.assign(event=FRAME["event"] * (FRAME.index % 3 == 0)), "event ~ a + b")
    pd.testing.assert_frame_equal(result.validate(costs=(1, 4)).confusion, result.validate(threshold=0.2).confusion)
    assert (
        result.validate(threshold="youden").metrics.at["recall", "estimate"]
        > result.prediction.metrics.at["recall", "estimate"] + 0.3
    )
    assert "imbalanced" in result.prediction.summary
    assert result.validate(class_weight="balanced").metrics.at["calibration_intercept", "estimate"] < -1


def test_overfitting_is_named():
    crowded = diagnostics.diagnose(X=noise((80, 25)), y=noise((80, 25))[:, 0] + noise(80, 5), checks=[]).prediction
    assert "overfits" in crowded.overfitting or "no better" in crowded.overfitting
    assert crowded.metrics.at["r2", "training"] > crowded.metrics.at["r2", "estimate"] + 0.2
    assert "does not overfit" in diagnostics.diagnose(FRAME, "y ~ a + b").prediction.overfitting


@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_intervals_cover(family):
    covered = coverage.coverage(family, rows=300, runs=60)
    assert covered.mean() > 0.9 and covered.min() > 0.8


def test_the_much_copied_framingham_analysis(shared):
    frame = diagnostics.read(shared / "classic/framingham.csv").dropna()
    result = diagnostics.diagnose(frame, target="TenYearCHD", predictors=["BPMeds", "totChol", "diaBP", "heartRate"])
    held = result.validate("holdout", test_size=0.25, seed=42, stratify=False, estimator=LogisticRegression())
    assert held.confusion.to_numpy().tolist() == [[764, 2], [148, 1]]
    assert held.metrics.at["auc", "estimate"] == pytest.approx(0.615, abs=5e-4)
    assert "finds 1 of 149 events" in held.summary and "says little" in held.summary


def test_the_pumpkin_seeds_analysis(shared):
    result = diagnostics.diagnose(shared / "classic/Pumpkin_Seeds_Dataset.xlsx", target="Class", checks=[])
    held = result.validate(
        "holdout", seed=42, stratify=False, estimator=LogisticRegression(), scale=True, outliers="iqr"
    )
    assert held.confusion.to_numpy().tolist() == [[287, 29], [59, 250]]


def test_validation_options_on_the_command_line(tmp_path):
    FRAME.to_csv(tmp_path / "d.csv", index=False)
    options = ("--validation", "holdout", "--test-size", "0.5", "--threshold", "0.3", "--sections", "prediction")
    assert (
        run("report", tmp_path / "d.csv", "--formula", "event ~ a", *options, "--to", "qmd", "-o", tmp_path).exit_code
        == 0
    )
    assert all(text in (tmp_path / "d.qmd").read_text() for text in ("hold-out of 200 rows", "threshold of 0.30"))


def test_classes_of_one_row_each_cannot_be_stratified():
    frame = sound(6).assign(town=list("abcdef"))
    assert "stratified" not in diagnostics.diagnose(frame, "town ~ a", checks=[]).prediction.method
