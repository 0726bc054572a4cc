"""Numbers as people write them: decimal commas, thousands separators, currency and percent signs."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from diagnostics.numerics.arrays import Array
from diagnostics.reading.frames import matching

_SPREADSHEET_ERRORS = frozenset(["#n/a", "#na", "#div/0!", "#value!", "#num!", "#null!", "#ref!"])
_MISSING_WORDS = frozenset(["na", "n/a", "n.a.", "nan", "null", "none", "missing", "<na>", "\\n"])
MISSING_NUMBERS = _SPREADSHEET_ERRORS | _MISSING_WORDS | {"", "?", ".", "..", "-", "--", "–", "—"}
_UNIT = "[$€£¥₹₽₩%]|R\\$|US\\$|USD|EUR|GBP|CHF"
_GAP = "[ \u00a0\u202f\u2009'’]"
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_EXPONENT = r"(?:[eE][-+]?\d+)?"
# From here up, a float cannot hold every whole number.
EXACT_BELOW = 2.0**53
_CLOCK = r"(?:(-?[0-9]{1,9}) days?,? \+?)?([0-9]{1,9}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)"
_QUALIFIED = rf"(?:[<>≤≥~]=? ?)?[-+−]?(?:{_UNIT})? ?[0-9][0-9.,]*|[0-9]+:[0-5][0-9]"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"
    pattern = rf"[-+]?(?:(?:(?:{grouped}|\d+)(?:{decimal}\d*)?|{decimal}\d+){_EXPONENT}|(?i:inf|infinity))"
    return pattern.replace(r"\d", "[0-9]")


_SPELLINGS = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}
_EITHER = re.compile("|".join(_SPELLINGS.values()))
_DECORATION = re.compile(f"{_UNIT}|{_GAP}|[()]")


def looks_numeric(cell: str) -> bool:
    cell = re.sub(r"(?<=[0-9])-$", "", cell.translate(_FULL_WIDTH))
    return bool(_EITHER.fullmatch(_DECORATION.sub("", cell).replace("−", "-"))) and not re.search(r"\d \d{1,2}\b", cell)


def looks_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_NUMBERS


def as_plain_numbers(cells: pa.Array) -> pd.Series | None:
    """The numbers, if every cell is one as a program would write it."""
    try:
        # Arrow reads on past a cell that it cannot parse, and slowly, so a few cells are tried first.
        pc.cast(cells[:100], pa.float64())
        return pd.Series(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def as_seconds(texts: pd.Series) -> Array | None:
    """Durations written as hours:minutes:seconds, if all texts are."""
    known = texts.dropna()
    if known.empty or not re.fullmatch(_CLOCK, known.iloc[0]) or not matching(known, _CLOCK).all():
        return None
    parts = texts.astype(object).str.extract(_CLOCK).astype(float).fillna({0: 0.0})
    return parts.to_numpy() @ [86_400.0, 3600, 60, 1]


def qualified_numbers(texts: pd.Series) -> Array:
    """Texts such as <0.5, 123.5K or 4:35: a number with a bound or a unit. More than a few suffixes make them codes."""
    found = matching(texts, rf"(?:{_QUALIFIED}) ?[^0-9 ]{{0,8}}")
    return found & (texts[found].str.replace("^.*[0-9] ?", "", regex=True).nunique() <= 4)


def with_decimal_commas(cells: pa.Array) -> pd.Series | None:
    """The same with a comma for the point, if some comma cannot be a thousands separator."""
    decisive = pc.match_substring_regex(cells[:1000], r"^-?[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})$")
    if (
        not pc.any(decisive).as_py()
        or not pc.all(pc.match_substring_regex(cells, rf"^-?[0-9]+(?:,[0-9]+)?{_EXPONENT}$")).as_py()
    ):
        return None
    return as_plain_numbers(pc.replace_substring(cells, ",", "."))


@dataclass(frozen=True, eq=False)
class NumberTexts:
    """Distinct texts, and how each could be read as a number."""

    bare: pd.Series
    fits: dict[str, Array]
    """For each decimal mark, the texts that are numbers under it."""
    missing: Array
    units: tuple[str, ...]
    """The currency or percent signs seen; '' among them if some numbers have none."""
    stored: Array
    """The values of cells that were numbers already, and so say nothing of how the text is written; else NaN."""

    @classmethod
    def of(cls, texts: pd.Series, stored: Array | None = None) -> "NumberTexts":
        stored = np.full(len(texts), np.nan) if stored is None else stored
        is_stored = ~np.isnan(stored)
        texts = texts.mask(is_stored, "0")
        missing = texts.str.lower().isin(MISSING_NUMBERS).to_numpy(dtype=bool)
        if texts.str.contains("[０-９]").any():
            texts = texts.str.translate(_FULL_WIDTH)
        bare = texts.str.replace("[−–]", "-", regex=True).str.replace(r"^\((.*)\)$", r"-\1", regex=True)
        # Whole numbers that all end in a minus, as in 25-, 30-, 35-, are bands.
        if bare.str.endswith("-").any() and matching(bare, r"[0-9]+|[0-9.,]*[.,][0-9]+-?").any():
            bare = bare.str.replace(r"^([0-9](?:[0-9.,]*[0-9])?)-$", r"-\1", regex=True)
        bare = bare.str.replace(rf"^([-+]?)(?:{_UNIT}){_GAP}*", r"\1", regex=True)
        bare = bare.str.replace(rf"{_GAP}*(?:{_UNIT})$", "", regex=True)
        grouped = matching(bare, rf"[-+]?\d{{1,3}}(?:{_GAP}\d{{3}})+(?:[.,]\d+)?")
        bare = bare.mask(grouped, bare.str.replace(_GAP, "", regex=True))
        fits = {mark: matching(bare, pattern) for mark, pattern in _SPELLINGS.items()}
        signed = texts[(fits["."] | fits[","]) & ((bare != texts).to_numpy() | ~matching(bare, r"[0.,]+"))]
        units = signed.str.replace(
            rf"[-+−–\d.,eE()]+$|^[-+−–\d.,()]+|[-+−–\d.,()]|{_GAP}|(?i:inf(inity)?)", "", regex=True
        )
        seen = set(units.str.replace(r"^[eE]$", "", regex=True).unique())
        # A cell that shows 12% stores 0.12, so beside the text 12% its unit is in doubt.
        seen |= {""} if "%" in seen and is_stored.any() else set()
        return cls(bare, fits, missing, tuple(sorted(seen)), stored)

    @property
    def numeric(self) -> Array:
        return self.fits["."] | self.fits[","]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text cannot do without."""
        return {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}

    def doubtful(self) -> pd.Series:
        """Texts such as 1,234, whose value depends on the decimal mark."""
        return self.bare[self.fits["."] & self.fits[","] & self.bare.str.contains("[.,]").to_numpy(dtype=bool)]

    def values(self, mark: str) -> Array:
        plain = self.bare.str.replace("," if mark == "." else ".", "", regex=False).str.replace(",", ".", regex=False)
        read = pc.cast(pa.array(plain.where(self.fits[mark])), pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(np.isnan(self.stored), read, self.stored)
