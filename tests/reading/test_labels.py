"""A label keeps its text, no order of levels comes from the order of rows, and the format makes no difference."""

import json

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet

import diagnostics
from diagnostics import DiagnosticsError
from tests.support import close, sound


def _arrow(frame):
    return pa.table(frame.to_dict("list"))


def _dictionaries(frame):
    table = _arrow(frame)
    coded = [each.dictionary_encode() if pa.types.is_string(each.type) else each for each in table.columns]
    return pa.table(coded, table.column_names)


def _polars(frame, kind=polars.String):
    return polars.DataFrame(frame.to_dict("list")).with_columns(polars.col(polars.String).cast(kind))


FRAMES = {
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: pd.DataFrame({name: pd.array(cells) for name, cells in frame.to_dict("list").items()}),
    "arrow types": lambda frame: _dictionaries(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "dictionary of lists": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "arrow": _arrow,
    "arrow dictionaries": _dictionaries,
    "polars": _polars,
    "polars categories": lambda frame: _polars(frame, polars.Categorical),
}
FILES = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "b.csv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", quoting=1),
    "a.jsonl": lambda frame, path: path.write_text("\n".join(map(json.dumps, frame.to_dict("records")))),
    "a.parquet": lambda frame, path: parquet.write_table(_dictionaries(frame), path),
    "b.parquet": lambda frame, path: _polars(frame, polars.Categorical).write_parquet(path),
    "a.feather": lambda frame, path: feather.write_feather(_dictionaries(frame), path),
}
# These hold every number as a float, so long ones can be stored only as text.
FILES_OF_FLOATS = {
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.sav": lambda frame, path: pyreadstat.write_sav(frame.fillna({"code": ""}), str(path)),
    "a.dta": lambda frame, path: pyreadstat.write_dta(frame.fillna({"code": ""}), str(path)),
    "a.rds": lambda frame, path: rdata.write_rds(
        path, frame.fillna({"code": ""}).astype({"code": object, "said": object})
    ),
}
CODES = st.one_of(
    st.lists(st.integers(0, 99).map(lambda k: 123456789012345600 + k), min_size=3, max_size=6, unique=True),
    st.lists(st.integers(0, 99).map(lambda k: str(10**23 + 7 * 10**19 + k + 1)), min_size=3, max_size=6, unique=True),
    st.permutations(["250.1", "250.10", "250", "250.0", "401.9"]),
    st.permutations(["007", "7", "07", "10", "1e1"]),
    st.permutations(["1", "2", "10", "20"]),
    st.permutations(["pear", "Fig", "apple", "Éclair"]),
)


