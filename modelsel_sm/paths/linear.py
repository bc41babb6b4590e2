"""The path of candidates that are sets of one design's columns."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from modelsel_sm.core.path import HeldOut, Noise, Path, Split
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.design.design import Design
from modelsel_sm.fitting.diagnosis import Dispersion, dispersion_of
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.least_squares import LeastSquares
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray
from modelsel_sm.support.checks import listing


def left_out_by_leverage(path: Path, weights: FloatArray | None) -> HeldOut:
    """Leave each row out of a linear smoother: its residual grows by 1/(1 − h)."""
    rows = path.sample.design.rows
    for block, fitted in path.predictions(rows):
        leverage, y = path.leverage(rows.take(block)), path.sample.y[block, None]
        slack = np.subtract(
            1,
            leverage if weights is None else leverage * weights[block, None],
            out=leverage,
        )
        is_alone = slack < 1e-7
        slack[is_alone] = 1
        predictions = y - (y - fitted) / slack
        for row in np.flatnonzero(is_alone.any(axis=1)):
            predictions[row] = path.without(block.start + row)[0]  # type: ignore[union-attr]
        yield block, predictions


class LinearPath(Path):
    def __init__(
        self,
        fitter: Fitter,
        keys: Sequence[Hashable],
        column_sets: Sequence[IntArray] | None,
        totals: Totals | None = None,
    ) -> None:
        self.fitter, self._column_sets = fitter, column_sets
        self.totals = fitter.measure(self.column_sets) if totals is None else totals
        super().__init__(fitter.sample, keys, self.totals.rank)

    @property
    def column_sets(self) -> Sequence[IntArray]:
        if self._column_sets is None:
            raise ValueError(
                "A search can be guided only by a criterion that follows from the size "
                "and the RSS or deviance, such as 'aic', 'bic' or 'ebic'."
            )
        return self._column_sets

    @abstractmethod
    def on_fitter(self, fitter: Fitter) -> "LinearPath": ...

    @abstractmethod
    def design_of(self, place: int) -> Design:
        """Return the design of a candidate's own formula."""

    def on(self, sample: Sample) -> Path:
        return self.on_fitter(self.fitter.on(sample))

    def refits(self, splits: Sequence[Split]) -> Iterator[Path]:
        return map(self.on_fitter, self.fitter.folds(splits))

    @cached_property
    def coefficients(self) -> FloatArray:
        return self.fitter.params(self.column_sets)

    def _uses(self) -> BoolArray:
        uses = np.zeros(self.coefficients.shape, dtype=bool)
        for place, columns in enumerate(self.column_sets):
            uses[columns, place] = True
        return uses

    def predict(self, rows: Rows) -> FloatArray:
        return self.fitter.mean(
            self.fitter.linear_predictor(rows, self.coefficients, self._uses)
        )

    def model(self, key: Hashable) -> Any:
        place = self.keys.index(key)
        return self.fitter.fitted(
            self.unfitted(self.design_of(place), "formula"), self.column_sets[place]
        )

    def unfitted(self, design: Design, source: str) -> Any:
        noise = self.noise if self.fitter.family.is_quasi else None
        return self.fitter.unfitted(design, source, noise, self.sigma)

    def fit_columns(self) -> dict[str, Any]:
        return (
            {}
            if self.sample.is_least_squares
            else self.fitter.fit_columns(self.column_sets)
        )

    def separation(self, place: int) -> str | None:
        if self.sample.is_least_squares:
            return None
        return self.fitter.separation(self.column_sets[place], self.design_of(place))

    @property
    def interpolates(self) -> BoolArray:
        return self.complexity >= self.fitter.saturation

    def own_offers(self) -> set[str]:
        is_least_squares = isinstance(self.fitter, LeastSquares)
        return {
            "refit",
            "predict",
            "likelihood",
            "residuals",
            *(["leverage"] if is_least_squares else []),
        }

    @cached_property
    def empirical_risk(self) -> FloatArray:
        return (
            self.totals.deviance / self.nobs
            if self.fitter.is_native
            else super().empirical_risk
        )

    @cached_property
    def noise(self) -> Noise | None:
        return self.fitter.noise(self.fitter.everything, "the full model")

    @property
    def low_bias_columns(self) -> IntArray:
        return self.fitter.everything

    @cached_property
    def dispersion(self) -> Dispersion:
        return dispersion_of(self.fitter, self.low_bias_columns)

    @cached_property
    def overdispersion(self) -> float:
        return 1.0 if self.sample.is_least_squares else self.dispersion.factor

    @property
    def is_sound(self) -> BoolArray:
        return (
            super().is_sound if self.totals.is_sound is None else self.totals.is_sound
        )

    @cached_property
    def log_likelihood(self) -> FloatArray:
        return self.fitter.log_likelihood(self.totals) / self.quasi_dispersion

    @cached_property
    def log_evidence(self) -> FloatArray:
        return self.fitter.log_evidence(
            self.totals, self._column_sets, self.quasi_dispersion
        )

    def leverage(self, rows: Rows) -> FloatArray:
        if not isinstance(self.fitter, LeastSquares):
            raise NotImplementedError
        return self.fitter.leverage(rows, self.column_sets)

    def leave_one_out(self) -> HeldOut:
        if "leverage" not in self.offers or self.is_searched:
            return super().leave_one_out()
        return left_out_by_leverage(self, self.sample.weights)

    @cached_property
    def has_constant(self) -> BoolArray | bool:
        return self.fitter.design.formula.intercept or self.fitter.spans_constant(
            self.column_sets
        )

    def params(self) -> Iterator[tuple[int, Sequence[str], FloatArray]]:
        labels = np.array(self.fitter.design.layout.labels, dtype=object)
        for place, columns in enumerate(map(np.sort, self.column_sets)):
            yield place, labels[columns].tolist(), self.coefficients[columns, place]

    def notes(self) -> list[str]:
        fitter = self.fitter
        is_kept = fitter.factorise(fitter.everything).is_kept
        if (
            is_kept.all()
            or is_kept.sum() >= fitter.saturation
            or fitter.design.indicators
        ):
            return []
        aliased = [
            fitter.design.layout.labels[column] for column in np.flatnonzero(~is_kept)
        ]
        return [
            "Aliased with earlier columns, and not counted in complexity: "
            f"{listing(aliased, 10)}."
        ]
