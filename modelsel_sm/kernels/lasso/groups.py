"""Which columns enter together, and what each group pays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelsel_sm.support.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Groups:
    """Runs of columns. At alpha = 1, each is charged l1·‖β‖ + l2·‖β‖²/2.

    >>> groups = Groups(np.array([1, 2]), np.array([1.0, 2.0]), np.zeros(2))
    >>> groups.penalty(np.array([-1.0, 3.0, 4.0]))  # 1·1 + 2·5
    11.0
    """

    sizes: IntArray
    l1: FloatArray
    """0 for a column that is free, and infinite for a group that never enters."""
    l2: FloatArray

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def bounds(self) -> IntArray:
        """Where each group starts, and then where the last one ends."""
        return np.concatenate([[0], self.sizes.cumsum()])

    @cached_property
    def is_one_each(self) -> bool:
        return bool((self.sizes == 1).all())

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.l2.any())

    def sums(self, values: FloatArray) -> FloatArray:
        """Add up each group's values, along the first axis."""
        return values if self.is_one_each else np.add.reduceat(values, self.bounds[:-1])

    def norms(self, values: FloatArray) -> FloatArray:
        return np.abs(values) if self.is_one_each else np.sqrt(self.sums(values**2))

    def spread(self, values: FloatArray) -> FloatArray:
        """Give each column the value of its group."""
        return np.repeat(values, self.sizes, axis=0)

    def take(self, is_chosen: BoolArray) -> tuple["Groups", IntArray]:
        """Return some of the groups, and the places of their columns."""
        chosen = Groups(self.sizes[is_chosen], self.l1[is_chosen], self.l2[is_chosen])
        return chosen, np.flatnonzero(np.repeat(is_chosen, self.sizes))

    def penalty(self, params: FloatArray) -> float:
        norms = self.norms(params)
        ridge = self.l2.dot(norms * norms) / 2 if self.has_ridge else 0.0
        return float(self.l1.dot(norms) + ridge)

    def entry_penalties(self, gradient: FloatArray) -> FloatArray:
        """Return the alpha below which each group would leave 0, or 0 if it is free."""
        return self.norms(gradient) / np.where(self.l1 > 0, self.l1, np.inf)
