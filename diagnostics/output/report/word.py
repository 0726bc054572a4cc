"""The document that Word takes its styles, its paper size and its page numbers from."""

import io
import zipfile
from importlib import resources

from diagnostics.output.report.document import PAPERS

TWIPS_PER_MILLIMETRE, MARGIN = 1440 / 25.4, 1134
_OFFICE = "http://schemas.openxmlformats.org"
_LINKS = f"{_OFFICE}/officeDocument/2006/relationships"
_SPACES = f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main" xmlns:r="{_LINKS}"'


def reference_document(paper: str) -> bytes:
    """Only the parts that differ from Pandoc's own, which supplies the rest."""
    width, height = (round(side * TWIPS_PER_MILLIMETRE) for side in PAPERS[paper])
    margins = " ".join(f'w:{side}="{MARGIN}"' for side in ("top", "right", "bottom", "left"))
    parts = {
        "word/styles.xml": resources.files("diagnostics.templates").joinpath("word-styles.xml").read_text("utf-8"),
        "word/document.xml": (
            f'<w:document {_SPACES}><w:body><w:sectPr><w:footerReference w:type="default" r:id="rId900"/>'
            f'<w:pgSz w:w="{width}" w:h="{height}"/><w:pgMar {margins} w:header="567" w:footer="567" w:gutter="0"/>'
            "</w:sectPr></w:body></w:document>"
        ),
        "word/footer1.xml": (
            f'<w:ftr {_SPACES}><w:p><w:pPr><w:pStyle w:val="Footer"/></w:pPr>'
            '<w:fldSimple w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple></w:p></w:ftr>'
        ),
        "word/_rels/document.xml.rels": (
            f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">'
            + "".join(
                f'<Relationship Id="rId{number}" Type="{_LINKS}/{name.rstrip("1")}" Target="{name}.xml"/>'
                for number, name in {1: "numbering", 2: "styles", 3: "settings", 4: "footnotes", 900: "footer1"}.items()
            )
            + "</Relationships>"
        ),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in parts.items():
            # Without a date, so that the same report has the same bytes.
            archive.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()
