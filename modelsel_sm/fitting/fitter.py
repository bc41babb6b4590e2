"""What the least-squares and GLM fitters have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from modelsel_sm import saving
from modelsel_sm.core.candidates import Model, Noise
from modelsel_sm.core.path import Split
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.families import Family
from modelsel_sm.fitting.undetermined import Metric
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.reduction import Reduction
from modelsel_sm.models.arguments import GivenAs
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray, row_blocks
from modelsel_sm.support.threads import thread_count

LEAST_THREADED_WORK = 2**27
_MOST_REMEMBERED = 2**24
_MOST_ALWAYS_CONDENSED = 256
_MOST_ALWAYS_FITTED = 500


class Totals(NamedTuple):
    """How well some sets of columns fit."""

    deviance: FloatArray
    """The RSS for least squares, and in general the family's ``misfit``."""
    rank: IntArray
    is_sound: BoolArray | None = None

    def take(self, places: Sequence[int] | IntArray | slice) -> "Totals":
        parts = (None if part is None else part[places] for part in self)
        return Totals(*parts)  # type: ignore[arg-type]


class Working(NamedTuple):
    """A fit as the weighted least squares it is close to, with a value for each row."""

    residuals: FloatArray
    """Pearson's."""
    weights: FloatArray
    kurtosis: FloatArray
    """The excess kurtosis that the family gives the response, at dispersion 1."""


class Diagnosis(NamedTuple):
    """Some rows under several fits. Each array has a column for each of those rows."""

    block: slice
    matrix: FloatArray
    """A row for each column of the design."""
    squares: FloatArray
    """A row of squared Pearson residuals for each fit."""
    leverage: FloatArray


