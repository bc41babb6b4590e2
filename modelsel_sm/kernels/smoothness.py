"""Weights for nested least-squares fits that bring their average close to a smooth posterior mean.

Make the basis orthonormal on the inputs where predictions will be wanted. A smooth target then has
coefficients that shrink from step to step, at a rate that is not known. So put normal priors on them
with many shapes and sizes, weigh each prior by its evidence, and take the posterior mean. A fit that
swings where there are no training rows needs large late coefficients, and gets little support.

Under that posterior, the average with the least expected risk is the one closest to the mean.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from modelsel_sm.kernels.simplex import shortest_mixture
from modelsel_sm.support.arrays import FloatArray, IntArray

_DECADES_PER_SIZE = 0.6


@lru_cache(maxsize=16)
def _shapes(steps: int) -> tuple[FloatArray, FloatArray]:
    """Return prior variances by step, one shape in each row, and each shape's log probability.

    Gradual decay has 60%, a sharp end 30%, and a single step 10%. These shares were tuned by
    simulation, on other targets than those that the manual reports.
    """
    step = np.arange(1.0, steps + 1)
    knees = [
        knee for knee in (1, 1.5, 2, 3, 5, 8, 13, 21, 34) if knee <= max(steps / 2, 8)
    ]
    gradual = [
        1 / (1 + (step / knee) ** power) for knee in knees for power in (3, 6, 12)
    ]
    gradual += [ratio ** (step - 1) for ratio in (0.15, 0.4, 0.7)]
    early = 1 / step / np.sum(1 / step)
    shares = np.concatenate(
        [np.full(len(gradual), 0.6 / len(gradual)), 0.3 * early, 0.1 * early]
    )
    return np.vstack(
        [gradual, np.tri(steps) * 0.8 ** (step - 1), np.eye(steps)]
    ), np.log(shares)


def smooth_weights(
    metric: FloatArray, effects: FloatArray, ranks: IntArray, rss: float, nobs: int
) -> FloatArray:
    """Weigh fits that use the first ``ranks`` of a basis that is orthonormal on the training rows.

    ``effects`` are its coefficients, and ``rss`` that of the largest fit. ``metric`` is the triangle
    with which ``‖metric @ effects‖²`` is the mean square of a function on the wanted inputs. The
    columns of the smallest fit have a flat prior.
    """
    flat, free = ranks[0], effects[ranks[0] :]
    if not len(free):
        return np.eye(len(ranks))[0]
    shapes, log_shares = _shapes(len(ranks) - 1)
    spreads = np.sqrt(shapes.repeat(np.diff(ranks), axis=1))
    to_effects = solve_triangular(metric[flat:, flat:], np.eye(len(free)))
    u, s, _ = np.linalg.svd(to_effects * spreads[:, None, :])

    # Sizes are in units of the noise variance, from barely visible to beyond the signal seen.
    signal = free @ free / nobs / (rss / (nobs - ranks[-1]))
    decades = np.arange(
        np.log10(min(0.1, 10 / nobs)),
        max(np.log10(signal + 1) + 1, 2) + 0.1,
        _DECADES_PER_SIZE,
    )
    noise_share = 1 / (1 + 10 ** decades[:, None, None] * s**2)
    rotated = free @ u
    misfit = rss + (noise_share * rotated**2).sum(axis=2)
    posterior = softmax(
        log_shares
        + np.log(noise_share).sum(axis=2) / 2
        - (nobs - flat) / 2 * np.log(misfit)
    )
    noise = np.einsum(
        "pij,pj->i", u, np.einsum("ap,apj->pj", posterior, noise_share) * rotated
    )

    mean = np.concatenate([effects[:flat], free - noise])
    fits = effects[:, None] * (np.arange(len(effects))[:, None] < ranks)
    return shortest_mixture(metric @ (fits - mean[:, None]))
