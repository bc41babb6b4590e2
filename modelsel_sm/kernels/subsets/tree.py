"""Depth-first branch and bound over subsets of terms, compiled.

A node has terms that are in (projected out), terms that are out, and k free columns. For those it
holds the Gram matrix G, c = Xᵀy, and, if G is well conditioned, V = G⁻¹ and the coefficients b.
Fixing a column is a rank-one update of G that leaves V as it is, and dropping one is the reverse,
so the two children share their parent's matrices and nothing is copied.

With x, z and w free and sizes 1 and 2 wanted, "add one" and "drop one" finish the root at once.
With more, ``bounds`` rules sizes out, and the search branches on the column that matters most.

A node with dependent columns has no V. It branches on a column of the dependency until its
descendants have one.
"""

from typing import Any

from modelsel_sm.kernels.subsets.bounds import may_improve, narrow
from modelsel_sm.kernels.subsets.ends import solve_largest, solve_smallest
from modelsel_sm.kernels.subsets.refactor import project, rebuild_gram, rebuild_inverse
from modelsel_sm.kernels.subsets.stack import (
    AMPLITUDE,
    FREE,
    IN,
    NOISE,
    OUT,
    B,
    C,
    Stack,
    U,
    entry_point,
    hot,
    inner,
)

_LOST_DIGITS = 1e5 * NOISE
_SCORE, _WIDTH = range(2)


@entry_point
def explore(s: Stack, vectors: Any, owner: Any, reach: Any, work: Any, budget: int) -> None:
    """Search until the tree is done, the budget of operations is spent, or finds pile up."""
    rules = s.rules[0]
    d = rules.depth
    while d >= 0 and budget > 0 and 2 * rules.found < len(s.found):
        node = s.nodes[d]
        if node.low > node.high:
            d -= 1
            continue
        rules.visited += 1
        budget -= 200 + node.free**2
        wants_inverse = node.fixed + node.free < rules.room and node.high - node.fixed > 3
        if node.is_stale or (wants_inverse and _would_gain_from_refactoring(s, d)):
            project(s, d, vectors, owner, reach, work)
            rebuild_gram(s, d, work, vectors.shape[1])
            if node.fixed + node.free < rules.room:
                rebuild_inverse(s, d, work, vectors.shape[1])
            budget -= (node.fixed + node.free) ** 2 * vectors.shape[1]
        column = _decided_column(s, d)
        if column < 0:
            low, high = node.low, node.high
            column = _visit(s, d)
            if rules.found >= len(s.found):  # some finds had no room, so come here again
                node.low, node.high = low, high
                break
        if node.low <= node.high:
            d += _branch(s, d, column)
    rules.depth = d


@hot
def _would_gain_from_refactoring(s: Stack, d: int) -> bool:
    node = s.nodes[d]
    if not node.has_inverse or node.slack < 1e-6:
        return not node.has_inverse
    inflation = 0.0
    for i in range(node.free):
        inflation += s.matrices[node.gram, i, i] * s.matrices[node.inverse, i, i]
    return 100 * inflation < node.inflation


@hot
def _decided_column(s: Stack, d: int) -> int:
    """Find a column that is still in the matrices although its term has been decided."""
    found = -1
    for i in range(s.nodes[d].free if s.rules[0].has_blocks or s.rules[0].has_links else 0):
        if s.status[d, U(s.owner[d, U(i)])] != FREE:
            found = i
    return found


@hot
def _visit(s: Stack, d: int) -> int:
    """Solve and bound what can be, and return the column to branch on for the sizes left."""
    node, rules = s.nodes[d], s.rules[0]
    widest = node.free
    if rules.max_terms - node.terms < widest:
        widest = _most_columns(s, d, rules.max_terms - node.terms)
    node.low = node.low if node.low > node.fixed else node.fixed
    node.high = node.high if node.high < node.fixed + widest else node.fixed + widest
    _trim(node, s.limit)
    # Without V, a term's rank may be less than its width, so sizes cannot be counted in columns.
    column = -1 if node.has_inverse else _structured_column(s, d)
    if node.has_inverse:
        solve_largest(s, d)
    for is_second in (False, True):
        doubtful = solve_smallest(s, d, 0 if column >= 0 else 1 + is_second)
        if doubtful >= 0 or node.low > node.high:
            return doubtful
        if node.has_inverse and not is_second:
            narrow(s, d)
    return column if column >= 0 and node.suspect < 0 else _weightiest_column(s, d)


@hot
def _trim(node: Any, limit: Any) -> None:
    """Give up the sizes at either end that even the node's largest model cannot improve."""
    while node.high >= node.low and not may_improve(node, node.rss, limit[U(node.high)]):
        node.high -= 1
    while node.high >= node.low and not may_improve(node, node.rss, limit[U(node.low)]):
        node.low += 1


@inner
def _count_widths(s: Stack, d: int) -> None:
    for term in range(len(s.needs)):
        s.scratch[_WIDTH, U(term)] = 0.0
    for i in range(s.nodes[d].free):
        s.scratch[_WIDTH, U(s.owner[d, U(i)])] += 1


@inner
def _most_columns(s: Stack, d: int, terms: int) -> int:
    """Return the most columns that so many more terms can add."""
    if not s.rules[0].has_blocks:
        return terms
    _count_widths(s, d)
    total, width, wider = 0, 0, 1
    while wider:
        wider = 0
        for term in range(len(s.needs)):
            wider += s.scratch[_WIDTH, U(term)] > width
        total += wider if wider < terms else terms
        width += 1
    return total


