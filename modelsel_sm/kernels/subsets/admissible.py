"""Which subsets the sums cover: the rule, for each form in which they hold subsets.

A subset is built by deciding the terms in one order. A term is *open* if it may join
those taken before it: they leave room, they hold all that it needs, and none is its
rival. A subset is admissible if each of its terms was open. With at most two of a, b
and a:b:

    subset   open
    a        a, b
    a, b     a, b       a:b has what it needs, but there is no room
    a, a:b   a, b       not admissible
"""

from functools import cached_property

import numpy as np

from modelsel_sm.kernels.subsets.space import Space
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

MOST_MASKED = 62
"""A subset's bit mask must fit in a signed 64-bit integer."""
_MOST_KINDS = 2**14


class TooManySubsetsError(ValueError):
    """The work allowed is too little to cover the subsets, even by a sample."""


class Admissible:
    """A space's subsets, as bit masks or as *members*: a row of marks for each."""

    def __init__(self, space: Space) -> None:
        self.space = space
        # Wide terms come early, where a walk over the subsets meets them least often.
        widest_user = (space.needs * space.widths[:, None]).max(axis=0, initial=0)
        urgency = np.maximum(space.widths, widest_user)
        self.order = np.lexsort([space.needs.sum(axis=1), -urgency])
        """The terms, each after all that it needs."""

    def __len__(self) -> int:
        return len(self.space)

    def open_terms(self, members: BoolArray) -> BoolArray:
        """Mark, for each subset, the terms that could join its earlier ones."""
        is_open = np.ones(members.shape, dtype=bool)
        for terms, needed in self._links:
            is_open[:, terms] &= members[:, needed]
        if self.space.rivals:
            is_open &= ~(self._after_a_rival(members) | self.space.is_barred)
        most = self.space.max_terms
        if most < len(self):
            full = np.flatnonzero(np.count_nonzero(members, axis=1) >= most)
            ordered = members[full][:, self.order]
            taken_before = ordered.cumsum(axis=1, dtype=np.int16) - ordered
            is_open[np.ix_(full, self.order)] &= taken_before < most
        return is_open

    def _after_a_rival(self, members: BoolArray) -> BoolArray:
        """Mark, for each subset, the terms that come after a rival which it has."""
        subsets, terms = np.divmod(np.flatnonzero(members), len(self))
        starts = np.flatnonzero(np.diff(subsets, prepend=-1))
        shut = self._later_rival_bits
        bits = np.zeros((len(members), shut.shape[1]), dtype=shut.dtype)
        bits[subsets[starts]] = np.bitwise_or.reduceat(shut[terms], starts)
        return np.unpackbits(bits.view(np.uint8), axis=1, count=len(self)).view(bool)

    def may_take(self, place: int, counts: IntArray, masks: IntArray) -> BoolArray:
        """Mark the masks to which the term at a place in the order is open."""
        term = self.order[place]
        if self.space.is_barred[term]:
            return np.zeros(len(masks), dtype=bool)
        needs = self._needs_masks[term]
        watched = needs | self._earlier_rival_masks[term]
        return ((masks & watched) == needs) & (counts < self.space.max_terms)

    def is_always_open(self, place: int) -> bool:
        term = self.order[place]
        watched = self._needs_masks[term] | self._earlier_rival_masks[term]
        is_alone = not watched and not self.space.is_barred[term]
        return is_alone and place < self.space.max_terms

    @cached_property
    def counts(self) -> FloatArray:
        """How many subsets there are of no term, of the first, of the first two...

        This is for masks only. Under very tangled constraints it counts too many.
        """
        space = self.space
        # Subsets are of one kind if they have as much room, and have shut out the same
        # later terms. So a kind is a number of terms, and a mask of those shut out.
        kinds = np.array([[0], [_mask(space.is_barred)]])
        copies: np.ndarray = np.ones(1)
        counts = [1.0]
        for term in self.order.tolist():
            if len(copies) > _MOST_KINDS:
                counts.append(2 * counts[-1])
                continue
            is_open = (kinds[0] < space.max_terms) & (kinds[1] >> term & 1 == 0)
            taking = kinds[:, is_open]
            taking[0] += space.max_terms < len(self)
            taking[1] |= _mask(self._later_rivals[term])
            kinds[1] |= _mask(space.needs[:, term])
            kinds = np.hstack([kinds, taking])
            copies = np.concatenate([copies, copies[is_open]])
            kinds[1] &= ~(1 << term)
            kinds, which = np.unique(kinds, axis=1, return_inverse=True)
            copies = np.bincount(which.ravel(), copies)
            counts.append(copies.sum())
        return np.array(counts)

    @cached_property
    def _needs_masks(self) -> list[int]:
        return [_mask(row) for row in self.space.needs]

    @cached_property
    def _later_rivals(self) -> BoolArray:
        """A row for each term, which marks its rivals that come after it."""
        places = np.argsort(self.order)
        return self.space.live_rivals & np.less.outer(places, places)

    @cached_property
    def _later_rival_bits(self) -> IntArray:
        """The same in words of 64 bits, which are far quicker to combine."""
        padded = np.pad(self._later_rivals, [(0, 0), (0, -len(self) % 64)])
        return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)

    @cached_property
    def _earlier_rival_masks(self) -> list[int]:
        return [_mask(column) for column in self._later_rivals.T]

    @cached_property
    def _links(self) -> list[tuple[IntArray, IntArray]]:
        """The terms that have a first need, with that need. Then the second, and on."""
        terms, needed = np.nonzero(self.space.needs)
        turns = np.arange(len(terms)) - np.searchsorted(terms, terms)
        return [(terms[turns == i], needed[turns == i]) for i in np.unique(turns)]


def _mask(is_in: BoolArray) -> int:
    return sum(1 << int(term) for term in np.flatnonzero(is_in))


def members_of(masks: IntArray, terms: int) -> BoolArray:
    """Turn bit masks into rows of marks.

    >>> members_of(np.array([1, 6]), 3).astype(int).tolist()
    [[1, 0, 0], [0, 1, 1]]
    """
    octets = masks.astype("<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(octets, axis=1, count=terms, bitorder="little").view(bool)
