"""Ridge fits along some directions, for many penalties: in closed form, or by steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from modelsel_sm.core.sample import Sample
from modelsel_sm.families import LEAST_SQUARES
from modelsel_sm.kernels.gram import SMALL
from modelsel_sm.kernels.ridge import (
    Directions,
    Projection,
    RidgeProblem,
    posterior_root,
)
from modelsel_sm.models.penalised_solver import Outcome, PenalisedSolver, information
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.progress import tracked
from modelsel_sm.support.threads import in_threads, thread_count

_FOLD_TOLERANCE = 1e-7
_TOLERANCE = 1e-12


class RidgeFits(ABC):
    """The penalties are in falling order."""

    alpha: FloatArray
    params: FloatArray
    """A column for each penalty: any level at the centre, then each direction."""
    outcomes: list[Outcome]

    @property
    @abstractmethod
    def complexity(self) -> FloatArray: ...

    @abstractmethod
    def posterior_root(self, place: int) -> FloatArray:
        """Return M, where MMᵀ is the covariance of ``params`` at scale 1."""


class ClosedForm(RidgeFits):
    """``total_weight`` is that of the rows, or None if there is no intercept."""

    def __init__(
        self,
        directions: Directions,
        projection: Projection,
        alpha: FloatArray,
        total_weight: float | None,
    ) -> None:
        self.alpha = alpha
        # These have a row for each direction, and broadcast over the penalties.
        singular = directions.singular[:, None]
        effects = projection.effects[:, None]
        inverse = 1 / (singular**2 + alpha)
        self._complexity = (singular**2 * inverse).sum(axis=0)
        self.params = singular * inverse * effects
        self.variances = inverse
        """Of ``params``, which are independent, at scale 1."""
        if total_weight is not None:
            ones = np.ones(len(alpha))
            self._complexity += 1
            self.params = np.vstack([projection.mean * ones, self.params])
            self.variances = np.vstack([ones / total_weight, inverse])

        # The share alpha/(s² + alpha) of each effect stays in the residuals.
        given_up = alpha * inverse * effects
        self.rss = projection.rss + (given_up**2).sum(axis=0)
        self.outcomes = [Outcome(LEAST_SQUARES, rss) for rss in self.rss.tolist()]

    @property
    def complexity(self) -> FloatArray:
        return self._complexity

    def posterior_root(self, place: int) -> FloatArray:
        return np.diag(np.sqrt(self.variances[:, place]))


class Iterated(RidgeFits):
    """``scores`` makes the training rows' values, which are too large to keep."""

    def __init__(
        self,
        sample: Sample,
        directions: Directions,
        scores: Callable[[], FloatArray],
        alpha: FloatArray,
    ) -> None:
        self.alpha = alpha
        self._sample = sample
        self._scores = scores
        self._singular = directions.singular
        self._intercept = sample.design.formula.intercept
        level = [math.sqrt(sample.response.weights.sum())] if self._intercept else []
        self._lengths = np.concatenate([level, directions.singular])
        self.params = np.zeros((len(self._lengths), len(alpha)))
        self.outcomes = []
        self._descend(scores())

    def _descend(self, scores: FloatArray) -> None:
        sample = self._sample
        tolerance = _FOLD_TOLERANCE if sample.is_fold else _TOLERANCE
        solver = PenalisedSolver(sample.fitted_family, sample.response, tolerance)
        fit = solver.unpenalised(scores[: int(self._intercept)].T)
        if not len(self._singular):
            self.params[:] = fit.params[:, None]
            self.outcomes = [Outcome.of(fit)] * len(self.alpha)
            return
        padding = (0, len(self._singular))
        fits = [fit._replace(params=np.pad(fit.params, padding))]
        problem = RidgeProblem(scores, self._lengths, self._intercept)
        count = len(self.alpha)
        for place in tracked(range(count), "Fitting", "penalties", count):
            problem.alpha = self.alpha[place]
            fits = [fits[-1], solver.fit_next(problem, fits)]
            self.params[:, place] = fits[-1].params
            self.outcomes.append(Outcome.of(fits[-1]))

    def _root_at(self, place: int, scores: FloatArray) -> FloatArray:
        response = self._sample.response
        eta = self.params[:, place] @ scores + response.offset
        weights = information(self.outcomes[place].family, response, eta)
        return posterior_root(scores, weights, self.alpha[place], self._intercept)

    def posterior_root(self, place: int) -> FloatArray:
        return self._root_at(place, self._scores())

    @cached_property
    def complexity(self) -> FloatArray:
        """The trace of (ZᵀWZ + alpha)⁻¹ZᵀWZ: the rank, less what the penalty takes."""
        scores = self._scores()

        def trace(place: int) -> float:
            penalised = self._root_at(place, scores)[int(self._intercept) :]
            return len(scores) - self.alpha[place] * np.square(penalised).sum()

        places = range(len(self.alpha))
        threads = thread_count(self._sample.n_jobs) if scores.size > SMALL else 1
        traces = in_threads(trace, places, threads)
        return np.array(list(tracked(traces, "Measuring", "penalties", len(places))))


def typical_information(sample: Sample) -> float:
    """Return the working weight of a row at the mean, on which penalties must scale."""
    family = sample.fitted_family
    mean = np.array([family.constant_mean(sample.response)])
    if family.free_shape:
        means = np.full(sample.nobs, mean)
        family = family.with_shape_for(sample.response, means)
    return float(family.information(family.link.eta(mean))[0])


def round_penalties(largest: float, smallest: float, per_decade: int) -> FloatArray:
    """Return penalties of two digits that cover a range, from the largest down.

    >>> round_penalties(9, 1, per_decade=2).tolist()
    [10.0, 3.2, 1.0]
    """
    first_step = np.ceil(np.log10(largest) * per_decade)
    last_step = np.log10(smallest) * per_decade
    powers = np.arange(first_step, last_step - 1, -1) / per_decade
    return np.array([float(f"{10**power:.2g}") for power in powers])
