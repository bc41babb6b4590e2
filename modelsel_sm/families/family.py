"""What every family declares, and what follows from that."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln
from statsmodels.genmod import families as stock

from modelsel_sm.families.links import Curve, Link
from modelsel_sm.kernels.newton import Likelihood, Moments
from modelsel_sm.support.arrays import BoolArray, FloatArray, Positions


class RowMoments(NamedTuple):
    """Like ``Moments``, with each row's deviance, which is NaN at an invalid mean."""

    deviance: FloatArray
    score: FloatArray
    curvature: FloatArray


RowLikelihood: TypeAlias = Callable[[FloatArray], RowMoments]
Shortcut: TypeAlias = Callable[[FloatArray], Moments | None]


@dataclass(frozen=True, eq=False)
class Response:
    """The values to fit, with all that is known of each row but its predictors."""

    y: FloatArray
    weights: FloatArray
    """The user's weights, times any binomial trials."""
    trials: FloatArray | None
    offset: FloatArray

    @classmethod
    def of(
        cls,
        y: FloatArray,
        weights: FloatArray | None = None,
        trials: FloatArray | None = None,
        offset: FloatArray | None = None,
    ) -> "Response":
        product = np.ones(len(y)) if weights is None else weights
        product = product if trials is None else product * trials
        return cls(y, product, trials, np.zeros(len(y)) if offset is None else offset)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Positions) -> "Response":
        trials = None if self.trials is None else self.trials[rows]
        return Response(self.y[rows], self.weights[rows], trials, self.offset[rows])

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def holds_counts(self) -> bool:
        """Whether each response times its weight is a count of events."""
        return _is_whole(self.y * self.weights)

    @cached_property
    def copies(self) -> FloatArray:
        """For a discrete family, how many like observations each row stands for.

        A mean of several counts is seldom whole. So if every response and every weight
        is whole, the weights are frequencies, as in a table with a ``Freq`` column.
        """
        is_whole = self.trials is None and _is_whole(self.y) and _is_whole(self.weights)
        return self.weights if is_whole else np.ones(len(self))


def _is_whole(values: FloatArray) -> bool:
    return bool((np.abs(values - values.round()) <= 1e-8 * np.abs(values)).all())


