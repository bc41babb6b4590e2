"""What a search needs from one kind of model. Searches are written against this."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np

from modelsel_sm.fitting.fitter import Fitter, Totals
from modelsel_sm.fitting.terms import Terms
from modelsel_sm.kernels import qr
from modelsel_sm.kernels.local.quadratic import Quadratic
from modelsel_sm.kernels.subsets.effort import Effort
from modelsel_sm.kernels.subsets.shortlist import Shortlist
from modelsel_sm.kernels.subsets.space import Space, Subset
from modelsel_sm.support.arrays import FloatArray, IntArray

OwnFitter = TypeVar("OwnFitter", bound=Fitter, covariant=True)


class Prover(Protocol):
    def search(self, ceilings: FloatArray, effort: Effort) -> set[int]:
        """Shortlist the best subsets under each size's ceiling, unless it is negative.

        Return the sizes that were still open when the effort was spent.
        """


class Moves:
    """The models one term away from a subset: first each addition, then each drop.

    Ranks are exact, but a deviance is only a lower bound until it is settled.
    """

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self.is_settled = np.ones(len(totals.rank), dtype=bool)

    def refine(self, place: int) -> IntArray:
        """Raise a move's bound, or settle it. Return the places of all that changed."""
        return np.array([place])


def moved(subset: Subset, term: int) -> Subset:
    """Return a subset with a term put last, or without it if it was in."""
    if term in subset:
        return tuple(other for other in subset if other != term)
    return (*subset, term)


class Engine(ABC, Generic[OwnFitter]):
    """The search of some terms on one sample. A *size* is rank, less the fixed rank."""

    is_quadratic: ClassVar[bool]
    """Whether ``quadratic`` is the loss itself, however far from its centre."""
    most_enumerated: ClassVar[float]
    """How many subsets can be scored in a fraction of a second, with no pruning."""
    most_outright: ClassVar[int]
    """With up to so many terms, proving every size usually takes seconds at most."""

    def __init__(self, terms: Terms, fitter: OwnFitter) -> None:
        self.terms = terms
        self.fitter = fitter

    @property
    def space(self) -> Space:
        return self.terms.space(self.fitter)

    @cached_property
    def triangle(self) -> FloatArray:
        """The triangle whose ranks give the subsets' sizes."""
        return self.terms.sizing_triangle(self.fitter)

    @cached_property
    def _norms(self) -> FloatArray:
        return qr.column_norms(self.triangle)

    def factorise(self, subset: Subset) -> qr.Factorisation:
        columns = self.space.columns(subset)
        if self.triangle is self.fitter.r:
            return self.fitter.factorise(columns)
        return qr.factorise(self.triangle, columns, self._norms)

    @cached_property
    def fixed_rank(self) -> int:
        return len(self.factorise(()).columns)

    @property
    def largest(self) -> int:
        """A size that no subset exceeds without interpolating."""
        room = self.fitter.saturation - 1 - self.fixed_rank
        return max(min(self.space.most_columns(self.space.max_terms), room), 0)

    @property
    @abstractmethod
    def rounding(self) -> float:
        """Losses whose square roots differ by less than this are tied."""

    @abstractmethod
    def measure(self, subset: Subset) -> tuple[int, float]:
        """Fit a subset accurately, and return its size and its loss."""

    def is_sound(self, subset: Subset) -> bool:
        return True

    @abstractmethod
    def quadratic(self, centre: Subset, anchor: Subset) -> Quadratic:
        """Expand the loss around one subset's fit, for subsets that have ``anchor``."""

    @abstractmethod
    def moves(self, current: Subset, added: IntArray, dropped: IntArray) -> Moves: ...

    @property
    def may_prove(self) -> bool:
        """Whether a prover could even start within a fixed amount of work."""
        return True

    @abstractmethod
    def prover(self, shortlist: Shortlist) -> Prover: ...
