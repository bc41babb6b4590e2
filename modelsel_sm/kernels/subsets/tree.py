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

import numpy as np

from modelsel_sm.kernels.subsets import bounds, branch, ends
from modelsel_sm.kernels.subsets.compiling import entry_point, inner, spliced
from modelsel_sm.kernels.subsets.stack import (
    G_DIAGONAL,
    IN,
    OUT,
    V_DIAGONAL,
    B,
    U,
)

# Plain numbers would have numba compile each callee again for each.
_G_PIVOTS, _V_PIVOTS = np.int64(6), np.int64(7)
_SOLVED, _NO_ROOM = -1, -2


@entry_point
def explore(
    nodes: Any, status: Any, owner: Any, vectors: Any, matrices: Any, scratch: Any, widths: Any,
    state: Any, needs: Any, limit: Any, finds: Any, members: Any,
) -> None:  # fmt: skip
    """Search until the tree is done, the budget is spent, finds pile up, or a node is stale."""
    rules = state[0]
    while rules.depth >= 0 and rules.budget > 0 and 2 * rules.found < len(finds):
        d = rules.depth
        node, own, columns, terms = (
            nodes[U(d)],
            vectors[U(d)],
            owner[U(d)],
            status[U(d)],
        )
        if node.low > node.high:
            rules.depth -= 1
            continue
        if _needs_refactoring(node, own, rules):
            return
        rules.visited += 1
        rules.budget -= 200 + node.free**2
        is_structured = rules.has_blocks or rules.has_links
        column = (
            branch.count_widths(node, columns, terms, widths) if is_structured else -1
        )
        if column < 0:
            column = _visit(
                node,
                own,
                columns,
                terms,
                matrices,
                scratch,
                widths,
                rules,
                needs,
                limit,
                finds,
                members,
            )
        if column >= 0:
            _split(
                nodes,
                d,
                column,
                status,
                owner,
                vectors,
                matrices,
                scratch,
                rules,
                needs,
                limit,
            )


@spliced
def _visit(
    node: Any, own: Any, columns: Any, terms: Any, matrices: Any, scratch: Any, widths: Any,
    rules: Any, needs: Any, limit: Any, finds: Any, members: Any,
) -> int:  # fmt: skip
    """Solve and bound what can be. Return the column to branch on if any sizes are left."""
    spare = rules.max_terms - node.terms
    if rules.has_blocks and spare < node.free:
        spare = branch.most_columns(terms, widths, spare)
    _trim(node, spare, limit)
    column, low, high = -1, node.low, node.high
    if not node.has_inverse and (rules.has_blocks or rules.has_links):
        # Without V, a term's rank may be less than its width, so it is branched on first.
        column = branch.structured_column(node, columns, widths, needs, rules.has_links)
    # The cheap ends come first, then the bounds, and last "add two", which they may have spared.
    most_added, bounds_left = int(column < 0), 2 * node.has_inverse
    while node.low <= node.high:
        drops = node.has_inverse and node.high >= node.fixed + node.free - 1
        if drops or node.low <= node.fixed + most_added:
            gram = matrices[U(node.gram)]
            outcome = _solve_end(
                node,
                drops,
                gram,
                own,
                columns,
                terms,
                scratch,
                rules,
                needs,
                limit,
                finds,
                members,
            )
            if outcome == _NO_ROOM:  # come here again once the finds are collected
                node.low, node.high = low, high
            if outcome != _SOLVED:
                return outcome
        elif bounds_left and (rules.has_blocks or node.high > node.fixed + 2):
            bounds_left -= 1
            floor = bounds.price_columns(
                node, matrices[U(node.inverse)], own, scratch, bounds_left == 0
            )
            if rules.has_blocks:
                bounds.cheapest_terms(node, columns, widths, scratch)
            else:
                bounds.cheapest_columns(node, scratch)
            bounds.narrow(node, floor, scratch, limit)
        elif most_added == 1:
            most_added, bounds_left = 2, 0
        elif column < 0 or node.suspect >= 0:
            return branch.weightiest_column(
                node, own, columns, scratch, rules.has_blocks
            )
        else:
            return column
    return _SOLVED


