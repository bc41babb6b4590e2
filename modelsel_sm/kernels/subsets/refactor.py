"""Compute a node afresh from the triangle, by Gram-Schmidt, which does not square the conditioning.

Each row of ``work`` is a vector followed by its recipe in the rows that it started from. Projection
updates both, so the recipe's length gives the rank rule, and later the inverse triangle.
"""

from typing import Any

import numpy as np

from modelsel_sm.kernels.qr import RANK_TOLERANCE
from modelsel_sm.kernels.subsets.stack import (
    AMPLITUDE,
    EMPTY,
    FREE,
    IN,
    NOISE,
    B,
    C,
    Stack,
    U,
    inner,
)

_MOST_SLACK = 1e-2


@inner
def _dot(work: Any, i: int, j: int, rows: int) -> float:
    total = 0.0
    for r in range(rows):
        total += work[U(i), U(r)] * work[U(j), U(r)]
    return total


@inner
def _eliminate(work: Any, j: int, stop: int, rows: int, width: int, tolerance: float) -> float:
    """Scale vector j to unit length and project it out of those up to ``stop``.

    Returns the squared length of its recipe, or 0 if the vector is aliased and so left alone.
    """
    length, recipe = _dot(work, j, j, rows), 0.0
    for r in range(rows, width):
        recipe += work[U(j), U(r)] ** 2
    if length <= tolerance * tolerance * recipe:
        return 0.0
    scale = 1 / np.sqrt(length)
    for r in range(width):
        work[U(j), U(r)] *= scale
    for i in range(j + 1, stop):
        overlap = _dot(work, i, j, rows)
        for r in range(width):
            work[U(i), U(r)] -= overlap * work[U(j), U(r)]
    return recipe / length


@inner
def _load(work: Any, i: int, source: Any, j: int, rows: int, width: int, reach: float) -> None:
    for r in range(width):
        work[U(i), U(r)] = source[U(j), U(r)] if r < rows else 0.0
    work[i, rows + i] = reach


@inner
def project(s: Stack, d: int, vectors: Any, owner: Any, reach: Any, work: Any) -> None:
    """Project out the terms that are in, and leave the free columns at the top of ``work``."""
    node, rows, status = s.nodes[d], vectors.shape[1], s.status[d]
    width = rows + len(vectors)
    count = fixed = node.terms = node.fixed = 0
    for wanted in (IN, FREE):
        fixed = count
        for column in range(len(owner)):
            if status[owner[column]] == wanted:
                _load(work, count, vectors, column, rows, width, reach[column])
                s.owner[d, count] = owner[column]
                count += 1
    _load(work, count, vectors, len(owner), rows, width, 0.0)
    for j in range(fixed):
        node.fixed += _eliminate(work, j, count + 1, rows, width, RANK_TOLERANCE) > 0
    node.fixed = node.fixed if node.fixed > d else d  # the stack has one level for each size
    for term in range(len(status)):
        node.terms += status[term] == IN
        if status[term] == FREE:
            status[term] = EMPTY

    k = 0
    for j in range(fixed, count):
        term, stop = s.owner[d, j], j + 1
        while stop < count and s.owner[d, stop] == term:
            stop += 1
        recipe = _eliminate(work, j, stop, rows, width, RANK_TOLERANCE)
        if recipe > 0:
            # A column that is close to aliased is as doubtful as one with amplified rounding.
            doubt = 4 * RANK_TOLERANCE * np.sqrt(recipe / NOISE)
            s.vectors[d, AMPLITUDE, k] = doubt if doubt > 1 else 1.0
            s.owner[d, k], status[term] = term, FREE
            _load(work, k, work, j, rows, width, 1.0)
            k += 1
    _load(work, k, work, count, rows, width, 0.0)
    node.free = k


@inner
def rebuild_gram(s: Stack, d: int, work: Any, rows: int) -> None:
    node = s.nodes[d]
    k, gram = node.free, s.matrices[node.gram]
    for i in range(k):
        s.vectors[d, C, i] = _dot(work, i, k, rows)
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = _dot(work, i, j, rows)
    node.yy = _dot(work, k, k, rows)
    node.y_amplitude = np.sqrt(node.yy)
    node.has_inverse = node.is_stale = False
    node.suspect = -1


@inner
def rebuild_inverse(s: Stack, d: int, work: Any, rows: int) -> None:
    """Find the RSS with every free column in, and V if those are independent enough to trust it."""
    node = s.nodes[d]
    k, inverse = node.free, s.matrices[node.inverse]
    node.slack = node.inflation = worst = 0.0
    for j in range(k):
        recipe = _eliminate(work, j, k + 1, rows, rows + j + 1, RANK_TOLERANCE / 10)
        node.inflation += recipe
        for i in range(j + 1):
            error = (work[j, rows + i] * s.vectors[d, AMPLITUDE, i]) ** 2 * (NOISE * k / 6)
            error = error if recipe > 0 else error * 1e30
            node.slack += error
            if error > worst:
                worst, node.suspect = error, s.owner[d, i]
    node.rss = node.base = _dot(work, k, k, rows)
    node.has_inverse = node.slack < _MOST_SLACK
    if not node.has_inverse:
        node.slack = 0.0
        return
    node.suspect = -1
    for i in range(k):
        s.vectors[d, B, i] = -work[k, rows + i]
        for j in range(k):
            inverse[U(i), U(j)] = 0.0
        for m in range(i, k):
            for j in range(m + 1):
                inverse[U(i), U(j)] += work[U(m), U(rows + i)] * work[U(m), U(rows + j)]
