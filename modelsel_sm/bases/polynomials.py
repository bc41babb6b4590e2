"""Orthogonal polynomials that equal R's ``poly``, and stay orthogonal at any degree.

The basis obeys a three-term recurrence,
``b[k] p[k+1] = (x - a[k]) p[k] - b[k-1] p[k-1]``. Its coefficients come from Lanczos'
method with full reorthogonalisation. The recurrence is unstable at an isolated point
once the degree is high, so the few such points keep their values in a table.

A large sample is first condensed to a few thousand weighted points. That gives
polynomials that are nearly orthogonal on the sample, and a Cholesky step makes them
exactly so, in linear memory.

On x = [1, 2, 3], p[0] is 1/√3 everywhere. Then a[0] = Σ x p[0]² = 2, and
(x - 2) p[0] has the length b[0] = √(2/3), so p[1] = [-1, 0, 1] / √2.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from patsy import stateful_transform
from scipy.linalg import blas, cholesky, solve_triangular

from modelsel_sm.bases.transforms import (
    MOST_COLUMNS,
    Argument,
    WholeColumnTransform,
    check_width,
)
from modelsel_sm.saving import State
from modelsel_sm.support.arrays import EPS, FloatArray, IntArray, row_blocks
from modelsel_sm.support.checks import check_count, warn

_MOST_NODES = 3000
_MOST_ERROR = 1e-13
"""In one value of a polynomial whose squares sum to 1."""
_WELL_OUTSIDE = 0.1


def distinct_values(x: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the sorted values that differ beyond rounding, and where each starts."""
    ordered = np.sort(x)
    is_new = np.ones(len(x), dtype=bool)
    for block in row_blocks(len(x) - 1, 4):
        low = ordered[:-1][block]
        high = ordered[1:][block]
        is_new[1:][block] = high - low > 4 * EPS * np.abs(high)
    return ordered[is_new], np.flatnonzero(is_new)


def highest_degree(values: FloatArray, through_origin: bool) -> int:
    """Return the highest degree that these distinct values determine."""
    return int(np.count_nonzero(values)) if through_origin else len(values) - 1


