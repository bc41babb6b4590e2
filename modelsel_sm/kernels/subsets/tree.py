"""Depth-first branch and bound over subsets of terms, compiled.

A node has terms that are in (projected out), terms that are out, and k free columns.
For those it holds the Gram matrix G, c = Xᵀy, and, if G is well conditioned, V = G⁻¹
and the coefficients b. Fixing a column is a rank-one update of G that leaves V as it
is, and dropping one is the reverse, so the two children share their parent's matrices
and nothing is copied.

Say that x, z and w are orthonormal, c = (3, 2, 1) and yᵀy = 20, so the RSS with all
three is 6. "Add one" gives 11, 16 and 19 at size 1, and "drop one" gives 15, 10 and 7
at size 2. So ``ends`` finishes this root at once. With more columns, ``bounds`` rules
sizes out, and for those that are left ``branch`` splits on the column that matters
most.

A node with dependent columns has no V. It branches on a column of the dependency until
its descendants have one.

A term that is fixed puts its rivals out. Until then the free columns may not all go
together, but their fit still bounds every subset, and ``cover`` bounds the size.
"""

import numpy as np

from modelsel_sm.kernels.subsets import bounds, branch, cover, ends
from modelsel_sm.kernels.subsets.compiling import entry_point, inner, spliced
from modelsel_sm.kernels.subsets.workspace import (
    G_DIAGONAL,
    IN,
    OUT,
    V_DIAGONAL,
    B,
    Find,
    Node,
    Records,
    Rules,
    U,
)
from modelsel_sm.support.arrays import FloatArray, IntArray

# Plain numbers would have numba compile each callee again for each.
_G_PIVOTS = np.int64(6)
_V_PIVOTS = np.int64(7)

# Outcomes of a visit, other than a column to branch on.
_SOLVED = -1
_NO_ROOM = -2


@entry_point
def explore(
    nodes: Records,
    status: IntArray,
    owner: IntArray,
    vectors: FloatArray,
    matrices: FloatArray,
    scratch: FloatArray,
    widths: IntArray,
    state: Records,
    links: IntArray,
    limit: FloatArray,
    finds: Records,
    members: IntArray,
) -> None:
    """Search a ``Workspace``, passed field by field.

    Stop when the tree is done, the budget is spent, finds pile up, or a node is stale.
    """
    rules: Rules = state[0]
    while rules.depth >= 0 and rules.budget > 0 and 2 * rules.find_count < len(finds):
        d = rules.depth
        node: Node = nodes[U(d)]
        own = vectors[U(d)]
        columns = owner[U(d)]
        terms = status[U(d)]
        if node.low > node.high:
            rules.depth -= 1
            continue
        if _needs_refactoring(node, own, rules):
            return
        rules.visited += 1
        rules.budget -= 200 + node.free**2
        # A term that is partly decided must be finished before anything else.
        column = -1
        if rules.has_blocks or rules.has_links or rules.has_rivals:
            column = branch.count_widths(node, columns, terms, widths)
        if column < 0:
            column = _visit(
                node, own, columns, terms, matrices, scratch, widths,
                rules, links, limit, finds, members,
            )  # fmt: skip
        if column >= 0:
            _split(
                nodes, d, column, status, owner, vectors, matrices, scratch,
                rules, links, limit,
            )  # fmt: skip


@spliced
def _visit(
    node: Node,
    own: FloatArray,
    columns: IntArray,
    terms: IntArray,
    matrices: FloatArray,
    scratch: FloatArray,
    widths: IntArray,
    rules: Rules,
    links: IntArray,
    limit: FloatArray,
    finds: Records,
    members: IntArray,
) -> int:
    """Solve and bound what can be. Return a column to branch on if sizes are left.

    ``own``, ``columns`` and ``terms`` are the node's vectors, owner and status.
    """
    spare = rules.max_terms - node.terms
    if rules.has_blocks and spare < node.free:
        spare = branch.most_columns(terms, widths, spare)
    if rules.has_rivals:
        together = cover.count_groups(links, columns, node.free, scratch)
        spare = together if together < spare else spare
        rules.budget -= node.free**2
    _trim(node, spare, limit)
    low = node.low
    high = node.high
    column = -1
    if not node.has_inverse and (rules.has_blocks or rules.has_links):
        # Without V, a term's rank may be less than its width, so branch on it first.
        column = branch.structured_column(node, columns, widths, links, rules.has_links)
    # The cheap ends come first, then the two bounds, and last "add two", which they may
    # have spared.
    most_added = 1 if column < 0 else 0
    bounds_left = 2 if node.has_inverse else 0
    while node.low <= node.high:
        drops = node.has_inverse and node.high >= node.fixed + node.free - 1
        if drops or node.low <= node.fixed + most_added:
            gram = matrices[U(node.gram)]
            outcome = _solve_end(
                node, drops, gram, own, columns, terms, scratch,
                rules, links, limit, finds, members,
            )  # fmt: skip
            if outcome == _NO_ROOM:  # come here again once the finds are collected
                node.low = low
                node.high = high
            if outcome != _SOLVED:
                return outcome
        elif bounds_left and (rules.has_blocks or node.high > node.fixed + 2):
            bounds_left -= 1
            inverse = matrices[U(node.inverse)]
            floor = bounds.price_columns(node, inverse, own, scratch, bounds_left == 0)
            if rules.has_blocks:
                bounds.cheapest_terms(node, columns, widths, scratch)
            else:
                bounds.cheapest_columns(node, scratch)
            bounds.narrow(node, floor, scratch, limit)
        elif most_added == 1:
            most_added = 2
            bounds_left = 0
        elif column < 0 or node.suspect >= 0:
            has_blocks = rules.has_blocks
            return branch.weightiest_column(node, own, columns, scratch, has_blocks)
        else:
            return column
    return _SOLVED


