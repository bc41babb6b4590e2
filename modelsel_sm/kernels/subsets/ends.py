"""Solve a node's smallest and largest sizes directly, and record the subsets that may be best.

A subset is recorded with an interval for its RSS that allows for rounding. The interval's top may
lower the limit, and only its bottom may exclude the subset, so no rounding error loses a winner.
"""

from typing import Any

import numpy as np

from modelsel_sm.kernels.subsets.compiling import inner
from modelsel_sm.kernels.subsets.lanes import (
    LANES,
    each,
    if_less,
    load,
    places,
    store,
    total,
)
from modelsel_sm.kernels.subsets.shortlist import TIE
from modelsel_sm.kernels.subsets.stack import (
    AMPLITUDE,
    FREE,
    G_DIAGONAL,
    IN,
    NOISE,
    V_DIAGONAL,
    B,
    C,
    U,
)

_SHIFTED, _DIAGONAL = range(2)


@inner
def may_gain(node: Any, gram: Any, vectors: Any, scratch: Any, limit: float) -> bool:
    """Whether adding no column, one or two could reach the limit at the node's lowest size.

    Columns gain T or more only if their block of G − ccᵀ/T is not positive definite.
    """
    k, added, zero, one = node.free, node.low - node.fixed, each(0.0), each(1.0)
    needed = node.yy - NOISE * node.y_amplitude**2 - limit
    if needed <= 0 or added == 0:
        return needed <= 0
    scale, failures = each(1 / np.sqrt(needed)), zero
    for j in range(0, k, LANES):
        shifted, amplitude = load(vectors, C, j) * scale, load(vectors, AMPLITUDE, j)
        diagonal = load(vectors, G_DIAGONAL, j) - each(NOISE) * amplitude * amplitude
        diagonal = if_less(places(), each(k - j), diagonal - shifted * shifted, one)
        failures = failures + if_less(zero, diagonal, zero, one)
        store(scratch, _SHIFTED, j, shifted)
        store(scratch, _DIAGONAL, j, diagonal)
    for j in range(0, k if added == 2 else 0, LANES):
        shifted, diagonal = load(scratch, _SHIFTED, j), load(scratch, _DIAGONAL, j)
        for i in range(j + 1, k):
            off = load(gram, i, j) - each(scratch[_SHIFTED, U(i)]) * shifted
            fails = if_less(
                off * off, each(scratch[_DIAGONAL, U(i)]) * diagonal, zero, one
            )
            failures = failures + if_less(places(), each(i - j), fails, zero)
    return total(failures) > 0


@inner
def _rss_adding(
    node: Any, gram: Any, vectors: Any, i: int, j: int, noise: float
) -> float:
    """Return the RSS with columns i and j (-1 for none) in, and each diagonal moved by its error."""
    rss = node.yy + noise * node.y_amplitude**2
    if i < 0:
        return rss
    pivot = vectors[G_DIAGONAL, U(i)] + noise * vectors[AMPLITUDE, U(i)] ** 2
    rss -= vectors[C, U(i)] ** 2 / pivot
    if j >= 0 and pivot > 0:
        off = gram[U(i), U(j)]
        ratio = off / pivot
        pivot = (
            vectors[G_DIAGONAL, U(j)]
            + noise * vectors[AMPLITUDE, U(j)] ** 2
            - ratio * off
        )
        rss -= (vectors[C, U(j)] - ratio * vectors[C, U(i)]) ** 2 / pivot
    return rss if pivot > 0 else -np.inf


@inner
def next_find(find: Any, node: Any, gram: Any, vectors: Any, limit: float) -> bool:
    """Step ``find`` to the next subset of its size whose RSS may be within the limit.

    Its least RSS is minus infinity if its columns are too nearly dependent to judge.
    """
    changed = (
        node.fixed + node.free - find.size if find.drops else find.size - node.fixed
    )
    i, j = find.first, find.second
    while True:
        j += 1
        if j >= (i if changed == 2 else 0):
            i, j = i + 1, 0 if changed == 2 else -1
        if i >= (node.free if changed else 0):
            return False
        if i < changed - 1:
            continue
        if find.drops:
            rss = node.rss + (
                vectors[B, U(i)] ** 2 / vectors[V_DIAGONAL, U(i)] if changed else 0.0
            )
            least = rss - node.slack * (rss - node.base)
        else:
            rss = least = _rss_adding(node, gram, vectors, i, j, -NOISE)
        if least <= limit:
            find.first, find.second, find.least = i, j, least
            find.most = (
                2 * rss - least
                if find.drops
                else _rss_adding(node, gram, vectors, i, j, NOISE)
            )
            return True


@inner
def mark_members(
    find: Any, node: Any, owner: Any, status: Any, needs: Any, members: Any
) -> int:
    """Return the find's number of terms, or -1 if it splits a term or breaks the hierarchy."""
    first = owner[U(find.first)] if find.first >= 0 else -1
    second = owner[U(find.second)] if find.second >= 0 else first
    columns, count = node.fixed, 0
    for i in range(node.free):
        term = owner[U(i)]
        is_named = (term == first) | (term == second)
        columns += is_named != find.drops
        if first >= 0 and not is_named:
            is_needed = needs[U(first), U(term)] or needs[U(second), U(term)]
            if needs[U(term), U(first)] if find.drops else is_needed:
                return -1
    if columns != find.size:
        return -1
    for term in range(len(status)):
        is_taken = (
            status[U(term)] == FREE
            and ((term == first) | (term == second)) != find.drops
        )
        members[U(term)] = status[U(term)] == IN or is_taken
        count += members[U(term)]
    return count


@inner
def tighten(find: Any, rules: Any, limit: Any) -> None:
    tied = (np.sqrt(abs(find.most)) * (1 + TIE) + rules.rounding) ** 2
    if rules.may_tighten and tied < limit[U(find.size)]:
        limit[U(find.size)] = tied
