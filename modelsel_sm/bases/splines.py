"""R's ``bs`` and ``ns``, and patsy's other splines under the limit on a term's size.

Unlike patsy's ``bs``, ours and ``ns`` go on beyond the boundary knots.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from patsy.mgcv_cubic_splines import CC, CR, TE
from scipy.interpolate import BSpline

from modelsel_sm.bases.transforms import WholeColumnTransform, check_width
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_count

_HIGHEST_DEGREE = 100


def _check_size(df: int | None, knots: Any) -> None:
    check_width("df", df, df)
    check_width("len(knots)", np.size(knots), np.size(knots))


def _knot_vector(
    x: FloatArray, knots: Any, inner_count: int, bounds: Sequence[Any], degree: int
) -> FloatArray:
    low = x.min() if bounds[0] is None else bounds[0]
    high = x.max() if bounds[1] is None else bounds[1]
    if knots is None:
        inside = x[(x >= low) & (x <= high)]
        knots = np.quantile(inside, np.linspace(0, 1, inner_count + 2)[1:-1])
        # Ties at either end would put a knot on the boundary. Move it just inside.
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


class BSplines(WholeColumnTransform):
    """``bs(x, df=None, knots=None, degree=3)``, with patsy's and R's option names."""

    def memorize(
        self,
        x: FloatArray,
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
        check_count("degree", degree, 0)
        if degree > _HIGHEST_DEGREE:
            raise ValueError(
                f"degree={degree} is too high. Use {_HIGHEST_DEGREE} or less."
            )
        self.degree = degree
        self.skip = int(not (intercept or include_intercept))
        least = degree + 1 - self.skip
        check_count("df", df, least, optional=True)
        _check_size(df, knots)
        bounds = (
            (lower_bound, upper_bound) if boundary_knots is None else boundary_knots
        )
        self.knots = _knot_vector(x, knots, (df or least) - least, bounds, degree)

    def transform(self, x: Any, *args: Any, **options: Any) -> FloatArray:
        return _basis(self.knots, self.degree)(np.asarray(x, float))[:, self.skip :]


class NaturalSplines(WholeColumnTransform):
    """``ns(x, df=None, knots=None)``: cubic, and straight beyond the boundary knots."""

    def memorize(
        self,
        x: FloatArray,
        df: int | None = None,
        knots: Any = None,
        intercept: bool = False,
        boundary_knots: Any = (None, None),
    ) -> None:
        self.skip = int(not intercept)
        least = 2 - self.skip
        check_count("df", df, least, optional=True)
        _check_size(df, knots)
        self.knots = _knot_vector(x, knots, (df or least) - least, boundary_knots, 3)
        curvature = _basis(self.knots, 3)(self.knots[[0, -1]], nu=2)[:, self.skip :]
        self.straight = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]

    def transform(self, x: Any, *args: Any, **options: Any) -> FloatArray:
        x = np.asarray(x, float)
        spline, nearest = _basis(self.knots, 3), x.clip(self.knots[0], self.knots[-1])
        basis, outside = spline(nearest), x != nearest
        basis[outside] += (x - nearest)[outside, None] * spline(nearest[outside], nu=1)
        return basis[:, self.skip :] @ self.straight


class _LimitedSize:
    """Goes before one of patsy's cubic splines, which would try for any size."""

    def memorize_chunk(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        *args: Any,
        **options: Any,
    ) -> None:
        _check_size(df, knots)
        super().memorize_chunk(x, df, knots, *args, **options)  # type: ignore[misc]


class CubicSplines(_LimitedSize, CR):
    """patsy's ``cr``."""


class CyclicSplines(_LimitedSize, CC):
    """patsy's ``cc``."""


class TensorProduct(TE):
    """patsy's ``te``."""

    def memorize_chunk(self, *bases: Any, **options: Any) -> None:
        widths = [math.prod(np.shape(basis)[1:]) for basis in bases]
        check_width("df", widths, math.prod(widths))
        super().memorize_chunk(*bases, **options)
