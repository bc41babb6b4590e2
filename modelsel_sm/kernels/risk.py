"""The formula of every analytic criterion. Fitted results and tables both call these.

``risk`` is the mean training loss, ``complexity`` is d and ``vc_dim`` is h. A model
with d ≥ n interpolates, and its score is infinite.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from modelsel_sm.support.arrays import FloatArray


def _unless_saturated(
    score: ArrayLike, complexity: ArrayLike, nobs: float
) -> FloatArray:
    return np.where(np.less(complexity, nobs), score, np.inf)


def _over(numerator: ArrayLike, denominator: ArrayLike) -> FloatArray:
    """Divide, with infinity where the denominator is not positive."""
    is_positive = np.greater(denominator, 0)
    ratio = np.divide(numerator, np.where(is_positive, denominator, 1))
    return np.where(is_positive, ratio, np.inf)


def vc_epsilon(
    vc_dim: ArrayLike, nobs: int, a1: float, a2: float, eta: float
) -> FloatArray:
    """Return Vapnik's ε = a₁(h(ln(a₂n/h) + 1) − ln(η/4))/n.

    >>> round(float(vc_epsilon(10, 1000, a1=4, a2=2, eta=0.05)), 4)
    0.2695
    """
    p = np.divide(vc_dim, nobs)
    # With p = h/n, the first term is p(1 + ln a₂) − p ln p, which is 0 at h = 0.
    capacity = p * (1 + math.log(a2)) - xlogy(p, p)
    return np.maximum(a1 * (capacity - math.log(eta / 4) / nobs), 0)


def vc_bound(
    risk: ArrayLike,
    vc_dim: ArrayLike,
    nobs: int,
    a1: float = 1.0,
    a2: float = 1.0,
    c: float = 1.0,
    eta: float | None = None,
) -> FloatArray:
    """Return the VC bound for regression, risk/(1 − c√ε)₊.

    The defaults, with η = 4/√n, give equation 2.5 of Cherkassky and Ma (2003). The
    bound is infinite where it is vacuous, and for h ≥ n, where the raw formula turns
    finite again.

    >>> vc_bound(1.0, [5, 25, 200], nobs=30).round(2).tolist()
    [3.6, inf, inf]
    """
    if eta is None:
        eta = 4 / math.sqrt(nobs)
    epsilon = vc_epsilon(vc_dim, nobs, a1, a2, eta)
    return _unless_saturated(_over(risk, 1 - c * np.sqrt(epsilon)), vc_dim, nobs)


def vc_bound_classification(
    risk: ArrayLike,
    vc_dim: ArrayLike,
    nobs: int,
    a1: float = 4,
    a2: float = 2,
    eta: float = 0.05,
) -> FloatArray:
    """Return the bound on the error rate, risk + (ε/2)(1 + √(1 + 4 risk/ε)).

    The defaults are the worst case. A bound above 1 is kept, as it still ranks models.

    >>> vc_bound_classification(0.1, [10, 1000], nobs=1000).round(3).tolist()
    [0.447, inf]
    """
    half = vc_epsilon(vc_dim, nobs, a1, a2, eta) / 2
    bound = np.add(risk, half) + np.sqrt(half * (half + np.multiply(2, risk)))
    return _unless_saturated(bound, vc_dim, nobs)


def fixed_sigma(
    risk: ArrayLike, complexity: ArrayLike, nobs: int, sigma: float, penalty: float
) -> FloatArray:
    """Return risk + penalty·(d/n)σ².

    AIC's penalty is 2 and BIC's is ln n (equations 2.1 and 2.2).

    >>> fixed_sigma(1.0, [5, 10], nobs=10, sigma=2.0, penalty=2).tolist()
    [5.0, inf]
    """
    score = risk + np.multiply(complexity, penalty * sigma**2 / nobs)
    return _unless_saturated(score, complexity, nobs)


def fpe(risk: ArrayLike, complexity: ArrayLike, nobs: int) -> FloatArray:
    """Return Akaike's final prediction error, risk·(n + d)/(n − d) (equation 2.4).

    >>> fpe(1.0, [5, 10], nobs=10).tolist()
    [3.0, inf]
    """
    numerator = np.multiply(risk, np.add(nobs, complexity))
    return _over(numerator, np.subtract(nobs, complexity))


def gcv(risk: ArrayLike, complexity: ArrayLike, nobs: int) -> FloatArray:
    """Return generalised cross-validation, risk/(1 − d/n)².

    >>> gcv(1.0, [5, 12], nobs=10).tolist()
    [4.0, inf]
    """
    return _over(risk, np.maximum(1 - np.divide(complexity, nobs), 0) ** 2)


def cp(risk: ArrayLike, complexity: ArrayLike, nobs: int, sigma: float) -> FloatArray:
    """Return Mallows' Cp, RSS/σ² − n + 2d.

    >>> cp(2.0, [3], nobs=10, sigma=2.0).tolist()
    [1.0]
    """
    score = _over(np.multiply(risk, nobs), sigma**2) - nobs + np.multiply(2, complexity)
    return _unless_saturated(score, complexity, nobs)


def gaussian_log_likelihood(
    rss: ArrayLike, nobs: int, log_weights: float = 0.0
) -> FloatArray:
    """Return the maximised normal log-likelihood. ``log_weights`` is Σ ln w.

    >>> round(float(gaussian_log_likelihood(10.0, 10)), 4)
    -14.1894
    """
    return (log_weights - nobs * (np.log(rss) + 1 + math.log(2 * math.pi / nobs))) / 2


def information(
    log_likelihood: ArrayLike, complexity: ArrayLike, nobs: int, penalty: float
) -> FloatArray:
    """Return −2 ln L + penalty·d. AIC's penalty is 2 and BIC's is ln n.

    >>> information(-5.0, [3, 10], nobs=10, penalty=2).tolist()
    [16.0, inf]
    """
    score = np.multiply(penalty, complexity) - np.multiply(2, log_likelihood)
    return _unless_saturated(score, complexity, nobs)


def aicc(
    log_likelihood: ArrayLike, complexity: ArrayLike, nobs: int, has_scale: bool
) -> FloatArray:
    """Return AIC + 2K(K + 1)/(n − K − 1), where K counts an estimated scale too.

    >>> aicc(-5.0, [3, 8], nobs=10, has_scale=True).tolist()
    [24.0, inf]
    """
    k = np.add(complexity, 1 if has_scale else 0)
    correction = _over(2 * k * (k + 1), nobs - k - 1)
    return information(log_likelihood, complexity, nobs, 2) + correction


def log_choose(total: int, chosen: ArrayLike) -> FloatArray:
    """Return ln C(total, chosen).

    >>> np.exp(log_choose(5, [0, 2])).round().tolist()
    [1.0, 10.0]
    """
    log_factorials = gammaln(np.arange(1, total + 2))
    every_choice = log_factorials[-1] - log_factorials - log_factorials[::-1]
    return every_choice[np.asarray(chosen)]


def g_prior_log_evidence(
    rss: ArrayLike,
    null_rss: float,
    slopes: ArrayLike,
    nobs: int,
    log_total_weight: float | None,
) -> FloatArray:
    """Return the log marginal likelihood under Zellner's g-prior: g = n, p(σ) = 1/σ.

    ``log_total_weight`` is ln Σw if there is an intercept, which has a flat prior, and
    else None. See Liang and others (2008), "Mixtures of g priors for Bayesian variable
    selection", equation 5.

    >>> log_evidence = g_prior_log_evidence([8.0, 2.0], 8.0, [0, 1], 3, math.log(3))
    >>> np.exp(np.diff(log_evidence)).round(4).tolist()
    [1.1429]
    """
    df = nobs if log_total_weight is None else nobs - 1
    half_df = df / 2
    shrunk_rss = (null_rss + np.multiply(nobs, rss)) / (1 + nobs)
    constant = math.lgamma(half_df) - math.log(2) - (log_total_weight or 0) / 2
    penalty = np.multiply(slopes, math.log1p(nobs) / 2)
    return constant - half_df * np.log(np.pi * shrunk_rss) - penalty


def dee(
    risk: ArrayLike, complexity: ArrayLike, nobs: int, trace: ArrayLike
) -> FloatArray:
    """Return risk·(1 + tr(Ĉ⁻¹C)/n)/(1 − d/n), after Chapelle, Vapnik and Bengio (2002).

    >>> dee(1.0, [5], nobs=10, trace=[20]).tolist()
    [6.0]
    """
    return _over(np.multiply(risk, np.add(nobs, trace)), np.subtract(nobs, complexity))


def bootstrap_632_plus(
    risk: FloatArray, out_of_bag: FloatArray, no_information: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return Efron and Tibshirani's (1997) .632+ estimate, and its out-of-bag weight.

    >>> losses = np.array([[0.0], [0.5], [0.5]])
    >>> [values.round(3).tolist() for values in bootstrap_632_plus(*losses)]
    [[0.5], [1.0]]
    """
    gap = np.minimum(out_of_bag, no_information) - risk
    overfit = np.where(gap > 0, _over(gap, no_information - risk), 0)
    weight = 0.632 / (1 - 0.368 * overfit)
    return 0.368 * risk + 0.632 * out_of_bag + (weight - 0.632) * gap, weight
