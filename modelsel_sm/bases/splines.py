"""R's ``bs`` and ``ns``, and patsy's other splines under the limit on a term's size.

Unlike patsy's ``bs``, ours and ``ns`` go on beyond the boundary knots.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline

from modelsel_sm.bases.patsy_internals import (
    CubicRegressionSpline,
    CyclicCubicSpline,
    TensorSmooth,
)
from modelsel_sm.bases.transforms import Argument, WholeColumnTransform, check_width
from modelsel_sm.saving import State
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_count

_HIGHEST_DEGREE = 100


def _check_size(df: int | None, knots: Argument) -> None:
    check_width("df", df, df)
    check_width("len(knots)", np.size(knots), np.size(knots))


def _knot_vector(
    x: FloatArray,
    knots: Argument,
    inner_count: int,
    bounds: Sequence[Argument],
    degree: int,
) -> FloatArray:
    """Return the inner knots, between ``degree + 1`` copies of each boundary."""
    low = x.min() if bounds[0] is None else bounds[0]
    high = x.max() if bounds[1] is None else bounds[1]
    if knots is None:
        inside = x[(x >= low) & (x <= high)]
        knots = np.quantile(inside, np.linspace(0, 1, inner_count + 2)[1:-1])
        # Ties at either end would put a knot on the boundary. Move it just inside.
        clear = knots[(knots > low) & (knots < high)]
        first = clear.min() if len(clear) else high
        last = clear.max() if len(clear) else low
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
        knots: Argument = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        *,
        intercept: bool = False,
        boundary_knots: Argument = None,
    ) -> None:
        check_count("degree", degree, 0)
        if degree > _HIGHEST_DEGREE:
            raise ValueError(
                f"degree={degree} is too high. Use {_HIGHEST_DEGREE} or less."
            )
        self.degree = degree
        # B-splines sum to 1, so the first is left out beside an intercept.
        self.skip = int(not (intercept or include_intercept))
        least = degree + 1 - self.skip
        check_count("df", df, least, optional=True)
        _check_size(df, knots)
        if boundary_knots is None:
            boundary_knots = (lower_bound, upper_bound)
        inner_count = (df or least) - least
        self.knots = _knot_vector(x, knots, inner_count, boundary_knots, degree)

    def state(self) -> State:
        return {"degree": self.degree, "skip": self.skip, "knots": self.knots}

    def restore(self, state: State) -> None:
        self.degree = state["degree"]
        self.skip = state["skip"]
        self.knots = state["knots"]

    def transform(
        self, x: ArrayLike, *args: Argument, **options: Argument
    ) -> FloatArray:
        spline = _basis(self.knots, self.degree)
        return spline(np.asarray(x, float))[:, self.skip :]


class NaturalSplines(WholeColumnTransform):
    """``ns(x, df=None, knots=None)``: cubic, and straight beyond the boundary knots."""

    def memorize(
        self,
        x: FloatArray,
        df: int | None = None,
        knots: Argument = None,
        intercept: bool = False,
        boundary_knots: Argument = (None, None),
    ) -> None:
        self.skip = int(not intercept)
        least = 2 - self.skip
        check_count("df", df, least, optional=True)
        _check_size(df, knots)
        inner_count = (df or least) - least
        self.knots = _knot_vector(x, knots, inner_count, boundary_knots, 3)
        # Natural splines are the sums B c with B'' c = 0 at both ends. With B''ᵀ = Q R,
        # the columns of Q after the first two span all such c.
        ends = self.knots[[0, -1]]
        curvature = _basis(self.knots, 3)(ends, nu=2)[:, self.skip :]
        q, _ = np.linalg.qr(curvature.T, mode="complete")
        self.straight = q[:, 2:]

    def state(self) -> State:
        return {"skip": self.skip, "knots": self.knots, "straight": self.straight}

    def restore(self, state: State) -> None:
        self.skip = state["skip"]
        self.knots = state["knots"]
        self.straight = state["straight"]

    def transform(
        self, x: ArrayLike, *args: Argument, **options: Argument
    ) -> FloatArray:
        x = np.asarray(x, float)
        spline = _basis(self.knots, 3)
        nearest = x.clip(self.knots[0], self.knots[-1])
        basis = spline(nearest)
        # Beyond an end e, follow the tangent: B(x) = B(e) + (x - e) B'(e).
        is_outside = x != nearest
        slopes = spline(nearest[is_outside], nu=1)
        basis[is_outside] += (x - nearest)[is_outside, None] * slopes
        return basis[:, self.skip :] @ self.straight


class _LimitedSize:
    """Goes before one of patsy's cubic splines, which would try for any size.

    What they learn is patsy's, so they are saved as a ``ForeignTransform`` is.
    """

    def memorize_chunk(
        self,
        x: ArrayLike,
        df: int | None = None,
        knots: Argument = None,
        *args: Argument,
        **options: Argument,
    ) -> None:
        _check_size(df, knots)
        super().memorize_chunk(x, df, knots, *args, **options)  # type: ignore[misc]


class CubicSplines(_LimitedSize, CubicRegressionSpline):
    """patsy's ``cr``."""


class CyclicSplines(_LimitedSize, CyclicCubicSpline):
    """patsy's ``cc``."""


class TensorProduct(TensorSmooth):
    """patsy's ``te``."""

    def memorize_chunk(self, *bases: Argument, **options: Argument) -> None:
        widths = [math.prod(np.shape(basis)[1:]) for basis in bases]
        check_width("df", widths, math.prod(widths))
        super().memorize_chunk(*bases, **options)
