"""A Cholesky factor that gains and loses one column at a time.

For k columns a new factor takes k³/6 steps, and each change here about k². From

    [4 2]   [2 0] [2 1]
    [2 5] = [1 2] [0 2]

losing the first column leaves the row (1, 2), which one rotation turns into (√5, 0).
"""

import math
from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels.subsets.compiling import inner
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_JITTER = 1e-13
"""The share added to each diagonal entry, so that dependent columns have a factor too.

A step then goes very far along their vanishing combination, and the first coefficient
that reaches 0 on the way stops it and leaves.
"""


class Factor(NamedTuple):
    lower: FloatArray
    order: IntArray
    """The column that each row stands for."""
    is_held: BoolArray
    """Which columns have a row."""
    size: IntArray
    """One number: how many rows are in use."""
    cosines: FloatArray
    sines: FloatArray

    @classmethod
    def empty(cls, width: int, capacity: int) -> "Factor":
        return cls(
            lower=np.empty((capacity, capacity)),
            order=np.empty(capacity, dtype=np.int64),
            is_held=np.zeros(width, dtype=bool),
            size=np.zeros(1, dtype=np.int64),
            cosines=np.empty(capacity),
            sines=np.empty(capacity),
        )


@inner
def dot(first: FloatArray, second: FloatArray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


@inner
def subtract(target: FloatArray, times: float, values: FloatArray, count: int) -> None:
    for i in range(count):
        target[i] -= times * values[i]


@inner
def _forward(lower: FloatArray, values: FloatArray, size: int) -> None:
    for i in range(size):
        values[i] = (values[i] - dot(lower[i], values, i)) / lower[i, i]


@inner
def solve(factor: Factor, values: FloatArray) -> None:
    """Overwrite v with the solution of LLᵀx = v."""
    lower = factor.lower
    size = factor.size[0]
    _forward(lower, values, size)
    for i in range(size - 1, -1, -1):
        values[i] /= lower[i, i]
        subtract(values, values[i], lower[i], i)


@inner
def append(factor: Factor, column: int) -> None:
    """Add a column, whose products with the held ones and itself fill the next row."""
    size = factor.size[0]
    row = factor.lower[size]
    _forward(factor.lower, row, size)
    left = max(row[size] - dot(row, row, size), 0.0)
    row[size] = math.sqrt(left + _JITTER * row[size] + 1e-300)
    factor.order[size] = column
    factor.is_held[column] = True
    factor.size[0] = size + 1


@inner
def remove(factor: Factor, place: int) -> None:
    """Delete a row, and rotate pairs of columns until the rest are a triangle again."""
    lower, order, is_held, size, cosines, sines = factor
    is_held[order[place]] = False
    size[0] -= 1
    for i in range(place, size[0]):
        old = lower[i + 1]
        new = lower[i]
        for j in range(place):
            new[j] = old[j]
        carried = old[place]
        for j in range(place, i):
            new[j] = cosines[j] * carried + sines[j] * old[j + 1]
            carried = cosines[j] * old[j + 1] - sines[j] * carried
        new[i] = math.sqrt(carried * carried + old[i + 1] * old[i + 1])
        cosines[i] = carried / new[i]
        sines[i] = old[i + 1] / new[i]
        order[i] = order[i + 1]
