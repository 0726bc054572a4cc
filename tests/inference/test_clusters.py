"""Errors that follow a declared design: CR2 against R, and the wild bootstrap against refits."""

import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import sqrtm

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.inference import clusters, wild
from tests.support import HOUSEHOLDS, OUTCOMES, ROOT, close, noise, run, sound

R = json.loads((ROOT / "tests/reference/clusters.json").read_text())
ROW = np.arange(len(HOUSEHOLDS))
FRAME = HOUSEHOLDS.assign(row=ROW, uneven=np.sqrt(ROW).astype(int), pair=ROW // 2, month=ROW % 7)
FRAME["treated"] = 1 * FRAME["uneven"].isin([2, 9, 17])
LINE = "number ~ x + z"
MODELS = {
    "villages": (LINE, {"cluster": "village"}),
    "uneven": (f"{LINE} + treated", {"cluster": "uneven"}),
    "pairs": (LINE, {"cluster": "pair"}),
    "dummies": (f"{LINE} + factor(uneven)", {"cluster": "uneven"}),
    "CR1": (LINE, {"cluster": "uneven", "covariance": "CR1"}),
    "HC1": (LINE, {"covariance": "HC1"}),
    "HC2": (LINE, {"covariance": "HC2"}),
    "logistic": ("event ~ x + z", {"cluster": "uneven"}),
    "logistic_HC2": ("event ~ x + z", {"covariance": "HC2"}),
    "gamma": ("cost ~ x + z", {"cluster": "uneven", "family": "gamma"}),
    "two_way_CR1": (LINE, {"cluster": ["village", "month"], "covariance": "CR1"}),
    "two_way": (LINE, {"cluster": ["village", "month"]}),
}


def fitted(formula=LINE, frame=FRAME, **keywords):
    return diagnostics.diagnose(frame, formula, checks=[], **keywords)


@pytest.mark.parametrize("name", R)
def test_against_r(name):
    estimates = fitted(MODELS[name][0], **MODELS[name][1]).regression.estimates
    shown = slice(1, 3) if name == "dummies" else slice(None)
    for part, theirs in R[name].items():
        close(np.broadcast_to(getattr(estimates, part), len(theirs))[shown], theirs[shown], 1e-6, what=part)


def test_what_rests_on_one_cluster_has_no_error():
    result = fitted(f"{LINE} + factor(uneven)", cluster="uneven")
    assert result.coefficients.dropna().index.tolist() == ["x", "z"]
    assert result.coefficients["estimate"].notna().all() and np.isnan(result.term_tests.iloc[-1]["p_value"])
    close(result.marginal_effects.loc[["x", "z"], "p_value"], result.coefficients.loc[["x", "z"], "p_value"])
    assert result.marginal_effects["std_error"].notna().sum() == 2
    alone = fitted(f"{LINE} + I(uneven == 9)", cluster="uneven").coefficients
    assert alone["p_value"].isna().tolist() == [False, False, False, True]


def test_the_design_decides():
    for design, covariance in ({"cluster": "village"}, "cluster"), ({"order": "row"}, "newey_west"):
        close(fitted(**design).coefficients, fitted(**design, covariance=covariance).coefficients)
        close(fitted(**design, covariance="classical").coefficients, fitted().coefficients)
        assert not np.allclose(fitted(**design).coefficients["std_error"], fitted().coefficients["std_error"])
        of_theirs = diagnostics.diagnose(smf.ols(LINE, FRAME).fit(), **design)
        close(of_theirs.coefficients, fitted(**design).coefficients)
    assert (
        "AR(1)" in (method := fitted(order="row", estimator="ar1").to_dict()["model"]["method"])
        and "Newey" not in method
    )


def test_two_kinds_of_cluster_from_the_command_line_and_in_code(tmp_path):
    FRAME.to_csv(path := tmp_path / "data.csv", index=False)
    result, names = fitted(frame=path, cluster=["village", "month"]), {}
    exec(result.code, names)
    close(names["result"].coefficients, result.coefficients)
    close(result.refit(cluster="village").coefficients, fitted(cluster="village").coefficients)
    printed = json.loads(run("check", path, "--formula", LINE, "--cluster", "village,month", "--json").stdout)
    close([row["std_error"] for row in printed["coefficients"]], result.coefficients["std_error"])
    for bad in (["village", "village"], ["village", "month", "pair"], []):
        with pytest.raises(DiagnosticsError, match="two different ones"):
            fitted(cluster=bad)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_in_every_family_the_information_adds_up(kind):
    result = fitted(f"{OUTCOMES[kind][0]} ~ x + z", **OUTCOMES[kind][1])
    equations = result.regression.fit.equations()
    roots = np.vstack(equations.by_row().information())
    close(equations.root @ roots.T @ roots, equations.root, 1e-6, 1e-8)
    cr1, cr2 = (result.refit(cluster="pair", covariance=each).coefficients["std_error"] for each in ("CR1", "cluster"))
    assert (cr2 / cr1).between(0.99, 1.06).all()


def test_several_classes_by_the_definition():
    result = fitted("g ~ x", cluster="uneven")
    chances = result.observations.filter(like="probability").to_numpy()[:, 1:]
    x, y = np.column_stack([np.ones(len(FRAME)), FRAME["x"]]), FRAME[["g"]].to_numpy() == ["b", "c"]
    information = np.array(
        [np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row)) for p, row in zip(chances, x, strict=True)]
    )
    scores = np.array([np.kron(gap, row) for gap, row in zip(y - chances, x, strict=True)])
    bread, moves = np.linalg.inv(information.sum(axis=0)), []
    for own in FRAME.groupby("uneven").indices.values():
        correction = np.linalg.inv(sqrtm(np.eye(4) - information[own].sum(axis=0) @ bread)).real
        moves.append(bread @ correction @ scores[own].sum(axis=0))
    close(result.coefficients["std_error"], np.linalg.norm(moves, axis=0))


