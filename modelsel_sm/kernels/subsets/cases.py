"""Split a search into one case for each choice of the terms that have many columns.

The compiled search takes a term in column by column, and again in every branch. That
is quick for a few columns, but not for a factor of 600 levels. So such terms are
decided first, by LAPACK, which leaves each case a small triangle of the other terms.

For ``y ~ x + z + town`` there are two cases: x and z alone, and x and z with ``town``
projected out of them and out of y. A search with no wide term is a single case.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.space import WIDE, Reduced, Space, Subset, reduce
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Case:
    """What is left to search, once some terms are in and some are out."""

    r: FloatArray
    norms: FloatArray
    """The size of each column for the rank rule, which projection must not shrink."""
    space: Space
    """Terms keep their numbers, but those that are decided have no columns."""
    is_in: BoolArray
    is_out: BoolArray
    projected_rank: int = 0

    @cached_property
    def inside(self) -> Subset:
        return tuple(np.flatnonzero(self.is_in).tolist())

    @cached_property
    def reduced(self) -> Reduced:
        return reduce(self.r, self.space, self.norms)

    @cached_property
    def widths(self) -> IntArray:
        """The number of columns that each term has left."""
        return np.bincount(self.reduced.owner, minlength=len(self.space))

    @property
    def spare_terms(self) -> int:
        return self.space.max_terms - len(self.inside)

    @property
    def lowest_rank(self) -> int:
        return self.projected_rank + self.reduced.fixed_rank

    @cached_property
    def free_rank(self) -> int:
        """The rank that all the undecided terms add together."""
        everything = tuple(range(len(self.space)))
        return self.measure(everything)[0] - self.lowest_rank

    @cached_property
    def highest_rank(self) -> int:
        """A rank that no subset of the case exceeds."""
        widest = np.sort(self.widths)[::-1][: self.spare_terms]
        return self.lowest_rank + min(self.free_rank, int(widest.sum()))

    def measure(self, subset: Subset) -> tuple[int, float]:
        """Return the rank and the RSS of one of the case's subsets."""
        fit = qr.factorise(self.r, self.space.columns(subset), self.norms)
        return self.projected_rank + len(fit.columns), fit.rss


def split(r: FloatArray, space: Space) -> dict[frozenset[int], Case]:
    """Return the cases, each under the wide terms that it has in."""
    nothing = np.zeros(len(space), dtype=bool)
    whole = Case(r, qr.column_norms(r), space, nothing, nothing)
    if space.wide or len(space.fixed) >= WIDE or space.is_barred.any():
        whole = _decided(whole, nothing, space.is_barred)
    wide = frozenset(space.wide)
    return {
        wide.intersection(case.inside): case for case in _branches(whole, space.wide)
    }


def _branches(case: Case, terms: Subset) -> Iterator[Case]:
    """Yield every admissible way to decide terms that come after those they need."""
    if not terms:
        yield case
        return
    term = terms[0]
    later = terms[1:]
    if case.is_out[term]:
        yield from _branches(case, later)
        return
    itself = case.space.marked([term])
    is_out = case.is_out | itself | case.space.needs[:, term]
    yield from _branches(_decided(case, case.is_in, is_out), later)
    is_in = case.is_in | itself | case.space.needs[term]
    if is_in.sum() <= case.space.max_terms:
        is_out = case.is_out | case.space.shut_out_by([term])
        yield from _branches(_decided(case, is_in, is_out), later)


def _decided(case: Case, is_in: BoolArray, is_out: BoolArray) -> Case:
    """Project out the fixed columns and the terms that are in, and drop those out."""
    space = case.space
    columns_in = space.columns(np.flatnonzero(is_in).tolist())
    fit = qr.factorise(case.r, columns_in, case.norms)
    rank = len(fit.columns)
    is_open = ~(is_in | is_out)
    response = [len(case.norms) - 1]
    open_blocks = [space.blocks[term] for term in np.flatnonzero(is_open).tolist()]
    rest = np.concatenate([*open_blocks, response])
    triangle = qr.upper(case.r.T[np.concatenate([fit.columns, rest])].T)

    # A residual carries the rounding of everything that was subtracted to make it.
    # The two factorisations agree only up to the sign of each row.
    signs = np.sign(triangle.diagonal()[:rank] * fit.inverse.diagonal())
    coefficients = fit.inverse @ (signs[:, None] * triangle[:rank, rank:])
    subtracted = qr.column_norms(coefficients * case.norms[fit.columns, None])
    norms = np.hypot(case.norms[rest], subtracted)

    # Columns that use up every row leave residuals of zero, and no rows to hold them.
    if rank < len(triangle):
        residuals = triangle[rank:, rank:].copy()
    else:
        residuals = np.zeros((1, len(rest)))
    ends = np.cumsum(space.widths * is_open)
    blocks = np.split(np.arange(len(rest)), ends)[:-1]
    smaller = replace(space, fixed=space.fixed[:0], blocks=blocks)
    return Case(residuals, norms, smaller, is_in, is_out, case.projected_rank + rank)
