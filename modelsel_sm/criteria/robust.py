"""The default lead criteria: BIC and its kin, charging for what would fool them.

Each is its namesake plus charges that are 0, or close to it, on well-behaved data. The
constants were chosen on simulations and on other public data than the manual reports.
"""

import math
from dataclasses import dataclass, field

from modelsel_sm.core.criterion import Scored, Scores
from modelsel_sm.criteria.analytic import BICFixed, sigma_for
from modelsel_sm.criteria.likelihood import BIC, EBIC
from modelsel_sm.support.arrays import FloatArray

_BOW_WEIGHT = 1 / 8
"""A chord is a poor guide to a real bend, so a gap counts as part of a row."""


@dataclass(frozen=True, kw_only=True)
class RobustBICFixed(BICFixed):
    """``"robust_bic_fixed"``: ``bic_fixed``, not fooled by uneven noise or gaps in x.

    It adds (B/8 + ln n·X·σ²)/n. X is the excess complexity that uneven noise gives a
    candidate, and B is how far a curve swings from its chords between the rows.

    Examples
    --------
    >>> both = [ms.RobustBICFixed(), "bic_fixed"]
    >>> sel = ms.select("mpg ~ weight", auto, ms.Polynomial(), criteria=both)
    >>> sel.choices.candidate.tolist()
    ['degree 2', 'degree 2']
    """

    name: str = "robust_bic_fixed"

    needs = ("complexity", "regression", "residuals")

    def score(self, path: Scored) -> Scores:
        variance = sigma_for(path, self.name) ** 2
        unevenness = math.log(path.nobs) * path.excess_complexity * variance
        charge = _BOW_WEIGHT * path.bow + unevenness
        return Scores(super().score(path).values + charge / path.nobs)


class _Tempered:
    """Weights for a likelihood that overstates the evidence by the overdispersion."""

    def log_weights(self, path: Scored, values: FloatArray) -> FloatArray:
        return -values / (2 * path.overdispersion)


def _scaled_penalty(
    path: Scored, plain: FloatArray, added: FloatArray | float
) -> FloatArray:
    """Add to a score's penalty, and multiply the sum by the overdispersion."""
    if path.overdispersion == 1:
        return plain + added
    misfit = -2 * path.log_likelihood
    # A candidate with no fit has an infinite misfit, and must keep an infinite score.
    penalty = plain - misfit.clip(max=1e300)
    return misfit + path.overdispersion * (penalty + added)


@dataclass(frozen=True, kw_only=True)
class RobustBIC(_Tempered, BIC):
    """``"robust_bic"``: −2 ln L + B/8 + c(d + X) ln n, for curves and lists of GLMs.

    c is the overdispersion of the low-bias model, or 1 if there is no sign of any. X
    and B are as in ``robust_bic_fixed``, with B on the scale of the likelihood. A curve
    that outgrows its basis is charged the deviance of the model that it returns.

    Examples
    --------
    >>> sel = ms.select("cylinders ~ weight", auto, ms.Polynomial(), family="poisson")
    >>> sel.choices.criterion[0], sel.choices.candidate[0]
    ('robust_bic', 'degree 1')
    """

    name: str = "robust_bic"

    needs = ("likelihood", "residuals")

    def score(self, path: Scored) -> Scores:
        added = math.log(path.nobs) * path.excess_complexity
        scale = path.quasi_dispersion
        if path.has_scale and path.noise is not None:
            scale = path.noise.scale / path.overdispersion
        penalised = _scaled_penalty(path, super().score(path).values, added)
        return Scores(penalised + (_BOW_WEIGHT * path.bow + path.shortfall) / scale)


@dataclass(frozen=True)
class RobustEBIC(_Tempered, EBIC):
    """``"robust_ebic"``: ``ebic``, not fooled by uneven noise or by overdispersion.

    It is −2 ln L + c(d ln n + 2γ ln C(p, m) + (ln n + 2γ ln p)X), where m stops at p/2.
    c is the overdispersion of the full model, or 1 if there is no sign of any. X sums,
    over a candidate's terms, the excess complexity that each has because its leverage
    falls on the noisier rows.

    Parameters
    ----------
    gamma : float, default 1
    name : str

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ . - name", auto, ms.BestSubset(), criteria=ms.RobustEBIC()
    ... )
    >>> sel.choices.candidate[0]
    'weight + year + origin'
    """

    name: str = field(default="robust_ebic", kw_only=True)

    needs = ("likelihood", "search", "residuals")

    def score(self, path: Scored) -> Scores:
        # Each unit of excess costs what the first term to enter does.
        price = math.log(path.nobs) + 2 * self.gamma * path.log_terms
        # Past half the terms C(p, m) falls, which would let the last ones in for
        # nothing.
        fall = path.log_alternatives_so_far - path.log_alternatives
        withheld = 2 * self.gamma * fall
        added = price * path.excess_complexity + withheld
        return Scores(_scaled_penalty(path, super().score(path).values, added))