@inner
def _structured_column(s: Stack, d: int) -> int:
    """Find a column of a term that has several, or that another free term needs."""
    if not (s.rules[0].has_blocks or s.rules[0].has_links):
        return -1
    _count_widths(s, d)
    k, owner = s.nodes[d].free, s.owner[d]
    for i in range(k):
        for j in range(k if s.rules[0].has_links else 0):
            if s.needs[U(owner[U(j)]), U(owner[U(i)])]:
                return i
        if s.scratch[_WIDTH, U(owner[U(i)])] > 1:
            return i
    return -1


@hot
def _weightiest_column(s: Stack, d: int) -> int:
    node, vectors, owner, score = s.nodes[d], s.vectors[d], s.owner[d], s.scratch[_SCORE]
    k, gram = node.free, s.matrices[node.gram]
    for i in range(k):
        score[U(owner[U(i)])] = 0.0
    for i in range(k):
        b = vectors[B, U(i)] if node.has_inverse else vectors[C, U(i)] / gram[U(i), U(i)]
        score[U(owner[U(i)])] += abs(b * vectors[C, U(i)])
    best, column = -1.0, 0
    for i in range(k):
        if owner[U(i)] == node.suspect:
            return i
        if score[U(owner[U(i)])] > best:
            best, column = score[U(owner[U(i)])], i
    return column


@hot
def _branch(s: Stack, d: int, column: int) -> int:
    """Leave the child that drops the column at this depth, and put the one that fixes it above.

    Returns 1 if there is a child above.
    """
    node, child, term = s.nodes[d], s.nodes[d + 1], s.owner[d, U(column)]
    status = s.status[d, U(term)]
    node.free -= 1
    node.suspect = -1
    _move_last(s, d, column)
    gram, inverse = child.gram, child.inverse
    s.nodes[d + 1] = node
    child.gram, node.inverse = gram, inverse
    if status != OUT:
        _fix(s, d, term)
    if status == IN:
        node.high = -1
    else:
        _drop(s, d, term)
    return status != OUT and child.fixed <= child.high and child.terms <= s.rules[0].max_terms


@hot
def _move_last(s: Stack, d: int, j: int) -> None:
    node, owner, vectors = s.nodes[d], s.owner[d], s.vectors[d]
    last, j = U(node.free), U(j)
    owner[j], owner[last] = owner[last], owner[j]
    for row in range(3):
        vectors[U(row), j], vectors[U(row), last] = vectors[U(row), last], vectors[U(row), j]
    for which in range(1 + node.has_inverse):
        m = s.matrices[U(node.inverse if which else node.gram)]
        for i in range(node.free + 1):
            m[j, U(i)], m[last, U(i)] = m[last, U(i)], m[j, U(i)]
        for i in range(node.free + 1):
            m[U(i), j], m[U(i), last] = m[U(i), last], m[U(i), j]


@inner
def _eliminate_last(source: Any, target: Any, k: int) -> None:
    """Write the Schur complement of row and column k."""
    scale = 1 / source[U(k), U(k)]
    for i in range(k):
        ratio = source[U(k), U(i)] * scale
        for j in range(k):
            target[U(i), U(j)] = source[U(i), U(j)] - ratio * source[U(k), U(j)]


@hot
def _fix(s: Stack, d: int, term: int) -> None:
    node, child, old, new = s.nodes[d], s.nodes[d + 1], s.vectors[d], s.vectors[d + 1]
    k, gram, reduced = node.free, s.matrices[node.gram], s.matrices[child.gram]
    for other in range(len(s.needs)):
        s.status[d + 1, U(other)] = s.status[d, U(other)]
    for other in range(
        0 if s.rules[0].has_links else term, len(s.needs) if s.rules[0].has_links else term + 1
    ):
        if (other == term or s.needs[U(term), U(other)]) and s.status[d, U(other)] != IN:
            s.status[d + 1, U(other)] = IN
            child.terms += 1
    _eliminate_last(gram, reduced, k)
    scale, c, amplitude, lost = 1 / gram[U(k), U(k)], old[C, U(k)], old[AMPLITUDE, U(k)], 0
    for i in range(k):
        ratio = gram[U(k), U(i)] * scale
        s.owner[d + 1, U(i)] = s.owner[d, U(i)]
        new[B, U(i)] = old[B, U(i)]
        new[C, U(i)] = old[C, U(i)] - ratio * c
        grown = new[AMPLITUDE, U(i)] = old[AMPLITUDE, U(i)] + abs(ratio) * amplitude
        lost += reduced[U(i), U(i)] < _LOST_DIGITS * grown * grown
    child.fixed += 1
    child.yy -= c * c * scale
    child.y_amplitude += abs(c * scale) * amplitude
    child.is_stale = lost > 0 or child.yy < _LOST_DIGITS * child.y_amplitude**2


@hot
def _drop(s: Stack, d: int, term: int) -> None:
    node, b = s.nodes[d], s.vectors[d, B]
    k, inverse = node.free, s.matrices[s.nodes[d + 1].inverse]
    s.status[d, U(term)] = OUT
    for other in range(len(s.needs) if s.rules[0].has_links else 0):
        if s.needs[U(other), U(term)]:
            s.status[d, U(other)] = OUT
    if not node.has_inverse:
        return
    step = b[U(k)] / inverse[U(k), U(k)]
    node.rss += step * b[U(k)]
    _trim(node, s.limit)
    if node.low <= node.high:
        _eliminate_last(inverse, s.matrices[node.inverse], k)
        for i in range(k):
            b[U(i)] -= step * inverse[U(k), U(i)]