@given(st.integers(0, 1000), st.integers(3, 200))
def test_the_series_and_the_order_of_rows_change_nothing(seed, groups):
    frame = FRAME.assign(k=np.random.default_rng(seed).integers(groups, size=len(FRAME)))
    quick = fitted(frame=frame, cluster="k").coefficients
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clusters, "SLIGHT_LEVERAGE", 0)
        close(fitted(frame=frame.sample(frac=1, random_state=seed), cluster="k").coefficients, quick, 1e-5)


def test_joint_tests_hold_their_level_with_few_clusters():
    frame = FRAME.assign(site=ROW // 30, arm=[f"arm {k}" for k in ROW // 90])
    outcomes = (noise(len(ROW), seed) + noise(12, seed + 999)[frame["site"]] for seed in range(200))
    p = [fitted("y ~ arm", frame.assign(y=y), cluster="site").term_tests.at["arm", "p_value"] for y in outcomes]
    assert np.mean(np.array(p) < 0.05) <= 0.05
    real = fitted("y ~ arm", frame.assign(y=ROW // 90 + noise(len(ROW))), cluster="site")
    assert real.term_tests.at["arm", "p_value"] < 0.05


def wild_p_by_refitting(frame, hypothesis):
    x, groups = np.column_stack([np.ones(len(frame)), frame["z"], frame["x"]]), frame["k"].to_numpy()
    y, inverse = frame["number"].to_numpy() - hypothesis * x[:, 2], np.linalg.pinv(x)
    null = x[:, :2] @ np.linalg.lstsq(x[:, :2], y)[0]

    def t(outcome):
        return abs(inverse[2] @ outcome) / np.linalg.norm(
            np.bincount(groups, inverse[2] * (outcome - x @ (inverse @ outcome)))
        )

    drawn = wild.multipliers(groups.max() + 1, 0)
    return np.mean([t(null + (y - null) * each[groups]) >= t(y) * (1 - 1e-9) for each in drawn])


@pytest.mark.parametrize("groups", [5, 12])
def test_the_wild_bootstrap_is_that_of_refits(groups):
    frame = FRAME.assign(k=ROW % groups, number=noise(len(ROW)) + 0.05 * FRAME["x"])
    row = fitted(frame=frame, cluster="k", covariance="wild").coefficients.loc["x"]
    close(row["p_value"], wild_p_by_refitting(frame, 0))
    for end, outward in (row["conf_low"], -1e-5), (row["conf_high"], 1e-5):
        assert wild_p_by_refitting(frame, end + outward) <= 0.05 < wild_p_by_refitting(frame, end - outward)


def test_degrees_of_freedom_from_partial_leverages():
    frame = sound(60).assign(a=lambda each: np.exp(2 * each["a"]))
    plain, careful = (diagnostics.diagnose(frame, "y ~ a + b", covariance=each) for each in ("HC3", "HC3PL"))
    left = smf.ols("a ~ b", frame).fit().resid
    df = max((left**2).sum() ** 2 / (left**4).sum() - 1, 1)
    row = careful.coefficients.loc["a"]
    close(row["conf_high"] - row["estimate"], stats.t.ppf(0.975, df) * plain.coefficients.at["a", "std_error"])


def test_the_wild_bootstrap_of_more_clusters_than_a_machine_integer_has_bits():
    frame = sound(260).assign(pair=np.arange(260) // 4)
    result = diagnostics.diagnose(frame, "y ~ a", cluster="pair", covariance="wild", checks=[])
    assert "9,999 resamples" in result.regression.estimates.method