@spliced
def _solve_end(
    node: Any, drops: bool, gram: Any, own: Any, columns: Any, terms: Any, scratch: Any,
    rules: Any, needs: Any, limit: Any, finds: Any, members: Any,
) -> int:  # fmt: skip
    """Solve the highest or the lowest size. Return a column if a near dependency prevents it."""
    size, find = node.high if drops else node.low, finds[U(rules.found)]
    is_open = drops or ends.may_gain(node, gram, own, scratch, limit[U(size)])
    find.size, find.drops, find.first, find.second = size, drops, -2, -1
    while is_open and ends.next_find(find, node, gram, own, limit[U(size)]):
        if find.least == -np.inf:
            return find.first
        count = ends.mark_members(
            find, node, columns, terms, needs, members[U(rules.found)]
        )
        if 0 <= count <= rules.max_terms:
            ends.tighten(find, rules, limit)
            rules.found += 1
            if rules.found == len(finds):
                return _NO_ROOM
            finds[U(rules.found)] = find
            find = finds[U(rules.found)]
    node.high -= drops
    node.low += not drops
    return _SOLVED


@spliced
def _split(
    nodes: Any, d: int, column: int, status: Any, owner: Any, vectors: Any, matrices: Any,
    scratch: Any, rules: Any, needs: Any, limit: Any,
) -> None:  # fmt: skip
    """Leave the child that drops the column here, and put the one that fixes it above.

    A column of a term that is already in cannot be dropped, so there the one child
    takes its parent's place. The stack then needs a level for each term, not column.
    """
    node, own = nodes[U(d)], vectors[U(d)]
    gram, inverse = matrices[U(node.gram)], matrices[U(node.inverse)]
    was, k = status[U(d), U(owner[U(d), U(column)])], node.free - 1
    node.free, node.suspect = k, -1
    branch.take_out_of_vectors(own, owner[U(d)], k, column)
    branch.take_out(gram, k, column, scratch, _G_PIVOTS)
    if node.has_inverse:
        branch.take_out(inverse, k, column, scratch, _V_PIVOTS)
    level = d if was == IN else d + 1
    child = nodes[U(level)]
    if was != IN:
        spare_gram = child.gram
        spare_inverse = child.inverse
        nodes[U(level)] = node
        child.gram = spare_gram
        node.inverse = spare_inverse
        child.terms += branch.decide(status, owner, d, k, needs, rules.has_links)

    if was != OUT and child.fixed < child.high and child.terms <= rules.max_terms:
        branch.eliminate(
            gram, matrices[U(child.gram)], k, scratch, _G_PIVOTS, own[G_DIAGONAL, U(k)]
        )
        branch.fix(child, own, vectors[U(level)], scratch, _G_PIVOTS)
        rules.depth = level
    elif was == IN:
        node.high = -1
    if was != IN and node.has_inverse:
        node.rss += own[B, U(k)] ** 2 / own[V_DIAGONAL, U(k)]
        _trim(node, k, limit)
        if node.low <= node.high:
            branch.eliminate(
                inverse,
                matrices[U(node.inverse)],
                k,
                scratch,
                _V_PIVOTS,
                own[V_DIAGONAL, U(k)],
            )
            branch.drop(k, own, scratch, _V_PIVOTS)


@inner
def _needs_refactoring(node: Any, vectors: Any, rules: Any) -> bool:
    """Whether the node has lost digits, or could now have a V, or a far more accurate one."""
    is_worthwhile = node.fixed + node.free < rules.room and node.high - node.fixed > 3
    if node.is_fresh or node.is_stale or not is_worthwhile:
        node.is_fresh = False
        return node.is_stale
    if not node.has_inverse or node.slack < 1e-6:
        return not node.has_inverse
    inflation = 0.0
    for i in range(node.free):
        inflation += vectors[G_DIAGONAL, U(i)] * vectors[V_DIAGONAL, U(i)]
    return 100 * inflation < node.inflation


@inner
def _trim(node: Any, spare: int, limit: Any) -> None:
    """Give up sizes out of reach, and at either end those that the largest model cannot improve."""
    top = node.fixed + (spare if spare < node.free else node.free)
    node.low = node.low if node.low > node.fixed else node.fixed
    node.high = node.high if node.high < top else top
    while node.high >= node.low and not bounds.may_improve(
        node, node.rss, limit[U(node.high)]
    ):
        node.high -= 1
    while node.high >= node.low and not bounds.may_improve(
        node, node.rss, limit[U(node.low)]
    ):
        node.low += 1
