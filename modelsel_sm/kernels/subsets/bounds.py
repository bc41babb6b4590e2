"""Lower bounds on the RSS at every size in a node.

For any vector s, dropping a set of columns costs at least 2sᵀb − sᵀVs, restricted to
that set. Put Pⱼ = Σₗ max(sⱼsₗVⱼₗ, 0) and Nⱼ = Σₗ max(−sⱼsₗVⱼₗ, 0). Then a set's cost is
bounded by a sum over its members, in two ways:

    A:  Σ (sⱼbⱼ)²/Pⱼ                       with sⱼ = bⱼ/Vⱼⱼ
    B:  Σ (2sⱼbⱼ − Pⱼ + 2Nⱼ) − Σ_all Nⱼ    with sⱼ ← 0.1cⱼ + 0.9sⱼ²bⱼ/Pⱼ

The cheapest whole terms with r columns in all then bound the size that is r below the
largest.

With V = I and b = (3, 2, 1), bound A has s = b and P = (9, 4, 1), so the columns cost
9, 4 and 1. Dropping any two raises the RSS by at least 1 + 4. If the RSS with all three
is 6, and the limit at size 1 is below 11, the node can give that size up.
"""

import numpy as np

from modelsel_sm.kernels.subsets.compiling import inner
from modelsel_sm.kernels.subsets.lanes import (
    LANES,
    each,
    if_less,
    load,
    magnitude,
    places,
    store,
    total,
)
from modelsel_sm.kernels.subsets.workspace import (
    V_DIAGONAL,
    B,
    C,
    Node,
    U,
)
from modelsel_sm.support.arrays import FloatArray, IntArray

# Rows of the scratch matrix.
_FIRST_S, _SECOND_S, _COST, _SORTED, _RANK, _CHEAPEST = range(6)

_TOWARDS_GRADIENT = 0.1


@inner
def may_improve(node: Node, bound: float, limit: float) -> bool:
    """Whether a bound is within the limit, once V's rounding error is allowed for."""
    return bound - node.slack * (bound - node.base) <= limit


@inner
def price_columns(
    node: Node,
    inverse: FloatArray,
    vectors: FloatArray,
    scratch: FloatArray,
    is_second: bool,
) -> float:
    """Put each column's cost under bound A, or after that B, in ``scratch``.

    Return the RSS to which those costs add.
    """
    k = node.free
    s_row = _FIRST_S + is_second  # a bool as a number, to avoid a branch
    zero = each(0.0)
    half = each(0.5)
    for j in range(0, 0 if is_second else k, LANES):
        s = load(vectors, B, j) / load(vectors, V_DIAGONAL, j)
        store(scratch, _FIRST_S, j, if_less(places(), each(k - j), s, zero))
    negatives = zero
    for j in range(0, k, LANES):
        signed = zero  # Σᵢ sᵢVᵢⱼ
        absolute = zero  # Σᵢ |sᵢVᵢⱼ|
        # In pairs, so that each sum waits on the last half as often.
        for i in range(0, k, 2):
            one = each(scratch[U(s_row), U(i)]) * load(inverse, i, j)
            two = each(scratch[U(s_row), U(i + 1)]) * load(inverse, i + 1, j)
            signed = signed + (one + two)
            absolute = absolute + (magnitude(one) + magnitude(two))
        s = load(scratch, s_row, j)
        # max(x, 0) = (|x| + x)/2 gives P, and P − N is the plain sum.
        positive = half * (magnitude(s) * absolute + s * signed)
        negative = positive - s * signed
        gain = s * load(vectors, B, j)
        if is_second:
            cost = gain + gain - positive + negative + negative
            negatives = negatives + if_less(places(), each(k - j), negative, zero)
        else:
            step = gain / (positive + each(1e-300))
            cost = step * gain
            towards = each(_TOWARDS_GRADIENT)
            s = towards * (load(vectors, C, j) - step * s) + step * s
            store(scratch, _SECOND_S, j, if_less(places(), each(k - j), s, zero))
        store(scratch, _COST, j, if_less(places(), each(k - j), cost, each(np.inf)))
    return node.rss - total(negatives)


@inner
def cheapest_columns(node: Node, scratch: FloatArray) -> None:
    """Sum the r smallest costs, for each r.

    A cost's rank is the number of smaller ones, which takes no branches. Ties leave
    gaps in the sorted row, and a running maximum fills those.
    """
    k = node.free
    for j in range(0, k, LANES):
        costs = load(scratch, _COST, j)
        even = each(0.0)
        odd = each(0.0)
        for i in range(0, k, 2):
            even = if_less(each(scratch[_COST, U(i)]), costs, even + each(1.0), even)
            odd = if_less(each(scratch[_COST, U(i + 1)]), costs, odd + each(1.0), odd)
        store(scratch, _RANK, j, even + odd)
        store(scratch, _SORTED, j, each(-np.inf))
    for i in range(k):
        scratch[_SORTED, U(int(scratch[_RANK, U(i)]))] = scratch[_COST, U(i)]
    cost = -np.inf
    running = 0.0
    for r in range(node.fixed + k - node.low + 1):
        scratch[_CHEAPEST, U(r)] = running
        cost = scratch[_SORTED, U(r)] if scratch[_SORTED, U(r)] > cost else cost
        running += cost


@inner
def cheapest_terms(
    node: Node, owner: IntArray, widths: IntArray, scratch: FloatArray
) -> None:
    """Find the cheapest whole terms with r columns in all, for each r: a knapsack.

    A number of columns that no terms make up costs infinity.
    """
    k = node.free
    most = node.fixed + node.free - node.low
    for i in range(k):
        scratch[_SORTED, U(owner[U(i)])] = 0.0
    for i in range(k):
        scratch[_SORTED, U(owner[U(i)])] += scratch[_COST, U(i)]
    for r in range(0, most + 1, LANES):
        only_zero_is_free = if_less(places(), each(1 - r), each(0.0), each(np.inf))
        store(scratch, _CHEAPEST, r, only_zero_is_free)
    for i in range(k):
        term = U(owner[U(i)])
        cost = scratch[_SORTED, term]
        width = widths[term]
        scratch[_SORTED, term] = np.inf  # its other columns must not take it again
        # Downwards, so that no total has this term twice.
        last = (most - width) // LANES * LANES if cost < np.inf else -1
        for r in range(last, -1, -LANES):
            taken = load(scratch, _CHEAPEST, r) + each(cost)
            kept = load(scratch, _CHEAPEST, r + width)
            store(scratch, _CHEAPEST, r + width, if_less(taken, kept, taken, kept))


@inner
def narrow(node: Node, floor: float, scratch: FloatArray, limit: FloatArray) -> None:
    """Give up the sizes at either end that the cheapest drops cannot improve."""
    largest = node.fixed + node.free
    for is_top in (True, False):
        while node.low <= node.high:
            end = node.high if is_top else node.low
            cost = scratch[_CHEAPEST, U(largest - end)]
            if cost < np.inf and may_improve(node, floor + cost, limit[U(end)]):
                break
            # Bools count as numbers here, to avoid a branch.
            node.high -= is_top
            node.low += not is_top
