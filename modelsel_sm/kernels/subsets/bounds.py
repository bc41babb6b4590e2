"""Lower bounds on the RSS at every size in a node.

For any vector s, dropping a set of columns costs at least 2sᵀb − sᵀVs, restricted to that set. Put
Pⱼ = Σₗ max(sⱼsₗVⱼₗ, 0) and Nⱼ = Σₗ max(−sⱼsₗVⱼₗ, 0). Then a set's cost is bounded by a sum over its
members, in two ways:

    A:  Σ (sⱼbⱼ)²/Pⱼ                       with sⱼ = bⱼ/Vⱼⱼ
    B:  Σ (2sⱼbⱼ − Pⱼ + 2Nⱼ) − Σ_all Nⱼ    with sⱼ ← 0.1cⱼ + 0.9sⱼ²bⱼ/Pⱼ

The cheapest whole terms with r columns in all then bound the size that is r below the largest.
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
    size,
    store,
    total,
)
from modelsel_sm.kernels.subsets.stack import V_DIAGONAL, B, C, U

_FIRST_S, _SECOND_S, _COST, _SORTED, _RANK, _CHEAPEST = range(6)

_TOWARDS_GRADIENT = 0.1


@inner
def may_improve(node: Any, bound: float, limit: float) -> bool:
    return bound - node.slack * (bound - node.base) <= limit


@inner
def price_columns(
    node: Any, inverse: Any, vectors: Any, scratch: Any, is_second: bool
) -> float:
    """Put each column's cost under bound A, or after that B, in ``scratch``. Return the constant."""
    k, s_row, zero, half = node.free, _FIRST_S + is_second, each(0.0), each(0.5)
    for j in range(0, 0 if is_second else k, LANES):
        s = load(vectors, B, j) / load(vectors, V_DIAGONAL, j)
        store(scratch, _FIRST_S, j, if_less(places(), each(k - j), s, zero))
    negatives = zero
    for j in range(0, k, LANES):
        signed = absolute = zero
        for i in range(
            0, k, 2
        ):  # in pairs, so that each sum waits on the last half as often
            one = each(scratch[U(s_row), U(i)]) * load(inverse, i, j)
            two = each(scratch[U(s_row), U(i + 1)]) * load(inverse, i + 1, j)
            signed, absolute = signed + (one + two), absolute + (size(one) + size(two))
        s = load(scratch, s_row, j)
        positive = half * (size(s) * absolute + s * signed)
        negative, gain = positive - s * signed, s * load(vectors, B, j)
        if is_second:
            cost = gain + gain - positive + negative + negative
            negatives = negatives + if_less(places(), each(k - j), negative, zero)
        else:
            step = gain / (positive + each(1e-300))
            cost, towards = step * gain, each(_TOWARDS_GRADIENT)
            s = towards * (load(vectors, C, j) - step * s) + step * s
            store(scratch, _SECOND_S, j, if_less(places(), each(k - j), s, zero))
        store(scratch, _COST, j, if_less(places(), each(k - j), cost, each(np.inf)))
    return node.rss - total(negatives)


@inner
def cheapest_columns(node: Any, scratch: Any) -> None:
    """Sum the r smallest costs. Ranking has no branches, and a running maximum fills in for ties."""
    k = node.free
    for j in range(0, k, LANES):
        costs, even, odd = load(scratch, _COST, j), each(0.0), each(0.0)
        for i in range(0, k, 2):
            even = if_less(each(scratch[_COST, U(i)]), costs, even + each(1.0), even)
            odd = if_less(each(scratch[_COST, U(i + 1)]), costs, odd + each(1.0), odd)
        store(scratch, _RANK, j, even + odd)
        store(scratch, _SORTED, j, each(-np.inf))
    for i in range(k):
        scratch[_SORTED, U(int(scratch[_RANK, U(i)]))] = scratch[_COST, U(i)]
    cost, running = -np.inf, 0.0
    for r in range(node.fixed + k - node.low + 1):
        scratch[_CHEAPEST, U(r)] = running
        cost = scratch[_SORTED, U(r)] if scratch[_SORTED, U(r)] > cost else cost
        running += cost


@inner
def cheapest_terms(node: Any, owner: Any, widths: Any, scratch: Any) -> None:
    """Solve the knapsack over whole terms. A number of columns that none make up costs infinity."""
    k, most = node.free, node.fixed + node.free - node.low
    for i in range(k):
        scratch[_SORTED, U(owner[U(i)])] = 0.0
    for i in range(k):
        scratch[_SORTED, U(owner[U(i)])] += scratch[_COST, U(i)]
    for r in range(0, most + 1, LANES):
        store(
            scratch,
            _CHEAPEST,
            r,
            if_less(places(), each(1 - r), each(0.0), each(np.inf)),
        )
    for i in range(k):
        term = U(owner[U(i)])
        cost, width = scratch[_SORTED, term], widths[term]
        scratch[_SORTED, term] = np.inf  # its other columns must not take it again
        for r in range(
            (most - width) // LANES * LANES if cost < np.inf else -1, -1, -LANES
        ):
            taken, kept = (
                load(scratch, _CHEAPEST, r) + each(cost),
                load(scratch, _CHEAPEST, r + width),
            )
            store(scratch, _CHEAPEST, r + width, if_less(taken, kept, taken, kept))


@inner
def narrow(node: Any, floor: float, scratch: Any, limit: Any) -> None:
    """Give up the sizes at either end that the cheapest drops cannot improve."""
    largest = node.fixed + node.free
    for is_top in (True, False):
        while node.low <= node.high:
            end = node.high if is_top else node.low
            cost = scratch[_CHEAPEST, U(largest - end)]
            if cost < np.inf and may_improve(node, floor + cost, limit[U(end)]):
                break
            node.high -= is_top
            node.low += not is_top
