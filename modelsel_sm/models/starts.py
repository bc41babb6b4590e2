"""Where a GLM's descent starts.

To fit ``y ~ a + b`` just after ``y ~ a``, the best start is that fit with 0 for ``b``.
Failing that, it is one scoring step from the responses, as in R. The last resort is
the *safe* start: a constant mean, or any fit whose means are all valid.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modelsel_sm.families import Family, Response
from modelsel_sm.kernels import newton
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.newton import Likelihood, Moments, Point
from modelsel_sm.models.walls import furthest_inside
from modelsel_sm.support.arrays import FloatArray


class Start(NamedTuple):
    """A linear predictor to start from, such as that of a similar model."""

    family: Family
    eta: FloatArray
    moments: Moments | None = None
    params: FloatArray | None = None
    """Its coefficients on the new columns, if those can make it."""
    is_exact: bool = False
    """Whether ``params`` are known to make ``eta``, and any ``moments`` are its own."""


@dataclass(frozen=True, eq=False)
class Starts:
    """The starting points for one response under one family."""

    family: Family
    response: Response
    likelihood: Likelihood
    ends: list[float]
    """The linear predictor at each end of the valid means."""
    has_walls: bool

    def in_order(self, columns: Columns, near: Start | None) -> Iterator[Point]:
        """Yield valid starts, the likeliest to be close first."""
        if near is not None:
            point = self.near(columns, near)
            if point.deviance <= self._constant_deviance and not self.has_walls:
                yield point
            elif not self.family.is_convex:
                yield self._blended(point, self.safe(columns))
        safe = self.safe(columns)
        close = self._towards(columns, *self._close_to_response)
        if not self.family.is_convex:
            yield self._blended(close, safe)
            yield self._blended(self._towards(columns, *self._at_response), safe)
        elif close.deviance < safe.deviance:
            yield close
        yield safe

    def near(self, columns: Columns, start: Start) -> Point:
        """Carry a similar model over to these columns. The result may not be valid."""
        if start.params is None:
            return self._towards(columns, start.eta, start.moments)
        if not start.is_exact:
            eta = start.params.dot(columns.matrix) + self.response.offset
            return self._point(start.params, eta)
        moments = start.moments or self.likelihood(start.eta)
        return Point(start.params, start.eta, moments, moments.deviance)

    def safe(self, columns: Columns) -> Point:
        """Return the nearest fit to a constant, or if that is not valid any that is."""
        response = self.response
        target = self._constant_eta - response.offset
        projection = columns.orthonormal_step(response.weights * target)
        point = self._point(projection.params, projection.eta + response.offset)
        if point.deviance < np.inf or not columns.rank:
            return point
        if np.isinf(self.ends).all():
            return self._point_in_basis(columns, np.zeros(columns.rank))
        coordinates = furthest_inside(self.family, response, columns, self.ends)
        return self._point_in_basis(columns, coordinates)

    def _point(self, params: FloatArray, eta: FloatArray) -> Point:
        return Point.at(self.likelihood, params, eta)

    def _point_in_basis(self, columns: Columns, coordinates: FloatArray) -> Point:
        eta = coordinates.dot(columns.basis) + self.response.offset
        return self._point(columns.whitener.dot(coordinates), eta)

    @cached_property
    def _constant_eta(self) -> FloatArray:
        """A constant with the offset, at about the mean of the response."""
        response = self.response
        mean = np.array([self.family.constant_mean(response)])
        mean_offset = np.average(response.offset, weights=response.weights)
        return self.family.link.eta(mean) + response.offset - mean_offset

    @cached_property
    def _constant_deviance(self) -> float:
        """What a start must beat. It is finite, so that an invalid one never does."""
        deviance = self._point(np.empty(0), self._constant_eta).deviance
        return min(deviance + 1e-6 * abs(deviance), 1e300)

    @cached_property
    def _close_to_response(self) -> tuple[FloatArray, Moments]:
        return self._scoring_start(self.family.starting_mean(self.response))

    @cached_property
    def _at_response(self) -> tuple[FloatArray, Moments]:
        """The responses, where they are valid means. Tiny ones then count in full."""
        y = self.response.y
        low, high = self.family.means
        is_valid = (max(low, 0) < y) & (y < high)
        mean = np.where(is_valid, y, self.family.starting_mean(self.response))
        return self._scoring_start(mean)

    def _scoring_start(self, mean: FloatArray) -> tuple[FloatArray, Moments]:
        """Return what Fisher's scoring needs for a first step from some means."""
        eta = self.family.link.eta(mean)
        moments = self.likelihood(eta)
        information = self.response.weights * self.family.information(eta)
        return eta, moments._replace(curvature=information)

    def _towards(
        self, columns: Columns, eta: FloatArray, moments: Moments | None
    ) -> Point:
        """Take one Newton step into the columns' span, from a predictor outside it."""
        _, score, curvature = moments or self.likelihood(eta)
        if not np.isfinite(curvature.sum()):
            zeros = np.zeros(len(columns.matrix))
            return Point(zeros, eta, Moments(np.inf, score, curvature), np.inf)
        # Solve XᵀWX b = XᵀWz, for the working response z = η − offset + score/w.
        weights = np.abs(curvature)
        target = weights * (eta - self.response.offset) + score
        params, shift = newton.weighted_solution(columns, target, weights)
        return self._point(params, shift + self.response.offset)

    def _blended(self, point: Point, safe: Point) -> Point:
        """Move a start towards the safe one until it is valid."""
        for kept in (1 - 1e-6, 0.999, 0.99, 0.9, 0.7, 0.5, 0.25, 0.1):
            params = kept * point.params + (1 - kept) * safe.params
            eta = kept * point.eta + (1 - kept) * safe.eta
            blend = self._point(params, eta)
            if blend.deviance < np.inf:
                return blend
        return safe
