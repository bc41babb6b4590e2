"""Criteria built on the likelihood."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from modelsel_sm.core.criterion import Criterion, Scored, Scores
from modelsel_sm.kernels import risk
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_positive


class _Likelihood(Criterion):
    needs: ClassVar[tuple[str, ...]] = ("likelihood",)
    units = "−2 ln L + penalty"
    is_likelihood = True
    nats_per_unit = 0.5

    def log_weights(self, path: Scored, values: FloatArray) -> FloatArray:
        return -self.nats_per_unit * values


def _parameters(path: Scored) -> FloatArray:
    return path.complexity + path.extra_parameters


def _bic(path: Scored) -> FloatArray:
    return risk.information(
        path.log_likelihood, _parameters(path), path.nobs, math.log(path.nobs)
    )


@dataclass(frozen=True, kw_only=True)
class AIC(_Likelihood):
    """``"aic"``: statsmodels' −2 ln L + 2d. For OLS, R's ``AIC()`` is 2 higher.

    Examples
    --------
    >>> round(ms.compare(["mpg ~ weight"], auto, criteria=ms.AIC()).table.aic.item(), 2)
    2263.94
    """

    name: str = "aic"

    def score(self, path: Scored) -> Scores:
        return Scores(
            risk.information(path.log_likelihood, _parameters(path), path.nobs, 2)
        )


@dataclass(frozen=True, kw_only=True)
class BIC(_Likelihood):
    """``"bic"``: statsmodels' −2 ln L + d ln n. For OLS, R's ``BIC()`` adds ln n.

    Examples
    --------
    >>> round(ms.compare(["mpg ~ weight"], auto, criteria=ms.BIC()).table.bic.item(), 2)
    2271.88
    """

    name: str = "bic"

    def score(self, path: Scored) -> Scores:
        return Scores(_bic(path))


@dataclass(frozen=True, kw_only=True)
class AICc(_Likelihood):
    """``"aicc"``: AIC + 2K(K + 1)/(n − K − 1).

    K counts an estimated scale, as in R's MuMIn.

    Examples
    --------
    >>> sel = ms.compare(["mpg ~ weight"], auto, criteria=ms.AICc())
    >>> round(sel.table.aicc.item(), 2)
    2264.0
    """

    name: str = "aicc"

    def score(self, path: Scored) -> Scores:
        return Scores(
            risk.aicc(path.log_likelihood, _parameters(path), path.nobs, path.has_scale)
        )


@dataclass(frozen=True)
class EBIC(_Likelihood):
    """``"ebic"``: BIC + 2γ ln C(p, m), for a search that chose m of p terms.

    Parameters
    ----------
    gamma : float, default 1
    name : str

    Examples
    --------
    >>> sel = ms.select("mpg ~ . - name", auto, ms.BestSubset(), criteria=ms.EBIC(0.5))
    >>> sel.choices.candidate[0]
    'weight + year + origin'
    """

    gamma: float = 1.0
    _: KW_ONLY
    name: str = "ebic"

    needs: ClassVar[tuple[str, ...]] = ("likelihood", "search")

    def __post_init__(self) -> None:
        check_positive("gamma", self.gamma, zero=True)

    def score(self, path: Scored) -> Scores:
        return Scores(_bic(path) + 2 * self.gamma * path.log_alternatives)


@dataclass(frozen=True, kw_only=True)
class MDL(_Likelihood):
    """``"mdl"``: the two-part code length in bits.

    It is −log₂ L + (d/2) log₂ n + the candidate's name. One of K fixed candidates takes
    log₂ K bits to name. A subset of m from p terms takes log₂(p + 1) + log₂ C(p, m).

    Examples
    --------
    >>> sel = ms.select("mpg ~ horsepower", auto, ms.Polynomial(), criteria=ms.MDL())
    >>> sel.choices.candidate[0]
    'degree 2'
    """

    name: str = "mdl"

    units = "bits"
    nats_per_unit = math.log(2)

    def score(self, path: Scored) -> Scores:
        return Scores((_bic(path) / 2 + path.naming_nats) / math.log(2))


@dataclass(frozen=True, kw_only=True)
class Evidence(_Likelihood):
    """``"neg_log_evidence"``: minus the log marginal likelihood.

    For least squares it is exact, under Zellner's g-prior with g = n and flat priors on
    the intercept and on ln σ. For a GLM it is the Laplace approximation, under a normal
    prior centred on the intercept-only fit that carries the information of one of that
    fit's rows.

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ horsepower", auto, ms.Polynomial(), criteria=ms.Evidence()
    ... )
    >>> sel.choices.candidate[0]
    'degree 2'
    """

    name: str = "neg_log_evidence"

    needs = ("likelihood", "evidence")
    units = "−ln evidence"
    nats_per_unit = 1.0

    def score(self, path: Scored) -> Scores:
        return Scores(-path.log_evidence)
