"""Weights that bring an average of nested fits close to a smooth posterior mean.

Make the basis orthonormal on the inputs where predictions will be wanted. A smooth
target then has coefficients that shrink from step to step, at a rate that is not known.
So put normal priors on them with many shapes and sizes, weigh each prior by its
evidence, and take the posterior mean. A fit that swings where there are no training
rows needs large late coefficients, and gets little support.

Under that posterior, the average with the least expected risk is the one closest to the
mean. With noise of variance 1, a second effect of 20 is real and a third of 0.5 is not,
so most of the weight goes to the fit of rank 2:

>>> effects = np.array([5.0, 20.0, 0.5])
>>> weights = smooth_weights(np.eye(3), effects, np.array([1, 2, 3]), rss=27, nobs=30)
>>> int(weights.argmax())
1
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
    """Return prior variances (shapes × steps), and each shape's log probability.

    Gradual decay has 60%, a sharp end 30%, and a single step 10%. These shares were
    tuned by simulation, on other targets than those that the manual reports.
    """
    step = np.arange(1.0, steps + 1)
    last_knee = max(steps / 2, 8)
    knees = [knee for knee in (1, 1.5, 2, 3, 5, 8, 13, 21, 34) if knee <= last_knee]
    gradual = [
        1 / (1 + (step / knee) ** power) for knee in knees for power in (3, 6, 12)
    ]
    gradual += [ratio ** (step - 1) for ratio in (0.15, 0.4, 0.7)]
    sharp = np.tri(steps) * 0.8 ** (step - 1)
    single = np.eye(steps)

    even = np.full(len(gradual), 0.6 / len(gradual))
    early = 1 / step / np.sum(1 / step)
    shares = np.concatenate([even, 0.3 * early, 0.1 * early])
    return np.vstack([gradual, sharp, single]), np.log(shares)


def smooth_weights(
    metric: FloatArray, effects: FloatArray, ranks: IntArray, rss: float, nobs: int
) -> FloatArray:
    """Weigh the fits that use the first ``ranks`` columns of a basis.

    The basis is orthonormal on the training rows, ``effects`` are its coefficients, and
    ``rss`` is that of the largest fit. ``metric`` is the triangle with which
    ``‖metric @ effects‖²`` is the mean square of a function on the wanted inputs. The
    columns of the smallest fit have a flat prior.
    """
    flat = ranks[0]
    free = effects[flat:]
    if not len(free):
        return np.eye(len(ranks))[0]
    shapes, log_shares = _shapes(len(ranks) - 1)
    spreads = np.sqrt(shapes.repeat(np.diff(ranks), axis=1))
    to_effects = solve_triangular(metric[flat:, flat:], np.eye(len(free)))
    # At size a, a shape gives the effects a prior covariance of aσ²·U S² Uᵀ.
    u, s, _ = np.linalg.svd(to_effects * spreads[:, None, :])

    # Sizes run from barely visible to beyond the signal seen.
    noise_variance = rss / (nobs - ranks[-1])
    signal = free @ free / nobs / noise_variance
    lowest = np.log10(min(0.1, 10 / nobs))
    highest = max(np.log10(signal + 1) + 1, 2)
    sizes = 10 ** np.arange(lowest, highest + 0.1, _DECADES_PER_SIZE)

    # Along each column of U, the share 1/(1 + as²) of an effect is noise. The axes are
    # size, shape and direction.
    noise_share = 1 / (1 + sizes[:, None, None] * s**2)
    rotated = free @ u
    # With σ integrated out, the evidence is √Π share / misfit^((n − flat)/2).
    misfit = rss + (noise_share * rotated**2).sum(axis=2)
    log_volume = np.log(noise_share).sum(axis=2) / 2
    posterior = softmax(log_shares + log_volume - (nobs - flat) / 2 * np.log(misfit))
    weighted_share = np.einsum("ap,apj->pj", posterior, noise_share)
    noise = np.einsum("pij,pj->i", u, weighted_share * rotated)

    mean = np.concatenate([effects[:flat], free - noise])
    is_used = np.arange(len(effects))[:, None] < ranks
    fits = np.where(is_used, effects[:, None], 0)
    return shortest_mixture(metric @ (fits - mean[:, None]))
