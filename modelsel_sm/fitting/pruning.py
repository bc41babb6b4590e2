"""Turn the best score so far into the deviance that each size must beat."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from modelsel_sm.arrays import FloatArray, IntArray
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Outline
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.subsets.shortlist import Pruning
from modelsel_sm.kernels.subsets.space import Space

_GRID = np.linspace(0, 1, 33)
_REFINEMENTS = 4


def pruning_by(
    criteria: Sequence[Any], fitter: Fitter, space: Space, nbest: int
) -> Callable[[int], Pruning]:
    """Keep whatever could be among the ``nbest`` under any of the criteria."""
    scorers = [fitter.sample.guide(criterion) for criterion in dict.fromkeys(criteria)]

    def for_rank(fixed_rank: int) -> Pruning:
        def limits(best: FloatArray) -> FloatArray:
            sizes = np.arange(len(best))
            kindest, harshest = _term_counts(space, sizes)

            def outline(deviance: FloatArray, counts: IntArray) -> Outline:
                each = deviance.shape[1]
                totals = Totals(deviance.ravel(), (sizes + fixed_rank).repeat(each))
                return Outline(fitter, totals, counts.repeat(each), len(space))

            floor, top = fitter.sample.rounding**2, max(best[0, 0], fitter.sample.rounding**2)
            if not np.isfinite(top):
                return np.full(len(best), np.inf)
            is_known, ceilings = np.isfinite(best.ravel()), []
            for score in scorers:
                known = score(outline(best.clip(floor, top), harshest))[is_known]
                target = np.sort(known)[nbest - 1] if len(known) >= nbest else np.inf
                if not np.isfinite(target):
                    return np.full(len(best), np.inf)
                ceilings.append(
                    _solve(lambda d, s=score: s(outline(d, kindest)), target, floor, top, len(best))
                )  # type: ignore[misc]
            return np.max(ceilings, axis=0)

        return limits

    return for_rank


def _term_counts(space: Space, sizes: IntArray) -> tuple[IntArray, IntArray]:
    """For each size, the feasible numbers of terms that have the fewest and the most alternatives."""
    widths = np.sort([len(block) for block in space.blocks])[::-1]
    fewest = np.searchsorted(np.concatenate([[0], widths.cumsum()]), sizes).clip(max=len(space))
    most = sizes.clip(max=len(space))
    is_fewest_kinder = risk.log_choose(len(space), fewest) <= risk.log_choose(len(space), most)
    return np.where(is_fewest_kinder, fewest, most), np.clip(len(space) // 2, fewest, most)


def _solve(
    score: Callable[[FloatArray], FloatArray], target: float, floor: float, top: float, count: int
) -> FloatArray:
    """For each size, bracket the deviance at which its score passes the target, and return the top."""
    low, high = np.full(count, np.log(floor)), np.full(count, np.log(top) + 1e-6)
    rows, target = np.arange(count), target + 1e-10 * abs(target)
    for _ in range(_REFINEMENTS):
        grid = low[:, None] + (high - low)[:, None] * _GRID
        passed = (score(np.exp(grid)).reshape(grid.shape) <= target).sum(axis=1)
        low, high = grid[rows, (passed - 1).clip(0)], grid[rows, passed.clip(max=len(_GRID) - 1)]
    return np.where(passed > 0, np.exp(high), 0)
