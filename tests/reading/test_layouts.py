"""Ordinary files that are easy to misread: each is read as its author meant, or the message names the cause."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rdata
from odf import opendocument, table, text

import diagnostics
from diagnostics import DiagnosticsError
from tests.reading.test_files import assert_reads_as
from tests.support import close, sound

FRAME = sound(40).round(2)[["g", "y", "a", "b"]]
CSV = FRAME.to_csv(index=False)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{k / 10}" if k % 2 else "<0.5" for k in range(6, 66)],
        [f"{k / 10}" if k % 2 else "ND" for k in range(6, 66)],
        [f"{k / 2}K" for k in range(200, 260)],
        [f"{k}.5{'KM'[k % 2]}" for k in range(12)] * 5,
        [f"{k} kg" for k in range(60)],
    ],
)
def test_numbers_with_a_bound_or_a_unit_are_named(cells):
    frame = sound(60)[["y", "a"]].assign(lead=cells)
    with pytest.raises(DiagnosticsError, match=rf"'lead' holds numbers.*'{cells[0]}' in row 0"):
        diagnostics.diagnose(frame, target="y")
    assert diagnostics.diagnose(frame, target="y", exclude="lead").formula == "y ~ a"


@pytest.mark.parametrize(
    "cells",
    [
        ["5 mg", "10 mg", "20 mg"],
        ["<20", "20-29", "30+"],
        [*(f"{k}-" for k in range(0, 80, 5)), "80+"],
        ["25-", "30-"],
        [f"{k}{'ABCDEF'[k % 6]}" for k in range(30)],
    ],
)
def test_bands_and_codes_stay_labels(cells):
    frame = diagnostics.read(pd.DataFrame({"x": np.resize(cells, 60)}))
    assert frame["x"].nunique() == len(cells) and not frame.attrs["notes"]


def test_minutes_or_a_time_of_day_never_become_dummies():
    frame = sound(60)[["y", "a"]].assign(time=[f"{k // 7}:{k:02}" for k in range(60)])
    assert "time" in diagnostics.diagnose(frame, target="y").excluded
    with pytest.raises(DiagnosticsError, match="'0:00' in row 0"):
        diagnostics.diagnose(frame.iloc[np.arange(600) % 30], "y ~ time")


def test_a_trailing_minus(saved):
    assert_reads_as(
        saved("a;b\n1.234,50-;1\n12,25;2\n7-;3\n"), pd.DataFrame({"a": [-1234.5, 12.25, -7], "b": [1, 2, 3]})
    )


@pytest.mark.parametrize("name", ["", "All", "Total", "Everyone"])
@pytest.mark.parametrize("first", [False, True])
def test_a_row_of_sums_is_passed_over(saved, name, first):
    sums = pd.DataFrame([{"g": name, **FRAME.iloc[:, 1:].sum().round(2)}])
    both = pd.concat([sums, FRAME] if first else [FRAME, sums], ignore_index=True)
    for source in (saved(both.to_csv(index=False)), both):
        assert_reads_as(source, FRAME)
        assert "totals" in " ".join(diagnostics.read(source).attrs["notes"])
        assert len(diagnostics.read(source, totals="keep")) == 41


def test_a_row_of_means_and_a_total_among_years(saved):
    means = pd.DataFrame([{"g": "All", **FRAME.iloc[:, 1:].mean().round(2)}])
    assert_reads_as(pd.concat([FRAME, means]), FRAME)
    years = pd.DataFrame({"year": range(2000, 2020), "cases": range(5, 25)})
    assert_reads_as(saved(years.to_csv(index=False) + "All,290\n"), years)


def test_rows_that_add_up_by_chance_stay():
    rng = np.random.default_rng(0)
    for _ in range(300):
        frame = pd.DataFrame(rng.poisson(rng.uniform(0.2, 2), (rng.integers(5, 12), 2)), columns=["a", "b"])
        assert len(diagnostics.read(frame)) == len(frame)
    assert len(diagnostics.read(pd.DataFrame({"dose": [1, 2, 3, 4, 10], "y": [3, 5, 4, 8, 9]}))) == 5


def test_the_headers_of_surveys(saved):
    answers = "".join(f"{k},{['Yes', 'No'][k % 2]},{k % 5},{k % 3}\n" for k in range(30))
    monkey = diagnostics.read(saved("Respondent ID,Return?,Rate us,\n,Response,Speed,Price\n" + answers))
    assert list(monkey) == ["Respondent ID", "Return?", "Rate us: Speed", "Rate us: Price"] and len(monkey) == 30
    ids = ",".join(f'"{{""ImportId"":""QID{k}""}}"' for k in range(4))
    qualtrics = diagnostics.read(saved(f"id,Q1,Q2,Q3\nYour id,Return?,Speed,Price\n{ids}\n{answers}"))
    assert len(qualtrics) == 30 and qualtrics.attrs["labels"]["Q2"] == "Speed"
    rows = "".join(f"{k},{['Yes', 'No'][k % 2]},{'NSE'[k % 3]}\n" for k in range(30))
    with pytest.raises(DiagnosticsError, match="Lines 1 and 2 all look like headers"):
        diagnostics.read(saved("id,Return?,Branch\n,Antwort,Auswahl\n" + rows))


def test_years_as_names(saved, tmp_path):
    frame = FRAME.set_axis(["country", 1999, 2000, 2005], axis=1)
    frame.to_excel(tmp_path / "years.xlsx", index=False)
    for source in (saved(frame.to_csv(index=False)), tmp_path / "years.xlsx"):
        assert_reads_as(source, frame.rename(columns=str))
    with pytest.raises(DiagnosticsError, match="no header"):
        diagnostics.read(saved("".join(f"a,{1950 + k},{1990 + k}\n" for k in range(20))))


def test_a_name_twice_matters_only_if_it_is_used(saved):
    path = saved(CSV.replace("g,y,a,b", "note,y,a,note"))
    assert diagnostics.diagnose(path, "y ~ a").formula == diagnostics.diagnose(path, target="y", exclude="note").formula
    with pytest.raises(DiagnosticsError, match="More than one column is called 'note'"):
        diagnostics.diagnose(path, "y ~ a + C(note)")


@pytest.mark.parametrize("second", ["Yearly sums\ng,y,a,b\n", "year,low,mid,high\n"])
def test_the_advice_for_two_tables_keeps_them_apart(saved, second):
    path = saved(f"{CSV}\n{second}2000,1,2,3\n2001,4,5,7\n")
    last = 44 + second.count("\n")
    with pytest.raises(
        DiagnosticsError, match=f"begins on line 43.*`skip_lines` as '43-{last}'.*`header` as {last - 2}"
    ):
        diagnostics.read(path)
    assert_reads_as(path, FRAME, skip_lines=f"43-{last}")
    assert len(diagnostics.read(path, header=last - 2)) == 2


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "价格"), ("cp1251", "цена"), ("cp1250", "łączna")])
def test_garbled_names_lead_to_the_encoding(saved, encoding, name):
    path = saved(CSV.replace("g,y", f"g,{name}").encode(encoding))
    with pytest.raises(DiagnosticsError, match="`encoding`"):
        diagnostics.diagnose(path, target=name)
    result = diagnostics.diagnose(path, f"a ~ {name}", encoding=encoding)
    close(result.predict(path)["predicted"], result.observations["fitted"])


def test_new_rows_follow_the_fitted_file(saved):
    result = diagnostics.diagnose(saved(FRAME.to_csv(index=False, sep=";", decimal=",")), "y ~ b")
    right = result.predict({"b": 5.125})["predicted"]
    for new in ("b\n5,125\n", "g;b\nx;5,125\n", "g,b\nx,5.125\n", 'g,b\nx,"5,125"\n', ",b\n0,5.125\n"):
        close(result.predict(saved(new, "new.csv"))["predicted"], right)
    close(result.predict({"b": "5,125"})["predicted"], right)


def test_one_column_with_its_index(saved):
    assert_reads_as(saved(FRAME[["a"]].to_csv()), FRAME[["a"]])


def test_json_with_many_keys_is_refused_before_the_table_is_made(saved):
    with pytest.raises(DiagnosticsError, match="32,001 columns"):
        diagnostics.read(saved("\n".join(json.dumps({"y": k, f"x{k}": 1}) for k in range(32_000)), "wide.jsonl"))
    with pytest.raises(DiagnosticsError, match="one record for each row"):
        diagnostics.read(saved(FRAME.to_json(), "columns.json"))


def test_the_files_of_r_and_weka(saved, tmp_path):
    frame = FRAME.assign(g=pd.Categorical(FRAME["g"].astype(object), ["z", "x", "y"]))
    rdata.write_rda(tmp_path / "both.RData", {"first": frame, "second": frame.head(9), "n": 3})
    with pytest.raises(DiagnosticsError, match=r"'first' and 'second'.*`sheet`"):
        diagnostics.read(tmp_path / "both.RData")
    head = "@relation r\n@attribute g {z,x,y}\n" + "".join(f"@attribute {name} numeric\n" for name in "yab")
    arff = saved(f"{head}@data\n{FRAME.to_csv(index=False, header=False)}?,1,?,2\n", "weka.arff")
    for result in (
        diagnostics.diagnose(tmp_path / "both.RData", target="y", sheet="first"),
        diagnostics.diagnose(arff, target="y"),
    ):
        close(result.coefficients, diagnostics.diagnose(frame, target="y").coefficients)


@pytest.fixture
def book(tmp_path):
    made = openpyxl.Workbook()
    for row in [list(FRAME), *FRAME.to_numpy().tolist()]:
        made.active.append(row)
    return made, lambda: made.save(tmp_path / "book.xlsx") or tmp_path / "book.xlsx"


def test_hidden_sheets_and_remote_cells(book):
    made, save = book
    hidden = made.create_sheet("lookup")
    for k in range(2000):
        hidden.append([k, k + 1])
    hidden.sheet_state = "hidden"
    made.create_sheet("notes")["XFD90000"].number_format = "0.00"
    assert_reads_as(save(), FRAME)
    made["notes"]["XFD90000"] = 1
    with pytest.raises(DiagnosticsError, match=r"'notes'.*XFD90000.*`sheet`"):
        diagnostics.read(save())
    assert_reads_as(save(), FRAME, sheet=1)


def test_merged_cells(book, tmp_path):
    made, save = book
    made.active.insert_rows(1)
    made.active["A1"] = "A title"
    for cells in ("A1:D1", "A3:A7", "C10:D10"):
        made.active.merge_cells(cells)
    expected = FRAME.copy()
    expected.loc[:4, "g"], expected.loc[7, "b"] = FRAME["g"][0], FRAME["a"][7]
    assert_reads_as(save(), expected)
    document, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    for cells in (["g", "x"], ["north", "1"], [None, "2"], ["south", "3"]):
        sheet.addElement(row := table.TableRow())
        for cell in cells:
            spans = {"numberrowsspanned": 2} if cell == "north" else {}
            row.addElement(each := table.TableCell(valuetype="string", **spans) if cell else table.CoveredTableCell())
            each.addElement(text.P(text=cell)) if cell else None
    document.spreadsheet.addElement(sheet)
    document.save(tmp_path / "book.ods")
    assert_reads_as(tmp_path / "book.ods", pd.DataFrame({"g": ["north", "north", "south"], "x": [1, 2, 3]}))


def test_number_cells_are_numbers_beside_any_text(book):
    made, save = book
    for row in range(2, 42, 3):
        made.active.cell(row, 4).value = str(made.active.cell(row, 4).value).replace(".", ",")
    for options in ({}, {"decimal": ","}):
        assert_reads_as(save(), FRAME, **options)
    assert_reads_as(pd.read_excel(save(), engine="openpyxl"), FRAME)


def test_durations_are_seconds_from_any_source(book, saved):
    made, save = book
    seconds = np.arange(40) * 4000 + 5
    made.active["E1"] = "took"
    for row, each in enumerate(seconds.tolist(), 2):
        made.active.cell(
            row,
            5,
            datetime.timedelta(seconds=each)
            if each > 86_400
            else (datetime.datetime.min + datetime.timedelta(seconds=each)).time(),
        )
    timed = FRAME.assign(took=pd.to_timedelta(seconds, unit="s"))
    clock = FRAME.assign(took=[f"{each // 3600}:{each // 60 % 60:02}:{each % 60:02}" for each in seconds])
    for source in (save(), timed, saved(timed.to_csv(index=False)), saved(clock.to_csv(index=False), "clock.csv")):
        assert_reads_as(source, FRAME.assign(took=seconds))


def test_a_later_change_to_the_frame_does_not_reach_the_result():
    frame = sound()
    result, before = diagnostics.diagnose(frame, "y ~ log(b)"), diagnostics.diagnose(sound(), "y ~ log(b)")
    frame.loc[:50, ["y", "b"]] = 1.0
    close(result.refit().coefficients, before.coefficients)
