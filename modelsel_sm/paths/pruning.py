"""Turn the best score so far into the deviance that each size must beat."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.subsets.shortlist import Pruning
from modelsel_sm.kernels.subsets.space import Space
from modelsel_sm.paths.search import Outline
from modelsel_sm.support.arrays import FloatArray, IntArray

_GRID = np.linspace(0, 1, 33)
_REFINEMENTS = 4


def pruning_by(
    criteria: Sequence[Any], terms: Terms, fitter: Fitter, nbest: int
) -> Callable[[int], Pruning]:
    """Keep whatever could be among the ``nbest`` under any of the criteria."""
    space = terms.space(fitter)
    scorers = [fitter.sample.guide(criterion) for criterion in dict.fromkeys(criteria)]

    def limits(fixed_rank: int, best: FloatArray) -> FloatArray:
        sizes, floor = np.arange(len(best)), fitter.sample.rounding**2
        kindest, harshest = _term_counts(space, sizes)
        top, ceilings = max(best[0, 0], floor), []

        def scores(
            score: Callable[[Outline], FloatArray],
            counts: IntArray,
            deviance: FloatArray,
        ) -> FloatArray:
            each = deviance.shape[1]
            totals = Totals(deviance.ravel(), (sizes + fixed_rank).repeat(each))
            return score(Outline(terms, fitter, totals, counts.repeat(each))).reshape(
                deviance.shape
            )

        for score in scorers:
            known = np.sort(
                scores(score, harshest, best.clip(floor, top))[np.isfinite(best)]
            )
            if len(known) < nbest or not np.isfinite(top + known[nbest - 1]):
                return np.full(len(best), np.inf)
            ceilings.append(
                _solve(
                    partial(scores, score, kindest),
                    known[nbest - 1],
                    floor,
                    top,
                    len(best),
                )
            )
        return np.max(ceilings, axis=0)

    return lambda fixed_rank: partial(limits, fixed_rank)


def _term_counts(space: Space, sizes: IntArray) -> tuple[IntArray, IntArray]:
    """For each size, the feasible term counts with the fewest and most alternatives."""
    widths = np.sort(space.widths)[::-1]
    fewest = np.searchsorted(np.concatenate([[0], widths.cumsum()]), sizes).clip(
        max=len(space)
    )
    most = sizes.clip(max=len(space))
    is_fewest_kinder = risk.log_choose(len(space), fewest) <= risk.log_choose(
        len(space), most
    )
    return np.where(is_fewest_kinder, fewest, most), np.clip(
        len(space) // 2, fewest, most
    )


def _solve(
    score: Callable[[FloatArray], FloatArray],
    target: float,
    floor: float,
    top: float,
    count: int,
) -> FloatArray:
    """For each size, bound above the deviance at which its score passes the target."""
    low, high = np.full(count, np.log(floor)), np.full(count, np.log(top) + 1e-6)
    rows, target = np.arange(count), target + 1e-10 * abs(target)
    for _ in range(_REFINEMENTS):
        grid = low[:, None] + (high - low)[:, None] * _GRID
        passed = (score(np.exp(grid)) <= target).sum(axis=1)
        low, high = (
            grid[rows, (passed - 1).clip(0)],
            grid[rows, passed.clip(max=len(_GRID) - 1)],
        )
    return np.where(passed > 0, np.exp(high), 0)
