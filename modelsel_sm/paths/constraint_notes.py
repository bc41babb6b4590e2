"""What a summary says of the constraints on a search."""

from collections.abc import Sequence

import numpy as np

from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.support.checks import listing

_MOST_NAMED = 20
_MOST_PAIRED = 2000
"""With more terms, all their pairs would take longer than the search."""


def constraint_notes(terms: Terms, listed: Sequence[Subset]) -> list[str]:
    exclude, requires, max_correlation = terms.constraints
    notes = []
    if exclude:
        groups = [" and ".join(map(repr, group)) for group in exclude]
        notes.append(f"exclude keeps apart {_some(groups, len(groups))}.")
    if requires:
        needs = [f"{name!r} only with {listing(own)}" for name, own in requires.items()]
        notes.append(f"requires admits {_some(needs, len(needs))}.")
    if max_correlation is not None:
        pairs = _correlated_pairs(terms, listed)
        notes.append(f"max_correlation={max_correlation} keeps {pairs}.")
    barred = np.flatnonzero(terms.space(terms.fitter).is_barred)
    if len(barred):
        names = listing((terms.labels[terms.free[i]] for i in barred), _MOST_NAMED)
        notes.append(f"Under these constraints, {names} can never enter.")
    return notes


def _correlated_pairs(terms: Terms, listed: Sequence[Subset]) -> str:
    """Count the pairs that are kept apart, and name the closest."""
    everything = np.arange(len(terms.all))
    is_whole = len(everything) <= _MOST_PAIRED
    rows = everything
    if not is_whole:
        rows = np.array(terms.places(tuple(sorted(set().union(*listed)))), dtype=int)
    values = terms.kept_apart.correlations(rows, everything)
    # A pair of two of these rows would be counted twice.
    values[:, rows] = np.triu(values[:, rows])
    firsts, seconds = np.nonzero(values)
    correlations = values[firsts, seconds]

    count = len(correlations)
    pairs = {0: "no pair", 1: "1 pair"}.get(count, f"{count:,} pairs")
    if not is_whole:
        pairs += " with a term of the table"
    closest = np.argsort(-correlations.round(9), kind="stable")[:_MOST_NAMED]
    labels = terms.labels
    firsts = rows[firsts]
    named = [
        f"{labels[firsts[i]]!r} and {labels[seconds[i]]!r} ({correlations[i]:.2f})"
        for i in closest
    ]
    return f"{pairs} apart: {_some(named, count)}" if count else f"{pairs} apart"


def _some(phrases: list[str], count: int) -> str:
    named = "; ".join(phrases[:_MOST_NAMED])
    return (
        named if count <= _MOST_NAMED else f"{named}; and {count - _MOST_NAMED:,} more"
    )
