"""Any input ends in a result or a DiagnosticsError. `make fuzz` runs these at length."""

import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.design.expressions import FUNCTIONS
from diagnostics.design.formula import parse
from diagnostics.families import FAMILIES
from diagnostics.fitting.estimators import ESTIMATORS
from diagnostics.output.report.sections import compose
from diagnostics.spec import CHOICES
from tests.checks.test_sentences import unaccounted
from tests.support import close, sound

FRAME = sound(40).assign(k=np.arange(40) % 3, flag=lambda frame: frame["a"] > 0)
NAMES = st.sampled_from(["a", "b", "g", "k", "flag", "event", "`a`", "Q('b')", ".", "y"])
CONSTANTS = st.sampled_from(
    ["0", "1", "2", "3", "-1", "0.5", "1e400", "'x'", "TRUE", "[1, 2, 4]", "c(2, 3)", "10" * 12]
)
SIGNS = [*"+-*/:^~|()[]{},=<>`'\"\\!&%$#\n\0é", "**", "==", "%in%", "ref=", "df=", "degree=", "raw=", "knots="]


def _calls(inner):
    arguments = st.lists(
        st.tuples(st.sampled_from(["", "", "ref=", "df=", "degree=", "raw=", "knots="]), inner | CONSTANTS), max_size=2
    )
    call = st.tuples(st.sampled_from([*FUNCTIONS, "offset", "Treatment"]), inner, arguments)
    joined = st.tuples(inner, st.sampled_from([*"+-*/:^<", "==", "%in%"]), inner | CONSTANTS).map(" ".join)
    return call.map(lambda c: f"{c[0]}({', '.join([c[1], *map(''.join, c[2])])})") | joined | joined.map("({})".format)


EXPRESSIONS = st.recursive(NAMES, _calls, max_leaves=6)
SOUP = st.lists(NAMES | CONSTANTS | st.sampled_from([*SIGNS, *FUNCTIONS]) | st.text(max_size=2), max_size=12).map(
    "".join
)
FORMULAS = st.tuples(st.just("y") | EXPRESSIONS, EXPRESSIONS | SOUP).map(" ~ ".join) | SOUP


def many(times):
    return settings(max_examples=times * settings().max_examples)


@many(15)
@given(FORMULAS)
def test_formulas(formula):
    with contextlib.suppress(DiagnosticsError):
        result = diagnostics.diagnose(FRAME, formula, checks=[])
        assert parse(result.formula) == result.regression.formula
        assert result.marginal_effects is not None and len(result.predict(FRAME)) == len(FRAME)


@pytest.mark.parametrize(
    "formula", ["y ~ " + "(" * 5000 + "a" + ")" * 5000, "y ~ I(" + "a + " * 5000 + "a)", "y ~ I(" + "-" * 400 + "a)"]
)
def test_formulas_of_any_depth(formula):
    with pytest.raises(DiagnosticsError, match="cannot be"):
        diagnostics.diagnose(FRAME, formula)


CELL_PARTS = [
    *"0123456789" * 2,
    *".,-+ %$€e()'−:/<K\u00a0１²٣",
    "NA",
    "inf",
    "None",
    "2024-01-",
    "1e999",
    "9" * 19,
    "days ",
]
CELLS = st.lists(st.sampled_from(CELL_PARTS), max_size=6).map("".join) | st.text(max_size=4)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "decimal": st.sampled_from(".,"),
        "header": st.integers(0, 3),
        "na": st.lists(CELLS, max_size=2),
        "skip_lines": st.sampled_from([1, "2-3"]),
        "names": st.just(["p", "q"]),
    },
)


def read(source, **options):
    """A damaged file's library may raise anything, but our own rules must not."""
    try:
        return diagnostics.read(source, **options)
    except DiagnosticsError as error:
        assert error.__cause__ is None, repr(error.__cause__)
        return None


@many(6)
@given(st.lists(CELLS, min_size=1, max_size=14), st.integers(0, 25), st.booleans())
def test_numbers(tmp_path_factory, cells, plain, as_file):
    source = pd.DataFrame({"x": pd.Series([*cells, *(f"{k}.5" for k in range(plain))], dtype=object), "k": 1})
    if as_file:
        source.to_csv(
            source := tmp_path_factory.getbasetemp() / "numbers.csv",
            index=False,
            quoting=1,
            errors="replace",
            escapechar="\\",
        )
    frame = read(source, categorical="x" if plain % 2 else None)
    assert frame is None or len(frame) <= len(cells) + plain


