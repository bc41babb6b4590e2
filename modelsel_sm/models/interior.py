"""The least deviance of a curve that is astronomically large at some of its rows.

Let y be 1 wherever x is over 100, and let x reach 3000. A polynomial is then free to
grow as it likes out there, so long as it stays positive. Those rows have no weight, and
Newton's method meets each one only by running into it.

So every row that can vanish is held off by a barrier, −2s·ln(1 + t), where t is how far
its predictor has gone in the right direction. The strength s fades each time that the
descent has settled. Whenever the weights have moved so far that the columns cancel, the
caller supplies others with the same span. Only the predictor is carried across.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.families import Family, Response
from modelsel_sm.kernels import penalties, qr
from modelsel_sm.kernels.gram import Gram
from modelsel_sm.kernels.newton import Moments, Point, Solution
from modelsel_sm.models.solver import Fit, Solver
from modelsel_sm.models.walls import ends_of
from modelsel_sm.support.arrays import FloatArray

Recipe = TypeVar("Recipe")

_MOST_STEPS = 300
_MOST_HALVINGS = 60
_MOST_REFINEMENTS = 12
_TOLERANCE = 1e-11
_STRONGEST = 0.1
"""The barrier's first strength, as a share of the deviance of a typical row."""
_FADING = 0.1
_PATIENCE = 20
_FAR = 20.0
"""Past this, a row feels the barrier and not its own deviance."""
_MOST_RETREAT = 0.9
"""The share of its distance that such a row may give up in one step."""
_LEAST_INVERSE_CONDITION = 1e-9


class Reached(NamedTuple, Generic[Recipe]):
    fit: Fit
    recipe: Recipe
    """What makes the columns that the fit's coefficients belong to."""
    centre: FloatArray
    """The predictor behind the strongest barrier: the start for a larger model."""
    eta: FloatArray


