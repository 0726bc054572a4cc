"""A file as users really save it reads like the clean one, or gets a message that names the cause."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars
import pyarrow
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import diagnostics
from diagnostics import DiagnosticsError
from diagnostics.data import limits
from tests.support import close, sound


def clean(n=12, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "price": np.round(rng.uniform(900, 2e6, n), 2) + 0.25,
            "change": np.where(np.arange(n) == 3, np.nan, np.round(rng.normal(size=n), 1) + 0.05).round(2),
            "café size": np.resize(["None", "Größe, XL", "small"], n),
            "sold": np.resize(["Yes", "No", "Yes", "No", "Yes"], n),
        }
    )


def assert_reads_as(source, expected, **options):
    frame = diagnostics.read(source, **options)
    assert list(frame) == list(expected)
    for name in expected:
        if expected[name].dtype.kind in "if":
            close(frame[name], expected[name], rtol=1e-13)
        else:
            assert frame[name].tolist() == expected[name].tolist()


SPELLINGS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "thousands": st.sampled_from(["", "mark", "\u00a0", "'"]),
        "currency": st.sampled_from(["{}", "${}", "{} €"]),
        "missing": st.sampled_from(["", " ", "?", ".", "NA", "N/A"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "rows": st.sampled_from([12, 260]),
        "untidy": st.sets(
            st.sampled_from(
                ["sep line", "title", "blank rows", "empty column", "index", "padding", "case", "percent", "footnote"]
            )
        ),
    }
)


@settings(max_examples=250)
@given(SPELLINGS, st.integers(0, 100))
def test_every_spelling_reads_like_the_clean_file(tmp_path_factory, how, seed):
    frame, untidy = clean(how["rows"], seed), how["untidy"]
    other = {".": ",", ",": "."}[how["decimal"]]
    marks = str.maketrans({".": how["decimal"], ",": other if how["thousands"] == "mark" else how["thousands"]})
    rows = [list(frame)]
    for k, (price, change, size, sold) in enumerate(frame.to_numpy()):
        percent = f"{change:.2f}".translate(marks) + "%" * ("percent" in untidy)
        sold = [sold.upper(), sold.lower()][k // 5 % 2] if "case" in untidy and k % 5 == 4 else sold
        rows.append(
            [
                how["currency"].format(f"{price:,.2f}".translate(marks)),
                how["missing"] if np.isnan(change) else percent,
                size,
                sold,
            ]
        )
    if "padding" in untidy:
        rows = [[f" {cell}  " for cell in row] for row in rows]
    if "empty column" in untidy:
        rows = [[*row[:2], "", *row[2:], ""] for row in rows]
    if "index" in untidy:
        rows = [[str(k - 1) if k else "", *row] for k, row in enumerate(rows)]
    width = len(rows[0])
    if "blank rows" in untidy:
        rows[5:5] = [[], [""] * width]
    if "title" in untidy:
        rows[:0] = [["Sales, 2024"] + [""] * (width - 1) * (seed % 2), []]
    if "footnote" in untidy:
        rows += [[], ["Source: the office"]]
    text = io.StringIO()
    text.write(f"sep={how['separator']}{how['newline']}" * ("sep line" in untidy))
    csv.writer(text, delimiter=how["separator"], lineterminator=how["newline"], quoting=how["quoting"]).writerows(rows)
    path = tmp_path_factory.mktemp("spelling") / "data.csv"
    path.write_bytes(text.getvalue().encode(how["encoding"]))
    assert_reads_as(path, frame)


WRITERS = {
    "data.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "data.txt": lambda frame, path: frame.to_csv(path, sep=" ", index=False, na_rep="NA"),
    "data.csv.zip": lambda frame, path: frame.to_csv(path, index=False),
    "data.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "data.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "data.ods": lambda frame, path: frame.to_excel(path, index=False, engine="odf"),
    "data.parquet": lambda frame, path: frame.to_parquet(path),
    "data.feather": lambda frame, path: polars.from_pandas(frame).write_ipc(path),
    "data.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "data.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "data.sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "data.xpt": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(name, tmp_path):
    frame = clean().rename(columns={"café size": "size"})
    WRITERS[name](frame, tmp_path / name)
    assert_reads_as(tmp_path / name, frame)


@pytest.mark.parametrize(
    "convert",
    [
        polars.from_pandas,
        pyarrow.table,
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_records(index=False),
    ],
)
def test_frames_of_other_libraries(convert):
    assert_reads_as(convert(clean()), clean())


def test_a_plain_array():
    frame = sound()
    result = diagnostics.diagnose(frame[["y", "a", "b"]].to_numpy(), target="x1")
    close(result.coefficients, diagnostics.diagnose(frame, "y ~ a + b").coefficients)


def test_value_labels_variable_labels_and_user_missing_codes(tmp_path):
    frame = sound().assign(g=np.resize([3.0, 1, 2, 9], 300), scale=np.resize([1.0, 2, 3, 4, 5], 300))
    pyreadstat.write_sav(
        frame,
        str(tmp_path / "survey.sav"),
        column_labels={"a": "Age in decades"},
        variable_value_labels={"g": {1: "some", 2: "many", 3: "all", 9: "refused"}, "scale": {1: "worst", 5: "best"}},
        missing_ranges={"g": [9]},
    )
    result = diagnostics.diagnose(tmp_path / "survey.sav", "y ~ a + g + scale")
    assert list(result.coefficients.index) == ["Intercept", "a", "g[T.many]", "g[T.all]", "scale"]
    assert len(result.observations) == 225
    assert "| Age in decades |" in result.report(tmp_path / "survey.qmd", sections=["model"]).read_text()


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["These are the sales."]}).to_excel(book, sheet_name="Notes", index=False)
        clean().to_excel(book, sheet_name="2023", index=False)
    assert_reads_as(tmp_path / "book.xlsx", clean())
    with pd.ExcelWriter(tmp_path / "book.xlsx", mode="a") as book:
        clean(seed=1).to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(DiagnosticsError, match=r"'2023' and '2024' all hold data.*`sheet`"):
        diagnostics.read(tmp_path / "book.xlsx")
    assert_reads_as(tmp_path / "book.xlsx", clean(seed=1), sheet="2024")


ROWS = "".join(f"{k}.5,{k * k}\n" for k in range(1, 30))


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        ("y,x\n" + ROWS + "3.5,1O\n", r"'x' holds numbers, except '1O' in row 30.*`na`", {"na": "1O"}),
        ("y,x\n" + ROWS + "3.5\n" + ROWS, r"line 31 has 1 field instead of 2.*`skip_lines`", {"skip_lines": [31]}),
        ("y,x\n" + ROWS + "3,5,7\n" + ROWS, "line 31 has 3 fields instead of 2", {"skip_lines": [31]}),
        ("y,x\n" + ROWS + "y,x\n" + ROWS, "line 31 repeats the header", {"skip_lines": [31]}),
        ("y,x\nkg,cm\n" + ROWS, "Lines 1 and 2 all look like headers", {"header": 1, "skip_lines": [2]}),
        (ROWS, r"no header: line 1.*`names`", {"names": ["y", "x"]}),
        ("y,y\n" + ROWS, "More than one column is called 'y'", {"names": ["y", "x"]}),
        (
            "y;x\n" + "".join(f"{k};{k * k % 9 + 1},{k + 100}\n" for k in range(30)),
            r"'x'.*'1,100'.*`decimal`",
            {"decimal": ","},
        ),
        ("y,x\n" + ROWS + '3.5,"7\n' + ROWS, "Line 31 cannot be read: a quotation mark", None),
        ("y,x\n" + ROWS.replace("\n", "€\n") + "3.5,$7\n", "mixes units", None),
        ("y;x\n" + ROWS.replace(",", ";") + "3,5;7\n", "decimal mark '.', except '3,5' in row 30", None),
        (
            "y,x\n" + "NA,EU\n" + "".join(f"{k},{['NA', 'EU'][k % 2]}\n" for k in range(30)),
            "'NA' could be a code",
            {"na": ""},
        ),
        ("x,y\nu,about 3\n" + "".join(f"{'uv'[k % 2]},{k}\n" for k in range(30)), "'about 3' in row 1", None),
        ("", "is empty", None),
        ("y,x\n", "no rows", None),
        (bytes(range(256)) * 9, "not text", None),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(saved, text, cause, options):
    with pytest.raises(DiagnosticsError, match=cause):
        diagnostics.diagnose(saved(text), target="y")
    if options:
        assert len(diagnostics.diagnose(saved(text), target="y", **options).observations) >= 29


def test_dates_that_could_go_either_way_matter_only_as_the_order(saved):
    path = saved(
        "y,x,day\n" + "".join(f"{k * k % 7},{k % 5},{k % 12 + 1:02}/{k // 12 + 1:02}/2024\n" for k in range(30))
    )
    assert "day" in diagnostics.diagnose(path, target="y").excluded
    with pytest.raises(DiagnosticsError, match="`dayfirst`"):
        diagnostics.diagnose(path, target="y", order="day")
    assert diagnostics.read(path, dayfirst=True)["day"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k,a\nSL,１２\nsl,3\nSL.,4\nSL,5\n", {"k": ["SL"] * 4, "a": [12, 3, 4, 5]}),
        ("a,b\n1,2\n3,4\x1a", {"a": [1, 3], "b": [2, 4]}),
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}),
        ("price\n1\n2\n3\n", {"price": [1, 2, 3]}),
        ("a,b\n1,2,\n3,4,\n", {"a": [1, 3], "b": [2, 4]}),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', {"a": [1, 3], "b": [2, 4]}),
        ("k,a\nu,1\nv,2\nTotal,3\n", {"k": ["u", "v"], "a": [1, 2]}),
        ("gene,a\nAA,1\nAa,2\naa,3\n", {"gene": ["AA", "Aa", "aa"], "a": [1, 2, 3]}),
        ("region,a\nNA,1\nEU,2\n", {"region": ["NA", "EU"], "a": [1, 2]}),
        ("n,a\n" + "0,1\n1,1\n2,1\n1,1\n3+,1\n" * 3, {"n": ["0", "1", "2", "1", "3+"] * 3, "a": [1] * 15}),
        ("a;b\n1.234;0,5\n12.500;1,25\n", {"a": [1234, 12500], "b": [0.5, 1.25]}),
        ("a,b\n(1.5),−2\n2,3\n", {"a": [-1.5, 2], "b": [-2, 3]}),
        ('a,b\n1,"two\nlines"\n2,x\n', {"a": [1, 2], "b": ["two\nlines", "x"]}),
    ],
)
def test_small_traps(saved, text, expected):
    assert_reads_as(saved(text), pd.DataFrame(expected))


def test_a_late_decimal_is_not_rounded(saved):
    assert diagnostics.read(saved("a,b\n" + "1,2\n" * 25_000 + "2.6,2\n"))["a"].iloc[-1] == 2.6


def test_what_was_inferred_is_shown(saved):
    text = sound().to_csv(sep=";", decimal=",", index=False)
    shown = " ".join(str(diagnostics.diagnose(saved("Title\n" + text), "y ~ a")).split())
    assert "separated by semicolons; 1 line above the header passed over; decimal commas in 'a'" in shown


@pytest.mark.parametrize("name", ["x.xlsx", "x.parquet", "x.dta", "x.zip", "x.gz", "x.jsonl"])
def test_a_damaged_file(saved, name):
    with pytest.raises(DiagnosticsError, match=f"'{name}' cannot be read"):
        diagnostics.read(saved("a,b\n1,2\n", name))


def test_limits(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 100_000)
    content = b"a,b\n" + b"1,2\n" * 100_000
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.csv", content)
    for path in (saved(content), saved(gzip.compress(content), "big.gz"), tmp_path / "big.zip"):
        with pytest.raises(DiagnosticsError, match="the limit is 100,000"):
            diagnostics.read(path)
    with pytest.raises(DiagnosticsError, match="20,001 columns"):
        diagnostics.read(saved("a," * 20_000 + "a\n"))


def test_json_numbers_in_quotes_read_like_bare_ones(tmp_path):
    frame = pd.DataFrame({"children": [0, 1, 2, 3] * 5, "income": np.arange(20) / 4})
    frame.astype(str).to_json(tmp_path / "quoted.jsonl", orient="records", lines=True)
    read = diagnostics.read(tmp_path / "quoted.jsonl")
    assert read.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2,250", "-3", "", "1,5e-2"], [1.5, 2.25, -3, np.nan, 0.015]),
        (["1,5"] * 1500 + ["1.234,5"], [1.5] * 1500 + [1234.5]),
        (["1,5"] * 1500 + ["NA"], [1.5] * 1500 + [np.nan]),
        (["1,500"] * 1500 + ["2,5"], [1.5] * 1500 + [2.5]),
    ],
)
def test_decimal_commas_are_settled_by_the_whole_column(saved, cells, expected):
    frame = diagnostics.read(saved("a;b\n" + "".join(f"{cell};1.000\n" for cell in cells)))
    close(frame["a"], expected)
    assert set(frame["b"]) == {1000}
    assert "decimal commas in 'a'" in frame.attrs["notes"]


def test_a_late_decimal_point_among_commas_is_named(saved):
    with pytest.raises(DiagnosticsError, match=r"'2\.5' in row 1501"):
        diagnostics.read(saved("a;b\n" + "1,5;1\n" * 1500 + "2.5;1\n"))


def test_numbers_of_any_size_in_a_workbook(tmp_path):
    rng = np.random.default_rng(0)
    values = [float(f"{x:.{rng.integers(1, 15)}g}") for x in rng.normal(size=600) * 10.0 ** rng.integers(-12, 18, 600)]
    pd.DataFrame({"a": values, "b": 1.234}).to_excel(tmp_path / "data.xlsx", index=False)
    close(diagnostics.read(tmp_path / "data.xlsx").T, [values, [1.234] * 600], 0, 0)
