"""statsmodels' links, with the logarithm of the mean exact however far out η is.

A row at η = −800 has a mean that underflows to 0, but its deviance is still a finite,
smooth function of η. So likelihoods are written in ln μ, and binomial ones in ln(1 − μ)
too, each with its first two derivatives.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special
from statsmodels.genmod.families import links as stock

from modelsel_sm.support.arrays import FloatArray


class Curve(NamedTuple):
    """A function of η, with its first and second derivatives."""

    value: FloatArray
    slope: FloatArray | float
    bend: FloatArray | float

    def mirrored(self) -> "Curve":
        """Turn f at −η into the function η ↦ f(−η)."""
        return Curve(self.value, -self.slope, self.bend)

    def complement(self) -> "Curve":
        """Turn ln p into ln(1 − p)."""
        rest = -np.expm1(self.value)
        share = np.exp(self.value)
        value = np.where(share < 0.5, np.log1p(-share), np.log(rest))
        odds = share / rest
        slope = -odds * self.slope
        return Curve(value, slope, slope * self.slope / rest - odds * self.bend)


class Link:
    """Any statsmodels link. The subclasses know closed forms for the usual ones."""

    power: float | None = None
    """The k of η = μᵏ, with 0 for the logarithm. Other links have none."""
    is_log_concave = False
    """Whether ln μ and ln(1 − μ) are both concave, so that a binomial fit is unique."""

    def __init__(self, original: stock.Link) -> None:
        self.original = original

    @property
    def name(self) -> str:
        return type(self.original).__name__

    @property
    def options(self) -> dict[str, float] | None:
        """The arguments that make the link again from its name, if that can be done."""
        if type(self) is Link:
            return None
        named = {stock.Power: "power", stock.NegativeBinomial: "alpha"}
        option = named.get(type(self.original))
        return {option: float(getattr(self.original, option))} if option else {}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Link) or self.options is None:
            return isinstance(other, Link) and self.original is other.original
        return (self.name, self.options) == (other.name, other.options)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    def eta(self, mean: FloatArray) -> FloatArray:
        return self.original(mean)

    def mean(self, eta: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.original.inverse(eta)

    def limit(self, mean: float) -> float:
        """Return the η at which the mean is 0, 1 or infinite."""
        return -math.inf if mean == 0 else math.inf

    def log_mean(self, eta: FloatArray) -> Curve:
        mean = self.original.inverse(eta)
        slope = self.original.inverse_deriv(eta) / mean
        bend = self.original.inverse_deriv2(eta) / mean - slope**2
        return Curve(np.log(mean), slope, bend)

    def log_complement(self, eta: FloatArray) -> Curve:
        return self.log_mean(eta).complement()


class _Log(Link):
    power = 0.0
    is_log_concave = True

    def eta(self, mean: FloatArray) -> FloatArray:
        return np.log(mean)

    def limit(self, mean: float) -> float:
        return math.log(mean) if mean else -math.inf

    def log_mean(self, eta: FloatArray) -> Curve:
        return Curve(eta, 1.0, 0.0)


class _LogComplement(Link):
    is_log_concave = True

    def limit(self, mean: float) -> float:
        return 0.0 if mean == 0 else -math.inf

    def log_mean(self, eta: FloatArray) -> Curve:
        return self.log_complement(eta).complement()

    def log_complement(self, eta: FloatArray) -> Curve:
        return Curve(eta, 1.0, 0.0)


class _Power(Link):
    power: float

    def __init__(self, original: stock.Power) -> None:
        super().__init__(original)
        self.power = float(original.power)
        self.is_log_concave = self.power == 1
        if not self.power:
            raise ValueError("A link of power 0 has no inverse. Use links.Log().")

    def limit(self, mean: float) -> float:
        return mean**self.power if mean or self.power > 0 else math.inf

    def log_mean(self, eta: FloatArray) -> Curve:
        slope = 1 / (self.power * eta)
        return Curve(np.log(eta) / self.power, slope, -slope / eta)


class _NegativeBinomial(Link):
    """η = ln(αμ/(1 + αμ)), which is negative."""

    def limit(self, mean: float) -> float:
        return -math.inf if mean == 0 else -math.log1p(1 / (self.original.alpha * mean))

    def log_mean(self, eta: FloatArray) -> Curve:
        rest = Curve(eta, 1.0, 0.0).complement()
        value = eta - rest.value - math.log(self.original.alpha)
        return Curve(value, 1 - rest.slope, -rest.bend)


class _Symmetric(Link):
    """A link for which 1 − μ(η) = μ(−η)."""

    def log_complement(self, eta: FloatArray) -> Curve:
        return self.log_mean(-eta).mirrored()


class Logit(_Symmetric):
    is_log_concave = True

    def log_mean(self, eta: FloatArray) -> Curve:
        rest = special.expit(-eta)
        return Curve(special.log_expit(eta), rest, -rest * special.expit(eta))


class _Probit(_Symmetric):
    is_log_concave = True

    def log_mean(self, eta: FloatArray) -> Curve:
        # The slope is φ(η)/Φ(η), which erfcx gives with no 0/0 in the lower tail.
        slope = math.sqrt(2 / math.pi) / special.erfcx(-eta / math.sqrt(2))
        return Curve(special.log_ndtr(eta), slope, -slope * (slope + eta).clip(0))


class _Cauchy(_Symmetric):
    def log_mean(self, eta: FloatArray) -> Curve:
        tail = np.arctan2(1, np.abs(eta)) / np.pi
        mean = np.where(eta < 0, tail, 1 - tail)
        value = np.where(eta < 0, np.log(tail), np.log1p(-tail))
        slope = 1 / (np.pi * (1 + eta**2) * mean)
        return Curve(value, slope, -slope * (slope + 2 * eta / (1 + eta**2)))


def _log_survival(eta: FloatArray) -> Curve:
    """Return ln exp(−e^η). Past η = 300 the chance is 0 to any precision."""
    value = -np.exp(np.minimum(eta, 300))
    return Curve(value, value, value)


def _log_failure(eta: FloatArray) -> Curve:
    """Return ln(1 − exp(−e^η)), which below η = −30 is η itself."""
    floored = np.maximum(eta, -30)
    value, slope, bend = _log_survival(floored).complement()
    return Curve(value + (eta - floored), slope, np.minimum(bend, 0))


class _CLogLog(Link):
    is_log_concave = True

    def log_mean(self, eta: FloatArray) -> Curve:
        return _log_failure(eta)

    def log_complement(self, eta: FloatArray) -> Curve:
        return _log_survival(eta)


class _LogLog(Link):
    is_log_concave = True

    def log_mean(self, eta: FloatArray) -> Curve:
        return _log_survival(-eta).mirrored()

    def log_complement(self, eta: FloatArray) -> Curve:
        return _log_failure(-eta).mirrored()


_BY_TYPE: dict[type, type[Link]] = {
    stock.Log: _Log,
    stock.LogC: _LogComplement,
    stock.Power: _Power,
    stock.Identity: _Power,
    stock.Sqrt: _Power,
    stock.InversePower: _Power,
    stock.InverseSquared: _Power,
    stock.NegativeBinomial: _NegativeBinomial,
    stock.Logit: Logit,
    stock.Probit: _Probit,
    stock.Cauchy: _Cauchy,
    stock.CLogLog: _CLogLog,
    stock.LogLog: _LogLog,
}


def link_of(original: stock.Link) -> Link:
    """Wrap a statsmodels link. A subclass could differ, so it gets no closed form."""
    kind = type(original)
    if kind.__module__ == stock.__name__ and kind.__name__.islower():
        # An old spelling such as links.log is only a subclass of the new one.
        options = {"alpha": original.alpha} if kind.__name__ == "nbinom" else {}
        original = kind.__mro__[1](**options)
    return _BY_TYPE.get(type(original), Link)(original)


def named_link(name: str, **options: float) -> Link:
    return link_of(getattr(stock, name)(**options))
