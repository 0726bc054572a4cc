"""Each shortcut that is taken for speed, against the plain way to the same number."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP, ZeroInflatedPoisson
from statsmodels.imputation.bayes_mi import BayesGaussMI
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.tools.numdiff import approx_fprime

import diagnostics
from diagnostics.design.axes import cuts_below
from diagnostics.families.zero_inflated import ZeroInflatedNegativeBinomial
from diagnostics.fitting.resampling import of_units, resamples
from diagnostics.fitting.sweep import Sweep
from diagnostics.inference.gibbs import Sampler
from diagnostics.numerics import linalg
from diagnostics.prediction.tuned import TunedTree
from tests.support import close

SEEDS = st.integers(0, 10_000)


def table(rows, columns, seed, family):
    """Correlated predictors of which the first three matter, a factor, and an outcome y."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + 0.6 * rng.normal(size=(rows, 1))
    group = rng.integers(4, size=rows)
    eta = x[:, :3] @ [0.8, -0.5, 0.25] + 0.3 * (group == 1)
    y = {
        "linear": eta + rng.standard_t(5, rows),
        "logistic": 1 * (eta + rng.logistic(size=rows) > 0),
        "poisson": rng.poisson(np.exp(eta / 2)),
        "ordinal": np.digitize(eta + rng.logistic(size=rows), [-1, 1]),
        "multinomial": np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(rows, 3)), axis=1),
        "negative_binomial": rng.negative_binomial(0.5, 1 / (1 + 2 * np.exp(2 * eta))),
    }[family]
    return pd.DataFrame(x).add_prefix("x").assign(g=np.array(list("abcd"))[group], y=y)


def design(frame, terms):
    columns = [pd.get_dummies(frame[[term]], drop_first=True, dtype=float) for term in terms]
    return np.column_stack([np.ones(len(frame)), *columns])


@given(SEEDS, st.sampled_from([(0, 1), (-1, 0), (-1, 1)]), st.sampled_from([1, 50, 100_000]))
def test_weighted_cross_products(seed, signs, rows):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(rows, 5)), rng.uniform(*signs, rows)
    close(linalg.weighted_gram(x, weights), np.einsum("ij,i,ik->jk", x, weights, x), 1e-10, 1e-9)


@given(st.integers(1, 2_000_000), st.integers(0, 3000))
def test_blocks_hold_each_row_once(rows, width):
    spans = [range(rows)[block] for block in linalg.row_blocks(rows, width)]
    assert [span.start for span in spans] == [0, *(span.stop for span in spans[:-1])]
    assert spans[-1].stop == rows
    assert all(spans)


def test_lengths_in_any_units():
    x = np.array([[3e200, 4e200], [3e-200, 4e-200], [3, 4], [0, 0], [np.nan, 1]])
    close(linalg.row_norms(x), [5e200, 5e-200, 5, 0, np.nan], 1e-15, 0)


@given(SEEDS, st.sampled_from([0, 1, 40, 300]))
def test_counting_the_cuts_below(seed, many):
    rng = np.random.default_rng(seed)
    values, cuts = rng.integers(400, size=20_000) * 1.0, np.sort(rng.choice(400, many, replace=False)) * 1.0
    assert np.array_equal(cuts_below(values, cuts), np.searchsorted(cuts, values))


@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_rows_enough_for_blocks_and_threads(family):
    frame = table(300_000, 3, 1, family).drop(columns="g")
    result, x = diagnostics.diagnose(frame, target="y"), design(frame, ["x0", "x1", "x2"])
    plain = sm.GLM(frame["y"], x, sm.families.Binomial() if family == "logistic" else None).fit(tol=1e-12)
    close(result.coefficients[["estimate", "std_error"]].T, [plain.params, plain.bse])
    close(result.statistics["deviance"], plain.deviance, 1e-10)
    close(result.observations["cooks_distance"], plain.get_influence().cooks_distance[0], 1e-5)
    if family == "linear":
        found = result.checks["heteroskedasticity"].statistics["breusch_pagan_statistic"]
        close(found, het_breuschpagan(plain.resid_response, x)[0])