@many(4)
@given(
    st.lists(st.floats(-1e14, 1e14), min_size=3, max_size=8),
    st.sampled_from(["{!r}", "{:,.2f}", "${:.4f}", "{:.6e}"]),
    st.booleans(),
)
def test_numbers_are_read_as_they_were_written(values, style, commas):
    texts = [style.format(value) for value in [*values, 0.25]]
    expected = [float(text.replace(",", "").replace("$", "")) for text in texts]
    texts = [text.translate(str.maketrans(".,", ",.")) for text in texts] if commas else texts
    close(diagnostics.read(pd.DataFrame({"x": texts}), totals="keep")["x"], expected, 1e-15, 0)


LINES = st.lists(
    CELLS | st.sampled_from(["a", "b", "Total", "Response", "2001", "2002", '"', '"a,b"', "3.5"]), max_size=4
)


@many(8)
@given(st.lists(LINES, max_size=4), st.integers(0, 8), st.lists(LINES, max_size=4), st.sampled_from(",;\t "), OPTIONS)
def test_headers(tmp_path_factory, above, rows, below, separator, options):
    lines = [*above, *([f"{k}", f"{k * k}.5"] for k in range(rows)), *below]
    path = tmp_path_factory.getbasetemp() / "headers.csv"
    path.write_bytes("\n".join(map(separator.join, lines)).encode(errors="replace"))
    frame = read(path, **options)
    assert frame is None or frame.columns.is_unique


@st.composite
def awkward_models(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows, width = draw(st.sampled_from([4, 7, 14, 30, 60])), draw(st.sampled_from([1, 2, 3, 5, 12]))
    kinds = [
        lambda: rng.normal(size=rows) * 10.0 ** rng.choice([0, 0, 0, 55, -55]),
        lambda: np.r_[9999, rng.normal(size=rows - 1)],
        lambda: 1.0 * (np.arange(rows) == 0),
        lambda: rng.choice(["p", "q", "r"], rows),
        lambda: np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
    ]
    frame = pd.DataFrame({f"x{k}": kinds[rng.choice(5, p=[0.6, 0.1, 0.1, 0.1, 0.1])]() for k in range(width)})
    family = draw(st.sampled_from(list(FAMILIES)))
    counts = rng.poisson(rng.choice([0.05, 2, 1e6]), rows) + (np.arange(rows) == 1)
    amounts = rng.gamma(rng.choice([0.1, 3]), rng.choice([1, 1e12]), rows) + 1e-30
    outcomes = {"linear": kinds[rng.integers(3)](), "gamma": amounts, "tweedie": amounts * (counts > 0)}
    outcomes |= {"beta": rng.beta(0.3, 2, rows).clip(1e-12, 0.999), "fractional": counts % 4 / 3}
    outcomes |= {"logistic": counts % 2, "probit": counts % 2, "multinomial": counts % 3, "ordinal": counts % 3}
    y = outcomes.get(family, counts)
    estimator = draw(
        st.sampled_from(("ml", "ml", *(name for name, each in ESTIMATORS.items() if each.suits(FAMILIES[family]))))
    )
    keywords = {"family": family, "estimator": estimator, "missing": draw(st.sampled_from(["drop", "drop", "impute"]))}
    if draw(st.integers(0, 2)) == 0:
        frame = frame.assign(unit=np.arange(rows) % rng.choice([3, 10]), time=np.arange(rows))
        keywords |= {"cluster": draw(st.sampled_from(["unit", None])), "order": draw(st.sampled_from(["time", None]))}
        keywords["covariance"] = draw(
            st.sampled_from([None, None, *(each for each in CHOICES["covariance"] if each != "bootstrap")])
        )
    if role := draw(st.sampled_from([None, None, "frequencies", "sampling_weights", "weights", "trials", "offset"])):
        sizes = rng.poisson(rng.choice([2, 2 if keywords["missing"] == "impute" else 1e4]) * rng.gamma(1, 1, rows)) + (
            role == "trials"
        )
        frame, keywords[role] = frame.assign(size=np.log1p(sizes) if role == "offset" else sizes), "size"
        y = rng.binomial(sizes, rng.choice([0.02, 0.5])) if role == "trials" else y
    return frame.assign(y=y), keywords


@given(awkward_models())
def test_small_and_awkward_tables(model):
    frame, keywords = model
    with contextlib.suppress(DiagnosticsError):
        result = diagnostics.diagnose(frame, target="y", **keywords)
        print(result, file=io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert not (faults := unaccounted(result)), faults
        compose(result)
        result.predict(frame)
