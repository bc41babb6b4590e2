"""Choose a column to branch on, and make the two children."""

from typing import Any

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
from modelsel_sm.kernels.subsets.stack import (
    AMPLITUDE,
    FREE,
    G_DIAGONAL,
    IN,
    NOISE,
    OUT,
    V_DIAGONAL,
    VECTORS,
    B,
    C,
    U,
)

_LOST_DIGITS = 1e5 * NOISE
_SCORE, _TERM_SCORE = range(2)


@inner
def count_widths(node: Any, owner: Any, status: Any, widths: Any) -> int:
    """Count each term's columns. Return a column whose term is already decided, or -1."""
    decided = -1
    for i in range(node.free):
        widths[U(owner[U(i)])] = 0
    for i in range(node.free):
        widths[U(owner[U(i)])] += 1
        if status[U(owner[U(i)])] != FREE:
            decided = i
    return decided


@inner
def most_columns(status: Any, widths: Any, terms: int) -> int:
    """Return the most columns that so many more terms can add."""
    columns, width, wider = 0, 0, 1
    while wider:
        wider = 0
        for term in range(len(status)):
            wider += status[U(term)] == FREE and widths[U(term)] > width
        columns += wider if wider < terms else terms
        width += 1
    return columns


@inner
def structured_column(
    node: Any, owner: Any, widths: Any, needs: Any, has_links: bool
) -> int:
    """Find a column of a term that has several, or that another free term needs."""
    for i in range(node.free):
        for j in range(node.free if has_links else 0):
            if needs[U(owner[U(j)]), U(owner[U(i)])]:
                return i
        if widths[U(owner[U(i)])] > 1:
            return i
    return -1


@inner
def weightiest_column(
    node: Any, vectors: Any, owner: Any, scratch: Any, has_blocks: bool
) -> int:
    """Pick a column of a near dependency, or else of the term with the largest |bc|."""
    k = node.free
    for j in range(0, k, LANES):
        c = load(vectors, C, j)
        b = (
            load(vectors, B, j)
            if node.has_inverse
            else c / load(vectors, G_DIAGONAL, j)
        )
        store(scratch, _SCORE, j, size(b * c))
    for i in range(k if has_blocks else 0):
        scratch[_TERM_SCORE, U(owner[U(i)])] = 0.0
    for i in range(k if has_blocks else 0):
        scratch[_TERM_SCORE, U(owner[U(i)])] += scratch[_SCORE, U(i)]
    best, column = -1.0, 0
    for i in range(k):
        if owner[U(i)] == node.suspect:
            return i
        score = (
            scratch[_TERM_SCORE, U(owner[U(i)])]
            if has_blocks
            else scratch[_SCORE, U(i)]
        )
        best, column = (score, i) if score > best else (best, column)
    return column


@inner
def take_out(matrix: Any, k: int, column: int, pivots: Any, row: int) -> None:
    """Copy a column to ``pivots[row]``, and move row and column k into its place."""
    for j in range(0, k, LANES):
        here = places() + each(j)
        pivot = if_less(
            size(here - each(column)),
            each(0.5),
            each(matrix[U(column), U(k)]),
            load(matrix, column, j),
        )
        store(pivots, row, j, if_less(here, each(k), pivot, each(0.0)))
        store(matrix, column, j, load(matrix, k, j))
    for i in range(k):
        matrix[U(i), U(column)] = matrix[U(i), U(k)]
    matrix[U(column), U(column)] = matrix[U(k), U(k)]


@inner
def take_out_of_vectors(vectors: Any, owner: Any, k: int, column: int) -> None:
    """Swap a column's entries with those at k."""
    last, j = U(k), U(column)
    owner[j], owner[last] = owner[last], owner[j]
    for row in range(VECTORS):
        vectors[U(row), j], vectors[U(row), last] = (
            vectors[U(row), last],
            vectors[U(row), j],
        )


@inner
def eliminate(
    source: Any, target: Any, k: int, pivots: Any, row: int, diagonal: float
) -> None:
    """Write the Schur complement of the column that was taken out."""
    scale = 1 / diagonal
    for i in range(k):
        ratio = each(pivots[U(row), U(i)] * scale)
        for j in range(0, k, LANES):
            store(target, i, j, load(source, i, j) - ratio * load(pivots, row, j))


@inner
def fix(child: Any, old: Any, new: Any, pivots: Any, row: int) -> None:
    """Give the child that has the column in its vectors and its totals."""
    k, lost = child.free, each(0.0)
    scale, c, amplitude = 1 / old[G_DIAGONAL, U(k)], old[C, U(k)], old[AMPLITUDE, U(k)]
    for j in range(0, k, LANES):
        ratios = load(pivots, row, j) * each(scale)
        grown = load(old, AMPLITUDE, j) + size(ratios) * each(amplitude)
        diagonal = load(old, G_DIAGONAL, j) - ratios * load(pivots, row, j)
        store(new, C, j, load(old, C, j) - ratios * each(c))
        store(new, AMPLITUDE, j, grown)
        store(new, G_DIAGONAL, j, diagonal)
        store(new, B, j, load(old, B, j))
        store(new, V_DIAGONAL, j, load(old, V_DIAGONAL, j))
        is_lost = if_less(
            diagonal, each(_LOST_DIGITS) * grown * grown, each(1.0), each(0.0)
        )
        lost = lost + if_less(places(), each(k - j), is_lost, each(0.0))
    child.fixed += 1
    child.yy -= c * c * scale
    child.y_amplitude += abs(c * scale) * amplitude
    child.is_stale = total(lost) > 0 or child.yy < _LOST_DIGITS * child.y_amplitude**2


@inner
def drop(k: int, vectors: Any, pivots: Any, row: int) -> None:
    """Update the coefficients and V's diagonal for the loss of the column."""
    scale, b = each(1 / vectors[V_DIAGONAL, U(k)]), each(vectors[B, U(k)])
    for j in range(0, k, LANES):
        ratios = load(pivots, row, j) * scale
        store(vectors, B, j, load(vectors, B, j) - ratios * b)
        store(
            vectors,
            V_DIAGONAL,
            j,
            load(vectors, V_DIAGONAL, j) - ratios * load(pivots, row, j),
        )


@inner
def decide(status: Any, owner: Any, d: int, k: int, needs: Any, has_links: bool) -> int:
    """Put column k's term out at depth d, and in above. Return how many terms that brings in."""
    term, entered = owner[U(d), U(k)], 0
    for i in range(k):
        owner[U(d + 1), U(i)] = owner[U(d), U(i)]
    for other in range(status.shape[1]):
        status[U(d + 1), U(other)] = status[U(d), U(other)]
    for other in range(
        0 if has_links else term, status.shape[1] if has_links else term + 1
    ):
        if other == term or needs[U(term), U(other)]:
            entered += status[U(d), U(other)] != IN
            status[U(d + 1), U(other)] = IN
        if other == term or needs[U(other), U(term)]:
            status[U(d), U(other)] = OUT
    return entered
