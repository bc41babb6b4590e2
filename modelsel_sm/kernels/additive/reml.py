"""Choose the penalties of groups of coefficients by restricted maximum likelihood.

The penalty λ‖β‖² says that β is normal with variance σ²/λ. With β integrated out, minus
twice the log-likelihood is, for A = XᵀWX + Λ and R = the RSS plus the penalties,

    R/σ² + ln|A| − Σ size·ln λ,    or with σ unknown,    df·ln R + ln|A| − Σ size·ln λ.

Its slope by one group's ln λ is λ‖β‖²/σ² less the group's degrees of freedom. Take one
column with XᵀX = 1, Xᵀy = 3 and σ = 1. At λ = 1/8, β = 8/3 and both of those are 8/9.
With Xᵀy under 1 the slope is never 0, and the column is shrunk to nothing.

Newton's method finds the minimum from the cross-products, and never reads a row.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from modelsel_sm.kernels.additive.columns import mirrored
from modelsel_sm.kernels.additive.prior import PenaltyPrior
from modelsel_sm.kernels.gram import Root
from modelsel_sm.support.arrays import FloatArray, IntArray

_MOST_STEPS = 100
_MOST_HALVINGS = 12
_LONGEST_STEP = 3.0
_CAUTION = 1.0
"""Intervals take a group's variance to be at least so many of its standard errors."""
_ROUNDING = 1e-10
_LEAST_PENALTY = 1e-13
_MOST_PENALTY = 1e6
"""Both are relative to the total weight, for columns of variance 1."""


class Groups(NamedTuple):
    """The first ``free`` coefficients have no penalty, and then come the groups."""

    free: int
    sizes: IntArray

    def spread(self, penalties: FloatArray) -> FloatArray:
        """Return each coefficient's penalty."""
        return np.concatenate([np.zeros(self.free), penalties.repeat(self.sizes)])

    def sums(self, values: FloatArray, axis: int = 0) -> FloatArray:
        """Add up the values of the penalised coefficients, by group."""
        return np.add.reduceat(values, self.sizes.cumsum() - self.sizes, axis)


class Squares(NamedTuple):
    """All that a weighted least-squares problem needs of its rows."""

    products: FloatArray
    """XᵀWX."""
    targets: FloatArray
    """XᵀWy."""
    total: float
    """yᵀWy."""
    nobs: int
    has_scale: bool
    """Whether the noise variance is unknown. If not, it is 1 at weight 1."""

    @property
    def rounding(self) -> float:
        """What is added to an RSS, which from cross-products has few digits.

        It makes an exact fit look slightly noisy, so that the simplest one wins.
        """
        return _ROUNDING * self.total + 1e-300


def penalised_root(products: FloatArray, ridge: FloatArray) -> Root:
    """Factorise XᵀWX with a penalty for each coefficient."""
    penalised = products.copy()
    penalised.flat[:: len(ridge) + 1] += ridge
    return Root.of(penalised) or Root.firm(penalised)


def solve(root: Root, values: FloatArray) -> FloatArray:
    return lapack.dpotrs(root.triangle, values)[0] if len(values) else values


def whitener(root: Root) -> FloatArray:
    """Return M, where MMᵀ is the inverse. Unlike LAPACK, it takes an empty matrix."""
    return root.whitener if len(root.triangle) else root.triangle


