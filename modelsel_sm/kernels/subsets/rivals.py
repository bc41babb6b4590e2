"""Which terms may not share a subset.

Two terms are *rivals* if they are kept apart, or if terms that they need are. A term is
*barred* if no subset can have it. Say that a is kept apart from b, and c from an
included term:

    term   needs   rivals
    a              b, b:d
    b              a
    b:d    b, d    a
    a:b    a, b    barred, since what it needs cannot be together
    c              barred

So a search that takes a term in, with all that it needs, has only that term's rivals to
put out.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from modelsel_sm.support.arrays import BoolArray, IntArray

MOST_TABLED = 1200
"""With more terms, only the pairs that a search meets are worked out."""

Apart: TypeAlias = Callable[[IntArray, IntArray], BoolArray]
"""Marks which of some terms are kept apart from which of some others."""


def pairs_between(
    pairs: IntArray, rows: IntArray, columns: IntArray, count: int
) -> BoolArray:
    """Mark listed pairs of ``count`` terms, in a table of only some of those.

    >>> pairs_between(np.array([[0, 2], [1, 2]]), np.array([1]), np.arange(3), 3)
    array([[False, False,  True]])
    """
    places = np.full((2, count), -1)
    places[0, rows] = np.arange(len(rows))
    places[1, columns] = np.arange(len(columns))
    pair_rows = places[0, pairs[:, 0]]
    pair_columns = places[1, pairs[:, 1]]
    is_inside = (pair_rows >= 0) & (pair_columns >= 0)
    marks = np.zeros((len(rows), len(columns)), dtype=bool)
    marks[pair_rows[is_inside], pair_columns[is_inside]] = True
    return marks


def pairs_of(others: Mapping[int, Sequence[int]]) -> IntArray:
    """Return a row for each term and each of its others."""
    pairs = [(term, other) for term, own in others.items() for other in own]
    return np.array(pairs, dtype=int).reshape(-1, 2)


class Rivals:
    """The rivals among the free terms, by their numbers among those.

    ``apart`` goes by place in the formula, and ``free`` and ``included`` are places.
    ``margins`` has, for each term that needs others, all of those. No term is kept
    apart from one of its own.
    """

    def __init__(
        self,
        apart: Apart,
        free: IntArray,
        included: IntArray,
        margins: Mapping[int, Sequence[int]],
    ) -> None:
        self._apart = apart
        self._free = free
        self._included = included
        self._margins = margins
        self._links = pairs_of(margins)
        self._everything = np.arange(len(free))
        self._rows: dict[int, BoolArray] = {}

    @cached_property
    def table(self) -> BoolArray:
        """Every pair. Wide spaces do without it."""
        return self._worked_out(self._everything, self._everything)

    @property
    def is_tabled(self) -> bool:
        return len(self._free) <= MOST_TABLED

    @property
    def is_idle(self) -> bool:
        """Whether it is known that no subset is ruled out."""
        return self.is_tabled and not (self.table.any() or self.is_barred.any())

    @cached_property
    def is_barred(self) -> BoolArray:
        is_shut_out = self._apart(self._free, self._included).sum(axis=1) > 0
        is_barred = self._inherited(is_shut_out, self._everything)
        needed = np.unique(self._links[:, 1])
        is_apart = self._apart(self._free[needed], self._free[needed])
        for term, margins in self._margins.items():
            own = np.searchsorted(needed, margins)
            is_barred[term] |= is_apart[own][:, own].any()
        return is_barred

    def among(self, terms: IntArray) -> BoolArray:
        """Return the rows and columns of ``table`` for some terms."""
        if self.is_tabled:
            return self.table[np.ix_(terms, terms)]
        return self._worked_out(terms, terms)

    def of(self, terms: Sequence[int]) -> BoolArray:
        """Mark the rivals of any of some terms."""
        if self.is_tabled:
            return np.asarray(self.table[list(terms)].any(axis=0))
        new = [term for term in terms if term not in self._rows]
        if new:
            rows = self._worked_out(np.array(new), self._everything)
            self._rows.update(zip(new, rows, strict=True))
        is_rival = np.zeros(len(self._free), dtype=bool)
        for term in terms:
            is_rival |= self._rows[term]
        return is_rival

    def _worked_out(self, rows: IntArray, columns: IntArray) -> BoolArray:
        all_rows = np.union1d(rows, self._links_of(rows)[:, 1])
        all_columns = np.union1d(columns, self._links_of(columns)[:, 1])
        is_apart = self._apart(self._free[all_rows], self._free[all_columns])
        by_row = self._inherited(is_apart, all_rows)[np.searchsorted(all_rows, rows)]
        by_column = self._inherited(by_row.T, all_columns)
        return by_column[np.searchsorted(all_columns, columns)].T

    def _links_of(self, terms: IntArray) -> IntArray:
        """Return a row for each of some terms and each of its margins."""
        return self._links[np.isin(self._links[:, 0], terms)]

    def _inherited(self, marks: BoolArray, terms: IntArray) -> BoolArray:
        """Add to each term's row of marks the rows of its margins."""
        needy, needed = np.searchsorted(terms, self._links_of(terms)).T
        starts = np.flatnonzero(np.diff(needy, prepend=-1))
        inherited = marks.copy()
        inherited[needy[starts]] |= np.logical_or.reduceat(marks[needed], starts)
        return inherited
