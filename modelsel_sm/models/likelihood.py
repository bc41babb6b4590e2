"""A statsmodels family as the plain likelihood that Newton's method needs."""

import copy
from functools import cached_property

import numpy as np

from modelsel_sm.arrays import FloatArray
from modelsel_sm.families import Family, has_scale, is_binomial, is_logistic
from modelsel_sm.kernels import irls


class Problem:
    """A response to fit with different bases. ``weights`` include any binomial trials."""

    def __init__(
        self, family: Family, y: FloatArray, weights: FloatArray | None, offset: FloatArray | None
    ) -> None:
        self.family, self.y = copy.copy(family), y
        if is_binomial(family):
            self.family.n = 1
        self.weights = np.ones(len(y)) if weights is None else weights
        self.offset = np.zeros(len(y)) if offset is None else offset
        self.likelihood = irls.logistic(y, self.weights) if is_logistic(family) else self._moments
        mean = (self.weights @ y + 0.5 * (not has_scale(family))) / (self.weights.sum() + is_binomial(family))
        self.refuge = self.family.link(np.array([mean])) + self.offset - self.offset.mean()

    def _moments(self, eta: FloatArray) -> irls.Moments:
        family = self.family
        with np.errstate(all="ignore"):
            mu, slope = family.link.inverse(eta), family.link.inverse_deriv(eta)
            deviance = family.deviance(self.y, mu, self.weights)
            ratio = self.weights * slope / family.variance(mu)
        low, high = (0, 1) if is_binomial(family) else family.valid
        is_valid = low <= mu.min() and mu.max() <= high and np.isfinite(deviance + ratio.sum())
        return deviance if is_valid else np.inf, ratio * (self.y - mu), ratio * slope

    @cached_property
    def _cold_start(self) -> tuple[FloatArray, irls.Moments]:
        with np.errstate(all="ignore"):
            eta = self.family.link(self.family.starting_mu(self.y))
        eta = np.where(np.isfinite(eta), eta, self.refuge)
        return eta, self.likelihood(eta)

    def solve(self, basis: FloatArray, near: irls.Solution | None = None) -> irls.Solution:
        """Fit orthonormal rows, starting from the fit of a similar model if there is one."""
        if near is not None and near.is_sound:
            solution = irls.newton(basis, self.offset, self.likelihood, (near.eta, near.moments), self.refuge)
            if solution.is_at_infimum:
                return solution
        return irls.newton(basis, self.offset, self.likelihood, self._cold_start, self.refuge)

    def scale(self, solution: irls.Solution, rank: int) -> float:
        """Return the dispersion as statsmodels estimates it: 1, or Pearson's χ² over its df."""
        if not has_scale(self.family) or not np.isfinite(solution.deviance):
            return 1.0
        mu = self.family.link.inverse(solution.eta)
        chi2 = self.weights @ ((self.y - mu) ** 2 / self.family.variance(mu))
        return max(float(chi2) / max(len(mu) - rank, 1), 1e-28)
