"""Least squares over weights that are not negative and sum to 1."""

import numpy as np
from scipy.optimize import nnls

from modelsel_sm.arrays import FloatArray
from modelsel_sm.kernels.qr import column_norms


def shortest_mixture(errors: FloatArray) -> FloatArray:
    """Return the weights that make ``errors @ weights`` shortest.

    >>> shortest_mixture(np.array([[1.0, -3.0, 5.0], [0.0, 0.0, 1.0]])).round(2).tolist()
    [0.75, 0.25, 0.0]
    """
    lengths = column_norms(errors)
    if lengths.min() == 0:
        return np.eye(len(lengths))[lengths.argmin()]
    # The problem is homogeneous, so asking softly for a sum of 1 changes only the solution's scale.
    scales = lengths.min() / lengths
    system = np.vstack([errors / lengths, scales])
    weights = scales * nnls(system, np.eye(1, len(system), len(system) - 1)[0], maxiter=100 * len(scales))[0]
    return weights / weights.sum()


def square_root(products: FloatArray) -> FloatArray:
    """Return columns with these inner products, each as accurate as its own length allows."""
    lengths = np.sqrt(products.diagonal())
    scales = np.where(lengths > 0, lengths, 1)
    eigenvalues, vectors = np.linalg.eigh(products / np.outer(scales, scales))
    return np.sqrt(eigenvalues.clip(0))[:, None] * vectors.T * lengths
