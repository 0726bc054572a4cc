"""The standard challengers, each with its preprocessing and light tuning."""

import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, svm, tree
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

from diagnostics.arrays import Array
from diagnostics.prediction.rows import Rows

# With more columns than this, a polynomial has squares but no products.
MOST_COLUMNS_FOR_PRODUCTS = 25


@dataclass(frozen=True)
class Contender:
    estimator: Any
    tuning: str = ""
    most_rows: int = sys.maxsize
    changes: dict[str, Any] = field(default_factory=dict)
    """In place of an estimator: the regression itself, with these keywords."""
    is_standard: bool = True


class Neighbours(BaseEstimator):
    """k nearest neighbours. One search gives the leave-one-out loss at every k, where a grid would search for each."""

    def __init__(self, classify: bool = False) -> None:
        self.classify = classify

    def fit(self, x: Array, y: Array) -> "Neighbours":
        self.classes_ = np.unique(y) if self.classify else None
        self.targets_ = 1.0 * (y[:, None] == self.classes_) if self.classify else y[:, None]
        # scikit-learn would use a tree up to 15 columns, which is several times slower from about 6.
        self.index_ = NearestNeighbors(algorithm="brute" if x.shape[1] > 5 else "auto").fit(x)
        sizes = np.unique(np.geomspace(1, min(150, max(len(y) // 2, 1)), 16).round().astype(int))
        totals = self.targets_[self.index_.kneighbors(n_neighbors=sizes[-1], return_distance=False)].cumsum(axis=1)
        self.losses_ = {int(k): self._loss(self._averaged(totals[:, k - 1], k)) for k in sizes}
        self.k_ = min(self.losses_, key=self.losses_.__getitem__)
        return self

    def _averaged(self, totals: Array, k: int) -> Array:
        # One imaginary neighbour with the overall shares keeps a probability from being exactly 0.
        return (totals + self.targets_.mean(axis=0)) / (k + 1) if self.classify else totals / k

    def _loss(self, predicted: Array) -> float:
        if self.classify:
            return float(-np.log((predicted * self.targets_).sum(axis=1)).mean())
        return float(np.sqrt(np.mean((predicted - self.targets_) ** 2)))

    def predict_proba(self, x: Array) -> Array:
        return self._averaged(
            self.targets_[self.index_.kneighbors(x, self.k_, return_distance=False)].sum(axis=1), self.k_
        )

    def predict(self, x: Array) -> Array:
        return self.predict_proba(x)[:, 0]


def _boosting(classify: bool, rows: int, seed: int) -> tuple[Any, str]:
    if find_spec("xgboost"):
        import xgboost

        kind = xgboost.XGBClassifier if classify else xgboost.XGBRegressor
        return kind(n_estimators=150, learning_rate=0.06, subsample=0.8, random_state=seed, n_jobs=1), "XGBoost"
    kind = ensemble.HistGradientBoostingClassifier if classify else ensemble.HistGradientBoostingRegressor
    leaf = int(np.clip(rows // 20, 2, 20))
    return kind(max_iter=150, learning_rate=0.06, min_samples_leaf=leaf, max_bins=63, random_state=seed), "scikit-learn"


def contenders(rows: Rows, features: Array, training_rows: int) -> dict[str, Contender]:
    model, classify, seed = rows.model, bool(rows.model.outcome.labels), rows.model.spec.seed
    folds = (StratifiedKFold if classify else KFold)(3, shuffle=True, random_state=seed)
    scoring = "neg_log_loss" if classify else "neg_mean_squared_error"

    def tuned(estimator: Any, **grid: Any) -> Any:
        return GridSearchCV(estimator, grid, scoring=scoring, cv=folds)

    products = features.shape[1] <= MOST_COLUMNS_FOR_PRODUCTS
    squares = make_union(FunctionTransformer(), FunctionTransformer(np.square))
    if classify:
        shrunk = linear_model.LogisticRegressionCV(
            Cs=np.geomspace(1e-3, 10, 5), cv=folds, scoring=scoring, max_iter=300
        )
        machine = CalibratedClassifierCV(svm.SVC(), cv=folds, ensemble=False)
    else:
        shrunk = linear_model.RidgeCV(np.geomspace(1e-2, 1e4, 13))
        machine = TransformedTargetRegressor(svm.SVR(), transformer=StandardScaler())
    leaf = int(np.clip(training_rows // 100, 3, 200))
    one_tree = (tree.DecisionTreeClassifier if classify else tree.DecisionTreeRegressor)(
        min_samples_leaf=2 * leaf, random_state=seed
    )
    forest = (ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor)(
        100, min_samples_leaf=5 if classify else 3, max_features="sqrt" if classify else 0.5, random_state=seed
    )
    boosted, library = _boosting(classify, training_rows, seed)
    penalty = "elastic_net" if "elastic_net" in model.family.estimators else "ridge"
    expansion = PolynomialFeatures(2, include_bias=False) if products else squares
    standard = {
        "polynomial model": Contender(
            make_pipeline(StandardScaler(), expansion, StandardScaler(), shrunk),
            f"squares{' and products' if products else ''}, with a tuned ridge penalty",
            10_000,
        ),
        "penalised model": Contender(
            None, penalty.replace("_", " "), 50_000, {"estimator": penalty, "covariance": "classical", "select": None}
        ),
        "decision tree": Contender(tuned(one_tree, max_depth=[2, 3, 4, 6, 9]), "depth tuned", 50_000),
        "random forest": Contender(forest, "100 trees", 10_000),
        "k nearest neighbours": Contender(
            make_pipeline(StandardScaler(), Neighbours(classify)), "standardised, k tuned", 10_000
        ),
        "naive Bayes": Contender(make_pipeline(StandardScaler(), GaussianNB(var_smoothing=1e-2))),
        "support vector machine": Contender(
            make_pipeline(StandardScaler(), machine), "standardised, radial kernel", 2_000
        ),
        "gradient boosting": Contender(tuned(boosted, max_depth=[2, 4]), f"{library}, depth tuned", 20_000),
    }
    return {name: contender for name, contender in standard.items() if classify or name != "naive Bayes"}