@dataclass(frozen=True)
class Family(ABC):
    """A distribution for the response, with its link and any parameters of its shape.

    Two families are equal only if all of those are.
    """

    link: Link
    is_quasi: bool = False
    """Whether the variance is the family's own times a dispersion to be estimated."""

    original: ClassVar[type[stock.Family]]
    """The statsmodels family, whose arguments beside the link are ``shape``."""
    shape: ClassVar[tuple[str, ...]] = ()
    has_exact_curvature: ClassVar[bool] = True
    """Whether ``likelihood`` gives the deviance, with its true second derivative."""

    # Identity.

    @property
    def name(self) -> str:
        name = self.original.__name__
        return f"Quasi{name}" if self.is_quasi else name

    def describe(self) -> str:
        shape = ", ".join(f"{name}={getattr(self, name):g}" for name in self.shape)
        name = f"{self.name}({shape})" if shape else self.name
        return f"{name} family, {self.link.name} link"

    def to_statsmodels(self) -> stock.Family:
        """Return a new statsmodels family with the same link and shape."""
        shape = {name: getattr(self, name) for name in self.shape}
        return self.original(self.link.original, check_link=False, **shape)

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def is_binomial(self) -> bool:
        return False

    # Valid responses and means.

    @property
    def means(self) -> tuple[float, float]:
        """The ends of the range of valid means."""
        return 0.0, math.inf

    @abstractmethod
    def invalid(self, y: FloatArray) -> tuple[BoolArray, str]:
        """Mark the responses that cannot occur, and say in words what can."""

    def reaches(self, y: FloatArray, mean: float) -> BoolArray:
        """Mark the rows whose deviance stays finite at this end of the valid means."""
        return y == mean

    def starting_mean(self, response: Response) -> FloatArray:
        """Return valid means that are close to the responses."""
        return (response.y + self.constant_mean(response)) / 2

    def constant_mean(self, response: Response) -> float:
        """Return one valid mean that is close to all the responses."""
        total = response.weights.sum()
        return float(response.weights @ response.y / total) or 0.5 / len(response)

    # The deviance.

    @abstractmethod
    def variance(self, mean: FloatArray) -> FloatArray: ...

    @abstractmethod
    def unit_deviance(self, y: FloatArray, mean: FloatArray) -> FloatArray:
        """Return each row's deviance at weight 1, or NaN where the mean is invalid."""

    @abstractmethod
    def row_likelihood(self, response: Response) -> RowLikelihood:
        """Return each row's deviance as a function of the linear predictor."""

    def shortcut(self, response: Response) -> Shortcut | None:
        """Return a quicker way to their sum, which gives None where it loses digits."""
        return None

    def likelihood(self, response: Response) -> Likelihood:
        """Return the deviance as a function of the linear predictor, to minimise."""
        made = cache(lambda: self.shortcut(response))
        by_row = cache(lambda: self.row_likelihood(response))

        def moments(eta: FloatArray) -> Moments:
            shortcut = made()
            if shortcut is not None and (quick := shortcut(eta)) is not None:
                return quick
            deviances, score, curvature = by_row()(eta)
            return Moments.checked(deviances.sum(), score, curvature)

        return moments

    def information(self, eta: FloatArray) -> FloatArray:
        """Return Fisher's information at weight 1, (dμ/dη)²/V(μ)."""
        log_mean = self.link.log_mean(eta)
        mean = np.exp(log_mean.value)
        variance = self.variance(mean)
        return np.where(variance > 0, (mean * log_mean.slope) ** 2 / variance, 0)

    @property
    @abstractmethod
    def is_convex(self) -> bool:
        """Whether the deviance has one minimum under this link, from any start."""

    @property
    def has_steady_curvature(self) -> bool:
        """Whether a step in η changes no row's log curvature by more than its length.

        A search can then bound a model's deviance without fitting it.
        """
        return False

    @property
    def minimises_deviance(self) -> bool:
        return True

    def row_deviances(self, response: Response, eta: FloatArray) -> FloatArray:
        """Return the deviances to report."""
        return self.row_likelihood(response)(eta).deviance

    def with_shape_for(self, response: Response, mean: FloatArray) -> Self:
        """Estimate any free parameter of the shape, given the means."""
        return self

    @property
    def free_shape(self) -> dict[str, float]:
        """The parameters of the shape that each fit estimates, by name."""
        return {}

    def misfit(self, response: Response, deviance: float) -> float:
        """Return what a search minimises: the deviance, if the shape is fixed."""
        return deviance

    @property
    def judge(self) -> "Family":
        """The family whose deviance is the loss. Every candidate has the same one."""
        return self

    # The dispersion and the likelihood.

    @property
    def has_scale(self) -> bool:
        """Whether the distribution itself has a dispersion, as the normal does."""
        return True

    @property
    def estimates_dispersion(self) -> bool:
        return self.has_scale or self.is_quasi

    def pearson(self, response: Response, mean: FloatArray) -> FloatArray:
        """Return the Pearson residuals. A row at the end of its range has none."""
        with np.errstate(all="ignore"):
            spread = np.sqrt(self.variance(mean) / response.weights)
            return np.where(response.y == mean, 0, (response.y - mean) / spread)

    def quasi_dispersion(self, response: Response, pearson: float) -> float:
        """Return what divides the log-likelihood. As in MuMIn, counts get 1 or more."""
        if not self.is_quasi:
            return 1.0
        return max(pearson, 1.0 if response.holds_counts else 1e-300)

    def extra_parameters(self, quasi_dispersion: float) -> int:
        """Count what AIC charges for beside the coefficients, as in MASS and MuMIn."""
        return len(self.free_shape) + (quasi_dispersion != 1)

    def has_likelihood(self, response: Response) -> bool:
        return True

    def measure(self, response: Response) -> str:
        """Say what kind of number the likelihood is. Only like kinds compare."""
        if self.is_quasi:
            return f"a quasi-likelihood of the {self.original.__name__} family"
        return "a density" if self.has_scale else "a probability"

    @abstractmethod
    def saturated(self, response: Response, scale: FloatArray) -> FloatArray | float:
        """Return the log-likelihood of a perfect fit, at each scale."""

    def log_likelihood(
        self, response: Response, misfit: ArrayLike, scale: ArrayLike | None = None
    ) -> FloatArray:
        """Return the log-likelihood of fits. As in R, a scale is deviance/n."""
        if not self.has_likelihood(response):
            raise ValueError(
                "There is no likelihood for this response under the "
                f"{self.describe()}. Use criteria='cv', or for zeros "
                "family='quasipoisson', or a Tweedie with a var_power between 1 and 2 "
                "and eql=False."
            )
        misfit = np.asarray(misfit, dtype=float)
        is_finite = np.isfinite(misfit)
        if scale is None:
            scale = np.where(is_finite & self.has_scale, misfit / len(response), 1.0)
        scale = np.broadcast_to(scale, misfit.shape)
        if self.is_quasi and not response.holds_counts:
            # The constant means nothing, and over a tiny dispersion would swamp all.
            return -misfit / (2 * scale)
        return self.saturated(response, scale) - misfit / (2 * scale)

    # Simulation.

    @abstractmethod
    def draw(
        self,
        mean: FloatArray,
        weights: FloatArray,
        dispersion: float,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Draw responses with this mean, and variance dispersion·V(mean)/weights."""


def through_link(
    log_mean: Curve, deviance: FloatArray, score: FloatArray, curvature: FloatArray
) -> RowMoments:
    """Turn derivatives by ln μ into derivatives by η, by the chain rule."""
    _, slope, bend = log_mean
    if np.ndim(slope) == 0:  # the log link
        return RowMoments(deviance, score, curvature)
    return RowMoments(deviance, score * slope, curvature * slope**2 - score * bend)


def stirling_error(x: FloatArray) -> FloatArray:
    """Return ln Γ(x) less Stirling's formula, to keep differences of ln Γ accurate.

    >>> stirling_error(np.array([1.0, 1e6])).round(9).tolist()
    [0.081061467, 8.3e-08]
    """
    small = np.minimum(x, 30)
    # Stirling's formula is (x − ½) ln x − x + ½ ln 2π.
    half_log_two_pi = math.log(2 * math.pi) / 2
    direct = gammaln(small) - (small - 0.5) * np.log(small) + small - half_log_two_pi
    # For large x that difference cancels, so sum 1/(12x) − 1/(360x³) + … instead.
    inverse = 1 / np.maximum(x, 30)
    series = inverse * np.polyval([-1 / 1680, 1 / 1260, -1 / 360, 1 / 12], inverse**2)
    return np.where(x < 30, direct, series)
