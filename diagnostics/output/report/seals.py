"""A mark inside each file that we write, with a digest of the rest. It shows that nobody has changed the file since."""

import hashlib
import re

_WORDS = b"written by diagnostics: %s"
_MARKS = {
    ".html": b"\n<!-- " + _WORDS + b" -->\n",
    ".qmd": b"\n<!-- " + _WORDS + b" -->\n",
    ".json": b',\n "seal": "' + _WORDS + b'"',
    ".pdf": b"%% " + _WORDS + b"\n",
    ".docx": _WORDS,
}
_BEFORE = {".pdf": b"startxref", ".json": b"\n}", ".html": b"</html>"}
_DIGITS = 10


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:_DIGITS]


def _with_plain_line_ends(content: bytes, suffix: str) -> bytes:
    """Git may change those of text, which is no edit."""
    return content if suffix in (".pdf", ".docx") else content.replace(b"\r\n", b"\n")


def sealed(content: bytes, suffix: str) -> bytes:
    """The mark goes where the format has room for a remark."""
    content = _with_plain_line_ends(content, suffix)
    mark, place = _MARKS[suffix], len(content)
    if suffix == ".docx":
        # An archive ends with the length of its comment.
        content = content[:-2] + len(mark % (b"0" * _DIGITS)).to_bytes(2, "little")
    elif suffix in _BEFORE and _BEFORE[suffix] in content[-100:]:
        place = content.rindex(_BEFORE[suffix])
    return content[:place] + mark % digest(content).encode() + content[place:]


def is_unchanged(content: bytes, suffix: str) -> bool:
    content = _with_plain_line_ends(content, suffix)
    for found in re.findall(_WORDS % rb"(\w+)", content[-200:]):
        before, mark, after = content.rpartition(_MARKS[suffix] % found)
        if mark and digest(before, after).encode() == found:
            return True
    return False


def is_marked(content: bytes) -> bool:
    return _WORDS % b"" in content