class Recurrence(NamedTuple):
    """Polynomials in one variable, from the constant (or x, through the origin) up.

    It is saved as a plain tuple, so the order of the fields must never change.
    """

    centre: float
    scale: float
    first: float
    """What gives the first polynomial unit length."""
    through_origin: bool
    a: FloatArray
    b: FloatArray
    pinned_at: FloatArray
    """The points at which the recurrence is unstable."""
    pinned: FloatArray
    """The polynomials' true values at those points."""
    correction: FloatArray | None
    """L⁻¹, which makes polynomials from a condensed sample exactly orthonormal."""

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return one row for each polynomial."""
        u = (x - self.centre) / self.scale
        p = np.empty((len(self.a) + 1, len(x)))
        p[0] = self.first * x if self.through_origin else self.first
        # p[k+1] = (u - a[k]) / b[k] · p[k] - b[k-1] / b[k] · p[k-1], all in place.
        np.subtract(u, self.a[:, None], out=p[1:])
        p[1:] *= (1 / self.b)[:, None]
        ratios = (self.b[:-1] / self.b[1:]).tolist()
        rows = list(p)
        # BLAS refuses empty vectors.
        steps = len(self.a) if len(x) else 0
        for k in range(steps):
            rows[k + 1] *= rows[k]
            if k:
                blas.daxpy(rows[k - 1], rows[k + 1], len(x), -ratios[k - 1])
        if len(self.pinned_at):
            slack = 8 * EPS * np.abs(x)
            nearest = np.searchsorted(self.pinned_at, x - slack)
            nearest = nearest.clip(max=len(self.pinned_at) - 1)
            is_pinned = np.abs(self.pinned_at[nearest] - x) <= slack
            p[:, is_pinned] = self.pinned[:, nearest[is_pinned]]
        return p if self.correction is None else self.correction @ p


def learn_recurrence(
    x: FloatArray,
    distinct: tuple[FloatArray, IntArray],
    count: int,
    through_origin: bool,
) -> Recurrence:
    """Learn ``count`` polynomials that are orthonormal on ``x``."""
    nodes, starts = distinct
    is_condensed = len(nodes) > _MOST_NODES
    if is_condensed:
        kept = _representatives(nodes)
        nodes = nodes[kept]
        starts = starts[kept]
    # A node stands for w rows, so Σ p(x)² over the rows is Σ (√w p)² over the nodes.
    ends = np.concatenate([starts[1:], [len(x)]])
    roots = np.sqrt(ends - starts)
    centre = float(nodes[len(nodes) // 2])
    scale = float(nodes[-1] - nodes[0]) or 1.0
    start = roots * nodes if through_origin else roots
    first = 1 / math.sqrt(start @ start)
    q, a, b = _lanczos((nodes - centre) / scale, start * first, count)

    recurrence = Recurrence(
        centre, scale, first, through_origin, a, b, a[:0], q[:, :0], None
    )
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.abs(recurrence(nodes) * roots - q).max(axis=0)
        # Negated, so that NaN from an overflow counts as unstable.
        is_unstable = ~(error < _MOST_ERROR)
    if is_unstable.any():
        pinned = q[:, is_unstable] / roots[is_unstable]
        recurrence = recurrence._replace(pinned_at=nodes[is_unstable], pinned=pinned)
    return _orthonormal_on(x, recurrence, nodes) if is_condensed else recurrence


def _orthonormal_on(x: FloatArray, rough: Recurrence, nodes: FloatArray) -> Recurrence:
    """Make polynomials that were learned on some nodes orthonormal on all the rows."""
    count = len(rough.a) + 1
    gram = np.zeros((count, count))
    for block in row_blocks(len(x), count):
        p = rough(x[block])
        gram += p @ p.T
    # With P Pᵀ = L Lᵀ, the rows of L⁻¹ P are orthonormal.
    lower = cholesky(gram, lower=True)
    correction = solve_triangular(lower, np.eye(count), lower=True)
    corrected = rough._replace(correction=correction)
    if len(rough.pinned_at):
        return corrected

    # Those rows have a recurrence of their own, which spares the product with L⁻¹. It
    # follows from matching the two highest coefficients of each polynomial.
    diagonal = lower.diagonal()
    shifts = rough.b * lower.diagonal(-1) / diagonal[:-1]
    direct = rough._replace(
        first=float(rough.first / diagonal[0]),
        a=rough.a + np.diff(shifts, prepend=0),
        b=rough.b * diagonal[1:] / diagonal[:-1],
    )
    error = np.abs(direct(nodes) - corrected(nodes)).max()
    return direct if error < _MOST_ERROR else corrected


def _representatives(nodes: FloatArray) -> IntArray:
    """Pick points evenly by rank and by value, and both sides of the widest gaps."""
    share = _MOST_NODES // 4
    by_rank = np.linspace(0, len(nodes) - 1, share).astype(int)
    by_value = np.searchsorted(nodes, np.linspace(nodes[0], nodes[-1], share)[:-1])
    gaps = np.argpartition(np.diff(nodes), -share)[-share:]
    return np.unique(np.concatenate([by_rank, by_value, gaps, gaps + 1]))


def _lanczos(u: FloatArray, start: FloatArray, count: int) -> tuple[FloatArray, ...]:
    """Return orthonormal q, and a and b with u q[k] = b[k] q[k+1] + a[k] q[k] + ..."""
    q = np.empty((count, len(u)))
    a, b = np.empty((2, count - 1))
    q[0] = start
    for k in range(count - 1):
        earlier = q[: k + 1]
        v = u * q[k]
        overlap = earlier.dot(v)
        v -= overlap.dot(earlier)
        # A second pass removes what rounding left of the earlier directions.
        v -= earlier.dot(v).dot(earlier)
        a[k] = overlap[k]
        norm = math.sqrt(v.dot(v))
        b[k] = norm
        np.divide(v, norm, out=q[k + 1])
    return q, a, b


def exponents(variables: int, degree: int) -> IntArray:
    """List the powers of total degree 1 to ``degree``, in R's order."""
    if variables == 1:
        return np.arange(1, degree + 1)[:, None]
    # Each of the picks raises one variable, or a spare one that stands for none.
    choices = variables + 1
    picks = itertools.combinations_with_replacement(range(choices), degree)
    powers = np.array([np.bincount(pick, minlength=choices)[:-1] for pick in picks])
    # The first in this order is the constant.
    return powers[np.lexsort(powers.T)][1:]


