"""The words and columns that present some candidates. Nothing here affects a score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from modelsel_sm.core.candidates import Candidates
from modelsel_sm.support.arrays import BoolArray, FloatArray

if TYPE_CHECKING:
    from modelsel_sm.core.criterion import CriterionLike

Columns: TypeAlias = dict[str, Sequence[object] | NDArray[np.generic]]
"""Columns of the table by name, each with a value for every candidate."""

Described = TypeVar("Described", bound=Candidates, covariant=True)


class Advice(NamedTuple):
    """The criterion that is safest for some candidates, and why.

    Examples
    --------
    >>> ms.Advice("bic", "the truth is among the candidates").is_alone
    False
    """

    lead: "CriterionLike"
    reason: str
    is_alone: bool = False
    """Whether the paper's criteria would mislead, and so stay out of the table."""


GENERAL_ADVICE = Advice(
    "cv", "it needs no measure of complexity, so unlike models compare fairly"
)
SMOOTH_ADVICE = Advice("bic_fixed", "it is safe on both small and large samples")
ROBUST_ADVICE = Advice(
    "robust_bic_fixed", "it is not fooled by uneven noise or by gaps in the data"
)


class Description(Generic[Described]):
    """What a path's ``describe`` returns. A subclass overrides what it has to add.

    Examples
    --------
    >>> path = ms.select("mpg ~ weight", auto, ms.Polynomial(max_degree=1)).path
    >>> path.describe().edges()
    {1: 'raise max_degree'}
    """

    def __init__(self, path: Described) -> None:
        self.path = path

    def advice(self) -> Advice:
        """Say which criterion should lead when the user names none."""
        return GENERAL_ADVICE

    def columns(self) -> Columns:
        """Return the structure's own columns for the table, and then ``formula``."""
        return {"formula": [self.path.sample.design.formula.text()] * len(self.path)}

    def fit_columns(self) -> Columns:
        """Return the columns that follow the training loss, outside regression."""
        if self.path.sample.loss.is_deviance:
            return {"deviance": self.path.empirical_risk * self.path.nobs}
        return {}

    def edges(self) -> dict[int, str]:
        """Return the places where the range was cut off, and how to widen it."""
        return {}

    def notes(self) -> list[str]:
        """Return what else the summary should say."""
        return []

    def structures(self) -> list[str]:
        """Return each candidate's entry in the ``structure`` column."""
        return [self.path.name] * len(self.path)

    def families(self) -> list[str]:
        """Return each candidate's family in words."""
        return [self.path.sample.fitted_family.describe()] * len(self.path)

    def separation(self, place: int) -> str | None:
        """If a candidate separates the data, say by what."""
        return None

    def is_pruned(self) -> bool:
        """Say whether only the winners under the table's criteria are listed."""
        return False

    def has_constant(self) -> BoolArray | bool:
        """Say whether each candidate can fit a constant."""
        return True

    def null_variance(self) -> FloatArray:
        """Return what adjusted R² compares with: the variance of y, less any offset."""
        sample = self.path.sample
        has_constant = np.asarray(self.has_constant())
        offset = sample.design.offset()
        y = sample.y if offset is None else sample.y - offset
        centred = y - np.average(y, weights=sample.weights)

        def total(values: FloatArray) -> float:
            weighted = values if sample.weights is None else values * sample.weights
            return float(values @ weighted)

        rss = np.where(has_constant, total(centred), total(y))
        return sample.floored(rss) / np.maximum(
            sample.nobs - has_constant.astype(int), 1
        )