@given(SEEDS, st.sampled_from([1, 1e-2, 1e-7]))
def test_sweeping_is_least_squares(seed, apart):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(40, 9)) * np.r_[10.0 ** rng.integers(-4, 5, 8), 1]
    data[:, 2] = data[:, 1] + apart * data[:, 1].std() * rng.normal(size=40)
    moves, sweep = [[1], [2], [3, 4, 5], [6], [7]], Sweep(data[:25], [0, 6], data[25:])
    assert sweep.is_stable == (apart > 1e-7)
    for step in rng.integers(len(moves), size=12):
        inside, expected = set(np.flatnonzero(sweep.inside)), []
        for move in moves:
            x = data[:, sorted(inside ^ set(move))]
            x = x / np.linalg.norm(x, axis=0)
            squares = (data[:, -1] - x @ np.linalg.lstsq(x[:25], data[:25, -1])[0]) ** 2
            expected.append((squares[:25].sum(), squares[25:].sum()))
        close(sweep.squares_after(moves), np.transpose(expected))
        sweep.toggle(moves[step])


def greedy(terms, criterion, direction):
    chosen = set() if direction == "forward" else set(terms)
    path = [("", criterion(sorted(chosen)))]
    while moves := [term for term in terms if direction == "both" or (term in chosen) == (direction == "backward")]:
        scores = {term: criterion(sorted(chosen ^ {term})) for term in moves}
        best = min(scores, key=scores.get)
        if scores[best] >= path[-1][1]:
            break
        chosen ^= {best}
        path.append((best, scores[best]))
    return path


@pytest.mark.parametrize("direction", ["both", "forward"])
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
@pytest.mark.parametrize("seed", range(2))
def test_selection_takes_the_path_of_refitting_every_move(family, direction, seed):
    frame = table(400, 9, seed, family)
    kind = {"linear": None, "logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}[family]

    def aic(terms):
        x = design(frame, terms)
        deviance = sm.GLM(frame["y"], x, kind).fit(tol=1e-12).deviance
        return (deviance if kind else 400 * np.log(deviance / 400)) + 2 * x.shape[1]

    path = diagnostics.diagnose(frame, target="y", family=family, checks=[]).select(direction).selection.path
    terms, scores = zip(*greedy(list(frame.columns[:-1]), aic, direction), strict=True)
    assert list(path["term"]) == list(terms)
    close(path["score"], scores, 1e-9)


@pytest.mark.parametrize("direction", ["both", "forward"])
def test_selection_by_weighted_cross_validation(direction):
    frame = table(200, 6, 3, "linear")
    weights, folds = np.random.default_rng(0).uniform(0.5, 2, 200), np.random.default_rng(0).permutation(200) % 5

    def loss(terms):
        x, y, total = design(frame, terms), frame["y"].to_numpy(), 0
        for test in folds == np.arange(5)[:, None]:
            predicted = sm.WLS(y[~test], x[~test], weights[~test]).fit().predict(x[test])
            total += weights[test] @ (y[test] - predicted) ** 2
        return total / 200

    result = diagnostics.diagnose(frame.assign(w=weights), target="y", weights="w", checks=[])
    terms, scores = zip(*greedy(list(frame.columns[:-1]), loss, direction), strict=True)
    path = result.select(direction, "cv").selection.path
    assert list(path["term"]) == list(terms)
    close(path["score"], scores, 1e-9)


@pytest.mark.parametrize("family", ["logistic", "poisson", "ordinal", "multinomial"])
def test_dropping_each_term_is_refitting_without_it(family):
    result = diagnostics.diagnose(table(500, 6, 4, family), target="y", family=family, checks=["deviance"])
    dropped = diagnostics.drop_one(result)
    refits = [result.refit(exclude=[term]).statistics for term in dropped.index]
    close(dropped["deviance"], [each["deviance"] for each in refits], 1e-10)
    assert list(dropped["df"]) == [result.statistics["df_model"] - each["df_model"] for each in refits]


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "negative_binomial"])
@pytest.mark.parametrize(("kind", "share"), [("ridge", 0), ("elastic_net", 0.5), ("lasso", 1)])
@pytest.mark.parametrize("apart", [1, 1e-3])
def test_the_whole_penalty_path_is_optimal(family, kind, share, apart):
    frame = table(300, 20, 5, family).drop(columns="g")
    frame["x9"] = frame["x0"] + apart * frame["x9"]
    x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    mean = {"linear": lambda eta: eta, "logistic": special.expit}.get(family, np.exp)
    unit = y.std() if family == "linear" else 1
    result = diagnostics.diagnose(frame, target="y", family=family, estimator=kind, checks=[])
    paths, theta = result.tuning.paths, result.statistics.get("theta", np.inf)
    for penalty, (intercept, *slopes) in zip(paths.index, paths.to_numpy(), strict=True):
        fitted = mean(intercept + x @ slopes)
        left, scaled = (y - fitted) / (1 + fitted / theta), slopes * x.std(axis=0) / unit
        pull = left @ (x - x.mean(axis=0)) / x.std(axis=0) / len(y) / unit - penalty * (1 - share) * scaled
        # Karush, Kuhn and Tucker's conditions.
        balance = np.where(scaled == 0, pull.clip(-penalty * share, penalty * share), penalty * share * np.sign(scaled))
        close([left.mean(), *pull], [0, *balance], 0, 1e-7)


