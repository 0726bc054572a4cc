"""Text that is not numbers: categories and dates."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from diagnostics.numerics.arrays import Array
from diagnostics.reading.frames import matching
from diagnostics.runtime.threads import quietly
from diagnostics.text.wording import agree, label, listing, quoted

ALWAYS_MISSING = frozenset(["", "?", ".", "nan", "#n/a", "<na>"])
# These mean missing, except among codes, where NA may be North America or Namibia. None is always a category.
USUALLY_MISSING = frozenset(["na", "n/a", "null"])
_REGIONS = frozenset(["EU", "EMEA", "APAC", "LATAM", "ASIA"])
# Single letters that differ in case can be different things, as the genotypes AA, Aa and aa are.
_SHORT_WORDS = frozenset([*"ynmft", "no", "ja", "si", "sí", "ok", "yes"])
_DEGREE_WORDS = re.compile(
    r"\b(very|somewhat|strongly|slightly|moderate(ly)?|extremely|not at all|(un)?likely|(dis)?agree|neutral|neither|"
    r"low(er|est)?|medium|middle|high(er|est)?|mild|severe|none|never|rarely|sometimes|often|always|"
    r"poor|fair|average|good|excellent|(dis)?satisfied)\b",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"refus|declin|(don.?t|do not|not) know|unknown|missing|no (answer|response)|inapplicable|"
    r"not (applicable|asked|answered|stated|ascertained)|^(n/?a|dk|nap|iap)$",
    re.IGNORECASE,
)
_TIME = r"(?:[ T]\d{1,2}:\d\d.*)?"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{_TIME}"
_YEAR_LAST = rf"(\d\d?)[-/.](\d\d?)[-/.](?:\d{{4}}|\d\d){_TIME}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTH_NAMED = rf"(?:\d\d?[- ]{_MONTH}[- ,]+|{_MONTH}[- ]\d\d?,? )(?:\d{{4}}|\d\d){_TIME}"


def are_codes(texts: pd.Series) -> bool:
    return bool(matching(texts, "[A-Z]{2,5}").all())


def are_places(texts: pd.Series) -> bool:
    return are_codes(texts) and bool(texts.isin(_REGIONS).any() or (texts.str.len() == 2).all())


def name_degrees(levels: list[str]) -> bool:
    """Whether labels such as low, middle, high name steps on one scale."""
    return len(levels) > 2 and all(_DEGREE_WORDS.search(level) for level in levels)


def says_no_answer(text: str) -> bool:
    return bool(_NO_ANSWER.search(text))


def no_answer_message(name: str, odd: Mapping[float, str]) -> str:
    entries = ", ".join(quoted(f"{name}={label(code)}") for code in odd)
    meanings = listing(f"{label(code)} means {quoted(text)}" for code, text in odd.items())
    return (
        f"In the column {quoted(name)}, {meanings}, which would count as {agree(odd, 'a number', 'numbers')}. "
        f"Give `na` as {entries} if that is missing, or add '' to `na` if it is not."
    )


def unify_case(texts: pd.Series, counts: Array) -> tuple[pd.Series, list[str]]:
    """Gives texts that differ only in case, or by a full stop, their commonest spelling.

    Symbols, such as mW and MW or Co and CO, may be different things. Where both are in use they stay, and are returned.
    """
    folded = texts.str.normalize("NFKC").str.lower().str.replace(r"(\w)\.$", r"\1", regex=True).astype(texts.dtype)
    if folded.dropna().isin(("true", "false")).all():
        return folded.str.capitalize(), []
    if not folded.dropna().duplicated().any():
        return texts, []
    one_letter = (folded.str.len() <= 2) & (folded.str[0] == folded.str[-1]) & ~folded.isin(_SHORT_WORDS)
    keys = folded.mask(one_letter, texts)
    totals = pd.DataFrame({"key": keys, "text": texts, "rows": counts}).groupby(["key", "text"], as_index=False).sum()
    totals = totals.sort_values("rows", ascending=False, kind="stable")
    short = totals[totals["key"].duplicated(keep=False) & (totals["key"].str.len() <= 4)]
    rivals = [each["text"].tolist() for key, each in short.groupby("key") if _are_symbols(key, each)]
    apart = texts.isin([text for each in rivals for text in each])
    unified = keys.map(totals.drop_duplicates("key").set_index("key")["text"]).astype(texts.dtype)
    return unified.mask(apart, texts), rivals[0] if rivals else []


def _are_symbols(key: str, spellings: pd.DataFrame) -> bool:
    texts = {text.removesuffix(".") for text in spellings["text"]}
    if len(texts) == 1 or key in _SHORT_WORDS:
        return False
    if texts - {key, key.upper(), key.title()}:
        return True
    return len(key) <= 2 and spellings["rows"].iloc[1] >= max(3, 0.1 * spellings["rows"].iloc[0])


def as_categorical(texts: pd.Series, codes: Array) -> pd.Categorical:
    """`texts[codes]`, with its levels in alphabetical order whatever their case, or by size if all are numbers."""
    levels = pd.Index(texts.dropna().unique()).sort_values()
    levels = levels[levels.str.lower().argsort(kind="stable")]
    if len(levels) and matching(levels, r"-?[0-9]+(?:\.[0-9]+)?").all():
        levels = levels[np.argsort(levels.to_numpy(dtype=object).astype(float), kind="stable")]
    return pd.Categorical.from_codes(np.r_[levels.get_indexer(texts), -1][codes], levels)


def as_dates(texts: pd.Series, dayfirst: bool | None) -> tuple[pd.Series, bool] | None:
    """The texts as dates, and whether day and month could be the other way round; None if they are not dates."""
    known = texts.dropna()
    if known.empty or not re.fullmatch(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAMED}", known.iloc[0]):
        return None
    doubtful = False
    if matching(known, _YEAR_LAST).all():
        first, second = known.astype(object).str.extract(_YEAR_LAST).astype(int).to_numpy().T
        if first.max() > 12 and second.max() > 12:
            return None
        if dayfirst is None:
            doubtful, dayfirst = (
                bool(max(first.max(), second.max()) <= 12 and (first != second).any()),
                first.max() > 12,
            )
    elif matching(known, f"{_YEAR_FIRST}|{_MONTH_NAMED}").all():
        dayfirst = False
    else:
        return None
    with quietly():
        dates = pd.to_datetime(texts, format="mixed", dayfirst=bool(dayfirst), errors="coerce", utc=True)
    return (dates, doubtful) if dates.count() == len(known) else None
