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

from modelsel_sm.kernels.subsets.stack import B, C, Stack, U, hot

_S, _POSITIVE, _TOTAL, _COST, _TERM_COST, _WIDTH, _CHEAPEST = range(7)

_TOWARDS_GRADIENT = 0.1


@hot
def may_improve(node: Any, bound: float, limit: float) -> bool:
    return bound - node.slack * (bound - node.base) <= limit


@hot
def narrow(s: Stack, d: int) -> None:
    """Shrink the node's range of sizes by bound A, and by bound B if sizes survive that."""
    node, scratch, b, c = s.nodes[d], s.scratch, s.vectors[d, B], s.vectors[d, C]
    k, inverse = node.free, s.matrices[node.inverse]
    for i in range(k):
        scratch[_S, U(i)] = b[U(i)] / inverse[U(i), U(i)]
    for is_second in (False, True):
        if node.low > node.high or (node.high <= node.fixed + 2 and not s.rules[0].has_blocks):
            return
        _spread(scratch, inverse, k)
        floor = node.rss
        for i in range(k):
            gain, positive = scratch[_S, U(i)] * b[U(i)], scratch[_POSITIVE, U(i)]
            if is_second:
                negative = positive - scratch[_TOTAL, U(i)]
                scratch[_COST, U(i)] = 2 * gain - positive + 2 * negative
                floor -= negative
            else:
                step = gain / (positive + 1e-300)
                scratch[_COST, U(i)] = step * gain
                step *= (1 - _TOWARDS_GRADIENT) * scratch[_S, U(i)]
                scratch[_S, U(i)] = _TOWARDS_GRADIENT * c[U(i)] + step
        most = node.fixed + k - node.low
        if s.rules[0].has_blocks:
            _cheapest_terms(scratch, s.owner[d], k, most)
        else:
            _cheapest_columns(scratch, k, most)
        low, high = node.high + 1, -1
        for size in range(node.low, node.high + 1):
            cost = scratch[_CHEAPEST, U(node.fixed + k - size)]
            if cost < np.inf and may_improve(node, floor + cost, s.limit[U(size)]):
                low, high = size if size < low else low, size
        node.low, node.high = low, high


@hot
def _spread(scratch: Any, inverse: Any, k: int) -> None:
    """Compute P, and P − N."""
    for i in range(k):
        own, positive, total = scratch[_S, U(i)], 0.0, 0.0
        for j in range(k):
            product = own * scratch[_S, U(j)] * inverse[U(i), U(j)]
            positive += product if product > 0 else 0.0
            total += product
        scratch[_POSITIVE, U(i)], scratch[_TOTAL, U(i)] = positive, total


@hot
def _cheapest_columns(scratch: Any, k: int, most: int) -> None:
    """Sum the r smallest costs. Ranking has no branches, and a running maximum fills in for ties."""
    for i in range(k):
        scratch[_TERM_COST, U(i)] = -np.inf
    for i in range(k):
        cost, rank = scratch[_COST, U(i)], 0
        for j in range(k):
            rank += scratch[_COST, U(j)] < cost
        scratch[_TERM_COST, U(rank)] = cost
    cost, total = -np.inf, 0.0
    for r in range(most + 1):
        scratch[_CHEAPEST, U(r)] = total
        cost = scratch[_TERM_COST, U(r)] if scratch[_TERM_COST, U(r)] > cost else cost
        total += cost


@hot
def _cheapest_terms(scratch: Any, owner: Any, k: int, most: int) -> None:
    """Solve the knapsack over whole terms. A number of columns that none make up costs infinity."""
    for i in range(k):
        scratch[_TERM_COST, U(owner[U(i)])] = scratch[_WIDTH, U(owner[U(i)])] = 0.0
    for i in range(k):
        scratch[_TERM_COST, U(owner[U(i)])] += scratch[_COST, U(i)]
        scratch[_WIDTH, U(owner[U(i)])] += 1
    for r in range(most + 1):
        scratch[_CHEAPEST, U(r)] = np.inf if r else 0.0
    reached = 0
    for i in range(k):
        term = U(owner[U(i)])
        cost, width = scratch[_TERM_COST, term], int(scratch[_WIDTH, term])
        scratch[_WIDTH, term] = 0.0
        reached = reached + width if reached + width < most else most
        for r in range(reached if width else 0, width - 1 if width else 0, -1):
            taken, kept = scratch[_CHEAPEST, U(r - width)] + cost, scratch[_CHEAPEST, U(r)]
            scratch[_CHEAPEST, U(r)] = taken if taken < kept else kept
