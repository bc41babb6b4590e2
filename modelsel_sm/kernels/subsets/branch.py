"""Choose a column to branch on, and make the two children.

The column is swapped to the last place, k, and then eliminated from G for the child
that fixes it, or from V for the child that drops it:

    fix:   G ← G − ggᵀ/Gₖₖ    c ← c − g·cₖ/Gₖₖ    yy ← yy − cₖ²/Gₖₖ
    drop:  V ← V − vvᵀ/Vₖₖ    b ← b − v·bₖ/Vₖₖ    rss ← rss + bₖ²/Vₖₖ

Here g and v, the *pivots*, are column k of G and of V. With G = [[1, ½], [½, 1]],
c = (2, 3) and yy = 20, fixing the second column leaves G = ¾, c = ½ and yy = 11.
"""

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
    AMPLITUDE,
    FREE,
    G_DIAGONAL,
    IN,
    NEEDS,
    NOISE,
    OUT,
    RIVAL,
    V_DIAGONAL,
    VECTORS,
    B,
    C,
    Node,
    Rules,
    U,
)
from modelsel_sm.support.arrays import FloatArray, IntArray

_LOST_DIGITS = 1e5 * NOISE

# Rows of the scratch matrix.
_SCORE, _TERM_SCORE = range(2)


@inner
def count_widths(
    node: Node, owner: IntArray, status: IntArray, widths: IntArray
) -> int:
    """Count each term's columns. Return a column of a decided term, or -1."""
    decided = -1
    for i in range(node.free):
        widths[U(owner[U(i)])] = 0
    for i in range(node.free):
        widths[U(owner[U(i)])] += 1
        if status[U(owner[U(i)])] != FREE:
            decided = i
    return decided


@inner
def most_columns(status: IntArray, widths: IntArray, terms: int) -> int:
    """Return the most columns that so many more terms can add."""
    # Count in layers: the terms with a first column, those with a second, and so on.
    columns = 0
    width = 0
    wider = 1
    while wider:
        wider = 0
        for term in range(len(status)):
            # A bool counts as a number here, to avoid a branch.
            wider += status[U(term)] == FREE and widths[U(term)] > width
        columns += wider if wider < terms else terms
        width += 1
    return columns


@inner
def structured_column(
    node: Node, owner: IntArray, widths: IntArray, links: IntArray, has_links: bool
) -> int:
    """Find a column of a term that has several, or that another free term needs."""
    for i in range(node.free):
        for j in range(node.free if has_links else 0):
            if links[U(owner[U(j)]), U(owner[U(i)])] == NEEDS:
                return i
        if widths[U(owner[U(i)])] > 1:
            return i
    return -1


@inner
def weightiest_column(
    node: Node,
    vectors: FloatArray,
    owner: IntArray,
    scratch: FloatArray,
    has_blocks: bool,
) -> int:
    """Pick a column of a near dependency, or else of the term with the largest |bc|.

    The products bⱼcⱼ sum to the fall in the RSS, so they share it out among columns.
    """
    k = node.free
    for j in range(0, k, LANES):
        c = load(vectors, C, j)
        if node.has_inverse:
            b = load(vectors, B, j)
        else:
            b = c / load(vectors, G_DIAGONAL, j)
        store(scratch, _SCORE, j, magnitude(b * c))
    for i in range(k if has_blocks else 0):
        scratch[_TERM_SCORE, U(owner[U(i)])] = 0.0
    for i in range(k if has_blocks else 0):
        scratch[_TERM_SCORE, U(owner[U(i)])] += scratch[_SCORE, U(i)]
    best = -1.0
    column = 0
    for i in range(k):
        if owner[U(i)] == node.suspect:
            return i
        if has_blocks:
            score = scratch[_TERM_SCORE, U(owner[U(i)])]
        else:
            score = scratch[_SCORE, U(i)]
        if score > best:
            best = score
            column = i
    return column


@inner
def take_out(
    matrix: FloatArray, k: int, column: int, pivots: FloatArray, row: int
) -> None:
    """Copy a column to ``pivots[row]``, and move row and column k into its place."""
    for j in range(0, k, LANES):
        here = places() + each(j)
        # Entry k takes the place of the diagonal, as it does in the vectors.
        distance = magnitude(here - each(column))
        moved = each(matrix[U(column), U(k)])
        pivot = if_less(distance, each(0.5), moved, load(matrix, column, j))
        store(pivots, row, j, if_less(here, each(k), pivot, each(0.0)))
        store(matrix, column, j, load(matrix, k, j))
    for i in range(k):
        matrix[U(i), U(column)] = matrix[U(i), U(k)]
    matrix[U(column), U(column)] = matrix[U(k), U(k)]


