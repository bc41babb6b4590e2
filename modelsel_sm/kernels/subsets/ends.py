"""Solve a node's smallest and largest sizes directly, and record what may be best.

Adding column i to the terms that are in lowers the RSS by cᵢ²/Gᵢᵢ, and dropping it from
the full fit raises the RSS by bᵢ²/Vᵢᵢ. So with G = I, c = (3, 2, 1) and yy = 20, adding
one column gives 11, 16 or 19. If the limit at that size is 12, only the first is a
*find*, and the limit falls to just above 11.

A find is recorded with an interval for its RSS that allows for rounding. The interval's
top may lower the limit, and only its bottom may exclude the subset, so no rounding
error loses a winner.
"""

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
from modelsel_sm.kernels.subsets.workspace import (
    AMPLITUDE,
    FREE,
    G_DIAGONAL,
    IN,
    NEEDS,
    NOISE,
    RIVAL,
    V_DIAGONAL,
    B,
    C,
    Find,
    Node,
    Rules,
    U,
)
from modelsel_sm.support.arrays import FloatArray, IntArray

# Rows of the scratch matrix.
_SHIFTED, _DIAGONAL = range(2)


@inner
def may_gain(
    node: Node, gram: FloatArray, vectors: FloatArray, scratch: FloatArray, limit: float
) -> bool:
    """Whether the lowest size, which adds at most two columns, could reach the limit.

    Columns gain T or more only if their block of G − ccᵀ/T is not positive definite.
    """
    k = node.free
    added = node.low - node.fixed
    zero = each(0.0)
    one = each(1.0)
    needed = node.yy - NOISE * node.y_amplitude**2 - limit
    if needed <= 0 or added == 0:
        return needed <= 0
    scale = each(1 / np.sqrt(needed))
    failures = zero
    # A block of one column fails if its diagonal is not positive.
    for j in range(0, k, LANES):
        shifted = load(vectors, C, j) * scale
        amplitude = load(vectors, AMPLITUDE, j)
        diagonal = load(vectors, G_DIAGONAL, j) - each(NOISE) * amplitude * amplitude
        diagonal = if_less(places(), each(k - j), diagonal - shifted * shifted, one)
        failures = failures + if_less(zero, diagonal, zero, one)
        store(scratch, _SHIFTED, j, shifted)
        store(scratch, _DIAGONAL, j, diagonal)
    # A block of two also fails if its determinant is not positive.
    for j in range(0, k if added == 2 else 0, LANES):
        shifted = load(scratch, _SHIFTED, j)
        diagonal = load(scratch, _DIAGONAL, j)
        for i in range(j + 1, k):
            off = load(gram, i, j) - each(scratch[_SHIFTED, U(i)]) * shifted
            product = each(scratch[_DIAGONAL, U(i)]) * diagonal
            fails = if_less(off * off, product, zero, one)
            failures = failures + if_less(places(), each(i - j), fails, zero)
    return total(failures) > 0


@inner
def _rss_adding(
    node: Node, gram: FloatArray, vectors: FloatArray, i: int, j: int, noise: float
) -> float:
    """Return the RSS with columns i and j (-1 for none) in.

    Each diagonal is moved by its error, so the sign of ``noise`` picks one end of the
    interval.
    """
    rss = node.yy + noise * node.y_amplitude**2
    if i < 0:
        return rss
    pivot = vectors[G_DIAGONAL, U(i)] + noise * vectors[AMPLITUDE, U(i)] ** 2
    rss -= vectors[C, U(i)] ** 2 / pivot
    if j >= 0 and pivot > 0:
        off = gram[U(i), U(j)]
        ratio = off / pivot
        # With column i projected out, Gⱼⱼ loses Gᵢⱼ²/Gᵢᵢ and cⱼ loses cᵢGᵢⱼ/Gᵢᵢ.
        diagonal = vectors[G_DIAGONAL, U(j)] + noise * vectors[AMPLITUDE, U(j)] ** 2
        pivot = diagonal - ratio * off
        rss -= (vectors[C, U(j)] - ratio * vectors[C, U(i)]) ** 2 / pivot
    return rss if pivot > 0 else -np.inf


@inner
def next_find(
    find: Find, node: Node, gram: FloatArray, vectors: FloatArray, limit: float
) -> bool:
    """Step ``find`` to the next subset of its size whose RSS may be within the limit.

    Its least RSS is minus infinity if its columns are too nearly dependent to judge.
    """
    largest = node.fixed + node.free
    changed = largest - find.size if find.drops else find.size - node.fixed
    i = find.first
    j = find.second
    while True:
        # Two changed columns run over the pairs j < i. With fewer, j stays at -1.
        j += 1
        if j >= (i if changed == 2 else 0):
            i += 1
            j = 0 if changed == 2 else -1
        if i >= (node.free if changed else 0):
            return False
        if i < changed - 1:
            continue
        if find.drops:
            cost = vectors[B, U(i)] ** 2 / vectors[V_DIAGONAL, U(i)] if changed else 0.0
            rss = node.rss + cost
            least = rss - node.slack * (rss - node.base)
        else:
            rss = least = _rss_adding(node, gram, vectors, i, j, -NOISE)
        if least <= limit:
            find.first = i
            find.second = j
            find.least = least
            if find.drops:
                find.most = 2 * rss - least
            else:
                find.most = _rss_adding(node, gram, vectors, i, j, NOISE)
            return True


@inner
def mark_members(
    find: Find,
    node: Node,
    owner: IntArray,
    status: IntArray,
    links: IntArray,
    rules: Rules,
    members: IntArray,
) -> int:
    """Mark and count the find's terms, or return -1 if the subset is not admissible.

    It must not split a term, nor lack one that is needed, nor have two rivals.
    """
    first = owner[U(find.first)] if find.first >= 0 else -1
    second = owner[U(find.second)] if find.second >= 0 else first
    if first >= 0 and links[U(first), U(second)] == RIVAL:
        return -1
    if rules.has_rivals and find.drops and _keeps_rivals(node, owner, links, first):
        return -1
    columns = node.fixed
    count = 0
    for i in range(node.free):
        term = owner[U(i)]
        is_named = (term == first) | (term == second)
        # A free column is in if it is named and added, or not named and so not dropped.
        # The bool counts as a number, to avoid a branch.
        columns += is_named != find.drops
        if first >= 0 and not is_named:
            is_needed = links[U(first), U(term)] == NEEDS
            is_needed |= links[U(second), U(term)] == NEEDS
            if links[U(term), U(first)] == NEEDS if find.drops else is_needed:
                return -1
    if columns != find.size:
        return -1
    for term in range(len(status)):
        is_named = (term == first) | (term == second)
        is_taken = status[U(term)] == FREE and is_named != find.drops
        members[U(term)] = status[U(term)] == IN or is_taken
        count += members[U(term)]
    return count


@inner
def _keeps_rivals(node: Node, owner: IntArray, links: IntArray, dropped: int) -> bool:
    """Whether two of the free terms are rivals, once one of those is dropped."""
    for i in range(node.free):
        for j in range(i if owner[U(i)] != dropped else 0):
            is_rival = links[U(owner[U(i)]), U(owner[U(j)])] == RIVAL
            if is_rival and owner[U(j)] != dropped:
                return True
    return False


@inner
def tighten(find: Find, rules: Rules, limit: FloatArray) -> None:
    """Lower the limit to the highest RSS that could still tie with the find."""
    tied = (np.sqrt(abs(find.most)) * (1 + TIE) + rules.rounding) ** 2
    if rules.may_tighten and tied < limit[U(find.size)]:
        limit[U(find.size)] = tied
