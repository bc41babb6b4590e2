"""Newton's method for a deviance plus a penalty on the coefficients.

Each step replaces the deviance by its quadratic and leaves the penalty as it is. Only
that smaller problem differs between ridge, the lasso and splines. For the deviance
(3 − b)² and the penalty 2|b|, it is solved by b = 2, and one step gets there from 0:
the deviance falls from 9 to 1, and the penalty rises to 4.
"""

from typing import NamedTuple, Protocol

from modelsel_sm.kernels.newton import Likelihood, Point, Solution
from modelsel_sm.support.arrays import FloatArray

_MOST_STEPS = 200
_MOST_HALVINGS = 60
_TRUSTED = 1e-7


class Move(NamedTuple):
    """A change in the coefficients, and so in the linear predictor."""

    params: FloatArray
    eta: FloatArray


class Penalised(Protocol):
    """Some columns, with a convex penalty on their coefficients."""

    def penalty(self, params: FloatArray) -> float:
        """Return what is added to the deviance."""

    def move(self, point: Point) -> Move:
        """Minimise the penalty plus Σ curvature·Δη² − 2 Σ score·Δη, or come close."""


def minimise(
    likelihood: Likelihood, problem: Penalised, start: Point, enough: float
) -> Solution:
    """Descend from a valid start, until a step promises to gain under ``enough``."""
    point = start
    penalty = problem.penalty(point.params)
    for steps in range(1, _MOST_STEPS + 1):
        move = problem.move(point)
        _, score, curvature = point.moments
        rise = problem.penalty(point.params + move.params) - penalty
        gain = move.eta.dot(2 * score - curvature * move.eta) - rise
        highest = point.deviance + penalty + enough
        if abs(gain) < _TRUSTED * abs(highest):
            # With counts in the millions, rounding in the deviance hides such a gain.
            highest += _TRUSTED * abs(highest)
        lower = _line_search(likelihood, problem, point, move, highest)
        if lower is None:
            return Solution(point, bool(gain < 1e3 * enough), steps=steps)
        point = lower
        penalty = problem.penalty(point.params)
        if abs(gain) < enough:
            return Solution(point, True, steps=steps)
    return Solution(point, False, steps=_MOST_STEPS)


def _line_search(
    likelihood: Likelihood, problem: Penalised, point: Point, move: Move, highest: float
) -> Point | None:
    """Halve a move until the deviance with its penalty is under ``highest``."""
    change, shift = move
    for _ in range(_MOST_HALVINGS):
        trial = Point.at(likelihood, point.params + change, point.eta + shift)
        if trial.deviance + problem.penalty(trial.params) <= highest:
            return trial
        change = change / 2
        shift = shift / 2
    return None
