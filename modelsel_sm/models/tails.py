"""Fit ever more columns to very many rows, of which a few make all the trouble.

Take a polynomial of degree 50 on 100,000 normal values. It can nearly separate the few
dozen rows furthest out, so its descent takes many steps, each of them by QR. Meanwhile
the other rows hardly move, and their deviance is all but quadratic.

So that quadratic stands in for the bulk, as one row for each column, and the descent
runs on those and on the tails alone. The quadratic is then made anew where the descent
ended, until the bulk stays put. By then the whole deviance is at its least. Wherever
that fails the answer is None, and the caller descends on all the rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels import newton, penalties
from modelsel_sm.kernels.gram import Gram
from modelsel_sm.kernels.newton import Moments, Objective, Point, Solution
from modelsel_sm.kernels.split import Split, StandIn
from modelsel_sm.models.solver import Fit, Solver
from modelsel_sm.support.arrays import BoolArray, FloatArray

_MOST_ROUNDS = 30
_MOST_HALVINGS = 20
_LONGEST_LAST_MOVE = 1e-3


class _Place(NamedTuple):
    params: FloatArray
    coordinates: FloatArray
    """The bulk's linear predictor, less its offset, in the orthonormal basis."""
    tail_eta: FloatArray

    def halfway_to(self, other: "_Place") -> "_Place":
        return _Place(*((a + b) / 2 for a, b in zip(self, other, strict=True)))

    def widened(self, width: int) -> "_Place":
        zeros = np.zeros(width - len(self.params))
        params = np.concatenate([self.params, zeros])
        return _Place(params, np.concatenate([self.coordinates, zeros]), self.tail_eta)


class _Quadratic:
    """The bulk's deviance near some coordinates, as that of the rows that stand in."""

    def __init__(
        self,
        stand_in: StandIn,
        coordinates: FloatArray,
        deviance: float,
        gradient: FloatArray,
    ) -> None:
        self.stand_in = stand_in
        self._coordinates = coordinates
        self._centre = stand_in.root @ coordinates
        self._deviance = deviance
        self._score = lapack.dtrtrs(stand_in.root, gradient, trans=1)[0]

    def beside(self, tails: Objective) -> Objective:
        """Return the objective of the rows that stand in, and then of the tails."""
        count = len(self._centre)
        weights = self.stand_in.weights

        def rises(eta: FloatArray) -> FloatArray:
            shift = eta[:count] - self._centre
            return shift * (weights * shift - 2 * self._score)

        def likelihood(eta: FloatArray) -> Moments:
            deviance, score, curvature = tails.likelihood(eta[count:])
            own_score = self._score - weights * (eta[:count] - self._centre)
            return Moments(
                deviance + self._deviance + float(rises(eta).sum()),
                np.concatenate([own_score, score]),
                np.concatenate([weights, curvature]),
            )

        def row_deviances(eta: FloatArray) -> FloatArray:
            own = self._deviance / count + rises(eta)
            return np.concatenate([own, tails.row_deviances(eta[count:])])

        may_vanish = np.concatenate([np.zeros(count, dtype=bool), tails.may_vanish])
        return tails._replace(
            likelihood=likelihood, row_deviances=row_deviances, may_vanish=may_vanish
        )

    def minimise(self, objective: Objective, start: _Place) -> tuple[Solution, _Place]:
        root = self.stand_in.root
        eta = np.concatenate([root @ start.coordinates, start.tail_eta])
        point = Point.at(objective.likelihood, start.params, eta)
        solution = newton.minimise(objective, self.stand_in.columns, point)
        own, tail_eta = np.split(solution.point.eta, [len(root)])
        coordinates = lapack.dtrtrs(root, own)[0]
        return solution, _Place(solution.point.params, coordinates, tail_eta)

    def distance_to(self, place: _Place) -> float:
        """Return how far the bulk has moved, in units of the deviance."""
        shift = self.stand_in.root @ (place.coordinates - self._coordinates)
        return float(self.stand_in.weights @ shift**2)


def _has_settled(distances: list[float], enough: float) -> bool:
    """Whether the last move was far below the tolerance, or the last two within it."""
    is_steady = len(distances) > 1 and max(distances[-2:]) < enough
    return is_steady or distances[-1] < 1e-3 * enough


