"""R's ``bs`` and ``ns``. Unlike patsy's ``bs``, both go on beyond the boundary knots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from modelsel_sm.arrays import FloatArray
from modelsel_sm.checks import check_count


def _knot_vector(
    x: FloatArray, knots: Any, inner_count: int, bounds: Sequence[Any], degree: int
) -> FloatArray:
    low = x.min() if bounds[0] is None else bounds[0]
    high = x.max() if bounds[1] is None else bounds[1]
    if knots is None:
        inside = x[(x >= low) & (x <= high)]
        knots = np.quantile(inside, np.linspace(0, 1, inner_count + 2)[1:-1])
        # A heap of ties at either end would put a knot on the boundary. Move it just inside.
        clear = knots[(knots > low) & (knots < high)]
        first, last = (clear.min(), clear.max()) if len(clear) else (high, low)
        knots = np.where(knots <= low, low + (first - low) / 8, knots)
        knots = np.where(knots >= high, high - (high - last) / 8, knots)
    knots = np.sort(np.atleast_1d(knots))
    # Fixed knots stay valid in a fold whose range has shrunk past them.
    margin = (high - low or 1) / 8
    if len(knots) and knots[0] <= low:
        low = knots[0] - margin
    if len(knots) and knots[-1] >= high:
        high = knots[-1] + margin
    if not low < high:
        raise ValueError("A spline needs at least two distinct values.")
    return np.concatenate([[low] * (degree + 1), knots, [high] * (degree + 1)])


def _basis(knots: FloatArray, degree: int) -> BSpline:
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


class BSplines:
    """``bs(x, df=None, knots=None, degree=3)``, with the option names of both patsy and R."""

    def memorize_chunk(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        *,
        intercept: bool = False,
        boundary_knots: Any = None,
    ) -> None:
        self.degree, self.skip = degree, int(not (intercept or include_intercept))
        least = degree + 1 - self.skip
        check_count("df", df, least, optional=True)
        bounds = (lower_bound, upper_bound) if boundary_knots is None else boundary_knots
        self.knots = _knot_vector(np.asarray(x, float), knots, (df or least) - least, bounds, degree)

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *args: Any, **options: Any) -> FloatArray:
        return _basis(self.knots, self.degree)(np.asarray(x, float))[:, self.skip :]


class NaturalSplines:
    """``ns(x, df=None, knots=None)``: cubic, and straight beyond the boundary knots."""

    def memorize_chunk(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        intercept: bool = False,
        boundary_knots: Any = (None, None),
    ) -> None:
        self.skip = int(not intercept)
        least = 2 - self.skip
        check_count("df", df, least, optional=True)
        self.knots = _knot_vector(np.asarray(x, float), knots, (df or least) - least, boundary_knots, 3)
        curvature = _basis(self.knots, 3)(self.knots[[0, -1]], nu=2)[:, self.skip :]
        self.straight = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *args: Any, **options: Any) -> FloatArray:
        x = np.asarray(x, float)
        spline, nearest = _basis(self.knots, 3), x.clip(self.knots[0], self.knots[-1])
        basis, outside = spline(nearest), x != nearest
        basis[outside] += (x - nearest)[outside, None] * spline(nearest[outside], nu=1)
        return basis[:, self.skip :] @ self.straight
