"""The classical stepwise rule: test each move, as R's ``add1`` and ``drop1`` do.

With p_enter = 0.05 and p_remove = 0.1, and p-values of

    from    a       b       c       move to
    1       0.02    0.001   0.3     b
    b       0.01    0.001   0.2     b + a
    b + a   0.01    0.4     0.03    a

b leaves before c may enter: a removal always comes first. Every p-value is held as its
logarithm, since strong terms in a large sample would all have 0.
"""

import math

import numpy as np

from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.kernels.p_values import log_chi2_tail, log_f_tail
from modelsel_sm.kernels.subsets.space import Subset
from modelsel_sm.searching.walk import Options, Rule, Visit, first_lowest
from modelsel_sm.support.arrays import BoolArray, FloatArray


class BySignificance(Rule):
    """A move's score is its log p-value, or NaN if it cannot be tested."""

    def __init__(self, fitter: Fitter, p_enter: float, p_remove: float) -> None:
        self._fitter = fitter
        self._log_enter = math.log(p_enter)
        self._log_remove = math.log(p_remove)

    def first_score(self, subset: Subset, totals: Totals) -> float:
        return math.nan

    def scores(self, current: Visit, options: Options) -> FloatArray:
        deviance, rank, is_sound = options.totals
        full = np.where(options.is_added, deviance, current.deviance)
        reduced = np.where(options.is_added, current.deviance, deviance)
        full_rank = np.maximum(rank, current.rank)
        df = np.abs(rank - current.rank)
        is_testable = (df > 0) & (full_rank < self._fitter.saturation)
        if is_sound is not None:
            is_testable &= is_sound
        with np.errstate(all="ignore"):
            gain = np.maximum(reduced - full, 0)
            if self._fitter.family.estimates_dispersion:
                # As in add1 and drop1, the dispersion is the full fit's mean deviance.
                df_resid = self._fitter.sample.nobs - full_rank
                statistic = (gain / df) / (full / df_resid)
                log_p = log_f_tail(statistic, df, df_resid)
            else:
                log_p = log_chi2_tail(gain, df)
        return np.where(is_testable, log_p, np.nan)

    def choose(
        self, current: Visit, options: Options, scores: FloatArray, is_open: BoolArray
    ) -> int:
        adds = is_open & options.is_added
        drops = is_open & ~options.is_added
        is_due = drops if self.rejects(current) else drops & (scores > self._log_remove)
        if is_due.any() or not adds.any():
            return _leader(-scores, options.totals, drops)
        return _leader(scores, options.totals, adds)

    def helps(self, current: Visit, score: float, is_added: bool) -> bool:
        return score <= self._log_enter if is_added else score > self._log_remove

    def rejects(self, current: Visit) -> bool:
        return not current.is_sound or current.rank >= self._fitter.saturation


def _leader(merits: FloatArray, totals: Totals, is_open: BoolArray) -> int:
    """Return the open place of lowest merit. If none has any, the fit decides."""
    is_tested = is_open & ~np.isnan(merits)
    if is_tested.any():
        # On equal degrees of freedom the deviance gives the same order, and shows ties
        # that rounding would hide in a p-value.
        lowest = first_lowest(merits, is_tested)
        is_open = is_tested & (totals.rank == totals.rank[lowest])
    return first_lowest(totals.deviance, is_open)
