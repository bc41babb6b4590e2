"""Ridge regression on any columns: a design's own, or a kernel's similarities."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from modelsel_sm.core.description import Columns
from modelsel_sm.core.sample import Sample
from modelsel_sm.data.rows import Rows
from modelsel_sm.fitting.ridge import ClosedForm, Iterated, RidgeFits
from modelsel_sm.kernels.ridge import Directions, Projection
from modelsel_sm.models.penalised_solver import Outcome
from modelsel_sm.paths.penalised import PenalisedDescription, PenalisedPath, spelled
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
            total = sample.response.weights.sum() if self.intercept else None
            self.fits = ClosedForm(directions, projection, alpha, total)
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

    @cached_property
    def labels(self) -> list[str]:
        return spelled("alpha", self.fits.alpha.tolist())


class ShrunkenDescription(PenalisedDescription[ShrunkenPath]):
    def columns(self) -> Columns:
        return {"alpha": np.array(self.path.keys), **super().columns()}

    def edges(self) -> dict[int, str]:
        path = self.path
        if len(path) == 1:
            return {}
        slope_df = path.complexity - path.intercept
        edges = {}
        if slope_df[0] > 0.02:  # short of a constant
            edges[0] = "widen alpha"
        if slope_df[-1] < 0.98 * path.rank:  # short of no penalty
            edges[len(path) - 1] = "widen alpha"
        return edges
