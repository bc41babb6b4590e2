"""Tell measurements that are stored as text from labels that have digits in them.

``1,5``, ``12 kg`` and numbers among ``?`` are measurements, which need converting.
``<40`` and ``>=40``, or ``0``, ``1`` and ``2+``, are labels. No level settles this
alone, since ``<5`` is also how a laboratory reports a trace. So the levels are judged
together: labels are few, and any exact numbers among them are close whole ones.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from modelsel_sm.support.arrays import IntArray

_MOST_LABELS = 12

# A sign or currency, digits with any separators, and a unit.
_NUMERAL = re.compile(
    r"""(?P<before> [-+−<>~≤≥('=\s]* (?:[$€£¥]|[A-Z]{3}\s)? \s* [-+−]? )
        (?P<digits> [.,]?\d (?:[\d.,'’\s]*\d)? (?:[eE][-+]?\d+)? (?:[.,](?=-?$))? )
        (?P<space> \s* )
        (?!(?i:st|nd|rd|th|[ap]m)$)
        (?P<unit> [%‰$€£¥*)+-] | °?[^\W\d_]{1,7}(?:/[^\W\d_]{1,4})? )?""",
    re.VERBOSE,
)
_RANGE = re.compile(r"\d\s*(?:[-–]|to)\s*\d")
_OPEN_END = re.compile(r"^[<>≤≥]|\d\s*[-+]$|\d or (?:more|less|fewer)", re.IGNORECASE)
_NO_VALUE = re.compile(
    r"\W*(?:n\W?[acdr]|nan|null|nil|miss\w*|unk\w*|err\w*|not .*|no data|x+)?\W*",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[kcmµμnd]?[gmls]|lbs?|oz|t|in|ft|yd|mi|h|hrs?|min|sec|d|y|yrs?|[kmgt]b|k|bn|°.",
    re.IGNORECASE,
)


class _Level(NamedTuple):
    text: str
    rows: int
    numeral: re.Match[str] | None


def is_plain_number(text: str) -> bool:
    """Whether ``pd.to_numeric`` would have no trouble with this."""
    return bool(re.fullmatch(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", text))


def is_numeral(text: str) -> bool:
    """Whether this is a number in any spelling, with or without a unit."""
    return bool(_NUMERAL.fullmatch(text))


def are_measurements(texts: Sequence[str], counts: IntArray) -> bool:
    """Whether the levels of a column, with these counts of rows, are mostly numbers."""
    levels = [
        _Level(text, rows, _NUMERAL.fullmatch(text))
        for text, rows in zip(texts, counts.tolist(), strict=True)
    ]
    numbers = [level for level in levels if level.numeral]
    has_most_rows = 2 * sum(level.rows for level in numbers) > counts.sum()
    has_most_levels = 2 * len(numbers) > len(levels)
    if not (has_most_rows or has_most_levels):
        return False
    return len(levels) > _MOST_LABELS or not _are_labels(levels)


def _are_labels(levels: Sequence[_Level]) -> bool:
    exact = [x.numeral for x in levels if x.numeral and not _OPEN_END.search(x.text)]
    if not exact or _are_codes(exact):
        return True
    if not all(re.fullmatch(r"\d{1,4}", numeral["digits"]) for numeral in exact):
        return False
    values = [int(numeral["digits"]) for numeral in exact]
    span = max(values) - min(values) + 1
    if any(_RANGE.search(level.text) for level in levels):
        return span <= _MOST_LABELS
    if span > 2 * len(values):
        return False
    if any(_OPEN_END.search(level.text) for level in levels):
        return True
    # What is left is a short scale with a word on it, as in 3, 4, 6 and "rotary". A
    # word that occurs only once is more likely a unit, a header or a slip.
    words = [level for level in levels if not level.numeral]
    is_scale = len(exact) == 1 or not any(numeral["unit"] for numeral in exact)
    are_real = all(
        word.rows > 1 and not _NO_VALUE.fullmatch(word.text) for word in words
    )
    return bool(words) and is_scale and are_real


def _are_codes(numerals: Sequence[re.Match[str]]) -> bool:
    """Whether letters follow the digits as in 10A and 20B, and not as a unit does."""
    suffixes = [(numeral["unit"] or "").casefold() for numeral in numerals]
    letters = list(filter(str.isalpha, suffixes))
    has_space = any(numeral["space"] for numeral in numerals)
    if has_space or 2 * len(letters) <= len(numerals):
        return False
    # A unit is the same in most levels, and the letters of codes vary.
    commonest = Counter(letters).most_common(1)[0][1]
    return 2 * commonest <= len(letters) and not all(map(_UNIT.fullmatch, letters))
