"""Find the values of a statistic at which the same model is chosen, in few trials.

A trial repeats the whole selection, so each goes where it could change the answer most.
The trials so far cut the line into cells. With the statistic at 5:

    trial      0     2     3.5     5     7
    chosen     no    no    yes     yes   yes
    cell          a     b       c     d

Cell b holds a boundary, and the others might hide a narrow stretch of the opposite
verdict. A cell's *doubt* is how far that could move the log odds that decide the
p-value and the limits. The most doubtful cells are split, until none matters.

Where both ends of b scored the model and its rival, the boundary is close to where
those scores cross. Each subset's RSS is a quadratic along the line, so a parabola
through three trials finds that at once.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from modelsel_sm.models.truncation import Truncated
from modelsel_sm.support.arrays import FloatArray

USUAL_ALPHAS = (0.1, 0.01)
"""A region that serves these serves every level between them."""
_TOLERANCE = 0.003
_USUAL_TRIALS = 30
"""From about this many on, the tolerance loosens quickly. That bounds the work."""
_FARTHEST = 50.0
"""Past this many errors from 0 and from the statistic, a verdict is taken to last."""
_NARROWEST = 1e-7
# The widths at which a cell hides something as often as the tolerance.
_SAFE_WIDTH = 1.25
_SAFE_WIDTH_UNDER_ONE_RIVAL = 3.5
_RAGGED_SCALE = 0.25


class Verdict(NamedTuple):
    """What one selection did."""

    chosen: Hashable
    scores: Mapping[Hashable, float]
    """Those of the models that it listed."""


class _Cell(NamedTuple):
    inside: tuple[float, float] | None
    """The part that is taken to be in the region."""
    doubtful: tuple[float, float]
    chance: float
    """Roughly, the share of the doubtful part that is taken wrongly."""
    next_trial: float


def find_region(
    statistic: Truncated,
    observed: Verdict,
    trial: Callable[[float], Verdict],
    alphas: Sequence[float],
    is_ragged: bool,
) -> Truncated:
    """Narrow the statistic's region to where ``trial`` chooses as was observed.

    ``is_ragged`` says that the verdict may flicker, as under cross-validation.
    """
    line = _Line(statistic, observed, _RAGGED_SCALE if is_ragged else 1.0)
    usual_trials = _USUAL_TRIALS * (2 if is_ragged else 1)
    at = statistic.observed
    wanted = [at - 2, at + 2] if statistic.width == 1 else [at / 2, at + 2]
    while wanted:
        line.verdicts |= {value: trial(value) for value in wanted}
        cells = line.cells()
        found = statistic._replace(region=_joined(cells))
        doubts = _doubts(found, cells, alphas)
        tolerance = _TOLERANCE * (1 + (len(line.verdicts) / usual_trials) ** 6)
        bar = max(tolerance, doubts.max() / 3)
        trials = (cells[place].next_trial for place in np.flatnonzero(doubts > bar))
        wanted = [value for value in trials if value not in line.verdicts]
    return found


def _joined(cells: Sequence[_Cell]) -> FloatArray:
    intervals: list[list[float]] = []
    for start, end in (cell.inside for cell in cells if cell.inside):
        if intervals and intervals[-1][1] == start:
            intervals[-1][1] = end
        else:
            intervals.append([start, end])
    return np.array(intervals)


def _doubts(
    found: Truncated, cells: Sequence[_Cell], alphas: Sequence[float]
) -> FloatArray:
    """Return how far each cell could move the log odds, at 0 or at any limit."""
    centres = np.zeros(1)
    if found.width == 1:
        limits = found.rough_limits(alphas)
        reach = abs(found.observed) + 2 * _FARTHEST
        centres = np.append(centres, limits.clip(-reach, reach))
    doubtful = np.array([cell.doubtful for cell in cells])
    below, above = found.log_sides(centres)
    sides = np.where(doubtful[:, :1] >= found.observed, above, below)
    with np.errstate(invalid="ignore"):
        shifts = np.nan_to_num(
            np.logaddexp(0, found.log_masses(doubtful, centres) - sides)
        )
    # A p-value of 1e-30 need not be as exact as one of 0.01.
    zeros = -math.log10(max(found.p_value(), 1e-300))
    shifts[:, 0] /= max(zeros / 3, 1) ** 3
    return shifts.max(axis=1).clip(max=100) * [cell.chance for cell in cells]


class _Line:
    """The verdicts so far, by the value of the statistic."""

    def __init__(self, statistic: Truncated, observed: Verdict, scale: float) -> None:
        self.verdicts = {statistic.observed: observed}
        self._statistic = statistic
        self._model = observed.chosen
        self._scale = scale

    def _is_in(self, value: float) -> bool:
        return self.verdicts[value].chosen == self._model

    def cells(self) -> list[_Cell]:
        values = sorted(self.verdicts)
        lowest, highest = self._statistic.region[0]
        return [
            self._outer(values[0], lowest),
            *(self._between(start, end) for start, end in pairwise(values)),
            self._outer(values[-1], highest),
        ]

    def _outer(self, last: float, end: float) -> _Cell:
        span = (min(last, end), max(last, end))
        observed = self._statistic.observed
        step = max(abs(last - observed) / 2, 2)
        further = last / 3 if end == 0 else last + math.copysign(step, end)
        is_far = min(abs(last), abs(last - observed)) > _FARTHEST
        chance = 0.0 if is_far or abs(last - end) < 0.01 else 0.1
        return _Cell(span if self._is_in(last) else None, span, chance, further)

    def _between(self, start: float, end: float) -> _Cell:
        if self._is_in(start) != self._is_in(end):
            inner, outer = (start, end) if self._is_in(start) else (end, start)
            return self._with_boundary(inner, outer)
        safe = _SAFE_WIDTH * self._scale
        has_one_winner = self.verdicts[start].chosen == self.verdicts[end].chosen
        if has_one_winner and not self._is_in(start):
            # A rival's lead in RSS is concave along the line, so it holds in between.
            safe = _SAFE_WIDTH_UNDER_ONE_RIVAL * self._scale
        chance = min(_TOLERANCE * ((end - start) / safe) ** 3, 0.1)
        inside = (start, end) if self._is_in(start) else None
        return _Cell(inside, (start, end), chance, (start + end) / 2)

    def _with_boundary(self, inner: float, outer: float) -> _Cell:
        """Places here are shares of the way from the inner end to the outer."""

        def at(share: float) -> float:
            return inner + share * (outer - inner)

        def span(first: float, second: float) -> tuple[float, float]:
            return min(first, second), max(first, second)

        boundary, error = self._crossing(inner, outer)
        if error < 0.2:
            # Some third model may win before the two scores cross.
            nearest = max(0.8 * boundary - error, 0)
            doubtful = span(at(nearest), at(min(boundary + error, 1)))
            # A trial just inside the boundary would clear nearly all the doubt.
            trial = at(max(0.995 * boundary - error / 4, boundary / 2))
        else:
            boundary = 0.5
            doubtful = span(inner, outer)
            trial = at(0.5)
        chance = 0.5 if abs(outer - inner) > _NARROWEST else 0.0
        return _Cell(span(inner, at(boundary)), doubtful, chance, trial)

    def _crossing(self, inner: float, outer: float) -> tuple[float, float]:
        """Return where the scores of the model and its rival cross, and the error."""
        rival = self.verdicts[outer].chosen
        leads = {
            (value - inner) / (outer - inner): scores[rival] - scores[self._model]
            for value, (_, scores) in self.verdicts.items()
            if rival in scores and self._model in scores
        }
        first, last = leads.pop(0.0, -1.0), leads.pop(1.0, 1.0)
        if not (leads and first > 0 > last):
            return 0.5, math.inf
        straight = first / (first - last)
        third = min(leads, key=lambda share: abs(share - straight))
        if leads[third] in (first, last):  # the scores move in steps
            return 0.5, math.inf
        # The parabola is the straight line plus bend·s·(s − 1).
        off_line = leads[third] - (first + third * (last - first))
        bend = off_line / (third * (third - 1))
        slope = last - first - bend
        curved = 2 * first / (math.sqrt(max(slope**2 - 4 * bend * first, 0)) - slope)
        return curved, abs(curved - straight)
