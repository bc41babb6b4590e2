"""Criteria that correct the training loss by a measure of complexity."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from modelsel_sm.core.candidates import Candidates
from modelsel_sm.core.criterion import Criterion, Scores
from modelsel_sm.kernels import risk
from modelsel_sm.support.arrays import FloatArray
from modelsel_sm.support.checks import check_positive


def sigma_for(path: Candidates, name: str) -> float:
    if path.sigma is None:
        raise ValueError(
            f"{name} needs the noise level, and no model here leaves residual degrees "
            "of freedom to estimate it. Give sigma=, or use 'cv'."
        )
    return path.sigma


class _Multiplicative(Criterion):
    """A risk estimate that scales the training loss. (n/2) ln of it is like AIC/2."""

    units = "risk"
    is_likelihood = True

    def log_weights(self, path: Candidates, values: FloatArray) -> FloatArray:
        return -path.nobs / 2 * np.log(values + 1e-300)


class _FixedSigma(Criterion):
    needs: tuple[str, ...] = ("complexity", "regression")
    units = "risk"
    is_likelihood = True
    name: str

    def log_weights(self, path: Candidates, values: FloatArray) -> FloatArray:
        return -path.nobs * values / (2 * sigma_for(path, self.name) ** 2)


@dataclass(frozen=True)
class VCBound(_Multiplicative):
    """``"vc_bound"``: Vapnik's bound on the prediction risk, which SRM minimises.

    With ε = a₁(h(ln(a₂n/h) + 1) − ln(η/4))/n, the bound is R/(1 − c√ε)₊. Under 0-1 loss
    it is R + (ε/2)(1 + √(1 + 4R/ε)), which is very loose.

    Parameters
    ----------
    a1, a2, eta : float, optional
        By default 1, 1 and 4/√n, which is equation 2.5 of Cherkassky and Ma (2003).
        Under 0-1 loss, the worst case 4 and 2, and 0.05. The bound holds with
        probability 1 − η.
    c : float, optional
        By default 1. The bound for 0-1 loss has none.
    name : str

    Examples
    --------
    >>> both = ["vc_bound", ms.VCBound(c=1.5, name="stricter")]
    >>> sel = ms.select("mpg ~ horsepower", auto, ms.Polynomial(), criteria=both)
    >>> sel.choices.candidate.tolist()
    ['degree 2', 'degree 2']
    """

    _: KW_ONLY
    a1: float | None = None
    a2: float | None = None
    c: float | None = None
    eta: float | None = None
    name: str = "vc_bound"

    needs = ("vc_dim", "row_losses")
    is_likelihood = False

    def __post_init__(self) -> None:
        for option, value in self._constants.items():
            check_positive(option, value)
        if self.eta is not None and self.eta >= 1:
            raise ValueError(
                f"eta={self.eta} is the chance that the bound fails. "
                "Use a value below 1."
            )

    def log_weights(self, path: Candidates, values: FloatArray) -> FloatArray:
        """Half a likelihood's steepness did better in simulation than the whole."""
        return super().log_weights(path, values) / 2

    @property
    def _constants(self) -> dict[str, float]:
        return {
            option: value
            for option, value in vars(self).items()
            if option != "name" and value is not None
        }

    def score(self, path: Candidates) -> Scores:
        is_rate = path.sample.loss.is_error_rate
        if is_rate and self.c is not None:
            raise ValueError(
                f"c={self.c} has no part in the bound for 0-1 loss. Leave it out."
            )
        bound = risk.vc_bound_classification if is_rate else risk.vc_bound
        vc_dim = np.minimum(path.vc_dim, path.nobs)
        return Scores(bound(path.empirical_risk, vc_dim, path.nobs, **self._constants))


@dataclass(frozen=True, kw_only=True)
class AICFixed(_FixedSigma):
    """``"aic_fixed"``: R + 2(d/n)σ², with one σ for all candidates.

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ horsepower", auto, ms.Polynomial(), criteria=ms.AICFixed()
    ... )
    >>> sel.choices.candidate[0]
    'degree 7'
    """

    name: str = "aic_fixed"

    def score(self, path: Candidates) -> Scores:
        sigma = sigma_for(path, self.name)
        return Scores(
            risk.fixed_sigma(path.empirical_risk, path.complexity, path.nobs, sigma, 2)
        )


@dataclass(frozen=True, kw_only=True)
class BICFixed(_FixedSigma):
    """``"bic_fixed"``: R + ln n (d/n)σ², with one σ for all candidates.

    Examples
    --------
    >>> sel = ms.select(
    ...     "mpg ~ horsepower", auto, ms.Polynomial(), criteria=ms.BICFixed()
    ... )
    >>> sel.choices.candidate[0]
    'degree 2'
    """

    name: str = "bic_fixed"

    def score(self, path: Candidates) -> Scores:
        sigma = sigma_for(path, self.name)
        penalty = math.log(path.nobs)
        values = risk.fixed_sigma(
            path.empirical_risk, path.complexity, path.nobs, sigma, penalty
        )
        return Scores(values)


@dataclass(frozen=True, kw_only=True)
class Cp(_FixedSigma):
    """``"cp"``: Mallows' RSS/σ² − n + 2d.

    Examples
    --------
    >>> sel = ms.select("mpg ~ weight + year", auto, ms.BestSubset(), criteria=ms.Cp())
    >>> round(float(sel.table.cp[2]), 6)
    3.0
    """

    name: str = "cp"

    units = "Cp"

    def score(self, path: Candidates) -> Scores:
        sigma = sigma_for(path, self.name)
        return Scores(risk.cp(path.empirical_risk, path.complexity, path.nobs, sigma))

    def log_weights(self, path: Candidates, values: FloatArray) -> FloatArray:
        return -values / 2


@dataclass(frozen=True, kw_only=True)
class FPE(_Multiplicative):
    """``"fpe"``: Akaike's final prediction error, R(n + d)/(n − d).

    Examples
    --------
    >>> sel = ms.select("mpg ~ horsepower", auto, ms.Polynomial(), criteria=ms.FPE())
    >>> sel.choices.candidate[0]
    'degree 7'
    """

    name: str = "fpe"

    needs = ("complexity", "regression")

    def score(self, path: Candidates) -> Scores:
        return Scores(risk.fpe(path.empirical_risk, path.complexity, path.nobs))


@dataclass(frozen=True, kw_only=True)
class GCV(_Multiplicative):
    """``"gcv"``: generalised cross-validation, R/(1 − d/n)².

    Examples
    --------
    >>> sel = ms.select("mpg ~ horsepower", auto, ms.Polynomial(), criteria=ms.GCV())
    >>> sel.choices.candidate[0]
    'degree 7'
    """

    name: str = "gcv"

    needs = ("complexity", "regression")

    def score(self, path: Candidates) -> Scores:
        return Scores(risk.gcv(path.empirical_risk, path.complexity, path.nobs))
