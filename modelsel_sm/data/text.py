"""Refuse text that would become a factor by accident."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from modelsel_sm.data.columns import Level
from modelsel_sm.data.numerals import are_measurements, is_numeral, is_plain_number
from modelsel_sm.support.arrays import IntArray
from modelsel_sm.support.checks import listing

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?: \d{{4}}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\d\d?\2\d\d(?:\d\d)?
           | \d\d?(?:st|nd|rd|th|\.)?[-\ ]?{_MONTH}[-,\ ]*\d{{2,4}}
           | {_MONTH}\ \d\d?(?:st|nd|rd|th)?,?\ \d{{4}} )
         (?:[T\ ,]+\d\d?:\d\d.*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_INVISIBLE = re.compile(r"[\x00-\x1f\u200b-\u200f\ufeff]")
_ID_SHARE = 0.75


def check_is_factor(
    label: str, code: str, levels: Sequence[Level], codes: IntArray
) -> None:
    """Refuse text that holds numbers, dates or an identifier."""
    counts = np.bincount(codes, minlength=len(levels))
    # A thousand levels tell the kind as well as a million do.
    step = max(len(levels) // 1000, 1)
    texts = [str(level) for level in levels[::step]]
    counts = counts[::step]
    or_factor = f"or write C({code}) if each value is a category."

    is_date = np.array([bool(_DATE.fullmatch(text)) for text in texts])
    if 2 * counts[is_date].sum() > counts.sum():
        raise ValueError(
            f"{label!r} is text that looks like dates ({listing(texts, 3)}). "
            f"Convert it with pd.to_datetime, {or_factor}"
        )
    if are_measurements(texts, counts):
        raise ValueError(
            f"{label!r} is text, but mostly numbers (such as {_oddest(levels)}). "
            f"{_conversion(str(levels[codes[0]]), codes)}, {or_factor}"
        )
    check_is_not_identifier(label, code, levels, len(codes))


def _oddest(levels: Sequence[Level]) -> str:
    """Quote the values that kept a column from being read as numbers."""
    texts = list(map(str, levels))
    odd = [text for text in texts if not is_plain_number(text)]
    # Words come before numbers that are only spelt unusually.
    return listing(sorted(odd, key=is_numeral) or texts, 3)


def _conversion(first: str, codes: IntArray) -> str:
    is_alone = np.count_nonzero(codes == codes[0]) == 1
    if is_alone and not is_numeral(first):
        return (
            f"If {first!r} is from a row of units under the header, read the file with "
            "skiprows=[1]. Otherwise convert it with pd.to_numeric"
        )
    return "Use pd.to_numeric, or read the file with decimal=, thousands= or na_values="


def check_is_not_identifier(
    label: str, code: str, levels: Sequence[Level], nobs: int
) -> None:
    if len(levels) > max(_ID_SHARE * nobs, 2):
        raise ValueError(
            f"{label!r} has {len(levels)} different values in {nobs} rows "
            f"({listing(levels, 3)}), like an identifier. Remove it, as in 'y ~ . - "
            f"{code}', or write C({code}) if each value is a category."
        )


def check_one_spelling(label: str, levels: Sequence[Level]) -> None:
    """Refuse levels that differ only in case, spacing or a last full stop."""
    spellings = defaultdict(list)
    for level in levels:
        plain = unicodedata.normalize("NFKC", str(level)).casefold()
        words = _INVISIBLE.sub(" ", plain).split()
        spellings[" ".join(words).rstrip(".")].append(level)
    for alike in spellings.values():
        if len(alike) > 1:
            raise ValueError(
                f"{label!r} has levels that differ only in case or spacing: "
                f"{listing(alike)}. Merge them, as with .str.lower(), or keep them "
                "apart with .astype('category')."
            )
