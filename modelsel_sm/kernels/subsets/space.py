"""The subsets that may be chosen, and a well-conditioned form of their regressions."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.rivals import Rivals, pairs_between, pairs_of
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

Subset: TypeAlias = tuple[int, ...]
"""Free terms, by number, in order."""

WIDE = 64
"""From this many columns, a term is decided before the others. See ``cases``."""

_MOST_CASES = 2**10
_MOST_TRIED_TOGETHER = 256


@dataclass(frozen=True)
class Space:
    """Terms as blocks of columns. A term's number is its place in the formula."""

    fixed: IntArray
    """The columns of every subset: the intercept and the included terms."""
    blocks: Sequence[IntArray]
    margins: Mapping[int, Subset]
    """For each term that enters only with others, all of those.

    They are the terms that an interaction contains, and any that it is said to require.
    """
    max_terms: int
    rivals: Rivals | None = None
    """Which terms may not share a subset, if any."""

    def __len__(self) -> int:
        return len(self.blocks)

    @cached_property
    def needs(self) -> BoolArray:
        """``needs[t, u]`` says that t enters only with u. Wide spaces do without it."""
        needs = np.zeros((len(self), len(self)), dtype=bool)
        needs[tuple(self._linked.T)] = True
        return needs

    def needs_among(self, terms: IntArray) -> BoolArray:
        """Return the rows and columns of ``needs`` for some terms."""
        return pairs_between(self._linked, terms, terms, len(self))

    @property
    def is_barred(self) -> BoolArray:
        """Marks the terms that no subset can have."""
        return self.rivals.is_barred if self.rivals else self.marked(())

    @property
    def live_rivals(self) -> BoolArray:
        """Marks each pair of rivals of which neither is barred."""
        if self.rivals is None:
            return np.zeros((len(self), len(self)), dtype=bool)
        return self.rivals.table & np.outer(~self.is_barred, ~self.is_barred)

    def shut_out_by(self, terms: Sequence[int]) -> BoolArray:
        """Mark the terms that can be in no subset with these."""
        if self.rivals is None:
            return self.marked(())
        return self.rivals.is_barred | self.rivals.of(terms)

    def are_compatible(self, terms: Sequence[int]) -> bool:
        """Whether some subset, of any size, has all these terms."""
        if self.rivals is None:
            return True
        places = list(terms)
        return not any(self.shut_out_by([term])[places].any() for term in terms)

    @property
    def independent_terms(self) -> int:
        """The number of some terms that may enter in any combination."""
        is_open = ~(self.marked(list(self.margins)) | self.is_barred)
        if self.rivals is None:
            return int(is_open.sum())
        tried = np.flatnonzero(is_open)[:_MOST_TRIED_TOGETHER]
        is_kept = np.zeros(len(tried), dtype=bool)
        for place, is_rival in enumerate(self.rivals.among(tried)):
            is_kept[place] = not (is_rival & is_kept).any()
        return int(is_kept.sum())

    def closure(self, terms: Iterable[int]) -> Subset:
        """Return some terms and all that they need."""
        closed = set(terms)
        for term in closed & self.margins.keys():
            closed.update(self.margins[term])
        return tuple(sorted(closed))

    def most_columns(self, count: int) -> int:
        """Return the most columns that so many terms can have."""
        return int(np.sort(self.widths)[::-1][:count].sum())

    @cached_property
    def wide(self) -> Subset:
        """The terms to decide first, each after those that it needs.

        There are none if they have too many subsets to try each one.
        """
        terms = np.flatnonzero(self.widths >= WIDE).tolist()
        counts = range(min(len(terms), self.max_terms) + 1)
        if sum(math.comb(len(terms), count) for count in counts) > _MOST_CASES:
            return ()
        return tuple(sorted(terms, key=lambda term: len(self.closure([term]))))

    @cached_property
    def order(self) -> IntArray:
        """The terms, each after all that it needs.

        Wide ones come early, where a walk over the subsets meets them least often.
        """
        is_wide = self.marked(self.wide)
        is_early = is_wide | self.needs[is_wide].any(axis=0)
        return np.lexsort([self.needs.sum(axis=1), ~is_early])

    @cached_property
    def _linked(self) -> IntArray:
        """A row for each term and each one that it needs."""
        return pairs_of(self.margins)

    @cached_property
    def widths(self) -> IntArray:
        return np.fromiter(map(len, self.blocks), int)

    @cached_property
    def firsts(self) -> IntArray:
        """Each term's first column, or -1 if it has none."""
        columns = np.concatenate([*self.blocks, [-1]])
        starts = self.widths.cumsum() - self.widths
        return np.where(self.widths > 0, columns[starts], -1)

    @cached_property
    def _is_one_each(self) -> bool:
        return bool((self.widths == 1).all())

    def columns(self, subset: Sequence[int]) -> IntArray:
        if len(subset) > 8 and self._is_one_each:
            return np.concatenate([self.fixed, self.firsts[np.fromiter(subset, int)]])
        return np.concatenate([self.fixed, *map(self.blocks.__getitem__, subset)])

    def marked(self, subset: Sequence[int]) -> BoolArray:
        is_in = np.zeros(len(self), dtype=bool)
        is_in[list(subset)] = True
        return is_in

    def addable(self, subset: Sequence[int]) -> IntArray:
        terms, needed = self._linked.T
        is_out = ~self.marked(subset)
        is_out[terms[is_out[needed]]] = False
        if self.rivals:
            is_out &= ~self.shut_out_by(subset)
        return np.flatnonzero(is_out & (len(subset) < self.max_terms))

    def droppable(self, subset: Sequence[int]) -> IntArray:
        terms, needed = self._linked.T
        is_in = self.marked(subset)
        is_in[needed[is_in[terms]]] = False
        return np.flatnonzero(is_in)

    def is_redundant(self, subset: Subset, size_of: Callable[[Subset], int]) -> bool:
        """Whether some term adds nothing to the others."""
        smaller = (
            tuple(t for t in subset if t != term) for term in self.droppable(subset)
        )
        return size_of(subset) in map(size_of, smaller)

    def subsets(self) -> Iterator[Subset]:
        """Yield every admissible subset."""
        order = self.order[~self.is_barred[self.order]].tolist()
        needed = [set(self.margins.get(term, ())) for term in range(len(self))]
        waiting: list[tuple[Subset, int]] = [((), 0)]
        while waiting:
            subset, start = waiting.pop()
            yield tuple(sorted(subset))
            if len(subset) >= self.max_terms:
                continue
            places: Iterable[int] = range(start, len(order))
            if self.rivals:
                is_rival = self.rivals.of(subset).tolist()
                places = [place for place in places if not is_rival[order[place]]]
            for place in places:
                if needed[order[place]].issubset(subset):
                    waiting.append(((*subset, order[place]), place + 1))