@given(SEEDS)
def test_huber_is_statsmodels_rlm(seed):
    frame = table(60, 4, seed, "linear")
    ours = diagnostics.diagnose(frame, target="y", estimator="huber", checks=[]).coefficients
    plain = sm.RLM(frame["y"], design(frame, frame.columns[:-1])).fit(conv="coefs", tol=1e-11, maxiter=500)
    close(ours[["estimate", "std_error"]].T, [plain.params, plain.bse], 1e-6, 1e-7)


def test_imputations_are_statsmodels_draws(monkeypatch):
    rng = np.random.default_rng(6)
    data = rng.normal(size=(80, 5)) + rng.normal(size=(80, 1))
    data[rng.random(data.shape) < 0.2] = np.nan
    ours = Sampler(data.copy(), 7)
    plain = BayesGaussMI(data.copy(), cov_prior=np.eye(5) / 100)
    plain.mean = np.zeros(5)
    # Before version 0.15 it draws from NumPy's global generator.
    plain.rng = np.random.default_rng(7)
    monkeypatch.setattr(np.random, "normal", plain.rng.normal)
    gaps = np.isnan(data)
    plain.patterns = [np.flatnonzero((gaps == each).all(axis=1)) for each in np.unique(gaps, axis=0) if each.any()]
    for _ in range(10):
        ours.update()
        plain.update()
    close(ours.data, plain.data, 1e-9)


@pytest.mark.parametrize(("kind", "alpha"), [(ZeroInflatedPoisson, []), (ZeroInflatedNegativeBinomialP, [0.4])])
def test_the_zero_inflated_likelihood_and_its_derivatives(kind, alpha):
    frame = table(200, 3, 8, "poisson")
    x, y, offset = design(frame, ["x0", "x1"]), frame["y"].to_numpy(), frame["x2"].to_numpy() / 10
    family, at = ZeroInflatedNegativeBinomial(sum(alpha), 0.3, bool(alpha)), np.r_[0.2, 0.3, -0.1, -1, np.log(alpha)]

    def log_likelihood(at):
        return family.reshaped(at[3:]).log_density(y, x @ at[:3] + offset).sum()

    def derivatives(at):
        return family.reshaped(at[3:]).joint_derivatives(y, x, x @ at[:3] + offset, np.ones(200))

    # statsmodels has the share first, and the intercept of the rows that count.
    theirs = np.r_[at[3], at[0] - special.log_expit(-at[3]), at[1:3], alpha]
    close(log_likelihood(at), kind(y, x, offset=offset).loglike(theirs))
    close(derivatives(at)[0], approx_fprime(at, log_likelihood, centered=True))
    close(derivatives(at)[1], -approx_fprime(at, lambda each: derivatives(each)[0], centered=True), 1e-6, 1e-6)


def test_resamples_are_the_same_in_any_order():
    units, rng = np.array([2, 0, 1, 1, 3, 4]), np.random.default_rng(9)
    plain = [np.bincount(rng.integers(5, size=5), minlength=5)[units] for _ in range(6)]
    assert np.array_equal([each.counts() for each in reversed(resamples(of_units(units), 6, 9))], plain[::-1])


@pytest.mark.parametrize("family", ["linear", "logistic", "multinomial"])
@pytest.mark.parametrize("seed", range(3))
def test_a_trees_depth_is_a_grid_searchs(family, seed):
    frame = table(900, 4, seed, family)
    x, y, depths = design(frame, frame.columns[:-1]), frame["y"].to_numpy(), (1, 2, 3, 4, 6)
    tree = (DecisionTreeRegressor if family == "linear" else DecisionTreeClassifier)(
        min_samples_leaf=25, random_state=0
    )
    scoring = "neg_mean_squared_error" if family == "linear" else "neg_log_loss"
    plain = GridSearchCV(tree, {"max_depth": depths}, scoring=scoring, cv=KFold(3)).fit(x, y)
    ours = TunedTree(tree, depths, KFold(3)).fit(x, y)
    assert ours.best_estimator_.max_depth == plain.best_estimator_.max_depth
    close(ours.predict(x), plain.predict(x))