@spliced
def _solve_end(
    node: Node,
    drops: bool,
    gram: FloatArray,
    own: FloatArray,
    columns: IntArray,
    terms: IntArray,
    scratch: FloatArray,
    rules: Rules,
    links: IntArray,
    limit: FloatArray,
    finds: Records,
    members: IntArray,
) -> int:
    """Solve the highest size if ``drops``, or else the lowest.

    Return a column to branch on if a near dependency prevents that.
    """
    size = node.high if drops else node.low
    find: Find = finds[U(rules.find_count)]
    is_open = drops or ends.may_gain(node, gram, own, scratch, limit[U(size)])
    find.size = size
    find.drops = drops
    # One step before (-1, -1), the subset that changes no column.
    find.first = -2
    find.second = -1
    while is_open and ends.next_find(find, node, gram, own, limit[U(size)]):
        if find.least == -np.inf:
            return find.first
        marks = members[U(rules.find_count)]
        count = ends.mark_members(find, node, columns, terms, links, rules, marks)
        if 0 <= count <= rules.max_terms:
            ends.tighten(find, rules, limit)
            rules.find_count += 1
            if rules.find_count == len(finds):
                return _NO_ROOM
            # Keep this find, and go on from a copy of it in the next place.
            finds[U(rules.find_count)] = find
            find = finds[U(rules.find_count)]
    # Bools count as numbers here, to avoid a branch.
    node.high -= drops
    node.low += not drops
    return _SOLVED


@spliced
def _split(
    nodes: Records,
    d: int,
    column: int,
    status: IntArray,
    owner: IntArray,
    vectors: FloatArray,
    matrices: FloatArray,
    scratch: FloatArray,
    rules: Rules,
    links: IntArray,
    limit: FloatArray,
) -> None:
    """Leave the child that drops the column here, and put the one that fixes it above.

    A column of a term that is already in cannot be dropped, so there the one child
    takes its parent's place. The workspace then needs a level per term, not column.
    """
    node: Node = nodes[U(d)]
    own = vectors[U(d)]
    gram = matrices[U(node.gram)]
    inverse = matrices[U(node.inverse)]
    was = status[U(d), U(owner[U(d), U(column)])]
    k = node.free - 1
    node.free = k
    node.suspect = -1
    branch.take_out_of_vectors(own, owner[U(d)], k, column)
    branch.take_out(gram, k, column, scratch, _G_PIVOTS)
    if node.has_inverse:
        branch.take_out(inverse, k, column, scratch, _V_PIVOTS)
    level = d if was == IN else d + 1
    child: Node = nodes[U(level)]
    if was != IN:
        # Each child keeps the matrix that it leaves alone, and gets a spare for the
        # one that it updates.
        spare_gram = child.gram
        spare_inverse = child.inverse
        nodes[U(level)] = node
        child.gram = spare_gram
        node.inverse = spare_inverse
        child.terms += branch.decide(status, owner, d, k, links, rules)

    if was != OUT and child.fixed < child.high and child.terms <= rules.max_terms:
        new_gram = matrices[U(child.gram)]
        branch.eliminate(gram, new_gram, k, scratch, _G_PIVOTS, own[G_DIAGONAL, U(k)])
        branch.fix(child, own, vectors[U(level)], scratch, _G_PIVOTS)
        rules.depth = level
    elif was == IN:
        node.high = -1
    if was != IN and node.has_inverse:
        # Dropping column k costs bₖ²/Vₖₖ.
        node.rss += own[B, U(k)] ** 2 / own[V_DIAGONAL, U(k)]
        _trim(node, k, limit)
        if node.low <= node.high:
            new_inverse = matrices[U(node.inverse)]
            diagonal = own[V_DIAGONAL, U(k)]
            branch.eliminate(inverse, new_inverse, k, scratch, _V_PIVOTS, diagonal)
            branch.drop(k, own, scratch, _V_PIVOTS)


@inner
def _needs_refactoring(node: Node, vectors: FloatArray, rules: Rules) -> bool:
    """Whether the node has lost digits, or could now have a V, or a far better one."""
    is_worthwhile = node.fixed + node.free < rules.room and node.high - node.fixed > 3
    if node.is_fresh or node.is_stale or not is_worthwhile:
        node.is_fresh = False
        return node.is_stale
    if not node.has_inverse or node.slack < 1e-6:
        return not node.has_inverse
    # GᵢᵢVᵢᵢ is column i's variance inflation, and V's error grows with their sum.
    inflation = 0.0
    for i in range(node.free):
        inflation += vectors[G_DIAGONAL, U(i)] * vectors[V_DIAGONAL, U(i)]
    return 100 * inflation < node.inflation


@inner
def _trim(node: Node, spare: int, limit: FloatArray) -> None:
    """Give up sizes out of reach, and end sizes whose limit the full fit misses."""
    top = node.fixed + (spare if spare < node.free else node.free)
    node.low = node.low if node.low > node.fixed else node.fixed
    node.high = node.high if node.high < top else top
    while node.high >= node.low:
        if bounds.may_improve(node, node.rss, limit[U(node.high)]):
            break
        node.high -= 1
    while node.high >= node.low:
        if bounds.may_improve(node, node.rss, limit[U(node.low)]):
            break
        node.low += 1