class _Equations(Generic[Recipe]):
    """Solves XᵀWX δ = Xᵀs, in columns that are chosen anew when they cancel.

    Each row is divided by its *reach*, 1 + t, so that no square overflows. Weights and
    scores are given for the rows so divided.
    """

    def __init__(
        self, columns_under: Callable[[FloatArray], tuple[Recipe, FloatArray]]
    ) -> None:
        self._columns_under = columns_under
        self._gram: Gram | None = None
        self._reach: FloatArray = np.empty(0)

    def weigh(self, weights: FloatArray, reach: FloatArray) -> bool:
        """Take new weights, and say whether they could be used."""
        if self._gram is not None:
            self._growth = reach / self._reach
            self._gram.approach(weights / self._growth**2)
            if self._factorise(self._gram.products):
                return True
        self.recipe, self._matrix = self._columns_under(np.sqrt(weights) / reach)
        self._matrix /= reach
        self._reach = reach
        self._growth = np.ones(len(reach))
        self._gram = Gram(self._matrix)
        self._gram.renew(weights)
        if not np.isfinite(self._gram.products).all():
            return False
        if not self._factorise(self._gram.products):
            rows = (self._matrix * np.sqrt(weights)).T / self._norms
            ridge = qr.RANK_TOLERANCE * np.eye(len(self._norms))
            self._root = qr.merged([qr.upper(rows), ridge])
        return True

    def _factorise(self, products: FloatArray) -> bool:
        self._norms = np.sqrt(products.diagonal()) + 1e-300
        scaled = products / self._norms / self._norms[:, None]
        self._root, failure = lapack.dpotrf(scaled)
        if failure or not np.isfinite(scaled).all():
            return False
        size = np.abs(scaled).sum(axis=0).max()
        return bool(lapack.dpocon(self._root, size)[0] > _LEAST_INVERSE_CONDITION)

    def solve(self, score: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        """Return δ, the change in the predictor, and the gain that it promises."""
        gradient = self._matrix.dot(score / self._growth) / self._norms
        direction = lapack.dpotrs(self._root, gradient)[0]
        params = direction / self._norms
        return params, params.dot(self._matrix) * self._reach, direction.dot(gradient)


class _Barred:
    """One family's deviance, with the barrier."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        family = solver.family
        low, high = np.sign(ends_of(family))
        is_low = solver.response.y <= family.means[0]
        self.side = solver.objective.may_vanish * np.where(is_low, low, high)
        # A light tail has vanished long before its exponential overflows.
        self._furthest = 700.0 if family.is_convex else 1e100

    def bounded(self, eta: FloatArray) -> FloatArray:
        is_beyond = self.side * eta > self._furthest
        return np.where(is_beyond, self.side * self._furthest, eta)

    def reach(self, eta: FloatArray) -> FloatArray:
        return 1 + np.maximum(self.side * eta, 0)

    def moments(self, eta: FloatArray, strength: float) -> Moments:
        """Return the deviance with the barrier, and its derivatives without."""
        likelihood = self.solver.objective.likelihood
        for wall in self.solver.walls:
            likelihood = penalties.with_barrier(likelihood, *wall, strength)
        deviance, score, curvature = likelihood(self.bounded(eta))
        gone = self.side * eta
        # In the wrong direction the barrier goes on as a line, and so stays convex.
        barrier = np.log1p(np.maximum(gone, 0)).sum() + np.minimum(gone, 0).sum()
        is_seen = gone <= self._furthest
        deviance -= 2 * strength * barrier
        return Moments(deviance, score * is_seen, np.abs(curvature) * is_seen)

    def line_search(
        self, point: Point, shift: FloatArray, gain: float, strength: float
    ) -> Point | None:
        reach = self.reach(point.eta)
        retreat = np.where(reach > _FAR, -self.side * shift / reach, 0).max()
        length = _MOST_RETREAT / max(retreat, _MOST_RETREAT)
        rounding = 1e-14 * (abs(point.deviance) + self.solver.objective.size)
        for _ in range(_MOST_HALVINGS):
            trial = self.at(point.eta + length * shift, strength)
            if trial.deviance <= point.deviance - 1e-4 * length * gain + rounding:
                return trial
            length /= 2
        return None

    def at(self, eta: FloatArray, strength: float) -> Point:
        moments = self.moments(eta, strength)
        return Point(eta[:0], eta, moments, moments.deviance)

    def with_shape_for(self, eta: FloatArray) -> "_Barred":
        family = self.solver.family
        if not family.free_shape:
            return self
        response = self.solver.response
        mean = family.link.mean(self.bounded(eta))
        return _Barred(Solver(family.with_shape_for(response, mean), response))


class Descent(Generic[Recipe]):
    """One model's descent, in the family and on the scale of a fit that is ``near``.

    ``columns_under`` takes the root of each row's weight, and returns columns that are
    well conditioned under those.
    """

    def __init__(
        self,
        response: Response,
        near: Fit,
        columns_under: Callable[[FloatArray], tuple[Recipe, FloatArray]],
    ) -> None:
        self._barred = _Barred(Solver(near.family, response))
        self._equations = _Equations(columns_under)
        self._size = near.deviance + 1e-3 * self._barred.solver.objective.size
        self._strength = _STRONGEST * self._size / len(response)
        self._steps = 0
        self._is_converged = False
        self._centre: FloatArray | None = None

    def run(self, start: FloatArray, share: float = 1.0) -> Reached[Recipe] | None:
        """Descend from a valid predictor, with some share of the usual barrier.

        None means that the columns overflowed, or could not make the predictor.
        """
        self._strength *= share
        with np.errstate(all="ignore"):
            end = self._descend(self._barred.at(start, self._strength))
            found = self._with_params(end)
            if found is None:
                return None
            solution = Solution(found, self._is_converged, True, self._steps)
            fit = self._barred.solver.as_fit(solution)
        centre = end.eta if self._centre is None else self._centre
        return Reached(fit.without_rows(), self._equations.recipe, centre, end.eta)

    def nearest(self, rough: FloatArray) -> FloatArray | None:
        """Rid a predictor of another basis's rounding, unless that spoils its fit."""
        with np.errstate(all="ignore"):
            point = self._barred.at(rough, self._strength)
            projected = self._projected(point)
            if projected is None:
                return None
            moved = self._barred.at(projected[1], self._strength)
        return (
            moved.eta if moved.deviance < point.deviance + 1e-3 * self._size else None
        )

    def _descend(self, point: Point) -> Point:
        unsettled = 0
        while self._steps < _MOST_STEPS and not self._is_converged:
            self._steps += 1
            unsettled += 1
            if unsettled > _PATIENCE:
                # Too faint a barrier lets the curve crawl along the rows, one by one.
                unsettled = 0
                self._strength /= _FADING
                point = self._barred.at(point.eta, self._strength)
            reach = self._barred.reach(point.eta)
            if reach.min() > 2 * _FAR:
                self._is_converged = True  # at a limit of 0
                break
            if not self._equations.weigh(self._weights(point, reach), reach):
                break
            shift, gain = self._step(point, reach)
            if self._has_settled(reach, shift, gain):
                unsettled = 0
                point = self._fade(point, reach)
                # The first step after it fades goes best with the old curvature.
                shift, gain = self._step(point, reach)
            lower = self._barred.line_search(point, shift, gain, self._strength)
            if lower is None:
                break
            point = lower
        return point

    def _weights(self, point: Point, reach: FloatArray) -> FloatArray:
        """Return the curvature with the barrier's, for rows divided by their reach."""
        own = point.moments.curvature * reach * reach
        return own + self._strength * self._barred.solver.objective.may_vanish

    def _step(self, point: Point, reach: FloatArray) -> tuple[FloatArray, float]:
        score = point.moments.score * reach + self._strength * self._barred.side
        return self._equations.solve(score)[1:]

    def _cost(self, reach: FloatArray) -> float:
        """The barrier costs about its strength for each row that it alone holds."""
        return self._strength * max(int(np.count_nonzero(reach > _FAR)), 1)

    def _has_settled(self, reach: FloatArray, shift: FloatArray, gain: float) -> bool:
        """Whether the deviance is within about that cost of its least.

        A small gain does not prove it. A curve may have to double its reach many times
        before the deviance falls, and under true separation it doubles for ever.
        """
        growth = (self._barred.side * shift / reach)[reach > _FAR]
        is_steady = np.abs(growth).max(initial=0) < 0.5
        return bool(is_steady and gain < 2 * self._cost(reach))

    def _fade(self, point: Point, reach: FloatArray) -> Point:
        """Weaken the barrier, and bring any free shape up to date."""
        if self._centre is None:
            self._centre = point.eta
        before = self._barred.solver.family
        self._barred = self._barred.with_shape_for(point.eta)
        if self._cost(reach) < _TOLERANCE * self._size:
            self._is_converged = _is_like(before, self._barred.solver.family)
        else:
            self._strength *= _FADING
        return self._barred.at(point.eta, self._strength)

    def _projected(self, point: Point) -> tuple[FloatArray, FloatArray] | None:
        """Return the coefficients that come closest to a predictor, and their own."""
        reach = self._barred.reach(point.eta)
        weights = self._weights(point, reach)
        if not self._equations.weigh(weights, reach):
            return None
        changes = []
        eta = self._barred.solver.response.offset
        for _ in range(_MOST_REFINEMENTS):
            target = weights * ((point.eta - eta) / reach)
            change, shift, gain = self._equations.solve(target)
            changes.append(change)
            eta = eta + shift
            if gain < 1e-18 * self._size:
                break
        return np.sum(changes, axis=0), eta

    def _with_params(self, end: Point) -> Point | None:
        """Find the coefficients of a predictor, which proves that it is in the span."""
        projected = self._projected(end)
        if projected is None:
            return None
        params, eta = projected
        likelihood = self._barred.solver.objective.likelihood
        found = Point.at(likelihood, params, self._barred.bounded(eta))
        expected = likelihood(self._barred.bounded(end.eta)).deviance
        return found if abs(found.deviance - expected) < 1e-8 * self._size else None


def _is_like(family: Family, other: Family) -> bool:
    own, others = [list(one.free_shape.values()) for one in (family, other)]
    return np.allclose(own, others, rtol=1e-6, atol=0)
