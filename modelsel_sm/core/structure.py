"""What a structure declares, with the default of every hook."""

from abc import ABC, abstractmethod
from typing import Protocol, TypeAlias

from modelsel_sm import saving
from modelsel_sm.core.hooks import Wrapped
from modelsel_sm.core.path import Path
from modelsel_sm.core.sample import Sample


class Structure(ABC):
    """Says which candidates exist. Only ``fit`` is required, and inheriting is not.

    Examples
    --------
    >>> ms.Polynomial().is_likelihood_based, ms.KNN().is_likelihood_based
    (True, False)
    """

    @abstractmethod
    def fit(self, sample: Sample) -> Path:
        """Fit every candidate."""

    def restore(self, sample: Sample, state: saving.State) -> Path:
        """Rebuild the path of a saved selection, from what its ``state`` returned."""
        return self.fit(sample)

    @property
    def is_likelihood_based(self) -> bool:
        """Whether it fits classes as a binomial GLM.

        If so, two labels imply that family. If every structure does, the default loss
        for classes is the deviance, and otherwise the error rate.
        """
        return False

    @property
    def classifies(self) -> bool:
        """Whether a response of whole numbers is meant as classes."""
        return False

    @property
    def wants_blas_threads(self) -> bool:
        """Whether BLAS should keep its threads, which small matrices do not repay."""
        return False


class _Fits(Protocol):
    def fit(self, sample: Sample) -> Path: ...


StructureLike: TypeAlias = _Fits


class WrappedStructure(Wrapped, Structure):
    """A user's structure that does not inherit the defaults."""

    hooks_of = Structure

    def fit(self, sample: Sample) -> Path:
        return self.given.fit(sample)
