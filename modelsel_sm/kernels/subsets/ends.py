"""Solve a node's smallest and largest sizes directly, and record the subsets that may be best.

A subset is recorded with an interval for its RSS that allows for rounding. The interval's top may
lower the limit, and only its bottom may exclude the subset, so no rounding error loses a winner.
"""

from typing import Any

import numpy as np

from modelsel_sm.kernels.subsets.bounds import may_improve
from modelsel_sm.kernels.subsets.shortlist import TIE
from modelsel_sm.kernels.subsets.stack import AMPLITUDE, FREE, IN, NOISE, B, C, Stack, U, hot, inner

_SHIFTED, _DIAGONAL = range(2)


@inner
def _is_admissible(s: Stack, d: int, size: int, first: int, second: int, drops: bool) -> bool:
    """Whether adding these terms, or dropping them, gives that size and respects hierarchy."""
    columns = s.nodes[d].fixed
    for i in range(s.nodes[d].free):
        term = s.owner[d, U(i)]
        is_named = term == first or term == second
        columns += is_named != drops
        if first >= 0 and not is_named:
            if s.needs[term, first] if drops else s.needs[first, term] or s.needs[second, term]:
                return False
    return columns == size


@inner
def _record(
    s: Stack, d: int, size: int, i: int, j: int, drops: bool, least: float, most: float
) -> None:
    """Record the subset that adds columns i and j (-1 for none), or that ``drops`` only those."""
    rules, status = s.rules[0], s.status[d]
    first = s.owner[d, i] if i >= 0 else -1
    second = s.owner[d, j] if j >= 0 else first
    if not _is_admissible(s, d, size, first, second, drops):
        return
    slot = rules.found if rules.found < len(s.found) else len(s.found) - 1
    count = 0
    for term in range(len(status)):
        is_taken = (term == first or term == second) != drops
        s.members[slot, U(term)] = status[U(term)] == IN or (status[U(term)] == FREE and is_taken)
        count += s.members[slot, U(term)]
    if count > rules.max_terms:
        return
    s.found[slot, 0], s.found[slot, 1], s.found[slot, 2] = size, least, most
    rules.found += 1
    limit = (np.sqrt(abs(most)) * (1 + TIE) + rules.rounding) ** 2
    if rules.may_tighten and limit < s.limit[size]:
        s.limit[size] = limit


@hot
def solve_largest(s: Stack, d: int) -> None:
    """Solve the sizes with every free column, and with all but one, from V."""
    node, b = s.nodes[d], s.vectors[d, B]
    k, inverse = node.free, s.matrices[node.inverse]
    while node.high >= node.low and node.high >= node.fixed + k - 1:
        is_whole = node.high == node.fixed + k
        for i in range(-1 if is_whole else 0, 0 if is_whole else k):
            rss = node.rss if is_whole else node.rss + b[U(i)] ** 2 / inverse[U(i), U(i)]
            if may_improve(node, rss, s.limit[U(node.high)]):
                error = node.slack * (rss - node.base)
                _record(s, d, node.high, i, i, True, rss - error, rss + error)
        node.high -= 1


@hot
def solve_smallest(s: Stack, d: int, most_added: int) -> int:
    """Solve the sizes that add no column, one or two, from G.

    Returns a column to branch on if a pair is too nearly dependent to judge, and else -1.
    """
    node = s.nodes[d]
    while node.low <= node.high and node.low <= node.fixed + most_added:
        added = node.low - node.fixed
        doubtful = _try_adding(s, d, added) if _may_gain(s, d, added) else -1
        if doubtful >= 0:
            return doubtful
        node.low += 1
    return -1


@hot
def _may_gain(s: Stack, d: int, added: int) -> bool:
    """Columns gain T or more only if their block of G − ccᵀ/T is not positive definite."""
    node, scratch, vectors = s.nodes[d], s.scratch, s.vectors[d]
    k, gram = node.free, s.matrices[node.gram]
    needed = node.yy - NOISE * node.y_amplitude**2 - s.limit[U(node.low)]
    if needed <= 0 or added == 0:
        return needed <= 0
    scale, failures = 1 / np.sqrt(needed), 0
    for i in range(k):
        shifted = scratch[_SHIFTED, U(i)] = vectors[C, U(i)] * scale
        diagonal = gram[U(i), U(i)] - NOISE * vectors[AMPLITUDE, U(i)] ** 2 - shifted**2
        scratch[_DIAGONAL, U(i)] = diagonal
        failures += diagonal <= 0
    for i in range(k if added == 2 and not failures else 0):
        shifted, diagonal = scratch[_SHIFTED, U(i)], scratch[_DIAGONAL, U(i)]
        for j in range(i):
            off = gram[U(i), U(j)] - shifted * scratch[_SHIFTED, U(j)]
            failures += off * off >= diagonal * scratch[_DIAGONAL, U(j)]
    return failures > 0


@inner
def _rss_adding(node: Any, gram: Any, vectors: Any, i: int, j: int, noise: float) -> float:
    """Return the RSS with columns i and j (-1 for none) in, and every diagonal moved by its error."""
    rss = node.yy + noise * node.y_amplitude**2
    if i < 0:
        return rss
    pivot = gram[U(i), U(i)] + noise * vectors[AMPLITUDE, U(i)] ** 2
    rss -= vectors[C, U(i)] ** 2 / pivot
    if j >= 0 and pivot > 0:
        ratio = gram[U(i), U(j)] / pivot
        pivot = gram[U(j), U(j)] + noise * vectors[AMPLITUDE, U(j)] ** 2 - ratio * gram[U(i), U(j)]
        rss -= (vectors[C, U(j)] - ratio * vectors[C, U(i)]) ** 2 / pivot
    return rss if pivot > 0 else -np.inf


@inner
def _try_adding(s: Stack, d: int, added: int) -> int:
    node, vectors = s.nodes[d], s.vectors[d]
    gram = s.matrices[node.gram]
    for i in range(0 if added else -1, node.free if added else 0):
        for j in range(0 if added == 2 else -1, i if added == 2 else 0):
            least = _rss_adding(node, gram, vectors, i, j, -NOISE)
            if least == -np.inf:
                return i
            if least <= s.limit[U(node.low)]:
                most = _rss_adding(node, gram, vectors, i, j, NOISE)
                _record(s, d, node.low, i, j, False, least, most)
    return -1
