"""Tables for a paper, the summary, the plot, and rounded JSON."""

import re
import zipfile

import numpy as np
import pytest
from matplotlib import pyplot

import diagnostics
from tests.support import close, reference, sound

BIRTHS, FORMULA = reference("births"), "low ~ smoke + race + rcs(lwt, 3) + age"


def test_a_journals_table():
    result = diagnostics.diagnose(BIRTHS, FORMULA)
    table = result.table({"race": "Mother's race"})
    assert list(table.index) == ["smoke", "", "Mother's race", "", "", "lwt", "age"]
    races, counts = table.iloc[2:5], BIRTHS.groupby("race")["low"].agg(["size", "sum"])
    assert races[["N", "Events"]].astype(int).to_numpy().tolist() == counts.to_numpy().tolist()
    assert list(races["Level"]) == list(counts.index) and races["Odds ratio (95% CI)"].iloc[0] == "Reference"
    printed = races["Odds ratio (95% CI)"].iloc[1].replace("(", "").replace(")", "").replace("to", "").split()
    close(list(map(float, printed)), result.ratios.iloc[1, :3], atol=0.006)
    assert table["Level"].iloc[5] == "140 against 110" and "quartiles" in table.note


def test_with_a_focus_the_others_are_only_named():
    result = diagnostics.diagnose(BIRTHS, FORMULA, focus="smoke")
    table, crude = result.table(), diagnostics.diagnose(BIRTHS, "low ~ smoke").ratios["estimate"].iloc[0]
    assert len(table) == 2 and "Adjusted for race, lwt and age" in table.note
    assert table["Crude odds ratio (95% CI)"].iloc[1].startswith(f"{crude:.2f} (")
    assert len(result.table(everything=True)) == 7


def test_every_format_keeps_text_as_text(tmp_path):
    name = "a_1 & <b> | 5% $x$ \\input{z}"
    table = diagnostics.diagnose(sound().rename(columns={"a": name}), target="y", predictors=[name, "g"]).table()
    assert "a_1 &amp; &lt;b&gt; | 5%" in table.to_html() and r"a\_1 \& \<b\> \| 5%" in table.to_markdown()
    assert r"a\_1 \& \textless{}b\textgreater{} \textbar{} 5\% \$x\$ \textbackslash{}input\{z\}" in table.to_latex()
    assert table.save(tmp_path / "t.tex").read_text("utf-8") == table.to_latex()
    assert "utf-8" in table.save(tmp_path / "t.html").read_text("utf-8")
    word = zipfile.ZipFile(table.save(tmp_path / "t.docx")).read("word/document.xml").decode()
    assert "<w:tbl>" in word and "a_1 &amp; &lt;b&gt;" in re.sub("<[^>]*>", "", word) and "Reference" in word
    with pytest.raises(diagnostics.DiagnosticsError, match=r"\.tex or \.md"):
        table.save(tmp_path / "t.txt")


def test_a_table_is_never_written_over_the_data(tmp_path):
    sound().to_csv(path := tmp_path / "data.csv", index=False)
    with pytest.raises(diagnostics.DiagnosticsError, match="is the data file"):
        diagnostics.diagnose(path, "y ~ a").table().to_markdown(path)


def test_coefficients_side_by_side():
    small, large = (diagnostics.diagnose(sound(), each) for each in ("y ~ a", "y ~ a + b"))
    table = diagnostics.compare(small=small, large=large).coefficients
    assert list(table.columns) == ["small", "large"] and table.at["b", "small"] == ""
    close(float(table.at["b", "large"].split()[0]), large.coefficients.at["b", "estimate"], atol=0.001)
    assert "small & large" in table.to_latex()


def test_the_summary_and_the_plot():
    result = diagnostics.diagnose(sound().assign(y=lambda each: each["y"] + each["a"] ** 2), "y ~ a + b")
    summary = result.summary()
    assert isinstance(summary, str) and "FAIL Linearity" in summary and "<table>" in summary._repr_html_()
    assert result.plot().axes[0].get_title("left").startswith("Linearity: fail")
    pyplot.close("all")


def test_rounded_json_holds_under_rounding_error():
    frame = sound()
    jittered = frame.assign(y=frame["y"] * (1 + 1e-14 * np.cos(frame.index)))
    first, second = (diagnostics.diagnose(each, "y ~ a + b + g") for each in (frame, jittered))
    assert first.to_dict() != second.to_dict() and first.to_dict(digits=6) == second.to_dict(digits=6)
    assert first.to_dict(digits=2)["coefficients"][1]["estimate"] == float(f"{first.coefficients.iloc[1, 0]:.2g}")


def test_models_stand_side_by_side_as_they_were_given():
    frame = sound().assign(b=lambda each: each["b"].mask(each["y"] > 11))
    complete = diagnostics.diagnose(frame, "y ~ a + b", focus="a")
    table = diagnostics.compare(complete=complete, imputed=complete.refit(missing="impute", focus="b")).coefficients
    assert table.at["N", "imputed"] == "300" != table.at["N", "complete"] and table.loc["a"].nunique() == 2
    assert table.at["b", "complete"] and "imputations" in table[:1].to_markdown()