@inner
def take_out_of_vectors(
    vectors: FloatArray, owner: IntArray, k: int, column: int
) -> None:
    """Swap a column's entries with those at k."""
    last = U(k)
    j = U(column)
    owner[j], owner[last] = owner[last], owner[j]
    for row in range(VECTORS):
        moved = vectors[U(row), last]
        taken = vectors[U(row), j]
        vectors[U(row), j] = moved
        vectors[U(row), last] = taken


@inner
def eliminate(
    old: FloatArray,
    new: FloatArray,
    k: int,
    pivots: FloatArray,
    row: int,
    diagonal: float,
) -> None:
    """Write the Schur complement old − ppᵀ/diagonal, where p is ``pivots[row]``."""
    scale = 1 / diagonal
    for i in range(k):
        ratio = each(pivots[U(row), U(i)] * scale)
        for j in range(0, k, LANES):
            store(new, i, j, load(old, i, j) - ratio * load(pivots, row, j))


@inner
def fix(
    child: Node, old: FloatArray, new: FloatArray, pivots: FloatArray, row: int
) -> None:
    """Give the child that has the column in its vectors and its totals."""
    k = child.free
    lost = each(0.0)
    scale = 1 / old[G_DIAGONAL, U(k)]
    c = old[C, U(k)]
    amplitude = old[AMPLITUDE, U(k)]
    for j in range(0, k, LANES):
        ratios = load(pivots, row, j) * each(scale)
        grown = load(old, AMPLITUDE, j) + magnitude(ratios) * each(amplitude)
        diagonal = load(old, G_DIAGONAL, j) - ratios * load(pivots, row, j)
        store(new, C, j, load(old, C, j) - ratios * each(c))
        store(new, AMPLITUDE, j, grown)
        store(new, G_DIAGONAL, j, diagonal)
        store(new, B, j, load(old, B, j))
        store(new, V_DIAGONAL, j, load(old, V_DIAGONAL, j))
        # A diagonal that has shrunk to near its own error has few digits left.
        too_small = each(_LOST_DIGITS) * grown * grown
        is_lost = if_less(diagonal, too_small, each(1.0), each(0.0))
        lost = lost + if_less(places(), each(k - j), is_lost, each(0.0))
    child.fixed += 1
    child.yy -= c * c * scale
    child.y_amplitude += abs(c * scale) * amplitude
    child.is_stale = total(lost) > 0 or child.yy < _LOST_DIGITS * child.y_amplitude**2


@inner
def drop(k: int, vectors: FloatArray, pivots: FloatArray, row: int) -> None:
    """Update the coefficients and V's diagonal for the loss of the column."""
    scale = each(1 / vectors[V_DIAGONAL, U(k)])
    b = each(vectors[B, U(k)])
    for j in range(0, k, LANES):
        ratios = load(pivots, row, j) * scale
        store(vectors, B, j, load(vectors, B, j) - ratios * b)
        diagonal = load(vectors, V_DIAGONAL, j) - ratios * load(pivots, row, j)
        store(vectors, V_DIAGONAL, j, diagonal)


@inner
def decide(
    status: IntArray, owner: IntArray, d: int, k: int, links: IntArray, rules: Rules
) -> int:
    """Put column k's term out at depth d, and in above. Count the terms that enter.

    Those that it needs come in with it, and those that need it go out with it. Where it
    is in, its rivals are out.
    """
    term = owner[U(d), U(k)]
    entered = 0
    for i in range(k):
        owner[U(d + 1), U(i)] = owner[U(d), U(i)]
    for other in range(status.shape[1]):
        status[U(d + 1), U(other)] = status[U(d), U(other)]
    has_links = rules.has_links or rules.has_rivals
    start = 0 if has_links else term
    stop = status.shape[1] if has_links else term + 1
    for other in range(start, stop):
        if other == term or links[U(term), U(other)] == NEEDS:
            if status[U(d), U(other)] != IN:
                entered += 1
            status[U(d + 1), U(other)] = IN
        if other == term or links[U(other), U(term)] == NEEDS:
            status[U(d), U(other)] = OUT
        if links[U(term), U(other)] == RIVAL:
            status[U(d + 1), U(other)] = OUT
    return entered
