"""Put in the brackets that make Python group an expression as R does.

The two languages differ in two places:

    2 * t %% 3       is   2 * (t %% 3)        R's %% and %/% bind tighter than *
    x > 1 & z < 2    is   (x > 1) & (z < 2)   R's comparisons bind tighter than &

Both are one rule. Between two *loose* operators, a stretch that holds a *tight* one
is bracketed. Python's own ``%`` and ``//`` keep their place beside ``*``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

OPENING = frozenset("([{")
CLOSING = frozenset(")]}")

_MOST_BRACKETS = 100

_REMAINDERS = frozenset({"%%", "%/%"})
_PRODUCTS = frozenset({"*", "/", "%", "//", "@"})
_SIGNS = frozenset("+-")
_COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
_CONNECTIVES = frozenset("&|")
_SEPARATORS = frozenset({",", ":", "=", "if", "else", "for", "in", "and", "or", "not"})
_BELOW_PRODUCTS = _SIGNS | _COMPARISONS | _CONNECTIVES | _SEPARATORS
_BEFORE_OPERAND = _BELOW_PRODUCTS | _PRODUCTS | _REMAINDERS | OPENING | {"^", "**", "~"}


@dataclass
class _Stretch:
    """The tokens since the last operator that ends an operand."""

    start: int
    follows_loose: bool = False
    has_tight: bool = False


def depth_change(token: str) -> int:
    if token in OPENING:
        return 1
    return -1 if token in CLOSING else 0


def bracket_depths(tokens: Sequence[str], text: str) -> list[int]:
    """Return how many brackets are open after each token."""
    depths = list(accumulate(map(depth_change, tokens)))
    if depths and (depths[-1] or min(depths) < 0):
        raise ValueError(f"The brackets in {text!r} do not match.")
    if (deepest := max(depths, default=0)) > _MOST_BRACKETS:
        raise ValueError(
            f"The formula has brackets {deepest} deep, and the limit is "
            f"{_MOST_BRACKETS}. Remove some, or compute the inner part as a column "
            "first."
        )
    return depths


def bracket_as_r(tokens: Sequence[str]) -> list[str]:
    """Return the tokens with R's grouping made explicit.

    >>> " ".join(bracket_as_r("2 * t %% 3 > 1 & b".split()))
    '( 2 * ( t %% 3 ) > 1 ) & b'
    """
    # Python already reads t %% 3 * 2 from the left, as R does.
    tokens = _bracket(tokens, _REMAINDERS, _PRODUCTS, _BELOW_PRODUCTS, both_sides=False)
    return _bracket(tokens, _COMPARISONS, _CONNECTIVES, _SEPARATORS, both_sides=True)


def _bracket(
    tokens: Sequence[str],
    tight: frozenset[str],
    loose: frozenset[str],
    looser: frozenset[str],
    *,
    both_sides: bool,
) -> list[str]:
    """Bracket each stretch that has a tight operator, and a loose one beside it."""
    result: list[str] = []
    # There is one unfinished stretch for each bracket that is open.
    stretches = [_Stretch(0)]

    def finish(precedes_loose: bool) -> None:
        stretch = stretches.pop()
        is_beside_loose = stretch.follows_loose or (both_sides and precedes_loose)
        if stretch.has_tight and is_beside_loose:
            result.insert(stretch.start, "(")
            result.append(")")

    previous = "("
    for token in tokens:
        is_unary = token in _SIGNS and previous in _BEFORE_OPERAND
        is_boundary = not is_unary and (token in loose or token in looser)
        if is_boundary or token in CLOSING:
            finish(token in loose)
        result.append(token)
        if is_boundary or token in OPENING:
            stretches.append(_Stretch(len(result), follows_loose=token in loose))
        elif token in tight:
            stretches[-1].has_tight = True
        previous = token
    finish(False)
    return result
