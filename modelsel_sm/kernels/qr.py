"""Least squares from one small triangle, and the rank rule that the whole package shares.

If [X y] = QR, then any regression of y on columns of X has the same coefficients and RSS on the
rows of R. So the data are read once, in blocks, and everything after is independent of n.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.support.arrays import EPS, BoolArray, FloatArray, IntArray, row_blocks

RANK_TOLERANCE = 1e-13
"""A column is aliased if it and the columns before it, all scaled to unit length, have a
combination with unit coefficients that is shorter than this."""


@lru_cache(maxsize=64)
def _below_diagonal(size: int) -> BoolArray:
    return np.tri(size, k=-1, dtype=bool)


def upper(matrix: FloatArray) -> FloatArray:
    """Return R from the QR factorisation of a matrix, which may be overwritten."""
    size = min(matrix.shape)
    if matrix.size > 4000:
        # The recursive routine is several times faster on tall blocks.
        panel = min(size, 8 if size < 150 else 32)
        factored = lapack.dgeqrt(panel, matrix, overwrite_a=True)[0]
    else:
        factored = lapack.dgeqrf(matrix, overwrite_a=True)[0] if size else matrix
    r = factored[:size].copy(order="F")
    r[:, :size][
        _below_diagonal(size) if size < 300 else np.tri(size, k=-1, dtype=bool)
    ] = 0
    return r


def triangle(
    block_of: Callable[[slice], FloatArray],
    shape: tuple[int, int],
    weights: FloatArray | None,
    intercept: bool,
) -> FloatArray:
    """Reduce a tall matrix of this shape to its triangle, a block of rows at a time.

    ``block_of`` makes a block, which is then overwritten. If the first column is the
    intercept, the others are shifted first. That keeps every digit of ``y + 1e9``.
    """
    nrows, width = shape
    shift = None
    parts = []
    for rows in row_blocks(nrows, width - 1, at_least=8 * (width - 1)):
        block = block_of(rows)
        if intercept:
            if shift is None:
                shift = block[:, 1:].sum(axis=0) / len(block)
            block[:, 1:] -= shift
        if weights is not None:
            block *= np.sqrt(weights[rows])[:, None]
        parts.append(upper(block))
        if len(parts) == 16:
            parts = [merged(parts)]
    r = merged(parts)
    if shift is not None:
        r[0, 1:] += r[0, 0] * shift
    return r


def merged(triangles: Sequence[FloatArray]) -> FloatArray:
    """Return the triangle of all the rows behind some triangles."""
    return triangles[0] if len(triangles) == 1 else upper(np.concatenate(triangles))


def column_norms(matrix: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def rounding_level(y: FloatArray, weights: FloatArray | None) -> float:
    """Return the length below which a residual of ``y`` is only rounding."""
    centred = y - y.sum() / len(y)
    size, spread = (
        float(v @ (v if weights is None else weights * v)) for v in (y, centred)
    )
    return max(16 * EPS * size**0.5 + RANK_TOLERANCE * min(size, spread) ** 0.5, 1e-140)


class Factorisation(NamedTuple):
    """A regression on some columns in order, and so on each of their leading runs."""

    columns: IntArray
    """The columns that are not aliased with earlier ones."""
    is_kept: BoolArray
    """Which of the requested columns those are."""
    inverse: FloatArray
    """The inverse of their triangle: ``X[:, columns] @ inverse`` is orthonormal."""
    effects: FloatArray
    rss: float

    @property
    def params(self) -> FloatArray:
        return self.inverse @ self.effects

    def nested_rss(self) -> FloatArray:
        """Return the RSS at each rank from 0 up."""
        return np.concatenate([[self.rss], self.effects[::-1] ** 2]).cumsum()[::-1]


def _ordered(r: FloatArray, columns: IntArray) -> FloatArray:
    return upper(r.T[np.concatenate([columns, [-1]])].T)


def factorise(r: FloatArray, columns: IntArray, norms: FloatArray) -> Factorisation:
    """Regress the last column of ``r`` on others. ``norms`` has the length of every column."""
    scales, t, places = norms[columns], _ordered(r, columns), np.arange(len(columns))
    rank, inverse = _independent_run(t, scales)
    while rank < min(len(places), len(t)):
        is_aliased = scales == 0
        if len(places) == len(columns) > 20:
            is_aliased |= _plainly_aliased(t, scales)
        is_aliased[rank] = True
        others = np.flatnonzero(~is_aliased)
        places, scales, t = places[others], scales[others], _ordered(t, others)
        rank, inverse = _independent_run(t, scales)
    is_kept = np.zeros(len(columns), dtype=bool)
    is_kept[places[:rank]] = True
    residual = t[rank:, -1]
    return Factorisation(
        columns[is_kept], is_kept, inverse, t[:rank, -1], float(residual @ residual)
    )


def _plainly_aliased(t: FloatArray, scales: FloatArray) -> BoolArray:
    """Find most aliased columns in one pass, where deleting them one by one would take many.

    A faint ridge gives each its own direction to take up, in place of one that a later column needs.
    """
    count = min(len(scales), 2 * len(t))
    ridged = upper(
        np.vstack([t[:, :count], np.diag(4 * EPS * scales[:count] + 1e-300)])
    )
    is_aliased = np.zeros(len(scales), dtype=bool)
    is_aliased[:count] = np.abs(ridged.diagonal()) < RANK_TOLERANCE * scales[:count]
    return is_aliased


def _independent_run(t: FloatArray, scales: FloatArray) -> tuple[int, FloatArray]:
    """Count the leading columns that pass the rank rule, and invert their triangle."""
    size = min(len(t), len(scales))
    inverse, singular_at = lapack.dtrtri(t[:size, :size]) if size else (t[:0, :0], 0)
    if singular_at:
        return _independent_run(t, scales[: singular_at - 1])
    # A column's inverse depends only on those before it, so overflow cannot spoil a kept one.
    scaled = np.einsum("ij,i->ij", inverse, scales[:size])
    passes = np.einsum("ij,ij->j", scaled, scaled) < RANK_TOLERANCE**-2
    size = size if passes.all() else int(passes.argmin())
    return size, inverse[:size, :size]


def null_directions(r: FloatArray, columns: IntArray, fit: Factorisation) -> FloatArray:
    """Return one combination of ``columns`` that vanishes on the rows for each aliased column."""
    aliased = np.flatnonzero(~fit.is_kept)
    directions = np.zeros((len(columns), len(aliased)))
    directions[aliased, np.arange(len(aliased))] = 1
    rank = len(fit.columns)
    if rank and len(aliased):
        t = upper(r.T[np.concatenate([fit.columns, columns[aliased]])].T)
        directions[fit.is_kept] = -lapack.dtrtrs(t[:rank, :rank], t[:rank, rank:])[0]
    return directions


class Chain(NamedTuple):
    """Column sets that are all leading runs of one order, so one factorisation fits them all."""

    columns: IntArray
    members: slice
    lengths: list[int]


def chains(column_sets: Sequence[IntArray]) -> list[Chain]:
    """Group neighbours in the list of which each begins with the one before."""
    keys = [columns.tobytes() for columns in column_sets]
    breaks = [i for i in range(1, len(keys)) if not keys[i].startswith(keys[i - 1])]
    return [
        Chain(
            column_sets[stop - 1],
            slice(start, stop),
            list(map(len, column_sets[start:stop])),
        )
        for start, stop in pairwise([0, *breaks, len(keys)])
        if stop
    ]