class Reduced(NamedTuple):
    """The free terms and the response, with the fixed columns projected out."""

    vectors: FloatArray
    """One row for each column, of unit length, and a last one for the response."""
    owner: IntArray
    """The term of each column. A term's columns are together, after all it needs."""
    reach: FloatArray
    """The length of each recipe in unit-length original columns, for the rank rule."""
    recipes: FloatArray
    """Each vector, the response too, as a combination of the original columns."""
    fixed_rank: int


def reduce(r: FloatArray, space: Space, norms: FloatArray | None = None) -> Reduced:
    """Project each term off the fixed columns and the terms that it needs.

    No admissible subset changes its span, and an interaction stops being collinear with
    its parts. Columns that vanish are dropped. ``norms`` has the columns' sizes for the
    rank rule, if those are not their lengths.
    """
    if norms is None:
        norms = qr.column_norms(r)
    fixed = qr.factorise(r, space.fixed, norms)
    basis = qr.orthonormal(r, fixed)
    overlap = basis.T @ r
    vectors = (r - basis @ overlap).T
    recipes = np.eye(len(norms))
    recipes[:, fixed.columns] -= (fixed.inverse @ overlap).T
    lengths = qr.column_norms(vectors.T)
    is_kept = lengths > qr.RANK_TOLERANCE * qr.column_norms((recipes * norms).T)
    lengths[-1] = 1
    scales = 1 / np.where(is_kept, lengths, 1)[:, None]
    vectors = vectors * scales
    recipes = recipes * scales

    for term, margins in space.margins.items():
        block = space.blocks[term]
        with_needs = space.columns([*margins, term])
        fit = qr.factorise(r, with_needs, norms)
        is_kept[block] = fit.is_kept[len(fit.is_kept) - len(block) :]
        own = block[is_kept[block]]
        last = slice(len(fit.columns) - len(own), None)
        vectors[own] = qr.orthonormal(r, fit)[:, last].T
        recipes[own] = 0
        recipes[np.ix_(own, fit.columns)] = fit.inverse[:, last].T

    blocks = [space.blocks[term] for term in space.order]
    columns = np.concatenate([*blocks, [len(norms) - 1]])
    owner = np.repeat(space.order, [len(block) for block in blocks])
    is_kept[-1] = True
    owner = owner[is_kept[columns[:-1]]]
    columns = columns[is_kept[columns]]
    reach = qr.column_norms((recipes[columns] * norms).T)
    vectors = np.ascontiguousarray(vectors[columns])
    return Reduced(
        vectors,
        owner.astype(np.int64),
        reach,
        recipes[columns, :-1],
        len(fixed.columns),
    )


def duplicates(reduced: Reduced, space: Space) -> BoolArray:
    """Mark the one-column terms that an earlier one can replace in every subset.

    Barred terms must have no columns left.
    """
    is_duplicate = np.zeros(len(space), dtype=bool)
    is_plain = np.bincount(reduced.owner, minlength=len(space)) == 1
    is_plain &= ~space.needs.any(axis=1)
    columns = np.flatnonzero(is_plain[reduced.owner])
    vectors = reduced.vectors[columns]
    reach = reduced.reach[columns]
    cosines = vectors @ vectors.T
    # A cosine has too few digits to decide, but it picks the pairs worth measuring.
    is_close = np.tril(np.abs(cosines) > 1 - 1e-6, -1)
    for later, earlier in np.argwhere(is_close):
        sign = np.sign(cosines[later, earlier])
        gap = np.linalg.norm(vectors[later] - sign * vectors[earlier])
        if gap < qr.RANK_TOLERANCE * np.hypot(reach[later], reach[earlier]):
            copy, original = reduced.owner[columns[[later, earlier]]].tolist()
            # The copy is of use beside a term that the original may not join.
            is_lost = space.shut_out_by([original]) & ~space.shut_out_by([copy])
            is_lost[copy] = False
            is_duplicate[copy] |= not is_lost.any()
    return is_duplicate & ~space.needs.any(axis=0)
