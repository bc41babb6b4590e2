"""Newton's method one step at a time, from a start that is nearly right.

A search has a close start for each move, and wants only the best move's fit. Say that
one has a deviance of 103 at its start, where a step would gain 0.2. By ``duality`` it
cannot go far below 102.8, so if another has reached 101 it takes no second step.

None of the safeguards of ``newton.minimise`` are here, since on a small sample they
cost more than the arithmetic. A descent that would need any of them is *lost*, and its
model has to be fitted there.
"""

import math

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels.columns import Step
from modelsel_sm.kernels.duality import longest_of, most_gained
from modelsel_sm.kernels.gram import weighted_products
from modelsel_sm.kernels.newton import SHORT, Objective, Point, least_gain, stepped
from modelsel_sm.support.arrays import FloatArray

_MOST_STEPS = 8


class Descent:
    """``matrix`` has a row for each column, and those can make ``eta − offset``."""

    point: Point
    """Once it has converged, the fit."""
    products: FloatArray
    """XᵀWX before the last step."""

    def __init__(
        self,
        objective: Objective,
        matrix: FloatArray,
        eta: FloatArray,
        offset: FloatArray,
    ) -> None:
        self.steps = 0
        self.is_converged = False
        self._objective = objective
        self._matrix = matrix
        self._eta = eta
        self._offset = offset
        self._params = np.zeros(len(matrix))
        self._deviance = math.inf

    def advance(self) -> float | None:
        """Take a step. Return a bound on the least deviance, or None if it is lost."""
        here = Point.at(self._objective.likelihood, self._params, self._eta)
        if not here.deviance < self._deviance or self.steps == _MOST_STEPS:
            return None
        step = self._step_from(here)
        if step is None:
            return None
        self.steps += 1
        longest = longest_of(step.eta)
        if longest < SHORT and step.gain < least_gain(self._objective, here):
            self.is_converged = True
            self.point = stepped(here, step)
        self._params = here.params + step.params
        self._eta = here.eta + step.eta
        self._deviance = here.deviance * (1 + 1e-12)
        return here.deviance - most_gained(step.gain, longest)

    def _step_from(self, here: Point) -> Step | None:
        _, score, curvature = here.moments
        matrix = self._matrix
        # The start has no coefficients yet, so the first step must also make those.
        unmade = None if self.steps else here.eta - self._offset
        target = score if unmade is None else score + curvature * unmade
        self.products = weighted_products(matrix, curvature)
        _, change, failure = lapack.dposv(self.products, matrix.dot(target))
        if failure:
            return None
        shift = change.dot(matrix)
        if unmade is not None:
            shift -= unmade
        return Step(change, shift, float(score.dot(shift)), True)
