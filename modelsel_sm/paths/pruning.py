"""Turn the best score so far into the deviance that each size must beat.

Say BIC's best so far is 100, and at three terms the penalty is 20. Then a subset of
three terms matters only if its deviance scores under 80. Criteria are black boxes, but
each rises with the deviance, so that limit is found by bisection.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from modelsel_sm.core.criterion import CriterionLike
from modelsel_sm.core.sample import Scorer
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels import risk
from modelsel_sm.kernels.subsets.shortlist import Pruning
from modelsel_sm.kernels.subsets.space import Space
from modelsel_sm.paths.subsets import SubsetTotals
from modelsel_sm.support.arrays import FloatArray, IntArray

_GRID = np.linspace(0, 1, 33)
_REFINEMENTS = 4


def pruning_by(
    criteria: Sequence[CriterionLike], terms: Terms, fitter: Fitter, nbest: int
) -> Callable[[int], Pruning]:
    """Keep whatever could be among the ``nbest`` under any of the criteria."""
    space = terms.space(fitter)
    scorers = [fitter.sample.scorer_for(one) for one in dict.fromkeys(criteria)]

    def limits(fixed_rank: int, best: FloatArray) -> FloatArray:
        sizes = np.arange(len(best))
        kindest, harshest = _term_counts(space, sizes)
        floor = fitter.sample.least_rss
        top = max(best[0, 0], floor)

        def scores(
            scorer: Scorer, counts: IntArray, deviance: FloatArray
        ) -> FloatArray:
            """Score some deviances for each size, which has a row of them."""
            each = deviance.shape[1]
            totals = Totals(deviance.ravel(), (sizes + fixed_rank).repeat(each))
            subsets = SubsetTotals(terms, fitter, totals, counts.repeat(each))
            return scorer(subsets).reshape(deviance.shape)

        ceilings = []
        for scorer in scorers:
            at_worst = scores(scorer, harshest, best.clip(floor, top))
            known = np.sort(at_worst[np.isfinite(best)])
            if len(known) < nbest or not np.isfinite(top + known[nbest - 1]):
                return np.full(len(best), np.inf)
            at_best = partial(scores, scorer, kindest)
            ceilings.append(_solve(at_best, known[nbest - 1], floor, top, len(best)))
        return np.max(ceilings, axis=0)

    return lambda fixed_rank: partial(limits, fixed_rank)


def _term_counts(space: Space, sizes: IntArray) -> tuple[IntArray, IntArray]:
    """For each size, the numbers of terms with the fewest and the most alternatives."""
    terms = len(space)
    widest_first = np.sort(space.widths)[::-1]
    reach = np.concatenate([[0], widest_first.cumsum()])
    fewest = np.searchsorted(reach, sizes).clip(max=terms)
    most = sizes.clip(max=terms)
    is_fewest_kinder = risk.log_choose(terms, fewest) <= risk.log_choose(terms, most)
    return np.where(is_fewest_kinder, fewest, most), np.clip(terms // 2, fewest, most)


def _solve(
    score: Callable[[FloatArray], FloatArray],
    target: float,
    floor: float,
    top: float,
    count: int,
) -> FloatArray:
    """For each size, return a deviance just above where its score passes the target."""
    low = np.full(count, np.log(floor))
    high = np.full(count, np.log(top) + 1e-6)
    sizes = np.arange(count)
    target += 1e-10 * abs(target)
    for _ in range(_REFINEMENTS):
        grid = low[:, None] + (high - low)[:, None] * _GRID
        passed = (score(np.exp(grid)) <= target).sum(axis=1)
        low = grid[sizes, (passed - 1).clip(0)]
        high = grid[sizes, passed.clip(max=len(_GRID) - 1)]
    return np.where(passed > 0, np.exp(high), 0)
