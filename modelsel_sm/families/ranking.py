"""The AUC: the chance that an event has a higher prediction than a non-event.

A tie counts as a half. With events predicted at 0.9 and 0.4, and non-events at 0.4 and
0.1, the four pairs score 1, 1, ½ and 1, so the AUC is 0.875. A row with several trials
stands for its events and its non-events, and weights multiply those.

Predictions here are one candidate's: the event's probability, or for more classes a
column for each. Then each class is set against the rest, and the AUCs are averaged.
"""

import numpy as np

from modelsel_sm.support.arrays import FloatArray, IntArray

_TIE = 1e-14
"""Equal rows can get predictions that differ by this share, from rounding alone."""


def tied_ranks(values: FloatArray) -> IntArray:
    """Number the distinct values from the lowest.

    >>> tied_ranks(np.array([0.3, 0.1, 0.1 + 0.2])).tolist()
    [1, 0, 1]
    """
    order = values.argsort()
    ordered = values[order]
    # A probability near 1 is as finely known as its complement.
    sizes = np.minimum(np.abs(ordered), np.abs(1 - ordered))
    is_step = ordered[1:] - ordered[:-1] > _TIE * sizes[1:]
    ranks = np.zeros(len(values), dtype=int)
    ranks[order[1:]] = is_step.cumsum()
    return ranks


def can_rank(y: FloatArray) -> bool:
    """Say whether some rows have two kinds of outcome, which an AUC needs."""
    return len(y) > 0 and bool(y.min() < y.max() or y[0] % 1)


def auc(y: FloatArray, predicted: FloatArray, weights: FloatArray) -> float:
    """Return the AUC, or NaN if there is none.

    >>> auc(np.array([1, 1, 0, 0]), np.array([0.9, 0.4, 0.4, 0.1]), np.ones(4))
    0.875
    """
    if not can_rank(y):
        return np.nan
    return 1 - float(ranking_losses(y, predicted, weights).mean())


def ranking_losses(
    y: FloatArray, predicted: FloatArray, weights: FloatArray
) -> FloatArray:
    """Share 1 − AUC among the rows, so that it is their mean.

    Each row has the total plus its own influence on that. So their spread gives the
    standard error of DeLong, DeLong and Clarke-Pearson (1988), as a loss's would.
    """
    if not can_rank(y) or np.isnan(predicted).any():
        return np.full(len(y), np.nan)
    if predicted.ndim == 2:
        by_class = [
            ranking_losses((y == code).astype(float), predicted[:, code], weights)
            for code in np.unique(y).astype(int)
        ]
        return np.mean(by_class, axis=0)
    events = weights * y / (weights @ y)
    others = weights * (1 - y) / (weights @ (1 - y))
    ranks = tied_ranks(predicted)
    # The share of the opposite kind that each row is on the wrong side of.
    others_above = 1 - _share_below(ranks, others)
    events_below = _share_below(ranks, events)
    loss = events @ others_above
    influence = events * (others_above - loss) + others * (events_below - loss)
    return loss + len(y) * influence


def _share_below(ranks: IntArray, shares: FloatArray) -> FloatArray:
    """Sum, for each row, the shares of the lower rows and half those of the tied."""
    by_rank = np.bincount(ranks, shares)
    return (by_rank.cumsum() - by_rank / 2)[ranks]
