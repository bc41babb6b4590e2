"""How many terms a search lists by default, and when only resampling can judge them.

Among 10,000 columns of noise, the best 150 fit 500 rows almost exactly, and so outscore
the empty model under any penalty in use. The best 30 do not. So on wide data the list
stops while EBIC is still *safe*, unless that would be too soon to be of use. Then it
goes further, and cross-validation leads.
"""

import math

import numpy as np
from scipy.special import betainc

from modelsel_sm.fitting.fitter import Fitter
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels import risk
from modelsel_sm.searching.engine import Engine

USUAL_TERMS = 30
"""Where a list that cannot have every size stops, unless its winner is near there."""
MOST_LISTED_WHOLE = 66
"""With more free terms, the default list does not have every size."""

_MOST_WIDE_UNLIMITED = 50
_MOST_FALSE_WINNERS = 0.05
_FEWEST_RESAMPLED = 10


def is_hard(terms: Terms) -> bool:
    """Whether large models fit so closely that a tree can rule little out."""
    is_saturated = terms.columns + 1 >= terms.fitter.saturation
    return is_saturated or (terms.is_wide and len(terms.free) > _MOST_WIDE_UNLIMITED)


def is_outright(engine: Engine[Fitter]) -> bool:
    """Whether to try for every size at once."""
    space = engine.space
    # A factor's further columns make the tree dearer, but add no branches.
    further = (space.widths - 1).clip(0, 16)
    further[list(space.wide)] = 0
    weight = len(space) + (further.sum() / 8 if engine.is_quadratic else 0)
    return bool(weight <= engine.most_outright)


def safe_terms(terms: Terms) -> int:
    """Return the most terms up to which noise is unlikely to win under EBIC."""
    fitter = terms.fitter
    space = terms.space(fitter)
    nobs = fitter.saturation
    counts = np.arange(1, len(space) + 1)
    columns = np.sort(space.widths)[::-1].cumsum()
    df = nobs - len(space.fixed) - columns
    counts, columns, df = counts[df > 0], columns[df > 0], df[df > 0]

    log_subsets = risk.log_choose(len(space), counts)
    penalty = columns * math.log(nobs) + 2 * log_subsets
    # Noise leaves a Beta(df/2, columns/2) share of the RSS, and wins if −n ln(share)
    # passes the penalty. This is the expected number of subsets that do.
    chance = betainc(df / 2, columns / 2, np.exp(-penalty / nobs))
    with np.errstate(divide="ignore", over="ignore"):
        false_winners = np.exp(log_subsets + np.log(chance)).cumsum()
    is_safe = false_winners <= _MOST_FALSE_WINNERS
    if not fitter.family.has_scale:
        # Counts and classes run out of noise sooner, and can then be separated.
        is_safe &= 2 * penalty <= fitter.measure([space.fixed]).deviance[0]
    return int(np.logical_and.accumulate(is_safe).sum())


def needs_resampling(terms: Terms) -> bool:
    """Whether the list has sizes at which no analytic criterion can be trusted."""
    return terms.is_wide and safe_terms(terms) < max(terms.max_free, USUAL_TERMS)


def most_wide_terms(terms: Terms) -> int:
    """Return the default limit on the free terms, where the search is hard."""
    safe = safe_terms(terms)
    if safe >= USUAL_TERMS:
        return safe
    resampled = min(max(3 * safe, _FEWEST_RESAMPLED), USUAL_TERMS)
    return min(resampled, max(terms.fitter.saturation // 3, 3), len(terms.free))


def most_enumerated_terms(engine: Engine[Fitter]) -> int:
    """Return the most terms at which trying all subsets takes well under a second."""
    space = engine.space
    budget = engine.most_enumerated
    is_needed = space.marked([term for own in space.margins.values() for term in own])
    n_structured = int(np.count_nonzero((space.widths > 1) | is_needed))
    # The last two plain terms of a subset are tried in bulk. A factor costs a matrix
    # update each.
    update_cost = min(engine.terms.columns**2 / 8, budget / 2e3)
    cost = 0.0
    for count in range(1, len(space) + 1):
        n_subsets = math.comb(len(space), count)
        n_updates = math.comb(n_structured, count)
        cost += n_subsets + update_cost * n_updates
        if cost > budget and count > 2:
            return count - 1
    return len(space)
