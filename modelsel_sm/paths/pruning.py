"""Turn the best score so far into the deviance that each size must beat.

Say BIC's best so far is 100, and at three terms the penalty is 20. Then a subset of
three terms matters only if its deviance scores under 80. Criteria are black boxes, but
each rises with the deviance, so that limit is found by bisection.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from modelsel_sm.core.criterion import CriterionLike
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.kernels.subsets.shortlist import Pruning
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.paths.subsets import SubsetTotals, SumOverTerms, summing, terms_in
from modelsel_sm.searching.engine import Engine
from modelsel_sm.support.arrays import FloatArray, IntArray

_GRID = np.linspace(0, 1, 33)
_REFINEMENTS = 4


class Judge:
    """A criterion as a search sees it: a function of a subset's size and deviance."""

    def __init__(self, criterion: CriterionLike, engine: Engine[Fitter]) -> None:
        self._engine = engine
        self._scorer = engine.fitter.sample.scorer_for(criterion)

    def winner(self, subsets: Sequence[Subset]) -> tuple[Subset, float]:
        engine = self._engine
        totals = engine.fitter.measure(list(map(engine.space.columns, subsets)))
        counts = np.fromiter(map(len, subsets), int)
        scores = self._scores(totals, counts, summing(subsets), terms_in(subsets))
        scores = np.where(np.isnan(scores), np.inf, scores)
        return subsets[int(scores.argmin())], float(scores.min())

    def _scores(
        self,
        totals: Totals,
        counts: IntArray,
        sum_over_terms: SumOverTerms | None,
        used: IntArray,
    ) -> FloatArray:
        terms = self._engine.terms
        fitter = self._engine.fitter
        return self._scorer(
            SubsetTotals(terms, fitter, totals, counts, sum_over_terms, used)
        )

    def scores_by_size(
        self, counts: IntArray, deviance: FloatArray, is_charged: bool = True
    ) -> FloatArray:
        """Score some deviances for each size, which has a row of them.

        Unless ``is_charged``, what a criterion adds for particular terms is left out.
        """
        each = deviance.shape[1]
        ranks = np.arange(len(deviance)) + self._engine.fixed_rank
        totals = Totals(deviance.ravel(), ranks.repeat(each))
        nothing = None if is_charged else lambda values: np.zeros(deviance.size)
        scores = self._scores(totals, counts.repeat(each), nothing, terms_in([]))
        return scores.reshape(deviance.shape)

    def ceilings(self, score: float, count: int) -> FloatArray:
        engine = self._engine
        floor = engine.fitter.sample.least_rss
        top = max(engine.measure(())[1], floor)
        if not np.isfinite(score + top):
            return np.full(count, np.inf)
        # A charge for the number of terms is least at one end of the range.
        fewest, most = _term_counts(engine.space, count)
        ends = [fewest] if (fewest == most).all() else [fewest, most]
        at_best = (partial(self.scores_by_size, n, is_charged=False) for n in ends)
        return np.max(
            [_solve(own, score, floor, top, count) for own in at_best], axis=0
        )


def judges_among(
    criteria: Sequence[CriterionLike], engine: Engine[Fitter]
) -> dict[int, Judge]:
    """Return, by place, the criteria that can score a subset from its totals alone."""
    judges = {}
    for place, criterion in enumerate(criteria):
        # The others refuse, each in its own words.
        with suppress(ValueError):
            judge = Judge(criterion, engine)
            judge.winner([()])
            judges[place] = judge
    return judges


def pruning_by(
    criteria: Sequence[CriterionLike], engine: Engine[Fitter], nbest: int
) -> Pruning:
    """Keep whatever could be among the ``nbest`` under any of the criteria."""
    judges = [Judge(criterion, engine) for criterion in dict.fromkeys(criteria)]

    def limits(best: FloatArray) -> FloatArray:
        fewest, most = _term_counts(engine.space, len(best))
        harshest = np.clip(len(engine.space) // 2, fewest, most)
        floor = engine.fitter.sample.least_rss
        deviance = best.clip(floor, max(best[0, 0], floor))
        ceilings = []
        for judge in judges:
            at_worst = judge.scores_by_size(harshest, deviance)
            known = np.sort(at_worst[np.isfinite(best)])
            target = known[nbest - 1] if len(known) >= nbest else np.inf
            ceilings.append(judge.ceilings(target, len(best)))
        return np.max(ceilings, axis=0)

    return limits


def _term_counts(space: Space, count: int) -> tuple[IntArray, IntArray]:
    """For each of so many sizes, return the fewest and the most terms it can have."""
    sizes = np.arange(count)
    widest_first = np.sort(space.widths)[::-1]
    reach = np.concatenate([[0], widest_first.cumsum()])
    fewest = np.searchsorted(reach, sizes)
    return fewest.clip(max=len(space)), sizes.clip(max=len(space))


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
