"""The stepwise rule of R's ``step``: move to the lowest score under a criterion."""

import math

import numpy as np

from modelsel_sm.core.criterion import CriterionLike
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.paths.subsets import SubsetTotals, summing
from modelsel_sm.searching.walk import Options, Rule, Visit, first_lowest
from modelsel_sm.support.arrays import BoolArray, FloatArray


class ByCriterion(Rule):
    """A move's score is that of the model that it leads to."""

    def __init__(self, terms: Terms, fitter: Fitter, criterion: CriterionLike) -> None:
        self._terms = terms
        self._fitter = fitter
        self._score = fitter.sample.scorer_for(criterion)

    def first_score(self, subset: Subset, totals: Totals) -> float:
        counts = np.array([len(subset)])
        summed = summing([subset])
        alone = SubsetTotals(self._terms, self._fitter, totals, counts, summed)
        return self._score(alone)[0]

    def scores(self, current: Visit, options: Options) -> FloatArray:
        signs = 2 * options.is_added - 1

        def summed(values: FloatArray) -> FloatArray:
            """Given a value for each term, return its sum over each subset."""
            before = values[list(current.subset)].sum()
            return before + signs * values[options.terms]

        counts = len(current.subset) + signs
        totals = options.totals
        subsets = SubsetTotals(self._terms, self._fitter, totals, counts, summed)
        return self._score(subsets)

    def choose(
        self, current: Visit, options: Options, scores: FloatArray, is_open: BoolArray
    ) -> int:
        # Where the criterion is infinite everywhere, the fit still ranks the moves.
        is_scored = np.count_nonzero(np.isfinite(scores) & is_open)
        return first_lowest(scores if is_scored else options.totals.deviance, is_open)

    def helps(self, current: Visit, score: float, is_added: bool) -> bool:
        is_tied = math.isclose(score, current.score, rel_tol=1e-12)
        return score < current.score and not is_tied

    def rejects(self, current: Visit) -> bool:
        return not math.isfinite(current.score)
