"""Keep a fit's means valid where its link does not.

Take counts y = (0, 0, 4) at x = (0, 1, 2) under the identity link. The best line would
be negative at x = 0, which no Poisson mean can be. So η = 0 is a *wall*, and the best
valid line touches it. Such a fit is approached from inside, behind a barrier that
fades. The log and logit links put their ends at infinity, and so have no walls.
"""

from typing import NamedTuple

import numpy as np

from modelsel_sm.families import Family, Response
from modelsel_sm.kernels import newton, penalties
from modelsel_sm.kernels.columns import Columns
from modelsel_sm.kernels.newton import Objective, Point, Solution
from modelsel_sm.support.arrays import FloatArray, IntArray

_BARRIER_STRENGTHS = 10.0 ** np.arange(-2, -10, -1.5)
"""As shares of the deviance of a typical row."""


class Wall(NamedTuple):
    """A finite end of the valid linear predictors."""

    eta: float
    rows: IntArray
    """Those whose own deviance stays finite there, and so does not hold them back."""


def ends_of(family: Family) -> list[float]:
    """Return the linear predictor at each end of the valid means."""
    low, high = family.means
    if low < 0:
        return [-np.inf, np.inf]
    return [family.link.limit(low), family.link.limit(high)]


def find_walls(family: Family, response: Response, ends: list[float]) -> list[Wall]:
    walls = []
    for mean, eta in zip(family.means, ends, strict=True):
        rows = np.flatnonzero(family.reaches(response.y, mean))
        if np.isfinite(eta) and len(rows):
            walls.append(Wall(eta, rows))
    return walls


def least_gap(walls: list[Wall], eta: FloatArray) -> float:
    """Return the least distance to a wall, as a share of the greatest."""
    gaps = []
    for wall in walls:
        distances = np.abs(eta - wall.eta)
        gaps.append(distances[wall.rows].min() / distances.max())
    return min(gaps, default=1.0)


def descend(
    objective: Objective, columns: Columns, start: Point, walls: list[Wall]
) -> Solution:
    """Minimise from a valid start, without crossing a wall."""
    if not walls or start.deviance == np.inf:
        return newton.minimise(objective, columns, start)
    # Behind a barrier of strength s, the deviance is within 2s of its least for each
    # row at a wall.
    per_row = (abs(start.deviance) + 1e-6 * objective.size) / len(start.eta)
    point = start
    steps = 0
    for share in _BARRIER_STRENGTHS:
        strength = share * per_row
        likelihood = objective.likelihood
        for wall in walls:
            likelihood = penalties.with_barrier(
                likelihood, wall.eta, wall.rows, strength
            )
        barred = objective._replace(likelihood=likelihood, has_barrier=True)
        restart = Point.at(likelihood, point.params, point.eta)
        solution = newton.minimise(barred, columns, restart)
        reached = solution.point
        if steps and least_gap(walls, reached.eta) < 1e-13:
            break  # any closer, and rounding could put a prediction over the wall
        point = Point.at(objective.likelihood, reached.params, reached.eta)
        steps += solution.steps
    return solution._replace(point=point, steps=steps)


def furthest_inside(
    family: Family, response: Response, columns: Columns, ends: list[float]
) -> FloatArray:
    """Return the coordinates in the basis that keep all rows furthest from the ends."""
    from scipy.optimize import linprog

    constant = np.array([family.constant_mean(response)])
    inside = float(family.link.eta(constant)[0])
    # These two bring the linear program's numbers near to 1.
    unit = min(abs(inside - end) for end in ends)
    spread = np.abs(columns.basis).max()

    # Maximise the margin, subject to side·(η − end)/unit ≥ margin in every row.
    blocks = []
    limits = []
    for end in filter(np.isfinite, ends):
        side = np.sign(inside - end)
        blocks.append(-side * columns.basis.T / spread)
        limits.append(side * (response.offset - end) / unit)
    matrix = np.vstack(blocks)
    count = len(columns.basis)
    result = linprog(
        c=-np.eye(count + 1)[-1],
        A_ub=np.column_stack([matrix, np.ones(len(matrix))]),
        b_ub=np.concatenate(limits),
        bounds=[(None, None)] * count + [(None, 0.5)],
    )
    return result.x[:-1] * unit / spread