class TailSolver:
    """Fits the leading columns of a split, for a convex deviance with no walls."""

    def __init__(self, solver: Solver, split: Split, is_tail: BoolArray) -> None:
        self._solver = solver
        self._split = split
        self._is_tail = is_tail
        response = solver.response
        self._bulk = Solver(solver.family, response.take(np.flatnonzero(~is_tail)))
        self._tails = Solver(solver.family, response.take(np.flatnonzero(is_tail)))
        self._objective = self._tails.objective._replace(
            size=solver.objective.size, negligible=solver.objective.negligible
        )
        self._gram = Gram(split.q[:0])
        self._last: tuple[_Place, Point] | None = None

    def _place_of(self, params: FloatArray) -> _Place:
        split = self._split.leading(len(params))
        tail_eta = params @ split.tails + self._tails.response.offset
        return _Place(params, split.r @ params, tail_eta)

    def _bulk_at(self, place: _Place) -> Point:
        q = self._split.q[: len(place.coordinates)]
        eta = place.coordinates.dot(q) + self._bulk.response.offset
        return Point.at(self._bulk.objective.likelihood, place.coordinates, eta)

    def _deviance(self, place: _Place, bulk: Point) -> float:
        return bulk.deviance + self._objective.likelihood(place.tail_eta).deviance

    def start_at(self, params: FloatArray) -> None:
        """Take the coefficients of the first few columns, to go on from."""
        place = self._place_of(params)
        with np.errstate(all="ignore"):
            self._last = place, self._bulk_at(place)

    def fit(self, width: int) -> Fit | None:
        """Go on from the last fit to one with more columns. It has no rows."""
        if self._last is None:
            return None
        place, bulk = self._last
        self._last = None
        places = np.arange(width)
        places[len(place.params) :] = -1
        gram = Gram(self._split.q[:width])
        gram.inherit(self._gram, places)
        self._gram = gram
        with np.errstate(all="ignore"):
            return self._descend(place.widened(width), bulk)

    def _descend(self, place: _Place, bulk: Point) -> Fit | None:
        split = self._split.leading(len(place.params))
        distances = []
        steps = 0
        for _ in range(_MOST_ROUNDS):
            deviance, score, curvature = bulk.moments
            self._gram.approach(curvature)
            stand_in = split.stand_in(self._gram.products)
            if stand_in is None:
                return None
            gradient = split.q.dot(score)
            quadratic = _Quadratic(stand_in, place.coordinates, deviance, gradient)
            objective = quadratic.beside(self._objective)
            solution, reached = quadratic.minimise(objective, place)
            steps += solution.steps
            distances.append(quadratic.distance_to(reached))
            lower = self._no_higher(place, bulk, reached)
            if lower is None or not solution.is_converged:
                return None
            # Rows that are running off to infinity gain little, but do not stay put.
            is_still = np.abs(lower[1].eta - bulk.eta).max() < _LONGEST_LAST_MOVE
            place, bulk = lower
            enough = newton.least_gain(objective, solution.point)
            if is_still and place is reached and _has_settled(distances, enough):
                self._last = lower
                fit = self._solver.as_fit(solution._replace(steps=steps))
                return fit.without_rows()
        return None

    def _no_higher(
        self, place: _Place, bulk: Point, reached: _Place
    ) -> tuple[_Place, Point] | None:
        """Halve a move until it does not raise the true deviance."""
        before = self._deviance(place, bulk)
        rounding = 1e-13 * (abs(before) + self._objective.size)
        for _ in range(_MOST_HALVINGS):
            moved = self._bulk_at(reached)
            if self._deviance(reached, moved) <= before + rounding:
                return reached, moved
            reached = place.halfway_to(reached)
        return None

    def firth_params(self, limit: Fit, safe: FloatArray) -> FloatArray | None:
        """Return Firth's coefficients for a separated fit, starting from safe ones."""
        split = self._split.leading(len(safe))
        dispersion = self._solver.firth_dispersion(limit)
        start = self._place_of(safe)
        # The bulk will end close to where the separated fit left it.
        centre = self._place_of(limit.params)
        distances = []
        with np.errstate(all="ignore"):
            for _ in range(_MOST_ROUNDS):
                quadratic = self._firth_quadratic(split, centre, start, dispersion)
                if quadratic is None:
                    return None
                objective = self._firth_objective(quadratic, dispersion)
                solution, start = quadratic.minimise(objective, start)
                if not solution.is_converged:
                    return None
                centre = start
                distances.append(quadratic.distance_to(start))
                enough = newton.least_gain(self._objective, solution.point)
                if _has_settled(distances, enough):
                    return start.params
        return None

    def _firth_quadratic(
        self, split: Split, centre: _Place, start: _Place, dispersion: float
    ) -> _Quadratic | None:
        """The bulk's share of the penalty enters by its slope alone."""
        bulk = self._bulk_at(centre)
        weights, slope = self._bulk.jeffreys_weights(bulk.eta)
        stand_in = split.exact_stand_in(weights)
        if stand_in is None:
            return None
        tail_weights, _ = self._tails.jeffreys_weights(start.tail_eta)
        leverage = weights * split.row_squares(stand_in, tail_weights)[0]
        gradient = split.q.dot(bulk.moments.score + dispersion * leverage * slope / 2)
        return _Quadratic(stand_in, centre.coordinates, bulk.deviance, gradient)

    def _firth_objective(self, quadratic: _Quadratic, dispersion: float) -> Objective:
        columns, _, own_weights = quadratic.stand_in
        count = len(own_weights)

        def information(eta: FloatArray) -> tuple[FloatArray, FloatArray]:
            weights, slope = self._tails.jeffreys_weights(eta[count:])
            return np.append(own_weights, weights), np.append(np.zeros(count), slope)

        objective = quadratic.beside(self._objective)
        likelihood = penalties.with_jeffreys_prior(
            objective.likelihood, information, columns, dispersion
        )
        return objective.penalised(likelihood)

    def row_squares(self, width: int, weights: FloatArray) -> FloatArray | None:
        """Return x(XᵀWX)⁻¹xᵀ for each row."""
        split = self._split.leading(width)
        is_tail = self._is_tail
        stand_in = split.exact_stand_in(weights[~is_tail])
        if stand_in is None:
            return None
        squares = np.empty(len(weights))
        of_bulk, of_tails = split.row_squares(stand_in, weights[is_tail])
        squares[~is_tail] = of_bulk
        squares[is_tail] = of_tails
        return squares
