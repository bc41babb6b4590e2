"""Compute a node afresh from the triangle, when updates have lost too many digits.

Gram-Schmidt does not square the conditioning, as updates of G do. Each row of ``work``
is a vector followed by its *recipe* in the rows that it started from. Projection
updates both, so the recipe's length gives the rank rule, and later the inverse
triangle. For u = (1, 0) and v = (0.6, 0.8):

    start          project u out of v    scale to unit length
    1   0   | 1 0    1 0   |  1   0        1 0 |  1    0
    0.6 0.8 | 0 1    0 0.8 | -0.6 1        0 1 | -0.75 1.25

The recipes now make a matrix W with V = WᵀW. Had v been almost u, its recipe would have
ended up huge, and v would count as aliased.
"""

from typing import cast

import numpy as np

from modelsel_sm.kernels.qr import RANK_TOLERANCE
from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.kernels.subsets.lanes import LANES, each, load, store, total
from modelsel_sm.kernels.subsets.workspace import (
    AMPLITUDE,
    EMPTY,
    FREE,
    G_DIAGONAL,
    IN,
    NOISE,
    V_DIAGONAL,
    B,
    C,
    Node,
    Records,
    U,
)
from modelsel_sm.support.arrays import FloatArray, IntArray

_MOST_SLACK = 1e-2

# A plain 0 would have numba compile each callee again for that constant.
_START = cast(int, np.int64(0))


@inner
def _dot(work: FloatArray, i: int, j: int, start: int, stop: int) -> float:
    sums = each(0.0)
    for r in range(start, stop, LANES):
        sums = sums + load(work, i, r) * load(work, j, r)
    return total(sums)


@inner
def _eliminate(
    work: FloatArray, j: int, stop: int, rows: int, width: int, tolerance: float
) -> float:
    """Scale vector j to unit length and project it out of those up to ``stop``.

    Return the squared length of its recipe, or 0 if it is aliased and so left alone.
    """
    length = _dot(work, j, j, _START, rows)
    recipe = _dot(work, j, j, rows, width)
    if length <= tolerance * tolerance * recipe:
        return 0.0
    for r in range(0, width, LANES):
        store(work, j, r, load(work, j, r) * each(1 / np.sqrt(length)))
    for i in range(j + 1, stop):
        overlap = each(_dot(work, i, j, _START, rows))
        for r in range(0, width, LANES):
            store(work, i, r, load(work, i, r) - overlap * load(work, j, r))
    return recipe / length


@inner
def _place(
    work: FloatArray, i: int, matrix: FloatArray, j: int, rows: int, reach: float
) -> None:
    """Start row i as vector j of a matrix, with only itself in its recipe."""
    for r in range(0, work.shape[1], LANES):
        store(work, i, r, load(matrix, j, r) if r < rows else each(0.0))
    work[U(i), U(rows + i)] = reach


@entry_point
def project(
    nodes: Records,
    d: int,
    status: IntArray,
    owner: IntArray,
    vectors: FloatArray,
    data: FloatArray,
    terms: IntArray,
    reach: FloatArray,
    work: FloatArray,
) -> None:
    """Project out the terms that are in. Leave the free columns first in ``work``."""
    node: Node = nodes[U(d)]
    rows = data.shape[1]
    width = work.shape[1]
    node.terms = node.fixed = _START
    count = fixed = k = _START
    # The columns that are in come first, then the free ones, and last the response.
    for wanted in (IN, FREE):
        fixed = count
        for column in range(len(terms)):
            if status[U(terms[U(column)])] == wanted:
                _place(work, count, data, column, rows, reach[U(column)])
                owner[U(count)] = terms[U(column)]
                count += 1
    _place(work, count, data, len(terms), rows, 0.0)
    for term in range(len(status)):
        if status[U(term)] == IN:
            node.terms += 1
        # A term is free again only if one of its columns survives the projection.
        if status[U(term)] == FREE:
            status[U(term)] = EMPTY

    for j in range(count):
        # A fixed column is projected out of all that follow, and a free one only out of
        # the rest of its term.
        term = owner[U(j)]
        stop = count + 1 if j < fixed else j + 1
        while stop < count and owner[U(stop)] == term:
            stop += 1
        recipe = _eliminate(work, j, stop, rows, width, RANK_TOLERANCE)
        if j < fixed and recipe > 0:
            node.fixed += 1
        if j >= fixed and recipe > 0:
            # A nearly aliased column is as doubtful as one with amplified rounding.
            doubt = 4 * RANK_TOLERANCE * np.sqrt(recipe / NOISE)
            vectors[AMPLITUDE, U(k)] = doubt if doubt > 1 else 1.0
            owner[U(k)] = term
            status[U(term)] = FREE
            _place(work, k, work, j, rows, 1.0)
            k += 1
    _place(work, k, work, count, rows, 0.0)
    node.free = k
    node.fixed = node.fixed if node.fixed > d else d  # no node is deeper than its size


@entry_point
def rebuild(
    nodes: Records,
    d: int,
    owner: IntArray,
    vectors: FloatArray,
    matrices: FloatArray,
    work: FloatArray,
    rows: int,
    room: int,
) -> None:
    """Compute G. Short of saturation, also find the full fit's RSS, and try for V."""
    node: Node = nodes[U(d)]
    k = node.free
    gram = matrices[U(node.gram)]
    inverse = matrices[U(node.inverse)]
    for i in range(k):
        vectors[C, U(i)] = _dot(work, i, k, _START, rows)
        vectors[G_DIAGONAL, U(i)] = 1.0
        for j in range(i + 1):
            gram[U(i), U(j)] = gram[U(j), U(i)] = _dot(work, i, j, _START, rows)
    node.yy = _dot(work, k, k, _START, rows)
    node.y_amplitude = np.sqrt(node.yy)
    node.suspect = -1
    node.has_inverse = False
    node.is_stale = False
    node.is_fresh = True
    if node.fixed + k >= room:
        return

    node.inflation = slack = worst = 0.0
    for j in range(k):
        recipe = _eliminate(work, j, k + 1, rows, rows + j + 1, RANK_TOLERANCE / 10)
        node.inflation += recipe
        for i in range(j + 1):
            # Column i's rounding reaches V through each recipe that uses it. Those in
            # the recipe of an aliased column are the first suspects.
            amplified = work[U(j), U(rows + i)] * vectors[AMPLITUDE, U(i)]
            error = amplified**2 * (NOISE * k / 6)
            error = error if recipe > 0 else error * 1e30
            slack += error
            if error > worst and slack >= _MOST_SLACK:
                worst = error
                node.suspect = owner[U(i)]
    node.rss = node.base = _dot(work, k, k, _START, rows)
    node.has_inverse = slack < _MOST_SLACK
    node.slack = slack if node.has_inverse else 0.0
    # V = WᵀW, and the residual y − Xb has −b for its recipe.
    for i in range(k if node.has_inverse else 0):
        for j in range(0, k, LANES):
            sums = each(0.0)
            for m in range(i, k):
                sums = sums + each(work[U(m), U(rows + i)]) * load(work, m, rows + j)
            store(inverse, i, j, sums)
        vectors[B, U(i)] = -work[U(k), U(rows + i)]
        vectors[V_DIAGONAL, U(i)] = inverse[U(i), U(i)]
