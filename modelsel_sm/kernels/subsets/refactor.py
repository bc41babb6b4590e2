"""Compute a node afresh from the triangle, by Gram-Schmidt, which does not square the conditioning.

Each row of ``work`` is a vector followed by its recipe in the rows that it started from. Projection
updates both, so the recipe's length gives the rank rule, and later the inverse triangle.
"""

from typing import Any

import numpy as np

from modelsel_sm.kernels.qr import RANK_TOLERANCE
from modelsel_sm.kernels.subsets.compiling import entry_point, inner
from modelsel_sm.kernels.subsets.lanes import LANES, each, load, store, total
from modelsel_sm.kernels.subsets.stack import (
    AMPLITUDE,
    EMPTY,
    FREE,
    G_DIAGONAL,
    IN,
    NOISE,
    V_DIAGONAL,
    B,
    C,
    U,
)

_MOST_SLACK = 1e-2
_START = np.int64(
    0
)  # a plain 0 would have numba compile each callee again for that constant


@inner
def _dot(work: Any, i: int, j: int, start: int, stop: int) -> float:
    sums = each(0.0)
    for r in range(start, stop, LANES):
        sums = sums + load(work, i, r) * load(work, j, r)
    return total(sums)


@inner
def _eliminate(
    work: Any, j: int, stop: int, rows: int, width: int, tolerance: float
) -> float:
    """Scale vector j to unit length and project it out of those up to ``stop``.

    Returns the squared length of its recipe, or 0 if the vector is aliased and so left alone.
    """
    length, recipe = _dot(work, j, j, _START, rows), _dot(work, j, j, rows, width)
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
def _place(work: Any, i: int, source: Any, j: int, rows: int, reach: float) -> None:
    for r in range(0, work.shape[1], LANES):
        store(work, i, r, load(source, j, r) if r < rows else each(0.0))
    work[U(i), U(rows + i)] = reach


@entry_point
def project(
    nodes: Any,
    d: int,
    status: Any,
    owner: Any,
    vectors: Any,
    data: Any,
    terms: Any,
    reach: Any,
    work: Any,
) -> None:
    """Project out the terms that are in, and leave the free columns at the top of ``work``."""
    node, rows, width = nodes[U(d)], data.shape[1], work.shape[1]
    count = fixed = k = node.terms = node.fixed = _START
    for wanted in (IN, FREE):
        fixed = count
        for column in range(len(terms)):
            if status[U(terms[U(column)])] == wanted:
                _place(work, count, data, column, rows, reach[U(column)])
                owner[U(count)] = terms[U(column)]
                count += 1
    _place(work, count, data, len(terms), rows, 0.0)
    for term in range(len(status)):
        node.terms += status[U(term)] == IN
        if status[U(term)] == FREE:
            status[U(term)] = EMPTY

    for j in range(count):
        term, stop = owner[U(j)], count + 1 if j < fixed else j + 1
        while stop < count and owner[U(stop)] == term:
            stop += 1
        recipe = _eliminate(work, j, stop, rows, width, RANK_TOLERANCE)
        node.fixed += j < fixed and recipe > 0
        if j >= fixed and recipe > 0:
            # A column that is close to aliased is as doubtful as one with amplified rounding.
            doubt = 4 * RANK_TOLERANCE * np.sqrt(recipe / NOISE)
            vectors[AMPLITUDE, U(k)] = doubt if doubt > 1 else 1.0
            owner[U(k)], status[U(term)] = term, FREE
            _place(work, k, work, j, rows, 1.0)
            k += 1
    _place(work, k, work, count, rows, 0.0)
    node.free = k
    node.fixed = node.fixed if node.fixed > d else d  # no node is deeper than its size


@entry_point
def rebuild(
    nodes: Any,
    d: int,
    owner: Any,
    vectors: Any,
    matrices: Any,
    work: Any,
    rows: int,
    room: int,
) -> None:
    """Compute G. Short of saturation, also find the RSS with every free column in, and try for V."""
    node = nodes[U(d)]
    k, gram, inverse = node.free, matrices[U(node.gram)], matrices[U(node.inverse)]
    for i in range(k):
        vectors[C, U(i)], vectors[G_DIAGONAL, U(i)] = (
            _dot(work, i, k, _START, rows),
            1.0,
        )
        for j in range(i + 1):
            gram[U(i), U(j)] = gram[U(j), U(i)] = _dot(work, i, j, _START, rows)
    node.yy = _dot(work, k, k, _START, rows)
    node.y_amplitude, node.suspect = np.sqrt(node.yy), -1
    node.has_inverse, node.is_stale, node.is_fresh = False, False, True
    if node.fixed + k >= room:
        return

    node.inflation = slack = worst = 0.0
    for j in range(k):
        recipe = _eliminate(work, j, k + 1, rows, rows + j + 1, RANK_TOLERANCE / 10)
        node.inflation += recipe
        for i in range(j + 1):
            error = (work[U(j), U(rows + i)] * vectors[AMPLITUDE, U(i)]) ** 2 * (
                NOISE * k / 6
            )
            error = error if recipe > 0 else error * 1e30
            slack += error
            if error > worst and slack >= _MOST_SLACK:
                worst, node.suspect = error, owner[U(i)]
    node.rss = node.base = _dot(work, k, k, _START, rows)
    node.has_inverse = slack < _MOST_SLACK
    node.slack = slack if node.has_inverse else 0.0
    for i in range(k if node.has_inverse else 0):
        for j in range(0, k, LANES):
            sums = each(0.0)
            for m in range(i, k):
                sums = sums + each(work[U(m), U(rows + i)]) * load(work, m, rows + j)
            store(inverse, i, j, sums)
        vectors[B, U(i)], vectors[V_DIAGONAL, U(i)] = (
            -work[U(k), U(rows + i)],
            inverse[U(i), U(i)],
        )
