"""System fonts for names in scripts that the figures' own font lacks."""

import contextlib
import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple

from matplotlib import font_manager, ft2font, get_data_path

from diagnostics.text.wording import listing

OWN_FOLDER = Path(get_data_path(), "fonts", "ttf")
_EAST_ASIAN = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH")


class Fonts(NamedTuple):
    files: tuple[str, ...] = ()
    lacking: str = ""
    """The characters that no font has."""

    def families(self) -> list[str]:
        """Matplotlib's own list is as old as its cache, so the files are added to it."""
        for file in self.files:
            font_manager.fontManager.addfont(file)
        return [ft2font.FT2Font(file).family_name for file in self.files]

    @property
    def remark(self) -> str | None:
        if not (scripts := list(dict.fromkeys(map(_script, self.lacking)))):
            return None
        return (
            f"The computer that made this report has no font for {listing(scripts)} characters, so they may show as "
            f"boxes. Install {listing(f'Noto Sans {each}' for each in scripts)}, or the like, and make it again."
        )


def _script(character: str) -> str:
    first = unicodedata.name(character, "").split(" ")[0]
    if first in _EAST_ASIAN:
        return "CJK"
    return first.title() if first and unicodedata.category(character)[0] in "LMN" else "Symbols"


def _without(characters: str, file: str) -> str:
    # Matplotlib cannot draw from a damaged file, or from a font of coloured bitmaps.
    with contextlib.suppress(RuntimeError, OSError):
        if (font := ft2font.FT2Font(file)).scalable and not font.num_fixed_sizes:
            return "".join(each for each in characters if not font.get_char_index(ord(each)))
    return characters


@cache
def _fonts_for(characters: str) -> Fonts:
    files, left = list[str](), _without(characters, str(OWN_FOLDER / "DejaVuSans.ttf"))

    def plain_first(file: str) -> tuple[bool, bool, int, str]:
        name = Path(file).stem.lower()
        return "bold" in name or "italic" in name, "sans" not in name, len(name), file

    for file in sorted(font_manager.findSystemFonts() if left else (), key=plain_first):
        if left and (rest := _without(left, file)) != left:
            files, left = [*files, file], rest
    return Fonts(tuple(files), left)


def fonts_for(text: str) -> Fonts:
    return _fonts_for("".join(sorted(c for c in set(text) if not c.isascii() and c.isprintable())))