class _Trial:
    """The score at some logarithms of the penalties."""

    def __init__(self, squares: Squares, groups: Groups, logs: FloatArray) -> None:
        self._squares = squares
        self._groups = groups
        self._ridge = groups.spread(np.exp(logs))
        self._root = penalised_root(squares.products, self._ridge)
        self._params = solve(self._root, squares.targets)
        left = squares.total - float(self._params @ squares.targets)
        misfit = max(left, 0) + squares.rounding
        self._df = max(squares.nobs - groups.free, 1)
        self._scale = 1.0
        if squares.has_scale:
            self._scale = misfit / self._df
            misfit = self._df * math.log(misfit)
        log_determinant = 2 * np.log(self._root.triangle.diagonal()).sum()
        self.value = misfit + log_determinant - groups.sizes @ logs

    def slopes(self) -> tuple[FloatArray, FloatArray]:
        """Return the gradient and the Hessian."""
        groups = self._groups
        free = groups.free
        # The penalised corner of an inverse needs only that corner of the triangle.
        roots = np.sqrt(self._ridge[free:])
        corner = self._root.triangle[free:, free:] / roots
        taken = mirrored(lapack.dpotri(corner, overwrite_c=True)[0])
        sized = roots * self._params[free:] / math.sqrt(self._scale)

        signal = groups.sums(sized**2)
        traces = groups.sums(taken.diagonal())
        pairs = np.outer(2 * sized, sized)
        pairs += taken
        pairs *= taken
        hessian = np.diag(signal + traces) - groups.sums(groups.sums(pairs, 1))
        if self._squares.has_scale:
            hessian -= np.outer(signal, signal) / self._df
        return signal - (groups.sizes - traces), hessian


def choose_penalties(
    squares: Squares,
    groups: Groups,
    prior: PenaltyPrior,
    start: FloatArray | None = None,
    enough: float = 1e-6,
) -> FloatArray:
    """Return each group's penalty. Stop when a step promises under ``enough``."""
    if not len(groups.sizes):
        return np.zeros(0)
    lowest = math.log(_LEAST_PENALTY * squares.nobs * prior.weight)
    highest = math.log(_MOST_PENALTY * squares.nobs * prior.weight)
    logs = np.full(len(groups.sizes), prior.centre) if start is None else np.log(start)
    trial = _Trial(squares, groups, logs)
    for _ in range(_MOST_STEPS):
        gradient, hessian = map(np.add, trial.slopes(), prior.slopes(logs))
        is_free = np.where(gradient > 0, logs > lowest, logs < highest)
        step = _newton_step(gradient * is_free, hessian * np.outer(is_free, is_free))
        if -gradient @ step < enough:
            return np.exp((logs + step).clip(lowest, highest))
        value = trial.value + prior.cost(logs)
        for _ in range(_MOST_HALVINGS):
            moved = (logs + step).clip(lowest, highest)
            trial = _Trial(squares, groups, moved)
            if trial.value + prior.cost(moved) < value:
                break
            step /= 2
        else:
            break
        logs = moved
    return np.exp(logs)


def cautious_ridge(groups: Groups, ridge: FloatArray, root: Root) -> FloatArray:
    """Return the penalties for intervals. ``root`` is that of the fit.

    A group that is shrunk to nothing would have a band of no width, though the data
    cannot rule out a small effect. The standard error of its variance 1/λ is √2/‖H‖
    times that variance, where H is its block of A⁻¹XᵀWX, and does not vanish with it.
    """
    free = groups.free
    if free == len(ridge):
        return ridge
    scaled = root.whitener[free:, free:] * np.sqrt(ridge[free:, None])
    kept = np.eye(len(scaled)) - scaled @ scaled.T
    norms = np.sqrt(groups.sums(groups.sums(kept**2, 1)).diagonal())
    shares = norms / (_CAUTION * math.sqrt(2))
    return ridge * groups.spread(shares.clip(1e-9, 1))


def _newton_step(gradient: FloatArray, hessian: FloatArray) -> FloatArray:
    """Go downhill even where the score bends down, and never far."""
    curvatures, axes = np.linalg.eigh(hessian)
    sizes = np.abs(gradient) / _LONGEST_STEP
    positive = (axes * np.abs(curvatures)) @ axes.T
    damping = np.maximum(sizes - positive.diagonal(), 0) + 1e-6
    step = -np.linalg.solve(positive + np.diag(damping), gradient)
    return step / max(np.abs(step).max() / _LONGEST_STEP, 1)
