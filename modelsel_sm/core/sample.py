"""What a structure is fitted to: a design, and how predictions of it are judged."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families import LEAST_SQUARES, Family, Response
from modelsel_sm.families.losses import Loss
from modelsel_sm.kernels.qr import rounding_level
from modelsel_sm.support.arrays import FloatArray, IntArray, Positions
from modelsel_sm.support.progress import working
from modelsel_sm.support.threads import blas_threads_for

if TYPE_CHECKING:
    from modelsel_sm.core.candidates import Candidates
    from modelsel_sm.core.criterion import Criterion, CriterionLike


class _Convertible(Protocol):
    def to_pandas(self) -> pd.DataFrame: ...


DataLike: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike] | _Convertible
"""A pandas or polars frame, an Arrow table, or a dict of columns."""

Scorer: TypeAlias = Callable[["Candidates"], FloatArray]
"""Scores the subsets that a search is considering."""


class Copies(NamedTuple):
    """Which rows of a bootstrap sample are the same row, drawn more than once."""

    firsts: IntArray
    """The position of each distinct row's first copy."""
    numbers: IntArray
    """For each row, which of the distinct rows it is."""
    counts: IntArray
    """How many copies each distinct row has."""

    def of(self, distinct: IntArray) -> IntArray:
        """Return the positions of every copy of some distinct rows."""
        return np.flatnonzero(np.isin(self.numbers, distinct))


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
    scorer_for: Callable[["CriterionLike"], Scorer]
    """How a structure uses a criterion, which it cannot import, during its search."""
    sigma: float | None = None
    seed: int = 0
    n_jobs: int | None = None
    criteria: tuple["Criterion", ...] = ()
    """The criteria that the user asked for."""
    deciding: tuple["Criterion", ...] = ()
    """If any, only their winners will be read, so a search may leave out the rest."""
    wants_blas_threads: bool = False
    has_foreign_fits: bool = False
    """Whether some candidate is a fit, such as a mixed model, with its own errors."""
    is_survey: bool = False
    """Whether the user named no structure, and so gets the fixed list."""
    unlabelled: Rows | None = None
    """Further inputs that a simulation drew."""
    whole: Design | None = field(default=None, repr=False)
    """For a fold, the design that it was taken from."""
    sources: IntArray | None = field(default=None, repr=False)
    """For a fold, the position in ``whole`` of each of its rows."""

    @property
    def nobs(self) -> int:
        return self.design.nobs

    @property
    def y(self) -> FloatArray:
        return self.design.y

    @cached_property
    def weights(self) -> FloatArray | None:
        """Each row's weight, times its trials."""
        weights = self.design.weights
        trials = self.design.trials
        if weights is None or trials is None:
            return trials if weights is None else weights
        return weights * trials

    @cached_property
    def loss_weights(self) -> FloatArray | None:
        """The same, but with mean 1 under 0-1 loss, which keeps that a rate."""
        if self.loss.is_error_rate and self.weights is not None:
            return self.weights / self.weights.mean()
        return self.weights

    @cached_property
    def response(self) -> Response:
        design = self.design
        return Response.of(design.y, design.weights, design.trials, design.offset())

    @cached_property
    def rounding(self) -> float:
        """The length below which a vector of residuals is only rounding."""
        return rounding_level(self.y, self.weights)

    @property
    def least_rss(self) -> float:
        return self.rounding**2

    def floored(self, rss: FloatArray) -> FloatArray:
        """Make exact fits equal, so the simplest wins and no logarithm is infinite."""
        return np.maximum(rss, self.least_rss)

    @property
    def fitted_family(self) -> Family:
        """The family, where none means least squares."""
        return self.family or LEAST_SQUARES

    @property
    def is_least_squares(self) -> bool:
        return self.fitted_family.is_least_squares

    @property
    def is_regression(self) -> bool:
        """Whether this is squared error around a mean, with one level of noise."""
        is_plain = self.is_least_squares and not self.has_foreign_fits
        return is_plain and self.design.classes is None and self.loss.is_squared

    @property
    def is_categorical(self) -> bool:
        return self.design.classes is not None or self.fitted_family.is_binomial

    @cached_property
    def may_be_overdispersed(self) -> bool:
        """Whether the family fixes a variance that these responses could exceed."""
        family = self.fitted_family
        is_binary = family.is_binomial and bool(np.isin(self.y, (0, 1)).all())
        return not (family.estimates_dispersion or family.free_shape or is_binary)

    @property
    def predicts_labels(self) -> bool:
        has_classes = self.design.classes is not None
        return has_classes and (self.loss.is_error_rate or self.family is None)

    @property
    def is_fold(self) -> bool:
        """In a fold, a range that is too wide is cut short, and not refused."""
        return self.whole is not None

    @cached_property
    def copies(self) -> Copies | None:
        """The rows that were drawn again, if any. They must be held out together.

        Otherwise a flexible model would predict a row from its own copy.
        """
        if self.sources is None or np.bincount(self.sources, minlength=1).max() < 2:
            return None
        _, firsts, numbers, counts = np.unique(
            self.sources, return_index=True, return_inverse=True, return_counts=True
        )
        return Copies(firsts, numbers, counts)

    def copies_of(self, row: int) -> IntArray:
        """Return the positions of a row and of all its copies."""
        if self.copies is None:
            return np.array([row])
        return self.copies.of(self.copies.numbers[[row]])

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Surround work on this sample: show it if slow, and settle BLAS's threads."""
        # However many terms there are, a GLM's fits are many and small.
        width = len(self.design.formula.terms) if self.is_least_squares else 0
        threads = blas_threads_for(width)
        with working("Working"), nullcontext() if self.wants_blas_threads else threads:
            yield

    def rng(self, *stream: int) -> np.random.Generator:
        """Return a fresh generator, so no result depends on what was drawn before."""
        return np.random.default_rng([self.seed, *stream])

    def losses(self, positions: Positions, predictions: FloatArray) -> FloatArray:
        """Return the weighted loss of each prediction for some of the rows."""
        weights = None if self.loss_weights is None else self.loss_weights[positions]
        return self.loss(self.y[positions], predictions, weights)

    def with_design(self, design: Design) -> "Sample":
        other = replace(self, design=design)
        if "rounding" in vars(self) and design.y is self.y:
            vars(other)["rounding"] = self.rounding
        return other

    def with_indicators(self) -> "Sample":
        """Give every level of a factor its own column."""
        intercept = self.design.formula.intercept
        return self.with_design(self.design.with_indicators(intercept=intercept))

    def take(
        self,
        positions: IntArray | None,
        y: FloatArray | None = None,
        relearn: bool = True,
    ) -> "Sample":
        """Return a fold: the rows at these positions (None for all), with any new y."""
        design = self.design
        sources = self.sources
        if positions is not None:
            design = design.take(positions, relearn=relearn)
            sources = positions if sources is None else sources[positions]
        if y is not None:
            design = design.with_rows(design.rows, y)
        whole = self.whole or self.design
        return replace(self, design=design, whole=whole, sources=sources)

    def redrawn(self, rows: Rows, y: FloatArray) -> "Sample":
        """Return another draw from a simulated problem."""
        return self.with_design(self.design.with_rows(rows, y).relearned())