class Fitter(ABC):
    """Fits sets of the columns of ``sample.design``."""

    held_out: FloatArray | None = None
    """In a fold that was merged from triangles, that of the rows that it leaves out."""

    def __init__(self, sample: Sample, r: FloatArray | None = None) -> None:
        self.sample = sample
        self.design = sample.design
        self.family = sample.fitted_family
        self.r = self._triangle() if r is None else r
        self.norms = qr.column_norms(self.r)
        self.everything = np.arange(self.design.layout.width)
        self._factorisations: dict[bytes, qr.Factorisation] = {}
        self._metrics: list[Metric] = []

    def _triangle(self, positions: IntArray | None = None) -> FloatArray:
        """Reduce the design and the response, on some rows or on all."""
        design = self.design
        weights = self.sample.weights
        if positions is not None and weights is not None:
            weights = weights[positions]

        def block_of(part: slice) -> FloatArray:
            taken = part if positions is None else positions[part]
            rows = design.rows.take(taken)
            both = design.layout.matrix(rows, spare=1)
            both[:, -1] = design.y[taken]
            if (offset := design.offset(rows)) is not None:
                both[:, -1] -= offset
            return both

        nrows = design.nobs if positions is None else len(positions)
        shape = (nrows, design.layout.width + 1)
        intercept = design.formula.intercept
        if shape[1] > max(_MOST_ALWAYS_CONDENSED, nrows / 4):
            return qr.uncondensed(block_of(slice(0, nrows)), weights, intercept)
        is_large = positions is None and nrows * shape[1] ** 2 > LEAST_THREADED_WORK
        threads = thread_count(self.sample.n_jobs) if is_large else 1
        return qr.triangle(block_of, shape, weights, intercept, threads)

    def on(self, sample: Sample, r: FloatArray | None = None) -> Self:
        """Return the fitter of the same terms on another sample."""
        other = type(self)(sample, r)
        if other.design.layout is self.design.layout:
            other._metrics = self._metrics
        return other

    def folds(self, splits: Sequence[Split]) -> Iterator[Self]:
        return (self.on(self.sample.take(train)) for train, _ in splits)

    def factorise(self, columns: IntArray) -> qr.Factorisation:
        key = columns.tobytes()
        if key not in self._factorisations:
            if len(self._factorisations) * (len(columns) + 8) ** 2 > _MOST_REMEMBERED:
                self._factorisations.clear()
            self._factorisations[key] = qr.factorise(self.r, columns, self.norms)
        return self._factorisations[key]

    def params(self, column_sets: Sequence[IntArray]) -> FloatArray:
        """Return a column of coefficients for each set, over all design columns."""
        params, ranks = self._params(column_sets)
        whole = self.sample.whole
        if whole is None:
            return params
        # A fold may leave coefficients free, which undetermined.py settles.
        for place, columns in enumerate(column_sets):
            if ranks[place] < len(columns):
                fit = self.factorise(columns)
                directions = qr.null_directions(self.r, columns, fit)
                own = params[columns, place]
                metric = self._metric(whole)
                params[columns, place] = metric.settle(columns, own, directions)
        return params

    def _metric(self, whole: Design) -> Metric:
        if not self._metrics:
            self._metrics.append(Metric(self.design.layout, whole.rows))
        return self._metrics[0]

    def linear_predictor(
        self,
        rows: Rows,
        params: FloatArray,
        uses: Callable[[], BoolArray] | None = None,
    ) -> FloatArray:
        """``uses`` marks each candidate's columns: a missing input spoils only them."""
        matrix = self.design.matrix(rows)
        offset = self.design.offset(rows)
        if rows.is_new and (is_missing := np.isnan(matrix)).any():
            eta = np.where(is_missing, 0, matrix) @ params
            eta[is_missing @ (uses() if uses else params != 0)] = np.nan
        else:
            eta = (params.T @ matrix.T).T
        return eta if offset is None else eta + offset[:, None]

    def mean(self, eta: FloatArray) -> FloatArray:
        return eta

    @cached_property
    def constant(self) -> "Fitter | None":
        """The fitter of a constant alone, if the columns can make one."""
        if self.design.formula.intercept:
            return self
        design = self.design.with_indicators(intercept=True)
        widened = self.on(self.sample.with_design(design))
        # An intercept adds no rank if the columns already span it.
        rank = len(self.factorise(self.everything).columns)
        widened_rank = len(widened.factorise(widened.everything).columns)
        return widened if rank == widened_rank else None

    def spans_constant(self, column_sets: Sequence[IntArray]) -> BoolArray:
        """Mark column sets that can make a constant, as all a factor's levels do."""
        if self.design.formula.intercept or self.constant is None:
            return np.full(len(column_sets), self.design.formula.intercept)
        r = Reduction.of(self.design.matrix(), np.ones(self.sample.nobs)).r
        norms = qr.column_norms(r)
        rss = np.array([qr.factorise(r, columns, norms).rss for columns in column_sets])
        return rss < 1e-20 * self.sample.nobs

    @property
    def has_full_model(self) -> bool:
        """Whether to fit all the columns. Past n and 500, that would tell nothing."""
        most = max(self.sample.nobs - 1, _MOST_ALWAYS_FITTED)
        return self.design.indicators or len(self.everything) <= most

    @cached_property
    def saturation(self) -> int:
        """The rank at which a fit interpolates: the number of rows, less mere copies.

        Rows that agree in every column are copies if they are a minority, or if there
        are columns to spare. Otherwise they are replicates in a small design, such as
        counts by level, and an exact fit to those is a finding.
        """
        nobs = self.sample.nobs
        is_dear = len(self.everything) > _MOST_ALWAYS_CONDENSED
        # A few variables usually tell all the rows apart, and then none is a copy.
        if is_dear and self._distinct_rows(most_variables=5) == nobs:
            return nobs
        if not self.has_full_model:
            return self._distinct_rows()
        full = self.factorise(self.everything)
        rank = len(full.columns)
        is_exact = full.rss <= 1e-8 * self.norms[-1] ** 2
        is_small_design = 2 * rank <= nobs and len(self.everything) <= 2 * rank
        if rank == nobs or not is_exact or is_small_design:
            return nobs
        return rank if self._distinct_rows() <= rank else nobs

    def _distinct_rows(self, most_variables: int | None = None) -> int:
        readers = self.design.used_readers[:most_variables]
        values = [reader.values(self.design.rows) for reader in readers]
        table = np.column_stack([self.design.y, *values])
        # A basis can round differently in two places of one array.
        rounded = np.round(table / (np.abs(table).max(axis=0) + 1e-300), 11)
        # Adding 0 turns −0 into 0, so that equal rows have equal bytes.
        return len({row.tobytes() for row in rounded + 0.0})

    def noise(
        self, columns: IntArray, model: str, totals: Totals | None = None
    ) -> Noise | None:
        """Estimate the noise from one set of columns (Cherkassky and Ma, eq. 2.3)."""
        if totals is None:
            rank = len(self.factorise(columns).columns)
        else:
            rank = int(totals.rank[0])
        if rank >= self.saturation:
            return None

        def fitted() -> FloatArray:
            params = self.params([columns])
            rows = self.design.rows
            blocks = row_blocks(len(rows), len(params))
            etas = [self.linear_predictor(rows.take(block), params) for block in blocks]
            return self.mean(np.vstack(etas)[:, 0])

        family, pearson = self._dispersion(columns, totals or self.measure([columns]))
        scale = pearson if family.estimates_dispersion else 1.0
        return Noise(
            scale, self.sample.nobs - rank, rank, model, True, fitted, family, pearson
        )

    def fit_columns(self, column_sets: Sequence[IntArray]) -> dict[str, Any]:
        """Return what the table should say of each fit, beside its loss."""
        return {}

    def state(
        self, column_sets: Callable[[], Sequence[IntArray]]
    ) -> saving.State | None:
        """Return what to save of these fits, unless they have a closed form."""
        return None

    def restore(self, state: saving.State | None) -> None:
        """Take back saved fits, so that no later solver can change them."""
        if state is not None:
            raise ValueError("These saved fits are of another family.")

    def useful_count(self, column_sets: Sequence[IntArray]) -> int:
        """Return how many of some nested sets are worth fitting by default."""
        return len(column_sets)

    def shortfall(self, columns: IntArray) -> float:
        """Return how far a model's own deviance is above the one it is scored at."""
        return 0.0

    def is_separated(self, columns: IntArray) -> bool:
        return False

    def separation(self, columns: IntArray, design: Design) -> str | None:
        """If a fit is separated, name the terms of its own design that cause it."""
        return None

    @property
    @abstractmethod
    def is_native(self) -> bool:
        """Whether the sample's loss is the deviance that this fitter minimises."""

    @abstractmethod
    def measure(self, column_sets: Sequence[IntArray]) -> Totals: ...

    @abstractmethod
    def log_likelihood(self, totals: Totals) -> FloatArray: ...

    @abstractmethod
    def log_evidence(
        self,
        totals: Totals,
        column_sets: Sequence[IntArray] | None,
        quasi_dispersion: float,
    ) -> FloatArray: ...

    @abstractmethod
    def _params(self, column_sets: Sequence[IntArray]) -> tuple[FloatArray, IntArray]:
        """Return coefficients, with 0 for aliased columns, and ranks."""

    @abstractmethod
    def _dispersion(self, columns: IntArray, totals: Totals) -> tuple[Family, float]:
        """Return a fit's family, with its shape, and its Pearson dispersion."""

    @abstractmethod
    def leverage(self, rows: Rows, column_sets: Sequence[IntArray]) -> FloatArray:
        """Return x(XᵀWX)⁻¹xᵀ for each row and set, under its working weights."""

    @abstractmethod
    def working(self, columns: IntArray) -> Working: ...

    @abstractmethod
    def weighted_as(self, columns: IntArray) -> tuple[FloatArray | None, FloatArray]:
        """Return a fit's working weights, and the design's triangle under them."""

    @abstractmethod
    def diagnoses(self, column_sets: Sequence[IntArray]) -> Iterator[Diagnosis]:
        """Go through the training rows once, in blocks."""

    @abstractmethod
    def unfitted(
        self,
        design: Design,
        given_as: GivenAs,
        noise: Noise | None,
        sigma: float | None,
    ) -> Model:
        """Return the statsmodels model of a candidate's own design."""

    @abstractmethod
    def fitted(self, model: Model, columns: IntArray, **options: Any) -> Model:
        """Fit that model, as its columns were scored."""
