import numpy as np
import pytest

import diagnostics
from diagnostics import DiagnosticsError
from tests.support import close, sound


def estimates(formula, frame=None, **keywords):
    return diagnostics.diagnose(sound() if frame is None else frame, formula, checks=[], **keywords).coefficients[
        "estimate"
    ]


def test_a_caret_is_a_power():
    close(estimates("y ~ a + I(2*a^2 + 1)"), estimates("y ~ a + s", sound().eval("s = 2 * a**2 + 1")))


@pytest.mark.parametrize(
    "name", ["C", "I", "log", "Intercept", "class", "a b", "a`b", "a\\b", "x~y", "µ", "Sepal.Length", "1st", "True"]
)
def test_any_column_name(name):
    frame = sound().rename(columns={"b": name})
    escaped = name.replace("\\", "\\\\").replace("`", "\\`")
    ours = estimates(f"y ~ `{escaped}` + log(`{escaped}`) + C(g) + I(a**2)", frame)
    close(ours, estimates("y ~ b + log(b) + C(g) + I(a**2)"))
    assert ours.index.is_unique


def test_other_spellings_of_names_and_functions():
    frame = sound().rename(columns={"b": "b.c", "a": "a a"})
    close(estimates("y ~ np.log(b.c) + Q('a a')", frame), estimates("y ~ log(b) + a"))
    assert list(estimates("y ~ . - event").index) == ["Intercept", "a", "b", "g[T.y]", "g[T.z]"]
    assert list(estimates("y ~ C(g, Treatment('z'))"))[1:] == list(estimates("y ~ C(g, ref='z')"))[1:]
    assert list(estimates("y ~ I(g == 'y') + I(a > 0)").index) == [
        "Intercept",
        "I(g == 'y')[T.True]",
        "I(a > 0)[T.True]",
    ]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ a + a**2", r"inside I\(\)"),
        ("y ~ a + log(b)^2", r"inside I\(\)"),
        ("y ~ log(a)", "undefined or infinite in rows .* above zero"),
        ("y ~ lgo(b)", "Did you mean 'log'"),
        ("y ~ evnt", "Did you mean 'event'"),
        ("y ~ log(g)", "does not hold numbers"),
        ("y ~ a + (1 | g) | b", "not both"),
        ("y ~ a:(1 | g)", "cannot be read"),
        ("y ~ a + (0 | g)", "cannot be read"),
        ("y ~ a + (1 | log(b))", "columns that make groups"),
        ("y ~ 1 | g", "nothing but absorbed"),
        ("y ~ a +* b(", "cannot be read"),
        ("y + b ~ a", "one outcome"),
        ("y", "use `target`"),
        ("y ~ y", "cannot also be a predictor"),
        ("y ~ 0", "neither a predictor nor an intercept"),
        ("y ~ C(g, ref='w')", "no level 'w'"),
        ("y ~ poly(a, 1000000)", "whole number from 1 to 30"),
        ("y ~ I(a + 9**9**9)", "infinite"),
    ],
)
def test_mistakes_are_named(formula, cause):
    with pytest.raises(DiagnosticsError, match=cause):
        estimates(formula)


@pytest.mark.parametrize(
    "term",
    [
        "open('{}', 'w')",
        "I(open('{}', 'w'))",
        "__import__('pathlib').Path('{}').touch()",
        "np.save('{}', a)",
        "I(a.tofile('{}'))",
        "I([a][0])",
        "I(lambda: a)",
    ],
)
def test_a_formula_runs_no_code(term, tmp_path):
    with pytest.raises(DiagnosticsError):
        estimates("y ~ " + term.format(tmp_path / "made"))
    assert not list(tmp_path.iterdir())


def test_names_are_neither_evaluated_nor_taken_from_the_caller(tmp_path):
    name = f"open('{tmp_path / 'made'}', 'w')"
    assert name in diagnostics.diagnose(sound().rename(columns={"a": name}), target="y").coefficients.index
    assert not list(tmp_path.iterdir())
    stray = np.arange(300)  # noqa: F841
    with pytest.raises(DiagnosticsError, match="no column 'stray'"):
        estimates("y ~ stray")
