"""Least squares from one small triangle, and the rank rule that the package shares.

If [X y] = QR, then any regression of y on columns of X has the same coefficients and
RSS on the rows of R. So the data are read once, in blocks, and everything after is
independent of n. Here y = 1 + 2x, plus residuals of ±1:

>>> x = np.array([0.0, 0.0, 1.0, 1.0])
>>> y = np.array([0.0, 2.0, 2.0, 4.0])
>>> r = upper(np.column_stack([np.ones(4), x, 3 * x, y]))
>>> fit = factorise(r, np.array([0, 1, 2]), column_norms(r))
>>> fit.columns.tolist()  # 3x is aliased with x
[0, 1]
>>> fit.params.round(6).tolist()
[1.0, 2.0]
>>> fit.nested_rss().round(6).tolist()  # with no column, the intercept, and x too
[24.0, 8.0, 4.0]
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels.gram import plain_triangle
from modelsel_sm.support.arrays import EPS, BoolArray, FloatArray, IntArray, row_blocks
from modelsel_sm.support.threads import in_threads

RANK_TOLERANCE = 1e-13
"""A column is aliased if it and the columns before it, all scaled to unit length, have
a combination with unit coefficients that is shorter than this."""

_LEAST_BY_CHOLESKY = 2**14


@lru_cache(maxsize=64)
def _below_diagonal(size: int) -> BoolArray:
    return np.tri(size, k=-1, dtype=bool)


def upper(matrix: FloatArray) -> FloatArray:
    """Return R from the QR factorisation of a matrix, which may be overwritten."""
    size = min(matrix.shape)
    if matrix.size > 4000:
        # The recursive routine is several times faster on tall blocks.
        panel = min(size, 8 if size < 150 else 32)
        packed = lapack.dgeqrt(panel, matrix, overwrite_a=True)[0]
    else:
        packed = lapack.dgeqrf(matrix, overwrite_a=True)[0] if size else matrix
    # LAPACK packs Q below the diagonal. Only small masks are worth caching.
    r = packed[:size].copy(order="F")
    is_below = _below_diagonal(size) if size < 300 else np.tri(size, k=-1, dtype=bool)
    r[:, :size][is_below] = 0
    return r


def triangle(
    block_of: Callable[[slice], FloatArray],
    shape: tuple[int, int],
    weights: FloatArray | None,
    intercept: bool,
    threads: int = 1,
) -> FloatArray:
    """Reduce a tall matrix of this shape to its triangle, a block of rows at a time.

    ``block_of`` makes a block, which is then overwritten. If the first column is the
    intercept, the others are shifted first. That keeps every digit of ``y + 1e9``.
    """
    nrows, width = shape
    shift = np.zeros(width - 1)

    first, *others = row_blocks(nrows, width - 1, at_least=8 * (width - 1))

    def shifted(rows: slice) -> FloatArray:
        block = block_of(rows)
        if intercept:
            if not rows.start:
                shift[:] = block[:, 1:].sum(axis=0) / len(block)
            block[:, 1:] -= shift
        if weights is not None:
            block *= np.sqrt(weights[rows])[:, None]
        return block

    def products_of(rows: slice) -> FloatArray:
        block = shifted(rows)
        return block.T @ block

    def products() -> Iterator[FloatArray]:
        yield products_of(first)
        yield from in_threads(products_of, others, threads)

    r = _by_cholesky(products()) if nrows * width > _LEAST_BY_CHOLESKY else None
    if r is None:
        r = _by_reflections(map(shifted, [first, *others]))
    r[0, 1:] += r[0, 0] * shift
    return r


def _by_reflections(blocks: Iterable[FloatArray]) -> FloatArray:
    parts = []
    for block in blocks:
        parts.append(upper(block))
        if len(parts) == 16:
            parts = [merged(parts)]
    return merged(parts)


def _by_cholesky(by_block: Iterable[FloatArray]) -> FloatArray | None:
    """Return the triangle at a fraction of the cost, if the columns hardly cancel."""
    products = root = None
    count = 0
    for count, own in enumerate(by_block, 1):
        products = own if products is None else products + own
        # The first block usually tells, and then the others need not be read.
        if count == 1 and (root := plain_triangle(products)) is None:
            return None
    return root if count == 1 or products is None else plain_triangle(products)


def uncondensed(
    matrix: FloatArray, weights: FloatArray | None, intercept: bool
) -> FloatArray:
    """Overwrite a wide matrix with one that serves as its triangle, at far less cost.

    Any matrix with the same XᵀWX does. So this only reflects the intercept into the
    first row, as QR's first step would, which centres the other rows.

    >>> r = uncondensed(np.array([[1.0, 2.0], [1.0, 4.0]]), None, intercept=True)
    >>> (r.T @ r).round(6).tolist(), float(r[1, 0])
    ([[2.0, 6.0], [6.0, 20.0]], 0.0)
    """
    row_weights = np.ones(len(matrix)) if weights is None else weights
    roots = np.sqrt(row_weights)
    if intercept:
        total = row_weights.sum()
        means = row_weights @ matrix / total
        means[0] = 1
        # Householder's reflection subtracts one point, close to the means, from all.
        share = roots[0] / (total**0.5 + roots[0])
        matrix -= means + share * (matrix[0] - means)
        matrix[0] = means * total**0.5 / roots[0]
    if weights is not None:
        matrix *= roots[:, None]
    return matrix


def merged(triangles: Sequence[FloatArray]) -> FloatArray:
    """Return the triangle of all the rows behind some triangles."""
    return triangles[0] if len(triangles) == 1 else upper(np.concatenate(triangles))


def merged_without_each(triangles: Sequence[FloatArray]) -> Iterator[FloatArray]:
    """Yield the triangle of all the rows but those behind each triangle in turn.

    The ones before it and the ones after it are merged once, for all that share them.
    """
    afters = list(accumulate(triangles[:0:-1], lambda rest, own: merged([own, rest])))
    before: list[FloatArray] = []
    for own in triangles[:-1]:
        yield merged([*before, afters.pop()])
        before = [merged([*before, own])]
    yield before[0]


def column_norms(matrix: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def rounding_level(y: FloatArray, weights: FloatArray | None) -> float:
    """Return the length below which a residual of ``y`` is only rounding."""
    centred = y - y.sum() / len(y)

    def sum_of_squares(values: FloatArray) -> float:
        return float(values @ (values if weights is None else weights * values))

    size = sum_of_squares(y)
    spread = sum_of_squares(centred)
    # Storing y rounds it by its size, but fitting it only by its spread.
    from_storing = 16 * EPS * size**0.5
    from_fitting = RANK_TOLERANCE * min(size, spread) ** 0.5
    return max(from_storing + from_fitting, 1e-140)


class Factorisation(NamedTuple):
    """A regression on some columns in order, and so on each of their leading runs."""

    columns: IntArray
    """The columns that are not aliased with earlier ones."""
    is_kept: BoolArray
    """Which of the requested columns those are."""
    inverse: FloatArray
    """The inverse of their triangle: ``X[:, columns] @ inverse`` is orthonormal."""
    effects: FloatArray
    """The response's coefficients in that orthonormal basis."""
    rss: float

    @property
    def params(self) -> FloatArray:
        return self.inverse @ self.effects

    def nested_rss(self) -> FloatArray:
        """Return the RSS at each rank from 0 up."""
        return np.concatenate([[self.rss], self.effects[::-1] ** 2]).cumsum()[::-1]


