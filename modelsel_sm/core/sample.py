"""What a structure is fitted to: a design, and how predictions of it are judged."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families import Family, Response
from modelsel_sm.families.losses import Loss
from modelsel_sm.kernels.qr import rounding_level
from modelsel_sm.support.arrays import FloatArray, IntArray, Positions
from modelsel_sm.support.threads import one_blas_thread

_MOST_NARROW_TERMS = 500


@dataclass(frozen=True, eq=False)
class Sample:
    """The training data that a structure's ``fit`` receives.

    Attributes
    ----------
    design
        ``design.matrix()`` is the training design matrix, ``design.matrix(rows)`` that
        of the rows passed to ``Path.predict``, and ``design.layout.labels`` names the
        columns.
    y : ndarray
        The response, or for classes their codes from 0.
    weights : ndarray or None
    nobs : int
    family : object or None
        ``family.to_statsmodels()`` is the statsmodels family.
    loss : callable
    sigma : float or None
        The noise level, if the user gave it.

    Examples
    --------
    >>> sample = ms.select("mpg ~ weight", auto, ms.Polynomial()).path.sample
    >>> sample.nobs, sample.design.layout.labels[0]
    (392, 'Intercept')
    """

    design: Design
    family: Family | None
    loss: Loss
    guide: Callable[[Any], Callable[[Any], FloatArray]]
    """From a criterion or its name, the function that scores a path during a search."""
    sigma: float | None = None
    seed: int = 0
    n_jobs: int | None = None
    criteria: tuple[Any, ...] = ()
    """The criteria that the user asked for."""
    runs_estimators: bool = False
    unlabelled: Rows | None = None
    """Further inputs that a simulation drew."""
    whole: Design | None = field(default=None, repr=False)
    """For a fold, the design that it was taken from."""

    @property
    def nobs(self) -> int:
        return self.design.nobs

    @property
    def y(self) -> FloatArray:
        return self.design.y

    @cached_property
    def weights(self) -> FloatArray | None:
        """Each row's weight, times its trials."""
        weights, trials = self.design.weights, self.design.trials
        return (
            trials
            if weights is None
            else weights
            if trials is None
            else weights * trials
        )

    @cached_property
    def loss_weights(self) -> FloatArray | None:
        """The same, but with mean 1 under 0-1 loss, which keeps that a rate."""
        is_rate = self.loss.name == "zero_one"
        return (
            self.weights / self.weights.mean()
            if is_rate and self.weights is not None
            else self.weights
        )

    @cached_property
    def rounding(self) -> float:
        """The length below which a vector of residuals is only rounding."""
        return rounding_level(self.y, self.weights)

    @cached_property
    def response(self) -> Response:
        design = self.design
        return Response.of(design.y, design.weights, design.trials, design.offset())

    @property
    def is_least_squares(self) -> bool:
        return self.family is None or self.family.is_least_squares

    @property
    def is_regression(self) -> bool:
        """Whether this is squared error around a mean with constant noise."""
        is_plain = self.is_least_squares and self.design.classes is None
        return is_plain and self.loss.name == "squared"

    @property
    def is_categorical(self) -> bool:
        return self.design.classes is not None or (
            self.family is not None and self.family.is_binomial
        )

    @property
    def predicts_labels(self) -> bool:
        has_classes = self.design.classes is not None
        return has_classes and (self.loss.name == "zero_one" or self.family is None)

    def computing(self) -> AbstractContextManager[None]:
        """Hold BLAS to one thread, unless the matrices are large enough to use more."""
        is_narrow = len(self.design.formula.terms) < _MOST_NARROW_TERMS
        return (
            one_blas_thread()
            if is_narrow and not self.runs_estimators
            else nullcontext()
        )

    @property
    def is_fold(self) -> bool:
        """In a fold, a range that the whole sample supports is cut, not refused."""
        return self.whole is not None

    def rng(self, *stream: int) -> np.random.Generator:
        """Return a fresh generator, so that no result depends on earlier draws."""
        return np.random.default_rng([self.seed, *stream])

    def losses(self, positions: Positions, predictions: FloatArray) -> FloatArray:
        """Return the weighted loss of each prediction for some of the rows."""
        losses = self.loss(self.y[positions], predictions)
        return (
            losses
            if self.loss_weights is None
            else losses * self.loss_weights[positions, None]
        )

    def with_design(self, design: Design) -> "Sample":
        other = replace(self, design=design)
        if "rounding" in vars(self) and design.y is self.y:
            vars(other)["rounding"] = self.rounding
        return other

    def take(
        self,
        positions: IntArray | None,
        y: FloatArray | None = None,
        relearn: bool = True,
    ) -> "Sample":
        design = (
            self.design
            if positions is None
            else self.design.take(positions, relearn=relearn)
        )
        design = design if y is None else design.with_rows(design.rows, y)
        return replace(self, design=design, whole=self.whole or self.design)
