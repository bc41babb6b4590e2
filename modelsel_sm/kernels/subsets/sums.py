"""The RSS of every admissible subset, and sums over them, without holding them all.

A *state* is the triangle of the undecided columns and the response. Taking the first
column in strikes its row and column. Leaving it out strikes the column, and Givens
rotations restore the triangle. With one column x left:

     x  y
    [2  3]    x in:   [4]                  RSS 16
    [0  4]    x out:  [√(3² + 4²)] = [5]   RSS 25

Each term doubles the states, but they shrink as fast, so a subset costs a few dozen
operations. All the states of a level move together as arrays.

On the way back, each level back-substitutes once for the weighted sum of its
descendants' coefficients, so averaged coefficients cost little more than the weights.
``scatter`` does that, and the same for their covariance.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.admissible import MOST_MASKED, Admissible
from modelsel_sm.kernels.subsets.scatter import Groups
from modelsel_sm.kernels.subsets.space import Reduced, reduce
from modelsel_sm.support.arrays import FloatArray, IntArray

_MOST_CELLS = 2**17
_WIDE = 8
"""From this many columns, a term is struck by one QR and not by rotations."""

Weigh: TypeAlias = Callable[[FloatArray, IntArray, IntArray, IntArray], FloatArray]
"""Weights (schemes × subsets) from each subset's RSS, rank, term count and bit mask."""


class Sums(NamedTuple):
    """Weighted sums over the subsets, with a row for each weighting scheme."""

    total: FloatArray
    inclusion: FloatArray
    params: FloatArray
    """For the first scheme, and only if asked for."""
    recipes: FloatArray
    """A row for each free column that the walk uses, in the original columns."""
    scatter: FloatArray | None
    """That of those columns' coefficients, if asked for."""


def count_subsets(terms: int, max_terms: int) -> int:
    return sum(math.comb(terms, m) for m in range(min(terms, max_terms) + 1))


def operations(admissible: Admissible) -> float:
    """Count the work of a walk. Twenty-six terms of one column take 7e8."""
    if len(admissible) > MOST_MASKED:
        return math.inf
    # The states that decide the term at some place have this many columns.
    widths = admissible.space.widths[admissible.order]
    sizes = widths[::-1].cumsum()[::-1] + 1.0
    by_rotations = widths * sizes**2
    by_qr = 2000 + 2 * sizes**2 + sizes * (sizes - widths) ** 2 / 10
    return float(admissible.counts[:-1] @ np.where(widths < _WIDE, by_rotations, by_qr))


class _States(NamedTuple):
    triangles: FloatArray
    """Indexed by row, column, twin and state."""
    tags: IntArray
    """Rank, number of terms and mask, each for every state."""

    def where(self, which: slice | IntArray) -> "_States":
        return _States(self.triangles[..., which], self.tags[:, which])


def every_rss(
    r: FloatArray, admissible: Admissible
) -> tuple[FloatArray, IntArray, IntArray]:
    """Return each subset's RSS, rank and bit mask."""
    batches = []

    def keep(
        rss: FloatArray, rank: IntArray, _: IntArray, masks: IntArray
    ) -> FloatArray:
        batches.append((rss, rank, masks))
        return np.zeros((0, len(rss)))

    sum_over_subsets(r, admissible, keep)
    rss, rank, masks = map(np.concatenate, zip(*batches, strict=True))
    return rss, rank, masks


def sum_over_subsets(
    r: FloatArray,
    admissible: Admissible,
    weigh: Weigh,
    with_params: bool = False,
    with_scatter: bool = False,
) -> Sums:
    """Sum the weights of all the subsets, and of those that have each term."""
    summation = _Summation(r, admissible, weigh, with_params, with_scatter)
    reduced = summation.reduced
    tags = np.array([[reduced.fixed_rank], [0], [0]])
    total, params, scatter = summation.visit(
        0, _States(_first_triangles(reduced), tags)
    )
    inclusion = np.zeros((len(total), len(admissible)))
    for term, weight in summation.inclusion.items():
        inclusion[:, term] = weight
    averaged = np.empty(0)
    if params is not None:
        # The response's recipe holds minus its coefficients on the fixed columns.
        from_free = params[:, 0] @ reduced.recipes[:-1]
        averaged = from_free - total[0, 0] * reduced.recipes[-1]
    scatter = None if scatter is None else scatter[..., 0]
    return Sums(total[:, 0], inclusion, averaged, reduced.recipes[:-1], scatter)


