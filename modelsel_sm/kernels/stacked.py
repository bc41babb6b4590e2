"""Newton's method for many small models at once, each on some of the same parameters.

One small fit spends its time in Python, and not in arithmetic. So here each step is
taken by thousands of models together. Each has its slopes and curvatures for *all* the
parameters, since those come from one matrix product, and solves only for its own:

    curvatures       own parameters    solves with
    [4      ]
    [1  5   ]        0 and 2           [4   ]
    [2  3  6]                          [2  6]

A symmetric matrix is *packed* as the rows of its lower triangle: 4, 1, 5, 2, 3, 6.

This is only for easy fits. Any that is aliased, separated or slow is left *unsettled*,
for ``newton``.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_MOST_STEPS = 20
_LEAST_PIVOT = 1e-8
"""A column with less of its square left by the others would cost half the digits."""
_LEAST_GAIN = 1e-6
"""In mean deviances of a row. The last step leaves an error of about its square."""
_SHORT = 1e-2
"""Under separation every step moves some row further than this."""


class Points(NamedTuple):
    """Each model's parameters, its deviance, and two derivatives of half of that."""

    params: FloatArray
    deviance: FloatArray
    score: FloatArray
    curvature: FloatArray
    """Packed."""

    def take(self, models: IntArray | BoolArray) -> "Points":
        return Points(*(part[models] for part in self))

    def put(self, models: IntArray, points: "Points") -> None:
        for part, values in zip(self, points, strict=True):
            part[models] = values


class Problem(NamedTuple):
    evaluate: Callable[[FloatArray], Points]
    reach: FloatArray
    """How far a unit step in each parameter can move a row that might run away."""
    nobs: int
    has_shape: bool
    """Whether the last parameter is one in which the deviance may not be convex."""


class Minima(NamedTuple):
    params: FloatArray
    deviance: FloatArray
    """Infinite where a model is not settled."""


@lru_cache(maxsize=8)
def _packed_places(size: int) -> IntArray:
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), dtype=int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places


def packed_products(vectors: FloatArray) -> FloatArray:
    """Multiply each pair of rows, in the order of a packed matrix.

    >>> packed_products(np.array([2.0, 3.0])).tolist()
    [4.0, 6.0, 9.0]
    """
    rows, columns = np.tril_indices(len(vectors))
    return vectors[rows] * vectors[columns]


class Roots:
    """The Cholesky root of each model's own part of its packed matrix.

    Models are the last axis, so each operation runs along all of them. One with fewer
    parameters than the largest is padded with rows of the identity.

    >>> packed = np.array([[4.0, 1.0, 5.0, 2.0, 3.0, 6.0]])
    >>> roots = Roots(packed, np.array([[True, False, True]]))
    >>> roots.solve(np.array([[8.0, 9.0, 14.0]])).round(9).tolist()
    [[1.0, 0.0, 2.0]]
    """

    def __init__(self, packed: FloatArray, is_used: BoolArray) -> None:
        count, self._width = is_used.shape
        sizes = np.count_nonzero(is_used, axis=1)
        size = int(sizes.max(initial=0))
        self._own = np.argsort(~is_used, axis=1, kind="stable")[:, :size].T.copy()
        self._is_real = np.arange(size)[:, None] < sizes
        self._models = np.arange(count)
        self._lower = np.zeros((size, size, count))
        self.is_sound = np.ones(count, dtype=bool)
        self._factorise(packed)

    def _factorise(self, packed: FloatArray) -> None:
        lower = self._lower
        own = self._own
        # Each model's parameters are in order, so these pairs are below the diagonal.
        row_starts = own * (own + 1) // 2 + self._models * packed.shape[1]
        for j in range(len(lower)):
            column = packed.take(row_starts[j:] + own[j])
            if not self._is_real[-1].all():
                column *= self._is_real[j:]
                column[0] += ~self._is_real[j]
            square = column[0].copy()
            column -= np.einsum("ikm,km->im", lower[j:, :j], lower[j, :j])
            self.is_sound &= column[0] > _LEAST_PIVOT * square
            np.divide(column, np.sqrt(column[0]), out=lower[j:, j])

    def solve(self, targets: FloatArray) -> FloatArray:
        """Solve each model's equations, with zeros for the parameters that it lacks."""
        lower = self._lower
        values = targets[self._models, self._own] * self._is_real
        for j in range(len(lower)):
            values[j] -= np.einsum("km,km->m", lower[j, :j], values[:j])
            values[j] /= lower[j, j]
        for j in reversed(range(len(lower))):
            values[j] -= np.einsum("km,km->m", lower[j + 1 :, j], values[j + 1 :])
            values[j] /= lower[j, j]
        solutions = np.zeros_like(targets)
        solutions[self._models, self._own] = values
        return solutions

    def inverses(self) -> FloatArray:
        """Return each model's inverse, packed, with zeros for what it lacks."""
        lower = self._lower
        size = len(lower)
        # With A = LLᵀ and U = L⁻¹, which is found a row at a time, A⁻¹ = UᵀU.
        root = np.zeros_like(lower)
        for j in range(size):
            root[j, :j] = -np.einsum("km,kim->im", lower[j, :j], root[:j, :j])
            root[j, j] = self._is_real[j]
            root[j] /= lower[j, j]
        places = _packed_places(self._width)
        packed = np.zeros((len(self._models), places.max(initial=-1) + 1))
        for j in range(size):
            row = np.einsum("km,kim->im", root[j:, j], root[j:, : j + 1])
            packed[self._models, places[self._own[j], self._own[: j + 1]]] = row
        return packed


def minimise(problem: Problem, starts: Points, is_used: BoolArray) -> Minima:
    """Descend from each start, over the marked parameters.

    Each settled model's last point replaces its start, for larger models to start from.
    """
    minima = Minima(np.zeros(is_used.shape), np.full(len(is_used), np.inf))
    models = np.arange(len(is_used))
    points = starts
    lengths = np.ones(len(models))
    for _ in range(_MOST_STEPS):
        roots = Roots(points.curvature, is_used[models])
        if problem.has_shape and not roots.is_sound.all():
            # Far from the minimum, the shape steps as if it did not affect the others.
            points.curvature[~roots.is_sound, -is_used.shape[1] : -1] = 0
            roots = Roots(points.curvature, is_used[models])
        steps = roots.solve(points.score)
        gains = np.einsum("mi,mi->m", steps, points.score)
        is_done = roots.is_sound & (
            gains < _LEAST_GAIN * points.deviance / problem.nobs
        )
        is_done &= np.abs(steps) @ problem.reach < _SHORT
        done = models[is_done]
        minima.params[done] = (points.params + steps)[is_done]
        minima.deviance[done] = (points.deviance - gains)[is_done]
        if points is not starts:
            starts.put(done, points.take(is_done))

        going = np.flatnonzero(roots.is_sound & ~is_done)
        if not len(going):
            break
        models = models[going]
        lengths = lengths[going]
        trials = problem.evaluate(
            points.params[going] + lengths[:, None] * steps[going]
        )
        # A model that overshot stays where it was, and tries a shorter step.
        is_lower = trials.deviance <= points.deviance[going] * (1 + 1e-12)
        trials.put(np.flatnonzero(~is_lower), points.take(going[~is_lower]))
        lengths = np.where(is_lower, 1, lengths / 3)
        points = trials
    return minima
