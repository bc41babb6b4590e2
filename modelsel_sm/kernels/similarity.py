"""How alike two rows are, for kernel ridge regression.

The kernel is 2 Σ wⱼzⱼz′ⱼ + exp(−2 Σ wⱼ|uⱼ − u′ⱼ|), over inputs j with shares wⱼ. z is
the standardised input, and u its rank, from 0 to 1. Two levels of a factor are 1 apart.
With x = (1, 2, 1000) alone, u = (0, ½, 1), so the middle row has the similarity e⁻¹ to
both others. Ranks keep an outlier from squeezing the other rows together, and the
linear part still lets a trend go on some way beyond them.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.kernels import qr
from modelsel_sm.support.arrays import FloatArray, IntArray

_MOST_KNOTS = 256
_LINEAR_WEIGHT = 2.0
_DECAY = 2.0


def rank_knots(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return some values and, below them, their mid-ranks from 0 to 1.

    >>> rank_knots(np.array([7.0, 1.0, 7.0, 9.0]), np.ones(4)).tolist()
    [[1.0, 7.0, 9.0], [0.0, 0.5, 1.0]]
    """
    order = np.argsort(values)
    values = values[order]
    # A basis can round differently in two places of one array.
    rounding = 1e-13 * np.maximum(np.abs(values[1:]), np.abs(values[len(values) // 2]))
    starts = np.append(0, np.flatnonzero(np.diff(values) > rounding) + 1)
    totals = np.add.reduceat(weights[order], starts)
    ranks = totals.cumsum() - totals / 2 - totals[0] / 2
    knots = np.array([values[starts], ranks / (ranks[-1] or 1)])
    return knots[:, evenly(len(starts), _MOST_KNOTS)]


def evenly(count: int, most: int) -> IntArray:
    """Return up to ``most`` of so many places, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


class Inputs(NamedTuple):
    """A design's columns as inputs: a number each, or the indicators of one factor."""

    starts: IntArray
    """Each input's first column."""
    knots: list[FloatArray | None]
    """None for a factor."""
    centre: FloatArray
    scales: FloatArray
    """For each column. They give an input's columns a total variance of 1."""
    limits: FloatArray
    """The least and the greatest value of each column."""

    @classmethod
    def learn(
        cls, matrix: FloatArray, starts: IntArray, weights: FloatArray
    ) -> "Inputs":
        shares = weights / weights.sum()
        centre = shares @ matrix
        variances = np.array([shares @ np.square(c - c @ shares) for c in matrix.T])
        variances[variances <= (qr.RANK_TOLERANCE * centre) ** 2] = 0
        widths = np.diff(starts, append=len(centre))
        spreads = np.sqrt(np.add.reduceat(variances, starts))
        scales = np.repeat(1 / np.where(spreads > 0, spreads, np.inf), widths)
        knots = [
            rank_knots(matrix[:, start], weights) if width == 1 else None
            for start, width in zip(starts, widths, strict=True)
        ]
        limits = np.array([matrix.min(axis=0), matrix.max(axis=0)])
        return cls(starts, knots, centre, scales, limits)

    @property
    def widths(self) -> IntArray:
        return np.diff(self.starts, append=len(self.centre))

    def standardised(self, matrix: FloatArray) -> FloatArray:
        """Standardise, and let no value lie more than the range beyond the data."""
        low, high = self.limits
        values = matrix.clip(low, high)
        if (beyond := matrix - values).any():
            reach = np.where(high > low, high - low, 1)
            values += reach * np.tanh(beyond / reach)
        values -= self.centre
        values *= self.scales
        return values

    def coordinates(self, matrix: FloatArray) -> FloatArray:
        """Return a row of ranks or of levels' numbers for each input."""
        coordinates = np.empty((len(self.starts), len(matrix)))
        inputs = zip(coordinates, self.starts, self.widths, self.knots, strict=True)
        for row, start, width, knots in inputs:
            if knots is not None:
                row[:] = np.interp(matrix[:, start], knots[0], knots[1])
                continue
            # A level that the training rows lack has no 1, and is unlike any other.
            is_own = matrix[:, start : start + width] == 1
            row[:] = np.where(is_own.any(axis=1), is_own.argmax(axis=1), -1)
        return coordinates


class Similarity(NamedTuple):
    inputs: Inputs
    shares: FloatArray
    landmarks: FloatArray
    """The coordinates of the training rows that others are compared with."""

    def to_landmarks(self, coordinates: FloatArray) -> FloatArray:
        """Return the curved part of the kernel, with a column for each landmark."""
        # Imported here because numba is slow to import.
        from modelsel_sm.kernels.city_blocks import add_distances

        exponents = np.zeros((coordinates.shape[1], self.landmarks.shape[1]))
        add_distances(coordinates, self.landmarks, -_DECAY * self.shares, exponents)
        return np.exp(exponents, out=exponents)

    def columns(self, matrix: FloatArray) -> FloatArray:
        """Return the columns of the linear part, and then those of the curved one."""
        inputs = self.inputs
        emphasis = np.repeat(np.sqrt(_LINEAR_WEIGHT * self.shares), inputs.widths)
        linear = inputs.standardised(matrix) * emphasis
        return np.hstack([linear, self.to_landmarks(inputs.coordinates(matrix))])

    def state(self) -> dict[str, object]:
        return self._asdict() | {"inputs": self.inputs._asdict()}

    @classmethod
    def from_state(cls, state: dict) -> "Similarity":
        return cls(Inputs(**state["inputs"]), state["shares"], state["landmarks"])
