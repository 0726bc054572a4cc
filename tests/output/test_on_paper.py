"""The report as PDF and as Word."""

import re
import zipfile
from xml.etree import ElementTree

import pytest
from pypdf import PdfReader

import diagnostics
from diagnostics.output.figures import fonts
from tests.support import run, sound

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def test_a_sound_model_on_letter_paper(shared, tmp_path):
    data = shared / "classic" / "framingham.csv"
    done = run("report", data, "--target", "TenYearCHD", "--paper", "letter", "--to", "pdf,docx,qmd", "-o", tmp_path)
    assert done.exit_code == 0
    pages = PdfReader(tmp_path / "framingham.pdf").pages
    assert {(page.mediabox.width, page.mediabox.height) for page in pages} == {(612, 792)}
    texts = [page.extract_text() for page in pages]
    assert [text.startswith("Appendix") for text in texts].index(True) <= 4
    headings = re.findall(r"^#+ ([^[{\n]+)", (tmp_path / "framingham.qmd").read_text("utf-8"), re.MULTILINE)
    for text in texts:
        last = re.sub(r"\s*\d+ of \d+$", "", text).splitlines()[-1]
        assert not re.match(r"Table \d+\.", last) and not any(last.strip() == each.strip() for each in headings)
        assert not re.match(r"Figure \d+\.", text)

    with zipfile.ZipFile(tmp_path / "framingham.docx") as archive:
        body, styles = (ElementTree.fromstring(archive.read(f"word/{name}.xml")) for name in ("document", "styles"))
        assert all(name.endswith(".png") for name in archive.namelist() if "media/" in name)
        assert b"PAGE" in archive.read("word/footer1.xml")
    assert body.find(f".//{WORD}pgSz").get(f"{WORD}w") == "12240"
    used = {each.get(f"{WORD}val") for kind in ("pStyle", "rStyle", "tblStyle") for each in body.iter(WORD + kind)}
    assert {"Answer", "VerdictPass", "StatusPass", "TableCaption", "ImageCaption", "Table"} <= used
    assert used <= {each.get(f"{WORD}styleId") for each in styles} and body.find(f".//{WORD}sz") is None
    assert all(table.find(f".//{WORD}tblHeader") is not None for table in body.iter(f"{WORD}tbl"))
    assert all(len(each.get("descr")) > 20 for each in body.iter() if each.tag.endswith("}docPr"))


def test_an_unknown_paper_is_refused(tmp_path):
    with pytest.raises(diagnostics.DiagnosticsError, match="paper size 'a5'"):
        diagnostics.diagnose(sound(), "y ~ a").report(tmp_path / "r.pdf", paper="a5")


def test_another_script_gets_a_system_font(tmp_path):
    if not fonts.fonts_for("आयु").files:
        pytest.skip("no font has Devanagari")
    result = diagnostics.diagnose(sound(), "y ~ a", labels={"a": "आयु"})
    page = PdfReader(result.report(tmp_path / "r.pdf", sections=["model"])).pages[0]
    embedded = [each.get_object()["/BaseFont"] for each in page["/Resources"]["/Font"].values()]
    assert "has no font" not in page.extract_text() and not all(
        re.search("Libertinus|DejaVu", each) for each in embedded
    )
    result.report(tmp_path / "r.qmd", sections=["model"])
    family = fonts.fonts_for("आयु").families()[0]
    assert family in next(tmp_path.rglob("figure-1-1.svg")).read_text("utf-8")


def test_a_script_without_a_font_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts.font_manager, "findSystemFonts", list)
    source = diagnostics.diagnose(sound(), "y ~ a", labels={"a": "年齢 வயது"}).report(
        tmp_path / "r.qmd", sections=["summary"]
    )
    assert "Install Noto Sans Tamil and Noto Sans CJK" in source.read_text("utf-8")
