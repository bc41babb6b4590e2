"""Ridge regression on any columns: a design's own, or a kernel's similarities."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from modelsel_sm.core.path import HeldOut, predict_left_out
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.ridge import ClosedForm, Iterated, RidgeFits
from modelsel_sm.kernels.ridge import Directions, Projection
from modelsel_sm.models.penalised_solver import Outcome
from modelsel_sm.paths.linear import left_out_by_leverage
from modelsel_sm.paths.penalised import PenalisedPath, spelled
from modelsel_sm.support.arrays import FloatArray, row_blocks


class ShrunkenPath(PenalisedPath):
    def __init__(
        self,
        sample: Sample,
        directions: Directions,
        projection: Projection,
        alpha: FloatArray,
    ) -> None:
        super().__init__(sample, alpha.tolist())
        self.directions = directions
        self.rank = len(directions.singular)
        self.intercept = sample.design.formula.intercept
        self.fits: RidgeFits
        if sample.is_least_squares:
            self.fits = ClosedForm(sample, directions, projection, alpha)
        else:
            self.fits = Iterated(sample, directions, self._training_scores, alpha)

    @abstractmethod
    def penalised_columns(self, rows: Rows) -> FloatArray:
        """Return the matrix that ``directions`` applies to."""

    def _scores(self, rows: Rows) -> FloatArray:
        return self.directions.scores(self.penalised_columns(rows), self.intercept)

    def _training_scores(self) -> FloatArray:
        rows = self.sample.design.rows
        scores = np.empty((self.intercept + self.rank, self.nobs))
        for block in row_blocks(self.nobs, len(self.directions.centre), at_least=512):
            scores[:, block] = self._scores(rows.take(block))
        return scores

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return self.fits.outcomes

    @cached_property
    def complexity(self) -> FloatArray:
        return self.fits.complexity

    @cached_property
    def slopes(self) -> FloatArray:
        """A column of the penalised columns' coefficients for each candidate."""
        return self.directions.axes @ self.fits.params[int(self.intercept) :]

    @cached_property
    def constants(self) -> FloatArray:
        """Each candidate's intercept, or 0."""
        if not self.intercept:
            return np.zeros(len(self))
        return self.fits.params[0] - self.directions.centre @ self.slopes

    def linear_predictor(self, rows: Rows) -> FloatArray:
        eta = (self.slopes.T @ self.penalised_columns(rows).T).T
        eta += self.constants
        offset = self.sample.design.offset(rows)
        return eta if offset is None else eta + offset[:, None]

    def leave_one_out(self) -> HeldOut:
        fits = self.fits
        if not isinstance(fits, ClosedForm):
            return super().leave_one_out()

        def leverage(rows: Rows) -> FloatArray:
            # h = 1/n + Σ z²/(s² + alpha), where z has one entry for each direction.
            scores = self._scores(rows)
            return (fits.variances.T @ np.square(scores, out=scores)).T

        return left_out_by_leverage(self, leverage, self._left_out)

    def _left_out(self, row: int) -> FloatArray:
        return predict_left_out(self, row)

    @cached_property
    def labels(self) -> list[str]:
        return spelled("alpha", self.fits.alpha.tolist())