def _ordered(r: FloatArray, columns: IntArray) -> FloatArray:
    """Return the triangle of some columns in order, and then the response."""
    chosen = r.T[np.concatenate([columns, [-1]])].T
    rows, width = chosen.shape
    if rows == width > 40 and not np.tril(chosen, -1).any():
        return chosen
    root = plain_triangle(chosen.T @ chosen) if rows > max(8 * width, 400) else None
    return upper(chosen) if root is None else root


def independent_rss(r: FloatArray, columns: IntArray) -> float:
    """Return the RSS alone, of columns that are known to be independent."""
    chosen = r.T[np.concatenate([columns, [-1]])].T
    return lapack.dgeqrf(chosen, overwrite_a=True)[0][len(columns), -1] ** 2


def factorise(r: FloatArray, columns: IntArray, norms: FloatArray) -> Factorisation:
    """Regress the last column of ``r`` on others, less those that are aliased.

    ``norms`` has the length of every column.
    """
    scales = norms[columns]
    t = _ordered(r, columns)
    places = np.arange(len(columns))
    rank, inverse = _independent_run(t, scales)
    is_unscreened = len(columns) > 20
    # An aliased column spoils the triangle after it, so delete it and start again.
    while rank < min(len(places), len(t)):
        is_aliased = scales == 0
        if is_unscreened:
            count = min(len(scales), 2 * len(t))
            is_aliased[:count] |= _plainly_aliased(t[:, :count], scales[:count])
            is_unscreened = count < len(scales)
        is_aliased[rank] = True
        others = np.flatnonzero(~is_aliased)
        places = places[others]
        scales = scales[others]
        t = _ordered(t, others)
        rank, inverse = _independent_run(t, scales)
    is_kept = np.zeros(len(columns), dtype=bool)
    is_kept[places[:rank]] = True
    residual = t[rank:, -1]
    rss = float(residual @ residual)
    return Factorisation(columns[is_kept], is_kept, inverse, t[:rank, -1], rss)


