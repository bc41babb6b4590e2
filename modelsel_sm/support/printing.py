"""Numbers, labels and tables as every printout shows them."""

import html
from collections.abc import Sequence

import numpy as np

from modelsel_sm.support.arrays import FloatArray

_WIDEST_LABEL = 60


def shortened(label: str) -> str:
    if len(label) <= _WIDEST_LABEL:
        return label
    half = _WIDEST_LABEL // 2 - 2
    return f"{label[:half]} ... {label[-half:]}"


def as_html(heading: Sequence[str], table: str, notes: Sequence[str]) -> str:
    """Put lines of plain text above and below a table that is HTML already."""

    def paragraph(lines: Sequence[str]) -> str:
        return "<p>" + "<br>".join(map(html.escape, lines)) + "</p>"

    return without_math(paragraph(heading) + table + paragraph(notes))


def without_math(inside: str) -> str:
    """Keep MathJax from reading dollar signs in the users' names in some HTML."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{inside}</div>'


def as_texts(values: FloatArray) -> list[str]:
    """Give a column one number of decimals, for five digits of its smallest value."""
    finite = np.abs(values[np.isfinite(values)])
    if (finite % 1 == 0).all() and finite.max(initial=0) < 1e9:
        return [f"{value:.0f}" for value in values]
    smallest = max(finite[finite > 0].min(), np.median(finite) / 100)
    fewest_decimals = 2 if np.ptp(finite) < 1e4 else 0
    decimals = max(4 - int(np.floor(np.log10(smallest))), fewest_decimals)
    if decimals >= 9:
        return [f"{v:.4e}" for v in values]
    limit = min(1e12, 1e5 * smallest)
    return [f"{v:.{decimals}f}" if abs(v) < limit else f"{v:.4e}" for v in values]
