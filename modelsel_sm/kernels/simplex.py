"""Least squares over weights that are not negative and sum to 1."""

import numpy as np
from scipy.optimize import nnls

from modelsel_sm.kernels.qr import column_norms
from modelsel_sm.support.arrays import FloatArray

_BATCH = 256


def shortest_mixture(errors: FloatArray) -> FloatArray:
    """Return the weights that make ``errors @ weights`` shortest.

    >>> errors = np.array([[1.0, -3.0, 5.0], [0.0, 0.0, 1.0]])
    >>> shortest_mixture(errors).round(2).tolist()
    [0.75, 0.25, 0.0]
    """
    lengths = column_norms(errors)
    if lengths.min() == 0:
        return np.eye(len(lengths))[lengths.argmin()]
    # The problem is homogeneous, so asking softly for a sum of 1 changes only the
    # solution's scale.
    scales = lengths.min() / lengths
    system = np.vstack([errors / lengths, scales])
    target = np.zeros(len(system))
    target[-1] = 1
    solution, _ = nnls(system, target, maxiter=100 * len(scales))
    weights = scales * solution
    return weights / weights.sum()


def square_root(products: FloatArray) -> FloatArray:
    """Return columns with these inner products, each accurate for its own length."""
    lengths = np.sqrt(products.diagonal())
    scales = np.where(lengths > 0, lengths, 1)
    eigenvalues, vectors = np.linalg.eigh(products / np.outer(scales, scales))
    return np.sqrt(eigenvalues.clip(0))[:, None] * vectors.T * lengths


def stacking_weights(products: FloatArray) -> FloatArray:
    """Return the weights of the shortest mixture of columns with these inner products.

    Few columns get any weight. So this solves for a batch of the shortest, and then
    brings in those that would shorten the mixture, until there are none.

    >>> stacking_weights(np.array([[1.0, -3.0], [-3.0, 9.0]])).round(2).tolist()
    [0.75, 0.25]
    """
    is_tried = np.zeros(len(products), dtype=bool)
    entering = np.argsort(products.diagonal(), kind="stable")[:_BATCH]
    weights = np.zeros(len(products))
    while len(entering):
        is_tried[entering] = True
        tried = np.flatnonzero(is_tried)
        weights[tried] = shortest_mixture(square_root(products[np.ix_(tried, tried)]))
        # A column helps if it overlaps the mixture less than the mixture itself does.
        overlaps = weights[tried] @ products[tried]
        helpful = np.flatnonzero(~is_tried & (overlaps < overlaps @ weights))
        entering = helpful[np.argsort(overlaps[helpful], kind="stable")[:_BATCH]]
    return weights
