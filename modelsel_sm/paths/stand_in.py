"""Least squares that stands in for a search's fits, so that subsets are cheap to score.

Near a good fit, a GLM's deviance is a constant plus the weighted RSS of the working
response, η + (y − μ)/(dμ/dη). So one triangle gives every subset's deviance roughly,
and best for the subsets like that fit, which are those that have the weight.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from modelsel_sm.core.abilities import Weighting
from modelsel_sm.core.candidates import Noise
from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.generalized import Generalized
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels import qr
from modelsel_sm.paths.subsets import SubsetTotals, SumOverTerms
from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray

_WEIGHT_RANGE = 1e8
"""Working weights stay within this factor of their median, so that ranks hold."""
_NUDGE = 0.01


class StandIn:
    """Least squares, which stands in for itself."""

    is_exact = True

    def __init__(self, terms: Terms, fitter: Fitter) -> None:
        self.terms = terms
        self.fitter = fitter
        self.r = fitter.r

    def log_weights(
        self,
        weightings: Sequence[Weighting],
        members: BoolArray,
        rss: FloatArray,
        rank: IntArray,
    ) -> FloatArray:
        """Return a row for each weighting, from the subsets' fits to ``r``."""
        counts = np.einsum("ij->i", members.view(np.uint8), dtype=np.int16).astype(int)
        subsets = self._subsets(rss, rank, counts, members.dot)
        return np.array([weighting.log_weights(subsets) for weighting in weightings])

    def can_score(self, weighting: Weighting) -> bool:
        return True

    def _subsets(
        self, rss: FloatArray, rank: IntArray, counts: IntArray, add_up: SumOverTerms
    ) -> SubsetTotals:
        totals = Totals(self.fitter.sample.floored(rss), rank)
        return SubsetTotals(self.terms, self.fitter, totals, counts, add_up)


class Quadratic(StandIn):
    """A GLM's deviance, to the second order around its fit to some columns."""

    is_exact = False

    def __init__(self, terms: Terms, fitter: Generalized, columns: IntArray) -> None:
        super().__init__(terms, fitter)
        self.r = _working_triangle(fitter, columns)
        self._centre_rss = qr.factorise(self.r, columns, qr.column_norms(self.r)).rss
        deviance, rank, _ = fitter.measure([columns]).take([0, 0])
        self._centre = max(float(deviance[0]), 1e-300)
        totals = Totals(self._centre * np.exp([0, _NUDGE]), rank)
        self._pair = SubsetTotals(terms, fitter, totals, np.zeros(2, dtype=int))

    def can_score(self, weighting: Weighting) -> bool:
        """Whether a criterion reads no more of a subset than its size and deviance."""
        nothing = self.terms.space(self.fitter).marked(())[None]
        rss = np.array([self._centre_rss])
        try:
            self.log_weights([weighting], nothing, rss, np.ones(1, dtype=int))
        except ValueError:
            return False
        return True

    def _subsets(
        self, rss: FloatArray, rank: IntArray, counts: IntArray, add_up: SumOverTerms
    ) -> SubsetTotals:
        rise = rss - self._centre_rss
        # A parabola can fall below 0, so a fall levels off instead.
        with np.errstate(over="ignore"):
            fallen = self._centre / (1 - np.minimum(rise, 0) / self._centre)
        deviance = np.maximum(fallen + np.maximum(rise, 0), 1e-300)
        return _RoughTotals(self._pair, Totals(deviance, rank), counts, add_up)


class _RoughTotals(SubsetTotals):
    """Subsets that borrow from ``pair`` all that would take a pass over the rows.

    That holds the central fit, and a fit whose deviance is a little higher.
    """

    def __init__(
        self,
        pair: SubsetTotals,
        totals: Totals,
        term_counts: IntArray,
        sum_over_terms: SumOverTerms | None,
    ) -> None:
        super().__init__(pair.terms, pair.fitter, totals, term_counts, sum_over_terms)
        self._pair = pair

    @cached_property
    def noise(self) -> Noise | None:
        return self._pair.noise

    @cached_property
    def quasi_dispersion(self) -> float:
        return self._pair.quasi_dispersion

    @cached_property
    def log_likelihood(self) -> FloatArray:
        """A line in the deviance, or in its logarithm if the scale is estimated."""
        at_centre, nudged = self._pair.log_likelihood
        centre = self._pair.totals.deviance[0]
        deviance = self.totals.deviance
        if not self.has_scale:
            return at_centre - (deviance - centre) / (2 * self.quasi_dispersion)
        slope = (nudged - at_centre) / _NUDGE
        return at_centre + slope * (np.log(deviance) - np.log(centre))

    @cached_property
    def log_evidence(self) -> FloatArray:
        """Schwarz's approximation, which needs no columns."""
        return self.log_likelihood - self.complexity * np.log1p(self.nobs) / 2

    def alone(self, place: int) -> SubsetTotals:
        one = super().alone(place)
        return _RoughTotals(
            self._pair, one.totals, one.term_counts, one._sum_over_terms
        )


def _working_triangle(fitter: Generalized, columns: IntArray) -> FloatArray:
    """Reduce the design and the working response, under the working weights."""
    family = fitter.scored(columns).family
    response = fitter.sample.response
    # These coefficients are finite even if the fit is separated.
    params = fitter.params([columns])
    eta = fitter.linear_predictor(fitter.design.rows, params)[:, 0]
    mean = fitter.mean(eta)
    with np.errstate(all="ignore"):
        weights = np.nan_to_num(response.weights * family.information(eta))
        residuals = np.nan_to_num(family.pearson(response, mean), posinf=0, neginf=0)
        is_falling = (fitter.mean(eta + 1e-6 * np.abs(eta)) < mean).mean() > 0.5
    typical = np.median(weights[weights > 0]) if weights.any() else 1.0
    roots = np.sqrt(weights.clip(typical / _WEIGHT_RANGE, typical * _WEIGHT_RANGE))
    working = roots * (eta - response.offset) + (-1 if is_falling else 1) * residuals
    return qr.upper(np.column_stack([fitter.design.matrix() * roots[:, None], working]))
