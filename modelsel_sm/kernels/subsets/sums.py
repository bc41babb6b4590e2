"""The RSS of every admissible subset, and sums over them, without ever holding them all.

A state is the triangle of the undecided columns and the response. Taking the first column in strikes
its row and column. Leaving it out strikes the column, and Givens rotations restore the triangle. Each
term doubles the states, but they shrink as fast, so a subset costs a few dozen operations. All the
states of a level move together as arrays.

On the way back, each level back-substitutes once for the weighted sum of its descendants'
coefficients, so averaged coefficients cost little more than the weights.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.kernels.subsets.space import Reduced, Space, reduce
from modelsel_sm.support.arrays import FloatArray, IntArray

ALWAYS_TERMS, MOST_TERMS = 26, 62
_MOST_OPERATIONS = 1e9
_MOST_CELLS = 2**17

Weigh: TypeAlias = Callable[[FloatArray, IntArray, IntArray, IntArray], FloatArray]
"""From the RSS, rank, number of terms and bit mask of subsets, their weights (schemes × subsets)."""


class Sums(NamedTuple):
    """Weighted sums over the subsets, with a row for each weighting scheme."""

    total: FloatArray
    inclusion: FloatArray
    params: FloatArray
    """For the first scheme, and only if asked for."""


def count_subsets(terms: int, max_terms: int) -> int:
    return sum(math.comb(terms, m) for m in range(min(terms, max_terms) + 1))


def is_feasible(space: Space) -> bool:
    if not ALWAYS_TERMS < len(space) <= MOST_TERMS:
        return len(space) <= ALWAYS_TERMS
    left = space.widths[space.order[::-1]].cumsum()[::-1].tolist()
    return (
        sum(
            count_subsets(t, space.max_terms) * (k + 1) ** 2 for t, k in enumerate(left)
        )
        < _MOST_OPERATIONS
    )


class _States(NamedTuple):
    triangles: FloatArray
    """Indexed by row, column, twin and state."""
    tags: IntArray
    """Rank, number of terms and mask, each for every state."""

    def where(self, which: slice | IntArray) -> "_States":
        return _States(self.triangles[..., which], self.tags[:, which])


def sum_over_subsets(
    r: FloatArray, space: Space, weigh: Weigh, with_params: bool = False
) -> Sums:
    census = _Census(r, space, weigh, with_params)
    reduced = census.reduced
    total, params = census.visit(
        0, _States(_root(reduced), np.array([[reduced.fixed_rank], [0], [0]]))
    )
    inclusion = np.zeros((len(total), len(space)))
    for term, weight in census.inclusion.items():
        inclusion[:, term] = weight
    averaged = np.empty(0)
    if with_params:
        averaged = (
            params[:, 0] @ reduced.recipes[:-1] - total[0, 0] * reduced.recipes[-1]
        )
    return Sums(total[:, 0], inclusion, averaged)


class _Census:
    def __init__(
        self, r: FloatArray, space: Space, weigh: Weigh, with_params: bool
    ) -> None:
        self.reduced = reduce(r, space)
        self.space, self.weigh, self.with_params = space, weigh, with_params
        self.inclusion: dict[int, FloatArray] = {}
        self.needs = [
            sum(1 << int(u) for u in np.flatnonzero(row)) for row in space.needs
        ]

    def visit(self, place: int, states: _States) -> tuple[FloatArray, FloatArray]:
        """Return the weight below each state, and the weighted coefficients of its columns."""
        triangles, tags = states
        count = tags.shape[1]
        if place == len(self.space):
            return self.weigh(triangles[0, 0, 0] ** 2, *tags), np.empty((0, count))
        if triangles.size > _MOST_CELLS and count > 64:
            halves = [
                self.visit(place, states.where(h))
                for h in (slice(count // 2), slice(count // 2, None))
            ]
            return np.hstack([h[0] for h in halves]), np.hstack([h[1] for h in halves])

        term = int(self.space.order[place])
        width, needs = (
            int(np.count_nonzero(self.reduced.owner == term)),
            self.needs[term],
        )
        allowed: slice | IntArray = slice(None)
        if needs or self.space.max_terms <= place:
            allowed = np.flatnonzero(
                (tags[2] & needs == needs) & (tags[1] < self.space.max_terms)
            )
        taken, new_tags = states.where(allowed)
        new_tags = new_tags + np.array([[0], [1], [1 << term]])
        pivots = []
        for _ in range(width):
            is_real = 2 * taken[0, 0, 0] ** 2 > taken[0, 0, -1] ** 2
            pivots.append((taken[0, :, 0], is_real))
            new_tags[0] += is_real
            taken = (
                taken[1:, 1:]
                if is_real.all()
                else np.where(is_real, taken[1:, 1:], _strike(taken))
            )
            triangles = _strike(triangles)
        children = _States(
            np.concatenate([triangles, taken], axis=3), np.hstack([tags, new_tags])
        )
        weights, params = self.visit(place + 1, children)

        below, weights = weights[:, count:], weights[:, :count].copy()
        self.inclusion[term] = self.inclusion.get(term, 0) + below.sum(axis=1)
        weights[:, allowed] += below
        if not self.with_params:
            return weights, params[:, :count]
        inner, params = (
            params[:, count:],
            np.vstack([np.zeros((width, count)), params[:, :count]]),
        )
        for row, is_real in reversed(pivots):
            own = below[0] * row[-1] - np.einsum("jn,jn->n", row[1:-1], inner)
            inner = np.vstack(
                [np.divide(own, row[0], out=np.zeros_like(own), where=is_real), inner]
            )
        params[:, allowed] += inner
        return weights, params


def _root(reduced: Reduced) -> FloatArray:
    """Return the triangle of all the columns, and if some are aliased a ridged twin beside it.

    The ridge lengthens each residual by the rank rule's tolerance times its recipe. So in any
    subset, a column is aliased if the ridge accounts for most of its residual in the twin.
    """
    matrix, size = reduced.vectors.T, len(reduced.vectors)
    is_singular = not qr.factorise(
        matrix, np.arange(size - 1), reduced.reach
    ).is_kept.all()
    ridges = [np.zeros(size), qr.RANK_TOLERANCE * reduced.reach][: 1 + is_singular]
    return np.stack(
        [qr.upper(np.vstack([matrix, np.diag(ridge)])) for ridge in ridges], axis=2
    )[..., None]


def _strike(triangles: FloatArray) -> FloatArray:
    """Delete the first column of every triangle."""
    size = len(triangles) - 1
    result = np.zeros((size, size, *triangles.shape[2:]))
    carried = triangles[0, 1:]
    for i in range(size):
        lower = triangles[i + 1, i + 1 :]
        length = result[i, i] = np.sqrt(carried[0] ** 2 + lower[0] ** 2)
        if i + 1 < size:
            is_empty = length == 0
            cosine, sine = (
                (carried[0] + is_empty) / (length + is_empty),
                lower[0] / (length + is_empty),
            )
            result[i, i + 1 :] = cosine * carried[1:] + sine * lower[1:]
            carried = cosine * lower[1:] - sine * carried[1:]
    return result
