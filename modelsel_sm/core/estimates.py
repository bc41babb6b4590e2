"""Weighted models with their coefficients and covariances, as an average reads them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from modelsel_sm.kernels.stacked import packed_products
from modelsel_sm.support.arrays import FloatArray, IntArray

Widening: TypeAlias = Callable[[FloatArray], FloatArray]
"""From models' residual degrees of freedom, what to multiply their covariances by."""


class NotAveragedError(ValueError, AttributeError):
    """An average has no such estimate. ``hasattr`` then says so, and does not fail."""


class Estimates(NamedTuple):
    """Some models on the same design, with a row for each.

    A row may also stand for many least-squares models. It then has their mean, and its
    covariance includes their differences.
    """

    weights: FloatArray
    columns: IntArray
    """The columns of the design that the other members are about."""
    params: FloatArray
    presence: FloatArray
    """The share of the row's weight that has each column."""
    aliasing: FloatArray
    """The share in which the data do not determine each column's coefficient."""
    basis: FloatArray | None
    """A model's covariance is B V Bᵀ, with this B. None if there is no covariance."""
    covariances: FloatArray | None
    """Each model's V, packed. None stands for the identity."""
    df: FloatArray
    """The residual degrees of freedom."""
    scale: FloatArray
    """For least squares, the variance of the noise at weight 1."""
    separated: float = 0.0
    """The total weight of the models that have Firth's coefficients."""

    def variances(self, combinations: FloatArray | None = None) -> FloatArray:
        """Return each model's variance of each coefficient, or of rows of columns."""
        if self.basis is None:
            raise ValueError("These models have no covariances.")
        vectors = self.basis if combinations is None else combinations @ self.basis
        if self.covariances is None:
            return np.einsum("ij,ij->i", vectors, vectors)[None]
        # A packed matrix holds each entry off the diagonal only once.
        rows, columns = np.tril_indices(vectors.shape[1])
        copies = np.where(rows == columns, 1.0, 2.0)[:, None]
        return np.maximum(self.covariances @ (copies * packed_products(vectors.T)), 0)


def root_of(covariance: FloatArray) -> FloatArray:
    """Return B for which BBᵀ is a covariance, whatever its rank and its units.

    >>> root = root_of(np.array([[4.0, 0.0], [0.0, 0.0]]))
    >>> (root @ root.T).tolist()
    [[4.0, 0.0], [0.0, 0.0]]
    """
    if not np.isfinite(covariance).all() or (covariance.diagonal() < 0).any():
        return np.full(covariance.shape, np.nan)
    errors = np.sqrt(covariance.diagonal())
    units = np.where(errors > 0, errors, 1)
    values, vectors = np.linalg.eigh(covariance / units / units[:, None])
    return errors[:, None] * vectors * np.sqrt(values.clip(0))
