"""One response under thousands of sets of columns, as ``kernels.stacked`` fits them.

The parameters are the coefficients of a tidier design, in which the fixed columns are
orthonormal and the others are orthogonal to those. That changes no subset's fit. A
negative binomial's ln θ is one more parameter, which every model has.
"""

from functools import cached_property

import numpy as np
from scipy import special

from modelsel_sm.families import Response
from modelsel_sm.families.links import Logit
from modelsel_sm.families.negative_binomial import NegativeBinomial
from modelsel_sm.families.power import Poisson, poisson_saturated
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.stacked import Points, Problem, Roots, packed_products
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_MOST_COLUMNS = 64
_MOST_PRODUCTS = 2**23
_BLOCK_CELLS = 12_000
"""Rows times models, so that the arrays of one step stay in the nearest caches."""
_LEAST_LENGTH = 1e-9
"""A column with less left by the fixed ones may be aliased with them."""
_LEAST_SHARE = 1e-6
"""A deviance below this share of the sums that it came from has lost too much."""
_FACTORS = 32
_MOST_THETA = 1e4
_MOST_EVENTS = 1e7
"""Past either, a negative binomial's likelihood needs its family's careful form."""


def stack_of(fitter: Generalized, fixed: IntArray) -> "Stack | None":
    """Return a stack, if each fit has one minimum that plain Newton steps can reach."""
    family = fitter.family
    width, nobs = fitter.matrix.shape
    is_small = 0 < width <= _MOST_COLUMNS and nobs * width**2 / 2 <= _MOST_PRODUCTS
    is_easy = family.is_convex and family.has_exact_curvature
    if not (is_small and is_easy) or fitter.solver.walls or fitter.design.indicators:
        return None
    if not fitter.factorise(fixed).is_kept.all():
        return None
    if not family.free_shape:
        is_logistic = family.is_binomial and isinstance(family.link, Logit)
        is_poisson = isinstance(family, Poisson) and family.link.power == 0
        return (_CanonicalStack if is_logistic or is_poisson else Stack)(fitter, fixed)
    response = fitter.sample.response
    is_mild = response.weights @ response.y < _MOST_EVENTS
    is_counts = isinstance(family, NegativeBinomial)
    return _CountStack(fitter, fixed) if is_counts and is_mild else None


