"""One model under a range of penalties: all that follows from its fits' deviances."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from modelsel_sm.core.abilities import Likelihood, Saved
from modelsel_sm.core.candidates import Noise
from modelsel_sm.core.description import Columns, Description
from modelsel_sm.core.path import Path, Split, predict_in_blocks
from modelsel_sm.data.rows import Rows
from modelsel_sm.models.penalised import Facts
from modelsel_sm.models.penalised_solver import Outcome
from modelsel_sm.support.arrays import BoolArray, FloatArray
from modelsel_sm.support.checks import check_positive
from modelsel_sm.support.threads import in_threads, thread_count


def as_penalties(given: float | Iterable[float] | None) -> tuple[float, ...] | None:
    """Check a user's ``alpha``, and return its distinct values in rising order."""
    if given is None:
        return None
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(given) if is_many else [given]  # type: ignore[arg-type]
    # An empty list is refused in the same words as any other non-number.
    for alpha in values or [None]:
        check_positive("alpha", alpha, zero=True)
    return tuple(sorted(set(map(float, values))))  # type: ignore[arg-type]


def spelled(name: str, values: Sequence[float]) -> list[str]:
    """Label penalties with enough digits to tell them apart.

    >>> spelled("alpha", [0.5, 0.1234567])
    ['alpha=0.5', 'alpha=0.123457']
    """
    spellings = (
        [f"{name}={value:.{digits}g}" for value in values] for digits in range(6, 18)
    )
    return next(labels for labels in spellings if len(set(labels)) == len(labels))


class PenalisedPath(Path, Likelihood, Saved):
    """The fits from the heaviest penalty down.

    A fold is only asked to predict. So ``complexity`` and ``outcomes`` may be lazy.
    """

    @property
    @abstractmethod
    def outcomes(self) -> Sequence[Outcome]: ...

    @abstractmethod
    def linear_predictor(self, rows: Rows) -> FloatArray:
        """Return a column for each candidate, with any offset."""

    @property
    def is_worth_threads(self) -> bool:
        """Whether a fit spends most of its time outside Python."""
        return False

    def predict(self, rows: Rows) -> FloatArray:
        eta = self.linear_predictor(rows)
        if self.sample.is_least_squares:
            return eta
        return self.sample.fitted_family.link.mean(eta)

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        threads = thread_count(self.sample.n_jobs) if self.is_worth_threads else 1
        return in_threads(self.refit, [train for train, _ in splits], threads)

    @cached_property
    def deviances(self) -> FloatArray:
        deviances = np.array([outcome.deviance for outcome in self.outcomes])
        if self.sample.is_least_squares:
            return self.sample.floored(deviances)
        return deviances

    @cached_property
    def empirical_risk(self) -> FloatArray:
        sample = self.sample
        family = sample.fitted_family
        is_deviance = sample.loss.family == family and not family.free_shape
        if is_deviance or (sample.is_least_squares and sample.loss.is_squared):
            return self.deviances / self.nobs
        return super().empirical_risk

    @property
    def is_sound(self) -> BoolArray:
        return np.array([outcome.is_converged for outcome in self.outcomes])

    @cached_property
    def log_likelihood(self) -> FloatArray:
        response = self.sample.response
        misfits = [
            outcome.family.misfit(response, deviance)
            for outcome, deviance in zip(self.outcomes, self.deviances, strict=True)
        ]
        own = self.sample.fitted_family.log_likelihood(response, misfits)
        return own / self.quasi_dispersion

    def fitted(self, place: int) -> FloatArray:
        blocks = predict_in_blocks(self, self.sample.design.rows)
        return np.concatenate([block[:, place].copy() for _, block in blocks])

    def residual_df(self, place: int) -> float:
        return self.nobs - float(self.complexity[place])

    def _pearson(self, place: int) -> float:
        """Return χ² over the residual degrees of freedom, or NaN if there are none."""
        chi2 = self.deviances[place]
        if not self.sample.is_least_squares:
            family = self.outcomes[place].family
            residuals = family.pearson(self.sample.response, self.fitted(place))
            chi2 = residuals @ residuals
        df = self.residual_df(place)
        return float(chi2 / df) if df > 1e-9 else np.nan

    def facts(self, place: int) -> Facts:
        family = self.outcomes[place].family
        scale = self._pearson(place) if family.estimates_dispersion else 1.0
        complexity = float(self.complexity[place])
        return Facts(family, self.nobs, complexity, float(self.deviances[place]), scale)

    def noise_at(self, place: int) -> Noise | None:
        """Take one of the candidates as the low-bias model."""
        family = self.outcomes[place].family
        complexity = float(self.complexity[place])
        df = self.residual_df(place)
        if df < 1:
            return None
        pearson = self._pearson(place)
        return Noise(
            scale=pearson if family.estimates_dispersion else 1.0,
            df=df,
            complexity=complexity,
            model=f"{self.name} at {self.labels[place]}",
            is_least_squares=False,
            fitted=lambda: self.fitted(place),
            family=family,
            pearson=pearson,
        )


Described = TypeVar("Described", bound=PenalisedPath, covariant=True)


class PenalisedDescription(Description[Described]):
    def fit_columns(self) -> Columns:
        path = self.path
        if path.sample.is_least_squares:
            return {}
        columns: Columns = {"deviance": path.deviances}
        for name in path.sample.fitted_family.free_shape:
            shapes = [outcome.family.free_shape[name] for outcome in path.outcomes]
            columns[name] = np.array(shapes)
        return columns

    def has_constant(self) -> bool:
        return self.path.sample.design.formula.intercept
