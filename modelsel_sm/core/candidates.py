"""What every criterion can count on: some candidates, and how well each fits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from modelsel_sm.core.sample import Sample
from modelsel_sm.families import Family
from modelsel_sm.support.arrays import BoolArray, FloatArray

if TYPE_CHECKING:
    from modelsel_sm.core.description import Description

Model: TypeAlias = Any
"""A fitted model with ``predict``. Its class depends on the structure."""


class Noise(NamedTuple):
    """What a structure's low-bias model says of the noise.

    Examples
    --------
    >>> noise = ms.select("mpg ~ weight", auto, ms.Polynomial(max_degree=2)).path.noise
    >>> noise.model, noise.df
    ('degree 2', 389)
    """

    scale: float
    """The variance at weight 1, or a GLM's dispersion."""
    df: float
    """Its residual degrees of freedom."""
    complexity: float
    model: str
    """Which model that is, in words."""
    is_least_squares: bool
    """In a list of structures, such an estimate is preferred."""
    fitted: Callable[[], FloatArray]
    """Returns its fitted values, around which ``covariance_penalty`` draws."""
    family: Family | None = None
    """The model's own, with any shape that it estimated."""
    pearson: float | None = None
    """Pearson's χ² over ``df``, even where the family fixes the dispersion."""


class Candidates(ABC):
    """Models fitted to one sample, simplest first.

    Nearly all are a ``Path``, which can also predict and refit. The exceptions are
    subsets in the middle of a search, and fits that statsmodels made by itself.
    """

    name = ""
    """For the table's ``structure`` column. By default, the structure's class name."""
    is_searched = False
    """Whether any candidates were picked from many more by a search."""

    def __init__(
        self,
        sample: Sample,
        keys: Sequence[Hashable],
        complexity: ArrayLike | None = None,
        vc_dim: ArrayLike | None = None,
    ) -> None:
        self.sample = sample
        self.keys = keys
        self.nobs = sample.nobs
        if complexity is not None:
            self.complexity = np.asarray(complexity, dtype=float)
        if vc_dim is not None:
            self.vc_dim = np.asarray(vc_dim, dtype=float)

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def complexity(self) -> FloatArray:
        """The degrees of freedom of each candidate, or NaN if they are not known."""
        return np.full(len(self), np.nan)

    @cached_property
    def vc_dim(self) -> FloatArray:
        """The VC dimension of each candidate. By default, its complexity."""
        return self.complexity

    @cached_property
    @abstractmethod
    def empirical_risk(self) -> FloatArray:
        """The mean training loss of each candidate."""

    @property
    def interpolates(self) -> BoolArray:
        """Which candidates no analytic criterion may choose."""
        return self.complexity >= self.nobs

    @property
    def is_sound(self) -> BoolArray:
        """Which candidates converged. No criterion may choose the others."""
        return np.ones(len(self), dtype=bool)

    @cached_property
    def noise(self) -> Noise | None:
        """What a low-bias model says of the noise, if there is such a model."""
        return None

    @cached_property
    def sigma(self) -> float | None:
        """The noise level that the user gave, or else that of the low-bias model."""
        if self.sample.sigma is not None or not self.sample.is_regression:
            return self.sample.sigma
        return self.noise.scale**0.5 if self.noise else None

    @cached_property
    def labels(self) -> list[str]:
        """Each candidate's name in the table. By default, its key."""
        return [str(key) for key in self.keys]

    def model(self, key: Hashable) -> Model | None:
        """Return one candidate fitted, or None to have it predict through this path."""
        return None

    def describe(self) -> "Description":
        """Return what the table and the summary should say of these candidates."""
        from modelsel_sm.core.description import Description

        return Description(self)