class Poly(WholeColumnTransform):
    """Orthogonal polynomials for a formula, equal to R's ``poly`` in sign and scale.

    Write ``poly(x, 3)``, or ``poly(x, z, degree=3)`` for total degree in several
    variables. Predictions replay the training basis, and warn well outside its range.

    Parameters
    ----------
    *variables : array_like
        One or more numeric variables, and then the degree unless it is given by name.
    degree : int, default 1
    raw : bool, default False
        Plain powers, which are easier to read and far less accurate.
    through_origin : bool, default False
        Span x, x², ... with no constant part, for models that have no intercept.

    Examples
    --------
    >>> ms.poly([1, 2, 3, 4], 2).round(3).tolist()
    [[-0.671, 0.5], [-0.224, -0.5], [0.224, -0.5], [0.671, 0.5]]
    """

    has_fixed_span = True

    def memorize_chunk(self, *args: Argument, **options: Argument) -> None:
        variables, degree = _arguments(args, **options)
        # The count of columns is at least the degree, and is costly for a huge one.
        powers = min(degree, MOST_COLUMNS + 1)
        check_width("degree", degree, math.comb(powers + len(variables), powers) - 1)
        self._keep(variables, (), {**options, "degree": degree})

    def memorize(self, *variables: FloatArray, degree: int, **options: bool) -> None:
        distinct = [] if options.get("raw") else [distinct_values(x) for x in variables]
        self.learn(variables, distinct, degree, bool(options.get("through_origin")))

    def learn(
        self,
        variables: Sequence[FloatArray],
        distinct: Sequence[tuple[FloatArray, IntArray]],
        degree: int,
        through_origin: bool,
    ) -> None:
        """Learn the basis. With no ``distinct`` values it is raw powers."""
        self.ranges = [(float(x.min()), float(x.max())) for x in variables]
        self.recurrences: list[Recurrence] = []
        # Through the origin, each product has one polynomial with no constant part.
        self.leading: list[Recurrence] = []
        for x, values in zip(variables, distinct, strict=False):
            limit = highest_degree(values[0], through_origin and len(variables) == 1)
            if degree > limit:
                raise ValueError(
                    f"Degree {degree} needs {degree + 1} distinct values, but there "
                    f"are {limit + 1}. Use degree {limit} or less."
                )
            if through_origin:
                self.leading.append(learn_recurrence(x, values, degree, True))
            if not through_origin or len(variables) > 1:
                self.recurrences.append(learn_recurrence(x, values, degree + 1, False))
        self.powers = exponents(len(variables), degree)

    def state(self) -> State:
        return {
            "ranges": self.ranges,
            "recurrences": list(map(tuple, self.recurrences)),
            "leading": list(map(tuple, self.leading)),
            "powers": self.powers,
        }

    def restore(self, state: State) -> None:
        self.ranges = state["ranges"]
        self.recurrences = [Recurrence(*saved) for saved in state["recurrences"]]
        self.leading = [Recurrence(*saved) for saved in state["leading"]]
        self.powers = state["powers"]

    def transform(self, *args: Argument, **options: Argument) -> FloatArray:
        variables, _ = _arguments(args, **options)
        return self.evaluate(variables)

    def evaluate(self, variables: Sequence[FloatArray]) -> FloatArray:
        # Either list may be empty, and both are for raw powers.
        plain = [p(x) for p, x in zip(self.recurrences, variables, strict=False)]
        leading = [p(x) for p, x in zip(self.leading, variables, strict=False)]
        if len(variables) == 1 and leading:
            return leading[0].T
        if len(variables) == 1 and plain:
            return plain[0][1:].T
        # The column for the powers (2, 1) is p₂(x) p₁(z).
        columns = np.ones((len(self.powers), len(variables[0])))
        for column, powers in zip(columns, self.powers, strict=True):
            for order, i in enumerate(np.flatnonzero(powers).tolist()):
                if leading and order == 0:
                    column *= leading[i][powers[i] - 1]
                elif plain:
                    column *= plain[i][powers[i]]
                else:
                    column *= variables[i] ** powers[i]
        return columns.T

    def check_new(self, label: str, *args: Argument) -> None:
        """Warn of values beyond the training range by over a tenth of its width."""
        if self.powers.max() <= 1:
            return
        for x, (low, high) in zip(args, self.ranges, strict=False):
            margin = _WELL_OUTSIDE * (high - low)
            if np.any((x < low - margin) | (x > high + margin)):
                warn(
                    f"Extrapolating {label} well outside its training range, "
                    f"{low:.6g} to {high:.6g}. A polynomial is unreliable there."
                )


def _arguments(
    args: Sequence[Argument],
    degree: int | None = None,
    raw: bool = False,
    through_origin: bool = False,
) -> tuple[list[FloatArray], int]:
    """Split the arguments of ``poly`` into its variables and its degree."""
    if degree is None:
        degree = 1
        if np.ndim(args[-1]) == 0:
            degree = args[-1]
            args = args[:-1]
    check_count("degree", degree, 1)
    variables = [np.asarray(x, dtype=float) for x in args]
    if any(x.ndim != 1 or not np.isfinite(x).all() for x in variables):
        raise ValueError("poly() needs columns of finite numbers.")
    return variables, int(degree)


poly = stateful_transform(Poly)
poly.__name__ = poly.__qualname__ = "poly"
