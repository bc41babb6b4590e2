"""Candidates that are sets of one design's columns, fitted by a ``Fitter``."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from modelsel_sm.core.abilities import (
    Covariances,
    Formulas,
    Leverages,
    MarginalLikelihood,
    Residuals,
)
from modelsel_sm.core.candidates import Model, Noise
from modelsel_sm.core.description import Columns, Description
from modelsel_sm.core.path import (
    HeldOut,
    Path,
    Split,
    mean_losses,
    predict_in_blocks,
    predict_left_out,
)
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.diagnosis import Dispersion, dispersion_of
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.models.arguments import GivenAs
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import listing


def left_out_by_leverage(
    path: Path,
    leverage_of: Callable[[Rows], FloatArray],
    refitted: Callable[[int], FloatArray],
) -> HeldOut:
    """Leave each row out of a linear smoother: its residual grows by 1/(1 − h).

    A row with h = 1 has no residual to go by, so ``refitted`` must predict it.
    """
    sample = path.sample
    rows = sample.design.rows
    everything = np.arange(path.nobs)
    for block, fitted in predict_in_blocks(path, rows):
        leverage = leverage_of(rows.take(block))
        if sample.weights is not None:
            leverage *= sample.weights[block, None]
        if (copies := sample.copies) is not None:
            # A row's copies leave with it, like one row of that many times the weight.
            leverage *= copies.counts[copies.numbers[block], None]
        slack = np.subtract(1, leverage, out=leverage)
        is_alone = slack < 1e-7
        slack[is_alone] = 1
        y = sample.y[block, None]
        predictions = y - (y - fitted) / slack
        for row in np.flatnonzero(is_alone.any(axis=1)):
            predictions[row] = refitted(everything[block][row])[0]
        yield block, predictions


class Fits(MarginalLikelihood, Residuals):
    """All that follows from the fits' ranks and deviances, and from the full model."""

    def __init__(
        self, fitter: Fitter, keys: Sequence[Hashable], totals: Totals
    ) -> None:
        super().__init__(fitter.sample, keys, totals.rank)
        self.fitter = fitter
        self.totals = totals

    @property
    def interpolates(self) -> BoolArray:
        return self.complexity >= self.fitter.saturation

    @property
    def is_sound(self) -> BoolArray:
        if self.totals.is_sound is None:
            return super().is_sound
        return self.totals.is_sound

    @cached_property
    def noise(self) -> Noise | None:
        if not self.fitter.has_full_model:
            return None
        return self.fitter.noise(self.fitter.everything, "the full model")

    @cached_property
    def dispersion(self) -> Dispersion:
        return dispersion_of(self.fitter, self.fitter.everything)

    @property
    def overdispersion(self) -> float:
        # Least squares estimates its own scale, so it can overstate nothing.
        return 1.0 if self.sample.is_least_squares else self.dispersion.inflation

    @cached_property
    def log_likelihood(self) -> FloatArray:
        return self.fitter.log_likelihood(self.totals) / self.quasi_dispersion


class LinearPath(Fits, Path, Leverages, Covariances, Formulas):
    """Fits whose columns are known, so that they predict and have coefficients."""

    column_sets: Sequence[IntArray]

    @abstractmethod
    def on_fitter(self, fitter: Fitter) -> "LinearPath":
        """Fit the same keys with the fitter of another sample."""

    @abstractmethod
    def design_of(self, place: int) -> Design:
        """Return the design of a candidate's own formula, on this path's rows."""

    def on(self, sample: Sample) -> Path:
        return self.on_fitter(self.fitter.on(sample))

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        return map(self.on_fitter, self.fitter.folds(splits))

    def leave_one_out(self) -> HeldOut:
        if self.is_searched or not self.sample.is_least_squares:
            return super().leave_one_out()
        return left_out_by_leverage(
            self, self.leverage, lambda row: predict_left_out(self, row)
        )

    @cached_property
    def coefficients(self) -> FloatArray:
        """A column for each candidate, over all the design's columns."""
        return self.fitter.params(self.column_sets)

    def predict(self, rows: Rows) -> FloatArray:
        eta = self.fitter.linear_predictor(rows, self.coefficients, self._uses)
        return self.fitter.mean(eta)

    def _uses(self) -> BoolArray:
        uses = np.zeros(self.coefficients.shape, dtype=bool)
        for place, columns in enumerate(self.column_sets):
            uses[columns, place] = True
        return uses

    @cached_property
    def empirical_risk(self) -> FloatArray:
        if self.fitter.is_native:
            return self.totals.deviance / self.nobs
        return mean_losses(self, self.sample.design.rows, self.sample.losses)

    @cached_property
    def log_evidence(self) -> FloatArray:
        return self.fitter.log_evidence(
            self.totals, self.column_sets, self.quasi_dispersion
        )

    @property
    def has_flat_prior(self) -> bool:
        return self.sample.is_least_squares and self.fitter.constant is not None

    def leverage(self, rows: Rows) -> FloatArray:
        return self.fitter.leverage(rows, self.column_sets)

    def model(self, key: Hashable) -> Model:
        place = self.keys.index(key)
        unfitted = self.unfitted(self.design_of(place), "formula")
        return self.fitter.fitted(unfitted, self.column_sets[place])

    def plain_fit(self, place: int) -> Model:
        return self.model(self.keys[place])

    def unfitted(self, design: Design, given_as: GivenAs) -> Model:
        """Return a statsmodels model that shares this path's estimate of the noise."""
        noise = self.noise if self.fitter.family.is_quasi else None
        return self.fitter.unfitted(design, given_as, noise, self.sigma)

    def params(self, place: int) -> tuple[Sequence[str], FloatArray]:
        columns = np.sort(self.column_sets[place])
        labels = self.fitter.design.layout.labels
        return [labels[i] for i in columns.tolist()], self.coefficients[columns, place]

    def cov_params(self, place: int) -> pd.DataFrame:
        names, _ = self.params(place)
        covariance = np.asarray(self.model(self.keys[place]).cov_params())
        return pd.DataFrame(covariance, names, names)


Linear = TypeVar("Linear", bound=LinearPath, covariant=True)


class LinearDescription(Description[Linear]):
    def fit_columns(self) -> Columns:
        if self.path.sample.is_least_squares:
            return {}
        return self.path.fitter.fit_columns(self.path.column_sets)

    def separation(self, place: int) -> str | None:
        path = self.path
        return path.fitter.separation(path.column_sets[place], path.design_of(place))

    def has_constant(self) -> BoolArray | bool:
        fitter = self.path.fitter
        if fitter.design.formula.intercept:
            return True
        return fitter.spans_constant(self.path.column_sets)

    def notes(self) -> list[str]:
        fitter = self.path.fitter
        if not fitter.has_full_model:
            return []
        is_kept = fitter.factorise(fitter.everything).is_kept
        # With a column for every level, or too few rows, aliasing is no news.
        is_expected = fitter.design.indicators or is_kept.sum() >= fitter.saturation
        if is_kept.all() or is_expected:
            return []
        labels = fitter.design.layout.labels
        aliased = listing((labels[i] for i in np.flatnonzero(~is_kept)), 10)
        return [
            f"Aliased with earlier columns, and not counted in complexity: {aliased}."
        ]