@settings(max_examples=25)
@given(CODES, st.integers(0, 1000))
def test_the_same_table_gives_the_same_result_from_every_source(tmp_path_factory, codes, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("sources")
    place = np.resize(np.arange(len(codes) + 1), 70)
    frame = pd.DataFrame({"code": pd.Series([[*codes, None][k] for k in place], dtype=object)})
    frame["said"] = pd.Series(rng.choice(["red", "green"], 70), dtype=object)
    frame["y"] = np.round(place + rng.normal(size=70), 3)
    means = frame.dropna().groupby(frame["code"].dropna().map(str))["y"].mean()
    files = FILES | (FILES_OF_FLOATS if isinstance(codes[0], str) else {})
    found = []
    for name in (*FRAMES, *files):
        shuffled = frame.iloc[rng.permutation(70)].reset_index(drop=True)
        source = FRAMES[name](shuffled) if name in FRAMES else (files[name](shuffled, folder / name), folder / name)[1]
        result = diagnostics.diagnose(source, "y ~ code - 1", categorical="code", checks=[])
        assert set(result.coefficients.index) == {f"code[{code}]" for code in codes}, name
        close(result.coefficients.loc["code[" + means.index + "]", "estimate"], means)
        clustered = result.refit(formula="y ~ said", categorical=[], cluster="code", covariance="cluster")
        assert f"({len(codes)} clusters)" in clustered.to_dict()["model"]["method"], name
        others = result.refit(formula="y ~ C(code) + said", categorical=[]), result.refit(formula="said ~ y")
        found.append(pd.concat([each.coefficients for each in (*others, clustered)]))
    for name, table in zip((*FRAMES, *files), found, strict=True):
        assert list(table.index) == list(found[0].index), name
        close(table, found[0], atol=1e-9)


@pytest.fixture
def coded(tmp_path):
    frame = sound(90).assign(code=np.resize(["250.1", "250.10", "401.9"], 90))
    frame.to_csv(tmp_path / "coded.csv", index=False)
    return tmp_path / "coded.csv"


def test_codes_are_numbers_until_they_are_asked_for_as_labels(coded):
    assert diagnostics.read(coded)["code"].nunique() == 2
    assert diagnostics.read(coded, categorical="code")["code"].nunique() == 3
    result = diagnostics.diagnose(coded, "y ~ code", categorical="code")
    assert list(result.refit(categorical=[]).coefficients.index) == ["Intercept", "code"]
    assert len(diagnostics.diagnose(coded, "y ~ a", where={"code": "250.10"}).observations) == 30
    assert diagnostics.diagnose(coded, "y ~ I(code == '250.10')").observations["fitted"].value_counts().min() == 30


def test_new_rows_keep_their_labels(coded, tmp_path):
    result = diagnostics.diagnose(coded, "y ~ C(code)")
    (tmp_path / "new.csv").write_text("code\n250.10\n401.90\n")
    close(result.predict(tmp_path / "new.csv")["predicted"], result.observations["fitted"].iloc[1:3])


def test_a_way_to_print_numbers_is_no_label(tmp_path):
    frame = sound(60).assign(dose=np.resize([0.5, 1, 2.25], 60))
    for style in ("%.2f", None):
        frame.to_csv(tmp_path / "doses.csv", index=False, float_format=style)
        terms = diagnostics.diagnose(tmp_path / "doses.csv", "y ~ dose", categorical="dose").coefficients.index
        assert list(terms[1:]) == ["dose[T.1]", "dose[T.2.25]"]
    single = frame.assign(dose=np.resize([0.1, 0.2], 60).astype("float32"))
    assert diagnostics.diagnose(single, "y ~ C(dose)").coefficients.index[1] == "C(dose)[T.0.2]"


def test_a_long_reference_level_and_a_long_id_in_a_frame_that_was_read(tmp_path):
    frame = sound(60).assign(key=np.resize(10**17 + np.arange(3), 60))
    frame.to_csv(tmp_path / "keys.csv", index=False)
    terms = diagnostics.diagnose(diagnostics.read(tmp_path / "keys.csv"), f"y ~ C(key, ref={10**17 + 1})").coefficients
    assert [term[-2] for term in terms.index[1:]] == ["0", "2"]
    with pytest.raises(DiagnosticsError, match="may have merged"):
        diagnostics.diagnose(frame.astype({"key": float}), "y ~ a", cluster="key")


def test_an_order_that_the_user_chose_is_kept(tmp_path):
    frame = sound().assign(g=lambda frame: pd.Categorical(frame["g"], ["z", "x", "y"]))
    frame.to_parquet(tmp_path / "chosen.parquet")
    enum = polars.DataFrame(sound().to_dict("list")).cast({"g": polars.Enum(["z", "x", "y"])})
    for source in (frame, tmp_path / "chosen.parquet", enum):
        assert list(diagnostics.diagnose(source, "y ~ g").coefficients.index[1:]) == ["g[T.x]", "g[T.y]"]


@pytest.mark.parametrize(
    ("event", "other"),
    [
        *[("case", "control"), ("Ja", "Nein"), ("Oui", "Non"), ("да", "нет"), ("Positive", "Negative"), ("+", "-")],
        *[("fire", "not fire"), ("diseased", "healthy"), ("Deceased", "Living"), ("male", "female"), ("Yes", "No")],
    ],
)
def test_the_evident_event(event, other):
    frame = sound().assign(said=lambda frame: np.where(frame["event"], event, other))
    assert diagnostics.diagnose(frame, "said ~ a", checks=[]).event == event


@pytest.mark.parametrize("pair", [("mW", "MW"), ("Co", "CO"), ("mPa", "MPa")])
def test_symbols_that_differ_in_case_are_not_merged(pair):
    frame = sound().assign(unit=np.resize([*pair, "kg"], 300))
    with pytest.raises(DiagnosticsError, match=r"one label or different ones.*`categorical`"):
        diagnostics.diagnose(frame, "y ~ unit")
    assert len(diagnostics.diagnose(frame, "y ~ unit", categorical="unit").coefficients) == 3


def test_words_that_differ_in_case_are_merged_however_often():
    frame = sound().assign(
        sex=np.resize(["Male", "male", "Female", "FEMALE"], 300), no=np.resize(["no", "No", "y"], 300)
    )
    assert len(diagnostics.diagnose(frame, "y ~ sex + no").coefficients) == 3


@pytest.fixture
def survey(tmp_path):
    frame = sound().assign(
        g=np.resize([1.0, 2, 9], 300),
        age=np.resize([9.0, 20, 31, 47, -9], 300),
        scale=np.resize([1.0, 2, 3, 4, 5], 300),
    )
    words = dict(enumerate(["never", "rarely", "sometimes", "often", "always"], 1))
    labels = {
        "g": {1: "left", 2: "right", 9: "other"},
        "age": {-9: "Refused"},
        "scale": words,
        "ends": {**words, 2: "2"},
    }
    pyreadstat.write_sav(frame.assign(ends=frame["scale"]), str(tmp_path / "survey.sav"), variable_value_labels=labels)
    return tmp_path / "survey.sav"


def test_missing_codes_with_value_labels(survey):
    for na in ([9], ["other"], {"g": 9}):
        assert len(diagnostics.diagnose(survey, "y ~ g", na=na).observations) == 200
    with pytest.raises(DiagnosticsError, match=r"-9 means 'Refused'.*'age=-9'"):
        diagnostics.diagnose(survey, "y ~ age")
    assert len(diagnostics.diagnose(survey, "y ~ age", na=["age=-9", "g=9"]).observations) == 240
    assert len(diagnostics.diagnose(survey, "y ~ age", na="").observations) == 300


def test_a_labelled_scale_as_a_number(survey):
    plain = sound().assign(scale=np.resize([1.0, 2, 3, 4, 5], 300))
    for ours, keywords, theirs in (
        ("y ~ scale", {"numeric": "scale"}, "y ~ scale"),
        ("y ~ I(scale)", {}, "y ~ scale"),
        ("y ~ ends", {}, "y ~ scale"),
        ("scale ~ a", {"family": "linear"}, "scale ~ a"),
    ):
        result = diagnostics.diagnose(survey, ours, **keywords)
        close(result.coefficients, diagnostics.diagnose(plain, theirs).coefficients)
        close(result.predict(survey)["predicted"], result.observations["fitted"])