class Stack:
    """Arrays of parameters have a row for each model."""

    shapes = 0
    """How many parameters follow the coefficients."""
    row_work = 25
    """What a row costs one step of one model, beside its products."""

    def __init__(self, fitter: Generalized, fixed: IntArray) -> None:
        self._fitter = fitter
        self._response = fitter.sample.response
        self._likelihood = fitter.family.row_likelihood(self._response)
        self.width = len(fitter.everything)
        self.basis = _tidy_basis(fitter, fixed)
        """It turns parameters into the design's coefficients."""
        self._matrix = self.basis.T @ fitter.matrix

    @cached_property
    def _products(self) -> FloatArray:
        return packed_products(self._matrix).T.copy()

    @property
    def problem(self) -> Problem:
        may_vanish = self._fitter.solver.objective.may_vanish
        reach = np.abs(self._matrix[:, may_vanish]).max(axis=1, initial=0)
        reach = np.append(reach, np.ones(self.shapes))
        return Problem(self.evaluate, reach, len(self._response), bool(self.shapes))

    def work(self) -> float:
        """Return the work of one fit, in the units of ``paths.subset_fits``."""
        by_row = self.row_work + self.width**2 / 32
        return 2.5 * (len(self._response) * by_row + 8 * self.width**2)

    def start(self, columns: IntArray) -> FloatArray:
        """Return the parameters of a model that has only the fixed columns."""
        params = np.zeros(self.width)
        own = self.basis[np.ix_(columns, columns)]
        params[columns] = np.linalg.solve(own, self._fitter.scored(columns).params)
        return params

    def _blocks(self, count: int) -> list[slice]:
        step = max(_BLOCK_CELLS // len(self._response), 4)
        return [slice(first, first + step) for first in range(0, count, step)]

    def _eta(self, params: FloatArray) -> FloatArray:
        eta = params[:, : self.width] @ self._matrix
        eta += self._response.offset
        return eta

    def evaluate(self, params: FloatArray) -> Points:
        count, size = params.shape
        packed = np.empty((count, size * (size + 1) // 2))
        points = Points(params, np.empty(count), np.empty((count, size)), packed)
        for block in self._blocks(count):
            self._fill(Points(*(part[block] for part in points)))
        return points

    def _fill(self, points: Points) -> None:
        deviances, score, curvature = self._likelihood(self._eta(points.params))
        deviances.sum(axis=1, out=points.deviance)
        np.matmul(score, self._matrix.T, out=points.score)
        np.matmul(curvature, self._products, out=points.curvature)

    def covariances(self, params: FloatArray, is_used: BoolArray) -> FloatArray:
        """Return each model's packed covariance at scale 1, by Fisher's information."""
        packed = np.empty((len(params), self._products.shape[1]))
        for block in self._blocks(len(params)):
            information = self._response.weights * self._information(params[block])
            np.matmul(information, self._products, out=packed[block])
        return Roots(packed, is_used).inverses()

    def _information(self, params: FloatArray) -> FloatArray:
        return self._fitter.family.information(self._eta(params))

    def chi_squares(self, params: FloatArray) -> FloatArray:
        """Return each model's sum of squared Pearson residuals."""
        sums = np.empty(len(params))
        for block in self._blocks(len(params)):
            mean = self._fitter.mean(self._eta(params[block]))
            residuals = self._fitter.family.pearson(self._response, mean)
            sums[block] = np.einsum("mi,mi->m", residuals, residuals)
        return sums


class _CanonicalStack(Stack):
    """Logistic and Poisson models, with one exponential for each row.

    Half the deviance is Σ w(b(η) − yη) and a constant, where b is ln(1 + eᶯ) or eᶯ. The
    second part is linear in the parameters, so it needs no pass over the rows.
    """

    row_work = 12

    def __init__(self, fitter: Generalized, fixed: IntArray) -> None:
        super().__init__(fitter, fixed)
        response = self._response
        y = response.y
        self._is_logistic = fitter.family.is_binomial
        self._weighted = (self._matrix * response.weights).T.copy()
        self._events = y @ self._weighted
        # This is yη − b(η) at a perfect fit.
        rest = special.xlogy(1 - y, 1 - y) if self._is_logistic else -y
        best = special.xlogy(y, y) + rest
        self._constant = response.weights @ (best - y * response.offset)
        self._size = response.weights @ (np.abs(best) + np.abs(y * response.offset))

    def _fill(self, points: Points) -> None:
        response = self._response
        mean = np.exp(self._eta(points.params))
        if self._is_logistic:
            total = mean + 1
            cumulants = _sums_of_logs(total, response)
            mean /= total
            variance = np.divide(mean, total, out=total)
        else:
            cumulants = mean @ response.weights
            variance = mean
        half = cumulants - points.params @ self._events + self._constant
        is_accurate = half > _LEAST_SHARE * (cumulants + self._size)
        points.deviance[:] = np.where(is_accurate, 2 * half, np.nan)
        points.score[:] = self._events - mean @ self._weighted
        if response.is_weighted:
            variance *= response.weights
        np.matmul(variance, self._products, out=points.curvature)


def _sums_of_logs(values: FloatArray, response: Response) -> FloatArray:
    """Take ln 2 + ln 3 as ln 6, where no weights prevent it and nothing overflows."""
    if not response.is_weighted:
        starts = np.arange(0, values.shape[1], _FACTORS)
        sums = np.log(np.multiply.reduceat(values, starts, axis=1)).sum(axis=1)
        if np.isfinite(sums).all():
            return sums
    return np.log(values) @ response.weights


class _CountStack(Stack):
    """The negative binomial with the log link. Its deviance is the family's ``misfit``.

    With L = ln(1 + μ/θ), a row's log-likelihood is yη − (y + θ)L − ln y! + G, where
    G = ln Γ(y + θ) − ln Γ(θ) − y ln θ is needed only once for each distinct count.
    """

    shapes = 1
    row_work = 45

    def __init__(self, fitter: Generalized, fixed: IntArray) -> None:
        super().__init__(fitter, fixed)
        response = self._response
        self._counts, places = np.unique(response.y, return_inverse=True)
        self._copies = np.bincount(places, response.weights)
        log_factorials = response.weights @ special.gammaln(response.y + 1)
        self._constant = poisson_saturated(response) + log_factorials

    def work(self) -> float:
        return super().work() + 500 * len(self._counts)

    def start(self, columns: IntArray) -> FloatArray:
        alpha = self._fitter.scored(columns).family.free_shape["alpha"]
        return np.append(super().start(columns), -np.log(alpha))

    def _fill(self, points: Points) -> None:
        y = self._response.y
        weights = self._response.weights
        theta = np.exp(points.params[:, -1:])
        eta = self._eta(points.params)
        ratio = np.exp(eta) / theta
        log_ratio = np.log1p(ratio)
        share = ratio / (1 + ratio)
        pull = (y + theta) * share
        curvature = pull * (1 - share)
        value, slope, bend = self._by_count(theta)

        log_likelihood = (y * eta - (y + theta) * log_ratio) @ weights + value
        is_mild = theta[:, 0] < _MOST_THETA
        misfit = 2 * (self._constant - log_likelihood)
        points.deviance[:] = np.where(is_mild, misfit, np.nan)

        # L depends on η − ln θ alone, so the two sets of derivatives share their terms.
        theta_log = theta[:, 0] * (log_ratio @ weights)
        theta_share = theta * share
        points.score[:, :-1] = ((y - pull) * weights) @ self._matrix.T
        points.score[:, -1] = pull @ weights - theta_log + slope
        pairs = self._products.shape[1]
        cross = (theta_share - curvature) * weights
        own = (curvature - 2 * theta_share) @ weights + theta_log - bend
        points.curvature[:, :pairs] = (curvature * weights) @ self._products
        points.curvature[:, pairs:-1] = cross @ self._matrix.T
        # This keeps a step in ln θ to about 1, and has no effect near the minimum.
        points.curvature[:, -1] = np.maximum(own, np.abs(points.score[:, -1]))

    def _by_count(self, theta: FloatArray) -> list[FloatArray]:
        """Return the sum of G over the rows, and its two derivatives by ln θ."""
        counts = self._counts
        total = counts + theta
        value = special.gammaln(total) - special.gammaln(theta) - counts * np.log(theta)
        rise = theta * (special.digamma(total) - special.digamma(theta))
        bend = rise + theta**2 * (_trigamma(total) - _trigamma(theta))
        return [part @ self._copies for part in (value, rise - counts, bend)]

    def _information(self, params: FloatArray) -> FloatArray:
        return 1 / (np.exp(-self._eta(params)) + np.exp(-params[:, -1:]))


def _trigamma(x: FloatArray) -> FloatArray:
    """Good to six digits, which is all that a curvature needs. SciPy's is slow.

    >>> round(float(_trigamma(np.array(1.0))), 5)  # π²/6
    1.64493
    """
    far = 1 / (x + 3)
    series = far + far**2 / 2 + far * np.polyval([1 / 42, -1 / 30, 1 / 6, 0], far**2)
    return 1 / x**2 + 1 / (x + 1) ** 2 + 1 / (x + 2) ** 2 + series


def _tidy_basis(fitter: Generalized, fixed: IntArray) -> FloatArray:
    fit = fitter.factorise(fixed)
    free = np.setdiff1d(fitter.everything, fixed)
    slopes, lengths, reach = qr.projected_off(fitter.r, fit, free)
    # Such a column becomes zeros, which leaves every model that has it unsettled.
    is_clear = lengths > _LEAST_LENGTH * reach
    scales = is_clear / np.where(is_clear, lengths, 1)
    basis = np.zeros((len(fitter.everything), len(fitter.everything)))
    basis[np.ix_(fixed, fixed)] = fit.inverse
    basis[np.ix_(fixed, free)] = -slopes * scales
    basis[free, free] = scales
    return basis