class _Summation:
    """One walk over all the subsets, which adds up their weights."""

    def __init__(
        self,
        r: FloatArray,
        admissible: Admissible,
        weigh: Weigh,
        with_params: bool,
        with_scatter: bool,
    ) -> None:
        self.reduced = _in_order(reduce(r, admissible.space), admissible.order)
        self.admissible = admissible
        self.weigh = weigh
        self.with_params = with_params
        self.with_scatter = with_scatter
        self.inclusion: dict[int, FloatArray] = {}

    def visit(self, place: int, states: _States) -> Groups:
        """Decide the terms from this place in the order on. Sum below each state."""
        triangles, tags = states
        count = tags.shape[1]
        if place == len(self.admissible):
            rss = triangles[0, 0, 0] ** 2
            params = np.empty((0, count)) if self.with_params else None
            scatter = np.empty((0, 0, count)) if self.with_scatter else None
            return Groups(self.weigh(rss, *tags), params, scatter)
        if triangles.size > _MOST_CELLS and count > 64:
            return self._visit_halves(place, states)

        term = int(self.admissible.order[place])
        width = int(np.count_nonzero(self.reduced.owner == term))
        allowed = self._may_take(place, tags)
        taken, new_tags = states.where(allowed)
        new_tags = new_tags + np.array([[0], [1], [1 << term]])
        pivots = []
        for _ in range(width):
            # An aliased column adds no rank, and is struck as if it were left out.
            is_real = 2 * taken[0, 0, 0] ** 2 > taken[0, 0, -1] ** 2
            pivots.append((taken[0, :, 0], is_real))
            new_tags[0] += is_real  # as a number, since a mask would slow this loop
            if is_real.all():
                taken = taken[1:, 1:]
            else:
                taken = np.where(is_real, taken[1:, 1:], _strike(taken))
        left_out = _strike_several(triangles, width)
        children = _States(
            np.concatenate([left_out, taken], axis=3), np.hstack([tags, new_tags])
        )
        below = self.visit(place + 1, children)

        # The first `count` children leave the term out, and the others take it in.
        groups = below.where(slice(count)).with_zeros(width)
        with_term = below.where(slice(count, None))
        for row, is_real in reversed(pivots):
            with_term = with_term.with_column(row, is_real)
        groups.join(allowed, with_term)
        weight = with_term.weights.sum(axis=1)
        self.inclusion[term] = self.inclusion.get(term, 0) + weight
        return groups

    def _visit_halves(self, place: int, states: _States) -> Groups:
        """Visit half of the states at a time, so that they stay in the cache."""
        middle = states.tags.shape[1] // 2
        first = self.visit(place, states.where(slice(middle)))
        second = self.visit(place, states.where(slice(middle, None)))
        return first.beside(second)

    def _may_take(self, place: int, tags: IntArray) -> slice | IntArray:
        if self.admissible.is_always_open(place):
            return slice(None)
        _, term_counts, masks = tags
        return np.flatnonzero(self.admissible.may_take(place, term_counts, masks))


def _in_order(reduced: Reduced, order: IntArray) -> Reduced:
    """Put the terms' columns in this order. The response stays last."""
    columns = np.argsort(np.argsort(order)[reduced.owner], kind="stable")
    rows = np.append(columns, len(columns))
    return reduced._replace(
        vectors=reduced.vectors[rows],
        owner=reduced.owner[columns],
        reach=reduced.reach[rows],
        recipes=reduced.recipes[rows],
    )


def _first_triangles(reduced: Reduced) -> FloatArray:
    """Return the triangle of all the columns, and a ridged twin if some are aliased.

    The ridge lengthens each residual by the rank rule's tolerance times its recipe. So
    in any subset, a column is aliased if the ridge makes most of its twin's residual.
    """
    matrix = reduced.vectors.T
    size = len(reduced.vectors)
    ridges: list[FloatArray] = [np.zeros(size)]
    if not qr.factorise(matrix, np.arange(size - 1), reduced.reach).is_kept.all():
        ridges.append(qr.RANK_TOLERANCE * reduced.reach)
    twins = [qr.upper(np.vstack([matrix, np.diag(ridge)])) for ridge in ridges]
    return np.stack(twins, axis=2)[..., None]


def _strike_several(triangles: FloatArray, count: int) -> FloatArray:
    """Delete the first columns of every triangle."""
    if count >= _WIDE:
        stacked = triangles[:, count:].transpose(2, 3, 0, 1)
        return np.asarray(np.linalg.qr(stacked, mode="r")).transpose(2, 3, 0, 1)
    for _ in range(count):
        triangles = _strike(triangles)
    return triangles


def _strike(triangles: FloatArray) -> FloatArray:
    """Delete the first column of every triangle.

    That leaves one entry below each diagonal. Rotation i clears it, by mixing row i + 1
    with the row carried down from the rotations before.
    """
    size = len(triangles) - 1
    result = np.zeros((size, size, *triangles.shape[2:]))
    carried = triangles[0, 1:]
    for i in range(size):
        lower = triangles[i + 1, i + 1 :]
        length = np.sqrt(carried[0] ** 2 + lower[0] ** 2)
        result[i, i] = length
        if i + 1 < size:
            # Two zeros need no rotation: the cosine is 1 and the sine is 0.
            is_empty = length == 0
            length[is_empty] = 1
            cosine = carried[0] / length
            cosine[is_empty] = 1
            sine = lower[0] / length
            result[i, i + 1 :] = cosine * carried[1:] + sine * lower[1:]
            carried = cosine * lower[1:] - sine * carried[1:]
    return result
