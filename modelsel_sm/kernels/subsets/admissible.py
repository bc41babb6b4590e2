"""Which subsets the sums cover: the rule, for each form in which they hold subsets.

A subset is built by deciding the terms in one order. A term is *open* if it may join
those taken before it: they leave room, and they hold all that it needs. A subset is
admissible if each of its terms was open. With at most two of a, b and a:b:

    subset   open
    a        a, b
    a, b     a, b       a:b has what it needs, but there is no room
    a, a:b   a, b       not admissible
"""

from functools import cached_property, reduce
from operator import or_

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
        most = self.space.max_terms
        if most < len(self):
            full = np.flatnonzero(np.count_nonzero(members, axis=1) >= most)
            ordered = members[full][:, self.order]
            taken_before = ordered.cumsum(axis=1, dtype=np.int16) - ordered
            is_open[np.ix_(full, self.order)] &= taken_before < most
        return is_open

    def may_take(self, place: int, counts: IntArray, masks: IntArray) -> BoolArray:
        """Mark the masks to which the term at a place in the order is open."""
        needs = self._needs_masks[self.order[place]]
        return ((masks & needs) == needs) & (counts < self.space.max_terms)

    def is_always_open(self, place: int) -> bool:
        needs = self._needs_masks[self.order[place]]
        return not needs and place < self.space.max_terms

    @cached_property
    def counts(self) -> FloatArray:
        """How many subsets there are of no term, of the first, of the first two...

        This is for masks only. Under a very tangled hierarchy it counts too many.
        """
        # Subsets are of one kind if later terms cannot tell them apart.
        kinds = np.zeros((2, 1), dtype=int)
        copies: np.ndarray = np.ones(1)
        counts = [1.0]
        for place, term in enumerate(self.order.tolist()):
            if len(copies) > _MOST_KINDS:
                counts.append(2 * counts[-1])
                continue
            is_open = self.may_take(place, *kinds)
            step = np.array([[self.space.max_terms < len(self)], [1 << term]])
            kinds = np.hstack([kinds, kinds[:, is_open] + step])
            copies = np.concatenate([copies, copies[is_open]])
            later = self.order[place + 1 :].tolist()
            kinds[1] &= reduce(or_, map(self._needs_masks.__getitem__, later), 0)
            kinds, which = np.unique(kinds, axis=1, return_inverse=True)
            copies = np.bincount(which.ravel(), copies)
            counts.append(copies.sum())
        return np.array(counts)

    @cached_property
    def _needs_masks(self) -> list[int]:
        return [_mask(row) for row in self.space.needs]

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
