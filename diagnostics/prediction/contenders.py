"""The standard challengers, each with its preprocessing and light tuning."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler

from diagnostics.fitting.estimators import ESTIMATORS
from diagnostics.numerics.arrays import Array
from diagnostics.prediction.learners import Contender
from diagnostics.prediction.rows import Rows
from diagnostics.prediction.tuned import Condensed, Neighbours, TunedTree

# With more columns than this, a polynomial has squares but no products.
MOST_COLUMNS_FOR_PRODUCTS = 25
# With more than the first of these, a learner gets a linear score of all the columns, and so many of them.
MOST_COLUMNS, KEPT_COLUMNS = 100, 10


def _boosting(classify: bool, rows: int, seed: int) -> tuple[Any, str]:
    if find_spec("xgboost"):
        import xgboost

        kind = xgboost.XGBClassifier if classify else xgboost.XGBRegressor
        return kind(n_estimators=150, learning_rate=0.06, subsample=0.8, random_state=seed, n_jobs=1), "XGBoost"
    kind = ensemble.HistGradientBoostingClassifier if classify else ensemble.HistGradientBoostingRegressor
    leaf = int(np.clip(rows // 20, 2, 20))
    return kind(max_iter=150, learning_rate=0.06, min_samples_leaf=leaf, max_bins=63, random_state=seed), "scikit-learn"


def _condensed(contender: Contender, classify: bool) -> Contender:
    if contender.estimator is None:
        plain = linear_model.LogisticRegression() if classify else linear_model.LinearRegression()
        return Contender(make_pipeline(Condensed(classify), StandardScaler(), plain), "ridge", contender.most_rows)
    steps = [step for _, step in getattr(contender.estimator, "steps", [("", contender.estimator)])]
    tuning = "; ".join(filter(None, [contender.tuning, f"on a linear score and {KEPT_COLUMNS} columns"]))
    return replace(contender, estimator=make_pipeline(Condensed(classify, KEPT_COLUMNS), *steps), tuning=tuning)


def contenders(rows: Rows, features: Array, training_rows: int) -> dict[str, Contender]:
    model, classify, seed = rows.model, bool(rows.model.outcome.labels), rows.model.spec.seed
    folds = (StratifiedKFold if classify else KFold)(3, shuffle=True, random_state=seed)
    scoring = "neg_log_loss" if classify else "neg_mean_squared_error"
    is_wide = features.shape[1] > MOST_COLUMNS
    products = is_wide or features.shape[1] <= MOST_COLUMNS_FOR_PRODUCTS
    squares = make_union(FunctionTransformer(), FunctionTransformer(np.square))
    if classify:
        shrunk, inverses = (
            linear_model.LogisticRegressionCV(cv=folds, scoring=scoring, max_iter=300),
            np.geomspace(1e-3, 10, 5),
        )
        shrunk.set_params(**({"alphas": 1 / inverses} if "alphas" in shrunk.get_params() else {"Cs": inverses}))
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
    penalty = "elastic_net" if ESTIMATORS["elastic_net"].suits(model.family) else "ridge"
    expansion = PolynomialFeatures(2, include_bias=False) if products else squares
    standard = {
        "polynomial model": Contender(
            make_pipeline(StandardScaler(), expansion, StandardScaler(), shrunk),
            f"squares{' and products' if products else ''}, with a tuned ridge penalty",
            10_000,
        ),
        "penalised model": Contender(None, penalty.replace("_", " "), 50_000, penalty),
        "decision tree": Contender(TunedTree(one_tree, (2, 3, 4, 6, 9), folds), "depth tuned", 50_000),
        "random forest": Contender(forest, "100 trees", 10_000),
        "k nearest neighbours": Contender(
            make_pipeline(StandardScaler(), Neighbours(classify)), "standardised, k tuned", 10_000
        ),
        "naive Bayes": Contender(make_pipeline(StandardScaler(), GaussianNB(var_smoothing=1e-2))),
        "support vector machine": Contender(
            make_pipeline(StandardScaler(), machine), "standardised, radial kernel", 2_000
        ),
        "gradient boosting": Contender(
            GridSearchCV(boosted, {"max_depth": [2, 4]}, scoring=scoring, cv=folds), f"{library}, depth tuned", 20_000
        ),
    }
    if is_wide:
        forest.set_params(n_estimators=50, max_samples=min(0.5, 2000 / min(training_rows, 10_000)))
        standard["random forest"] = replace(standard["random forest"], tuning="50 trees")
        standard["gradient boosting"] = Contender(boosted.set_params(max_depth=3), f"{library}, depth 3", 20_000)
        standard = {name: _condensed(each, classify) for name, each in standard.items()}
    return {name: contender for name, contender in standard.items() if classify or name != "naive Bayes"}