def _plainly_aliased(t: FloatArray, scales: FloatArray) -> BoolArray:
    """Find most aliased columns in one pass, to save deleting them one by one.

    A faint ridge gives each its own direction to take up, in place of one that a later
    column needs.
    """
    ridged = upper(np.vstack([t, np.diag(4 * EPS * scales + 1e-300)]))
    return np.abs(ridged.diagonal()) < RANK_TOLERANCE * scales


def _independent_run(t: FloatArray, scales: FloatArray) -> tuple[int, FloatArray]:
    """Count the leading columns that pass the rank rule, and invert their triangle."""
    size = min(len(t), len(scales))
    inverse, singular_at = lapack.dtrtri(t[:size, :size]) if size else (t[:0, :0], 0)
    if singular_at:
        return _independent_run(t, scales[: singular_at - 1])
    # Column j of the inverse is the combination that makes its residual 1 long. It
    # depends only on the columns before, so overflow cannot spoil a kept one.
    scaled = np.einsum("ij,i->ij", inverse, scales[:size])
    passes = np.einsum("ij,ij->j", scaled, scaled) < RANK_TOLERANCE**-2
    size = size if passes.all() else int(passes.argmin())
    return size, inverse[:size, :size]


def orthonormal(r: FloatArray, fit: Factorisation) -> FloatArray:
    """Return ``r[:, fit.columns] @ fit.inverse``, but orthonormal to the last digit."""
    if len(fit.columns) <= 1:
        return r[:, fit.columns] @ fit.inverse
    q, t = np.linalg.qr(r[:, fit.columns])
    return q * np.sign(t.diagonal() * fit.inverse.diagonal())


def projected_off(
    r: FloatArray, fit: Factorisation, columns: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Regress each of some columns on those of a fit.

    Return the coefficients, the residuals' lengths, and the size of all that went into
    each residual, against which the rank rule judges it.
    """
    basis = orthonormal(r, fit)
    values = r[:, columns]
    overlap = basis.T @ values
    slopes = fit.inverse @ overlap
    subtracted = column_norms(slopes * column_norms(r[:, fit.columns])[:, None])
    reach = np.hypot(column_norms(values), subtracted)
    return slopes, column_norms(values - basis @ overlap), reach


def null_directions(r: FloatArray, columns: IntArray, fit: Factorisation) -> FloatArray:
    """Return a vanishing combination of ``columns`` for each that is aliased."""
    aliased = np.flatnonzero(~fit.is_kept)
    directions = np.zeros((len(columns), len(aliased)))
    directions[aliased, np.arange(len(aliased))] = 1
    rank = len(fit.columns)
    if rank and len(aliased):
        t = upper(r.T[np.concatenate([fit.columns, columns[aliased]])].T)
        directions[fit.is_kept] = -lapack.dtrtrs(t[:rank, :rank], t[:rank, rank:])[0]
    return directions


class Chain(NamedTuple):
    """Column sets that are leading runs of one order, and share one factorisation."""

    columns: IntArray
    members: slice
    lengths: list[int]


def chains(column_sets: Sequence[IntArray]) -> list[Chain]:
    """Group neighbours in the list of which each begins with the one before."""
    keys = [columns.tobytes() for columns in column_sets]
    breaks = [i for i in range(1, len(keys)) if not keys[i].startswith(keys[i - 1])]
    groups = []
    for start, stop in pairwise([0, *breaks, len(keys)]):
        if stop:
            lengths = [len(columns) for columns in column_sets[start:stop]]
            groups.append(Chain(column_sets[stop - 1], slice(start, stop), lengths))
    return groups
