"""One subset's regression as a swept Gram matrix, which prices any nearby subset.

Sweeping column k of A = [X y]ᵀ[X y] takes it into the regression, and sweeping it back
takes it out. Either way the other entries become Aᵢⱼ − AᵢₖAₖⱼ/Aₖₖ, and the last is the
RSS. With one column:

    [2   4]    in:  [−½  2]    out again, since 6 − 2²/(−½) = 14
    [4  14]         [ 2  6]

So a move that changes a few columns needs only their rows of A, and the response's.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.local.quadratic import ALIASED
from modelsel_sm.kernels.subsets.compiling import inner
from modelsel_sm.kernels.subsets.workspace import U
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray


class Swept(NamedTuple):
    """Term t has the columns from ``starts[t]`` to ``starts[t + 1]``, of length 1."""

    gram: FloatArray
    starts: IntArray
    matrix: FloatArray
    is_in: BoolArray
    is_swept: BoolArray
    """For each column. One of a term that is in may be aliased, and so not swept."""
    scratch: FloatArray

    @classmethod
    def empty(cls, gram: FloatArray, starts: IntArray) -> "Swept":
        is_in = np.zeros(len(starts) - 1, dtype=bool)
        is_swept = np.zeros(len(gram) - 1, dtype=bool)
        return cls(gram, starts, gram.copy(), is_in, is_swept, np.empty_like(gram))


@inner
def restart(swept: Swept) -> None:
    """Go back to the empty subset, which sheds the rounding error of all the sweeps."""
    for i in range(len(swept.gram)):
        for j in range(len(swept.gram)):
            swept.matrix[U(i), U(j)] = swept.gram[U(i), U(j)]
    for term in range(len(swept.is_in)):
        swept.is_in[U(term)] = False
    for column in range(len(swept.is_swept)):
        swept.is_swept[U(column)] = False


@inner
def move_to(swept: Swept, wanted: BoolArray) -> int:
    """Make some terms the subset, and return the number of sweeps that took."""
    sweeps = 0
    # Columns go out first, so that none is aliased with one that is leaving.
    for is_entering in (False, True):
        for term in range(len(wanted)):
            if wanted[U(term)] != is_entering:
                continue
            swept.is_in[U(term)] = is_entering
            for k in range(swept.starts[U(term)], swept.starts[U(term + 1)]):
                is_aliased = is_entering and not swept.matrix[U(k), U(k)] > ALIASED
                if swept.is_swept[U(k)] != is_entering and not is_aliased:
                    _sweep(swept.matrix, k, is_entering)
                    swept.is_swept[U(k)] = is_entering
                    sweeps += 1
    return sweeps


@inner
def _sweep(matrix: FloatArray, k: int, is_entering: bool) -> None:
    scale = 1 / matrix[U(k), U(k)]
    for i in range(len(matrix)):
        if i != k:
            ratio = matrix[U(k), U(i)] * scale
            _subtract(matrix[U(i)], ratio, matrix[U(k)])
    signed = scale if is_entering else -scale
    for i in range(len(matrix)):
        matrix[U(k), U(i)] *= signed
        matrix[U(i), U(k)] = matrix[U(k), U(i)]
    matrix[U(k), U(k)] = -scale


@inner
def _subtract(row: FloatArray, ratio: float, other: FloatArray) -> None:
    for j in range(len(row)):
        row[U(j)] -= ratio * other[U(j)]


@inner
def try_sweeping(swept: Swept, columns: IntArray, count: int) -> tuple[int, float]:
    """Return the change of rank, and the RSS, if the first so many were swept in turn.

    The response's column is written after them.
    """
    small = swept.scratch
    columns[U(count)] = len(swept.matrix) - 1
    for i in range(count + 1):
        for j in range(i, count + 1):
            small[U(i), U(j)] = swept.matrix[U(columns[U(i)]), U(columns[U(j)])]
    change = 0
    for k in range(count):
        pivot = small[U(k), U(k)]
        is_leaving = swept.is_swept[U(columns[U(k)])]
        if not (is_leaving or pivot > ALIASED):
            continue
        change += -1 if is_leaving else 1
        for i in range(k + 1, count + 1):
            ratio = small[U(k), U(i)] / pivot
            for j in range(i, count + 1):
                small[U(i), U(j)] -= ratio * small[U(k), U(j)]
    return change, small[U(count), U(count)]
